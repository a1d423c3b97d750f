"""What every way of preparing a table has in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from kmeanspp.estimators.saving import Saveable
from kmeanspp.estimators.set_inputs import Items
from kmeanspp.files.messages import counted
from kmeanspp.prepare.source import Source
from kmeanspp.threads import over_ranges

_BLOCK_CELLS = 2**17


@dataclass(frozen=True)
class Rows:
    """A table's usable rows, ready for an estimator."""

    data: Any
    """A matrix or, for Jaccard, the `items`."""
    usable: np.ndarray
    """Which of the table's rows these are."""
    values: pl.DataFrame | None = None
    """Their measures in the original units, with gaps as they were."""
    items: Items | None = None
    """Their words or items."""

    def spread_out(self, results: np.ndarray, filler: float) -> np.ndarray:
        """One result for each row of the table, given one for each usable row."""
        full = np.full(len(self.usable), filler, dtype=results.dtype)
        full[self.usable] = results
        return full


@dataclass
class Preparation(Saveable, ABC):
    """What was learnt from a table about turning it, or another like it, into an estimator's input."""

    columns: list[str]

    @property
    def noun(self) -> str:
        """What the rows are compared by."""
        return "column"

    @abstractmethod
    def encode(self, source: Source, names: list[str]) -> Rows:
        """Prepare a table, in which `names` stand for `columns`."""

    @abstractmethod
    def centers(self, estimator: Any) -> list[list[Any]]:
        """The fitted centres in the file's own terms."""

    def label(self, estimator: Any, data: Any, labels: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's cluster, and its distance from it. `labels` are given if the estimator was fitted on `data`."""
        labels = estimator.predict(data) if labels is None else labels
        return labels, self.distances(estimator, data, np.maximum(labels, 0))

    def distances(self, estimator: Any, data: Any, labels: np.ndarray) -> np.ndarray:
        """How far each row is from the centre of its cluster, by the estimator's metric."""
        centers = np.asarray(estimator.cluster_centers_, dtype=np.float64)
        on_sphere = estimator.metric == "cosine"
        distances = np.empty(len(labels))
        step = max(1, _BLOCK_CELLS // data.shape[1])

        def measure(start: int, stop: int) -> None:
            for first in range(start, stop, step):
                span = slice(first, first + step)
                rows, own = data[span].astype(np.float64, copy=False), centers[labels[span]]
                gaps = unit_rows(rows) - unit_rows(own) if on_sphere else rows - own
                squares = np.einsum("ij,ij->i", gaps, gaps)
                # Half the squared chord is 1 - cos, with no digits lost at small angles.
                distances[span] = np.where(rows.any(axis=1), squares / 2, 1.0) if on_sphere else np.sqrt(squares)

        over_ranges(measure, len(labels), 3 * data.size, pl.thread_pool_size(), step)
        return distances


def note_unlabelled(source: Source, usable: np.ndarray, reason: str) -> None:
    if not usable.all():
        first = source.table.place(int(usable.argmin()))
        source.notes.add(f"Left {counted(int((~usable).sum()), 'row')} unlabelled as {reason} (first: {first}).")


def unit_rows(rows: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1))
