"""The average rule, one set at a time, from running sums of each set's similarity to each cluster.

Only a set that moves visits those that share a token with it. The sums are integers, so it leaves no residue behind.
"""

from typing import NamedTuple

import numpy as np

from kmeanspp.arrays import Array, Floats, Indices, Labels
from kmeanspp.kernels.compiler import inline, kernel
from kmeanspp.kernels.pointers import at
from kmeanspp.kernels.sets import Postings, Sets, Tally, find_overlaps, take_similarity

TOTAL_WEIGHT = 2.0**62
LEAST_WEIGHT = 2.0**32
_ROUNDING = 2 / LEAST_WEIGHT


class Sums(NamedTuple):
    labels: Labels
    weights: Array  # int64, by set: `LEAST_WEIGHT` or more, and about `TOTAL_WEIGHT` in all.
    similarities: Array  # int64, sets by clusters: the weighted sum over the members other than the set itself.
    cluster_weights: Array  # int64
    reciprocals: Floats  # Of the clusters' weights.


@inline
def _move(sums: Sums, postings: Postings, sets: Sets, tally: Tally, row: int, target: int) -> None:
    home, weight, size, n_clusters = sums.labels[row], sums.weights[row], sets.sizes[row], sums.reciprocals.size
    for found in range(find_overlaps(postings, sets, row, tally)):
        other = at(tally.found, 0)[found]
        term = np.int64(weight * take_similarity(tally, other, size, at(sets.sizes, 0)[other])) * (other != row)
        at(sums.similarities, other * n_clusters)[target] += term
        if home >= 0:
            at(sums.similarities, other * n_clusters)[home] -= term
    sums.labels[row] = target
    sums.cluster_weights[target] += weight
    sums.reciprocals[target] = 1 / sums.cluster_weights[target]
    if home >= 0:
        sums.cluster_weights[home] -= weight
        sums.reciprocals[home] = 1 / sums.cluster_weights[home]


@kernel
def join_clusters(sums: Sums, postings: Postings, sets: Sets, tally: Tally, start: int, stop: int) -> None:
    """Add the sets that have a label to sums that do not count them yet."""
    for row in range(start, stop):
        label = sums.labels[row]
        if label >= 0:
            sums.labels[row] = -1
            _move(sums, postings, sets, tally, row, label)


@kernel
def move_in_turn(sums: Sums, postings: Postings, sets: Sets, tally: Tally, rows: Indices, start: int, stop: int) -> int:
    """Move each set to the cluster whose other members are most similar, unless it is alone. Return how many moved."""
    moves, n_clusters = 0, sums.reciprocals.size
    for position in range(start, stop):
        row = rows[position]
        home, similarities = sums.labels[row], at(sums.similarities, row * n_clusters)
        target, best = home, 0.0
        if home >= 0:
            rest = sums.cluster_weights[home] - sums.weights[row]
            best = similarities[home] / rest + _ROUNDING if rest else np.inf
        for cluster in range(n_clusters):
            mean = similarities[cluster] * at(sums.reciprocals, 0)[cluster]
            if mean > best:
                target, best = cluster, mean
        if target != home:
            _move(sums, postings, sets, tally, row, target)
            moves += 1
    return moves
