"""Choose k. One k stands out when the cost stops falling fast just after it, and few rows lie between its clusters.

Neither sign is enough alone. A uniform square has a sharp bend at k=4, and real groups stay apart at several k.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.random import RandomState

from kmeanspp.algorithms.sweep import Solution, Sweep
from kmeanspp.arrays import Floats, Indices, generator_from
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.datasets.dataset import Dataset
from kmeanspp.monitor import Monitor

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 20_000
_FIRST_RANGE, _WIDEST_RANGE, _ELBOW_RANGE = 20, 256, 10
_APART, _NO_GAPS, _HOPELESS = 0.62, 0.7, 1.5  # Crowding at the borders, as a share of what it is in noise.


@dataclass(frozen=True, eq=False)
class KChoice:
    """A suggested number of clusters, and the evidence.

    Attributes
    ----------
    k : int
    verdict : {"clear", "elbow", "none"}
        "clear" if `k` stands out. Otherwise `k` is the elbow of the cost, and "none" means that the rows show no
        clusters at any k.
    reason : str
        The same in a sentence.
    runners_up : tuple of int
        Up to three other values, the best first.
    k_values : ndarray
        The values tried. The arrays below have an entry for each, which is NaN where a score has no meaning.
    inertia, silhouette, calinski_harabasz : ndarray
    """

    k: int
    verdict: Literal["clear", "elbow", "none"]
    reason: str
    runners_up: tuple[int, ...]
    k_values: Indices
    inertia: Floats
    silhouette: Floats
    calinski_harabasz: Floats

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the cost and the silhouette against k, on new axes unless some are given, and return the axes."""
        from matplotlib.ticker import MaxNLocator

        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        ax.plot(self.k_values, self.inertia, ".-", color="C0")
        ax.axvline(self.k, color="0.2", label=f"k = {self.k}" + ("" if self.verdict == "clear" else " (elbow)"))
        for place, k in enumerate(self.runners_up):
            ax.axvline(k, color="0.6", linestyle=":", label=None if place else "runners-up")
        ax.set_xlabel("Clusters")
        ax.set_ylabel("Cost", color="C0")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        twin = ax.twinx()
        twin.plot(self.k_values, self.silhouette, ".-", color="C1")
        twin.set_ylabel("Silhouette", color="C1")
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
        return ax

    def __repr__(self) -> str:
        return f"KChoice(k={self.k}, verdict={self.verdict!r}, runners_up={self.runners_up}, reason={self.reason!r})"


def choose(data: Dataset, k_values: Sequence[int] | None, random: RandomState, monitor: Monitor) -> KChoice:
    """Choose among `k_values`, sorted and distinct, or in a range that widens as needed. Costs are those on `data`."""
    block = bounded_sample(data, max(MOST_ROWS, 20 * k_values[-1] if k_values else 0), random)
    return judge(
        sweep(block, k_values, random, monitor), k_values, block.n_rows, data.total_weight / block.total_weight
    )


def bounded_sample(data: Dataset, size: int, random: RandomState) -> VectorBlock:
    size = min(size, data.loadable_rows, data.n_rows)
    return data.load(np.sort(generator_from(random).choice(data.n_rows, size, replace=False)))


