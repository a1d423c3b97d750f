"""A Dask array or frame, on whichever scheduler is Dask's default."""

import operator
import pickle
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from scipy import sparse

from kmeanspp.arrays import Floats
from kmeanspp.blocks.part import VectorPart
from kmeanspp.datasets.selection import READABLE_DTYPES, weight_unit
from kmeanspp.datasets.source import Part, Result, Source, center_dtype

_FAN_IN = 8


class OnDask(Source):
    """Each chunk of rows becomes a part. On a cluster, parts stay on the workers, which rebuild any that are lost."""

    def __init__(self, X: Any, spherical: bool, threads: int, memory_limit: int) -> None:
        if hasattr(X, "columns"):
            self.names = list(X.columns) if all(isinstance(name, str) for name in X.columns) else None
            X = _numbers_of(X)
        if X.ndim != 2 or not X.shape[1] > 0:
            raise ValueError(f"Expected a 2D array with a known number of columns, got one of shape {X.shape}.")
        if X.dtype.kind not in "biuf":
            raise ValueError(f"X must hold real numbers, not {X.dtype}.")
        X = X if X.dtype in READABLE_DTYPES else X.astype(np.float64)
        self.X = X if X.numblocks[1] == 1 else X.rechunk({1: -1})
        self.n_parts, self.n_features, self.dtype = X.numblocks[0], X.shape[1], center_dtype(X.dtype)
        self.spherical, self.threads, self.memory_limit = spherical, threads, memory_limit
        self._on_cluster = hasattr(getattr(get_scheduler(), "__self__", None), "scheduler_info")
        # Dask runs tasks side by side itself, so threads within one are for when tasks are too few.
        inner = 1 if self._on_cluster else max(threads // self.n_parts, 1)
        self._make_block = partial(VectorPart.of, spherical=spherical, threads=inner)
        self._weights: Any = None
        self._parts: list[Any] = []
        self._persisted = False

    def weigh(self, sample_weight: Any, check: Callable[[Any, int], Floats | None]) -> float:
        if sample_weight is None:
            return 1.0
        if np.isnan(self.X.shape[0]):
            self.X = self.X.copy().compute_chunk_sizes()
        if dask.is_dask_collection(sample_weight):
            weights = sample_weight.copy() if isinstance(sample_weight, da.Array) else sample_weight.to_dask_array()
            weights = (weights.compute_chunk_sizes() if np.isnan(weights.size) else weights).astype(np.float64)
            if weights.shape != self.X.shape[:1]:
                raise ValueError(f"sample_weight.shape == {weights.shape}, expected {self.X.shape[:1]}!")
            extremes = check(np.array(dask.compute(weights.min(), weights.max())), 2)
        else:
            weights = extremes = check(sample_weight, self.X.shape[0])
        if extremes is None:
            return 1.0
        unit = weight_unit(float(extremes.max()))
        self._weights = da.asarray(weights).rechunk(self.X.chunks[:1]) / unit
        return unit

    def measured(self, lengths: list[int]) -> None:
        self.X = da.Array(self.X.dask, self.X.name, (tuple(lengths), self.X.chunks[1]), meta=self.X._meta)

    def run(self, tasks: Mapping[int, Callable[[Part], Result]]) -> tuple[Result, ...]:
        parts = self._current_parts()
        return self._compute([dask.delayed(_run)(pickle.dumps(task), parts[index]) for index, task in tasks.items()])

    def fold(self, task: Callable[[Part, int], Result], first_rows: Mapping[int, int]) -> Result:
        parts, sent = self._current_parts(), dask.delayed(pickle.dumps(task), traverse=False)  # One copy for all.
        level = [dask.delayed(_run)(sent, parts[index], first_row) for index, first_row in first_rows.items()]
        while len(level) > _FAN_IN:
            level = [dask.delayed(_merge)(*level[first : first + _FAN_IN]) for first in range(0, len(level), _FAN_IN)]
        merged: Result = _merge(*self._compute(level))
        return merged

    def map(self, task: Callable[[Part], Any], shape: tuple[int, ...], dtype: Any) -> Any:
        return self.X.map_blocks(
            partial(_map_chunk, make_block=self._make_block, empty=np.empty((0, *shape), dtype)),
            dask.delayed(pickle.dumps(task), traverse=False),
            chunks=(self.X.chunks[0], *((size,) for size in shape)),
            drop_axis=None if shape else 1,
            meta=np.empty((0,) * (1 + len(shape)), dtype),
        )

    def _current_parts(self) -> list[Any]:
        if not self._parts:
            weights = [None] * self.n_parts if self._weights is None else self._weights.to_delayed()
            chunks = zip(self.X.to_delayed().ravel(), weights, strict=True)
            self._parts = [dask.delayed(_part)(rows, share, self._make_block) for rows, share in chunks]
        # With no cluster, parts that persist would be in this very process.
        if not self._persisted and (self._on_cluster or self.X.nbytes <= self.memory_limit):
            self._parts, self._persisted = list(dask.persist(*self._parts)), True
        return self._parts

    def _compute(self, results: list[Any]) -> tuple[Any, ...]:
        options = {} if self._on_cluster else {"num_workers": self.threads}
        return tuple(dask.compute(*results, optimize_graph=False, traverse=False, **options))


def _numbers_of(frame: Any) -> Any:
    """A frame as an array, whose chunks have unknown lengths."""
    if wrong := [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]:
        raise ValueError(f"X has columns that are not numbers: {wrong}. Select the columns to cluster by.")
    single = all(dtype.kind == "f" and dtype.itemsize == 4 for dtype in frame.dtypes)
    return frame.astype(np.float32 if single else np.float64).to_dask_array()


def _part(rows: Any, weights: Floats | None, make_block: Callable[[Any], VectorPart]) -> Part:
    rows = sparse.csr_array(rows) if sparse.issparse(rows) else np.ascontiguousarray(np.ma.filled(rows, np.nan))
    return Part(rows, None if weights is None else np.ascontiguousarray(weights), make_block)


def _run(task: bytes, part: Part, *arguments: Any) -> Any:
    """Tasks travel as bytes, so Dask neither searches nor hashes the centres, and each block has its own copy."""
    return pickle.loads(task)(part, *arguments)


def _merge(*results: Any) -> Any:
    return reduce(operator.add, results)


def _map_chunk(rows: Any, task: bytes, make_block: Callable[[Any], VectorPart], empty: Any) -> Any:
    return _run(task, _part(rows, None, make_block)) if rows.shape[0] else empty
