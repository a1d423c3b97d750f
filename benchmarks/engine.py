"""Lloyd, seeding, whole fits and prediction."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from sklearn import cluster
from sklearn.datasets import load_iris

from benchmarks import inputs, peers
from benchmarks.measure import Table, cost, duration, timed
from kmeanspp import KMeans, kmeans_plusplus


def ours(X, k, **parameters):
    return KMeans(k, refine=False, **parameters).fit(X).cluster_centers_


def race(table, label, X, k, contender, rivals, seeds=(None,)):
    """Add a row: our time, each rival's, the speed-up on the fastest, and our cost over the first rival's."""
    times, costs = [], []
    contender(X, k)  # Which kernels it needs depends on the shape.
    for run in contender, *rivals:
        runs = [
            timed(partial(run, X, k, **({} if seed is None else {"random_state": seed})), 0.8 / len(seeds))
            for seed in seeds
        ]
        times.append(np.mean([seconds for seconds, _ in runs]))
        costs.append(np.mean([cost(X, centers) for _, centers in runs]))
    speed_up = table.speed_up(min(times[1:]), times[0])
    table.add(label, k, *map(duration, times), speed_up, f"{costs[0] / costs[1]:.4f}")


def warm_up(X, runs, **parameters):
    """Compile our kernels and load the others' libraries."""
    for run in runs:
        run(X[:10_000], 4, **parameters)


def lloyd(options):
    for dtype in "float32", "float64":
        table = Table(f"lloyd-{dtype}", "Input", "k", "kmeanspp", *peers.LLOYDS, "Speed-up", "Cost")
        for label, X, k in inputs.large():
            X, runs = X.astype(dtype), [ours, *peers.LLOYDS.values()]
            warm_up(X, runs, init=inputs.distinct_rows(X, 4), max_iter=2, tol=0)
            runs = [partial(run, init=inputs.distinct_rows(X, k), max_iter=20, tol=0) for run in runs]
            race(table, label, X, k, runs[0], runs[1:])
        table.add_mean(-2)
        table.save()


def seeding(options):
    def seeds(X, k, random_state=0):
        return kmeans_plusplus(X, k, random_state=random_state)[0]

    table = Table("seeding", "Input", "k", "kmeanspp", "fastkmeanspp", "Speed-up", "Cost")
    for label, X, k in inputs.large():
        warm_up(X, [seeds, peers.fastkmeanspp_seeds], random_state=0)
        race(table, label, X, k, seeds, [peers.fastkmeanspp_seeds], range(options.seeds))
    table.add_mean(-2)
    table.save()


def fit(options):
    table = Table("fit", "Input", "k", "kmeanspp", *peers.FULL_FITS, "Speed-up", "Cost")
    for label, X, k in inputs.large():
        warm_up(X, [ours, *peers.FULL_FITS.values()], max_iter=2)
        race(table, label, X, k, ours, peers.FULL_FITS.values(), range(options.seeds))
    table.add_mean(-2)
    table.save()


def sparse(options):
    names = "scikit-learn", "sparsekmeans Lloyd", "sparsekmeans Elkan"
    rivals = [peers.scikit_learn, *(partial(peers.sparsekmeans, variant=v) for v in ("LloydKmeans", "ElkanKmeans"))]
    table = Table("sparse", "Input", "k", "kmeanspp", *names, "Speed-up", "Cost")
    for name, X in ("titles", inputs.tfidf(30_000, 15_000, 8)), ("articles", inputs.tfidf(10_000, 30_000, 120)):
        warm_up(X[:500], [ours, *rivals], random_state=0)
        for k in 20, 100, 500:
            race(table, inputs.describe(name, X), X, k, ours, rivals, range(options.seeds))
    table.add_mean(-2)
    table.save()


def predict(options):
    table = Table(
        "predict", "Input", "k", "All rows", "scikit-learn", "Speed-up", "One row", "scikit-learn", "Speed-up"
    )
    for label, X, k in inputs.large():
        models = [kind(k, init=inputs.distinct_rows(X, k), max_iter=1).fit(X) for kind in (KMeans, cluster.KMeans)]
        cells = []
        for rows, most in (X, 5), (X[:1], 2000):
            times = [timed(partial(model.predict, rows), most=most)[0] for model in models]
            cells += [*map(duration, times), table.speed_up(times[1], times[0])]
        table.add(label, k, *cells)
    table.save()


def small(options):
    table, X = (
        Table("small", "Iris, 150 x 4, k=3", "kmeanspp", "scikit-learn", "Our time over theirs"),
        load_iris().data,
    )

    def add(label, ours, theirs):
        table.add(label, duration(ours), duration(theirs), f"{ours / theirs:.2f}")

    def process(module, **environment):
        code = f"import numpy as np; from {module} import KMeans; KMeans(3).fit(np.array({X.tolist()}))"
        return partial(subprocess.run, [sys.executable, "-c", code], check=True, env=os.environ | environment)

    def fits(kind):
        kind(3).fit(X)
        return timed(lambda: [kind(3, random_state=seed).fit(X) for seed in range(50)])[0] / 50

    add("`fit`", fits(KMeans), fits(cluster.KMeans))
    theirs = timed(process("sklearn.cluster"), 10)[0]
    with tempfile.TemporaryDirectory() as cache:
        first = timed(process("kmeanspp", NUMBA_CACHE_DIR=cache), most=1)[0]
        add("A new process: import and `fit`", timed(process("kmeanspp", NUMBA_CACHE_DIR=cache), 10)[0], theirs)
    add("The same, the first time, compiling", first, theirs)
    table.save()
