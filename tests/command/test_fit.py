import datetime
import gzip
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import fastexcel
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

import kmeanspp
from kmeanspp.files import writing
from kmeanspp.files.messages import Notes
from kmeanspp.files.reading import read_tables
from kmeanspp.files.table import ReadOptions

MEASURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
GROUPS = np.repeat([0, 1, 2], [50, 40, 30])


@pytest.fixture
def blobs():
    """Three plain groups, in columns of very different units."""
    points = np.array([[0, 0], [9, 0], [0, 9]])[GROUPS] + np.random.default_rng(0).normal(size=(120, 2)) / 2
    pd.DataFrame({"id": [f"r{at}" for at in range(120)], "x": points[:, 0], "y": 1000 * points[:, 1]}).to_csv(
        "blobs.csv", index=False
    )
    return "blobs.csv"


def test_a_file_alone_is_enough(command, blobs):
    result = command("fit", blobs)
    assert result.status == 0
    assert "3 clusters of 120 rows" in result.out
    assert "High x, low y" in result.out
    for told in ("Used 2 columns: x, y", "Left out id (id). (change with --columns)", "Chose k = 3", "-o ", "--report"):
        assert told in result.err


def test_penguins_agree_with_their_species_and_with_a_plain_computation(command, penguins):
    result = command("fit", penguins, "-k", 3, "--json", "-o", "out.csv").json
    rows = pd.read_csv("out.csv").dropna(subset="cluster")
    scaled = (rows[MEASURES] - rows[MEASURES].mean()) / rows[MEASURES].std(ddof=0)
    distances = np.linalg.norm(scaled - scaled.groupby(rows["cluster"]).transform("mean"), axis=1)
    assert (result["n_clusters"], result["rows"], result["columns"]) == (3, 344, MEASURES)
    assert result["sizes"] == rows.groupby("cluster").size().tolist()
    assert adjusted_rand_score(rows["species"], rows["cluster"]) >= 0.78
    np.testing.assert_allclose(result["centers"], rows.groupby("cluster")[MEASURES].mean())
    np.testing.assert_allclose(rows["distance"], distances)
    assert result["inertia"] == pytest.approx((distances**2).sum())


def test_a_rerun_agrees(command, penguins):
    assert command("fit", penguins, "-k", 7, "--json").out == command("fit", penguins, "-k", 7, "--json").out


@pytest.mark.parametrize(
    "options",
    [
        "-k 3 --init parallel",
        "-k 3 --init random --n-init 20 --max-iter 50 --tol 0 --seed 5 --jobs 1",
        "-k 3 --init k-means++ --local-trials 5 --no-refine",
        "-k 3 --metric cosine --scale standard",
        "-k 3 --method minibatch --batch-size 32",
        "-k 3 --method bisecting --split size",
        "--method bisecting --max-inertia 20",
        "--method canopy",
        "--method canopy --canopy-only --t1 1.5 --t2 1 --min-size 2 --canopy-columns x,y",
    ],
)
def test_every_method_finds_plain_groups_and_its_model_repeats_them(command, blobs, rows_of, options):
    result = command("fit", blobs, *options.split(), "-o", "out.csv", "--model", "model", "--json").json
    assert result["n_clusters"] == 3
    assert adjusted_rand_score(GROUPS, [row["cluster"] for row in rows_of("out.csv")]) == 1
    assert command("predict", "model", blobs).out == Path("out.csv").read_text()


AS_WRITTEN = (
    'code,account,remark,x\n007,123456789012345678,=1+1,1.50\n008,123456789012345679,"a, ""b""\nc",2.50\n'
    "009,123456789012345680,http://example.invalid,NA\n010,123456789012345681,{=SUM(A1)},9.00\n"
)


@pytest.mark.parametrize("name", ["o.csv", "o.CSV.gz", "o.tsv", "o.xlsx", "o.parquet", "o.json", "o.jsonl"])
def test_the_output_holds_each_row_as_written(command, save, name):
    assert command("fit", save(AS_WRITTEN), "-k", 2, "--columns", "x", "-o", name).status == 0
    readers = {
        ".xlsx": lambda: fastexcel.read_excel(name).load_sheet(0).to_polars(),
        ".parquet": lambda: pl.read_parquet(name),
        ".json": lambda: pl.read_json(name),
        ".jsonl": lambda: pl.read_ndjson(name),
        ".gz": lambda: pl.read_csv(gzip.decompress(Path(name).read_bytes()), infer_schema=False),
        ".tsv": lambda: pl.read_csv(name, separator="\t", infer_schema=False),
        ".csv": lambda: pl.read_csv(name, infer_schema=False),
    }
    written = readers[Path(name).suffix]()
    assert written[:, :3].equals(pl.read_csv(AS_WRITTEN.encode(), infer_schema=False)[:, :3])
    assert written["x"].to_list() == (["1.50", "2.50", "NA", "9.00"] if "sv" in name.lower() else [1.5, 2.5, None, 9])
    assert written["cluster"].cast(pl.Int64).to_list() == [0, 0, None, 1]


