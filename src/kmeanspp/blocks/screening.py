"""One way of scoring a matrix's rows against centres: the screen that kernels take, and its panels."""

import math
from abc import ABC, abstractmethod

import numpy as np

from kmeanspp.arrays import NO_FLOATS, NO_INDICES, Array, Floats, Indices, aligned_zeros, round_up
from kmeanspp.blocks.centers import Centers
from kmeanspp.kernels.packing import pack
from kmeanspp.kernels.rows import DenseRows
from kmeanspp.kernels.screens import PANEL, FloatScreen, IntegerScreen, Panels, Screen
from kmeanspp.threads import over_ranges


class Screening(ABC):
    gauge: float  # The scale of the screen's frame.
    relative_error: float  # The screen's r.
    panel_time: float  # Nanoseconds to score a row against a panel.
    code_bytes: float  # For each row, whether or not the codes are stored.
    stored_bytes: float = 0

    @abstractmethod
    def screen(self, scratch_rows: int) -> Screen:
        """The screen for one task, with room to encode `scratch_rows` rows if the codes are not stored."""

    @abstractmethod
    def center_screen(self) -> FloatScreen | IntegerScreen:
        """A scratch screen that encodes one panel of centres."""

    @abstractmethod
    def pack_rows(self, sources: Indices, threads: int) -> Panels:
        """Panels whose centres are stored rows."""

    @abstractmethod
    def expect_passes(self) -> None:
        """Store the codes, if memory allows, since the rows will be scored again and again."""

    def clears(self, sizes: Array | None = None) -> bool:
        """Whether the stored codes, or the upper bounds from a pass, show that every value is ordinary."""
        return False

    def arrange(self, positions: Floats, group_size: int) -> Indices:
        """An order of the centres in which each run of `group_size` makes a good group."""
        return np.arange(len(positions))

    def empty_panels(self, order: Indices) -> Panels:
        """Panels for centres in the given order. Packing fills them."""
        codes, count, slots = self.center_screen().codes, len(order), round_up(len(order), PANEL)
        values = aligned_zeros(slots * codes.shape[1], codes.dtype).reshape(-1, codes.shape[1], PANEL)
        scales, norms, center_moves, panel_moves = aligned_zeros(4 * slots, np.float32).reshape(4, slots)
        norms[count:] = np.inf
        center_in_slot = np.full(slots, -1, np.int32)
        center_in_slot[:count] = order
        travel = np.full(count, -1.0)
        return Panels(values, scales, norms, center_in_slot, travel, center_moves, panel_moves[: len(values)])

    def pack(self, centers: Centers, panels: Panels, threads: int) -> None:
        """Bring the panels up to date with the centres."""
        self._pack(centers.values, centers.travel, panels, threads)

    def _pack(self, positions: Floats, travel: Floats, panels: Panels, threads: int) -> None:
        rows = DenseRows(positions, NO_FLOATS, NO_INDICES)

        def task(start: int, stop: int) -> None:
            pack(self.center_screen(), rows, travel, panels, start, stop)

        over_ranges(task, len(panels.values), positions.size, threads)


def gauge_for(magnitude: float) -> float:
    """The power of two that brings a magnitude near 1."""
    return math.ldexp(1.0, -max(math.frexp(magnitude)[1], -500))
