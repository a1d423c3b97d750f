"""A block of dense vectors on a GPU."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from kmeanspp.arrays import NO_FLOATS, NO_INDICES, Array, Floats, Indices, Labels, round_up
from kmeanspp.blocks.centers import Centers, Sample, Totals
from kmeanspp.blocks.coverage import Candidates
from kmeanspp.blocks.gpu_rows import GpuRows, to_device, to_host
from kmeanspp.blocks.part import GROUP, PartBlock, Seeds, invert
from kmeanspp.gpu_kernels import exact
from kmeanspp.gpu_kernels.launch import ones
from kmeanspp.gpu_kernels.sums import Grouping

_STRETCH = 1024


class GpuBlock(PartBlock):
    """Labels and costs stay on the device, and a pass returns only totals. Labels and distances come out as tensors.

    It has no `storage`. Finding the farthest rows, which is rare, is inherited, and works on copies of the costs.
    """

    def __init__(self, held: GpuRows, weights: Floats, threads: int) -> None:
        self.held, self.weights, self.threads, self.spherical = held, weights, threads, held.spherical
        self.n_rows, self.n_features = held.shape
        self.total_weight = float(weights.sum()) if weights.size else float(self.n_rows)
        self._weights = self._sent(weights) if weights.size else ones(self.n_rows, held.device)
        self.forget()

    def _sent(self, values: Array) -> Tensor:
        return to_device(values, self.held.device)

    def subset(self, chosen: Indices, weights: Floats | None = None, threads: int | None = None) -> Self:
        if weights is None:
            weights = self.weights[chosen] if self.weights.size else NO_FLOATS
        return type(self)(self.held.subset(chosen), weights, self.threads)

    def weighted(self, weights: Floats) -> Self:
        return type(self)(self.held, weights, self.threads)

    def largest(self) -> float:
        return self.held.check()

    def blank_rows(self) -> Indices:
        return to_host(torch.nonzero(self.held.rows.factors == 0)[:, 0]) if self.spherical else NO_INDICES

    def take(self, chosen: Indices) -> Floats:
        return self.held.take(chosen)

    def extract(self, chosen: Indices) -> Floats:
        return self.take(chosen)

    def forget(self) -> None:
        self._assignment: _Assignment | None = None
        self._costs: _Coverage | None = None

    def make_room(self, row_bytes: int) -> None:
        """The source has allowed for all that a block keeps."""

    def _labelled(self, centers: Centers) -> "_Assignment":
        if self._assignment is None or self._assignment.state != (centers.identity, centers.version):
            self.forget()
            self._assignment = _Assignment(self.held, centers)
        return self._assignment

    def step(self, centers: Centers) -> Totals:
        return self._totals(self._labelled(centers).grouping)

    def cell_totals(self, centers: Centers, cells: Floats, cell_starts: Indices) -> Totals:
        assignment = self._labelled(centers)
        labels, starts = torch.empty_like(assignment.labels), to_host(assignment.grouping.starts).tolist()
        for cluster in np.flatnonzero(np.diff(starts)):
            rows = assignment.grouping.order[starts[cluster] : starts[cluster + 1]]
            first, stop = cell_starts[cluster : cluster + 2].tolist()
            labels[rows] = self.held.subset(rows).nearest(Centers(cells[first:stop])) + first
        return self._totals(Grouping(labels, len(cells)))

    def _totals(self, grouping: Grouping) -> Totals:
        sums, weights = grouping.sums(self.held.rows, self._weights), self._weights_by(grouping)
        return Totals.of(to_host(sums), to_host(weights))

    def _weights_by(self, grouping: Grouping) -> Tensor:
        return grouping.totals(self._weights, ones(self.n_rows, self.held.device))

    def costs(self, centers: Centers) -> Floats:
        assignment = self._labelled(centers)
        return to_host(assignment.grouping.totals(assignment.costs, self._weights))

    def nearest(self, centers: Centers) -> Labels:
        return to_host(self._labelled(centers).labels)

    def row_costs(self, centers: Centers) -> Floats:
        return to_host(self._labelled(centers).costs)

    def squares_to(self, labels: Labels, positions: Floats, norms: Floats) -> Floats:
        return to_host(exact.measure(self.held.rows, self._sent(positions), self._sent(labels)))

    def labels(self, centers: Centers) -> Any:
        return self._sent(centers.ranks)[self._labelled(centers).labels]

    def predict(self, positions: Array) -> Any:
        labels = self.held.nearest(Centers(positions, spherical=self.spherical, threads=self.threads))
        return labels.masked_fill_(self.held.rows.factors == 0, 0)

    def distances(self, positions: Array, dtype: np.dtype[np.floating]) -> Any:
        self.held.check()
        centers = self._sent(Centers(positions, spherical=self.spherical, threads=self.threads).values)
        out = centers.new_empty((self.n_rows, len(centers)), dtype=getattr(torch, dtype.name))
        for first, rows in self.held.slabs(len(centers)):
            distances = torch.cdist(rows, centers, compute_mode="donot_use_mm_for_euclid_dist")
            out[first : first + len(rows)] = distances.square_().div_(2) if self.spherical else distances
        return out.masked_fill_((self.held.rows.factors == 0)[:, None], 1)

    def _covering(self, candidates: Candidates) -> "_Coverage":
        if self._costs is None or self._costs.identity != candidates.identity:
            self.forget()
            self._costs = _Coverage(self.held, candidates.identity)
        self._costs.update(candidates)
        return self._costs

    def cover(self, candidates: Candidates) -> Floats:
        coverage = self._covering(candidates)
        weights = self._weights_by(Grouping(coverage.owners, len(candidates)))
        return to_host(torch.cat([weights, (coverage.costs * self._weights).sum()[None]]))

    def draw_uncovered(self, candidates: Candidates, per_cost: float, seed: int) -> Sample:
        coverage = self._covering(candidates)
        return self._drawn(per_cost * coverage.costs, coverage.owners, seed)

    def draw_by_cost(self, centers: Centers, per_cost: Floats, per_weight: Floats, seed: int) -> Sample:
        found = self._labelled(centers)
        odds = self._sent(per_cost)[found.labels] * found.costs + self._sent(per_weight)[found.labels]
        return self._drawn(odds, found.labels, seed)

    def _drawn(self, odds: Tensor, labels: Tensor, seed: int) -> Sample:
        rows = torch.nonzero(self._sent(self.uniforms(seed, 0, self.n_rows)) < odds * self._weights)[:, 0]
        return Sample(self.take(to_host(rows)), to_host(labels[rows]))

    def _seeding_costs(self, seeds: Seeds | None) -> Tensor:
        return ones(self.n_rows, self.held.device) if seeds is None else self._covering(seeds).costs

    def seeding_mass(self, seeds: Seeds | None) -> float:
        return float((self._seeding_costs(seeds) * self._weights).sum())

    def locate(self, seeds: Seeds | None, targets: Floats) -> tuple[Indices, Floats]:
        # A running sum on the device could differ from run to run, so the host does that, over few numbers.
        costs, padding = self._seeding_costs(seeds), round_up(self.n_rows, _STRETCH) - self.n_rows
        masses = torch.nn.functional.pad(costs * self._weights, (0, padding)).view(-1, _STRETCH)
        stretches, targets = invert(to_host(masses.sum(dim=1)), targets)
        within = [invert(*pair)[0] for pair in zip(to_host(masses[self._sent(stretches)]), targets, strict=True)]
        rows = stretches * _STRETCH + within
        return rows, to_host(costs[self._sent(rows)])

    def gains(self, seeds: Seeds, group: int) -> Floats:
        coverage = self._covering(seeds)
        coverage.screen(seeds)
        return to_host(exact.gains(self.held.rows, *coverage.group(group), coverage.costs, self._weights))


class _Assignment:
    """Each row's nearest among centres as they were at one moment."""

    def __init__(self, held: GpuRows, centers: Centers) -> None:
        self.state, self._rows = (centers.identity, centers.version), held.rows
        self._positions = to_device(centers.values, held.device)
        self.labels = held.nearest(centers, self._positions)

    @cached_property
    def grouping(self) -> Grouping:
        return Grouping(self.labels, len(self._positions))

    @cached_property
    def costs(self) -> Tensor:
        return exact.measure(self._rows, self._positions, self.labels)


