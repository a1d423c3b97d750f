"""The estimators' work as plain functions."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, validate_parameter_constraints

from kmeanspp.algorithms.parallel import OVERSAMPLING, ROUNDS, parallel_seeds
from kmeanspp.algorithms.seeding import plusplus
from kmeanspp.arrays import Array, Indices, dense
from kmeanspp.estimators.base import COMMON_CONSTRAINTS, POSITIVE_INTEGER
from kmeanspp.estimators.inputs import Training, check_enough_rows, check_matrix
from kmeanspp.estimators.kmeans import KMeans
from kmeanspp.estimators.scalable import MEMORY_LIMIT, training_for
from kmeanspp.threads import thread_count

_CONSTRAINTS = {
    **COMMON_CONSTRAINTS,
    "n_clusters": [POSITIVE_INTEGER],
    "n_local_trials": [POSITIVE_INTEGER, None],
    "oversampling": [Interval(Real, 0, None, closed="neither")],
    "n_rounds": [POSITIVE_INTEGER],
    "memory_limit": MEMORY_LIMIT,
}


def k_means(
    X: Any,
    n_clusters: int | str,
    *,
    sample_weight: Any = None,
    init: Any = "auto",
    n_init: int | str = "auto",
    max_iter: int = 300,
    verbose: int = False,
    tol: float = 1e-4,
    random_state: Any = None,
    copy_x: bool = True,
    algorithm: str = "lloyd",
    return_n_iter: bool = False,
    **parameters: Any,
) -> tuple[Any, ...]:
    """Fit `KMeans`, and return its results. A drop-in for `sklearn.cluster.k_means`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    n_clusters : int or "auto"
    sample_weight : array-like of shape (n_samples,), optional
    return_n_iter : bool, default=False
    init, n_init, max_iter, verbose, tol, random_state, copy_x, algorithm, **parameters
        As in `KMeans`.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    labels : ndarray of shape (n_samples,)
    inertia : float
    n_iter : int
        Only with `return_n_iter`.

    Examples
    --------
    >>> from kmeanspp import k_means
    >>> centers, labels, inertia = k_means([[0], [1], [2], [9]], 2, random_state=0)
    >>> centers.tolist(), labels.tolist(), inertia
    ([[1.0], [9.0]], [0, 0, 0, 1], 2.0)
    """
    parameters |= {"init": init, "n_init": n_init, "max_iter": max_iter, "verbose": verbose, "tol": tol}
    model = KMeans(n_clusters, random_state=random_state, copy_x=copy_x, algorithm=algorithm, **parameters)
    model.fit(X, sample_weight=sample_weight)
    results = model.cluster_centers_, model.labels_, model.inertia_
    return (*results, model.n_iter_) if return_n_iter else results


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
    metric: str = "euclidean",
    n_jobs: int | None = None,
) -> tuple[Array, Indices]:
    """Choose rows as starting centres by k-means++. A drop-in for `sklearn.cluster.kmeans_plusplus`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    n_clusters : int
    sample_weight : array-like of shape (n_samples,), optional
    x_squared_norms : array-like of shape (n_samples,), optional
        Only its length is checked: distances are measured by subtraction.
    random_state : int, RandomState or None, default=None
    n_local_trials : int or None, default=None
        Candidates for each centre, of which the one that lowers the cost most is kept. None is 2 + ln k. With 1, this
        is Arthur and Vassilvitskii's algorithm, whose expected cost is within O(log k) of the best. That bound does not
        cover more trials, though they do better in practice.
    metric : {"euclidean", "cosine"}, default="euclidean"
    n_jobs : int or None, default=None

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
        ``X[indices]``. They differ from each other for as long as distinct rows of positive weight last.
    indices : ndarray of shape (n_clusters,)

    Examples
    --------
    >>> from kmeanspp import kmeans_plusplus
    >>> centers, indices = kmeans_plusplus([[0], [0], [0], [9]], 2, random_state=0)
    >>> sorted(centers.tolist())
    [[0.0], [9.0]]
    """
    validate_parameter_constraints(_CONSTRAINTS, locals(), "kmeans_plusplus")
    X = check_matrix(X)
    check_enough_rows(X.shape[0], n_clusters)
    training = Training.of(X, sample_weight, metric, thread_count(n_jobs))
    data, n_rows = training.data, training.n_rows
    if x_squared_norms is not None and len(x_squared_norms) != n_rows:
        raise ValueError(
            f"The length of x_squared_norms {len(x_squared_norms)} should be equal to the length of n_samples {n_rows}."
        )
    seeds = plusplus(data.potential(), n_clusters, n_local_trials, check_random_state(random_state))
    if len(seeds) < n_clusters:
        seeds = np.resize([*seeds, *np.setdiff1d(np.arange(min(n_clusters, data.n_rows)), seeds)], n_clusters)
    indices = training.caller_rows(seeds)
    centers = training.X[indices]
    return np.asarray(dense(centers), data.dtype), indices


def kmeans_parallel(
    X: Any,
    n_clusters: int,
    *,
    oversampling: float = OVERSAMPLING,
    n_rounds: int = ROUNDS,
    sample_weight: Any = None,
    random_state: Any = None,
    metric: str = "euclidean",
    n_jobs: int | None = None,
    memory_limit: int | str | None = None,
) -> Array:
    """Choose starting centres by k-means||, which needs a few passes over the rows whatever k is.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Or any other input that `KMeans` takes.
    n_clusters : int
    oversampling : float, default=2.0
        Each round draws every row with probability ``oversampling * n_clusters`` times its share of the cost.
    n_rounds : int, default=5
        More follow if these leave fewer than `n_clusters` distinct candidates.
    sample_weight : array-like of shape (n_samples,), optional
    random_state : int, RandomState or None, default=None
    metric : {"euclidean", "cosine"}, default="euclidean"
    n_jobs : int or None, default=None
    memory_limit : int, str or None, default=None
        As in `KMeans`.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
        The result of weighted k-means on the candidates. They differ for as long as distinct rows last.

    Examples
    --------
    >>> from kmeanspp import kmeans_parallel
    >>> sorted(kmeans_parallel([[0], [0], [0], [9]], 2, random_state=0).tolist())
    [[0.0], [9.0]]
    """
    validate_parameter_constraints(_CONSTRAINTS, locals(), "kmeans_parallel")
    training = training_for(X, sample_weight, None, metric, thread_count(n_jobs), memory_limit, None)
    check_enough_rows(training.n_rows, n_clusters)
    seeds = parallel_seeds(training.data, n_clusters, check_random_state(random_state), oversampling, n_rounds)
    return training.present(seeds.astype(training.data.dtype))
