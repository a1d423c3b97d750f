"""Canopy thresholds from the data."""

from dataclasses import dataclass

import numpy as np
from numpy.random import RandomState

from kmeanspp.algorithms.canopy import strong_canopies
from kmeanspp.algorithms.choosing import judge, sweep
from kmeanspp.arrays import Indices
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.monitor import Monitor

LOOSE_OVER_TIGHT = 2.0  # As distances. A wide gap makes rows between clusters wait until the clusters are found.
_SAMPLE, _LANDMARKS = 10_000, 1000


@dataclass(frozen=True)
class Thresholds:
    tight: float  # Squared.
    least_share: float  # Of the total weight, for a canopy to be kept.


def thresholds_for(block: VectorBlock, order: Indices, random: RandomState, monitor: Monitor) -> Thresholds:
    """Find the groups in the first rows of `order`, then the threshold at which canopies best match them."""
    sample = block.subset(order[:_SAMPLE])
    core = sample.subset(_accompanied(sample))
    solutions = sweep(core, None, random, monitor)
    k = judge(solutions, None, core.n_rows, 1).k
    centers = core.centers_at(next(solution.centers for solution in solutions if solution.k == k))
    squares, sizes = core.row_costs(centers), core.cluster_weights(centers)
    least_share = 0.3 * sizes[sizes > 0].min() / sample.total_weight
    gaps = VectorBlock.of(centers.values)
    half_gap = float(np.median(gaps.squares_to(gaps.nearest_two(centers)[1], centers.values, centers.norms))) / 4
    # From the radius that holds most of a cluster to about half the way between clusters.
    radius = float(np.quantile(squares, 0.8)) or half_gap / 4 or 1.0
    tights = np.geomspace(radius, max(min(1.4 * half_gap, 16 * radius), 1.7 * radius), 11)
    rows, misses = np.arange(sample.n_rows), np.full(len(tights), sample.n_rows)
    for at, tight in reversed(list(enumerate(tights))):
        labels = strong_canopies(sample, rows, tight * LOOSE_OVER_TIGHT**2, tight, most=500 + 10 * k)
        if labels.min() < 0:  # In many columns, a cluster's rows lie too far apart to start so tight a canopy.
            break
        shares = np.bincount(labels, sample.weights if sample.weights.size else None) / sample.total_weight
        misses[at] = abs(np.count_nonzero(shares >= least_share) - k)
    if misses.min() == sample.n_rows:
        return Thresholds(1.5 * float(tights[-1]), least_share)
    # Of the best thresholds, the one whose neighbours do best too is the likeliest to hold for all the rows.
    padded = np.pad(np.minimum(misses, misses.min() + k), 2, constant_values=misses.min() + 1)
    doubts = np.convolve(padded, [1, 2, 10_000, 2, 1], "valid")
    best = np.flatnonzero(doubts == doubts.min())
    return Thresholds(float(tights[best[len(best) // 2]]), least_share)


def _accompanied(sample: VectorBlock) -> Indices:
    """The rows that are not isolated: scattered outliers would each claim a cluster."""
    everyone = np.arange(sample.n_rows)
    landmarks = sample.take(everyone[:_LANDMARKS])
    rank = min(3, len(landmarks) - 1)
    reaches = np.concatenate(
        [
            np.partition(sample.subset(rows).distances(landmarks, np.dtype(np.float64)), rank, axis=1)[:, rank]
            for rows in np.array_split(everyone, -(-sample.n_rows // 500))
        ]
    )
    bar = 3 * np.quantile(reaches, 0.95)
    return np.flatnonzero(reaches <= bar) if bar > 0 else everyone
