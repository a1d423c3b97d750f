import numpy as np
import pytest
import torch
from large.contract import squares
from numpy.testing import assert_allclose, assert_array_equal

from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.gpu_rows import GpuRows, to_device, to_host
from kmeanspp.gpu_kernels import codes, exact, scoring
from kmeanspp.gpu_kernels.sums import Grouping


def near_ties(random, width, count=150):
    """Rows that lie almost halfway between two centres, far nearer to a tie than float16 can tell."""
    centers = random.normal(size=(count, width))
    first, second = centers[random.integers(count, size=(2, 130))]
    shares = 0.5 + random.normal(size=(130, 1)) * 10.0 ** random.uniform(-9, -3, size=(130, 1))
    return first * shares + second * (1 - shares), centers


@pytest.mark.parametrize("width", [1, 3, 33, 128, 200])
def test_close_calls_are_settled_exactly(device, width):
    X, centers = near_ties(np.random.default_rng(width), width)
    rows, expected = GpuRows.of(X, device, False), squares(X, centers)
    runners_up = torch.empty(len(X), dtype=torch.int32, device=device)
    labels, runners_up = to_host(rows.nearest(Centers(centers), runners_up=runners_up)), to_host(runners_up)
    assert_array_equal(labels, expected.argmin(axis=1))
    assert (labels != runners_up).all()
    assert_allclose(expected[np.arange(len(X)), runners_up], np.sort(expected)[:, 1], atol=0.02 * width)
    guesses, _ = scoring.best_two(rows.codes, rows._codes_for(to_device(centers, device)), len(centers))
    assert width == 1 or (to_host(guesses) != labels).any()  # The scores alone would have been wrong.


@pytest.mark.parametrize("scale", [1e-120, 1, 1e100])
def test_units_and_outliers_do_not_matter(device, scale):
    X, centers = near_ties(np.random.default_rng(0), 9, 20)
    X[:3] *= [[1e4], [1e9], [1e30]]
    X, centers = X * scale, np.vstack([centers, X[2] * 1.5, X[2] * 0.9]) * scale
    assert_array_equal(
        to_host(GpuRows.of(X, device, False).nearest(Centers(centers))), squares(X, centers).argmin(axis=1)
    )


def test_ties_go_by_rank(device):
    centers = Centers(np.tile([[1.0, 0], [-1, 0]], (70, 1)))
    centers.rank(np.roll(np.arange(140), -101))
    labels = GpuRows.of(np.array([[0.0, 5], [2, 0], [-2, 0]]), device, False).nearest(centers)
    assert labels.tolist() == [101, 102, 101]


def test_few_ordinary_rows_are_close_calls(device):
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 32)) + 1e6
    rows, centers = GpuRows.of(X, device, False), np.vstack([X[:100], X[0] * 1e6])
    _, ceilings = scoring.best_two(rows.codes, rows._codes_for(to_device(centers, device)), len(centers))
    assert (ceilings > -torch.inf).sum() < 150


def truncated_products(left, right):
    """As tensor cores at their worst: each exact product is added to a float32 sum, rounding towards zero."""
    total = np.zeros(len(left))
    for terms in (left * right).T:
        total = ((total + terms).view(np.int64) & -(1 << 29)).view(np.float64)
    return total


@pytest.mark.parametrize("width", [2, 64, 768, 4096])
def test_the_margin_covers_rounded_inputs_and_truncated_sums(width):
    random = np.random.default_rng(width)
    # Parallel vectors of equal entries make every rounding fall the same way.
    flat = np.where(np.arange(width) < random.integers(1, width + 1, size=(1500, 1)), 1, random.random((1500, 1)) / 9)
    X = np.vstack([flat, random.normal(size=(500, width)), random.lognormal(0, 6, size=(500, width))])
    encoded = codes.blank_codes(len(X), width, torch.device("cpu"))
    codes.encode(torch.tensor(X), encoded)
    directions, lengths = (part.double().numpy() for part in encoded)
    products = truncated_products(directions, directions) * (lengths / codes.CODE_LENGTH.value) ** 2
    errors = np.abs(products / (X**2).sum(axis=1) - 1)
    assert 0.3 * 2**-10 < errors.max() < codes.product_error(width)


def test_marks_miss_no_row_that_a_proposal_captures(device):
    X, proposals = near_ties(np.random.default_rng(0), 40, 70)
    distances = squares(X, proposals)
    costs = np.sort(distances)[:, 5] * (1 + 1e-12)
    marks = to_host(GpuRows.of(X, device, False).marks(to_device(proposals, device), to_device(costs, device)))
    marked = (marks.T[:, :, None] >> np.arange(32) & 1).reshape(len(X), -1).astype(bool)
    assert marked[:, :70][distances < costs[:, None]].all()
    assert not marked[:, 70:].any()
    assert marked.sum() < 8 * len(X)


def test_sums_of_large_small_and_empty_clusters(device):
    random = np.random.default_rng(0)
    labels = random.permutation(np.repeat([1, 2, 4, 5], [1024, 1, 2500, 3])).astype(np.int32)
    X, weights = random.normal(size=(len(labels), 35)).astype(np.float32), random.random(len(labels))
    sums = Grouping(to_device(labels, device), 7).sums(GpuRows.of(X, device, False).rows, to_device(weights, device))
    assert_allclose(to_host(sums), np.eye(7)[labels].T * weights @ X, atol=1e-12)


def test_exact_distances_gains_and_lowered_costs(device):
    random = np.random.default_rng(0)
    X, proposals, weights = random.normal(size=(150, 19)), random.normal(size=(32, 19)), random.random(150)
    distances, labels = squares(X, proposals), random.integers(32, size=150, dtype=np.int32)
    held, sent = GpuRows.of(X, device, False), to_device(proposals, device)
    costs = exact.measure(held.rows, sent, to_device(labels, device))
    before = distances[np.arange(150), labels]
    assert_allclose(to_host(costs), before, rtol=1e-14)
    marks = held.marks(sent, costs)[0]
    gains = exact.gains(held.rows, sent, marks, costs, to_device(weights, device))
    assert_allclose(to_host(gains), weights @ (before[:, None] - distances).clip(0), rtol=1e-12)
    exact.lower(held.rows, sent, marks, 31, costs)
    assert_allclose(to_host(costs), np.minimum(before, distances[:, 31]), rtol=1e-14)
