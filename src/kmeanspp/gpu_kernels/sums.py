"""Sums by label with no atomic additions: sort on the label, then add up segments. Reruns agree bit for bit.

The sorted rows are also cut at each multiple of `_PIECE`, so that many programs share a large cluster. The piece where
cluster c meets the j-th such stretch has the number c + j.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from kmeanspp.gpu_kernels.launch import Rows, launch, load_rows, tile_for

_PIECE = tl.constexpr(512)


@triton.jit
def _add_up(
    rows: Rows,
    weights: tl.tensor,
    order: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    out: Rows,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Write this program's columns of a weighted sum over a span of `order`. Each column also gets the total weight."""
    number, columns = tl.program_id(0).to(tl.int64), tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    total, weight = tl.zeros((ROWS, COLUMNS), tl.float64), tl.zeros((ROWS,), tl.float64)
    for first in range(start, stop, ROWS):
        sources = first + tl.arange(0, ROWS)
        real = sources < stop
        if order is not None:
            sources = tl.load(order + sources, real, 0)
        terms = load_rows(rows, sources, columns, real)
        shares = real.to(tl.float64) if weights is None else tl.load(weights + sources, real, 0.0)
        total, weight = (
            total + (terms if order is None or weights is None else terms * shares[:, None]),
            weight + shares,
        )
    tl.store(out.matrix + number * out.width + columns, tl.sum(total, 0), columns < out.width)
    tl.store(out.factors + number, tl.sum(weight), tl.program_id(1) == 0)


@triton.jit(do_not_specialize=["n_clusters"])
def _sum_pieces(
    rows: Rows,
    weights: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    n_clusters: int,
    out: Rows,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    piece = tl.program_id(0)
    cluster, beyond = piece * 0, n_clusters
    while beyond - cluster > 1:
        middle = (cluster + beyond) // 2
        begun = middle + tl.load(starts + middle) // _PIECE <= piece
        cluster, beyond = tl.where(begun, middle, cluster), tl.where(begun, beyond, middle)
    stretch = (piece - cluster).to(tl.int64) * _PIECE
    start, stop = (
        tl.maximum(tl.load(starts + cluster), stretch),
        tl.minimum(tl.load(starts + cluster + 1), stretch + _PIECE),
    )
    _add_up(rows, weights, order, start, stop, out, ROWS, COLUMNS)


@triton.jit
def _sum_clusters(
    pieces: Rows, weights: tl.tensor, starts: tl.tensor, out: Rows, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> None:
    cluster = tl.program_id(0)
    start, stop = cluster + tl.load(starts + cluster) // _PIECE, cluster + 1 + tl.load(starts + cluster + 1) // _PIECE
    _add_up(pieces, weights, None, start, stop, out, ROWS, COLUMNS)


class Grouping:
    """The rows in order of label, and where each label's rows start. The host waits for none of it."""

    def __init__(self, labels: Tensor, n_clusters: int) -> None:
        kind = torch.uint8 if n_clusters < 2**8 else torch.int16 if n_clusters < 2**15 else torch.int32
        in_order, self.order = torch.sort(labels.to(kind), stable=True)  # Its time goes by the bits of the key.
        self.labels, self.n_clusters = labels, n_clusters
        self.starts = torch.searchsorted(in_order, torch.arange(n_clusters + 1, dtype=kind, device=labels.device))

    def sums(self, rows: Rows, weights: Tensor | None) -> tuple[Tensor, Tensor]:
        """Each cluster's weighted sum of rows, and its weight, in float64."""
        tile, device, count = tile_for(rows.width, 2048), self.order.device, self.n_clusters
        sizes, across = (count + len(self.order) // _PIECE.value, count), -(-rows.width // tile["COLUMNS"])
        double = {"dtype": torch.float64, "device": device}
        pieces, out = (
            Rows(torch.empty((n, rows.width), **double), torch.empty(n, **double), rows.width) for n in sizes
        )
        launch(_sum_pieces, device, (sizes[0], across), rows, weights, self.order, self.starts, count, pieces, **tile)
        launch(
            _sum_clusters, device, (count, across), Rows.plain(pieces.matrix), pieces.factors, self.starts, out, **tile
        )
        return out.matrix, out.factors

    def totals(self, amounts: Tensor, weights: Tensor | None) -> Tensor:
        """The same sums for one number a row."""
        return self.sums(Rows.plain(amounts[:, None]), weights)[0][:, 0]

    def largest(self, amounts: Tensor) -> tuple[Tensor, Tensor]:
        """Each cluster's largest amount and the first row that has it, or -1 and any row."""
        largest = torch.segment_reduce(amounts[self.order], "max", offsets=self.starts, initial=-1.0)
        last = len(amounts) - 1
        rows = torch.where((amounts == largest[self.labels])[self.order], self.order, last).double()
        return largest, torch.segment_reduce(rows, "min", offsets=self.starts, initial=last).long()
