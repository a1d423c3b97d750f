"""The code in the README, the docs, the docstrings and the examples runs."""

import doctest
import re
import runpy
import sys
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest

import kmeanspp

matplotlib.use("agg")
ROOT = Path(__file__).parent.parent
PYTHON = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
# These need a GPU, a scheduler at an address, or the command's output. Their own tests cover them.
NEEDS_MORE = re.compile(r'device="cuda"|Client\(|penguins\.kmeanspp')
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if PYTHON.search(page.read_text("utf-8"))
]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example"])
    monkeypatch.setattr(plt, "show", lambda: None)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page):
    blocks = [block for block in PYTHON.findall(page.read_text("utf-8")) if not NEEDS_MORE.search(block)]
    if not blocks:
        pytest.skip("needs more than this machine")
    names = {"X": np.random.default_rng(0).random((1500, 4))}
    np.save("rows.npy", names["X"])
    Path("new-rows").mkdir()
    pl.DataFrame(names["X"]).write_parquet("new-rows/first.parquet")
    for block in blocks:
        exec(block, names)
    assert any("kmeanspp" in str(getattr(value, "__module__", value)) for value in names.values())


@pytest.mark.parametrize("name", sorted(set(kmeanspp.__all__) - {"load"}))
def test_the_examples_in_a_docstring_are_right(name):
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder(recurse=False).find(getattr(kmeanspp, name), globs={}):
        runner.run(test)
    assert (runner.failures, runner.tries > 0) == (0, True)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_an_example_draws_a_picture(script):
    runpy.run_path(script)
    assert plt.gcf().axes[0].has_data()
