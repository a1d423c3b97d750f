"""Swapping medoids as FasterPAM does (Schubert and Rousseeuw 2021), but visiting only sets that share a token."""

from typing import NamedTuple

from kmeanspp.arrays import Floats, Indices, Labels
from kmeanspp.kernels.compiler import inline, kernel
from kmeanspp.kernels.pointers import at, widen
from kmeanspp.kernels.sets import Postings, Sets, Tally, find_overlaps, post, take_cost

_ROUNDING = 1e-10


class Medoids(NamedTuple):
    """The medoids, and each set's nearest two. Where fewer share a token with it, the label is -1 and the cost 1."""

    rows: Indices
    postings: Postings  # The holders are clusters.
    labels: Labels
    costs: Floats
    second_labels: Labels
    second_costs: Floats
    losses: Floats  # By cluster: the rise in cost if its medoid were dropped.


@kernel
def rank_medoids(medoids: Medoids, sets: Sets, only: int, tally: Tally, start: int, stop: int) -> None:
    """Find the nearest two medoids again, for the sets that have `only` as one of them."""
    for row in range(start, stop):
        if at(medoids.labels, 0)[row] != only and at(medoids.second_labels, 0)[row] != only:
            continue
        label, cost, second_label, second_cost = -1, 1.0, -1, 1.0
        for found in range(find_overlaps(medoids.postings, sets, row, tally)):
            cluster = tally.found[found]
            new = take_cost(tally, cluster, sets.sizes[row], sets.sizes[medoids.rows[cluster]])
            if new < cost:
                label, cost, second_label, second_cost = cluster, new, label, cost
            elif new < second_cost:
                second_label, second_cost = cluster, new
        medoids.labels[row], medoids.second_labels[row] = label, second_label
        medoids.costs[row], medoids.second_costs[row] = cost, second_cost


@kernel
def sum_losses(medoids: Medoids, weights: Floats) -> None:
    for cluster in range(medoids.losses.size):
        medoids.losses[cluster] = 0.0
    for row in range(weights.size):
        gap = at(medoids.second_costs, 0)[row] - at(medoids.costs, 0)[row]
        at(medoids.losses, 0)[max(at(medoids.labels, 0)[row], 0)] += gap * at(weights, 0)[row]


@inline
def _best_swap(
    medoids: Medoids, postings: Postings, sets: Sets, weights: Floats, candidate: int, tally: Tally, losses: Floats
) -> tuple[int, float]:
    """The cluster whose medoid the candidate had best replace, and the fall in cost, less a margin for rounding."""
    for cluster in range(losses.size):
        at(losses, 0)[cluster] = at(medoids.losses, 0)[cluster]
    size, gain = sets.sizes[candidate], 0.0
    for found in range(find_overlaps(postings, sets, candidate, tally)):
        row = at(tally.found, 0)[found]
        new, second = take_cost(tally, row, size, at(sets.sizes, 0)[row]), at(medoids.second_costs, 0)[row]
        cost, weight = at(medoids.costs, 0)[row], at(weights, 0)[row]
        gain += (cost - min(new, cost)) * weight
        at(losses, 0)[max(at(medoids.labels, 0)[row], 0)] -= (second - min(max(new, cost), second)) * weight
    best, least = 0, losses[0]
    for cluster in range(1, losses.size):
        if at(losses, 0)[cluster] < least:
            best, least = cluster, at(losses, 0)[cluster]
    return best, gain - least - _ROUNDING * (gain + medoids.losses[best])


@inline
def _withdraw(postings: Postings, sets: Sets, row: int, holder: int) -> None:
    for entry in range(sets.starts[row], sets.starts[row + 1]):
        token = sets.tokens[entry]
        postings.stops[token] -= 1
        for posting in range(postings.starts[token], postings.stops[token]):
            if postings.holders[posting] == holder:
                postings.holders[posting] = postings.holders[postings.stops[token]]


@kernel
def try_swaps(
    medoids: Medoids,
    postings: Postings,
    sets: Sets,
    weights: Floats,
    candidates: Indices,
    keep: bool,
    gains: Floats,
    losses: Floats,
    tally: Tally,
    start: int,
    stop: int,
) -> None:
    """Find what each candidate's best swap would gain. With `keep`, make each swap that gains, there and then."""
    for position in range(start, stop):
        candidate = candidates[position]
        cluster, gains[position] = _best_swap(medoids, postings, sets, weights, candidate, tally, losses)
        if not keep or gains[position] <= 0:
            continue
        _withdraw(medoids.postings, sets, medoids.rows[cluster], cluster)
        post(medoids.postings, sets, candidate, cluster)
        medoids.rows[cluster] = candidate
        for found in range(find_overlaps(postings, sets, candidate, tally)):
            row = tally.found[found]
            if take_cost(tally, row, sets.sizes[candidate], sets.sizes[row]) < medoids.second_costs[row]:
                medoids.second_labels[row] = cluster
        rank_medoids(medoids, sets, cluster, tally, widen(0), weights.size)
        sum_losses(medoids, weights)
