"""Writing the labelled rows, in the format that the file's extension names."""

import gzip
import io
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import polars as pl
import polars.selectors as cs

from kmeanspp.atomic import atomic_write
from kmeanspp.files.cells import as_text, first_true, with_bytes_in_hex
from kmeanspp.files.messages import InputError, Notes, listed
from kmeanspp.files.numbers import retyped
from kmeanspp.files.sources import STANDARD_STREAM, extension
from kmeanspp.files.table import Table, distinct_names

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL_LENGTH = 1_048_576, 16_384, 32_767

Pieces = Iterator[pl.DataFrame]


def check_outputs(outputs: Sequence[str], inputs: Sequence[str]) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace an input or each other."""
    files = [Path(output) for output in outputs if output != STANDARD_STREAM]
    for at, path in enumerate(files):
        if any(_is_same_file(path, other) for other in inputs):
            raise InputError(f"{path} is an input, and would be replaced. Give the output another name.")
        if any(path.resolve() == other.resolve() for other in files[:at]):
            raise InputError(f"{path} is named for two outputs. Give each its own file.")
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file in it.")
        if not path.parent.is_dir():
            raise InputError(f"The folder {path.parent} does not exist. Create it, or write {path.name} elsewhere.")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"{path} cannot be written: permission denied. Write it elsewhere.")


def _is_same_file(path: Path, other: str) -> bool:
    with suppress(OSError):
        status = os.fstat(sys.stdin.fileno()) if other == STANDARD_STREAM else Path(other).stat()
        return path.is_file() and os.path.samestat(path.stat(), status)
    return False


def check_format(path: str, table: Table | None = None) -> None:
    """Refuse an extension that names no format, and a table that the format cannot hold."""
    if path != STANDARD_STREAM and extension(path) not in _WRITERS:
        raise InputError(f"The extension of {path} names no format. Use one of {listed(list(_WRITERS), 10)}.")
    if table is None or extension(path) != ".xlsx":
        return
    check_room(path, table.cells.height, table.cells.width)
    for column in _flat(table.cells).select(pl.col(pl.String)):
        if (row := first_true(column.str.len_chars() > _SHEET_CELL_LENGTH)) is not None:
            raise InputError(
                f"{table.place(row)}, column {column.name} is longer than the {_SHEET_CELL_LENGTH:,} characters that "
                "a cell of a sheet holds. Write .csv or .parquet."
            )


def check_room(path: str, n_rows: int, width: int) -> None:
    if extension(path) == ".xlsx" and (n_rows + 1 > _SHEET_ROWS or width + 2 > _SHEET_COLUMNS):
        raise InputError(
            f"{path}: a sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns. Write .csv or .parquet."
        )


def labelled_cells(
    path: str, table: Table, labels: np.ndarray, distances: np.ndarray, numbers: Mapping[str, pl.Series], notes: Notes
) -> pl.DataFrame:
    """Every row as it was read, with its cluster and distance, which are empty where the label is -1.

    `numbers` are the columns that were read as numbers, for the formats that tell numbers from text.
    """
    if table.lines is not None:
        table, basket = table.lines
        labels, distances, numbers = labels[basket], distances[basket], {}
    check_format(path, table)
    names = distinct_names(["cluster", "distance"], taken=table.cells.columns)
    if names != ["cluster", "distance"]:
        notes.add(f"Named the new columns {names[0]} and {names[1]}, to keep the input's own.")
    cells = table.cells
    if not table.typed and _format(path) not in (".csv", ".tsv", ".txt", ".npy"):
        cells = pl.DataFrame([retyped(column, numbers.get(column.name)) for column in cells])
    unlabelled = pl.Series(labels < 0)
    return cells.with_columns(
        pl.Series(names[0], labels, pl.Int32).set(unlabelled, None),
        pl.Series(names[1], distances, pl.Float64).set(unlabelled, None),
    )


def _format(path: str) -> str:
    return ".csv" if path == STANDARD_STREAM else extension(path)


def write_cells(path: str, pieces: Iterable[pl.DataFrame]) -> None:
    """Write the pieces of one table, holding few of them at a time."""
    write = _WRITERS[_format(path)]
    with nullcontext(sys.stdout.buffer) if path == STANDARD_STREAM else atomic_write(path) as stream:
        if path.lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", 3, stream, mtime=0) as packed:
                write(iter(pieces), cast(IO[bytes], _WriteOnly(packed)))
        else:
            write(iter(pieces), stream)


class _WriteOnly(io.RawIOBase):
    """Hides a stream's file descriptor, to which Polars and NumPy would write directly."""

    def __init__(self, stream: gzip.GzipFile) -> None:
        self._stream = stream

    def write(self, data: Any) -> int:
        return self._stream.write(data)


