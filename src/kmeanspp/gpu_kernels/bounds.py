"""Bounds that spare rows from being scored (Hamerly 2010), and lists of the rows that they do not spare."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from kmeanspp.gpu_kernels.launch import over_rows, own_rows

_UP, _DOWN = tl.constexpr(1 + 2.0**-22), tl.constexpr(1 - 2.0**-22)  # Bounds round outwards.


class Bounds(NamedTuple):
    """For each row, in the frame: its centre is no farther than `upper`, and no other is nearer than `lower`."""

    labels: Tensor
    upper: Tensor
    lower: Tensor

    @classmethod
    def empty(cls, count: int, device: torch.device) -> "Bounds":
        return cls(*(torch.empty(count, dtype=kind, device=device) for kind in (torch.int32, *2 * [torch.float32])))


class Listing(NamedTuple):
    """Rows that kernels append, in no fixed order."""

    rows: Tensor
    size: Tensor

    @classmethod
    def empty(cls, room: int, device: torch.device) -> "Listing":
        return cls(
            torch.empty(room, dtype=torch.int32, device=device), torch.zeros(1, dtype=torch.int32, device=device)
        )

    def filled(self) -> Tensor:
        """Waits for the device."""
        return self.rows[: self.size.item()]


@triton.jit
def append(listing: Listing, rows: tl.tensor, wanted: tl.tensor) -> None:
    flags = wanted.to(tl.int32)
    start = tl.atomic_add(listing.size, tl.sum(flags), sem="relaxed")
    tl.store(listing.rows + start + tl.cumsum(flags, 0) - 1, rows.to(tl.int32), wanted)


@triton.jit(do_not_specialize=["n_rows"])
def _loosen(
    bounds: Bounds,
    n_rows: int,
    moves: tl.tensor,
    farthest: float,
    ordinary: float,
    doubts: Listing,
    exposed: Listing,
    ROWS: tl.constexpr,
) -> None:
    _, rows, real = own_rows(None, n_rows, ROWS)
    before, lower = tl.load(bounds.upper + rows), tl.load(bounds.lower + rows)
    own_move = tl.load(moves + tl.load(bounds.labels + rows))
    upper, from_all, from_most = (before + own_move) * _UP, (lower - farthest) * _DOWN, (lower - ordinary) * _DOWN
    safe = upper < from_all
    # A mover's own rows will be measured against it afresh, and will mostly find it about as near as before.
    hopeful = ~safe & (tl.where(own_move > ordinary, before, upper) < from_most)
    tl.store(bounds.upper + rows, upper, real)
    tl.store(bounds.lower + rows, tl.where(safe, from_all, from_most), real)
    append(exposed, rows, real & hopeful)
    append(doubts, rows, real & ~safe & ~hopeful)


def loosen(bounds: Bounds, moves: Tensor, farthest: float, ordinary: float) -> tuple[Listing, Listing]:
    """Widen the bounds by the centres' moves.

    Returns the rows in doubt, and those that need scoring only against the centres whose move is above `ordinary`.
    """
    count, device = len(bounds.labels), moves.device
    lists = Listing.empty(count, device), Listing.empty(count, device)
    over_rows(_loosen, device, count, bounds, count, moves, farthest, ordinary, *lists, ROWS=1024)
    return lists
