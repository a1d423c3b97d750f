"""choose_k."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import validate_parameter_constraints

from kmeanspp.algorithms.choosing import KChoice, choose
from kmeanspp.estimators.base import COMMON_CONSTRAINTS
from kmeanspp.estimators.inputs import Training, check_enough_rows, check_matrix
from kmeanspp.monitor import Monitor
from kmeanspp.threads import thread_count


def choose_k(
    X: Any,
    k_values: Iterable[int] | None = None,
    *,
    sample_weight: Any = None,
    metric: str = "euclidean",
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> KChoice:
    """Suggest a number of clusters, and say whether it stands out.

    Above 20,000 rows, it works on a random sample of that many. Silhouettes are those of 2,000 rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    k_values : iterable of int, optional
        The values to choose among. By default, 1 to 20, and on to about 300 if clusters grow more distinct there.
    sample_weight : array-like of shape (n_samples,), optional
    metric : {"euclidean", "cosine"}, default="euclidean"
    random_state : int, RandomState or None, default=None
    n_jobs : int or None, default=None
    progress : bool, default=False

    Returns
    -------
    choice : KChoice
        With `k`, `verdict`, `reason`, `runners_up`, the scores for each of `k_values`, and `plot()`.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from kmeanspp import choose_k
    >>> X, _ = make_blobs(500, n_features=5, centers=6, random_state=0)
    >>> choice = choose_k(X, random_state=0)
    >>> choice.k, choice.verdict
    (6, 'clear')
    """
    validate_parameter_constraints(COMMON_CONSTRAINTS, locals(), "choose_k")
    X, wanted = check_matrix(X), None
    if k_values is not None:
        given = list(k_values) if isinstance(k_values, Iterable) else []
        if not given or not all(isinstance(k, Integral) and k > 0 for k in given):
            raise ValueError(f"k_values must list positive integers, such as range(2, 11). Got {k_values!r}.")
        wanted = np.unique(given).tolist()
        check_enough_rows(X.shape[0], wanted[-1])
    training = Training.of(X, sample_weight, metric, thread_count(n_jobs))
    with Monitor(progress=progress) as monitor:
        choice = choose(training.data, wanted, check_random_state(random_state), monitor)
    return replace(choice, inertia=np.array([training.inertia(cost) for cost in choice.inertia]))
