"""Reading files of any format into one table."""

import io
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError

import numpy as np
import polars as pl

from kmeanspp.files.cells import as_text
from kmeanspp.files.delimited import read_delimited
from kmeanspp.files.limits import MAX_CELL_BYTES, cell_too_long, check_shape
from kmeanspp.files.messages import InputError, Notes, listed
from kmeanspp.files.records import read_records
from kmeanspp.files.sources import display_name, extension, read_bytes, to_utf8
from kmeanspp.files.table import ReadOptions, Table, numbered_names, usable_names

_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_EXTENSIONS = (".json", ".jsonl", ".ndjson")
_MARKUP_START = re.compile(rb"(?i)\s*<(?:!doctype |html|\?xml )")
_JSON_START = re.compile(rb'\s*(?:\{\s*"|\[\s*(?:\{\s*"|\[|"[^"\n]*"\s*[,\]]))')


def with_folders_listed(paths: Sequence[str]) -> list[str]:
    """The paths, with the Parquet files of each folder in its place."""
    if not any(Path(path).is_dir() for path in paths):
        return list(paths)
    from kmeanspp.datasets.stored import parquet_files

    return [str(file) for path in paths for file in (parquet_files(Path(path)) if Path(path).is_dir() else [path])]


def read_tables(paths: Sequence[str], options: ReadOptions, notes: Notes) -> Table:
    """Read the files, and join their rows in order."""
    tables = [_read_table(path, options, notes) for path in paths]
    return tables[0] if len(tables) == 1 else join_tables(tables, notes)


def _read_table(path: str, options: ReadOptions, notes: Notes) -> Table:
    name = display_name(path)
    table = _read_by_content(path, name, options, notes)
    if table.cells.is_empty():
        raise InputError(f"{name} has no rows of data. Check that it was saved in full.")
    check_cells(table)
    return table


def check_cells(table: Table) -> None:
    for longest in table.cells.select(pl.col(pl.String).str.len_bytes().max()):
        if (longest.item() or 0) > MAX_CELL_BYTES:
            row = table.cells[longest.name].str.len_bytes().arg_max() or 0
            raise cell_too_long(f"{table.place(row)}, column {longest.name}")


def _read_by_content(path: str, name: str, options: ReadOptions, notes: Notes) -> Table:
    if path.lower().endswith(".npy") and Path(path).is_file():
        return matrix_table(load_matrix(Path(path), name), name)
    data, suffix = read_bytes(path), extension(path)
    if data.startswith(b"\x93NUMPY"):
        return matrix_table(load_matrix(io.BytesIO(data), name), name)
    if suffix == ".parquet" or (data.startswith(b"PAR1") and data.endswith(b"PAR1")):
        return _read_parquet(data, name, notes)
    if data.startswith(_WORKBOOK_MAGIC):
        from kmeanspp.files.workbook import read_workbook

        return read_workbook(data, name, options, notes)
    data = to_utf8(data, name, options.encoding, notes)
    if data.startswith(b"```"):  # pasted with its Markdown fence
        data = re.sub(rb"\A```\w*", b"", data).rstrip().removesuffix(b"```")
    if not re.search(rb"\S", data):
        raise InputError(f"{name} is empty. Check that it was saved in full.")
    if _MARKUP_START.match(data):
        raise InputError(f"{name} is a web page or XML. Open it in a spreadsheet, and save it as xlsx or CSV.")
    if _is_json(data, suffix):
        return read_records(data, name, notes)
    return read_delimited(data, name, suffix, options, notes)


def _is_json(data: bytes, suffix: str) -> bool:
    return suffix in _JSON_EXTENSIONS or (suffix not in (".csv", ".tsv") and _JSON_START.match(data) is not None)


def is_delimited(head: bytes, suffix: str) -> bool:
    """Whether a file that starts so is for the reader of delimited text."""
    other = head.startswith((*_WORKBOOK_MAGIC, b"```")) or _MARKUP_START.match(head) or _is_json(head, suffix)
    return not other and suffix not in (".parquet", ".npy")