def _flat(cells: pl.DataFrame) -> pl.DataFrame:
    """The cells with text in place of the types that CSV and sheets lack."""
    foreign = cs.nested() | cs.binary() | cs.duration() | cs.datetime(time_zone="*")
    return cells.with_columns(as_text(column) for column in cells.select(foreign))


def _hexed(cells: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([with_bytes_in_hex(column) for column in cells])


def _write_sheet(pieces: Pieces, stream: IO[bytes]) -> None:
    import xlsxwriter

    held = []
    for piece in pieces:
        held.append(piece)
        if sum(map(len, held)) >= _SHEET_ROWS:
            raise InputError(f"A sheet holds {_SHEET_ROWS:,} rows. Write .csv or .parquet.")
    cells = pl.concat(held, how="vertical_relaxed")
    options = {"constant_memory": True, "nan_inf_to_errors": True, "use_zip64": True}
    with xlsxwriter.Workbook(stream, options) as book:
        sheet = book.add_worksheet("Clusters")
        formats = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
        bold = book.add_format({"bold": True})
        columns, writers = [], []
        for at, column in enumerate(_flat(cells).fill_nan(None)):
            sheet.write_string(0, at, column.name, bold)
            shown_as = formats.get(column.dtype.base_type())
            sheet.set_column(at, at, min(40, max(12, len(column.name) + 4, len(shown_as or "") + 1)))
            if shown_as:
                writers.append((sheet.write_datetime, book.add_format({"num_format": shown_as})))
            elif column.dtype == pl.Boolean:
                writers.append((sheet.write_boolean, None))
            elif column.dtype.is_float() or (column.dtype.is_integer() and _fits_a_sheet(column)):
                writers.append((sheet.write_number, None))
            else:  # never the general `write`, which makes formulas and links of text
                column = as_text(column)
                writers.append((sheet.write_string, None))
            columns.append(column)
        for number, row in enumerate(pl.DataFrame(columns).iter_rows(), 1):
            for at, (cell, (write, shown)) in enumerate(zip(row, writers, strict=True)):
                if cell is not None:
                    write(number, at, cell, shown)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, cells.height, cells.width - 1)


def _fits_a_sheet(integers: pl.Series) -> bool:
    """A sheet keeps 15 digits."""
    return bool((integers.cast(pl.Float64).abs() < 1e15).all())


def _write_delimited(separator: str) -> Callable[[Pieces, IO[bytes]], None]:
    def write(pieces: Pieces, stream: IO[bytes]) -> None:
        for number, cells in enumerate(pieces):
            _flat(cells).write_csv(stream, separator=separator, include_header=not number, time_format="%T%.f")

    return write


def _write_json(pieces: Pieces, stream: IO[bytes]) -> None:
    for number, cells in enumerate(pieces):
        stream.write((b"," if number else b"[") + _hexed(cells).write_json().encode()[1:-1])
    stream.write(b"]")


def _write_json_lines(pieces: Pieces, stream: IO[bytes]) -> None:
    for cells in pieces:
        _hexed(cells).write_ndjson(stream)


def _write_labels(pieces: Pieces, stream: IO[bytes]) -> None:
    from kmeanspp.datasets.scratch import spool

    np.save(stream, spool((cells.to_series(-2).fill_null(-1).to_numpy() for cells in pieces), np.int32, 1)[:, 0])


def _write_parquet(pieces: Pieces, stream: IO[bytes]) -> None:
    """A column's type is known only when all its cells are, so several pieces first wait in a temporary file."""
    from polars.io.plugins import register_io_source

    first, second = next(pieces), next(pieces, None)
    if second is None:
        first.write_parquet(stream, compression="snappy")
        return
    with tempfile.TemporaryFile() as waiting:
        sizes, empties = [], []
        for cells in chain([first, second], pieces):
            sizes.append(waiting.write(cells.write_ipc(None, compression="lz4").getvalue()))
            empties.append(cells.clear().cast({column.name: pl.Null for column in cells if not column.count()}))
        schema = pl.concat(empties, how="vertical_relaxed").schema
        waiting.seek(0)
        stored = (pl.read_ipc(waiting.read(size)).cast(schema) for size in sizes)
        register_io_source(lambda *_: stored, schema=schema).sink_parquet(stream, compression="snappy")


_WRITERS: dict[str, Callable[[Pieces, IO[bytes]], None]] = {
    ".csv": _write_delimited(","),
    ".tsv": _write_delimited("\t"),
    ".txt": _write_delimited("\t"),
    ".xlsx": _write_sheet,
    ".parquet": _write_parquet,
    ".json": _write_json,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".npy": _write_labels,
}
