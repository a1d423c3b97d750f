"""Sums by label with no atomic additions: sort on the label, then add up segments. Reruns agree bit for bit."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from kmeanspp.gpu_kernels.exact import widened
from kmeanspp.gpu_kernels.launch import Rows, launch, ones

_PIECE = 1024  # The most rows that one program adds, so that a large cluster is shared among many.


@triton.jit(do_not_specialize=["factor_step", "n_rows", "weight_step"])
def _sum_segments(
    values: tl.tensor,
    factors: tl.tensor,
    factor_step: int,
    n_rows: int,
    width: int,
    weights: tl.tensor,
    weight_step: int,
    order: tl.tensor,
    starts: tl.tensor,
    sums: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    segment, columns = tl.program_id(0).to(tl.int64), tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    start, stop = tl.load(starts + segment), tl.load(starts + segment + 1)
    total = tl.zeros((ROWS, COLUMNS), tl.float64)
    for first in range(start, stop, ROWS):
        places = first + tl.arange(0, ROWS)
        real = places < stop
        rows = tl.load(order + places, real, 0)
        inside = real[:, None] & (columns < width)[None, :]
        terms = widened(tl.load(values + rows[:, None] * width + columns[None, :], inside, 0.0))
        terms *= tl.load(factors + rows * factor_step, real, 0.0)[:, None]
        total += terms * tl.load(weights + rows * weight_step, real, 0.0)[:, None]
    tl.store(sums + segment * width + columns, tl.sum(total, 0), columns < width)


class Grouping:
    """The rows in order of label, cut into pieces that each lie within one cluster. The host waits for none of it."""

    def __init__(self, labels: Tensor, n_clusters: int) -> None:
        device = labels.device
        in_order, self.order = torch.sort(labels, stable=True)
        every_label = torch.arange(n_clusters + 1, dtype=labels.dtype, device=device)
        starts = self.starts = torch.searchsorted(in_order, every_label)
        self._pieces = torch.sort(torch.cat([starts, torch.arange(0, len(labels), _PIECE, device=device)])).values
        self._first_pieces = torch.searchsorted(self._pieces, starts)

    def sums(self, rows: Rows, weights: Tensor) -> Tensor:
        """Each cluster's weighted sum of rows, in float64."""
        pieces = _segment_sums(rows, weights, self.order, self._pieces)
        plain, everyone = ones(len(pieces), pieces.device), torch.arange(len(pieces), device=pieces.device)
        return _segment_sums(Rows(pieces, plain), plain, everyone, self._first_pieces)

    def totals(self, amounts: Tensor, weights: Tensor) -> Tensor:
        """The same for one number a row."""
        return self.sums(Rows(amounts.contiguous()[:, None], ones(len(amounts), amounts.device)), weights)[:, 0]


def _segment_sums(rows: Rows, weights: Tensor, order: Tensor, starts: Tensor) -> Tensor:
    width = rows.values.shape[1]
    tile = {"ROWS": 256, "COLUMNS": 1} if width == 1 else {"ROWS": 64, "COLUMNS": 32}
    sums = weights.new_empty((len(starts) - 1, width))
    grid = len(sums), triton.cdiv(width, tile["COLUMNS"])
    launch(_sum_segments, grid, *rows.arguments(), weights, weights.stride(0), order, starts, sums, **tile)
    return sums
