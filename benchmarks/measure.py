"""Timing, independent costs, and the tables in the docs."""

import re
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.stats import gmean

DOCS = Path(__file__).parent.parent / "docs"


def timed(run, budget=0.8, most=5):
    """The best time of up to `most` runs within about `budget` seconds, and the last result."""
    time.sleep(0.1)  # The last library's idle threads are still spinning.
    times = []
    while len(times) < most and sum(times) < budget:
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return min(times), result


def cost(X, centers, labels=None):
    """The sum of squared distances on all rows, in float64, to the nearest centres unless labels are given."""
    centers, total = np.asarray(centers, np.float64), 0.0
    norms = (centers**2).sum(axis=1)
    for start in range(0, X.shape[0], 4096):
        rows = X[start : start + 4096].astype(np.float64)
        scores = norms - 2 * (rows @ centers.T)
        chosen = scores.argmin(axis=1) if labels is None else labels[start : start + 4096]
        if sparse.issparse(rows):
            total += scores[np.arange(len(chosen)), chosen].sum() + (rows.data**2).sum()
        else:
            total += ((rows - centers[chosen]) ** 2).sum()
    return total


def duration(seconds):
    for unit, size in ("s", 1), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= size or unit == "µs":
            return f"{seconds / size:.3g} {unit}" if seconds / size < 999.5 else f"{seconds / size:.0f} {unit}"
    return None


class Table:
    """Rows that are printed as they come, and replace the table between the markers of that name in the docs."""

    write = False

    def __init__(self, name, *header):
        self.name, self.lines, self.ratios, self.width = name, [], [], len(header)
        print(f"\n## {name}")
        self.add(*header)
        self.add(*["---"] * len(header))

    def add(self, *cells):
        self.lines.append("| " + " | ".join(map(str, cells)) + " |")
        print(self.lines[-1], flush=True)

    def speed_up(self, theirs, ours):
        self.ratios.append(theirs / ours)
        return f"**{theirs / ours:.{1 if theirs > ours / 10 else 2}f}x**"

    def add_mean(self, column):
        """A row with the geometric mean of the speed-ups since the last such row."""
        cells = ["Geometric mean"] + [""] * (self.width - 1)
        cells[column] = f"**{gmean(self.ratios):.1f}x**"
        self.add(*cells)
        self.ratios = []

    def save(self):
        pattern = re.compile(f"(<!-- {self.name} -->\n).*?(<!-- /{self.name} -->)", re.DOTALL)
        for page in DOCS.glob("*.md") if self.write else ():
            text, found = pattern.subn(
                lambda at: at[1] + "\n" + "\n".join(self.lines) + "\n\n" + at[2], page.read_text("utf-8")
            )
            if found:
                page.write_text(text, "utf-8")
