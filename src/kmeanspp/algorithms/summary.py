"""A weighted summary of many rows: the means of small cells within each cluster."""

import numpy as np
from numpy.random import RandomState

from kmeanspp.arrays import dense, seed_from
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.datasets.dataset import Dataset


def summarise(data: Dataset, centers: Centers, size: int, random: RandomState) -> VectorBlock:
    """About `size` weighted rows. While no cell is divided, any centres cost on them what they cost on the data, less
    a constant.
    """
    weights, costs = data.cluster_weights(centers), data.costs(centers)
    quotas = size * (0.5 / len(centers) + 0.5 * costs / costs.sum()).clip(max=4 / len(centers))
    # Half the cells start at rows drawn by cost, so that outliers are not averaged away.
    with np.errstate(divide="ignore", over="ignore"):
        rates = [np.where(amounts > 0, quotas / 2 / amounts, 0).clip(max=1e300) for amounts in (costs, weights)]
    sample = data.draw_by_cost(centers, *rates, seed_from(random))
    # Every centre starts a cell too, so that no cluster is without one.
    starts, owners = (
        np.vstack([centers.values, dense(sample.rows)]),
        np.concatenate([np.arange(len(centers)), sample.labels]),
    )
    _, distinct = np.unique(np.einsum("ij,j", starts, np.cos(np.arange(data.n_features))), return_index=True)
    distinct = np.union1d(distinct, np.arange(len(centers)))  # Copies of a start would tie for every row.
    order = distinct[np.argsort(owners[distinct], kind="stable")]
    cells = data.cell_totals(centers, starts[order], np.searchsorted(owners[order], np.arange(len(centers) + 1)))
    filled = cells.weights > 0
    means, weights = cells.sums[filled] / cells.weights[filled, None], cells.weights[filled]
    if data.spherical:  # A cell pulls on a centre with the length of its sum.
        weights = weights * np.sqrt(np.einsum("ij,ij->i", means, means))
    means, weights = means[weights > 0].astype(data.dtype, copy=False), weights[weights > 0]
    return data.block_of(means, weights)
