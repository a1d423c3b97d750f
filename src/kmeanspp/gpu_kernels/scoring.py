"""Score tiles of rows against tiles of centres on the tensor cores. No rows-by-centres matrix ever exists."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from kmeanspp.gpu_kernels.bounds import Bounds, Listing, append
from kmeanspp.gpu_kernels.codes import CODE_LENGTH, Codes, margin
from kmeanspp.gpu_kernels.launch import over_rows, own_rows

WORD = tl.constexpr(32)  # Centres whose marks share an int32.
_FAR = tl.constexpr(1e36)  # Above any score, so that infinities never cancel.
_MOST_HELD = 128  # Rows up to this wide are loaded once, for all the centres.


@triton.jit
def _scores(
    row_codes: tl.tensor, held: tl.tensor, row_lengths: tl.tensor, centers: Codes, slots: tl.tensor, HELD: tl.constexpr
) -> tl.tensor:
    """`row_codes` points at the first step of each row's code, and `held` is its content."""
    STEP: tl.constexpr = row_codes.shape[1]
    columns = centers.directions + slots.to(tl.int64)[None, :] * centers.depth + tl.arange(0, STEP)[:, None]
    if HELD:
        products = tl.dot(held, tl.load(columns))
    else:
        products = tl.zeros((row_lengths.shape[0], slots.shape[0]), tl.float32)
        for start in range(0, centers.depth, STEP):
            products = tl.dot(tl.load(row_codes + start), tl.load(columns + start), products)
    lengths = tl.load(centers.lengths + slots)[None, :]
    return lengths * (lengths - products * (row_lengths * (2 / CODE_LENGTH / CODE_LENGTH))[:, None])


@triton.jit
def _floor(codes: Codes, centers: Codes, row_lengths: tl.tensor, scores: tl.tensor) -> tl.tensor:
    """The least distance of a centre that scores no lower."""
    squares = tl.minimum(scores, _FAR) + row_lengths * row_lengths
    return tl.sqrt(tl.maximum(squares - margin(codes, centers, row_lengths, squares), 0.0))


@triton.jit(do_not_specialize=["count", "n_centers"])
def _best_two(
    codes: Codes,
    listed: tl.tensor,
    count: int,
    centers: Codes,
    n_centers: int,
    movers: tl.tensor,
    bounds: Bounds,
    runners_up: tl.tensor,
    unsettled: Listing,
    ROWS: tl.constexpr,
    CENTERS: tl.constexpr,
    STEP: tl.constexpr,
    HELD: tl.constexpr,
) -> None:
    _, rows, real = own_rows(listed, count, ROWS)
    row_codes = codes.directions + rows[:, None] * codes.depth + tl.arange(0, STEP)[None, :]
    held, row_lengths, lanes = tl.load(row_codes), tl.load(codes.lengths + rows), tl.arange(0, CENTERS)
    # The best centre is in the best tile and in the best lane, and the next differs from it in one or both. So two
    # minimums for each score find both centres, where carrying their numbers along would take twice the steps or more.
    by_lane = tl.full((ROWS, CENTERS), float("inf"), tl.float32)
    best, next_by_tile = tl.full((ROWS,), float("inf"), tl.float32), tl.full((ROWS,), float("inf"), tl.float32)
    tile, next_tile = tl.zeros((ROWS,), tl.int32), tl.zeros((ROWS,), tl.int32)
    for first in range(0, n_centers, CENTERS):
        scores = _scores(row_codes, held, row_lengths, centers, first + lanes, HELD)
        by_lane, least = tl.minimum(by_lane, scores), tl.min(scores, 1)
        next_tile = tl.where(least < best, tile, tl.where(least < next_by_tile, first, next_tile))
        next_by_tile = tl.minimum(next_by_tile, tl.maximum(best, least))
        tile, best = tl.where(least < best, first, tile), tl.minimum(best, least)
    lane = tl.min(tl.where(by_lane == best[:, None], lanes[None, :], CENTERS), 1)
    by_lane = tl.where(lanes[None, :] == lane[:, None], float("inf"), by_lane)
    next_by_lane = tl.min(by_lane, 1)
    second, label = tl.minimum(next_by_tile, next_by_lane), tl.minimum(tile + lane, n_centers - 1)
    squares = best + row_lengths * row_lengths
    upper = tl.sqrt(tl.maximum(squares + margin(codes, centers, row_lengths, squares), 0.0))
    if movers is None:
        lower = _floor(codes, centers, row_lengths, second)
        tl.store(bounds.labels + rows, label, real)
    else:
        own, before = tl.load(movers + label) == tl.load(bounds.labels + rows), tl.load(bounds.upper + rows)
        upper = tl.where(own, tl.minimum(upper, before), before)
        lower = _floor(codes, centers, row_lengths, tl.where(own, second, best))
        lower = tl.minimum(lower, tl.load(bounds.lower + rows))
    tl.store(bounds.upper + rows, upper, real)
    tl.store(bounds.lower + rows, tl.where(upper < lower, lower, 0.0), real)
    append(unsettled, rows, real & (lower <= upper))
    if runners_up is not None:
        next_lane = tl.min(tl.where(by_lane == next_by_lane[:, None], lanes[None, :], CENTERS), 1)
        runner_up = tl.where(next_by_tile == second, next_tile, tile) + tl.where(
            next_by_lane == second, next_lane, lane
        )
        tl.store(runners_up + rows, tl.where(runner_up < n_centers, runner_up, label), real)


