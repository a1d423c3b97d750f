"""Label dense rows against few centres, with a row in each lane. That needs no codes and little bookkeeping.

Rows are read in place and subtracted in their own precision, and a close call is settled in float64. Each row keeps
one bound, its *slack*: how much nearer its own centre is than any other (after Hamerly 2010).
"""

from typing import Any, NamedTuple

import numpy as np

from kmeanspp.arrays import Array, Floats, Indices, Labels
from kmeanspp.kernels.centers import NORM, TRAVEL, move_centers
from kmeanspp.kernels.compiler import inline, kernel
from kmeanspp.kernels.lines import TILE, score_lines, stage_lines
from kmeanspp.kernels.pointers import (
    WORD,
    Pointer,
    append_bits,
    at,
    count_bits,
    line_length,
    retyped,
    stack,
    trailing_zeros,
    widen,
)
from kmeanspp.kernels.rows import DenseRows, fetch, source_of, squared_distance
from kmeanspp.kernels.simd import (
    bits_of,
    convert,
    gather,
    lane_numbers,
    load,
    mask_bits,
    maximum,
    minimum,
    reinterpret,
    root,
    scatter,
    splat,
    store,
)
from kmeanspp.kernels.totals import WEIGHT, Sums, accumulate, merge_segments

MOST_CENTERS, MOST_COLUMNS, MOST_VALUES = 256, 1024, 16384
_STAGED, _SCORES, _CHUNK = 8 * MOST_COLUMNS, 16 * MOST_CENTERS, 1024
_LISTED = _CHUNK + WORD
_ORDINARY = 1e270  # A row whose squared distance is less holds no value to refuse.


class Slack(NamedTuple):
    """Arrays by row, padded to whole words, and what they refer to."""

    labels: Labels
    slack: Array  # Of the type that rows are scored in. If it is empty, every row is scored.
    travel: Floats  # How far each centre had travelled when the slack was last brought up to date.


@inline
def _least_two(staged: Pointer, centers: Pointer, count: int, width: int, mask: int, ceiling: float) -> Any:
    """Each staged row's two least squared distances, whose bits within `mask` are replaced by the centre's number."""
    scores, zero, lanes = stack(_SCORES, staged), convert(splat(0.0, staged), staged), line_length(staged)
    # No score is zero, since some programs make the processor ignore denormal numbers.
    score_lines(staged, centers, count, width, 1 / ceiling, scores)
    number = bits_of(zero)
    least = next_least = reinterpret(bits_of(zero + ceiling) & ~mask, staged)
    for center in range(count):
        keys = reinterpret(bits_of(load(scores, center * lanes, staged)) & ~mask | number, staged)
        # An overflow becomes NaN, which `maximum` replaces by the least, so that the row is a close call.
        least, next_least, number = minimum(keys, least), minimum(maximum(keys, least), next_least), number + 1
    return least, next_least


