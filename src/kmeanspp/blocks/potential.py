"""The state of k-means++ seeding: each row's cost, and what candidate seeds would save."""

from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from kmeanspp.arrays import NO_FLOATS, NO_LABELS, Array, Floats, Indices, read_only, round_up
from kmeanspp.blocks.centers import norms_of
from kmeanspp.blocks.sums import measure
from kmeanspp.blocks.view import View
from kmeanspp.kernels.pointers import WORD
from kmeanspp.kernels.potential import (
    BATCH,
    STRETCH,
    accept_proposal,
    draw_rows,
    review_proposal,
    screen_proposals,
    try_proposal,
)
from kmeanspp.kernels.screens import PANEL
from kmeanspp.threads import over_ranges

_NO_FLOORS = np.empty((0, 0, PANEL), np.float32)
_LOOSE = 8  # A fresh bound this many times the gain shows that the screen is too coarse for the rows.


class Potential(ABC):
    """What seeding needs of any kind of row. A cost is the squared distance to the nearest seed, or 1 at first."""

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

    def review(self, proposal: int) -> float:
        """A bound on a proposal's gain that counts the seeds since `screen`, if one comes cheaply."""
        return np.inf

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
    """Measures every proposal against every row."""

    capacity = 256

    def __init__(self, view: View) -> None:
        super().__init__(view.n_rows, view.weights)
        self._view, n_rows = view, view.n_rows
        self._lowered, self._gains = np.empty(n_rows), np.empty(-(-n_rows // STRETCH))
        self._lowered_by: int | None = None
        self._captured = n_rows  # By the last proposal tried.

    def start(self, row: int) -> None:
        seed = self._view.storage.take(self._view.sources(np.array([row])))
        measure(self._view, NO_LABELS, seed, norms_of(seed, 1), self.costs)

    def screen(self, proposals: Indices) -> Floats:
        self._sources, self._lowered_by = self._view.sources(proposals), None
        self._masks = np.empty((0, 0), np.uint16)  # Frees the old ones first.
        self._masks = np.empty((-(-len(proposals) // PANEL), round_up(self._view.n_rows, WORD)), np.uint16)
        self._masks[:, self._view.n_rows :] = 0
        return self._mark_rows()

    def _mark_rows(self) -> Floats:
        """Set a bit in the masks for each row that a proposal may capture, and bound the proposals' gains."""
        self._masks[:, : self._view.n_rows] = 0xFFFF
        return np.full(len(self._sources), np.inf)

    def gain(self, proposal: int) -> float:
        # The first proposal tried in a step is the likeliest to win, so it is the one whose costs are kept.
        view, keep = self._view, self._lowered_by is None
        self._lowered_by = proposal if keep else self._lowered_by
        seed = view.storage.take(self._sources[proposal : proposal + 1])
        outputs = self._lowered if keep else NO_FLOATS, self._gains
        task = partial(try_proposal, view.rows, seed, *self._marks(proposal), self.costs, self.weights, *outputs)
        work = view.n_rows / 8 + self._captured * 2 * view.storage.row_time
        self._captured = sum(over_ranges(task, view.n_rows, work, view.threads, STRETCH))
        return float(np.add.reduce(self._gains))

    def accept(self, proposal: int) -> None:
        if self._lowered_by != proposal:
            self._lowered_by = None
            self.gain(proposal)
        view, task = self._view, partial(accept_proposal, *self._marks(proposal), self._lowered, self.costs)
        over_ranges(task, view.n_rows, view.n_rows / 8 + 3 * self._captured, view.threads, STRETCH)
        self._lowered_by = None

    def _marks(self, proposal: int) -> tuple[Array, int]:
        return self._masks[proposal // PANEL], 1 << proposal % PANEL


class ScreenedPotential(VectorPotential):
    """Screens many proposals in one pass, so that each is measured only against the rows that it may capture."""

    def __init__(self, view: View) -> None:
        view.expect_passes()
        super().__init__(view)
        spare_bytes = view.storage.spare_bytes - view.storage.screening.stored_bytes
        mask_bytes = int(min(spare_bytes / 2 + 12, 32))
        self.capacity = PANEL * max(min(mask_bytes // 2, 500_000 // view.storage.shape[1]), 1)
        self._weight_scale = 1 / float(view.weights.max()) if view.weights.size else 1.0
        self._floors, self._gauge = _NO_FLOORS, 1.0
        self._bounds: Floats | None = None  # Until a seed is accepted, and they grow stale.

    def _mark_rows(self) -> Floats:
        view, screening, self._floors = self._view, self._view.storage.screening, _NO_FLOORS
        view.expect_passes()
        panels, self._gauge = screening.pack_rows(self._sources, view.threads), screening.gauge
        # Early proposals capture many rows. Where those are slow to measure, it pays to keep what the screen saw.
        spare_bytes = view.storage.spare_bytes - screening.stored_bytes
        if view.n_rows * view.storage.row_time > 200_000 and (4 * PANEL + 2) * len(panels.values) < spare_bytes:
            self._floors = np.empty((len(panels.values), view.n_rows, PANEL), np.float32)
        grow = 1 / (1 - screening.relative_error - 2.0**-19)
        state = grow, self.costs, self.weights, self._weight_scale, self._masks, self._floors

        def task(start: int, stop: int) -> Floats:
            gains = np.zeros(len(panels.norms))
            screen_proposals(view.rows, screening.screen(BATCH), panels, *state, gains, start, stop)
            return gains

        work = view.n_rows * (len(panels.values) * screening.panel_time + 5)
        gains = np.add.reduce(over_ranges(task, view.n_rows, work, view.threads, BATCH))[: len(self._sources)]
        self._bounds = bounds = gains * (1.0001 / self._gauge / self._gauge / self._weight_scale)
        return bounds  # type: ignore[no-any-return]

    def review(self, proposal: int) -> float:
        if self._bounds is not None or not self._floors.size:
            return np.inf
        view, floors = self._view, self._floors[proposal // PANEL]
        task = partial(review_proposal, *self._marks(proposal), floors, self._gauge, self.costs, self.weights)
        return 1.0001 * sum(over_ranges(task, view.n_rows, view.n_rows / 8 + 3 * self._captured, view.threads, STRETCH))

    def gain(self, proposal: int) -> float:
        gain = super().gain(proposal)
        if self._bounds is not None and _LOOSE * gain < self._bounds[proposal] < np.inf:
            self._view.storage.sharpen()
            self._bounds = None
        return gain

    def accept(self, proposal: int) -> None:
        super().accept(proposal)
        self._bounds = None
