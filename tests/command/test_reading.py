import csv
import datetime
import gzip
import io
import json
import random

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from kmeanspp.files import limits
from kmeanspp.files.messages import InputError, Notes
from kmeanspp.files.reading import read_tables
from kmeanspp.files.table import ReadOptions

HEADER = ["id", "town", "income", "share"]
ROWS = [
    ["001", "München", 1250, 0.5],
    ["002", "Köln", 31400.5, 0.25],
    ["003", "Düsseldorf", 980, 1.75],
    ["004", "Gießen", 22000, 3.5],
    ["005", "München", 4100.25, 0.75],
    ["006", "Köln", 775, 2.25],
]
LINES = [",".join(map(str, row)) for row in [HEADER, *ROWS]]
CLEAN = "\n".join(LINES) + "\n"
TOTALS = "60505.75,9"


def written(separator, number=str):
    rows = [HEADER, *([*row[:2], *map(number, row[2:])] for row in ROWS)]
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator).writerows(rows)
    return stream.getvalue()


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


AS_SAVED = {
    "clean": CLEAN,
    "no last line end": CLEAN.rstrip(),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": written("\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "pipes": written("|"),
    "semicolons and decimal commas": written(";", lambda number: str(number).replace(".", ",")),
    "thousands points": written(";", german),
    "thousands commas": written(",", "{:,}".format),
    "thousands spaces": written(";", lambda number: german(number).replace(".", "\N{NARROW NO-BREAK SPACE}")),
    "currency": written(",", "${:,.2f}".format),
    "sep line": "sep=;\r\n" + written(";"),
    "title": "Sales, 2024\n\n" + CLEAN,
    "padded title": "Sales report,,,\n,,,\n" + CLEAN,
    "title with a bare quote": 'The 5" report\n' + CLEAN,
    "export details": "# Exported: 2024-01-02\nRows:,6\n" + CLEAN,
    "group names": "Details,,Values,\n" + CLEAN,
    "units": "\n".join([LINES[0], ",,EUR,%", *LINES[1:]]),
    "totals": CLEAN + f"Total,,{TOTALS}\n",
    "bare totals": CLEAN + f",,{TOTALS}\n",
    "totals first": "\n".join([LINES[0], f"Grand total,,{TOTALS}", *LINES[1:]]),
    "subtotals": "\n".join(
        [*LINES[:3], "Subtotal,,32650.5,0.75", *LINES[3:], "Subtotal,,27855.25,8.25", f"Total,,{TOTALS}"]
    ),
    "averages": CLEAN + "Average,,10084,1.5\n",
    "title as wide as the table": "Sales,2024,Prepared by,Ann\n\n" + CLEAN,
    "each line in quotes": "\n".join(f'"{line}"' for line in LINES),
    "totals and footnote": CLEAN + f"\nSumme,,{TOTALS}\n\nSource: the sales office\n",
    "empty rows": "\n\n" + CLEAN.replace("003", "\n,,,\n  \n003") + ",,,\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "spaces around quotes": "\n".join(" , ".join(f'"{cell}"' for cell in line.split(",")) for line in LINES),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": "\n".join([LINES[0], *(line + "," for line in LINES[1:])]),
    "header repeated": CLEAN.replace("004", LINES[0] + "\n004"),
    "code fence": f"```csv\n{CLEAN}```\n",
}


def assert_is_the_clean_table(source):
    cells = source.table.cells
    assert cells.columns == HEADER
    assert [(id_.strip(), town.strip()) for id_, town in cells[:, :2].rows()] == [tuple(row[:2]) for row in ROWS]
    assert source.numbers(HEADER[2:]).rows() == [tuple(row[2:]) for row in ROWS]


def told(source):
    return " ".join(note.text for note in source.notes.entries)


@pytest.mark.parametrize("way", AS_SAVED)
@pytest.mark.parametrize("name", ["data.csv", "data.txt"])
def test_a_file_as_people_save_it_gives_the_clean_table(read, way, name):
    assert_is_the_clean_table(read(AS_SAVED[way], name))


@pytest.mark.parametrize(
    ("way", "words"),
    [("title", "Sales 2024"), ("totals", "totals in data.csv, row 8"), ("empty rows", "3 empty rows")],
)
def test_no_row_is_skipped_silently(read, way, words):
    assert words in told(read(AS_SAVED[way]))


