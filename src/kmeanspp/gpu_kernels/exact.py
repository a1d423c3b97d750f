"""Distances by subtraction in float64, which define every result."""

import triton
import triton.language as tl
from torch import Tensor

from kmeanspp.gpu_kernels.launch import Rows, load_rows, over_rows, own_rows, tile_for
from kmeanspp.gpu_kernels.scoring import WORD


@triton.jit
def _squared_distances(
    rows: Rows, sources: tl.tensor, centers: Rows, chosen: tl.tensor, live: tl.tensor, COLUMNS: tl.constexpr
) -> tl.tensor:
    """From each live row to its chosen centre."""
    squares = tl.zeros((sources.shape[0], COLUMNS), tl.float64)
    for start in range(0, rows.width, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)
        gaps = load_rows(rows, sources, columns, live) - load_rows(centers, chosen, columns, live)
        squares += gaps * gaps
    return tl.sum(squares, 1)


@triton.jit(do_not_specialize=["count"])
def _measure(
    rows: Rows,
    listed: tl.tensor,
    count: int,
    centers: Rows,
    labels: tl.tensor,
    squares: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    places, sources, real = own_rows(listed, count, ROWS)
    found = _squared_distances(rows, sources, centers, tl.load(labels + places, real, 0), real, COLUMNS)
    tl.store(squares + places, found, real)


def measure(rows: Rows, centers: Tensor, labels: Tensor, listed: Tensor | None = None) -> Tensor:
    """For each of the listed rows, or all, its squared distance to the centre that its label names."""
    count, squares = len(labels), centers.new_empty(len(labels))
    arguments = rows, listed, count, Rows.plain(centers), labels, squares
    over_rows(_measure, centers.device, count, *arguments, **tile_for(rows.width))
    return squares


@triton.jit(do_not_specialize=["count", "n_words"])
def _settle(
    rows: Rows,
    listed: tl.tensor,
    count: int,
    centers: Rows,
    ranks: tl.tensor,
    marks: tl.tensor,
    n_words: int,
    labels: tl.tensor,
    runners_up: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    places, sources, real = own_rows(listed, count, ROWS)
    least, next_least = tl.full((ROWS,), float("inf"), tl.float64), tl.full((ROWS,), float("inf"), tl.float64)
    label, rank, runner_up = tl.zeros((ROWS,), tl.int32), tl.zeros((ROWS,), tl.int32), tl.zeros((ROWS,), tl.int32)
    lanes = tl.arange(0, COLUMNS)[None, :]
    for first in range(0, n_words, COLUMNS):
        inside = real[:, None] & (first + lanes < n_words)
        words = tl.load(marks + places[:, None] * n_words + first + lanes, inside, 0)
        lane = tl.min(tl.where(words != 0, lanes, COLUMNS), 1)
        while tl.min(lane) < COLUMNS:  # Each turn takes one contender of each row.
            taken, live = tl.where(lanes == lane[:, None], words & -words, 0), lane < COLUMNS
            bit = (tl.sum(taken, 1).to(tl.float32).to(tl.int32, bitcast=True) >> 23 & 255) - 127
            chosen = (first + lane) * WORD + bit
            found = _squared_distances(rows, sources, centers, chosen, live, COLUMNS)
            its_rank = tl.load(ranks + chosen, live, 0)
            wins = live & ((found < least) | ((found == least) & (its_rank < rank)))
            runner_up = tl.where(wins, label, tl.where(live & (found < next_least), chosen, runner_up))
            next_least = tl.where(live, tl.minimum(next_least, tl.maximum(least, found)), next_least)
            least, label = tl.where(wins, found, least), tl.where(wins, chosen, label)
            rank = tl.where(wins, its_rank, rank)
            words ^= taken
            lane = tl.min(tl.where(words != 0, lanes, COLUMNS), 1)
    tl.store(labels + sources, label, real)
    if runners_up is not None:
        tl.store(runners_up + sources, runner_up, real & (next_least < float("inf")))


def settle(
    rows: Rows, listed: Tensor, centers: Tensor, ranks: Tensor, marks: Tensor, labels: Tensor, runners_up: Tensor | None
) -> None:
    """Give each listed row the nearest of the centres that its marks name. Ties go by rank."""
    arguments = rows, listed, len(listed), Rows.plain(centers), ranks, marks, marks.shape[1], labels, runners_up
    over_rows(_settle, centers.device, len(listed), *arguments, **tile_for(max(rows.width, 2)))
