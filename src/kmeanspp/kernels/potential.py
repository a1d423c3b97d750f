"""The loops of k-means++ seeding. `costs` holds each row's exact squared distance to its nearest seed."""

import numpy as np

from kmeanspp.arrays import Array, Floats, Indices
from kmeanspp.kernels.compiler import inline, kernel
from kmeanspp.kernels.pointers import WORD, Pointer, append_bits, at, prefetch, stack, trailing_zeros
from kmeanspp.kernels.rows import Rows, factor_of, fetch, source_of, squared_distance, squared_length
from kmeanspp.kernels.screens import PANEL, ZERO, Panels, Screen, prepare, score, score_ceiling
from kmeanspp.kernels.simd import (
    convert,
    fma,
    lane_numbers,
    lane_sum,
    load,
    mask_bits,
    maximum,
    minimum,
    reinterpret,
    root,
    splat,
    store,
)

STRETCH = 1024  # Rows whose costs are added up together.
BATCH = 128
_AHEAD = 16
_BATCH_PLACES, _BATCH_SCORES = BATCH + 8, BATCH * PANEL


@kernel
def draw_rows(costs: Floats, weights: Floats, uniforms: Floats, running: Floats, drawn: Indices) -> bool:
    """Draw rows in proportion to weight times cost, or return False if that is zero for all of them."""
    total, last, amounts = 0.0, 0, at(costs, 0)
    for stretch in range(running.size):
        start, stop = stretch * STRETCH, min((stretch + 1) * STRETCH, costs.size)
        sums, whole = splat(0.0, 8), stop - stop % 8
        for row in range(start, whole, 8):
            sums = sums + (load(costs, row, 8) * load(weights, row, 8) if weights.size else load(costs, row, 8))
        mass = lane_sum(sums)
        for row in range(whole, stop):
            mass += amounts[row] * factor_of(weights, row)
        total += mass
        running[stretch], last = total, stretch if mass > 0 else last
    for draw in range(uniforms.size if total > 0 else 0):
        target, low, high = uniforms[draw] * total, 0, last
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if running[middle] > target else (middle + 1, high)
        target -= running[low - 1] if low else 0.0
        for row in range(low * STRETCH, min((low + 1) * STRETCH, costs.size)):
            mass = amounts[row] * factor_of(weights, row)
            if mass > 0:
                drawn[draw] = row
                target -= mass
                if target < 0:
                    break
    return total > 0


@kernel
def screen_proposals(
    rows: Rows,
    screen: Screen,
    panels: Panels,
    grow: float,
    costs: Floats,
    weights: Floats,
    weight_scale: float,
    masks: Array,
    floors: Array,
    gains: Floats,
    start: int,
    stop: int,
) -> None:
    """Mark the rows that each proposal may capture, and add to `gains` a bound on what it saves there, in the frame.

    Unless `floors` is empty, it receives for each panel and row the least that the squared distances can be.
    """
    places, scores = stack(_BATCH_PLACES, np.int64), stack(_BATCH_SCORES, np.float32)
    a, b = stack(BATCH, np.float32), stack(BATCH, np.float32)
    bars, shares = stack(BATCH, np.float32), stack(BATCH, np.float32)
    in_order = stack(BATCH, np.int32)
    store(in_order, 0, lane_numbers(BATCH))
    for first in range(start, stop, BATCH):
        count = min(BATCH, stop - first)
        prepare(screen, rows, first, in_order, count, places, a, b)
        for row in range(count):
            bars[row] = at(costs, first)[row] * screen.frame.gauge * screen.frame.gauge
            shares[row] = factor_of(weights, first + row) * weight_scale + 1e-30
        for row in range(0, count, 8):
            store(bars, row, score_ceiling(root(load(bars, row, 8)), load(a, row, 8), load(b, row, 8), grow))
        for panel in range(panels.panel_moves.size):
            score(screen, places, count, panels, panel, scores)
            marks, even, odd = at(masks, panel * masks.shape[1] + first), splat(ZERO, PANEL), splat(ZERO, PANEL)
            for row in range(count):
                changes = load(scores, row * PANEL, PANEL) - bars[row]
                marks[row] = mask_bits(reinterpret(changes, np.int32) < 0)
                even, odd = odd, fma(minimum(changes, ZERO), shares[row], even)
            for row in range(count if floors.size else 0):
                least = root(maximum(load(scores, row * PANEL, PANEL) - a[row], ZERO)) * (1 / grow) - b[row]
                least = maximum(least, ZERO)
                store(floors, (panel * floors.shape[1] + first + row) * PANEL, least * least)
            store(gains, panel * PANEL, load(gains, panel * PANEL, PANEL) - convert(even + odd, np.float64))


