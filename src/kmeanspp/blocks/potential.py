"""The state of k-means++ seeding: each row's cost, and what candidate seeds would save."""

from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from kmeanspp.arrays import Floats, Indices, read_only, round_up
from kmeanspp.blocks.centers import norms_of
from kmeanspp.blocks.storage import NO_FLOATS, Storage
from kmeanspp.kernels.assign import WORD
from kmeanspp.kernels.potential import BATCH, STRETCH, accept_proposal, draw_rows, screen_proposals, try_proposal
from kmeanspp.kernels.rows import Rows
from kmeanspp.kernels.screens import PANEL
from kmeanspp.kernels.totals import measure_rows
from kmeanspp.threads import over_ranges


class Potential(ABC):
    """What seeding needs of any kind of row. A cost is the squared distance to the nearest seed, and 1 before the first."""

    capacity: int  # How many proposals `screen` takes at once.

    @abstractmethod
    def draw(self, uniforms: Floats) -> Indices | None:
        """One row for each number in [0, 1), in proportion to weight times cost. None when no row has any."""

    @abstractmethod
    def costs_of(self, rows: Indices) -> Floats:
        """The present costs of rows that were drawn."""

    @abstractmethod
    def start(self, row: int) -> None:
        """Make a row the first seed."""

    @abstractmethod
    def screen(self, proposals: Indices) -> Floats:
        """Prepare proposals for `gain` and `accept`, which name them by position, and bound their gains from above."""

    @abstractmethod
    def gain(self, proposal: int) -> float:
        """By how much a proposal would now lower the weighted sum of costs."""

    @abstractmethod
    def accept(self, proposal: int) -> None:
        """Make a proposal a seed."""


class MemoryPotential(Potential):
    """A potential whose costs are one array. `weights` may be empty."""

    def __init__(self, n_rows: int, weights: Floats) -> None:
        self.costs, self.weights = np.ones(n_rows), read_only(weights)

    def draw(self, uniforms: Floats) -> Indices | None:
        drawn, running = np.empty(len(uniforms), np.intp), np.empty(-(-len(self.costs) // STRETCH))
        return drawn if draw_rows(self.costs, self.weights, uniforms, running, drawn) else None

    def costs_of(self, rows: Indices) -> Floats:
        return self.costs[rows]


class VectorPotential(MemoryPotential):
    """Screens many proposals in one pass, keeping a bit for each row that a proposal may capture."""

    def __init__(self, storage: Storage, rows: Rows, n_rows: int, weights: Floats, threads: int) -> None:
        super().__init__(n_rows, weights)
        self._storage, self._rows, self._threads = storage, rows, threads
        by_memory = int(min(storage.spare_bytes / 2 + 10, 32)) // 2  # Two bytes a row for each panel.
        self.capacity = PANEL * max(min(by_memory, 1_000_000 // storage.shape[1]), 1)
        self._weight_scale = 1 / float(weights.max()) if weights.size else 1.0
        self._masks = np.zeros((self.capacity // PANEL, round_up(n_rows, WORD)), np.uint16)
        self._lowered, self._gains = np.empty(n_rows), np.empty(-(-n_rows // STRETCH))
        self._lowered_by: int | None = None
        self._captured = n_rows  # By the last proposal tried.

    def start(self, row: int) -> None:
        seed, n_rows = self._storage.take(self._rows, np.array([row])), len(self.costs)
        task = partial(measure_rows, self._rows, np.empty(0, np.int32), seed, norms_of(seed, 1), self.costs)
        over_ranges(task, n_rows, n_rows * self._storage.row_time, self._threads)

    def screen(self, proposals: Indices) -> Floats:
        storage, n_rows = self._storage, len(self.costs)
        panels = storage.pack_rows(self._rows, proposals, self._threads)
        self._proposals, self._lowered_by = proposals, None
        state = 1 - storage.relative_error - 2.0**-19, self.costs, self.weights, self._weight_scale, self._masks

        def task(start: int, stop: int) -> Floats:
            gains = np.zeros(len(panels.norms))
            screen_proposals(self._rows, storage.screen(BATCH), panels, *state, gains, start, stop)
            return gains

        work = n_rows * (len(panels.values) * storage.panel_time + 5)
        gains = np.add.reduce(over_ranges(task, n_rows, work, self._threads, BATCH))[: len(proposals)]
        bounds: Floats = gains * (1.0001 / storage.gauge / storage.gauge / self._weight_scale)
        return bounds

    def gain(self, proposal: int) -> float:
        # The first proposal tried in a step is the likeliest to win, so it is the one whose costs are kept.
        keep = self._lowered_by is None
        self._lowered_by = proposal if keep else self._lowered_by
        seed = self._storage.take(self._rows, self._proposals[proposal : proposal + 1])
        marks, bit = self._masks[proposal // PANEL], 1 << proposal % PANEL
        outputs = self._lowered if keep else NO_FLOATS, self._gains
        task = partial(try_proposal, self._rows, seed, marks, bit, self.costs, self.weights, *outputs)
        work = len(self.costs) / 8 + self._captured * 2 * self._storage.row_time
        self._captured = sum(over_ranges(task, len(self.costs), work, self._threads, STRETCH))
        return float(np.add.reduce(self._gains))

    def accept(self, proposal: int) -> None:
        if self._lowered_by != proposal:
            self._lowered_by = None
            self.gain(proposal)
        task = partial(
            accept_proposal, self._masks[proposal // PANEL], 1 << proposal % PANEL, self._lowered, self.costs
        )
        over_ranges(task, len(self.costs), len(self.costs) / 8 + 3 * self._captured, self._threads, STRETCH)
        self._lowered_by = None