def test_measures_are_numbers_in_a_sheet(command, penguins):
    command("fit", penguins, "-k", 3, "-o", "out.xlsx")
    sheet = fastexcel.read_excel("out.xlsx").load_sheet(0, n_rows=3).to_polars()
    assert sheet.select(*MEASURES, "year").row(0) == (39.1, 18.7, 181, 3750, 2007)


@pytest.mark.parametrize("name", ["o.csv", "o.xlsx", "o.json"])
def test_every_type_in_a_parquet_file_can_be_written(command, name):
    moment = datetime.datetime(2024, 1, 2, tzinfo=datetime.UTC)
    others = {
        "bytes": b"\xff",
        "image": {"pages": [b"\xfe"]},
        "at": moment,
        "took": moment - moment,
        "day": moment.date(),
    }
    pl.DataFrame([{"x": 0.5, **others}, {"x": 1.5, **others}]).write_parquet("in.parquet")
    assert command("fit", "in.parquet", "-k", 2, "-o", name, "--json").json["columns"] == ["x"]
    written = read_tables([name], ReadOptions(), Notes()).cells
    assert written["bytes"].to_list() == ["ff", "ff"]
    assert "fe" in str(written.row(0)[2])


def test_the_inputs_own_cluster_and_distance_are_kept(command, save, rows_of):
    command("fit", save("distance,x,cluster\n1.5,2.5,a\n7.5,9.5,b\n"), "-k", 2, "-o", "out.csv")
    assert list(rows_of("out.csv")[0]) == ["distance", "x", "cluster", "cluster_2", "distance_2"]


def test_an_earlier_result_is_not_clustered_again(command, blobs):
    command("fit", blobs, "-k", 3, "-o", "out.csv")
    assert command("fit", "out.csv", "-k", 3, "--json").json["columns"] == ["x", "y"]


def test_a_matrix_is_used_as_it_is(command):
    matrix = np.random.default_rng(0).integers(3, size=(50, 4)).astype(np.float32) * [1, 10, 0, 1000]
    np.save("data.npy", matrix)
    result = command("fit", "data.npy", "-k", 4, "--json", "-o", "labels.npy").json
    gaps = matrix - np.array(result["centers"])[np.load("labels.npy")]
    assert result["inertia"] == pytest.approx((gaps**2).sum())


def test_a_column_of_embeddings(command, rows_of):
    vectors = np.eye(3)[GROUPS] + np.random.default_rng(0).normal(size=(120, 3)) / 20
    pl.DataFrame({"text": ["some words to pass over"] * 120, "embedding": vectors.tolist()}).write_parquet("in.parquet")
    assert command("fit", "in.parquet", "-k", 3, "-o", "out.csv", "--json").json["sizes"] == [50, 40, 30]
    assert json.loads(rows_of("out.csv")[0]["embedding"]) == vectors[0].tolist()


def test_places_stay_together_across_the_date_line(command, save, rows_of):
    places = save("name,Longitude,Latitude\na,179.5,0\nb,-179.5,0\nc,178.5,0\nd,-178.5,0\ne,10.5,50.5\nf,10.5,51.5\n")
    result = command("fit", places, "-k", 2, "--json", "-o", "out.csv").json
    assert result["sizes"] == [4, 2]
    np.testing.assert_allclose(np.abs(result["centers"]), [[0, 180], [51, 10.5]], atol=1e-9)
    assert float(rows_of("out.csv")[0]["distance"]) == pytest.approx(55.6, abs=0.05)  # half a degree of the equator


def test_weights_act_as_repeats(command, save):
    weighted = command("fit", save("x,n\n0.5,3\n1.5,1\n9.5,2\n500,0\n"), "-k", 2, "--weights", "n", "--json").json
    repeated = command("fit", save("x\n0.5\n0.5\n0.5\n1.5\n9.5\n9.5\n"), "-k", 2, "--json").json
    np.testing.assert_allclose(weighted["centers"], repeated["centers"])
    assert weighted["inertia"] == pytest.approx(repeated["inertia"])


def test_seeds_name_the_starting_rows(command, save, blobs):
    assert command("fit", blobs, "--seeds", save("r119,\r\nr0,\r\nr60", "ids"), "--json").json["sizes"] == [30, 50, 40]


def test_standard_input_to_standard_output(command, blobs, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(Path(blobs).read_bytes()))))
    assert pd.read_csv(io.StringIO(command("fit", "-", "-k", 3, "-o", "-").out))["cluster"].tolist() == GROUPS.tolist()


