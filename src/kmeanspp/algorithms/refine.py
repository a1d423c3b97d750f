"""Improve on Lloyd's local optimum: move whole centres, then single rows, and keep only what lowers the cost."""

import numpy as np
from numpy.random import RandomState

from kmeanspp.algorithms.hartigan import hartigan
from kmeanspp.algorithms.lloyd import lloyd, total_cost
from kmeanspp.algorithms.moves import Survey
from kmeanspp.algorithms.summary import summarise
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.datasets.dataset import Dataset
from kmeanspp.monitor import QUIET, Monitor

O = dict(
    cells=96, least=3000, ratio=4, F=24, tol=2e-4, pen=1.3, hr=8, stake=2, iters=30, m=5, mk=16, floor=0, r=2.2, p=1.5
)


def refine(
    data: Dataset, centers: Centers, max_iter: int, tol: float, random: RandomState, monitor: Monitor = QUIET
) -> None:
    """Move centres that Lloyd has converged to, so that they cost less if possible, and never more."""
    count, cost = len(centers), total_cost(data, centers)
    if count == 1 or cost == 0:
        return
    start = centers.values.copy()
    summary_size = min(max(O["cells"] * count, O["least"]), data.loadable_rows)
    if isinstance(data, VectorBlock) and (
        data.n_rows <= O["ratio"] * summary_size or data.storage.row_entries < data.n_features / 8
    ):
        search(data, centers, max_iter, tol, random, monitor)
    else:
        summary = summarise(data, centers, summary_size, random)
        trial = summary.centers_at(start)
        within_cells = max(cost - total_cost(summary, trial), 0)
        lloyd(summary, trial, max_iter, tol)
        if search(summary, trial, max_iter, tol, random, monitor, within_cells):
            centers.place(trial.values)
            lloyd(data, centers, min(max_iter, 10), tol, about_cost=cost)
            if total_cost(data, centers) >= cost:
                centers.place(start)
    if isinstance(data, VectorBlock) and data.n_rows <= count * (256 + 4 * data.n_features):
        hartigan(data, centers, min(max_iter, O["hr"]), max(tol, 1e-9) * cost)
    lloyd(data, centers, max_iter, tol, about_cost=total_cost(data, centers))
    if total_cost(data, centers) > cost:
        centers.place(start)


def search(
    block: VectorBlock,
    centers: Centers,
    max_iter: int,
    tol: float,
    random: RandomState,
    monitor: Monitor = QUIET,
    unseen_cost: float = 0,
    patience: float = 24,
) -> bool:
    """Try moving a few centres at a time, each time followed by a short Lloyd run. Returns whether any move was kept."""
    count, cost, best = len(centers), total_cost(block, centers), centers.values.copy()
    first_cost, survey = cost, None
    patience = min(patience, 2.5 * count - 4, max(block.n_rows / 32, 2))
    most = max(min(O["m"], count // 4), count // O["mk"], 1)
    for trial in range(max_iter):
        if survey is None:
            survey = Survey(block, centers, *block.nearest_two(centers), random)
            removal_costs, gains = survey.removal_costs.copy(), survey.gains.copy()
        removed, split = survey.pairs(most, removal_costs, gains)
        least_fall = max(tol, 1e-9) * (cost + unseen_cost)
        if np.add.reduce(survey.gains[split]) <= O["stake"] * least_fall:
            break
        centers.place(best)
        survey.apply(centers, removed, split)
        lloyd(block, centers, min(max_iter, O["iters"]), max(tol, O["tol"] * count, O["floor"]), about_cost=cost)
        monitor.advance("Refining", trial + 1, None)
        O["trials"] = O.get("trials", 0) + 1
        fall = cost - (new_cost := total_cost(block, centers))
        if fall <= least_fall:
            # A failure counts for more when its removal cost far exceeded its gain, since the next will be no better.
            patience -= max(survey.removal_costs[removed[0]] / survey.gains[split[0]] / O["r"], 1) ** O["p"]
            most = max(min(most - 1, most * 2 // 3), 1)
        if fall > 1e-9 * cost:
            cost, best, survey = new_cost, centers.values.copy(), None
        else:  # Let other pairs have a turn.
            removal_costs[removed] *= O["pen"]
            gains[split] /= O["pen"]
        if patience <= 0:
            break
    centers.place(best)
    return cost < first_cost * (1 - 1e-9)
