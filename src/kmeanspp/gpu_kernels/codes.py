"""Vectors as tensor cores take them, and how far a distance computed from them can be off.

In a frame, a vector is a float32 length and a float16 direction. A row x scores a centre c as |c|² - 2 x·c, which is
their squared distance less |x|². A narrow direction has room for its rounding errors too: a row is coded as (high, low,
high) and a centre as (high, high, low), so that their product has all but the least of its four terms.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from kmeanspp.arrays import round_up
from kmeanspp.gpu_kernels.launch import Rows, load_rows, over_rows, own_rows, tile_for

CODE_LENGTH = tl.constexpr(256.0)  # Of a direction, so that its small entries stay clear of float16's subnormals.
LONGEST = tl.constexpr(1e15)  # Lengths stop here, so that no score overflows.
SLOTS = 128  # Centres' codes are padded with blanks, which score infinity, to a multiple of this.
_TRUSTED = tl.constexpr(1e14)
_NARROW = 10


class Codes(NamedTuple):
    directions: Tensor
    lengths: Tensor
    extremes: Tensor  # The greatest length, and the greatest relative error of a direction.
    depth: int


def code_width(width: int) -> int:
    return 32 if width <= 32 else round_up(width, 64)


@triton.jit
def _in_frame(rows: Rows, sources: tl.tensor, columns: tl.tensor, live: tl.tensor, frame: tl.tensor) -> tl.tensor:
    origin = tl.load(frame + columns, columns < rows.width, 0.0)
    offsets = (load_rows(rows, sources, columns, live) - origin[None, :]) * tl.load(frame + rows.width)
    return tl.where(live[:, None], offsets, 0.0)


@triton.jit(do_not_specialize=["count", "padded"])
def _encode(
    rows: Rows,
    listed: tl.tensor,
    count: int,
    padded: int,
    frame: tl.tensor,
    codes: Codes,
    LOW_PART: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    places, sources, real = own_rows(listed, count, ROWS)
    squares, errors = tl.zeros((ROWS, COLUMNS), tl.float64), tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, rows.width, COLUMNS):
        offsets = _in_frame(rows, sources, start + tl.arange(0, COLUMNS), real, frame)
        squares += offsets * offsets
    lengths = tl.sqrt(tl.sum(squares, 1))
    stretches = 1 / tl.maximum(lengths, 1e-30) * CODE_LENGTH
    for start in range(0, codes.depth, COLUMNS):
        slots = start + tl.arange(0, COLUMNS)
        columns = tl.where(slots < 3 * rows.width, slots % rows.width, rows.width) if LOW_PART else slots
        exact = (_in_frame(rows, sources, columns, real, frame) * stretches[:, None]).to(tl.float32)
        if LOW_PART:
            low = (slots // rows.width == LOW_PART)[None, :]
            exact = tl.where(low, exact - exact.to(tl.float16).to(tl.float32), exact)
        code = exact.to(tl.float16)
        error = exact - code.to(tl.float32)
        errors += tl.where(low, error * error, 0.0) if LOW_PART else error * error
        tl.store(codes.directions + places[:, None] * codes.depth + slots[None, :], code, (places < padded)[:, None])
    lengths = tl.minimum(lengths, LONGEST).to(tl.float32)
    tl.store(codes.lengths + places, tl.where(real, lengths, float("inf")), places < padded)
    tl.atomic_max(codes.extremes, tl.max(lengths), sem="relaxed")
    tl.atomic_max(codes.extremes + 1, tl.sqrt(tl.max(tl.sum(errors, 1))) / CODE_LENGTH, sem="relaxed")


def encode(rows: Rows, frame: Tensor, *, centers: bool, listed: Tensor | None = None) -> Codes:
    """The codes of all the rows, or those listed. `frame` is an origin, and then a factor for the offsets from it."""
    count, depth, device = len(rows.matrix if listed is None else listed), code_width(rows.width), frame.device
    padded = round_up(count, SLOTS) if centers else count
    directions = torch.empty((padded, depth), dtype=torch.float16, device=device)
    single = {"dtype": torch.float32, "device": device}
    codes = Codes(directions, torch.empty(padded, **single), torch.zeros(2, **single), depth)
    options = {"LOW_PART": (1 + centers) * (rows.width <= _NARROW), **tile_for(depth, 2048)}
    over_rows(_encode, device, padded, rows, listed, count, padded, frame, codes, **options)
    return codes


@triton.jit
def product_error(codes: Codes, centers: Codes) -> tl.tensor:
    """Of x·c, relative to |x||c|: the two directions' errors, and float32 sums that tensor cores truncate."""
    return 1.01 * (tl.load(codes.extremes + 1) + tl.load(centers.extremes + 1)) + (codes.depth + 4) * 2.0**-22


@triton.jit
def margin(codes: Codes, centers: Codes, row_lengths: tl.tensor, squares: tl.tensor) -> tl.tensor:
    """The most that a squared distance can be off, for a centre that is, or scores as if, within the root of `squares`.

    The second term is for the float32 arithmetic outside the product.
    """
    reach = 1.01 * row_lengths + tl.sqrt(tl.maximum(squares + 0.02 * row_lengths * row_lengths, 0.0))
    reach = tl.minimum(reach, tl.load(centers.extremes))
    both = row_lengths + reach
    error = 2 * product_error(codes, centers) * row_lengths * reach + both * both * 2.0**-19 + 1e-35
    return tl.where(both < _TRUSTED, error, float("inf"))
