"""KMeans."""

import hashlib
import os
import warnings
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import RandomState
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions

from kmeanspp.algorithms.checkpoint import Checkpoint, Starts
from kmeanspp.algorithms.choosing import choose
from kmeanspp.algorithms.refine import refine
from kmeanspp.arrays import dense, seed_from
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.datasets.dataset import Dataset
from kmeanspp.estimators.base import AUTO, POSITIVE_INTEGER
from kmeanspp.estimators.inputs import check_enough_rows, on_host
from kmeanspp.estimators.scalable import ScalableModel
from kmeanspp.monitor import Monitor

# The parameters, beside `init` and `random_state`, that a result depends on.
_DECISIVE = "n_clusters", "n_init", "max_iter", "tol", "n_local_trials", "refine", "metric"


class KMeans(ScalableModel):
    """k-means clustering: k-means++ seeds, Lloyd's iterations, then a search for a lower cost.

    A drop-in for `sklearn.cluster.KMeans`.

    Parameters
    ----------
    n_clusters : int or "auto", default=8
        The number of clusters. "auto" takes the suggestion of `choose_k`.
    init : {"auto", "k-means++", "k-means||", "random"}, array-like or callable, default="auto"
        How to start. "auto" is k-means|| on Dask or above `memory_limit`, and otherwise k-means++. An array of shape
        (n_clusters, n_features) gives the centres, and a callable ``init(X, n_clusters, random_state)`` returns them.
    n_init : int or "auto", default="auto"
        How many starts to try, keeping the lowest cost. "auto" is 10 for "random" or a callable, and otherwise 1.
    max_iter : int, default=300
        The most iterations in a Lloyd run. Refinement's budget grows with it.
    tol : float, default=1e-4
        A run stops when the centres' total squared shift is at most `tol` times the present cost per row.
    verbose : int, default=0
        Print each iteration's cost.
    random_state : int, RandomState or None, default=None
        One seed gives one result, bit for bit, for any number of threads.
    copy_x : bool, default=True
        Has no effect: the input is neither copied nor written to.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Has no effect: pruning is automatic, and changes no result.
    n_local_trials : int or None, default=None
        Candidates for each k-means++ seed. None is 2 + ln k, and 1 is the original algorithm.
    refine : bool or "auto", default="auto"
        Whether to improve on Lloyd's result. "auto" does so after k-means++ or k-means|| seeds.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means: centres have unit length, and the distance is 1 - cos.
    n_jobs : int or None, default=None
        Threads. None is the cores this process may use, or ``OMP_NUM_THREADS`` if that is fewer.
    progress : bool, default=False
        Show a progress bar on standard error.
    memory_limit : int, str or None, default=None
        Bytes, or text such as "2GB". A file or array above this is worked through in blocks, within about this much
        memory. None is 512 MiB for files and memory maps, and no limit for other arrays.
    checkpoint : path or None, default=None
        A file that records the fit's progress. The same fit, run again, goes on from there. Any other is refused.
    device : str or None, default=None
        "cuda" or "cuda:1" names a GPU to run on. None is the GPU for a CUDA tensor, and otherwise "cpu".

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        float32 for float32 input, and otherwise float64. Unless `init` gave them, the heaviest cluster comes first.
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest centre. A lazy Dask array after a fit on Dask.
    inertia_ : float
        The weighted sum of squared distances, or of 1 - cos, from the rows to their centres.
    n_iter_ : int
        Iterations in the first Lloyd run of the best start.
    n_clusters_ : int
        The number of centres.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if `X` had column names.

    Examples
    --------
    >>> from kmeanspp import KMeans
    >>> model = KMeans(2, random_state=0).fit([[0, 0], [0, 2], [0, 4], [9, 0], [9, 2]])
    >>> model.cluster_centers_.tolist()
    [[0.0, 2.0], [9.0, 1.0]]
    >>> model.predict([[8, 8]]).tolist()
    [1]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ScalableModel._parameter_constraints,
        "n_clusters": [POSITIVE_INTEGER, AUTO],
        "init": [AUTO, *ScalableModel._parameter_constraints["init"]],
        "copy_x": ["boolean"],
        "algorithm": [StrOptions({"lloyd", "elkan"})],
        "n_local_trials": [POSITIVE_INTEGER, None],
        "refine": ["boolean", AUTO],
        "checkpoint": [str, os.PathLike, None],
    }

    def __init__(
        self,
        n_clusters: int | str = 8,
        *,
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        n_local_trials: int | None = None,
        refine: bool | str = "auto",
        metric: str = "euclidean",
        n_jobs: int | None = None,
        progress: bool = False,
        memory_limit: int | str | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        device: str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.n_local_trials = n_local_trials
        self.refine = refine
        self.metric = metric
        self.n_jobs = n_jobs
        self.progress = progress
        self.memory_limit = memory_limit
        self.checkpoint = checkpoint
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Or a Dask array or frame, a tensor, or the path of a .npy file, a Parquet file or a folder of those.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative. A row of weight 0 only gets a label.

        Returns
        -------
        self
        """
        training = self._rows_to_fit(X, sample_weight)
        data, random = training.data, check_random_state(self.random_state)
        named, init = isinstance(self.init, str), self.init
        if named and init == "auto":
            init = "k-means||" if training.passes_are_costly else "k-means++"
        starts = Starts(data)
        if self.checkpoint is not None:
            # Resuming sets the generator's state, which must not happen to NumPy's global one.
            random = RandomState(seed_from(random) % 2**32) if self.random_state is None else random
            starts = Checkpoint(data, self.checkpoint, self._identity(data, init), random)
        automatic = isinstance(self.n_clusters, str)
        count = starts.count(partial(self._choose_count, data, random)) if automatic else int(self.n_clusters)
        check_enough_rows(training.n_rows, count)
        if self.algorithm == "elkan" and count == 1:
            message = "algorithm='elkan' doesn't make sense for a single cluster. Using 'lloyd' instead."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        self._n_init = self._count_starts(unguided=10)
        refined = named and init != "random" if isinstance(self.refine, str) else self.refine
        with Monitor(self.verbose, self.progress) as monitor:

            def seed() -> Centers:
                centers = self._start(init, training.X, data, count, random, monitor, self.n_local_trials)
                monitor.say("Initialization complete")
                return centers

            while starts.done < self._n_init:
                centers, n_iter = starts.converge(seed, self.max_iter, self.tol, monitor)
                if refined and starts.leads(centers):
                    refine(data, centers, self.max_iter, self.tol, random, monitor)
                starts.finish(centers, n_iter)
            self._keep(training, starts.best, numbered=named)
        self.n_iter_, self.n_clusters_ = starts.n_iter, count
        return self

    def _identity(self, data: Dataset, init: Any) -> dict[str, Any]:
        """All that the result depends on."""
        from kmeanspp.datasets.fingerprint import fingerprint

        if callable(init):
            init = getattr(init, "__qualname__", type(init).__name__)
        elif not isinstance(init, str):
            init = hashlib.sha256(np.ascontiguousarray(dense(on_host(init)), np.float64).data).hexdigest()
        seed = "a generator" if isinstance(self.random_state, RandomState) else self.random_state
        return {
            "data": [data.n_rows, data.n_features, data.dtype.name, fingerprint(data)],
            # Refinement takes another course on rows that are all at hand.
            "memory_limit or kind of input": isinstance(data, VectorBlock),
            "init": init,
            "random_state": str(seed),
            **{name: str(getattr(self, name)) for name in _DECISIVE},
        }

    def _choose_count(self, data: Dataset, random: RandomState) -> int:
        if not isinstance(self.init, str) and not callable(self.init):
            raise ValueError("n_clusters='auto' cannot be used with given centers, which fix the number of clusters.")
        with Monitor(progress=self.progress) as monitor:
            return choose(data, None, random, monitor).k
