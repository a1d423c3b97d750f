"""What dense and sparse rows must each provide to the engine."""

import math
from abc import ABC, abstractmethod
from functools import cached_property, partial
from typing import Any

import numpy as np

from kmeanspp.arrays import Array, Floats, Indices
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.screening import Screening
from kmeanspp.kernels.rows import Rows, copy_rows, unit_factors
from kmeanspp.threads import over_ranges

LARGEST_VALUE = 1e140  # Leaves room to square values and add them over any number of rows and columns.
_FEW, _SLAB = 1 << 15, 1 << 17


class Storage(ABC):
    """A matrix and its screening, shared by all the blocks that are subsets of it."""

    row_time: float  # Nanoseconds to load and measure a row.
    zeros: Any = staticmethod(np.zeros)  # Makes what is kept for each row. Rows on disk keep that on disk too.

    def __init__(self, rows: Rows, shape: tuple[int, int], spherical: bool, threads: int) -> None:
        self.rows, self.shape, self.spherical, self.threads = rows, shape, spherical, threads
        self.row_entries = max(rows.values.size / max(shape[0], 1), 1)
        # We may use as much memory as the data does. This is what is left of that, for each row.
        self.spare_bytes = self.row_entries * rows.values.itemsize
        self.fits_float32 = rows.values.itemsize < 4 or rows.values.dtype == np.float32
        if spherical:
            self.check()
            self.rows = rows._replace(factors=self.zeros(shape[0], np.float64))
            task = partial(unit_factors, self.rows, np.zeros(shape[1]))
            over_ranges(task, shape[0], rows.values.size, threads)
            self.spare_bytes -= 8

    @cached_property
    def largest(self) -> float:
        """The largest magnitude. Finding it refuses NaN, infinity and values whose squares overflow."""
        return _largest_magnitude(self.rows.values, self.threads)

    def check(self) -> float:
        """Refuse values that have no distances. This must come before any result is trusted, unless `clears` did."""
        return self.largest

    @cached_property
    def screening(self) -> Screening:
        return self._fastest_screening()

    @abstractmethod
    def _fastest_screening(self) -> Screening: ...

    @abstractmethod
    def sharpen(self) -> None:
        """Change to a slower screening that leaves fewer close calls, if there is one."""

    @abstractmethod
    def distances(self, rows: Rows, centers: Centers, out: Array, threads: int) -> None:
        """Fill `out` with the distance from each row to each centre."""

    @abstractmethod
    def extract(self, sources: Indices) -> Any:
        """Like `take`, but sparse rows stay sparse."""

    def take(self, sources: Indices) -> Floats:
        """Dense copies of stored rows, scaled to unit length if the storage is spherical."""
        return copies_of(self.rows, sources, self.shape[1])


def copies_of(rows: Rows, sources: Indices, width: int) -> Floats:
    copies = np.zeros((len(sources), width))
    copy_rows(rows, sources, copies)
    return copies


def _largest_magnitude(values: Array, threads: int) -> float:
    """The largest magnitude, or a bound on it for integers. Refuses values that have no distances."""
    if values.dtype.kind in "iu":
        return float(np.iinfo(values.dtype).max)
    if values.dtype.names:
        values = values.view(np.float16)
    if values.size <= _FEW and (largest := float(np.maximum.reduce(np.abs(values), None, initial=0))) <= LARGEST_VALUE:
        return largest
    if values.flags.forc:
        values = values.ravel("K")
    slab = max(_SLAB * len(values) // max(values.size, 1), 1)  # Small enough to stay cached for the second look.

    def extremes(start: int, stop: int) -> list[float]:
        slabs = (values[first : min(first + slab, stop)] for first in range(start, stop, slab))
        return [float(extreme.reduce(part, None)) for part in slabs for extreme in (np.maximum, np.minimum)]

    found = [abs(value) for part in over_ranges(extremes, len(values), values.nbytes / 10, threads) for value in part]
    if any(map(math.isnan, found)):
        raise ValueError("Input X contains NaN. Fill in the missing values, or drop their rows.")
    largest = max(found, default=0.0)
    if largest == math.inf:
        raise ValueError("Input X contains infinity.")
    if largest > LARGEST_VALUE:
        raise ValueError(f"Input X contains {largest:.3g}, and squares of such values overflow. Scale the data down.")
    return largest
