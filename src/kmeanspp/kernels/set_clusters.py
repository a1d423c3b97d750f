"""The mean Jaccard similarity of a set to the members of each cluster.

The members that hold one token in one cluster form a *run*. A few sums kept with each run bound a set's similarity to
every cluster without visiting a member, so a common token costs one step for each cluster. Only the clusters that the
bounds leave in doubt are measured, and the result is that of measuring them all.
"""

from typing import Any, NamedTuple

import numpy as np

from kmeanspp.arrays import Array, Floats, Indices, Labels
from kmeanspp.kernels.compiler import inline, kernel
from kmeanspp.kernels.pointers import at
from kmeanspp.kernels.sets import Postings, Sets, similarity
from kmeanspp.kernels.simd import convert, lane_sum, load, maximum, splat, store

LANES = 8
# What a run keeps: its members' sums of share, of share * size and of share / size, and the last sum's square root.
SUMS = 4
_MASS, _TIMES_SIZE, _OVER_SIZE, _ROOT = range(SUMS)
_TOTALS = 2 * SUMS
_ROUNDING = 1e-11


class Runs(NamedTuple):
    """Members are numbered cluster by cluster, and runs token by token."""

    first_members: Indices  # By cluster, and one more.
    sizes: Floats  # By member, and `LANES` more.
    shares: Floats  # Likewise. A cluster's add up to 1.
    first_runs: Indices  # By token, and one more.
    clusters: Labels  # By run.
    sums: Floats  # `SUMS` for each run.
    starts: Indices  # By run, and one more: where its members are listed.
    members: Array  # int32, counted from the first of their cluster.


class Scratch(NamedTuple):
    """One thread's notes on the set in hand."""

    touched: Labels  # The clusters that share a token with it, with room for one more than there are.
    last_runs: Array  # int32, by cluster: the head of a chain of the runs of its tokens, or -1.
    earlier_runs: Array  # int32, by run: the next in the chain.
    totals: Floats  # By cluster: its runs' sums added up, then their maxima. Zero between sets.
    ceilings: Floats  # By position in `touched`.
    shared: Array  # int32, for the largest cluster and `LANES` more. Zero between uses.


@kernel
def find_runs(postings: Postings, clusters: Labels, member_sums: Floats, runs: Runs) -> None:
    """Fill in the runs from an index of the members, whose holders become `runs.members`."""
    holders, run = at(postings.holders, 0), -1
    for token in range(postings.starts.size):
        at(runs.first_runs, 0)[token], previous, sums = run + 1, -1, splat(0.0, SUMS)
        for posting in range(at(postings.starts, 0)[token], at(postings.stops, 0)[token]):
            member = holders[posting]
            cluster = at(clusters, 0)[member]
            run += cluster != previous
            sums = sums * np.float64(cluster == previous) + load(member_sums, member * SUMS, SUMS)
            store(runs.sums, run * SUMS, sums)
            at(runs.clusters, 0)[run], at(runs.starts, 1)[run], previous = cluster, posting + 1, cluster
            holders[posting] = member - at(runs.first_members, 0)[cluster]
    runs.starts[0], runs.first_runs[postings.starts.size] = 0, run + 1
    for first in range(0, (run + 1) * SUMS, SUMS):
        at(runs.sums, first)[_ROOT] = np.sqrt(at(runs.sums, first)[_OVER_SIZE])


@inline
def _gather(runs: Runs, sets: Sets, row: int, scratch: Scratch) -> int:
    """Chain and add up a set's runs by cluster, and return how many clusters it touches."""
    last_runs, count = at(scratch.last_runs, 0), 0
    for entry in range(sets.starts[row], sets.starts[row + 1]):
        first_runs = at(runs.first_runs, at(sets.tokens, 0)[entry])
        for run in range(first_runs[0], first_runs[1]):
            cluster, sums = at(runs.clusters, 0)[run], load(runs.sums, run * SUMS, SUMS)
            earlier, totals = last_runs[cluster], at(scratch.totals, cluster * _TOTALS)
            at(scratch.touched, 0)[count], at(scratch.earlier_runs, 0)[run], last_runs[cluster] = cluster, earlier, run
            count += earlier < 0
            store(totals, 0, load(totals, 0, SUMS) + sums)
            store(totals, SUMS, maximum(load(totals, SUMS, SUMS), sums))
    return count


