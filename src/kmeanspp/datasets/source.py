"""Rows that come in parts, and how tasks reach them. Each place where rows can live has its own `Source`."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, reduce
from typing import Any, Protocol, TypeVar

import numpy as np
from scipy import sparse

from kmeanspp.arrays import NO_FLOATS, Array, Floats, Indices
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.part import Picked, Seeds
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.datasets.dataset import Block, Dataset
from kmeanspp.datasets.selection import Selectable, Selection, select

Result = TypeVar("Result")


class PartBlock(Block, Selectable, Protocol):
    """A block that is one part of a data set, and so must also answer for centres that are not among its own rows."""

    weights: Floats

    def largest(self) -> float:
        """The largest magnitude. Finding it refuses values that have no distances."""

    def uniforms(self, seed: int, start: int, stop: int) -> Floats: ...

    def distances(self, positions: Array, dtype: np.dtype[np.floating]) -> Array: ...

    def seeding_mass(self, seeds: Seeds | None) -> float:
        """The weighted sum of the rows' costs, which are 1 before there is a seed."""

    def locate(self, seeds: Seeds | None, targets: Floats) -> tuple[Indices, Floats]:
        """The rows at which the running sum of weight times cost passes each target, and their costs."""

    def gains(self, seeds: Seeds, proposals: Floats) -> Floats:
        """By how much each proposal would lower the weighted sum of costs."""


class Part:
    """Consecutive rows. Their block is made when first needed, and keeps its private memory while the part lives."""

    def __init__(self, rows: Any, weights: Floats | None, make_block: Callable[[Any], PartBlock]) -> None:
        self.rows, self.weights, self.make_block = rows, weights, make_block

    @cached_property
    def selection(self) -> Selection[PartBlock]:
        return Selection(*select(self.make_block(self.rows), self.weights))

    @property
    def block(self) -> PartBlock:
        return self.selection.data

    def pick(self, chosen: Indices) -> Picked:
        """Some of the rows that algorithms see."""
        weights = self.block.weights
        return Picked(self._copies(self.selection.caller_rows(chosen)), weights[chosen] if weights.size else NO_FLOATS)

    def _copies(self, rows: Indices) -> Any:
        return self.rows[rows]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.rows, self.weights, self.make_block)  # Private memory does not travel.

    def __sizeof__(self) -> int:
        """With private memory at its largest. Dask goes by this to place parts, and to spill them."""
        stored = self.rows.data.nbytes + self.rows.indices.nbytes if sparse.issparse(self.rows) else self.rows.nbytes
        return int(2 * stored + 32 * self.rows.shape[0])


class Source(ABC):
    """A task is a pure function of a part, so it can run anywhere, and again."""

    X: Any  # What a callable `init` is shown.
    n_parts: int
    n_features: int
    names: list[str] | None = None  # Of the columns.
    dtype: np.dtype[np.floating]  # Of the fitted centres.
    spherical: bool
    threads: int
    memory_limit: int
    passes_are_costly = True

    @abstractmethod
    def weigh(self, sample_weight: Any, check: Callable[[Any, int], Floats | None]) -> float:
        """Take weights, which `check` validates for a number of rows. Returns what a weight of 1 stands for."""

    @abstractmethod
    def run(self, tasks: Mapping[int, Callable[[Part], Result]]) -> Iterable[Result]:
        """Run a task on each of some parts, and give the results in order."""

    def fold(self, task: Callable[[Part, int], Result], first_rows: Mapping[int, int]) -> Result:
        """Run one task on some parts, telling it each one's first row, and add the results in a fixed order."""

        def bound(first_row: int) -> Callable[[Part], Result]:
            return lambda part: task(part, first_row)

        return reduce(operator.add, self.run({index: bound(first) for index, first in first_rows.items()}))

    @abstractmethod
    def map(self, task: Callable[[Part], Any], shape: tuple[int, ...], dtype: Any) -> Any:
        """An array with an entry of `shape` for each row, of the kind that the caller's input was."""

    def as_one_block(self) -> Dataset | None:
        """After the first pass, the only block, if algorithms can work on that directly."""
        return None

    def measured(self, lengths: list[int]) -> None:  # noqa: B027
        """Learn the parts' lengths, from the first pass."""

    def expect_centers(self, count: int) -> None:  # noqa: B027
        """Allow for the private memory that a block needs for so many centres."""

    def block_of(self, rows: Any, weights: Floats) -> Block:
        """A sample or a summary, held where the parts are worked on."""
        return VectorBlock.of(rows, weights=weights, spherical=self.spherical, threads=self.threads)

    def centers_at(self, positions: Array, single: bool) -> Centers:
        return Centers(positions, single=single, spherical=self.spherical, threads=self.threads)

    def present(self, centers: Array) -> Any:
        """Fitted centres as the caller gets them."""
        return centers


def center_dtype(dtype: np.dtype[Any]) -> np.dtype[np.floating]:
    return np.dtype(np.float32 if dtype == np.float32 else np.float64)
