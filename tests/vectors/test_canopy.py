import numpy as np
import pandas as pd
import pytest
import reference
from reference import squared_distances
from scipy import sparse

from kmeanspp import Canopy, CanopyKMeans
from kmeanspp.algorithms import canopy
from kmeanspp.algorithms.canopy import strong_canopies
from kmeanspp.blocks.vectors import VectorBlock


def plain_canopies(X, weights, order, t1, t2):
    members, centers, waiting = [], np.empty((0, X.shape[1])), list(order)
    while waiting:
        left = []
        for row in waiting:
            distances = np.linalg.norm(centers - X[row], axis=1)
            if distances.min(initial=np.inf) > t1:
                members, centers = [*members, [row]], np.vstack([centers, X[row]])
            elif distances.min() <= t2:
                strong = members[distances.argmin()]
                strong.append(row)
                centers[distances.argmin()] = np.average(X[strong], axis=0, weights=weights[strong])
            else:
                left.append(row)
        if len(left) == len(waiting):
            founders = []
            for row in left:
                if np.linalg.norm(X[founders] - X[row], axis=1).min(initial=np.inf) > 3 * t2:
                    founders.append(row)
            members, centers = [*members, *([row] for row in founders)], np.vstack([centers, X[founders]])
            left = [row for row in left if row not in founders]
        waiting = left
    return np.array([label for _, label in sorted((row, label) for label, rows in enumerate(members) for row in rows)])


@pytest.mark.parametrize(
    ("shape", "t1", "t2"),
    [((300, 2), 1.5, 0.5), ((200, 2), 9, 0.2), ((200, 10), 6, 2.5), ((9000, 2), 0.16, 0.15), ((6000, 2), 0.9, 0.6)],
)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_canopies_follow_the_definition(shape, t1, t2, container):
    random = np.random.default_rng(0)
    X, weights, order = random.normal(size=shape), random.random(shape[0]) + 0.1, random.permutation(shape[0])
    labels = strong_canopies(VectorBlock.of(container(X), weights=weights), order, t1**2, t2**2)
    np.testing.assert_array_equal(labels, plain_canopies(X, weights, order, t1, t2))


def test_centres_and_membership(monkeypatch):
    monkeypatch.setattr(canopy, "_DISTANCES_AT_ONCE", 0)  # Many small chunks, each near only a few centres.
    X = np.random.default_rng(0).normal(size=(1500, 2))
    model = Canopy(1.2, 0.6, min_size=1, random_state=0).fit(X)
    means = [X[model.labels_ == label].mean(axis=0) for label in range(model.n_clusters_)]
    np.testing.assert_allclose(model.cluster_centers_, means)
    expected = (squared_distances(X, means) <= 1.2**2) | np.eye(len(means), dtype=bool)[model.labels_]
    np.testing.assert_array_equal(model.membership_.toarray(), expected)
    assert expected.sum(axis=1).max() > 1


def test_membership_by_cosine(monkeypatch):
    monkeypatch.setattr(canopy, "_DISTANCES_AT_ONCE", 0)
    X = np.random.default_rng(0).normal(size=(1500, 3))
    model = Canopy(0.15, 0.06, min_size=1, metric="cosine", random_state=0).fit(X)
    near = 1 - X @ model.cluster_centers_.T / np.linalg.norm(X, axis=1)[:, None] <= 0.15
    np.testing.assert_array_equal(model.membership_.toarray(), near | np.eye(near.shape[1], dtype=bool)[model.labels_])


def test_thresholds_from_rows_of_many_columns():
    random = np.random.default_rng(0)
    groups = np.arange(1500) % 4
    model = Canopy(random_state=0).fit(random.normal(size=(4, 100))[groups] + random.normal(size=(1500, 100)))
    kept = model.labels_ >= 0
    assert model.n_clusters_ == len(set(zip(groups[kept], model.labels_[kept], strict=True))) == 4
    assert kept.mean() > 0.99


def test_columns_pick_the_distance_and_centres_use_all():
    X = pd.DataFrame({"x": [0, 1, 10, 11], "noise": [0, 1000, 500, 2500]})
    for columns in ["x"], [0]:
        model = Canopy(3, 2, columns=columns, random_state=0).fit(X)
        assert sorted(model.cluster_centers_.tolist()) == [[0.5, 500], [10.5, 1500]]
        assert model.predict(X.assign(x=[0, 99, 10, 11])).tolist() == [model.labels_[0], -1, *model.labels_[2:]]


def test_outliers_move_no_centre_and_still_get_labels():
    X, groups = reference.blobs(2000, 4, 8)
    X[:20] = np.random.default_rng(0).uniform(-500, 500, (20, 4))
    model = CanopyKMeans(random_state=0).fit(X)
    assert reference.same_groups(model.labels_[20:], groups[20:])
    assert (model.canopy_.labels_[:20] == -1).all()
    assert model.canopy_.t1_ > model.canopy_.t2_ > 0
    assert np.abs(model.cluster_centers_).max() < 70
    np.testing.assert_array_equal(model.labels_, squared_distances(X, model.cluster_centers_).argmin(axis=1))
    assert model.inertia_ == pytest.approx(reference.cost(X, model.cluster_centers_))


def test_the_number_of_canopies_has_no_cap():
    assert Canopy(0.9, 0.1, random_state=0).fit(np.arange(3000.0)[:, None]).n_clusters_ == 3000


@pytest.mark.parametrize("X", [[[1.0]], [[1.0]] * 5])
def test_one_distinct_row(X):
    assert CanopyKMeans().fit(X).cluster_centers_.tolist() == [[1]]


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [({"t1": 1, "t2": 1}, "must exceed"), ({"columns": [5]}, "columns"), ({"t2": 0.1, "min_size": 2}, "min_size")],
)
def test_bad_settings_are_refused(parameters, cause):
    with pytest.raises(ValueError, match=cause):
        CanopyKMeans(**parameters).fit(np.eye(3))
