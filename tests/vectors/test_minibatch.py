from types import SimpleNamespace

import numpy as np
import pytest
import reference
from reference import squared_distances
from scipy import sparse
from scipy.spatial import distance

from kmeanspp import KMeans, MiniBatchKMeans
from kmeanspp.algorithms.minibatch import _shuffled
from kmeanspp.blocks.probing import Neighbourhoods
from kmeanspp.blocks.vectors import VectorBlock


@pytest.mark.parametrize(("columns", "k"), [(2, 30), (24, 200)])
def test_the_default_is_as_good_as_plain_lloyd(columns, k):
    X, _ = reference.blobs(20_000, columns, 100, spread=7)
    models = MiniBatchKMeans(k), KMeans(k, refine=False)
    ours, lloyd = (sum(model.set_params(random_state=s).fit(X).inertia_ for s in range(3)) for model in models)
    assert ours < 1.01 * lloyd


def test_batches_among_many_wide_centres_nearly_always_find_the_nearest():
    X = reference.blobs(3001, 6, 50, spread=8)[0] @ np.random.default_rng(0).normal(size=(6, 100))
    block = VectorBlock.of(X)
    centers = block.centers_at(X[:500] + 0.1)
    labels, runners_up = Neighbourhoods.if_worthwhile(block.view, centers).nearest_two(block.view, centers)
    expected = distance.cdist(X, centers.values).argsort(axis=1)
    assert (labels == expected[:, 0]).mean() > 0.99
    assert (runners_up == expected[:, 1]).mean() > 0.97


def test_a_far_row_gets_a_centre_even_if_only_the_last_batch_saw_it():
    X = reference.blobs(40_000, 3, 5)[0]
    X[0] = 1e5
    for seed in range(40):
        model = MiniBatchKMeans(6, max_iter=1, max_no_improvement=None, batch_size=8000, random_state=seed).fit(X)
        assert np.count_nonzero(model.labels_ == model.labels_[0]) == 1


def test_centres_move_unless_told_not_to():
    X, middles = reference.grid_of_blobs(3, 2000)
    settings = {"init": X[:9], "random_state": 0}
    moved, still = (MiniBatchKMeans(9, reassignment_ratio=ratio, **settings).fit(X) for ratio in (0.01, 0))
    assert squared_distances(middles, moved.cluster_centers_).min(axis=1).max() < 0.01
    assert still.inertia_ > 2 * moved.inertia_
    assert len(set(still.labels_)) == 9


def test_far_rows_that_no_batch_sees_get_a_centre():
    X = np.random.default_rng(0).normal(size=(600_000, 1))
    X[77] = 1e5
    for seed in range(3):
        assert MiniBatchKMeans(2, random_state=seed).fit(X).cluster_centers_.max() == 1e5


def rows(count):
    return SimpleNamespace(n_rows=count, numbers=np.arange)


def test_each_pass_visits_every_row_once():
    for n_rows in 1, 2, 97, 360:
        visits = np.concatenate(list(_shuffled(rows(n_rows), 50, 3 * n_rows, np.random.RandomState(0))))
        assert (np.sort(visits.reshape(3, n_rows)) == np.arange(n_rows)).all()


def test_a_batch_needs_no_work_for_each_row_of_the_whole():
    batch = next(_shuffled(rows(10**13), 100, 100, np.random.RandomState(0)))
    assert np.histogram(batch, 4, (0, 10**13))[0].min() > 15


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_partial_fit_keeps_running_means(container):
    random = np.random.default_rng(0)
    (X, groups), weights = reference.blobs(900, 4, 3), random.random(900)
    model = MiniBatchKMeans(3, init=X[:3])
    for rows in np.split(np.arange(900), [40, 40, 41, 500]):
        model.partial_fit(container(X[rows]), sample_weight=weights[rows])
    means = [np.average(X[groups == group], axis=0, weights=weights[groups == group]) for group in range(3)]
    np.testing.assert_allclose(model.cluster_centers_, means)
    assert model.labels_.tolist() == groups[500:].tolist()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("chunk", [1, 50, 130])
def test_a_sorted_stream_finds_every_group(metric, chunk):
    X, groups = reference.blobs(600, 5, 6)
    X, model = X[np.argsort(groups, kind="stable")], MiniBatchKMeans(6, metric=metric, random_state=0)
    for first in range(0, 600, chunk):
        model.partial_fit(X[first : first + chunk])
    assert reference.same_groups(model.predict(X), np.sort(groups))


def test_a_float32_mean_keeps_moving():
    model = MiniBatchKMeans(1).partial_fit(np.float32([[1000]]), sample_weight=[1e5])
    for _ in range(300):
        model.partial_fit(np.float32([[1001]]))
    assert model.cluster_centers_[0, 0] == np.float32(1000 + 300 / 100_300)


def test_partial_fit_goes_on_from_fit():
    model = MiniBatchKMeans(2, random_state=0).fit([[0.0], [0], [0], [100]]).partial_fit([[4.0]])
    np.testing.assert_allclose(model.cluster_centers_, [[1], [100]])
