"""Sizes that only real hardware gets through, with the tensor cores' own rounding. The CPU is the reference."""

import numpy as np
import pytest
import torch
from large.contract import blobs
from numpy.testing import assert_allclose, assert_array_equal

from kmeanspp import KMeans, MiniBatchKMeans
from kmeanspp.blocks.gpu import assignment

N_ROWS, K = 60_000, 600


def noise(width):
    return np.random.default_rng(width).normal(size=(N_ROWS, width))


INPUTS = {
    "plane": lambda: noise(2) + 1e5,
    "noise": lambda: noise(300),
    "groups": lambda: np.random.default_rng(0).permutation(blobs(N_ROWS, 48, 900)),
    "far groups": lambda: noise(20) + 1e7 * (np.arange(N_ROWS) % 3)[:, None],
    "heavy tails": lambda: noise(100) * np.exp(3 * noise(1)),
    "half": lambda: (noise(128) + 3).astype(np.float16),
}


@pytest.fixture(autouse=True)
def always_prune(monkeypatch):
    monkeypatch.setattr(assignment, "_WORTH_PRUNING", 0)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("name", INPUTS)
def test_lloyd_is_that_of_the_cpu(name, metric):
    X = INPUTS[name]()
    weights = np.random.default_rng(0).random(N_ROWS) if name == "groups" else None
    options = {"init": X[:K], "max_iter": 15, "tol": 0, "metric": metric}
    gpu, cpu = (KMeans(K, device=device, **options).fit(X, sample_weight=weights) for device in ("cuda", "cpu"))
    assert gpu.inertia_ == pytest.approx(cpu.inertia_, rel=1e-3)
    if metric == "euclidean":  # On the sphere, far rows differ by little more than rounding.
        assert_array_equal(gpu.labels_, cpu.labels_)
        assert_allclose(gpu.cluster_centers_, cpu.cluster_centers_, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_default_fits_repeat_and_cost_about_what_the_cpus_do(kind):
    X = INPUTS["groups"]().astype(np.float32)
    first, second = (kind(K, random_state=0).fit(torch.tensor(X, device="cuda")) for _ in range(2))
    assert torch.equal(first.cluster_centers_, second.cluster_centers_)
    assert_array_equal(first.labels_.cpu(), first.predict(X))
    assert first.inertia_ < 1.02 * kind(K, random_state=0).fit(X).inertia_


def test_ties_among_integers_go_to_the_lowest_label():
    X = np.random.default_rng(0).integers(3, size=(N_ROWS, 12), dtype=np.uint8)
    model = KMeans(K, init=X[:K], max_iter=1).fit(X)
    model.cluster_centers_ = X[:K].astype(float)
    assert_array_equal(model.predict(torch.tensor(X, device="cuda")).cpu(), model.predict(X))


def test_rows_that_stream_through_get_the_same_result():
    X, options = INPUTS["groups"](), {"init": "k-means||", "refine": False, "random_state": 0, "device": "cuda"}
    streamed, held = (KMeans(200, memory_limit=limit, **options).fit(X) for limit in ("15MB", None))
    assert_array_equal(streamed.labels_, held.labels_)
