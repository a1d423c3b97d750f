"""What dense and sparse rows must each provide to the engine."""

import math
from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from kmeanspp.arrays import Array, Floats, Indices, aligned_zeros, round_up
from kmeanspp.blocks.centers import Centers
from kmeanspp.kernels.packing import pack
from kmeanspp.kernels.rows import DenseRows, Rows, copy_rows, unit_factors
from kmeanspp.kernels.screens import PANEL, FloatScreen, IntegerScreen, Panels, Screen
from kmeanspp.threads import over_ranges

NO_FLOATS: Floats = np.empty(0)
NO_INDICES: Indices = np.empty(0, np.intp)
LARGEST_VALUE = 1e140  # Leaves room to square values and add them over any number of rows and columns.
_SLAB = 1 << 17


class Storage(ABC):
    """A matrix and its screen, shared by all the blocks that are subsets of it."""

    rows: Rows
    code_type: type = np.float32
    relative_error: float  # The screen's r.
    panel_time: float  # Nanoseconds to score a row against a panel.
    row_time: float  # Nanoseconds to load and measure a row.
    spare_bytes: float  # What is left, for each row, of the memory that the data's own size allows us.

    def __init__(self, rows: Rows, shape: tuple[int, int], spherical: bool, threads: int) -> None:
        self.rows, self.shape, self.spherical, self.threads = rows, shape, spherical, threads
        self.largest = _largest_magnitude(rows.values, threads)
        self.spare_bytes = rows.values.nbytes / max(shape[0], 1)
        if spherical:
            self.rows = rows._replace(factors=np.empty(shape[0]))
            task = partial(unit_factors, self.rows, np.zeros(shape[1]))
            over_ranges(task, shape[0], rows.values.size, threads)
            self.spare_bytes -= 8

    @property
    @abstractmethod
    def gauge(self) -> float:
        """The scale of the screen's frame."""

    @abstractmethod
    def screen(self, scratch_rows: int) -> Screen:
        """The screen for one task, with room to encode `scratch_rows` rows if the codes are not stored."""

    @abstractmethod
    def center_screen(self) -> FloatScreen | IntegerScreen:
        """A scratch screen that encodes one panel of centres."""

    @abstractmethod
    def expect_passes(self) -> None:
        """Store the codes, if memory allows, since the rows will be scored again and again."""

    @abstractmethod
    def distances(self, rows: Rows, centers: Centers, out: Array, threads: int) -> None:
        """Fill `out` with the distance from each row to each centre."""

    def arrange(self, positions: Floats, group_size: int) -> Indices:
        """An order of the centres in which each run of `group_size` makes a good group."""
        return np.arange(len(positions))

    def sharpen(self) -> None:  # noqa: B027
        """Change to a slower screen that leaves fewer close calls, if there is one."""

    def empty_panels(self, order: Indices) -> Panels:
        """Panels for centres in the given order. Packing fills them."""
        codes, count, slots = self.center_screen().codes, len(order), round_up(len(order), PANEL)
        values = aligned_zeros(slots * codes.shape[1], codes.dtype).reshape(-1, codes.shape[1], PANEL)
        floats = aligned_zeros(4 * slots, np.float32).reshape(4, slots)
        floats[1, count:] = np.inf
        center_in_slot = np.full(slots, -1, np.int32)
        center_in_slot[:count] = order
        return Panels(
            values, floats[0], floats[1], center_in_slot, np.full(count, -1.0), floats[2], floats[3, : len(values)]
        )

    def pack(self, centers: Centers, panels: Panels, threads: int) -> None:
        """Bring the panels up to date with the centres."""
        positions = DenseRows(centers.values, NO_FLOATS, NO_INDICES)
        over_ranges(
            lambda *span: pack(self.center_screen(), positions, centers.travel, panels, *span),
            len(panels.values),
            2 * centers.values.size,
            threads,
        )

    def pack_rows(self, rows: Rows, chosen: Indices, threads: int) -> Panels:
        """Panels whose centres are some of the rows."""
        panels = self.empty_panels(np.arange(len(chosen)))
        self.pack(Centers(self.take(rows, chosen), threads=threads), panels, threads)
        return panels

    def take(self, rows: Rows, chosen: Indices) -> Floats:
        copies = np.zeros((len(chosen), self.shape[1]))
        copy_rows(rows, chosen, copies)
        return copies


def gauge_for(magnitude: float) -> float:
    """The power of two that brings a magnitude near 1."""
    return math.ldexp(1.0, -max(math.frexp(magnitude)[1], -500))


def _largest_magnitude(values: Array, threads: int) -> float:
    """The largest magnitude, or a bound on it for integers. Refuses values that have no distances."""
    if values.dtype.kind in "iu":
        return float(np.iinfo(values.dtype).max)
    if values.dtype.names:
        values = values.view(np.float16)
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
