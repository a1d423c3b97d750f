"""A file read in pieces gives what it gives when read whole."""

import gzip
import os
import signal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from kmeanspp import load
from kmeanspp.files import pieces
from kmeanspp.files.messages import InputError, Notes
from kmeanspp.files.reading import read_tables
from kmeanspp.files.table import ReadOptions
from kmeanspp.monitor import Monitor
from kmeanspp.prepare import large

SMALL = "--memory-limit", "10kB"
N_ROWS, SIZES = 1500, [700, 500, 299]


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "_HEAD_BYTES", 1000)
    monkeypatch.setattr(large, "_MOST_SAMPLE", 400)


@pytest.fixture
def table():
    """Sorted by group, with a gap, an empty row and a column that turns out not to be whole numbers."""
    values = np.repeat([[10, 50], [30, 10], [60, 70]], [700, 500, 300], axis=0)
    x, y = (values + np.random.default_rng(0).normal(size=values.shape)).round(2).T.tolist()
    x[900] = x[1400] = y[1400] = None
    remarks = [["plain", 'a "b", c', "two\nlines, é"][row % 3] for row in range(N_ROWS)]
    codes = [str(row % 5) if row < 1450 else "n.5" for row in range(N_ROWS)]
    return pl.DataFrame({"id": range(N_ROWS), "x": x, "y": y, "remark": remarks, "code": codes})


def with_total(table, label):
    return table.select("remark", "x", "y").write_csv() + f"{label},{table['x'].sum()},{table['y'].sum()}\n"


