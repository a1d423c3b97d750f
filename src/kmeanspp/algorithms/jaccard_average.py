"""The average rule: a set joins the cluster whose other members are nearest on average.

If all moved at once, two similar sets would trade places for ever. So each sweep takes the sets in a new random order,
and later ones see the moves of earlier ones. No cost is sure to fall under this rule, so the search also ends when the
number of moves has stopped falling.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from kmeanspp.algorithms.set_samples import Sampler
from kmeanspp.arrays import Indices, Labels
from kmeanspp.blocks.set_clusters import Members, SetClusters
from kmeanspp.blocks.sets import VISIT_TIME, SetBlock, new_tally
from kmeanspp.kernels.set_moves import LEAST_WEIGHT, TOTAL_WEIGHT, Sums, join_clusters, move_in_turn
from kmeanspp.monitor import Monitor
from kmeanspp.threads import over_ranges

_PATIENCE = 8  # Sweeps without a new low in the number of moves.
# Within these limits, running sums are several times quicker than batches.
_MOST_VISITS = 4000
_MOST_CLUSTERS = 512
_MOST_SUMS = 1 << 24
_BATCHES = 3
_BATCH_TOL = 1e-3  # Unlike running sums, a sweep in batches costs no less when few sets move.


def search_averages(
    block: SetBlock, seeds: Indices, max_iter: int, tol: float | None, random: np.random.Generator, monitor: Monitor
) -> tuple[Members, int]:
    """The members that stand for the clusters, and the number of sweeps."""
    n_clusters, labels = len(seeds), np.full(block.n_rows, -1, np.int32)
    running, everything = _suits_running_sums(block, n_clusters), Sampler.of(block.weights, random)
    searched = everything if running else everything.narrowed(seeds)
    rows = np.sort(searched.rows)
    labels[rows] = SetClusters.of(block, Members.lone(seeds)).nearest(block.sets, rows).labels
    if running:
        sweep = _one_by_one(block, labels, n_clusters)
    else:
        sweep = partial(_in_batches, block.without_unique_tokens(), searched, labels, n_clusters)
    if tol is None:
        tol = 0 if running else _BATCH_TOL
    fewest, fewest_at = block.n_rows, 0
    for n_iter in range(1, max_iter + 1):
        moves = sweep(random.permutation(rows))
        monitor.say(f"Iteration {n_iter}, {moves} moved.")
        monitor.advance("Moving items", n_iter, None)
        if moves < fewest:
            fewest, fewest_at = moves, n_iter
        if moves <= tol * len(rows) or n_iter - fewest_at >= _PATIENCE:
            break
    if searched is not everything:  # The rest join now.
        sweep(np.flatnonzero(labels < 0))
    return everything.members(labels, n_clusters), n_iter


def _suits_running_sums(block: SetBlock, n_clusters: int) -> bool:
    return bool(
        n_clusters <= min(_MOST_CLUSTERS, _MOST_SUMS // block.n_rows)
        and block.weights.min() / block.weights.sum() >= LEAST_WEIGHT / TOTAL_WEIGHT
        and block.visits.mean() <= _MOST_VISITS
    )


def _one_by_one(block: SetBlock, labels: Labels, n_clusters: int) -> Callable[[Indices], int]:
    """A sweep that compares with all the members, and returns how many of its rows moved."""
    weights = (block.weights * (TOTAL_WEIGHT / block.weights.sum())).astype(np.int64)
    similarities = np.zeros((block.n_rows, n_clusters), np.int64)
    sums = Sums(labels, weights, similarities, np.zeros(n_clusters, np.int64), np.zeros(n_clusters))
    state = sums, block.postings, block.sets, new_tally(block.n_rows)
    most_work = int(block.visits.sum()) * 2 * VISIT_TIME + similarities.size
    over_ranges(partial(join_clusters, *state), block.n_rows, most_work, threads=1)
    return lambda rows: sum(over_ranges(partial(move_in_turn, *state, rows), len(rows), most_work, threads=1))


def _in_batches(block: SetBlock, sampler: Sampler, labels: Labels, n_clusters: int, rows: Indices) -> int:
    """A sweep that compares with samples of the members, a batch of rows at a time, and returns how many moved."""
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
