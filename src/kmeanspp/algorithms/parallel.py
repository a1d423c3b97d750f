"""k-means|| seeding (Bahmani et al. 2012): a few passes draw many candidates, which are then reduced to k."""

import numpy as np
from numpy.random import RandomState

from kmeanspp.algorithms.lloyd import lloyd
from kmeanspp.algorithms.seeding import plusplus
from kmeanspp.arrays import Floats, seed_from, stacked
from kmeanspp.blocks.coverage import Candidates
from kmeanspp.datasets.dataset import Dataset
from kmeanspp.monitor import QUIET, Monitor

OVERSAMPLING, ROUNDS = 2.0, 5


def parallel_seeds(
    data: Dataset,
    count: int,
    random: RandomState,
    oversampling: float = OVERSAMPLING,
    n_rounds: int = ROUNDS,
    n_trials: int | None = None,
    monitor: Monitor = QUIET,
) -> Floats:
    """`count` centres, distinct for as long as the distinct rows last. More rounds follow if candidates are too few."""
    candidates = Candidates(data.extract(data.sample(1, random)))
    while True:
        covered, done = data.cover(candidates), len(candidates.rounds) - 1
        weights, cost = covered[:-1], covered[-1]
        if cost == 0 or (done >= n_rounds and np.count_nonzero(weights) >= count):
            break
        expected = count * (oversampling if done < n_rounds else max(oversampling, OVERSAMPLING))
        candidates.rounds.append(data.draw_uncovered(candidates, expected / cost, seed_from(random)).rows)
        monitor.advance("Seeding", done + 1, n_rounds)
    rows = stacked(candidates.rounds)[weights > 0].astype(data.dtype, copy=False)
    block = data.block_of(rows, weights[weights > 0])
    centers = block.centers_at(block.take(np.resize(plusplus(block.potential(), count, n_trials, random), count)))
    lloyd(block, centers, max_iter=100, tol=1e-4)
    return centers.values
