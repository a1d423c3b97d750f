"""What needs neither a GPU nor the extra."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from kmeanspp import KMeans, MiniBatchKMeans

X = np.arange(12.0).reshape(6, 2)
CALLS = {
    "fit": lambda rows, device: KMeans(2, device=device).fit(rows),
    "predict": lambda rows, device: KMeans(2).fit(X).set_params(device=device).predict(rows),
    "mini-batches": lambda rows, device: MiniBatchKMeans(2, device=device).fit(rows),
    "partial_fit": lambda rows, device: MiniBatchKMeans(2, device=device).partial_fit(rows),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_nothing_falls_back_silently(call, monkeypatch):
    with pytest.raises(ValueError, match="dense rows only"):
        call(sparse.csr_array(X), "cuda")
    with pytest.raises(ValueError, match="'gpu' is unknown"):
        call(X, "gpu")
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(RuntimeError, match=r"kmeanspp\[gpu\]"):
        call(X, "cuda")
    without_gpu = SimpleNamespace(Tensor=type("Tensor", (), {}), cuda=SimpleNamespace(is_available=lambda: False))
    monkeypatch.setitem(sys.modules, "triton", SimpleNamespace())
    monkeypatch.setitem(sys.modules, "torch", without_gpu)
    with pytest.raises(RuntimeError, match="finds none"):
        call(X, "cuda")


def test_an_ordinary_fit_imports_no_extra():
    script = """if True:
        import sys, kmeanspp
        kmeanspp.KMeans(2).fit([[0], [1], [9]]).predict([[3]])
        print(*sorted({"torch", "triton", "dask", "kmeanspp.estimators.large"} & set(sys.modules)))
    """
    assert not subprocess.check_output([sys.executable, "-c", script]).strip()