def test_a_row_named_total_that_is_no_total_is_kept(read):
    assert read(CLEAN + "007,Total,5000,1.5\n").table.cells.height == 7
    assert read("grade,x\nAverage,2\nPoor,1\nGood,3\nAverage,2\n").table.cells.height == 4
    assert read(AS_SAVED["totals"], keep_totals=True).table.cells.height == 7


def test_rows_keep_their_numbers_in_the_file(read):
    assert read("Title\n\n" + CLEAN.replace("002", "\n002")).table.place(1) == "data.csv, row 6"


@pytest.mark.parametrize(
    ("content", "columns", "n_rows"),
    [
        ("1,2.5\n3,4.5\n5,6\n", ["column_1", "column_2"], 3),
        ("a,,7,8\nb,x,9,1\nc,y,3,4\n", ["column_1", "column_2", "column_3", "column_4"], 3),
        ("NA,NA,NA\n1,5,3\n4,2,6\n7,8,1\n", ["column_1", "column_2", "column_3"], 4),
        ("a,,,\nb,1,5,3\nc,4,2,6\nd,7,8,1\n", ["column_1", "column_2", "column_3", "column_4"], 3),
        ("x,x,y,x\n1,2,3,4\n5,6,8,7\n", ["x", "x_2", "y", "x_3"], 2),
        (",a\n0,1.5\n1,2.5\n", ["column_1", "a"], 2),
        ("country,2019,2020\nPeru,3.5,4\nChad,1,2.5\n", ["country", "2019", "2020"], 2),
        ("0,1,2\n0.5,1.5,0.1\n2.5,0.5,0.3\n", ["0", "1", "2"], 2),
        ('"a","b"\n"1",5,6\n"2",8,7\n', ["column_1", "a", "b"], 2),
        ("name,a,b\nx,NA,NA\ny,1,2\nz,4,3\n", ["name", "a", "b"], 3),
        ("name,a,b\nx,oops,2\ny,1,2\nz,4,3\n", ["name", "a", "b"], 3),
        (
            "n/s,2024-01-02,some text\n8,2024-01-03,more\n9,2024-02-03,and\n7,2024-02-04,so\n",
            [f"column_{n}" for n in "123"],
            4,
        ),
        ("a,b,c\n1,2\n3,5,4\n6\n7,9,8\n", ["a", "b", "c"], 4),
        ("value\n1,5\n2,25\n3,75\n", ["value"], 3),
        ("value\n1\n", ["value"], 1),
        ("  1.5   2.0\n 10.25  3.0\n 7.0 1e-3\n", ["column_1", "column_2"], 3),
        ("*,^a$\n1,2\n4,3\n", ["[*]", "[^a$]"], 2),
        ("x^2,y\n1,2\n4,3\n", ["x^2", "y"], 2),
        ("kind,remark\ngood,it works very well\nbad,it broke at once\n", ["kind", "remark"], 2),
        ("good,it works very well indeed\nbad,it broke at once\ngood,fine\n", ["column_1", "column_2"], 3),
        ('text\n"fine, I think"\nslow, and dear, too\n"two\nlines"\n', ["text"], 3),
    ],
)
def test_the_header_is_found_or_found_missing(read, content, columns, n_rows):
    cells = read(content).table.cells
    assert (cells.columns, cells.height) == (columns, n_rows)


def test_the_header_can_be_stated(read):
    assert read("10,20\n1,2\n4,3\n", header=True).table.cells.columns == ["10", "20"]
    assert read("a,b\n1,2\n4,3\n", header=False).table.cells.height == 3


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("seed", range(5))
def test_whatever_pythons_csv_writes_comes_back_as_written(read, separator, seed):
    generator = random.Random(seed)
    pieces = ["word", "é", " ", '"', ",", ";", "\t", "|", "\n", "'", "#"]
    rows = [
        [str(number), "w" + "".join(generator.choices(pieces, k=5)), str(generator.random())] for number in range(30)
    ]
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator).writerows([["n", "text", "x"], *rows])
    assert read(stream.getvalue()).table.cells.rows() == [tuple(row) for row in rows]


