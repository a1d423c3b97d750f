import os
import signal

import numpy as np
import pandas as pd
import pytest
from large.contract import Contract, blobs, squares, uneven_weights
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from kmeanspp import BisectingKMeans, Canopy, CanopyKMeans, JaccardKMeans, KMeans, MiniBatchKMeans, kmeans_parallel
from kmeanspp.datasets.source import Part
from kmeanspp.monitor import Monitor

distributed = pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")


def unevenly(X):
    """Empty chunks, a single row, and columns split too."""
    return da.from_array(X, ((0, 1, 400, 0, len(X) - 401, 0), (4, X.shape[1] - 4)))


class TestDask(Contract):
    @pytest.fixture
    def place(self):
        return lambda X: (unevenly(X), {})


@pytest.fixture
def X():
    return blobs(spread=3)


@pytest.mark.parametrize("init", ["auto", "random"])
def test_chunks_change_nothing(X, init):
    options, weights = {"init": init, "n_init": 1, "max_iter": 2, "random_state": 0}, uneven_weights(len(X))
    expected = KMeans(6, **options).fit(da.from_array(X, -1), sample_weight=weights)
    # So many chunks need a tree to merge, and so low a limit leaves the blocks no memory between passes.
    model = KMeans(6, memory_limit=1, **options).fit(da.from_array(X, 160), sample_weight=da.from_array(weights, 700))
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-12)


def test_a_filtered_frame_with_weights(X):
    table = pd.DataFrame(X, columns=list("abcdefghi")).assign(count=np.arange(len(X)), w=uneven_weights(len(X)))
    table["count"] = table["count"].astype("Int64")
    frame = dd.from_pandas(table, npartitions=4)
    frame, table = frame[frame["count"] > 500], table[table["count"] > 500]
    rows = table.drop(columns="w").to_numpy(float)
    options = {"init": rows[::250], "max_iter": 3}
    model = KMeans(4, **options).fit(frame.drop(columns="w"), sample_weight=frame["w"])
    expected = KMeans(4, **options).fit(rows, sample_weight=table["w"])
    assert model.feature_names_in_.tolist() == [*"abcdefghi", "count"]
    assert_allclose(model.cluster_centers_, expected.cluster_centers_)
    assert KMeans(4, **options).fit(frame.drop(columns="w")).labels_.shape == (len(rows),)
    assert_array_equal(model.predict(frame.drop(columns="w")).compute(), expected.labels_)
    with pytest.raises(ValueError, match=r"not numbers.*name"):
        KMeans(4).fit(frame.assign(name="a"))


def test_sparse_chunks(X):
    X[X < 1] = 0
    model = KMeans(4, max_iter=3, random_state=0).fit(da.from_array(X, (600, -1)).map_blocks(sparse.csr_array))
    assert_array_equal(model.labels_, squares(X, model.cluster_centers_).argmin(axis=1))


def test_outputs_are_lazy(X):
    seen = []
    rows = da.from_array(X, (500, -1)).map_blocks(lambda chunk: seen.append(1) or chunk, meta=X[:0])
    model = KMeans(3, init=X[:3], max_iter=2).fit(rows)
    outputs = model.labels_, model.predict(rows), model.transform(rows)
    assert len(seen) == 3
    assert all(isinstance(output, da.Array) for output in outputs)
    assert [output.shape for output in outputs] == [(1500,), (1500,), (1500, 3)]


def test_parallel_seeds_are_those_of_the_array(X):
    assert_allclose(kmeans_parallel(unevenly(X), 8, random_state=0), kmeans_parallel(X, 8, random_state=0))


@pytest.mark.parametrize("model", [BisectingKMeans(2), Canopy(), CanopyKMeans(), JaccardKMeans(2)], ids=repr)
def test_other_estimators_name_the_alternative(X, model):
    with pytest.raises(ValueError, match="KMeans or MiniBatchKMeans"):
        model.fit(da.from_array(X > 0))


def test_on_worker_processes_a_killed_one_changes_nothing(X, monkeypatch):
    rows = da.from_array(X, (300, -1))
    expected = KMeans(6, max_iter=6, random_state=0).fit(rows)
    addresses = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **addresses) as cluster,
        distributed.Client(cluster) as client,
    ):
        processes, killed = client.run(os.getpid), []

        def advance(self, stage, done, total):
            if (stage, done) == ("Lloyd", 2) and not killed:
                holdings = client.has_what()
                killed.append(max(holdings, key=lambda worker: len(holdings[worker])))
                os.kill(processes[killed[0]], signal.SIGKILL)

        monkeypatch.setattr(Monitor, "advance", advance)
        monkeypatch.setattr(Part, "__init__", lambda *_: pytest.fail("Rows reached the client."))
        model = KMeans(6, max_iter=6, random_state=0).fit(rows)
        assert killed
        assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-12)
        assert_array_equal(model.labels_, squares(X, model.cluster_centers_).argmin(axis=1))
        assert MiniBatchKMeans(6, max_iter=2, random_state=0).fit(rows).inertia_ < 1.1 * model.inertia_
