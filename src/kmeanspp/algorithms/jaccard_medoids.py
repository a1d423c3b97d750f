"""The medoid rule: swap medoids for other sets while that lowers the sum of squared distances.

Trying a set as a medoid visits all that share a token with it. Where tokens are rare, every set is tried in each round,
until no swap helps. Where that would take quadratic time, a round tries each cluster's most central members and as many
other sets as a budget allows.
"""

import numpy as np

from kmeanspp.algorithms.set_samples import Sampler
from kmeanspp.arrays import Floats, Indices
from kmeanspp.blocks.set_clusters import Members, SetClusters
from kmeanspp.blocks.sets import VISIT_TIME, SetBlock, invert, new_tally, offsets, spans
from kmeanspp.kernels.set_swaps import Medoids, rank_medoids, sum_losses, try_swaps
from kmeanspp.monitor import Monitor
from kmeanspp.threads import over_ranges

# A round's budget, in visits.
_VISITS_PER_SET = 500
_FEWEST_VISITS = 10_000_000
_CENTRAL_PER_CLUSTER = 4
_SHORTLIST_PER_CLUSTER = 4


def search_medoids(
    block: SetBlock, seeds: Indices, max_iter: int, tol: float, random: np.random.Generator, monitor: Monitor
) -> tuple[Members, int]:
    """The medoids, and the number of rounds."""
    swaps, sampler = _Swaps(block, seeds), Sampler.of(block.weights, random)
    budget = max(_VISITS_PER_SET * block.n_rows, _FEWEST_VISITS)
    n_others = min(max(int(budget / block.visits.mean()), _SHORTLIST_PER_CLUSTER * len(seeds)), block.n_rows)
    exhaustive = n_others == block.n_rows
    for round_ in range(max_iter):
        candidates = sampler.rows.take(np.arange(n_others) + round_ * n_others, mode="wrap")
        gain = swaps.improve(candidates if exhaustive else np.union1d(candidates, swaps.central_members(sampler)))
        cost = swaps.cost()
        monitor.say(f"Iteration {round_ + 1}, cost lowered by {gain / (cost + gain or 1):.3%}.")
        monitor.advance("Swapping medoids", round_ + 1, None)
        if not gain:
            break
        if not exhaustive and gain <= tol * cost:
            n_others = 0  # What remains is to make each medoid the best of its own cluster.
    return Members.lone(swaps.medoids.rows), round_ + 1


class _Swaps:
    def __init__(self, block: SetBlock, seeds: Indices) -> None:
        self._block, n_rows, n_clusters = block, block.n_rows, len(seeds)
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

    def cost(self) -> float:
        return float((self.medoids.costs * self._block.weights).sum())

    def central_members(self, sampler: Sampler) -> Indices:
        """The few members of each cluster with the least sums of squared distances to its sample."""
        block = self._block
        members = sampler.members(self.medoids.labels, len(self.medoids.rows))
        costs = SetClusters(block.sets, block.n_tokens, members, block.threads).member_costs(block.sets)
        best = spans(offsets(members.counts)[:-1], np.minimum(members.counts, _CENTRAL_PER_CLUSTER))
        return members.rows[np.lexsort((costs, members.labels))[best]]

    def improve(self, candidates: Indices) -> float:
        """Try all the candidates on threads, swap in the most promising one by one, and return the fall in cost."""
        gains = self._try(candidates, keep=False)
        if not (helpful := np.count_nonzero(gains > 0)):
            return 0.0
        # One swap can make another worth while, so near misses get a second chance.
        shortlist = np.argsort(-gains, kind="stable")[: helpful + len(self.medoids.rows)]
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
