"""A block's private memory of one set of centres: labels, bounds and running sums."""

import itertools
from functools import partial

import numpy as np

from kmeanspp.arrays import Floats, Labels, round_up
from kmeanspp.blocks.centers import Centers, Totals
from kmeanspp.blocks.storage import Storage
from kmeanspp.kernels.assign import LONGEST_CHUNK, WORD, Bounds, Targets, assign
from kmeanspp.kernels.rows import Rows
from kmeanspp.kernels.screens import PANEL
from kmeanspp.kernels.totals import STAMP, TALLY_SIZE, accumulate
from kmeanspp.threads import over_ranges

NO_RIVALS: Labels = np.empty((0, 0), np.int32)
_FREE_BOUND_BYTES = 8  # Of the 32 bytes a row that we may use, the rest go to labels, upper bounds and costs.
_MOST_GROUPS = 96
_stamps = itertools.count(1)


class Assignment:
    """Each row's nearest centre, kept up to date as the centres move."""

    def __init__(self, storage: Storage, rows: Rows, n_rows: int, centers: Centers, threads: int, pruned: bool) -> None:
        self.identity, self.pruned = centers.identity, pruned
        self._storage, self._rows, self._n_rows, self._threads = storage, rows, n_rows, threads
        n_panels = -(-len(centers) // PANEL)
        groups = self._affordable_groups(n_panels) if pruned else 1
        self._group_panels = -(-n_panels // groups)
        groups = -(-n_panels // self._group_panels)
        self._order = storage.arrange(centers.values, self._group_panels * PANEL)
        self._group_of_center = (np.argsort(self._order) // (self._group_panels * PANEL)).astype(np.int32)
        # Long chunks fill the tiles when few rows need each group, and short ones stay in the cache.
        chunk = min(LONGEST_CHUNK, 128 * max(1, groups // 2), round_up(n_rows, WORD))
        padded = round_up(n_rows, chunk)
        upper = np.full(padded, np.inf, np.float32)
        upper[n_rows:] = -1
        self._bounds = Bounds(np.zeros(padded, np.int32), upper, np.zeros((padded // chunk, groups, chunk), np.float32))
        self._panels = storage.empty_panels(self._order)
        self._version = -1
        self._full_work = self._work = n_rows * (n_panels * storage.panel_time + 15)
        self._sums: _RunningSums | None = None
        self._changed = n_rows
        self.scored = self.measured = 0  # Rows scored against a panel, and distances measured by subtraction.

    def _affordable_groups(self, n_panels: int) -> int:
        bound_bytes = self._storage.spare_bytes * 0.8 + _FREE_BOUND_BYTES
        return max(min(int(bound_bytes / 4), n_panels, _MOST_GROUPS), 1)

    @property
    def labels(self) -> Labels:
        """Indices into the centres, whatever their ranks."""
        return self._bounds.labels[: self._n_rows]

    def update(self, centers: Centers, rivals: Labels = NO_RIVALS) -> None:
        if centers.version == self._version:
            return
        storage, panels, (_, groups, chunk) = self._storage, self._panels, self._bounds.lower.shape
        if panels.values.dtype != storage.code_type:
            panels = self._panels = storage.empty_panels(self._order)._replace(travel=np.nextafter(panels.travel, -1))
        storage.pack(centers, panels, self._threads)
        slot_mask = (1 << (panels.center_in_slot.size - 1).bit_length()) - 1
        shrink = 1 - storage.relative_error - (slot_mask + 17) * 2.0**-23
        targets = Targets(
            centers.values, centers.norms, centers.ranks, self._group_of_center, self._group_panels, slot_mask, shrink
        )

        def task(start: int, stop: int) -> tuple[int, int, int]:
            return assign(self._rows, storage.screen(chunk), panels, targets, self._bounds, rivals, start, stop)

        counts = over_ranges(task, self._n_rows, self._work, self._threads, chunk, self._full_work)
        scored, measured, changed = counts[0] if len(counts) == 1 else map(sum, zip(*counts, strict=True))
        self._version = centers.version
        self._changed += changed
        self.scored += scored
        self.measured += measured
        scoring, measuring = scored * (storage.panel_time + 5), measured * storage.row_time
        self._work = self._n_rows * (1 + groups / 4) + scoring + measuring
        if measuring > 4 * scoring:
            storage.sharpen()

    def totals(self, centers: Centers, weights: Floats) -> Totals:
        self._sums = self._sums or _RunningSums(centers.values.shape, len(self._bounds.labels), self._n_rows)
        if self._changed:
            # Threads divide the clusters among them, which only pays for long rows.
            threads = self._threads if self._storage.row_time > 9 else 1
            work = min(self._changed, self._n_rows) * self._storage.row_time * 2
            self._sums.follow(self._rows, weights, self._bounds.labels, work, threads)
            self._changed = 0
        return self._sums.totals


class _RunningSums:
    """Sums by cluster, updated by the rows that moved."""

    def __init__(self, shape: tuple[int, ...], padded: int, n_rows: int) -> None:
        self.totals = Totals(np.zeros(shape), np.zeros((shape[0], TALLY_SIZE)))
        self._counted = np.zeros(padded, np.int32)
        self._counted[:n_rows], self._n_rows = -1, n_rows

    def follow(self, rows: Rows, weights: Floats, labels: Labels, work: float, threads: int) -> None:
        sums, tallies = self.totals.sums, self.totals.tallies
        add = partial(accumulate, rows, weights, labels, self._counted, sums, tallies, float(next(_stamps)))
        while True:
            spoilt = any(over_ranges(add, len(sums), work, threads))
            self._counted[:] = labels
            if not spoilt:
                return
            afresh = tallies[:, STAMP] < 0
            sums[afresh] = tallies[afresh] = 0
            self._counted[: self._n_rows][afresh[labels[: self._n_rows]]] = -1
