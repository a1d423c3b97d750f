"""A block that is one part of a data set, and so must also answer for centres that are not among its own rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kmeanspp.arrays import NO_FLOATS, NO_INDICES, Array, Floats, Indices, stacked
from kmeanspp.blocks.coverage import Candidates
from kmeanspp.blocks.dense import DenseStorage
from kmeanspp.blocks.vectors import VectorBlock

_SLAB = 8192


class Seeds(Candidates):
    """The seeds so far, one a round."""

    def __len__(self) -> int:
        return len(self.rounds)


@dataclass(frozen=True)
class Picked:
    """Copies of rows as they are stored, and their weights."""

    rows: Any
    weights: Floats

    @classmethod
    def joined(cls, pieces: list[Self], order: Indices) -> Self:
        weights = np.concatenate([piece.weights for piece in pieces])
        return cls(stacked([piece.rows for piece in pieces])[order], weights[order] if weights.size else NO_FLOATS)


class _PlacedStorage(DenseStorage):
    def __init__(self, X: Array, spherical: bool, threads: int, zeros: Any) -> None:
        self.zeros = zeros
        super().__init__(X, spherical, threads)


class VectorPart(VectorBlock):
    @classmethod
    def placed(cls, X: Array, zeros: Any, *, spherical: bool, threads: int) -> Self:
        """Dense rows whose private memory comes from `zeros`."""
        return cls(_PlacedStorage(X, spherical, threads, zeros), NO_INDICES, NO_FLOATS, threads)

    def cover(self, candidates: Candidates) -> Floats:
        self.storage.screening.expect_passes()  # Rounds follow, and then Lloyd's iterations.
        return super().cover(candidates)

    def seeding_mass(self, seeds: Seeds | None) -> float:
        return self.total_weight if seeds is None else self.weighted_sum(self._covered(seeds).costs)

    def locate(self, seeds: Seeds | None, targets: Floats) -> tuple[Indices, Floats]:
        costs = np.ones(self.n_rows) if seeds is None else self._covered(seeds).costs
        rows, _ = invert(costs * self.weights if self.weights.size else costs, targets)
        return rows, costs[rows]

    def gains(self, seeds: Seeds, proposals: Floats) -> Floats:
        costs, gains = self._covered(seeds).costs, np.zeros(len(proposals))
        for first in range(0, self.n_rows, _SLAB):
            rows = np.arange(first, min(first + _SLAB, self.n_rows))
            distances = self.subset(rows).distances(proposals, np.dtype(np.float64))
            savings = costs[rows, None] - (2 * distances if self.spherical else distances**2)
            gains += np.einsum("i,ij", self.weights_of(rows), savings.clip(0))
        return gains


def invert(masses: Floats, targets: Floats) -> tuple[Indices, Floats]:
    """Where the running sum of the masses passes each target, never at a mass of 0, and what is left of the target."""
    running = np.cumsum(masses)
    places = np.minimum(np.searchsorted(running, targets, "right"), np.searchsorted(running, running[-1]))
    return places, targets - np.where(places > 0, running[places - 1], 0)
