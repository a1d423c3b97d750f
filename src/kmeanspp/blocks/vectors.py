"""A block of dense or sparse vectors in memory."""

from functools import partial
from typing import Any, Self

import numpy as np

from kmeanspp.arrays import Array, Floats, Indices, Labels, generator_from, read_only
from kmeanspp.blocks.assignment import Assignment
from kmeanspp.blocks.centers import Centers, Farthest, Totals, norms_of
from kmeanspp.blocks.dense import DenseStorage
from kmeanspp.blocks.potential import VectorPotential
from kmeanspp.blocks.sparse import SparseStorage
from kmeanspp.blocks.storage import NO_FLOATS, NO_INDICES, Storage
from kmeanspp.kernels.distances import nearest_by_subtraction
from kmeanspp.kernels.totals import measure_rows, total_by_cluster
from kmeanspp.threads import over_ranges

_SAME_DIRECTION = 1e-28  # Multiples of one row differ by rounding once they are scaled to unit length.


class VectorBlock:
    """Rows with positive weights. An empty `weights` stands for all ones.

    A block remembers labels and bounds for the last centres it was shown. That changes only how long an answer takes.
    """

    def __init__(self, storage: Storage, subset: Indices, weights: Floats, threads: int) -> None:
        self.storage, self.weights, self.threads = storage, read_only(weights), threads
        self.rows = storage.rows._replace(subset=subset) if subset.size else storage.rows
        self.n_rows, self.n_features = subset.size or storage.shape[0], storage.shape[1]
        self.spherical = storage.spherical
        self.dtype = np.dtype(np.float32 if self.rows.values.dtype == np.float32 else np.float64)
        self.total_weight = float(weights.sum()) if weights.size else float(self.n_rows)
        self.forget()

    @classmethod
    def of(cls, X: Any, *, weights: Floats = NO_FLOATS, spherical: bool = False, threads: int = 1) -> Self:
        """Wrap a NumPy matrix or a SciPy CSR matrix, without copying it. Refuses NaN, infinity and overflow."""
        kind = DenseStorage if isinstance(X, np.ndarray) else SparseStorage
        return cls(kind(X, spherical, threads), NO_INDICES, weights, threads)

    def subset(self, chosen: Indices, weights: Floats | None = None, threads: int | None = None) -> Self:
        """At least one of the rows, without copying, with their own weights unless others are given."""
        if weights is None:
            weights = self.weights[chosen] if self.weights.size else NO_FLOATS
        sources = self.rows.subset[chosen] if self.rows.subset.size else chosen
        return type(self)(self.storage, sources, weights, threads or self.threads)

    def weighted(self, weights: Floats) -> Self:
        """The same rows with other weights."""
        return type(self)(self.storage, self.rows.subset, weights, self.threads)

    def blank_rows(self) -> Indices:
        """The rows of zeros in a spherical block. They have no direction, so they must not reach an algorithm."""
        factors, subset = self.rows.factors, self.rows.subset
        return np.flatnonzero((factors[subset] if subset.size else factors) == 0) if self.spherical else NO_INDICES

    def sample(self, count: int, random: np.random.RandomState) -> Indices:
        """Rows drawn one after another in proportion to weight, without replacement."""
        generator = generator_from(random)
        if not self.weights.size:
            return generator.choice(self.n_rows, count, replace=False)
        arrivals = generator.standard_exponential(self.n_rows) / self.weights
        first = np.argpartition(arrivals, count - 1)[:count]
        return first[np.argsort(arrivals[first])]

    def take(self, chosen: Indices) -> Floats:
        """Dense copies of some rows, scaled to unit length if the block is spherical."""
        return self.storage.take(self.rows, chosen)

    def weights_of(self, chosen: Indices) -> Floats:
        return self.weights[chosen] if self.weights.size else np.ones(len(chosen))

    def centers_at(self, positions: Array) -> Centers:
        """Centres to fit to these rows."""
        return Centers(positions, single=self.dtype == np.float32, spherical=self.spherical, threads=self.threads)

    def forget(self) -> None:
        """Free the labels and bounds."""
        self.assignment: Assignment | None = None
        self._known_costs: tuple[int, Floats, Indices] | None = None

    def potential(self) -> VectorPotential:
        self.forget()
        self.storage.expect_passes()
        return VectorPotential(self.storage, self.rows, self.n_rows, self.weights, self.threads)

    def _assigned(self, centers: Centers, pruned: bool = False) -> Assignment:
        known = self.assignment
        if known is None or known.identity != centers.identity or pruned > known.pruned:
            del known
            self.forget()
            if pruned:
                self.storage.expect_passes()
            known = self.assignment = Assignment(self.storage, self.rows, self.n_rows, centers, self.threads, pruned)
        known.update(centers)
        return known

    def step(self, centers: Centers) -> Totals:
        """Assign each row to its nearest centre, and add up the clusters. The next step overwrites the result."""
        return self._assigned(centers, pruned=True).totals(centers, self.weights)

    def cluster_weights(self, centers: Centers) -> Floats:
        """The total weight of each centre's rows."""
        assignment = self._assigned(centers)
        if assignment.pruned:
            return assignment.totals(centers, self.weights).weights
        return np.bincount(assignment.labels, self.weights if self.weights.size else None, len(centers)).astype(float)

    def nearest(self, centers: Centers) -> Labels:
        """The index of each row's nearest centre. The next step overwrites the result."""
        return self._assigned(centers).labels

    def labels(self, centers: Centers) -> Labels:
        """The rank of each row's nearest centre."""
        return centers.ranks[self.nearest(centers)]

    def predict(self, positions: Array) -> Labels:
        """The index of each row's nearest among fitted centres."""
        if self.n_rows * self.storage.row_time > 200 + 2 * self.n_features:
            labels = self.nearest(Centers(positions, spherical=self.spherical, threads=self.threads))
            self.forget()
        else:
            positions = read_only(Centers(positions, spherical=True).values if self.spherical else positions)
            norms = NO_FLOATS if isinstance(self.storage, DenseStorage) else norms_of(positions, self.threads)
            labels = np.zeros(self.n_rows, np.int32)
            nearest_by_subtraction(self.rows, positions, norms, labels)
        if self.spherical:
            labels[self.blank_rows()] = 0
        return labels

    def rivals(self, centers: Centers, count: int) -> tuple[Labels, Labels]:
        """Each row's nearest centre, and about the `count` next nearest, in order, padded with the nearest."""
        assignment = Assignment(self.storage, self.rows, self.n_rows, centers, self.threads, pruned=False)
        rivals = np.empty((self.n_rows, count), np.int32)
        assignment.update(centers, rivals)
        return assignment.labels, rivals

    def measure(self, labels: Labels, positions: Floats, norms: Floats) -> Floats:
        """Each row's squared distance to the position that its label names."""
        squares = np.empty(self.n_rows)
        task = partial(measure_rows, self.rows, labels, positions, norms, squares)
        over_ranges(task, self.n_rows, self.n_rows * self.storage.row_time, self.threads)
        return squares

    def total(self, labels: Labels, values: Floats, n_clusters: int) -> tuple[Floats, Indices]:
        """Each cluster's weighted sum of values, and its row of largest value, or -1."""
        totals, largest_at = np.zeros(n_clusters), np.full(n_clusters, -1, np.intp)
        total_by_cluster(labels, values, self.weights, totals, largest_at)
        return totals, largest_at

    def row_costs(self, centers: Centers) -> Floats:
        """Each row's squared distance to its nearest centre."""
        return self.measure(self.nearest(centers), centers.values, centers.norms)

    def costs(self, centers: Centers) -> Floats:
        """Each cluster's weighted sum of squared distances."""
        return self._costs(centers)[0]

    def _costs(self, centers: Centers) -> tuple[Floats, Indices]:
        labels = self.nearest(centers)
        if self._known_costs is None or self._known_costs[0] != centers.version:
            self._known_costs = centers.version, *self.total(labels, self.row_costs(centers), len(centers))
        return self._known_costs[1:]

    def farthest(self, centers: Centers) -> Farthest:
        labels, farthest_at = self.nearest(centers), self._costs(centers)[1]
        chosen = np.maximum(farthest_at, 0)
        rows = self.take(chosen)
        squares = self.subset(chosen).measure(labels[chosen], centers.values, centers.norms)
        spreads = self.measure(labels, rows, norms_of(rows, self.threads))
        mixed = spreads[self.total(labels, spreads, len(centers))[1]] > _SAME_DIRECTION * self.spherical
        occupied = farthest_at >= 0
        return Farthest(rows, np.where(occupied, squares, -1), self.weights_of(chosen), mixed & occupied)

    def distances(self, positions: Array, dtype: np.dtype[np.floating]) -> Array:
        """The distance from each row to each centre: Euclidean, or 1 - cos if the block is spherical."""
        out = np.empty((self.n_rows, len(positions)), dtype)
        centers = Centers(positions, spherical=self.spherical, threads=self.threads)
        self.storage.distances(self.rows, centers, out, self.threads)
        out[self.blank_rows()] = 1
        return out
