"""Finding where the table begins in a grid of cells: below any titles, header and units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import polars as pl

from kmeanspp.files.answers import ANSWERS
from kmeanspp.files.cells import MISSING
from kmeanspp.files.messages import Notes, counted, quoted
from kmeanspp.files.numbers import numbers_among
from kmeanspp.files.table import numbered_names, usable_names

Row = Sequence[str]

SAMPLE_ROWS = 200
_SAMPLE_COLUMNS = 200
_MISSING = frozenset(MISSING)
_USUAL_NAME = re.compile(
    r"(?i)(?:\w+[ _])?(?:id|text|title|name|label|category|date|comment|review|message|tweet|body|content|description"
    r"|sentence|question|answer|response|feedback|headline|query|keyword|item|tag)s?"
)
_TITLE = re.compile(r"(?i)^#|:(?: |$)|\b(?:(?:19|20)\d\d|report|export(?:ed)?|orders|baskets|transactions|sales)\b")
_ITEM_HEADING = re.compile(r"(?i)(?:item|product)\W*(?:s\W?|_?[0-9]+)")


@dataclass(frozen=True)
class Start:
    """Where a table begins, as positions among the first rows of a file."""

    header: int | None
    data: int
    doubtful: bool = False
    """Whether the header was told from the data by its wording alone."""


def find_start(rows: Sequence[Row], header: bool | None, *, header_is_usual: bool) -> Start:
    """Find the header and the first row of data. `rows` are the first of a file, with their cells stripped."""
    rows = [row[:_SAMPLE_COLUMNS] for row in rows]
    filled = [at for at, row in enumerate(rows) if any(row)]
    if not filled:
        return Start(None, len(rows))
    if header is not False and (survey := _start_of_survey(rows)):
        return survey
    sample = _Sample([rows[at] for at in filled])
    first = sample.first_full()
    if sample.numeric_columns:
        first = sample.header_after_gap(filled) or first
        first_data = next((at for at in range(first, len(filled)) if sample.is_data(at)), first + 1)
        above = [at for at in range(first, first_data) if sample.could_name_columns(at)]
        if not above and first and sum(map(bool, sample.rows[first - 1])) > 1 and sample.could_name_columns(first - 1):
            above = [first - 1]  # a header that names too few columns is still no title
        # The fullest row names the columns: group names above it and units below it repeat or leave gaps.
        best = max(above, key=lambda at: len(set(sample.rows[at]) - {""}), default=None)
        if best is not None and header is not False:
            below = best + 1 + (best + 1 < first_data and sample.is_units(best + 1))
            return Start(filled[best], filled[below - 1] + 1)
    if header or (header is None and not sample.numeric_columns and sample.names_texts(first, header_is_usual)):
        return Start(filled[first], filled[first] + 1, doubtful=not header)
    # With no header to mark the start, a sparse row is a title only if it holds no number and is set apart.
    set_apart = sample.numeric_columns or filled[first] > filled[0] + first or sample.rows[0][0].startswith("#")
    holds_numbers = any(cell in sample.numbers for row in sample.rows[:first] for cell in row[1:])
    return Start(None, filled[first if header is None and set_apart and not holds_numbers else 0])


def _start_of_survey(rows: Sequence[Row]) -> Start | None:
    """Below the header, Qualtrics writes each question and its id, and SurveyMonkey the kind of its answers."""
    if len(rows) > 3 and rows[2][0].startswith('{"ImportId"'):
        return Start(0, 3)
    if len(rows) > 2 and rows[0][0] and not rows[1][0] and {"Response", "Open-Ended Response"}.intersection(rows[1]):
        return Start(0, 2)
    return None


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

    def header_after_gap(self, positions: Sequence[int]) -> int:
        """The last row near the top that follows an empty one and names every column of numbers, or else 0."""
        for at in range(min(30, len(self.rows) // 2), 0, -1):
            names_all = self._numeric_cells(at)[1] == len(self.numeric_columns)
            if positions[at] > positions[at - 1] + 1 and names_all and not self.is_data(at):
                return 0 if self.rows[at] in self.rows[:at] else at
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
        return self._numeric_cells(at)[1] > 0 or self._numbers_are_names(at) or self._heads_an_index(at)

    def _heads_an_index(self, at: int) -> bool:
        """Whether a row names every column but the first, whose numbers tell the rows apart, as pandas and R write."""
        first, *rest = self.rows[at]
        index = [row[0] for row in self.rows[at + 1 :]]
        is_index = all(map(str.isdigit, index)) and len(set(index)) == len(index) > 1
        return self.numeric_columns == [0] and not first and all(rest) and is_index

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
        for column, cell in names:  # a survey's question, however long
            answers = {row[column].lower() for row in below} - _MISSING
            if answers and answers <= ANSWERS.keys() and cell.lower() not in {*ANSWERS, *_MISSING}:
                return True
        if any(_USUAL_NAME.fullmatch(cell) and " " not in cell for _, cell in names):
            return True
        return header_is_usual and all(_is_name_like(cell, [row[column] for row in below]) for column, cell in names)


def _shape(cell: str) -> str:
    return re.sub(r"\w", "x", cell) if sum(map(str.isdigit, cell)) >= 4 else cell


def _is_name_like(cell: str, below: Sequence[str]) -> bool:
    if cell.endswith(("?", ":")):  # a survey's question, unless the rows are questions too
        return sum(other.endswith(cell[-1]) for other in below) * 10 < len(below)
    return len(cell.encode()) <= 30 and len(cell.split()) <= 3


def find_first_basket(name: str, rows: Sequence[Row], lines: pl.Series, header: bool | None, notes: Notes) -> int:
    """The position of the first basket, below any titles and header. `rows` are the first `lines`, split."""
    skip = 0
    # A title reads like one, and nothing in it comes back as an item. That tells little in a short file.
    for at, row in enumerate(rows[:6] if header is None and len(rows) >= 20 else ()):
        cells = [cell for cell in row if cell]
        if any(lines.slice(at + 1).str.contains(cell, literal=True).any() for cell in cells[:5]):
            break
        if not cells or _TITLE.search(cells[0]):
            skip = at + 1
    if titles := [" ".join(row) for row in rows[:skip] if any(row)]:
        notes.add(f"Skipped {counted(len(titles), 'title')} in {name}, from {quoted(titles[0])}.", "--no-header")
    first = [cell for cell in rows[skip] if cell]
    if header or (header is None and len(first) > 1 and all(map(_ITEM_HEADING.fullmatch, first))):
        notes.add(f"Took row {skip + 1} of {name} for a header.", "--no-header")
        skip += 1
    return skip


def column_names(name: str, rows: Sequence[Row], start: Start, width: int, notes: Notes) -> list[str]:
    """Name each column, and say what was passed over on the way to the data."""
    skipped = [(at, row) for at, row in enumerate(rows[: start.data]) if at != start.header and any(row)]
    if skipped:
        first = " ".join(cell for cell in skipped[0][1] if cell)
        notes.add(f"Skipped {counted(len(skipped), 'row')} of titles or units in {name}, from {quoted(first)}.")
    if start.header is None:
        notes.add(f"Found no header in {name}, so its first row is data.", "--header")
        return numbered_names(width)
    if start.doubtful:
        notes.add(f"Took row {start.header + 1} of {name} for a header.", "--no-header")
    header = [*rows[start.header], *[""] * width]
    return usable_names(header[:width], name, notes)
