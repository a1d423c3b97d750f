"""Fast approximate squared distances, each with a proven margin of error.

A screen holds rows as *codes*, and scores them against *panels* of 16 centres. It works in a `Frame`.

For a score s, a row's margins (a, b) and the screen's relative error r, the true distance D in the frame obeys

    sqrt(s - a) * (1 - r) - b  <=  D  <=  (sqrt(s + a) + b) / (1 - r)
"""

from typing import Any, NamedTuple

import numpy as np

from kmeanspp.arrays import Array, Floats, Labels
from kmeanspp.kernels.across import row_sums
from kmeanspp.kernels.compiler import SUMS_AT_ONCE, dispatched, inline, kernel
from kmeanspp.kernels.frames import LIMIT, Frame, stage, stage_bytes
from kmeanspp.kernels.pointers import Pointer, at, line_length, opaque, prefetch_run, retyped, stack
from kmeanspp.kernels.rows import DenseRows, Rows, SparseRows, factor_of, source_of
from kmeanspp.kernels.simd import (
    Lanes,
    convert,
    dot_pairs,
    fma,
    gather,
    lane_numbers,
    load,
    minimum,
    reinterpret,
    root,
    scatter,
    select,
    splat,
    store,
)

PANEL = 16
TILE_SCORES = SUMS_AT_ONCE * PANEL
CODE_LENGTH = 32000  # The length of an int16 code: its elements fit int16, and its dot products int32.
ZERO, INFINITY = np.float32(0), np.float32(np.inf)
_SHORT_CODE = 16  # Words, up to which a code is fetched once for all the panels.
_ROUNDER = np.float32(3 << 22)  # Adding this leaves the nearest integer in a float32's low bits.
_UNDERFLOW = np.float32(1e-30)


class Panels(NamedTuple):
    """Centres in slots, 16 slots to a panel, stored column by column. Spare slots score infinity."""

    values: Array
    scales: Array
    norms: Array
    center_in_slot: Labels  # -1 in a spare slot
    travel: Floats  # How far each centre had travelled when it was packed.
    center_moves: Array  # How far it went, in the frame, since the packing before that.
    panel_moves: Array


class FloatScreen(NamedTuple):
    """Subtracts in its codes' precision. Best for a few columns, and for groups of rows that lie very far apart."""

    codes: Array
    frame: Frame
    stored: bool

    def encode(self, rows: DenseRows, sources: Pointer, count: int, place: int) -> None:
        for row in range(count):
            stage(rows, sources[row], self.frame, at(self.codes, (place + row) * self.codes.shape[1]))

    def margins(self, places: Lanes) -> tuple[Lanes, Lanes]:
        norms, rounding = splat(ZERO, 8), 2.0**-22.9 if self.codes.itemsize == 4 else 2.0**-50
        for column in range(self.codes.shape[1]):
            values = convert(gather(at(self.codes, column), places * self.codes.shape[1]), np.float32)
            norms = fma(values, values, norms)
        # The row and the centre are each rounded.
        return splat(_UNDERFLOW, 8), select(norms < (LIMIT / 4) ** 2, root(norms) * rounding, splat(INFINITY, 8))

    def score(self, places: Pointer, count: int, panels: Panels, panel: int, out: Pointer) -> None:
        codes, width = at(self.codes, 0), self.codes.shape[1]
        for slot in range(0, PANEL, line_length(codes)):
            centers = at(panels.values, panel * width * PANEL + slot)
            for first in range(0, count, 4):
                a, b, c, d = places[first], places[first + 1], places[first + 2], places[first + 3]
                sum_a = sum_b = sum_c = sum_d = convert(splat(ZERO, codes), codes)
                column = 0
                while column < width:
                    lanes = load(centers, column * PANEL, codes)
                    gap_a, gap_b = lanes - codes[a * width + column], lanes - codes[b * width + column]
                    sum_a, sum_b, column = fma(gap_a, gap_a, sum_a), fma(gap_b, gap_b, sum_b), opaque(column + 1)
                    gap_c, gap_d = lanes - codes[c * width + column - 1], lanes - codes[d * width + column - 1]
                    sum_c, sum_d = fma(gap_c, gap_c, sum_c), fma(gap_d, gap_d, sum_d)
                store(out, first * PANEL + slot, convert(sum_a, out))
                store(out, (first + 1) * PANEL + slot, convert(sum_b, out))
                store(out, (first + 2) * PANEL + slot, convert(sum_c, out))
                store(out, (first + 3) * PANEL + slot, convert(sum_d, out))

    def measure(self, place: int) -> tuple[Any, Any]:
        return ZERO, ZERO


