"""Clusters of sets, each represented by weighted members, and the distances from other sets to them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kmeanspp.arrays import Array, Floats, Indices, Labels
from kmeanspp.blocks.sets import SetBlock, invert, listed_sets, offsets, spans
from kmeanspp.kernels.set_clusters import (
    LANES,
    SUMS,
    Runs,
    Scratch,
    find_moves,
    find_nearest,
    find_runs,
    measure_all,
    measure_own,
)
from kmeanspp.kernels.sets import Sets
from kmeanspp.threads import over_ranges

_TOKEN_TIME = 60  # Nanoseconds for each token of a set, when the bounds settle its cluster.


class Members(NamedTuple):
    """The sets that stand for the clusters, cluster by cluster. Every cluster has at least one."""

    rows: Indices
    shares: Floats  # A cluster's add up to 1.
    counts: Indices  # By cluster.

    @classmethod
    def lone(cls, rows: Indices) -> "Members":
        return cls(rows, np.ones(len(rows)), np.ones(len(rows), np.intp))

    @property
    def labels(self) -> Labels:
        return np.repeat(np.arange(len(self.counts), dtype=np.int32), self.counts)

    @property
    def starts(self) -> Indices:
        return offsets(self.counts)[:-1]

    def reordered(self, clusters: Indices) -> "Members":
        kept = spans(self.starts[clusters], self.counts[clusters])
        return Members(self.rows[kept], self.shares[kept], self.counts[clusters])

    def shrunk(self, clusters: Array) -> "Members":
        """The same, but with only the first member in each cluster marked true."""
        counts = np.where(clusters, 1, self.counts)
        kept = spans(self.starts, counts)
        return Members(self.rows[kept], np.where(np.repeat(clusters, counts), 1.0, self.shares[kept]), counts)


class Nearest(NamedTuple):
    """Each set's nearest cluster, the lowest-numbered among equals. One that shares nothing has -1, at distance 1."""

    labels: Labels
    distances: Floats
    ties: Array  # Whether another cluster is as near.


class SetClusters:
    """An index of the members. The distance to a cluster is the mean Jaccard distance to them, weighted by share."""

    def __init__(self, sets: Sets, n_tokens: int, members: Members, threads: int) -> None:
        self._members, self.threads = members, threads
        postings = invert(sets, members.rows, n_tokens)
        sizes, shares, most_runs = sets.sizes[members.rows], members.shares, len(postings.holders)
        self._runs = Runs(
            first_members=offsets(members.counts),
            sizes=np.concatenate([sizes, np.ones(LANES)]),
            shares=np.concatenate([shares, np.zeros(LANES)]),
            first_runs=np.empty(n_tokens + 1, np.intp),
            clusters=np.empty(most_runs, np.int32),
            sums=np.empty(most_runs * SUMS),
            starts=np.empty(most_runs + 1, np.intp),
            members=postings.holders,
        )
        find_runs(
            postings, members.labels, np.column_stack([shares, shares * sizes, shares / sizes, shares]), self._runs
        )

    @classmethod
    def of(cls, block: SetBlock, members: Members) -> "SetClusters":
        return cls(block.sets, block.n_tokens, members, block.threads)

    @classmethod
    def restored(cls, members: Any, n_tokens: int, shares: Any, counts: Any) -> "SetClusters":
        """From a matrix of members by tokens. It may come from a file and kernels trust it, so it is checked."""
        matrix = sparse.csr_array(members, copy=True)
        matrix.check_format(full_check=True)
        shares, counts = np.array(shares, np.float64), np.array(counts, np.intp)
        if not (
            counts.ndim == shares.ndim == 1
            and matrix.shape == (len(shares), n_tokens)
            and 0 < len(shares) == sum(counts.tolist())
            and min(counts.min(), np.diff(matrix.indptr).min()) > 0
            and ((shares > 0) & (shares <= 1)).all()
        ):
            raise ValueError("The model's clusters are damaged. Fit it again.")
        sets = listed_sets(matrix.indptr, matrix.indices)
        return cls(sets, n_tokens, Members(np.arange(len(shares)), shares, counts), threads=1)

    def nearest(self, sets: Sets, rows: Indices | None = None) -> Nearest:
        rows = np.arange(len(sets.sizes)) if rows is None else rows
        nearest = Nearest(np.empty(len(rows), np.int32), np.empty(len(rows)), np.empty(len(rows), bool))
        self._run(find_nearest, len(rows), sets, rows, *nearest)
        return nearest

    def distances(self, sets: Sets) -> Floats:
        distances = np.ones((len(sets.sizes), len(self._members.counts)))
        self._run(measure_all, len(distances), sets, distances)
        return distances

    def preferred(self, sets: Sets, rows: Indices, labels: Labels) -> Labels:
        """For some of the indexed `sets`, now so labelled, the clusters whose other members are nearest."""
        positions, preferred = np.full(len(sets.sizes), -1, np.intp), labels.copy()
        positions[self._members.rows] = np.arange(len(self._members.rows))
        self._run(find_moves, len(rows), sets, rows, positions[rows], preferred)
        return preferred

    def member_costs(self, sets: Sets) -> Floats:
        """Each member's mean squared distance to the members of its cluster. `sets` are those indexed."""
        costs = np.empty(len(self._members.rows))
        self._run(measure_own, len(costs), sets, self._members.rows, self._members.labels, costs)
        return costs

    def _run(self, loop: Callable[..., None], count: int, sets: Sets, *arguments: Any) -> None:
        runs, counts = self._runs, self._members.counts

        def task(start: int, stop: int) -> None:
            scratch = Scratch(
                touched=np.empty(len(counts) + 1, np.int32),
                last_runs=np.full(len(counts), -1, np.int32),
                earlier_runs=np.empty(runs.first_runs[-1], np.int32),
                totals=np.zeros(len(counts) * 2 * SUMS),
                ceilings=np.empty(len(counts)),
                shared=np.zeros(counts.max() + LANES, np.int32),
            )
            loop(runs, sets, *arguments, scratch, start, stop)

        n_tokens = count * len(sets.tokens) / max(len(sets.sizes), 1)
        # At worst, a good part of the members hold each token, and every cluster is measured.
        most_work = min(n_tokens * len(runs.shares), count * len(runs.members)) / 2 + n_tokens * len(counts)
        over_ranges(task, count, n_tokens * _TOKEN_TIME, self.threads, most_work=most_work / 3)
