"""Preparing numbers: columns of measures, latitude and longitude, or a column of vectors."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import polars as pl

from kmeanspp.files.cells import first_true
from kmeanspp.files.messages import InputError, counted, listed
from kmeanspp.prepare.rows import Preparation, Rows, note_unlabelled
from kmeanspp.prepare.source import Source, for_each_column
from kmeanspp.threads import over_ranges

EARTH_RADIUS_KM = 6371.0088
_HEAVY_SKEW = 2.0
_BLOCK_ROWS = 4096
_LARGEST = 1e150  # its square still fits a float


@dataclass
class Measures(Preparation):
    """Gaps take the median, heavy tails become log(1 + x / floor), and then each column is shifted and divided."""

    medians: np.ndarray
    floors: np.ndarray
    """The value below which a column's logarithm levels off, or 0 for a column with no logarithm."""
    offsets: np.ndarray
    scales: np.ndarray

    @classmethod
    def learn(cls, values: pl.DataFrame, weights: np.ndarray | None, *, logs: bool, standardise: bool) -> "Measures":
        """Learn from the usable rows of `values`. A row of weight 0 has no say."""
        counting = _usable(values) if weights is None else _usable(values) & (weights > 0)
        if not counting.all():
            values, weights = values.filter(counting), None if weights is None else weights[counting]
        names, width = values.columns, values.width
        if values.is_empty():
            return cls(names, np.zeros(width), np.zeros(width), np.zeros(width), np.ones(width))

        def describe(name: str) -> tuple[float, float, float, float]:
            column = values[name]
            median = cast(float, column.median() or 0.0)
            if not standardise:
                return median, 0.0, 0.0, 1.0
            floor = _floor_of_heavy_tail(column) if logs else 0.0
            numbers = column.to_numpy().astype(np.float64, copy=False)
            numbers = np.where(np.isnan(numbers), median, numbers) if column.has_nulls() else numbers
            numbers = _logged(numbers, floor) if floor else numbers
            mean = np.average(numbers, weights=weights)
            spread = np.sqrt(np.average(np.square(numbers - mean), weights=weights))
            return median, floor, mean, spread if spread > 1e-14 * abs(mean) else 1.0

        return cls(names, *np.array(for_each_column(describe, names, values.height)).T.copy())

    @property
    def logged(self) -> list[str]:
        return [name for name, floor in zip(self.columns, self.floors, strict=True) if floor]

    @property
    def changes_values(self) -> bool:
        return bool(self.floors.any() or self.offsets.any() or (self.scales != 1).any())

    def encode(self, source: Source, names: list[str]) -> Rows:
        return self.encode_values(source, read_measures(source, names))

    def encode_values(self, source: Source, values: pl.DataFrame) -> Rows:
        usable = _usable(values)
        if not usable.all():
            values = values.filter(usable)
            note_unlabelled(source, usable, "mostly empty")
        gaps = {column.name: column.null_count() for column in values if column.has_nulls()}
        if gaps and np.isnan(self.medians).any():  # an estimator saved from Python has no medians
            name = next(iter(gaps))
            row = int(np.flatnonzero(usable)[values[name].is_null().arg_max()])
            raise InputError(f"{source.table.place(row)}, column {name} has no number. Fill it in, or remove the row.")
        if gaps:
            where = listed([f"{count:,} in {name}" for name, count in gaps.items()], most=5)
            source.notes.add(f"Filled {counted(sum(gaps.values()), 'gap')} with the median: {where}.", "--exclude")
        matrix = source.table.matrix
        is_whole_matrix = matrix is not None and values.columns == source.table.cells.columns and usable.all()
        if is_whole_matrix and not gaps and not self.changes_values:
            return Rows(matrix, usable, values)
        return Rows(self._scaled(values), usable, values)

    def _scaled(self, values: pl.DataFrame) -> np.ndarray:
        columns, logged = [column.to_numpy() for column in values], self.floors > 0
        scaled = np.empty(values.shape)

        def fill(start: int, stop: int) -> None:
            for first in range(start, stop, _BLOCK_ROWS):
                span = slice(first, min(first + _BLOCK_ROWS, stop))
                rows = np.array([column[span] for column in columns], np.float64).T
                np.copyto(rows, self.medians, where=np.isnan(rows))
                rows[:, logged] = _logged(rows[:, logged], self.floors[logged])
                rows -= self.offsets
                np.divide(rows, self.scales, out=scaled[span])

        over_ranges(fill, len(scaled), 5 * scaled.size, pl.thread_pool_size(), step=_BLOCK_ROWS)
        return scaled

    def centers(self, estimator: Any) -> list[list[Any]]:
        return list(self.restore(estimator.cluster_centers_).tolist())

    def restore(self, points: np.ndarray) -> np.ndarray:
        """Prepared points back in the original units."""
        restored: np.ndarray = points * self.scales + self.offsets
        logs = restored[:, self.floors > 0]
        restored[:, self.floors > 0] = np.sign(logs) * np.expm1(np.abs(logs)) * self.floors[self.floors > 0]
        return restored


