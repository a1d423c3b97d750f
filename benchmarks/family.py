"""Mini-batch and bisecting k-means, and the default fit at large k."""

from functools import partial

import numpy as np
from sklearn import cluster

import kmeanspp
from benchmarks import inputs, peers
from benchmarks.engine import race, warm_up
from benchmarks.measure import Table, cost, duration, timed


def large_k(options):
    """The inputs with many clusters. Files with over 50,000 wide rows, such as embeddings, join them at k=1000."""
    yield from inputs.large([("patches128", 1024), ("fashion", 256)])
    for name, X, _ in inputs.from_files(options.files):
        if len(X) > 50_000 and X.shape[1] >= 128:
            yield inputs.describe(name, X), X, 1000


def centers_of(kind):
    return lambda X, k, **parameters: kind(k, **parameters).fit(X).cluster_centers_


def minibatch(options):
    runs = centers_of(kmeanspp.MiniBatchKMeans), peers.e_means, centers_of(cluster.MiniBatchKMeans)
    table = Table("minibatch", "Input", "k", "kmeanspp", "e-means", "scikit-learn", "Speed-up", "Cost over e-means'")
    for label, X, k in large_k(options):
        warm_up(X, runs, random_state=0)
        race(table, label, X, k, runs[0], runs[1:], range(options.seeds))
    table.save()


def default_at_large_k(options):
    table = Table("large-k", "Input", "k", "`KMeans`", "e-means", "Our cost over theirs")
    for label, X, k in large_k(options):
        warm_up(X, runs := [centers_of(kmeanspp.KMeans), peers.e_means], random_state=0)
        runs[0](X[:3000], 40)
        (ours, our_centers), (theirs, their_centers) = (timed(partial(run, X, k, random_state=0)) for run in runs)
        table.add(label, k, duration(ours), duration(theirs), f"{cost(X, our_centers) / cost(X, their_centers):.4f}")
    table.save()


def bisecting(options):
    table = Table("bisecting", "Input", "k", "kmeanspp", "scikit-learn", "Speed-up", "Cost")
    for label, X, k in *large_k(options), *inputs.large(inputs.LARGE[:3]):
        means = []
        for kind in kmeanspp.BisectingKMeans, cluster.BisectingKMeans:
            kind(8).fit(X)
            fits = [timed(partial(kind(k, random_state=seed).fit, X), most=1) for seed in range(options.seeds)]
            means.append(np.mean([(time, cost(X, fit.cluster_centers_, fit.labels_)) for time, fit in fits], axis=0))
        (ours, our_cost), (theirs, their_cost) = means
        table.add(
            label, k, duration(ours), duration(theirs), table.speed_up(theirs, ours), f"{our_cost / their_cost:.4f}"
        )
    table.save()
