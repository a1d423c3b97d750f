"""Sparse rows in CSR form."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from kmeanspp.arrays import Array, Indices, read_only
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.storage import NO_FLOATS, NO_INDICES, Storage, gauge_for
from kmeanspp.kernels.distances import LANES, sparse_distances
from kmeanspp.kernels.packing import pack_sparse_rows
from kmeanspp.kernels.rows import Rows, SparseRows
from kmeanspp.kernels.screens import LIMIT, PANEL, FloatScreen, Panels, SparseScreen, encode_rows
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
        entries = X.nnz / max(X.shape[0], 1)
        self.relative_error = 2.0**-22
        self.panel_time, self.row_time = 10 + 2 * entries, 15 + 2 * entries
        self.spare_bytes += (columns.itemsize - 4) * entries  # The codes take four bytes an entry.

    @property
    def gauge(self) -> float:
        return 1.0 if self.spherical else gauge_for(self.largest)

    @cached_property
    def _screen(self) -> SparseScreen:
        rows, (count, width) = self.rows, self.shape
        codes, norms = np.empty(len(rows.values), np.float32), np.empty(count, np.float32)
        screen = SparseScreen(codes, np.zeros(width), self.gauge, True, norms, rows.columns, rows.starts)
        over_ranges(partial(encode_rows, screen, rows), count, count * self.row_time, self.threads)
        return screen

    def screen(self, scratch_rows: int) -> SparseScreen:
        return self._screen

    def center_screen(self) -> FloatScreen:
        return FloatScreen(np.empty((PANEL, self.shape[1]), np.float32), self._screen.origin, self.gauge, False)

    def expect_passes(self) -> None:
        """The codes are always stored."""

    def pack(self, centers: Centers, panels: Panels, threads: int) -> None:
        super().pack(centers, panels, threads)
        lengths = np.minimum(np.sqrt(centers.norms) * self.gauge, LIMIT)
        panels.norms[: len(centers)] = lengths * lengths

    def pack_rows(self, rows: Rows, chosen: Indices, threads: int) -> Panels:
        panels = self.empty_panels(np.arange(len(chosen)))
        pack_sparse_rows(self._screen, rows.subset[chosen] if rows.subset.size else chosen, panels)
        return panels

    def distances(self, rows: Rows, centers: Centers, out: Array, threads: int) -> None:
        measure = partial(sparse_distances, rows, centers.values, centers.norms, np.ascontiguousarray(centers.values.T))

        def task(start: int, stop: int) -> None:
            measure(np.full(len(centers) + 2 * LANES, np.inf), self.spherical, out, start, stop)

        over_ranges(task, len(out), out.size * self.panel_time / 8, threads)