def read_measures(source: Source, names: list[str]) -> pl.DataFrame:
    """The numbers of the columns, which must each have some, and none too large to square."""
    values = source.numbers(names)
    for column in values:
        strays = source.readings(column.name).strays
        if len(strays) and not column.count():
            raise InputError(f"{source.describe_cell(strays[0], column.name)}, not a number. Use numeric columns only.")
        if column.dtype == pl.Float64 and (too_large := np.abs(column.to_numpy()) > _LARGEST).any():
            row = int(too_large.argmax())
            raise InputError(f"{source.describe_cell(row, column.name)}, which is too large. Correct it or clear it.")
    return values


def _usable(values: pl.DataFrame) -> np.ndarray:
    gaps = np.zeros(values.height, dtype=np.int32)
    for column in values:
        if column.has_nulls():
            gaps += column.is_null().to_numpy()
    return gaps * 2 <= values.width


def _logged(numbers: np.ndarray, floor: float | np.ndarray) -> np.ndarray:
    return np.asarray(np.sign(numbers) * np.log1p(np.abs(numbers) / floor))


def _floor_of_heavy_tail(column: pl.Series) -> float:
    """A small value of the column's own, so that the result does not depend on its units; 0 if the tail is light."""
    if not (column.skew() or 0) > _HEAVY_SKEW or (column < 0).any():
        return 0.0
    return float(column.filter(column > 0).quantile(0.05) or 0)


@dataclass
class Places(Preparation):
    """Latitude and longitude as points on the unit sphere, for clustering by cosine."""

    def encode(self, source: Source, names: list[str]) -> Rows:
        values = read_measures(source, names)
        for column, limit in zip(values, (90, 360), strict=True):
            if (row := first_true(column.abs() > limit)) is not None:
                raise InputError(
                    f"{source.describe_cell(row, column.name)}, which is beyond {limit} degrees. "
                    "Correct it, or give --scale standard if these are not degrees."
                )
        usable = values.select(pl.all_horizontal(pl.all().is_not_null())).to_series().to_numpy()
        note_unlabelled(source, usable, "lacking a coordinate")
        values = values.filter(usable)
        latitude, longitude = np.radians(values.cast(pl.Float64).to_numpy().T)
        points = [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
        return Rows(np.column_stack(points), usable, values)

    def centers(self, estimator: Any) -> list[list[Any]]:
        x, y, z = estimator.cluster_centers_.T
        return list(np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])).tolist())

    def distances(self, estimator: Any, data: Any, labels: np.ndarray) -> np.ndarray:
        """Kilometres along the Earth's surface."""
        half_chords = np.sqrt(super().distances(estimator, data, labels) / 2)
        return np.asarray(2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(half_chords, 1)))


@dataclass
class Vectors(Preparation):
    """One column whose cells are lists of numbers, such as embeddings, used as they are."""

    width: int

    def encode(self, source: Source, names: list[str]) -> Rows:
        cells = source.table.cells[names[0]]
        usable = cells.is_not_null().to_numpy()
        try:
            element = pl.Float32 if getattr(cells.dtype, "inner", None) == pl.Float32 else pl.Float64
            matrix = cells.drop_nulls().cast(pl.Array(element, self.width)).to_numpy()
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f"{source.table.name}, column {cells.name} must hold lists of {self.width} numbers. Correct the others."
            ) from error
        finite = np.isfinite(matrix).all(axis=1)
        if not (usable.all() and finite.all()):
            usable = usable.copy()
            usable[usable], matrix = finite, matrix[finite]
            note_unlabelled(source, usable, "lacking numbers")
        return Rows(matrix, usable)

    def centers(self, estimator: Any) -> list[list[Any]]:
        return list(estimator.cluster_centers_.tolist())
