"""The medoid rule: swap medoids for other sets while that lowers the sum of squared distances.

Trying a set as a medoid visits all that share a token with it. Where tokens are rare, every set is tried in each round,
until no swap helps. Where that would take quadratic time, a round tries each cluster's most central members and as many
other sets as a budget allows.
"""

import numpy as np

from kmeanspp.algorithms.set_samples import Sampler
from kmeanspp.arrays import Floats, Indices
from kmeanspp.blocks.set_clusters import Members, SetClusters
from kmeanspp.blocks.sets import VISIT_TIME, SetBlock, invert, new_tally, spans, take
from kmeanspp.kernels.set_swaps import Medoids, rank_medoids, sum_losses, try_swaps
from kmeanspp.monitor import Monitor
from kmeanspp.threads import over_ranges

# A round's budget, in visits.
_VISITS_PER_SET = 500
_FEWEST_VISITS = 10_000_000
_LEAST_SAVING = 1e-3  # The share of the cost that such a round must save to earn another.
_TRIES_PER_CLUSTER = 4
_CENTRAL_PER_CLUSTER = 10
_CENTRAL_TO_FINISH = 2


def search_medoids(
    block: SetBlock, seeds: Indices, max_iter: int, random: np.random.Generator, monitor: Monitor
) -> tuple[Members, int]:
    """The medoids, and the number of rounds."""
    everything, n_others, n_iter = Sampler.of(block.weights, random), _affordable(block, len(seeds)), 0
    if n_others < block.n_rows and (searched := everything.narrowed(seeds)) is not everything:
        rows = np.sort(searched.rows)
        part = SetBlock(take(block.sets, rows), block.n_tokens, searched.weights_of(rows), block.threads)
        swaps = _Swaps(part, np.searchsorted(rows, seeds), Sampler.of(part.weights, random))
        n_iter = swaps.run(_affordable(part, len(seeds)), range(max_iter), monitor)
        seeds, n_others = rows[swaps.medoids.rows], 0
    swaps = _Swaps(block, seeds, everything)
    n_iter = swaps.run(n_others, range(n_iter, max_iter), monitor)
    return Members.lone(swaps.medoids.rows), n_iter


def _affordable(block: SetBlock, n_clusters: int) -> int:
    """How many sets a round may try, beside the central ones."""
    budget = max(_VISITS_PER_SET * block.n_rows, _FEWEST_VISITS)
    return min(max(int(budget / block.visits.mean()), _TRIES_PER_CLUSTER * n_clusters), block.n_rows)


class _Swaps:
    def __init__(self, block: SetBlock, seeds: Indices, sampler: Sampler) -> None:
        self._block, self._sampler, n_rows, n_clusters = block, sampler, block.n_rows, len(seeds)
        self.medoids = Medoids(
            rows=seeds.copy(),
            postings=invert(block.sets, seeds, block.n_tokens, room=np.minimum(block.frequencies, n_clusters)),
            labels=np.full(n_rows, -1, np.int32),
            costs=np.ones(n_rows),
            second_labels=np.full(n_rows, -1, np.int32),
            second_costs=np.ones(n_rows),
            losses=np.empty(n_clusters),
        )

        def task(start: int, stop: int) -> None:
            rank_medoids(self.medoids, block.sets, -1, new_tally(n_clusters), start, stop)

        over_ranges(task, n_rows, int(block.visits[seeds].sum()) * VISIT_TIME, block.threads)
        sum_losses(self.medoids, block.weights)

    def run(self, n_others: int, rounds: range, monitor: Monitor) -> int:
        """Swap until a round gains nothing or the rounds run out, and return the number of the next."""
        exhaustive = n_others == self._block.n_rows
        for number in rounds:
            candidates = self._sampler.rows.take(np.arange(n_others) + number * n_others, mode="wrap")
            if not exhaustive:
                central = self._central_members(_CENTRAL_PER_CLUSTER if n_others else _CENTRAL_TO_FINISH)
                candidates = np.union1d(candidates, central)
            gain = self._improve(candidates)
            cost = float((self.medoids.costs * self._block.weights).sum())
            monitor.say(f"Iteration {number + 1}, cost lowered by {gain / (cost + gain or 1):.3%}.")
            monitor.advance("Swapping medoids", number + 1, None)
            if not gain:
                return number + 1
            if not exhaustive and gain <= _LEAST_SAVING * cost:
                n_others = 0  # What remains is to make each medoid the best of its own cluster.
        return rounds.stop

    def _central_members(self, count: int) -> Indices:
        """The `count` members of each cluster with the least sums of squared distances to its sample."""
        block = self._block
        members = self._sampler.members(self.medoids.labels, len(self.medoids.rows))
        costs = SetClusters.of(block, members).member_costs(block.sets)
        best = spans(members.starts, np.minimum(members.counts, count))
        return members.rows[np.lexsort((costs, members.labels))[best]]

    def _improve(self, candidates: Indices) -> float:
        """Try all the candidates on threads, swap in the most promising one by one, and return the fall in cost."""
        gains = self._try(candidates, keep=False)
        if not (helpful := int(np.count_nonzero(gains > 0))):
            return 0.0
        # One swap can make another worth while, so near misses get a second chance. The first few spoil most others.
        most = max(_TRIES_PER_CLUSTER * len(self.medoids.rows), len(candidates) // 4)
        shortlist = np.argsort(-gains, kind="stable")[: min(3 * helpful, most)]
        return float(np.maximum(self._try(candidates[shortlist], keep=True), 0).sum())

    def _try(self, candidates: Indices, keep: bool) -> Floats:
        block, gains, n_clusters = self._block, np.empty(len(candidates)), len(self.medoids.rows)
        state = self.medoids, block.postings, block.sets, block.weights

        def task(start: int, stop: int) -> None:
            try_swaps(*state, candidates, keep, gains, np.empty(n_clusters), new_tally(block.n_rows), start, stop)

        work = int(block.visits[candidates].sum()) * VISIT_TIME + len(candidates) * n_clusters
        if keep:
            over_ranges(task, len(candidates), 3 * work + len(candidates) * block.n_rows * VISIT_TIME, threads=1)
        else:
            over_ranges(task, len(candidates), work, block.threads)
        return gains
