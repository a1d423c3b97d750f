"""Finding the rows that sum up the others: totals, subtotals, averages and other statistics."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from kmeanspp.files.numbers import may_hold_numbers, read_numbers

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


def find_totals(cells: pl.DataFrame, keep: np.ndarray) -> list[int]:
    """Such rows, among those marked to `keep`."""
    return _labelled_totals(cells, keep) or _bare_total(cells, keep)


def numeric_names(cells: pl.DataFrame) -> list[str]:
    return [column.name for column in cells[:, : 10 * _SUMMED_COLUMNS] if may_hold_numbers(column)][:_SUMMED_COLUMNS]


def _numbers(cells: pl.DataFrame, names: Sequence[str] | None = None) -> np.ndarray:
    """The first numeric columns, or those named, as a matrix with NaN for gaps."""
    numeric = [cells[name] for name in (numeric_names(cells) if names is None else names)]
    columns = [readings.values(readings.mark).to_numpy() for readings in map(read_numbers, numeric)]
    return np.column_stack(columns) if columns else np.zeros((cells.height, 0))


def ends_with_total(last: pl.DataFrame, everything: Iterable[pl.DataFrame]) -> bool:
    """Whether the last row of a file's last piece adds up all the others. They are read only if that looks likely."""
    if last.is_empty():
        return False
    names = numeric_names(tail := last.tail(_SAMPLE_ROWS))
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
