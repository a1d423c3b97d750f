"""Split many small clusters in two, by Hartigan's moves, where the engine's set-up would outweigh the work."""

from typing import NamedTuple

import numpy as np

from kmeanspp.arrays import Floats, Indices, Labels
from kmeanspp.kernels.centers import move_center
from kmeanspp.kernels.compiler import inline, kernel
from kmeanspp.kernels.hartigan import NORM, WEIGHT, cost_of_joining, transfer
from kmeanspp.kernels.pointers import Pointer, at, stack
from kmeanspp.kernels.rows import Rows, add_row, factor_of, fetch, source_of, squared_distance, squared_length

# What is found of each half. It pulls on its centre with its weight or, on the sphere, with the length of its sum.
SIZE, TOTAL_WEIGHT, PULL, COST, FINDINGS_SIZE = range(5)
SURPRISE = 1.3  # A sample that understates the cost by this factor has missed something.
_SAMPLE = 256
UNIFORMS = 3  # For each cluster: one for the first seed, and one for each candidate for the second.


class Rules(NamedTuple):
    plusplus: bool  # Greedy k-means++ seeds, or else random rows.
    max_iter: int
    tol: float
    single: bool
    spherical: bool
    relabel: bool  # End by giving each row to the nearer half. Without that, the costs mean nothing.


class Workspace(NamedTuple):
    squares: Floats  # Three rows, as long as the longest span.
    sides: Indices
    sums: Floats  # Two rows.
    ledger: Floats


@inline
def _draw(weights: Floats, members: Pointer, odds: Pointer, size: int, uniform: float) -> int:
    """A member drawn in proportion to weight times odds."""
    remaining, drawn = 0.0, members[0]
    for position in range(size):
        remaining += odds[position] * factor_of(weights, members[position])
    remaining *= uniform
    for position in range(size):
        if remaining >= 0 and odds[position] > 0:
            remaining, drawn = remaining - odds[position] * factor_of(weights, members[position]), members[position]
    return int(drawn)


@inline
def _seed(
    rows: Rows, weights: Floats, members: Pointer, size: int, uniforms: Pointer, plusplus: bool, work: Workspace
) -> None:
    """Choose two rows, and leave each member's squared distances to them in the first two rows of the squares."""
    width, least, seed, squares = work.sums.shape[1], np.inf, at(work.sums, 0), work.squares
    odds = at(squares, 2 * squares.shape[1])
    for position in range(size):
        odds[position] = 1
    for draw in range(UNIFORMS if plusplus else 2):
        drawn = _draw(weights, members, odds, size, uniforms[draw])
        for column in range(width):
            seed[column] = 0
        add_row(rows, source_of(rows.subset, drawn), 1.0, seed)
        norm, cost = squared_length(seed, width), 0.0
        for position in range(size):
            fetch(rows, source_of(rows.subset, members[min(position + 4, size - 1)]))
            squares[draw, position] = squared_distance(rows, source_of(rows.subset, members[position]), seed, norm)
            cost += min(squares[draw, position], squares[0, position]) * factor_of(weights, members[position])
            if not plusplus and members[position] == drawn:
                odds[position] = 0
        for position in range(size if draw == 2 and cost < least * (1 - 1e-9) else 0):
            squares[1, position] = squares[2, position]
        least, odds = cost, at(squares, 0) if plusplus else odds


@inline
def _add_up(rows: Rows, weights: Floats, members: Pointer, size: int, work: Workspace) -> None:
    """Sum the two sides afresh."""
    sums, width = at(work.sums, 0), work.sums.shape[1]
    for column in range(2 * width):
        sums[column] = 0
    work.ledger[WEIGHT, 0] = work.ledger[WEIGHT, 1] = 0
    for position in range(size):
        fetch(rows, source_of(rows.subset, members[min(position + 4, size - 1)]))
        side, weight = work.sides[position], factor_of(weights, members[position])
        add_row(rows, source_of(rows.subset, members[position]), weight, at(sums, side * width))
        work.ledger[WEIGHT, side] += weight
    for side in range(2):
        work.ledger[NORM, side] = squared_length(at(sums, side * width), width)


@inline
def _sweep(
    rows: Rows, weights: Floats, members: Pointer, size: int, work: Workspace, spherical: bool
) -> tuple[float, float]:
    """Give each row the chance of Hartigan's move. Returns the fall in cost, and roughly the cost."""
    fall = cost = 0.0
    for position in range(size):
        side, weight = work.sides[position], factor_of(weights, members[position])
        if work.ledger[WEIGHT, side] > weight * (1 + 1e-6):
            source = source_of(rows.subset, members[position])
            saving = -cost_of_joining(rows, source, -weight, work.sums, work.ledger, side, spherical)
            rise = cost_of_joining(rows, source, weight, work.sums, work.ledger, 1 - side, spherical)
            cost += saving
            if rise < saving * (1 - 1e-9):
                transfer(rows, source, weight, work.sums, work.ledger, side, 1 - side)
                work.sides[position], fall = 1 - side, fall + saving - rise
    return fall, cost


