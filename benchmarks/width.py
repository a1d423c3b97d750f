"""Every interface beside scikit-learn, with default settings, over a wide range of shapes and forms."""

import re
import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn import cluster
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

import kmeanspp
from benchmarks.inputs import blobs, describe, tfidf
from benchmarks.measure import Table, duration, timed


def fit(library, X, k, name="KMeans", weights=None, **parameters):
    if library is cluster and parameters.pop("metric", None):
        X = normalize(X)
    return partial(getattr(library, name)(k, random_state=0, **parameters).fit, X, sample_weight=weights)


def one_thread(library, X, k):
    run = fit(library, X, k, **({"n_jobs": 1} if library is kmeanspp else {}))

    def limited():
        with threadpool_limits(1):
            return run()

    return limited


def method(name):
    def prepare(library, X, k):
        start = X[:k].toarray() if hasattr(X, "toarray") else np.asarray(X[:k])
        return partial(getattr(library.KMeans(k, init=start, max_iter=1).fit(X[: 20 * k]), name), X)

    return prepare


def stream(library, X, k):
    def run():
        model = library.MiniBatchKMeans(k, random_state=0)
        for first in range(0, len(X), 1024):
            model.partial_fit(X[first : first + 1024])

    return run


def seeds(library, X, k):
    return partial(library.kmeans_plusplus, X, k, random_state=0)


def cells():
    """Each cell's name, rows, k, and a function from a library to the work to time."""
    table = blobs(100_000, 20, 50)
    shapes = [(100, 2, 2), (1000, 10, 8), (20_000, 5, 3), (1_000_000, 1, 16), (10_000_000, 2, 8), (1_000_000, 6, 2)]
    shapes += [(200_000, 32, 5), (50_000, 300, 40), (4000, 4096, 20), (30_000, 3, 1000), (30_000, 8, 10_000)]
    for n_rows, n_columns, k in shapes:
        yield "fit", blobs(n_rows, n_columns, 50), k, fit
    yield "fit, float64", table.astype("f8"), 30, fit
    yield "fit, uint8", (blobs(50_000, 128, 50) * 10 + 128).clip(0, 255).astype("u1"), 30, fit
    yield "fit, Fortran order", np.asfortranarray(blobs(50_000, 128, 50)), 30, fit
    yield "fit, data frame", pd.DataFrame(table.astype("f8")), 30, fit
    yield "fit, weights", table, 30, partial(fit, weights=np.random.default_rng(0).lognormal(size=len(table)))
    yield "fit, cosine", table, 30, partial(fit, metric="cosine")
    yield "fit, sparse", tfidf(20_000, 20_000, 40), 50, fit
    yield "fit, heavy duplicates", table[np.random.default_rng(0).zipf(1.3, 300_000) % len(table)], 30, fit
    yield "fit, sorted rows", table[table[:, 0].argsort()], 30, fit
    yield "fit, far groups", table + 1e6 * (np.arange(len(table)) % 3)[:, None], 30, fit
    yield "fit, one thread", table, 30, one_thread
    yield "fit, n_init=10", table[:30_000], 10, partial(fit, n_init=10)
    yield "kmeans_plusplus", table, 30, seeds
    for name in "MiniBatchKMeans", "BisectingKMeans":
        for X, k in (table[:1000], 8), (blobs(1_000_000, 4, 50), 8), (table, 100), (tfidf(20_000, 20_000, 40), 50):
            yield name, X, k, partial(fit, name=name)
    for X, k in (table, 8), (blobs(30_000, 256, 50), 200):
        yield "partial_fit, 1,024 rows at a time", X, k, stream
    for name in "predict", "transform", "score":
        for X, k in (table[:100], 8), (blobs(1_000_000, 3, 50), 5), (table, 30), (blobs(20_000, 512, 50), 200):
            yield name, X, k, method(name)
        yield f"{name}, sparse", tfidf(20_000, 20_000, 40), 50, method(name)


def peak_megabytes(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:,.1f}"


def width(options):
    warnings.simplefilter("ignore")
    table = Table("width", "Work", "k", "kmeanspp", "scikit-learn", "Speed-up", "Cost", "Peak MB, ours / theirs")
    for name, X, k, prepare in cells():
        if not re.search(options.only, label := describe(name, X)):
            continue
        runs = [prepare(library, X, k) for library in (kmeanspp, cluster)]
        runs[0]()
        peaks = " / ".join(map(peak_megabytes, runs))
        (ours, our_model), (theirs, their_model) = (timed(run, 0.3, 50) for run in runs)
        comparable = hasattr(our_model, "inertia_") and "cosine" not in name
        ratio = f"{our_model.inertia_ / their_model.inertia_:.3f}" if comparable else ""
        table.add(label, k, duration(ours), duration(theirs), table.speed_up(theirs, ours), ratio, peaks)
    table.add_mean(4)
    table.save()