@pytest.mark.parametrize("separator", ["|", "\t"])
@pytest.mark.parametrize(
    "texts",
    [
        ['"Opens a quote and goes on', "plain words go here", 'and closes it much later"'],
        ['"Quoted" at the start', 'a 5" nail in the middle', "holds | and\tgoes on"],
    ],
)
def test_bare_quotes_in_text_swallow_no_row(read, separator, texts):
    rows = [(str(10**17 + number), text) for number, text in enumerate([*texts, *["some more words here"] * 9])]
    assert read("\n".join(map(separator.join, rows)), "data.txt").table.cells.rows() == rows


def test_a_bare_quote_beside_proper_ones(read):
    cells = read('item,size\n5" nail,1\n"bolt, long",2\n"open,3\n').table.cells
    assert cells["item"].to_list() == ['5" nail', "bolt, long", '"open']


def test_sentences_with_commas_are_one_item_a_line(read):
    lines = ["Well, that went badly", "Yes, it works now", '"Fine", she said', "No, not at all"]
    assert read("\n".join(lines), "notes.txt").table.cells.to_series().to_list() == lines


@pytest.mark.parametrize("padded", [False, True])
def test_uneven_rows_of_items_are_baskets(read, padded):
    baskets = ["milk,bread", "bread", "tea,milk,brown sugar", "milk", "bread,tea", "tea,bread,milk"]
    table = read("\n".join(line + "," * (2 - line.count(",")) * padded for line in baskets)).table
    assert table.baskets
    assert table.cells.height == 6


RECORDS = [{"id": 2**60 + 1, "x": 1.5, "user": {"age": 30}}, {"id": 2**60 + 3, "x": 2, "user": {"age": 41}}]
FLAT = {"id": [2**60 + 1, 2**60 + 3], "x": [1.5, 2], "user.age": [30, 41]}


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS, indent=2),
        "\r\n\r\n".join(map(json.dumps, RECORDS)),
        json.dumps({"count": 2, "results": RECORDS}),
        json.dumps(FLAT),
        json.dumps([list(FLAT), *zip(*FLAT.values(), strict=True)]),
        json.dumps({name: dict(enumerate(cells)) for name, cells in FLAT.items()}),
        json.dumps({"columns": list(FLAT), "data": list(zip(*FLAT.values(), strict=True))}),
    ],
)
@pytest.mark.parametrize("name", ["data.json", "data"])
def test_json_in_its_usual_shapes(read, content, name):
    assert read(content, name).table.cells.to_dict(as_series=False) == FLAT


def test_json_of_mixed_types_loses_nothing(read):
    cells = read('{"a": 123456789012345678, "b": NaN}\n{"a": 0.5, "b": 1, "c": "x"}', "data.jsonl").table.cells
    assert cells["a"].to_list() == ["123456789012345678", "0.5"]
    assert cells["c"].to_list() == [None, "x"]


def workbook(**sheets):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"default_date_format": "yyyy-mm-dd"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return stream.getvalue()


def test_a_workbook_gives_the_table_on_its_largest_sheet(read):
    content = workbook(
        Notes=[["About"], ["this"]], Sales=[[], ["Sales"], [], HEADER, *ROWS, ["Total", "", 60505.75, 9]]
    )
    source = read(content, "data.xlsx")
    assert_is_the_clean_table(source)
    assert '"Sales"' in told(source)
    assert source.table.place(0) == "data.xlsx, row 5"
    assert read(content, "data.xlsx", sheet="notes").table.cells.rows() == [("this",)]


def test_a_workbooks_numbers_keep_all_their_digits(read):
    day = datetime.date(2024, 2, 29)
    rows = [["a", "b", "day"], [1 / 3, 1.25e-12, day], [1.234, "n/a", day], [2, 3.5e-13, day]]
    source = read(workbook(Data=rows), "data.xlsx")
    assert source.numbers(["a", "b"]).rows() == [(1 / 3, 1.25e-12), (1.234, None), (2, 3.5e-13)]
    assert source.table.cells["day"].to_list() == [day] * 3


def test_parquet_and_npy():
    matrix = np.arange(6, dtype=">f4").reshape(3, 2)
    np.save("data.npy", matrix)
    pl.DataFrame({"a": [1, 2]}).write_parquet("data[1].parquet")
    assert read_tables(["data.npy"], ReadOptions(), Notes()).cells.rows() == [(0, 1), (2, 3), (4, 5)]
    assert read_tables(["data[1].parquet"], ReadOptions(), Notes()).cells.rows() == [(1,), (2,)]


