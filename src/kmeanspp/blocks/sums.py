"""Sums by cluster: the running sums that follow moving labels, and the costs that are measured afresh."""

import itertools
from functools import partial

import numpy as np

from kmeanspp.arrays import Floats, Labels, round_up
from kmeanspp.blocks.centers import Totals
from kmeanspp.blocks.view import View
from kmeanspp.kernels.pointers import WORD
from kmeanspp.kernels.totals import STAMP, TALLY_SIZE, Sums, accumulate, measure_rows, merge_segments
from kmeanspp.threads import over_ranges

MOST_STAMPS = 1024  # From one drawn stamp to the next, for a kernel that takes many steps.
stamps = itertools.count(MOST_STAMPS, MOST_STAMPS)


def _segment_rows(n_rows: int, least: int, most_segments: int) -> int:
    """The length of the runs of rows that are summed apart. It never depends on the threads."""
    return round_up(-(-n_rows // max(min(n_rows // least, most_segments), 1)), WORD)


class RunningSums:
    """Each cluster's weighted sum of rows, updated by the rows that moved."""

    def __init__(self, view: View, n_clusters: int) -> None:
        self._view, width = view, view.storage.shape[1]
        sums_in_rows = int(n_clusters * width / view.storage.row_entries)  # Segments must be small beside their rows.
        segment_rows = _segment_rows(view.n_rows, max(256 * sums_in_rows, 8192), 32)
        segments, zeros = -(-view.n_rows // segment_rows), view.storage.zeros
        parts, tallies = (zeros((segments, n_clusters, size), np.float64) for size in (width, TALLY_SIZE))
        merged = np.zeros((n_clusters, width)) if segments > 1 else parts[0]
        self.totals = Totals(merged, np.zeros((n_clusters, TALLY_SIZE)))
        counted = zeros(round_up(view.n_rows, WORD), np.int32)
        counted[: view.n_rows] = -1
        self.state = Sums(counted, segment_rows, parts, tallies, merged, self.totals.tallies)

    def follow(self, labels: Labels, changed: int) -> None:
        """Catch up with `labels`, which are padded with zeros to whole words, and differ in about `changed` rows."""
        view, state, (segments, n_clusters, _) = self._view, self.state, self.state.parts.shape
        stamp = float(next(stamps))
        add = partial(accumulate, view.rows, view.weights, labels, state, stamp)
        work = view.n_rows / 4 + changed * (2 * view.storage.row_time + 15)
        if segments >= view.threads or view.storage.row_time < 20:
            over_ranges(partial(add, 0, n_clusters), segments, work, view.threads)
        else:  # Too few segments for the threads, so they divide the clusters.
            over_ranges(lambda start, stop: add(start, stop, 0, segments), n_clusters, work, view.threads)
            state.counted[:] = labels
        if merge_segments(state, stamp):
            self.rebuild(labels)

    def rebuild(self, labels: Labels) -> None:
        """Sum afresh the clusters that lost their precision."""
        state, n_rows = self.state, self._view.n_rows
        afresh = state.tallies[:, STAMP] < 0
        state.parts[:, afresh] = state.part_tallies[:, afresh] = state.merged[afresh] = 0
        state.counted[:n_rows][afresh[labels[:n_rows]]] = -1
        self.follow(labels, n_rows // len(afresh))


def measure(view: View, labels: Labels, positions: Floats, norms: Floats, squares: Floats) -> Floats:
    """Each cluster's weighted sum of squared distances. Each row's also goes into `squares`, unless that is empty."""
    row_time = view.storage.row_time
    segment_rows = _segment_rows(view.n_rows, max(int(50_000 / row_time), 16 * len(positions)), 4096)
    totals = np.zeros((-(-view.n_rows // segment_rows), len(positions)))
    task = partial(measure_rows, view.rows, labels, positions, norms, squares, view.weights, totals, segment_rows)
    over_ranges(task, view.n_rows, view.n_rows * row_time, view.threads, segment_rows)
    return totals[0] if len(totals) == 1 else np.add.reduce(totals)  # type: ignore[no-any-return]
