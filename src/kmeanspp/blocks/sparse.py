"""Sparse rows in CSR form."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from kmeanspp.arrays import NO_FLOATS, NO_INDICES, Array, Indices, read_only
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.screening import Screening, gauge_for
from kmeanspp.blocks.storage import Storage
from kmeanspp.kernels.distances import LANES, sparse_distances
from kmeanspp.kernels.frames import LIMIT, Frame
from kmeanspp.kernels.packing import pack_sparse_rows
from kmeanspp.kernels.rows import SparseRows
from kmeanspp.kernels.screens import PANEL, FloatScreen, Panels, SparseScreen, encode_rows
from kmeanspp.threads import over_ranges


class SparseStorage(Storage):
    rows: SparseRows

    def __init__(self, X: Any, spherical: bool, threads: int) -> None:
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        values = X.data if X.dtype in (np.float32, np.float64) else X.data.astype(np.float64)
        values, columns, starts = (read_only(np.ascontiguousarray(part)) for part in (values, X.indices, X.indptr))
        if columns.size and not 0 <= columns.min() <= columns.max() < X.shape[1]:
            raise ValueError("The sparse matrix X has column indices outside its shape.")
        rows = SparseRows(values, NO_FLOATS, NO_INDICES, columns, starts, X.shape[1])
        super().__init__(rows, X.shape, spherical, threads)
        self.row_time = 15 + 2 * self.row_entries
        self.spare_bytes += self.row_entries * columns.itemsize

    def _fastest_screening(self) -> Screening:
        return SparseScreening(self)

    def extract(self, sources: Indices) -> Any:
        rows = self.rows
        copies = sparse.csr_array((rows.values, rows.columns, rows.starts), self.shape)[sources].astype(np.float64)
        if self.spherical:
            copies.data *= np.repeat(rows.factors[sources], np.diff(copies.indptr))
        return copies

    def sharpen(self) -> None:
        """There is only one screening."""

    def distances(self, rows: Any, centers: Centers, out: Array, threads: int) -> None:
        measure = partial(sparse_distances, rows, centers.values, centers.norms, np.ascontiguousarray(centers.values.T))

        def task(start: int, stop: int) -> None:
            measure(np.full(len(centers) + 2 * LANES, np.inf), self.spherical, out, start, stop)

        over_ranges(task, len(out), out.size * self.row_time / 8, threads)


class SparseScreening(Screening):
    def __init__(self, storage: SparseStorage) -> None:
        rows, (count, width) = storage.rows, storage.shape
        self.gauge = 1.0 if storage.spherical else gauge_for(storage.largest)
        self.relative_error, self.panel_time = 2.0**-22, 10 + 2 * storage.row_entries
        self.code_bytes = self.stored_bytes = 4 * storage.row_entries + 4
        codes, norms = np.empty(len(rows.values), np.float32), np.empty(count, np.float32)
        frame = Frame(np.zeros(width), self.gauge, np.empty(0, np.float32))
        self._screen = SparseScreen(codes, frame, True, norms, rows.columns, rows.starts)
        over_ranges(partial(encode_rows, self._screen, rows), count, count * storage.row_time, storage.threads)

    def screen(self, scratch_rows: int) -> SparseScreen:
        return self._screen

    def center_screen(self) -> FloatScreen:
        frame = self._screen.frame
        return FloatScreen(np.empty((PANEL, len(frame.origin)), np.float32), frame, False)

    def expect_passes(self) -> None:
        """The codes are always stored."""

    def pack(self, centers: Centers, panels: Panels, threads: int) -> None:
        super().pack(centers, panels, threads)
        lengths = np.minimum(np.sqrt(centers.norms) * self.gauge, LIMIT)
        panels.norms[: len(centers)] = lengths * lengths

    def pack_rows(self, sources: Indices, threads: int) -> Panels:
        panels = self.empty_panels(np.arange(len(sources)))
        pack_sparse_rows(self._screen, sources, panels)
        return panels
