"""Score tiles of rows against tiles of centres on the tensor cores. No rows-by-centres matrix ever exists."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from kmeanspp.gpu_kernels.codes import CODE_LENGTH, Codes, product_error, score_error
from kmeanspp.gpu_kernels.exact import WORD, squared_distances
from kmeanspp.gpu_kernels.launch import Rows, launch

SLOTS = 128  # Centres' codes are padded with blanks to a multiple of this.
_MOST_HELD = 128  # Rows up to this wide are loaded once, for all the centres.


@triton.jit
def _scores(
    row_codes: tl.tensor,
    held: tl.tensor,
    row_lengths: tl.tensor,
    center_codes: tl.tensor,
    center_lengths: tl.tensor,
    slots: tl.tensor,
    depth: int,
    STEP: tl.constexpr,
    HELD: tl.constexpr,
) -> tl.tensor:
    """`row_codes` points at the first step of each row's code, and `held` is its content."""
    columns = center_codes + slots.to(tl.int64)[None, :] * depth + tl.arange(0, STEP)[:, None]
    if HELD:
        products = tl.dot(held, tl.load(columns))
    else:
        products = tl.zeros((row_lengths.shape[0], slots.shape[0]), tl.float32)
        for start in range(0, depth, STEP):
            products = tl.dot(tl.load(row_codes + start), tl.load(columns + start), products)
    lengths = tl.load(center_lengths + slots)[None, :]
    return lengths * (lengths - products * (row_lengths * (2 / CODE_LENGTH / CODE_LENGTH))[:, None])


@triton.jit(do_not_specialize=["n_rows", "n_centers"])
def _best_two(
    codes: tl.tensor,
    lengths: tl.tensor,
    center_codes: tl.tensor,
    center_lengths: tl.tensor,
    depth: int,
    n_rows: int,
    n_centers: int,
    longest: tl.tensor,
    relative: float,
    labels: tl.tensor,
    runners_up: tl.tensor,
    ceilings: tl.tensor,
    ROWS: tl.constexpr,
    CENTERS: tl.constexpr,
    STEP: tl.constexpr,
    HELD: tl.constexpr,
    RUNNERS_UP: tl.constexpr,
) -> None:
    places = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    rows = tl.minimum(places, n_rows - 1)
    row_codes = codes + rows[:, None] * depth + tl.arange(0, STEP)[None, :]
    held, row_lengths, within = tl.load(row_codes), tl.load(lengths + rows), tl.arange(0, CENTERS)
    best, second = tl.full((ROWS,), float("inf"), tl.float32), tl.full((ROWS,), float("inf"), tl.float32)
    label, runner_up = tl.zeros((ROWS,), tl.int32), tl.zeros((ROWS,), tl.int32)
    for first in range(0, n_centers, CENTERS):
        scores = _scores(row_codes, held, row_lengths, center_codes, center_lengths, first + within, depth, STEP, HELD)
        least, place = tl.min(scores, 1, return_indices=True)
        rest = tl.where(within[None, :] == place[:, None], float("inf"), scores)
        wins = least < best
        if RUNNERS_UP:
            next_least, next_place = tl.min(rest, 1, return_indices=True)
            after_winner = tl.where(next_least < best, first + next_place, label)
            runner_up = tl.where(wins, after_winner, tl.where(least < second, first + place, runner_up))
        else:
            next_least = tl.min(rest, 1)
        second = tl.where(wins, tl.minimum(best, next_least), tl.minimum(second, least))
        best, label = tl.minimum(best, least), tl.where(wins, first + place, label)
    # The nearest centre is no farther from the row than the best-scoring one, and that bounds its length.
    at_most = best + score_error(row_lengths, tl.load(center_lengths + label), relative)
    reach = (row_lengths + tl.sqrt(tl.maximum(at_most + row_lengths * row_lengths, 0.0))) * 1.001
    ceiling = at_most + score_error(row_lengths, tl.minimum(reach, tl.load(longest)), relative)
    real = places < n_rows
    tl.store(labels + rows, label, real)
    tl.store(ceilings + rows, tl.where(second <= ceiling, ceiling, -float("inf")), real)
    if RUNNERS_UP:
        tl.store(runners_up + rows, runner_up, real)


