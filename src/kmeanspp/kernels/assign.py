"""Label rows with their nearest centre, skipping what bounds rule out and settling close calls exactly.

Each row keeps an upper bound for its own centre and, for each group of neighbouring centres, a lower bound for the
others (Ding et al. 2015, Yinyang k-means). The bounds pick out a chunk of rows in doubt, and list the rows that each
group might win. The screen then scores each list in full vectors.

Bounds are kept as roots of scores, with the row's margins folded into the upper one. A *key* is a score whose lowest
bits are replaced by the centre's slot, so that one integer minimum finds both.
"""

from typing import Any, NamedTuple

import numpy as np

from kmeanspp.arrays import Array, Floats, Labels
from kmeanspp.kernels.across import lowest_two
from kmeanspp.kernels.compiler import inline, kernel
from kmeanspp.kernels.frames import LIMIT
from kmeanspp.kernels.pointers import WORD, Pointer, append_bits, at, count_bits, stack, trailing_zeros, widen
from kmeanspp.kernels.rows import Rows, fetch, source_of, squared_distance
from kmeanspp.kernels.screens import INFINITY, PANEL, TILE_SCORES, Panels, Screen, prepare, score, score_ceiling
from kmeanspp.kernels.simd import (
    Lanes,
    fma,
    gather,
    lane_numbers,
    load,
    mask_bits,
    maximum,
    minimum,
    reinterpret,
    root,
    scatter,
    select,
    splat,
    store,
)

MOST_GROUPS = 96
MOST_ACTIVE = 1024
_WORDS = 64  # A chunk spans at most this many words of rows.
_CHUNK, _MASKS, _ACTIVE = _WORDS * WORD, _WORDS * MOST_GROUPS, MOST_ACTIVE + 2 * WORD
_BATCH = 64
_BATCH_KEYS = _BATCH * PANEL
_NO_KEY = np.int32(0x7FFF_FFFF)
_UP, _DOWN = np.float32(1 + 2.0**-21), np.float32(1 - 2.0**-21)  # Bounds round outwards.
_FAR = np.float32(1e19)


class Targets(NamedTuple):
    """The centres, and how they are grouped."""

    values: Floats
    norms: Floats
    ranks: Labels  # A tie goes to the lowest rank.
    group_of_center: Labels
    group_panels: int
    slot_mask: int
    grow: float  # 1 / (1 - r), where r also covers the bits that a key loses.


class Bounds(NamedTuple):
    """Arrays by row, padded to whole words. A padding row's upper bound is minus infinity."""

    labels: Labels
    upper: Array
    lower: Array  # words x groups x WORD
    runners_up: Labels  # Filled for the rows that are scored, unless it is empty.


@inline
def _loosen(bounds: Bounds, first: int, center_moves: Pointer, group_moves: Pointer, grow: Any, masks: Pointer) -> int:
    """Widen a word's bounds by the centres' moves. Mark the rows that each group might win, and return all marked."""
    groups = bounds.lower.shape[1]
    labels, lower, moves = at(bounds.labels, first), at(bounds.lower, first * groups), stack(WORD, np.float32)
    for row in range(WORD):
        moves[row] = center_moves[labels[row]]
    upper = fma(load(moves, 0, WORD), grow, load(bounds.upper, first, WORD)) * _UP
    store(bounds.upper, first, upper)
    marked = 0
    for group in range(groups):
        floors = load(lower, group * WORD, WORD)
        if group_moves[group] > 0:
            floors = (floors - group_moves[group]) * _DOWN
            store(lower, group * WORD, floors)
        masks[group * _WORDS] = bits = mask_bits(floors <= upper)
        marked |= bits
    return marked


@inline
def _lower_at(row: Any, group: Any, groups: int) -> Any:
    return ((row >> 6) * groups + group) * WORD + (row & 63)


@inline
def _root_of(keys: Lanes, slot_mask: int) -> Lanes:
    return root(minimum(maximum(reinterpret(keys & ~slot_mask, np.float32), 0), _FAR * _FAR))


