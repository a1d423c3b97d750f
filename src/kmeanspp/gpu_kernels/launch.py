"""What the kernels take, and how each is started."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Rows(NamedTuple):
    """A contiguous matrix of any float type, and a float64 factor for each row, with stride 0 if they are all 1."""

    values: Tensor
    factors: Tensor

    def arguments(self) -> tuple[Any, ...]:
        return self.values, self.factors, self.factors.stride(0), *self.values.shape


def ones(count: int, device: torch.device) -> Tensor:
    """Factors or weights that take no memory."""
    return torch.ones(1, dtype=torch.float64, device=device).as_strided((count,), (0,))


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **options: Any) -> None:
    # A fused multiply-add would leave a scaled row at some distance from its own copy, and could break ties.
    with torch.cuda.device_of(arguments[0]):
        kernel[grid](*arguments, **{"enable_fp_fusion": False, **options})
