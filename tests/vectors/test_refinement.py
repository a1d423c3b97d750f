"""The default fit beats restarts, and choose_k finds k or says that none stands out."""

import numpy as np
import pytest
import reference
from matplotlib.figure import Figure
from reference import AWKWARD, awkward, squared_distances
from scipy import sparse
from sklearn import cluster, metrics

from kmeanspp import KMeans, choose_k
from kmeanspp.algorithms.hartigan import hartigan
from kmeanspp.algorithms.lloyd import total_cost
from kmeanspp.algorithms.moves import Survey
from kmeanspp.algorithms.summary import summarise
from kmeanspp.blocks.vectors import VectorBlock


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
def test_refining_is_never_worse(kind, metric):
    for seed in range(3):
        X, k = awkward(kind, seed)
        refined, plain = (
            KMeans(k, refine=refine, metric=metric, random_state=seed).fit(X) for refine in ("auto", False)
        )
        assert refined.inertia_ <= plain.inertia_ * (1 + 1e-12) + 1e-25 * (metric == "cosine")
        assert refined.n_iter_ == plain.n_iter_


@pytest.mark.parametrize("rows_each", [10, 500])
def test_every_blob_is_found(rows_each):
    X, middles = reference.grid_of_blobs(7, rows_each)
    for seed in range(5):
        assert (
            squared_distances(middles, KMeans(49, random_state=seed).fit(X).cluster_centers_).min(axis=1).max() < 0.04
        )


def test_one_fit_beats_ten_restarts():
    X = np.random.default_rng(0).lognormal(size=(1500, 4))
    assert KMeans(30, random_state=0).fit(X).inertia_ < cluster.KMeans(30, n_init=10, random_state=0).fit(X).inertia_


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_topics_are_found_in_short_texts(metric):
    random, topics = np.random.default_rng(1), np.arange(300) % 3
    words = np.hstack([topics[:, None] * 50 + random.integers(50, size=(300, 5)), random.integers(150, 900, (300, 5))])
    X = sparse.csr_array((np.ones(3000), (np.arange(300).repeat(10), words.ravel())))
    for seed in range(3):
        assert metrics.adjusted_rand_score(topics, KMeans(3, metric=metric, random_state=seed).fit(X).labels_) > 0.9


def test_auto_leaves_unguided_starts_alone():
    X = np.array([[0.0, 0], [0, 1], [9, 0], [9, 1]])
    assert KMeans(2, init=X[:2]).fit(X).inertia_ == 81
    assert KMeans(2, init=X[:2], refine=True).fit(X).inertia_ == 1


@pytest.mark.parametrize("spherical", [False, True])
def test_no_single_move_helps_after_hartigan(spherical):
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(40, 20)), random.random(40) + 0.5
    block, rows = VectorBlock.of(X, weights=weights, spherical=spherical), reference.unit(X) if spherical else X
    centers = block.centers_at(X[:2])
    hartigan(block, centers, most_rounds=20, least_fall=0)

    def cost(labels):
        means = [np.average(rows[labels == side], axis=0, weights=weights[labels == side]) for side in (0, 1)]
        return weights @ ((rows - (reference.unit(means) if spherical else np.array(means))[labels]) ** 2).sum(axis=1)

    labels = block.nearest(centers)
    assert cost(labels) <= min(cost(labels ^ (np.arange(40) == row)) for row in range(40))


def test_a_survey_knows_what_moves_cost_and_gain():
    X = np.array([[0.0], [1], [10], [12], [50], [51], [70], [71]])
    block = VectorBlock.of(X)
    centers = block.centers_at(np.array([[0.5], [11], [60.5]]))
    survey = Survey.of(block, centers, np.random.RandomState(0))
    without = [reference.cost(X, np.delete(centers.values, center, axis=0)) for center in range(3)]
    merged = [np.var(rows) * len(rows) + np.var(rest) * len(rest) for rows, rest in ((X[:4], X[4:]), (X[2:], X[:2]))]
    np.testing.assert_allclose(
        survey.removal_costs + total_cost(block, centers), np.minimum(without, np.take(merged, [0, 0, 1]))
    )
    np.testing.assert_allclose(survey.gains, [0.5, 2, 400])


def test_a_summary_keeps_the_weight_the_mean_and_the_outliers():
    X = np.vstack([np.random.default_rng(0).normal(size=(20_000, 2)), [[900, 900]]])
    block = VectorBlock.of(X)
    summary = summarise(block, block.centers_at(X[:3]), 300, np.random.RandomState(0))
    cells = summary.take(np.arange(summary.n_rows))
    assert (summary.total_weight, cells.max()) == (len(X), 900)
    np.testing.assert_allclose(np.average(cells, axis=0, weights=summary.weights), X.mean(axis=0))


@pytest.mark.parametrize("weighted", [False, True])
def test_a_summary_of_a_sample_stands_for_all_the_rows(weighted):
    random = np.random.default_rng(0)
    X = np.vstack([random.lognormal(size=(100_000, 2)), [[9000, 9000]]])
    weights = random.lognormal(sigma=3, size=len(X)) if weighted else np.ones(len(X))
    weights[-1] = 50 if weighted else 1
    block = VectorBlock.of(X, weights=weights)
    summary = summarise(block, block.centers_at(X[:3]), 200, np.random.RandomState(0))
    cells = summary.take(np.arange(summary.n_rows))
    assert (cells.max(), summary.weights[cells[:, 0].argmax()]) == (9000, weights[-1])
    np.testing.assert_allclose(summary.weights @ cells, weights @ X, rtol=0.03)
    assert summary.total_weight == pytest.approx(weights.sum(), rel=0.03)


@pytest.mark.parametrize(("shape", "k"), [((200, 2), 2), ((600, 5), 7), ((900, 30), 12), ((3000, 8), 45)])
def test_the_true_k_stands_out(shape, k):
    choice = choose_k(reference.blobs(*shape, k)[0], random_state=0)
    assert (choice.k, choice.verdict) == (k, "clear")
    assert k not in choice.runners_up


@pytest.mark.parametrize("draw", ["random", "standard_normal"])
@pytest.mark.parametrize("columns", [2, 20])
def test_noise_shows_no_clusters(draw, columns):
    choice = choose_k(getattr(np.random.default_rng(0), draw)((1500, columns)), random_state=0)
    assert choice.verdict == "none"
    assert "one spread with no gaps" in choice.reason


def test_scores_match_scikit_learn():
    X, groups = reference.blobs(300, 4, 5)
    choice = choose_k(X, [8, 5, 3], random_state=0)
    assert (choice.k, choice.k_values.tolist()) == (5, [3, 5, 8])
    assert choice.silhouette[1] == pytest.approx(metrics.silhouette_score(X, groups))
    assert choice.calinski_harabasz[1] == pytest.approx(metrics.calinski_harabasz_score(X, groups))
    assert choice.inertia[1] == pytest.approx(KMeans(5, random_state=0).fit(X).inertia_)
    assert choice.plot(Figure().subplots()).lines[0].get_ydata().tolist() == choice.inertia.tolist()


@pytest.mark.parametrize(("X", "k"), [([[1.0]], 1), ([[1.0]] * 9, 1), (np.eye(3).repeat(9, axis=0), 3)])
def test_few_distinct_rows(X, k):
    assert KMeans("auto", random_state=0).fit(X).n_clusters_ == k


@pytest.mark.parametrize("k_values", [[], [0, 1], [2.5], 5, [2, 99]])
def test_bad_k_values_are_refused(k_values):
    with pytest.raises(ValueError, match=r"k_values|n_samples"):
        choose_k(np.eye(9), k_values)
