"""Take dense rows into a screen's frame, (x - origin) * gauge, which keeps ordinary rows in float32's range."""

from typing import Any, NamedTuple

import numpy as np

from kmeanspp.arrays import Array, Floats
from kmeanspp.kernels.compiler import inline, specialised
from kmeanspp.kernels.pointers import Pointer, at, widen
from kmeanspp.kernels.rows import DenseRows, eight_elements, element, factor_of
from kmeanspp.kernels.simd import (
    Lanes,
    convert,
    dot_pairs,
    fma,
    lane_numbers,
    lane_sum,
    load,
    maximum,
    minimum,
    reinterpret,
    select,
    splat,
    store,
)

LIMIT = 1e15  # Coordinates past this are clamped, which only shortens distances.


class Frame(NamedTuple):
    origin: Floats
    gauge: float
    single_origin: Array  # The same in float32, if the stored rows can be taken into the frame in that. Or empty.


@inline
def stage(rows: DenseRows, source: int, frame: Frame, out: Pointer) -> Lanes:
    """Write a row in the frame. Returns lanes that add up to its squared length, if it has eight columns or more."""
    values, factor, width = rows.values, factor_of(rows.factors, source), rows.values.shape[1]
    squares, single = convert(splat(0.0, 8), out), values.itemsize < 8 and frame.single_origin.size > 0
    if width < 8:
        for column in range(width):
            value = (element(values, source, column) * factor - at(frame.origin, 0)[column]) * frame.gauge
            value = value if value < LIMIT else LIMIT
            out[column] = value if value > -LIMIT else -LIMIT
        return squares
    for done in range(0, width, 8):
        column = min(done, width - 8)  # The last vector overlaps the one before it.
        exact = eight_elements(values, source, column)
        if single:
            lanes = (convert(exact, out) - convert(load(frame.single_origin, column, 8), out)) * frame.gauge
        else:
            lanes = convert((exact * factor - load(frame.origin, column, 8)) * frame.gauge, out)
        lanes = maximum(minimum(lanes, LIMIT), -LIMIT)
        store(out, column, lanes)
        if column < done:
            lanes = select(lane_numbers(8) < done - column, lanes * 0, lanes)
        squares = fma(lanes, lanes, squares)
    return squares


def stage_bytes(values: Array, source: int, frame: Frame, out: Pointer) -> Any:
    """Write a row of bytes less the origin, as int16, and return its squared length. For other rows, return -1."""


def _stage_bytes(values: Array, source: int, frame: Frame, out: Pointer) -> int:
    width, squares = frame.single_origin.size, splat(np.int32(0), 4)
    if not 0 < width < 2**15:  # Any more squares could overflow.
        return -1
    for done in range(0, width, 8):
        column = min(done, width - 8)
        origin = convert(load(frame.single_origin, column, 8), np.int16)
        lanes = convert(eight_elements(values, source, column), np.int16) - origin
        store(out, column, lanes)
        if column < done:
            lanes = select(lane_numbers(8) < done - column, lanes * 0, lanes)
        squares = squares + dot_pairs(reinterpret(lanes, np.int32), reinterpret(lanes, np.int32))
    return widen(lane_sum(squares))


def _not_bytes(values: Array, source: int, frame: Frame, out: Pointer) -> int:
    return -1


specialised(stage_bytes, lambda values, *_: _stage_bytes if getattr(values.dtype, "bitwidth", 0) == 8 else _not_bytes)
