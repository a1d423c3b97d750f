"""Nearly nearest centres, for mini-batches: a row is scored against only the few groups of centres nearest to it."""

from typing import Self

import numpy as np

from kmeanspp.arrays import Indices, Labels
from kmeanspp.blocks.assignment import ScreenedAssignment
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.dense import DenseStorage
from kmeanspp.blocks.screening import Screening
from kmeanspp.blocks.view import View
from kmeanspp.kernels.assign import MOST_GROUPS
from kmeanspp.kernels.pointers import WORD
from kmeanspp.kernels.probing import open_nearest_groups
from kmeanspp.kernels.screens import PANEL
from kmeanspp.threads import over_ranges

_FEWEST_CENTERS, _FEWEST_PRODUCTS = 192, 30_000  # For each row, below which scoring is not most of a step.


class Neighbourhoods:
    """The centres in groups of neighbours. They serve for as long as the centres move little."""

    def __init__(self, view: View, centers: Centers) -> None:
        n_panels = -(-len(centers) // PANEL)
        self.group_panels = -(-n_panels // MOST_GROUPS)
        self.order = view.storage.screening.arrange(centers.values, self.group_panels * PANEL)
        groups = np.split(self.order, range(self.group_panels * PANEL, len(centers), self.group_panels * PANEL))
        self.middles = Centers(np.array([centers.values[group].mean(axis=0) for group in groups]))
        self.leaders = np.array([group[0] for group in groups], np.int32)
        self.wanted = round(2 * len(groups) ** 0.5)

    @classmethod
    def if_worthwhile(cls, view: View, centers: Centers) -> Self | None:
        many = len(centers) >= _FEWEST_CENTERS and centers.values.size >= _FEWEST_PRODUCTS
        return cls(view, centers) if many and isinstance(view.storage, DenseStorage) else None

    def nearest_two(self, view: View, centers: Centers) -> tuple[Labels, Labels]:
        return _ProbedAssignment(view, centers, self).with_runners_up(centers)


class _ProbedAssignment(ScreenedAssignment):
    """Its bounds are guesses, so it is good for one update."""

    def __init__(self, view: View, centers: Centers, near: Neighbourhoods) -> None:
        self._near = near
        super().__init__(view, centers, pruned=False)
        screening = self._screening
        middles = screening.empty_panels(np.arange(len(near.middles)))
        screening.pack(near.middles, middles, view.threads)

        def task(start: int, stop: int) -> None:
            screen = screening.screen(WORD)
            open_nearest_groups(view.rows, screen, middles, near.leaders, self._bounds, near.wanted, start, stop)

        work = view.n_rows * ((len(middles.values) + 1) * screening.panel_time + 40)  # It is first to read the codes.
        over_ranges(task, view.n_rows, work, view.threads, WORD)

    def _grouping(self, screening: Screening, centers: Centers) -> tuple[Indices, int]:
        return self._near.order, self._near.group_panels
