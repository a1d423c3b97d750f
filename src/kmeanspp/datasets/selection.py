"""Which of the caller's rows can move a centre."""

from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from kmeanspp.arrays import NO_FLOATS, Array, Floats, Indices, Labels
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.screening import gauge_for


class Selectable(Protocol):
    n_rows: int

    def blank_rows(self) -> Indices:
        """The rows of zeros in a spherical block. They have no direction, so they must not reach an algorithm."""

    def subset(self, chosen: Indices, weights: Floats) -> Self: ...

    def weighted(self, weights: Floats) -> Self: ...

    def labels(self, centers: Centers) -> Labels:
        """The rank of each row's nearest centre."""

    def predict(self, positions: Array) -> Labels:
        """The index of each row's nearest among fitted centres."""

    def forget(self) -> None:
        """Free the labels and bounds."""


Block = TypeVar("Block", bound=Selectable)

# Kernels read these types in place. Anything else becomes the first.
READABLE_DTYPES = [np.dtype(name) for name in ("f8", "f4", "f2", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "?")]


@dataclass(frozen=True)
class Selection(Generic[Block]):
    """A block of the caller's rows, and among them the `data` that algorithms see."""

    everything: Block
    data: Block
    kept: Indices | None
    blank_weight: float  # Of the rows of zeros, whose cosine distance to anything is 1.

    @property
    def is_empty(self) -> bool:
        """Whether no row can move a centre. `data` then means nothing."""
        return self.kept is not None and not self.kept.size

    def caller_rows(self, rows: Indices) -> Indices:
        return rows if self.kept is None else self.kept[rows]

    def labels(self, centers: Centers, stored: Array) -> Labels:
        """A label for each of the caller's rows. `stored` is the centres as exported."""
        if self.kept is None:
            return self.data.labels(centers)
        self.data.forget()
        return self.everything.predict(stored)


def select(everything: Block, weights: Floats | None) -> tuple[Block, Block, Indices | None, float]:
    """The fields of a `Selection` that leaves out rows with no weight or no direction."""
    usable, blank_weight = None if weights is None else weights > 0, 0.0
    if (blank := everything.blank_rows()).size:
        blank_weight = float(len(blank) if weights is None else weights[blank].sum())
        usable = np.ones(everything.n_rows, bool) if usable is None else usable
        usable[blank] = False
    kept = None if usable is None or usable.all() else np.flatnonzero(usable)
    if kept is None:
        data = everything if weights is None else everything.weighted(weights)
    else:
        data = everything.subset(kept, NO_FLOATS if weights is None else weights[kept]) if kept.size else everything
    return everything, data, kept, blank_weight


def weight_unit(heaviest: float) -> float:
    """The power of two to divide weights by, so that sums of them neither overflow nor vanish."""
    return 1.0 if heaviest == 0 or 1e-8 < heaviest < 1e8 else 1 / gauge_for(min(heaviest, 1e300))
