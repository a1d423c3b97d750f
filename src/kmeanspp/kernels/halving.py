"""2-means for many small clusters at once, where the engine's set-up for each would outweigh the work."""

from typing import NamedTuple

import numpy as np

from kmeanspp.arrays import Floats, Indices, Labels
from kmeanspp.kernels.centers import move_center
from kmeanspp.kernels.compiler import inline, kernel
from kmeanspp.kernels.pointers import Pointer, at, stack
from kmeanspp.kernels.rows import Rows, add_row, factor_of, fetch, source_of, squared_distance, squared_length

# What is found of a cluster, for one half and then the other. Mass is the total magnitude of the terms in its sum.
NORM, SIZE, WEIGHT, COST, MASS, PEAK_MASS, FINDINGS_SIZE = range(0, 14, 2)
UNIFORMS = 3  # For each cluster: one for the first seed, and one for each candidate for the second.


class Rules(NamedTuple):
    plusplus: bool  # Greedy k-means++ seeds, or else random rows.
    max_iter: int
    tol: float
    single: bool
    spherical: bool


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
    rows: Rows,
    weights: Floats,
    members: Pointer,
    size: int,
    uniforms: Pointer,
    plusplus: bool,
    halves: Pointer,
    scratch: Floats,
    spare: Floats,
) -> None:
    """Place the two halves on rows, and leave each member's squared distances to them in the scratch."""
    width, least, trial = spare.shape[1], np.inf, at(spare, 0)
    odds = at(scratch, 0)
    for position in range(size):
        odds[position] = 1
    for draw in range(UNIFORMS if plusplus else 2):
        drawn = _draw(weights, members, odds, size, uniforms[draw])
        add_row(rows, source_of(rows.subset, drawn), 1.0, trial)
        squares, norm, cost = at(scratch, draw * scratch.shape[1]), squared_length(trial, width), 0.0
        for position in range(size):
            fetch(rows, source_of(rows.subset, members[min(position + 4, size - 1)]))
            squares[position] = squared_distance(rows, source_of(rows.subset, members[position]), trial, norm)
            cost += min(squares[position], scratch[0, position]) * factor_of(weights, members[position])
        better = draw < 2 or cost < least * (1 - 1e-9)
        for column in range(width):
            if better:
                halves[min(draw, 1) * width + column] = trial[column]
            trial[column] = 0
        for position in range(size if better and draw == 2 else 0):
            scratch[1, position] = squares[position]
        if draw == 0 and not plusplus:
            odds = at(scratch, 2 * scratch.shape[1])
            for position in range(size):
                odds[position] = members[position] != drawn
        least = cost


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
    scratch: Floats,
    sides: Indices,
    sums: Floats,
    start: int,
    stop: int,
) -> None:
    """Split each of a range of clusters, whose rows are a span of `order`, and put its first half's rows first.

    `scratch` is three rows and `sides` one, as long as the longest span. `sums` is two rows of zeros.
    """
    width, squares = sums.shape[1], stack(2, np.float64)
    for cluster in range(start, stop):
        members, size = at(order, spans[cluster, 0]), spans[cluster, 1] - spans[cluster, 0]
        pair, found = at(halves, 2 * cluster * width), at(findings, cluster * FINDINGS_SIZE)
        if size == 0:
            continue
        _seed(rows, weights, members, size, at(uniforms, cluster * UNIFORMS), rules.plusplus, pair, scratch, sums)
        # A row can change sides only once the centres have drifted, in all, as far as its deadline.
        deadlines, drift, cost, shift, afresh = at(scratch, 2 * scratch.shape[1]), 0.0, 0.0, np.inf, True
        for iteration in range(rules.max_iter + 1):
            last = iteration == rules.max_iter or shift * (found[WEIGHT] + found[WEIGHT + 1]) <= rules.tol * cost
            if afresh or last:
                cost = 0.0
                for field in range(SIZE, FINDINGS_SIZE):
                    found[field] = 0
                for column in range(2 * width):
                    at(sums, 0)[column] = 0
            for position in range(size):
                if not (afresh or last or deadlines[position] <= drift):
                    continue
                source, weight = source_of(rows.subset, members[position]), factor_of(weights, members[position])
                old = -1 if afresh or last else sides[position]
                for half in range(2):
                    if iteration == 0:
                        squares[half] = scratch[half, position]
                    elif last and deadlines[position] > drift and half != sides[position]:
                        squares[half] = np.inf
                    else:
                        squares[half] = squared_distance(rows, source, at(pair, half * width), found[NORM + half])
                sides[position] = new = 1 if squares[1] < squares[0] else 0
                deadlines[position] = (drift + np.sqrt(squares[1 - new])) * (1 - 1e-9) - np.sqrt(squares[new])
                for half in range(2 if new != old else 0):
                    if half == new or half == old:
                        sign = 1.0 if half == new else -1.0
                        found[SIZE + half] += sign
                        found[WEIGHT + half] += sign * weight
                        found[COST + half] += sign * weight * squares[half]
                        cost += sign * weight * squares[half]
                        if not last:
                            found[MASS + half] += sign * add_row(rows, source, sign * weight, at(sums, half * width))
                            found[PEAK_MASS + half] = max(found[PEAK_MASS + half], found[MASS + half])
            if last or found[SIZE] * found[SIZE + 1] == 0:
                break
            shift, afresh = 0.0, False
            for half in range(2):
                total = at(sums, half * width)
                divisor = np.sqrt(squared_length(total, width)) if rules.spherical else found[WEIGHT + half]
                if divisor > 0:
                    step, found[NORM + half], _ = move_center(
                        at(pair, half * width), total, divisor, width, rules.single
                    )
                    shift, drift, cost = shift + step, drift + np.sqrt(step), cost - divisor * step
                afresh |= found[PEAK_MASS + half] > 2.0**10 * found[MASS + half]  # A huge row has left its residue.
            shift = np.inf if afresh else shift
            cost = max(cost, 0.0)
        for column in range(2 * width):
            at(sums, 0)[column] = 0
        _partition(members, size, sides)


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