def sweep(block: VectorBlock, k_values: Sequence[int] | None, random: RandomState, monitor: Monitor) -> list[Solution]:
    """Solutions for the values of k and, to show the bend at the ends, one beyond each."""
    growth = Sweep(block, random)
    if k_values:
        return growth.solve(sorted({max(k_values[0] - 1, 1), *k_values, k_values[-1] + 1}), monitor)
    top = min(_FIRST_RANGE, max(block.n_rows // 2, 2))
    solutions = growth.solve(range(1, top + 2), monitor)
    # Look further in long strides. If clusters grow more distinct out there, try every k around the best stride.
    strides = [int(top * 1.25**power) for power in range(13)]
    scouted = []
    for solution in growth.scout([k for k in strides if top < k <= min(_WIDEST_RANGE, block.n_rows // 10)], monitor):
        scouted.append(solution)
        if _crowding([solution], np.zeros(1))[0] > _HOPELESS:
            break
    bar = max((s.silhouette for s in solutions[top // 2 : top - 2]), default=1.0) + 0.01
    if not scouted:
        return solutions
    apart = zip(scouted, _crowding(scouted, np.append(_slopes(scouted), 2)) < _APART, strict=True)
    if promising := [s for s, is_apart in apart if is_apart and s.silhouette > bar]:
        best = max(promising, key=lambda solution: solution.silhouette).k
        around = range(max(int(best / 1.4), top + 2), int(best * 1.3) + 2)
        solutions += growth.solve([*(k for k in strides if top + 1 < k < around.start), *around], monitor)
    return solutions


def judge(solutions: list[Solution], k_values: Sequence[int] | None, n_rows: int, cost_scale: float) -> KChoice:
    ks, costs = np.array([s.k for s in solutions]), np.array([s.cost for s in solutions])
    slopes = _slopes(solutions)
    before, after = np.append(0, slopes), np.append(slopes, 0 if costs[-1] == 0 else np.inf)
    bends = before / np.maximum(after, 1e-3)
    crowding = _crowding(solutions, after)
    offered = np.isin(ks, k_values) if k_values else (np.arange(len(ks)) < len(ks) - 1) | (costs == 0)
    offered[-1] |= not offered.any()  # Every k asked for exceeds the distinct rows.
    bends /= 1.25 + 4 * np.sqrt(ks / n_rows)  # What chance alone can give, which is more when clusters have few rows.
    clear = offered & (crowding < _APART) & (bends > 1)
    verdict: Literal["clear", "elbow", "none"]
    if clear.any():
        k, verdict = int(ks[np.where(clear, bends, 0).argmax()]), "clear"
        reason = f"{k} clusters stand out: more would gain little, and few rows lie between them."
    else:
        k, *near_elbow = _by_elbow(ks[offered], costs[offered])
        verdict = "elbow" if (crowding[offered & (ks * 20 <= n_rows)] < _NO_GAPS).any() else "none"
        finding = "No k stands out" if verdict == "elbow" else "The rows form one spread with no gaps"
        reason = f"{finding}, and {k} is the elbow: a good number of segments, as more would each gain less."
    merits = np.where(offered & (ks != k) & (ks > 1), bends / (np.fmin(crowding, 9) + 0.25), 0)
    merits[(ks > max(2 * k, _ELBOW_RANGE)) & ~clear] = 0
    runners_up = tuple(int(ks[place]) for place in np.argsort(-merits, kind="stable")[:3] if merits[place] > 0)
    if verdict == "none":  # Without gaps, the bends are chance.
        runners_up = tuple(near_elbow[:3])
    scores = np.array([(s.cost * cost_scale, s.silhouette, s.calinski_harabasz) for s in solutions])[offered]
    return KChoice(k, verdict, reason, runners_up, ks[offered], *scores.T)


def _slopes(solutions: list[Solution]) -> Floats:
    """How steeply the cost falls, on logarithmic axes. In noise that is steady, at 2 over the number of dimensions."""
    ks, costs = np.array([(s.k, s.cost) for s in solutions]).T
    slopes: Floats = -np.diff(np.log(costs + 1e-12 * costs[0] + 1e-300)) / np.diff(np.log(ks))
    return slopes


def _crowding(solutions: list[Solution], slopes_after: Floats) -> Floats:
    """Crowding as a share of that in uniform noise, where cells gain border with k, and gain least along a line."""
    ks, crowding = np.array([(s.k, s.crowding) for s in solutions]).T
    along_a_line = (slopes_after > 1.45) & np.isfinite(slopes_after)
    shares: Floats = crowding / (1 + np.where(along_a_line, 0.5, 2.6) * (1 - 2 / ks) ** 2)
    return shares


def _by_elbow(ks: Indices, costs: Floats) -> list[int]:
    """The values within the first stretch of the cost curve, by how far it lies below its chord there."""
    ks, costs = ks[:_ELBOW_RANGE], costs[:_ELBOW_RANGE]
    if len(ks) < 3:
        return [int(ks[-1])]
    chord = np.interp(ks, ks[[0, -1]], costs[[0, -1]])
    return [int(ks[1 + place]) for place in np.argsort((costs - chord)[1:-1], kind="stable")]
