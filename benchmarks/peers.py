"""The other libraries, each doing the whole job: centres, and a label for every row."""

from importlib.util import find_spec

import numpy as np

from kmeanspp.threads import thread_count

THREADS = thread_count(None)


def scikit_learn(X, k, **parameters):
    from sklearn.cluster import KMeans

    return KMeans(k, **parameters).fit(X).cluster_centers_


def intelex(X, k, **parameters):
    from sklearnex.cluster import KMeans

    return KMeans(k, **parameters).fit(X).cluster_centers_


def faiss_lloyd(X, k, init, max_iter, tol):
    import faiss

    X = np.asarray(X, np.float32)
    model = faiss.Kmeans(X.shape[1], k, niter=max_iter, max_points_per_centroid=len(X))
    model.train(X, init_centroids=init.astype(np.float32))
    model.assign(X)
    return model.centroids


def faiss_default(X, k, random_state):
    """It trains on a sample of 256 rows for each centre."""
    import faiss

    model = faiss.Kmeans(X.shape[1], k, seed=random_state)
    model.train(X)
    model.assign(X)
    return model.centroids


def superkmeans_lloyd(X, k, init, max_iter, tol):
    """It cannot be given a start, so it picks its own."""
    from superkmeans import SuperKMeans

    X = np.asarray(X, np.float32)
    everything = {"sampling_fraction": 1.0, "max_points_per_cluster": len(X), "early_termination": False}
    model = SuperKMeans(k, X.shape[1], hierarchical=False, iters=max_iter, n_threads=THREADS, **everything)
    centers = model.train(X)
    model.assign_training_points(X, centers)
    return centers


def fastkmeanspp_seeds(X, k, random_state):
    import fastkmeanspp

    return fastkmeanspp.KMeans(k, n_jobs=THREADS, random_state=random_state)._init_centroids(X)


def sparsekmeans(X, k, random_state, variant):
    import sparsekmeans

    model = getattr(sparsekmeans, variant)(n_clusters=k, n_threads=THREADS, random_state=random_state)
    model.fit(X)
    return model.centroids.to_dense(fill_value=0)


def e_means(X, k, random_state):
    """Its labels belong to earlier centres, so it is timed without a last pass, and costed at the nearest centres."""
    from faiss.contrib.e_means import NumpyEmeans

    model = NumpyEmeans(X.shape[1], k, seed=random_state)
    model.train(X)
    return model.centroids


def breathing(X, k, random_state):
    from bkmeans import BKMeans

    model = BKMeans(n_clusters=k, random_state=random_state)
    model.fit(X)
    return model.cluster_centers_


# intelex has no build for Arm.
FULL_FITS = {"scikit-learn": scikit_learn} | ({"intelex": intelex} if find_spec("sklearnex") else {})
LLOYDS = FULL_FITS | {"FAISS": faiss_lloyd, "SuperKMeans": superkmeans_lloyd}
