"""What algorithms ask of their rows, wherever those live. A block in memory is a data set of one block."""

from typing import Any, Protocol, Self, TypeGuard

import numpy as np

from kmeanspp.arrays import Array, Floats, Indices, Labels
from kmeanspp.blocks.centers import Centers, Farthest, Rivals, Sample, Splitting, Totals
from kmeanspp.blocks.coverage import Candidates
from kmeanspp.blocks.potential import Potential
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.blocks.weighted import WeightedRows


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

    def window(self, chosen: Indices) -> "Block":
        """Like `load`, but rows that are for a GPU are held there."""

    def numbers(self, count: int) -> Indices:
        """From 0 up, in the kind of array that `window` takes fastest."""

    def block_of(self, rows: Any, weights: Floats) -> "Block":
        """Other rows, such as a summary of these, to be worked on in the same way."""

    def sample(self, count: int, random: np.random.RandomState) -> Indices:
        """Rows drawn one after another in proportion to weight, without replacement."""

    def centers_at(self, positions: Array, rounded: bool = True) -> Centers:
        """Centres to fit to these rows. If `rounded`, they stay at values that `dtype` can hold."""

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


class Block(Dataset, Protocol):
    """Rows that are all in memory, or all on a GPU. Their labels stay there: algorithms only slice and pass them."""

    first_row: int  # This block's place in a data set of several.
    row_entries: float  # Stored values in a row, on average.

    def weights_of(self, chosen: Indices) -> Floats: ...

    def span(self, start: int, stop: int) -> Self:
        """Consecutive rows, without copying."""

    def empty_labels(self) -> Labels:
        """Room for a label for each row."""

    def nearest(self, centers: Centers) -> Labels:
        """The index of each row's nearest centre. The next step overwrites the result."""

    def nearest_two(self, centers: Centers) -> tuple[Labels, Labels]:
        """Each row's nearest centre and, roughly, its next nearest, or the nearest again."""

    def totals_by(self, labels: Labels, n_clusters: int) -> Totals:
        """Add up the rows by any labels."""

    def costs_by(self, labels: Labels, centers: Centers) -> Floats:
        """For each centre, the weighted sum of squared distances of the rows that any labels give it."""

    def squares_to(self, labels: Labels, positions: Floats, norms: Floats) -> Floats:
        """Each row's squared distance to the position that its label names. `norms` are their squared lengths."""

    def splitting(self, labels: Labels, n_clusters: int, random: np.random.RandomState) -> Splitting:
        """Split every cluster by a few sweeps of 2-means."""

    def rivals(self, centers: Centers, labels: Labels, runners_up: Labels) -> Rivals:
        """What would become of each cluster without its centre."""

    def affordable_cells(self) -> int:
        """The most rows that a summary of these may have."""

    def make_room(self, row_bytes: int) -> None:
        """Free the labels and bounds if that many more bytes for each row would not otherwise fit."""


def is_block(data: Dataset) -> TypeGuard[Block]:
    return isinstance(data, WeightedRows)
