"""Rows that are sets of tokens: building them, merging duplicates, and what seeding needs of them."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from kmeanspp.arrays import Array, Floats, Indices
from kmeanspp.blocks.potential import MemoryPotential
from kmeanspp.kernels.sets import Postings, Sets, Tally, count_holders, find_equals, post_all, try_seeds
from kmeanspp.threads import over_ranges

VISIT_TIME = 4  # Nanoseconds for each holder of a token that a search visits.
_ENTRY_TIME = 20  # At worst, to hash or to index one token of one set.


def listed_sets(starts: Array, tokens: Array) -> Sets:
    """Sets from the two index arrays of a CSR matrix without duplicates."""
    return Sets(starts.astype(np.intp), tokens.astype(np.int32), np.diff(starts).astype(np.int32))


def as_matrix(sets: Sets, n_tokens: int) -> Any:
    return sparse.csr_array((np.ones(len(sets.tokens), bool), sets.tokens, sets.starts), (len(sets.sizes), n_tokens))


def spans(starts: Indices, lengths: Array) -> Indices:
    """The ranges of these starts and lengths, end to end."""
    positions: Indices = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    positions += np.arange(len(positions))
    return positions


def offsets(lengths: Array) -> Indices:
    """Where pieces of these lengths start when laid end to end, and where the last stops."""
    starts = np.zeros(len(lengths) + 1, np.intp)
    np.cumsum(lengths, out=starts[1:])
    return starts


def take(sets: Sets, rows: Indices) -> Sets:
    lengths = np.diff(sets.starts)[rows]
    return Sets(offsets(lengths), sets.tokens[spans(sets.starts[rows], lengths)], sets.sizes[rows])


def renumbered(sets: Sets, numbers: Array) -> Sets:
    """The same sets with new numbers for their tokens. Those numbered -1 then count only towards the sizes."""
    tokens = numbers.astype(np.int32)[sets.tokens]
    known = tokens >= 0
    return Sets(offsets(known)[sets.starts], tokens[known], sets.sizes)


def merge_equals(sets: Sets) -> tuple[Indices, Indices]:
    """The first row of each distinct set, and for each row the position of its set among those. Tokens are in order."""
    count = len(sets.sizes)
    table, firsts = np.full(2 << count.bit_length(), -1, np.intp), np.empty(count, np.intp)
    over_ranges(partial(find_equals, sets, table, firsts), count, len(sets.tokens) * _ENTRY_TIME, threads=1)
    is_first = firsts == np.arange(count)
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[firsts]


def invert(sets: Sets, rows: Indices, n_tokens: int, room: Indices | None = None) -> Postings:
    """An index of some sets, by their positions in `rows`. `room` is the most holders that each token will have."""
    if room is None:
        room = np.zeros(n_tokens, np.intp)
        count_holders(sets, rows, room)
    starts = offsets(room)
    postings = Postings(starts[:-1], starts[:-1].copy(), np.empty(starts[-1], np.int32))
    over_ranges(partial(post_all, postings, sets, rows), len(rows), len(postings.holders) * _ENTRY_TIME, threads=1)
    return postings


def new_tally(n_holders: int) -> Tally:
    return Tally(np.zeros(n_holders, np.int32), np.empty(n_holders + 1, np.int32))


class SetBlock:
    """Distinct sets, none empty, with positive weights."""

    def __init__(self, sets: Sets, n_tokens: int, weights: Floats, threads: int) -> None:
        self.sets, self.n_tokens, self.weights, self.threads = sets, n_tokens, weights, threads
        self.n_rows = len(weights)

    @cached_property
    def postings(self) -> Postings:
        return invert(self.sets, np.arange(self.n_rows), self.n_tokens, self.frequencies)

    @cached_property
    def frequencies(self) -> Indices:
        """How many sets hold each token."""
        return np.bincount(self.sets.tokens, minlength=self.n_tokens)

    @cached_property
    def visits(self) -> Indices:
        """For each set, the steps that it takes to find all that share a token with it."""
        return np.diff(offsets(self.frequencies[self.sets.tokens])[self.sets.starts])

    def without_unique_tokens(self) -> "SetBlock":
        """The same sets without listing the tokens that only one of them holds, which no distance between two needs."""
        shared = self.frequencies > 1
        sets = renumbered(self.sets, np.where(shared, np.cumsum(shared) - 1, -1))
        return SetBlock(sets, int(shared.sum()), self.weights, self.threads)


class SetPotential(MemoryPotential):
    """Squared Jaccard distances to the nearest seed. A proposal visits only the sets that share a token with it."""

    capacity = 32

    def __init__(self, block: SetBlock) -> None:
        super().__init__(block.n_rows, block.weights)
        self._block = block
        self._spare_tallies: list[Tally] = []

    def start(self, row: int) -> None:
        self._try(np.array([row]), keep=True)

    def screen(self, proposals: Indices) -> Floats:
        self._proposals = proposals
        return self._try(proposals, keep=False)

    def gain(self, proposal: int) -> float:
        return float(self._try(self._proposals[proposal : proposal + 1], keep=False)[0])

    def accept(self, proposal: int) -> None:
        self.start(self._proposals[proposal])

    def _try(self, seeds: Indices, keep: bool) -> Floats:
        block, gains = self._block, np.empty(len(seeds))

        def task(start: int, stop: int) -> None:
            try:
                tally = self._spare_tallies.pop()
            except IndexError:
                tally = new_tally(block.n_rows)
            try_seeds(block.postings, block.sets, block.weights, self.costs, seeds, keep, gains, tally, start, stop)
            self._spare_tallies.append(tally)

        over_ranges(task, len(seeds), int(block.visits[seeds].sum()) * VISIT_TIME, block.threads)
        return gains
