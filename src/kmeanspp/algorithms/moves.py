"""Moving centres from where they are least needed to where a split gains most.

The idea is that of Fritzke's LBG-U (1997) and breathing k-means (2020). Refinement and mini-batches both use it.
"""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.random import RandomState

from kmeanspp.arrays import Floats, Indices, Labels
from kmeanspp.blocks.centers import Centers
from kmeanspp.datasets.dataset import Block

_SHORTLIST = 10


class Splits:
    """A quick split of every cluster: `halves` holds its two centres, and `gains` what it saves."""

    def __init__(self, block: Block, labels: Labels, count: int, random: RandomState) -> None:
        found = block.splitting(labels, count, random)
        self.halves, self.weights, self.sizes, pulls = found.halves, found.weights, found.sizes, found.pulls
        self._pulls = pulls[:, 0] + pulls[:, 1]
        self.gains = _ward(pulls[:, 0], pulls[:, 1], found.squared_gaps)

    def best(self, most: int) -> Indices:
        """The clusters that gain most, among those that can be split."""
        richest = np.array(_ranked(self.gains)[: -most - 1 : -1], np.intp)
        return richest[self.gains[richest] > 0]

    def grown(self, positions: Any, chosen: Indices) -> Any:
        """The positions with each chosen centre replaced by one half, and the other halves added at the end."""
        grown = positions[np.append(np.arange(len(positions)), chosen)]
        grown[chosen], grown[len(positions) :] = self.halves[chosen, 0], self.halves[chosen, 1]
        return grown


class Survey(Splits):
    """The splits, and what removing each centre would cost if its rows went to their next nearest."""

    def __init__(
        self, block: Block, centers: Centers, costs: Floats, labels: Labels, runners_up: Labels, random: RandomState
    ) -> None:
        super().__init__(block, labels, len(centers), random)
        rivals = block.rivals(centers, labels, runners_up)
        self.row_costs = costs / np.maximum(self.sizes, 1)
        self._heirs: list[int] = rivals.heirs.tolist()
        # Its rows can scatter to their next nearest centres, or merge with the heir's, whose centre then follows.
        merging = _ward(self._pulls, self._pulls[rivals.heirs], rivals.squared_gaps)
        self.removal_costs: Floats = np.maximum(np.minimum(rivals.costs - costs, merging), 0)

    @classmethod
    def of(cls, block: Block, centers: Centers, random: RandomState) -> Self:
        costs = block.costs(centers)
        block.make_room(24)
        return cls(block, centers, costs, *block.nearest_two(centers), random)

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
            source, target = divmod(place, len(rich))
            if cheap[source] != rich[target]:
                yield cheap[source : source + 1], rich[target : target + 1]

    def sure_pairs(self, removal_costs: Floats, margin: float = 1.0) -> tuple[Indices, Indices]:
        """The pairs whose gain exceeds `margin` times their cost before any centre has adjusted."""
        most = int(np.count_nonzero(self.gains > margin * removal_costs.min()))
        removed, split = self.pairs(most, removal_costs, self.gains)
        sure = self.gains[split] > margin * removal_costs[removed]
        return removed[sure], split[sure]

    def apply(self, centers: Centers, removed: Indices, split: Indices) -> None:
        centers.place(self.halves[split].reshape(-1, self.halves.shape[2]), np.array([split, removed]).T.ravel())


def _ward(pulls: Floats, other_pulls: Floats, squared_gaps: Floats) -> Floats:
    """The cost of merging pairs of clusters."""
    costs: Floats = pulls * (other_pulls / (pulls + other_pulls + 1e-300)) * squared_gaps
    return costs


def _ranked(values: Floats) -> list[int]:
    """Positions by rising value. The values' last bits are dropped, so that rounding does not decide between equals."""
    order: list[int] = ((values.view(np.int64) + (1 << 23)) >> 24).argsort(kind="stable").tolist()
    return order
