"""Reading a sheet of a workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import fastexcel
import numpy as np
import polars as pl

from kmeanspp.files import layout
from kmeanspp.files.delimited import read_delimited
from kmeanspp.files.dialect import Sample, find_dialect, holds_baskets
from kmeanspp.files.limits import MAX_SHEET_CELLS, check_unpacked_size
from kmeanspp.files.messages import InputError, Notes, listed, quoted
from kmeanspp.files.numbers import numbers_among, retyped
from kmeanspp.files.table import Origin, ReadOptions, Table, numbered_names
from kmeanspp.files.trimming import trim


def read_workbook(data: bytes, name: str, options: ReadOptions, notes: Notes) -> Table:
    """Read the sheet that the user names, or else the one with the most filled cells."""
    try:
        if zipfile.is_zipfile(io.BytesIO(data)):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                check_unpacked_size(name, len(data), sum(member.file_size for member in archive.infolist()))
                for member in archive.namelist():
                    if re.fullmatch(r"xl/worksheets/[^/]+\.xml", member):
                        _check_extent(archive, member, name)
        book = fastexcel.read_excel(data)
        sheet, grid = _choose_sheet(book, name, options.sheet, notes)
        grid = _with_all_digits(grid, book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars())
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{name} is damaged, has a password or is not a workbook. Unzip it, or save it again as xlsx or CSV."
        ) from error
    first_rows = [[(cell or "").strip() for cell in row] for row in grid.head(layout.SAMPLE_ROWS).iter_rows()]
    if grid.width == 1 and (text := _pasted_table(grid, first_rows, options)) is not None:
        return read_delimited(text, name, "", options, notes)
    sample = Sample("", first_rows, [1] * len(first_rows))
    baskets = options.baskets is not False and holds_baskets(sample)
    if baskets:
        lines = grid.select(pl.concat_str(pl.all(), separator="\t", ignore_nulls=True)).to_series()
        start = layout.Start(None, layout.find_first_basket(name, first_rows, lines, options.header, notes))
    else:
        header = bool(options.header) if options.baskets else options.header
        start = layout.find_start(first_rows, header, header_is_usual=True)
        grid.columns = layout.column_names(name, first_rows, start, grid.width, notes)
    grid = grid.slice(start.data)
    grid, origin = trim(grid, Origin(name, np.arange(grid.height) + start.data + 1), options.keep_totals, notes)
    cells = pl.DataFrame([_with_type(column) for column in grid])
    return Table(cells, [origin], named=start.header is not None, baskets=baskets)


def _pasted_table(grid: pl.DataFrame, first_rows: list[list[str]], options: ReadOptions) -> bytes | None:
    """The text of a delimited table that a spreadsheet opened with each line in one cell, if that is what this is."""
    shape, sample = find_dialect("\n".join(row[0] for row in first_rows), "", replace(options, baskets=False))
    if shape != "table" or sample.regularity < 1 or not numbers_among(sample.filled[-1]):
        return None
    return "\n".join(grid.to_series().fill_null("")).encode()


def _check_extent(archive: zipfile.ZipFile, member: str, name: str) -> None:
    """Refuse a sheet with a stray cell far from the rest: the reader would allocate every cell in between."""
    with archive.open(member) as sheet:
        head = sheet.read(2**16)
        declared = re.findall(rb'<dimension ref="[A-Z0-9]+:([A-Z]{1,3})([0-9]{1,9})"', head)
        if declared and _area(declared) <= MAX_SHEET_CELLS:
            return
        # The declared extent also covers cells that are merely formatted.
        filled = re.findall(rb'<c r="([A-Z]{1,3})([0-9]{1,9})"[^<>/]*><[vfi]', head + sheet.read())
    if filled and _area(filled) > MAX_SHEET_CELLS:
        raise InputError(
            f"{name} has a sheet that spans more than the limit of {MAX_SHEET_CELLS:,} cells. "
            "Delete any stray cell far from the table: Ctrl+End finds it."
        )


def _area(references: Sequence[tuple[bytes, bytes]]) -> int:
    """The number of cells from A1 to the furthest column and row."""
    letters = max({column for column, _ in references}, key=lambda column: (len(column), column))
    width = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
    return int(width) * max(int(row) for _, row in references)


def _choose_sheet(book: fastexcel.ExcelReader, name: str, wanted: str | None, notes: Notes) -> tuple[str, pl.DataFrame]:
    titles = [title for title in book.sheet_names if wanted is None or title.casefold() == wanted.casefold()]
    if not titles:
        raise InputError(f"{name} has no sheet {quoted(wanted)}. Give --sheet one of {listed(book.sheet_names)}.")
    sheets = [book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string") for title in titles]
    visible = [sheet for sheet in sheets if sheet.visible == "visible" and sheet.width] or sheets
    grids = {sheet.name: sheet.to_polars() for sheet in visible}
    title = max(grids, key=lambda title: sum(column.count() for column in grids[title]))
    if len(titles) > 1:
        notes.add(f"Used the sheet {quoted(title)} of {name}, the largest of {listed(titles)}.", "--sheet")
    return title, grids[title]


def _with_all_digits(texts: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    """Restore the numbers that reading them as strings has rounded to nine decimals."""
    columns = []
    for name, text, number in zip(numbered_names(texts.width), texts, numbers, strict=True):
        rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        columns.append(number.cast(pl.String).zip_with(rounded, text).rename(name))
    return pl.DataFrame(columns)


def _with_type(cells: pl.Series) -> pl.Series:
    if cells.count() and cells.str.contains(r"^[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9:]{8}$").all():
        times = cells.str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False)
        if times.count() == cells.count():
            # A spreadsheet counts a time of day or a duration from its day zero.
            if (times.dt.year() < 1900).all():
                return times.dt.time()
            if (times.dt.year() < 1900).any() and (times < datetime(1900, 3, 1)).all():
                return times - datetime(1899, 12, 31)
            return times.dt.date() if cells.str.ends_with("00:00:00").all() else times
    return retyped(cells)
