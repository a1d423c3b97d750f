"""Bisecting k-means (Steinbach et al. 2000): split one cluster in two, again and again."""

import heapq
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.random import RandomState

from kmeanspp.algorithms.lloyd import lloyd, total_cost
from kmeanspp.arrays import Floats, Indices, Labels
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.grouping import group_by_label
from kmeanspp.blocks.halving import halve, rules_for
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.kernels.halving import SURPRISE, Rules
from kmeanspp.monitor import Monitor

_MOST_VALUES = 2e7  # In a cluster that one thread splits.
_SAMPLE = 2048
# A split is never undone, so it settles further than `tol` asks. A sweep does the work of several iterations.
_LLOYD_TOL, _SWEEP_TOL = 0.3, 3


@dataclass(eq=False)
class Node:
    """A cluster, whose rows are a span of the tree's order."""

    start: int
    stop: int
    center: Floats
    weight: float
    cost: float
    halves: "tuple[Node, Node] | None" = field(default=None, repr=False)  # Found ahead of need, and perhaps not used.
    tried: bool = False


@dataclass(frozen=True)
class Splitter:
    """How one cluster is split in two."""

    start: Callable[[VectorBlock, Indices], Centers]  # Given the cluster, and its rows' numbers.
    quick_start: str | None  # The same as a name, if the kernel for small clusters has it.
    n_init: int
    max_iter: int
    tol: float
    random: RandomState


