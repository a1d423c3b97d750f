"""The table that every reader returns, and the options that steer reading."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from kmeanspp.files.messages import InputError, Notes, listed, quoted


@dataclass(frozen=True)
class ReadOptions:
    """What the user has said about the files. None leaves the decision to the reader."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    sheet: str | None = None
    baskets: bool | None = None
    keep_totals: bool = False

    def given(self) -> dict[str, Any]:
        """The options that differ from the defaults."""
        return {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if getattr(self, field.name) != field.default
        }


@dataclass(frozen=True)
class Origin:
    """The file that a run of rows came from, and each row's number there, as a spreadsheet would show it."""

    name: str
    row_numbers: np.ndarray


@dataclass(frozen=True)
class Table:
    """Rows with their cells as written."""

    cells: pl.DataFrame
    origins: Sequence[Origin]
    typed: bool = True
    """Whether the format tells numbers from text. If not, every cell is a string."""
    separator: str | None = None
    named: bool = True
    """Whether the file gave the columns their names."""
    baskets: bool = False
    """Whether each row is a list of items."""
    matrix: np.ndarray | None = None
    """The array itself, for a .npy file."""
    lines: "tuple[Table, np.ndarray] | None" = None
    """For baskets gathered from one item a line, the table of those lines and the row here of each."""

    @classmethod
    def of(cls, cells: pl.DataFrame, name: str, *, named: bool = True, matrix: np.ndarray | None = None) -> "Table":
        """A table whose rows are numbered from 1."""
        return cls(cells, [Origin(name, np.arange(1, cells.height + 1))], named=named, matrix=matrix)

    @property
    def name(self) -> str:
        return listed([origin.name for origin in self.origins], most=3, length=500)

    @property
    def as_read(self) -> "Table":
        """The table before any lines were gathered into baskets."""
        return self if self.lines is None else self.lines[0]

    def place(self, row: int) -> str:
        """Where the user finds a row: its file and its number there."""
        for origin in self.origins:
            if row < len(origin.row_numbers):
                return f"{origin.name}, row {origin.row_numbers[row]}"
            row -= len(origin.row_numbers)
        raise IndexError(row)

    def find(self, name: str) -> str | None:
        """The column of this name, or else the only one that differs from it just in case, spacing or underscores."""
        matches = self._names_by_key.get(name_key(name), [])
        if name in matches:
            return name
        return matches[0] if len(matches) == 1 else None

    def column(self, name: str, wanted_by: str) -> str:
        """As `find`, for a column that must be there. A number that is no name counts columns from 1."""
        if (found := self.find(name)) is not None:
            return found
        if name.isdecimal() and 1 <= int(name) <= self.cells.width:
            return self.cells.columns[int(name) - 1]
        close = difflib.get_close_matches(name, self.cells.columns, n=1)
        hint = f"Did you mean {quoted(close[0])}?" if close else f"Its columns are {listed(self.cells.columns, 12)}."
        raise InputError(f"{self.name} has no column {quoted(name)}, which {wanted_by} names. {hint}")

    @cached_property
    def _names_by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.cells.columns:
            names.setdefault(name_key(name), []).append(name)
        return names


def name_key(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def numbered_names(count: int) -> list[str]:
    return [f"column_{number}" for number in range(1, count + 1)]


def distinct_names(names: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    """The names, with _2, _3 and so on after those that repeat or are taken."""
    used, reserved = set(taken), set(names)
    suffixes: dict[str, int] = {}
    result = []
    for name in names:
        candidate = name
        while candidate in used or (candidate != name and candidate in reserved):
            suffixes[name] = suffixes.get(name, 1) + 1
            candidate = f"{name}_{suffixes[name]}"
        used.add(candidate)
        result.append(candidate)
    return result


def usable_names(header: Sequence[str], file: str, notes: Notes) -> list[str]:
    """A name of its own for each column. Polars takes * and ^...$ for patterns, so they are put in brackets."""
    given = [name.strip() or number for name, number in zip(header, numbered_names(len(header)), strict=True)]
    names = distinct_names([f"[{name}]" if name == "*" or name[0] + name[-1] == "^$" else name for name in given])
    if renamed := [new for old, new in zip(given, names, strict=True) if old != new]:
        notes.add(f"Renamed repeated or reserved column names in {file}: {listed(renamed)}.")
    return names
