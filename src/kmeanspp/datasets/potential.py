"""The state of k-means++ seeding over several blocks. Blocks can rebuild their share of it from the seeds alone."""

from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING

import numpy as np

from kmeanspp.arrays import Floats, Indices
from kmeanspp.blocks.part import Seeds, invert
from kmeanspp.blocks.potential import Potential
from kmeanspp.datasets.source import Part, PartBlock

if TYPE_CHECKING:
    from kmeanspp.datasets.partitioned import Partitioned

_GROUP = 32  # Proposals whose gains are measured together.


class PartitionedPotential(Potential):
    """Keeps copies of the rows in play and follows their costs itself, so a step asks the blocks only for gains."""

    capacity = 8 * _GROUP

    def __init__(self, data: "Partitioned") -> None:
        self._data = data
        self._seeds: Seeds | None = None
        self._gains: dict[int, Floats] = {}  # By group, at the present seeds.
        self._places: dict[int, int] = {}  # By row, in the two arrays below.
        self._vectors, self._costs = np.empty((0, data.n_features)), np.empty(0)
        self._in_play = np.empty(0, np.intp)

    def draw(self, uniforms: Floats) -> Indices | None:
        masses = np.array(self._data.fold(partial(_mass, self._seeds)))
        if not masses.any():
            return None
        owners, targets = invert(masses, uniforms * masses.sum())
        parts, starts = list(self._data.first_rows), np.array(list(self._data.first_rows.values()))
        tasks = {parts[owner]: partial(_locate, self._seeds, targets[owners == owner]) for owner in np.unique(owners)}
        as_drawn = np.argsort(np.argsort(owners, kind="stable"))
        rows, costs, vectors = (
            np.concatenate(found)[as_drawn] for found in zip(*self._data.source.run(tasks), strict=True)
        )
        drawn: Indices = rows + starts[owners]
        kept = self._places_of(self._in_play)
        self._vectors, self._costs = np.vstack([self._vectors[kept], vectors]), np.append(self._costs[kept], costs)
        self._places = {row: place for place, row in enumerate([*self._in_play.tolist(), *drawn.tolist()])}
        return drawn

    def costs_of(self, rows: Indices) -> Floats:
        self._in_play = rows  # Seeding asks after all its waiting proposals before it draws more.
        return self._costs[self._places_of(rows)]

    def start(self, row: int) -> None:
        self._seeds = Seeds(self._vectors[[self._places[row]]])

    def screen(self, proposals: Indices) -> Floats:
        self._proposals, self._gains = self._vectors[self._places_of(proposals)], {}
        return np.full(len(proposals), np.inf)

    def gain(self, proposal: int) -> float:
        group, place = divmod(proposal, _GROUP)
        if group not in self._gains:
            proposals = self._proposals[group * _GROUP : (group + 1) * _GROUP]
            self._gains[group] = self._data.fold(methodcaller("gains", self._seeds, proposals))
        return float(self._gains[group][place])

    def accept(self, proposal: int) -> None:
        assert self._seeds is not None
        self._seeds.rounds.append(self._proposals[[proposal]])
        gaps = self._vectors - self._proposals[proposal]
        self._costs, self._gains = np.minimum(self._costs, np.einsum("ij,ij->i", gaps, gaps)), {}

    def _places_of(self, rows: Indices) -> Indices:
        return np.array([self._places[row] for row in rows.tolist()], np.intp)


def _mass(seeds: Seeds | None, block: PartBlock) -> list[float]:
    return [block.seeding_mass(seeds)]


def _locate(seeds: Seeds | None, targets: Floats, part: Part) -> tuple[Indices, Floats, Floats]:
    rows, costs = part.block.locate(seeds, targets)
    return rows, costs, part.block.take(rows)
