"""A matrix or a tensor that is worked on by a GPU: held there if it fits, and otherwise streamed through."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from kmeanspp.arrays import NO_FLOATS, NO_INDICES, NO_LABELS, Array, Floats, Indices, Labels
from kmeanspp.blocks.assignment import Assignment
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.dense import DenseStorage
from kmeanspp.blocks.gpu import GpuBlock
from kmeanspp.blocks.gpu_rows import GpuRows, to_device, to_host
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.datasets.partitioned import Partitioned
from kmeanspp.datasets.source import Part, center_dtype
from kmeanspp.datasets.streamed import Streamed
from kmeanspp.gpu_kernels.codes import code_width

_STATE_BYTES = 112  # For each row at the peak: labels and their sorting, costs, weights, and the marks of seeding.


class OnGpu(Streamed):
    """`room` is the device memory to use. `memory_limit` bounds what comes to the host."""

    def __init__(
        self, X: Any, device: torch.device, room: int, spherical: bool, threads: int, memory_limit: int
    ) -> None:
        self.device, self._tensors = device, isinstance(X, Tensor)
        floats = X.is_floating_point() if self._tensors else X.dtype.kind == "f"
        in_place = self._tensors and floats and X.device == device and X.is_contiguous()
        copy_bytes = 0 if in_place else X.shape[1] * (X.itemsize if floats else X.itemsize + 8)
        most_rows = room // (copy_bytes + 2 * code_width(X.shape[1]) + _STATE_BYTES)
        # A power of two, so that the parts, and with them the rounding, seldom depend on what else is on the device.
        part_rows = len(X) if len(X) <= most_rows else 1 << max(most_rows.bit_length() - 3, 0)
        super().__init__(X, part_rows, spherical, threads, memory_limit)
        self.n_kept = 1 if self.n_parts == 1 else max(most_rows // self.part_rows - 2, 0)
        self.passes_are_costly = self.n_kept < self.n_parts
        if self._tensors:
            self.dtype = np.dtype(np.float32 if floats and X.itemsize <= 4 else np.float64)
        else:
            self.dtype = center_dtype(X.dtype)

    def _new_part(self, index: int, rows: Any, weights: Floats | None) -> Part:
        # The closure must not hold this source, or the device's memory would wait for a garbage collection.
        place, threads = (self.device, self.spherical), self.threads
        kind = _TensorPart if self._tensors else Part
        return kind(rows, weights, lambda rows: GpuBlock(GpuRows.of(rows, *place), NO_FLOATS, threads))

    def map(self, task: Callable[[Part], Any], shape: tuple[int, ...], dtype: Any) -> Any:
        if self._tensors and self.n_parts == 1:
            return self._visit(0, task).to(self.X.device)
        return super().map(task if self._tensors else lambda part: to_host(task(part)), shape, dtype)

    def _new_output(self, shape: tuple[int, ...], dtype: Any) -> Any:
        if self._tensors:
            return torch.empty(shape, dtype=getattr(torch, np.dtype(dtype).name), device=self.X.device)
        return super()._new_output(shape, dtype)

    def block_of(self, rows: Any, weights: Floats) -> VectorBlock:
        return MirroredBlock.on(self.device, rows, weights=weights, spherical=self.spherical, threads=self.threads)

    def present(self, centers: Array) -> Any:
        return to_device(centers, self.X.device) if self._tensors else centers


class _TensorPart(Part):
    def _copies(self, rows: Indices) -> Array:
        copies = self.rows.detach()[to_device(rows, self.rows.device)]
        return to_host(copies.float() if copies.is_floating_point() and copies.itemsize < 4 else copies)


class _MirroredStorage(DenseStorage):
    def __init__(self, X: Array, spherical: bool, threads: int, device: torch.device) -> None:
        super().__init__(X, spherical, threads)
        self.X, self.device = X, device

    @cached_property
    def mirror(self) -> GpuRows:
        return GpuRows.of(self.X, self.device, self.spherical)


class MirroredBlock(VectorBlock):
    """A sample or a summary. Algorithms split and sum its rows on the host, but the GPU scores them."""

    storage: _MirroredStorage

    @classmethod
    def on(cls, device: torch.device, X: Array, *, weights: Floats = NO_FLOATS, spherical: bool, threads: int) -> Self:
        return cls(_MirroredStorage(X, spherical, threads, device), NO_INDICES, weights, threads)

    @cached_property
    def _mirror(self) -> GpuRows:
        return self.storage.mirror.subset(self.rows.subset) if self.rows.subset.size else self.storage.mirror

    def block_of(self, rows: Any, weights: Floats) -> Self:
        return self.on(self.storage.device, rows, weights=weights, spherical=self.spherical, threads=self.threads)

    def potential(self) -> Any:
        rows = self.storage.X[self.rows.subset] if self.rows.subset.size else self.storage.X
        source = OnGpu(rows, self.storage.device, 1 << 62, self.spherical, self.threads, 0)
        source.weigh(self.weights if self.weights.size else None, lambda weights, _: weights)
        return Partitioned(source).potential()

    def _assigned(self, centers: Centers, pruned: bool = False) -> Assignment:
        if self.assignment is None or self.assignment.identity != centers.identity:
            self.forget()
            self.assignment = _MirroredAssignment(self, centers)
        self.assignment.update(centers)
        return self.assignment

    def nearest_two(self, centers: Centers) -> tuple[Labels, Labels]:
        runners_up = torch.empty(self.n_rows, dtype=torch.int32, device=self.storage.device)
        return to_host(self._mirror.nearest(centers, runners_up=runners_up)), to_host(runners_up)


class _MirroredAssignment(Assignment):
    def __init__(self, block: MirroredBlock, centers: Centers) -> None:
        super().__init__(block.view, centers, pruned=True)
        self._mirror = block._mirror

    def _relabel(self, centers: Centers, runners_up: Labels = NO_LABELS) -> int:
        self.labels[:] = to_host(self._mirror.nearest(centers))
        return len(self.labels)
