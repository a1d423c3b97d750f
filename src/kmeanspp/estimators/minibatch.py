"""MiniBatchKMeans."""

import math
import sys
import warnings
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.random import RandomState
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval

from kmeanspp.algorithms.lloyd import lloyd, total_cost
from kmeanspp.algorithms.minibatch import Plan, default_batch_size, default_rows_to_see, grow, minibatch, seeds_for
from kmeanspp.algorithms.refine import refine, search
from kmeanspp.algorithms.streaming import absorb_chunk
from kmeanspp.arrays import Floats, generator_from
from kmeanspp.blocks.centers import Centers
from kmeanspp.datasets.dataset import is_block
from kmeanspp.estimators.base import AUTO, NON_NEGATIVE, POSITIVE_INTEGER
from kmeanspp.estimators.inputs import Training, check_enough_rows, check_matrix, on_host, wants_gpu
from kmeanspp.estimators.scalable import ScalableModel
from kmeanspp.monitor import QUIET, Monitor
from kmeanspp.threads import thread_count

if TYPE_CHECKING:
    from kmeanspp.estimators.large import LargeTraining

_DEFAULT_PATIENCE = 10
_CHEAP_SEARCH = 20_000  # Values in all the centres, up to which the seeds are worth improving on their sample.


class MiniBatchKMeans(ScalableModel):
    """Mini-batch k-means: each step moves the centres towards a small batch of rows.

    A drop-in for `sklearn.cluster.MiniBatchKMeans`. Choose it for large k, or for a stream with `partial_fit`.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "k-means||", "random"}, array-like or callable, default="k-means++"
        As in `KMeans`, on a sample of `init_size` rows.
    max_iter : int or "auto", default="auto"
        The most passes over the rows. "auto" is four or five, fewer when there are thousands of rows for each cluster.
    batch_size : int or "auto", default="auto"
        Rows in a step. "auto" grows with the clusters and the rows, from 1024.
    verbose : int, default=0
    compute_labels : bool, default=True
        End with a pass over all the rows, for `labels_` and an exact `inertia_`.
    random_state : int, RandomState or None, default=None
    tol : float, default=0.0
        If positive, stop when a step's total squared shift is at most `tol` times the cost per row.
    max_no_improvement : int or None, default=10
        Stop after this many steps without a new low in the smoothed cost. With ``max_iter="auto"``, whose short
        schedule must run to its end, the default of 10 is not applied.
    init_size : int or None, default=None
        Rows to seed from. None is three times `batch_size`, or 3072, and at least three for each cluster.
    n_init : int or "auto", default="auto"
        How many starts to compare on that sample. "auto" is 3 for "random" or a callable, and otherwise 1.
    reassignment_ratio : float, default=0.01
        0 stops centres from moving to where a split gains more than their removal costs. All other values allow it.
    metric : {"euclidean", "cosine"}, default="euclidean"
    n_jobs : int or None, default=None
    progress : bool, default=False
    memory_limit : int, str or None, default=None
    device : str or None, default=None
        These two are as in `KMeans`.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest centre. After `partial_fit`, those of the last chunk.
    inertia_ : float
        The cost of those labels, or an estimate from the last batch without `compute_labels`.
    n_iter_ : int
        Passes over the rows, rounded up.
    n_steps_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from kmeanspp import MiniBatchKMeans
    >>> model = MiniBatchKMeans(2, random_state=0)
    >>> for chunk in [[0], [2]], [[100], [102]]:
    ...     model = model.partial_fit(chunk)
    >>> sorted(model.cluster_centers_.tolist())
    [[1.0], [101.0]]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ScalableModel._parameter_constraints,
        "max_iter": [POSITIVE_INTEGER, AUTO],
        "batch_size": [POSITIVE_INTEGER, AUTO],
        "compute_labels": ["boolean"],
        "max_no_improvement": [Interval(Integral, 0, None, closed="left"), None],
        "init_size": [POSITIVE_INTEGER, None],
        "reassignment_ratio": [NON_NEGATIVE],
    }
    _means: Floats | None

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int | str = "auto",
        batch_size: int | str = "auto",
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = _DEFAULT_PATIENCE,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        metric: str = "euclidean",
        n_jobs: int | None = None,
        progress: bool = False,
        memory_limit: int | str | None = None,
        device: str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.metric = metric
        self.n_jobs = n_jobs
        self.progress = progress
        self.memory_limit = memory_limit
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters. The arguments are those of `KMeans.fit`."""
        training = self._rows_to_fit(X, sample_weight)
        data, random = training.data, check_random_state(self.random_state)
        check_enough_rows(training.n_rows, self.n_clusters)
        plan = self._plan(data.n_rows)
        with Monitor(self.verbose, self.progress) as monitor:
            centers = self._seed(training, random, monitor)
            outcome = minibatch(data, centers, plan, random, monitor)
            centers = data.centers_at(centers.snapshot())
            if self.compute_labels:
                # Batches can miss a few far rows that are worth a centre. The last pass shows that as a surprise.
                if plan.moves and total_cost(data, centers) > 1.25 * outcome.usual_cost + outcome.least_removal_cost:
                    lloyd(data, centers, 3, 1e-2)
                    refine(data, centers, 20, 1e-2, random, monitor)
                self._keep(training, centers, numbered=isinstance(self.init, str))
            else:
                self.__dict__.pop("labels_", None)
                self.cluster_centers_ = training.present(centers.export(data.dtype))
                self.inertia_ = training.inertia(outcome.cost)
        masses = data.cluster_weights(centers) if self.compute_labels else outcome.masses
        self._masses, self._means = masses[np.argsort(centers.ranks)] * training.weight_unit, None
        self._least_removal_cost, self._random_state = 0.0, None
        self.n_steps_, self.n_iter_ = outcome.n_steps, math.ceil(outcome.n_steps * plan.batch_size / data.n_rows)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more chunk, of any size. Each centre is the running mean of the rows that it has been given.

        Chunks may come in any order: when one shows a new group, the centre that is cheapest to lose moves there.
        """
        if not hasattr(self, "cluster_centers_"):
            self._validate_params()
        if np.shape(X)[:1] == (0,):
            return self
        training = self._chunk(X, sample_weight)
        if not training.is_empty:
            self._absorb(training)
        return self

    def _chunk(self, X: Any, sample_weight: Any) -> "Training | LargeTraining":
        started, threads = hasattr(self, "cluster_centers_"), thread_count(self.n_jobs)
        if not wants_gpu(X, self.device):
            X = self._check_fitted_input(on_host(X)) if started else check_matrix(on_host(X), self)
            return Training.of(X, sample_weight, self.metric, threads, to_fit=False)
        from kmeanspp.estimators import large

        source = large.locate(X, self, self.metric, threads, sys.maxsize, self.device, reset=not started, once=False)
        if started:
            self._check_width(source.n_features)
        return large.LargeTraining(source, sample_weight, to_fit=False)

    def _absorb(self, training: "Training | LargeTraining") -> None:
        chunk = training.data
        assert is_block(chunk)
        random = self._random_state = getattr(self, "_random_state", None) or check_random_state(self.random_state)
        if hasattr(self, "cluster_centers_"):
            known, means = on_host(self.cluster_centers_), getattr(self, "_means", None)
            dtype = known.dtype
            positions = means if means is not None and np.array_equal(means.astype(dtype), known) else known
        else:
            dtype, positions = chunk.dtype, self._seed(training, random, QUIET).values
        centers = chunk.centers_at(positions, rounded=False)
        masses = getattr(self, "_masses", np.zeros(len(centers))) / training.weight_unit
        if masses.shape != (len(centers),):
            raise ValueError("cluster_centers_ no longer has as many centers as were fitted. Call fit again.")
        moves = self.reassignment_ratio > 0 or (isinstance(self.init, str) and not masses.all())
        least = getattr(self, "_least_removal_cost", 0.0) / training.weight_unit
        least = absorb_chunk(chunk, centers, masses, least, moves, random)
        self._masses, self._least_removal_cost = masses * training.weight_unit, least * training.weight_unit
        # A float32 mean would stop moving once a row's pull fell below its precision.
        self._means = centers.values if dtype == np.float32 else None
        stored = centers.values.astype(dtype, copy=False)
        self.cluster_centers_, self.n_steps_ = training.present(stored), getattr(self, "n_steps_", 0) + 1
        if self.compute_labels:
            centers = chunk.centers_at(stored, rounded=False)
            self.inertia_ = training.inertia(total_cost(chunk, centers))
            self.labels_ = training.labels(centers, stored)

    @property
    def _guided(self) -> bool:
        """Whether the seeds are spread by cost, and may be improved before the first batch."""
        return isinstance(self.init, str) and self.init != "random" and self.reassignment_ratio > 0

    def _plan(self, n_rows: int) -> Plan:
        size = default_batch_size(n_rows, self.n_clusters) if isinstance(self.batch_size, str) else self.batch_size
        size, patience = int(min(size, n_rows)), self.max_no_improvement
        if isinstance(self.max_iter, str):
            rows_to_see = default_rows_to_see(n_rows, self.n_clusters, self._guided)
            patience = None if patience == _DEFAULT_PATIENCE else patience
        else:
            rows_to_see = int(self.max_iter) * n_rows
        return Plan(
            size,
            max(rows_to_see // size, 1),
            self.tol,
            patience,
            self.reassignment_ratio > 0,
            isinstance(self.max_iter, str),
        )

    def _seed(self, training: "Training | LargeTraining", random: RandomState, monitor: Monitor) -> Centers:
        """The best of the starts on a sample, as centres in full precision."""
        data, count = training.data, self.n_clusters
        size = self.init_size or 3 * (1024 if isinstance(self.batch_size, str) else self.batch_size)
        if self.init_size and size < count:
            message = f"init_size={size} should be larger than n_clusters={count}."
            warnings.warn(f"{message} Setting it to min(3*n_clusters, n_samples)", RuntimeWarning, stacklevel=3)
        if size < count or (self.init_size is None and isinstance(self.batch_size, str)):
            size = max(size, 3 * count)
        self._init_size = min(size, data.n_rows)
        careful = self._guided and isinstance(self.max_iter, str)
        n_seeds = seeds_for(count) if careful else count
        self._n_init = self._count_starts(unguided=3)
        chosen = np.sort(generator_from(random).choice(data.n_rows, self._init_size, replace=False))
        sample, least = data.window(chosen), math.inf
        rows = training.rows(chosen) if callable(self.init) else None
        for _ in range(self._n_init):
            centers = self._start(self.init, rows, sample, n_seeds, random, monitor)
            if (cost := total_cost(sample, centers) if self._n_init > 1 else 0) < least:
                least, best = cost, centers
        if careful and n_seeds * data.n_features <= _CHEAP_SEARCH and sample.n_rows >= 5 * n_seeds:
            lloyd(sample, best, 20, 1e-2)
            search(sample, best, 20, 1e-3, random, patience=3)
        return grow(data, data.centers_at(best.snapshot(), rounded=False), count, random, monitor)
