"""Choosing k for prepared rows."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

import kmeanspp
from kmeanspp.cli.methods import Method
from kmeanspp.files.messages import Notes, listed
from kmeanspp.prepare.selection import Prepared
from kmeanspp.prepare.texts import tf_idf

if TYPE_CHECKING:
    from kmeanspp.algorithms.choosing import KChoice

_SAMPLE_OF_SETS = 5000
_LARGEST_K_COMPARED = 300
_TOPIC_COUNTS = (*range(1, 11), 12, 15, 20, 25, 30, 40, 50)
_PLATEAU = 0.85


def compare_k(method: Method, prepared: Prepared, in_use: int | None = None) -> "KChoice | None":
    """What `choose_k` finds, or None if there are too few rows to compare. The range covers `in_use`."""
    data, weights, items = prepared.rows.data, prepared.weights, prepared.rows.items
    rows = np.arange(int(prepared.rows.usable.sum())) if weights is None else np.flatnonzero(weights)
    if len(rows) < 4:
        return None
    if items is not None:
        rows = np.sort(np.random.default_rng(method.seed).permutation(rows)[:_SAMPLE_OF_SETS])
        data, weights = tf_idf(items[rows]), None if weights is None else weights[rows]
    metric = "euclidean" if prepared.metric == "euclidean" else "cosine"
    choose = partial(
        kmeanspp.choose_k, data, sample_weight=weights, metric=metric, random_state=method.seed, n_jobs=method.n_jobs
    )
    has_topics = prepared.preparation.noun == "word"
    choice = choose([k for k in _TOPIC_COUNTS if k <= max(3, len(rows) / 4)] if has_topics else None)
    if in_use is not None and max(choice.k_values) < in_use <= min(_LARGEST_K_COMPARED, len(rows) / 2):
        further = np.linspace(max(choice.k_values), 1.25 * in_use, 6).astype(int)
        choice = choose([*choice.k_values, *further, in_use])
    return _at_plateau(choice) if has_topics and choice.verdict != "clear" else choice


def _at_plateau(choice: "KChoice") -> "KChoice":
    """The cost of short texts falls too evenly to have an elbow, but their silhouette levels off with the topics."""
    scores = np.nan_to_num(choice.silhouette)
    if scores.max() <= 0:
        return choice
    k = int(choice.k_values[np.argmax(scores >= _PLATEAU * scores.max())])
    others = dict.fromkeys([int(choice.k_values[scores.argmax()]), choice.k])
    reason = f"No k stands out, so {k} is the fewest clusters that are nearly as distinct as any number tried."
    return replace(choice, k=k, verdict="elbow", reason=reason, runners_up=tuple(n for n in others if n != k))


def note_choice(choice: "KChoice | None", prepared: Prepared, notes: Notes) -> int:
    """Say which k was chosen and why, and return it."""
    if choice is None:
        notes.add("Made one cluster, as there are too few rows to choose k.", "-k")
        return 1
    basis = ", by k-means on TF-IDF weights" if prepared.metric == "jaccard" else ""
    others = f" Next best: {listed(choice.runners_up)}." if choice.runners_up else ""
    notes.add(f"Chose k = {choice.k}{basis}. {choice.reason}{others}", "-k")
    return choice.k
