"""These tests run on a GPU, or through Triton's interpreter with TRITON_INTERPRET=1. `.ci/gpu` sets that up."""

import os
from dataclasses import replace
from importlib.util import find_spec

import pytest

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
ON_HARDWARE = os.environ.get("KMEANSPP_TEST_GPU") == "1" and not INTERPRETED

collect_ignore = [] if ON_HARDWARE else ["test_at_scale.py"]
if not (INTERPRETED or ON_HARDWARE) or not (find_spec("torch") and find_spec("triton")):
    collect_ignore += ["test_blocks.py", "test_kernels.py"]


@pytest.fixture
def device(monkeypatch):
    """Under the interpreter, the CPU's tensors stand in for the GPU's."""
    import torch

    from kmeanspp.estimators import gpu

    if not INTERPRETED:
        yield torch.device("cuda")
        return
    monkeypatch.setattr(gpu, "find_device", lambda name, X: torch.device("cpu"))
    monkeypatch.setattr(gpu, "_free_bytes", lambda device: 1 << 30)
    hasten_interpreter(monkeypatch)
    keep_off_the_host(monkeypatch, torch)
    with torch.device("meta"):  # A tensor made without naming its device then fails, as it would beside a GPU's.
        yield torch.device("cpu")


def keep_off_the_host(monkeypatch, torch):
    """As on a GPU, NumPy can read a tensor only through a copy from `cpu`."""
    numpy = torch.Tensor.numpy

    def cpu(tensor):
        copy = tensor.clone()
        copy.on_host = True
        return copy

    def read(tensor):
        assert getattr(tensor, "on_host", False), "NumPy was given a tensor that is on the device"
        return numpy(tensor)

    monkeypatch.setattr(torch.Tensor, "cpu", cpu)
    monkeypatch.setattr(torch.Tensor, "numpy", read)


def hasten_interpreter(monkeypatch):
    """Most of its time goes on patching `triton.language` again at each nested call, and on unused overflow checks."""
    from triton.runtime import interpreter

    builder = interpreter.interpreter_builder
    monkeypatch.setattr(builder, "options", replace(builder.options, sanitize_overflow=False))
    patch, run, patched = interpreter._patch_lang, interpreter.GridExecutor.__call__, {}

    def patch_once(function):
        if function.__module__ not in patched:
            patched[function.__module__] = patch(function)
        return patched[function.__module__]

    monkeypatch.setattr(interpreter, "_patch_lang", patch_once)
    monkeypatch.setattr(interpreter.GridExecutor, "__call__", lambda *args, **kw: patched.clear() or run(*args, **kw))


@pytest.fixture
def few_programs(device, monkeypatch):
    """The interpreter's time goes by the number of programs, so whole fits get tall tiles and a small summary.

    The tests of the kernels keep the real tiles.
    """
    from kmeanspp.datasets import partitioned
    from kmeanspp.gpu_kernels import codes, exact, scoring

    if INTERPRETED:
        for module, name in (scoring, "_tile"), (exact, "tile_for"), (codes, "tile_for"):
            tile = getattr(module, name)
            monkeypatch.setattr(module, name, lambda *shape, tile=tile: {**tile(*shape), "ROWS": 512})
        monkeypatch.setattr(partitioned, "_LEAST_LOADABLE_BYTES", 5000)
