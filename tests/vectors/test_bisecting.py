import numpy as np
import pytest
import reference
from reference import AWKWARD, awkward
from scipy.cluster import hierarchy

from kmeanspp import BisectingKMeans


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_labels_cost_and_tree_agree(kind, dtype, init):
    for seed in range(3):
        X, k = awkward(kind, seed)
        X = X.astype(dtype)
        model = BisectingKMeans(k, init=init, n_init=1 + seed % 2, random_state=seed).fit(X)
        np.testing.assert_array_equal(model.predict(X), model.labels_)
        assert len(set(model.labels_)) == k
        assert model.inertia_ == pytest.approx(((X.astype(float) - model.cluster_centers_[model.labels_]) ** 2).sum())
        assert hierarchy.is_valid_linkage(model.linkage_)
        assert hierarchy.is_monotonic(model.linkage_)


def test_the_dendrogram_shows_the_splits():
    X = np.array([[0.0], [1], [2], [10], [11], [100]])
    model = BisectingKMeans(3, random_state=0).fit(X)
    assert model.labels_.tolist() == [0, 0, 0, 1, 1, 2]
    np.testing.assert_allclose(model.linkage_[:, 2:], [[X[:5].var() * 5, 2], [X.var() * 6, 3]])
    assert hierarchy.dendrogram(model.linkage_, no_plot=True)["leaves"] in ([2, 0, 1], [2, 1, 0], [0, 1, 2], [1, 0, 2])


@pytest.mark.parametrize(
    ("strategy", "centers"), [("biggest_inertia", [1.5, 100, 130]), ("largest_cluster", [0.5, 2.5, 115])]
)
def test_each_rule_picks_its_cluster(strategy, centers):
    model = BisectingKMeans(3, bisecting_strategy=strategy, n_init=5, random_state=0).fit(
        [[0], [1], [2], [3], [100], [130]]
    )
    assert sorted(model.cluster_centers_[:, 0]) == centers


def test_a_cluster_of_copies_is_passed_over():
    X = np.array([[0.1]] * 30 + [[7], [9]])
    assert BisectingKMeans(3, bisecting_strategy="largest_cluster", random_state=0).fit(X).inertia_ < 1e-20


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_splitting_stops_as_soon_as_the_cost_is_low_enough(metric):
    X, _ = reference.blobs(600, 5, 6)
    enough = 1.5 * BisectingKMeans(6, metric=metric, random_state=0).fit(X).inertia_
    for most, expected in (None, 6), (50, 6), (4, 4):
        assert BisectingKMeans(most, max_inertia=enough, metric=metric, random_state=0).fit(X).n_clusters_ == expected
    with pytest.raises(ValueError, match="max_inertia"):
        BisectingKMeans(None).fit(X)


def test_refining_gives_nearest_centres_at_no_higher_cost():
    X = np.random.default_rng(0).random((2000, 2))
    plain, refined = (BisectingKMeans(11, refine=refine, random_state=0).fit(X) for refine in (False, True))
    assert refined.inertia_ < plain.inertia_
    np.testing.assert_array_equal(
        refined.predict(X), reference.squared_distances(X, refined.cluster_centers_).argmin(1)
    )


@pytest.mark.parametrize("n_rows", [3000, 30_000])
def test_far_rows_that_a_sample_misses_are_found(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 2))
    X[[1001, 1003]] = 1e4
    assert BisectingKMeans(2, random_state=0).fit(X).cluster_centers_[1].tolist() == [1e4, 1e4]