class Tree:
    def __init__(self, block: VectorBlock, splitter: Splitter) -> None:
        self._block, self._splitter, self._order = block, splitter, np.arange(block.n_rows)
        center = block.centers_at(block.take(self._order[:1]))
        labels = np.zeros(block.n_rows, np.int32)
        center.move_to_means(block.totals_by(labels, 1))
        self.root = Node(0, block.n_rows, center.values[0], block.total_weight, block.costs_by(labels, center)[0])
        self.splits: list[Node] = []  # In the order made.
        self.leaves = [self.root]

    def grow(self, most_leaves: int, enough_cost: float, by_size: bool, monitor: Monitor) -> bool:
        """Split up to `most_leaves`, or until the cost is below `enough_cost`. False if distinct rows ran out."""

        def entry(node: Node) -> tuple[float, int, Node]:
            # Rounded, so that equal clusters are taken in order whatever the rounding in their sums.
            return -float(f"{node.weight if by_size else node.cost:.10e}"), node.start, node

        waiting, cost = [entry(self.root)], self.root.cost
        whole: list[Node] = []
        while waiting and len(self.splits) + 1 < most_leaves:
            if enough_cost and cost < enough_cost + 1e-9 * self.root.cost:  # The running total has lost digits.
                cost = math.fsum(node.cost for node in [*whole, *(item[2] for item in waiting)])
            if enough_cost and cost < enough_cost:
                break
            if not waiting[0][2].tried:
                # The next few in line will nearly all be needed, and together they keep the threads busy.
                ahead = min((most_leaves - len(self.splits) + 1) // 2, len(waiting) // (2 if enough_cost else 1) + 1)
                self._try([node for _, _, node in heapq.nsmallest(ahead, waiting) if not node.tried])
            node = heapq.heappop(waiting)[2]
            if node.halves is None:
                whole.append(node)
                continue
            self.splits.append(node)
            cost += node.halves[0].cost + node.halves[1].cost - node.cost
            for half in node.halves:
                heapq.heappush(waiting, entry(half))
            if monitor.verbose:
                monitor.say(f"New centroids from bisection: {np.array([half.center for half in node.halves])}")
            monitor.advance("Splitting", len(self.splits) + 1, None if enough_cost else most_leaves)
        self.leaves = [*whole, *(item[2] for item in waiting)]
        return bool(waiting)

    def pad(self, n_leaves: int) -> None:
        """Add empty copies of a leaf until there are `n_leaves`. A tie goes to the first half, so they win nothing."""
        while len(self.leaves) < n_leaves:
            node = self.leaves.pop()
            node.halves = (
                Node(node.start, node.stop, node.center, node.weight, node.cost),
                Node(0, 0, node.center, 0, 0),
            )
            self.splits.append(node)
            self.leaves += node.halves[::-1]

    def labels(self) -> Labels:
        """Each row's place in `leaves`."""
        labels = np.empty(self._block.n_rows, np.int32)
        for label, leaf in enumerate(self.leaves):
            labels[self._order[leaf.start : leaf.stop]] = label
        return labels

    def _try(self, nodes: list[Node]) -> None:
        for node in nodes:
            node.tried = True
        nodes = [node for node in nodes if node.cost > 0 and node.stop - node.start > 1]
        # The engine's pruning wins on many short rows, and it gives a huge cluster all the threads.
        entries = self._block.storage.row_entries
        most_rows = min(1000 * entries + 2000, _MOST_VALUES / entries) if self._splitter.quick_start else 0
        if small := [node for node in nodes if node.stop - node.start <= most_rows]:
            self._split_together(small)
        for node in nodes:
            if node.halves is None:
                self._split_alone(node)

    def _split_together(self, nodes: list[Node]) -> None:
        splitter, spans = self._splitter, np.array([(node.start, node.stop) for node in nodes])
        rules, best = self._rules(splitter.tol * _SWEEP_TOL), np.full(len(nodes), np.inf)
        for _ in range(splitter.n_init):
            order = self._order.copy() if splitter.n_init > 1 else self._order
            found = halve(self._block, order, spans, rules, splitter.random)
            costs = np.where(found.sizes.all(axis=1), found.costs.sum(axis=1), np.inf)
            for at in np.flatnonzero(costs < best * (1 - 1e-9)).tolist():
                node, best[at] = nodes[at], costs[at]
                self._order[node.start : node.stop] = order[node.start : node.stop]
                _attach(node, int(found.sizes[at, 0]), found.centers[at], found.weights[at], found.costs[at])

    def _split_alone(self, node: Node) -> None:
        splitter, members, best = self._splitter, self._order[node.start : node.stop], math.inf
        block = self._block if node is self.root else self._block.subset(members)
        for _ in range(splitter.n_init):
            for trial, expected in self._starts(block, members):
                lloyd(block, trial, splitter.max_iter, splitter.tol * _LLOYD_TOL, about_cost=expected)
                if (cost := total_cost(block, trial)) < best * (1 - 1e-9):
                    best, centers = cost, trial
                if expected and cost < SURPRISE * expected:
                    break
        weights, costs = block.cluster_weights(centers), block.costs(centers)
        labels = block.nearest(centers)
        block.forget()
        if weights.all():
            order, starts = group_by_label(labels, 2)
            members[:] = members[order]
            _attach(node, int(starts[1]), centers.values, weights, costs)

    def _starts(self, block: VectorBlock, members: Indices) -> Iterator[tuple[Centers, float | None]]:
        """The halves of a sample with the cost that they promise, and then a start from all the rows."""
        splitter = self._splitter
        if splitter.quick_start and block.n_rows > _SAMPLE:
            sample = np.arange(_SAMPLE) * block.n_rows // _SAMPLE
            rules = self._rules(splitter.tol * _LLOYD_TOL)
            found = halve(block, sample, np.array([[0, _SAMPLE]]), rules, splitter.random)
            if found.sizes.all() and found.costs.any():
                yield block.centers_at(found.centers[0]), found.costs.sum() / found.weights.sum() * block.total_weight
        yield splitter.start(block, members), None

    def _rules(self, tol: float) -> Rules:
        plusplus = self._splitter.quick_start == "k-means++"
        return rules_for(self._block, plusplus=plusplus, max_iter=self._splitter.max_iter, tol=tol, relabel=True)


def _attach(node: Node, first_size: int, centers: Floats, weights: Floats, costs: Floats) -> None:
    middle = node.start + first_size
    node.halves = (
        Node(node.start, middle, centers[0], float(weights[0]), float(costs[0])),
        Node(middle, node.stop, centers[1], float(weights[1]), float(costs[1])),
    )


def flatten(tree: Tree, ranks: Labels) -> tuple[Floats, Indices, Floats]:
    """The splits' centres in pairs, where each leads (a split, or ~label for a leaf), and SciPy's linkage matrix.

    A link's height is the cost of the cluster that was split.
    """
    leaf_labels = {leaf: int(rank) for leaf, rank in zip(tree.leaves, ranks, strict=True)}
    places = {node: place for place, node in enumerate(tree.splits)} | {
        leaf: ~label for leaf, label in leaf_labels.items()
    }
    halves = [half for node in tree.splits for half in node.halves or ()]
    heights = dict.fromkeys(tree.leaves, 0.0)
    for node in reversed(tree.splits):
        heights[node] = max(node.cost, *(heights[half] for half in node.halves or ()))
    numbers, sizes, links = leaf_labels, dict.fromkeys(tree.leaves, 1), []
    for node in sorted(tree.splits, key=lambda node: (heights[node], -places[node])):  # Halves before their whole.
        assert node.halves is not None
        first, second = node.halves
        numbers[node], sizes[node] = len(numbers), sizes[first] + sizes[second]
        links.append((numbers[first], numbers[second], heights[node], sizes[node]))
    centers = np.array([half.center for half in halves]).reshape(len(halves), len(tree.root.center))
    return centers, np.array([places[half] for half in halves], np.intp), np.array(links, float).reshape(-1, 4)
