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
_APART = 3  # In tight thresholds. Canopies founded this far from each other do not compete for rows.
_TASK_WORK = 50_000_000
_DISTANCES_AT_ONCE = 1 << 19


def strong_canopies(
    block: VectorBlock, order: Indices, loose: float, tight: float, monitor: Monitor = QUIET, most: float = np.inf
) -> Labels:
    """The canopy that each row is a strong member of. Rows take turns in `order`. The thresholds are squared.

    Once there are more than `most` canopies, the rows still waiting are left with -1.
    """
    state, waiting = _State(block, tight), _newcomers(order)
    while len(waiting.rows) and state.count <= most:
        state.take_turns(waiting, loose, monitor)
        if (state.labels[waiting.rows] == NONE).all():
            state.take_turns(_newcomers(_spread_out(block, waiting.rows, _APART**2 * tight)), loose=-1.0)
        left = state.labels[waiting.rows] == NONE
        waiting = Waiting(*(field[left] for field in waiting))
    return state.labels


def _newcomers(rows: Indices) -> Waiting:
    return Waiting(rows, np.full(len(rows), NONE, np.int32), np.full(len(rows), np.inf), np.zeros(len(rows), np.intp))


def _spread_out(block: VectorBlock, rows: Indices, squared: float) -> Indices:
    """The first of the rows, and each later one that is farther than a squared distance from all those chosen."""
    state = _State(block.subset(rows), tight=0.0)
    state.take_turns(_newcomers(np.arange(len(rows))), squared)
    return rows[np.unique(state.labels, return_index=True)[1][-state.count :]]


class _State:
    """The canopies so far, and the labels of their strong members."""

    def __init__(self, block: VectorBlock, tight: float) -> None:
        self._block, self._tight, self.labels = block, tight, np.full(block.n_rows, NONE, np.int32)
        floats, links = np.zeros(0), np.zeros(0, np.intp)
        sums, counters = np.zeros((0, block.n_features)), np.array([0, 0, NONE], np.intp)
        self._canopies = Canopies(sums, floats, floats, floats, links, links, links, counters)

    @property
    def count(self) -> int:
        return int(self._canopies.counters[COUNT])

    def take_turns(self, waiting: Waiting, loose: float, monitor: Monitor = QUIET) -> None:
        """One round, a stretch of rows at a time."""
        block, start, is_first = self._block, 0, not self.count
        while start < len(waiting.rows):
            stop = min(start + self._turns_at_once(), len(waiting.rows))
            if self._is_worth_screening(stop - start, waiting.seen_at[start]):
                self._screen(waiting, start, stop)
            self._make_room(stop - start)
            state = self._canopies, waiting, self.labels
            visit_rows(block.rows, block.weights, *state, loose, self._tight, block.spherical, start, stop)
            monitor.advance("Canopies", block.n_rows - len(waiting.rows) + stop * is_first, block.n_rows)
            start = stop

    def _turns_at_once(self) -> int:
        """Few enough that Ctrl-C is noticed and, since any row may found a canopy, that room for them is small."""
        by_time = _TASK_WORK / ((self.count + 256) * self._block.storage.row_time)
        by_room = self.count + (1 << 20) / self._block.n_features
        return int(max(min(by_time, by_room, _STRETCH), 16))

    def _make_room(self, n_more: int) -> None:
        *arrays, counters = self._canopies
        if (needed := self.count + n_more) > (room := len(self._canopies.norms)):
            extra = min(2 * needed, self._block.n_rows + n_more) - room
            blanks = [np.full((extra, *a.shape[1:]), NONE * (a.dtype.kind == "i"), a.dtype) for a in arrays]
            self._canopies = Canopies._make([*map(np.concatenate, zip(arrays, blanks, strict=True)), counters])

    def _is_worth_screening(self, n_rows: int, seen_at: int) -> bool:
        """The engine scores a centre about ten times as fast as a turn does, once it has packed them all."""
        changed, block = min(self._canopies.counters[CLOCK] - seen_at, self.count), self._block
        packing = self.count * block.n_features * 20 + 200_000
        return bool(n_rows * (block.storage.row_entries + 10) * (changed - self.count / 10 - 4) > 2 * packing)

    def _screen(self, waiting: Waiting, start: int, stop: int) -> None:
        """Tell rows their nearest two canopies as they now stand."""
        canopies, count, rows = self._canopies, self.count, self._block.subset(waiting.rows[start:stop])
        centers = Centers(canopies.sums[:count] / canopies.divisors[:count, None], threads=rows.threads)
        waiting.nearest[start:stop], runners_up = rows.nearest_two(centers)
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
