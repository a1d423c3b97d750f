"""Preparing texts and baskets: as sets of tokens for Jaccard, or weighted by TF-IDF for cosine."""

import csv
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from kmeanspp.estimators.set_inputs import Items, read_tokens
from kmeanspp.files.cells import as_text, is_missing, spread
from kmeanspp.prepare.rows import Preparation, Rows, note_unlabelled
from kmeanspp.prepare.source import Source

_CENTER_TOKENS = 10
_MAX_VOCABULARY = 50_000
_ID, _ID_SAMPLE_ROWS = r"^#?[a-z]{0,3}-?[0-9]+$", 1000
_BRACKETED = r"(?s)^\s*(?:\[.*\]|\{.*\})?\s*$"
_LISTED_ITEM = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^,\s][^,]*"""


@dataclass
class Sets(Preparation):
    """Each row becomes a set of tokens. A row with none is left unlabelled."""

    @abstractmethod
    def items(self, source: Source, names: list[str]) -> Items:
        """The tokens of every row."""

    def encode(self, source: Source, names: list[str]) -> Rows:
        items = self.items(source, names)
        usable = np.diff(items.counts.indptr) > 0
        note_unlabelled(source, usable, f"having no {self.noun}s")
        kept = items[usable]
        return Rows(kept, usable, items=kept)

    def centers(self, estimator: Any) -> list[list[Any]]:
        return [list(tokens) for tokens in estimator.top_tokens(_CENTER_TOKENS)]

    def label(self, estimator: Any, data: Any, labels: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        if labels is not None:
            return labels, estimator.distances_
        found = estimator._nearest(data)  # one search gives both
        return found.labels, found.distances


@dataclass
class Texts(Sets):
    """The words of one column."""

    tokenizer: str | None

    @property
    def noun(self) -> str:
        return "word"

    def items(self, source: Source, names: list[str]) -> Items:
        cells = as_text(source.table.cells[names[0]])
        return read_tokens(cells.set(is_missing(cells), "").to_list(), self.tokenizer)


@dataclass
class Baskets(Sets):
    """Items that are never split into words: those listed in cells, or with `flags` the columns that hold 1."""

    separator: str | None
    flags: bool = False
    numbered: bool = False
    """Whether a number at the start of a row is its id."""

    @property
    def noun(self) -> str:
        return "item"

    @classmethod
    def learn(cls, source: Source, names: list[str]) -> "Baskets":
        """One column lists its items with a separator. Several hold one item each."""
        cells = source.table.cells[names[0]]
        if len(names) > 1 or cells.dtype != pl.String:
            return cls(names, None)
        counts = {mark: spread(cells).str.count_matches(mark, literal=True).sum() for mark in ",;|"}
        return cls(names, max(counts, key=counts.__getitem__))

    def items(self, source: Source, names: list[str]) -> Items:
        if self.flags:
            present = source.numbers(names).fill_null(0).to_numpy() != 0
            order = np.argsort(self.columns)
            return Items(sparse.csr_array(present[:, order], dtype=np.float32), sorted(self.columns))
        lists = self._lists(source, names)
        if self.numbered:
            has_id = lists.list.first().str.contains(_ID).fill_null(False)
            lists = lists.list.slice(1).zip_with(has_id, lists)
        return read_tokens(lists.to_list())

    def starts_with_ids(self, source: Source) -> bool:
        """Whether the rows start with numbers that occur nowhere else, and go on with words."""
        lists = self._lists(source, self.columns, _ID_SAMPLE_ROWS).slice(1)  # the first may be a header
        first, rest = lists.list.first().drop_nulls(), lists.list.slice(1).explode().drop_nulls()
        are_ids = len(first) >= 10 and first.is_unique().all() and first.str.contains(_ID).all()
        return are_ids and rest.str.contains(_ID).sum() * 2 < len(rest)

    def _lists(self, source: Source, names: list[str], n_rows: int | None = None) -> pl.Series:
        separator = source.table.separator if source.table.baskets else self.separator
        lists = pl.DataFrame([_listed_items(source.table.cells[name][:n_rows], separator) for name in names])
        item = pl.element().str.normalize("NFC").str.strip_chars().str.to_lowercase()
        items = pl.concat_list(pl.all()).list.eval(item).list.eval(pl.element().filter(~pl.element().is_in(["", "na"])))
        return lists.select(items).to_series()


def _listed_items(cells: pl.Series, separator: str | None) -> pl.Series:
    lists = pl.List(pl.String)
    if isinstance(cells.dtype, pl.List | pl.Array):
        return cells.cast(lists).fill_null([])
    cells = as_text(cells).fill_null("")
    if separator is None:
        return cells.reshape((-1, 1)).arr.to_list()
    if separator == "," and cells.str.contains(_BRACKETED).all():  # as Python, JSON and PostgreSQL write lists
        found = cells.str.strip_chars().str.slice(1).str.head(-1).str.extract_all(_LISTED_ITEM)
        return found.list.eval(pl.element().str.strip_chars("'\""))
    if not cells.str.contains('"', literal=True).any():
        return cells.str.split(separator)
    lines = cells.str.replace_all(r"[\r\n]", " ")
    return pl.Series(
        cells.name, [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines], lists
    )


@dataclass
class Weighted(Preparation):
    """Sets as unit vectors of TF-IDF weights. A row with no known token is left unlabelled."""

    sets: Sets
    vocabulary: list[str]
    idf: np.ndarray

    @property
    def noun(self) -> str:
        return self.sets.noun

    @classmethod
    def learn(cls, sets: Sets, items: Items) -> "Weighted":
        return cls(sets.columns, sets, *_learn_idf(items))

    def encode(self, source: Source, names: list[str]) -> Rows:
        return self.encode_rows(source, self.sets.encode(source, names))

    def encode_rows(self, source: Source, rows: Rows) -> Rows:
        vectors = _weigh(rows.data, self.vocabulary, self.idf)
        known = np.diff(vectors.indptr) > 0
        note_unlabelled(source, rows.spread_out(known, True), f"having no {self.noun} that the model knows")
        return Rows(vectors[known], rows.spread_out(known, False), items=rows.data[known])

    def centers(self, estimator: Any) -> list[list[Any]]:
        """The tokens that weigh most in each centre, beyond their weight in the others."""
        centers = estimator.cluster_centers_
        total, leading = centers.sum(axis=0), []
        for center in centers:
            excess = center - (total - center) / max(1, len(centers) - 1)
            best = np.argsort(-excess, kind="stable")[:_CENTER_TOKENS]
            leading.append([self.vocabulary[at] for at in best if excess[at] > 0])
        return leading

    def distances(self, estimator: Any, data: Any, labels: np.ndarray) -> np.ndarray:
        centers = estimator.cluster_centers_
        row_of = np.repeat(np.arange(len(labels)), np.diff(data.indptr))
        dots = np.bincount(row_of, data.data * centers[labels[row_of], data.indices], len(labels))
        return np.asarray(np.maximum(1 - dots / np.maximum(np.linalg.norm(centers, axis=1), 1e-300)[labels], 0))


def tf_idf(items: Items) -> Any:
    """Rows as sparse unit vectors, with weights learnt from these rows alone."""
    return _weigh(items, *_learn_idf(items))


def _learn_idf(items: Items) -> tuple[list[str], np.ndarray]:
    frequency = np.bincount(items.counts.indices)
    commonest = np.sort(np.argsort(-frequency, kind="stable")[: min(_MAX_VOCABULARY, np.count_nonzero(frequency))])
    return [items.vocabulary[at] for at in commonest], np.log((1 + len(items)) / (1 + frequency[commonest])) + 1


def _weigh(items: Items, vocabulary: list[str], idf: np.ndarray) -> Any:
    vectors = items.counts_of(vocabulary).astype(np.float64)
    vectors.data = (1 + np.log(vectors.data)) * idf[vectors.indices]
    vectors.data /= np.repeat(np.sqrt(vectors.power(2).sum(axis=1)), np.diff(vectors.indptr))
    return vectors
