"""What algorithms ask of their rows, wherever those live. A block in memory is a data set of one block."""

from typing import Protocol

import numpy as np

from kmeanspp.arrays import Array, Floats, Indices
from kmeanspp.blocks.centers import Centers, Farthest, Totals
from kmeanspp.blocks.potential import Potential


class Dataset(Protocol):
    n_rows: int
    n_features: int
    total_weight: float
    spherical: bool
    dtype: np.dtype[np.floating]  # Of the fitted centres.

    def take(self, chosen: Indices) -> Floats:
        """Dense copies of some rows."""

    def sample(self, count: int, random: np.random.RandomState) -> Indices:
        """Rows drawn one after another in proportion to weight, without replacement."""

    def centers_at(self, positions: Array) -> Centers:
        """Centres to fit to these rows."""

    def potential(self) -> Potential:
        """A fresh state for seeding."""

    def step(self, centers: Centers) -> Totals:
        """Assign each row to its nearest centre, and add up the clusters."""

    def cluster_weights(self, centers: Centers) -> Floats:
        """The total weight of each centre's rows."""

    def costs(self, centers: Centers) -> Floats:
        """Each cluster's weighted sum of squared distances."""

    def farthest(self, centers: Centers) -> Farthest:
        """Each cluster's farthest row."""
