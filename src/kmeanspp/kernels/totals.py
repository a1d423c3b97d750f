"""Sums and costs by cluster. Each cluster adds its rows in row order, however the work is divided."""

import numpy as np

from kmeanspp.arrays import Floats, Indices, Labels
from kmeanspp.kernels.assign import WORD
from kmeanspp.kernels.compiler import kernel
from kmeanspp.kernels.pointers import append_bits, at, stack
from kmeanspp.kernels.rows import Rows, add_row, factor_of, fetch, source_of, squared_distance
from kmeanspp.kernels.simd import load, mask_bits

# The columns of a tally. Mass is the total magnitude of the terms in a cluster's sums.
WEIGHT, STAMP, MASS, PEAK_WEIGHT, PEAK_MASS, TALLY_SIZE = range(6)
_STRETCH = 512
_RESIDUE = 2.0**10  # Sums that have been this many times heavier than they are now may hold a residue.


@kernel
def accumulate(
    rows: Rows,
    weights: Floats,
    labels: Labels,
    counted: Labels,
    sums: Floats,
    tallies: Floats,
    stamp: float,
    start: int,
    stop: int,
) -> bool:
    """For a range of clusters, take out the rows `counted` there and add those now labelled so.

    Returns whether any of them lost its precision. Such a cluster's stamp is -1, and it must be summed afresh.
    """
    listed, width = stack(_STRETCH, np.int64), sums.shape[1]
    for first in range(0, labels.size, _STRETCH):
        count = 0
        for row in range(first, min(first + _STRETCH, labels.size), WORD):
            new, old = load(labels, row, WORD), load(counted, row, WORD)
            ours = mask_bits(new < stop) & ~mask_bits(new < start) | mask_bits(old < stop) & ~mask_bits(old < start)
            count = append_bits(listed, count, mask_bits(new != old) & ours, row)
        for position in range(count):
            fetch(rows, source_of(rows.subset, listed[position]))
        for position in range(count):
            row = listed[position]
            cluster, sign = np.int64(at(counted, 0)[row]), -1.0
            for _ in range(2):
                if start <= cluster < stop:
                    tally, weight = at(tallies, cluster * TALLY_SIZE), sign * factor_of(weights, row)
                    tally[MASS] += sign * add_row(rows, source_of(rows.subset, row), weight, at(sums, cluster * width))
                    tally[WEIGHT] += weight
                    tally[PEAK_WEIGHT] = tally[WEIGHT] if tally[WEIGHT] > tally[PEAK_WEIGHT] else tally[PEAK_WEIGHT]
                    tally[PEAK_MASS] = tally[MASS] if tally[MASS] > tally[PEAK_MASS] else tally[PEAK_MASS]
                    tally[STAMP] = stamp
                cluster, sign = np.int64(at(labels, 0)[row]), 1.0
    spoilt = False
    for cluster in range(start, stop):
        tally = at(tallies, cluster * TALLY_SIZE)
        if tally[PEAK_WEIGHT] > _RESIDUE * tally[WEIGHT] or tally[PEAK_MASS] > _RESIDUE * tally[MASS]:
            tally[STAMP], spoilt = -1.0, True
    return spoilt


@kernel
def measure_rows(
    rows: Rows, labels: Labels, centers: Floats, norms: Floats, out: Floats, start: int, stop: int
) -> None:
    """Each row's squared distance to the centre that its label names, or to centre 0 if there are no labels."""
    width, costs = centers.shape[1], at(out, 0)
    for row in range(start, stop):
        if row + 8 < stop:
            fetch(rows, source_of(rows.subset, row + 8))
        center = np.int64(at(labels, 0)[row]) if labels.size else 0
        costs[row] = squared_distance(
            rows, source_of(rows.subset, row), at(centers, center * width), at(norms, 0)[center]
        )


@kernel
def total_by_cluster(labels: Labels, values: Floats, weights: Floats, totals: Floats, largest_at: Indices) -> None:
    """Add up weighted values by label, and find each cluster's first row of largest value. `largest_at` starts at -1."""
    clusters, amounts, sums, leaders = at(labels, 0), at(values, 0), at(totals, 0), at(largest_at, 0)
    for row in range(values.size):
        cluster = clusters[row]
        sums[cluster] += amounts[row] * factor_of(weights, row)
        if leaders[cluster] < 0 or amounts[row] > amounts[leaders[cluster]]:
            leaders[cluster] = row
