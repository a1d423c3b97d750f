"""Dropping the rows of a grid that are not data: empty rows, repeated headers, footnotes and totals."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from kmeanspp.files.messages import Notes, counted, listed, quoted
from kmeanspp.files.numbers import may_hold_numbers, numbers_among, read_numbers
from kmeanspp.files.table import Origin, numbered_names

_SAMPLE_ROWS = 200
_LABEL_COLUMNS, _SUMMED_COLUMNS = 3, 12
_TOTAL = (
    r"(?:sub)?totals?|totale|totaal|sum|summe|zwischensumme|suma|somme|(?:ins)?gesamt|итого|всего|[合总總小][计計]|합계"
)
_AVERAGE = "average|avg|mean|mittelwert|moyenne"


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
    for row in _footnotes(cells, keep) if last else ():
        keep[row] = False
        notes.add(f"Skipped the footnote {quoted(cells[row, 0])} in {origin.name}, row {origin.row_numbers[row]}.")
    if not keep_totals and keep.sum() > 2 and (totals := _labelled_totals(cells, keep) or _bare_total(cells, keep)):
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


def _numeric_names(cells: pl.DataFrame) -> list[str]:
    return [column.name for column in cells[:, : 10 * _SUMMED_COLUMNS] if may_hold_numbers(column)][:_SUMMED_COLUMNS]


def _numbers(cells: pl.DataFrame, names: Sequence[str] | None = None) -> np.ndarray:
    """The first numeric columns, or those named, as a matrix with NaN for gaps."""
    numeric = [cells[name] for name in (_numeric_names(cells) if names is None else names)]
    columns = [readings.values(readings.mark).to_numpy() for readings in map(read_numbers, numeric)]
    return np.column_stack(columns) if columns else np.zeros((cells.height, 0))


def ends_with_total(last: pl.DataFrame, everything: Iterable[pl.DataFrame]) -> bool:
    """Whether the last row of a file's last piece adds up all the others. They are read only if that looks likely."""
    if last.is_empty():
        return False
    names = _numeric_names(tail := last.tail(_SAMPLE_ROWS))
    numbers = _numbers(tail, names)
    sizes = np.abs(np.nan_to_num(numbers))
    if (sizes[-1] > 2 * sizes[:-1].max(axis=0, initial=0)).sum() * 2 <= np.count_nonzero(sizes[-1]):
        return False
    rest = sum(np.nansum(_numbers(piece, names), axis=0) for piece in everything) - np.nan_to_num(numbers[-1])
    labelled = _is_labelled(last.tail(1), _TOTAL)[0]
    return bool(_agree(numbers[-1:], rest, *((1 / 3, 0.02) if labelled else (0.51, 1e-4)))[0])


def _is_labelled(cells: pl.DataFrame, words: str, words_after: int = 2) -> np.ndarray:
    label = rf"(?i)^\W*(?:\w+ ){{0,2}}(?:{words})(?:\W+\w+){{0,{words_after}}}\W*$"
    found = pl.col(pl.String).str.contains(label).fill_null(False)
    return cells[:, :_LABEL_COLUMNS].select(pl.any_horizontal(found)).to_series().to_numpy()


def _labelled_totals(cells: pl.DataFrame, keep: np.ndarray) -> list[int]:
    """The rows that are called totals, subtotals or averages, and whose numbers bear that out."""
    totals, averages = (keep & _is_labelled(cells, words) for words in (_TOTAL, _AVERAGE))
    if averages.sum() > 1:  # a grade, as in Poor, Average, Good
        averages[:] = False
    body = keep & ~totals & ~averages
    if body.sum() < 2 or (body == keep).all():
        return []
    numbers = _numbers(cells)
    running = np.cumsum(np.where(body[:, None], np.nan_to_num(numbers), 0), axis=0)
    rows = np.flatnonzero(totals)
    sections = np.diff(running[rows], axis=0, prepend=0)
    closes_section = np.diff(np.cumsum(body)[rows], prepend=0) > 1
    is_subtotal = (
        closes_section & _is_labelled(cells[rows], _TOTAL, words_after=0) & _agree(numbers[rows], sections, 1 / 2)
    )
    found = rows[is_subtotal | _agree(numbers[rows], running[-1], share=1 / 3)]
    means = running[-1] / np.maximum(np.isfinite(numbers[body]).sum(axis=0), 1)
    return sorted([*found.tolist(), *np.flatnonzero(averages)[_agree(numbers[averages], means, share=2 / 3)].tolist()])


def _agree(rows: np.ndarray, expected: np.ndarray, share: float, tolerance: float = 0.02) -> np.ndarray:
    """For each row, whether at least this share of its numbers, zeros aside, are as expected."""
    given = np.nan_to_num(rows) != 0
    matches = (given & np.isclose(rows, expected, rtol=tolerance, atol=0)).sum(axis=1)
    return np.asarray((matches > 0) & (matches >= share * given.sum(axis=1)))


def _bare_total(cells: pl.DataFrame, keep: np.ndarray) -> list[int]:
    """The last row, if it adds up the rest too exactly for chance."""
    rows = np.flatnonzero(keep)
    # A total stands out from a sample of the rows, which spares a long file's numbers a second reading.
    sample = np.abs(np.nan_to_num(_numbers(cells[np.append(rows[:-1][:_SAMPLE_ROWS], rows[-1])])))
    outstanding = int((sample[-1] > sample[:-1].max(axis=0)).sum())
    if outstanding * 2 < np.count_nonzero(sample[-1]) or outstanding * (len(rows) - 1) < 8:
        return []
    numbers = _numbers(cells[rows])
    is_total = _agree(numbers[-1:], np.nansum(numbers[:-1], axis=0), share=0.51, tolerance=1e-4)
    return [int(rows[-1])] if is_total[0] else []
