"""Cluster for one k after another, growing each solution from the last, and score each."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import RandomState

from kmeanspp.algorithms.lloyd import lloyd, total_cost
from kmeanspp.algorithms.moves import Splits
from kmeanspp.algorithms.refine import search
from kmeanspp.algorithms.silhouette import Silhouettes
from kmeanspp.arrays import Floats, generator_from
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.monitor import Monitor

_SCORED_ROWS = 2000
_VALLEY_ROWS = 8000
_EDGE = 0.25


@dataclass(frozen=True)
class Solution:
    k: int
    centers: Floats
    cost: float
    silhouette: float
    calinski_harabasz: float
    crowding: float  # Rows per unit of distance at the borders, over the same inside. Low where clusters stand apart.


class Sweep:
    """Solutions for rising k."""

    def __init__(self, block: VectorBlock, random: RandomState) -> None:
        self._block, self._random = block, random
        chosen = generator_from(random).choice(block.n_rows, min(block.n_rows, _VALLEY_ROWS), replace=False)
        self._probe, self._scored = block.subset(chosen), chosen[:_SCORED_ROWS]
        self._silhouettes = Silhouettes.of(block.subset(self._scored))
        self._centers = block.centers_at(block.take(chosen[:1]))
        lloyd(block, self._centers, 2, 0)
        self._total = total_cost(block, self._centers)

    def solve(self, k_values: Iterable[int], monitor: Monitor) -> list[Solution]:
        """A solution for each k, in rising order. If the distinct rows run out, the last has as many clusters."""
        solutions = []
        for k in k_values:
            count, self._centers = len(self._centers), self._grown(self._centers, k)
            if len(self._centers) > count:
                search(self._block, self._centers, 20, 1e-3, self._random, patience=3 if k <= 12 else 1)
            if len(self._centers) > count or count == k:
                solutions.append(self._score(self._centers))
            monitor.advance("Choosing k", k, None)
        return solutions or [self._score(self._centers)]

    def scout(self, k_values: Iterable[int], monitor: Monitor) -> Iterator[Solution]:
        """Rough solutions for larger k, after which `solve` goes on from where it was."""
        centers = self._centers
        for k in k_values:
            count, centers = len(centers), self._grown(centers, k)
            if len(centers) > count:
                yield self._score(centers)
            monitor.advance("Choosing k", k, None)

    def _grown(self, centers: Centers, k: int) -> Centers:
        """Split a few clusters at a time, until there are k or none can be split."""
        block = self._block
        while (count := len(centers)) < k:
            cost, splits = total_cost(block, centers), Splits(block, block.nearest(centers), count, self._random)
            if not (chosen := splits.best(min(k - count, 1 + count // 8))).size:
                break
            centers = block.centers_at(splits.grown(centers.values, chosen))
            lloyd(block, centers, 50, 1e-4 * len(centers), about_cost=cost)
        return centers

    def _score(self, centers: Centers) -> Solution:
        block, k = self._block, len(centers)
        cost, labels = total_cost(block, centers), block.nearest(centers)
        if k == 1 or k == block.n_rows:
            return Solution(k, centers.values.copy(), cost, np.nan, np.nan, np.nan)
        separation = (self._total - cost) * (block.n_rows - k) / (cost * (k - 1)) if cost else np.inf
        silhouette = self._silhouettes.mean(labels[self._scored], k)
        return Solution(k, centers.values.copy(), cost, silhouette, separation, self._crowding(centers))

    def _crowding(self, centers: Centers) -> float:
        probe, values = self._probe, centers.values
        nearest, next_nearest = probe.nearest_two(centers)
        own, other = (probe.squares_to(labels, values, centers.norms) for labels in (nearest, next_nearest))
        weights = probe.weights_of(np.arange(probe.n_rows))
        # A row has pulled its own centre towards it. Left in, that would give noise in many columns a false gap.
        own /= (1 - np.minimum(weights / self._block.cluster_weights(centers)[nearest], 0.5)) ** 2
        low, high = np.minimum(nearest, next_nearest), np.maximum(nearest, next_nearest)
        pairs, pair_of_row = np.unique(low.astype(np.int64) * len(values) + high, return_inverse=True)
        firsts, seconds = np.divmod(pairs, len(values))
        gaps = VectorBlock.of(values).subset(firsts).squares_to(seconds.astype(np.int32), values, centers.norms)
        depths = (other - own) / np.maximum(gaps[pair_of_row], 1e-300)  # 0 at the border, and 1 abreast of the centre.
        insides = np.bincount(2 * pair_of_row + (nearest == low), weights * (abs(depths - 1) < 0.5), 2 * len(pairs))
        # The two sides' geometric mean, since a long tail beside a dense mode is no gap.
        inside = 2 * _EDGE * np.sqrt((insides + weights.mean() / 2).reshape(-1, 2).prod(axis=1)).sum()
        return float((weights[depths < _EDGE].sum() + weights.mean() / 2) / (inside + weights.mean() / 2))
