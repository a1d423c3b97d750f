"""One round of Canopy over some waiting rows."""

from typing import Any, NamedTuple

import numpy as np

from kmeanspp.arrays import Floats, Indices, Labels
from kmeanspp.kernels.compiler import inline, kernel
from kmeanspp.kernels.pointers import at, widen
from kmeanspp.kernels.rows import Rows, add_row, factor_of, fetch, scaled_distance, source_of

COUNT, CLOCK, LATEST, COUNTERS_SIZE = range(4)
NONE = -1


class Canopies(NamedTuple):
    """Each canopy's sum of strong members, linked in order of when it last changed."""

    sums: Floats
    norms: Floats
    divisors: Floats  # What turns a sum into its centre: its weight or, on the sphere, its length.
    changed_at: Indices
    earlier: Indices
    later: Indices
    counters: Indices  # How many canopies there are, how many changes there have been, and the last one changed.


class Waiting(NamedTuple):
    """Rows still on the list, and what each knew at the time `seen_at`."""

    rows: Indices
    nearest: Labels
    least: Floats  # The squared distance to the nearest canopy.
    next_least: Floats  # No other canopy was nearer than this.
    seen_at: Indices


@inline
def _measure(rows: Rows, source: int, canopies: Canopies, canopy: int) -> Any:
    divisor, total = canopies.divisors[canopy], at(canopies.sums, canopy * canopies.sums.shape[1])
    return scaled_distance(rows, source, divisor, total, canopies.norms[canopy]) / (divisor * divisor)


@inline
def _join(rows: Rows, source: int, weight: float, canopies: Canopies, canopy: int, spherical: bool) -> None:
    total, counters = at(canopies.sums, canopy * canopies.sums.shape[1]), canopies.counters
    norm = canopies.norms[canopy] = scaled_distance(rows, source, -weight, total, canopies.norms[canopy])
    add_row(rows, source, weight, total)
    canopies.divisors[canopy] = max(np.sqrt(norm), 1e-150) if spherical else canopies.divisors[canopy] + weight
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

    A row measures only the canopies that have changed since it last looked, so late rounds cost little.
    """
    counters = canopies.counters
    for place in range(start, stop):
        fetch(rows, source_of(rows.subset, waiting.rows[min(place + 4, stop - 1)]))
        row, since = waiting.rows[place], waiting.seen_at[place]
        source = source_of(rows.subset, row)
        nearest, least, next_least = widen(waiting.nearest[place]), waiting.least[place], waiting.next_least[place]
        while True:
            known_bound = next_least
            if nearest != NONE and canopies.changed_at[nearest] > since:
                nearest, least = NONE, np.inf
            canopy = counters[LATEST]
            while canopy != NONE and canopies.changed_at[canopy] > since:
                squared = _measure(rows, source, canopies, canopy)
                next_least = min(next_least, max(least, squared))
                nearest, least = (canopy, squared) if squared < least else (nearest, least)
                canopy = canopies.earlier[canopy]
            if least <= known_bound:
                break
            since, nearest, least, next_least = 0, NONE, np.inf, np.inf  # Its nearest moved off: look at them all.
        waiting.nearest[place], waiting.least[place], waiting.next_least[place] = nearest, least, next_least
        waiting.seen_at[place] = counters[CLOCK]
        if least > loose:
            nearest, least = counters[COUNT], 0.0
            counters[COUNT] += 1
        if least <= tight:
            labels[row] = nearest
            _join(rows, source, factor_of(weights, row), canopies, nearest, spherical)
