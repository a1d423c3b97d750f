"""A block of dense or sparse vectors in memory."""

from typing import Any, Self

import numpy as np

from kmeanspp.arrays import (
    NO_FLOATS,
    NO_INDICES,
    Array,
    Floats,
    Indices,
    Labels,
    read_only,
    round_up,
)
from kmeanspp.blocks.assignment import Assignment
from kmeanspp.blocks.centers import Centers, Farthest, Rivals, Sample, Splitting, Totals, norms_of
from kmeanspp.blocks.coverage import Candidates, Coverage
from kmeanspp.blocks.dense import INTEGER_COLUMNS, DenseStorage
from kmeanspp.blocks.drawing import draw, odds_by_cost
from kmeanspp.blocks.grouping import group_by_label, largest_by_label, total_by_label
from kmeanspp.blocks.halving import split_clusters
from kmeanspp.blocks.potential import ScreenedPotential, VectorPotential
from kmeanspp.blocks.rehearsal import rehearse_screens
from kmeanspp.blocks.sparse import SparseStorage
from kmeanspp.blocks.storage import LARGEST_VALUE, Storage
from kmeanspp.blocks.sums import RunningSums, measure
from kmeanspp.blocks.view import View
from kmeanspp.blocks.weighted import WeightedRows
from kmeanspp.kernels.distances import nearest_by_subtraction
from kmeanspp.kernels.pointers import WORD

_ALWAYS_AFFORDABLE = 1 << 19  # Bytes.
_SLAB = 32_768
_WORTH_SPARING = 100_000
SAME_DIRECTION = 1e-28  # Multiples of one row differ by rounding once they are scaled to unit length.


