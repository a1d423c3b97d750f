"""Label narrow rows by subtraction, eight rows at a time. With few centres that beats any screen or bound."""

import numpy as np

from kmeanspp.arrays import Array, Indices, Labels
from kmeanspp.kernels.compiler import kernel
from kmeanspp.kernels.pointers import at, count_bits, stack
from kmeanspp.kernels.rows import DenseRows, element, factor_of, source_of
from kmeanspp.kernels.simd import convert, load, mask_bits, maximum, minimum, select, splat, store

NARROW = 8  # Below this many columns, NumPy and `squared_distance` add the squares in order, as this does.
_BATCH = 64
_STAGED = _BATCH * NARROW


@kernel
def assign_narrow(
    rows: DenseRows, centers: Array, by_rank: Indices, labels: Labels, runners_up: Labels, start: int, stop: int
) -> int:
    """Label a range of rows, and return how many changed. `labels` and any `runners_up` are padded to whole vectors."""
    width, staged, changed = centers.shape[1], stack(_STAGED, np.float64), 0
    for first in range(start, stop, _BATCH):
        count = min(_BATCH, stop - first)
        for column in range(width):
            for row in range(count):
                source = source_of(rows.subset, first + row)
                staged[column * _BATCH + row] = element(rows.values, source, column) * factor_of(rows.factors, source)
            if count < _BATCH:  # NaN wins nothing, so the padding keeps label 0.
                for row in range(count, _BATCH):
                    staged[column * _BATCH + row] = np.nan
        for row in range(0, count, 8):
            least = next_least = splat(np.inf, 8)
            winner = runner_up = splat(np.int64(0), 8)
            for rank in range(by_rank.size):
                center, squared = at(by_rank, 0)[rank], splat(0.0, 8)
                for column in range(width):
                    gaps = load(staged, column * _BATCH + row, 8) - at(centers, center * width)[column]
                    squared = squared + gaps * gaps
                if runners_up.size:
                    loser = select(squared < least, winner, splat(center, 8))
                    runner_up = select(squared < next_least, loser, runner_up)
                    next_least = minimum(maximum(squared, least), next_least)
                winner, least = select(squared < least, splat(center, 8), winner), minimum(squared, least)
            changed += count_bits(mask_bits(convert(winner, np.int32) != load(labels, first + row, 8)))
            store(labels, first + row, convert(winner, np.int32))
            if runners_up.size:
                store(runners_up, first + row, convert(runner_up, np.int32))
    return changed
