"""What the estimators on vectors share: predicting from centres, and choosing where to start."""

import warnings
from functools import lru_cache
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.random import RandomState
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints
from sklearn.utils.validation import check_is_fitted

from kmeanspp.algorithms.lloyd import total_cost
from kmeanspp.algorithms.numbering import finish
from kmeanspp.algorithms.starts import STARTS
from kmeanspp.arrays import Array, Labels, read_only
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.datasets.dataset import Dataset
from kmeanspp.estimators.inputs import Training, check_centers, check_matrix, on_host
from kmeanspp.estimators.saving import Saveable
from kmeanspp.monitor import Monitor
from kmeanspp.threads import thread_count

if TYPE_CHECKING:
    from kmeanspp.estimators.large import LargeTraining

POSITIVE_INTEGER = Interval(Integral, 1, None, closed="left")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
AUTO = StrOptions({"auto"})
COMMON_CONSTRAINTS: dict[str, Any] = {
    "random_state": ["random_state"],
    "metric": [StrOptions({"euclidean", "cosine"})],
    "n_jobs": [Integral, None],
    "progress": ["boolean"],
}


def _check_parameter(kind: Any, name: str, value: Any) -> None:
    validate_parameter_constraints(kind._parameter_constraints, {name: value}, kind.__name__)


_PLAIN = {int, float, bool, str, type(None)}
_check_plain: Any = lru_cache(256, typed=True)(_check_parameter)


class CenterModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Saveable, BaseEstimator):
    """An estimator whose model is `cluster_centers_`."""

    metric: str
    n_jobs: int | None
    progress: bool
    cluster_centers_: Array
    labels_: Labels

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Labels:
        """Fit, and return `labels_`."""
        labels: Labels = self.fit(X, sample_weight=sample_weight).labels_
        return labels

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return each row's distance to each centre."""
        distances: Array = self.fit(X, sample_weight=sample_weight).transform(X)
        return distances

    def predict(self, X: Any) -> Labels:
        """Label each row with its nearest centre, the lowest-numbered among equals.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        return self._block(X).predict(self._positions())

    def transform(self, X: Any) -> Array:
        """Measure each row's distance to each centre: Euclidean, or 1 - cos with ``metric="cosine"``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        distances : ndarray of shape (n_samples, n_clusters)
            float32 if both the rows and the centres are, and otherwise float64.
        """
        return self._distances(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The cost of the rows at their nearest centres, negated so that higher is better.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        score : float
        """
        rows = self._rows_to_score(X, sample_weight)
        if rows.is_empty:
            return -rows.inertia(0)
        centers = rows.data.centers_at(self._positions(), rounded=False)
        return -rows.inertia(total_cost(rows.data, centers))

    def _check_fitted_input(self, X: Any) -> Any:
        if not hasattr(self, "cluster_centers_"):
            check_is_fitted(self, "cluster_centers_")
        X = check_matrix(X, self, reset=False)
        self._check_width(X.shape[1])
        return X

    def _check_width(self, width: int) -> None:
        shape = np.shape(self.cluster_centers_)
        if shape[1:] != (width,) or not shape[0]:
            raise ValueError(f"X has {width} features, but the centers have shape {shape}.")

    def _block(self, X: Any) -> VectorBlock:
        return self._wrap(self._check_fitted_input(X))

    def _wrap(self, X: Any) -> VectorBlock:
        return VectorBlock.of(X, spherical=self.metric == "cosine", threads=thread_count(self.n_jobs))

    def _distances(self, X: Any) -> Array:
        return self._distances_in(self._block(X))

    def _distances_in(self, block: VectorBlock) -> Array:
        positions = self._positions()
        return block.distances(positions, np.promote_types(block.dtype, positions.dtype))

    def _rows_to_score(self, X: Any, sample_weight: Any) -> "Training | LargeTraining":
        X = self._check_fitted_input(X)
        return Training.of(X, sample_weight, self.metric, thread_count(self.n_jobs), to_fit=False, to_score=True)

    def _positions(self) -> Array:
        centers = self.cluster_centers_
        centers = centers if type(centers) is np.ndarray else np.asarray(on_host(centers))
        return read_only(np.ascontiguousarray(centers, np.float32 if centers.dtype == np.float32 else np.float64))

    def _training(self, X: Any, sample_weight: Any) -> Training:
        self._validate_params()
        return Training.of(check_matrix(X, self), sample_weight, self.metric, thread_count(self.n_jobs))

    def _validate_params(self) -> None:
        # scikit-learn's check takes a tenth of a small fit, so plain values that have passed it once are remembered.
        for name in self._parameter_constraints.keys() & vars(self).keys():
            value = getattr(self, name)
            (_check_plain if type(value) in _PLAIN else _check_parameter)(type(self), name, value)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class SeededModel(CenterModel):
    """An estimator with scikit-learn's k-means parameters."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **COMMON_CONSTRAINTS,
        "n_clusters": [POSITIVE_INTEGER],
        "init": [StrOptions(set(STARTS)), callable, "array-like"],
        "n_init": [AUTO, POSITIVE_INTEGER],
        "max_iter": [POSITIVE_INTEGER],
        "tol": [NON_NEGATIVE],
        "verbose": ["verbose"],
    }
    init: Any
    n_init: int | str
    verbose: int

    def _count_starts(self, unguided: int) -> int:
        """How many starts to try. ``n_init="auto"`` is `unguided` for random rows or a callable, and otherwise one."""
        given = not isinstance(self.init, str) and not callable(self.init)
        if isinstance(self.n_init, str):
            return unguided if not given and (callable(self.init) or self.init == "random") else 1
        if given and self.n_init != 1:
            message = f"performing only one init in {type(self).__name__} instead of n_init={self.n_init}."
            warnings.warn(f"Explicit initial center position passed: {message}", RuntimeWarning, stacklevel=3)
            return 1
        return self.n_init

    def _start(
        self,
        init: Any,
        X: Any,
        data: Dataset,
        count: int,
        random: RandomState,
        monitor: Monitor,
        n_trials: int | None = None,
    ) -> Centers:
        """Starting centres for `data`. A callable `init` is shown `X`."""
        if isinstance(init, str):
            return data.centers_at(STARTS[init](data, count, n_trials, random, monitor))
        if callable(init):
            init = init(read_only(X) if isinstance(X, np.ndarray) else X, count, random_state=random)
        return data.centers_at(check_centers(init, count, data.n_features, data.dtype, data.spherical))

    def _keep(self, training: "Training | LargeTraining", centers: Centers, numbered: bool) -> None:
        """Set the fitted attributes from final centres."""
        stored, found, cost = finish(training.data, centers, numbered)
        inertia = training.inertia(cost)
        labels = training.labels(centers, stored)
        self.cluster_centers_, self.labels_, self.inertia_ = training.present(stored), labels, inertia
        warn_of_missing_clusters(found, len(centers))


def warn_of_missing_clusters(found: int, wanted: int) -> None:
    if found < wanted:
        message = f"Number of distinct clusters ({found}) found smaller than n_clusters ({wanted})."
        warnings.warn(f"{message} Possibly due to duplicate points in X.", ConvergenceWarning, stacklevel=4)
