"""Sums by cluster: the running sums that follow moving labels, and the costs that are measured afresh."""

import itertools
from functools import partial

import numpy as np

from kmeanspp.arrays import Floats, Labels, round_up
from kmeanspp.blocks.centers import Totals
from kmeanspp.blocks.view import View
from kmeanspp.kernels.pointers import WORD
from kmeanspp.kernels.totals import STAMP, TALLY_SIZE, accumulate, measure_rows, merge_segments
from kmeanspp.threads import over_ranges

_stamps = itertools.count(1)


def _segment_rows(n_rows: int, least: int, most_segments: int) -> int:
    """The length of the runs of rows that are summed apart. It never depends on the threads."""
    return round_up(-(-n_rows // max(min(n_rows // least, most_segments), 1)), WORD)


class RunningSums:
    """Each cluster's weighted sum of rows, updated by the rows that moved."""

    def __init__(self, view: View, n_clusters: int) -> None:
        self._view, width = view, view.storage.shape[1]
        sums_in_rows = int(n_clusters * width / view.storage.row_entries)  # Segments must be small beside their rows.
        self._segment_rows = _segment_rows(view.n_rows, max(256 * sums_in_rows, 8192), 32)
        segments = -(-view.n_rows // self._segment_rows)
        self._sums, self._tallies = (
            view.storage.zeros((segments, n_clusters, width), np.float64),
            view.storage.zeros((segments, n_clusters, TALLY_SIZE), np.float64),
        )
        merged_sums = np.zeros((n_clusters, width)) if segments > 1 else self._sums[0]
        self.totals = Totals(merged_sums, np.zeros((n_clusters, TALLY_SIZE)))
        self._counted = view.storage.zeros(round_up(view.n_rows, WORD), np.int32)
        self._counted[: view.n_rows] = -1

    def follow(self, labels: Labels, changed: int) -> None:
        """Catch up with `labels`, which are padded with zeros to whole words, and differ in about `changed` rows."""
        view, counted, sums, tallies, totals = self._view, self._counted, self._sums, self._tallies, self.totals
        (segments, n_clusters, _), stamp = sums.shape, float(next(_stamps))
        add = partial(accumulate, view.rows, view.weights, labels, counted, sums, tallies, stamp, self._segment_rows)
        work = view.n_rows / 4 + changed * (2 * view.storage.row_time + 15)
        while True:
            if segments >= view.threads or view.storage.row_time < 20:
                over_ranges(partial(add, 0, n_clusters), segments, work, view.threads)
            else:  # Too few segments for the threads, so they divide the clusters.
                over_ranges(lambda start, stop: add(start, stop, 0, segments), n_clusters, work, view.threads)
                counted[:] = labels
            if not merge_segments(sums, tallies, totals.sums, totals.tallies, stamp):
                return
            afresh = totals.tallies[:, STAMP] < 0
            sums[:, afresh] = tallies[:, afresh] = totals.sums[afresh] = 0
            counted[: view.n_rows][afresh[labels[: view.n_rows]]] = -1


def measure(view: View, labels: Labels, positions: Floats, norms: Floats, squares: Floats) -> Floats:
    """Each cluster's weighted sum of squared distances. Each row's also goes into `squares`, unless that is empty."""
    row_time = view.storage.row_time
    segment_rows = _segment_rows(view.n_rows, max(int(50_000 / row_time), 16 * len(positions)), 4096)
    totals = np.zeros((-(-view.n_rows // segment_rows), len(positions)))
    task = partial(measure_rows, view.rows, labels, positions, norms, squares, view.weights, totals, segment_rows)
    over_ranges(task, view.n_rows, view.n_rows * row_time, view.threads, segment_rows)
    return totals[0] if len(totals) == 1 else np.add.reduce(totals)  # type: ignore[no-any-return]