def test_predict_matches_columns_by_name_and_uses_what_was_learnt(command, save, penguins, rows_of):
    command("fit", penguins, "-k", 3, "-o", "out.csv", "--model", "model")
    expected = pd.read_csv("out.csv")["cluster"].fillna(-1)
    frame = pd.read_csv(penguins)
    frame[200:][MEASURES[::-1]].rename(columns=str.upper).to_csv(
        "new.csv", sep=";", decimal=",", index=False, na_rep="?"
    )
    assert command("predict", "model", "new.csv", "-o", "new.npy").status == 0
    assert np.load("new.npy").tolist() == expected[200:].tolist()
    model = kmeanspp.load("model")
    for rows in (frame, pl.read_csv(penguins), frame[MEASURES].to_numpy()):
        assert model.predict(rows).tolist() == expected.tolist()
    lacking = command("predict", "model", save("bill_length_mm,x\n1,2\n"))
    assert "lacks bill_depth_mm" in lacking.err


def test_predict_reads_the_training_file_as_the_fit_did(command, save):
    data = save("10;20\n1.234;5\n7;6\n2.345;9\n")
    command("fit", data, "-k", 2, "--header", "--decimal", ",", "-o", "out.csv", "--model", "model")
    assert command("predict", "model", data).out == Path("out.csv").read_text()


def test_predict_takes_an_estimator_saved_from_python(command, save, blobs):
    frame = pd.read_csv(blobs)[["y", "x"]]
    estimator = kmeanspp.KMeans(3, random_state=0).fit(frame)
    estimator.save("model")
    command("predict", "model", blobs, "-o", "labels.npy")
    assert np.load("labels.npy").tolist() == estimator.labels_.tolist()
    assert "row 3, column y has no number" in command("predict", "model", save("x,y\n1,2\n3,\n")).err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("fit missing.csv", "missing.csv: No such file"),
        ("fit .", "no Parquet files"),
        ("fit", "Missing argument"),
        ("fit blobs.csv --colums x", "--columns"),
        ("fit blobs.csv -k 0", "from 1 to 100,000"),
        ("fit blobs.csv -k 100001", "from 1 to 100,000"),
        ("fit blobs.csv -k 121", "120 usable rows"),
        ("fit blobs.csv --columns z", 'no column "z"'),
        ("fit blobs.csv --encoding klingon", "klingon is unknown"),
        ("fit blobs.csv -k 2 --t1 3", "--t1 does not apply to --method kmeans"),
        ("fit blobs.csv -k 2 --method canopy", "-k does not apply"),
        ("fit blobs.csv --method canopy --t1 1 --t2 2", "t2"),
        ("fit blobs.csv --method jaccard", "--method kmeans"),
        ("fit blobs.csv --seeds blobs.csv", "which is no id"),
        ("fit blobs.csv -o out.doc", "names no format"),
        ("fit blobs.csv -o nowhere/out.csv", "folder nowhere does not exist"),
        ("fit blobs.csv -o ./blobs.csv", "is an input"),
        ("fit blobs.csv --model link.csv", "is an input"),
        ("fit blobs.csv -o out.csv --model out.csv", "two outputs"),
        ("predict blobs.csv blobs.csv", "not a kmeanspp model"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(command, blobs, arguments, words):
    os.link(blobs, "link.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = command(*arguments.split())
    assert result.status != 0
    assert (result.out, result.err.count("\n")) == ("", 1)
    assert words in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_failed_write_leaves_the_old_file(command, save, blobs, monkeypatch):
    def fill_the_disk(cells, stream):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setitem(writing._WRITERS, ".csv", fill_the_disk)
    result = command("fit", blobs, "-k", 2, "-o", save("old", "out.csv"))
    assert result.status == 1
    assert "out.csv: No space left" in result.err
    assert Path("out.csv").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["blobs.csv", "out.csv"]


def test_users_text_is_not_obeyed_by_the_terminal(command, save):
    rows = "".join(f"{at}.5,{at % 7}.5\n" for at in range(99))
    result = command("fit", save(f"[red]x[/b]:smile:,y\x1b]0;title\x07\n{rows}"), "-k", 2, "--encoding", "utf-8")
    assert "[red]x[/b]:smile:" in result.out
    assert not {"\x1b", "\x07"} & set(result.out + result.err)


def imported_by(*arguments):
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "kmeanspp", *arguments], capture_output=True, text=True, check=True
    )
    return {line.split("|")[-1].strip() for line in process.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    modules = imported_by("fit", "--help")
    assert "typer" in modules
    assert not {"numpy", "polars", "sklearn", "numba"} & modules


def test_a_plain_fit_imports_only_what_it_uses(blobs):
    modules = imported_by("fit", blobs, "-o", "out.csv")
    assert "polars" in modules
    assert not {"matplotlib", "pandas", "scipy.stats", "fastexcel"} & modules
