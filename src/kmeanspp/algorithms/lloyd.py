"""Lloyd's iterations (Lloyd 1982)."""

import math

import numpy as np

from kmeanspp.arrays import Floats, Indices
from kmeanspp.blocks.centers import Centers, Farthest, Totals
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.datasets.dataset import Dataset
from kmeanspp.monitor import QUIET, Monitor


def lloyd(
    data: Dataset,
    centers: Centers,
    max_iter: int,
    tol: float,
    monitor: Monitor = QUIET,
    about_cost: float | None = None,
) -> int:
    """Move the centres until their total squared shift is within `tol` times the cost per row. Returns the iterations.

    `about_cost`, where the caller knows it, stands in for the cost and saves measuring it.
    """
    iteration, per_cost = 0, float(tol) / data.total_weight
    limit = per_cost * about_cost if about_cost is not None else math.inf if tol else 0.0
    totals = data.step(centers)
    while iteration < max_iter:
        done, filled = 0, totals.all_filled
        if monitor.verbose:
            monitor.say(f"Iteration {iteration}, inertia {total_cost(data, centers) / (1 + data.spherical)}.")
        if filled and not monitor.stepwise and isinstance(data, VectorBlock):
            done, shift = data.run_ahead(centers, int(max_iter - iteration), limit)
        if not done:
            done, shift = 1, centers.move_to_means(totals) if filled else _move_and_refill(data, centers, totals)
        iteration += done
        if shift == 0:
            monitor.say(f"Converged at iteration {iteration - 1}: strict convergence.")
            break
        totals = data.step(centers)
        monitor.advance("Lloyd", iteration, None)
        # The cost only falls, so it need not be measured again until an older figure would let the run stop.
        if about_cost is None and shift <= limit:
            limit = per_cost * total_cost(data, centers)
        if shift <= limit:
            monitor.say(f"Converged at iteration {iteration - 1}: center shift {shift} within tolerance {limit}.")
            break
    fill_empty_clusters(data, centers)
    return iteration


def total_cost(data: Dataset, centers: Centers) -> float:
    return float(np.add.reduce(data.costs(centers)))


def fill_empty_clusters(data: Dataset, centers: Centers) -> None:
    """Put the centres of empty clusters on far rows, until none is empty or no cluster has two distinct rows."""
    for _ in range(2 * len(centers)):
        totals = data.step(centers)
        if totals.all_filled:
            break
        farthest = data.farthest(centers)
        takers, donors = _donations(totals.weights, farthest)
        if not takers.size or centers.place(farthest.rows[donors], takers) == 0:
            break


def _donations(weights: Floats, farthest: Farthest) -> tuple[Indices, Indices]:
    """Empty clusters, and for each a cluster that can spare its farthest row, the farthest first."""
    empty, donors = np.flatnonzero(weights == 0), np.argsort(-farthest.squared_distances, kind="stable")
    donors = donors[farthest.mixed[donors]][: len(empty)]
    return empty[: len(donors)], donors


def _move_and_refill(data: Dataset, centers: Centers, totals: Totals) -> float:
    """Move the centres to their means, as if each empty cluster had been given a row."""
    farthest = data.farthest(centers)
    totals = totals.copied()
    sums, weights = totals.sums, totals.weights
    takers, donors = _donations(weights, farthest)
    given = farthest.weights[donors]
    sums[donors] -= farthest.rows[donors] * given[:, None]
    weights[donors] -= given
    # A donor that gave nearly all its weight is left with rounding noise, so it waits for the next iteration.
    weights[donors[weights[donors] < 1e-9 * given]] = 0
    # The mean of identical rows can miss them by a rounding, and they would then look worth giving away.
    uniform = np.flatnonzero(~farthest.mixed & (weights > 0))
    for clusters, sources in (takers, donors), (uniform, uniform):
        sums[clusters], weights[clusters] = farthest.rows[sources], 1
    return centers.move_to_means(totals)