@inline
def _clear(scratch: Scratch, count: int) -> None:
    for position in range(count):
        cluster = at(scratch.touched, 0)[position]
        at(scratch.last_runs, 0)[cluster] = -1
        store(scratch.totals, cluster * _TOTALS, splat(0.0, _TOTALS))


@inline
def _ceiling(scratch: Scratch, cluster: int, size: int) -> float:
    """An upper bound on the similarity to a cluster.

    With i tokens shared between sizes a and b, the similarity is i / (a + b - 1), which is concave in 1 / b, plus at
    most i (i - 1) / (b (2a - 1)). Two tokens occur together no more than the rarer does, nor than their geometric mean.
    """
    totals, peaks = at(scratch.totals, cluster * _TOTALS), at(scratch.totals, cluster * _TOTALS + SUMS)
    mass, over_size, roots = totals[_MASS], totals[_OVER_SIZE], totals[_ROOT] - peaks[_ROOT]
    singles = mass * over_size / ((size - 1) * over_size + mass + 1e-300)
    pairs = (over_size - peaks[_OVER_SIZE] + roots * roots) * (1 / (2 * size - 1))
    bound: float = min(singles + pairs, min(mass * (1 / size), over_size))
    return bound + _ROUNDING


@inline
def _floor(scratch: Scratch, cluster: int, size: int, listed: int, own_share: float) -> float:
    """A lower bound, by Jensen's inequality, on the similarity to a cluster without the set's own share of it."""
    totals = at(scratch.totals, cluster * _TOTALS)
    mass, times_size = totals[_MASS] - own_share * listed, totals[_TIMES_SIZE] - own_share * listed * size
    if own_share > 0.5 or mass <= 1e-6 * totals[_MASS]:  # Too little is left of the sums to trust.
        return 0.0
    shared = mass / (1 - own_share)
    bound: float = shared / (size + times_size / mass - max(shared, 1.0))
    return bound * (1 - 1e-6)


@inline
def _term(shared: Any, size: int, member_size: Any, share: Any, bend: float) -> Any:
    # Rounded to a multiple of 2**-53, so that terms add up exactly, in any order.
    index = similarity(shared, np.float64(size), member_size)
    return (index * (index * -bend + (1 + bend)) * share - 1.0) + 1.0


@kernel
def _measure(runs: Runs, scratch: Scratch, cluster: int, size: int, without: int, scale: float, bend: float) -> float:
    """The mean similarity to a cluster, or with a `bend` of 1 the mean of 1 - distance².

    The member `without`, unless that is -1, is left out, and the shares are multiplied by `scale`.
    """
    first, shared, members = runs.first_members[cluster], at(scratch.shared, 0), at(runs.members, 0)
    count, sizes, shares = runs.first_members[cluster + 1] - first, at(runs.sizes, first), at(runs.shares, first)
    run, visits = scratch.last_runs[cluster], 0
    while run >= 0:
        starts = at(runs.starts, run)
        for posting in range(starts[0], starts[1]):
            shared[members[posting]] += 1
        run, visits = at(scratch.earlier_runs, 0)[run], visits + starts[1] - starts[0]
    if without >= 0:
        shared[without - first] = 0
    run, total = scratch.last_runs[cluster], 0.0
    if 3 * visits > count + LANES:  # Going through all the members, several at a time, is then quicker.
        totals = splat(0.0, LANES)
        for member in range(0, count, LANES):
            counts, weights = convert(load(shared, member, LANES), np.float64), load(shares, member, LANES) * scale
            totals = totals + _term(counts, size, load(sizes, member, LANES), weights, bend)
            store(shared, member, splat(np.int32(0), LANES))
        run, total = -1, lane_sum(totals)
    while run >= 0:
        for posting in range(at(runs.starts, run)[0], at(runs.starts, run)[1]):
            member = members[posting]
            total += _term(np.float64(shared[member]), size, sizes[member], shares[member] * scale, bend)
            shared[member] = 0
        run = at(scratch.earlier_runs, 0)[run]
    return min(total, 1.0)


@inline
def _mean(runs: Runs, scratch: Scratch, cluster: int, size: int, bend: float) -> float:
    # With one type for each argument, `_measure` compiles once.
    return _measure(runs, scratch, np.intp(cluster), np.intp(size), np.intp(-1), 1.0, bend)  # type: ignore[arg-type]


