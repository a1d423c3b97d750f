"""Plain NumPy answers, and awkward inputs to ask about."""

import numpy as np
from scipy import sparse


def squared_distances(X, centers):
    X = X.toarray() if sparse.issparse(X) else X
    X, centers = np.ascontiguousarray(X, np.float64), np.asarray(centers, np.float64)
    return np.stack([((X - center) ** 2).sum(axis=1) for center in centers], axis=1)


def cost(X, centers, weights=None):
    least = squared_distances(X, centers).min(axis=1)
    return least.sum() if weights is None else least @ weights


def unit(X):
    X = np.asarray(X, np.float64)
    lengths = np.linalg.norm(X, axis=1, keepdims=True)
    return X / np.where(lengths > 0, lengths, 1)


def lloyd(X, centers, iterations, weights=None, spherical=False):
    """The centres and labels after some iterations, or None if a cluster empties."""
    rows, centers = (unit(X), unit(centers)) if spherical else (X, centers)
    for _ in range(iterations):
        labels = squared_distances(rows, centers).argmin(axis=1)
        if len(set(labels)) < len(centers):
            return None
        members = [labels == label for label in range(len(centers))]
        means = [
            np.average(rows[m].astype(float), axis=0, weights=None if weights is None else weights[m]) for m in members
        ]
        centers = unit(means) if spherical else np.array(means).astype(X.dtype)
    return centers, squared_distances(rows, centers).argmin(axis=1)


def same_groups(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


def blobs(n_rows, n_columns, n_blobs, spread=1.0, seed=0):
    """Gaussian groups far apart, and each row's group."""
    random = np.random.default_rng(seed)
    groups = np.arange(n_rows) % n_blobs
    return random.normal(0, 20, (n_blobs, n_columns))[groups] + random.normal(0, spread, (n_rows, n_columns)), groups


def grid_of_blobs(side, rows_each, spread=0.1, seed=0):
    middles = np.indices((side, side)).reshape(2, -1).T.astype(float)
    rows = np.repeat(middles, rows_each, axis=0)
    return rows + np.random.default_rng(seed).normal(0, spread, rows.shape), middles


AWKWARD = {
    "plain": lambda random, shape: random.normal(size=shape),
    "ties": lambda random, shape: random.integers(0, 3, shape).astype(float),
    "duplicates": lambda random, shape: random.normal(size=(60, shape[1]))[random.integers(60, size=shape[0])],
    "offset": lambda random, shape: random.normal(size=shape) + 3e4,
    "far groups": lambda random, shape: random.normal(size=shape) + 1e5 * random.integers(0, 3, (shape[0], 1)),
    "heavy tails": lambda random, shape: random.standard_cauchy(shape) ** 3,
    "outlier": lambda random, shape: np.vstack([random.normal(size=(shape[0] - 1, shape[1])), [[1e25] * shape[1]]]),
    "tiny": lambda random, shape: random.normal(size=shape) * 1e-25,
    "mostly zero": lambda random, shape: random.normal(size=shape) * (random.random(shape) < 0.3),
}


def awkward(kind, seed):
    """Rows of a size that fills no tile, and a k that they can bear."""
    random = np.random.default_rng([seed, list(AWKWARD).index(kind)])
    X = AWKWARD[kind](random, (int(random.integers(100, 700)), int(random.choice([1, 2, 3, 7, 8, 9, 17, 33, 70]))))
    return X, min(int(random.choice([2, 5, 16, 17, 33, 50])), len(np.unique(X.astype("f4"), axis=0)))


def distinct_rows(X, k, seed=0):
    return np.random.default_rng(seed).permutation(np.unique(X, axis=0))[:k]
