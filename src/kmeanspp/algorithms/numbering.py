"""Finish a fit: number the clusters so that equal clusterings get equal numbers, and fix the centres as stored."""

from functools import cmp_to_key

import numpy as np

from kmeanspp.algorithms.lloyd import fill_empty_clusters, total_cost
from kmeanspp.arrays import Array, Floats, Indices
from kmeanspp.blocks.centers import Centers
from kmeanspp.datasets.dataset import Dataset

_ROUNDING = 1e-12
_COLUMNS_AT_ONCE = 512


def finish(data: Dataset, centers: Centers, numbered: bool) -> tuple[Array, int, float]:
    """The centres to store, which `centers` then match exactly, how many of them have rows, and their cost."""
    cost = None if data.spherical else total_cost(data, centers)  # It is known by now, and numbering leaves it so.
    if numbered:
        centers.rank(canonical_order(data.cluster_weights(centers), centers.values))
    stored = centers.export(data.dtype)
    if not (weights := data.cluster_weights(centers)).all():
        fill_empty_clusters(data, centers)
        stored, cost, weights = centers.export(data.dtype), None, data.cluster_weights(centers)
    return stored, int(np.count_nonzero(weights)), total_cost(data, centers) if cost is None else cost


def canonical_order(weights: Floats, positions: Floats) -> Indices:
    """Clusters by falling weight, then by rising coordinates. Differences that rounding could cause do not count."""
    sizes, firsts = weights.tolist(), positions[:, 0].tolist()
    decisive = _ROUNDING * 2001 * max(positions.max(), -positions.min())  # In the first column, which settles most.

    def compare(a: int, b: int) -> float:
        if abs(sizes[a] - sizes[b]) > _ROUNDING * sizes[a]:
            return float(sizes[b] - sizes[a])
        if abs(firsts[a] - firsts[b]) > decisive:
            return float(firsts[a] - firsts[b])
        for first in range(0, positions.shape[1], _COLUMNS_AT_ONCE):
            ours, theirs = positions[(a, b), first : first + _COLUMNS_AT_ONCE]
            gaps = np.abs(ours - theirs)
            real = gaps > _ROUNDING * (np.abs(ours) / 8 + 1000 * gaps.max())
            if real[column := real.argmax()]:
                return float(ours[column] - theirs[column])
        return 0

    nearly = np.lexsort([positions[:, 0], -weights]).tolist()
    return np.array(sorted(nearly, key=cmp_to_key(compare)))  # type: ignore[arg-type]
