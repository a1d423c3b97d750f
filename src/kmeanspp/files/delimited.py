"""Reading CSV, TSV and other text: a table, one basket a line, or one item a line."""

import io
import re
from dataclasses import replace
from statistics import fmean

import numpy as np
import polars as pl

from kmeanspp.files import layout
from kmeanspp.files.cells import first_true
from kmeanspp.files.dialect import Sample, find_dialect, is_aligned_with_spaces
from kmeanspp.files.limits import MAX_CELL_BYTES, MAX_COLUMNS, cell_too_long, check_shape
from kmeanspp.files.messages import InputError, Notes, counted
from kmeanspp.files.splitting import split_leniently, split_lines, split_strictly
from kmeanspp.files.table import Origin, ReadOptions, Table, numbered_names
from kmeanspp.files.trimming import trim

BASKET_COLUMN = "basket"
_SAMPLE_BYTES = 2**19
_MAX_LINE_BYTES = 40 * MAX_COLUMNS + MAX_CELL_BYTES
_SEPARATOR_NAMES = {";": "semicolons", "|": "pipes", "\t": "tabs", ",": "commas", " ": "spaces"}


def read_delimited(
    data: bytes, name: str, extension: str, options: ReadOptions, notes: Notes, *, trimmed: bool = True
) -> Table:
    """Read UTF-8 text. Unless `trimmed`, the rows of a table that are not data stay in it."""
    if b"\r\r\n" in data[:_SAMPLE_BYTES] or b"\n" not in data[:_SAMPLE_BYTES].rstrip():
        data = re.sub(rb"\r+\n?", b"\n", data)
    if declared := re.match(rb'(?i)"?sep=([ -~\t])"?[,;\t]*(?=\r?\n)', data):
        options = replace(options, separator=options.separator or declared[1].decode())
        data = data[declared.end() :]  # the line stays, empty, so that rows keep their numbers
    head = _head(data, name)
    if options.separator == " " or (not (options.separator or options.baskets) and is_aligned_with_spaces(head)):
        data = re.sub(rb"[ \t]+", b" ", re.sub(rb"(?m)^[ \t]+|[ \t]++(?=\r?$)", b"", data))
        data = _without_comment_mark(data)
        head, options = _head(data, name), replace(options, separator=" ")
    shape, sample = find_dialect(head, extension, options)
    if shape == "lines" and all(_unquoted(row[0]) != row[0] for row in sample.filled):
        # A spreadsheet that took each line for one cell has put quotes around it.
        inner = "\n".join(_read_lines(data, 0, quoted=True).to_series()).encode()
        if (found := find_dialect(_head(inner, name), "", options))[0] == "table":
            data, (shape, sample) = inner, found
    if shape == "baskets":
        return _read_baskets(data, name, sample, options, notes)
    check_shape(name, 0, sample.width)
    if shape == "lines":
        sample = replace(sample, rows=[[_unquoted(row[0])] for row in sample.rows])
    start = layout.find_start(sample.rows, options.header, header_is_usual=shape == "table" or extension == ".csv")
    if shape == "lines":
        grid = _read_lines(data, start.data, quoted=extension == ".csv")
    else:
        if sample.separator != {".tsv": "\t"}.get(extension, ",") and not options.separator:
            notes.add(f"Split {name} at {_SEPARATOR_NAMES[sample.separator]}.", "--separator")
        grid = _read_grid(data, name, sample, start, notes)
    grid.columns = layout.column_names(name, sample.rows, start, grid.width, notes)
    origin = Origin(name, np.arange(grid.height) + start.data + 1)
    if trimmed:
        grid, origin = trim(grid, origin, options.keep_totals, notes)
    return Table(grid, [origin], typed=False, separator=sample.separator, named=start.header is not None)


def _head(data: bytes, name: str) -> str:
    """The first lines, whole."""
    stream, lines = io.BytesIO(data), list[bytes]()
    while len(lines) < layout.SAMPLE_ROWS and (stream.tell() < _SAMPLE_BYTES or len(lines) < 5):
        if not (line := stream.readline(_MAX_LINE_BYTES)):
            break
        if len(line) == _MAX_LINE_BYTES:
            check_shape(name, 0, max(data.count(separator, 0, stream.tell()) for separator in b",;\t") + 1)
            raise cell_too_long(f"{name}, row {len(lines) + 1}")
        lines.append(line)
    return b"".join(lines).decode()


def _without_comment_mark(data: bytes) -> bytes:
    """NumPy's savetxt puts "# " before each line of its header, and that is no column's name."""
    found = re.match(rb"((?:#.*\n)*)# (.*\n)(?=([^#].*))", data)
    if found is None or len(found[2].split()) != len(found[3].split()):
        return data
    remarks = found[1].replace(b" ", "\N{NO-BREAK SPACE}".encode())  # so that each stays one cell
    return remarks + data[found.start(2) :]


