"""How the speed grows with threads: measured on this machine's cores, and modelled for more.

The model runs every task on one thread, and counts a set of tasks as the time that so many threads would need for it.
It shows what is serial. It knows nothing of memory bandwidth, so it gives a ceiling.
"""

import argparse
import heapq
import time
from functools import partial
from unittest.mock import patch

from sklearn import cluster

import kmeanspp
from benchmarks.inputs import blobs, describe, tfidf
from benchmarks.measure import Table, duration, timed
from kmeanspp.threads import thread_count

MODELLED = 16, 64
HAND_OVER = 20e-6  # Assumed, for each task that a thread starts under the GIL.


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


def modelled_gain(run):
    spared = 0.0

    def run_all(tasks, threads):
        nonlocal spared
        began, ends, results = time.perf_counter(), [0.0] * min(threads, len(tasks)), []
        for number, task in enumerate(tasks):
            start = time.perf_counter()
            results.append(task())
            heapq.heapreplace(ends, max(ends[0], number * HAND_OVER) + time.perf_counter() - start)
        spared += time.perf_counter() - began - max(ends, default=0)
        return results

    with patch("kmeanspp.threads.run_all", run_all):
        seconds = timed(run, most=1)[0]
    return seconds / (seconds - spared)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cores", description=__doc__)
    parser.add_argument("--write", action="store_true", help="replace the table in docs/")
    Table.write, cores = parser.parse_args().write, thread_count(None)
    measured = "One thread", f"{cores} threads", "Gain", f"Over scikit-learn on {cores}"
    table = Table("cores", "Work", "k", *measured, *(f"Ceiling on {count}" for count in MODELLED))
    for name, X, k, prepare in cells():
        ours = {count: prepare(kmeanspp, X, k, {"n_jobs": count}) for count in (1, cores, *MODELLED)}
        ours[cores]()
        one, many, theirs = (timed(run, 0.5, 3)[0] for run in (ours[1], ours[cores], prepare(cluster, X, k, {})))
        gains = [f"{gain:.1f}x" for gain in (one / many, *(modelled_gain(ours[count]) for count in MODELLED))]
        times = duration(one), duration(many)
        table.add(describe(name, X), k, *times, gains[0], table.speed_up(theirs, many), *gains[1:])
    table.save()
