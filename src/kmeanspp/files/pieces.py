"""Files too large to hold, read a piece at a time by the same rules as small ones."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from kmeanspp.datasets.scratch import release
from kmeanspp.files.delimited import read_delimited
from kmeanspp.files.limits import MAX_CELL_BYTES, MAX_COLUMNS, cell_too_long, check_unpacked_ratio
from kmeanspp.files.messages import InputError, Notes
from kmeanspp.files.reading import aligned, check_cells, damaged_parquet, is_delimited, load_matrix, matrix_table
from kmeanspp.files.sources import GZIP_MAGIC, STANDARD_STREAM, damaged_gzip, extension, find_encoding
from kmeanspp.files.table import Origin, ReadOptions, Table, usable_names
from kmeanspp.files.totals import ends_with_total
from kmeanspp.files.trimming import trim

_HEAD_BYTES = 2**19  # As much as the reader of delimited text looks at to find the layout.
_ENCODING_BYTES = 2**21
_HEAD_ROWS = 250
_LONGEST_ROW = 40 * MAX_COLUMNS + 2 * MAX_CELL_BYTES
_PIECE_BYTES = 2**24
_GZIP_RATIO = 4


def is_large(paths: Sequence[str], limit: int) -> bool:
    """Whether the files exceed the limit, and are all of formats that can be read in pieces."""
    if not all(path != STANDARD_STREAM and Path(path).is_file() for path in paths):
        return False
    kinds = [_kind(path) for path in paths]
    return None not in kinds and sum(map(_unpacked_size, paths, kinds)) > limit


def _kind(path: str) -> str | None:
    with suppress(OSError, EOFError, zlib.error), _opened(path) as stream:
        head, packed = stream.read(1024), isinstance(stream, gzip.GzipFile)
        if head.startswith((b"\x93NUMPY", b"PAR1")):
            return None if packed else "parquet" if head.startswith(b"PAR1") else "matrix"
        return "text" if is_delimited(head, extension(path)) else None
    return None  # The reader of whole files will say what is wrong.


def _opened(path: str) -> IO[bytes]:
    with Path(path).open("rb") as stream:
        packed = stream.read(2) == GZIP_MAGIC
    return gzip.open(path) if packed else Path(path).open("rb")  # type: ignore[return-value]


def _unpacked_size(path: str, kind: str | None) -> int:
    size = Path(path).stat().st_size
    if kind == "parquet":
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return max(size, int(np.prod(_parquet_shape(pl.scan_parquet(path, glob=False)))))
    return size * _GZIP_RATIO if path.lower().endswith(".gz") else size


def _parquet_shape(scan: pl.LazyFrame) -> tuple[int, int]:
    """The rows, and about how many bytes one takes in memory."""
    first = scan.head(100).collect()
    return scan.select(pl.len()).collect().item(), int(first.estimated_size()) // max(first.height, 1) + 1


class Pieces:
    """The rows of some files, in order, which can be gone through again and again. Only the first time adds notes."""

    def __init__(self, paths: Sequence[str], options: ReadOptions, limit: int, notes: Notes) -> None:
        self._paths, self._options, self._notes = paths, options, notes
        # A piece takes several times its size while its cells are strings, and then numbers.
        self._bytes = min(max(limit // 32, 4096), _PIECE_BYTES)
        self._cuts: dict[tuple[str, int, int, bool], int] = {}  # Finding them among quotes is most of a pass's time.
        only_matrix = len(paths) == 1 and _kind(paths[0]) == "matrix"
        self.matrix = load_matrix(Path(paths[0]), paths[0]) if only_matrix else None

    def __iter__(self) -> Iterator[Table]:
        notes, self._notes, first = self._notes, Notes(), None
        readers = {"matrix": self._of_matrix, "parquet": self._of_parquet, "text": self._of_text}
        for path in self._paths:
            for piece in readers[_kind(path) or "text"](path, notes):
                if piece.cells.height:
                    check_cells(piece)
                    first = first or replace(piece, cells=piece.cells.clear(), matrix=None)
                    yield _laid_out_like(first, piece)
        if first is None:
            raise InputError(f"{self._paths[0]} has no rows of data. Check that it was saved in full.")
        if len(self._paths) > 1:
            notes.add(f"Joined the rows of {len(self._paths)} files, in the order given.")

    def slabs(self, matrix: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Runs of a memory map's rows, each with its first row's number."""
        at_once = max(self._bytes // max(matrix[:1].nbytes, 8), 1)
        for first in range(0, len(matrix), at_once):
            yield first, matrix[first : first + at_once]
            release(matrix[first : first + at_once])

    def _of_matrix(self, path: str, notes: Notes) -> Iterator[Table]:
        for first, rows in self.slabs(load_matrix(Path(path), path)):
            yield _numbered_from(matrix_table(np.array(rows), path), first)

    def _of_parquet(self, path: str, notes: Notes) -> Iterator[Table]:
        try:
            scan = pl.scan_parquet(path, glob=False)
            (n_rows, row_bytes), names = _parquet_shape(scan), usable_names(scan.collect_schema().names(), path, notes)
            at_once = max(self._bytes // row_bytes, 1)
            for first in range(0, n_rows, at_once):
                cells = scan.slice(first, at_once).collect()
                cells.columns = names
                yield _numbered_from(Table.of(cells, path), first)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise damaged_parquet(path) from error

    def _of_text(self, path: str, notes: Notes) -> Iterator[Table]:
        keep_totals, grids = self._options.keep_totals, self._grids(path, notes)
        following = next(grids, None)
        while (grid := following) is not None:
            following, found = next(grids, None), Notes()
            cells, origin = trim(grid.cells, grid.origins[0], keep_totals, found, whole=False, last=following is None)
            everything = (piece.cells for piece in self._grids(path, Notes()))
            if following is None and not keep_totals and ends_with_total(cells, everything):
                found.add(f"Skipped the totals in {path}, row {origin.row_numbers[-1]}.", "--keep-totals")
                cells, origin = cells[:-1], Origin(path, origin.row_numbers[:-1])
            notes.merge(found)
            yield replace(grid, cells=cells, origins=[origin])

    def _grids(self, path: str, notes: Notes) -> Iterator[Table]:
        """Each piece is read below the file's first rows, so that the reader finds the same layout every time."""
        with _opened(path) as stream:
            read = _Text(stream, path, self._options.encoding, notes).read
            data = read(_HEAD_BYTES)
            while data.count(b"\n") < _HEAD_ROWS and len(data) < 8 * _LONGEST_ROW and (more := read(_HEAD_BYTES)):
                data += more
            # This first look may end within a quoted cell, but it is wanted only for the separator.
            start = data[: data.rfind(b"\n") + 1] or data
            separator = read_delimited(start, path, extension(path), self._options, Notes(), trimmed=False).separator
            head, head_rows, rows_before, ended = b"", 0, 0, False
            while not ended:
                data += (more := read(self._bytes))
                ended = not more
                if (place := (path, rows_before, len(data), ended)) not in self._cuts:
                    self._cuts[place] = len(data) if ended else _end_of_whole_rows(data, separator, path)
                if not (cut := self._cuts[place]):
                    continue
                found = Notes()
                grid = self._grid(head + data[:cut], path, found, head_rows, rows_before)
                if not head:
                    notes.entries += found.entries
                    head = data[: _end_of_whole_rows(start, separator, path)]
                    head_rows = _last_row(self._grid(head, path, Notes(), 0, 0), 0)
                data, rows_before = data[cut:], _last_row(grid, rows_before)
                yield grid

    def _grid(self, data: bytes, path: str, notes: Notes, head_rows: int, rows_before: int) -> Table:
        shift = rows_before - head_rows
        try:
            grid = read_delimited(data, path, extension(path), self._options, notes, trimmed=False)
        except InputError as error:
            raise InputError(
                re.sub(r"(?<=, row )\d+", lambda row: str(int(row[0]) + shift), str(error), count=1)
            ) from error
        numbers = grid.origins[0].row_numbers
        skipped = int(np.searchsorted(numbers, head_rows, "right"))
        return replace(grid, cells=grid.cells.slice(skipped), origins=[Origin(path, numbers[skipped:] + shift)])


class _Text:
    """A stream in any encoding, as UTF-8. Its first bytes tell the encoding."""

    def __init__(self, stream: IO[bytes], path: str, encoding: str | None, notes: Notes) -> None:
        self._stream, self._path, self._unpacked = stream, path, 0
        try:
            first = stream.read(_ENCODING_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise damaged_gzip(path) from error
        stream.seek(0)
        self._encoding = find_encoding(first, path, encoding, notes, _ENCODING_BYTES)
        self._text = io.TextIOWrapper(stream, self._encoding, newline="" if b"\n" in first else None)

    def read(self, size: int) -> bytes:
        try:
            text = self._text.read(size)
            data = (text if self._unpacked else text.removeprefix("\ufeff")).encode()
        except UnicodeError as error:
            raise InputError(
                f"{self._path} is not all {self._encoding} text. Name its encoding with --encoding."
            ) from error
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise damaged_gzip(self._path) from error
        self._unpacked += len(data)
        if isinstance(self._stream, gzip.GzipFile) and self._stream.fileobj is not None:
            check_unpacked_ratio(self._path, self._stream.fileobj.seek(0, io.SEEK_CUR), self._unpacked)
        return data


def _end_of_whole_rows(data: bytes, separator: str | None, path: str) -> int:
    """Where the last whole row ends, which is never within a quoted cell."""
    last_line = data.rfind(b"\n") + 1
    if len(data) - last_line > _LONGEST_ROW:
        raise cell_too_long(path)
    if data.find(b'"', max(last_line - MAX_CELL_BYTES, 0)) < 0:
        return last_line
    mark, inside = re.escape(separator or "\x1f").encode(), b' *+"' + _all_of(rb'[^"]++|""')
    # As in the lenient reader, quotes count only around a whole cell. One that is still open ends the search.
    cell = rb'(?>%s" *+\r?(?=[%s\n])|(?!%s"? *+\r?\Z)[^%s\n]*+)' % (inside, mark, inside, mark)
    rows = re.match(_all_of(cell + _all_of(mark + cell) + b"\n"), data)
    assert rows is not None
    return rows.end() if len(data) - rows.end() <= _LONGEST_ROW else last_line  # No cell is so long: a stray quote.


def _all_of(pattern: bytes) -> bytes:
    """Repeats with no going back. Without the atomic group, early releases of Python 3.11 keep part of a failed one."""
    return b"(?:(?>%s))*+" % pattern


def _last_row(table: Table, otherwise: int) -> int:
    return int(table.origins[0].row_numbers.max(initial=otherwise))


def _numbered_from(table: Table, first: int) -> Table:
    origin = table.origins[0]
    return replace(table, origins=[Origin(origin.name, origin.row_numbers + first)])


def _laid_out_like(first: Table, piece: Table) -> Table:
    if piece.cells.columns == first.cells.columns:
        return piece
    cells = aligned(piece, first, Notes())
    if set(cells.columns) != set(first.cells.columns):
        raise InputError(f"{piece.name} and {first.name} have different columns. Large files must have the same ones.")
    return replace(piece, cells=cells.select(first.cells.columns), named=first.named, matrix=None)
