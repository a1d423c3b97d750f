"""The average rule: a set joins the cluster whose other members are nearest on average.

Quick sweeps by an estimate of that average do most of the moving, and exact sweeps finish. If all sets moved at once,
two similar ones would trade places for ever, so each sweep takes them in a new random order, and later ones see the
moves of earlier ones. No cost is sure to fall under this rule, so sweeps also end when the moves have stopped falling.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from kmeanspp.algorithms.set_samples import Sampler
from kmeanspp.arrays import Floats, Indices, Labels
from kmeanspp.blocks.set_clusters import Members, SetClusters
from kmeanspp.blocks.sets import SetBlock, offsets
from kmeanspp.kernels.set_estimates import LANES, Profiles, fill_profiles, move_by_estimate
from kmeanspp.monitor import Monitor
from kmeanspp.threads import over_ranges

Sweep = Callable[[Indices], int]  # Relabels some rows, and returns how many moved.

_PATIENCE = 8  # Sweeps without a new low in the number of moves.
_BATCHES = 3
_ESTIMATE_TOL, _EXACT_TOL = 1e-3, 1e-2
_CHEAP_VISITS = 10_000_000  # Up to this, an exact sweep takes milliseconds, so they go on until nothing moves.
_VISITS_TO_INDEX = 200  # What each token of each set costs a sweep, which indexes the members for every batch.
_TOTAL_WEIGHT = 2.0**48


def search_averages(
    block: SetBlock, seeds: Indices, max_iter: int, tol: float | None, random: np.random.Generator, monitor: Monitor
) -> tuple[Members, int]:
    """The members that stand for the clusters, and the number of sweeps."""
    n_clusters, labels = len(seeds), np.full(block.n_rows, -1, np.int32)
    everything = Sampler.of(block.weights, random)
    searched = everything.narrowed(seeds)
    rows, shared = np.sort(searched.rows), block.without_unique_tokens()
    labels[rows] = SetClusters.of(block, Members.lone(seeds)).nearest(block.sets, rows).labels

    def repeat(sweep: Sweep, tol: float, done: int, most: int) -> int:
        fewest, fewest_at = block.n_rows, done
        for n_iter in range(done + 1, most + 1):
            moves = sweep(random.permutation(rows))
            monitor.say(f"Iteration {n_iter}, {moves} moved.")
            monitor.advance("Moving items", n_iter, None)
            if moves < fewest:
                fewest, fewest_at = moves, n_iter
            if moves <= tol * len(rows) or n_iter - fewest_at >= _PATIENCE:
                return n_iter
        return most

    estimated = _by_estimate(shared, searched.weights_of(np.arange(block.n_rows)), labels, n_clusters)
    n_iter = repeat(estimated, max(tol or 0, _ESTIMATE_TOL), 0, max_iter * 3 // 4)
    estimated(np.flatnonzero(labels < 0))  # Those outside the search join now.
    if tol is None:
        work = block.visits.sum() + _VISITS_TO_INDEX * len(block.sets.tokens)
        tol = 0 if work <= _CHEAP_VISITS else _EXACT_TOL
    n_iter = repeat(partial(_in_batches, shared, everything, labels, n_clusters), tol, n_iter, max_iter)
    return everything.members(labels, n_clusters), n_iter


def _by_estimate(block: SetBlock, weights: Floats, labels: Labels, n_clusters: int) -> Sweep:
    """A sweep that takes one set at a time."""
    sets, weights = block.sets, np.ceil(weights * (_TOTAL_WEIGHT / weights.sum()))
    first_slots = offsets(np.minimum(block.frequencies, n_clusters))
    profiles = Profiles(
        labels=labels,
        weights=weights,
        masses=np.ceil(weights / (sets.sizes + sets.sizes.mean() - 1)),
        cluster_weights=np.zeros(n_clusters),
        reciprocals=np.zeros(n_clusters),
        first_slots=first_slots,
        slot_clusters=np.zeros(first_slots[-1], np.int32),
        slot_masses=np.zeros(first_slots[-1] + LANES),
        scores=np.zeros(n_clusters + LANES),
    )
    row_time = (1 + len(sets.tokens) / block.n_rows) * (20 + n_clusters)
    over_ranges(partial(fill_profiles, profiles, sets), block.n_rows, block.n_rows * row_time, threads=1)
    move = partial(move_by_estimate, profiles, sets)
    return lambda rows: sum(over_ranges(partial(move, rows), len(rows), len(rows) * row_time, threads=1))


def _in_batches(block: SetBlock, sampler: Sampler, labels: Labels, n_clusters: int, rows: Indices) -> int:
    """An exact sweep, which takes a batch of sets at a time, on all threads."""
    moves, clusters = 0, None
    for batch in map(np.sort, np.array_split(rows, _BATCHES)):
        if clusters is None:
            members = sampler.members(labels, n_clusters)
            clusters = SetClusters.of(block, members)
        if moved := _move(labels, batch, clusters.preferred(block.sets, batch, labels[batch]), members):
            moves, clusters = moves + moved, None
    return moves


def _move(labels: Labels, rows: Indices, preferred: Labels, members: Members) -> int:
    """Relabel the rows, except one in each cluster that all its members would leave, and return how many changed."""
    before = labels[rows]
    labels[rows] = preferred
    deserted = np.flatnonzero(~np.logical_or.reduceat(labels[members.rows] == members.labels, members.starts))
    labels[members.rows[members.starts[deserted]]] = deserted
    return int(np.count_nonzero(labels[rows] != before))
