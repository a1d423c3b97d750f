"""How distinct and how stable the clusters are, measured on samples, and said in plain words."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score, pairwise_distances, silhouette_samples
from sklearn.metrics.cluster import contingency_matrix
from sklearn.preprocessing import normalize

from kmeanspp.prepare.texts import count_tokens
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
    distinct, on_distinct = next(words for least, *words in _DISTINCTNESS if silhouette >= least)
    stable, on_stable = next(words for least, *words in _STABILITY if agreement >= least)
    headline = (
        f"The {k:,} clusters are {distinct} {'but' if (silhouette >= 0.35) != (agreement >= 0.6) else 'and'} {stable}."
    )
    if outcome.prepared.rows.tokens is not None:
        if silhouette < 0.2:
            on_distinct = _ABOUT_SETS.format(noun=outcome.prepared.preparation.noun)
    elif looks_like_noise and distinct != _DISTINCTNESS[0][1]:
        headline = f"The data shows no natural clusters. These {k:,} are {stable} segments of it."
        on_distinct = _DISTINCTNESS[-1][2]
    return Quality(headline, f"{on_distinct} {on_stable}", silhouette, agreement, recovery, refit_rows)


def _silhouette(outcome: Outcome) -> float:
    rows = outcome.sample(_SILHOUETTE_ROWS)
    labels, data, metric = outcome.labels[rows], outcome.data_of(rows), outcome.prepared.metric
    if not 1 < len(np.unique(labels)) < len(rows):
        return np.nan
    if metric == "jaccard":
        sets = count_tokens(data)[0].sign()
        shared, sizes = (sets @ sets.T).toarray(), sets.sum(axis=1)
        distances = 1 - shared / (sizes[:, None] + sizes - shared)
    elif sparse.issparse(data):
        distances = pairwise_distances(data, metric="cosine")
    else:
        # Chords in place of 1 - cos, which grows as their square and would flatter the clusters.
        points = normalize(data.astype(np.float64)) if metric == "cosine" else data.astype(np.float64)
        distances = pairwise_distances(points - points.mean(axis=0))
    return float(silhouette_samples(distances, labels, metric="precomputed").mean())


def _stability(outcome: Outcome) -> tuple[float, np.ndarray, int]:
    rows = outcome.sample(max(_REFIT_ROWS, 10 * outcome.n_clusters))
    labels, data, weights = outcome.labels[rows], outcome.data_of(rows), outcome.prepared.weights
    size = max(int(_REFIT_SHARE * len(rows)), min(len(rows), outcome.n_clusters))
    generator = np.random.default_rng(outcome.seed)
    agreements, recovery = [], np.full(outcome.n_clusters, np.nan)
    recovery[labels] = 0
    for _ in range(N_REFITS):
        part = np.sort(generator.choice(rows, size, replace=False))
        estimator = _fresh_copy(outcome, int(generator.integers(2**31)))
        with warnings.catch_warnings(action="ignore"):  # a sample may well have fewer distinct rows than clusters
            estimator.fit(outcome.data_of(part), sample_weight=None if weights is None else weights[part])
        again = estimator.predict(data)
        agreements.append(adjusted_rand_score(labels, again))
        shared = contingency_matrix(labels, again, sparse=True)
        either = (
            np.asarray(shared.sum(axis=1)).ravel()[shared.tocoo().row] + np.ravel(shared.sum(axis=0))[shared.indices]
        )
        shared = shared.astype(np.float64)
        shared.data /= either - shared.data
        recovery[np.unique(labels)] += shared.max(axis=1).toarray().ravel() / N_REFITS
    return float(np.mean(agreements)), recovery, size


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
