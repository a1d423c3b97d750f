"""Vectors as tensor cores take them, and how far a score computed from them can be off.

In a frame, a vector is a float32 length and a float16 direction. A row x scores a centre c as |c|² - 2 x·c, which is
their squared distance less |x|².
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

CODE_LENGTH = tl.constexpr(256.0)  # Of a direction, so that its small entries stay clear of float16's subnormals.
LONGEST = 1e15  # Lengths stop here, so that no score overflows.
_TRUSTED = tl.constexpr(1e14)


class Codes(NamedTuple):
    directions: Tensor
    lengths: Tensor


def code_width(width: int) -> int:
    return 32 if width <= 32 else triton.cdiv(width, 64) * 64


def blank_codes(count: int, width: int, device: torch.device) -> Codes:
    """A centre that is left blank scores infinity."""
    directions = torch.zeros((count, code_width(width)), dtype=torch.float16, device=device)
    return Codes(directions, torch.full((count,), torch.inf, dtype=torch.float32, device=device))


def encode(offsets: Tensor, codes: Codes, first: int = 0) -> None:
    """Write the codes of float64 vectors that are already in the frame, and spoil those."""
    lengths, span = torch.linalg.vector_norm(offsets, dim=1), slice(first, first + len(offsets))
    codes.directions[span, : offsets.shape[1]] = offsets.mul_(CODE_LENGTH.value / lengths.clamp(min=1e-30)[:, None])
    codes.lengths[span] = lengths.clamp(max=LONGEST)


def product_error(width: int) -> float:
    """Of x·c, relative to |x||c|: two roundings to float16, and float32 sums that tensor cores truncate."""
    return 1.01 * 2.0**-10 + code_width(width) * 2.0**-22


@triton.jit
def score_error(row_lengths: tl.tensor, reach: tl.tensor, relative: float) -> tl.tensor:
    """A bound for any centre no longer than `reach`. The second term is for the rest of the float32 arithmetic."""
    both = row_lengths + reach
    return tl.where(both < _TRUSTED, 2 * relative * row_lengths * reach + both * both * 2.0**-20 + 1e-35, float("inf"))
