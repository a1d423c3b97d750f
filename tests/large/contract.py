"""What holds wherever the rows live. A subclass supplies `place`, which gives an input and the parameters for it."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from kmeanspp import KMeans, MiniBatchKMeans, load


def blobs(n_rows=1500, width=9, count=7, seed=0, dtype=np.float64, spread=1.0):
    """Sorted by group, as files often are."""
    random = np.random.default_rng(seed)
    groups = np.sort(random.integers(count, size=n_rows))
    return (3 * random.normal(size=(count, width))[groups] + spread * random.normal(size=(n_rows, width))).astype(dtype)


def squares(X, centers):
    return ((np.asarray(X, np.float64)[:, None] - np.asarray(centers, np.float64)) ** 2).sum(axis=2)


def plain_lloyd(X, centers, n_iter, weights):
    for _ in range(n_iter):
        members = np.eye(len(centers))[squares(X, centers).argmin(axis=1)].T * weights
        centers = (members @ X / members.sum(axis=1)[:, None]).astype(centers.dtype)
    return centers


def uneven_weights(n_rows):
    weights = np.random.default_rng(1).integers(4, size=n_rows) / 2
    weights[n_rows // 3 : 2 * n_rows // 3] = 0  # Whole blocks have none.
    return weights


class Contract:
    @pytest.fixture
    def fit(self, place):
        def fit(X, count, kind=KMeans, sample_weight=None, **parameters):
            rows, placement = place(X)
            return kind(count, **{"random_state": 0, **placement, **parameters}).fit(rows, sample_weight=sample_weight)

        return fit

    @pytest.mark.parametrize(("dtype", "weighted"), [(np.float64, True), (np.float32, False)])
    def test_from_given_centres_it_is_plain_lloyd(self, fit, dtype, weighted):
        X = blobs(dtype=dtype, spread=3)
        weights = uneven_weights(len(X)) if weighted else np.ones(len(X))
        start = X[weights > 0][::100][:7]
        model = fit(X, 7, init=start, max_iter=4, tol=0, sample_weight=weights)
        centers = np.asarray(model.cluster_centers_)
        assert centers.dtype == dtype
        assert_allclose(centers, plain_lloyd(X, start, 4, weights), atol=50 * np.finfo(dtype).eps)
        assert_array_equal(model.labels_, squares(X, centers).argmin(axis=1))
        assert model.inertia_ == pytest.approx(weights @ squares(X, centers).min(axis=1), rel=1e-12)

    def test_predict_transform_and_score(self, fit, place):
        X, weights = blobs(), uneven_weights(900)
        model, new = fit(X, 5, init=X[::300], max_iter=1), blobs(900, seed=1)
        rows, expected = place(new)[0], squares(new, model.cluster_centers_)
        assert_array_equal(model.predict(rows), expected.argmin(axis=1))
        assert_allclose(np.asarray(model.transform(rows)), np.sqrt(expected), rtol=1e-12)
        assert model.score(rows, sample_weight=weights) == pytest.approx(-weights @ expected.min(axis=1), rel=1e-12)
        with pytest.raises(ValueError, match="features"):
            model.predict(place(new[:, :8].copy())[0])

    def test_labels_are_exact_with_ties_and_far_groups(self, fit, place):
        random = np.random.default_rng(0)
        X = random.integers(3, size=(900, 9)) + 1e7 * random.integers(2, size=(900, 1))
        model = fit(X, 12, init=X[:12], max_iter=1)
        model.cluster_centers_ = X[20:60].copy()
        assert_array_equal(model.predict(place(X)[0]), squares(X, X[20:60]).argmin(axis=1))

    @pytest.mark.parametrize(
        ("init", "weighted"), [("k-means++", False), ("k-means++", True), ("k-means||", False), ("random", False)]
    )
    def test_a_named_start_is_that_of_the_array(self, fit, init, weighted):
        X = blobs(spread=3)
        options = {"init": init, "n_init": 1, "max_iter": 1, "refine": False, "random_state": 3}
        weights = uneven_weights(len(X)) if weighted else None
        model, expected = (
            fit(X, 9, sample_weight=weights, **options),
            KMeans(9, **options).fit(X, sample_weight=weights),
        )
        assert_allclose(np.asarray(model.cluster_centers_), expected.cluster_centers_, atol=1e-12)
        assert_array_equal(model.labels_, expected.labels_)

    def test_random_rows_follow_the_weights(self, fit):
        X, weights = blobs(), np.full(1500, 1e-12)
        weights[[3, 700, 1499]] = 1
        model = fit(X, 3, init="random", n_init=1, max_iter=1, sample_weight=weights)
        assert squares(X[[3, 700, 1499]], model.cluster_centers_).min(axis=1).max() < 1e-9

    def test_the_default_fit_costs_what_it_does_in_memory(self, fit):
        X = blobs(count=12)
        assert fit(X, 12).inertia_ <= 1.01 * KMeans(12, random_state=0).fit(X).inertia_

    def test_refinement_mends_a_poor_start(self, fit):
        X = blobs(count=6, spread=0.3)
        assert fit(X, 6, init=X[:6], refine=True).inertia_ <= 1.01 * KMeans(6, random_state=0).fit(X).inertia_

    def test_cosine_with_rows_of_zeros(self, fit):
        X = blobs()
        X[400:1000] = 0
        options = {"metric": "cosine", "init": X[[0, 300, 1100, 1400]], "max_iter": 3}
        model, expected = fit(X, 4, **options), KMeans(4, **options).fit(X)
        assert_allclose(np.asarray(model.cluster_centers_), expected.cluster_centers_, atol=1e-12)
        assert_array_equal(model.labels_, expected.labels_)
        assert model.inertia_ == pytest.approx(expected.inertia_, rel=1e-12)

    def test_empty_clusters_are_refilled(self, fit):
        X = blobs()
        start = np.vstack([X[:2], X[:2] + 1e4])
        model, expected = fit(X, 4, init=start, max_iter=2), KMeans(4, init=start, max_iter=2).fit(X)
        assert_allclose(np.asarray(model.cluster_centers_), expected.cluster_centers_, atol=1e-12)

    @pytest.mark.parametrize("init", ["k-means++", "k-means||"])
    def test_too_few_distinct_rows_give_one_warning(self, fit, init):
        X = np.repeat(blobs(3), 300, axis=0)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            model = fit(X, 5, init=init)
        assert [warning.category for warning in caught].count(ConvergenceWarning) == 1
        assert model.inertia_ == 0

    def test_mini_batches_are_those_of_the_array(self, fit):
        X, options = blobs(), {"max_iter": 2, "batch_size": 500, "init_size": 200, "random_state": 0}
        model, expected = fit(X, 7, MiniBatchKMeans, **options), MiniBatchKMeans(7, **options).fit(X)
        assert_allclose(np.asarray(model.cluster_centers_), expected.cluster_centers_, atol=1e-9)
        assert_array_equal(model.labels_, expected.labels_)

    def test_a_saved_model_predicts_alike(self, fit, place, tmp_path):
        X = blobs()
        model = fit(X, 3, init=X[::500], max_iter=1)
        model.save(tmp_path / "model")
        assert_array_equal(load(tmp_path / "model").predict(place(X)[0]), model.labels_)

    def test_a_checkpoint_knows_its_rows(self, fit, tmp_path):
        X = blobs()
        options = {"init": X[::500], "max_iter": 2, "checkpoint": tmp_path / "state"}
        assert fit(X, 3, **options).inertia_ == fit(X, 3, **options).inertia_
        X[1234, 5] = np.nextafter(X[1234, 5], 0)
        with pytest.raises(ValueError, match="other data"):
            fit(X, 3, **options)

    @pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "overflow")])
    def test_a_bad_value_in_the_last_row_is_named(self, fit, value, message):
        X = blobs()
        X[-1, -1] = value
        with pytest.raises(ValueError, match=message):
            fit(X, 3)

    def test_bad_counts_and_weights_are_named(self, fit):
        X = blobs(600)
        with pytest.raises(ValueError, match="n_samples=600"):
            fit(X, 601)
        with pytest.raises(ValueError, match="Negative"):
            fit(X, 3, sample_weight=np.arange(-1, 599))
        with pytest.raises(ValueError, match="shape"):
            fit(X, 3, sample_weight=np.arange(599))
