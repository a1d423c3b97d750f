"""BisectingKMeans."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions

from kmeanspp.algorithms.bisecting import Splitter, Tree, flatten
from kmeanspp.algorithms.lloyd import lloyd
from kmeanspp.algorithms.numbering import canonical_order
from kmeanspp.algorithms.starts import STARTS
from kmeanspp.arrays import Indices, Labels
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.halving import descend
from kmeanspp.blocks.vectors import VectorBlock
from kmeanspp.estimators.base import NON_NEGATIVE, POSITIVE_INTEGER, SeededModel, warn_of_missing_clusters
from kmeanspp.estimators.inputs import check_enough_rows
from kmeanspp.monitor import QUIET, Monitor


class BisectingKMeans(SeededModel):
    """Bisecting k-means: start from one cluster, and split one in two until there are enough.

    A drop-in for `sklearn.cluster.BisectingKMeans`. It is quick at large k and gives a hierarchy, at a cost some
    percent above that of `KMeans`.

    Parameters
    ----------
    n_clusters : int or None, default=8
        The most clusters. With None, `max_inertia` alone decides.
    init : {"k-means++", "k-means||", "random"} or callable, default="k-means++"
        How each split starts. A callable ``init(X, 2, random_state)`` is shown the cluster's rows.
    n_init : int, default=1
        How many starts each split tries.
    random_state : int, RandomState or None, default=None
    max_iter : int, default=300
        The most iterations for each split.
    verbose : int, default=0
    tol : float, default=1e-4
        As in `KMeans`, for each split.
    copy_x : bool, default=True
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        These two have no effect, as in `KMeans`.
    bisecting_strategy : {"biggest_inertia", "largest_cluster"}, default="biggest_inertia"
        Split the cluster with the largest cost, or the largest total weight, among those that can be split.
    max_inertia : float or None, default=None
        Stop splitting once the cost is below this.
    refine : bool, default=False
        End with Lloyd's iterations over all the clusters. `predict` then gives the nearest centre, where otherwise it
        descends the tree.
    metric : {"euclidean", "cosine"}, default="euclidean"
    n_jobs : int or None, default=None
    progress : bool, default=False

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters_, n_features)
        The heaviest cluster comes first.
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
    n_clusters_ : int
    linkage_ : ndarray of shape (n_clusters_ - 1, 4)
        The tree, for `scipy.cluster.hierarchy.dendrogram`. Its leaves are the labels, and a link's height is the cost
        of the cluster that was split.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from kmeanspp import BisectingKMeans
    >>> model = BisectingKMeans(None, max_inertia=2, random_state=0).fit([[0], [1], [10], [11], [50]])
    >>> model.cluster_centers_.tolist()
    [[0.5], [10.5], [50.0]]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SeededModel._parameter_constraints,
        "n_clusters": [POSITIVE_INTEGER, None],
        "init": [StrOptions(set(STARTS)), callable],
        "n_init": [POSITIVE_INTEGER],
        "copy_x": ["boolean"],
        "algorithm": [StrOptions({"lloyd", "elkan"})],
        "bisecting_strategy": [StrOptions({"biggest_inertia", "largest_cluster"})],
        "max_inertia": [NON_NEGATIVE, None],
        "refine": ["boolean"],
    }

    def __init__(
        self,
        n_clusters: int | None = 8,
        *,
        init: Any = "k-means++",
        n_init: int = 1,
        random_state: Any = None,
        max_iter: int = 300,
        verbose: int = 0,
        tol: float = 1e-4,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        bisecting_strategy: str = "biggest_inertia",
        max_inertia: float | None = None,
        refine: bool = False,
        metric: str = "euclidean",
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.verbose = verbose
        self.tol = tol
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.bisecting_strategy = bisecting_strategy
        self.max_inertia = max_inertia
        self.refine = refine
        self.metric = metric
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the tree. The arguments are those of `KMeans.fit`."""
        training = self._training(X, sample_weight)
        data, random = training.data, check_random_state(self.random_state)
        if self.n_clusters is None and self.max_inertia is None:
            raise ValueError("Give n_clusters, max_inertia or both: with neither, the splitting has no end.")
        check_enough_rows(training.everything.n_rows, self.n_clusters or 1)

        def start(cluster: VectorBlock, members: Indices) -> Centers:
            rows = training.X[training.caller_rows(members)] if callable(self.init) else None
            return self._start(self.init, rows, cluster, 2, random, QUIET)

        quick_start = self.init if self.init in ("k-means++", "random") else None
        tree = Tree(data, Splitter(start, quick_start, int(self.n_init), self.max_iter, self.tol, random))
        with Monitor(self.verbose, self.progress) as monitor:
            by_size = self.bisecting_strategy == "largest_cluster"
            done = tree.grow(self.n_clusters or data.n_rows, training.cost(self.max_inertia or 0), by_size, monitor)
            found = len(tree.leaves)
            if not done and self.max_inertia is None:
                tree.pad(self.n_clusters or 0)
            centers = data.centers_at(np.array([leaf.center for leaf in tree.leaves]))
            if self.refine:
                lloyd(data, centers, self.max_iter, self.tol, monitor)
                self._keep(training, centers, numbered=True)
            else:
                centers.rank(canonical_order(np.array([leaf.weight for leaf in tree.leaves]), centers.values))
        halves, children, self.linkage_ = flatten(tree, centers.ranks)
        self.linkage_[:, 2] *= training.inertia(1) - training.inertia(0)
        self._tree, self.n_clusters_ = None if self.refine else (halves, children), len(centers)
        if not self.refine:
            self.cluster_centers_, labels = centers.export(data.dtype), tree.labels()
            self.inertia_ = training.inertia(float(data.costs_by(labels, centers).sum()))
            self.labels_ = centers.ranks[labels] if training.kept is None else self._descend(training.everything)
            warn_of_missing_clusters(found, len(centers))
        return self

    def predict(self, X: Any) -> Labels:
        """Label each row by descending the tree or, after ``refine=True``, with its nearest centre."""
        return super().predict(X) if getattr(self, "_tree", None) is None else self._descend(self._block(X))

    def _descend(self, block: VectorBlock) -> Labels:
        assert self._tree is not None
        return descend(block, *self._tree)
