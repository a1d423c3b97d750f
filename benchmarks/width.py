"""Every interface beside its fastest peer, with default settings, over a wide range of shapes and forms.

A job takes a library's name, rows and k. It returns the work to time, or None if that library does not do the job.
"""

import re
import tracemalloc
import warnings
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.inputs import blobs, describe, from_files, tfidf
from benchmarks.measure import Table, duration, timed
from kmeanspp import KMeans

MODULES = {"kmeanspp": "kmeanspp", "scikit-learn": "sklearn.cluster", "intelex": "sklearnex.cluster"}
PEERS = [*peers.FULL_FITS, "FAISS", "fastkmeanspp"]


def member(library, name):
    found = getattr(import_module(MODULES[library]), name, None) if library in MODULES else None
    return found if callable(found) else None


def fit(library, X, k, name="KMeans", weights=None, **parameters):
    if (kind := member(library, name)) is None:
        return None
    if library != "kmeanspp" and parameters.pop("metric", None):
        X = normalize(X)
    return partial(kind(k, random_state=0, **parameters).fit, X, sample_weight=weights)


def minibatch(library, X, k):
    """FAISS does this job too: by default it trains on a sample, and stops short of convergence."""
    if library != "FAISS" or not isinstance(X, np.ndarray):
        return fit(library, X, k, "MiniBatchKMeans")

    def run():
        model = import_module("faiss").Kmeans(X.shape[1], k, seed=0, min_points_per_centroid=1)
        model.train(X)
        return SimpleNamespace(inertia_=model.assign(X)[0].sum(dtype=float))

    return run


def one_thread(library, X, k):
    run = fit(library, X, k, **({"n_jobs": 1} if library == "kmeanspp" else {}))

    def limited():
        with threadpool_limits(1):
            return run()

    return run and limited


def function(name, peer_name=None):
    def prepare(library, X, k):
        if library == "fastkmeanspp" and "kmeans_plusplus" in (name, peer_name):
            return partial(peers.fastkmeanspp_seeds, X, k, 0)
        run = member(library, name) or member(library, peer_name or name)
        return run and partial(run, X, k, random_state=0)

    return prepare


def method(name):
    def prepare(library, X, k):
        start = X[:k].toarray() if hasattr(X, "toarray") else np.asarray(X[:k])
        if library == "FAISS" and getattr(X, "dtype", None) == np.float32:
            return faiss_method(name, X, start)
        kind = member(library, "KMeans")
        return kind and partial(getattr(kind(k, init=start, max_iter=1).fit(X[: 20 * k]), name), X)

    return prepare


def faiss_method(name, X, centers):
    faiss = import_module("faiss")
    index = faiss.IndexFlatL2(X.shape[1])
    index.add(centers)
    return {
        "predict": lambda: index.search(X, 1)[1],
        "score": lambda: -index.search(X, 1)[0].sum(dtype=float),
        "transform": lambda: np.sqrt(faiss.pairwise_distances(X, centers).clip(0)),
    }[name]


def stream(library, X, k):
    def run():
        model = kind(k, random_state=0)
        for first in range(0, len(X), 1024):
            model.partial_fit(X[first : first + 1024])

    return (kind := member(library, "MiniBatchKMeans")) and run


