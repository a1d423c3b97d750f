"""A weighted summary of many rows: the means of small cells within each cluster."""

import numpy as np
from numpy.random import RandomState

from kmeanspp.arrays import Floats, Indices, dense, seed_from
from kmeanspp.blocks.centers import Centers, Sample
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.datasets.dataset import Block, Dataset

_ROWS_PER_CELL = 128  # Enough to place its mean. A sample stands in for any more.


def summarise(data: Dataset, centers: Centers, size: int, random: RandomState) -> Block:
    """About `size` weighted rows. While no cell is divided, any centres cost on them what they cost on the data, less
    a constant. For tall data in memory, a weighted sample stands in for the rows, so that holds only on average.
    """
    if isinstance(data, VectorBlock) and data.n_rows > 2 * _ROWS_PER_CELL * size:
        data = data.thinned(centers, *_rates(data, centers, _ROWS_PER_CELL * size), seed_from(random))
    starts = _cell_starts(centers, data.draw_by_cost(centers, *_rates(data, centers, size), seed_from(random)))
    cells = data.cell_totals(centers, *starts)
    filled = cells.weights > 0
    means, weights = cells.sums[filled], cells.weights[filled]
    del starts, cells
    means /= weights[:, None]
    if data.spherical:  # A cell pulls on a centre with the length of its sum.
        weights = weights * np.sqrt(np.einsum("ij,ij->i", means, means))
        means, weights = means[weights > 0], weights[weights > 0]
    return data.block_of(means.astype(data.dtype, copy=False), weights)


def _rates(data: Dataset, centers: Centers, count: int) -> tuple[Floats, Floats]:
    """For each cluster, odds for each unit of cost and of weight that draw about `count` rows in all.

    Half are drawn by cost, so that outliers are neither missed nor averaged away.
    """
    weights, costs = data.cluster_weights(centers), data.costs(centers)
    quotas = count * (0.5 / len(centers) + 0.5 * costs / costs.sum()).clip(max=4 / len(centers))
    with np.errstate(divide="ignore", over="ignore"):
        per_cost, per_weight = (np.where(sums > 0, quotas / 2 / sums, 0).clip(max=1e300) for sums in (costs, weights))
    return per_cost, per_weight


def _cell_starts(centers: Centers, sample: Sample) -> tuple[Floats, Indices]:
    """The centres and the sample's distinct rows, in order of cluster, and where each cluster's begin."""
    everyone = np.arange(len(centers))
    starts, owners = np.vstack([centers.values, dense(sample.rows)]), np.concatenate([everyone, sample.labels])
    # Copies of a start would tie for every row. One projection tells them apart well enough.
    _, distinct = np.unique(np.einsum("ij,j", starts, np.cos(np.arange(starts.shape[1]))), return_index=True)
    distinct = np.union1d(distinct, everyone)
    order = distinct[np.argsort(owners[distinct], kind="stable")]
    return starts[order], np.searchsorted(owners[order], np.arange(len(centers) + 1))
