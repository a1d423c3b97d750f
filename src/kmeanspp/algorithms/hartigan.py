"""Hartigan's method: move single rows, counting how both centres would follow.

Lloyd compares a row with a centre that the row itself has pulled closer. That traps it when clusters are small or
columns many. These moves escape such traps (Telgarsky and Vattani 2010).
"""

from functools import partial

import numpy as np

from kmeanspp.blocks.centers import Centers, Totals, norms_of
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.kernels.hartigan import hartigan_sweep
from kmeanspp.threads import over_ranges

_SLACK = 4.0
_MOST_SWEEPS = 30


def hartigan(block: VectorBlock, centers: Centers, most_rounds: int, least_fall: float) -> bool:
    """Improve the centres in rounds, each with fresh rivals for every row, until one gains less than `least_fall`.

    Returns whether any row moved.
    """
    totals = block.step(centers)
    sums, weights = totals.sums.copy(), totals.weights.copy()
    labels = block.nearest(centers).copy()
    version = centers.version
    block.make_room(28)
    for _ in range(most_rounds):
        nearest, runners_up = block.nearest_two(centers)
        rivals = np.where(nearest == labels, runners_up, nearest)[:, None]
        ledger = np.array([weights, norms_of(sums, block.threads), np.zeros(len(centers))])
        state = labels, rivals, np.ones(block.n_rows, bool), _SLACK, sums, ledger, block.spherical
        total_fall = 0.0
        for sweep in range(_MOST_SWEEPS):
            task = partial(hartigan_sweep, block.rows, block.weights, *state, sweep)
            fall = sum(over_ranges(task, block.n_rows, 3 * block.n_rows * block.storage.row_time, threads=1))
            total_fall += fall
            if fall <= least_fall / 8:
                break
        weights = ledger[0]
        if total_fall > 0:
            centers.move_to_means(Totals.of(sums, weights))
        if total_fall <= least_fall:
            break
    return centers.version != version
