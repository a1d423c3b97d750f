"""Rows by label."""

import numpy as np

from kmeanspp.arrays import Floats, Indices, Labels, read_only
from kmeanspp.kernels.totals import add_amounts, find_largest, group_rows


def group_by_label(labels: Labels, n_clusters: int) -> tuple[Indices, Indices]:
    """The rows in order of label, and where each label's rows start."""
    members, starts = np.empty(len(labels), np.intp), np.zeros(n_clusters + 2, np.intp)
    group_rows(labels, starts, members)
    return members, starts


def total_by_label(labels: Labels, amounts: Floats, n_clusters: int) -> Floats:
    """Each cluster's total, or its number of rows if `amounts` is empty. `np.bincount` would first copy the labels."""
    totals = np.zeros(n_clusters)
    add_amounts(labels, read_only(amounts), totals)
    return totals


def largest_by_label(labels: Labels, values: Floats, n_clusters: int) -> tuple[Floats, Indices]:
    """Each cluster's largest value and the first row that has it, or -1 and row 0."""
    largest, rows = np.full(n_clusters, -1.0), np.zeros(n_clusters, np.intp)
    find_largest(labels, values, largest, rows)
    return largest, rows
