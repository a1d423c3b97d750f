"""A block of dense vectors on a GPU."""

from typing import Any, Self

import numpy as np
import torch
from numpy.random import RandomState
from torch import Tensor

from kmeanspp.arrays import NO_FLOATS, NO_INDICES, Array, Floats, Indices, stacked
from kmeanspp.blocks.centers import Centers, Farthest, Rivals, Sample, Splitting, Totals
from kmeanspp.blocks.coverage import Candidates
from kmeanspp.blocks.gpu.assignment import GpuAssignment
from kmeanspp.blocks.gpu.centers import GpuCenters, GpuTotals
from kmeanspp.blocks.gpu.halving import split_clusters
from kmeanspp.blocks.gpu.potential import GpuPotential, Masses, Proposals
from kmeanspp.blocks.gpu.rows import GpuRows, to_device, to_host
from kmeanspp.blocks.part import Seeds
from kmeanspp.blocks.vectors import SAME_DIRECTION, VectorBlock
from kmeanspp.blocks.weighted import WeightedRows
from kmeanspp.gpu_kernels.exact import measure
from kmeanspp.gpu_kernels.sums import Grouping


class GpuBlock(WeightedRows):
    """A `Block`, and a `PartBlock`. Labels, distances and sums are tensors that stay on the device."""

    def __init__(self, held: GpuRows, weights: Floats, dtype: np.dtype[Any], threads: int) -> None:
        super().__init__(held.shape[0], weights)
        self.held, self.dtype, self.threads, self.n_features = held, dtype, threads, held.shape[1]
        self.spherical, self.row_entries = held.rows.factors is not None, float(self.n_features)
        self._weights = self._sent(weights) if weights.size else None
        self.forget()

    def _sent(self, values: Any) -> Tensor:
        return to_device(values, self.held.device)

    def _of(self, held: GpuRows, weights: Floats) -> Self:
        return type(self)(held, weights, self.dtype, self.threads)

    def subset(self, chosen: Indices, weights: Floats) -> Self:
        return self._of(self.held.subset(self._sent(chosen)), weights)

    def window(self, chosen: Indices | Tensor) -> Self:
        return self.subset(chosen, self.weights[to_host(self._sent(chosen))] if self.weights.size else NO_FLOATS)

    def span(self, start: int, stop: int) -> Self:
        return self._of(self.held.subset(slice(start, stop)), self.weights[start:stop])

    def weighted(self, weights: Floats) -> Self:
        return self._of(self.held, weights)

    def block_of(self, rows: Any, weights: Floats) -> Self:
        return self._of(GpuRows.of(rows, self.held.device, self.spherical), weights)

    def take(self, chosen: Indices) -> Floats:
        return to_host(self.held.scaled(self._sent(chosen)))

    extract = take

    def load(self, chosen: Indices) -> VectorBlock:
        rows, weights = self.take(chosen).astype(self.dtype), self.weights[chosen] if self.weights.size else NO_FLOATS
        return VectorBlock.of(rows, weights=weights, spherical=self.spherical, threads=self.threads)

    def numbers(self, count: int) -> Any:
        return torch.arange(count, device=self.held.device)

    def empty_labels(self) -> Any:
        return torch.empty(self.n_rows, dtype=torch.int32, device=self.held.device)

    def largest(self) -> float:
        return self.held.check()

    def blank_rows(self) -> Indices:
        return to_host(torch.nonzero(self.held.rows.factors == 0)[:, 0]) if self.spherical else NO_INDICES

    def centers_at(self, positions: Any, rounded: bool = True) -> GpuCenters:
        single = rounded and self.dtype == np.float32
        return GpuCenters(positions, self.held.device, single=single, spherical=self.spherical)

    def forget(self) -> None:
        self.assignment: GpuAssignment | None = None
        self._coverage: _Coverage | None = None

    def make_room(self, row_bytes: int) -> None:
        """The source has allowed for all that a block keeps."""

    def affordable_cells(self) -> int:
        return 0  # A summary would take longer to make than the passes that it spares.

    def potential(self) -> GpuPotential:
        self.forget()
        return GpuPotential(self.held, self._weights)

    def _assigned(self, centers: Centers) -> GpuAssignment:
        if self.assignment is None or self.assignment.identity != centers.identity:
            self.forget()
            self.assignment = GpuAssignment(self.held, _on_gpu(centers))
        self.assignment.update()
        return self.assignment

    def step(self, centers: Centers) -> Totals:
        return GpuTotals.on_device(*self._assigned(centers).grouping.sums(self.held.rows, self._weights))

    def totals_by(self, labels: Any, n_clusters: int) -> Totals:
        return GpuTotals.on_device(*Grouping(labels, n_clusters).sums(self.held.rows, self._weights))

    def cell_totals(self, centers: Centers, cells: Floats, cell_starts: Indices) -> Totals:
        clusters, labels = self._assigned(centers).grouping, self.empty_labels()
        starts = to_host(clusters.starts).tolist()
        for cluster in np.flatnonzero(np.diff(starts)):
            rows, (first, stop) = clusters.order[starts[cluster] : starts[cluster + 1]], cell_starts[cluster:][:2]
            own = GpuCenters(cells[first:stop], self.held.device)
            labels[rows] = GpuAssignment(self.held.subset(rows), own).labels + int(first)
        return self.totals_by(labels, len(cells))

    def cluster_weights(self, centers: Centers) -> Floats:
        return self._weights_by(self._assigned(centers).grouping)

    def _weights_by(self, clusters: Grouping) -> Floats:
        return to_host(
            clusters.starts.diff().double() if self._weights is None else clusters.totals(self._weights, None)
        )

    def costs(self, centers: Centers) -> Floats:
        found = self._assigned(centers)
        return to_host(found.grouping.totals(found.costs, self._weights))

    def costs_by(self, labels: Any, centers: Centers) -> Floats:
        squares = measure(self.held.rows, _on_gpu(centers).positions, labels)
        return to_host(Grouping(labels, len(centers)).totals(squares, self._weights))

    def squares_to(self, labels: Any, positions: Floats, norms: Floats) -> Floats:
        return to_host(measure(self.held.rows, self._sent(positions), labels))

    def nearest(self, centers: Centers) -> Any:
        return self._assigned(centers).labels

    def nearest_two(self, centers: Centers) -> tuple[Any, Any]:
        runners_up = self.empty_labels()
        return GpuAssignment(self.held, _on_gpu(centers), runners_up).labels, runners_up

    def labels(self, centers: Centers) -> Any:
        return _on_gpu(centers).device_ranks[self.nearest(centers)]

    def farthest(self, centers: Centers) -> Farthest:
        found = self._assigned(centers)
        squares, chosen = found.grouping.largest(found.costs)
        rows = self.held.scaled(chosen)
        mixed = found.grouping.largest(measure(self.held.rows, rows, found.labels))[0] > SAME_DIRECTION * self.spherical
        return Farthest(to_host(rows), to_host(squares), self.weights_of(to_host(chosen)), to_host(mixed))

    def splitting(self, labels: Any, n_clusters: int, random: RandomState) -> Splitting:
        return split_clusters(self.held, self._weights, Grouping(labels, n_clusters), random)

    def rivals(self, centers: Centers, labels: Any, runners_up: Any) -> Rivals:
        positions, clusters = _on_gpu(centers).positions, Grouping(labels, len(centers))
        seconds = measure(self.held.rows, positions, runners_up)
        heirs = runners_up[clusters.largest(1 / (seconds + 1e-300))[1]]
        squared_gaps = measure(GpuRows(positions).rows, positions, heirs)
        return Rivals(to_host(clusters.totals(seconds, self._weights)), to_host(heirs), to_host(squared_gaps))

    def predict(self, positions: Array) -> Any:
        labels = GpuAssignment(self.held, self.centers_at(positions, rounded=False)).labels
        return labels.masked_fill_(self.held.rows.factors == 0, 0) if self.spherical else labels

    def distances(self, positions: Array, dtype: np.dtype[np.floating]) -> Any:
        self.held.check()
        centers = self.centers_at(positions, rounded=False).positions
        out = centers.new_empty((self.n_rows, len(centers)), dtype=getattr(torch, dtype.name))
        for first, rows in self.held.slabs(len(centers)):
            distances = torch.cdist(rows, centers, compute_mode="donot_use_mm_for_euclid_dist")
            out[first : first + len(rows)] = distances.square_().div_(2) if self.spherical else distances
        return out.masked_fill_(torch.eq(self.held.rows.factors, 0)[:, None], 1) if self.spherical else out

    def _covered(self, candidates: Candidates) -> "_Coverage":
        if self._coverage is None or self._coverage.identity != candidates.identity:
            self.forget()
            self._coverage = _Coverage(self.held, candidates.identity)
        self._coverage.update(candidates)
        return self._coverage

    def cover(self, candidates: Candidates) -> Floats:
        coverage = self._covered(candidates)
        weights = self._weights_by(Grouping(coverage.owners, len(candidates)))
        return np.append(weights, Masses(coverage.costs, self._weights).total)

    def draw_uncovered(self, candidates: Candidates, per_cost: float, seed: int) -> Sample:
        coverage = self._covered(candidates)
        return self._draw(per_cost * coverage.costs, coverage.owners, seed)

    def draw_by_cost(self, centers: Centers, per_cost: Floats, per_weight: Floats, seed: int) -> Sample:
        found = self._assigned(centers)
        odds = self._sent(per_cost)[found.labels] * found.costs + self._sent(per_weight)[found.labels]
        return self._draw(odds, found.labels, seed)

    def _draw(self, odds: Tensor, labels: Tensor, seed: int) -> Sample:
        chances = odds if self._weights is None else odds * self._weights
        rows = torch.nonzero(self._sent(self.uniforms(seed, 0, self.n_rows)) < chances)[:, 0]
        return Sample(self.take(rows), to_host(labels[rows]))

    def _seeding_costs(self, seeds: Seeds | None) -> Tensor:
        return self._sent(np.ones(self.n_rows)) if seeds is None else self._covered(seeds).costs

    def seeding_mass(self, seeds: Seeds | None) -> float:
        return Masses(self._seeding_costs(seeds), self._weights).total

    def locate(self, seeds: Seeds | None, targets: Floats) -> tuple[Indices, Floats]:
        costs = self._seeding_costs(seeds)
        rows = Masses(costs, self._weights).locate(targets)
        return to_host(rows), to_host(costs[rows])

    def gains(self, seeds: Seeds, proposals: Floats) -> Floats:
        return Proposals(self.held, self._sent(proposals), self._covered(seeds).costs, self._weights).all_gains()


def _on_gpu(centers: Centers) -> GpuCenters:
    assert isinstance(centers, GpuCenters)
    return centers


class _Coverage:
    """Each row's nearest among candidates that arrive in rounds, and its cost there."""

    def __init__(self, held: GpuRows, identity: bytes) -> None:
        self.identity, self._held, self._rounds_seen, self._seen = identity, held, 0, 0
        self.costs = torch.full(held.shape[:1], torch.inf, dtype=torch.float64, device=held.device)
        self.owners = torch.zeros(held.shape[:1], dtype=torch.int32, device=held.device)

    def update(self, candidates: Candidates) -> None:
        if len(candidates) > self._seen:
            new = GpuCenters(stacked(candidates.rounds[self._rounds_seen :]), self._held.device)
            found = GpuAssignment(self._held, new)
            self.owners = torch.where(found.costs < self.costs, found.labels + self._seen, self.owners)
            self.costs = torch.minimum(self.costs, found.costs)
        self._rounds_seen, self._seen = len(candidates.rounds), len(candidates)
