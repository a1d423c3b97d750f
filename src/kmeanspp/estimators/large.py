"""Input that is on disk, on Dask or for a GPU: where to find it, and how to fit to it."""

import os
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from kmeanspp.arrays import Array, Indices, Labels
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.storage import LARGEST_VALUE
from kmeanspp.datasets.dataset import Dataset
from kmeanspp.datasets.partitioned import Partitioned
from kmeanspp.datasets.scratch import mapped_file
from kmeanspp.datasets.selection import READABLE_DTYPES
from kmeanspp.datasets.source import Part
from kmeanspp.datasets.source import Source as Source
from kmeanspp.datasets.stored import in_row_order, open_matrix
from kmeanspp.datasets.streamed import OnDisk
from kmeanspp.estimators.inputs import NO_DIRECTION, Units, check_matrix, check_weights, is_dask, on_host, wants_gpu
from kmeanspp.sizes import parse_size


def locate(
    X: Any, estimator: Any, metric: str, threads: int, memory_limit: Any, device: str | None, *, reset: bool, once: bool
) -> Any:
    """A `Source`, or a checked matrix where the rows can be treated as in memory. `once` promises a single pass."""
    limit, names, spherical = parse_size(memory_limit), None, metric == "cosine"
    if isinstance(X, str | os.PathLike):
        X, names = open_matrix(X, limit)
    source: Source
    if wants_gpu(X, device):
        from kmeanspp.estimators.gpu import gpu_source

        source = gpu_source(X, device, spherical, threads, None if memory_limit is None else limit, limit)
    elif is_dask(X):
        from kmeanspp.datasets.on_dask import OnDask

        source = OnDask(X, spherical, threads, limit)
        names = source.names
    elif _exceeds(X, limit) and (memory_limit is not None or mapped_file(X) is not None):
        readable = X.dtype in READABLE_DTYPES
        if not (readable and X.flags.c_contiguous):
            X = in_row_order(X, X.dtype if readable else np.float32 if X.dtype.str[1:] == "f4" else np.float64, limit)
        source = OnDisk(X, spherical, threads, limit, once)
    else:
        X = on_host(X)
        if names is None:
            return check_matrix(X, estimator, reset=reset)
        _check_columns(estimator, X.shape[1], names, reset)
        return check_matrix(X)
    if estimator is not None and names is None and hasattr(X, "columns") and not is_dask(X):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    else:
        _check_columns(estimator, source.n_features, names, reset)
    return source


def _exceeds(X: Any, limit: int) -> bool:
    return isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf" and X.nbytes > limit


def _check_columns(estimator: Any, width: int, names: list[str] | None, reset: bool) -> None:
    """Record or check the estimator's columns, as scikit-learn would for a frame or a matrix."""
    if estimator is None:
        return
    likeness: Any = np.empty((1, width))
    if names is not None:
        import polars as pl

        likeness = pl.DataFrame(likeness, schema=names, orient="row")
    validate_data(estimator, likeness, reset=reset, skip_check_array=True)


class LargeTraining(Units):
    """What `Training` is to a matrix in memory."""

    def __init__(self, source: Source, sample_weight: Any, to_fit: bool = True) -> None:
        self.source, self.X = source, source.X
        self.weight_unit = source.weigh(sample_weight, partial(check_weights, allow_all_zero=not to_fit))
        parts = self._parts = Partitioned(source)
        self.data: Dataset = source.as_one_block() or parts
        self.blank_weight, self.n_rows, self.is_empty = parts.blank_weight, parts.n_given, not parts.n_rows
        if not self.n_rows:
            raise ValueError("X has no rows.")
        if to_fit and self.is_empty:
            raise ValueError(NO_DIRECTION)
        if to_fit and 0 < parts.largest < 1 / LARGEST_VALUE and not source.spherical:
            raise ValueError("Input X holds only values so small that their squares vanish. Scale the data up.")

    @property
    def passes_are_costly(self) -> bool:
        return self.source.passes_are_costly

    def rows(self, chosen: Indices) -> Any:
        return self._parts.pick(chosen).rows

    def labels(self, centers: Centers, stored: Array) -> Labels:
        labels: Labels = self.source.map(partial(_labels, centers, stored), (), np.int32)
        return labels

    def present(self, stored: Array) -> Any:
        return self.source.present(stored)


def predict(source: Source, positions: Array) -> Any:
    return source.map(partial(_predict, positions), (), np.int32)


def transform(source: Source, positions: Array) -> Any:
    dtype = np.promote_types(source.dtype, positions.dtype)
    return source.map(partial(_distances, positions, dtype), (len(positions),), dtype)


def _labels(centers: Centers, stored: Array, part: Part) -> Any:
    return part.selection.labels(centers, stored)


def _predict(positions: Array, part: Part) -> Any:
    return part.selection.everything.predict(positions)


def _distances(positions: Array, dtype: np.dtype[np.floating], part: Part) -> Any:
    return part.selection.everything.distances(positions, dtype)
