"""Labels are the nearest centres, sums are float64, and pruning changes nothing."""

import numpy as np
import pytest
import reference
from reference import AWKWARD, awkward, distinct_rows, squared_distances
from scipy import sparse

from kmeanspp import KMeans, MiniBatchKMeans
from kmeanspp.algorithms.lloyd import lloyd
from kmeanspp.blocks.assignment import Assignment, LaneAssignment, ScreenedAssignment
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.monitor import Monitor

KINDS = pytest.mark.parametrize("kind", AWKWARD)
DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@KINDS
@DTYPES
@pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans])
def test_every_method_agrees_with_subtraction(Estimator, kind, dtype):
    for seed in range(4):
        X, k = awkward(kind, seed)
        X = X.astype(dtype)
        model = Estimator(k, random_state=seed).fit(X)
        squares = squared_distances(X, model.cluster_centers_)
        assert model.cluster_centers_.dtype == dtype
        for labels in model.labels_, model.predict(X), model.transform(X).argmin(axis=1):
            np.testing.assert_array_equal(labels, squares.argmin(axis=1))
        assert model.predict(X[:1]) == model.labels_[0]
        assert len(set(model.labels_)) == k
        np.testing.assert_allclose(model.transform(X), np.sqrt(squares), rtol=max(4 * np.finfo(dtype).eps, 1e-11))
        np.testing.assert_allclose([model.inertia_, -model.score(X)], squares.min(axis=1).sum(), rtol=1e-12)


@KINDS
@DTYPES
@pytest.mark.parametrize("engine", [LaneAssignment, ScreenedAssignment])
def test_labels_stay_exact_however_the_centres_move(kind, dtype, engine, monkeypatch):
    monkeypatch.setattr(Assignment, "suited_to", engine)
    for seed in range(6):
        X, k = awkward(kind, seed)
        X, random = X.astype(dtype), np.random.default_rng(seed)
        block = VectorBlock.of(X)
        centers = block.centers_at(distinct_rows(X, k), rounded=seed % 2)
        for step in range(12):
            totals = block.step(centers)
            labels = squared_distances(X, centers.values).argmin(axis=1)
            np.testing.assert_array_equal(block.nearest(centers), labels)
            np.testing.assert_array_equal(totals.weights, np.bincount(labels, minlength=k))
            if step % 4 == 3:
                centers.place(X[random.integers(len(X), size=1)], random.integers(k, size=1))
            else:
                centers.move_to_means(totals)


