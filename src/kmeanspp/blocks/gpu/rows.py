"""Dense rows on a GPU, with their codes for the tensor cores."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from kmeanspp.arrays import Array
from kmeanspp.blocks.screening import gauge_for
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.gpu_kernels.codes import Codes, encode
from kmeanspp.gpu_kernels.launch import Rows

_FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64
_VALUES_AT_ONCE = 1 << 24  # Bounds the float64 copies.
_FRAME_SAMPLE = 255


def to_device(values: Any, device: torch.device) -> Tensor:
    """A contiguous tensor that may share memory with `values`, and so must not be written to."""
    if isinstance(values, Tensor):
        return values.detach().to(device).contiguous()
    return torch.tensor(np.ascontiguousarray(values), device=device)


def to_host(values: Tensor) -> Array:
    array: Array = values.cpu().numpy()
    return array


class GpuRows:
    """With `factors`, the rows are scaled to unit length."""

    def __init__(self, values: Tensor, factors: Tensor | None = None) -> None:
        self.rows, self.device = Rows(values, factors, values.shape[1]), values.device
        self.shape: tuple[int, int] = tuple(values.shape)

    @classmethod
    def of(cls, X: Any, device: torch.device, spherical: bool) -> Self:
        """From a NumPy matrix or a tensor, without checking its values."""
        values = to_device(X, device)
        if values.dtype not in _FLOATS:
            values = values.to({1: torch.float16, 2: torch.float32}.get(values.itemsize, torch.float64))
        plain = cls(values)
        if not spherical:
            return plain
        plain.check()
        return cls(values, torch.cat([_unit_factors(slab) for _, slab in plain.slabs()]))

    def subset(self, chosen: Tensor | slice) -> Self:
        """Some rows, with their codes. A slice copies nothing."""
        (values, factors, _), codes = self.rows, self.codes
        subset = type(self)(values[chosen], None if factors is None else factors[chosen])
        subset.frame = self.frame
        subset.codes = codes._replace(directions=codes.directions[chosen], lengths=codes.lengths[chosen])
        return subset

    @cached_property
    def _largest(self) -> float:
        return VectorBlock.of(to_host(torch.stack(torch.aminmax(self.rows.matrix)).double())[None]).largest()

    def check(self) -> float:
        """Refuse values that have no distances, as the CPU does, and return the largest magnitude."""
        return self._largest

    def scaled(self, chosen: Tensor | slice) -> Tensor:
        """Some rows in float64, perhaps not copied."""
        values, factors, _ = self.rows
        return values[chosen].double() if factors is None else values[chosen] * factors[chosen, None]

    def slabs(self, out_width: int = 0) -> Iterator[tuple[int, Tensor]]:
        """Each run of rows in float64, with its first row's number."""
        at_once = max(_VALUES_AT_ONCE // max(self.shape[1], out_width), 1)
        return ((first, self.scaled(slice(first, first + at_once))) for first in range(0, self.shape[0], at_once))

    @cached_property
    def frame(self) -> tuple[Tensor, float]:
        """A robust middle with a scale appended, and that scale. Any would do, but these give few close calls."""
        largest = self.check() if self.rows.factors is None else 1.0
        sample = self.scaled(slice(None, None, -(-self.shape[0] // _FRAME_SAMPLE)))
        origin = sample.sort(dim=0).values[len(sample) // 2]
        gauge = gauge_for(float(np.median(to_host((sample - origin).abs().amax(dim=1)))) or largest)
        return torch.nn.functional.pad(origin, (0, 1), value=gauge), gauge

    @cached_property
    def codes(self) -> Codes:
        return encode(self.rows, self.frame[0], centers=False)

    def codes_for(self, centers: Tensor, listed: Tensor | None = None) -> Codes:
        return encode(Rows.plain(centers), self.frame[0], centers=True, listed=listed)


def _unit_factors(rows: Tensor) -> Tensor:
    """1 / length, or 0 for a row of zeros. A tiny row's squares would vanish unless it were scaled up first."""
    peaks = rows.abs().amax(dim=1)
    factors = 1 / torch.linalg.vector_norm(rows / peaks[:, None], dim=1) / peaks
    return torch.where(peaks > 0, factors.clamp(max=1e308), 0)
