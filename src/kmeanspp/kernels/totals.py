"""Sums and costs by cluster.

Rows are added in order within fixed segments, and the segments are merged in order, however the work is divided.
"""

from typing import NamedTuple

import numpy as np

from kmeanspp.arrays import Floats, Indices, Labels
from kmeanspp.kernels.compiler import kernel
from kmeanspp.kernels.pointers import WORD, append_bits, at, stack
from kmeanspp.kernels.rows import LOOKAHEAD, Rows, add_row, factor_of, fetch, source_of, squared_distance
from kmeanspp.kernels.simd import load, mask_bits

# The columns of a tally. Mass is the total magnitude of the terms in a cluster's sums.
WEIGHT, STAMP, MASS, PEAK_WEIGHT, PEAK_MASS, TALLY_SIZE = range(6)
_LIST = 512
_RESIDUE = 2.0**10  # Sums that have been this many times heavier than they are now may hold a residue.


class Sums(NamedTuple):
    counted: Labels  # The cluster whose sums hold each row, or -1. Padded with zeros to whole words.
    segment_rows: int
    parts: Floats  # segments x clusters x columns
    part_tallies: Floats
    merged: Floats  # With one segment, this is that segment.
    tallies: Floats


@kernel
def accumulate(
    rows: Rows,
    weights: Floats,
    labels: Labels,
    state: Sums,
    stamp: float,
    first_cluster: int,
    stop_cluster: int,
    first_segment: int,
    stop_segment: int,
) -> None:
    """Take rows out of the sums where they were `counted`, and add them where they are labelled.

    `counted` is brought up to date only if the range of clusters is all of them.
    """
    counted, segment_rows, sums, tallies = state.counted, state.segment_rows, state.parts, state.part_tallies
    listed, (_, n_clusters, width) = stack(_LIST, np.int64), sums.shape
    everyone = stop_cluster - first_cluster == n_clusters
    for segment in range(first_segment, stop_segment):
        next_row, stop = segment * segment_rows, min((segment + 1) * segment_rows, labels.size)
        while next_row < stop:
            count = 0
            while next_row < stop and count <= _LIST - WORD:
                new, old = load(labels, next_row, WORD), load(counted, next_row, WORD)
                moved = mask_bits(new != old)
                if moved and not everyone:
                    arrived = mask_bits(new < stop_cluster) & ~mask_bits(new < first_cluster)
                    moved &= arrived | mask_bits(old < stop_cluster) & ~mask_bits(old < first_cluster)
                count = append_bits(listed, count, moved, next_row)
                next_row += WORD
            for position in range(count):
                fetch(rows, source_of(rows.subset, listed[min(position + LOOKAHEAD, count - 1)]))
                row = listed[position]
                source, weight = source_of(rows.subset, row), factor_of(weights, row)
                cluster, sign = np.int64(at(counted, 0)[row]), -1.0
                for _ in range(2):
                    if first_cluster <= cluster < stop_cluster:
                        place = segment * n_clusters + cluster
                        tally = at(tallies, place * TALLY_SIZE)
                        mass = tally[MASS] + sign * add_row(rows, source, sign * weight, at(sums, place * width))
                        total = tally[WEIGHT] + sign * weight
                        tally[WEIGHT], tally[STAMP], tally[MASS] = total, stamp, mass
                        tally[PEAK_WEIGHT] = total if total > tally[PEAK_WEIGHT] else tally[PEAK_WEIGHT]
                        tally[PEAK_MASS] = mass if mass > tally[PEAK_MASS] else tally[PEAK_MASS]
                    cluster, sign = np.int64(at(labels, 0)[row]), 1.0
                if everyone:
                    at(counted, 0)[row] = at(labels, 0)[row]


@kernel
def merge_segments(state: Sums, stamp: float) -> bool:
    """Add up the segments of the clusters that changed.

    Returns whether any cluster lost its precision. Such a cluster's stamp is -1, and it must be summed afresh.
    """
    sums, tallies, merged_sums, merged = state.parts, state.part_tallies, state.merged, state.tallies
    (segments, n_clusters, width), spoilt = sums.shape, False
    for cluster in range(n_clusters):
        tally, total, latest = at(merged, cluster * TALLY_SIZE), at(merged_sums, cluster * width), 0.0
        for field in range(TALLY_SIZE):
            tally[field] = 0
        for segment in range(segments):
            part = at(tallies, (segment * n_clusters + cluster) * TALLY_SIZE)
            latest = part[STAMP] if part[STAMP] > latest else latest
            for field in range(TALLY_SIZE):
                tally[field] += part[field]
        tally[STAMP] = latest
        if tally[PEAK_WEIGHT] > _RESIDUE * tally[WEIGHT] or tally[PEAK_MASS] > _RESIDUE * tally[MASS]:
            tally[STAMP], spoilt = -1.0, True
        for segment in range(segments if segments > 1 and latest == stamp else 0):
            part = at(sums, (segment * n_clusters + cluster) * width)
            for column in range(width):
                total[column] = part[column] + (total[column] if segment else 0.0)
    return spoilt


@kernel
def measure_rows(
    rows: Rows,
    labels: Labels,
    centers: Floats,
    norms: Floats,
    squares: Floats,
    weights: Floats,
    totals: Floats,
    segment_rows: int,
    start: int,
    stop: int,
) -> None:
    """Measure each row's squared distance to the centre that its label names, or to centre 0 if there are no labels.

    They go into `squares`, unless it is empty, and are added by weight into `totals`, a row for each segment.
    """
    n_clusters, width = centers.shape
    for first in range(start, stop, segment_rows):
        sums = at(totals, first // segment_rows * n_clusters)
        for row in range(first, min(first + segment_rows, stop)):
            if rows.subset.size:
                fetch(rows, source_of(rows.subset, min(row + LOOKAHEAD, stop - 1)))
            center = np.int64(at(labels, 0)[row]) if labels.size else 0
            position, norm = at(centers, center * width), at(norms, 0)[center]
            squared = squared_distance(rows, source_of(rows.subset, row), position, norm)
            sums[center] += squared * factor_of(weights, row)
            if squares.size:
                at(squares, 0)[row] = squared


@kernel
def add_amounts(labels: Labels, amounts: Floats, totals: Floats) -> None:
    for row in range(labels.size):
        at(totals, 0)[at(labels, 0)[row]] += factor_of(amounts, row)


@kernel
def find_largest(labels: Labels, values: Floats, largest: Floats, rows: Indices) -> None:
    for row in range(values.size):
        if values[row] > largest[labels[row]]:
            largest[labels[row]], rows[labels[row]] = values[row], row


@kernel
def group_rows(labels: Labels, starts: Indices, members: Indices) -> None:
    """Sort rows by label. `starts` comes in as zeros, two longer than the clusters, and leaves as their offsets."""
    for row in range(labels.size):
        starts[labels[row] + 2] += 1
    for cluster in range(2, starts.size):
        starts[cluster] += starts[cluster - 1]
    for row in range(labels.size):
        members[starts[labels[row] + 1]] = row
        starts[labels[row] + 1] += 1
