"""Time kmeanspp beside its peers, in one run and at equal threads."""

import argparse

from benchmarks import engine, family, plot, quality, width
from benchmarks.measure import Table

SUITES = {
    "lloyd": engine.lloyd,
    "seeding": engine.seeding,
    "fit": engine.fit,
    "sparse": engine.sparse,
    "predict": engine.predict,
    "small": engine.small,
    "quality": quality.quality,
    "recovery": quality.recovery,
    "large-k": family.default_at_large_k,
    "minibatch": family.minibatch,
    "bisecting": family.bisecting,
    "width": width.width,
    "plot": plot.plot,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; by default, all")
parser.add_argument("--seeds", type=int, default=3, help="how many seeds to average over (default: 3)")
parser.add_argument("--files", nargs="+", default=[], help="more inputs: .npy, or .npz holding X and perhaps y")
parser.add_argument("--only", default="", help="a pattern for the rows of the width suite to run")
parser.add_argument("--write", action="store_true", help="replace the tables and the plot in docs/")
options = parser.parse_args()
if unknown := set(options.suites) - set(SUITES):
    parser.error(f"no such suite: {', '.join(unknown)}")
Table.write = options.write
for name in options.suites or SUITES:
    SUITES[name](options)