@inline
def _score_group(
    screen: Screen, places: Pointer, count: int, panels: Panels, group: int, targets: Targets, pairs: Pointer
) -> int:
    """Leave in `pairs`, for each row, eight keys and eight higher ones, which include the group's lowest two."""
    scores, kept = stack(_BATCH_KEYS, np.float32), ~targets.slot_mask
    first_panel = group * targets.group_panels
    stop_panel = min(first_panel + targets.group_panels, panels.panel_moves.size)
    for panel in range(first_panel, stop_panel):
        score(screen, places, count, panels, panel, scores)
        slots = lane_numbers(8) + panel * PANEL
        for row in range(count):
            left = reinterpret(load(scores, row * PANEL, 8), np.int32) & kept | slots
            right = reinterpret(load(scores, row * PANEL + 8, 8), np.int32) & kept | slots + 8
            low, high = minimum(left, right), maximum(left, right)
            if panel > first_panel:
                old = load(pairs, row * PANEL, 8)
                high = minimum(minimum(high, load(pairs, row * PANEL + 8, 8)), maximum(low, old))
                low = minimum(low, old)
            store(pairs, row * PANEL, low)
            store(pairs, row * PANEL + 8, high)
    return count * (stop_panel - first_panel)


@inline
def _settle(
    rows: Rows, screen: Screen, panels: Panels, targets: Targets, bounds: Bounds, row: int, place: int, a: Any, b: Any
) -> int:
    """Label a row by measuring every centre within its upper bound, and return how many those were."""
    groups, width, reach = bounds.lower.shape[1], targets.values.shape[1], bounds.upper[row]
    lower, places, scores = at(bounds.lower, 0), stack(8, np.int64), stack(TILE_SCORES, np.float32)
    store(places, 0, splat(place, 8))
    source, winner, runner_up, least, next_least, measured = source_of(rows.subset, row), 0, 0, np.inf, np.inf, 0
    for group in range(groups):
        panel = group * targets.group_panels
        stop_panel = min(panel + targets.group_panels, panels.panel_moves.size)
        while panel < stop_panel and lower[_lower_at(row, group, groups)] <= reach:
            score(screen, places, 1, panels, panel, scores)
            close = mask_bits(load(scores, 0, PANEL) <= reach * reach * _UP)
            while close:
                center = widen(panels.center_in_slot[panel * PANEL + trailing_zeros(close)])
                close &= close - 1
                if center < 0:
                    break
                squared = squared_distance(rows, source, at(targets.values, center * width), targets.norms[center])
                measured += 1
                if squared < least or (squared == least and targets.ranks[center] < targets.ranks[winner]):
                    winner, least, center, squared = center, squared, winner, least
                if squared < next_least:
                    runner_up, next_least = center, squared
            panel += 1
    grow, gauge = np.float32(targets.grow), screen.frame.gauge
    bounds.upper[row] = root(score_ceiling(np.float32(np.sqrt(least) * gauge), a, b, grow)) * _UP
    floor = min(reach, root(score_ceiling(np.float32(np.sqrt(next_least) * gauge), a, b, grow)), _FAR) * _DOWN
    for group in range(groups):
        if lower[_lower_at(row, group, groups)] <= reach:
            lower[_lower_at(row, group, groups)] = floor
    bounds.labels[row] = winner
    if bounds.runners_up.size and measured > 1:
        bounds.runners_up[row] = runner_up
    return measured