@inline
def _mean_of_others(runs: Runs, scratch: Scratch, cluster: int, size: int, member: int) -> float:
    """The similarity of a cluster's member to the rest of it. A lone member could not be better placed."""
    rest = 1.0 - runs.shares[member]
    if rest < 0.5:  # The subtraction may have lost every digit.
        rest = 0.0
        for other in range(runs.first_members[cluster], runs.first_members[cluster + 1]):
            rest += runs.shares[other] * (other != member)
    return _measure(runs, scratch, np.intp(cluster), np.intp(size), member, 1 / rest, 0.0) if rest else 1.0  # type: ignore[arg-type]


@inline
def _bound_rivals(scratch: Scratch, count: int, size: int, home: int) -> tuple[int, float]:
    """Set the ceilings of the touched clusters other than `home`, and return the position and value of the highest."""
    top, highest = 0, -1.0
    for position in range(count):
        cluster = at(scratch.touched, 0)[position]
        ceiling = at(scratch.ceilings, 0)[position] = -1.0 if cluster == home else _ceiling(scratch, cluster, size)
        if ceiling > highest:
            top, highest = position, ceiling
    return top, highest


@inline
def _best_rival(
    runs: Runs, scratch: Scratch, count: int, top: int, size: int, label: int, best: float
) -> tuple[int, float, bool]:
    """The most similar cluster, the lowest-numbered among equals, with its similarity and whether it has an equal."""
    tied = False
    for turn in range(count):
        position = top if turn == 0 else 0 if turn == top else turn
        if at(scratch.ceilings, 0)[position] >= best:
            cluster = scratch.touched[position]
            mean = _mean(runs, scratch, cluster, size, 0.0)
            if mean >= best:
                tied = mean == best and label >= 0
                label, best = min(label, cluster) if tied else cluster, mean
    return label, best, tied


@kernel
def find_nearest(
    runs: Runs,
    sets: Sets,
    rows: Indices,
    labels: Labels,
    distances: Floats,
    ties: Array,
    scratch: Scratch,
    start: int,
    stop: int,
) -> None:
    for position in range(start, stop):
        count, size = _gather(runs, sets, rows[position], scratch), sets.sizes[rows[position]]
        top, _ = _bound_rivals(scratch, count, size, -1)
        labels[position], best, ties[position] = _best_rival(runs, scratch, count, top, size, -1, 0.0)
        distances[position] = 1.0 - best
        _clear(scratch, count)


@kernel
def find_moves(
    runs: Runs, sets: Sets, rows: Indices, members: Indices, labels: Labels, scratch: Scratch, start: int, stop: int
) -> None:
    """Change each label to the cluster whose other members are most similar. `members` is -1 for a set that is none."""
    for position in range(start, stop):
        row, member, home = rows[position], members[position], labels[position]
        count, size, listed = (
            _gather(runs, sets, row, scratch),
            sets.sizes[row],
            sets.starts[row + 1] - sets.starts[row],
        )
        top, highest = _bound_rivals(scratch, count, size, home)
        if home < 0:
            labels[position] = _best_rival(runs, scratch, count, top, size, -1, 0.0)[0]
        elif highest > 0 and highest > _floor(scratch, home, size, listed, runs.shares[member] * (member >= 0)):
            own = (
                _mean(runs, scratch, home, size, 0.0)
                if member < 0
                else _mean_of_others(runs, scratch, home, size, member)
            )
            rival = _best_rival(runs, scratch, count, top, size, -1, own + _ROUNDING)[0]
            labels[position] = home if rival < 0 else rival
        _clear(scratch, count)


@kernel
def measure_all(runs: Runs, sets: Sets, distances: Floats, scratch: Scratch, start: int, stop: int) -> None:
    """Fill in each set's mean distance to each cluster that it touches."""
    for row in range(start, stop):
        count = _gather(runs, sets, row, scratch)
        for position in range(count):
            cluster = scratch.touched[position]
            distances[row, cluster] = 1.0 - _mean(runs, scratch, cluster, sets.sizes[row], 0.0)
        _clear(scratch, count)


@kernel
def measure_own(
    runs: Runs, sets: Sets, rows: Indices, labels: Labels, costs: Floats, scratch: Scratch, start: int, stop: int
) -> None:
    """Find each set's mean squared distance to the members of its cluster."""
    for position in range(start, stop):
        count = _gather(runs, sets, rows[position], scratch)
        costs[position] = 1.0 - _mean(runs, scratch, labels[position], sets.sizes[rows[position]], 1.0)
        _clear(scratch, count)
