"""The README's picture: each library's time, and the cost that it reaches."""

from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullFormatter
from sklearn import cluster

import kmeanspp
from benchmarks import inputs, peers
from benchmarks.engine import ours, warm_up
from benchmarks.family import centers_of
from benchmarks.measure import DOCS, cost, timed

OURS = {
    "KMeans": centers_of(kmeanspp.KMeans),
    "KMeans, refine=False": ours,
    "MiniBatchKMeans": centers_of(kmeanspp.MiniBatchKMeans),
}
THEIRS = peers.FULL_FITS | {
    "scikit-learn mini-batch": centers_of(cluster.MiniBatchKMeans),
    "FAISS": peers.faiss_default,
    "e-means": peers.e_means,
}


def plot(options):
    figure, cases = (
        Figure(figsize=(10, 3.9), layout="constrained"),
        list(inputs.large([("pixels", 64), ("fashion", 256)])),
    )
    for ax, (label, X, k) in zip(figure.subplots(1, len(cases), squeeze=False)[0], cases, strict=True):
        runs = OURS | THEIRS
        warm_up(X, runs.values(), random_state=0)
        for run in OURS.values():
            run(X, k, random_state=0)  # Which kernels it needs depends on the shape.
        results = {name: timed(partial(run, X, k, random_state=0)) for name, run in runs.items()}
        costs = {name: cost(X, centers) for name, (_, centers) in results.items()}
        for (name, (seconds, _)), marker in zip(results.items(), "os^osvDP", strict=False):
            excess = 100 * (costs[name] / min(costs.values()) - 1)
            print(f"{label}: {name} {seconds:.2f} s, {excess:.2f}% above the lowest cost")
            ax.plot(seconds, excess, marker, color="C3" if name in OURS else "0.35", markersize=7, label=name)
        ax.set(xscale="log", xlabel="Seconds", ylabel="Cost above the lowest, %", title=f"{label}, k={k}")
        ax.xaxis.set_major_formatter(FormatStrFormatter("%g"))
        ax.xaxis.set_minor_formatter(NullFormatter())
        ax.margins(0.1)
    figure.legend(handles=ax.lines, loc="outside right center", frameon=False)
    figure.suptitle("kmeanspp (red) beside its peers, at their default settings. Lower left is better.")
    if options.write:
        figure.savefig(DOCS / "images" / "speed-and-cost.png", dpi=90)
