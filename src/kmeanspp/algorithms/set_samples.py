"""Bounded samples of clusters of sets, by priority sampling (Duffield, Lund and Thorup 2007).

Each set draws one priority for the whole search, so a cluster's sample changes only when its members do. A heavy set is
all but sure to be drawn, and a light one that is drawn also carries the weight of those that were not.
"""

from dataclasses import dataclass, replace

import numpy as np

from kmeanspp.arrays import Floats, Indices, Labels
from kmeanspp.blocks.set_clusters import Members
from kmeanspp.blocks.sets import offsets, spans

MOST_MEMBERS = 2048


@dataclass(frozen=True)
class Sampler:
    weights: Floats
    priorities: Floats
    rows: Indices  # The sets that can be drawn, by falling priority.
    threshold: float = 0.0  # The highest priority among the rest.

    @classmethod
    def of(cls, weights: Floats, random: np.random.Generator) -> "Sampler":
        priorities = weights / (1 - random.random(len(weights)))
        return cls(weights, priorities, np.argsort(-priorities, kind="stable"))

    def narrowed(self, count: int, needed: Indices) -> "Sampler":
        """A sampler of the first `count` sets, which must not be all, and those `needed`."""
        kept = np.zeros(len(self.weights), bool)
        kept[self.rows[:count]] = kept[needed] = True
        return replace(self, rows=self.rows[kept[self.rows]], threshold=self.priorities[self.rows[count]])

    def members(self, labels: Labels, n_clusters: int) -> Members:
        """Up to `MOST_MEMBERS` sets for each cluster, none of which may be empty."""
        groups = (labels[self.rows] + 1).astype(np.min_scalar_type(n_clusters))  # Narrow keys sort in linear time.
        grouped, sizes = self.rows[np.argsort(groups, kind="stable")], np.bincount(groups)
        starts, counts = offsets(sizes)[1:-1], np.minimum(sizes[1:], MOST_MEMBERS)
        rows, thresholds, cut = grouped[spans(starts, counts)], np.zeros(n_clusters), counts < sizes[1:]
        thresholds[cut] = self.priorities[grouped[starts[cut] + MOST_MEMBERS]]
        weights = np.maximum(self.weights[rows], np.repeat(np.maximum(thresholds, self.threshold), counts))
        return Members(rows, weights / np.repeat(np.add.reduceat(weights, offsets(counts)[:-1]), counts), counts)
