"""The average rule: a set joins the cluster whose other members are nearest on average.

If all moved at once, two similar sets would trade places for ever. So each sweep deals the sets into a few random
batches, and each batch sees the moves of those before it. No cost is sure to fall under this rule, so the search also
ends when the number of moves has stopped falling.
"""

import numpy as np

from kmeanspp.algorithms.set_samples import MOST_MEMBERS, Sampler
from kmeanspp.arrays import Indices, Labels
from kmeanspp.blocks.set_clusters import Members, SetClusters
from kmeanspp.blocks.sets import SetBlock
from kmeanspp.monitor import Monitor

_BATCHES = 4
_PATIENCE = 8  # Sweeps without a new low in the number of moves.
_FEWEST_SEARCHED = 50_000


def search_averages(
    block: SetBlock, seeds: Indices, max_iter: int, tol: float, random: np.random.Generator, monitor: Monitor
) -> tuple[Members, int]:
    """The members that stand for the clusters, and the number of sweeps."""
    block, n_clusters = block.overlapping, len(seeds)
    labels = np.full(block.n_rows, -1, np.int32)
    labels[seeds] = np.arange(n_clusters)
    searched = everything = Sampler.of(block.weights, random)
    # More sets than the samples can hold would add little but time, so the rest join in one last sweep.
    if block.n_rows > (enough := max(n_clusters * MOST_MEMBERS, _FEWEST_SEARCHED)):
        searched = everything.narrowed(enough, seeds)
    fewest, fewest_at = block.n_rows, 0
    for sweep in range(1, max_iter + 1):
        moves = _sweep(block, searched, searched.rows, labels, n_clusters, random)
        monitor.say(f"Iteration {sweep}, {moves} moved.")
        monitor.advance("Moving items", sweep, None)
        if moves < fewest:
            fewest, fewest_at = moves, sweep
        if moves <= tol * len(searched.rows) or sweep - fewest_at >= _PATIENCE:
            break
    if searched is not everything:
        _sweep(block, searched, np.flatnonzero(labels < 0), labels, n_clusters, random)
    return everything.members(labels, n_clusters), sweep


def _sweep(
    block: SetBlock, sampler: Sampler, rows: Indices, labels: Labels, n_clusters: int, random: np.random.Generator
) -> int:
    """Give each of the rows one chance to move, and return how many did."""
    moves, clusters = 0, None
    for batch in np.array_split(random.permutation(rows), min(_BATCHES, len(rows))):
        if clusters is None:
            members = sampler.members(labels, n_clusters)
            clusters = SetClusters(block.sets, block.n_tokens, members, block.threads)
        batch.sort()
        preferred = clusters.preferred(block.sets, batch, labels[batch])
        if moved := _move(labels, batch, preferred, members):
            moves, clusters = moves + moved, None
    return moves


def _move(labels: Labels, rows: Indices, preferred: Labels, members: Members) -> int:
    """Relabel the rows, except one in each cluster that all its members would leave, and return how many changed."""
    before = labels[rows]
    labels[rows] = preferred
    homes, firsts = members.labels, np.cumsum(members.counts) - members.counts
    deserted = np.flatnonzero(~np.logical_or.reduceat(labels[members.rows] == homes, firsts))
    labels[members.rows[firsts[deserted]]] = deserted
    return int(np.count_nonzero(labels[rows] != before))
