"""A data set of several blocks: each question is one pass, whose answers are added up."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from kmeanspp.arrays import Array, Floats, Indices, generator_from, seed_from
from kmeanspp.blocks.centers import Centers, Farthest, Sample, Totals
from kmeanspp.blocks.coverage import Candidates
from kmeanspp.blocks.part import Picked
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.datasets.dataset import Block
from kmeanspp.datasets.potential import PartitionedPotential
from kmeanspp.datasets.source import Part, PartBlock, Source

Result = TypeVar("Result")

_LEAST_LOADABLE_BYTES = 32 << 20  # Less than this is nothing beside Python itself, and would make summaries coarse.


class Census(NamedTuple):
    """What the first pass learns of a part."""

    n_given: int = 0
    n_rows: int = 0  # Those that algorithms see.
    weight: float = 0.0
    blank_weight: float = 0.0
    largest: float = 0.0
    weighted: bool = False


class Partitioned:
    """A `Dataset` over the parts of a source. Making one takes a pass, to count the rows and check their values."""

    def __init__(self, source: Source) -> None:
        self.source, self.n_features, self.dtype = source, source.n_features, source.dtype
        self.spherical, self.threads = source.spherical, source.threads
        counts = list(source.run(dict.fromkeys(range(source.n_parts), _census)))
        source.measured([count.n_given for count in counts])
        self.n_given, self.n_rows = sum(count.n_given for count in counts), sum(count.n_rows for count in counts)
        self.total_weight = sum(count.weight for count in counts)
        self.blank_weight = sum(count.blank_weight for count in counts)
        self.largest, self._weighted = max(count.largest for count in counts), any(count.weighted for count in counts)
        self.loadable_rows = max(source.memory_limit // 4, _LEAST_LOADABLE_BYTES) // (8 * self.n_features + 32)
        starts = np.cumsum([0, *(count.n_rows for count in counts)]).tolist()
        self.first_rows = {index: starts[index] for index, count in enumerate(counts) if count.n_rows}
        self._answers: dict[str, tuple[tuple[bytes, int], Any]] = {}

    def fold(self, task: Callable[[PartBlock], Result]) -> Result:
        """The sum of a task's results on all the blocks."""
        return self.source.fold(partial(_on_block, task), self.first_rows)

    def pick(self, chosen: Indices) -> Picked:
        parts, starts = list(self.first_rows), np.array(list(self.first_rows.values()))
        order = np.argsort(chosen, kind="stable")
        shares = np.split(chosen[order], np.searchsorted(chosen[order], starts[1:]))
        tasks = {
            part: methodcaller("pick", share - start)
            for part, start, share in zip(parts, starts, shares, strict=True)
            if share.size
        }
        return Picked.joined(list(self.source.run(tasks)), np.argsort(order))

    def take(self, chosen: Indices) -> Floats:
        return self._unweighted(chosen).take(np.arange(len(chosen)))

    def extract(self, chosen: Indices) -> Any:
        return self._unweighted(chosen).extract(np.arange(len(chosen)))

    def _unweighted(self, chosen: Indices) -> VectorBlock:
        return VectorBlock.of(self.pick(chosen).rows, spherical=self.spherical)

    def load(self, chosen: Indices) -> VectorBlock:
        picked = self.pick(chosen)
        return VectorBlock.of(picked.rows, weights=picked.weights, spherical=self.spherical, threads=self.threads)

    def window(self, chosen: Indices) -> Block:
        picked = self.pick(chosen)
        return self.block_of(picked.rows, picked.weights)

    def numbers(self, count: int) -> Indices:
        return np.arange(count)

    def block_of(self, rows: Any, weights: Floats) -> Block:
        return self.source.block_of(rows, weights)

    def sample(self, count: int, random: np.random.RandomState) -> Indices:
        if not self._weighted:
            return generator_from(random).choice(self.n_rows, count, replace=False)
        return self.fold(partial(_Arrivals.at, count=count, seed=seed_from(random))).rows

    def centers_at(self, positions: Array, rounded: bool = True) -> Centers:
        self.source.expect_centers(len(positions))
        return self.source.centers_at(positions, single=rounded and self.dtype == np.float32)

    def potential(self) -> PartitionedPotential:
        return PartitionedPotential(self)

    def step(self, centers: Centers) -> Totals:
        return self._remembered(_step, centers)

    def cluster_weights(self, centers: Centers) -> Floats:
        return self.step(centers).weights

    def costs(self, centers: Centers) -> Floats:
        return self._remembered(_costs, centers)

    def farthest(self, centers: Centers) -> Farthest:
        return self.fold(methodcaller("farthest", centers))  # type: ignore[no-any-return]

    def draw_by_cost(self, centers: Centers, per_cost: Floats, per_weight: Floats, seed: int) -> Sample:
        return self.fold(methodcaller("draw_by_cost", centers, per_cost, per_weight, seed))  # type: ignore[no-any-return]

    def cell_totals(self, centers: Centers, cells: Floats, cell_starts: Indices) -> Totals:
        return self.fold(partial(_cell_totals, centers, cells, cell_starts))

    def cover(self, candidates: Candidates) -> Floats:
        return self.fold(methodcaller("cover", candidates))  # type: ignore[no-any-return]

    def draw_uncovered(self, candidates: Candidates, per_cost: float, seed: int) -> Sample:
        return self.fold(methodcaller("draw_uncovered", candidates, per_cost, seed))  # type: ignore[no-any-return]

    def _remembered(self, task: Callable[[Centers, PartBlock], Result], centers: Centers) -> Result:
        """Algorithms ask twice freely, since a block in memory answers at once. Here that would be a pass."""
        state = centers.identity, centers.version
        if task.__name__ not in self._answers or self._answers[task.__name__][0] != state:
            self._answers[task.__name__] = state, self.fold(partial(task, centers))
        answer: Result = self._answers[task.__name__][1]
        return answer


def _census(part: Part) -> Census:
    if not part.rows.shape[0]:
        return Census()
    selection, block = part.selection, part.block
    count, weight = (0, 0.0) if selection.is_empty else (block.n_rows, block.total_weight)
    largest = selection.everything.largest()
    return Census(part.rows.shape[0], count, weight, selection.blank_weight, largest, part.weights is not None)


def _on_block(task: Callable[[PartBlock], Result], part: Part, first_row: int) -> Result:
    part.block.first_row = first_row
    return task(part.block)


def _step(centers: Centers, block: PartBlock) -> Totals:
    return block.step(centers).copied()


def _cell_totals(centers: Centers, cells: Floats, cell_starts: Indices, block: PartBlock) -> Totals:
    return block.cell_totals(centers, cells, cell_starts).copied()


def _costs(centers: Centers, block: PartBlock) -> Floats:
    return block.costs(centers)


@dataclass(frozen=True)
class _Arrivals:
    """The first rows to arrive, when each waits an exponential time at the rate of its weight."""

    times: Floats
    rows: Indices
    count: int

    @classmethod
    def at(cls, block: PartBlock, count: int, seed: int) -> Self:
        times = -np.log1p(-block.uniforms(seed, 0, block.n_rows)) / block.weights
        return cls._earliest(times, block.first_row + np.arange(block.n_rows), count)

    @classmethod
    def _earliest(cls, times: Floats, rows: Indices, count: int) -> Self:
        first = np.argpartition(times, min(count, len(times)) - 1)[:count]
        first = first[np.argsort(times[first])]
        return cls(times[first], rows[first], count)

    def __add__(self, other: Self) -> Self:
        return self._earliest(np.append(self.times, other.times), np.append(self.rows, other.rows), self.count)
