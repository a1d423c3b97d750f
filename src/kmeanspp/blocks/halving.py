"""Split many clusters of a block in two."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import RandomState

from kmeanspp.arrays import Floats, Indices, Labels
from kmeanspp.blocks.centers import Splitting, norms_of
from kmeanspp.blocks.grouping import group_by_label
from kmeanspp.kernels.halving import (
    COST,
    FINDINGS_SIZE,
    PULL,
    SIZE,
    TOTAL_WEIGHT,
    UNIFORMS,
    Rules,
    Workspace,
    descend_tree,
    halve_clusters,
)
from kmeanspp.kernels.hartigan import LEDGER_SIZE
from kmeanspp.threads import over_ranges

if TYPE_CHECKING:
    from kmeanspp.blocks.vectors import VectorBlock

SWEEPS = 3  # Of a quick split.


@dataclass(frozen=True)
class Halves:
    """For each cluster, two of everything. A cluster that was not split has a half of size 0."""

    centers: Floats
    sizes: Floats
    weights: Floats
    pulls: Floats  # The weights or, on the sphere, the lengths of the sums.
    costs: Floats


def halve(block: "VectorBlock", order: Indices, spans: Indices, rules: Rules, random: RandomState) -> Halves:
    """Split each span of `order`, which lists rows, and rearrange the span so that its first half is first."""
    count, width, sizes = len(spans), block.n_features, (spans[:, 1] - spans[:, 0]).tolist()
    centers, findings = np.zeros((count, 2, width)), np.zeros((count, FINDINGS_SIZE, 2))
    uniforms = random.random_sample((count, UNIFORMS))
    run = partial(halve_clusters, block.rows, block.weights, order, spans, uniforms, rules, centers, findings)

    def task(start: int, stop: int) -> None:
        longest = max(sizes[start:stop])
        rows = np.empty((3, longest)), np.empty(longest, np.intp)
        run(Workspace(*rows, np.empty((2, width)), np.empty((LEDGER_SIZE, 2))), start, stop)

    work = (sum(sizes) * block.storage.row_time + count * width) * (6 + 2 * min(rules.max_iter, 6))
    over_ranges(task, count, work, block.threads)
    return Halves(centers, *(findings[:, field] for field in (SIZE, TOTAL_WEIGHT, PULL, COST)))


def split_clusters(block: "VectorBlock", labels: Labels, count: int, random: RandomState) -> Splitting:
    order, starts = group_by_label(labels, count)
    rules = rules_for(block, plusplus=True, max_iter=SWEEPS, tol=1e-2, relabel=False)
    found = halve(block, order, np.array([starts[:-2], starts[1:-1]]).T.copy(), rules, random)
    gaps, sizes = found.centers[:, 0] - found.centers[:, 1], starts[1:-1] - starts[:-2]
    squared_gaps = np.einsum("ij,ij->i", gaps, gaps)
    return Splitting(found.centers, squared_gaps, sizes, np.add.reduce(found.weights, 1), found.pulls)


def rules_for(block: "VectorBlock", *, plusplus: bool, max_iter: int, tol: float, relabel: bool) -> Rules:
    single = block.dtype == np.float32 and not block.spherical
    return Rules(plusplus, int(max_iter), float(tol), single, block.spherical, relabel)


def descend(block: "VectorBlock", halves: Floats, children: Indices) -> Labels:
    """Follow each row down a tree: `halves` holds each split's two centres, and `children` a later split or ~label."""
    block.storage.check()
    splits = np.arange(len(children)) // 2
    if (
        halves.shape != (len(children), block.n_features)
        or ((children >= 0) & ((children <= splits) | (2 * children + 1 >= len(children)))).any()
        or len(children) % 2
    ):
        raise ValueError("The model's tree is damaged. Fit it again.")
    labels = np.zeros(block.n_rows, np.int32)
    if len(children):
        halves, children = np.require(halves, np.float64, ["C", "W"]), np.require(children, np.intp, ["C", "W"])
        task = partial(descend_tree, block.rows, halves, norms_of(halves, block.threads), children, labels)
        over_ranges(
            task, block.n_rows, block.n_rows * block.storage.row_time * 2 * len(children).bit_length(), block.threads
        )
        labels[block.blank_rows()] = 0
    return labels
