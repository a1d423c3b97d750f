"""What algorithms ask of their rows, wherever those live. A block in memory is a data set of one block."""

from typing import Any, Protocol

import numpy as np

from kmeanspp.arrays import Array, Floats, Indices
from kmeanspp.blocks.centers import Centers, Farthest, Sample, Totals
from kmeanspp.blocks.coverage import Candidates
from kmeanspp.blocks.potential import Potential
from kmeanspp.blocks.vectors import VectorBlock


class Dataset(Protocol):
    n_rows: int
    n_features: int
    total_weight: float
    spherical: bool
    threads: int
    loadable_rows: int  # The most rows that an algorithm may hold at once, as a sample or a summary.
    dtype: np.dtype[Any]  # Of the fitted centres.

    def take(self, chosen: Indices) -> Floats:
        """Dense copies of some rows."""

    def extract(self, chosen: Indices) -> Any:
        """Like `take`, but sparse rows stay sparse."""

    def load(self, chosen: Indices) -> VectorBlock:
        """At least one of the rows, with their weights, in memory."""

    def block_of(self, rows: Any, weights: Floats) -> VectorBlock:
        """Other rows, such as a summary of these, to be worked on in the same way."""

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

    def draw_by_cost(self, centers: Centers, per_cost: Floats, per_weight: Floats, seed: int) -> Sample:
        """Draw each row with probability weight * (per_cost * cost + per_weight), at the rates of its cluster."""

    def cell_totals(self, centers: Centers, cells: Floats, cell_starts: Indices) -> Totals:
        """Add up the rows by the nearest of their own cluster's `cells`, which begin at `cell_starts`."""

    def cover(self, candidates: Candidates) -> Floats:
        """Each candidate's weight of nearest rows and, last, the total cost."""

    def draw_uncovered(self, candidates: Candidates, per_cost: float, seed: int) -> Sample:
        """Draw each row with probability `per_cost` times its weight and its cost at the nearest candidate."""
