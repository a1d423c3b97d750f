"""Distances by subtraction in float64, which define every result."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from kmeanspp.gpu_kernels.launch import Rows, launch

WORD = 32  # Proposals whose marks share an int32.
_TILE = {"ROWS": 64, "COLUMNS": 16}


@triton.jit
def widened(values: tl.tensor) -> tl.tensor:
    if values.dtype != tl.float64:
        values = values.to(tl.float32)  # bfloat16 has no direct conversion.
    return values.to(tl.float64)


@triton.jit
def squared_distances(
    values: tl.tensor,
    factors: tl.tensor,
    factor_step: int,
    width: int,
    rows: tl.tensor,
    centers: tl.tensor,
    chosen: tl.tensor,
    active: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    """From each active row to its chosen centre."""
    scales = tl.load(factors + rows * factor_step, active, 0.0)
    squares = tl.zeros((ROWS, COLUMNS), tl.float64)
    for start in range(0, width, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)[None, :]
        inside = active[:, None] & (columns < width)
        ours = widened(tl.load(values + rows[:, None] * width + columns, inside, 0.0)) * scales[:, None]
        gaps = ours - tl.load(centers + chosen.to(tl.int64)[:, None] * width + columns, inside, 0.0)
        squares += gaps * gaps
    return tl.sum(squares, 1)


@triton.jit(do_not_specialize=["factor_step", "n_rows"])
def _measure(
    values: tl.tensor,
    factors: tl.tensor,
    factor_step: int,
    n_rows: int,
    width: int,
    centers: tl.tensor,
    labels: tl.tensor,
    squares: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    real = rows < n_rows
    chosen = tl.load(labels + rows, real, 0)
    found = squared_distances(values, factors, factor_step, width, rows, centers, chosen, real, ROWS, COLUMNS)
    tl.store(squares + rows, found, real)


def measure(rows: Rows, centers: Tensor, labels: Tensor) -> Tensor:
    """Each row's squared distance to the centre that its label names."""
    squares = centers.new_empty(len(labels))
    launch(_measure, _grid(rows), *rows.arguments(), centers, labels, squares, **_TILE)
    return squares


@triton.jit(do_not_specialize=["factor_step", "n_rows", "weight_step"])
def _add_gains(
    values: tl.tensor,
    factors: tl.tensor,
    factor_step: int,
    n_rows: int,
    width: int,
    proposals: tl.tensor,
    marks: tl.tensor,
    costs: tl.tensor,
    weights: tl.tensor,
    weight_step: int,
    gains: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    BITS: tl.constexpr,
) -> None:
    tile, bits = tl.program_id(0).to(tl.int64), tl.arange(0, BITS)
    rows = tile * ROWS + tl.arange(0, ROWS)
    pending = (tl.load(marks + rows, rows < n_rows, 0)[:, None] >> bits[None, :]) & 1
    savings = tl.zeros((ROWS, BITS), tl.float64)
    for _ in range(tl.max(tl.sum(pending, 1))):  # Each turn takes one marked proposal of each row.
        chosen = tl.min(tl.where(pending != 0, bits[None, :], BITS), 1)
        active = chosen < BITS
        found = squared_distances(values, factors, factor_step, width, rows, proposals, chosen, active, ROWS, COLUMNS)
        saved = tl.load(costs + rows, active, 0.0) - found
        saved = tl.where(saved > 0, saved * tl.load(weights + rows * weight_step, active, 0.0), 0.0)
        taken = bits[None, :] == chosen[:, None]
        savings, pending = tl.where(taken, saved[:, None], savings), tl.where(taken, 0, pending)
    tl.store(gains + tile * BITS + bits, tl.sum(savings, 0))


def gains(rows: Rows, proposals: Tensor, marks: Tensor, costs: Tensor, weights: Tensor) -> Tensor:
    """What each of up to `WORD` proposals would save, on the rows whose `marks` have its bit."""
    grid = _grid(rows)
    by_tile = costs.new_empty((*grid, WORD))
    state = proposals, marks, costs, weights, weights.stride(0), by_tile
    launch(_add_gains, grid, *rows.arguments(), *state, **_TILE, BITS=WORD)
    return torch.sum(by_tile, 0)[: len(proposals)]


@triton.jit(do_not_specialize=["factor_step", "n_rows", "bit"])
def _lower(
    values: tl.tensor,
    factors: tl.tensor,
    factor_step: int,
    n_rows: int,
    width: int,
    proposals: tl.tensor,
    marks: tl.tensor,
    bit: int,
    costs: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    marked = (tl.load(marks + rows, rows < n_rows, 0) >> bit) & 1
    if tl.max(marked) > 0:
        active, chosen = marked != 0, marked * bit
        found = squared_distances(values, factors, factor_step, width, rows, proposals, chosen, active, ROWS, COLUMNS)
        tl.store(costs + rows, tl.minimum(tl.load(costs + rows, active, 0.0), found), active)


def lower(rows: Rows, proposals: Tensor, marks: Tensor, bit: int, costs: Tensor) -> None:
    """Lower the costs as one of the proposals becomes a seed."""
    launch(_lower, _grid(rows), *rows.arguments(), proposals, marks, bit, costs, **_TILE)


def _grid(rows: Rows) -> tuple[int]:
    return (triton.cdiv(len(rows.values), _TILE["ROWS"]),)
