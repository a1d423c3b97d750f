"""Draw each row of a block by itself, with a probability of its own."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from kmeanspp.arrays import NO_INDICES, Floats, Indices, Labels
from kmeanspp.blocks.weighted import WeightedRows
from kmeanspp.threads import over_ranges

Odds: TypeAlias = Callable[[slice | Indices], Floats]  # Some rows' probabilities, before weighting.


def odds_by_cost(labels: Labels, squares: Floats, per_cost: Floats, per_weight: Floats) -> Odds:
    """Odds that rise with a row's cost, at the rates of its cluster."""

    def odds(rows: slice | Indices) -> Floats:
        own = labels[rows].astype(np.intp)
        return per_cost[own] * squares[rows] + per_weight[own]

    return odds


def draw(block: WeightedRows, odds: Odds, seed: int, threads: int) -> Indices:
    slab = min(max(block.n_rows // (8 * threads), 8192), 32_768)  # Keeps the temporary arrays small beside the rows.

    def task(start: int, stop: int) -> Indices:
        found = [NO_INDICES]
        for first in range(start, stop, slab):
            rows = slice(first, min(first + slab, stop))
            chances = odds(rows) * block.weights[rows] if block.weights.size else odds(rows)
            found.append(first + np.flatnonzero(block.uniforms(seed, first, rows.stop) < chances))
        return np.concatenate(found)

    return np.concatenate(over_ranges(task, block.n_rows, 6 * block.n_rows, threads))
