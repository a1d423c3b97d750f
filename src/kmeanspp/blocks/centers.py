"""Centres that move, and what a pass over the rows reports about them."""

import os
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from kmeanspp.arrays import NO_FLOATS, Array, Floats, Indices, Labels, stacked
from kmeanspp.kernels.centers import LEDGER_SIZE, MEAN_OF, NORM, TRAVEL, move_centers, squared_lengths
from kmeanspp.threads import over_ranges

_NO_TALLIES = np.empty((0, 2))


@dataclass(frozen=True, slots=True)
class Totals:
    """Each cluster's weighted sum of rows, and its tally: its weight, then a stamp that changes when its sum does."""

    sums: Floats
    tallies: Floats

    @classmethod
    def of(cls, sums: Floats, weights: Floats) -> Self:
        tallies = np.full((len(sums), 2), np.nan)
        tallies[:, 0] = weights
        return cls(sums, tallies)

    @property
    def weights(self) -> Floats:
        return self.tallies[:, 0]

    @property
    def all_filled(self) -> bool:
        return int(np.count_nonzero(self.tallies[:, 0])) == len(self.tallies)

    def copied(self) -> "Totals":
        """In arrays of its own, in memory. A block's arrays change with its next step, and may lie elsewhere."""
        return Totals.of(self.sums.copy(), self.weights)

    def __add__(self, other: Self) -> Self:
        return self.of(self.sums + other.sums, self.weights + other.weights)


@dataclass(frozen=True, slots=True)
class Farthest:
    """Each cluster's farthest row. An empty cluster has distance -1, and a `mixed` one has rows that differ."""

    rows: Floats
    squared_distances: Floats
    weights: Floats
    mixed: Array

    def __add__(self, other: Self) -> Self:
        theirs = other.squared_distances > self.squared_distances
        in_both = (self.squared_distances >= 0) & (other.squared_distances >= 0)
        return type(self)(
            np.where(theirs[:, None], other.rows, self.rows),
            np.where(theirs, other.squared_distances, self.squared_distances),
            np.where(theirs, other.weights, self.weights),
            self.mixed | other.mixed | in_both & (self.rows != other.rows).any(axis=1),
        )


@dataclass(frozen=True, slots=True)
class Sample:
    """Some rows, as a dense or CSR matrix, and their labels."""

    rows: Any
    labels: Labels

    def __add__(self, other: Self) -> Self:
        return type(self)(stacked([self.rows, other.rows]), np.concatenate([self.labels, other.labels]))


@dataclass(frozen=True, slots=True)
class Splitting:
    """A quick split of every cluster in two."""

    halves: Any  # Clusters x 2 x columns, of the kind that `Centers.snapshot` gives.
    squared_gaps: Floats  # Between the halves.
    sizes: Indices  # Of the whole clusters, as are the weights.
    weights: Floats
    pulls: Floats  # For each half, its weight or, on the sphere, the length of its sum.


@dataclass(frozen=True, slots=True)
class Rivals:
    """What would become of each cluster without its centre."""

    costs: Floats  # Of its rows at their next nearest centres.
    heirs: Labels  # The other centre that is closest to any of its rows.
    squared_gaps: Floats  # Between its centre and its heir.


class Centers:
    """Centres in float64, with an odometer each, so that a block can tell how far they went since it last looked.

    With `single`, they stay at values that float32 can hold. With `spherical`, they stay at unit length.
    """

    def __init__(self, positions: Array, *, single: bool = False, spherical: bool = False, threads: int = 1) -> None:
        count = len(positions)
        self.single, self.spherical, self.threads = single and not spherical, spherical, threads
        self.identity = os.urandom(16)
        self.version = 0
        self.ranks = np.arange(count, dtype=np.int32)  # The labels that the centres give. Ties go to the lowest.
        self.everyone = self.order = np.arange(count)  # `order` lists the centres by rank.
        self.ledger = np.zeros((LEDGER_SIZE, count))
        self.ledger[MEAN_OF] = np.nan
        self.norms: Floats = self.ledger[NORM]  # Squared lengths.
        self.travel: Floats = self.ledger[TRAVEL]
        self.values: Floats = np.zeros(positions.shape)
        self.place(positions)

    def __len__(self) -> int:
        return len(self.values)

    def snapshot(self) -> Any:
        """A copy of the positions, which `place` takes back. For centres on a GPU, it stays there."""
        return self.values.copy()

    def place(self, positions: Array, which: Indices | None = None) -> float:
        """Move all the centres, or those named, and return the total squared shift."""
        positions = np.ascontiguousarray(positions, np.float64)
        positions = positions if positions.flags.writeable else positions.copy()  # Or the kernel would compile again.
        return self._move(self.everyone if which is None else which, Totals(positions, _NO_TALLIES))

    def move_to_means(self, totals: Totals) -> float:
        """Move each centre that has rows to their mean, and return the total squared shift."""
        return self._move(self.everyone, totals)

    def absorb(self, totals: Totals, masses: Floats) -> float:
        """Move each centre to the mean of its new rows and itself at its mass. Updates `masses`, spoils `totals`."""
        return self._move(self.everyone, totals, masses)

    def rank(self, order: Indices) -> None:
        """Number the centres so that `order` lists them from 0 up."""
        self.ranks[:], self.order = np.argsort(order), order
        self.version += 1

    def export(self, dtype: np.dtype[Any]) -> Array:
        """The centres in order of rank. From here on, blocks see exactly the centres that these values stand for."""
        stored = self.values.astype(dtype, copy=False)
        if self.spherical:
            stored = stored.copy()
            self.place(stored)
        return stored[self.order]

    def _move(self, which: Indices, totals: Totals, masses: Floats = NO_FLOATS) -> float:
        rules = self.single, self.spherical
        move = partial(move_centers, self.values, self.ledger, which, totals.sums, totals.tallies, masses, *rules)
        self.version += 1
        return sum(over_ranges(move, len(which), totals.sums.size, self.threads))


def norms_of(positions: Array, threads: int) -> Floats:
    """The squared length of each row of a C-contiguous matrix."""
    norms = np.empty(len(positions))
    over_ranges(lambda *span: squared_lengths(positions, norms, *span), len(positions), positions.size / 2, threads)
    return norms
