"""Hartigan's single-row moves (Hartigan and Wong 1979)."""

from typing import Any

import numpy as np

from kmeanspp.arrays import Array, Floats, Labels
from kmeanspp.kernels.compiler import inline, kernel
from kmeanspp.kernels.pointers import at, widen
from kmeanspp.kernels.rows import Rows, add_row, factor_of, scaled_distance, source_of

# The rows of the clusters' ledger: the weight, the squared length of the sum, and when the cluster last changed.
WEIGHT, NORM, CHANGED_AT, LEDGER_SIZE = range(4)


@inline
def cost_of_joining(
    rows: Rows, source: int, weight: float, sums: Floats, ledger: Floats, cluster: int, spherical: bool
) -> Any:
    """The rise in a cluster's cost when a row joins and its centre follows. With a negative weight, the row leaves."""
    total, norm = ledger[WEIGHT, cluster], ledger[NORM, cluster]
    length = np.sqrt(norm) if spherical else total
    # The centre is the sum over `length`. Scaling the row instead keeps a sparse row's work sparse.
    squared = scaled_distance(rows, source, length, at(sums, cluster * sums.shape[1]), norm) / (length * length)
    if not spherical:
        return weight * squared * (total / (total + weight))
    # On the sphere the cost is 2 (weight - length of sum). This form of its rise has no cancellation.
    pull = weight * length * squared
    return 2 * pull / (length + weight + np.sqrt(max((length + weight) ** 2 - pull, 0.0)))


@inline
def transfer(rows: Rows, source: int, weight: float, sums: Floats, ledger: Floats, old: int, new: int) -> None:
    for cluster, signed in ((old, -weight), (new, weight)):
        total = at(sums, cluster * sums.shape[1])
        ledger[NORM, cluster] = scaled_distance(rows, source, -signed, total, ledger[NORM, cluster])
        add_row(rows, source, signed, total)
        ledger[WEIGHT, cluster] += signed


@kernel
def hartigan_sweep(
    rows: Rows,
    weights: Floats,
    labels: Labels,
    rivals: Labels,
    worth_a_look: Array,
    slack: float,
    sums: Floats,
    ledger: Floats,
    spherical: bool,
    sweep: int,
    start: int,
    stop: int,
) -> float:
    """Move each row to whichever of its rivals lowers the cost most, and return the fall in cost.

    A row stops being `worth_a_look` once its margin is `slack` times its own pull on the two centres.
    """
    fall = 0.0
    for row in range(start, stop):
        own, weight = widen(labels[row]), factor_of(weights, row)
        if not worth_a_look[row] or ledger[WEIGHT, own] < weight * (1 + 1e-6):
            continue
        now = float(sweep * labels.size + row)
        latest = ledger[CHANGED_AT, own]
        for place in range(rivals.shape[1]):
            latest = max(latest, ledger[CHANGED_AT, rivals[row, place]])
        if latest < now - labels.size:  # Nothing has changed since its last turn.
            continue
        source, best, saving, least = source_of(rows.subset, row), 0, 0.0, np.inf
        for place in range(-1, rivals.shape[1]):
            cluster, signed = (own, -weight) if place < 0 else (widen(rivals[row, place]), weight)
            if place >= 0 and cluster == own:
                continue
            rise = cost_of_joining(rows, source, signed, sums, ledger, cluster, spherical)
            if place < 0:
                saving = -rise
            elif rise < least * (1 - 1e-9):
                best, least = place, rise
        bias = weight / ledger[WEIGHT, own] + weight / ledger[WEIGHT, rivals[row, best]]
        worth_a_look[row] = least < saving * (1 + slack * bias)
        if least < saving * (1 - 1e-9):
            fall += saving - least
            labels[row], rivals[row, best] = rivals[row, best], own
            transfer(rows, source, weight, sums, ledger, own, widen(labels[row]))
            ledger[CHANGED_AT, own] = ledger[CHANGED_AT, labels[row]] = now
    return fall