def _unquoted(line: str) -> str:
    return line[1:-1] if len(line) > 1 and line[0] == line[-1] == '"' else line


def _read_lines(data: bytes, skip_lines: int, *, quoted: bool) -> pl.DataFrame:
    """One column. In a CSV file its cells may be quoted, and so span lines."""
    if quoted:
        cells = split_leniently(data.decode(), "\x1f")["cells"].list.join("\x1f")
        return cells.slice(skip_lines).to_frame()
    return split_lines(data.decode()).slice(skip_lines).to_frame()


def _read_baskets(data: bytes, name: str, sample: Sample, options: ReadOptions, notes: Notes) -> Table:
    lines = split_lines(data.decode()).rename(BASKET_COLUMN)
    skip = layout.find_first_basket(name, sample.rows, lines, options.header, notes)
    lines = lines.set(lines.str.strip_chars(sample.separator) == "", None).slice(skip)
    cells, origin = trim(lines.to_frame(), Origin(name, np.arange(len(lines)) + skip + 1), True, notes)
    return Table(cells, [origin], typed=False, separator=sample.separator, named=False, baskets=True)


def _read_grid(data: bytes, name: str, sample: Sample, start: layout.Start, notes: Notes) -> pl.DataFrame:
    separator, skip_lines = sample.separator, sum(sample.lines[: start.data])
    body = replace(sample, rows=sample.rows[start.data :])
    width = body.width
    if start.header is not None:
        header = sample.rows[start.header]
        if len(header) == width - 1 > 1 and _has_row_names(body):
            header.insert(0, "")
        width = len(header)
    check_shape(name, data.count(b"\n") if width > 1000 else 0, width)

    # Tabs and pipes seldom come with quoting. If each line is a whole row, no quote may join two of them.
    multiline, n_lines = True, None
    if separator in "\t|" and b'"' in data:
        lines = split_lines(data.decode()).slice(skip_lines)
        counts = lines.filter(lines.str.strip_chars() != "").str.count_matches(separator, literal=True)
        multiline, n_lines = bool((counts < width - 1).any()), len(lines)
    if f'{separator} "'.encode() not in data[:_SAMPLE_BYTES]:
        grid = split_strictly(data, separator, width, skip_lines)
        if grid is not None and (multiline or grid.height == n_lines):
            return grid
    text = data.decode().split("\n", skip_lines)[-1] if data.count(b"\n") >= skip_lines else ""
    rows = split_leniently(text, separator, multiline=multiline)["cells"]
    return _fit_to_width(rows, name, body, width, start.data + 1, notes)


def _has_row_names(body: Sample) -> bool:
    """Whether each row begins with a name of its own, for which R writes no header."""
    rows = body.filled
    counts_up = all(row[0] == str(number) for number, row in enumerate(rows, 1))
    is_named = len({row[0] for row in rows}) == len(rows) and not any(row[0][:1].isdigit() for row in rows)
    return all(len(row) == body.width and row[-1] for row in rows) and (counts_up or is_named)


def _fit_to_width(rows: pl.Series, name: str, body: Sample, width: int, first_row: int, notes: Notes) -> pl.DataFrame:
    """Make a grid of rows that may be too long, as where a last column of text holds the separator."""
    separator, cells = body.separator, pl.col("cells")
    # A spreadsheet that took a whole line for one cell has put quotes around it.
    wrapped = (cells.list.len() == 1) & (cells.list.first().str.count_matches(separator, literal=True) == width - 1)
    frame = rows.to_frame().select(pl.when(wrapped).then(cells.list.first().str.split(separator)).otherwise(cells))
    overflows = frame.select(cells.list.slice(width).list.join("").str.strip_chars() != "").to_series()
    if (row := first_true(overflows)) is not None:
        last_cells = [row[width - 1] for row in body.filled if len(row) >= width]
        if not last_cells or fmean(len(cell.split()) for cell in last_cells) < 3:
            raise InputError(
                f"{name}, row {row + first_row} has {len(frame[row, 0])} cells where {width} are expected. Put quotes "
                f"around cells that hold {_SEPARATOR_NAMES.get(separator, separator)}, or use --separator or --baskets."
            )
        notes.add(
            f"Kept the extra cells of {counted(int(overflows.sum()), 'row')} of {name} in the last column's text."
        )
    last = pl.when(overflows).then(cells.list.slice(width - 1).list.join(separator))
    columns = [cells.list.get(column, null_on_oob=True) for column in range(width)]
    columns[-1] = last.otherwise(columns[-1])
    return frame.select(
        column.replace("", None).alias(name) for column, name in zip(columns, numbered_names(width), strict=True)
    )
