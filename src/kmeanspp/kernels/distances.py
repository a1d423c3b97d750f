"""Every row against every centre, in float64."""

import numpy as np

from kmeanspp.arrays import Array, Floats, Labels
from kmeanspp.kernels.compiler import SUMS_AT_ONCE, inline, kernel
from kmeanspp.kernels.lines import score_lines, stage_lines
from kmeanspp.kernels.pointers import Pointer, at, stack, trailing_zeros
from kmeanspp.kernels.rows import (
    DenseRows,
    Rows,
    SparseRows,
    element,
    factor_of,
    source_of,
    squared_distance,
    squared_length,
)
from kmeanspp.kernels.simd import (
    convert,
    fma,
    lane_numbers,
    load,
    mask_bits,
    maximum,
    minimum,
    root,
    scatter,
    splat,
    store,
)

LANES = 8
BATCH = 32
NARROW = 64  # From this many columns, products repay their set-up.
_STAGED, _TILE = NARROW * LANES, SUMS_AT_ONCE * LANES


@kernel
def nearest_by_subtraction(rows: Rows, centers: Array, norms: Floats, labels: Labels) -> None:
    """Label so few rows that packing the centres for a screen would cost more than it saves."""
    for row in range(labels.size):
        least = np.inf
        for center in range(len(centers)):
            position = at(centers, center * centers.shape[1])
            squared = squared_distance(rows, source_of(rows.subset, row), position, factor_of(norms, center))
            if squared < least:
                least, labels[row] = squared, center


@inline
def _finish(
    rows: Rows,
    source: int,
    centers: Floats,
    norms: Floats,
    squares: Pointer,
    length: float,
    spherical: bool,
    out: Pointer,
) -> None:
    """Turn squares found from products into distances whose first minimum is the row's label.

    Those near the least are measured again, and so are those so small beside the row's squared `length` that
    cancellation could show.
    """
    count, width = centers.shape
    lows = splat(np.inf, LANES)
    for first in range(0, count, LANES):
        lows = minimum(lows, load(squares, first, LANES))
    store(squares, count + LANES, lows)
    least = np.inf
    for lane in range(LANES):
        least = min(least, squares[count + LANES + lane])
    bar, winner, least = least * (1 + 2.0**-30) + length * 2.0**-12, 0, np.inf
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
def narrow_distances(
    rows: DenseRows, centers: Floats, norms: Floats, lines: Floats, spherical: bool, out: Array, start: int, stop: int
) -> None:
    """`centers` runs on in memory to whole tiles. `lines` holds nine values for each centre, and 32 more."""
    (count, width), staged, sources = centers.shape, stack(_STAGED, np.float64), stack(LANES, np.int64)
    for first in range(start, stop, LANES):
        real = min(LANES, stop - first)
        for lane in range(LANES):
            sources[lane] = source_of(rows.subset, first + min(lane, real - 1))
        stage_lines(rows, sources, staged)
        score_lines(staged, at(centers, 0), count, width, 0.0, at(lines, 0))
        least = next_least = splat(np.inf, LANES)
        offsets = minimum(lane_numbers(LANES), real - 1) * count
        for center in range(count):
            squares = load(lines, center * LANES, LANES)
            least, next_least = minimum(squares, least), minimum(maximum(squares, least), next_least)
            scatter(
                at(out, first * count + center), offsets, convert(squares * 0.5 if spherical else root(squares), out)
            )
        close = mask_bits(next_least <= least * (1 + 2.0**-20) + 1e-74) & ((1 << real) - 1)
        while close:
            lane, own, close = trailing_zeros(close), at(lines, count * LANES), close & (close - 1)
            for center in range(count + LANES):
                own[center] = lines[center * LANES + lane] if center < count else np.inf
            _finish(rows, sources[lane], centers, norms, own, 0.0, spherical, at(out, (first + lane) * count))


@kernel
def wide_distances(
    rows: DenseRows,
    centers: Floats,
    norms: Floats,
    origin: Floats,
    panels: Floats,
    staged: Floats,
    squares: Floats,
    spherical: bool,
    out: Array,
    start: int,
    stop: int,
) -> None:
    """`panels` holds the centres less `origin`, eight at a time: their columns times -2, then their squared lengths."""
    width, stride, lengths = staged.shape[1], squares.shape[1], stack(BATCH, np.float64)
    sums = stack(_TILE, np.float64)
    for first in range(start, stop, BATCH):
        count = min(BATCH, stop - first)
        for row in range(count):
            source, values = source_of(rows.subset, first + row), at(staged, row * width)
            factor = factor_of(rows.factors, source)
            for column in range(width):
                values[column] = element(rows.values, source, column) * factor - at(origin, 0)[column]
        for row in range(count):
            lengths[row] = squared_length(at(staged, row * width), width)
        for panel in range(len(panels)):
            columns = at(panels, panel * (width + 1) * LANES)
            for tile in range(0, count, SUMS_AT_ONCE):
                for row in range(SUMS_AT_ONCE):
                    store(sums, row * LANES, load(columns, width * LANES, LANES))
                for column in range(width):
                    lanes = load(columns, column * LANES, LANES)
                    for row in range(SUMS_AT_ONCE):
                        value = at(staged, (tile + row) * width)[column]
                        store(sums, row * LANES, fma(lanes, value, load(sums, row * LANES, LANES)))
                for row in range(SUMS_AT_ONCE):
                    found = load(sums, row * LANES, LANES) + lengths[tile + row]
                    store(squares, (tile + row) * stride + panel * LANES, found)
        for row in range(count):
            source, target = source_of(rows.subset, first + row), at(out, (first + row) * out.shape[1])
            _finish(rows, source, centers, norms, at(squares, row * stride), lengths[row], spherical, target)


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
        _finish(rows, source, centers, norms, totals, norm, spherical, at(out, row * count))
