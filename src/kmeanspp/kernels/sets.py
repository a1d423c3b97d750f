"""Sets of numbered tokens, their inverted index, and the loops of k-means++ seeding on them."""

from typing import Any, NamedTuple

import numpy as np

from kmeanspp.arrays import Array, Floats, Indices
from kmeanspp.kernels.compiler import inline, kernel
from kmeanspp.kernels.pointers import at


class Sets(NamedTuple):
    """Set i lists ``tokens[starts[i]:starts[i + 1]]``, each once."""

    starts: Indices
    tokens: Array  # int32
    sizes: Array  # int32. A size also counts the tokens that are not listed because nothing could share them.


class Postings(NamedTuple):
    """An inverted index: the holders of token t are ``holders[starts[t]:stops[t]]``."""

    starts: Indices
    stops: Indices
    holders: Array  # int32


class Tally(NamedTuple):
    """One thread's scratch for `find_overlaps`."""

    shared: Array  # int32, by holder. All zero between uses.
    found: Array  # int32, with room for one more than the holders.


@inline
def similarity(shared: Any, size: Any, other_size: Any) -> Any:
    """Jaccard's index, of numbers or of vectors. The sets must not both be empty."""
    return shared / (other_size - shared + size)


@kernel
def find_equals(sets: Sets, table: Indices, firsts: Indices, start: int, stop: int) -> None:
    """Find the first set equal to each. Tokens are in order, and `table` is a power of two of -1s, half to spare."""
    tokens, mask = at(sets.tokens, 0), table.size - 1
    for row in range(start, stop):
        first, size, code = sets.starts[row], sets.sizes[row], np.uint64(1)
        for entry in range(first, first + size):
            code = (code + np.uint64(tokens[entry])) * np.uint64(0x9E3779B97F4A7C15)
            code ^= code >> np.uint64(32)
        place = np.int64(code) & mask
        while table[place] >= 0:
            other, same = sets.starts[table[place]], 0
            if sets.sizes[table[place]] == size:
                while same < size and tokens[first + same] == tokens[other + same]:
                    same += 1
                if same == size:
                    break
            place = (place + 1) & mask
        if table[place] < 0:
            table[place] = row
        firsts[row] = table[place]


@kernel
def count_holders(sets: Sets, rows: Indices, counts: Indices) -> None:
    for row in rows:
        for entry in range(sets.starts[row], sets.starts[row + 1]):
            at(counts, 0)[at(sets.tokens, 0)[entry]] += 1


@inline
def post(postings: Postings, sets: Sets, row: int, holder: int) -> None:
    stops = at(postings.stops, 0)
    for entry in range(sets.starts[row], sets.starts[row + 1]):
        token = at(sets.tokens, 0)[entry]
        at(postings.holders, 0)[stops[token]] = holder
        stops[token] += 1


@kernel
def post_all(postings: Postings, sets: Sets, rows: Indices, start: int, stop: int) -> None:
    """Enter sets in an index that has room for them, under their positions in `rows`."""
    for position in range(start, stop):
        post(postings, sets, rows[position], position)


@inline
def find_overlaps(postings: Postings, sets: Sets, row: int, tally: Tally) -> int:
    """List the holders that share a token with a set, and return how many. Each must then be taken."""
    holders, shared, found, count = at(postings.holders, 0), at(tally.shared, 0), at(tally.found, 0), 0
    for entry in range(sets.starts[row], sets.starts[row + 1]):
        token = sets.tokens[entry]
        for posting in range(postings.starts[token], postings.stops[token]):
            holder = holders[posting]
            before = shared[holder]
            shared[holder], found[count] = before + 1, holder
            count += before == 0
    return count


@inline
def take_similarity(tally: Tally, holder: int, size: int, holder_size: int) -> float:
    """The similarity to a holder that was found, whose count is cleared."""
    shared = at(tally.shared, 0)
    index: float = similarity(shared[holder], size, holder_size)
    shared[holder] = 0
    return index


@inline
def take_cost(tally: Tally, holder: int, size: int, holder_size: int) -> float:
    distance = 1.0 - take_similarity(tally, holder, size, holder_size)
    return distance * distance


@kernel
def try_seeds(
    postings: Postings,
    sets: Sets,
    weights: Floats,
    costs: Floats,
    seeds: Indices,
    keep: bool,
    gains: Floats,
    tally: Tally,
    start: int,
    stop: int,
) -> None:
    """Find by how much each seed would lower the weighted costs. With `keep`, lower them."""
    for position in range(start, stop):
        size, gain = sets.sizes[seeds[position]], 0.0
        for found in range(find_overlaps(postings, sets, seeds[position], tally)):
            row = at(tally.found, 0)[found]
            old = at(costs, 0)[row]
            new = min(take_cost(tally, row, size, at(sets.sizes, 0)[row]), old)
            gain += (old - new) * at(weights, 0)[row]
            if keep:
                at(costs, 0)[row] = new
        gains[position] = gain
