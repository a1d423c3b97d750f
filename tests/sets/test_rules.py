"""Both rules against brute force."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sets.reference import baskets, distances, mean_distances, topics, uneven_weights
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from kmeanspp import JaccardKMeans
from kmeanspp.algorithms.jaccard import choose_seeds, settle
from kmeanspp.algorithms.jaccard_average import _by_estimate
from kmeanspp.algorithms.set_samples import Sampler
from kmeanspp.blocks.set_clusters import Members, SetClusters
from kmeanspp.estimators.set_inputs import SetTraining, read_items
from kmeanspp.monitor import QUIET


def block_of(sets, weights=None):
    """The distinct sets, and their block."""
    training = SetTraining.of(read_items(sets, JaccardKMeans(), reset=True), weights, threads=2)
    return [sets[item] for item in training.first_items], training.block


def others_mean_distances(sets, labels, weights):
    """From each set to each cluster's members that differ from it: NaN if there are none."""
    apart = distances(sets, sets)
    members = (labels[:, None] == np.arange(labels.max() + 1)) * weights[:, None]
    with np.errstate(invalid="ignore"):
        return (apart @ members) / ((apart > 0) @ members)


@pytest.mark.parametrize("seed", range(8))
def test_labels_and_inertia_follow_from_transform(seed, center, scale):
    sets, weights = [*baskets(seed), {"alone"}], uneven_weights(seed, 81)
    model = JaccardKMeans(2 + seed, center=center, max_iter=1 + 99 * (seed % 2), random_state=seed)
    table = model.fit_transform(sets, sample_weight=weights)
    assert_array_equal(model.labels_, np.where(table.min(axis=1) < 1, table.argmin(axis=1), -1))
    assert_array_equal(model.labels_, model.predict(sets))
    assert_array_equal(model.nearest_distances(sets), table.min(axis=1))
    assert_array_equal(model.distances_, table.min(axis=1))
    assert model.inertia_ == pytest.approx(weights @ table.min(axis=1) ** 2, rel=1e-13)
    assert model.score(sets, sample_weight=weights) == -model.inertia_
    assert_array_equal(model.labels_[model.medoid_indices_], np.arange(2 + seed))
    assert (np.diff(np.bincount(model.labels_ + 1, weights)[1:]) <= 1e-9).all()
    for cluster, item in enumerate(model.medoid_indices_):
        assert table[item, cluster] == table[model.labels_ == cluster, cluster].min()


def test_settled_items_are_nearest_to_the_other_members_of_their_own_cluster(scale):
    settled = 0
    for seed in range(20):
        sets, weights, unseen = baskets(seed), uneven_weights(seed, 80), baskets(seed + 100, n_tokens=50)
        model = JaccardKMeans(5, random_state=seed).fit(sets, sample_weight=weights)
        labels, table = model.labels_, others_mean_distances(sets, model.labels_, weights)
        own = table[np.arange(80), labels]
        if not ((labels >= 0) & (own > np.nanmin(table, axis=1) + 1e-8)).any():
            settled += 1
            assert_allclose(model.transform(unseen), mean_distances(unseen, sets, labels, weights), atol=1e-13)
        assert model.n_iter_ < model.max_iter
    assert settled >= 15  # The rule has cycles, so not every search can end at rest.


