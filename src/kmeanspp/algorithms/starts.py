"""The named ways to choose starting centres."""

from collections.abc import Callable

import numpy as np
from numpy.random import RandomState

from kmeanspp.algorithms.parallel import parallel_seeds
from kmeanspp.algorithms.seeding import plusplus
from kmeanspp.arrays import Floats
from kmeanspp.datasets.dataset import Dataset
from kmeanspp.monitor import Monitor


def _plusplus(data: Dataset, count: int, n_trials: int | None, random: RandomState, monitor: Monitor) -> Floats:
    # Where the distinct rows run out, the spare centres repeat them and win nothing.
    return data.take(np.resize(plusplus(data.potential(), count, n_trials, random, monitor), count))


def _parallel(data: Dataset, count: int, n_trials: int | None, random: RandomState, monitor: Monitor) -> Floats:
    return parallel_seeds(data, count, random, n_trials=n_trials, monitor=monitor)


def _random(data: Dataset, count: int, n_trials: int | None, random: RandomState, monitor: Monitor) -> Floats:
    return data.take(np.resize(data.sample(min(count, data.n_rows), random), count))


STARTS: dict[str, Callable[[Dataset, int, int | None, RandomState, Monitor], Floats]] = {
    "k-means++": _plusplus,
    "k-means||": _parallel,
    "random": _random,
}