class VectorBlock(WeightedRows):
    """A `Block` that remembers labels and bounds for the last centres it was shown, which changes only its speed."""

    unchecked = False  # Whether it falls to the next assignment to refuse bad values.

    def __init__(self, storage: Storage, subset: Indices, weights: Floats, threads: int) -> None:
        super().__init__(subset.size or storage.shape[0], weights)
        self.storage, self.threads = storage, threads
        self.rows = storage.rows._replace(subset=subset) if subset.size else storage.rows
        self.n_features, self.row_entries = storage.shape[1], storage.row_entries
        self.view = View(storage, self.rows, self.n_rows, self.weights, threads)
        self.spherical = storage.spherical
        self.dtype = np.dtype(np.float32 if self.rows.values.dtype == np.float32 else np.float64)
        self.forget()

    @classmethod
    def of(cls, X: Any, *, weights: Floats = NO_FLOATS, spherical: bool = False, threads: int = 1) -> Self:
        """Wrap a NumPy matrix or a SciPy CSR matrix, without copying it or checking its values."""
        kind = DenseStorage if isinstance(X, np.ndarray) else SparseStorage
        return cls(kind(X, spherical, threads), NO_INDICES, weights, threads)

    def subset(self, chosen: Indices, weights: Floats | None = None, threads: int | None = None) -> Self:
        """At least one of the rows, without copying, with their own weights unless others are given."""
        if weights is None:
            weights = self.weights[chosen] if self.weights.size else NO_FLOATS
        return type(self)(self.storage, self.view.sources(chosen), weights, threads or self.threads)

    def weighted(self, weights: Floats) -> Self:
        """The same rows with other weights."""
        return type(self)(self.storage, self.rows.subset, weights, self.threads)

    def check_for_fitting(self) -> None:
        """Refuse values that cannot be clustered. Encoding, which a fit needs anyway, can spare a pass for that."""
        if self.rows.values.size > _WORTH_SPARING and self.n_features >= INTEGER_COLUMNS:
            self.storage.screening.expect_passes()
            if self.storage.screening.clears():
                return
        elif self.n_features >= INTEGER_COLUMNS and isinstance(self.storage, DenseStorage):
            rehearse_screens(self.dtype)
        if 0 < self.storage.check() < 1 / LARGEST_VALUE and not self.spherical:
            raise ValueError("Input X holds only values so small that their squares vanish. Scale the data up.")

    def blank_rows(self) -> Indices:
        """The rows of zeros in a spherical block. They have no direction, so they must not reach an algorithm."""
        factors, subset = self.rows.factors, self.rows.subset
        return np.flatnonzero((factors[subset] if subset.size else factors) == 0) if self.spherical else NO_INDICES

    def take(self, chosen: Indices) -> Floats:
        """Dense copies of some rows, scaled to unit length if the block is spherical."""
        return self.storage.take(self.view.sources(chosen))

    def extract(self, chosen: Indices) -> Any:
        """Like `take`, but sparse rows stay sparse."""
        return self.storage.extract(self.view.sources(chosen))

    def load(self, chosen: Indices) -> Self:
        return self.subset(chosen)

    window = load

    def span(self, start: int, stop: int) -> Self:
        return self.subset(np.arange(start, stop))

    def numbers(self, count: int) -> Indices:
        return np.arange(count)

    def empty_labels(self) -> Labels:
        return np.empty(self.n_rows, np.int32)

    def largest(self) -> float:
        """The largest magnitude. Finding it refuses values that have no distances."""
        return self.storage.check()

    def block_of(self, rows: Any, weights: Floats) -> Self:
        """Other rows, such as a summary of these, to be worked on in the same way."""
        return self.of(rows, weights=weights, spherical=self.spherical, threads=self.threads)

    def centers_at(self, positions: Array, rounded: bool = True) -> Centers:
        single = rounded and self.dtype == np.float32
        return Centers(positions, single=single, spherical=self.spherical, threads=self.threads)

    def affordable_cells(self) -> int:
        # Making a summary takes a few dense float64 copies of it, which must be small beside the data.
        free = self.storage.spare_bytes / (2 if self.storage.screening.stored_bytes else 1)
        return int(self.n_rows * (free + 6) / (32 * self.n_features + 80))

    def forget(self) -> None:
        """Free the labels and bounds."""
        self.assignment: Assignment | None = None
        self._coverage: Coverage | None = None
        self._known_costs: tuple[int, Floats] | None = None

    def make_room(self, row_bytes: int) -> None:
        """Free the labels and bounds if that many more bytes for each row would not otherwise fit."""
        if self.assignment and self.n_rows * (row_bytes - self.assignment.spare_bytes) > _ALWAYS_AFFORDABLE:
            self.assignment = None

    def potential(self) -> VectorPotential:
        self.forget()
        return (VectorPotential if self.n_rows * self.storage.row_time <= 3000 else ScreenedPotential)(self.view)

    def _assigned(self, centers: Centers, pruned: bool = False) -> Assignment:
        known = self.assignment
        if known is None or known.identity != centers.identity or pruned > known.pruned:
            del known
            self.forget()
            known = self.assignment = Assignment.suited_to(self.view, centers, pruned)
        known.update(centers)
        if self.unchecked and not known.clears:
            self.storage.check()
        return known

    def run_ahead(self, centers: Centers, most: int, least_shift: float) -> tuple[int, float]:
        """After a step, take up to `most` of Lloyd's iterations at once, if that is quicker than one by one.

        They end at one that shifts no more than `least_shift` or empties a cluster. Returns how many, and its shift.
        """
        return self.assignment.run_ahead(centers, most, least_shift) if self.assignment else (0, 0.0)

    def step(self, centers: Centers) -> Totals:
        """Assign each row to its nearest centre, and add up the clusters. The next step overwrites the result."""
        return self._assigned(centers, pruned=True).totals(len(centers))

    def cluster_weights(self, centers: Centers) -> Floats:
        """The total weight of each centre's rows."""
        assignment = self._assigned(centers)
        if assignment.pruned:
            return assignment.totals(len(centers)).weights
        return total_by_label(assignment.labels, self.weights, len(centers))

    def nearest(self, centers: Centers) -> Labels:
        """The index of each row's nearest centre. The next step overwrites the result."""
        return self._assigned(centers).labels

    def labels(self, centers: Centers) -> Labels:
        """The rank of each row's nearest centre."""
        nearest = self.nearest(centers)
        self.make_room(12)
        return centers.ranks[nearest]

    def predict(self, positions: Array) -> Labels:
        """The index of each row's nearest among fitted centres."""
        # An assignment takes a fixed time to set up, and more for each of the centres' values.
        if len(positions) * (self.n_rows * self.storage.row_time - 2 * self.n_features) > 30_000:
            centers = Centers(positions, spherical=self.spherical, threads=self.threads)
            assignment = Assignment.suited_to(self.view, centers, pruned=False)
            assignment.update(centers)
            labels = assignment.labels
            if not assignment.clears:
                self.storage.check()
        else:
            self.storage.check()
            positions = read_only(Centers(positions, spherical=True).values if self.spherical else positions)
            norms = NO_FLOATS if isinstance(self.storage, DenseStorage) else norms_of(positions, self.threads)
            labels = np.zeros(self.n_rows, np.int32)
            nearest_by_subtraction(self.rows, positions, norms, labels)
        if self.spherical:
            labels[self.blank_rows()] = 0
        return labels

    def nearest_two(self, centers: Centers) -> tuple[Labels, Labels]:
        """Each row's nearest centre and, within the screen's margin, its next nearest, or the nearest again."""
        return Assignment.suited_to(self.view, centers, pruned=False).with_runners_up(centers)

    def squares_to(self, labels: Labels, positions: Floats, norms: Floats) -> Floats:
        """Each row's squared distance to the position that its label names."""
        squares = np.empty(self.n_rows)
        measure(self.view, labels, positions, norms, squares)
        return squares

    def row_costs(self, centers: Centers) -> Floats:
        """Each row's squared distance to its nearest centre."""
        return self.squares_to(self.nearest(centers), centers.values, centers.norms)

    def costs(self, centers: Centers) -> Floats:
        """Each cluster's weighted sum of squared distances."""
        labels = self.nearest(centers)
        if self._known_costs is None or self._known_costs[0] != centers.version:
            self._known_costs = centers.version, self.costs_by(labels, centers)
        return self._known_costs[1]

    def farthest(self, centers: Centers) -> Farthest:
        """Each cluster's farthest row, the first among equals."""
        labels = self.nearest(centers)
        squares, chosen = largest_by_label(labels, self.row_costs(centers), len(centers))
        rows = self.take(chosen)
        spreads, _ = largest_by_label(labels, self.squares_to(labels, rows, norms_of(rows, self.threads)), len(rows))
        return Farthest(rows, squares, self.weights_of(chosen), spreads > SAME_DIRECTION * self.spherical)

    def draw_by_cost(self, centers: Centers, per_cost: Floats, per_weight: Floats, seed: int) -> Sample:
        """Draw each row with probability weight * (per_cost * cost + per_weight), at the rates of its cluster."""
        labels, squares = self.nearest(centers), self.row_costs(centers)
        return self._sample(draw(self, odds_by_cost(labels, squares, per_cost, per_weight), seed, self.threads), labels)

    def thinned(self, centers: Centers, per_cost: Floats, per_weight: Floats, seed: int) -> Self:
        """The rows that `draw_by_cost` draws, without copying, weighted so as to stand for all the rows."""
        odds = odds_by_cost(self.nearest(centers), self.row_costs(centers), per_cost, per_weight)
        chosen = draw(self, odds, seed, self.threads)
        return self.subset(chosen, np.maximum(self.weights_of(chosen), 1 / odds(chosen)))

    def _sample(self, chosen: Indices, labels: Labels) -> Sample:
        return Sample(self.extract(chosen), labels[chosen])

    def cell_totals(self, centers: Centers, cells: Floats, cell_starts: Indices) -> Totals:
        """Add up the rows by the nearest of their own cluster's `cells`, which begin at `cell_starts`."""
        nearest = self.nearest(centers)
        self.make_room(16)
        members, starts = group_by_label(nearest, len(centers))
        del nearest
        labels = np.zeros(self.n_rows, np.int32)
        for cluster in np.flatnonzero(np.diff(starts[:-1])):
            own = Centers(cells[cell_starts[cluster] : cell_starts[cluster + 1]])
            for first in range(starts[cluster], starts[cluster + 1], _SLAB):
                rows = members[first : min(first + _SLAB, starts[cluster + 1])]
                labels[rows] = self.subset(rows, NO_FLOATS).nearest(own) + cell_starts[cluster]
        del members, rows
        return self.totals_by(labels, len(cells))

    def totals_by(self, labels: Labels, n_clusters: int) -> Totals:
        """Add up the rows by any labels."""
        padded, sums = np.zeros(round_up(self.n_rows, WORD), np.int32), RunningSums(self.view, n_clusters)
        padded[: self.n_rows] = labels
        sums.follow(padded, self.n_rows)
        return sums.totals

    def costs_by(self, labels: Labels, centers: Centers) -> Floats:
        """For each centre, the weighted sum of squared distances of the rows that any labels give it."""
        return measure(self.view, labels, centers.values, centers.norms, NO_FLOATS)

    def splitting(self, labels: Labels, n_clusters: int, random: np.random.RandomState) -> Splitting:
        return split_clusters(self, labels, n_clusters, random)

    def rivals(self, centers: Centers, labels: Labels, runners_up: Labels) -> Rivals:
        seconds = self.squares_to(runners_up, centers.values, centers.norms)
        costs = total_by_label(labels, seconds * self.weights if self.weights.size else seconds, len(centers))
        nearness = np.reciprocal(np.add(seconds, 1e-300, out=seconds), out=seconds)
        heirs = runners_up[largest_by_label(labels, nearness, len(centers))[1]]
        gaps = centers.values - centers.values[heirs]
        return Rivals(costs, heirs, np.einsum("ij,ij->i", gaps, gaps))

    def cover(self, candidates: Candidates) -> Floats:
        """Each candidate's weight of nearest rows and, last, the total cost."""
        coverage = self._covered(candidates)
        weights = total_by_label(coverage.owners, self.weights, len(candidates))
        return np.append(weights, self.weighted_sum(coverage.costs))

    def draw_uncovered(self, candidates: Candidates, per_cost: float, seed: int) -> Sample:
        """Draw each row with probability `per_cost` times its weight and its cost at the nearest candidate."""
        coverage = self._covered(candidates)
        chosen = draw(self, lambda rows: per_cost * coverage.costs[rows], seed, self.threads)
        return self._sample(chosen, coverage.owners)

    def _covered(self, candidates: Candidates) -> Coverage:
        if self._coverage is None or self._coverage.identity != candidates.identity:
            self.forget()
            self._coverage = Coverage(self.view, candidates.identity)
        self._coverage.update(candidates)
        return self._coverage

    def weighted_sum(self, values: Floats) -> float:
        return float(np.einsum("i,i", values, self.weights) if self.weights.size else values.sum())

    def distances(self, positions: Array, dtype: np.dtype[np.floating]) -> Array:
        """The distance from each row to each centre: Euclidean, or 1 - cos if the block is spherical."""
        self.storage.check()
        out = np.empty((self.n_rows, len(positions)), dtype)
        centers = Centers(positions, spherical=self.spherical, threads=self.threads)
        self.storage.distances(self.rows, centers, out, self.threads)
        if self.spherical:
            out[self.blank_rows()] = 1
        return out
