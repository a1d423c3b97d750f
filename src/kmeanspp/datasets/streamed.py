"""A matrix that this process works through a part at a time."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from kmeanspp.arrays import Array, Floats, round_up
from kmeanspp.blocks.part import VectorPart
from kmeanspp.datasets.scratch import Allowance, free_space, release, temporary_array
from kmeanspp.datasets.selection import weight_unit
from kmeanspp.datasets.source import Part, Result, Source, center_dtype

_LEAST_ROWS = 256


class Streamed(Source):
    """The first `n_kept` parts live on between passes, with their private memory."""

    n_kept = 0

    def __init__(self, X: Any, part_rows: int, spherical: bool, threads: int, memory_limit: int) -> None:
        self.X, (self.n_rows, self.n_features) = X, X.shape
        self.spherical, self.threads, self.memory_limit = spherical, threads, memory_limit
        self.n_parts = -(-self.n_rows // max(part_rows, _LEAST_ROWS))
        self.part_rows = -(-self.n_rows // self.n_parts)
        self._weights: Floats | None = None
        self._kept: dict[int, Part] = {}

    @abstractmethod
    def _new_part(self, index: int, rows: Any, weights: Floats | None) -> Part: ...

    def weigh(self, sample_weight: Any, check: Callable[[Any, int], Floats | None]) -> float:
        weights = check(sample_weight, self.n_rows)
        unit = 1.0 if weights is None else weight_unit(float(weights.max()))
        self._weights = weights if weights is None or unit == 1 else weights / unit
        return unit

    def run(self, tasks: Mapping[int, Callable[[Part], Result]]) -> Iterator[Result]:
        return (self._visit(index, task) for index, task in tasks.items())

    def _visit(self, index: int, task: Callable[[Part], Result]) -> Result:
        rows, weights = self.X[self._span(index)], None if self._weights is None else self._weights[self._span(index)]
        part = self._kept.get(index) or self._new_part(index, rows, weights)
        if index < self.n_kept:
            self._kept[index] = part
        result = task(part)
        release(rows)
        release(weights)
        return result

    def map(self, task: Callable[[Part], Any], shape: tuple[int, ...], dtype: Any) -> Any:
        out = self._new_output((self.n_rows, *shape), dtype)
        for index, piece in enumerate(self.run(dict.fromkeys(range(self.n_parts), task))):
            out[self._span(index)] = piece
            self._kept.pop(index, None)  # Outputs come last, and can use the room.
            release(out)
        return out

    def _new_output(self, shape: tuple[int, ...], dtype: Any) -> Any:
        fits = np.prod(shape) * np.dtype(dtype).itemsize <= max(self.memory_limit // 4, 1 << 24)
        return np.empty(shape, dtype) if fits else temporary_array(shape, dtype)

    def _span(self, index: int) -> slice:
        return slice(index * self.part_rows, (index + 1) * self.part_rows)


class OnDisk(Streamed):
    """A memory map. Two parts are at hand at a time, each an eighth of the limit, with their codes.

    Half the limit is for labels and bounds. What does not fit there goes to a temporary file, so that pruning goes on.
    """

    def __init__(self, X: Array, spherical: bool, threads: int, memory_limit: int, once: bool) -> None:
        row_bytes = X.shape[1] * X.itemsize + 64  # With what a block keeps for a row, beyond a copy's worth.
        super().__init__(X, memory_limit // 8 // row_bytes, spherical, threads, memory_limit)
        self.dtype, slab_bytes = center_dtype(X.dtype), round_up(self.part_rows * row_bytes, 4096)
        self.n_kept = 0 if once else min(self.n_parts, free_space() // 2 // slab_bytes)
        self._slabs = temporary_array((self.n_kept, slab_bytes), np.uint8) if self.n_kept else np.empty((0, 0))
        # While one part is being mapped, merged or released, the other keeps the cores busy.
        self._lanes = 1 if once else min(threads, 2)
        self._pool = ThreadPoolExecutor(self._lanes, thread_name_prefix="kmeanspp-disk")

    def run(self, tasks: Mapping[int, Callable[[Part], Result]]) -> Iterator[Result]:
        if self._lanes == 1:
            yield from super().run(tasks)
            return
        waiting: deque[Future[Result]] = deque()
        try:
            for index, task in tasks.items():
                waiting.append(self._pool.submit(self._visit, index, task))
                if len(waiting) > self._lanes + 1:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            for future in waiting:
                future.cancel()

    def _visit(self, index: int, task: Callable[[Part], Result]) -> Result:
        result = super()._visit(index, task)
        if index < self.n_kept:
            release(self._slabs[index])
        return result

    def _new_part(self, index: int, rows: Any, weights: Floats | None) -> Part:
        options: dict[str, Any] = {"spherical": self.spherical, "threads": -(-self.threads // self._lanes)}
        if index >= self.n_kept:
            return Part(rows, weights, partial(VectorPart.of, **options))
        allowance = Allowance(self.memory_limit // 2 // self.n_kept, np.asarray(self._slabs[index]))
        return Part(rows, weights, partial(VectorPart.placed, zeros=allowance.zeros, **options))

    def expect_centers(self, count: int) -> None:
        # A block also keeps the centres, packed, and their sums.
        self.n_kept = min(self.n_kept, max(self.memory_limit // 4, 1 << 26) // (12 * count * self.n_features + 30_000))
        self._kept = {index: part for index, part in self._kept.items() if index < self.n_kept}
