import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from large.contract import Contract, blobs, squares
from numpy.testing import assert_allclose, assert_array_equal

from kmeanspp import BisectingKMeans, KMeans, MiniBatchKMeans, kmeans_parallel, kmeans_plusplus
from kmeanspp.datasets import streamed
from kmeanspp.datasets.scratch import Allowance
from kmeanspp.sizes import parse_size

SMALL = {"memory_limit": "20kB"}


class TestMemory(Contract):
    @pytest.fixture
    def place(self):
        return lambda X: (X, {})


class TestNpy(Contract):
    @pytest.fixture
    def place(self, tmp_path):
        paths = (tmp_path / f"{number}.npy" for number in itertools.count())

        def place(X):
            np.save(path := next(paths), X)
            return path, SMALL

        return place


@pytest.fixture
def X():
    return blobs(spread=3)


@pytest.fixture
def path(X, tmp_path):
    np.save(tmp_path / "rows.npy", X)
    return tmp_path / "rows.npy"


def test_a_map_that_fits_gives_exactly_the_result_of_the_array(X, path):
    expected = KMeans(9, random_state=0).fit(X)
    for rows in path, str(path), np.load(path, mmap_mode="r"):
        model = KMeans(9, random_state=0, memory_limit=X.nbytes).fit(rows)
        assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
        assert model.inertia_ == expected.inertia_


def test_above_the_limit_the_start_is_parallel(X, path):
    options = {"max_iter": 1, "refine": False, "random_state": 0}
    expected = KMeans(9, init="k-means||", **options).fit(X)
    assert_allclose(KMeans(9, **options, **SMALL).fit(path).cluster_centers_, expected.cluster_centers_)
    assert_allclose(kmeans_parallel(path, 9, random_state=0, **SMALL), kmeans_parallel(X, 9, random_state=0))


def test_threads_and_room_for_bounds_change_nothing(path, monkeypatch):
    expected = KMeans(9, random_state=0, n_jobs=1, **SMALL).fit(path)
    assert_array_equal(
        KMeans(9, random_state=0, n_jobs=3, **SMALL).fit(path).cluster_centers_, expected.cluster_centers_
    )
    monkeypatch.setattr(streamed, "free_space", lambda: 0)
    assert_allclose(KMeans(9, random_state=0, **SMALL).fit(path).cluster_centers_, expected.cluster_centers_)


def test_k_is_chosen_from_all_of_a_sorted_file(tmp_path):
    np.save(tmp_path / "rows.npy", blobs(count=5, spread=0.3))
    assert KMeans("auto", random_state=0, **SMALL).fit(tmp_path / "rows.npy").n_clusters_ == 5


@pytest.mark.parametrize("form", [np.asfortranarray, lambda X: X.astype(">f8")])
def test_other_layouts(X, path, form):
    expected = KMeans(5, random_state=0, **SMALL).fit(path)
    np.save(path, form(X))
    assert_array_equal(KMeans(5, random_state=0, **SMALL).fit(path).cluster_centers_, expected.cluster_centers_)


def test_changes_to_a_copy_on_write_map_are_kept(X, path):
    mapped = np.load(path, mmap_mode="c")
    mapped += 100
    KMeans(3, random_state=0, **SMALL).fit(mapped)
    assert_array_equal(mapped, X + 100)


@pytest.mark.parametrize("limit", [None, "20kB"])
def test_a_parquet_folder_is_read_in_order_by_name_and_without_its_index(X, tmp_path, limit):
    frame = pd.DataFrame(X, columns=list("abcdefghi"), index=np.arange(len(X)) ** 2)
    for number in range(12):
        piece = frame.iloc[number * 140 : (number + 1) * 140]
        (piece.iloc[:, ::-1] if number == 3 else piece).to_parquet(tmp_path / f"part.{number}.parquet")
    (tmp_path / "_SUCCESS").touch()
    model = KMeans(5, random_state=0, memory_limit=limit).fit(tmp_path)
    assert model.feature_names_in_.tolist() == list("abcdefghi")
    assert_array_equal(model.labels_, squares(X, model.cluster_centers_).argmin(axis=1))
    assert_array_equal(model.predict(tmp_path / "part.1.parquet"), model.labels_[140:280])
    with pytest.raises(ValueError, match="feature names"):
        model.predict(tmp_path / "part.3.parquet")


def test_a_parquet_column_of_vectors(X, tmp_path):
    pl.DataFrame({"vector": X.tolist()}).write_parquet(tmp_path / "rows.parquet")
    model = KMeans(5, random_state=0, **SMALL).fit(tmp_path / "rows.parquet")
    assert_array_equal(model.labels_, squares(X, model.cluster_centers_).argmin(axis=1))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: path.write_text("a,b\n1,2\n"), "neither a .npy nor a Parquet"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "cut short"),
        (lambda path: path.write_bytes(b"PAR1 and no more"), "cannot be read"),
        (lambda path: np.save(path, np.arange(9000.0)), "2D"),
        (lambda path: pl.DataFrame({"x": [1, 2], "name": ["a", "b"]}).write_parquet(path), "not numbers.*name"),
        (lambda path: pl.DataFrame({"x": [1, None, 3]}).write_parquet(path), "NaN"),
        (lambda path: pl.DataFrame({"x": [1]}).clear().write_parquet(path), "no rows"),
    ],
)
def test_an_unusable_file_is_explained(path, write, message):
    write(path)
    with pytest.raises(ValueError, match=message):
        KMeans(2, **SMALL).fit(path)


def test_what_needs_rows_in_memory_names_the_alternative(path):
    for call in BisectingKMeans(2).fit, MiniBatchKMeans(2).partial_fit, lambda X: kmeans_plusplus(X, 2):
        with pytest.raises(ValueError, match="KMeans or MiniBatchKMeans"):
            call(path)


def test_sizes():
    assert [parse_size(size) for size in ("2GB", "1.5 kib", "300", "4M", 1e3)] == [
        2 * 10**9,
        1536,
        300,
        4 * 10**6,
        1000,
    ]
    for size in "lots", "0MB", "1,5GB":
        with pytest.raises(ValueError, match="memory_limit"):
            parse_size(size)


def test_scratch_space_is_reused_only_when_no_view_of_it_is_left():
    slab = np.zeros(1024, np.uint8)
    allowance = Allowance(0, slab)
    view = allowance.zeros((10, 10))[3:]
    view[:] = 1
    assert not np.shares_memory(allowance.zeros(100), slab)
    del view
    again = allowance.zeros(100)
    assert np.shares_memory(again, slab)
    assert not again.any()


@pytest.mark.skipif(not Path("/proc/self/clear_refs").exists(), reason="reads the peak of memory as Linux reports it")
def test_memory_stays_near_the_limit_and_no_file_is_left(tmp_path):
    np.save(tmp_path / "rows.npy", np.tile(blobs(10_000, 32, dtype=np.float32), (100, 1)))
    script = """if True:
        import re, sys, numpy, pathlib, kmeanspp
        def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) * 1024
        model = kmeanspp.KMeans(20, max_iter=3, random_state=0, memory_limit="1MB")
        model.fit(numpy.load(sys.argv[1], mmap_mode="r")[:20_000])
        pathlib.Path("/proc/self/clear_refs").write_text("5")
        before = peak()
        model.set_params(memory_limit="32MB").fit(sys.argv[1])
        print(peak() - before)
    """
    with tempfile.TemporaryDirectory(dir=tmp_path) as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", folder)
        growth = int(subprocess.check_output([sys.executable, "-c", script, tmp_path / "rows.npy"]))
        assert not list(Path(folder).iterdir())
    assert growth < 40e6
