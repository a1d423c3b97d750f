"""The average rule to first order: a set's similarity to a cluster as a sum over its tokens.

Jaccard's index of sets of sizes a and b is about 1 / (a + b - 1) for each token that they share. With the typical size
for a, a member adds the same mass to each of its tokens whoever asks, so moving it touches no other set.
"""

from typing import NamedTuple

from kmeanspp.arrays import Floats, Indices, Labels
from kmeanspp.kernels.compiler import inline, kernel
from kmeanspp.kernels.pointers import at, prefetch
from kmeanspp.kernels.sets import Sets
from kmeanspp.kernels.simd import load, store

LANES = 4


class Profiles(NamedTuple):
    """Each token's mass in each cluster. Weights and masses are whole numbers, so a move leaves no residue.

    A token has a slot for each cluster, in order, or if it is rarer than that, one for each set that holds it.
    """

    labels: Labels  # By set.
    weights: Floats  # By set.
    masses: Floats  # By set.
    cluster_weights: Floats
    reciprocals: Floats  # Of the clusters' weights.
    first_slots: Indices  # By token, and one more.
    slot_clusters: Labels
    slot_masses: Floats  # With `LANES` to spare.
    scores: Floats  # By cluster: scratch, zero between sets. With `LANES` to spare.


@inline
def _add(profiles: Profiles, sets: Sets, row: int, cluster: int, sign: float) -> None:
    clusters, masses = at(profiles.slot_clusters, 0), at(profiles.slot_masses, 0)
    for entry in range(sets.starts[row], sets.starts[row + 1]):
        bounds = at(profiles.first_slots, at(sets.tokens, 0)[entry])
        slot = bounds[0] + cluster
        if bounds[1] - bounds[0] < profiles.reciprocals.size:
            for other in range(bounds[0], bounds[1]):  # The cluster's own slot, or else a free one.
                if clusters[other] == cluster or masses[other] == 0:
                    slot = other
                if clusters[other] == cluster:
                    break
            clusters[slot] = cluster
        masses[slot] += sign * profiles.masses[row]
    profiles.cluster_weights[cluster] += sign * profiles.weights[row]
    profiles.reciprocals[cluster] = 1 / profiles.cluster_weights[cluster]


@inline
def _add_up_scores(profiles: Profiles, sets: Sets, row: int) -> None:
    scores, n_clusters = at(profiles.scores, 0), profiles.reciprocals.size
    for entry in range(sets.starts[row], sets.starts[row + 1]):
        bounds = at(profiles.first_slots, at(sets.tokens, 0)[entry])
        clusters, masses = at(profiles.slot_clusters, bounds[0]), at(profiles.slot_masses, bounds[0])
        if bounds[1] - bounds[0] == n_clusters:
            for first in range(0, n_clusters, LANES):
                store(scores, first, load(scores, first, LANES) + load(masses, first, LANES))
        else:
            for slot in range(bounds[1] - bounds[0]):
                scores[clusters[slot]] += masses[slot]


@inline
def _fetch(profiles: Profiles, sets: Sets, rows: Indices, position: int) -> None:
    """Sets come in random order, so each step towards their slots is started a turn before the next needs it."""
    last = rows.size - 1
    prefetch(at(sets.starts, rows[min(position + 3, last)]))
    prefetch(at(sets.tokens, sets.starts[rows[min(position + 2, last)]]))
    row = rows[min(position + 1, last)]
    for entry in range(sets.starts[row], sets.starts[row + 1]):
        bounds = at(profiles.first_slots, at(sets.tokens, 0)[entry])
        prefetch(at(profiles.slot_clusters, bounds[0]))
        for offset in range(0, 32, 8):
            prefetch(at(profiles.slot_masses, min(bounds[0] + offset, bounds[1])))


@kernel
def fill_profiles(profiles: Profiles, sets: Sets, start: int, stop: int) -> None:
    """Add the sets that have a label to profiles that do not count them yet."""
    for row in range(start, stop):
        if profiles.labels[row] >= 0:
            _add(profiles, sets, row, profiles.labels[row], 1.0)


@kernel
def move_by_estimate(profiles: Profiles, sets: Sets, rows: Indices, start: int, stop: int) -> int:
    """Move each set to the cluster whose other members seem most similar, unless it is alone. Return how many moved."""
    scores, moves = at(profiles.scores, 0), 0
    for position in range(start, stop):
        _fetch(profiles, sets, rows, position)
        row = rows[position]
        home = target = profiles.labels[row]
        if home >= 0 and profiles.cluster_weights[home] == profiles.weights[row]:
            continue
        _add_up_scores(profiles, sets, row)
        best = 0.0
        if home >= 0:
            others = scores[home] - profiles.masses[row] * (sets.starts[row + 1] - sets.starts[row])
            best, scores[home] = others / (profiles.cluster_weights[home] - profiles.weights[row]) * (1 + 1e-12), 0.0
        for cluster in range(profiles.reciprocals.size):
            mean, scores[cluster] = scores[cluster] * at(profiles.reciprocals, 0)[cluster], 0.0
            if mean > best:
                target, best = cluster, mean
        if target != home:
            if home >= 0:
                _add(profiles, sets, row, home, -1.0)
            _add(profiles, sets, row, target, 1.0)
            profiles.labels[row] = target
            moves += 1
    return moves
