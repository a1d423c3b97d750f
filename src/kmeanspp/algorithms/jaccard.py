"""Clustering sets: where to start, and how to finish under either rule."""

from typing import Any

import numpy as np
from numpy.random import RandomState
from scipy import sparse

from kmeanspp.algorithms.seeding import plusplus
from kmeanspp.arrays import Indices, Labels
from kmeanspp.blocks.set_clusters import Members, Nearest, SetClusters
from kmeanspp.blocks.sets import SetBlock, SetPotential, as_matrix
from kmeanspp.monitor import Monitor

_MOST_NUMBERINGS = 10


def choose_seeds(
    block: SetBlock, init: str | Indices, count: int, n_trials: int | None, random: RandomState, monitor: Monitor
) -> Indices:
    """Distinct sets to start from: `count`, or all there are. A given seed is -1 if the block lacks it."""
    if not isinstance(init, str):
        return _complete(block, init, random)
    if init == "random":
        return np.argsort(random.standard_exponential(block.n_rows) / block.weights, kind="stable")[:count]
    return plusplus(SetPotential(block), count, n_trials, random, monitor)


def _complete(block: SetBlock, given: Indices, random: RandomState) -> Indices:
    """Replace the seeds that are missing or repeat another by k-means++ draws."""
    seeds, potential = np.full(len(given), -1, np.intp), SetPotential(block)
    distinct, firsts = np.unique(given, return_index=True)
    seeds[firsts] = distinct
    for seed in seeds[seeds >= 0]:
        potential.start(seed)
    for cluster in np.flatnonzero(seeds < 0):
        if (drawn := potential.draw(random.random_sample(1))) is not None:
            seeds[cluster] = drawn[0]
            potential.start(drawn[0])
    return seeds[seeds >= 0]


def settle(block: SetBlock, members: Members, numbered: bool) -> tuple[Members, Nearest]:
    """The final members and the labels they give. No cluster is empty and, if `numbered`, the heaviest is first."""
    n_clusters, numberings = len(members.counts), _MOST_NUMBERINGS * numbered

    def label(rows: Indices | None = None) -> Nearest:
        return SetClusters.of(block, members).nearest(block.sets, rows)

    nearest = label()
    while True:
        weights = np.bincount(nearest.labels + 1, block.weights, n_clusters + 1)[1:]
        if (empty := (weights == 0) & (members.counts > 1)).any():
            members = members.shrunk(empty)  # A lone member is at distance 0 from its cluster, so it stays.
            nearest = label()
        elif numberings and (np.diff(weights) > 0).any():
            order, numberings = np.argsort(-weights, kind="stable"), numberings - 1
            members = members.reordered(order)
            nearest.labels[:] = np.append(np.argsort(order), -1)[nearest.labels]
            if (tied := np.flatnonzero(nearest.ties)).size:  # These go to the lowest number, and shift the weights.
                nearest.labels[tied] = label(tied).labels
        else:
            return members, nearest


def representatives(members: Members, nearest: Nearest) -> Indices:
    """For each cluster, the first of its sets that are nearest to it."""
    least = np.full(len(members.counts) + 1, np.inf)
    np.minimum.at(least, nearest.labels, nearest.distances)
    rows = np.flatnonzero((nearest.distances == least[nearest.labels]) & (nearest.labels >= 0))
    chosen: Indices = members.rows[members.starts]
    clusters, firsts = np.unique(nearest.labels[rows], return_index=True)
    chosen[clusters] = rows[firsts]
    return chosen


def token_scores(block: SetBlock, labels: Labels, n_clusters: int) -> Any:
    """Clusters by tokens, sparse: the share of a cluster's weight that holds a token, less that share outside it."""
    groups = sparse.csr_array((block.weights, (labels + 1, np.arange(block.n_rows))), (n_clusters + 1, block.n_rows))
    held, weights = groups @ as_matrix(block.sets, block.n_tokens), groups.sum(axis=1)
    inside = np.repeat(weights, np.diff(held.indptr))
    outside = np.maximum(weights.sum() - inside, np.finfo(np.float64).tiny)
    held.data = held.data / inside - np.minimum(held.sum(axis=0)[held.indices] - held.data, outside) / outside
    return held[1:].astype(np.float32)
