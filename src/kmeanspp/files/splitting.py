"""Splitting delimited text into cells, strictly where it follows the CSV rules and leniently where it does not."""

import re

import polars as pl

from kmeanspp.files.table import numbered_names


def split_strictly(data: bytes, separator: str, width: int, skip_lines: int) -> pl.DataFrame | None:
    """A grid of strings, or None if a quote is out of place or a row is too long."""
    try:
        return pl.read_csv(
            data,
            has_header=False,
            separator=separator,
            skip_lines=skip_lines,
            schema=dict.fromkeys(numbered_names(width), pl.String),
            missing_columns="insert",
        )
    except (pl.exceptions.PolarsError, OSError):
        return None


def split_leniently(text: str, separator: str, *, multiline: bool = True) -> pl.DataFrame:
    """The `cells` of each row as a list, and the number of `lines` it takes.

    Quotes count only around a whole cell, spaces aside. Any other quote is a character like the rest, so it can
    never swallow a row. Without `multiline`, a row always ends with its line.
    """
    mark = re.escape(separator)
    spaces = " *" if separator == "\t" else r"[ \t]*"
    inside = '(?:[^"]|"")*' if multiline else r'(?:[^"\n]|"")*'
    pattern = rf'(?:{spaces}"{inside}"{spaces}\r?|[^{mark}\n]*)[{mark}\n]'
    pieces = pl.Series("piece", [text if text.endswith("\n") else text + "\n"]).str.extract_all(pattern).explode()
    piece = pl.col("piece")
    cell = piece.str.head(-1).str.strip_suffix("\r")
    unquoted = cell.str.extract(rf'^{spaces}"({inside})"{spaces}$').str.replace_all('""', '"', literal=True)
    return (
        pieces.to_frame()
        .select(
            row=piece.str.ends_with("\n").shift(1, fill_value=False).cum_sum(),
            cells=pl.coalesce(unquoted, cell),
            lines=piece.str.count_matches("\n", literal=True),
        )
        .group_by("row", maintain_order=True)
        .agg("cells", pl.col("lines").sum())
        .drop("row")
    )


def split_lines(text: str) -> pl.Series:
    return pl.Series([text.removesuffix("\n")]).str.split("\n").explode().str.strip_suffix("\r")
