"""Time the command against the pandas and scikit-learn script that it replaces, each as a whole process.

python benchmarks/command.py [large] [small] [help] [--rows N] [--repeats N]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

SCRIPT = """
import sys
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler

table = pd.read_csv(sys.argv[1])
numbers = table.select_dtypes("number")
scaled = StandardScaler().fit_transform(numbers.fillna(numbers.median()))
table["cluster"] = KMeans(int(sys.argv[2]), random_state=0).fit_predict(scaled)
table.to_csv(sys.argv[3], index=False)
"""
COMMAND = [sys.executable, "-m", "kmeanspp"]
PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"


def seconds(arguments: list[object]) -> float:
    start = time.perf_counter()
    subprocess.run([str(argument) for argument in arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def compare(title: str, path: Path, k: int, repeats: int, folder: Path, *, choose: bool = False) -> None:
    ours = [*COMMAND, "fit", path, "-k", "auto" if choose else k, "-o", folder / "ours.csv"]
    theirs = [sys.executable, "-c", SCRIPT, path, k, folder / "theirs.csv"]
    seconds(ours)  # fills Numba's cache, as any first run does
    times = [(seconds(ours), seconds(theirs)) for _ in range(repeats)]
    our_time, their_time = map(statistics.median, zip(*times, strict=True))
    print(f"{title}: kmeanspp {our_time:.2f} s, script {their_time:.2f} s, {their_time / our_time:.2f} times as fast")


def write_mixture(path: Path, n_rows: int) -> None:
    """Twenty overlapping Gaussians in twenty columns, written with four decimals."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(20, 20))[random.integers(20, size=n_rows)] + random.normal(size=(n_rows, 20))
    pl.DataFrame(rows).write_csv(path, float_precision=4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["large", "small", "help"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if "large" in options.cases:
            write_mixture(folder / "large.csv", options.rows)
            compare(f"{options.rows:,} rows by 20, k=20", folder / "large.csv", 20, options.repeats, folder)
        if "small" in options.cases:
            compare("penguins, k=3", PENGUINS, 3, options.repeats, folder)
            compare("penguins, choosing k", PENGUINS, 3, options.repeats, folder, choose=True)
    if "help" in options.cases:
        times = [seconds([*COMMAND, "fit", "--help"]) for _ in range(options.repeats)]
        print(f"--help: {statistics.median(times):.2f} s")


if __name__ == "__main__":
    main()
