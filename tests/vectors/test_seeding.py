"""k-means++ keeps the paper's distribution, and k-means|| gives k distinct centres."""

import itertools
from collections import Counter

import numpy as np
import pytest
import reference
from reference import AWKWARD, awkward, squared_distances
from scipy import sparse, stats

from kmeanspp import KMeans, kmeans_parallel, kmeans_plusplus
from kmeanspp.algorithms.seeding import plusplus
from kmeanspp.blocks.potential import ScreenedPotential, VectorPotential
from kmeanspp.blocks.vectors import VectorBlock


def enumerated(X, weights, k, trials):
    """The probability of every sequence of seeds."""
    squares = squared_distances(X, X)
    chances = {(row,): weights[row] / weights.sum() for row in range(len(X))}
    for _ in range(k - 1):
        longer = Counter()
        for seeds, chance in chances.items():
            costs = squares[list(seeds)].min(axis=0)
            odds, after = weights * costs / (weights @ costs), np.minimum(squares, costs) @ weights
            for drawn in itertools.product(np.flatnonzero(odds), repeat=trials):
                best = next(row for row in drawn if after[row] <= after[list(drawn)].min() + 1e-9)
                longer[(*seeds, best)] += chance * odds[list(drawn)].prod()
        chances = longer
    return chances


@pytest.mark.parametrize("trials", [1, 3])
def test_seeds_follow_the_enumerated_distribution(trials):
    X, weights = np.array([[0.0, 0], [1, 0], [0, 2], [4, 1], [4, 3]]), np.array([1, 2, 1, 0.5, 3])
    block, random, runs = VectorBlock.of(X, weights=weights), np.random.RandomState(0), 4000
    seen = Counter(tuple(plusplus(block.potential(), 4, trials, random)) for _ in range(runs))
    chances = enumerated(X, weights, 4, trials)
    assert set(seen) <= set(chances)
    common = [seeds for seeds, chance in chances.items() if chance * runs >= 5]
    observed, expected = [seen[seeds] for seeds in common], [chances[seeds] * runs for seeds in common]
    assert stats.chisquare([*observed, runs - sum(observed)], [*expected, runs - sum(expected)]).pvalue > 1e-3


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_screening_picks_what_measuring_everything_picks(kind, container):
    for seed in range(3):
        X, k = awkward(kind, seed)
        view = VectorBlock.of(container(X), weights=np.random.default_rng(seed).random(len(X))).view
        screened, plain = ScreenedPotential(view), VectorPotential(view)
        seeds = plusplus(screened, k, None, np.random.RandomState(seed))
        np.testing.assert_array_equal(seeds, plusplus(plain, k, None, np.random.RandomState(seed)))
        np.testing.assert_allclose(screened.costs, squared_distances(X, X[seeds]).min(axis=1), rtol=1e-11)


@pytest.mark.parametrize("kind", ["plain", "ties", "far groups", "heavy tails", "outlier"])
def test_reviewing_wide_rows_picks_what_measuring_everything_picks(kind):
    random = np.random.default_rng(0)
    view = VectorBlock.of(AWKWARD[kind](random, (4000, 200)), weights=random.random(4000) + 0.1).view
    seeds = [plusplus(kind(view), 14, None, np.random.RandomState(0)) for kind in (ScreenedPotential, VectorPotential)]
    np.testing.assert_array_equal(*seeds)


def test_more_trials_than_one_pass_holds():
    X = np.random.default_rng(0).normal(size=(400, 2))
    view = VectorBlock.of(X).view
    seeds = [plusplus(kind(view), 4, 200, np.random.RandomState(0)) for kind in (ScreenedPotential, VectorPotential)]
    np.testing.assert_array_equal(*seeds)


def test_the_wide_rectangle_traps_lloyd_as_often_as_theory_says():
    """Two seeds on a short side are a trap. Their chance is 1/3 at random, and 1 / (2 + 2 w^2) for the paper's rule."""
    X, runs = np.array([[0.0, 0], [0, 1], [2, 0], [2, 1]]), 500
    for parameters, chance in ({"init": "random"}, 1 / 3), ({"n_local_trials": 1}, 1 / 10), ({}, 1 / 100):
        fits = (KMeans(2, n_init=1, refine=False, random_state=seed, **parameters).fit(X) for seed in range(runs))
        assert stats.binomtest(sum(model.inertia_ > 1 for model in fits), runs, chance).pvalue > 1e-3


def test_kmeans_starts_from_the_seeds_of_kmeans_plusplus():
    X = np.random.default_rng(0).normal(size=(900, 10))
    given = KMeans(20, init=kmeans_plusplus(X, 20, random_state=3)[0]).fit(X)
    assert reference.same_groups(given.labels_, KMeans(20, refine=False, random_state=3).fit(X).labels_)


def test_seeds_skip_weightless_rows_and_run_out_gracefully():
    X = np.array([[0.0], [0], [5], [9]]) + 1.7e9
    for seed in range(10):
        centers, rows = kmeans_plusplus(X, 3, sample_weight=[1, 1, 1, 0], random_state=seed)
        assert sorted(rows) == [0, 1, 2]
        np.testing.assert_array_equal(centers, X[rows])


def test_random_seeds_follow_the_weights():
    block, random = VectorBlock.of(np.eye(3), weights=np.array([6.0, 3, 1])), np.random.RandomState(0)
    firsts = np.bincount([block.sample(2, random)[0] for _ in range(2000)])
    assert stats.chisquare(firsts, [1200, 600, 200]).pvalue > 1e-3


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("settings", [{}, {"oversampling": 0.01, "n_rounds": 1}])
def test_parallel_seeds_are_distinct(kind, settings):
    X, k = awkward(kind, 0)
    assert len(np.unique(kmeans_parallel(X, k, random_state=0, **settings), axis=0)) == k


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_parallel_seeds_find_every_blob(container):
    X, groups = reference.blobs(3000, 10, 25)
    centers = kmeans_parallel(container(X), 25, random_state=0)
    assert reference.same_groups(squared_distances(X, centers).argmin(axis=1), groups)


def test_a_round_draws_each_row_by_its_share_of_the_cost():
    X, weights = np.array([[0.0], [1], [2], [3]]), np.array([1, 4, 1, 0.5])
    block = VectorBlock.of(X, weights=weights)
    centers, rates = block.centers_at(X[:1]), (np.array([0.1]), np.zeros(1))
    drawn = np.concatenate([block.draw_by_cost(centers, *rates, seed).rows[:, 0] for seed in range(2000)])
    np.testing.assert_allclose(np.bincount(drawn.astype(int)) / 2000, [0, 0.4, 0.4, 0.45], atol=0.04)
