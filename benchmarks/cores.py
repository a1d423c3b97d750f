"""How the speed grows with threads, beside scikit-learn's at the same number."""

import argparse
from functools import partial

import numpy as np
from sklearn import cluster
from threadpoolctl import threadpool_limits

import kmeanspp
from benchmarks.inputs import blobs, describe, tfidf
from benchmarks.measure import Table, duration, timed
from kmeanspp.threads import thread_count


def fit(name, library, X, k, threads, **parameters):
    return partial(getattr(library, name)(k, random_state=0, **threads, **parameters).fit, X)


def lloyd(library, X, k, threads):
    return fit("KMeans", library, X, k, threads, init=X[:k], max_iter=20, tol=0)


def seeds(library, X, k, threads):
    return partial(library.kmeans_plusplus, X, k, random_state=0, **threads)


def predict(library, X, k, threads):
    return partial(lloyd(library, X[: 20 * k], k, threads)().predict, X)


def cells():
    narrow, table, wide = blobs(1_000_000, 3, 200), blobs(400_000, 32, 200), blobs(50_000, 256, 200)
    for X, k in (narrow, 64), (table, 100), (wide, 500):
        yield "20 iterations", X, k, lloyd
    yield "kmeans_plusplus", table, 100, seeds
    yield "predict", table, 100, predict
    for X, k in (table[:20_000], 20), (table, 100), (wide, 200), (tfidf(20_000, 20_000, 40), 50):
        yield "KMeans", X, k, partial(fit, "KMeans")
    for name in "MiniBatchKMeans", "BisectingKMeans":
        yield name, wide, 200, partial(fit, name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cores", description=__doc__)
    parser.add_argument("--write", action="store_true", help="replace the table in docs/")
    Table.write, most = parser.parse_args().write, thread_count(None)
    counts = np.unique([1, max(most // 4, 1), most]).tolist()
    names = [f"Ours on {count}" for count in counts]
    table = Table("cores", "Work", "k", *names, "Gain", f"scikit-learn on {most}", "Speed-up")
    for name, X, k, prepare in cells():
        prepare(kmeanspp, X, k, {})()
        times = [timed(prepare(kmeanspp, X, k, {"n_jobs": count}), 0.5, 3)[0] for count in counts]
        with threadpool_limits(most):
            theirs = timed(prepare(cluster, X, k, {}), 0.5, 3)[0]
        gain, speed_up = f"{times[0] / times[-1]:.1f}x", table.speed_up(theirs, times[-1])
        table.add(describe(name, X), k, *map(duration, times), gain, duration(theirs), speed_up)
    table.add_mean(-1)
    table.save()
