"""Label rows with their nearest centre, skipping what bounds rule out and settling close calls exactly.

Each row keeps an upper bound on the distance to its own centre and, for each group of neighbouring centres, a lower bound
on the distance to the others (Ding et al. 2015, Yinyang k-means). Rows are taken a chunk at a time: first the bounds list
the rows that each group might win, then the screen scores each list in full vectors.

A *key* is a score whose lowest bits are replaced by the centre's slot, so one integer minimum finds both.
"""

from typing import Any, NamedTuple

import numpy as np

from kmeanspp.arrays import Array, Floats, Labels
from kmeanspp.kernels.compiler import inline, kernel
from kmeanspp.kernels.pointers import Pointer, append_bits, at, stack, trailing_zeros
from kmeanspp.kernels.rows import Rows, source_of, squared_distance
from kmeanspp.kernels.screens import (
    INFINITY,
    PANEL,
    Panels,
    Screen,
    distance_ceiling,
    distance_floor,
    prepare,
    score,
    score_ceiling,
)
from kmeanspp.kernels.simd import (
    lane_numbers,
    load,
    lowest,
    mask_bits,
    maximum,
    minimum,
    reinterpret,
    select,
    splat,
    store,
)

WORD = 64  # Rows whose bounds are tested together, a bit each.
LONGEST_CHUNK = 1024
_BATCH = 64
_CHUNK_KEYS, _BATCH_KEYS = LONGEST_CHUNK * PANEL, _BATCH * PANEL
_NO_KEY = np.int32(0x7F80_0000 | 0x7F_FFFF)
_UP, _DOWN = np.float32(1 + 2.0**-22), np.float32(1 - 2.0**-22)  # Bounds round outwards.


class Targets(NamedTuple):
    """The centres, and where they sit in the panels."""

    values: Floats
    norms: Floats
    ranks: Labels  # A tie goes to the lowest rank.
    group_of_center: Labels
    group_panels: int
    slot_mask: int
    shrink: float


class Bounds(NamedTuple):
    """Distances in the screen's frame. The arrays are padded to whole chunks."""

    labels: Labels
    upper: Array
    lower: Array  # chunks x groups x rows


@inline
def _loosen(bounds: Bounds, panels: Panels, group_panels: int, first: int, count: int, active: Pointer) -> int:
    """Widen a chunk's bounds by the centres' moves, and list the rows whose label is now in doubt."""
    _, groups, chunk = bounds.lower.shape
    labels, upper, lower = at(bounds.labels, first), at(bounds.upper, first), at(bounds.lower, first * groups)
    moves, least = at(panels.center_moves, 0), stack(LONGEST_CHUNK, np.float32)
    for row in range(count):
        upper[row] = (upper[row] + moves[labels[row]]) * _UP
    for row in range(0, chunk, PANEL):
        store(least, row, splat(INFINITY, PANEL))
    for group in range(groups):
        move = np.float32(0)
        for panel in range(group * group_panels, min((group + 1) * group_panels, panels.panel_moves.size)):
            move = max(move, panels.panel_moves[panel])
        for row in range(0, chunk, PANEL):
            floors = load(lower, group * chunk + row, PANEL)
            if move > 0:
                floors = maximum(floors - move, 0) * _DOWN
                store(lower, group * chunk + row, floors)
            store(least, row, minimum(load(least, row, PANEL), floors))
    return _in_reach(least, upper, chunk, active)


@inline
def _in_reach(floors: Pointer, upper: Pointer, chunk: int, listed: Pointer) -> int:
    count = 0
    for row in range(0, chunk, WORD):
        count = append_bits(listed, count, mask_bits(load(floors, row, WORD) <= load(upper, row, WORD)), row)
    return count


@inline
def _score_of(key: Any, slot_mask: int) -> Any:
    return reinterpret(np.int32(key & ~slot_mask), np.float32)


@inline
def _settle(
    rows: Rows,
    row: int,
    targets: Targets,
    center_in_slot: Labels,
    firsts: Pointer,
    seconds: Pointer,
    bar: int,
    reach: Any,
    floors: Pointer,
    chunk: int,
) -> tuple[int, float, int, float, int]:
    """The nearest two among the centres with keys up to `bar`, by subtraction, and how many were measured."""
    source, width = source_of(rows.subset, row), targets.values.shape[1]
    winner, least, runner_up, next_least, measured = 0, np.inf, 0, np.inf, 0
    lanes = mask_bits(load(firsts, 0, PANEL) <= bar)
    while lanes:
        lane = trailing_zeros(lanes)
        lanes &= lanes - 1
        slot, stop = lane, center_in_slot.size  # A lane with two contenders may hide more.
        if seconds[lane] > bar:
            slot = firsts[lane] & targets.slot_mask
            stop = slot + 1
        while slot < stop:
            center = np.int64(center_in_slot[slot])
            slot += PANEL
            if center < 0 or floors[targets.group_of_center[center] * chunk] > reach:
                continue
            squared = squared_distance(rows, source, at(targets.values, center * width), targets.norms[center])
            measured += 1
            if squared < least or (squared == least and targets.ranks[center] < targets.ranks[winner]):
                winner, least, center, squared = center, squared, winner, least
            if squared < next_least:
                runner_up, next_least = center, squared
    return winner, least, runner_up, next_least, measured


