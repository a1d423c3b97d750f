"""Dense rows of any number type and memory order, read in place."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kmeanspp.arrays import NO_FLOATS, NO_INDICES, Array, Floats, Indices, aligned_zeros, read_only, round_up
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.screening import Screening, gauge_for
from kmeanspp.blocks.storage import Storage, copies_of
from kmeanspp.kernels.distances import BATCH, LANES, NARROW, narrow_distances, wide_distances
from kmeanspp.kernels.frames import LIMIT, Frame
from kmeanspp.kernels.lines import TILE
from kmeanspp.kernels.rows import HALF, DenseRows
from kmeanspp.kernels.screens import (
    CODE_LENGTH,
    PANEL,
    FloatScreen,
    IntegerScreen,
    Panels,
    code_error,
    encode_rows,
)
from kmeanspp.threads import over_ranges

INTEGER_COLUMNS = 8  # From this many, int16 products repay the cost of encoding.
_FRAME_SAMPLE = 63


class DenseStorage(Storage):
    def __init__(self, X: Array, spherical: bool, threads: int) -> None:
        values = read_only(X)
        if X.dtype.kind == "b" or X.dtype == np.float16:
            values = values.view(HALF if X.itemsize == 2 else np.uint8)
        super().__init__(DenseRows(values, NO_FLOATS, NO_INDICES), X.shape, spherical, threads)
        self.row_time = 5 + 0.3 * X.shape[1]

    def _fastest_screening(self) -> Screening:
        return DenseScreening(self, np.int16 if self.shape[1] >= INTEGER_COLUMNS else np.float32)

    def extract(self, sources: Indices) -> Floats:
        return self.take(sources)

    def sharpen(self) -> None:
        assert isinstance(self.screening, DenseScreening)
        if sharper := {np.int16: np.float32, np.float32: np.float64}.get(self.screening.kind):
            self.screening = DenseScreening(self, sharper)

    def distances(self, rows: Any, centers: Centers, out: Array, threads: int) -> None:
        task = (self._by_subtraction if self.shape[1] < NARROW else self._by_products)(rows, centers, out)
        over_ranges(task, len(out), out.size * (2 + self.shape[1] / 20), threads)

    def _by_subtraction(self, rows: Any, centers: Centers, out: Array) -> Callable[[int, int], None]:
        count = len(centers)
        padded = np.zeros((count + TILE, self.shape[1]))
        padded[:count] = centers.values
        measure = partial(narrow_distances, rows, padded[:count], centers.norms)
        return lambda start, stop: measure(np.empty(9 * count + 32), self.spherical, out, start, stop)

    def _by_products(self, rows: Any, centers: Centers, out: Array) -> Callable[[int, int], None]:
        (count, width), slots = centers.values.shape, round_up(len(centers), LANES)
        origin, padded = centers.values.sum(axis=0) / count, np.zeros((slots, width + 1))
        offsets = np.subtract(centers.values, origin, out=padded[:count, :width])
        padded[:count, width], padded[count:, width] = np.einsum("ij,ij->i", offsets, offsets), np.inf
        offsets *= -2
        panels = aligned_zeros(padded.size, np.float64).reshape(-1, width + 1, LANES)
        panels[:] = padded.reshape(-1, LANES, width + 1).transpose(0, 2, 1)
        measure = partial(wide_distances, rows, centers.values, centers.norms, origin, panels)

        def task(start: int, stop: int) -> None:
            measure(np.zeros((BATCH, width)), np.empty((BATCH, slots + 2 * LANES)), self.spherical, out, start, stop)

        return task


class DenseScreening(Screening):
    """Scores in int16, float32 or float64."""

    def __init__(self, storage: Storage, kind: Any) -> None:
        # No reference to the storage is kept: the cycle would hold the codes until the next garbage collection.
        self._rows, self._threads, self._spare_bytes = storage.rows, storage.threads, storage.spare_bytes
        self.kind, (count, width), self._zeros = kind, storage.shape, storage.zeros
        integer, size = kind is np.int16, np.dtype(kind).itemsize
        self._stored: FloatScreen | IntegerScreen | None = None
        self._scratch: dict[tuple[int, int], FloatScreen | IntegerScreen] = {}
        self.relative_error = float(code_error(width)) / CODE_LENGTH if integer else (width + 4) * 2.0**-24
        self.panel_time = 2 + width * size / 8
        self.code_bytes = 2 * round_up(width, 2) + 12 if integer else size * width
        # A robust middle and scale. Any would give the same results, but these give the fewest close calls.
        size = min(count, _FRAME_SAMPLE)
        sample = storage.take(np.arange(size) * count // size)
        sample.sort(axis=0)
        origin = sample[size // 2].copy()
        with np.errstate(invalid="ignore", over="ignore"):  # The values have not been checked yet.
            spread = (sample[-1 - size // 4] - sample[size // 4]).max() or np.abs(sample).max()
        self.gauge = gauge_for(float(spread) or storage.largest)
        # In a frame of ordinary scale, only a row that is out of its range can hold a value to refuse.
        self._ordinary = 1e-100 < spread < 1e100 and np.abs(origin).max() < 1e100
        single = storage.fits_float32 and not storage.spherical and 1e-20 < self.gauge < 1e20
        self._frame = Frame(origin, self.gauge, origin[: width if single else 0].astype(np.float32))

    def _new_screen(self, size: int, stored: bool) -> FloatScreen | IntegerScreen:
        width, zeros = len(self._frame.origin), self._zeros if stored else np.zeros
        if self.kind is not np.int16:
            return FloatScreen(zeros((size, width), self.kind), self._frame, stored)
        words = (width + 1) // 2
        codes = aligned_zeros(size * words, np.int32, zeros).reshape(size, words)
        return IntegerScreen(codes, self._frame, stored, zeros((size, 3), np.float32), self._staging())

    def _staging(self) -> Array:
        return np.zeros((8, round_up(len(self._frame.origin), PANEL)), np.float32)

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
        if self._stored is not None or self.code_bytes > self._spare_bytes:
            return
        values = self._rows.values
        screen = self._new_screen(len(values), stored=True)

        def encode(start: int, stop: int) -> None:
            own = screen._replace(staging=self._staging()) if isinstance(screen, IntegerScreen) else screen
            encode_rows(own, self._rows, start, stop)

        over_ranges(encode, len(values), values.size + 10 * len(values), self._threads)
        self._stored, self.stored_bytes = screen, self.code_bytes

    def clears(self, sizes: Array | None = None) -> bool:
        if sizes is None and isinstance(self._stored, IntegerScreen):
            sizes = self._stored.sizes
        return bool(self._ordinary and sizes is not None and sizes.max() < LIMIT)

    def empty_panels(self, order: Indices) -> Panels:
        panels = super().empty_panels(order)
        if self.kind is not np.int16:
            panels.values[-1] = np.inf
        return panels

    def pack_rows(self, sources: Indices, threads: int) -> Panels:
        panels = self.empty_panels(np.arange(len(sources)))
        self._pack(copies_of(self._rows, sources, len(self._frame.origin)), np.zeros(len(sources)), panels, threads)
        return panels

    def arrange(self, positions: Floats, group_size: int) -> Indices:
        return _neighbours_together(positions, np.arange(len(positions)), group_size)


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
