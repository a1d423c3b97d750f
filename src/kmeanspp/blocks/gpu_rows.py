"""Dense rows on a GPU, with their codes for the tensor cores."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from kmeanspp.arrays import Array, Floats, Indices, round_up
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.screening import gauge_for
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.gpu_kernels.codes import LONGEST, Codes, blank_codes, encode
from kmeanspp.gpu_kernels.launch import Rows, ones
from kmeanspp.gpu_kernels.scoring import SLOTS, best_two, mark, settle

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
    def __init__(self, rows: Rows, spherical: bool) -> None:
        self.rows, self.spherical, self.device = rows, spherical, rows.values.device
        self.shape: tuple[int, int] = tuple(rows.values.shape)

    @classmethod
    def of(cls, X: Any, device: torch.device, spherical: bool) -> Self:
        """From a NumPy matrix or a tensor, without checking its values."""
        values = to_device(X, device)
        if values.dtype not in _FLOATS:
            values = values.to(torch.float32 if values.itemsize <= 2 else torch.float64)
        plain = cls(Rows(values, ones(len(values), device)), spherical)
        if not spherical:
            return plain
        plain.check()
        return cls(Rows(values, torch.cat([_unit_factors(slab) for _, slab in plain.slabs()])), spherical)

    def subset(self, chosen: Indices | Tensor) -> Self:
        """Copies of some rows, with their codes."""
        places = to_device(chosen, self.device)
        subset = type(self)(Rows(*(part[places] for part in self.rows)), self.spherical)
        subset.frame, subset.codes = self.frame, Codes(*(part[places] for part in self.codes))
        return subset

    @cached_property
    def _largest(self) -> float:
        extremes = to_host(torch.stack(torch.aminmax(self.rows.values)).double())
        return VectorBlock.of(extremes[None]).storage.check()

    def check(self) -> float:
        """Refuse values that have no distances, as the CPU does, and return the largest magnitude."""
        return self._largest

    def take(self, chosen: Indices) -> Floats:
        return to_host(self._scaled(to_device(chosen, self.device)))

    def slabs(self, out_width: int = 0) -> Iterator[tuple[int, Tensor]]:
        """Each run of rows as a float64 copy, with its first row's number."""
        at_once = max(_VALUES_AT_ONCE // max(self.shape[1], out_width), 1)
        return ((first, self._scaled(slice(first, first + at_once))) for first in range(0, self.shape[0], at_once))

    def _scaled(self, chosen: Tensor | slice) -> Tensor:
        return self.rows.values[chosen] * self.rows.factors[chosen, None]

    @cached_property
    def frame(self) -> tuple[Tensor, float]:
        """A robust middle and scale. Any would give the same results, but these give the fewest close calls."""
        largest, size = self.check(), min(self.shape[0], _FRAME_SAMPLE)
        sample = self.take(np.arange(size) * self.shape[0] // size)
        origin = np.median(sample, axis=0)
        spread = float(np.median(np.abs(sample - origin).max(axis=1))) or (1.0 if self.spherical else largest)
        return to_device(origin, self.device), gauge_for(spread)

    @cached_property
    def codes(self) -> Codes:
        (origin, gauge), codes = self.frame, blank_codes(*self.shape, self.device)
        for first, slab in self.slabs():
            encode(slab.sub_(origin).mul_(gauge), codes, first)
        return codes

    def _codes_for(self, positions: Tensor) -> Codes:
        (origin, gauge), codes = self.frame, blank_codes(round_up(len(positions), SLOTS), self.shape[1], self.device)
        encode((positions - origin).mul_(gauge), codes)
        return codes

    def nearest(self, centers: Centers, positions: Tensor | None = None, runners_up: Tensor | None = None) -> Tensor:
        """The index of each row's nearest centre. `positions` is the centres' values, if they are here already."""
        positions = to_device(centers.values, self.device) if positions is None else positions
        center_codes = self._codes_for(positions)
        labels, ceilings = best_two(self.codes, center_codes, len(centers), runners_up)
        close = torch.nonzero(ceilings > -torch.inf)[:, 0].contiguous()
        if len(close):
            guesses, ranks = labels[close], to_device(centers.ranks, self.device)
            settle(self.rows, self.codes, center_codes, positions, ranks, close, ceilings, labels)
            if runners_up is not None:
                runners_up[close] = torch.where(labels[close] == guesses, runners_up[close], guesses)
        return labels

    def marks(self, proposals: Tensor, costs: Tensor) -> Tensor:
        """In one pass, a bit for each proposal that may lower a row's cost."""
        radii = costs.sqrt().mul_(self.frame[1] * 1.0001).clamp_(max=LONGEST).float()
        return mark(self.codes, self._codes_for(proposals), len(proposals), radii)


def _unit_factors(rows: Tensor) -> Tensor:
    """1 / length, or 0 for a row of zeros. A tiny row's squares would vanish unless it were scaled up first."""
    peaks = rows.abs().amax(dim=1)
    factors = 1 / torch.linalg.vector_norm(rows / peaks[:, None], dim=1) / peaks
    return torch.where(peaks > 0, factors.clamp(max=1e308), 0)