@inline
def _mean_cost(weights: Floats, members: Pointer, size: int, count: int, squares: Floats) -> float:
    """Of `count` evenly spaced members, at the nearer half."""
    cost = total = 0.0
    for taken in range(count):
        position = taken * size // count if count < size else taken
        weight = factor_of(weights, members[position])
        cost, total = cost + weight * min(squares[0, position], squares[1, position]), total + weight
    return cost / total


@kernel
def halve_clusters(
    rows: Rows,
    weights: Floats,
    order: Indices,
    spans: Indices,
    uniforms: Floats,
    rules: Rules,
    halves: Floats,
    findings: Floats,
    work: Workspace,
    start: int,
    stop: int,
) -> None:
    """Split each of a range of clusters, whose rows are a span of `order`, and put its first half's rows first."""
    width, squares, sample = work.sums.shape[1], work.squares, stack(_SAMPLE, np.intp)
    for cluster in range(start, stop):
        members, size = at(order, spans[cluster, 0]), spans[cluster, 1] - spans[cluster, 0]
        if size == 0:
            continue
        # A large cluster's early sweeps, which are most of them, need only a sample.
        chosen, count = (sample, _SAMPLE) if size > 2 * _SAMPLE else (members, size)
        for position in range(count if count < size else 0):
            sample[position] = members[position * size // _SAMPLE]
        seeded = False
        while True:
            if not seeded:
                _seed(rows, weights, chosen, count, at(uniforms, cluster * UNIFORMS), rules.plusplus, work)
            for position in range(count):
                work.sides[position] = squares[1, position] < squares[0, position] * (1 - 1e-9)
            for finished in range(2):  # The second sum leaves no residue of the rows that moved.
                _add_up(rows, weights, chosen, count, work)
                for _ in range(0 if finished or work.ledger[WEIGHT, 1] == 0 else rules.max_iter):
                    fall, cost = _sweep(rows, weights, chosen, count, work, rules.spherical)
                    if fall <= rules.tol * cost:
                        break
            for side in range(2):
                pull = np.sqrt(work.ledger[NORM, side]) if rules.spherical else work.ledger[WEIGHT, side]
                center, total = at(halves, (2 * cluster + side) * width), at(work.sums, side * width)
                findings[cluster, PULL, side] = pull
                work.ledger[NORM, side] = move_center(center, total, pull or 1.0, width, rules.single)[1]
            for position in range(size if rules.relabel or count < size else 0):
                fetch(rows, source_of(rows.subset, members[min(position + 4, size - 1)]))
                for side in range(2):
                    source, center = source_of(rows.subset, members[position]), at(halves, (2 * cluster + side) * width)
                    squares[side, position] = squared_distance(rows, source, center, work.ledger[NORM, side])
            if count == size:
                break
            # Seed again on all the rows if the sample was all one row, or missed rows that cost much.
            sampled = _mean_cost(weights, members, size, _SAMPLE, squares)
            seeded = (
                work.ledger[WEIGHT, 1] > 0 and _mean_cost(weights, members, size, size, squares) < SURPRISE * sampled
            )
            chosen, count = members, size
        for position in range(size):
            if rules.relabel:  # A half with no centre wins nothing.
                work.sides[position] = (
                    squares[1, position] < squares[0, position]
                    and min(findings[cluster, PULL, 0], findings[cluster, PULL, 1]) > 0
                )
            side, weight = work.sides[position], factor_of(weights, members[position])
            findings[cluster, SIZE, side] += 1
            findings[cluster, TOTAL_WEIGHT, side] += weight
            findings[cluster, COST, side] += weight * squares[side, position]
        _partition(members, size, work.sides)


@inline
def _partition(members: Pointer, size: int, sides: Indices) -> None:
    """Put the members of side 0 first, keeping their order. The others wait in `sides`."""
    firsts = seconds = 0
    for position in range(size):
        member, side = members[position], sides[position]
        members[firsts] = sides[seconds] = member
        firsts, seconds = firsts + 1 - side, seconds + side
    for position in range(seconds):
        members[firsts + position] = sides[position]


@kernel
def descend_tree(
    rows: Rows, halves: Floats, norms: Floats, children: Indices, labels: Labels, start: int, stop: int
) -> None:
    """Follow each row to the nearer half of split after split. A child of ~label is a leaf."""
    for row in range(start, stop):
        source, split = source_of(rows.subset, row), 0
        while split >= 0:
            nearer, least = 2 * split, np.inf
            for half in range(2 * split, 2 * split + 2):
                squared = squared_distance(rows, source, at(halves, half * halves.shape[1]), norms[half])
                nearer, least = (half, squared) if squared < least else (nearer, least)
            split = children[nearer]
        labels[row] = ~split
