"""A GPU block's private memory of one set of centres: labels and bounds."""

from functools import cached_property

import numpy as np
from torch import Tensor

from kmeanspp.blocks.gpu.centers import GpuCenters
from kmeanspp.blocks.gpu.rows import GpuRows, to_device
from kmeanspp.gpu_kernels.bounds import Bounds, Listing, loosen
from kmeanspp.gpu_kernels.codes import SLOTS
from kmeanspp.gpu_kernels.exact import measure, settle
from kmeanspp.gpu_kernels.scoring import WORD, best_two, mark
from kmeanspp.gpu_kernels.sums import Grouping

_WORTH_PRUNING = 4e10  # Products in a pass. A shorter pass takes less than the launches that would prune it.
_MARKS_AT_ONCE = 1 << 26


class GpuAssignment:
    """Each row's nearest centre, kept up to date as the centres move."""

    def __init__(self, held: GpuRows, centers: GpuCenters, runners_up: Tensor | None = None) -> None:
        self._held, self._centers, self._bounds = held, centers, Bounds.empty(held.shape[0], held.device)
        self.identity, self.labels = centers.identity, self._bounds.labels
        self.scored = 0  # Pairs of a row and a centre.
        self._relabel(None, runners_up)

    def update(self) -> None:
        if self._centers.version != self._version:
            (n_rows, width), count = self._held.shape, len(self._centers)
            self._relabel(self._in_doubt() if n_rows * count * (width + 128) >= _WORTH_PRUNING else None)

    @cached_property
    def grouping(self) -> Grouping:
        return Grouping(self.labels, len(self._centers))

    @cached_property
    def costs(self) -> Tensor:
        return measure(self._held.rows, self._centers.positions, self.labels)

    def _relabel(self, listed: Tensor | None, runners_up: Tensor | None = None) -> None:
        held, centers, labels = self._held, self._centers, self.labels
        self._version, self._travel = centers.version, centers.travel.copy()
        for stale in "grouping", "costs":
            vars(self).pop(stale, None)
        codes, unsettled = held.codes_for(centers.positions), Listing.empty(len(labels), held.device)
        best_two(held.codes, listed, codes, len(centers), self._bounds, unsettled, runners_up=runners_up)
        self.scored += len(labels if listed is None else listed) * len(centers)
        n_words = -(-len(centers) // WORD.value)
        for close in unsettled.filled().split(_MARKS_AT_ONCE // n_words // 4 * 4):
            marks = close.new_empty((len(close), n_words))
            mark(held.codes, close, codes, len(centers), self._bounds.upper, marks)
            settle(held.rows, close, centers.positions, centers.device_ranks, marks, labels, runners_up)

    def _in_doubt(self) -> Tensor:
        """One far move would spoil every row's lower bound, so the few farthest movers are scored in its place."""
        held, centers = self._held, self._centers
        moves = np.minimum((centers.travel - self._travel) * held.frame[1] * (1 + 2.0**-20), 1e30).astype(np.float32)
        by_move = np.argsort(-moves)
        # Each further tile of movers must shorten the longest move of the rest, or it is not worth scoring.
        longest = moves[by_move[: len(centers) // 4 + 1 : SLOTS]].tolist()
        tiles = next(tiles for tiles, move in enumerate(longest) if move <= 1.5 * longest[-1])
        doubts, exposed = loosen(self._bounds, to_device(moves, held.device), longest[0], longest[tiles])
        if tiles:
            movers, listed = to_device(by_move[: tiles * SLOTS], held.device), exposed.filled()
            codes = held.codes_for(centers.positions, movers)
            best_two(held.codes, listed, codes, len(movers), self._bounds, doubts, movers=movers)
            self.scored += len(listed) * len(movers)
        return doubts.filled()
