"""Write centres into a screen's panels."""

import numpy as np

from kmeanspp.arrays import Floats, Indices
from kmeanspp.kernels.compiler import kernel
from kmeanspp.kernels.pointers import at, stack
from kmeanspp.kernels.rows import DenseRows
from kmeanspp.kernels.screens import PANEL, FloatScreen, IntegerScreen, Panels, SparseScreen, encode, measure


@kernel
def pack(
    screen: FloatScreen | IntegerScreen, centers: DenseRows, travel: Floats, panels: Panels, start: int, stop: int
) -> None:
    """Bring a range of panels up to date with the centres that have moved, and note how far they went."""
    words, codes = screen.codes.shape[1], at(screen.codes, 0)
    movers, lanes = stack(PANEL, np.int64), stack(PANEL, np.int64)
    for panel in range(start, stop):
        count, farthest = 0, 0.0
        for lane in range(PANEL):
            center = np.int64(panels.center_in_slot[panel * PANEL + lane])
            if center < 0:
                break
            move = travel[center] - panels.travel[center]
            if move:
                move = min(move * screen.frame.gauge * (1 + 2.0**-20) + 1e-30, 1e30)
                movers[count], lanes[count], count = center, lane, count + 1
            panels.center_moves[center], panels.travel[center] = move, travel[center]
            farthest = max(farthest, move)
        panels.panel_moves[panel] = farthest
        encode(screen, centers, movers, count, 0)
        for place in range(count):
            slot = panel * PANEL + lanes[place]
            panels.scales[slot], panels.norms[slot] = measure(screen, place)
        out = at(panels.values, panel * words * PANEL)
        for first in range(0, words, 256):  # Each stretch of the panel stays in the cache for all its lanes.
            for place in range(count):
                lane = lanes[place]
                for word in range(first, min(first + 256, words)):
                    out[word * PANEL + lane] = codes[place * words + word]


@kernel
def pack_sparse_rows(screen: SparseScreen, sources: Indices, panels: Panels) -> None:
    """Write stored rows, as centres, into panels of zeros."""
    for slot in range(sources.size):
        source = sources[slot]
        panels.norms[slot] = screen.norms[source]
        for entry in range(screen.starts[source], screen.starts[source + 1]):
            panels.values[slot // PANEL, screen.columns[entry], slot % PANEL] = -0.5 * screen.codes[entry]
