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
    "refine=False": ours,
    "MiniBatch\nKMeans": centers_of(kmeanspp.MiniBatchKMeans),
}
THEIRS = peers.FULL_FITS | {
    "scikit-learn\nmini-batch": centers_of(cluster.MiniBatchKMeans),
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
        for name, (seconds, _) in results.items():
            place, colour = (seconds, 100 * (costs[name] / min(costs.values()) - 1)), "C3" if name in OURS else "0.35"
            print(f"{label}: {name!r} {place[0]:.2f} s, {place[1]:.2f}% above the lowest cost")
            ax.plot(*place, "o", color=colour)
            lift = {"KMeans": -12, "intelex": -12, "e-means": -12, "MiniBatch\nKMeans": -23}.get(name, 6)
            side = "right" if name in ("refine=False", "MiniBatch\nKMeans") else "center"
            ax.annotate(name, place, (0, lift), textcoords="offset points", ha=side, color=colour, fontsize=9)
        ax.set(xscale="log", xlabel="Seconds", ylabel="Cost above the lowest, %", title=f"{label}, k={k}")
        ax.xaxis.set_major_formatter(FormatStrFormatter("%g"))
        ax.xaxis.set_minor_formatter(NullFormatter())
        ax.margins(0.18)
    figure.suptitle("kmeanspp (red) beside its peers, at their default settings. Lower left is better.")
    if options.write:
        figure.savefig(DOCS / "images" / "speed-and-cost.png", dpi=90)
