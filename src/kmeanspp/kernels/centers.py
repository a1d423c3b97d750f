"""Move centres, keeping count of how far each has travelled."""

import numpy as np

from kmeanspp.arrays import Array, Floats, Indices
from kmeanspp.kernels.compiler import kernel
from kmeanspp.kernels.pointers import at
from kmeanspp.kernels.rows import squared_length
from kmeanspp.kernels.simd import convert, lane_sum, load, mask_bits, splat, store

# The rows of a centres' ledger.
NORM, TRAVEL, SHIFT, MEAN_OF, LEDGER_SIZE = range(5)


@kernel
def move_centers(
    centers: Floats,
    ledger: Floats,
    which: Indices,
    sums: Floats,
    tallies: Floats,
    single: bool,
    spherical: bool,
    start: int,
    stop: int,
) -> None:
    """Move centre `which[i]` to `sums[i]` over its weight or, if `spherical`, its length.

    A tally starts with a weight and a stamp. A centre stays if it has no weight, or is already the mean of that stamp.
    """
    width = centers.shape[1]
    for position in range(start, stop):
        index, divisor, stamp = which[position], tallies[position, 0], tallies[position, 1]
        center, total = at(centers, index * width), at(sums, position * width)
        ledger[SHIFT, index] = 0.0
        if divisor <= 0 or stamp == ledger[MEAN_OF, index]:
            continue
        ledger[MEAN_OF, index] = stamp
        if spherical:
            divisor = np.sqrt(squared_length(total, width))
            if divisor == 0:
                continue
        shifts = norms = splat(0.0, 8)
        moved = 0
        for column in range(0, width - 7, 8):
            new, old = load(total, column, 8) / divisor, load(center, column, 8)
            if single:
                new = convert(convert(new, np.float32), np.float64)
            store(center, column, new)
            shifts, norms, moved = shifts + (new - old) * (new - old), norms + new * new, moved | mask_bits(new != old)
        shift, norm = lane_sum(shifts), lane_sum(norms)
        for column in range(width - width % 8, width):
            value = np.float64(np.float32(total[column] / divisor)) if single else total[column] / divisor
            gap, center[column] = value - center[column], value
            shift, norm, moved = shift + gap * gap, norm + value * value, moved | (gap != 0)
        if moved:
            ledger[NORM, index], ledger[SHIFT, index] = norm, shift
            # Rounded up, so that the difference of two readings is never less than the way between them.
            ledger[TRAVEL, index] = (ledger[TRAVEL, index] + np.sqrt(shift) + 1e-160) * (1 + 2.0**-50)


@kernel
def squared_lengths(centers: Array, out: Floats, start: int, stop: int) -> None:
    for index in range(start, stop):
        out[index] = squared_length(at(centers, index * centers.shape[1]), centers.shape[1])
