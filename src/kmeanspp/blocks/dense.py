"""Dense rows of any number type and memory order, read in place."""

import threading
from functools import cached_property, partial

import numpy as np

from kmeanspp.arrays import Array, Floats, Indices, aligned_zeros, read_only, round_up
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.storage import NO_FLOATS, NO_INDICES, Storage, gauge_for
from kmeanspp.kernels.distances import BATCH, LANES, dense_distances
from kmeanspp.kernels.rows import HALF, DenseRows, Rows
from kmeanspp.kernels.screens import CODE_LENGTH, PANEL, FloatScreen, IntegerScreen, Panels, code_error, encode_rows
from kmeanspp.threads import over_ranges

_MOST_FLOAT_COLUMNS = 7  # Past this, int16 products repay the cost of encoding.
_FRAME_SAMPLE = 63


class DenseStorage(Storage):
    rows: DenseRows

    def __init__(self, X: Array, spherical: bool, threads: int) -> None:
        values = read_only(X)
        if X.dtype.kind == "b" or X.dtype == np.float16:
            values = values.view(HALF if X.itemsize == 2 else np.uint8)
        super().__init__(DenseRows(values, NO_FLOATS, NO_INDICES), X.shape, spherical, threads)
        self.row_time = 5 + 0.3 * X.shape[1]
        self._choose_screen(X.shape[1] > _MOST_FLOAT_COLUMNS)

    def _choose_screen(self, integer: bool) -> None:
        width = self.shape[1]
        self._integer, self.code_type = integer, np.int32 if integer else np.float32
        self._stored: IntegerScreen | None = None
        self._scratch: dict[tuple[int, int], FloatScreen | IntegerScreen] = {}
        self.relative_error = float(code_error(width)) / CODE_LENGTH if integer else (width + 4) * 2.0**-24
        self.panel_time = 3 + width * (0.2 if integer else 0.4)

    @cached_property
    def _frame(self) -> tuple[Floats, float]:
        """A robust middle and scale. Any would give the same results; these give the fewest close calls."""
        count = min(self.shape[0], _FRAME_SAMPLE)
        sample = self.take(self.rows, np.arange(count) * self.shape[0] // max(count, 1))
        sample.sort(axis=0)
        origin = sample[count // 2].copy()
        spread = float((sample[-1 - count // 4] - sample[count // 4]).max() or np.abs(sample).max())
        return origin, gauge_for(spread or self.largest)

    @property
    def gauge(self) -> float:
        return self._frame[1]

    def _new_screen(self, size: int, stored: bool) -> FloatScreen | IntegerScreen:
        width = self.shape[1]
        if not self._integer:
            return FloatScreen(np.empty((size, width), np.float32), *self._frame, stored)
        codes, sizes = np.empty((size, (width + 1) // 2), np.int32), np.empty((size, 3), np.float32)
        return IntegerScreen(codes, *self._frame, stored, sizes, self._staging())

    def _staging(self) -> Array:
        return aligned_zeros(round_up(self.shape[1], PANEL), np.float32)

    def _scratch_screen(self, size: int) -> FloatScreen | IntegerScreen:
        key = threading.get_ident(), size
        if key not in self._scratch:
            self._scratch[key] = self._new_screen(size, stored=False)
        return self._scratch[key]

    def screen(self, scratch_rows: int) -> FloatScreen | IntegerScreen:
        return self._stored or self._scratch_screen(scratch_rows)

    def center_screen(self) -> FloatScreen | IntegerScreen:
        return self._scratch_screen(PANEL)

    def expect_passes(self) -> None:
        count, width = self.shape
        code_bytes = 2 * round_up(width, 2) + 12
        if self._integer and self._stored is None and code_bytes <= self.spare_bytes + 4:
            screen = self._new_screen(count, stored=True)
            assert isinstance(screen, IntegerScreen)

            def encode(start: int, stop: int) -> None:
                encode_rows(screen._replace(staging=self._staging()), self.rows, start, stop)

            over_ranges(encode, count, 2 * count * self.row_time, self.threads)
            self._stored = screen
            self.spare_bytes -= code_bytes

    def sharpen(self) -> None:
        if self._integer:
            self._choose_screen(integer=False)

    def empty_panels(self, order: Indices) -> Panels:
        panels = super().empty_panels(order)
        if not self._integer:
            panels.values[-1] = np.inf
        return panels

    def arrange(self, positions: Floats, group_size: int) -> Indices:
        return _neighbours_together(positions, np.arange(len(positions)), group_size)

    def distances(self, rows: Rows, centers: Centers, out: Array, threads: int) -> None:
        (count, width), slots = centers.values.shape, round_up(len(centers), LANES)
        padded = np.full((slots, width), np.inf)
        padded[:count] = centers.values
        panels = np.ascontiguousarray(padded.reshape(-1, LANES, width).transpose(0, 2, 1))
        measure = partial(dense_distances, rows, centers.values, centers.norms, panels)

        def task(start: int, stop: int) -> None:
            measure(np.zeros((BATCH, width)), np.empty((BATCH, slots + 2 * LANES)), self.spherical, out, start, stop)

        over_ranges(task, len(out), out.size * (2 + width / 20), threads)


def _neighbours_together(positions: Floats, members: Indices, group_size: int) -> Indices:
    """Halve the centres along their widest direction until each part is one group."""
    if len(members) <= group_size:
        return members
    # einsum, not @: BLAS would leave its own threads spinning on our cores.
    offsets = positions[members]
    offsets -= offsets.sum(axis=0) / len(members)
    offsets /= np.abs(offsets).max() or 1
    heights = np.einsum("ij,j", offsets, offsets[np.einsum("ij,ij->i", offsets, offsets).argmax()])
    for _ in range(3):
        heights = np.einsum("ij,j", offsets, np.einsum("i,ij", heights, offsets))
    ordered, half = members[heights.argsort()], -(-len(members) // (2 * group_size)) * group_size
    return np.concatenate(
        [_neighbours_together(positions, part, group_size) for part in (ordered[:half], ordered[half:])]
    )
