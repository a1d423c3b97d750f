"""JaccardKMeans."""

import math
from numbers import Integral
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from kmeanspp.algorithms.jaccard import choose_seeds, representatives, settle, token_scores
from kmeanspp.algorithms.jaccard_average import search_averages
from kmeanspp.algorithms.jaccard_medoids import search_medoids
from kmeanspp.algorithms.tokens import Tokenizer
from kmeanspp.arrays import Floats, Labels, generator_from
from kmeanspp.blocks.set_clusters import Members, Nearest, SetClusters
from kmeanspp.blocks.sets import as_matrix, renumbered, take
from kmeanspp.estimators.base import COMMON_CONSTRAINTS, NON_NEGATIVE, POSITIVE_INTEGER, warn_of_missing_clusters
from kmeanspp.estimators.inputs import check_enough_rows
from kmeanspp.estimators.saving import Saveable
from kmeanspp.estimators.set_inputs import Items, SetTraining, check_seed_items, item_weights, numbering, read_items
from kmeanspp.kernels.sets import Sets
from kmeanspp.monitor import Monitor
from kmeanspp.threads import thread_count

# Indexing a model takes far longer than labelling one item. Kept here, the index is never saved or pickled.
_INDEXES: "WeakKeyDictionary[JaccardKMeans, tuple[SetClusters, dict[Any, int]]]" = WeakKeyDictionary()


class JaccardKMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Saveable, BaseEstimator):
    """k-means++ for short texts, baskets and other sets, by the Jaccard distance 1 - |A and B| / |A or B|.

    `X` is a list of texts, a list of collections of tokens, or a 0/1 matrix with a column for each token.

    Parameters
    ----------
    n_clusters : int, default=8
    center : {"average", "medoid"}, default="average"
        What stands for a cluster. With "average", the distance to a cluster is the mean distance to its members, or to
        a sample of 2,048 distinct ones if it has more. With "medoid", it is the distance to one central member.
    init : {"k-means++", "random"} or array-like of int, default="k-means++"
        How to start, or the indices of the items to start from. A given item that has no token or no weight, or has the
        same tokens as an earlier one, is replaced by a k-means++ draw.
    n_init : int, default=1
        How many starts to try, keeping the lowest `inertia_`.
    n_local_trials : int or None, default=None
        Candidates for each k-means++ seed. None is 2 + ln k, and 1 is the original algorithm.
    tokenizer : None, "whitespace" or callable, default=None
        How a text becomes tokens. None suits tweets: it keeps the case-folded words that are not links, @names or
        English stop words, and cuts Chinese and Japanese into pairs of characters. "whitespace" only splits.
        Collections of tokens are taken as they are.
    max_iter : int, default=100
        The most sweeps over the items, or rounds of swaps.
    tol : float or None, default=None
        "average" stops when an exact sweep moves at most this share of the distinct sets. None is 0 on small data, and
        otherwise 0.01. "medoid" does not use it.
    verbose : int, default=0
        Print a line for each iteration.
    random_state : int, RandomState or None, default=None
        One seed gives one result, bit for bit, for any number of threads.
    n_jobs : int or None, default=None
        Threads. None is the cores this process may use, or ``OMP_NUM_THREADS`` if that is fewer.
    progress : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        What `predict` gives for each item. Unless `init` gave the seeds, the heaviest cluster is number 0.
    distances_ : ndarray of shape (n_samples,)
        Each item's distance to its cluster.
    inertia_ : float
        The weighted sum of squared distances from the items to their clusters. An item labelled -1 is at distance 1.
    medoid_indices_ : ndarray of shape (n_clusters_,)
        For each cluster, the index in `X` of its item that is nearest to it.
    n_clusters_ : int
        `n_clusters`, or with a warning the number of distinct sets if that is less.
    n_iter_ : int
    n_features_in_ : int
        Only if `X` was a matrix.
    feature_names_in_ : ndarray of str
        Only if that matrix had column names.

    Examples
    --------
    >>> from kmeanspp import JaccardKMeans
    >>> texts = ["Rain in Boston", "More rain today", "#Rain again, heavy rain", "Cheap flights", "Flights to Rome"]
    >>> model = JaccardKMeans(2, random_state=0).fit(texts)
    >>> model.labels_.tolist()
    [0, 0, 0, 1, 1]
    >>> model.top_tokens(1)
    [['rain'], ['flights']]
    >>> model.predict(["Are flights late?", "Nothing in common"]).tolist()
    [1, -1]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **{name: COMMON_CONSTRAINTS[name] for name in ("random_state", "n_jobs", "progress")},
        "n_clusters": [POSITIVE_INTEGER],
        "center": [StrOptions({"average", "medoid"})],
        "init": [StrOptions({"k-means++", "random"}), "array-like"],
        "n_init": [POSITIVE_INTEGER],
        "n_local_trials": [POSITIVE_INTEGER, None],
        "tokenizer": [StrOptions({"whitespace"}), callable, None],
        "max_iter": [POSITIVE_INTEGER],
        "tol": [NON_NEGATIVE, None],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        center: str = "average",
        init: Any = "k-means++",
        n_init: int = 1,
        n_local_trials: int | None = None,
        tokenizer: Tokenizer = None,
        max_iter: int = 100,
        tol: float | None = None,
        verbose: int = 0,
        random_state: Any = None,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.center = center
        self.init = init
        self.n_init = n_init
        self.n_local_trials = n_local_trials
        self.tokenizer = tokenizer
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : sequence of str, sequence of collections of tokens, or 0/1 matrix
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative. An item of weight 0 only gets a label.

        Returns
        -------
        self
        """
        self._fit(X, sample_weight)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Labels:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Floats:
        """Fit, and return each item's distance to each cluster."""
        return self._distances(self._fit(X, sample_weight))

    def predict(self, X: Any) -> Labels:
        """Label each item with its nearest cluster, the lowest-numbered among equals.

        Parameters
        ----------
        X : sequence of str, sequence of collections of tokens, or 0/1 matrix

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 for an item that shares no token with what stands for any cluster.
        """
        return self._nearest(self._read(X)).labels

    def transform(self, X: Any) -> Floats:
        """Measure each item's distance to each cluster, from 0 to 1.

        Parameters
        ----------
        X : sequence of str, sequence of collections of tokens, or 0/1 matrix

        Returns
        -------
        distances : ndarray of shape (n_samples, n_clusters_)
        """
        return self._distances(self._read(X))

    def nearest_distances(self, X: Any) -> Floats:
        """Measure each item's distance to its nearest cluster: ``transform(X).min(axis=1)``, at the cost of `predict`.

        Parameters
        ----------
        X : sequence of str, sequence of collections of tokens, or 0/1 matrix

        Returns
        -------
        distances : ndarray of shape (n_samples,)
        """
        return self._nearest(self._read(X)).distances

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The weighted sum of squared distances to the nearest clusters, negated so that higher is better.

        Parameters
        ----------
        X : sequence of str, sequence of collections of tokens, or 0/1 matrix
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        score : float
        """
        items = self._read(X)
        return -_cost(self._nearest(items).distances, item_weights(items, sample_weight))

    def top_tokens(self, n: int = 10) -> list[list[Any]]:
        """Each cluster's most distinctive tokens: by the share of its items that hold one, less that of other items.

        Parameters
        ----------
        n : int, default=10
            The most tokens to list for a cluster.

        Returns
        -------
        tokens : list of lists
            The most distinctive first. A matrix's tokens are the names of its columns, or else their numbers.
        """
        check_is_fitted(self)
        check_scalar(n, "n", Integral, min_val=0)
        scores, cuts = self._token_scores, self._token_scores.indptr[1:-1]
        ranked = [
            [self._vocabulary[token] for token in tokens[np.lexsort((tokens, -values))[:n]]]
            for tokens, values in zip(np.split(scores.indices, cuts), np.split(scores.data, cuts), strict=True)
        ]
        names = getattr(self, "feature_names_in_", None)
        return ranked if names is None else [names[columns].tolist() for columns in ranked]

    def _fit(self, X: Any, sample_weight: Any) -> Items:
        self._validate_params()
        self.__dict__.pop("labels_", None)  # A fit that fails must not leave the old clusters with the new columns.
        _INDEXES.pop(self, None)
        with Monitor(self.verbose, self.progress) as monitor:
            items = read_items(X, self, reset=True, monitor=monitor)
            check_enough_rows(len(items), self.n_clusters)
            training = SetTraining.of(items, sample_weight, thread_count(self.n_jobs))
            members, nearest = self._search(training, monitor)
        block, self.n_clusters_ = training.block, len(members.counts)
        self._vocabulary, self._shares, self._counts = items.vocabulary, members.shares, members.counts
        self._members = as_matrix(take(block.sets, members.rows), block.n_tokens)
        self._token_scores = token_scores(block, nearest.labels, self.n_clusters_)
        self.medoid_indices_ = training.first_items[representatives(members, nearest)]
        labels, distances = nearest.labels[training.positions], nearest.distances[training.positions]
        if (others := np.flatnonzero(training.positions < 0)).size:
            labels[others], distances[others], _ = self._nearest(items[others])
        self.distances_, self.inertia_ = distances, _cost(distances, training.weights)
        self.labels_: Labels = labels
        warn_of_missing_clusters(self.n_clusters_, self.n_clusters)
        return items

    def _search(self, training: SetTraining, monitor: Monitor) -> tuple[Members, Nearest]:
        block, random, init = training.block, check_random_state(self.random_state), self.init
        if not isinstance(init, str):
            init = training.positions[check_seed_items(init, self.n_clusters, len(training.positions))]
        least = math.inf
        for _ in range(self.n_init):
            seeds = choose_seeds(block, init, self.n_clusters, self.n_local_trials, random, monitor)
            if self.center == "medoid":
                members, n_iter = search_medoids(block, seeds, self.max_iter, generator_from(random), monitor)
            else:
                members, n_iter = search_averages(
                    block, seeds, self.max_iter, self.tol, generator_from(random), monitor
                )
            members, nearest = settle(block, members, numbered=isinstance(init, str))
            if (cost := _cost(nearest.distances, block.weights)) < least * (1 - 1e-12):
                least, best, self.n_iter_ = cost, (members, nearest), n_iter
        return best

    def _read(self, X: Any) -> Items:
        check_is_fitted(self)
        return read_items(X, self, reset=False)

    def _nearest(self, items: Items) -> Nearest:
        clusters, sets = self._indexed(items)
        return clusters.nearest(sets)

    def _distances(self, items: Items) -> Floats:
        clusters, sets = self._indexed(items)
        return clusters.distances(sets)

    def _indexed(self, items: Items) -> tuple[SetClusters, Sets]:
        """The clusters, and the items with their tokens numbered to match."""
        if self not in _INDEXES:
            clusters = SetClusters.restored(self._members, len(self._vocabulary), self._shares, self._counts)
            _INDEXES[self] = clusters, numbering(self._vocabulary)
        clusters, numbers = _INDEXES[self]
        clusters.threads = thread_count(self.n_jobs)
        return clusters, renumbered(items.sets, items.numbered_by(numbers))

    @property
    def _n_features_out(self) -> int:
        return self.n_clusters_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "labels_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.positive_only = True
        return tags


def _cost(distances: Floats, weights: Floats) -> float:
    return float((distances * distances * weights)[weights > 0].sum())