@inline
def _marked(marks: Array, bit: int, first: int, stop: int, listed: Pointer) -> int:
    count = 0
    for row in range(first, min(first + STRETCH, stop), WORD):
        count = append_bits(listed, count, mask_bits(load(marks, row, WORD) & bit != 0), row)
    return count


@kernel
def review_proposal(
    marks: Array, bit: int, floors: Array, gauge: float, costs: Floats, weights: Floats, start: int, stop: int
) -> float:
    """Unmark the rows that later seeds have put out of a proposal's reach. Returns a bound on its gain."""
    listed, lane, bound = stack(STRETCH, np.int64), trailing_zeros(bit), 0.0
    for first in range(start, stop, STRETCH):
        for position in range(_marked(marks, bit, first, stop, listed)):
            row = listed[position]
            saving = at(costs, 0)[row] - at(floors, lane)[row * PANEL] / gauge / gauge
            bound += max(saving, 0.0) * factor_of(weights, row)
            at(marks, 0)[row] &= ~(bit * (saving < 0))
    return bound


@kernel
def try_proposal(
    rows: Rows,
    proposal: Floats,
    marks: Array,
    bit: int,
    costs: Floats,
    weights: Floats,
    lowered: Floats,
    gains: Floats,
    start: int,
    stop: int,
) -> int:
    """Find what a proposal saves in each stretch, and return how many rows were measured.

    Unless `lowered` is empty, each stretch of it receives the new costs of the marked rows, packed together.
    """
    listed, upcoming, center = stack(STRETCH, np.int64), stack(STRETCH, np.int64), at(proposal, 0)
    norm, measured, n_upcoming = squared_length(center, proposal.size), 0, 0
    for first in range(start - STRETCH, stop, STRETCH):
        # Late proposals mark few rows in a stretch, so those are fetched during the stretch before.
        listed, upcoming, count, gain = upcoming, listed, n_upcoming, 0.0
        n_upcoming = _marked(marks, bit, first + STRETCH, stop, upcoming)
        for position in range(min(n_upcoming, _AHEAD)):
            fetch(rows, source_of(rows.subset, upcoming[position]))
            prefetch(at(costs, upcoming[position]))
        for position in range(count):
            if position + _AHEAD < count:
                fetch(rows, source_of(rows.subset, listed[position + _AHEAD]))
                prefetch(at(costs, listed[position + _AHEAD]))
            row = listed[position]
            old, new = at(costs, 0)[row], squared_distance(rows, source_of(rows.subset, row), center, norm)
            new = new if new < old else old
            gain += (old - new) * factor_of(weights, row)
            if lowered.size:
                at(lowered, first)[position] = new
        if first >= start:
            gains[first // STRETCH] = gain
        measured += count
    return measured


@kernel
def accept_proposal(marks: Array, bit: int, lowered: Floats, costs: Floats, start: int, stop: int) -> None:
    listed = stack(STRETCH, np.int64)
    for first in range(start, stop, STRETCH):
        for position in range(_marked(marks, bit, first, stop, listed)):
            at(costs, 0)[listed[position]] = at(lowered, first)[position]
