"""Dropping the rows of a grid that are not data: empty rows, repeated headers, footnotes and totals."""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from kmeanspp.files.cells import MISSING
from kmeanspp.files.messages import InputError, Notes, counted, listed, quoted
from kmeanspp.files.numbers import may_hold_numbers, numbers_among, read_numbers
from kmeanspp.files.table import Origin, name_key, numbered_names

_SAMPLE_ROWS = 200
_LABEL_COLUMNS, _SUMMED_COLUMNS = 3, 12
_TOTAL = (
    r"(?:sub)?totals?|totale|totaal|sum|summe|zwischensumme|suma|somme|(?:ins)?gesamt|итого|всего|[合总總小][计計]|합계"
)
_STATISTICS: dict[str, Callable[..., Any]] = {
    "average|avg|mean|mittelwert|moyenne": np.nanmean,
    "median": np.nanmedian,
    "min|minimum|lowest": np.nanmin,
    "max|maximum|highest": np.nanmax,
    "sd|std|stdev|stddev|deviation": partial(np.nanstd, ddof=1),
    "count|n": lambda numbers, axis: np.isfinite(numbers).sum(axis),
}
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


def _start_of_another_table(cells: pl.DataFrame, keep: np.ndarray, empty: np.ndarray) -> int | None:
    """The first row that follows an empty one and heads columns of numbers with new names."""
    after_gap = empty[empty < cells.height - 2] + 1
    starts = after_gap[keep[after_gap] & keep[after_gap + 1] & (after_gap > 2)][:_SAMPLE_ROWS]
    names = _numeric_names(cells[: starts[0]]) if len(starts) else []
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
    """The rows that are called totals, subtotals, averages or other statistics, and whose numbers bear that out."""
    totals = keep & _is_labelled(cells, _TOTAL)
    labelled = np.flatnonzero(keep & _is_labelled(cells, "|".join(_STATISTICS)))
    is_summary = totals.copy()
    is_summary[labelled] = True
    footer = np.flatnonzero(is_summary & (np.arange(len(keep)) > np.flatnonzero(keep & ~is_summary).max(initial=0)))
    statistics = {}
    for words, statistic in _STATISTICS.items() if len(labelled) else ():
        # Where a label repeats, it is a grade, as in Poor, Average, Good.
        found = labelled[_is_labelled(cells[labelled], words)]
        # Max is also a name, so apart from an average, a statistic must stand among the last rows and not alone.
        is_in_footer = len(footer) > 1 and np.isin(found, footer).all()
        if len(found) == 1 and (statistic is np.nanmean or is_in_footer):
            statistics[int(found[0])] = statistic
    body = keep & ~totals
    body[list(statistics)] = False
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
    with warnings.catch_warnings(action="ignore"):  # a column may have no numbers
        expected = {row: statistic(numbers[body], axis=0) for row, statistic in statistics.items()}
    return sorted(
        [*found.tolist(), *(row for row in expected if _agree(numbers[[row]], expected[row], share=2 / 3)[0])]
    )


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
