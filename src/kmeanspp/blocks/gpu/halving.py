"""Split every cluster of a GPU block in two, all at once."""

import torch
from numpy.random import RandomState
from torch import Tensor

from kmeanspp.blocks.centers import Splitting
from kmeanspp.blocks.gpu.rows import GpuRows, to_device, to_host
from kmeanspp.blocks.halving import SWEEPS
from kmeanspp.gpu_kernels.exact import measure
from kmeanspp.gpu_kernels.sums import Grouping
from kmeanspp.kernels.halving import UNIFORMS

_TICKETS = 2.0**32  # For each cluster's rows to share. A running sum of integers is the same in every run.


def split_clusters(held: GpuRows, weights: Tensor | None, clusters: Grouping, random: RandomState) -> Splitting:
    """Greedy k-means++ seeds, and a few of Lloyd's iterations."""
    labels, count = clusters.labels, clusters.n_clusters
    uniforms = to_device(random.random_sample((count, UNIFORMS)).T, held.device)

    def distances_to_drawn(odds: Tensor, uniforms: Tensor) -> Tensor:
        return measure(held.rows, held.scaled(_draw(clusters, odds, weights, uniforms)), labels)

    first = distances_to_drawn(uniforms.new_ones(len(labels)), uniforms[0])
    one, other = (distances_to_drawn(first, row) for row in uniforms[1:])
    one_is_better = clusters.totals(one.minimum(first), weights) <= clusters.totals(other.minimum(first), weights)
    sides = torch.where(one_is_better[labels], one, other) < first
    for sweep in range(SWEEPS + 1):
        sums, shares = Grouping(2 * labels + sides, 2 * count).sums(held.rows, weights)
        pulls = shares if held.rows.factors is None else torch.linalg.vector_norm(sums, dim=1)
        halves = sums.div_(torch.where(pulls > 0, pulls, 1)[:, None])
        if sweep < SWEEPS:
            nearer = measure(held.rows, halves, 2 * labels + 1) < measure(held.rows, halves, 2 * labels)
            sides = nearer & (pulls[1::2] > 0)[labels]
    squared_gaps = (halves[::2] - halves[1::2]).square_().sum(dim=1)
    found = squared_gaps, clusters.starts.diff(), shares[::2] + shares[1::2], pulls.view(count, 2)
    return Splitting(halves.view(count, 2, -1), *map(to_host, found))


def _draw(clusters: Grouping, odds: Tensor, weights: Tensor | None, uniforms: Tensor) -> Tensor:
    """A row of each cluster, in proportion to weight times odds. One without odds gets its first row, or else any."""
    shares = (odds if weights is None else odds * weights) / clusters.totals(odds, weights)[clusters.labels]
    tickets = shares.nan_to_num_(0).mul_(_TICKETS).ceil_().long().clamp_(min=1)[clusters.order]
    running = torch.nn.functional.pad(tickets.cumsum(0), (1, 0))
    before = running[clusters.starts]
    drawn = torch.searchsorted(running, before[:-1] + (before.diff() * uniforms).long(), right=True) - 1
    return clusters.order[drawn.clamp_(max=len(odds) - 1)]
