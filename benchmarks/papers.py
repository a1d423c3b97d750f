"""Reproduce the tables of Arthur and Vassilvitskii (2006) and Bahmani et al. (2012).

    python -m benchmarks.papers cloud.data spambase.data

The files are UCI's: the first 1,024 rows of ten numbers are Cloud's first set. .npz files holding X work too.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.measure import Table, cost
from kmeanspp import KMeans, kmeans_parallel, kmeans_plusplus

CLOUD = {"random": (7553.5, 3626.1, 2004.2), "k-means++": (6151.2, 2064.9, 1133.7)}
SPAMBASE = {"k-means++": ((460, 233), (110, 68), (40, 24)), "k-means||": ((260, 234), (69, 66), (24, 24))}
SEEDERS = {
    "k-means++": lambda X, k, seed: kmeans_plusplus(X, k, n_local_trials=1, random_state=seed)[0],
    "k-means||": lambda X, k, seed: kmeans_parallel(X, k, random_state=seed),
}


def read(path, n_columns):
    if path.suffix == ".npz":
        return np.load(path)["X"]
    rows = []
    for line in path.read_text().splitlines():
        try:
            rows.append([float(cell) for cell in line.replace(",", " ").split()])
        except ValueError:  # A line of the description.
            continue
    return np.array([row for row in rows if len(row) == n_columns])


def mean_cost_per_row(X, k, init):
    models = (KMeans(k, init=init, n_init=1, n_local_trials=1, refine=False, tol=0, random_state=s) for s in range(20))
    return np.mean([cost(X, model.fit(X).cluster_centers_) for model in models]) / len(X)


def cloud(X):
    table = Table("cloud", "Cloud: ours (paper's)", "k=10", "k=25", "k=50")
    for init, published in CLOUD.items():
        table.add(
            init, *(f"{mean_cost_per_row(X, k, init):.1f} ({p})" for k, p in zip((10, 25, 50), published, strict=True))
        )
    table.save()


def spambase(X):
    table = Table("spambase", "Spambase: ours (paper's)", "k=20", "k=50", "k=100")
    for name, published in SPAMBASE.items():
        cells = []
        for k, (seed_cost, final_cost) in zip((20, 50, 100), published, strict=True):
            starts = [SEEDERS[name](X, k, seed) for seed in range(101)]
            costs = [
                (cost(X, start), cost(X, KMeans(k, init=start, tol=0).fit(X).cluster_centers_)) for start in starts
            ]
            cells.append("{:.0f} / {:.0f} ({} / {})".format(*np.median(costs, axis=0) / 1e5, seed_cost, final_cost))
        table.add(name.replace("|", r"\|"), *cells)
    table.save()


def norm25():
    random = np.random.default_rng(0)
    X = random.uniform(0, 500, (25, 15))[random.integers(25, size=10_000)] + random.normal(size=(10_000, 15))
    table = Table("norm25", "Norm-25", "k=10", "k=25", "k=50")
    for init in CLOUD:
        table.add(init, *(f"{mean_cost_per_row(X, k, init):,.1f}" for k in (10, 25, 50)))
    table.save()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cloud", type=Path)
    parser.add_argument("spambase", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the tables in docs/")
    options = parser.parse_args()
    Table.write = options.write
    cloud(read(options.cloud, 10)[:1024])
    spambase(read(options.spambase, 58))
    norm25()
