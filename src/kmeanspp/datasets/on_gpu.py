"""A matrix or a tensor that is worked on by a GPU: held there if it fits, and otherwise streamed through."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kmeanspp.arrays import NO_FLOATS, Array, Floats, Indices
from kmeanspp.blocks.gpu.block import GpuBlock
from kmeanspp.blocks.gpu.centers import GpuCenters
from kmeanspp.blocks.gpu.rows import GpuRows, to_device, to_host
from kmeanspp.datasets.dataset import Dataset
from kmeanspp.datasets.source import Part, center_dtype
from kmeanspp.datasets.streamed import Streamed
from kmeanspp.gpu_kernels.codes import code_width

_STATE_BYTES = 160  # For each row at the peak: labels and their sorting, costs, weights, and the lists of seeding.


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
        place, rest = (self.device, self.spherical), (NO_FLOATS, self.dtype, self.threads)
        kind = _TensorPart if self._tensors else Part
        return kind(rows, weights, lambda rows: GpuBlock(GpuRows.of(rows, *place), *rest))

    def map(self, task: Callable[[Part], Any], shape: tuple[int, ...], dtype: Any) -> Any:
        if self._tensors and self.n_parts == 1:
            return self._visit(0, task).to(self.X.device)
        return super().map(task if self._tensors else lambda part: to_host(task(part)), shape, dtype)

    def _new_output(self, shape: tuple[int, ...], dtype: Any) -> Any:
        if self._tensors:
            return torch.empty(shape, dtype=getattr(torch, np.dtype(dtype).name), device=self.X.device)
        return super()._new_output(shape, dtype)

    def as_one_block(self) -> Dataset | None:
        return self._kept[0].block if self.n_parts == 1 else None

    def block_of(self, rows: Any, weights: Floats) -> GpuBlock:
        return GpuBlock(GpuRows.of(rows, self.device, self.spherical), weights, self.dtype, self.threads)

    def centers_at(self, positions: Array, single: bool) -> GpuCenters:
        return GpuCenters(positions, self.device, single=single, spherical=self.spherical)

    def present(self, centers: Any) -> Any:
        if self._tensors:
            return to_device(centers, self.X.device)
        return to_host(centers) if isinstance(centers, Tensor) else centers


class _TensorPart(Part):
    def _copies(self, rows: Indices) -> Array:
        copies = self.rows.detach()[to_device(rows, self.rows.device)]
        return to_host(copies.float() if copies.is_floating_point() and copies.itemsize < 4 else copies)
