"""A table whose columns are read as numbers on demand, once each."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import polars as pl

from kmeanspp.files.cells import as_text, first_true
from kmeanspp.files.messages import InputError, Notes, counted, quoted
from kmeanspp.files.numbers import Readings, may_hold_numbers, numbers_among, read_numbers
from kmeanspp.files.table import Table
from kmeanspp.threads import Result, run_all

_WORTH_THREADS = 20_000


class Source:
    """A table, with the notes of the run and the means to settle what 1,234 and 1.234 stand for.

    Parameters
    ----------
    decimal
        The decimal mark that the user gave.
    learnt
        The mark that each column had when a saved model was fitted.
    """

    def __init__(
        self, table: Table, notes: Notes, decimal: str | None = None, learnt: dict[str, str] | None = None
    ) -> None:
        self.table = table
        self.notes = notes
        self.marks: dict[str, str] = {}
        self.used: dict[str, pl.Series] = {}
        self._decimal = decimal
        self._learnt = learnt or {}
        self._readings: dict[str, Readings] = {}

    def readings(self, name: str) -> Readings:
        if name not in self._readings:
            cells = self.table.cells[name]
            readable = cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)
            self._readings[name] = read_numbers(cells if readable else as_text(cells))
        return self._readings[name]

    def glance(self, name: str) -> pl.Series:
        """A column's numbers by the likeliest reading, which is enough to tell what the column is."""
        return self.readings(name).values(self._mark(name))

    def numbers(self, names: Sequence[str]) -> pl.DataFrame:
        """Columns as floats for use. Stray cells become gaps, with a note; an ambiguous number is an error."""
        for_each_column(self.readings, names, self.table.cells.height)
        columns = [self._settled(name) for name in names]
        self.used.update(zip(names, columns, strict=True))
        if grouped := [
            (name, row) for name in names if (row := self._first_comma_taken_for_thousands(name)) is not None
        ]:
            self.notes.add(self._how_read(*grouped[0]), "--decimal")
        for name in names:  # another file may give the same column as 30000 or 0.3
            if self.readings(name).drops_scale and (row := first_true(self.used[name].is_not_null())) is not None:
                self.notes.add(self._how_read(name, row))
        if answered := [name for name in names if self.readings(name).from_answers]:
            self.notes.add(
                f"Read the answers in {counted(len(answered), 'column')} as numbers: No and Yes as 0 and 1, "
                "and steps such as Strongly disagree to Strongly agree as 1 to 5.",
                "--exclude",
            )
        if commas := [name for name in names if self.marks.get(name) == ","]:
            self.notes.add(f"Read the comma as the decimal mark in {counted(len(commas), 'column')}.", "--decimal")
        return pl.DataFrame(columns)

    def describe_cell(self, row: int, name: str) -> str:
        return f"{self.table.place(row)}, column {name} holds {quoted(self.table.cells[row, name])}"

    def _how_read(self, name: str, row: int) -> str:
        return f"Read {quoted(self.table.cells[row, name])} in {name} as {self.used[name][row]:g}."

    def _settled(self, name: str) -> pl.Series:
        readings, mark = self.readings(name), self._mark(name)
        if mark is None and (row := readings.first_ambiguous()) is not None:
            raise InputError(
                f"{self.describe_cell(row, name)}, which could be {readings.with_point[row]:g} or "
                f'{readings.with_comma[row]:g}. Give --decimal "." for the first or --decimal "," for the second.'
            )
        if mark:
            self.marks[name] = mark
        if len(strays := readings.strays):
            has_value = numbers_among([str(self.table.cells[strays[0], name])])
            fault = "not in the column's usual unit" if has_value else "not a number"
            others = f", like {len(strays) - 1:,} more in that column" if len(strays) > 1 else ""
            self.notes.add(f"{self.describe_cell(strays[0], name)}, which is {fault}{others}. Took it for a gap.")
        return readings.values(mark)

    def _first_comma_taken_for_thousands(self, name: str) -> int | None:
        """A cell such as 1,234 that nothing in its own column explains."""
        readings = self.readings(name)
        if self._decimal or readings.mark or self.marks.get(name) != ".":
            return None
        return first_true(readings.with_point.abs() > readings.with_comma.abs())

    def _mark(self, name: str) -> str | None:
        readings = self.readings(name)
        if mark := self._decimal or readings.mark:
            return mark
        if readings.first_ambiguous() is None:
            return None
        return self._mark_of_table or self._learnt.get(name) or self._customary_mark(name)

    @cached_property
    def _mark_of_table(self) -> str | None:
        texts = [column.name for column in self.table.cells if column.dtype == pl.String and may_hold_numbers(column)]
        marks = {readings.mark for readings in map(self.readings, texts) if len(readings.strays) <= 1} - {None}
        return marks.pop() if len(marks) == 1 else None

    def _customary_mark(self, name: str) -> str | None:
        """The point, where commas divide the cells or every number has three decimals after one."""
        if self.table.separator == ",":
            return "."
        readings = self.readings(name)
        nonzero = readings.with_point != 0
        return "." if (readings.with_point.abs() < readings.with_comma.abs()).filter(nonzero).all() else None


def for_each_column(task: Callable[[str], Result], names: Sequence[str], n_rows: int) -> list[Result]:
    """The task's result for each column. Polars and NumPy release the GIL, so long columns are worth threads."""
    return run_all([partial(task, name) for name in names], pl.thread_pool_size() if n_rows >= _WORTH_THREADS else 1)
