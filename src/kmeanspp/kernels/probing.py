"""Guess which groups of centres are worth scoring a row against, from its distances to the groups' middles."""

import numpy as np

from kmeanspp.arrays import Labels
from kmeanspp.kernels.assign import MOST_GROUPS, Bounds
from kmeanspp.kernels.compiler import kernel
from kmeanspp.kernels.pointers import WORD, at, stack
from kmeanspp.kernels.rows import Rows
from kmeanspp.kernels.screens import INFINITY, PANEL, ZERO, Panels, Screen, prepare, score
from kmeanspp.kernels.simd import lane_numbers, load, minimum, select, splat, store

_PLACES, _SCORES, _BY_GROUP = WORD + 8, WORD * PANEL, WORD * MOST_GROUPS


@kernel
def open_nearest_groups(
    rows: Rows, screen: Screen, middles: Panels, leaders: Labels, bounds: Bounds, wanted: int, start: int, stop: int
) -> None:
    """Set bounds that rule out all but each row's `wanted` nearest groups, and label it with the leader of one."""
    places, scores, by_group = stack(_PLACES, np.int64), stack(_SCORES, np.float32), stack(_BY_GROUP, np.float32)
    a, b, in_order = stack(WORD, np.float32), stack(WORD, np.float32), stack(WORD, np.int32)
    store(in_order, 0, lane_numbers(WORD))
    groups, never = leaders.size, splat(INFINITY, PANEL)
    for first in range(start, stop, WORD):
        count, lower = min(WORD, stop - first), at(bounds.lower, first * groups)
        prepare(screen, rows, first, in_order, count, places, a, b)
        for group in range(groups):
            if group % PANEL == 0:
                score(screen, places, count, middles, group // PANEL, scores)
            for row in range(WORD):
                by_group[group * WORD + row] = scores[min(row, count - 1) * PANEL + group % PANEL]
        for row in range(0, WORD, PANEL):
            bar, labels = never * -1, splat(np.int32(0), PANEL)
            for _ in range(wanted):
                last, bar = bar, never
                for group in range(groups):
                    squares = load(by_group, group * WORD + row, PANEL)
                    bar = minimum(select(last < squares, squares, never), bar)
            for group in range(groups):
                shut = bar < load(by_group, group * WORD + row, PANEL)
                store(lower, group * WORD + row, select(shut, never, splat(ZERO, PANEL)))
                labels = select(shut, labels, splat(leaders[group], PANEL))
            store(bounds.labels, first + row, labels)
        for row in range(count):
            bounds.upper[first + row] = 1
