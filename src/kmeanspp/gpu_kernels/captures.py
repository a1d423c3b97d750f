"""The steps of seeding, on lists of the rows that each proposal may capture."""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from kmeanspp.gpu_kernels.launch import launch

_AT_ONCE = tl.constexpr(1024)
_MOST_PROGRAMS = 1024


class Captures(NamedTuple):
    """Rows and their squared distances to a proposal, list after list. No list has a row twice."""

    rows: Tensor
    squares: Tensor
    starts: Tensor


@triton.jit(do_not_specialize=["first_list"])
def _compare(captures: Captures, first_list: int, costs: tl.tensor, weights: tl.tensor, gains: tl.tensor) -> None:
    number, share, shares = first_list + tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    start, stop = tl.load(captures.starts + number), tl.load(captures.starts + number + 1)
    total = tl.zeros((_AT_ONCE,), tl.float64)
    for first in range(start + share * _AT_ONCE, stop, shares * _AT_ONCE):
        places = first + tl.arange(0, _AT_ONCE)
        rows = tl.load(captures.rows + places, places < stop, 0)
        old, new = tl.load(costs + rows), tl.load(captures.squares + places, places < stop, float("inf"))
        if gains is None:
            tl.store(costs + rows, new, new < old)
        else:
            saved = tl.maximum(old - new, 0.0)
            total += saved if weights is None else saved * tl.load(weights + rows)
    if gains is not None:
        tl.store(gains + number * shares + share, tl.sum(total))


def gains(captures: Captures, costs: Tensor, weights: Tensor | None) -> Tensor:
    """For each list, shares that add up to what its proposal would save."""
    count = len(captures.starts) - 1
    out = costs.new_empty((count, min(_shares(captures), _MOST_PROGRAMS // count)))
    launch(_compare, costs.device, tuple(out.shape), captures, 0, costs, weights, out)
    return out


def lower(captures: Captures, number: int, costs: Tensor) -> None:
    """Lower the costs as the proposal of one list becomes a seed."""
    launch(_compare, costs.device, (1, _shares(captures)), captures, number, costs, None, None)


def _shares(captures: Captures) -> int:
    return min(len(captures.rows) // (len(captures.starts) - 1) // (_AT_ONCE.value // 2) + 1, _MOST_PROGRAMS)