@kernel
def assign_lanes(
    rows: DenseRows,
    centers: Floats,
    ledger: Floats,
    ranks: Labels,
    state: Slack,
    runners_up: Labels,
    start: int,
    stop: int,
) -> tuple[int, int, int]:
    """Update the labels and slack of a range of rows, and fill in `runners_up` unless that is empty.

    Returns how many rows were scored, labels perhaps changed, and rows that may hold a value to refuse.
    """
    (count, width), slack, lanes = centers.shape, state.slack, line_length(state.slack)
    staged, rounded = retyped(stack(_STAGED, np.float64), slack), stack(MOST_VALUES, slack)
    drifts, margins, moves = stack(MOST_CENTERS, slack), stack(MOST_CENTERS, slack), stack(WORD, slack)
    listed, sources = stack(_LISTED, np.int32), stack(_LISTED, np.int64)
    unit, tiny, ceiling = (2.0**-23, 1e-18, 1e37) if lanes == 16 else (2.0**-52, 1e-134, _ORDINARY)
    mask = 1
    while mask < count - 1:
        mask += mask + 1
    error, inexact = (width + mask + 16) * unit, rows.factors.size > 0
    for place in range(count * width):
        rounded[place] = at(centers, 0)[place]
        inexact |= rounded[place] != at(centers, 0)[place]
    for place in range(count * width, (count + TILE - 1) // TILE * TILE * width):
        rounded[place] = 0
    farthest = next_farthest = 0.0
    for center in range(count):
        move = ledger[TRAVEL, center] - state.travel[center]
        farthest, next_farthest = max(move, farthest), max(min(move, farthest), next_farthest)
    for center in range(count):
        move = ledger[TRAVEL, center] - state.travel[center]
        drifts[center] = (move + (next_farthest if move == farthest else farthest)) * (1 + error) + tiny * unit
        # A rival is no longer than the winner plus both distances, so `error` covers the rest of its rounding.
        margins[center] = tiny + inexact * 2 * unit * (np.sqrt(ledger[NORM, center]) + (rows.factors.size > 0))

    scored = changed = odd = 0
    for first in range(start, stop, _CHUNK):
        labels, n_listed = at(state.labels, first), 0
        for word in range(0, min(_CHUNK, stop - first), WORD):
            doubtful = -1 if first + word + WORD <= stop else (1 << (stop - first - word)) - 1
            if slack.size:
                for row in range(WORD):
                    moves[row] = drifts[labels[word + row]]
                left = (load(slack, first + word, WORD) - load(moves, 0, WORD)) * (1 - 2 * unit)
                store(slack, first + word, left)
                doubtful &= mask_bits(left <= 0)
            if doubtful == -1:
                store(listed, n_listed, lane_numbers(WORD) + word)
                n_listed += WORD
            else:
                n_listed = append_bits(listed, n_listed, doubtful, word)
        store(listed, n_listed, splat(listed[max(n_listed - 1, 0)], 16))
        for position in range(n_listed + lanes if n_listed else 0):
            sources[position] = source_of(rows.subset, first + listed[position])
        scattered = width >= 8 or 2 * n_listed < _CHUNK
        for position in range(0, n_listed, lanes):
            for ahead in range(position + lanes, min(position + 2 * lanes, n_listed) if scattered else 0):
                fetch(rows, sources[ahead])
            stage_lines(rows, at(sources, position), staged)
            least, next_least = _least_two(staged, rounded, count, width, mask, ceiling)
            winners = convert(bits_of(least) & mask, np.int32)
            members, real = load(listed, position, staged), (1 << min(lanes, n_listed - position)) - 1
            gaps = root(next_least) * (1 - error) - root(least) * (1 + error) - gather(margins, winners)
            changed += count_bits(mask_bits(winners != gather(labels, members)) & real)
            scatter(labels, members, winners)
            if slack.size:
                scatter(at(slack, first), members, gaps)
            if runners_up.size:
                scatter(at(runners_up, first), members, convert(bits_of(next_least) & mask, np.int32))
            close = mask_bits(gaps <= 0) & real
            while close:
                entry = position + trailing_zeros(close)
                winner, runner_up, squared = _settle(rows, sources[entry], centers, ranks)
                labels[listed[entry]] = winner
                if runners_up.size:
                    runners_up[first + listed[entry]] = runner_up
                close, changed, odd = close & (close - 1), changed + 1, odd + (squared >= _ORDINARY)
        scored += n_listed
    return scored, changed, odd


@inline
def _settle(rows: DenseRows, source: int, centers: Floats, ranks: Labels) -> tuple[int, int, float]:
    """A row's nearest and next nearest centres, and its least squared distance, by measuring them all."""
    winner, runner_up, least, next_least = 0, 0, np.inf, np.inf
    for index in range(len(centers)):
        center, squared = index, squared_distance(rows, source, at(centers, index * centers.shape[1]), 0.0)
        if squared < least or (squared == least and ranks[center] < ranks[winner]):
            winner, least, center, squared = center, squared, winner, least
        if squared < next_least:
            runner_up, next_least = center, squared
    return winner, runner_up, least


@kernel
def iterate_lanes(
    rows: DenseRows,
    weights: Floats,
    centers: Floats,
    ledger: Floats,
    ranks: Labels,
    everyone: Indices,
    single: bool,
    spherical: bool,
    state: Slack,
    sums: Sums,
    n_rows: int,
    stamp: float,
    most: int,
    least_shift: float,
) -> tuple[int, float, bool]:
    """Take Lloyd's iterations without returning to Python, which on a small input takes longer than they do.

    Returns how many, the last shift, and whether the sums lost their precision. Each uses up one stamp.
    """
    start, count, segments = widen(0), len(centers), len(sums.parts)  # A literal 0 would compile each kernel again.
    for done in range(1, most + 1):
        shift = move_centers(
            centers, ledger, everyone, sums.merged, sums.tallies, state.travel[:0], single, spherical, start, count
        )
        assign_lanes(rows, centers, ledger, ranks, state, ranks[:0], start, n_rows)
        accumulate(rows, weights, state.labels, sums, stamp + done, start, count, start, segments)
        spoilt, emptied = merge_segments(sums, stamp + done), False
        for center in range(count):
            state.travel[center] = ledger[TRAVEL, center]
            emptied |= sums.tallies[center, WEIGHT] == 0
        if spoilt or emptied or shift <= least_shift:
            break
    return done, shift, spoilt
