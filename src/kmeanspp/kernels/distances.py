"""Every row against every centre, in float64."""

from typing import Any

import numpy as np

from kmeanspp.arrays import Array, Floats, Labels
from kmeanspp.kernels.compiler import inline, kernel
from kmeanspp.kernels.pointers import Pointer, at
from kmeanspp.kernels.rows import DenseRows, Rows, SparseRows, element, factor_of, source_of, squared_distance
from kmeanspp.kernels.simd import fma, load, mask_bits, minimum, splat, store

LANES = 8
BATCH = 32


@kernel
def nearest_by_subtraction(
    rows: Rows, centers: Array, norms: Floats, ranks: Labels, labels: Labels, runners_up: Labels
) -> None:
    """Label so few rows that screening them would cost more than it saves."""
    for row in range(labels.size):
        winner, runner_up, least, next_least = 0, 0, np.inf, np.inf
        for center in range(len(centers)):
            position = at(centers, center * centers.shape[1])
            squared = squared_distance(rows, source_of(rows.subset, row), position, factor_of(norms, center))
            winner, least, runner_up, next_least = rank_among_two(
                center, squared, winner, least, runner_up, next_least, ranks
            )
        labels[row] = winner
        if runners_up.size:
            runners_up[row] = runner_up


@inline
def rank_among_two(
    center: int, squared: float, winner: int, least: float, runner_up: int, next_least: float, ranks: Labels
) -> tuple[int, float, int, float]:
    """Enter a centre into the nearest two so far. A tie goes to the lowest rank."""
    if squared < least or (squared == least and ranks[center] < ranks[winner]):
        return center, squared, winner, least
    return (winner, least, center, squared) if squared < next_least else (winner, least, runner_up, next_least)


@inline
def _finish(
    rows: Rows, source: int, centers: Floats, norms: Floats, squares: Pointer, doubt: Any, spherical: bool, out: Pointer
) -> None:
    """Turn a row's squared distances, each within `doubt`, into distances whose first minimum is the row's label."""
    count, width = centers.shape
    lows = splat(np.inf, LANES)
    for first in range(0, count, LANES):
        lows = minimum(lows, load(squares, first, LANES))
    store(squares, count + LANES, lows)
    least = np.inf
    for lane in range(LANES):
        least = min(least, squares[count + LANES + lane])
    bar, winner, least = least * (1 + 2.0**-30) + doubt, 0, np.inf
    for first in range(0, count, LANES):
        close = mask_bits(load(squares, first, LANES) <= bar)
        center = first
        while close:
            if close & 1:
                squares[center] = squared_distance(rows, source, at(centers, center * width), norms[center])
                if squares[center] < least:
                    winner, least = center, squares[center]
            close, center = close >> 1, center + 1
    for center in range(count):
        out[center] = squares[center] * 0.5 if spherical else np.sqrt(squares[center])
    for center in range(winner):
        if out[center] == out[winner]:  # Rounding made a tie of a near miss.
            out[center] = np.nextafter(out[center], out[center] + out[center])


@kernel
def dense_distances(
    rows: DenseRows,
    centers: Floats,
    norms: Floats,
    panels: Floats,
    staged: Floats,
    squares: Floats,
    spherical: bool,
    out: Array,
    start: int,
    stop: int,
) -> None:
    """`panels` holds the centres eight at a time, column by column, and infinity in the spare lanes."""
    width, stride = staged.shape[1], squares.shape[1]
    for first in range(start, stop, BATCH):
        count = min(BATCH, stop - first)
        for row in range(count):
            source, values = source_of(rows.subset, first + row), at(staged, row * width)
            factor = factor_of(rows.factors, source)
            for column in range(width):
                values[column] = element(rows.values, source, column) * factor
        for panel in range(len(panels)):
            for row in range(0, count, 4):
                values, target = at(staged, row * width), at(squares, row * stride + panel * LANES)
                sum_a = sum_b = sum_c = sum_d = splat(0.0, LANES)
                for column in range(width):
                    lanes = load(panels, (panel * width + column) * LANES, LANES)
                    gap_a, gap_b = lanes - values[column], lanes - values[width + column]
                    sum_a, sum_b = fma(gap_a, gap_a, sum_a), fma(gap_b, gap_b, sum_b)
                    gap_c, gap_d = lanes - values[2 * width + column], lanes - values[3 * width + column]
                    sum_c, sum_d = fma(gap_c, gap_c, sum_c), fma(gap_d, gap_d, sum_d)
                store(target, 0, sum_a)
                store(target, stride, sum_b)
                store(target, 2 * stride, sum_c)
                store(target, 3 * stride, sum_d)
        for row in range(count):
            source, target = source_of(rows.subset, first + row), at(out, (first + row) * out.shape[1])
            _finish(rows, source, centers, norms, at(squares, row * stride), 0.0, spherical, target)


@kernel
def sparse_distances(
    rows: SparseRows,
    centers: Floats,
    norms: Floats,
    by_column: Floats,
    squares: Floats,
    spherical: bool,
    out: Array,
    start: int,
    stop: int,
) -> None:
    """`by_column` is the centres transposed, and `squares` ends in infinities."""
    count, totals = len(centers), at(squares, 0)
    for row in range(start, stop):
        source = source_of(rows.subset, row)
        factor, norm = factor_of(rows.factors, source), 0.0
        for center in range(count):
            totals[center] = at(norms, 0)[center]
        for entry in range(rows.starts[source], rows.starts[source + 1]):
            value, coordinates = rows.values[entry] * factor, at(by_column, rows.columns[entry] * count)
            norm += value * value
            for center in range(count):
                totals[center] -= 2 * value * coordinates[center]
        for center in range(count):
            totals[center] += norm
        # Whatever is so small beside the row's length that cancellation could show is measured again.
        _finish(rows, source, centers, norms, totals, norm * 2.0**-12, spherical, at(out, row * count))
