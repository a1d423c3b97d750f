"""Moving centres from where they are least needed to where a split gains most.

The idea is that of Fritzke's LBG-U (1997) and breathing k-means (2020). Refinement and mini-batches both use it.
"""

from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.random import RandomState

from kmeanspp.arrays import Floats, Indices, Labels
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.halving import halve, rules_for
from kmeanspp.blocks.vectors import VectorBlock, group_by_label, largest_by_label

_SWEEPS = 3
_SHORTLIST = 10


class Splits:
    """A quick split of every cluster: `halves` holds its two centres, and `gains` what it saves."""

    def __init__(self, block: VectorBlock, labels: Labels, count: int, random: RandomState) -> None:
        order, starts = group_by_label(labels, count)
        rules = rules_for(block, plusplus=True, max_iter=_SWEEPS, tol=1e-2, relabel=False)
        found = halve(block, order, np.stack([starts[:-2], starts[1:-1]], axis=1), rules, random)
        self.halves, self.weights, pulls = found.centers, np.add.reduce(found.weights, 1), found.pulls
        self.sizes = starts[1:-1] - starts[:-2]
        self._pulls = pulls[:, 0] + pulls[:, 1]
        self.gains = _ward(pulls[:, 0], pulls[:, 1], self.halves[:, 0] - self.halves[:, 1])

    def best(self, most: int) -> Indices:
        """The clusters that gain most, among those that can be split."""
        return np.array(
            [cluster for cluster in _ranked(self.gains)[: -most - 1 : -1] if self.gains[cluster] > 0], np.intp
        )

    def grown(self, positions: Floats, chosen: Indices) -> Floats:
        """The positions with each chosen centre replaced by one half, and the other halves added at the end."""
        positions = np.vstack([positions, self.halves[chosen, 1]])
        positions[chosen] = self.halves[chosen, 0]
        return positions


class Survey(Splits):
    """The splits, and what removing each centre would cost if its rows went to their next nearest."""

    def __init__(
        self, block: VectorBlock, centers: Centers, labels: Labels, runners_up: Labels, random: RandomState
    ) -> None:
        super().__init__(block, labels, len(centers), random)
        count, costs = len(centers), block.costs_by(labels, centers)
        self.row_costs = costs / self.sizes.clip(1)
        seconds = block.squares_to(runners_up, centers.values, centers.norms)
        totals = np.bincount(labels, seconds * block.weights if block.weights.size else seconds, count)
        nearness = np.reciprocal(np.add(seconds, 1e-300, out=seconds), out=seconds)
        heirs = runners_up[largest_by_label(labels, nearness, count)[1]]  # Each cluster's closest neighbour.
        self._heirs: list[int] = heirs.tolist()
        # Its rows can scatter to their next nearest centres, or merge with the heir's, whose centre then follows.
        merging = _ward(self._pulls, self._pulls[heirs], centers.values - centers.values[heirs])
        self.removal_costs: Floats = np.minimum(totals - costs, merging).clip(0)

    @classmethod
    def of(cls, block: VectorBlock, centers: Centers, random: RandomState) -> Self:
        block.make_room(24)
        return cls(block, centers, *block.nearest_two(centers), random)

    def pairs(self, most: int, removal_costs: Floats, gains: Floats) -> tuple[Indices, Indices]:
        """The cheapest centres to remove, and for each a cluster to split, the best first.

        A removed centre's closest neighbour stays, since the cost of removal counted on it.
        """
        cheapest, used = _ranked(removal_costs)[::-1], set()
        removed: list[int] = []
        split: list[int] = []
        for target in reversed(_ranked(gains)):
            if len(split) == most or gains[target] <= 0:
                break
            if target in used:
                continue
            while cheapest and cheapest[-1] in used:
                cheapest.pop()
            source = next((center for center in reversed(cheapest) if center != target and center not in used), None)
            if source is None:
                break
            used |= {source, target, self._heirs[source]}
            removed.append(source)
            split.append(target)
        return np.array(removed, np.intp), np.array(split, np.intp)

    def single_pairs(self, least_gain: float) -> Iterator[tuple[Indices, Indices]]:
        """Pairings of a cheap centre with a cluster worth splitting, one at a time, the most promising first."""
        cheap, rich = np.array(_ranked(self.removal_costs)[:_SHORTLIST]), self.best(_SHORTLIST)
        rich = rich[self.gains[rich] > least_gain]
        costs = self.removal_costs[cheap, None] + 1e-9 * self.gains[rich]
        for place in _ranked((costs / self.gains[rich]).ravel()):
            removed, split = cheap[[place // len(rich)]], rich[[place % len(rich)]]
            if removed[0] != split[0]:
                yield removed, split

    def sure_pairs(self, removal_costs: Floats, margin: float = 1.0) -> tuple[Indices, Indices]:
        """The pairs whose gain exceeds `margin` times their cost before any centre has adjusted."""
        removed, split = self.pairs(len(self.gains), removal_costs, self.gains)
        sure = self.gains[split] > margin * removal_costs[removed]
        return removed[sure], split[sure]

    def apply(self, centers: Centers, removed: Indices, split: Indices) -> None:
        centers.place(self.halves[split].reshape(-1, self.halves.shape[2]), np.stack([split, removed], axis=1).ravel())


def _ward(pulls: Floats, other_pulls: Floats, gaps: Floats) -> Floats:
    """The cost of merging pairs of clusters whose centres differ by `gaps`."""
    costs: Floats = pulls * (other_pulls / (pulls + other_pulls + 1e-300)) * np.einsum("ij,ij->i", gaps, gaps)
    return costs


def _ranked(values: Floats) -> list[int]:
    """Positions by rising value. The values' last bits are dropped, so that rounding does not decide between equals."""
    order: list[int] = ((values.view(np.int64) + (1 << 23)) >> 24).argsort(kind="stable").tolist()
    return order
