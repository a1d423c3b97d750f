"""Check what the caller passes, and turn it into blocks."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import _check_sample_weight, check_array, validate_data

from kmeanspp.arrays import NO_FLOATS, Array, Floats, Indices, Labels
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.screening import gauge_for
from kmeanspp.blocks.storage import LARGEST_VALUE
from kmeanspp.blocks.vectors import VectorBlock

# Kernels read these types in place. Anything else becomes the first.
_DTYPES = [np.dtype(name) for name in ("f8", "f4", "f2", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "?")]
_SMALL = 1 << 16  # Up to this many values, a copy costs less than compiling for another type or order.


def check_matrix(X: Any, estimator: Any = None, *, reset: bool = True, min_rows: int = 1) -> Any:
    """A NumPy or CSR matrix, recording or checking the estimator's columns. Blocks check the values."""
    plain = type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in _DTYPES
    state = vars(estimator) if estimator is not None else {}
    if plain and "feature_names_in_" not in state and (reset or state.get("n_features_in_") == X.shape[1]):
        state["n_features_in_"] = X.shape[1]  # All that scikit-learn's checks would do, in a hundredth of the time.
    else:
        rules = {"accept_sparse": "csr", "dtype": _DTYPES, "ensure_all_finite": False, "ensure_min_samples": min_rows}
        X = check_array(X, **rules) if estimator is None else validate_data(estimator, X, reset=reset, **rules)
    if isinstance(X, np.ndarray) and X.size <= _SMALL:
        return np.ascontiguousarray(X, np.float32 if X.dtype == np.float32 else np.float64)
    return X


def check_weights(sample_weight: Any, n_rows: int, allow_all_zero: bool = False) -> Floats | None:
    """Finite, non-negative weights that are not all zero, or None for all ones."""
    if sample_weight is None:
        return None
    weights: Floats = _check_sample_weight(
        sample_weight,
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


@dataclass(frozen=True)
class Training:
    """The caller's rows, and among them the `data` that algorithms see: those that can move a centre."""

    X: Any
    everything: VectorBlock
    data: VectorBlock
    kept: Indices | None
    weight_unit: float  # What a weight of 1 in `data` stands for.
    blank_weight: float  # Of the rows of zeros, whose cosine distance to anything is 1.

    @classmethod
    def of(cls, X: Any, sample_weight: Any, metric: str, threads: int, to_fit: bool = True) -> "Training":
        """`X` has passed `check_matrix`."""
        weights, unit, blank_weight = check_weights(sample_weight, X.shape[0], not to_fit), 1.0, 0.0
        everything = VectorBlock.of(X, spherical=metric == "cosine", threads=threads)
        if to_fit:
            everything.check_for_fitting()
        else:
            everything.storage.check()
        usable = None
        if weights is not None:
            if (heaviest := float(weights.max())) and not 1e-8 < heaviest < 1e8:
                unit = 1 / gauge_for(min(heaviest, 1e300))
                weights = weights / unit
            usable = weights > 0
        if (blank := everything.blank_rows()).size:
            blank_weight = float(len(blank) if weights is None else weights[blank].sum())
            usable = np.ones(everything.n_rows, bool) if usable is None else usable
            usable[blank] = False
        kept = None if usable is None or usable.all() else np.flatnonzero(usable)
        if kept is None:
            data = everything if weights is None else everything.weighted(weights)
        elif kept.size:
            data = everything.subset(kept, NO_FLOATS if weights is None else weights[kept])
        elif not to_fit:
            data = everything
        else:
            raise ValueError("Every row of X with any weight is all zeros, which has no direction for metric='cosine'.")
        return cls(X, everything, data, kept, unit, blank_weight)

    @property
    def is_empty(self) -> bool:
        """Whether no row can move a centre. Only possible when not `to_fit`, and `data` then means nothing."""
        return self.kept is not None and not self.kept.size

    def caller_rows(self, rows: Indices) -> Indices:
        return rows if self.kept is None else self.kept[rows]

    def labels(self, centers: Centers, stored: Array) -> Labels:
        """A label for each of the caller's rows. `stored` is the centres as exported."""
        if self.kept is None:
            return self.data.labels(centers)
        self.data.forget()
        return self.everything.predict(stored)

    def cost(self, inertia: float) -> float:
        """The cost on `data` for the caller's inertia."""
        return max(inertia / self.weight_unit - self.blank_weight, 0) * (1 + self.data.spherical)

    def inertia(self, cost: float) -> float:
        """The caller's inertia for a cost on `data`."""
        inertia = (cost / (1 + self.data.spherical) + self.blank_weight) * self.weight_unit
        if math.isinf(inertia):
            raise ValueError("The weighted sum of squared distances overflows. Scale X or sample_weight down.")
        return inertia
