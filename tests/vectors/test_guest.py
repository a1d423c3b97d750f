"""One result for any thread count, and safety inside other people's programs."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
import reference
from scipy import sparse
from threadpoolctl import threadpool_info

import kmeanspp
from kmeanspp import BisectingKMeans, CanopyKMeans, KMeans, MiniBatchKMeans, threads


def run(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def fitted_centers(seed=0):
    return KMeans(9, random_state=seed, n_jobs=2).fit(reference.blobs(30_000, 3, 20, spread=8)[0]).cluster_centers_


@pytest.mark.parametrize(
    "model",
    [KMeans(20), KMeans(20, init="k-means||", metric="cosine"), MiniBatchKMeans(20), BisectingKMeans(20)],
    ids=repr,
)
@pytest.mark.parametrize(("columns", "container"), [(3, np.asarray), (70, np.asarray), (20, sparse.csr_array)])
def test_the_same_bits_for_any_thread_count(model, columns, container):
    X = container(reference.blobs(20_000, columns, 30, spread=25)[0])
    weights = np.random.default_rng(0).random(20_000)
    results = set()
    for n_jobs in 1, 2, 7:
        model.set_params(n_jobs=n_jobs, random_state=0).fit(X, sample_weight=weights)
        results.add((model.cluster_centers_.tobytes(), model.labels_.tobytes(), model.inertia_))
    assert len(results) == 1


def test_canopies_are_the_same_for_any_thread_count():
    X, _ = reference.blobs(6000, 3, 5)
    first, second = (CanopyKMeans(random_state=0, n_jobs=n_jobs).fit(X) for n_jobs in (1, 5))
    assert first.cluster_centers_.tobytes() == second.cluster_centers_.tobytes()


def test_from_several_threads_and_inside_joblib():
    expected = [fitted_centers(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(fitted_centers, range(4))), expected)
    X = reference.blobs(30_000, 3, 20, spread=8)[0]
    models = joblib.Parallel(2)(joblib.delayed(KMeans(9, random_state=seed).fit)(X) for seed in range(2))
    np.testing.assert_array_equal([model.cluster_centers_ for model in models], expected[:2])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_fork():
    code = """
import os, signal, numpy as np
from kmeanspp import KMeans
X = np.random.default_rng(0).random((50_000, 3))
fit = lambda: KMeans(9, random_state=0, n_jobs=2).fit(X).inertia_
expected = fit()
if (child := os.fork()) == 0:
    signal.alarm(60)
    os._exit(fit() != expected)
print(os.waitpid(child, 0)[1])
"""
    assert run(code) == "0"


def test_no_global_setting_changes():
    def settings():
        return dict(os.environ), np.geterr(), threadpool_info(), signal.getsignal(signal.SIGINT)

    before = settings()
    fitted_centers()
    assert settings() == before


def test_an_interrupt_abandons_the_waiting_tasks():
    started, interrupted = [], threading.Event()

    def task(start, stop):
        started.append(start)
        if threading.current_thread() is threading.main_thread():
            interrupted.set()
            raise KeyboardInterrupt
        interrupted.wait()
        threading.Event().wait(0.05)

    with pytest.raises(KeyboardInterrupt):
        threads.over_ranges(task, 1000, work=1e11, threads=2)
    assert len(started) < 10


def test_long_work_is_cut_into_short_tasks_even_on_one_thread():
    spans = threads.over_ranges(lambda start, stop: (start, stop), 1000, work=1e5, threads=1, step=8, most_work=5e9)
    assert max(stop - start for start, stop in spans) <= 24
    assert [start for start, _ in spans] == [0, *[stop for _, stop in spans[:-1]]]


@pytest.mark.parametrize(("variable", "n_jobs", "expected"), [("1", None, 1), ("1,4", None, 1), ("1", 3, 3)])
def test_thread_count(monkeypatch, variable, n_jobs, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert threads.thread_count(n_jobs) == expected


def test_a_generic_processor_with_nowhere_to_cache(tmp_path):
    """No folder can be made below a file, not even by root."""
    package = shutil.copytree(
        Path(kmeanspp.__file__).parent, tmp_path / "kmeanspp", ignore=shutil.ignore_patterns("__pycache__")
    )
    (blocked := package / "kernels" / "__pycache__").touch()
    code = """
import numpy as np
from kmeanspp import KMeans
X = np.random.default_rng(0).normal(size=(999, 19))
model = KMeans(40)
model.cluster_centers_ = X[:40]
print((model.predict(X) == ((X[:, None] - X[:40]) ** 2).sum(-1).argmin(1)).all())
"""
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked / "below"))
    assert run(code, PYTHONPATH=str(tmp_path), NUMBA_CPU_NAME="generic", **folders) == "True"


def test_a_change_to_any_kernel_source_makes_the_cache_stale(tmp_path):
    package = shutil.copytree(
        Path(kmeanspp.__file__).parent, tmp_path / "kmeanspp", ignore=shutil.ignore_patterns("__pycache__")
    )
    code = """
import numpy as np
from kmeanspp.kernels.centers import squared_lengths
out = np.zeros(1)
squared_lengths(np.ones((1, 8)), out, 0, 1)
print(out[0])
"""
    environment = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert run(code, **environment) == "8.0"
    helper = package / "kernels" / "rows.py"
    helper.write_text(helper.read_text().replace("sums + lanes * lanes", "sums - lanes * lanes"))
    assert run(code, **environment) == "-8.0"


def test_a_cache_from_other_sources_or_cut_short_is_ignored(tmp_path):
    package = shutil.copytree(
        Path(kmeanspp.__file__).parent, tmp_path / "kmeanspp", ignore=shutil.ignore_patterns("__pycache__")
    )
    code = """
import numpy as np
from kmeanspp.kernels import rows
out = np.zeros((1, 2))
rows.copy_rows(rows.DenseRows(np.ones((1, 2)), np.zeros(0), np.zeros(0, int)), np.zeros(1, int), out)
print(out.sum())
"""
    environment = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert run(code, **environment) == "2.0"
    source, code = package / "kernels" / "rows.py", code.replace("DenseRows", "Renamed")
    source.write_text(source.read_text().replace("DenseRows", "Renamed"))
    assert run(code, **environment) == "2.0"
    for pattern, length in ("*.nbc", 50), ("*.nbi", 0):
        for path in (tmp_path / "cache").rglob(pattern):
            path.write_bytes(path.read_bytes()[:length])
        assert run(code, **environment) == "2.0"


def test_a_fit_on_a_sample_leaves_nothing_to_compile_for_the_whole():
    script = """if True:
        import sys, numpy as np
        from kmeanspp import KMeans
        def loaded():
            kernels = [vars(module) for name, module in sys.modules.items() if name.startswith("kmeanspp.kernels.")]
            return {(name, len(getattr(value, "signatures", ()))) for names in kernels for name, value in names.items()}
        X = np.random.default_rng(0).random((20_000, 64))
        KMeans(2, random_state=0).fit(X[:50])
        before = loaded()
        KMeans(40, max_iter=2, random_state=0).fit(X)
        print(loaded() - before)
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
