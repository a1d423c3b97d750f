"""The mean silhouette (Rousseeuw 1987) of many clusterings of the same few rows."""

import numpy as np
from scipy import sparse

from kmeanspp.arrays import Labels
from kmeanspp.blocks.vectors import VectorBlock

_DENSE_VALUES = 1 << 22


class Silhouettes:
    """Measures the distances between the rows once."""

    def __init__(self, block: VectorBlock) -> None:
        rows, at_once = np.arange(block.n_rows), max(_DENSE_VALUES // block.n_features, 16)
        self._distances = np.empty((block.n_rows, block.n_rows))
        for first in range(0, block.n_rows, at_once):
            others = block.take(rows[first : first + at_once])
            self._distances[:, first : first + at_once] = block.distances(others, self._distances.dtype)
        self._weights = block.weights_of(rows)

    def mean(self, labels: Labels, n_clusters: int) -> float:
        rows, weights = np.arange(len(labels)), self._weights
        totals = sparse.csr_array((weights, (labels, rows)), (n_clusters, len(rows))) @ self._distances
        sizes = np.bincount(labels, weights, n_clusters)
        if np.count_nonzero(sizes) < 2:
            return np.nan
        company = sizes[labels] - weights
        with np.errstate(divide="ignore", invalid="ignore"):
            within = totals[labels, rows] / company
            totals /= sizes[:, None]
            totals[labels, rows] = totals[sizes == 0] = np.inf
            between = totals.min(axis=0)
            scores = np.where(company > 1e-9 * weights, (between - within) / np.maximum(between, within), 0)
        return float(np.average(np.nan_to_num(scores), weights=weights))
