"""The mean silhouette (Rousseeuw 1987) of many clusterings of the same few rows."""

import numpy as np
from scipy import sparse

from kmeanspp.arrays import Floats, Labels
from kmeanspp.blocks.vectors import VectorBlock

_DENSE_VALUES = 1 << 22


class Silhouettes:
    """Weighted rows, with the distance between each two."""

    def __init__(self, distances: Floats, weights: Floats, threads: int = 1) -> None:
        self._distances = VectorBlock.of(distances, weights=weights, threads=threads)

    @classmethod
    def of(cls, block: VectorBlock) -> "Silhouettes":
        rows, at_once = np.arange(block.n_rows), max(_DENSE_VALUES // block.n_features, 16)
        if 20 * block.storage.row_entries < block.n_features:  # Dense copies of such rows would be nearly all zeros.
            squares = _squares_between(block.extract(rows))
            return cls(squares / 2 if block.spherical else np.sqrt(squares), block.weights_of(rows), block.threads)
        distances = np.empty((block.n_rows, block.n_rows))
        for first in range(0, block.n_rows, at_once):
            others = block.take(rows[first : first + at_once])
            distances[:, first : first + at_once] = block.distances(others, distances.dtype)
        return cls(distances, block.weights_of(rows), block.threads)

    def mean(self, labels: Labels, n_clusters: int) -> float:
        rows, weights = np.arange(len(labels)), self._distances.weights
        found = self._distances.totals_by(labels, n_clusters)
        totals, sizes = found.sums, found.weights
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


def _squares_between(rows: sparse.csr_array) -> Floats:
    squares: Floats = (rows @ rows.T).toarray()
    norms = squares.diagonal().copy()
    squares *= -2
    squares += norms
    squares += norms[:, None]
    return np.maximum(squares, 0, out=squares)
