"""What lets an estimator take rows that are on disk, on Dask or on a GPU."""

import copy
import os
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from kmeanspp.arrays import Array, Labels
from kmeanspp.estimators.base import SeededModel
from kmeanspp.estimators.inputs import Training, check_matrix, is_dask, is_tensor, on_host
from kmeanspp.threads import thread_count

if TYPE_CHECKING:
    from kmeanspp.estimators.large import LargeTraining

MEMORY_LIMIT = [Interval(Real, 0, None, closed="neither"), str, None]


def is_ordinary(X: Any, memory_limit: Any, device: str | None) -> bool:
    """Whether the rows are surely in memory and for the CPU. That spares them all the rest, imports included."""
    if memory_limit is not None or device not in (None, "cpu"):
        return False
    if type(X) is np.ndarray:
        return X.base is None or X.nbytes < 1 << 20
    return not (isinstance(X, str | os.PathLike | np.ndarray) or is_dask(X) or is_tensor(X))


def training_for(
    X: Any, sample_weight: Any, estimator: Any, metric: str, threads: int, memory_limit: Any, device: str | None
) -> "Training | LargeTraining":
    """The rows to fit to, wherever they are."""
    if is_ordinary(X, memory_limit, device):
        return Training.of(check_matrix(X, estimator), sample_weight, metric, threads)
    from kmeanspp.estimators import large

    rows = large.locate(X, estimator, metric, threads, memory_limit, device, reset=True, once=False)
    if isinstance(rows, large.Source):
        return large.LargeTraining(rows, sample_weight)
    return Training.of(rows, sample_weight, metric, threads)


class ScalableModel(SeededModel):
    """An estimator whose algorithm asks nothing of its rows but what a `Dataset` offers."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SeededModel._parameter_constraints,
        "memory_limit": MEMORY_LIMIT,
        "device": [str, None],
    }
    memory_limit: int | str | None
    device: str | None

    def predict(self, X: Any) -> Labels:
        """Label each row with its nearest centre, the lowest-numbered among equals.

        Parameters
        ----------
        X : any input that `fit` takes

        Returns
        -------
        labels : array of shape (n_samples,)
            A lazy Dask array for Dask input, and a tensor for a tensor on the GPU.
        """
        if is_ordinary(X, self.memory_limit, self.device):
            return super().predict(X)
        from kmeanspp.estimators import large

        rows, positions = self._located(X), self._positions()
        labels: Labels = (
            large.predict(rows, positions) if isinstance(rows, large.Source) else self._wrap(rows).predict(positions)
        )
        return labels

    def _distances(self, X: Any) -> Array:
        if is_ordinary(X, self.memory_limit, self.device):
            return super()._distances(X)
        from kmeanspp.estimators import large

        rows = self._located(X)
        if isinstance(rows, large.Source):
            return large.transform(rows, self._positions())  # type: ignore[no-any-return]
        return self._distances_in(self._wrap(rows))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the parameters and the fitted state to one file, which `kmeanspp.load` reads back.

        Tensors are saved as NumPy arrays. A lazy `labels_`, from a fit on Dask, is left out.
        """
        plain = copy.copy(self)
        plain.__dict__ = {name: on_host(value) for name, value in vars(self).items() if not is_dask(value)}
        super(ScalableModel, plain).save(path)

    def _rows_to_fit(self, X: Any, sample_weight: Any) -> "Training | LargeTraining":
        self._validate_params()
        threads = thread_count(self.n_jobs)
        return training_for(X, sample_weight, self, self.metric, threads, self.memory_limit, self.device)

    def _rows_to_score(self, X: Any, sample_weight: Any) -> "Training | LargeTraining":
        if is_ordinary(X, self.memory_limit, self.device):
            return super()._rows_to_score(X, sample_weight)
        from kmeanspp.estimators import large

        rows = self._located(X)
        if isinstance(rows, large.Source):
            return large.LargeTraining(rows, sample_weight, to_fit=False)
        return Training.of(rows, sample_weight, self.metric, thread_count(self.n_jobs), to_fit=False)

    def _located(self, X: Any) -> Any:
        from kmeanspp.estimators import large

        check_is_fitted(self, "cluster_centers_")
        threads = thread_count(self.n_jobs)
        rows = large.locate(X, self, self.metric, threads, self.memory_limit, self.device, reset=False, once=True)
        self._check_width(rows.n_features if isinstance(rows, large.Source) else rows.shape[1])
        return rows
