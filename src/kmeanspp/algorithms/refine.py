"""Improve on Lloyd's local optimum: move whole centres, then single rows, and keep only what lowers the cost."""

import numpy as np
from numpy.random import RandomState

from kmeanspp.algorithms.hartigan import hartigan
from kmeanspp.algorithms.lloyd import lloyd, total_cost
from kmeanspp.algorithms.moves import Survey
from kmeanspp.algorithms.summary import summarise
from kmeanspp.arrays import NO_INDICES
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.datasets.dataset import Block, Dataset, is_block
from kmeanspp.monitor import QUIET, Monitor

_CELLS_PER_CLUSTER, _FEWEST_CELLS = 96, 512
_ROUNDING = 1e-9
_PATIENCE = 24  # Failed trials that end a search.
_CHEAP_PASS = 5e6  # Products in a pass over the rows, past which a search grows less patient.
_TRIAL_ITERATIONS, _TRIAL_TOL_PER_CLUSTER = 30, 4e-4
_HARTIGAN_ROUNDS = 8


def refine(
    data: Dataset, centers: Centers, max_iter: int, tol: float, random: RandomState, monitor: Monitor = QUIET
) -> None:
    """Move centres that Lloyd has converged to, so that they cost less if possible, and never more."""
    count, cost = len(centers), total_cost(data, centers)
    if count == 1 or cost == 0:
        return
    start = centers.snapshot()
    if (cells := _cells_for(data, count)) is None:
        assert is_block(data)
        changed = search(data, centers, max_iter, tol, random, monitor)
    else:
        changed = _search_summary(data, centers, cells, max_iter, tol, random, monitor)
    reached = total_cost(data, centers)
    # One row pulls noticeably on its centre only where clusters are small or columns many.
    if isinstance(data, VectorBlock) and data.n_rows <= count * (256 + 4 * data.n_features):
        changed |= hartigan(data, centers, min(max_iter, _HARTIGAN_ROUNDS), max(tol, _ROUNDING) * reached)
    if changed:
        lloyd(data, centers, max_iter, tol, about_cost=reached)
        if total_cost(data, centers) > cost:
            centers.place(start)


def _cells_for(data: Dataset, count: int) -> int | None:
    """The size of a summary to search, or None if the rows themselves are better."""
    cells = min(max(_CELLS_PER_CLUSTER * count, _FEWEST_CELLS), data.loadable_rows)
    if not is_block(data):
        return cells
    affordable = data.affordable_cells()
    return min(cells, affordable) if data.n_rows > 4 * cells and 2 * affordable >= cells else None


def _search_summary(
    data: Dataset, centers: Centers, cells: int, max_iter: int, tol: float, random: RandomState, monitor: Monitor
) -> bool:
    start, cost = centers.snapshot(), total_cost(data, centers)
    if is_block(data):
        data.make_room(32 * cells * data.n_features // data.n_rows)
    summary = summarise(data, centers, cells, random)
    trial = summary.centers_at(start)
    within_cells = max(cost - total_cost(summary, trial), 0)
    lloyd(summary, trial, min(max_iter, _TRIAL_ITERATIONS), tol, about_cost=cost)  # Or any trial would seem to gain.
    patience = _PATIENCE * min(max(data.n_rows / (8 * cells), 1), 3)  # Trials here cost little beside the fit.
    if not search(summary, trial, max_iter, tol, random, monitor, within_cells, patience):
        return False
    centers.place(trial.snapshot())
    lloyd(data, centers, min(max_iter, 10), tol, about_cost=cost)
    if not (improved := total_cost(data, centers) < cost):
        centers.place(start)
    return improved


def search(
    block: Block,
    centers: Centers,
    max_iter: int,
    tol: float,
    random: RandomState,
    monitor: Monitor = QUIET,
    unseen_cost: float = 0,
    patience: float = _PATIENCE,
) -> bool:
    """Try moving a few centres at a time, each time followed by a short Lloyd run. Returns whether any move was kept.

    The block keeps its bounds throughout, so a trial scores little more than the rows that its moves disturb.
    `unseen_cost` is what the real rows cost beyond the block, if that is a summary.
    """
    count, cost, best = len(centers), total_cost(block, centers), centers.snapshot()
    products = count * (block.n_rows * block.row_entries + 50 * block.n_features)
    haste = min(max(products / _CHEAP_PASS, 1) ** 0.3, 6)
    patience = min(patience / haste, (2.5 * count - 5) * max(patience / _PATIENCE, 1), max(block.n_rows / 32, 2))
    at_once, improved, survey = max(min(5, count // 4), count // 16, 1), False, None
    for trial in range(max_iter):
        worthwhile = max(tol, _ROUNDING) * (cost + unseen_cost) * haste**1.5
        if survey is None:
            survey = Survey.of(block, centers, random)
            removal_costs, gains = survey.removal_costs.copy(), survey.gains.copy()
            singles = survey.single_pairs(2 * worthwhile)
        if at_once > 1:
            removed, split = survey.pairs(at_once, removal_costs, gains)
        else:
            removed, split = next(singles, (NO_INDICES, NO_INDICES))
        if np.add.reduce(survey.gains[split]) <= 2 * worthwhile:
            break
        centers.place(best)
        survey.apply(centers, removed, split)
        trial_tol = max(tol, _TRIAL_TOL_PER_CLUSTER * max(count, 12))
        lloyd(block, centers, min(max_iter, _TRIAL_ITERATIONS), trial_tol, about_cost=cost)
        monitor.advance("Refining", trial + 1, None)
        fall = cost - (new_cost := total_cost(block, centers))
        if fall <= worthwhile:
            # A failure counts for more when its removal cost far exceeded its gain, since the next will be no better.
            patience -= min(max(survey.removal_costs[removed[0]] / survey.gains[split[0]] / 2.2, 1), 100) ** 1.5
            at_once = max(at_once * 2 // 3, 1)
        if fall > _ROUNDING * cost:
            cost, best, improved, survey = new_cost, centers.snapshot(), True, None
        elif at_once > 1:  # Let other pairs have a turn.
            removal_costs[removed] *= 1.3
            gains[split] /= 1.3
        if patience <= 0:
            break
    centers.place(best)
    return improved