@pytest.mark.parametrize("seed", range(12))
def test_bounds_change_no_choice(seed):
    random = np.random.default_rng(seed)
    sets = baskets(seed, 150, n_tokens=[8, 40, 300][seed % 3], longest=[4, 40][seed % 2])
    sets, block = block_of(sets, 10.0 ** random.uniform(0, [0, 2, 30][seed // 4], 150))
    labels = random.permutation(np.append(np.arange(len(sets) - 1) % 6, 6)).astype(np.int32)
    clusters = SetClusters.of(block, Sampler.of(block.weights, random).members(labels, 7))
    rows, table = np.arange(len(sets)), mean_distances(sets, sets, labels, block.weights)
    assert_allclose(clusters.distances(block.sets), table, atol=1e-13)
    assert_array_equal(clusters.nearest(block.sets).distances, clusters.distances(block.sets).min(axis=1))
    table = np.nan_to_num(others_mean_distances(sets, labels, block.weights))
    assert_allclose(table[rows, clusters.preferred(block.sets, rows, labels)], table.min(axis=1), atol=1e-10)


@pytest.mark.parametrize("seed", range(6))
def test_estimated_sweeps_follow_their_definition(seed):
    random, k = np.random.default_rng(seed), 2 + 3 * seed
    sets, block = block_of(baskets(seed, 120, n_tokens=[15, 150][seed % 2]), random.uniform(1, 9, 120))
    labels = random.permutation(np.arange(len(sets)) % (k + 1) - 1).astype(np.int32)
    expected, sizes = labels.copy(), np.array(list(map(len, sets)))
    similarities = np.array([[len(a & b) for b in sets] for a in sets]) / (sizes + sizes.mean() - 1)
    sweep = _by_estimate(block.without_unique_tokens(), block.weights, labels, k)
    for _ in range(3):
        sweep(order := random.permutation(len(sets)))
        for row in order:
            others = (expected == np.arange(k)[:, None]) * block.weights * (np.arange(len(sets)) != row)
            if others.any(axis=1).all():
                means = others @ similarities[row] / others.sum(axis=1)
                expected[row] = means.argmax() if means.max() > np.append(means, 0)[expected[row]] else expected[row]
        assert_array_equal(labels, expected)


def test_predictions_follow_a_second_fit():
    model = JaccardKMeans(2, random_state=0)
    assert model.fit(["rain", "rain today", "sun"]).predict(["sun", "snow"]).tolist() == [1, -1]
    assert model.fit(["snow", "snow today", "hail"]).predict(["sun", "snow"]).tolist() == [-1, 0]


def test_a_set_outside_the_sample_leaves_a_cluster_that_it_shares_nothing_with():
    _, block = block_of([{"a"}, {"b"}, {"b", "c"}])
    clusters = SetClusters.of(block, Members.lone(np.array([0, 1])))
    assert clusters.preferred(block.sets, np.array([2]), np.zeros(1, np.int32)).tolist() == [1]


@pytest.mark.parametrize("seed", range(10))
def test_medoids_are_the_best_members_and_no_swap_helps(seed, scale):
    sets, weights, k = baskets(seed), uneven_weights(seed, 80), 1 + seed % 6
    model = JaccardKMeans(k, center="medoid", random_state=seed).fit(sets, sample_weight=weights)
    apart, medoids = distances(sets, sets), model.medoid_indices_
    assert_array_equal(model.transform(sets), apart[:, medoids])
    for cluster, medoid in enumerate(medoids):
        members = model.labels_ == cluster
        sums = apart[:, members] ** 2 @ weights[members]
        assert sums[medoid] <= sums[members].min() + 1e-9
        if scale == "small":
            rest = apart[:, np.delete(medoids, cluster)].min(axis=1, initial=1)
            assert (np.minimum(apart, rest) ** 2 @ weights).min() >= model.inertia_ - 1e-7


def test_seeds_are_drawn_in_proportion_to_weight_times_squared_distance():
    weights = np.array([1.0, 2, 1, 3])
    sets, block = block_of([{1, 2, 3}, {1, 2}, {3, 4}, {5}], weights)
    odds = distances(sets, sets) ** 2 * weights
    expected, random = weights[:, None] / 7 * odds / odds.sum(axis=1, keepdims=True), np.random.RandomState(0)
    seen = Counter(tuple(choose_seeds(block, "k-means++", 2, 1, random, QUIET)) for _ in range(3000))
    assert_allclose([[seen[a, b] / 3000 for b in range(4)] for a in range(4)], expected, atol=0.025)


def test_given_seeds_keep_their_order(center, scale):
    sets, truth = topics(0, 200, 4)
    seeds = [int(np.argmax(truth == topic)) for topic in range(4)]
    labels = JaccardKMeans(4, center=center, init=seeds, random_state=0).fit_predict(sets)
    assert_array_equal(labels[labels >= 0], truth[labels >= 0])


def test_seeds_that_repeat_or_are_empty_are_replaced(center):
    texts = ["red apple", "Apple, red!", "", "green pear", "blue plum"]
    model = JaccardKMeans(3, center=center, init=[0, 1, 2], random_state=0).fit(texts)
    assert model.labels_[:3].tolist() == [0, 0, -1]
    assert sorted(model.labels_[3:]) == [1, 2]


@pytest.mark.parametrize("init", ["k-means++", "random", [0, 1, 2, 3]])
def test_too_few_distinct_sets_give_one_warning(init, center, scale):
    with pytest.warns(ConvergenceWarning, match="distinct clusters") as caught:
        model = JaccardKMeans(4, center=center, init=init).fit(["cat dog", "dog cat", "cat", "dog cat", ""])
    assert len(caught) == 1
    assert (model.labels_.tolist(), model.n_clusters_, model.inertia_) == ([0, 0, 1, 0, -1], 2, 1)


@pytest.mark.parametrize("seed", range(10))
def test_no_cluster_empties(seed, center, scale):
    sets = baskets(seed, 60, n_tokens=9)
    k = len(set(map(frozenset, filter(None, sets)))) - seed
    model = JaccardKMeans(k, center=center, init="random", max_iter=1 + seed % 3, random_state=seed).fit(sets)
    assert set(model.labels_) - {-1} == set(range(k))


def test_a_cluster_that_would_win_nothing_shrinks_to_one_member():
    _, block = block_of([{1, 2, 3}, {4, 5, 6}, {1, 2, 3, 7}, {4, 5, 6, 8}])
    members = Members(np.arange(4), np.array([0.5, 0.5, 1, 1]), np.array([2, 1, 1]))
    assert settle(block, members, numbered=False)[1].labels.tolist() == [0, 2, 1, 2]


def test_sampled_clusters_find_the_topics_despite_a_token_in_every_item(center, scale, small_samples):
    sets, truth = topics(0, 3000, 4, everywhere=[-1])
    model = JaccardKMeans(4, center=center, n_init=3, random_state=0).fit(sets)
    assert_array_equal(model.labels_, model.predict(sets))
    assert model._members.shape[0] == (4 * 64 if center == "average" else 4)
    assert adjusted_rand_score(truth, model.labels_) > (0.99 if center == "average" else 0.6)
    for tokens, item in zip(model.top_tokens(5), model.medoid_indices_, strict=True):
        assert {token // 100 for token in tokens} == {truth[item]}


def test_samples_keep_heavy_sets_and_estimate_the_weights(small_samples):
    weights, labels = np.append(1000.0, np.ones(1000)), np.zeros(1001, np.int32)
    samples = [Sampler.of(weights, np.random.default_rng(seed)).members(labels, 1) for seed in range(50)]
    assert np.mean([sample.shares[sample.rows == 0].item() for sample in samples]) == pytest.approx(0.5, abs=0.02)


def test_top_tokens_rank_by_share_inside_less_share_outside(center):
    sets, weights = baskets(3), uneven_weights(3, 80)
    model = JaccardKMeans(4, center=center, random_state=0).fit(sets, sample_weight=weights)
    for cluster, tokens in enumerate(model.top_tokens(1000)):
        inside = model.labels_ == cluster
        holds, outside = np.array([[token in row for row in sets] for token in tokens]), ~inside & np.array(sets, bool)
        scores = np.subtract(*(np.average(holds, 1, weights * part) for part in (inside, outside)))
        assert set(tokens) == set().union(*np.array(sets)[inside])
        assert (np.diff(scores) < 1e-6).all()


def test_items_that_share_nothing_get_no_label(center, scale):
    model = JaccardKMeans(2, center=center, random_state=0).fit(["cat", "dog", "fish", "bird", "newt", ""])
    assert (sorted(model.labels_), model.inertia_) == ([-1, -1, -1, -1, 0, 1], 4)