class _Coverage:
    """Each row's cost at its nearest candidate or seed. One pass screens the proposals for many steps of seeding."""

    def __init__(self, held: GpuRows, identity: bytes) -> None:
        self.identity, self._held, self._rounds_seen, self._seen, self._edition = identity, held, 0, 0, 0
        self.costs = torch.full(held.shape[:1], torch.inf, dtype=torch.float64, device=held.device)
        self.owners = torch.zeros(held.shape[:1], dtype=torch.int32, device=held.device)  # Kept for candidates only.

    def update(self, candidates: Candidates) -> None:
        for number, rows in enumerate(candidates.rounds[self._rounds_seen :], self._rounds_seen):
            edition, proposal = candidates.origins[number] if isinstance(candidates, Seeds) else (-1, 0)
            if edition == self._edition:
                exact.lower(self._held.rows, *self.group(proposal // GROUP), proposal % GROUP, self.costs)
            elif len(rows):
                found = _Assignment(self._held, Centers(rows))
                self.owners = torch.where(found.costs < self.costs, found.labels + self._seen, self.owners)
                self.costs = torch.minimum(self.costs, found.costs)
            self._seen += len(rows)
        self._rounds_seen = len(candidates.rounds)

    def screen(self, seeds: Seeds) -> None:
        if self._edition != seeds.edition:
            self._edition, self._proposals = seeds.edition, to_device(seeds.proposals, self._held.device)
            self._marks = self._held.marks(self._proposals, self.costs)

    def group(self, number: int) -> tuple[Tensor, Tensor]:
        """Some of the screened proposals, and their marks."""
        return self._proposals[number * GROUP : (number + 1) * GROUP], self._marks[number]