class IntegerScreen(NamedTuple):
    """Multiplies int16 codes, each row with a scale of its own: twice float32's products an instruction."""

    codes: Array  # int32, two columns in each
    frame: Frame
    stored: bool
    sizes: Array  # For each code: its scale, its squared length, and its margin b.
    staging: Array  # Eight rows in float32, padded with zeros to whole vectors.

    def encode(self, rows: DenseRows, sources: Pointer, count: int, place: int) -> None:
        if _encode_bytes(self, rows, sources, count, place):
            return
        words, stride = self.codes.shape[1], self.staging.shape[1]
        sums, norms = stack(64, np.float32), stack(64, np.int32)
        stretches, halves = stack(8, np.float32), stack(PANEL, np.float32)
        for first in range(0, count, 8):
            size = min(8, count - first)
            for row in range(size):
                staged = at(self.staging, row * stride)
                store(sums, 8 * row, stage(rows, sources[first + row], self.frame, staged))
            lengths = root(row_sums(sums) + _UNDERFLOW)
            store(stretches, 0, splat(np.float32(CODE_LENGTH), 8) / lengths)
            for row in range(size):
                staged, code = at(self.staging, row * stride), at(self.codes, (place + first + row) * words)
                errors, squares = splat(ZERO, PANEL), splat(np.int32(0), 8)
                for word in range(0, words, 8):
                    exact = load(staged, 2 * word, PANEL) * stretches[row]
                    shifted = exact + _ROUNDER
                    error = exact - (shifted - _ROUNDER)
                    pairs = reinterpret(convert(reinterpret(shifted, np.int32), np.int16), np.int32)
                    errors, squares = fma(error, error, errors), squares + dot_pairs(pairs, pairs)
                    if word + 8 <= words * (count - first - row):  # Any excess lands on rows yet to be written.
                        store(code, word, pairs)
                    else:
                        scatter(code, minimum(lane_numbers(8) + word, words - 1), pairs)
                store(halves, 0, errors)
                store(sums, 8 * row, load(halves, 0, 8) + load(halves, 8, 8))
                store(norms, 8 * row, squares)
            scales, sizes = lengths * (1 / CODE_LENGTH), at(self.sizes, 3 * (place + first))
            offsets = minimum(lane_numbers(8), size - 1) * 3
            scatter(sizes, offsets, scales)
            scatter(at(sizes, 1), offsets, convert(row_sums(norms), np.float32) * scales * scales)
            # With float32's rounding. A centre is no longer than the row plus their distance, so r takes the rest.
            margin = root(row_sums(sums)) * 1.01 + (0.02 + code_error(self.frame.origin.size))
            scatter(at(sizes, 2), offsets, margin * scales)

    def margins(self, places: Lanes) -> tuple[Lanes, Lanes]:
        if self.codes.shape[1] <= _SHORT_CODE:
            listed = stack(8, np.int64)
            store(listed, 0, places * self.codes.shape[1])
            for place in range(8):
                prefetch_run(at(self.codes, listed[place]), 4 * self.codes.shape[1])
        norms, errors = gather(at(self.sizes, 1), places * 3), gather(at(self.sizes, 2), places * 3)
        return norms * 2.0**-19 + _UNDERFLOW, select(norms < (LIMIT / 4) ** 2, errors, splat(INFINITY, 8))

    def score(self, places: Pointer, count: int, panels: Panels, panel: int, out: Pointer) -> None:
        codes, words, sizes = at(self.codes, 0), self.codes.shape[1], at(self.sizes, 0)
        centers = at(panels.values, panel * words * PANEL)
        scales, norms = at(panels.scales, panel * PANEL), at(panels.norms, panel * PANEL)
        dots = stack(TILE_SCORES, np.int32)  # LLVM unrolls the loops over a tile, and keeps these in registers.
        for first in range(0, count, SUMS_AT_ONCE):
            tile, after = at(places, first), first + SUMS_AT_ONCE
            for ahead in range(after, min(after + SUMS_AT_ONCE, count) if words > _SHORT_CODE else 0):
                prefetch_run(at(codes, places[ahead] * words), 4 * words)
            for row in range(SUMS_AT_ONCE):
                store(dots, row * PANEL, splat(np.int32(0), PANEL))
            for word in range(words):
                lanes = load(centers, word * PANEL, PANEL)
                for row in range(SUMS_AT_ONCE):
                    products = dot_pairs(lanes, codes[tile[row] * words + word])
                    store(dots, row * PANEL, load(dots, row * PANEL, PANEL) + products)
            for row in range(SUMS_AT_ONCE):
                scores = _dots_to_scores(load(dots, row * PANEL, PANEL), at(sizes, 3 * tile[row]), scales, norms)
                store(out, (first + row) * PANEL, scores)

    def measure(self, place: int) -> tuple[Any, Any]:
        return np.float32(-2) * self.sizes[place, 0], self.sizes[place, 1]


