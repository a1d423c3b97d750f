"""Mini-batch k-means (Sculley 2010).

With a known horizon, it follows e-means (Bessa et al. 2026): each centre is a decayed sum over a decayed count, the
decay falls on a cosine, and cheap centres move to split costly clusters. Without one, centres are running means.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import RandomState

from kmeanspp.algorithms.moves import Splits, Survey
from kmeanspp.arrays import Floats, Indices, Labels
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.probing import Neighbourhoods
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.datasets.dataset import Block, Dataset
from kmeanspp.monitor import Monitor

_ROWS_TO_JUDGE = 64  # For each cluster, to tell which centres to move.
_MOVING_SHARE = 0.85  # Of the schedule, after which centres only settle.
_LAST_BATCHES = 4
_GROWTH_FROM = 128  # Clusters, from which a fit starts with a quarter of them.


def default_rows_to_see(n_rows: int, n_clusters: int, guided: bool = False) -> int:
    """A few passes, but no more rows than the centres can learn from, and enough for a small input to settle.

    That takes half as long from `guided` seeds.
    """
    passes = 4 if n_clusters < 512 else 5
    enough = min(300_000 + 3000 * n_clusters, 60_000 + 8000 * n_clusters)
    return max(min(passes * n_rows, enough), min((10 if guided else 20) * n_rows, 20_000))


def default_batch_size(n_rows: int, n_clusters: int) -> int:
    return min(max(1024, 8 * n_clusters, default_rows_to_see(n_rows, n_clusters) // 60), n_rows)


def seeds_for(n_clusters: int) -> int:
    """How many centres to seed before `grow`. A small sample cannot place many, and most would win no rows."""
    return n_clusters if n_clusters < _GROWTH_FROM else n_clusters // 4


@dataclass(frozen=True)
class Plan:
    batch_size: int
    n_steps: int
    tol: float
    patience: int | None  # Steps without a new low in the smoothed cost that end the run.
    moves: bool
    rough: bool  # Whether a row may go to a centre that is only nearly its nearest.


@dataclass(frozen=True)
class Outcome:
    n_steps: int
    masses: Floats  # The weight behind each centre.
    cost: float  # Estimated from the last rows seen.
    usual_cost: float  # The least such estimate from the last few batches, one of which may have held a far row.
    least_removal_cost: float  # Estimated from the last rows judged.


def minibatch(data: Dataset, centers: Centers, plan: Plan, random: RandomState, monitor: Monitor) -> Outcome:
    count, size = len(centers), plan.batch_size
    stopping = _Stopping(plan, data.n_rows, monitor) if plan.tol > 0 or plan.patience is not None else None
    masses, step, least_removal_cost, stopped = np.zeros(count), 0, math.inf, False
    windows_to_skip, nearest_two, costs = 0, None, deque[float](maxlen=_LAST_BATCHES)
    # Rows are loaded a window at a time, and a window has enough of them to judge every cluster.
    window_steps = -(-min(max(_ROWS_TO_JUDGE * count, 8192), data.n_rows) // size)
    for chosen in _shuffled(data, window_steps * size, plan.n_steps * size, random):
        window = data.window(chosen)
        labels, runners_up = window.empty_labels(), window.empty_labels()
        moving = plan.moves and count > 1 and step + window_steps <= plan.n_steps * _MOVING_SHARE
        nearest_two = nearest_two or _finder(window, centers, plan.rough)
        for first in range(0, window.n_rows, size):
            batch = window.span(first, first + size)
            nearest, runners_up[first : first + size] = nearest_two(batch)
            labels[first : first + size], step = nearest, step + 1
            if stopping or monitor.verbose or step > plan.n_steps - _LAST_BATCHES:
                costs.append(cost := float(batch.costs_by(nearest, centers).sum()) / batch.total_weight)
            if not stopping:
                masses *= 1 - _forgetting(step, plan, count)
            shift = centers.absorb(batch.totals_by(nearest, count), masses)
            monitor.advance("Mini-batches", step, plan.n_steps)
            if monitor.verbose:
                monitor.say(f"Minibatch step {step}/{plan.n_steps}: mean batch inertia: {cost / (1 + data.spherical)}")
            if stopped := stopping is not None and stopping.reached(step, cost, shift):
                break
        if stopped:
            break
        windows_to_skip -= 1
        if moving and windows_to_skip < 0:
            survey = Survey(window, centers, window.costs_by(labels, centers), labels, runners_up, random)
            # A centre whose few rows missed this window is not thereby useless.
            unseen = (survey.weights == 0) & (masses > 0) & (window.n_rows < data.n_rows)
            removal_costs = np.where(unseen, np.inf, survey.removal_costs)
            # Any split gains about one row's cost by fitting the rows at hand.
            survey.gains = (survey.gains - survey.row_costs).clip(0)
            removed, split = survey.sure_pairs(removal_costs)
            survey.apply(centers, removed, split)
            masses[removed] = masses[split] = np.minimum(masses[split], survey.weights[split]) / 4
            least_removal_cost = float(removal_costs.min()) * data.total_weight / window.total_weight
            windows_to_skip, nearest_two = 0 if len(split) > 0.03 * count else 3, None
    return Outcome(step, masses, cost * data.total_weight, min(costs) * data.total_weight, least_removal_cost)


def _finder(window: Block, centers: Centers, rough: bool) -> Callable[[Any], tuple[Labels, Labels]]:
    """How batches find their two nearest centres, until some centre is moved to another cluster."""
    if rough and isinstance(window, VectorBlock) and (near := Neighbourhoods.if_worthwhile(window.view, centers)):
        return lambda batch: near.nearest_two(batch.view, centers)
    return lambda batch: batch.nearest_two(centers)


def grow(data: Dataset, centers: Centers, count: int, random: RandomState, monitor: Monitor) -> Centers:
    """Raise the centres to `count` in stages: batches settle them, then the clusters that gain most are split."""
    while len(centers) < count:
        size = min(_ROWS_TO_JUDGE // 2 * len(centers), data.n_rows, data.loadable_rows)
        window, masses = data.window(next(_shuffled(data, size, size, random))), np.zeros(len(centers))
        labels, batch_size = window.empty_labels(), -(-size // 4)
        nearest_two = _finder(window, centers, rough=True)
        for first in range(0, size, batch_size):
            batch = window.span(first, min(first + batch_size, size))
            labels[first : first + batch_size] = nearest = nearest_two(batch)[0]
            masses *= 0.5
            centers.absorb(batch.totals_by(nearest, len(centers)), masses)
        splits = Splits(window, labels, len(centers), random)
        chosen = splits.best(min(count - len(centers), len(centers) * 3 // 5 + 1))
        positions = centers.snapshot()
        positions = splits.grown(positions, chosen) if chosen.size else positions[np.arange(count) % len(centers)]
        centers = data.centers_at(positions, rounded=False)
        monitor.advance("Seeding", len(centers), count)
    return centers


def _forgetting(step: int, plan: Plan, n_clusters: int) -> float:
    """The share of its past that a centre drops at a step. At first it remembers only a few rows."""
    rows_per_center = plan.n_steps * plan.batch_size / n_clusters
    first = plan.batch_size / (plan.batch_size + 0.36 * n_clusters * math.sqrt(rows_per_center))
    return first * (1 + math.cos(math.pi * step / plan.n_steps)) / 2


def _shuffled(data: Dataset, at_once: int, in_all: int, random: RandomState) -> Iterator[Indices]:
    """Row numbers, each once a pass, in time that does not grow with the rows.

    A pass steps round the rows by a stride near an irrational share of them, so any stretch of it is spread evenly.
    """
    place = n_rows = data.n_rows
    for done in range(0, in_all, at_once):
        chosen, filled = data.numbers(min(at_once, in_all - done)), 0
        while filled < len(chosen):
            if place == n_rows:
                whole = random.randint(1, 5)
                stride = int(n_rows / (whole + (math.sqrt(5) - 1) / 2 + random.randint(2)))
                while math.gcd(stride, n_rows) != 1:
                    stride += 1
                place, offset = 0, int(random.randint(n_rows, dtype=np.int64))
            size = min(len(chosen) - filled, n_rows - place)
            chosen[filled : filled + size] = (data.numbers(size) * stride + (offset + place * stride) % n_rows) % n_rows
            place, filled = place + size, filled + size
        yield chosen


class _Stopping:
    """scikit-learn's two reasons to stop early."""

    def __init__(self, plan: Plan, n_rows: int, monitor: Monitor) -> None:
        self._plan, self._monitor, self._rate = plan, monitor, min(2 * plan.batch_size / (n_rows + 1), 1)
        self._smoothed = self._lowest = math.inf
        self._stale = 0

    def reached(self, step: int, cost: float, shift: float) -> bool:
        if step == 1:  # Its cost is that of the seeds.
            return False
        self._smoothed = cost if step == 2 else self._smoothed + self._rate * (cost - self._smoothed)
        self._stale = 0 if self._smoothed < self._lowest else self._stale + 1
        self._lowest = min(self._lowest, self._smoothed)
        if self._plan.tol > 0 and shift <= self._plan.tol * self._smoothed:
            reason = "small centers change"
        elif self._plan.patience is not None and self._stale >= self._plan.patience:
            reason = "lack of improvement in inertia"
        else:
            return False
        self._monitor.say(f"Converged ({reason}) at step {step}/{self._plan.n_steps}")
        return True
