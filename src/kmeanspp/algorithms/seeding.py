"""k-means++ seeding (Arthur and Vassilvitskii 2007), for any kind of row.

Proposals are drawn ahead, many at a time, so that one pass over the rows serves several steps. Costs only fall, so
keeping a proposal with probability (its cost now) / (its cost when drawn) makes it an exact draw from the present
costs. Gains only fall too, so a bound from that pass rules out most candidates, and only the rest are measured.
"""

import math

import numpy as np
from numpy.random import RandomState

from kmeanspp.arrays import Indices
from kmeanspp.blocks.potential import Potential
from kmeanspp.monitor import QUIET, Monitor

_ROUNDING = 1e-9  # Gains this close are equal.
_MOST_PROPOSALS = 256


def default_trials(n_clusters: int) -> int:
    return 2 + int(math.log(n_clusters))


def plusplus(
    potential: Potential, n_clusters: int, n_trials: int | None, random: RandomState, monitor: Monitor = QUIET
) -> Indices:
    """The rows chosen as seeds: the best of `n_trials` draws at each step. Fewer if the distinct rows run out."""
    n_trials = n_trials or default_trials(n_clusters)
    first = potential.draw(random.random_sample(1))
    assert first is not None
    seeds = [int(first[0])]
    if n_clusters > 1:
        potential.start(seeds[0])
    queue = _Proposals(potential)
    while len(seeds) < n_clusters:
        # The schedule depends on nothing but the step, so that a seed gives one result for any form of the same rows.
        steps_ahead = min(n_clusters - len(seeds), 1 + len(seeds) // 2)
        wanted = max(min(-(-steps_ahead * n_trials * 9 // (8 * 16)) * 16, _MOST_PROPOSALS), n_trials)
        if not queue.fill(n_trials, wanted, random):
            break
        seeds.append(queue.accept_best(n_trials))
        monitor.advance("Seeding", len(seeds), n_clusters)
    return np.array(seeds)


class _Proposals:
    """Rows in the order drawn, each valid while its cost stays above its bar."""

    def __init__(self, potential: Potential) -> None:
        self._potential = potential
        self._rows, self._bars = np.empty(0, np.intp), np.empty(0)
        self._waiting = np.empty(0, np.intp)  # Positions in the two arrays above.
        self._screened: dict[int, tuple[float, int]] = {}  # By position: a bound on the gain, and the potential's slot.

    def fill(self, n_trials: int, wanted: int, random: RandomState) -> bool:
        """Drop the rejected proposals, and draw up to `wanted` if too few remain. False if nothing is left to draw."""
        potential, waiting = self._potential, self._waiting
        waiting = self._waiting = waiting[self._bars[waiting] < potential.costs_of(self._rows[waiting])]
        if len(waiting) < n_trials:
            uniforms = random.random_sample((2, wanted - len(waiting)))
            drawn = potential.draw(uniforms[0])
            if drawn is None:
                return False
            self._rows = np.concatenate([self._rows[waiting], drawn])
            self._bars = np.concatenate([self._bars[waiting], uniforms[1] * potential.costs_of(drawn)])
            self._waiting, self._screened = np.arange(wanted), {}
        return True

    def accept_best(self, n_trials: int) -> int:
        """Make a seed of the best of the next proposals, the first drawn among equals, and return its row."""
        potential, candidates = self._potential, self._waiting[:n_trials].tolist()
        gains: dict[int, float] = {}
        best = 0.0
        for first in range(0, n_trials, potential.capacity):
            batch = candidates[first : first + potential.capacity]
            self._screen(batch, first)
            screened = [(*self._screened[candidate], candidate) for candidate in batch]
            reviewed = [(min(bound, potential.review(slot)), slot, candidate) for bound, slot, candidate in screened]
            for bound, slot, candidate in sorted(reviewed, reverse=True):
                if bound < best * (1 - _ROUNDING):
                    break
                gains[candidate] = potential.gain(slot)
                best = max(best, gains[candidate])
        winner = min(candidate for candidate, gain in gains.items() if gain >= best * (1 - _ROUNDING))
        self._screen([winner], candidates.index(winner))
        potential.accept(self._screened[winner][1])
        self._waiting = self._waiting[n_trials:]
        return int(self._rows[winner])

    def _screen(self, needed: list[int], first: int) -> None:
        if needed[0] not in self._screened or needed[-1] not in self._screened:
            positions = self._waiting[first : first + self._potential.capacity]
            bounds = self._potential.screen(self._rows[positions])
            self._screened = dict(
                zip(positions.tolist(), zip(bounds.tolist(), range(len(bounds)), strict=True), strict=True)
            )