def cells(files):
    """Each cell's name, rows, k and job."""
    table, texts, wide = blobs(100_000, 20, 50), tfidf(20_000, 20_000, 40), blobs(50_000, 128, 50)
    forms = {
        "float64": table.astype("f8"),
        "uint8": (wide * 10 + 128).clip(0, 255).astype("u1"),
        "Fortran order": np.asfortranarray(wide),
        "data frame": pd.DataFrame(table.astype("f8")),
    }
    shapes = [(100, 2, 2), (1000, 10, 8), (20_000, 5, 3), (1_000_000, 1, 16), (10_000_000, 2, 8), (1_000_000, 6, 2)]
    shapes += [(200_000, 32, 5), (50_000, 300, 40), (4000, 4096, 20), (30_000, 3, 1000), (30_000, 8, 10_000)]
    for n_rows, n_columns, k in shapes:
        yield "fit", blobs(n_rows, n_columns, 50), k, fit
    for form, X in forms.items():
        yield f"fit, {form}", X, 30, fit
    yield "fit, weights", table, 30, partial(fit, weights=np.random.default_rng(0).lognormal(size=len(table)))
    yield "fit, cosine", table, 30, partial(fit, metric="cosine")
    yield "fit, sparse", texts, 50, fit
    yield "fit, heavy duplicates", table[np.random.default_rng(0).zipf(1.3, 300_000) % len(table)], 30, fit
    yield "fit, sorted rows", table[table[:, 0].argsort()], 30, fit
    yield "fit, large offset", forms["float64"] + 1e8, 30, fit
    yield "fit, far groups", table + 1e6 * (np.arange(len(table)) % 3)[:, None], 30, fit
    yield "fit, one thread", table, 30, one_thread
    yield "fit, n_init=10", table[:30_000], 10, partial(fit, n_init=10)
    for name, X, _ in from_files(files):
        yield f"fit, {name}", X, 20, fit
    yield "k_means", table, 30, function("k_means")
    for X, k in (table, 30), (wide, 10):
        yield "kmeans_plusplus", X, k, function("kmeans_plusplus")
    yield "kmeans_parallel", table, 100, function("kmeans_parallel", "kmeans_plusplus")
    for name, job in ("MiniBatchKMeans", minibatch), ("BisectingKMeans", partial(fit, name="BisectingKMeans")):
        for X, k in (table[:1000], 8), (blobs(1_000_000, 4, 50), 8), (table, 100), (texts, 50):
            yield name, X, k, job
    for X, k in (table, 8), (blobs(30_000, 256, 50), 200):
        yield "partial_fit, 1,024 rows at a time", X, k, stream
    for name in "predict", "transform", "score":
        for X, k in (table[:100], 8), (blobs(1_000_000, 3, 50), 5), (table, 30), (blobs(20_000, 512, 50), 200):
            yield name, X, k, method(name)
        yield f"{name}, sparse", texts, 50, method(name)
    for form, X in forms.items():
        yield f"predict, {form}", X, 30, method("predict")


def unrefined(run):
    """The same fit with `refine=False`, if the work is a fit of our KMeans."""
    model = getattr(getattr(run, "func", None), "__self__", None)
    if type(model) is KMeans and run.func == model.fit:
        return partial(clone(model).set_params(refine=False).fit, *run.args, **run.keywords)
    return None


def peak_megabytes(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:,.1f}"


def width(options):
    warnings.simplefilter("ignore")
    header = (
        "Work",
        "k",
        "kmeanspp",
        "Fastest peer",
        "Its time",
        "Speed-up",
        "Cost",
        "Unrefined",
        "Peak MB, ours / theirs",
    )
    table = Table("width", *header)
    for name, X, k, job in cells(options.files):
        if not re.search(options.only, label := describe(name, X)):
            continue
        runs = {library: run for library in ("kmeanspp", *PEERS) if (run := job(library, X, k))}
        runs["kmeanspp"]()
        peaks = {library: peak_megabytes(run) for library, run in runs.items()}
        results = {library: timed(run, 0.3, 50) for library, run in runs.items()}
        ours, our_model = results.pop("kmeanspp")
        peer = min(results, key=lambda library: results[library][0])
        theirs, their_model = results[peer]
        comparable = hasattr(our_model, "inertia_") and "cosine" not in name
        ratio = f"{our_model.inertia_ / their_model.inertia_:.3f}" if comparable else ""
        speeds = duration(ours), peer, duration(theirs), table.speed_up(theirs, ours)
        plain = f"{theirs / timed(run, 0.3, 50)[0]:.1f}x" if (run := unrefined(runs["kmeanspp"])) else ""
        table.add(label, k, *speeds, ratio, plain, f"{peaks['kmeanspp']} / {peaks[peer]}")
    table.add_mean(5)
    table.save()
