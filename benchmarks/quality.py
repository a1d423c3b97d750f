"""The default fit beside restarts and breathing k-means, and how often the true clusters are found."""

import time
import warnings
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import gmean
from sklearn import datasets

import kmeanspp
from benchmarks import inputs, peers
from benchmarks.family import centers_of
from benchmarks.measure import Table, cost, duration


def generated():
    yield "digits", datasets.load_digits().data, None
    yield "breast cancer", datasets.load_breast_cancer().data, None
    yield "blobs", inputs.blobs(30_000, 20, 60, seed=1), None


def mean_time_and_cost(run, X, k, seeds):
    time.sleep(0.2)
    results = []
    for seed in range(seeds):
        start = time.perf_counter()
        centers = run(X, k, random_state=seed)
        results.append((time.perf_counter() - start, centers))
    return np.mean([(seconds, cost(X, centers)) for seconds, centers in results], axis=0)


def quality(options):
    warnings.simplefilter("ignore")
    runs = centers_of(kmeanspp.KMeans), peers.scikit_learn, partial(peers.scikit_learn, n_init=10), peers.breathing
    header = "Input", "k", "kmeanspp", "scikit-learn", "bkmeans", "Cost over: scikit-learn", "`n_init=10`", "bkmeans"
    table, ratios = Table("quality", *header), []
    for name, X, y in *generated(), *inputs.from_files(options.files):
        if X.size > 5e6:  # bkmeans would take minutes.
            continue
        for k in (10, 50) if y is None or len(set(y)) < 5 else (len(set(y)),):
            runs[0](X, k)
            times, costs = np.transpose([mean_time_and_cost(run, X, k, options.seeds) for run in runs])
            ratios.append([*times[[1, 3]] / times[0], *costs[0] / costs[1:], times[1]])
            cells = *map(duration, times[[0, 1, 3]]), *(f"{ratio:.4f}" for ratio in costs[0] / costs[1:])
            table.add(inputs.describe(name, X), k, *cells)
    ratios = np.array(ratios)
    slow = ratios[:, -1] >= 0.1
    table.add("Geometric mean", *[""] * 4, *(f"**{ratio:.4f}**" for ratio in gmean(ratios[:, 2:5])))
    for label, speed_ups, place in ("0.1 s or more", ratios[slow, 0], 3), ("less", ratios[~slow, 1], 4):
        cells = [f"Our speed-up, where scikit-learn takes {label}", *[""] * 7]
        cells[place] = f"**{gmean(speed_ups):.1f}x**, least {speed_ups.min():.1f}x"
        table.add(*cells)
    table.save()


def centroid_index(found, true):
    """How many clusters of one set no centre of the other is nearest to (Fränti et al. 2014)."""
    distances = cdist(found, true)
    return max(len(true) - len(set(distances.argmin(axis=axis))) for axis in (0, 1))


def recovery(options):
    header = (
        "Input",
        "True k",
        "Every cluster found: kmeanspp",
        "scikit-learn",
        "`choose_k`",
        "`CanopyKMeans`",
        "with outliers",
    )
    table = Table("recovery", *header)
    for name, X, y in inputs.from_files(options.files):
        if y is None or X.shape[1] > 32:
            continue
        true = np.array([X[y == label].mean(axis=0) for label in np.unique(y)])
        seeds = 50 if len(X) < 50_000 else 20
        rates = [
            np.mean([centroid_index(run(X, len(true), random_state=seed), true) == 0 for seed in range(seeds)])
            for run in (centers_of(kmeanspp.KMeans), peers.scikit_learn)
        ]
        scattered = X.mean(axis=0) + np.ptp(X, axis=0) * np.random.default_rng(0).uniform(-3, 3, X[::100].shape)
        counts = [
            kmeanspp.CanopyKMeans(random_state=0).fit(rows).n_clusters_ for rows in (X, np.vstack([X, scattered]))
        ]
        choice = kmeanspp.choose_k(X, random_state=0)
        chosen = f"{choice.k}{'' if choice.verdict == 'clear' else ' (elbow)'}"
        table.add(inputs.describe(name, X), len(true), *(f"{rate:.0%}" for rate in rates), chosen, *counts)
    table.save()
