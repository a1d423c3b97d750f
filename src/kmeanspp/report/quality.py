"""How distinct and how stable the clusters are, measured on samples, and said in plain words."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from kmeanspp.algorithms.silhouette import Silhouettes
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.prepare.rows import unit_rows
from kmeanspp.report.outcome import Outcome

N_REFITS = 5
_SILHOUETTE_ROWS = 3000
_REFIT_ROWS = 10_000
_REFIT_SHARE = 0.8

# The least score for each word, and what it means for the reader.
_DISTINCTNESS = (
    (0.5, "well separated", "Most rows lie much nearer their own cluster than any other."),
    (0.35, "fairly distinct", "Most rows clearly belong where they are, though neighbouring clusters touch."),
    (
        0.2,
        "overlapping",
        "They are useful segments of a continuous spread, and rows near a border could go either way.",
    ),
    (-1.0, "barely separated", "Treat them as one way to cut the data, not as natural groups."),
)
_STABILITY = (
    (0.85, "stable", "Much the same clusters come back when some rows are left out."),
    (0.6, "fairly stable", "Most clusters come back when some rows are left out, but borders move."),
    (-1.0, "unstable", "Other clusters appear when some rows are left out, so do not lean on any single one."),
)
_ABOUT_SETS = (
    "Rows share few {noun}s even within a cluster, so read each cluster's {noun}s and examples before using it."
)


@dataclass(frozen=True)
class Quality:
    headline: str
    explanation: str
    silhouette: float
    """The mean silhouette, from -1 to 1, or NaN if it has no meaning."""
    agreement: float
    """The mean adjusted Rand index between the labels and those of the refits."""
    recovery: np.ndarray
    """For each cluster, its mean Jaccard overlap with the most similar cluster of a refit."""
    refit_rows: int


def assess(outcome: Outcome, *, looks_like_noise: bool) -> Quality:
    """Score the clusters. `looks_like_noise` is the finding, from trying many k, that the data has none."""
    silhouette, k = _silhouette(outcome), outcome.n_clusters
    if np.isnan(silhouette):
        headline = "All rows are in one cluster." if k == 1 else f"There are too few rows to judge these {k} clusters."
        return Quality(headline, "There is nothing to compare.", np.nan, np.nan, np.full(k, np.nan), 0)
    agreement, recovery, refit_rows = _stability(outcome)
    silhouette, agreement = round(silhouette, 2), round(agreement, 2)  # the words must match the figures as shown
    distinct, on_distinct = next(words for least, *words in _DISTINCTNESS if silhouette >= least)
    stable, on_stable = next(words for least, *words in _STABILITY if agreement >= least)
    headline = (
        f"The {k:,} clusters are {distinct} {'but' if (silhouette >= 0.35) != (agreement >= 0.6) else 'and'} {stable}."
    )
    if outcome.prepared.rows.items is not None:
        if silhouette < 0.2:
            on_distinct = _ABOUT_SETS.format(noun=outcome.prepared.preparation.noun)
    elif looks_like_noise and distinct != _DISTINCTNESS[0][1]:
        headline = f"The {k:,} clusters are {stable} segments of one continuous spread."
        on_distinct = "No gaps divide the rows into natural groups, so rows near a border could go either way."
    return Quality(headline, f"{on_distinct} {on_stable}", silhouette, agreement, recovery, refit_rows)


def _silhouette(outcome: Outcome) -> float:
    rows = outcome.sample(_SILHOUETTE_ROWS)
    labels, data, metric = outcome.labels[rows], outcome.prepared.rows.data[rows], outcome.prepared.metric
    if not 1 < len(np.unique(labels)) < len(rows):
        return np.nan
    if metric == "jaccard":
        sets = data.counts.sign()
        shared, sizes = (sets @ sets.T).toarray(), sets.sum(axis=1)
        silhouettes = Silhouettes(1 - shared / (sizes[:, None] + sizes - shared), np.ones(len(rows)))
    elif sparse.issparse(data):
        silhouettes = Silhouettes.of(VectorBlock.of(data, spherical=True))
    else:
        # Chords in place of 1 - cos, which grows as their square and would flatter the clusters.
        points = data.astype(np.float64)
        silhouettes = Silhouettes.of(VectorBlock.of(unit_rows(points) if metric == "cosine" else points))
    return silhouettes.mean(labels, outcome.n_clusters)


def _stability(outcome: Outcome) -> tuple[float, np.ndarray, int]:
    rows = outcome.sample(max(_REFIT_ROWS, 10 * outcome.n_clusters))
    labels, data, weights = outcome.labels[rows], outcome.prepared.rows.data, outcome.prepared.weights
    size = max(int(_REFIT_SHARE * len(rows)), min(len(rows), outcome.n_clusters))
    generator = np.random.default_rng(outcome.seed)
    agreements, recovery = [], np.zeros(outcome.n_clusters)
    for _ in range(N_REFITS):
        part = np.sort(generator.choice(rows, size, replace=False))
        estimator = _fresh_copy(outcome, int(generator.integers(2**31)))
        with warnings.catch_warnings(action="ignore"):  # a sample may well have fewer distinct rows than clusters
            estimator.fit(data[part], sample_weight=None if weights is None else weights[part])
        agreement, overlaps = compare_labels(labels, estimator.predict(data[rows]) + 1, outcome.n_clusters)
        agreements.append(agreement)
        recovery += overlaps / N_REFITS
    return float(np.mean(agreements)), recovery, size


def compare_labels(labels: np.ndarray, others: np.ndarray, n_clusters: int) -> tuple[float, np.ndarray]:
    """The adjusted Rand index, and each cluster's best Jaccard overlap with one of the others, or NaN if it is empty.

    scikit-learn has the first, but importing its metrics takes longer than a small report.
    """
    shared = sparse.csr_array((np.ones(len(labels)), (labels, others))).tocoo()
    sizes, other_sizes = np.bincount(labels, minlength=n_clusters), np.bincount(others)
    both, ours, theirs = (float(counts @ (counts - 1.0)) for counts in (shared.data, sizes, other_sizes))
    by_chance = ours * theirs / (len(labels) * (len(labels) - 1))
    room = (ours + theirs) / 2 - by_chance
    overlaps = np.full(n_clusters, np.nan)
    np.fmax.at(overlaps, shared.row, shared.data / (sizes[shared.row] + other_sizes[shared.col] - shared.data))
    return (both - by_chance) / room if room else 1.0, overlaps


def _fresh_copy(outcome: Outcome, seed: int) -> Any:
    """The estimator with another seed, and without the settings that are tied to the whole file."""
    estimator = clone(outcome.model.estimator).set_params(random_state=seed, progress=False)
    params = estimator.get_params()
    if not isinstance(params.get("init", ""), str):
        estimator.set_params(init="k-means++")
    if params.get("max_inertia") is not None:
        estimator.set_params(max_inertia=None, n_clusters=outcome.n_clusters)
    if "min_size" in params:
        estimator.set_params(min_size="auto")
    return estimator
