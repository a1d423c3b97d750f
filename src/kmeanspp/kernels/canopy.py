"""One round of Canopy over some waiting rows."""

from typing import Any, NamedTuple

import numpy as np

from kmeanspp.arrays import Floats, Indices, Labels
from kmeanspp.kernels.compiler import inline, kernel
from kmeanspp.kernels.pointers import at, widen
from kmeanspp.kernels.rows import Rows, add_row, factor_of, fetch, scaled_distance, source_of

COUNT, CLOCK, LATEST = range(3)
NONE = -1
_SLACK = 1 / 16  # How far a centre may travel before that counts as a change, as a share of the tight threshold.


class Canopies(NamedTuple):
    """Each canopy's sum of strong members, linked in order of when it last changed."""

    sums: Floats
    norms: Floats
    divisors: Floats  # What turns a sum into its centre: its weight or, on the sphere, its length.
    travels: Floats  # How far it has travelled since it last changed.
    changed_at: Indices
    earlier: Indices
    later: Indices
    counters: Indices  # How many canopies there are, how many changes there have been, and the last one changed.


class Waiting(NamedTuple):
    """Rows still on the list, and what each knew at the time `seen_at`."""

    rows: Indices
    nearest: Labels
    next_least: Floats  # No other canopy was nearer than this squared distance.
    seen_at: Indices


@inline
def _measure(rows: Rows, source: int, canopies: Canopies, canopy: int) -> Any:
    divisor, total = canopies.divisors[canopy], at(canopies.sums, canopy * canopies.sums.shape[1])
    return scaled_distance(rows, source, divisor, total, canopies.norms[canopy]) / (divisor * divisor)


@inline
def _join(rows: Rows, source: int, weight: float, canopies: Canopies, canopy: int, spherical: bool) -> None:
    total = at(canopies.sums, canopy * canopies.sums.shape[1])
    norm = canopies.norms[canopy] = scaled_distance(rows, source, -weight, total, canopies.norms[canopy])
    add_row(rows, source, weight, total)
    canopies.divisors[canopy] = max(np.sqrt(norm), 1e-150) if spherical else canopies.divisors[canopy] + weight


@inline
def _mark_changed(canopies: Canopies, canopy: int) -> None:
    counters, canopies.travels[canopy] = canopies.counters, 0.0
    counters[CLOCK] += 1
    canopies.changed_at[canopy], latest = counters[CLOCK], counters[LATEST]
    if canopy != latest:
        earlier, later = canopies.earlier[canopy], canopies.later[canopy]
        if earlier != NONE:
            canopies.later[earlier] = later
        if later != NONE:
            canopies.earlier[later] = earlier
        if latest != NONE:
            canopies.later[latest] = canopy
        canopies.earlier[canopy], canopies.later[canopy], counters[LATEST] = latest, NONE, canopy


@kernel
def visit_rows(
    rows: Rows,
    weights: Floats,
    canopies: Canopies,
    waiting: Waiting,
    labels: Labels,
    loose: float,
    tight: float,
    spherical: bool,
    start: int,
    stop: int,
) -> None:
    """Give each row its turn. One that founds or joins a canopy gets its label. The thresholds are squared distances.

    A row measures only its nearest canopy and those that have changed since it last looked, unless that leaves a doubt.
    """
    counters, slack = canopies.counters, _SLACK * np.sqrt(tight)
    for place in range(start, stop):
        fetch(rows, source_of(rows.subset, waiting.rows[min(place + 4, stop - 1)]))
        row, since = waiting.rows[place], waiting.seen_at[place]
        source, known = source_of(rows.subset, row), widen(waiting.nearest[place])
        next_least = waiting.next_least[place]
        while True:
            unmeasured = max(np.sqrt(next_least) - slack, 0.0) ** 2
            nearest, least = known, np.inf if known == NONE else _measure(rows, source, canopies, known)
            canopy = counters[LATEST]
            while canopy != NONE and canopies.changed_at[canopy] > since:
                if canopy != known:
                    squared = _measure(rows, source, canopies, canopy)
                    next_least = min(next_least, max(least, squared))
                    nearest, least = (canopy, squared) if squared < least else (nearest, least)
                canopy = canopies.earlier[canopy]
            if least <= unmeasured or unmeasured > (tight if least <= loose else loose):
                break
            since, known, next_least = 0, NONE, np.inf
        waiting.nearest[place], waiting.next_least[place], waiting.seen_at[place] = nearest, next_least, counters[CLOCK]
        founds = least > loose
        if founds:
            nearest, least = counters[COUNT], 0.0
            counters[COUNT] += 1
        if least <= tight:
            labels[row], weight = nearest, factor_of(weights, row)
            _join(rows, source, weight, canopies, nearest, spherical)
            # On the sphere, scaling the sum back to unit length can double the step.
            canopies.travels[nearest] += np.sqrt(least) * weight * (1 + spherical) / canopies.divisors[nearest]
            if founds or canopies.travels[nearest] > slack:
                _mark_changed(canopies, nearest)
