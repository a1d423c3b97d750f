"""Move centres without leaving the device."""

import triton
import triton.language as tl
from torch import Tensor

from kmeanspp.gpu_kernels.launch import Rows, load_rows, over_rows, own_rows, tile_for


@triton.jit(do_not_specialize=["count", "single", "spherical"])
def _move(
    centers: Rows,
    which: tl.tensor,
    count: int,
    sums: Rows,
    weights: tl.tensor,
    masses: tl.tensor,
    single: int,
    spherical: int,
    report: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    places, chosen, real = own_rows(which, count, ROWS)
    divisors = tl.load(weights + places, real, 0.0)
    live = divisors > 0
    mass = tl.zeros((ROWS,), tl.float64) if masses is None else tl.load(masses + chosen)
    divisors += mass
    if spherical:
        squares = tl.zeros((ROWS, COLUMNS), tl.float64)
        for start in range(0, centers.width, COLUMNS):
            columns = start + tl.arange(0, COLUMNS)
            total = load_rows(sums, places, columns, live) + mass[:, None] * load_rows(centers, chosen, columns, live)
            squares += total * total
        divisors = tl.where(live, tl.sqrt(tl.sum(squares, 1)), mass)
    tl.store(report + count + places, divisors, real)
    live &= divisors > 0
    shifts = tl.zeros((ROWS, COLUMNS), tl.float64)
    for start in range(0, centers.width, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)
        old = load_rows(centers, chosen, columns, live)
        new = (load_rows(sums, places, columns, live) + mass[:, None] * old) / tl.where(live, divisors, 1.0)[:, None]
        if single:
            new = new.to(tl.float32).to(tl.float64)
        shifts += (new - old) * (new - old)
        targets = centers.matrix + chosen[:, None] * centers.width + columns[None, :]
        tl.store(targets, new, live[:, None] & (columns < centers.width)[None, :])
    tl.store(report + places, tl.sum(shifts, 1), real)


def move(
    centers: Tensor, which: Tensor | None, sums: Tensor, weights: Tensor, masses: Tensor | None, *rules: bool
) -> Tensor:
    """What `kernels.centers.move_centers` does, by its `single` and `spherical`. Returns squared shifts and masses."""
    count, report = len(sums), sums.new_empty((2, len(sums)))
    arguments = Rows.plain(centers), which, count, Rows.plain(sums), weights, masses, *map(int, rules), report
    over_rows(_move, centers.device, count, *arguments, **tile_for(centers.shape[1], 512))
    return report
