"""A block's private memory of one set of centres: labels, bounds and running sums."""

from abc import ABC, abstractmethod
from functools import partial
from math import inf

import numpy as np

from kmeanspp.arrays import NO_LABELS, Indices, Labels, round_up
from kmeanspp.blocks.centers import Centers, Totals
from kmeanspp.blocks.screening import Screening
from kmeanspp.blocks.sums import MOST_STAMPS, RunningSums, stamps
from kmeanspp.blocks.view import View
from kmeanspp.kernels.assign import MOST_ACTIVE, MOST_GROUPS, Bounds, Targets, assign
from kmeanspp.kernels.lanes import MOST_CENTERS, MOST_COLUMNS, MOST_VALUES, Slack, assign_lanes, iterate_lanes
from kmeanspp.kernels.lines import TILE
from kmeanspp.kernels.pointers import WORD
from kmeanspp.kernels.rows import DenseRows
from kmeanspp.kernels.screens import PANEL
from kmeanspp.threads import over_ranges

_FREE_BYTES = 19  # Of the 32 bytes a row that we may use beyond the data's size. Labels and upper bounds take the rest.
_INLINE_PASS = 600_000  # Nanoseconds. A pass that takes less, before pruning, gains little from threads.
_LONGEST_CALL = 5e7
_CHUNK_BYTES = 1 << 18  # The codes of a chunk stay in the second-level cache while each group visits them.


