"""Small operations on a column of cells."""

from typing import Any

import polars as pl

MISSING = [
    *("", "na", "n/a", "n.a.", "n.a", "nan", "null", "none", "nil", "missing", "unknown", "<na>", "\\n", "(blank)"),
    *("?", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "..."),
    *("#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
]


def is_missing(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.to_lowercase().is_in(MISSING).fill_null(True)


def first_true(mask: pl.Series) -> int | None:
    return mask.arg_max() if mask.any() else None


def as_text(cells: pl.Series) -> pl.Series:
    """Any column as strings, with lists and objects in JSON."""
    cells = with_bytes_in_hex(cells)
    if cells.dtype.is_nested():
        encoded = cells.rename("v").to_frame().select(pl.struct("v").struct.json_encode()).to_series()
        text = encoded.str.strip_prefix('{"v":').str.strip_suffix("}")
        return text.set(cells.is_null(), None).rename(cells.name)
    if cells.dtype == pl.Duration:
        return cells.dt.to_string("iso")
    return cells.cast(pl.String)


def with_bytes_in_hex(cells: pl.Series) -> pl.Series:
    """JSON and CSV have no bytes, at any depth."""

    def encoded(cell: pl.Expr, dtype: Any) -> pl.Expr:
        if isinstance(dtype, pl.Struct):
            return cell.struct.with_fields(encoded(pl.field(name), inner) for name, inner in dtype)
        if isinstance(dtype, pl.List):
            return cell.list.eval(encoded(pl.element(), dtype.inner))
        return cell.bin.encode("hex") if dtype == pl.Binary else cell

    return (
        cells.to_frame().select(encoded(pl.first(), cells.dtype)).to_series() if "Binary" in str(cells.dtype) else cells
    )


def spread(cells: pl.Series, count: int = 1000) -> pl.Series:
    """About `count` cells, evenly spaced."""
    return cells.gather_every(max(1, len(cells) // count))