@kernel
def assign(
    rows: Rows, screen: Screen, panels: Panels, targets: Targets, bounds: Bounds, enough: int, start: int, stop: int
) -> tuple[int, int, int]:
    """Update the labels and bounds of a range of rows, in chunks that end once `enough` rows are in doubt.

    Returns how many rows were scored against a panel, distances measured by subtraction, and labels perhaps changed.
    """
    groups, slot_mask, grow = bounds.lower.shape[1], targets.slot_mask, np.float32(targets.grow)
    center_in_slot, group_of_center = at(panels.center_in_slot, 0), at(targets.group_of_center, 0)
    masks, position_of, group_moves = stack(_MASKS, np.int64), stack(_CHUNK, np.int32), stack(MOST_GROUPS, np.float32)
    # By position among the chunk's rows in doubt.
    active, listed, places = stack(_ACTIVE, np.int32), stack(_ACTIVE, np.int32), stack(_ACTIVE, np.int64)
    best, second = stack(_ACTIVE, np.int32), stack(_ACTIVE, np.int32)
    a, b = stack(_ACTIVE, np.float32), stack(_ACTIVE, np.float32)
    # By position in a batch.
    batch_positions, batch_places = stack(_BATCH, np.int32), stack(_BATCH, np.int64)
    pairs = stack(_BATCH_KEYS, np.int32)

    for panel in range(panels.panel_moves.size):
        group, move = panel // targets.group_panels, panels.panel_moves[panel] * grow
        group_moves[group] = max(move, group_moves[group]) if panel % targets.group_panels else move
    scored = measured = changed = 0
    first = start
    while first < stop:
        labels, upper, lower = at(bounds.labels, first), at(bounds.upper, first), at(bounds.lower, first * groups)
        words = n_active = 0
        while words < _WORDS and n_active < enough and first + words * WORD < stop:
            marked = _loosen(
                bounds, first + words * WORD, at(panels.center_moves, 0), group_moves, grow, at(masks, words)
            )
            n_active = append_bits(active, n_active, marked, words * WORD)
            words += 1
        if n_active:
            store(active, n_active, splat(active[n_active - 1], 8))
            prepare(screen, rows, first, active, n_active, places, a, b)
        for position in range(0, n_active, 8):
            members = load(active, position, 8)
            scatter(position_of, members, lane_numbers(8) + position)
            store(listed, position, gather(group_of_center, gather(labels, members)) * _WORDS + (members >> 6))
            store(best, position, splat(_NO_KEY, 8))
            store(second, position, splat(_NO_KEY, 8))
        for position in range(n_active if groups > 1 else 0):
            masks[listed[position]] |= 1 << (active[position] & 63)  # A row's own centre competes too.

        for group in range(groups if n_active else 0):
            n_listed = 0
            for word in range(words):
                n_listed = append_bits(listed, n_listed, masks[group * _WORDS + word], word * WORD)
            store(listed, n_listed, splat(listed[max(n_listed - 1, 0)], 8))
            for skipped in range(0, n_listed, _BATCH):
                batch, count = at(listed, skipped), min(_BATCH, n_listed - skipped)
                for entry in range(0, count, 8):
                    positions = gather(position_of, load(batch, entry, 8))
                    store(batch_positions, entry, positions)
                    store(batch_places, entry, gather(places, positions))
                scored += _score_group(screen, batch_places, count, panels, group, targets, pairs)
                for entry in range(0, count, 8):
                    low, high = lowest_two(at(pairs, entry * PANEL))
                    positions = load(batch_positions, entry, 8)
                    old, next_old = gather(best, positions), gather(second, positions)
                    scatter(best, positions, minimum(old, low))
                    scatter(second, positions, minimum(minimum(next_old, high), maximum(old, low)))
                    scatter(lower, _lower_at(load(batch, entry, 8), group, groups), _root_of(low, slot_mask))

        n_close = 0
        for position in range(0, n_active, 8):
            real, members = lane_numbers(8) < n_active - position, load(active, position, 8)
            keys = select(real, load(best, position, 8), splat(best[n_active - 1], 8))
            margin_a, margin_b, nearest = load(a, position, 8), load(b, position, 8), _root_of(keys, slot_mask)
            distance = (root(fma(nearest, nearest, margin_a)) + margin_b) * grow
            distance = select(distance < LIMIT / 2, distance, splat(INFINITY, 8))  # The centre may have been clamped.
            reach = root(score_ceiling(distance, margin_a, margin_b, grow))
            floor, winners = _root_of(load(second, position, 8), slot_mask), gather(center_in_slot, keys & slot_mask)
            changed += count_bits(mask_bits(real & (winners != gather(labels, members))))
            n_close = append_bits(listed, n_close, mask_bits(real) & ~mask_bits(reach < floor), position)
            scatter(labels, members, winners)
            scatter(upper, members, reach)
            scatter(lower, _lower_at(members, gather(group_of_center, winners), groups), floor)
        for position in range(n_active if bounds.runners_up.size else 0):
            runner_up = center_in_slot[second[position] & slot_mask]
            bounds.runners_up[first + active[position]] = runner_up if runner_up >= 0 else labels[active[position]]
        for entry in range(n_close):
            position = listed[entry]
            fetch(rows, source_of(rows.subset, first + active[listed[min(entry + 2, n_close - 1)]]))
            row = first + active[position]
            measured += _settle(rows, screen, panels, targets, bounds, row, places[position], a[position], b[position])
        changed += n_close
        first += words * WORD
    return scored, measured, changed
