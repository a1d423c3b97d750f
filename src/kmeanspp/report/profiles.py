"""What sets each cluster apart, and a name made from it."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from kmeanspp.estimators.set_inputs import Items
from kmeanspp.files.messages import shortened
from kmeanspp.prepare.measures import Measures, Places
from kmeanspp.report.outcome import Outcome

_NOTABLE = 0.4  # standard deviations from the overall mean
_UNIT = re.compile(r"(?<=\w)(?: ?[(\[][^(\[]*[)\]]| (?:[mck]m|[mk]?g|ml|kwh|usd|eur|gbp))$")


@dataclass(frozen=True)
class Medians:
    """Columns in their original units."""

    columns: list[str]
    overall: np.ndarray
    by_cluster: np.ndarray

    @classmethod
    def of(cls, values: pl.DataFrame, labels: np.ndarray, n_clusters: int) -> "Medians":
        renamed = values.rename({name: str(at) for at, name in enumerate(values.columns)})
        grouped = renamed.with_columns(label=labels).filter(pl.col("label") >= 0).group_by("label").median()
        by_cluster = np.full((n_clusters, values.width), np.nan)
        by_cluster[grouped["label"].to_numpy()] = grouped.drop("label").to_numpy()
        return cls(values.columns, values.median().to_numpy()[0], by_cluster)


@dataclass(frozen=True)
class Token:
    """A word or item, with the share of a cluster's rows and of all rows that have it."""

    text: str
    column: int
    share: float
    overall: float


@dataclass(frozen=True)
class Profiles:
    names: list[str]
    medians: Medians | None = None
    effects: np.ndarray | None = None
    """For each cluster and column, how many standard deviations its mean lies from the overall one, after any log."""
    tokens: list[list[Token]] | None = None
    token_shares: Any = None
    """A sparse matrix of the share of each cluster's rows that have each token."""


def profile(outcome: Outcome) -> Profiles:
    """Describe every cluster."""
    rows, preparation, k = outcome.prepared.rows, outcome.prepared.preparation, outcome.n_clusters
    if rows.items is not None:
        return _profile_sets(outcome, rows.items)
    if isinstance(preparation, Places) and rows.values is not None:
        medians = Medians.of(rows.values, outcome.labels, k)
        return Profiles([_place_name(*center) for center in outcome.model.centers()], medians)
    if not isinstance(preparation, Measures) or rows.values is None:
        return Profiles([f"Cluster {cluster}" for cluster in range(k)])
    medians = Medians.of(rows.values, outcome.labels, k)
    effects = _effects(rows.data, outcome.labels, k)
    # A name stands beside the medians: a trait counts half if they do not show it, and not at all if they deny it.
    traits = effects * (1 + np.sign(np.nan_to_num(effects * (medians.by_cluster - medians.overall)))) / 2
    unseen = (outcome.sizes == 0) & (outcome.tally.sizes > 0)
    names = ["Too rare to describe" if unseen[at] else name for at, name in enumerate(_names(medians.columns, traits))]
    return Profiles(names, medians, effects)


def cluster_means(data: Any, labels: np.ndarray, n_clusters: int) -> Any:
    """The mean row of each cluster, dense or sparse as the data is, and zero for an empty cluster."""
    rows = np.flatnonzero(labels >= 0)
    shares = 1 / np.bincount(labels[rows], minlength=n_clusters)[labels[rows]]
    shares = shares.astype(np.result_type(data.dtype, np.float32))  # a wider type would copy the data
    return sparse.csr_array((shares, (labels[rows], rows)), shape=(n_clusters, len(labels))) @ data


def _effects(data: np.ndarray, labels: np.ndarray, n_clusters: int) -> np.ndarray:
    sample = data[:: max(1, data.size // 2_000_000)].astype(np.float64)
    sizes = np.bincount(labels[labels >= 0], minlength=n_clusters)
    means, spread = cluster_means(data, labels, n_clusters), sample.std(axis=0)
    gaps = np.where(sizes[:, None] > 0, means - np.average(means, axis=0, weights=sizes), 0)
    return np.asarray(gaps / np.where(spread > 0, spread, np.inf))


def _names(columns: Sequence[str], effects: np.ndarray) -> list[str]:
    """Two traits for each cluster, and more, or their strengths, where clusters would share a name."""
    columns = _in_words(columns)
    traits = [[(columns[at], row[at]) for at in np.argsort(-np.abs(row), kind="stable")[:4]] for row in effects]
    names = [_name(found[:2], graded=False) for found in traits]
    for count, graded in ((3, False), (2, True), (4, True)):
        uses = Counter(names)
        names = [
            _name(found[:count], graded) if uses[name] > 1 else name for name, found in zip(names, traits, strict=True)
        ]
    return names


def _in_words(columns: Sequence[str]) -> Sequence[str]:
    """Column names for use in a phrase: without underscores, shouting or units, if they stay distinct."""
    plain = [_UNIT.sub("", name.replace("_", " ")[:200]) for name in columns]
    words = [shortened(name.lower() if name.isupper() and len(name) > 4 else name) for name in plain]
    return words if len(set(words)) == len(words) else [shortened(name, 80) for name in columns]


def _name(traits: Sequence[tuple[str, float]], graded: bool) -> str:
    words = []
    for column, effect in traits:
        if abs(effect) >= (_NOTABLE / 2 if graded else _NOTABLE):
            grade = "very " if graded and abs(effect) > 1.25 else "slightly " if abs(effect) < _NOTABLE else ""
            words.append(f"{grade}{'high' if effect > 0 else 'low'} {column}")
    name = ", ".join(words) or "near the average"
    return name[0].upper() + name[1:]


def _place_name(latitude: float, longitude: float) -> str:
    return f"Around {abs(latitude):.2f}°{'NS'[latitude < 0]}, {abs(longitude):.2f}°{'EW'[longitude < 0]}"


def _profile_sets(outcome: Outcome, items: Items) -> Profiles:
    """Each cluster's leading tokens, with how common they are in it and overall."""
    leading_tokens = [sorted(leading, key=_says_little) for leading in outcome.model.centers()]
    vocabulary = sorted({token for leading in leading_tokens for token in leading})
    holds = items.counts_of(vocabulary).astype(np.float64).sign()
    overall, shares = holds.mean(axis=0), cluster_means(holds, outcome.labels, outcome.n_clusters).todok()
    column = {token: at for at, token in enumerate(vocabulary)}
    found = [
        [Token(token, column[token], shares[cluster, column[token]], overall[column[token]]) for token in leading]
        for cluster, leading in enumerate(leading_tokens)
    ]
    names = [", ".join(shortened(token, 30) for token in leading[:3]) or "Mixed" for leading in leading_tokens]
    return Profiles(names, tokens=found, token_shares=shares.tocsr())


def _says_little(token: str) -> bool:
    return token.isdigit() or len(token.encode()) == 1


def format_number(value: float) -> str:
    """Four significant digits or all the whole ones, for reading rather than for computing."""
    if not math.isfinite(value):
        return "\N{EN DASH}"
    if abs(value) >= 1e15 or 0 < abs(value) < 1e-4:
        return f"{value:.3g}"
    decimals = 0 if abs(value) >= 1000 or not value else 3 - math.floor(math.log10(abs(value)))
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").removesuffix(".") if decimals else text.replace("-0", "0")


def format_share(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"