def test_files_are_joined_by_column_name(save):
    paths = [save("a,b\n1,2\n"), save('[{"B": 4, "A": 3}]', "more.json"), save("5,6.5\n", "rest.csv")]
    table = read_tables(paths, ReadOptions(), Notes())
    assert table.cells.rows() == [("1", "2"), ("3", "4"), ("5", "6.5")]
    assert table.place(1) == "more.json, row 1"
    with pytest.raises(InputError, match=r"other\.csv has the columns x, y"):
        read_tables([paths[0], save("x,y\n1,2\n", "other.csv")], ReadOptions(), Notes())


def workbook_with_far_cell(content):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["x", 1, 2])
        sheet.write("XFD1048576", content, book.add_format({"bold": True}))
    return stream.getvalue()


def test_a_far_cell_that_is_only_formatted_does_no_harm(read):
    assert read(workbook_with_far_cell(None), "data.xlsx").table.cells.rows() == [(1,), (2,)]


def pickled_array():
    stream = io.BytesIO()
    np.save(stream, np.array([{}], dtype=object))
    return stream.getvalue()


BAD_FILES = {
    "empty": ("data.csv", " \n", "is empty"),
    "header only": ("data.csv", "height,weight\n", "no rows"),
    "header only, with quotes": ("data.csv", '"height", "weight"', "no rows"),
    "separators only": ("data.csv", ",,\n,,\n", "no rows"),
    "long row": ("data.csv", "a,b\n1,2\n3,4,5\n6,7\n", "row 3 has 3 cells where 2"),
    "decimal commas between commas": ("data.csv", "a,b\n1,5,2,5\n3,5,4,5\n", "row 2 has 4 cells where 2"),
    "web page": ("data.xls", "<html><table></table></html>", "web page"),
    "binary": ("data.csv", bytes(range(256)) * 9, "is not text"),
    "cut gzip": ("data.csv.gz", gzip.compress(CLEAN.encode())[:-20], "incomplete gzip"),
    "cut workbook": ("data.xlsx", workbook(Data=ROWS)[:-200], "is damaged"),
    "stray cell": ("data.xlsx", workbook_with_far_cell(1), "stray cell far from the table"),
    "empty workbook": ("data.xlsx", workbook(Data=[]), "no rows"),
    "not parquet": ("data.parquet", CLEAN, "not a Parquet file"),
    "pickle": ("data.npy", pickled_array(), "Python objects"),
    "bad json": ("data.jsonl", '{"a": 1}\n{"a": 2,}\n', "line 2 is not valid JSON"),
    "deep json": ("data.json", "[" * 100_000, "nested too deeply"),
    "empty json": ("data.json", "[]", "no rows"),
    "too wide": ("data.csv", "1," * limits.MAX_COLUMNS + "1\n", "limit is 50,000"),
    "long cell": ("data.csv", "a,b\n1,2\n3," + "x" * (limits.MAX_CELL_BYTES + 1), "row 3, column b.*limit"),
    "endless line": ("data.txt", "x" * 5_000_000, "limit"),
}


@pytest.mark.parametrize("fault", BAD_FILES)
def test_a_bad_file_is_named_with_the_cause(read, fault):
    name, content, cause = BAD_FILES[fault]
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(content, name)


@pytest.mark.parametrize("name", ["data.csv.gz", "data.xlsx"])
def test_a_file_that_unpacks_to_far_more_is_refused(read, monkeypatch, name):
    monkeypatch.setattr(limits, "HARMLESS_BYTES", 1000)
    monkeypatch.setattr(limits, "MAX_UNPACKED_RATIO", 5)
    content = workbook(Data=[[0] * 9] * 500) if name.endswith("xlsx") else gzip.compress(b"0,0\n" * 9999)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        read(content, name)


def test_the_encoding_is_judged_on_the_whole_file_and_can_be_stated(read):
    content = ("a,b\n" + "plain,1\n" * 40_000 + "Köln,2\n").encode()
    assert read(content).table.cells[-1, 0] == "Köln"
    assert read("a,b\nЖ,1\n".encode("koi8-r"), encoding="koi8-r").table.cells[0, 0] == "Ж"
    with pytest.raises(InputError, match="line 2 is not utf-8"):
        read(CLEAN.encode("cp1252"), encoding="utf-8")
