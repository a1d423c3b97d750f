"""Finding the table in a grid of cells: below titles and the header, above totals and footnotes."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import numpy as np
import polars as pl

from kmeanspp.files.messages import Notes, counted, listed, quoted
from kmeanspp.files.numbers import MISSING, numbers_among, read_numbers
from kmeanspp.files.table import Origin, distinct_names, numbered_names

Row = Sequence[str]

SAMPLE_ROWS = 200
_SAMPLE_COLUMNS = 200
_MISSING = frozenset(MISSING)
_USUAL_NAME = re.compile(
    r"(?i)(?:\w+[ _])?(?:id|text|title|name|label|category|date|comment|review|message|tweet|body|content|description"
    r"|sentence|question|answer|response|feedback|headline|query|keyword|item|tag)s?"
)
_AVERAGE = "average|avg|mean|mittelwert|moyenne"
_SUMMARY_LABEL = re.compile(
    r"(?i)\W*(?:\w+ )?(?:(?:sub)?totals?|totale|totaal|sum|summe|suma|somme|gesamt\w*|insgesamt"
    rf"|итого|всего|合计|总计|合計|총계|합계|{_AVERAGE})(?:\W+\w+){{0,2}}\W*"
)


@dataclass(frozen=True)
class Start:
    """Where a table begins, as positions among the first rows of a file."""

    header: int | None
    data: int


def find_start(rows: Sequence[Row], header: bool | None, *, header_is_usual: bool) -> Start:
    """Find the header and the first row of data. `rows` are the first of a file, with their cells stripped."""
    rows = [row[:_SAMPLE_COLUMNS] for row in rows]
    filled = [at for at, row in enumerate(rows) if any(row)]
    if not filled:
        return Start(None, len(rows))
    sample = _Sample([rows[at] for at in filled])
    first = sample.first_full()
    if sample.numeric_columns:
        first_data = next((at for at in range(first, len(filled)) if sample.is_data(at)), first + 1)
        above = [at for at in range(first, first_data) if sample.could_name_columns(at)]
        if not above and first and sum(map(bool, sample.rows[first - 1])) > 1 and sample.could_name_columns(first - 1):
            above = [first - 1]  # a header that names too few columns is still no title
        # The fullest row names the columns: group names above it and units below it repeat or leave gaps.
        best = max(above, key=lambda at: len(set(sample.rows[at]) - {""}), default=None)
        if best is not None and header is not False:
            below = best + 1 + (best + 1 < first_data and sample.is_units(best + 1))
            return Start(filled[best], filled[below - 1] + 1)
    elif header is None:
        header = sample.names_texts(first, header_is_usual)
    if header:
        return Start(filled[first], filled[first] + 1)
    # With no header to mark the start, a sparse row is a title only if it holds no number and is set apart.
    set_apart = sample.numeric_columns or filled[first] > filled[0] + first or sample.rows[0][0].startswith("#")
    holds_numbers = any(cell in sample.numbers for row in sample.rows[:first] for cell in row[1:])
    return Start(None, filled[first if header is None and set_apart and not holds_numbers else 0])


class _Sample:
    """The first rows of a file that are not empty, and which of their columns hold numbers."""

    def __init__(self, rows: Sequence[Row]) -> None:
        width = max(map(len, rows))
        self.rows = [[*row, *[""] * (width - len(row))] for row in rows]
        self.numbers = numbers_among(cell for row in rows for cell in row if len(cell) < 50)
        self.body = self.rows[len(rows) // 2 :]
        self.numeric_columns = [
            column
            for column, cells in enumerate(zip(*self.body, strict=True))
            if sum(cell in self.numbers for cell in cells) > sum(map(self._is_word, cells))
        ]

    def _is_word(self, cell: str) -> bool:
        return cell not in self.numbers and cell.lower() not in _MISSING

    def _numeric_cells(self, at: int) -> tuple[list[float], int]:
        """The numbers that a row has in the numeric columns, and how many words it has there."""
        cells = [self.rows[at][column] for column in self.numeric_columns]
        return [self.numbers[cell] for cell in cells if cell in self.numbers], sum(map(self._is_word, cells))

    def first_full(self) -> int:
        """The first row that is too wide for a title, or the first of all if the rows are all that narrow."""
        usual = median(sum(map(bool, row)) for row in self.body)
        for at, row in enumerate(self.rows):
            is_remark = row[0].startswith("#") and len(row[0]) > 1 and sum(map(bool, row)) < usual
            if sum(map(bool, row)) > usual / 2 and not is_remark and not row[0].endswith(":"):
                return at
            if usual == 2 and not row[0] and self._is_word(row[1]):  # the header of an index and one column
                return at
        return 0

    def is_data(self, at: int) -> bool:
        numbers, words = self._numeric_cells(at)
        if words == 1 and self._repeats_the_body(at):  # one stray cell does not make a header
            return True
        return len(numbers) > words and not self._numbers_are_names(at)

    def _repeats_the_body(self, at: int) -> bool:
        """Whether a row has a text that others have in its column, or a date or code shaped like theirs."""
        for column, cell in enumerate(self.rows[at]):
            if self._is_word(cell) and column not in self.numeric_columns:
                below = [_shape(row[column]) for row in self.body if row is not self.rows[at]]
                if below.count(_shape(cell)) * 2 > len(below) > 1:
                    return True
        return False

    def could_name_columns(self, at: int) -> bool:
        return self._numeric_cells(at)[1] > 0 or self._numbers_are_names(at)

    def _numbers_are_names(self, at: int) -> bool:
        """Whether a row's numbers count columns off, as 0, 1, 2 or years or wavelengths do, unlike the next row's."""
        if not self._counts_off(at):
            return False
        return at + 1 < len(self.rows) and not self._counts_off(at + 1) and not self._numeric_cells(at + 1)[1]

    def _counts_off(self, at: int) -> bool:
        numbers, words = self._numeric_cells(at)
        steps = {round(after - before, 6) for before, after in pairwise(numbers)}
        if not steps or 0 in steps:
            return False
        if all(number.is_integer() and 1900 <= number <= 2100 for number in numbers):
            below = [number for later in range(at + 1, len(self.rows))[:9] for number in self._numeric_cells(later)[0]]
            return not all(1800 <= number <= 2200 for number in below)
        if steps == {1} and numbers[0] == 0 and all(self.rows[at][column].isdigit() for column in self.numeric_columns):
            # Two or three such numbers may be a row of whole numbers, but hardly one above fractions.
            return len(numbers) > 3 or any("." in cell for cell in self.body[-1])
        return min(steps) > 0 and (words > 0 or (len(steps) == 1 and len(numbers) > 5))

    def is_units(self, at: int) -> bool:
        numbers, words = self._numeric_cells(at)
        others = [cell for column, cell in enumerate(self.rows[at]) if column not in self.numeric_columns]
        if numbers or not any(self.rows[at][column] for column in self.numeric_columns):
            return False
        return words > 1 or (bool(others) and not any(others))

    def names_texts(self, at: int, header_is_usual: bool) -> bool:
        """Whether a row is the header of columns that hold no numbers."""
        names = [(column, cell) for column, cell in enumerate(self.rows[at]) if cell]
        below = self.rows[at + 1 :]
        if any(row[column] == cell for column, cell in names for row in below):
            return False
        if any(_USUAL_NAME.fullmatch(cell) and " " not in cell for _, cell in names):
            return True
        return header_is_usual and all(_is_name_like(cell, [row[column] for row in below]) for column, cell in names)


def _shape(cell: str) -> str:
    return re.sub(r"\w", "x", cell) if sum(map(str.isdigit, cell)) >= 4 else cell


def _is_name_like(cell: str, below: Sequence[str]) -> bool:
    if cell.endswith(("?", ":")):  # a survey's question, unless the rows are questions too
        return sum(other.endswith(cell[-1]) for other in below) * 10 < len(below)
    return len(cell.encode()) <= 30 and len(cell.split()) <= 3


def column_names(name: str, rows: Sequence[Row], start: Start, width: int, notes: Notes) -> list[str]:
    """Name each column, and say what was passed over on the way to the data."""
    skipped = [(at, row) for at, row in enumerate(rows[: start.data]) if at != start.header and any(row)]
    if skipped:
        first = " ".join(cell for cell in skipped[0][1] if cell)
        notes.add(f"Skipped {counted(len(skipped), 'row')} of titles or units in {name}, from {quoted(first)}.")
    if start.header is None:
        notes.add(f"Found no header in {name}, so its first row is data.", "--header")
        return numbered_names(width)
    header = [*rows[start.header], *[""] * width]
    given = [cell or number for cell, number in zip(header, numbered_names(width), strict=False)]
    names = distinct_names(given)
    if renamed := [new for old, new in zip(given, names, strict=True) if old != new]:
        notes.add(f"Numbered the repeated column names of {name}: {listed(renamed)}.")
    return names


def trim(cells: pl.DataFrame, origin: Origin, keep_totals: bool, notes: Notes) -> tuple[pl.DataFrame, Origin]:
    """Drop what is not data from a grid of strings, and say so: empty rows and columns, repeated headers, totals."""
    nameless = set(numbered_names(cells.width))
    cells = cells.drop(column.name for column in cells if column.name in nameless and _is_blank(column).all())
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
    for row in _footnotes(cells, keep):
        keep[row] = False
        notes.add(f"Skipped the footnote {quoted(cells[row, 0])} in {origin.name}, row {origin.row_numbers[row]}.")
    for row in [] if keep_totals else _summaries(cells, keep):
        keep[row] = False
        notes.add(f"Skipped the totals in {origin.name}, row {origin.row_numbers[row]}.", "--keep-totals")
    if keep.all():
        return cells, origin
    return cells.filter(keep), Origin(origin.name, origin.row_numbers[keep])


def _is_blank(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().fill_null("") == ""


def _rows_where_all(cells: pl.DataFrame, wanted: Sequence[str]) -> np.ndarray:
    """The rows whose stripped cells are those wanted. Each column is looked at only where the earlier ones match."""
    rows = np.arange(cells.height)
    for column, text in zip(cells, wanted, strict=True):
        left = column if len(rows) == len(column) else column.gather(rows)
        rows = rows[(left.str.strip_chars().fill_null("") == text).to_numpy()]
        if not len(rows):
            break
    return rows


def _stripped_row(cells: pl.DataFrame, row: int) -> list[str]:
    return [(cell or "").strip() for cell in cells.row(row)]


def _footnotes(cells: pl.DataFrame, keep: np.ndarray) -> list[int]:
    """The last rows with words in their first cell only, if an empty row or a column of numbers sets them apart."""
    lone: list[int] = []
    for row in np.flatnonzero(keep)[:0:-1][:20].tolist():
        first, *rest = _stripped_row(cells, row)
        if any(rest) or numbers_among([first]) or not rest:
            break
        lone.insert(0, row)
    if not lone:
        return []
    above = [cell or "" for cell in cells[: lone[0], 0].head(SAMPLE_ROWS)]
    below_numbers = len(numbers_among(above)) * 2 > len(set(above))
    for at, row in enumerate(lone):
        if below_numbers or not keep[row - 1] or re.match(r"(?i)[*#(©]|sources?\b|notes?\b", cells[row, 0]):
            return lone[at:]
    return []


def _summaries(cells: pl.DataFrame, keep: np.ndarray) -> list[int]:
    """The rows of totals or averages: labelled ones at either end, and a last row that adds up the rest."""
    rows = np.flatnonzero(keep)
    if len(rows) < 3:
        return []
    ends = sorted({int(rows[0]), *rows[-3:].tolist()})
    labelled = [row for row in ends if any(_SUMMARY_LABEL.fullmatch(cell) for cell in _stripped_row(cells, row)[:3])]
    candidates = labelled or [ends[-1]]
    body = np.delete(rows, np.searchsorted(rows, candidates))
    return [row for row in candidates if len(body) > 1 and _sums_up(cells, row, body, bool(labelled))]


def _sums_up(cells: pl.DataFrame, row: int, body: np.ndarray, labelled: bool) -> bool:
    written = _stripped_row(cells, row)[:_SAMPLE_COLUMNS]
    numbers = numbers_among(written)
    columns = [column for column, cell in enumerate(written) if numbers.get(cell)]
    is_average = labelled and any(re.search(f"(?i){_AVERAGE}", cell) for cell in written[:3])
    matches = misses = 0
    for column in columns:
        # A bare total has to show itself in a sample first, which saves reading a long file's numbers twice.
        for rows in (body,) if labelled or len(body) <= SAMPLE_ROWS else (body[:SAMPLE_ROWS], body):
            readings = read_numbers(cells.to_series(column).gather(np.append(rows, row)))
            values = readings.values(readings.mark).to_numpy()
            others, value = values[:-1][~np.isnan(values[:-1])], values[-1]
            if not labelled and abs(value) <= np.abs(others).max(initial=0):
                break
        expected = others.sum() / max(len(others), 1) if is_average else others.sum()
        found = math.isclose(value, expected, rel_tol=0.02 if labelled else 1e-4)
        matches, misses = matches + found, misses + (not found)
        if not labelled and misses > matches + 2:
            return False
    if labelled:
        return matches > 0 and matches * 3 >= misses
    return matches > misses and len(body) * matches >= 8
