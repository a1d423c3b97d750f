"""The report's pictures, as SVG whose text the browser draws."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from kmeanspp.algorithms.choosing import KChoice
from kmeanspp.estimators.set_inputs import Items
from kmeanspp.files.messages import shortened
from kmeanspp.prepare.measures import Measures, Places
from kmeanspp.prepare.texts import tf_idf
from kmeanspp.report.outcome import Outcome
from kmeanspp.report.profiles import cluster_means, format_number

_COLOURS = (
    *("#2f6db3", "#d9730d", "#2a8c6c", "#c2423f", "#7d5bb5", "#8a6240", "#c94f9b", "#5f6b7a", "#8a8a1c", "#1a91a8"),
    *("#173f73", "#8f4a06", "#16553f", "#7d2220", "#49307a", "#b08a62", "#86295f", "#2e3640", "#5d9c2f", "#6d8fd6"),
)
_INK, _FAINT = "#1d2430", "#d5dae1"
_MAP_ROWS = 5000
_MOST_NUMBERED = 60
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "kmeanspp",
    "text.parse_math": False,  # dollar signs in a column's name are not mathematics
    "text.usetex": False,
    "font.family": "sans-serif",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _FAINT,
    "xtick.color": "#5b6573",
    "ytick.color": "#5b6573",
}


def colour(cluster: int) -> str:
    return _COLOURS[cluster % len(_COLOURS)]


@dataclass(frozen=True)
class Picture:
    svg: str
    caption: str


@dataclass(frozen=True)
class _Plane:
    """Rows and centres in two dimensions."""

    points: np.ndarray
    centers: np.ndarray
    titles: tuple[str, str]
    caption: str
    floors: tuple[float, float] = (0.0, 0.0)
    has_units: bool = True


@contextmanager
def _figure(width: float, height: float) -> Iterator[Figure]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has the fonts that Matplotlib lacks
        # Fixed margins, in inches: fitting them to the labels would draw everything twice.
        figure = Figure(figsize=(width, height))
        figure.subplots_adjust(0.95 / width, 0.5 / height, 1 - 0.2 / width, 1 - 0.3 / height, wspace=0.25)
        yield figure


def _as_svg(figure: Figure) -> str:
    stream = io.StringIO()
    figure.savefig(stream, format="svg", dpi=170, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return stream.getvalue()[stream.getvalue().index("<svg") :]


def draw_map(outcome: Outcome) -> Picture:
    """The rows in their clusters' colours, with each centre numbered."""
    rows = outcome.sample(_MAP_ROWS)
    plane, labels = _plane(outcome, rows), outcome.labels[rows]
    with _figure(9, 5.2) as figure:
        axes = figure.subplots()
        size = float(np.clip(9000 / len(rows), 8, 30))
        colours = [colour(label) for label in labels]
        axes.scatter(
            plane.points[:, 0],
            plane.points[:, 1],
            s=size,
            c=colours,
            alpha=0.55,
            linewidths=0,
            rasterized=len(rows) > 500,
        )
        _mark_centers(axes, plane.centers, np.flatnonzero(outcome.sizes))
        for axis, title, floor in zip((axes.xaxis, axes.yaxis), plane.titles, plane.floors, strict=True):
            axis.set_label_text(shortened(title, 70))
            if floor:
                (axes.set_xscale if axis is axes.xaxis else axes.set_yscale)("symlog", linthresh=floor)
            axis.set_major_formatter(FuncFormatter(lambda value, _: format_number(value)))
            if not plane.has_units or not title:
                axis.set_ticks([])
        if isinstance(outcome.prepared.preparation, Places):
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{(value + 180) % 360 - 180:g}"))
        axes.autoscale_view()
        shown = f" It shows a sample of {len(rows):,} rows." if len(rows) < outcome.sizes.sum() else ""
        return Picture(_as_svg(figure), f"{plane.caption} The large dots are the centres.{shown}")


def _mark_centers(axes: Axes, centers: np.ndarray, clusters: np.ndarray) -> None:
    numbered = len(clusters) <= _MOST_NUMBERED
    colours = [colour(cluster) for cluster in clusters]
    axes.scatter(
        centers[clusters, 0],
        centers[clusters, 1],
        s=330 if numbered else 40,
        c=colours,
        edgecolors="white",
        linewidths=1.5,
        zorder=3,
    )
    for cluster in clusters if numbered else ():
        x, y = centers[cluster]
        axes.text(x, y, str(cluster), color="white", weight="bold", ha="center", va="center_baseline", zorder=4)


