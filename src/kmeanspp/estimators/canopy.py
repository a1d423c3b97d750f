"""Canopy and CanopyKMeans."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval

from kmeanspp.algorithms.canopy import membership, smallest_worth_keeping, strong_canopies
from kmeanspp.algorithms.thresholds import LOOSE_OVER_TIGHT, thresholds_for
from kmeanspp.arrays import Floats, Indices, Labels, generator_from
from kmeanspp.blocks.centers import Centers, Totals
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.estimators.base import AUTO, COMMON_CONSTRAINTS, NON_NEGATIVE, POSITIVE_INTEGER, CenterModel
from kmeanspp.estimators.inputs import Training, check_matrix, check_weights
from kmeanspp.estimators.kmeans import KMeans
from kmeanspp.monitor import Monitor
from kmeanspp.threads import thread_count


class Canopy(CenterModel):
    """Canopy clustering: overlapping groups from two distance thresholds, with no k to choose.

    Rows take turns in a seeded random order. One farther than `t1` from every centre founds a canopy. One within `t2`
    of its nearest becomes a strong member, and the centre becomes the mean of those. The others wait for another round,
    and when a round removes nobody, those of them found canopies that are over ``3 * t2`` from each other.

    Parameters
    ----------
    t1, t2 : float or None, default=None
        The loose and the tight threshold, ``t1 > t2``. If only one is given, the Euclidean `t1` is twice `t2`. If
        neither is, they are chosen to match the groups in a sample.
    min_size : float or "auto", default="auto"
        A canopy whose strong members weigh less than this is dropped as outliers.
    columns : list of int or str, optional
        The columns that distances use. Centres have all the columns.
    metric : {"euclidean", "cosine"}, default="euclidean"
        With "cosine", the thresholds are values of 1 - cos.
    random_state : int, RandomState or None, default=None
    n_jobs : int or None, default=None
    progress : bool, default=False

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters_, n_features)
        The means of the strong members, the heaviest canopy first.
    labels_ : ndarray of shape (n_samples,)
        The canopy that each row is a strong member of, or -1 if that was dropped.
    membership_ : sparse array of bool, of shape (n_samples, n_clusters_)
        Each row's strong canopy, and every canopy within `t1_` of it.
    n_clusters_ : int
    t1_, t2_, min_size_ : float
        The values used.

    Examples
    --------
    >>> from kmeanspp import Canopy
    >>> model = Canopy(t1=5, t2=3, min_size=2, random_state=0).fit([[0], [1], [2], [10], [11], [99]])
    >>> model.labels_.tolist()
    [0, 0, 0, 1, 1, -1]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **COMMON_CONSTRAINTS,
        "t1": [Interval(Real, 0, None, closed="neither"), None],
        "t2": [NON_NEGATIVE, None],
        "min_size": [NON_NEGATIVE, AUTO],
        "columns": ["array-like", None],
    }

    def __init__(
        self,
        t1: float | None = None,
        t2: float | None = None,
        *,
        min_size: float | str = "auto",
        columns: Any = None,
        metric: str = "euclidean",
        random_state: Any = None,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.t1 = t1
        self.t2 = t2
        self.min_size = min_size
        self.columns = columns
        self.metric = metric
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the canopies. The arguments are those of `KMeans.fit`."""
        full = self._training(X, sample_weight)
        if self.t1 is not None and self.t2 is not None and self.t1 <= self.t2:
            raise ValueError(f"t1, the loose threshold, must exceed t2, the tight one. Got t1={self.t1}, t2={self.t2}.")
        self._columns = self._column_numbers(full.X.shape[1])
        cheap = (
            full
            if self._columns is None
            else Training.of(full.X[:, self._columns], sample_weight, self.metric, full.data.threads)
        )
        strong, kept = self._find(cheap)
        # The strong members' means, in the columns that distances use and in all of them.
        count = len(kept)
        renumbered = np.full(strong.max() + 1, count, np.int32)
        renumbered[kept] = np.arange(count)
        labels = np.full(full.everything.n_rows, count, np.int32)
        labels[cheap.caller_rows(np.arange(cheap.data.n_rows))] = renumbered[strong]
        self._cheap_centers = _means(cheap, labels, count)
        self.cluster_centers_ = (self._cheap_centers if cheap is full else _means(full, labels, count)).astype(
            full.data.dtype
        )
        labels[labels == count] = -1
        if cheap.kept is not None:
            weightless = np.setdiff1d(np.arange(len(labels)), cheap.kept, assume_unique=True)
            labels[weightless] = self._nearest_within_reach(cheap.everything.subset(weightless))
        self.labels_, self.n_clusters_ = labels, count
        self.membership_ = membership(cheap.everything, self._cheap_centers, labels, self.t1_)
        return self

    def predict(self, X: Any) -> Labels:
        """Label each row with its nearest canopy, or -1 if none is within `t1_`.

        This can differ from `labels_`, which records where each row went while the centres were still moving.
        """
        X = self._check_fitted_input(X)
        rows = X if self._columns is None else check_matrix(X[:, self._columns])
        return self._nearest_within_reach(
            VectorBlock.of(rows, spherical=self.metric == "cosine", threads=thread_count(self.n_jobs))
        )

    def _find(self, training: Training) -> tuple[Labels, Indices]:
        """Each row's strong canopy, and the canopies that are kept, the heaviest first."""
        data, random = training.data, check_random_state(self.random_state)
        order, least = generator_from(random).permutation(data.n_rows), None
        ratio = LOOSE_OVER_TIGHT ** (1 + data.spherical)
        with Monitor(progress=self.progress) as monitor:
            if self.t1 is None and self.t2 is None:
                found = thresholds_for(data, order, random, monitor)
                self.t2_ = found.tight / 2 if data.spherical else found.tight**0.5
                least = found.least_share * data.total_weight
            else:
                self.t2_ = float(self.t2 if self.t2 is not None else (self.t1 or 0) / ratio)
            self.t1_ = float(self.t1 or self.t2_ * ratio)
            strong = strong_canopies(data, order, self._squared(self.t1_), self._squared(self.t2_), monitor)
        sizes = np.bincount(strong, data.weights if data.weights.size else None)
        if not isinstance(self.min_size, str):
            least = self.min_size / training.weight_unit
        elif least is None or least > sizes.max():
            least = smallest_worth_keeping(sizes, float(data.weights.min()) if data.weights.size else 1.0)
        self.min_size_ = float(least * training.weight_unit)
        if sizes.max() < least:
            largest = f"the largest has {sizes.max() * training.weight_unit:g}"
            raise ValueError(f"Every canopy is below min_size={self.min_size}: {largest}. Lower min_size, or raise t2.")
        return strong, np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= least)]

    def _squared(self, threshold: float) -> float:
        return min(2 * threshold if self.metric == "cosine" else threshold * threshold, 1e300)

    def _nearest_within_reach(self, block: VectorBlock) -> Labels:
        centers = Centers(self._cheap_centers, spherical=block.spherical, threads=block.threads)
        if centers.values.shape[1] != block.n_features:
            raise ValueError("The model's centers do not match its columns. Fit it again.")
        labels = block.predict(centers.values)
        labels[block.squares_to(labels, centers.values, centers.norms) > self._squared(self.t1_)] = -1
        labels[block.blank_rows()] = 0 if self.t1_ >= 1 else -1
        return labels

    def _column_numbers(self, n_features: int) -> Indices | None:
        if self.columns is None:
            return None
        names, numbers = list(getattr(self, "feature_names_in_", ())), []
        for column in self.columns:
            is_number = (
                isinstance(column, Integral)
                and not isinstance(column, bool)
                and -n_features <= int(column) < n_features
            )
            if not is_number and column not in names:
                raise ValueError(
                    f"columns names {column!r}, which is neither a column of X nor a number below {n_features}."
                )
            numbers.append(int(column) % n_features if is_number else names.index(column))
        if not numbers:
            raise ValueError("columns is empty. Name at least one column, or pass None for all.")
        return np.unique(numbers)


