"""Check what the caller passes, and turn it into blocks."""

import math
import os
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import _check_sample_weight, check_array, validate_data

from kmeanspp.arrays import Array, Floats, Indices
from kmeanspp.blocks.storage import LARGEST_VALUE
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.datasets.selection import READABLE_DTYPES, Selection, select, weight_unit

NO_DIRECTION = "Every row of X with any weight is all zeros, which has no direction for metric='cosine'."
_RULES = {"accept_sparse": "csr", "dtype": READABLE_DTYPES, "ensure_all_finite": False}
_SMALL = 1 << 16  # Up to this many values, a copy costs less than compiling for another type or order.


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def is_tensor(X: Any) -> bool:
    return isinstance(X, getattr(sys.modules.get("torch"), "Tensor", ()))


def wants_gpu(X: Any, device: str | None) -> bool:
    return is_tensor(X) and bool(X.is_cuda) if device is None else device != "cpu"


def on_host(values: Any) -> Any:
    """A tensor as a NumPy array, and anything else as it is."""
    if not is_tensor(values):
        return values
    values = values.detach().cpu()
    return (values.float() if values.is_floating_point() and values.itemsize < 4 else values).numpy()


def refuse_large(X: Any, estimator: Any = None) -> None:
    """For what needs all its rows in memory, which must never come about unasked."""
    if isinstance(X, str | os.PathLike):
        kind, remedy = "a path", "load the rows or a sample of them"
    elif is_dask(X):
        kind, remedy = "a Dask collection", "pass X.compute() or a sample of it"
    elif is_tensor(X) and X.is_cuda:
        kind, remedy = "a tensor on a GPU", "pass X.cpu()"
    else:
        return
    name = "This function" if estimator is None else type(estimator).__name__
    raise ValueError(
        f"{name} needs its rows in memory here, but X is {kind}. "
        f"Use the fit of KMeans or MiniBatchKMeans, which take that as it is, or {remedy}."
    )


def check_matrix(X: Any, estimator: Any = None, *, reset: bool = True) -> Any:
    """A NumPy or CSR matrix, recording or checking the estimator's columns. Blocks check the values."""
    plain = type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in READABLE_DTYPES
    state = vars(estimator) if estimator is not None else {}
    if plain and "feature_names_in_" not in state and (reset or state.get("n_features_in_") == X.shape[1]):
        state["n_features_in_"] = X.shape[1]  # All that scikit-learn's checks would do, in a hundredth of the time.
    else:
        refuse_large(X, estimator)
        X = check_array(X, **_RULES) if estimator is None else validate_data(estimator, X, reset=reset, **_RULES)
    if isinstance(X, np.ndarray) and X.size <= _SMALL:
        return np.ascontiguousarray(X, np.float32 if X.dtype == np.float32 else np.float64)
    return X


def check_weights(sample_weight: Any, n_rows: int, allow_all_zero: bool = False) -> Floats | None:
    """Finite, non-negative weights that are not all zero, or None for all ones."""
    if sample_weight is None:
        return None
    weights: Floats = _check_sample_weight(
        on_host(sample_weight),
        np.empty((n_rows, 0)),
        dtype=np.float64,
        ensure_non_negative=True,
        allow_all_zero_weights=allow_all_zero,
    )
    if not np.isfinite(weights[:1]).all():  # scikit-learn lets a single number through unchecked.
        raise ValueError("sample_weight contains NaN or infinity.")
    return None if (weights == 1).all() else weights


def check_enough_rows(n_rows: int, n_clusters: int) -> None:
    if n_rows < n_clusters:
        raise ValueError(f"n_samples={n_rows} should be >= n_clusters={n_clusters}.")


def check_centers(init: Any, n_clusters: int, n_features: int, dtype: np.dtype[Any], spherical: bool) -> Array:
    """Starting centres that the caller gave."""
    init = on_host(init)
    centers: Array = check_array(init.toarray() if hasattr(init, "toarray") else init, dtype=dtype, input_name="init")
    mismatch = f"The shape of the initial centers {centers.shape} does not match the number of"
    if len(centers) != n_clusters:
        raise ValueError(f"{mismatch} clusters {n_clusters}.")
    if centers.shape[1] != n_features:
        raise ValueError(f"{mismatch} features of the data {n_features}.")
    if float(np.abs(centers).max()) > LARGEST_VALUE:
        raise ValueError("The initial centers hold values whose squares overflow.")
    if spherical and not centers.any(axis=1).all():
        raise ValueError("An initial center is all zeros, which has no direction for metric='cosine'.")
    return centers


class Units:
    """Converts between the costs that algorithms see and the caller's inertia."""

    data: Any
    weight_unit: float  # What a weight of 1 in `data` stands for.
    blank_weight: float

    def cost(self, inertia: float) -> float:
        """The cost on `data` for the caller's inertia."""
        return float(max(inertia / self.weight_unit - self.blank_weight, 0) * (1 + self.data.spherical))

    def inertia(self, cost: float) -> float:
        """The caller's inertia for a cost on `data`."""
        inertia: float = (cost / (1 + self.data.spherical) + self.blank_weight) * self.weight_unit
        if math.isinf(inertia):
            raise ValueError("The weighted sum of squared distances overflows. Scale X or sample_weight down.")
        return inertia


@dataclass(frozen=True)
class Training(Selection[VectorBlock], Units):
    """The caller's rows, in memory."""

    X: Any
    weight_unit: float
    passes_are_costly = False

    @classmethod
    def of(
        cls, X: Any, sample_weight: Any, metric: str, threads: int, to_fit: bool = True, to_score: bool = False
    ) -> "Training":
        """`X` has passed `check_matrix`. The result can be empty only when not `to_fit`.

        Rows `to_score` go straight to their nearest centres, which can spare a pass to check them.
        """
        weights, unit = check_weights(sample_weight, X.shape[0], not to_fit), 1.0
        everything = VectorBlock.of(X, spherical=metric == "cosine", threads=threads)
        if to_fit:
            everything.check_for_fitting()
        elif to_score and weights is None:
            everything.unchecked = True
        else:
            everything.storage.check()
        if weights is not None and (unit := weight_unit(float(weights.max()))) != 1:
            weights = weights / unit
        training = cls(*select(everything, weights), X, unit)
        if to_fit and training.is_empty:
            raise ValueError(NO_DIRECTION)
        return training

    @property
    def n_rows(self) -> int:
        return self.everything.n_rows

    def rows(self, chosen: Indices) -> Any:
        """Some rows of `data`, as the caller gave them."""
        return self.X[self.caller_rows(chosen)]

    def present(self, stored: Array) -> Array:
        """Fitted centres as the caller gets them."""
        return stored
