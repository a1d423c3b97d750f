"""Dropping the rows of a grid that are not data: empty rows, repeated headers, a second table, footnotes and totals."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from kmeanspp.files.cells import MISSING
from kmeanspp.files.messages import InputError, Notes, counted, listed, quoted
from kmeanspp.files.numbers import numbers_among
from kmeanspp.files.table import Origin, name_key, numbered_names
from kmeanspp.files.totals import find_totals, numeric_names

_SAMPLE_ROWS = 200
_LONGEST_APPENDIX = 30


def trim(
    cells: pl.DataFrame, origin: Origin, keep_totals: bool, notes: Notes, *, whole: bool = True, last: bool = True
) -> tuple[pl.DataFrame, Origin]:
    """Drop what is not data from a grid of strings, and say so. A column with no name and no cells goes too.

    Where the grid is not the `whole` file, it keeps its columns, and has footnotes only if it is the `last` piece.
    """
    nameless = set(numbered_names(cells.width)) if whole else set()
    cells = cells.drop(column.name for column in cells if column.name in nameless and _is_blank(column))
    if cells.is_empty():
        return cells, origin
    empty = _rows_where_all(cells, [""] * cells.width)
    keep = np.ones(cells.height, dtype=bool)
    keep[empty] = False
    if inner := int((empty < cells.height - keep[::-1].argmax()).sum()):
        notes.add(f"Skipped {counted(inner, 'empty row')} in {origin.name}.")
    if cells.width > 1 and len(headers := _rows_where_all(cells, cells.columns)):
        keep[headers] = False
        notes.add(f"Skipped {counted(len(headers), 'repeat')} of the header in {origin.name}.")
    if (row := _start_of_another_table(cells, keep, empty)) is not None:
        place = f"{origin.name}, row {origin.row_numbers[row]}"
        if not last or keep[row:].sum() > min(_LONGEST_APPENDIX, keep[:row].sum() / 2):
            raise InputError(f"{place} starts a table with other columns. Give each table its own file or sheet.")
        notes.add(f"Skipped the small table that starts at {place}.")
        keep[row:] = False
    for row in _footnotes(cells, keep) if last else ():
        keep[row] = False
        notes.add(f"Skipped the footnote {quoted(cells[row, 0])} in {origin.name}, row {origin.row_numbers[row]}.")
    if not keep_totals and keep.sum() > 2 and (totals := find_totals(cells, keep)):
        keep[totals] = False
        where = f"row{'s' * (len(totals) > 1)} {listed(origin.row_numbers[totals].tolist())}"
        notes.add(f"Skipped the totals in {origin.name}, {where}.", "--keep-totals")
    if keep.all():
        return cells, origin
    return cells.filter(keep), Origin(origin.name, origin.row_numbers[keep])


def _stripped(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().fill_null("")


def _is_blank(cells: pl.Series) -> bool:
    return cells.is_empty() or (not (cells[0] or "").strip() and (_stripped(cells) == "").all())


def _rows_where_all(cells: pl.DataFrame, wanted: Sequence[str]) -> np.ndarray:
    """The rows whose stripped cells are those wanted. Each column is looked at only where the earlier ones match."""
    rows = np.arange(cells.height)
    for column, text in zip(cells, wanted, strict=True):
        left = column if len(rows) == len(column) else column.gather(rows)
        rows = rows[(_stripped(left) == text).to_numpy()]
        if not len(rows):
            break
    return rows


def _start_of_another_table(cells: pl.DataFrame, keep: np.ndarray, empty: np.ndarray) -> int | None:
    """The first row that follows an empty one and heads columns of numbers with new names."""
    after_gap = empty[empty < cells.height - 2] + 1
    starts = after_gap[keep[after_gap] & keep[after_gap + 1] & (after_gap > 2)][:_SAMPLE_ROWS]
    names = numeric_names(cells[: starts[0]]) if len(starts) else []
    for row in starts.tolist() if names else ():
        heads, below = ([(cell or "").strip() for cell in cells[names].row(at)] for at in (row, row + 1))
        words, numbers = [cell for cell in heads if cell.lower() not in MISSING], numbers_among([*heads, *below])
        is_header = words and numbers.keys().isdisjoint(words) and {*map(name_key, words)} - {*map(name_key, names)}
        # One stray cell is no header, unless it stands where several numbers should.
        if is_header and len(names) > 1 and all(below[at] in numbers for at, head in enumerate(heads) if head):
            return int(row)
    return None


def _footnotes(cells: pl.DataFrame, keep: np.ndarray) -> list[int]:
    """The last rows with words in their first cell only, if an empty row or a column of numbers sets them apart."""
    lone: list[int] = []
    for row in np.flatnonzero(keep)[:0:-1][:20].tolist():
        first, *rest = ((cell or "").strip() for cell in cells.row(row))
        if any(rest) or not rest or numbers_among([first]):
            break
        lone.insert(0, row)
    if not lone:
        return []
    above = [cell or "" for cell in cells[: lone[0], 0].head(_SAMPLE_ROWS)]
    below_numbers = len(numbers_among(above)) * 2 > len(set(above))
    for at, row in enumerate(lone):
        if below_numbers or not keep[row - 1] or re.match(r"(?i)[*#(©]|sources?\b|notes?\b", cells[row, 0]):
            return lone[at:]
    return []
