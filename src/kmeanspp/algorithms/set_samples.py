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
# Searching more sets than this adds little but time.
_SEARCHED_PER_CLUSTER = 1000
_FEWEST_SEARCHED = 50_000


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

    def narrowed(self, seeds: Indices) -> "Sampler":
        """A sampler of the seeds and enough other sets to find as many clusters: this one, unless it has more."""
        count = max(len(seeds) * _SEARCHED_PER_CLUSTER, _FEWEST_SEARCHED)
        if len(self.rows) <= count:
            return self
        kept = np.zeros(len(self.weights), bool)
        kept[self.rows[:count]] = kept[seeds] = True
        return replace(self, rows=self.rows[kept[self.rows]], threshold=self.priorities[self.rows[count]])

    def weights_of(self, rows: Indices) -> Floats:
        """The weights that these sets carry, with those that cannot be drawn."""
        return np.maximum(self.weights[rows], self.threshold)

    def members(self, labels: Labels, n_clusters: int) -> Members:
        """Up to `MOST_MEMBERS` sets for each cluster, none of which may be empty."""
        groups = (labels[self.rows] + 1).astype(np.min_scalar_type(n_clusters))  # Narrow keys sort in linear time.
        grouped, sizes = self.rows[np.argsort(groups, kind="stable")], np.bincount(groups)
        starts, counts = offsets(sizes)[1:-1], np.minimum(sizes[1:], MOST_MEMBERS)
        rows, thresholds, cut = grouped[spans(starts, counts)], np.zeros(n_clusters), counts < sizes[1:]
        thresholds[cut] = self.priorities[grouped[starts[cut] + MOST_MEMBERS]]
        weights = np.maximum(self.weights_of(rows), np.repeat(thresholds, counts))
        return Members(rows, weights / np.repeat(np.add.reduceat(weights, offsets(counts)[:-1]), counts), counts)
