"""Time the command beside the pandas and scikit-learn script that it replaces, each as a whole process.

python -m benchmarks.command [--only PATTERN] [--large] [--folder DIR] [--write]
"""

import argparse
import compileall
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import kmeanspp
from benchmarks.inputs import blobs
from benchmarks.measure import Table, duration
from benchmarks.texts import topical_texts

COMMAND = [sys.executable, "-m", "kmeanspp"]
SCRIPT = [sys.executable, Path(__file__).with_name("script.py")]
WRITERS = {"csv": "write_csv", "parquet": "write_parquet", "xlsx": "write_excel", "jsonl": "write_ndjson"}
# A child inherits its parent's peak memory, so a small process of its own starts each run.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def numbers(n_rows, width):
    return pl.DataFrame(blobs(n_rows, width, 20).astype("f8").round(4))


def mixed(n_rows, width):
    """An id, a date, categories, and measures of which one has a long tail and one has gaps."""
    random, n_categories = np.random.default_rng(0), width // 3
    names = pl.Series(["North", "South", "East", "West", "Smith, Jones & Co", "Zürich", "Online shop"])
    return numbers(n_rows, width - n_categories - 2).with_columns(
        pl.col("column_0").exp().round(2),
        pl.when(pl.Series(random.random(n_rows) > 0.03)).then("column_1"),
        *(names.gather(random.integers(7, size=n_rows)).alias(f"kind_{at}") for at in range(n_categories)),
        customer=pl.format("C{}", pl.int_range(n_rows)),
        joined=pl.Series(random.integers(15_000, 20_000, n_rows)).cast(pl.Date).cast(pl.String),
    )


def texts(n_rows, length):
    return pl.DataFrame({"id": np.arange(n_rows), "text": topical_texts(n_rows, length)[0]})


@dataclass(frozen=True)
class Cell:
    action: str
    content: object
    n_rows: int
    width: int
    extension: str = "csv"
    k: int | str = 8
    report: bool = False

    @property
    def label(self):
        shape = f"{self.n_rows:,} x {self.width:,} {'words' if self.content is texts else self.content.__name__}"
        return f"{self.action}{' with report' * self.report}, {shape}, {self.extension}"

    def saved_in(self, folder):
        path = folder / f"{self.content.__name__}-{self.n_rows}-{self.width}.{self.extension}"
        if not path.exists():
            getattr(self.content(self.n_rows, self.width), WRITERS[self.extension])(path)
        return path


CELLS = [
    *(Cell("fit", mixed, 300, 9, k=k, report=report) for report in (False, True) for k in (4, "auto")),
    *(Cell("fit", mixed, 300, 9, extension, 4) for extension in ("xlsx", "parquet")),
    Cell("fit", mixed, 30_000, 15, "xlsx"),
    *(Cell("fit", mixed, 200_000, 15, extension) for extension in ("csv", "parquet", "jsonl")),
    Cell("fit", mixed, 200_000, 15, k="auto"),
    Cell("fit", mixed, 200_000, 15, report=True),
    Cell("fit", numbers, 2_000_000, 2),
    *(Cell("fit", numbers, 1_000_000, 20, extension, 20) for extension in ("csv", "parquet")),
    *(Cell("fit", numbers, 2000, 2000, extension) for extension in ("csv", "parquet")),
    Cell("fit", numbers, 100, 20_000),
    *(Cell("fit", texts, 2000, 12, k=k, report=report) for k, report in ((10, False), ("auto", False), (10, True))),
    Cell("fit", texts, 100_000, 12, k=30),
    Cell("fit", texts, 10_000, 200, k=30),
    Cell("predict", mixed, 300, 9, k=4),
    *(Cell("predict", mixed, 200_000, 15, extension) for extension in ("csv", "parquet")),
    Cell("predict", numbers, 2000, 2000),
    Cell("predict", texts, 100_000, 12, k=30),
]


def run(arguments):
    """The seconds and the peak megabytes of a process."""
    done = subprocess.run([sys.executable, "-c", LAUNCHER, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def both_sides(cell, folder):
    """The arguments of the command and of the script."""
    source, output = cell.saved_in(folder), folder / f"out.{cell.extension}"
    ours, theirs = [*COMMAND, "fit", source, "-o", output, "-k", cell.k], [*SCRIPT, "fit", source, output, cell.k]
    if cell.action == "fit":
        return [[*side, *["--report", folder / "report.html"] * cell.report] for side in (ours, theirs)]
    our_model, their_model = (folder / f"{source.name}.{side}" for side in ("kmeanspp", "joblib"))
    for side, model in (ours, our_model), (theirs, their_model):
        if not model.exists():
            run([*side, "--model", model])
    return [*COMMAND, "predict", our_model, source, "-o", output], [*SCRIPT, "predict", source, output, their_model]


def sweep(folder, only, budget, warm_up):
    table = Table("command", "Work", "k", "kmeanspp", "Script", "Speed-up", "Peak MB, ours / theirs")
    for cell in (cell for cell in CELLS if re.search(only, cell.label)):
        sides, runs = both_sides(cell, folder), []
        if warm_up:
            run(sides[0])
        start = time.perf_counter()
        while not runs or time.perf_counter() - start < budget:
            runs.append([run(side) for side in sides])
        (ours, our_peak), (theirs, their_peak) = np.min(runs, axis=0)
        peaks = f"{our_peak:,.0f} / {their_peak:,.0f}"
        table.add(cell.label, cell.k, duration(ours), duration(theirs), table.speed_up(theirs, ours), peaks)
    table.add_mean(4)
    table.save()


def large(folder):
    """A CSV file above the memory limit. The script would take minutes, so this is the command alone."""
    cell = Cell("fit", numbers, 5_400_000, 20, k=20)
    seconds, peak = run(both_sides(cell, folder)[0])
    print(f"{cell.saved_in(folder).stat().st_size / 1e6:,.0f} MB: {duration(seconds)}, with a peak of {peak:,.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="a pattern for the rows to run")
    parser.add_argument("--large", action="store_true", help="run only a CSV file of 800 MB")
    parser.add_argument("--folder", type=Path, help="keep the generated files here, and use those already there")
    parser.add_argument("--seconds", type=float, default=5, help="repeat a row until this long has passed")
    parser.add_argument("--warm", action="store_true", help="skip the untimed run that compiles the kernels")
    parser.add_argument("--write", action="store_true", help="replace the table in docs/")
    options = parser.parse_args()
    Table.write = options.write
    compileall.compile_dir(Path(kmeanspp.__file__).parent, quiet=1)  # As installing does, and has for the peers.
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        if options.large:
            large(folder)
        else:
            sweep(folder, options.only, options.seconds, not options.warm)


if __name__ == "__main__":
    main()
