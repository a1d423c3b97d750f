"""What every way of preparing a table has in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from kmeanspp.estimators.saving import Saveable
from kmeanspp.files.messages import counted
from kmeanspp.prepare.source import Source

_BLOCK_CELLS = 2**17


@dataclass(frozen=True)
class Rows:
    """A table's usable rows, ready for an estimator."""

    data: Any
    """A matrix, or a list of sets of tokens."""
    usable: np.ndarray
    """Which of the table's rows these are."""
    values: pl.DataFrame | None = None
    """Their measures in the original units, with gaps as they were."""
    tokens: Sequence[Sequence[str]] | None = None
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

    def distances(self, estimator: Any, data: Any, labels: np.ndarray) -> np.ndarray:
        """How far each row is from the centre of its cluster, by the estimator's metric."""
        centers = np.asarray(estimator.cluster_centers_, dtype=np.float64)
        on_sphere = estimator.metric == "cosine"
        distances = np.empty(len(labels))
        step = max(1, _BLOCK_CELLS // data.shape[1])
        for start in range(0, len(labels), step):
            rows, own = data[start : start + step].astype(np.float64, copy=False), centers[labels[start : start + step]]
            gaps = _unit_rows(rows) - _unit_rows(own) if on_sphere else rows - own
            squares = np.einsum("ij,ij->i", gaps, gaps)
            # Half the squared chord is 1 - cos, with no digits lost at small angles.
            found = np.where(rows.any(axis=1), squares / 2, 1.0) if on_sphere else np.sqrt(squares)
            distances[start : start + step] = found
        return distances


def note_unlabelled(source: Source, usable: np.ndarray, reason: str) -> None:
    if not usable.all():
        first = source.table.place(int(usable.argmin()))
        source.notes.add(f"Left {counted(int((~usable).sum()), 'row')} unlabelled as {reason} (first: {first}).")


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1))