@inline
def _list_rivals(
    center_in_slot: Pointer, slot_mask: int, firsts: Pointer, seconds: Pointer, own: int, out: Pointer, wanted: int
) -> None:
    """The lowest-scoring centres other than a row's own, which fills any places left over."""
    heads, tails, found = load(firsts, 0, PANEL), load(seconds, 0, PANEL), 0
    while found < wanted:
        key = lowest(heads)
        center = center_in_slot[key & slot_mask] if key != _NO_KEY else -1
        taken = heads == key
        heads, tails = select(taken, tails, heads), select(taken, splat(_NO_KEY, PANEL), tails)
        if center != own:
            out[found] = center if center >= 0 else own
            found += 1


@kernel
def assign(
    rows: Rows, screen: Screen, panels: Panels, targets: Targets, bounds: Bounds, rivals: Labels, start: int, stop: int
) -> tuple[int, int, int]:
    """Update the labels and bounds of a range of rows, and list the `rivals` of those that were scored.

    Returns how many rows were scored against a panel, distances measured by subtraction, and labels changed.
    """
    _, groups, chunk = bounds.lower.shape
    n_panels, slot_mask, shrink = panels.panel_moves.size, targets.slot_mask, np.float32(targets.shrink)
    active, listed, places = (
        stack(LONGEST_CHUNK, np.int32),
        stack(LONGEST_CHUNK, np.int32),
        stack(LONGEST_CHUNK, np.int64),
    )
    a, b = stack(LONGEST_CHUNK, np.float32), stack(LONGEST_CHUNK, np.float32)
    firsts, seconds = stack(_CHUNK_KEYS, np.int32), stack(_CHUNK_KEYS, np.int32)  # Each lane's two lowest keys.
    scores, group_keys = stack(_BATCH_KEYS, np.float32), stack(_BATCH_KEYS, np.int32)
    center_in_slot, group_of_center = at(panels.center_in_slot, 0), at(targets.group_of_center, 0)
    scored = measured = changed = 0
    for first in range(start, stop, chunk):
        labels, upper, lower = at(bounds.labels, first), at(bounds.upper, first), at(bounds.lower, first * groups)
        n_active = _loosen(bounds, panels, targets.group_panels, first, min(chunk, stop - first), active)
        if n_active == 0:
            continue
        for position in range(n_active):
            row = np.int64(active[position])
            places[row], a[row], b[row] = prepare(screen, rows, first + row, row)
            lower[group_of_center[labels[row]] * chunk + row] = 0  # Its own centre competes too.
            store(firsts, row * PANEL, splat(_NO_KEY, PANEL))
            store(seconds, row * PANEL, splat(_NO_KEY, PANEL))

        for group in range(groups):
            floors = at(lower, group * chunk)
            n_listed = _in_reach(floors, upper, chunk, listed)
            first_panel = group * targets.group_panels
            last_panel = min(first_panel + targets.group_panels, n_panels) - 1
            for skipped in range(0, n_listed, _BATCH):
                batch, count = at(listed, skipped), min(_BATCH, n_listed - skipped)
                for panel in range(first_panel, last_panel + 1):
                    score(screen, places, batch, count, panels, panel, scores)
                    scored += count
                    slots = lane_numbers(PANEL) + panel * PANEL
                    for position in range(count):
                        row = np.int64(batch[position])
                        keys = reinterpret(load(scores, position * PANEL, PANEL), np.int32) & ~slot_mask | slots
                        heads = load(firsts, row * PANEL, PANEL)
                        store(seconds, row * PANEL, minimum(load(seconds, row * PANEL, PANEL), maximum(heads, keys)))
                        store(firsts, row * PANEL, minimum(heads, keys))
                        if panel > first_panel:
                            keys = minimum(keys, load(group_keys, position * PANEL, PANEL))
                        if panel < last_panel:
                            store(group_keys, position * PANEL, keys)
                        else:
                            floors[row] = distance_floor(_score_of(lowest(keys), slot_mask), a[row], b[row], shrink)

        for position in range(n_active):
            row = np.int64(active[position])
            row_firsts, row_seconds = at(firsts, row * PANEL), at(seconds, row * PANEL)
            heads = load(row_firsts, 0, PANEL)
            best = lowest(heads)
            second = lowest(select(heads == best, load(row_seconds, 0, PANEL), heads))
            reach = distance_ceiling(_score_of(best, slot_mask), a[row], b[row], shrink)
            reach = reach if reach < upper[row] else upper[row]
            floor = distance_floor(_score_of(second, slot_mask), a[row], b[row], shrink)
            winner = np.int64(center_in_slot[best & slot_mask])
            if not floor > reach:
                bar = reinterpret(score_ceiling(reach, a[row], b[row], shrink), np.int32) | slot_mask
                winner, least, runner_up, next_least, count = _settle(
                    rows,
                    first + row,
                    targets,
                    panels.center_in_slot,
                    row_firsts,
                    row_seconds,
                    bar,
                    reach,
                    at(lower, row),
                    chunk,
                )
                measured += count
                floor = min(reach, np.float32(min(np.sqrt(next_least) * screen.gauge, 1e30))) * _DOWN
                reach = np.float32(np.sqrt(least) * screen.gauge + 1e-30) * _UP
                place = group_of_center[runner_up] * chunk + row
                lower[place] = max(lower[place], floor)
            changed += labels[row] != winner
            labels[row], upper[row] = winner, reach
            lower[group_of_center[winner] * chunk + row] = floor
            if rivals.size:
                wanted = rivals.shape[1]
                _list_rivals(
                    center_in_slot,
                    slot_mask,
                    row_firsts,
                    row_seconds,
                    winner,
                    at(rivals, (first + row) * wanted),
                    wanted,
                )
    return scored, measured, changed