@inline
def _encode_bytes(screen: IntegerScreen, rows: DenseRows, sources: Pointer, count: int, place: int) -> bool:
    """Rows of bytes, less the origin, are their own exact codes. Returns whether these are such rows."""
    gauge, error = screen.frame.gauge, (code_error(rows.values.shape[1]) + 0.02) / CODE_LENGTH
    for row in range(count):
        code, sizes = at(screen.codes, (place + row) * screen.codes.shape[1]), at(screen.sizes, 3 * (place + row))
        norm = stage_bytes(rows.values, sources[row], screen.frame, retyped(code, np.int16))
        if norm < 0:
            return False
        sizes[0], sizes[1], sizes[2] = gauge, norm * gauge * gauge, np.sqrt(norm) * gauge * error
    return True


@inline
def code_error(n_features: int) -> Any:
    """The farthest that an int16 code lies from its row, in units of its scale."""
    return np.sqrt(n_features) * 0.5 + 0.02


@inline
def _dots_to_scores(dots: Lanes, sizes: Pointer, scales: Pointer, norms: Pointer) -> Lanes:
    return fma(convert(dots, np.float32) * load(scales, 0, PANEL), sizes[0], load(norms, 0, PANEL) + sizes[1])


class SparseScreen(NamedTuple):
    """Multiplies the stored entries in float32. Its origin is zero, and its gauge keeps every row below LIMIT."""

    codes: Array
    frame: Frame
    stored: bool
    norms: Array
    columns: Array
    starts: Array

    def encode(self, rows: SparseRows, sources: Pointer, count: int, place: int) -> None:
        for row in range(count):
            source = sources[row]
            factor, norm = factor_of(rows.factors, source) * self.frame.gauge, 0.0
            for entry in range(self.starts[source], self.starts[source + 1]):
                value = rows.values[entry] * factor
                self.codes[entry] = -2 * value
                norm += value * value
            self.norms[source] = norm

    def margins(self, places: Lanes) -> tuple[Lanes, Lanes]:
        entries = gather(at(self.starts, 1), places) - gather(at(self.starts, 0), places)
        rounding, norms = convert(entries + 16, np.float32) * 2.0**-22, gather(at(self.norms, 0), places)
        return norms * rounding + _UNDERFLOW, root(norms) * rounding

    def score(self, places: Pointer, count: int, panels: Panels, panel: int, out: Pointer) -> None:
        codes, columns, starts = at(self.codes, 0), at(self.columns, 0), at(self.starts, 0)
        centers = at(panels.values, panel * self.frame.origin.size * PANEL)
        for position in range(count):
            place = places[position]
            even = odd = splat(ZERO, PANEL)  # Two sums hide the latency of the additions.
            for entry in range(starts[place], starts[place + 1]):
                even, odd = odd, fma(load(centers, columns[entry] * PANEL, PANEL), codes[entry], even)
            store(out, position * PANEL, even + odd + (load(panels.norms, panel * PANEL, PANEL) + self.norms[place]))


Screen = FloatScreen | IntegerScreen | SparseScreen


@dispatched
def encode(screen: Screen, rows: Rows, sources: Pointer, count: int, place: int) -> None:
    """Write the codes of stored rows at consecutive places in the screen."""


@dispatched
def margins(screen: Screen, places: Lanes) -> Any:
    """The margins (a, b) of eight codes."""


@dispatched
def score(screen: Screen, places: Pointer, count: int, panels: Panels, panel: int, out: Pointer) -> None:
    """Score codes against one panel, into 16 values each. `places` and `out` run on to a multiple of eight."""


@dispatched
def measure(screen: FloatScreen | IntegerScreen, place: int) -> Any:
    """The scale and norm that a panel keeps beside a centre's code."""


@inline
def prepare(
    screen: Screen, rows: Rows, first: int, listed: Pointer, count: int, places: Pointer, a: Pointer, b: Pointer
) -> None:
    """Make rows `first + listed` ready to score. Writes their codes' places and margins, padded with the last."""
    for position in range(count):
        places[position] = source_of(rows.subset, first + listed[position])
    if not screen.stored:
        encode(screen, rows, places, count, 0)
        for position in range(count):
            places[position] = position
    store(places, count, splat(places[count - 1], 8))
    for position in range(0, count, 8):
        margin_a, margin_b = margins(screen, load(places, position, 8))
        store(a, position, margin_a)
        store(b, position, margin_b)


@inline
def score_ceiling(distance: Any, a: Any, b: Any, grow: Any) -> Any:
    """The highest score of a centre within `distance`. `grow` is 1 / (1 - r)."""
    reach = (distance + b) * grow
    return reach * reach + a


@kernel
def encode_rows(screen: Screen, rows: Rows, start: int, stop: int) -> None:
    sources = stack(8, np.int64)
    for first in range(start, stop, 8):
        for row in range(8):
            sources[row] = first + row
        encode(screen, rows, sources, min(8, stop - first), first)
