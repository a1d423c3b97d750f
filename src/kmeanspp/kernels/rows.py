"""Dense and sparse rows, and the float64 arithmetic on them that defines every result.

Both kinds carry `factors`, one for each stored row (1 / length, for the cosine metric), and `subset`, which picks the
stored rows in use. Either may be empty. `source` is a stored row's number.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from kmeanspp.arrays import Array, Floats, Indices
from kmeanspp.kernels.compiler import dispatched, inline, kernel, specialised
from kmeanspp.kernels.pointers import Pointer, at, prefetch, prefetch_run, retyped
from kmeanspp.kernels.simd import Lanes, convert, lane_sum, load, maximum, reinterpret, splat, store, with_lane

LOOKAHEAD = 6  # How many rows ahead of their use scattered rows are fetched.
# Numba has no float16, so such rows arrive as records.
HALF = np.dtype([("bits", np.uint16)])


def element(values: Array, source: int, column: int) -> Any:
    """One value of a matrix, as float64."""


def eight_elements(values: Array, source: int, column: int) -> Lanes:
    """Eight consecutive values of a row, as float64."""


def _plain_element(values: Array, source: int, column: int) -> Any:
    return np.float64(values[np.uintp(source), np.uintp(column)])


def _half_element(values: Array, source: int, column: int) -> Any:
    bits = np.int64(values[np.uintp(source), np.uintp(column)].bits)
    moved = (bits & 0x8000) << 16 | (bits & 0x7FFF) << 13
    value = np.float64(reinterpret(np.int32(moved), np.float32)) * 2.0**112
    return value if bits & 0x7C00 != 0x7C00 else np.nan if bits & 0x3FF else np.inf


def _eight_adjacent(values: Array, source: int, column: int) -> Lanes:
    return convert(load(values, source * values.shape[1] + column, 8), np.float64)


def _eight_scattered(values: Array, source: int, column: int) -> Lanes:
    lanes = splat(0.0, 8)
    for lane in range(8):
        lanes = with_lane(lanes, lane, element(values, source, column + lane))
    return lanes


def _is_half(values: Any) -> bool:
    return isinstance(values.dtype, types.Record)


specialised(element, lambda values, *_: _half_element if _is_half(values) else _plain_element)
specialised(
    eight_elements,
    lambda values, *_: _eight_adjacent if values.layout == "C" and not _is_half(values) else _eight_scattered,
)


class DenseRows(NamedTuple):
    values: Array
    factors: Floats
    subset: Indices

    def scaled_distance(self, source: int, scale: float, center: Pointer, center_norm: float) -> float:
        # Unfused, and summed in NumPy's order, so that ties fall as they do in ((x - c) ** 2).sum().
        values, factor = self.values, factor_of(self.factors, source) * scale
        width = values.shape[1]
        total, column = 0.0, 0
        if width >= 8:
            sums = splat(0.0, 8)
            while column + 8 <= width:
                gaps = eight_elements(values, source, column) * factor - convert(load(center, column, 8), np.float64)
                sums = sums + gaps * gaps
                column += 8
            total = lane_sum(sums)
        for _ in range(7):  # A constant bound keeps LLVM from building a vector loop for so few.
            if column == width:
                break
            gap = element(values, source, column) * factor - center[column]
            total += gap * gap
            column += 1
        return total

    def add_row(self, source: int, weight: float, sums: Pointer) -> float:
        values, factor = self.values, factor_of(self.factors, source)
        width = values.shape[1]
        mass, column = 0.0, 0
        if width >= 8:
            masses = splat(0.0, 8)
            while column + 8 <= width:
                terms = eight_elements(values, source, column)
                terms = terms * factor * weight if self.factors.size else terms * weight
                store(sums, column, load(sums, column, 8) + terms)
                masses = masses + maximum(terms, terms * -1.0)
                column += 8
            mass = lane_sum(masses)
        for _ in range(7):
            if column == width:
                break
            term = element(values, source, column) * factor * weight
            sums[column] += term
            mass += abs(term)
            column += 1
        return mass

    def fetch(self, source: int) -> None:
        size = self.values.strides[0]
        start = at(retyped(at(self.values, 0), np.uint8), source * size)
        prefetch_run(start, size)
        if size > 256:  # The processor takes over after this.
            prefetch_run(at(start, 256), size - 256)


class SparseRows(NamedTuple):
    """CSR with sorted columns and no duplicates."""

    values: Array
    factors: Floats
    subset: Indices
    columns: Array
    starts: Array
    width: int

    def scaled_distance(self, source: int, scale: float, center: Pointer, center_norm: float) -> float:
        values, columns, factor = at(self.values, 0), at(self.columns, 0), factor_of(self.factors, source) * scale
        start, stop = self.starts[source], self.starts[source + 1]
        total = covered = 0.0
        for entry in range(start, stop):
            coordinate = np.float64(center[columns[entry]])
            gap = values[entry] * factor - coordinate
            total += gap * gap
            covered += coordinate * coordinate
        rest = center_norm - covered
        if total + rest < center_norm * 2.0**-8:  # Cancellation would show: add up the other columns instead.
            rest, column = 0.0, 0
            for entry in range(start, stop + 1):
                end = columns[entry] if entry < stop else self.width
                rest += squared_length(at(center, column), end - column)
                column = end + 1
        return total + max(rest, 0.0)

    def add_row(self, source: int, weight: float, sums: Pointer) -> float:
        values, columns, factor = at(self.values, 0), at(self.columns, 0), factor_of(self.factors, source)
        mass = 0.0
        for entry in range(self.starts[source], self.starts[source + 1]):
            term = values[entry] * factor * weight
            total = sums[columns[entry]] + term
            # A column's last row must leave a true zero behind.
            sums[columns[entry]] = total if weight > 0 or abs(total) > abs(term) * 2.0**-44 else 0.0
            mass += abs(term)
        return mass

    def fetch(self, source: int) -> None:
        prefetch(at(self.columns, self.starts[source]))


Rows = DenseRows | SparseRows


@dispatched
def scaled_distance(rows: Rows, source: int, scale: float, center: Pointer, center_norm: float) -> Any:
    """The squared distance from a multiple of a row to a centre whose squared length is `center_norm`."""


@dispatched
def add_row(rows: Rows, source: int, weight: float, sums: Pointer) -> Any:
    """Add a multiple of a row to a dense vector, and return the total magnitude of the terms."""


@dispatched
def fetch(rows: Rows, source: int) -> None:
    """Start loading a row into the cache."""


@inline
def squared_distance(rows: Rows, source: int, center: Pointer, center_norm: float) -> Any:
    return scaled_distance(rows, source, 1.0, center, center_norm)


@inline
def factor_of(factors: Floats, position: int) -> float:
    """An entry of an array that is empty when every entry would be 1."""
    return float(at(factors, 0)[position]) if factors.size else 1.0


@inline
def source_of(subset: Indices, row: int) -> int:
    return int(at(subset, 0)[row]) if subset.size else row


@inline
def squared_length(vector: Pointer, size: int) -> float:
    sums = splat(0.0, 8)
    for start in range(0, size - 7, 8):
        lanes = convert(load(vector, start, 8), np.float64)
        sums = sums + lanes * lanes
    total: float = lane_sum(sums)
    for column in range(size - size % 8, size):
        total += np.float64(vector[column]) * vector[column]
    return total


@kernel
def unit_factors(rows: Rows, zeros: Floats, start: int, stop: int) -> None:
    """Fill `rows.factors` with 1 / length, or 0 for a row of zeros."""
    factors = rows.factors
    for source in range(start, stop):
        for boost in (1.0, 2.0**600):  # A tiny row's squares vanish unless it is scaled up first.
            factors[source] = boost
            squared = squared_distance(rows, source, at(zeros, 0), 0.0)
            if squared > 1e-280:
                break
        factors[source] = min(factors[source] / np.sqrt(squared), 1e308) if squared > 0 else 0.0


@kernel
def copy_rows(rows: Rows, sources: Indices, zeros: Floats) -> None:
    for position in range(sources.size):
        add_row(rows, sources[position], 1.0, at(zeros, position * zeros.shape[1]))