def best_two(codes: Codes, centers: Codes, n_centers: int, runners_up: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Each row's best-scoring centre, and the most that its nearest can score, or -inf if no other is close."""
    count, depth = codes.directions.shape
    labels, ceilings = codes.lengths.new_empty(count, dtype=torch.int32), torch.empty_like(codes.lengths)
    tile = _tile(depth, rows=128, centers=64 if depth <= _MOST_HELD else 128)
    sizes = depth, count, n_centers, centers.lengths[:n_centers].max(), product_error(depth)
    outputs = labels, labels if runners_up is None else runners_up, ceilings
    options = {**tile, "RUNNERS_UP": runners_up is not None, "enable_fp_fusion": True}
    launch(_best_two, (triton.cdiv(count, tile["ROWS"]),), *codes, *centers, *sizes, *outputs, **options)
    return labels, ceilings


@triton.jit(do_not_specialize=["factor_step", "n_rows", "n_close", "n_centers"])
def _settle(
    values: tl.tensor,
    factors: tl.tensor,
    factor_step: int,
    n_rows: int,
    width: int,
    codes: tl.tensor,
    lengths: tl.tensor,
    center_codes: tl.tensor,
    center_lengths: tl.tensor,
    depth: int,
    centers: tl.tensor,
    ranks: tl.tensor,
    n_centers: int,
    close: tl.tensor,
    n_close: int,
    ceilings: tl.tensor,
    labels: tl.tensor,
    ROWS: tl.constexpr,
    CENTERS: tl.constexpr,
    STEP: tl.constexpr,
    HELD: tl.constexpr,
) -> None:
    places = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    rows = tl.load(close + tl.minimum(places, n_close - 1))
    row_codes = codes + rows[:, None] * depth + tl.arange(0, STEP)[None, :]
    held, row_lengths, ceiling = tl.load(row_codes), tl.load(lengths + rows), tl.load(ceilings + rows)
    least = tl.full((ROWS,), float("inf"), tl.float64)
    label, rank = tl.zeros((ROWS,), tl.int32), tl.zeros((ROWS,), tl.int32)
    for first in range(0, n_centers, CENTERS):
        slots = first + tl.arange(0, CENTERS)
        scores = _scores(row_codes, held, row_lengths, center_codes, center_lengths, slots, depth, STEP, HELD)
        pending = ((scores <= ceiling[:, None]) & (slots < n_centers)[None, :]).to(tl.int32)
        for _ in range(tl.max(tl.sum(pending, 1))):  # Each turn takes one contender of each row.
            chosen = tl.min(tl.where(pending != 0, slots[None, :], n_centers), 1)
            active = chosen < n_centers
            found = squared_distances(values, factors, factor_step, width, rows, centers, chosen, active, ROWS, 16)
            its_rank = tl.load(ranks + chosen, active, 0)
            wins = active & ((found < least) | ((found == least) & (its_rank < rank)))
            least, label = tl.where(wins, found, least), tl.where(wins, chosen, label)
            rank, pending = tl.where(wins, its_rank, rank), tl.where(slots[None, :] == chosen[:, None], 0, pending)
    tl.store(labels + rows, label, places < n_close)


def settle(
    rows: Rows,
    codes: Codes,
    center_codes: Codes,
    centers: Tensor,
    ranks: Tensor,
    close: Tensor,
    ceilings: Tensor,
    labels: Tensor,
) -> None:
    """Relabel the `close` rows by subtraction, among the centres that score under their ceilings. Ties go by rank."""
    depth = codes.directions.shape[1]
    tile, targets = _tile(depth, rows=64, centers=64), (*center_codes, depth, centers, ranks, len(centers))
    grid = (triton.cdiv(len(close), tile["ROWS"]),)
    launch(_settle, grid, *rows.arguments(), *codes, *targets, close, len(close), ceilings, labels, **tile)


@triton.jit(do_not_specialize=["n_rows", "n_proposals"])
def _mark(
    codes: tl.tensor,
    lengths: tl.tensor,
    proposal_codes: tl.tensor,
    proposal_lengths: tl.tensor,
    depth: int,
    n_rows: int,
    n_proposals: int,
    radii: tl.tensor,
    relative: float,
    marks: tl.tensor,
    ROWS: tl.constexpr,
    CENTERS: tl.constexpr,
    STEP: tl.constexpr,
    HELD: tl.constexpr,
) -> None:
    places = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    rows, bits = tl.minimum(places, n_rows - 1), tl.arange(0, CENTERS)
    row_codes = codes + rows[:, None] * depth + tl.arange(0, STEP)[None, :]
    held, row_lengths, radius = tl.load(row_codes), tl.load(lengths + rows), tl.load(radii + rows)
    bars = radius * radius - row_lengths * row_lengths + score_error(row_lengths, row_lengths + radius, relative)
    words = marks + rows
    for first in range(0, n_proposals, CENTERS):
        slots = first + bits
        scores = _scores(row_codes, held, row_lengths, proposal_codes, proposal_lengths, slots, depth, STEP, HELD)
        within = (scores <= bars[:, None]) & (slots < n_proposals)[None, :]
        tl.store(words, tl.sum(within.to(tl.int32) << bits[None, :], 1), places < n_rows)
        words += n_rows


def mark(codes: Codes, proposals: Codes, n_proposals: int, radii: Tensor) -> Tensor:
    """For each word of proposals and each row, the bits of those that may lie within the row's radius."""
    count, depth = codes.directions.shape
    marks = radii.new_empty((triton.cdiv(n_proposals, WORD), count), dtype=torch.int32)
    tile, sizes = _tile(depth, rows=128, centers=WORD), (depth, count, n_proposals)
    grid = (triton.cdiv(count, tile["ROWS"]),)
    launch(_mark, grid, *codes, *proposals, *sizes, radii, product_error(depth), marks, **tile)
    return marks


def _tile(depth: int, rows: int, centers: int) -> dict[str, Any]:
    held = depth <= _MOST_HELD
    shape = {"ROWS": rows, "CENTERS": centers, "STEP": depth if held else 64, "HELD": held}
    return {**shape, "num_warps": 8 if rows * centers > 8192 else 4, "num_stages": 3}
