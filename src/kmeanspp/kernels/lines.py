"""Squared distances by subtraction, with a row in each lane. A *line* is one column, and fills a cache line."""

import numpy as np

from kmeanspp.kernels.across import transpose
from kmeanspp.kernels.compiler import inline
from kmeanspp.kernels.pointers import Pointer, at, line_length, opaque, stack
from kmeanspp.kernels.rows import DenseRows, eight_elements, element
from kmeanspp.kernels.simd import convert, fma, gather, load, splat, store, with_lane

TILE = 4  # Centres that are scored together.


@inline
def stage_lines(rows: DenseRows, sources: Pointer, staged: Pointer) -> None:
    """Copy rows so that each column fills a cache line."""
    values, width, square, lanes = rows.values, rows.values.shape[1], stack(64, staged), line_length(staged)
    for first in range(0, lanes, 8):
        if width < 8:
            for column in range(width):
                eight = splat(0.0, 8)
                for lane in range(8):
                    eight = with_lane(eight, lane, element(values, sources[first + lane], column))
                store(staged, column * lanes + first, convert(eight, staged))
        else:
            for done in range(0, width, 8):
                column = min(done, width - 8)  # The last square overlaps the one before it.
                for lane in range(8):
                    store(square, 8 * lane, convert(eight_elements(values, sources[first + lane], column), staged))
                transpose(square, at(staged, column * lanes + first), lanes)
    if rows.factors.size:
        factors = gather(at(rows.factors, 0), load(sources, 0, staged))
        for column in range(width):
            line = convert(load(staged, column * lanes, staged), np.float64) * factors
            store(staged, column * lanes, convert(line, staged))


@inline
def score_lines(staged: Pointer, centers: Pointer, count: int, width: int, start: float, scores: Pointer) -> None:
    """Write a line for each centre: `start` plus its squared distances. Both arrays run on to whole tiles."""
    lanes = line_length(staged)
    for first in range(0, count, TILE):
        tile, out = at(centers, first * width), at(scores, first * lanes)
        a = b = c = d = convert(splat(start, staged), staged)
        column = 0
        while column < width:
            line = load(staged, column * lanes, staged)
            gap_a, gap_b = line - tile[column], line - tile[width + column]
            a, b, column = fma(gap_a, gap_a, a), fma(gap_b, gap_b, b), opaque(column + 1)
            gap_c, gap_d = line - tile[2 * width + column - 1], line - tile[3 * width + column - 1]
            c, d = fma(gap_c, gap_c, c), fma(gap_d, gap_d, d)
        store(out, 0, a)
        store(out, lanes, b)
        store(out, 2 * lanes, c)
        store(out, 3 * lanes, d)
