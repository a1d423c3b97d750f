"""Any form of the same rows gives the same result, weights mean what they say, and bad input is refused."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from kmeanspp import BisectingKMeans, Canopy, CanopyKMeans, KMeans, MiniBatchKMeans, kmeans_plusplus

WITH_K = [KMeans, MiniBatchKMeans, BisectingKMeans]
EVERY = pytest.mark.parametrize("Estimator", [*WITH_K, Canopy, CanopyKMeans])


def make(Estimator, k=6, **parameters):
    return Estimator(*[k] * (Estimator in WITH_K), random_state=0, **parameters)


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted_with_repeats(X):
    rows, columns = np.indices(X.shape)[:, :, ::-1]
    halves = np.tile(X[rows, columns] / 2, 2).ravel()
    return sparse.csr_matrix((halves, np.tile(columns, 2).ravel(), np.arange(len(X) + 1) * 2 * X.shape[1]))


FORMS = {
    "uint8": lambda X: X.astype(np.uint8),
    "float16": lambda X: X.astype(np.float16),
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[::-1, ::2][::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "lists": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "Polars": pl.DataFrame,
    "CSC": sparse.csc_matrix,
    "wide indices": wide_indices,
    "unsorted CSR": unsorted_with_repeats,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_fit(form):
    X = np.random.default_rng(0).integers(0, 200, (6100, 11)).astype(float)  # Large enough to be read in place.
    expected, model = (KMeans(5, refine=False, max_iter=5, random_state=0).fit(rows) for rows in (X, FORMS[form](X)))
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_)


@pytest.mark.parametrize("Estimator", [*WITH_K, CanopyKMeans])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_equals_dense(Estimator, metric):
    X, _ = reference.blobs(400, 9, 5, spread=8)
    X[X < 0] = 0
    models = [make(Estimator, metric=metric).fit(rows) for rows in (X, sparse.csr_array(X))]
    np.testing.assert_array_equal(models[0].labels_, models[1].labels_)
    np.testing.assert_allclose(models[0].cluster_centers_, models[1].cluster_centers_, atol=1e-9)


@EVERY
def test_a_read_only_memory_map_works(Estimator, tmp_path):
    X, _ = reference.blobs(300, 3, 6)
    np.save(tmp_path / "rows.npy", X)
    weights = np.linspace(1, 2, 300)
    weights.flags.writeable = False
    model = make(Estimator).fit(np.load(tmp_path / "rows.npy", mmap_mode="r"), sample_weight=weights)
    np.testing.assert_array_equal(
        model.cluster_centers_, make(Estimator).fit(X, sample_weight=weights).cluster_centers_
    )


@pytest.mark.parametrize("Estimator", WITH_K)
@pytest.mark.parametrize(
    ("shape", "dtype", "k"),
    [((150_000, 2), "f4", 70), ((90_000, 16), "f4", 100), ((20_000, 64), "f8", 300), ((60_000, 64), "u1", 20)],
)
def test_extra_memory_is_below_the_data_and_32_bytes_a_row(Estimator, shape, dtype, k):
    X = (np.random.default_rng(0).random(shape) * 255).astype(dtype)
    model = make(Estimator, k, max_iter=3, n_jobs=2).fit(X)
    tracemalloc.start()
    try:
        model.fit(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes + 32 * len(X) + 8 * model.cluster_centers_.size * 8


@EVERY
def test_weightless_rows_affect_nothing(Estimator):
    X, _ = reference.blobs(300, 3, 6, spread=4)
    weights = np.random.default_rng(0).random(300) + 0.5
    padded, padded_weights = np.insert(X, [0, 100, 300], 1e9, axis=0), np.insert(weights, [0, 100, 300], 0)
    expected, model = (
        make(Estimator).fit(X, sample_weight=weights),
        make(Estimator).fit(padded, sample_weight=padded_weights),
    )
    np.testing.assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    np.testing.assert_array_equal(model.labels_[padded_weights > 0], expected.labels_)
    np.testing.assert_array_equal(model.labels_[padded_weights == 0], model.predict(padded[:1]).repeat(3))


@EVERY
@pytest.mark.parametrize(("scale", "weight"), [(1e-90, 1), (1e90, 1), (1, 1e-200), (7, 1e200)])
def test_units_do_not_matter(Estimator, scale, weight):
    X, _ = reference.blobs(300, 9, 6, spread=9)
    weights = np.random.default_rng(0).random(300) + 0.5
    expected = make(Estimator).fit(X, sample_weight=weights)
    np.testing.assert_array_equal(
        make(Estimator).fit(X * scale, sample_weight=weights * weight).labels_, expected.labels_
    )


def test_weights_equal_repeats():
    random = np.random.default_rng(0)
    X, repeats = random.normal(size=(300, 10)), random.integers(1, 5, 300)
    weighted = KMeans(7, init=X[:7]).fit(X, sample_weight=repeats)
    repeated = KMeans(7, init=X[:7]).fit(X.repeat(repeats, axis=0))
    np.testing.assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)


def test_a_far_outlier_does_not_end_the_iterations():
    X = np.append(np.arange(200.0), 1e12)[:, None]
    model = KMeans(3, init=[[0], [1], [1e12]]).fit(X)
    np.testing.assert_allclose(model.cluster_centers_[:2, 0], [49.5, 149.5], atol=0.5)


@pytest.mark.parametrize("Estimator", WITH_K)
@pytest.mark.parametrize("init", ["k-means++", "k-means||", "random"])
def test_k_clusters_if_k_distinct_rows_exist_and_otherwise_one_warning(Estimator, init):
    X = np.repeat([[0.1, 0.7], [0.3, 0.7], [5.3, 0.1], [0.1, 0.7 + 1e-15]], [500, 3, 1, 2], axis=0)
    assert make(Estimator, 4, init=init).fit(X).inertia_ < 1e-9
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        model = make(Estimator, 6, init=init).fit(X)
    assert [warning.category for warning in seen] == [ConvergenceWarning]
    assert (sorted(set(model.labels_)), len(model.cluster_centers_)) == ([0, 1, 2, 3], 6)


def test_identical_starting_centres_are_all_put_to_use():
    X = np.random.default_rng(0).normal(size=(200, 2))
    assert len(set(KMeans(40, init=np.zeros((40, 2)), max_iter=1).fit(X).labels_)) == 40


def test_clusters_are_numbered_by_weight_then_position():
    X = (
        np.repeat([[5.0, 1], [0.1, 9], [0.1, 2], [7, 7]], [3, 3, 3, 4], axis=0)
        + np.tile([[0, -0.1], [0, 0.1]], (7, 1))[:13]
    )
    for seed in range(5):
        assert KMeans(4, random_state=seed).fit(X).labels_[[9, 6, 3, 0]].tolist() == [0, 1, 2, 3]


@EVERY
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "overflow")])
@pytest.mark.parametrize("shape", [(50, 3), (12_000, 10)])
def test_values_with_no_distance_are_refused(Estimator, value, cause, shape):
    X, _ = reference.blobs(*shape, 6)
    model = make(Estimator).fit(X[:50])
    X[-7, 1] = value
    for method in model.predict, model.transform, model.score, make(Estimator).fit:
        for rows in X, sparse.csr_array(X):
            with pytest.raises(ValueError, match=cause):
                method(rows)


@EVERY
@pytest.mark.parametrize(
    ("X", "weights", "cause"),
    [
        (np.eye(8), [1, -1, *[1] * 6], "Negative"),
        (np.eye(8), [np.nan] * 8, "NaN"),
        (np.eye(8), np.nan, "NaN"),
        (np.eye(8), [0] * 8, "zero"),
        (np.eye(8), [1] * 7, "shape"),
        (np.arange(8.0), None, "2D"),
        (np.empty((0, 2)), None, "0 sample"),
        (np.eye(8) * 1e-170, None, "vanish"),
    ],
)
def test_other_bad_input_is_refused(Estimator, X, weights, cause):
    with pytest.raises(ValueError, match=cause):
        make(Estimator).fit(X, sample_weight=weights)


def test_impossible_requests_are_refused():
    for call, cause in [
        (lambda: kmeans_plusplus(np.eye(3), 4), "n_samples=3"),
        (lambda: KMeans(2, n_jobs=0).fit(np.eye(3)), "n_jobs"),
        (lambda: KMeans(2, metric="cosine").fit(np.zeros((3, 2))), "direction"),
        (lambda: KMeans(2, metric="cosine", init=np.zeros((2, 3))).fit(np.eye(3)), "direction"),
        (lambda: KMeans(2).fit(np.eye(3)).predict(np.eye(4)), "features"),
        (lambda: KMeans(2).fit(np.eye(3) * 1e100, sample_weight=1e200), "overflow"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