@pytest.mark.parametrize("kind", ["plain", "offset", "far groups", "heavy tails", "mostly zero"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("weighted", [False, True])
def test_given_centres_give_plain_lloyd(kind, container, weighted):
    compared = 0
    for seed in range(6):
        X, k = awkward(kind, seed)
        weights = np.random.default_rng(seed).random(len(X)) + 0.1 if weighted else None
        start = distinct_rows(X, k, seed)
        if expected := reference.lloyd(X, start, 6, weights):
            model = KMeans(k, init=start, max_iter=6, tol=0).fit(container(X), sample_weight=weights)
            np.testing.assert_array_equal(model.labels_, expected[1])
            errors = np.abs(model.cluster_centers_ - expected[0])
            assert (errors <= 1e-10 * (1 + np.abs(expected[0]).max(axis=1, keepdims=True))).all()
            compared += 1
    assert compared >= 2


@pytest.mark.parametrize("columns", [2, 40])
def test_many_rows_and_centres_give_plain_lloyd(columns):
    X = np.random.default_rng(0).normal(size=(21_001, columns)).astype(np.float32)
    centers, labels = reference.lloyd(X, X[:130], 3)
    model = KMeans(130, init=X[:130], max_iter=3, tol=0).fit(X)
    np.testing.assert_array_equal(model.labels_, labels)
    np.testing.assert_allclose(model.cluster_centers_, centers, atol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_cosine_is_spherical_lloyd(container):
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 12)) * random.lognormal(0, 5, (500, 1))
    centers, labels = reference.lloyd(X, X[:20], 5, spherical=True)
    with_blank = container(np.vstack([X, np.zeros(12)]))
    model = KMeans(20, init=X[:20], max_iter=5, tol=0, metric="cosine").fit(with_blank)
    distances = 1 - reference.unit(X) @ centers.T
    np.testing.assert_array_equal(model.labels_, [*labels, 0])
    np.testing.assert_allclose(model.cluster_centers_, centers, atol=1e-12)
    np.testing.assert_allclose(model.transform(with_blank), np.vstack([distances, np.ones(20)]), atol=1e-12)
    np.testing.assert_allclose([model.inertia_, -model.score(with_blank)], distances.min(axis=1).sum() + 1)


def test_ties_go_to_the_lowest_label_after_numbering():
    X = np.array([[0.0], [0], [1], [2], [2], [2]])
    for seed in range(5):
        model = KMeans(2, init="random", n_init=1, max_iter=1, random_state=seed).fit(X)
        np.testing.assert_array_equal(model.labels_, squared_distances(X, model.cluster_centers_).argmin(axis=1))


def test_float32_sums_lose_nothing():
    X = np.repeat(np.float32([[0.3], [77.7]]), 200_000, axis=0)
    model = KMeans(2, random_state=0).fit(X)
    assert (model.cluster_centers_.tolist(), model.inertia_) == (X[[0, -1]].tolist(), 0)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_huge_rows_leave_no_residue(container):
    X = np.array([[0.1], [0.2], [0.6], [1e17], [-1e17], [3e17], [-3e17]])
    block = VectorBlock.of(container(X))
    centers = block.centers_at(np.array([[0], [5e17], [-5e17]]))
    block.step(centers)
    centers.place(np.array([[0], [1e17], [-1e17]]))
    assert block.step(centers).sums[0, 0] == pytest.approx(0.9, rel=1e-15)


def test_a_heavy_row_leaves_no_residue_in_the_weight():
    block = VectorBlock.of(np.array([[0.0], [0], [5], [9]]), weights=np.array([0.1, 0.2, 1e17, 1]))
    centers = block.centers_at(np.array([[4], [9]]))
    block.step(centers)
    centers.place(np.array([[0], [5]]))
    assert block.step(centers).weights[0] == pytest.approx(0.3)


@pytest.mark.parametrize("columns", [3, 30])
def test_bounds_spare_most_of_the_scoring(columns):
    X, _ = reference.blobs(20_000, columns, 40, spread=6)
    block = VectorBlock.of(X)
    passes = lloyd(block, block.centers_at(X[:96]), 40, 0) + 1
    assert block.assignment.scored < 0.4 * passes * len(X) * 6
    assert block.assignment.measured < 0.05 * passes * len(X)


@pytest.mark.parametrize("columns", [3, 20, 1100])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e150])
@pytest.mark.parametrize("method", ["predict", "score"])
def test_a_bad_value_among_many_rows_is_refused_without_a_pass_of_its_own(columns, bad, method):
    X = np.random.default_rng(0).normal(size=(1001, columns))
    model = KMeans(5, init=X[:5], max_iter=1).fit(X)
    X[-1, -1] = bad
    with pytest.raises(ValueError, match="Input X contains"):
        getattr(model, method)(X)


def test_one_bound_spares_most_rows_among_few_centres():
    X, _ = reference.blobs(50_000, 3, 40, spread=6)
    block = VectorBlock.of(X)
    passes = lloyd(block, block.centers_at(X[:8]), 40, 0, Monitor(verbose=True)) + 1
    assert 0 < block.assignment.scored < 0.4 * passes * len(X)


@KINDS
def test_iterations_taken_at_once_match_those_taken_singly(kind):
    X, k = awkward(kind, 1)
    quiet, watched = (KMeans(k, random_state=0, verbose=verbose).fit(X) for verbose in (0, 1))
    assert (quiet.n_iter_, quiet.cluster_centers_.tolist()) == (watched.n_iter_, watched.cluster_centers_.tolist())


@pytest.mark.parametrize("columns", [9, 70])
def test_bytes_give_the_result_of_their_values(columns):
    X = np.random.default_rng(0).integers(256, size=(8000, columns), dtype=np.uint8)
    X[:99] = X[99:198] // 128 * 255
    ours, theirs = (KMeans(90, max_iter=4, refine=False, random_state=0).fit(rows) for rows in (X, X.astype(float)))
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_array_equal(ours.predict(X), ours.labels_)


def test_far_groups_do_not_stay_close_calls():
    X = AWKWARD["far groups"](np.random.default_rng(0), (20_000, 20))
    block = VectorBlock.of(X)
    passes = lloyd(block, block.centers_at(X[:60]), 20, 0) + 1
    assert block.assignment.measured < passes * len(X)
