"""Centres and their sums on a GPU. The host learns only a number or two for each."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kmeanspp.arrays import NO_FLOATS, Floats, Indices
from kmeanspp.blocks.centers import Centers, Totals
from kmeanspp.blocks.gpu.rows import to_device, to_host
from kmeanspp.gpu_kernels.centers import move


@dataclass(frozen=True)
class GpuTotals(Totals):
    device_weights: Tensor

    @classmethod
    def on_device(cls, sums: Tensor, weights: Tensor) -> "GpuTotals":
        return cls(sums, Totals.of(sums, to_host(weights)).tallies, weights)

    def copied(self) -> Totals:
        return Totals.of(to_host(self.sums), self.weights)


class GpuCenters(Centers):
    def __init__(self, positions: Any, device: torch.device, *, single: bool = False, spherical: bool = False) -> None:
        count = len(positions)
        self.single, self.spherical, self.device = single and not spherical, spherical, device
        self.identity, self.version, self.travel = os.urandom(16), 0, np.zeros(count)
        self.positions = torch.zeros(tuple(positions.shape), dtype=torch.float64, device=device)
        self._copy: Floats | None = None
        self.rank(np.arange(count))
        self.place(positions)

    def __len__(self) -> int:
        return len(self.travel)

    @property
    def values(self) -> Floats:  # type: ignore[override]
        if self._copy is None:
            self._copy = to_host(self.positions)
        return self._copy

    @property
    def norms(self) -> Floats:  # type: ignore[override]
        return to_host(self.positions.square().sum(dim=1))

    def snapshot(self) -> Tensor:
        return self.positions.clone()

    def place(self, positions: Any, which: Indices | None = None) -> float:
        sums = to_device(positions, self.device).double()
        return self._move_to(which, sums, sums.new_ones(len(sums)))

    def move_to_means(self, totals: Totals) -> float:
        return self.absorb(totals, NO_FLOATS)

    def absorb(self, totals: Totals, masses: Floats) -> float:
        weights = totals.device_weights if isinstance(totals, GpuTotals) else to_device(totals.weights, self.device)
        return self._move_to(None, to_device(totals.sums, self.device), weights, masses)

    def rank(self, order: Indices) -> None:
        self.ranks, self.order = np.argsort(order).astype(np.int32), order
        self.device_ranks = to_device(self.ranks, self.device)
        self.version += 1

    def export(self, dtype: np.dtype[Any]) -> Any:
        stored = self.positions.to(getattr(torch, dtype.name), copy=True)
        if self.spherical:
            self.place(stored)
        return stored[to_device(self.order, self.device)]

    def _move_to(self, which: Indices | None, sums: Tensor, weights: Tensor, masses: Floats = NO_FLOATS) -> float:
        listed, given = (
            None if part is None or not part.size else to_device(part, self.device) for part in (which, masses)
        )
        shifts, totals = to_host(move(self.positions, listed, sums, weights, given, self.single, self.spherical))
        masses[:] = totals[: len(masses)]
        moved = slice(None) if which is None else which
        # Rounded up, so that the difference of two readings is never less than the way between them.
        self.travel[moved] = (self.travel[moved] + np.sqrt(shifts)) * (1 + 2.0**-50 * (shifts > 0))
        self.version, self._copy = self.version + 1, None
        return float(shifts.sum())
