"""A fitted estimator together with the preparation of its columns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from kmeanspp.estimators.saving import Saveable
from kmeanspp.files.messages import InputError, Notes, counted, listed
from kmeanspp.files.reading import matrix_table
from kmeanspp.files.table import Table, numbered_names
from kmeanspp.prepare.gathering import gather
from kmeanspp.prepare.rows import Preparation, Rows
from kmeanspp.prepare.source import Source


@dataclass(frozen=True)
class Tally:
    """The rows in each cluster, and the rows in all, labelled or not."""

    sizes: np.ndarray
    n_rows: int

    @property
    def n_labelled(self) -> int:
        return int(self.sizes.sum())

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.sizes + other.sizes, self.n_rows + other.n_rows)


@dataclass(frozen=True)
class Labelling:
    """The cluster of every row of a table, or -1, and its distance from that cluster."""

    labels: np.ndarray
    distances: np.ndarray

    def sizes(self, n_clusters: int) -> np.ndarray:
        return np.bincount(self.labels[self.labels >= 0], minlength=n_clusters)

    def tally(self, n_clusters: int) -> Tally:
        return Tally(self.sizes(n_clusters), len(self.labels))


@dataclass
class Model(Saveable):
    """What ``kmeanspp fit --model`` saves, and `kmeanspp.load` returns for such a file.

    Attributes
    ----------
    preparation : Preparation
        The columns used, as ``preparation.columns``, and what is done to them.
    estimator : estimator
        The estimator, fitted on the prepared rows.
    file_columns : list of str
        All the columns of the training file, by which those of a file with no header are found.
    marks : dict
        The decimal mark of each column in the training file.
    from_baskets : bool
        Whether each line of the training file was a list of items.
    reading : dict
        The reading options that were given for each training file, by its name.
    basket_id : list of str
        The columns that tie a basket's lines together, if the training file had one item a line.

    Examples
    --------
    >>> import kmeanspp, polars
    >>> model = kmeanspp.load("penguins.kmeanspp")  # doctest: +SKIP
    >>> model.predict(polars.read_csv("examples/penguins.csv"))[:4]  # doctest: +SKIP
    array([ 0,  0,  0, -1], dtype=int32)
    """

    preparation: Preparation
    estimator: Any
    file_columns: list[str]
    marks: dict[str, str]
    from_baskets: bool = False
    reading: dict[str, dict[str, Any]] = field(default_factory=dict)
    basket_id: list[str] = field(default_factory=list)

    @property
    def n_clusters(self) -> int:
        return len(self.centers())

    def centers(self) -> list[list[Any]]:
        """The centres in the original units or, for texts and baskets, each cluster's leading tokens."""
        return self.preparation.centers(self.estimator)

    def predict(self, X: Any) -> np.ndarray:
        """Label the rows of a pandas or Polars frame, by column name, or of an array or a list, by position.

        A row that is mostly empty, or a text with no word in common with any cluster, gets -1.
        """
        table = self.gathered(_as_table(X))
        labels = self.label(Source(table, Notes(), learnt=self.marks)).labels
        return labels if table.lines is None else labels[table.lines[1]]

    def gathered(self, table: Table) -> Table:
        """The table with one row for each basket, if the training file had one item a line."""
        if not self.basket_id:
            return table
        *ids, item = self._columns_in(table, [*self.basket_id, *self.preparation.columns])
        return gather(table, ids, item)

    def label(self, source: Source) -> Labelling:
        """Prepare and label a table."""
        names = self._columns_in(source.table.as_read, [*self.basket_id, *self.preparation.columns])[
            len(self.basket_id) :
        ]
        return self.labelling(source, self.preparation.encode(source, names))

    def labelling(self, source: Source, rows: Rows, labels: np.ndarray | None = None) -> Labelling:
        """Label prepared rows, unless their `labels` are known, and put the results back among the table's rows."""
        if not rows.usable.any():
            return Labelling(np.full(len(rows.usable), -1, np.int32), np.full(len(rows.usable), np.nan))
        labels, distances = self.preparation.label(self.estimator, rows.data, labels)
        if apart := int((labels < 0).sum()):
            source.notes.add(f"Left {counted(apart, 'row')} unlabelled as belonging to no cluster.")
        return Labelling(rows.spread_out(labels, -1), rows.spread_out(np.where(labels < 0, np.nan, distances), np.nan))

    def _columns_in(self, table: Table, wanted: list[str]) -> list[str]:
        """The table's names for the columns that the model needs."""
        present = table.cells.columns
        if self.from_baskets or (len(present) == len(wanted) == 1 and not table.named):
            return present
        had_no_names = self.file_columns == numbered_names(len(self.file_columns))
        if not table.named or had_no_names:
            for layout in (self.file_columns, wanted):
                if len(layout) == len(present):
                    names = dict(zip(layout, present, strict=True))
                    return [names[name] for name in wanted]
            if not table.named:
                raise InputError(
                    f"{table.name} has {counted(len(present), 'column')} and no header, and the model needs "
                    f"{len(wanted):,}: {listed(wanted)}. Add a header, or keep only those."
                )
        found = [table.find(name) for name in wanted]
        if lacking := [name for name, match in zip(wanted, found, strict=True) if match is None]:
            raise InputError(f"{table.name} lacks {listed(lacking)}, which the model needs. Add or rename columns.")
        return [name for name in found if name is not None]


def _as_table(X: Any) -> Table:
    name = "The input"
    if isinstance(X, pl.DataFrame):
        return Table.of(X, name)
    if hasattr(X, "columns"):
        # Plain lists spare pandas users a dependency on PyArrow.
        cells = {str(title): X[title].astype(object).where(X[title].notna(), None).tolist() for title in X.columns}
        return Table.of(pl.DataFrame(cells, strict=False), name)
    items = X if isinstance(X, np.ndarray) else list(X)
    if len(items) and not isinstance(items[0], str) and not _is_basket(items[0]):
        return matrix_table(np.asarray(items, dtype=getattr(items, "dtype", np.float64)), name)
    column = [item if item is None or isinstance(item, str) else list(item) for item in items]
    return Table.of(pl.DataFrame({"column_1": column}), name, named=False)


def _is_basket(item: Any) -> bool:
    return isinstance(item, list | tuple | set | frozenset) and all(isinstance(token, str) for token in item)
