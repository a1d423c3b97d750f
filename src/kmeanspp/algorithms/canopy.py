"""Canopy clustering (McCallum et al. 2000), with centres that are the means of their strong members."""

from functools import partial

import numpy as np
from scipy import sparse

from kmeanspp.arrays import Array, Floats, Indices, Labels
from kmeanspp.blocks.centers import Centers, norms_of
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.kernels.canopy import CLOCK, COUNT, NONE, Canopies, Waiting, visit_rows
from kmeanspp.monitor import QUIET, Monitor
from kmeanspp.threads import run_all

_STRETCH = 4096
_WORTH_SCREENING = 8  # Canopies, past which new rows first go through the engine.
_TASK_WORK = 50_000_000
_DISTANCES_AT_ONCE = 1 << 19


def strong_canopies(block: VectorBlock, order: Indices, loose: float, tight: float, monitor: Monitor = QUIET) -> Labels:
    """The canopy that each row is a strong member of. Rows take turns in `order`. The thresholds are squared."""
    n_rows, labels = block.n_rows, np.full(block.n_rows, NONE, np.int32)
    waiting = Waiting(order, labels.copy(), np.full(n_rows, np.inf), np.zeros(n_rows, np.intp))
    state = _State(block, labels, tight)
    first_round = True
    while (before := len(waiting.rows)) > 0:
        start = 0
        while start < before:
            stop = min(start + state.turns_at_once(first_round), before)
            if first_round and state.count > _WORTH_SCREENING and start >= _STRETCH:
                state.screen(waiting, start, stop)
            state.visit(waiting, loose, start, stop)
            monitor.advance("Canopies", n_rows - before + (stop if first_round else 0), n_rows)
            start = stop
        if (labels[waiting.rows] == NONE).all():  # Nothing was removed, so the first row left founds a canopy.
            state.visit(waiting, -1.0, 0, 1)
        left = labels[waiting.rows] == NONE
        waiting, first_round = Waiting(*(field[left] for field in waiting)), False
    return labels


class _State:
    def __init__(self, block: VectorBlock, labels: Labels, tight: float) -> None:
        self._block, self._labels, self._tight = block, labels, tight
        floats, links = np.zeros(0), np.zeros(0, np.intp)
        counters = np.array([0, 0, NONE], np.intp)
        self._canopies = Canopies(
            np.zeros((0, block.n_features)), floats, floats, floats, links, links, links, counters
        )

    @property
    def count(self) -> int:
        return int(self._canopies.counters[COUNT])

    def turns_at_once(self, first_round: bool) -> int:
        """Few enough that Ctrl-C is noticed and, since any row may found a canopy, that room for them is small."""
        by_time = _TASK_WORK / ((self.count + 256) * self._block.storage.row_time)
        by_room = self.count + (1 << 20) / self._block.n_features
        return int(max(min(by_time, by_room, _STRETCH if first_round else np.inf), 16))

    def visit(self, waiting: Waiting, loose: float, start: int, stop: int) -> None:
        block, room = self._block, len(self._canopies.norms)
        if (needed := self.count + stop - start) > room:
            extra = min(2 * needed, block.n_rows + stop - start) - room
            *arrays, counters = self._canopies
            grown = [
                np.concatenate([a, np.full((extra, *a.shape[1:]), NONE * (a.dtype.kind == "i"), a.dtype)])
                for a in arrays
            ]
            self._canopies = Canopies._make([*grown, counters])
        visit = partial(visit_rows, block.rows, block.weights, self._canopies, waiting, self._labels)
        visit(loose, self._tight, block.spherical, start, stop)

    def screen(self, waiting: Waiting, start: int, stop: int) -> None:
        """Tell new rows their nearest two canopies as they now stand."""
        canopies, count, rows = self._canopies, self.count, self._block.subset(waiting.rows[start:stop])
        centers = Centers(canopies.sums[:count] / canopies.divisors[:count, None], threads=rows.threads)
        nearest, runners_up = rows.nearest_two(centers)
        waiting.nearest[start:stop] = nearest
        # The runner-up is only approximate.
        waiting.next_least[start:stop] = 0.95 * rows.squares_to(runners_up, centers.values, centers.norms)
        waiting.seen_at[start:stop] = canopies.counters[CLOCK]


def smallest_worth_keeping(sizes: Array, row_weight: float) -> float:
    """A small share of the canopy that a typical row is in, and more than one row unless lone rows are typical."""
    ordered = np.sort(sizes)
    typical = ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)]
    return float(min(max(0.15 * typical, 1.5 * row_weight), typical))


def membership(block: VectorBlock, centers: Floats, labels: Labels, radius: float) -> sparse.csr_array:
    """Rows by canopies: each row is in the canopy of its label, and in all whose centres are within `radius`."""
    nearest, of_centers = block.predict(centers), VectorBlock.of(centers)
    # A row can be within the radius only of centres that are this close to its nearest.
    reaches = np.sqrt(block.squares_to(nearest, centers, norms_of(centers, block.threads)))
    reaches += np.sqrt(2 * radius) if block.spherical else radius
    few_centers = 2 * centers.size < block.n_rows * block.storage.row_entries

    def pairs_among(rows: Indices) -> tuple[Indices, Indices]:
        near = np.arange(len(centers))
        if few_centers:
            gaps = of_centers.distances(centers[np.unique(nearest[rows])], np.dtype(np.float64))
            near = near[gaps.min(axis=1) <= 1.001 * reaches[rows].max()]
        inside = block.subset(rows, threads=1).distances(centers[near], np.dtype(np.float64)) <= radius
        places, columns = np.nonzero(inside)
        return rows[places].astype(np.int32), near[columns].astype(np.int32)

    by_nearest = np.argsort(nearest.astype(np.min_scalar_type(len(centers))), kind="stable")
    chunks = np.array_split(by_nearest, -(-block.n_rows // max(_DISTANCES_AT_ONCE // len(centers), 64)))
    pairs = run_all([partial(pairs_among, rows) for rows in chunks], block.threads)
    labelled = np.flatnonzero(labels != NONE).astype(np.int32)
    rows, columns = map(np.concatenate, zip((labelled, labels[labelled]), *pairs, strict=True))
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), (block.n_rows, len(centers)))