def load_matrix(source: Path | io.BytesIO, name: str) -> np.ndarray:
    try:
        matrix = np.load(source, mmap_mode="r" if isinstance(source, Path) else None, allow_pickle=False)
    except (ValueError, EOFError, MemoryError, SyntaxError, TokenError) as error:
        raise InputError(f"{name} is damaged or holds Python objects. Save a matrix with numpy.save.") from error
    if not isinstance(matrix, np.ndarray) or matrix.dtype.kind not in "biuf" or matrix.ndim not in (1, 2):
        raise InputError(f"{name} is not a matrix of real numbers. Save an array of rows by columns with numpy.save.")
    return matrix[:, None] if matrix.ndim == 1 else matrix


def matrix_table(matrix: np.ndarray, name: str) -> Table:
    """A table of an array's rows. One dimension is one column."""
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    check_shape(name, *matrix.shape)
    if not matrix.dtype.isnative or matrix.dtype.kind == "b" or matrix.dtype.char in "eg":
        matrix = matrix.astype(np.float32 if matrix.dtype.itemsize <= 2 else np.float64)
    cells = pl.from_numpy(np.asarray(matrix), numbered_names(matrix.shape[1]), orient="row") if matrix.size else None
    return Table.of(pl.DataFrame(cells), name, named=False, matrix=matrix)


def _read_parquet(data: bytes, name: str, notes: Notes) -> Table:
    try:
        scan = pl.scan_parquet(io.BytesIO(data))
        check_shape(name, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        cells = scan.collect().rechunk()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise damaged_parquet(name) from error
    cells.columns = usable_names(cells.columns, name, notes)
    return Table.of(cells, name)


def damaged_parquet(name: str) -> InputError:
    return InputError(f"{name} is damaged or is not a Parquet file. Export it again.")


def join_tables(tables: Sequence[Table], notes: Notes) -> Table:
    first = tables[0]
    frames = [aligned(table, first, notes) for table in tables]
    kinds: dict[str, set[pl.DataType]] = {}
    for frame in frames:
        for column in frame:
            kinds.setdefault(column.name, set()).add(column.dtype)
    mixed = {name for name, found in kinds.items() if len(found) > 1}
    frames = [frame.with_columns(as_text(column) for column in frame if column.name in mixed) for frame in frames]
    matrices = [table.matrix for table in tables if table.matrix is not None]
    notes.add(f"Joined the rows of {len(tables)} files, in the order given.")
    return replace(
        first,
        cells=pl.concat(frames, how="diagonal"),
        origins=[origin for table in tables for origin in table.origins],
        typed=all(table.typed for table in tables) and not mixed,
        separator=first.separator if all(table.separator == first.separator for table in tables) else None,
        matrix=np.concatenate(matrices) if len(matrices) == len(tables) else None,
    )


def aligned(table: Table, first: Table, notes: Notes) -> pl.DataFrame:
    """A later file's cells under the first file's column names."""
    cells, wanted = table.cells, first.cells.columns
    if table.baskets != first.baskets or (table.baskets and table.separator != first.separator):
        raise InputError(f"{table.name} and {first.name} are not laid out alike. Use --baskets and --separator.")
    if not table.named and cells.width == len(wanted):
        return cells.rename(dict(zip(cells.columns, wanted, strict=True)))
    matches = {found: name for name in wanted if (found := table.find(name)) is not None}
    if not table.named or len(matches) * 2 <= min(cells.width, len(wanted)):
        raise InputError(
            f"{table.name} has the columns {listed(cells.columns, 4)}, but {first.name} has {listed(wanted, 4)}. "
            "Give them the same columns, or cluster them one at a time."
        )
    if lacking := [name for name in wanted if name not in matches.values()]:
        notes.add(f"{table.name} lacks {listed(lacking)}, so its rows have gaps there.")
    if extra := [name for name in cells.columns if name not in matches]:
        notes.add(f"{first.name} lacks {listed(extra)}, so its rows have gaps there.")
    return cells.rename(matches)
