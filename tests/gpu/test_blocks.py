import gc
import weakref

import numpy as np
import pytest
import torch
from large.contract import Contract, blobs, squares, uneven_weights
from numpy.testing import assert_allclose, assert_array_equal

from kmeanspp import KMeans, MiniBatchKMeans, load
from kmeanspp.blocks.gpu import potential
from kmeanspp.blocks.gpu.rows import GpuRows

pytestmark = pytest.mark.usefixtures("few_programs")


class TestResident(Contract):
    @pytest.fixture
    def place(self):
        return lambda X: (X, {"device": "cuda"})


class TestStreamed:
    """Six blocks, of which two stay on the device. Each costs the interpreter a fit's time, so tests are fewer."""

    fit = Contract.fit
    test_lloyd = Contract.test_from_given_centres_it_is_plain_lloyd
    test_outputs = Contract.test_predict_transform_and_score
    test_cosine = Contract.test_cosine_with_rows_of_zeros
    test_refills = Contract.test_empty_clusters_are_refilled
    test_mini_batches = Contract.test_mini_batches_are_those_of_the_array
    test_bad_values = Contract.test_a_bad_value_in_the_last_row_is_named

    @pytest.fixture
    def place(self):
        return lambda X: (X, {"device": "cuda", "memory_limit": "260kB"})

    @pytest.mark.parametrize("init", ["k-means++", "k-means||"])
    def test_starts(self, fit, init):
        X, options = blobs(800), {"init": init, "max_iter": 1, "refine": False, "random_state": 0}
        assert_allclose(fit(X, 3, **options).cluster_centers_, KMeans(3, **options).fit(X).cluster_centers_)

    def test_refinement(self, fit):
        X = blobs(750, count=3, spread=0.3)
        trapped = [X[-1], X[-2], X[:480].mean(axis=0)]
        model = fit(X, 3, init=trapped, max_iter=1, refine=True)
        assert 5 * model.inertia_ < KMeans(3, init=trapped).fit(X).inertia_


@pytest.mark.parametrize(
    ("dtype", "limit"),
    [(torch.float16, None), (torch.bfloat16, "60kB"), (torch.float32, None), (torch.int16, None)],
    ids=str,
)
def test_tensor_in_tensors_out(device, dtype, limit, tmp_path):
    rows = torch.tensor(blobs(600) * 4, device=device).to(dtype).T.contiguous().T
    rows.requires_grad_(rows.is_floating_point())
    X, weights = rows.detach().double().cpu().numpy(), torch.tensor(uneven_weights(600), device=device)
    model = KMeans(4, max_iter=2, refine=False, random_state=0, device="cuda", memory_limit=limit)
    model.fit(rows, sample_weight=weights)
    centers, distances = model.cluster_centers_, model.transform(rows)
    for output in centers, distances, model.labels_, model.predict(rows):
        assert output.device == rows.device
    assert (
        centers.dtype == distances.dtype == (torch.float64 if dtype in (torch.float64, torch.int16) else torch.float32)
    )
    assert_array_equal(rows.detach().double().cpu(), X)
    expected = squares(X, centers.cpu())
    assert_array_equal(model.labels_.cpu(), expected.argmin(axis=1))
    assert_allclose(distances.cpu(), np.sqrt(expected), rtol=1e-6)
    assert model.inertia_ == pytest.approx(uneven_weights(600) @ expected.min(axis=1), rel=1e-12)
    model.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").set_params(device="cpu").predict(X), model.labels_.cpu())


def test_a_file_and_small_integers(tmp_path):
    X = np.random.default_rng(0).integers(256, size=(2100, 32), dtype=np.uint8)
    np.save(tmp_path / "rows.npy", X)
    model = KMeans(3, init=X[:3], max_iter=1, device="cuda").fit(tmp_path / "rows.npy")
    assert_allclose(model.cluster_centers_, KMeans(3, init=X[:3], max_iter=1).fit(X).cluster_centers_)


def test_a_stream_of_tensors(device):
    X = blobs(600)
    ours, expected = (MiniBatchKMeans(7, init=X[::90], reassignment_ratio=0, device=name) for name in ("cuda", "cpu"))
    for chunk in np.split(X, 3):
        ours.partial_fit(torch.tensor(chunk, device=device))
        expected.partial_fit(chunk)
    assert_allclose(ours.cluster_centers_.cpu(), expected.cluster_centers_)
    assert_array_equal(ours.labels_.cpu(), expected.labels_)


def test_a_sorted_stream_finds_its_later_groups():
    X, model = blobs(300, count=3), MiniBatchKMeans(3, random_state=0, device="cuda")
    for chunk in np.split(X, 2):
        model.partial_fit(chunk)
    assert squares(X, model.cluster_centers_).min(axis=1).sum() < 1.05 * KMeans(3, random_state=0).fit(X).inertia_


def test_k_is_chosen_and_a_callable_sees_the_rows(device):
    X = torch.tensor(blobs(300, count=3), device=device)
    assert KMeans("auto", refine=False, random_state=0, device="cuda").fit(X).n_clusters_ == 3
    model = KMeans(3, init=lambda rows, k, random_state: rows[::149], n_init=1, device="cuda").fit(X)
    assert model.inertia_ == pytest.approx(KMeans(3, random_state=0).fit(X.cpu().numpy()).inertia_)


def test_seeding_screens_many_steps_in_a_pass(monkeypatch):
    X, passes, mark = blobs(300, spread=3), [], potential.mark
    monkeypatch.setattr(potential, "mark", lambda *arguments: passes.append(1) or mark(*arguments))
    options = {"max_iter": 1, "refine": False, "random_state": 0}
    model = KMeans(50, device="cuda", **options).fit(X)
    assert_allclose(model.cluster_centers_, KMeans(50, **options).fit(X).cluster_centers_)
    assert len(passes) < 15


def test_reruns_agree_and_free_the_device_at_once(monkeypatch):
    X, held, init = blobs(600, dtype=np.float32), weakref.WeakSet(), GpuRows.__init__
    monkeypatch.setattr(GpuRows, "__init__", lambda self, *given: held.add(self) or init(self, *given))
    gc.disable()
    try:
        first, second = (KMeans(4, max_iter=3, random_state=0, device="cuda").fit(X) for _ in range(2))
        assert not held
    finally:
        gc.enable()
    assert_array_equal(first.cluster_centers_, second.cluster_centers_)
    assert first.inertia_ == second.inertia_
