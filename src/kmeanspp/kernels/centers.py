"""Move centres, keeping count of how far each has travelled."""

import numpy as np

from kmeanspp.arrays import Array, Floats, Indices
from kmeanspp.kernels.compiler import inline, kernel
from kmeanspp.kernels.pointers import Pointer, at
from kmeanspp.kernels.rows import squared_length
from kmeanspp.kernels.simd import convert, lane_sum, load, mask_bits, splat, store

# The rows of a centres' ledger.
NORM, TRAVEL, MEAN_OF, LEDGER_SIZE = range(4)


@inline
def move_center(center: Pointer, total: Pointer, divisor: float, width: int, single: bool) -> tuple[float, float, bool]:
    """Set a centre to a sum over a divisor. Returns its squared shift and squared length, and whether it changed."""
    shifts = norms = splat(0.0, 8)
    moved, column = 0, 0
    while column + 8 <= width:
        new, old = load(total, column, 8) / divisor, load(center, column, 8)
        if single:
            new = convert(convert(new, np.float32), np.float64)
        store(center, column, new)
        shifts, norms, moved = shifts + (new - old) * (new - old), norms + new * new, moved | mask_bits(new != old)
        column += 8
    shift, norm = lane_sum(shifts), lane_sum(norms)
    for _ in range(7):
        if column == width:
            break
        value = np.float64(np.float32(total[column] / divisor)) if single else total[column] / divisor
        gap, center[column] = value - center[column], value
        shift, norm, moved = shift + gap * gap, norm + value * value, moved | (gap != 0)
        column += 1
    return shift, norm, moved != 0


@kernel
def move_centers(
    centers: Floats,
    ledger: Floats,
    which: Indices,
    sums: Floats,
    tallies: Floats,
    masses: Floats,
    single: bool,
    spherical: bool,
    start: int,
    stop: int,
) -> float:
    """Move centre `which[i]` to `sums[i]` over its weight or length, and return the total squared shift.

    A tally starts with a weight and a stamp. A centre stays if it has no weight, or is already the mean of that stamp.
    Without tallies, every weight is 1.
    Unless `masses` is empty, each centre first joins its sum with that mass, which then becomes the new total.
    """
    width, total_shift = centers.shape[1], 0.0
    for position in range(start, stop):
        index = which[position]
        divisor, stamp = (tallies[position, 0], tallies[position, 1]) if tallies.size else (1.0, np.nan)
        center, total = at(centers, index * width), at(sums, position * width)
        if divisor <= 0 or stamp == ledger[MEAN_OF, index]:
            continue
        ledger[MEAN_OF, index] = stamp
        if masses.size:
            mass = masses[index]
            for column in range(width):
                total[column] += mass * center[column]
            divisor += mass
        if spherical:
            divisor = np.sqrt(squared_length(total, width))
        if masses.size:
            masses[index] = divisor
        if divisor == 0:
            continue
        shift, norm, moved = move_center(center, total, divisor, width, single)
        if moved:
            ledger[NORM, index], total_shift = norm, total_shift + shift
            # Rounded up, so that the difference of two readings is never less than the way between them.
            ledger[TRAVEL, index] = (ledger[TRAVEL, index] + np.sqrt(shift) + 1e-160) * (1 + 2.0**-50)
    return total_shift


@kernel
def squared_lengths(centers: Array, out: Floats, start: int, stop: int) -> None:
    for index in range(start, stop):
        out[index] = squared_length(at(centers, index * centers.shape[1]), centers.shape[1])