def best_two(
    codes: Codes,
    listed: Tensor | None,
    centers: Codes,
    n_centers: int,
    bounds: Bounds,
    unsettled: Listing,
    *,
    movers: Tensor | None = None,
    runners_up: Tensor | None = None,
) -> None:
    """Label the listed rows, or all, by their scores. Set their bounds, and list those whose bounds overlap.

    If the centres are only the `movers`, labels stay, and the bounds that hold for the other centres are extended.
    """
    count = len(codes.lengths if listed is None else listed)
    arguments = codes, listed, count, centers, n_centers, movers, bounds, runners_up, unsettled
    over_rows(_best_two, codes.lengths.device, count, *arguments, **_tile(codes.depth))


@triton.jit(do_not_specialize=["count", "n_centers", "row_step", "word_step"])
def _mark(
    codes: Codes,
    listed: tl.tensor,
    count: int,
    centers: Codes,
    n_centers: int,
    radii: tl.tensor,
    marks: tl.tensor,
    row_step: int,
    word_step: int,
    ROWS: tl.constexpr,
    CENTERS: tl.constexpr,
    STEP: tl.constexpr,
    HELD: tl.constexpr,
) -> None:
    places, rows, real = own_rows(listed, count, ROWS)
    row_codes = codes.directions + rows[:, None] * codes.depth + tl.arange(0, STEP)[None, :]
    held, row_lengths, lanes = tl.load(row_codes), tl.load(codes.lengths + rows), tl.arange(0, CENTERS)
    radius = tl.load(radii + rows)
    squares = tl.minimum(radius * radius * (1 + 2.0**-20), _FAR)
    bars = tl.minimum(squares - row_lengths * row_lengths + margin(codes, centers, row_lengths, squares), _FAR)
    for first in range(0, n_centers, CENTERS):
        within = _scores(row_codes, held, row_lengths, centers, first + lanes, HELD) <= bars[:, None]
        bits = tl.where(within, (1 << lanes % WORD)[None, :], 0)
        words = (tl.arange(0, CENTERS // WORD) + first // WORD).to(tl.int64)[None, :]
        found = tl.sum(tl.reshape(bits, (ROWS, CENTERS // WORD, WORD)), 2)
        tl.store(
            marks + places[:, None] * row_step + words * word_step, found, real[:, None] & (words * WORD < n_centers)
        )


def mark(codes: Codes, listed: Tensor | None, centers: Codes, n_centers: int, radii: Tensor, marks: Tensor) -> None:
    """Fill `marks`, of rows by words, with a bit for each centre that may lie within the row's radius."""
    arguments = codes, listed, len(marks), centers, n_centers, radii, marks, *marks.stride()
    over_rows(_mark, marks.device, len(marks), *arguments, **_tile(codes.depth))


def _tile(depth: int) -> dict[str, Any]:
    held = depth <= _MOST_HELD
    shape = {"ROWS": 128, "CENTERS": 64 if held else 128, "STEP": depth if held else 64, "HELD": held}
    return {**shape, "num_warps": 4 if held else 8, "num_stages": 3, "enable_fp_fusion": True}
