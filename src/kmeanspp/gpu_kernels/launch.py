"""What the kernels take, and how each is started. An argument that is None compiles away."""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor


class Rows(NamedTuple):
    """A contiguous matrix of any float type, and perhaps a float64 factor for each row."""

    matrix: Tensor
    factors: Tensor | None
    width: int

    @classmethod
    def plain(cls, values: Tensor) -> "Rows":
        return cls(values, None, values.shape[1])


@triton.jit
def load_rows(rows: Rows, sources: tl.tensor, columns: tl.tensor, live: tl.tensor) -> tl.tensor:
    """A tile of the live rows in float64, with zeros elsewhere."""
    inside = live[:, None] & (columns < rows.width)[None, :]
    values = tl.load(rows.matrix + sources.to(tl.int64)[:, None] * rows.width + columns[None, :], inside, 0.0)
    if values.dtype != tl.float64:
        values = values.to(tl.float32)  # bfloat16 has no direct conversion.
    values = values.to(tl.float64)
    if rows.factors is not None:
        values *= tl.load(rows.factors + sources, live, 0.0)[:, None]
    return values


@triton.jit
def own_rows(listed: tl.tensor, count: int, ROWS: tl.constexpr) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """This program's places among `count`, the rows listed there, and which are real. The rest repeat the last."""
    places = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    rows = tl.minimum(places, count - 1)
    if listed is not None:
        rows = tl.load(listed + rows).to(tl.int64)
    return places, rows, places < count


def tile_for(width: int, values: int = 1024) -> dict[str, int]:
    """A tile of so many values, for reading rows."""
    columns = 1 if width == 1 else 16 if width <= 16 else 32 if width <= 32 else 64
    return {"ROWS": min(values // columns, 512), "COLUMNS": columns}


def launch(kernel: Any, device: torch.device, grid: tuple[int, ...], *arguments: Any, **options: Any) -> None:
    # A fused multiply-add would leave a scaled row at some distance from its own copy, and could break ties.
    with torch.cuda.device(-1 if device.index is None else device.index):
        kernel[grid](*arguments, **{"enable_fp_fusion": False, **options})


def over_rows(kernel: Any, device: torch.device, count: int, *arguments: Any, **options: Any) -> None:
    """Launch a program for each `ROWS` of `count`."""
    if count:
        launch(kernel, device, (-(-count // options["ROWS"]),), *arguments, **options)