def _means(training: Training, labels: Labels, count: int) -> Floats:
    """The mean of each of the first `count` labels, which are given for all the caller's rows."""
    data = training.data
    totals = data.totals_by(labels if training.kept is None else labels[training.kept], count + 1)
    centers = Centers(np.zeros((count, data.n_features)), spherical=data.spherical, threads=data.threads)
    centers.move_to_means(Totals.of(totals.sums[:count], totals.weights[:count]))
    return centers.values


class CanopyKMeans(CenterModel):
    """k-means with no k to choose: `Canopy` finds the clusters and their starting centres, and `KMeans` finishes.

    Rows of dropped canopies move no centre, and are then labelled like any other.

    Parameters
    ----------
    t1, t2, min_size, columns
        As in `Canopy`.
    max_iter, tol
        As in `KMeans`.
    metric : {"euclidean", "cosine"}, default="euclidean"
    random_state : int, RandomState or None, default=None
    n_jobs : int or None, default=None
    progress : bool, default=False

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters_, n_features)
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest centre.
    inertia_ : float
        The cost of all the rows, outliers included.
    n_clusters_, n_iter_ : int
    canopy_ : Canopy

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from kmeanspp import CanopyKMeans
    >>> X, _ = make_blobs(500, n_features=5, centers=6, random_state=0)
    >>> CanopyKMeans(random_state=0).fit(X).n_clusters_
    6
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Canopy._parameter_constraints,
        "max_iter": [POSITIVE_INTEGER],
        "tol": [NON_NEGATIVE],
    }

    def __init__(
        self,
        t1: float | None = None,
        t2: float | None = None,
        *,
        min_size: float | str = "auto",
        columns: Any = None,
        max_iter: int = 300,
        tol: float = 1e-4,
        metric: str = "euclidean",
        random_state: Any = None,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.t1 = t1
        self.t2 = t2
        self.min_size = min_size
        self.columns = columns
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters. The arguments are those of `KMeans.fit`."""
        self._validate_params()
        rows, parameters = check_matrix(X, self), self.get_params()
        limits = {name: parameters.pop(name) for name in ("max_iter", "tol")}
        canopy = self.canopy_ = Canopy(**parameters).fit(X, sample_weight=sample_weight)
        weights, inside = check_weights(sample_weight, rows.shape[0]), canopy.labels_ >= 0
        shared = {name: parameters[name] for name in ("metric", "n_jobs", "progress")}
        model = KMeans(canopy.n_clusters_, init=canopy.cluster_centers_, **limits, **shared)
        model.fit(rows, sample_weight=inside if weights is None else weights * inside)
        self.cluster_centers_, self.labels_ = model.cluster_centers_, model.labels_
        self.inertia_ = model.inertia_ if inside.all() else -model.score(rows, sample_weight=weights)
        self.n_clusters_, self.n_iter_ = canopy.n_clusters_, model.n_iter_
        return self