class Assignment(ABC):
    """Each row's nearest centre, kept up to date as the centres move."""

    spare_bytes = inf  # For each row, of the memory that we may use.

    def __init__(self, view: View, centers: Centers, pruned: bool) -> None:
        self.identity, self.pruned, self._view = centers.identity, pruned, view
        self._padded_labels = view.storage.zeros(round_up(view.n_rows, WORD), np.int32)
        self.labels: Labels = self._padded_labels[: view.n_rows]  # Indices into the centres, whatever their ranks.
        self._version, self._changed = -1, view.n_rows
        self._sums: RunningSums | None = None

    @staticmethod
    def suited_to(view: View, centers: Centers, pruned: bool) -> "Assignment":
        """`pruned` asks for one that is cheap to update many times."""
        width, lanes = view.storage.shape[1], _lanes_time(view, len(centers))
        # What a screen would take for each row, on the same scale. Its set-up and its calls count on small inputs.
        screen = 25 if pruned else 18 + 0.6 * width + -(-len(centers) // PANEL) * (4 + 0.22 * width)
        return (LaneAssignment if lanes < screen + 250_000 / view.n_rows else ScreenedAssignment)(view, centers, pruned)

    def update(self, centers: Centers) -> None:
        """Catch up with the centres."""
        if centers.version != self._version:
            self._changed += self._relabel(centers, NO_LABELS)
            self._version = centers.version

    def with_runners_up(self, centers: Centers) -> tuple[Labels, Labels]:
        """The labels from a first update, and each row's next nearest centre."""
        runners_up = np.empty(len(self._padded_labels), np.int32)
        self._relabel(centers, runners_up)
        return self.labels, runners_up[: len(self.labels)]

    def totals(self, n_clusters: int) -> Totals:
        self._sums = self._sums or RunningSums(self._view, n_clusters)
        if self._changed:
            self._sums.follow(self._padded_labels, min(self._changed, self._view.n_rows))
            self._changed = 0
        return self._sums.totals

    def run_ahead(self, centers: Centers, most: int, least_shift: float) -> tuple[int, float]:
        """See `VectorBlock.run_ahead`."""
        return 0, 0.0

    @property
    def clears(self) -> bool:
        """Whether the first update showed that the rows hold no value to refuse."""
        return False

    @abstractmethod
    def _relabel(self, centers: Centers, runners_up: Labels) -> int:
        """Returns at least as many as the labels that changed."""


def _lanes_time(view: View, n_centers: int) -> float:
    """Nanoseconds to score a row in a lane, or infinity if that cannot be done."""
    width, slots = view.storage.shape[1], round_up(n_centers, TILE)
    if not isinstance(view.rows, DenseRows) or slots > MOST_CENTERS or width > min(MOST_COLUMNS, MOST_VALUES / slots):
        return inf
    return 2.5 + (width / 4 + slots * (width + 5) / 38) * (1 if view.storage.fits_float32 else 2)


class LaneAssignment(Assignment):
    """For dense rows and few centres. A row is scored against all of them, unless its one bound spares it."""

    def __init__(self, view: View, centers: Centers, pruned: bool) -> None:
        super().__init__(view, centers, pruned)
        assert isinstance(view.rows, DenseRows)
        self._rows = view.rows
        size, kind = len(self._padded_labels), np.float32 if view.storage.fits_float32 else np.float64
        slack = view.storage.zeros(size, kind) if pruned else np.empty(0, kind)
        self._state = Slack(self._padded_labels, slack, centers.travel.copy())
        self._row_time = _lanes_time(view, len(centers))
        self._full_work = self._work = view.n_rows * self._row_time
        self.scored = self._odd = 0

    @property
    def clears(self) -> bool:
        return not self._odd

    def _relabel(self, centers: Centers, runners_up: Labels) -> int:
        view, state = self._view, self._state
        task = partial(assign_lanes, self._rows, centers.values, centers.ledger, centers.ranks, state, runners_up)
        counts = over_ranges(task, view.n_rows, self._work, view.threads, WORD, 8 * self._full_work)
        scored, changed, odd = counts[0] if len(counts) == 1 else map(sum, zip(*counts, strict=True))
        state.travel[:] = centers.travel
        self.scored, self._odd, self._work = (
            self.scored + scored,
            self._odd + odd,
            view.n_rows / 2 + scored * self._row_time,
        )
        return changed

    def run_ahead(self, centers: Centers, most: int, least_shift: float) -> tuple[int, float]:
        view, sums = self._view, self._sums
        if sums is None or self._full_work > _INLINE_PASS:
            return 0, 0.0
        most = min(most, int(_LONGEST_CALL / self._full_work), MOST_STAMPS - 1)
        moving = centers.values, centers.ledger, centers.ranks, centers.everyone, centers.single, centers.spherical
        done, shift, spoilt = iterate_lanes(
            self._rows,
            view.weights,
            *moving,
            self._state,
            sums.state,
            view.n_rows,
            float(next(stamps)),
            most,
            least_shift,
        )
        self._version = centers.version = centers.version + 1
        if spoilt:
            sums.rebuild(self._padded_labels)
        return done, shift


class ScreenedAssignment(Assignment):
    """Scores rows through a screen, and keeps bounds that spare most of them."""

    def __init__(self, view: View, centers: Centers, pruned: bool) -> None:
        super().__init__(view, centers, pruned)
        self.scored = self.measured = 0  # Rows scored against a panel, and distances measured by subtraction.
        self._reset_bounds(centers)

    @property
    def clears(self) -> bool:
        return self._screening.clears(self._bounds.upper)

    def _grouping(self, screening: Screening, centers: Centers) -> tuple[Indices, int]:
        """An order of the centres, and how many panels of them make a group."""
        view, n_panels, groups = self._view, -(-len(centers) // PANEL), 1
        if self.pruned:
            view.expect_passes()
            spare = view.storage.spare_bytes - screening.stored_bytes
            bound_bytes = min(spare, 0.75 * spare) + _FREE_BYTES - view.rows.subset.nbytes / view.n_rows
            groups = max(min(int(bound_bytes / 4), n_panels, MOST_GROUPS), 1)
        group_panels = -(-n_panels // groups)
        return screening.arrange(centers.values, group_panels * PANEL), group_panels

    def _reset_bounds(self, centers: Centers) -> None:
        view, padded, n_panels = self._view, len(self._padded_labels), -(-len(centers) // PANEL)
        screening = self._screening = view.storage.screening
        order, group_panels = self._grouping(screening, centers)
        groups, self._coarse_passes = -(-n_panels // group_panels), 0
        self.spare_bytes = view.storage.spare_bytes - screening.stored_bytes + 20 - 4 * groups
        group_of_center = (np.argsort(order) // (group_panels * PANEL)).astype(np.int32)
        self._panels = screening.empty_panels(order)
        slot_mask = (1 << (n_panels * PANEL - 1).bit_length()) - 1
        grow = 1 / (1 - screening.relative_error - (slot_mask + 33) * 2.0**-23)
        self._targets = Targets(
            centers.values, centers.norms, centers.ranks, group_of_center, group_panels, slot_mask, grow
        )
        upper = view.storage.zeros(padded, np.float32)
        upper[: view.n_rows] = np.inf
        upper[view.n_rows :] = -np.inf
        self._bounds = Bounds(
            self._padded_labels, upper, view.storage.zeros((padded // WORD, groups, WORD), np.float32), NO_LABELS
        )
        enough = min(int(_CHUNK_BYTES / screening.code_bytes) + 1, MOST_ACTIVE, 128 * groups, view.n_rows)
        self._enough = round_up(enough, WORD)
        self._full_work = self._work = view.n_rows * (n_panels * screening.panel_time + 15)

    def _relabel(self, centers: Centers, runners_up: Labels) -> int:
        view = self._view
        if self._screening is not view.storage.screening:
            self._reset_bounds(centers)
        screening, panels, enough = self._screening, self._panels, self._enough
        bounds = self._bounds._replace(runners_up=runners_up) if runners_up.size else self._bounds
        screening.pack(centers, panels, view.threads)
        targets = self._targets
        if targets.values is not centers.values:  # These are the same centres, sent here again.
            targets = targets._replace(values=centers.values, norms=centers.norms, ranks=centers.ranks)

        def task(start: int, stop: int) -> tuple[int, int, int]:
            return assign(view.rows, screening.screen(enough + WORD), panels, targets, bounds, enough, start, stop)

        counts = over_ranges(task, view.n_rows, self._work, view.threads, WORD, self._full_work)
        scored, measured, changed = counts[0] if len(counts) == 1 else map(sum, zip(*counts, strict=True))
        self.scored += scored
        self.measured += measured
        scoring, measuring = scored * (screening.panel_time + 8), measured * (view.storage.row_time + 60)
        self._work = view.n_rows * (1 + bounds.lower.shape[1] / 5) + scoring + measuring
        # True ties, as among whole numbers, are close calls in any screen, but they end once the centres are means.
        self._coarse_passes = self._coarse_passes + 1 if measuring > max(scoring, self._full_work / 8) else 0
        if self._coarse_passes == 3 or measured * view.storage.row_time > self._full_work:
            view.storage.sharpen()
        return changed
