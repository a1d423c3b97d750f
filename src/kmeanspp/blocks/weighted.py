"""What every block of vectors has, wherever its values are: a number of rows, and their weights."""

import sys

import numpy as np

from kmeanspp.arrays import Floats, Indices, generator_from, read_only


class WeightedRows:
    """The weights are positive, and an empty array stands for all ones."""

    first_row = 0  # This block's place in a data set of several.
    loadable_rows = sys.maxsize

    def __init__(self, n_rows: int, weights: Floats) -> None:
        self.n_rows, self.weights = n_rows, read_only(weights)
        self.total_weight = float(weights.sum()) if weights.size else float(n_rows)

    def weights_of(self, chosen: Indices) -> Floats:
        return self.weights[chosen] if self.weights.size else np.ones(len(chosen))

    def sample(self, count: int, random: np.random.RandomState) -> Indices:
        """Rows drawn one after another in proportion to weight, without replacement."""
        generator = generator_from(random)
        if not self.weights.size:
            return generator.choice(self.n_rows, count, replace=False)
        arrivals = generator.standard_exponential(self.n_rows) / self.weights
        first = np.argpartition(arrivals, count - 1)[:count]
        return first[np.argsort(arrivals[first])]

    def uniforms(self, seed: int, start: int, stop: int) -> Floats:
        """Row i of the data set always gets the seed's i-th number, however the rows are divided."""
        return np.random.Generator(np.random.PCG64(seed).advance(self.first_row + start)).random(stop - start)
