import signal
import subprocess
import sys

import numpy as np
import pytest
from large.contract import blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from kmeanspp import KMeans
from kmeanspp.algorithms import checkpoint
from kmeanspp.monitor import Monitor

X = blobs(900, spread=4)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.checkpoint"


def fit_in_spurts(monkeypatch, steps, **parameters):
    """Interrupt a fit after `steps` reports of progress, and then after one more each time, until it ends."""
    monkeypatch.setattr(checkpoint, "_WORK_PER_SAVE", 0)
    for interruptions in range(200):
        left = iter(range(steps + interruptions))

        def advance(self, stage, done, total, left=left):
            if next(left, None) is None:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(Monitor, "advance", advance)
            try:
                return KMeans(**parameters).fit(X), interruptions
            except KeyboardInterrupt:
                continue
    raise AssertionError("The fit makes no progress.")


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"memory_limit": "20kB"},
        {"init": "random", "n_init": 3, "tol": 0.01},
        {"init": X[:8], "max_iter": 5},
        {"metric": "cosine", "refine": False},
    ],
    ids=lambda parameters: ",".join(parameters),
)
def test_an_interrupted_fit_ends_as_a_whole_one(monkeypatch, path, parameters):
    expected = KMeans(random_state=0, **parameters).fit(X)
    model, interruptions = fit_in_spurts(monkeypatch, 2, random_state=0, checkpoint=path, **parameters)
    assert interruptions
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-12)
    assert_array_equal(model.labels_, expected.labels_)
    assert model.n_iter_ == expected.n_iter_


def test_a_killed_process_resumes_where_it_was(path, tmp_path, capsys):
    np.save(tmp_path / "rows.npy", X)
    script = """if True:
        import os, signal, sys, kmeanspp.algorithms.checkpoint, kmeanspp.monitor
        kmeanspp.algorithms.checkpoint._WORK_PER_SAVE = 0
        def advance(self, stage, done, total):
            if (stage, done) == ("Lloyd", 4) and self is not kmeanspp.monitor.QUIET:
                os.kill(os.getpid(), signal.SIGKILL)
        kmeanspp.monitor.Monitor.advance = advance
        kmeanspp.KMeans(random_state=0, memory_limit="20kB", checkpoint=sys.argv[2]).fit(sys.argv[1])
    """
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "rows.npy", path]).returncode == -signal.SIGKILL
    model = KMeans(random_state=0, memory_limit="50kB", checkpoint=path, verbose=1).fit(tmp_path / "rows.npy")
    assert "at iteration 3" in capsys.readouterr().out
    assert_allclose(model.cluster_centers_, KMeans(random_state=0, memory_limit="20kB").fit(X).cluster_centers_)


@pytest.mark.parametrize("parameters", [{}, {"n_clusters": "auto", "random_state": 0}])
def test_a_finished_fit_is_repeated(path, parameters):
    first, second = (KMeans(checkpoint=path, **parameters).fit(X) for _ in range(2))
    assert_array_equal(first.cluster_centers_, second.cluster_centers_)


@pytest.mark.parametrize(
    "change", [{"n_clusters": 4}, {"random_state": 1}, {"tol": 0}, {"init": X[:3]}, {"max_iter": 3}], ids=str
)
def test_other_parameters_are_refused(path, change):
    model = KMeans(3, random_state=0, checkpoint=path).fit(X)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"other {next(iter(change))}"):
        model.set_params(**change).fit(X)
    assert path.read_bytes() == before


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_other_data_is_refused(path, form):
    model = KMeans(3, random_state=0, checkpoint=path).fit(form(X))
    for rows, weights in (X[::-1], None), (X[:, ::-1], None), (X * [-1, -1, *[1] * 7], None), (X, np.arange(1, 901)):
        with pytest.raises(ValueError, match="other data"):
            model.fit(form(rows.copy()), sample_weight=weights)


def test_another_file_is_left_alone(path):
    path.write_text("notes")
    with pytest.raises(ValueError, match="not a kmeanspp checkpoint"):
        KMeans(3, checkpoint=path).fit(X)
    assert path.read_text() == "notes"