FORMS = {
    "quoted": lambda table: table.write_csv().encode(),
    "no header": lambda table: table.select("x", "y").write_csv(include_header=False).encode(),
    "titles and a footnote": lambda table: f"Report\n\n{table.write_csv()}\nSource: a survey\n".encode(),
    "European": lambda table: table.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n").encode(
        "utf-8-sig"
    ),
    "UTF-16": lambda table: table.write_csv(separator="\t").encode("utf-16"),
    "old Mac": lambda table: table.drop("remark").write_csv(line_terminator="\r").encode(),
    "gzip": lambda table: gzip.compress(table.write_csv().encode()),
    "joined": lambda table: (table.write_csv() * 2).rstrip().encode(),
    "stray quotes": lambda table: table.write_csv().replace("plain", '5" disk').encode(),
    "total": lambda table: with_total(table, "Total").encode(),
    "bare total": lambda table: with_total(table, "").encode(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_pieces_add_up_to_the_whole(table, save, form):
    paths, options = [save(form(table))], ReadOptions()
    whole, found = read_tables(paths, options, Notes()), list(pieces.Pieces(paths, options, 1, Notes()))
    assert len(found) > 2
    assert_frame_equal(pl.concat([piece.cells for piece in found]), whole.cells)
    numbers = np.concatenate([piece.origins[0].row_numbers for piece in found])
    assert numbers.tolist() == whole.origins[0].row_numbers.tolist()


def test_no_piece_ends_within_a_row():
    rows = [b"a,1\n", b'"two\nlines, e",1\n', b'"a ""b""\n",3\r\n', b'5" disk,"x\ny"\n']
    data, ends = b"".join(rows), np.cumsum([0, *map(len, rows)])
    for size in range(len(data) + 1):
        assert pieces._end_of_whole_rows(data[:size], ",", "data.csv") == ends[ends <= size].max()


def test_a_fault_far_down_is_placed_rightly(table, save):
    path = save(table.select("x", "y").write_csv() + "1,2,3\n")
    with pytest.raises(InputError, match="row 1502 has 3 cells"):
        list(pieces.Pieces([path], ReadOptions(), 1, Notes()))


@pytest.mark.parametrize("output", ["out.csv", "out.csv.gz", "out.parquet", "out.json", "out.jsonl", "out.npy"])
def test_streamed_output_is_that_of_the_whole_file(table, command, output):
    table.write_csv("data.csv")
    fitted = command("fit", "data.csv", "--columns", "x,y", "-k", 3, "-o", output, "--model", "m", "--json", *SMALL)
    assert (fitted.json["sizes"], fitted.json["rows"], fitted.json["unlabelled"]) == (SIZES, N_ROWS, 1)
    assert "in pieces" in fitted.err
    assert "Filled 1 gap" in fitted.err
    assert command("predict", "m", "data.csv", "-o", f"whole-{output}").status == 0
    assert command("predict", "m", "data.csv", "--json", *SMALL).json["sizes"] == SIZES
    readers = {".parquet": pl.read_parquet, ".npy": lambda path: pl.DataFrame(np.load(path))}
    if "json" in output:  # JSON has no types for columns, so a piece's own cells decide between 1 and "1".
        reader = pl.read_json if output.endswith(".json") else pl.read_ndjson
        readers[Path(output).suffix] = lambda path: reader(path, infer_schema_length=None).drop("code")
    read = readers.get(Path(output).suffix, lambda path: pl.read_csv(path, infer_schema=False))
    assert_frame_equal(read(output), read(f"whole-{output}"))


def test_a_sorted_folder_with_defaults_and_a_report(table, command):
    Path("rows").mkdir()
    for number, part in enumerate(table.drop("remark", "code").iter_slices(140)):
        part.write_parquet(f"rows/part.{number}.parquet")
    result = command("fit", "rows", "--report", "page.html", "-o", "out.csv", *SMALL)
    assert "3 clusters of 1,499 rows, and 1 unlabelled" in result.out
    assert "<td>700</td>" in Path("page.html").read_text()
    assert pl.read_csv("out.csv")["id"].to_list() == list(range(N_ROWS))


@pytest.mark.parametrize("gaps", [True, False])
def test_a_matrix(table, command, gaps):
    np.save("data.npy", (table if gaps else table.drop_nulls()).select("x", "y").to_numpy())
    result = command("fit", "data.npy", "-k", 3, "-o", "out.npy", "--json", *SMALL).json
    labels = np.load("out.npy")
    assert np.bincount(labels[labels >= 0]).tolist() == result["sizes"] == [700, 499 + gaps, 299]


def test_weights(table, command):
    table.with_columns(w=(pl.col("id") >= 700).cast(int)).write_csv("data.csv")
    result = command("fit", "data.csv", "--columns", "x,y", "--weights", "w", "-k", 2, "--json", *SMALL).json
    assert np.round(result["centers"]).tolist() == [[30, 10], [60, 70]]


@pytest.mark.parametrize("options", [["--method", "bisecting"], ["--method", "canopy"], ["--text", "remark"]])
def test_what_needs_memory_names_the_alternative(table, command, options):
    table.write_csv("data.csv")
    assert "Raise --memory-limit, or use --method kmeans" in command("fit", "data.csv", *options, *SMALL).err


def test_a_checkpoint(penguins, command):
    first, again = (command("fit", penguins, "-k", 3, "--checkpoint", "state", "--model", "m", "--json") for _ in "12")
    assert first.json == again.json
    assert load("m").estimator.checkpoint is None
    assert "other n_clusters" in command("fit", penguins, "-k", 4, "--checkpoint", "state").err
    assert "is an input" in command("fit", penguins, "--checkpoint", penguins).err


def test_unusable_options_get_one_line(penguins, command):
    for options, message in [
        (["--memory-limit", "lots"], "give a size"),
        (["--device", "tpu"], "is unknown"),
        (["--device", "cuda", "--method", "bisecting"], "--device does not apply"),
        (["--scheduler", "unused", "--method", "bisecting"], "--scheduler is for"),
    ]:
        result = command("fit", penguins, "-k", 3, *options)
        assert (result.status > 0, message in result.err, result.err.count("\n")) == (True, True, 1)


def test_a_scheduler_that_loses_a_worker(table, command, monkeypatch):
    distributed = pytest.importorskip("distributed")
    table.write_csv("data.csv")
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        victims = [cluster.workers[0].pid]
        monkeypatch.setattr(Monitor, "advance", lambda *_: victims and os.kill(victims.pop(), signal.SIGKILL))
        options = "--columns", "x,y", "-k", 3, "--json", "--scheduler", cluster.scheduler_address
        assert command("fit", "data.csv", *options, *SMALL).json["sizes"] == SIZES
        assert not victims
