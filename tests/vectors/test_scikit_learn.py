"""Our classes under scikit-learn's own tests, run from the installed package."""

import inspect
import pickle
import re
import sys
import types
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from sklearn import cluster
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import kmeanspp
from kmeanspp import BisectingKMeans, KMeans, MiniBatchKMeans

DROP_INS = ["KMeans", "MiniBatchKMeans", "BisectingKMeans", "k_means", "kmeans_plusplus"]
NOT_FOR_US = re.compile(
    r"\b_(init_centroids|mini_batch_step|labels_inertia|is_same|relocate_empty|inertia_|euclidean_|tol\b|kmeans\.)"
    r"|32-bit integer indices"  # Beside private names, a refusal of sparse input that we accept.
)


def their_tests(name):
    """The public tests of one of scikit-learn's test modules, with our names imported in place of theirs."""
    source = Path(find_spec(f"sklearn.cluster.tests.{name}").origin)
    module = sys.modules[f"theirs_{name}"] = types.ModuleType(f"theirs_{name}")
    with mock.patch.multiple(cluster, **{name: getattr(kmeanspp, name) for name in DROP_INS}):
        exec(compile(source.read_text("utf-8"), source, "exec"), vars(module))
    tests = {key: test for key, test in vars(module).items() if key.startswith("test_")}
    return {f"{name}_{key[5:]}": test for key, test in tests.items() if not NOT_FOR_US.search(inspect.getsource(test))}


globals().update(their_tests("test_k_means"), **their_tests("test_bisect_k_means"))


@pytest.fixture(params=[42, 7])
def global_random_seed(request):
    return request.param


@pytest.fixture(params=[np.float32, np.float64])
def global_dtype(request):
    return request.param


@parametrize_with_checks(
    [KMeans(2, n_init=2), MiniBatchKMeans(2, batch_size=10), BisectingKMeans(2, n_init=2)],
    # scikit-learn expects its own classes to fail these.
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "seeding draws rows" for kind in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", DROP_INS)
def test_every_parameter_is_taken_in_the_same_place(name):
    ours, theirs = (inspect.signature(getattr(module, name)).parameters for module in (kmeanspp, cluster))
    assert set(theirs) <= set(ours)
    positional = [[key for key, p in both.items() if p.kind == p.POSITIONAL_OR_KEYWORD] for both in (ours, theirs)]
    assert positional[0] == positional[1]


@pytest.mark.parametrize("name", DROP_INS[:3])
def test_every_public_attribute_exists(name):
    X = pd.DataFrame(np.random.default_rng(0).random((50, 2)), columns=["a", "b"])
    ours, theirs = (getattr(module, name)(3).fit(X) for module in (kmeanspp, cluster))
    assert {key for key in dir(theirs) if key[0] != "_"} <= set(dir(ours))


def test_in_a_pipeline_with_frames_out():
    X = pd.DataFrame(np.random.default_rng(0).random((50, 2)), columns=["a", "b"], index=range(100, 150))
    pipeline = make_pipeline(StandardScaler(), KMeans(3, random_state=0)).set_output(transform="pandas")
    distances = clone(pipeline).fit_transform(X)
    assert (list(distances), distances.index[0]) == (["kmeans0", "kmeans1", "kmeans2"], 100)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(pipeline.fit(X))).predict(X), distances.to_numpy().argmin(1)
    )