def _plane(outcome: Outcome, rows: np.ndarray) -> _Plane:
    preparation, data = outcome.prepared.preparation, outcome.prepared.rows.data[rows]
    names, values = preparation.columns, outcome.prepared.rows.values
    if isinstance(preparation, Places) and values is not None:
        points, centers = values[rows].to_numpy()[:, ::-1].copy(), np.array(outcome.model.centers())[:, ::-1]
        # Cut the globe open at the widest stretch of longitude that has no rows.
        around = np.sort(points[:, 0] % 360)
        cut = around[np.argmax(np.diff(around, append=around[0] + 360))] + 1e-6
        for places in (points, centers):
            places[:, 0] = (places[:, 0] - cut) % 360 + cut
        return _Plane(points, centers, (names[1], names[0]), "Each small dot is a place.")
    if isinstance(preparation, Measures) and len(names) <= 2:
        points, centers = preparation.restore(data), np.array(outcome.model.centers())
        if len(names) == 2:
            floors = (preparation.floors[0], preparation.floors[1])
            return _Plane(points, centers, (names[0], names[1]), "Each small dot is a row.", floors)
        heights = np.random.default_rng(outcome.seed).uniform(-1, 1, len(rows))
        points, centers = np.column_stack([points, heights]), np.column_stack([centers, np.zeros(len(centers))])
        caption = "Each small dot is a row, at a random height."
        return _Plane(points, centers, (names[0], ""), caption, (preparation.floors[0], 0.0))
    if isinstance(data, Items):
        data = tf_idf(data)
    if sparse.issparse(data):
        return _plane_of_sets(data, outcome.labels[rows], outcome.n_clusters)
    centers = outcome.model.estimator.cluster_centers_
    if outcome.prepared.metric == "cosine":
        data = data / np.maximum(np.linalg.norm(data, axis=1, keepdims=True), 1e-30)
    points, centers, share = _principal_axes(data, centers)
    caption = (
        f"Each small dot is a row, seen along the two directions that hold most of the variation, {share:.0%} of it. "
        "Clusters that overlap here may lie apart in other directions."
    )
    return _Plane(
        points, centers, ("First principal component", "Second principal component"), caption, has_units=False
    )


def _principal_axes(data: np.ndarray, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    if min(data.shape) < 2 or not np.ptp(data, axis=0).any():
        return np.resize(data[:, 0], (2, len(data))).T, np.resize(centers[:, 0], (2, len(centers))).T, 1.0
    middle = data.mean(axis=0, dtype=np.float64)
    offsets = data - middle
    _, spreads, axes = randomized_svd(offsets, 2, random_state=0)  # importing PCA takes longer than a small report
    return offsets @ axes.T, (centers - middle) @ axes.T, float(spreads @ spreads / np.vdot(offsets, offsets))


def _plane_of_sets(vectors: Any, labels: np.ndarray, n_clusters: int) -> _Plane:
    """Centres on a ring, with similar ones side by side, and each row pulled towards the centres it resembles."""
    present, own = np.unique(labels, return_inverse=True)
    means = cluster_means(vectors, own, len(present))
    lengths = np.sqrt(sparse.csr_array(means).power(2).sum(axis=1))
    likeness = (vectors @ means.T).toarray() / np.maximum(lengths, 1e-30)
    profile = cluster_means(likeness, own, len(present))
    order = np.argsort(np.arctan2(*_principal_axes(profile, profile)[0].T), kind="stable")
    angles = 2 * np.pi * np.argsort(order) / len(present)
    centers = np.zeros((n_clusters, 2))
    centers[present] = np.column_stack([np.sin(angles), np.cos(angles)])
    pulls = likeness**2 / np.maximum((likeness**2).sum(axis=1, keepdims=True), 1e-30)
    points = 0.9 * pulls @ centers[present] + np.random.default_rng(0).normal(0, 0.018, (len(labels), 2))
    caption = (
        "The clusters are set on a ring, and each small dot is a row, drawn towards those it resembles. "
        "Rows between them fit several."
    )
    return _Plane(points, centers, ("", ""), caption, has_units=False)


def draw_curves(choice: KChoice, n_clusters: int) -> str:
    """The cost and the silhouette for each k tried, with the k in use and the alternatives marked."""
    k_values = choice.k_values
    others = np.isin(k_values, [choice.k, *choice.runners_up]) & (k_values != n_clusters)
    curves = {"Cost: lower is tighter": choice.inertia, "Silhouette: higher is more distinct": choice.silhouette}
    with _figure(9, 3) as figure:
        for axes, (title, scores) in zip(figure.subplots(1, 2), curves.items(), strict=True):
            axes.plot(k_values, scores, color="#8b95a3", marker="o", markersize=3)
            axes.plot(k_values[others], scores[others], "o", color=_INK, mfc="white", ms=8, label="alternative")
            axes.axvline(n_clusters, color=_COLOURS[0], label=f"used: {n_clusters}", zorder=0)
            axes.set_title(title, loc="left", fontsize=10, color=_INK)
            axes.set_xlabel("Number of clusters")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: format_number(round(value, 12))))
        figure.axes[0].legend(frameon=False)
        return _as_svg(figure)
