"""Running means over chunks that are seen once, in any order."""

import numpy as np
from numpy.random import RandomState

from kmeanspp.algorithms.moves import Survey
from kmeanspp.arrays import NO_FLOATS, Floats, stacked
from kmeanspp.blocks.centers import Centers
from kmeanspp.datasets.dataset import Block

_MARGIN = 2.0  # A move blurs the history of the centres that it merges, so it must clearly pay.
_SURPRISE, _FADING = 2.0, 0.9


def absorb_chunk(chunk: Block, centers: Centers, masses: Floats, bar: float, moves: bool, random: RandomState) -> float:
    """Add a chunk to the centres and their masses, first moving centres if it shows new groups.

    `bar` is what this returned last time, or 0. No move is looked for unless a cluster of the chunk costs more. None
    can pay below the least cost of removing a centre, and none is likely to in a chunk like one that just offered none.
    """
    if moves and len(centers) > 1 and masses.any() and (dearest := float(chunk.costs(centers).max())) > bar:
        bar = _MARGIN * _least_removal_cost(chunk, centers, masses)
        if dearest > bar:
            if _move(chunk, centers, masses, random):
                return 0.0
            bar = _SURPRISE * dearest
    centers.absorb(chunk.totals_by(chunk.nearest(centers), len(centers)), masses)
    return bar * _FADING


def _least_removal_cost(chunk: Block, centers: Centers, masses: Floats) -> float:
    history = chunk.block_of(centers.values, NO_FLOATS)
    gaps = history.squares_to(history.nearest_two(centers)[1], centers.values, centers.norms)
    return float((masses * gaps).min())


def _move(chunk: Block, centers: Centers, masses: Floats, random: RandomState) -> bool:
    """Make the moves that pay on the chunk and the past together, each centre standing for its own past."""
    everyone = np.arange(chunk.n_rows)
    rows = stacked([centers.values[masses > 0], chunk.extract(everyone)])
    weights = np.concatenate([masses[masses > 0], chunk.weights_of(everyone)])
    both, moved = chunk.block_of(rows, weights), False
    for _ in range(len(centers).bit_length() + 2):
        survey = Survey.of(both, centers, random)
        removed, split = survey.sure_pairs(survey.removal_costs, _MARGIN)
        if not split.size:
            break
        survey.apply(centers, removed, split)
        moved = True
    if moved:
        masses[:] = 0
        centers.absorb(both.totals_by(both.nearest(centers), len(centers)), masses)
    return moved
