import numpy as np
import pytest
import torch
from large.contract import squares
from numpy.testing import assert_allclose, assert_array_equal

from kmeanspp.blocks.gpu import assignment, potential
from kmeanspp.blocks.gpu.assignment import GpuAssignment
from kmeanspp.blocks.gpu.centers import GpuCenters
from kmeanspp.blocks.gpu.halving import split_clusters
from kmeanspp.blocks.gpu.rows import GpuRows, to_device, to_host
from kmeanspp.gpu_kernels import codes, scoring
from kmeanspp.gpu_kernels.bounds import Bounds, Listing
from kmeanspp.gpu_kernels.launch import Rows
from kmeanspp.gpu_kernels.sums import Grouping


def nearest(device, X, centers):
    return to_host(GpuAssignment(GpuRows.of(X, device, False), GpuCenters(centers, device)).labels)


def scored(device, X, centers):
    """The bounds from the scores alone, the close calls, and the frame's scale."""
    held, bounds, close = GpuRows.of(X, device, False), Bounds.empty(len(X), device), Listing.empty(len(X), device)
    scoring.best_two(held.codes, None, held.codes_for(to_device(centers, device)), len(centers), bounds, close)
    return Bounds(*map(to_host, bounds)), close.filled(), held.frame[1]


def near_ties(random, width, count=150):
    """Rows that lie almost halfway between two centres, far nearer to a tie than float16 can tell."""
    centers = random.normal(size=(count, width))
    first, second = centers[random.integers(count, size=(2, 130))]
    shares = 0.5 + random.normal(size=(130, 1)) * 10.0 ** random.uniform(-9, -3, size=(130, 1))
    return first * shares + second * (1 - shares), centers


@pytest.mark.parametrize("width", [1, 3, 33, 128, 200])
def test_close_calls_are_settled_exactly(device, width):
    X, centers = near_ties(np.random.default_rng(width), width)
    expected, runners_up = squares(X, centers), torch.empty(len(X), dtype=torch.int32, device=device)
    labels = to_host(GpuAssignment(GpuRows.of(X, device, False), GpuCenters(centers, device), runners_up).labels)
    assert_array_equal(labels, expected.argmin(axis=1))
    assert (labels != to_host(runners_up)).all()
    excess = expected[np.arange(len(X)), to_host(runners_up)] - np.sort(expected)[:, 1]
    assert (excess > 0.02 * width).sum() <= (width == 1)  # A tie for second place can name some other centre.
    assert width < 9 or (scored(device, X, centers)[0].labels != labels).any()  # The scores alone would be wrong.


@pytest.mark.parametrize("width", [2, 10, 11, 130])
def test_the_bounds_hold_and_are_tight(device, width):
    random = np.random.default_rng(width)
    X, centers = (random.normal(size=(count, width)) * random.lognormal(size=(count, 1)) for count in (200, 140))
    bounds, _, gauge = scored(device, X, centers)
    least, next_least = np.sqrt(np.sort(squares(X, centers))[:, :2].T) * gauge
    assert (least <= bounds.upper).all()
    assert (bounds.lower <= next_least).all()
    assert np.median(bounds.upper / least) < 1.002 > 1 / np.median(bounds.lower / next_least)


@pytest.mark.parametrize("scale", [1e-120, 1, 1e100])
def test_units_and_outliers_do_not_matter(device, scale):
    X, centers = near_ties(np.random.default_rng(0), 9, 20)
    X[:3] *= [[1e4], [1e9], [1e30]]
    X, centers = X * scale, np.vstack([centers, X[2] * 1.5, X[2] * 0.9]) * scale
    assert_array_equal(nearest(device, X, centers), squares(X, centers).argmin(axis=1))


def test_ties_go_by_rank(device):
    centers = GpuCenters(np.tile([[1.0, 0], [-1, 0]], (70, 1)), device)
    centers.rank(np.roll(np.arange(140), -101))
    held = GpuRows.of(np.array([[0.0, 5], [2, 0], [-2, 0]]), device, False)
    assert GpuAssignment(held, centers).labels.tolist() == [101, 102, 101]


@pytest.mark.parametrize(("width", "count"), [(32, 100), (2, 500)])
def test_few_ordinary_rows_are_close_calls(device, width, count):
    X = np.random.default_rng(0).normal(size=(1000, width)) + 1e6
    assert len(scored(device, X, np.vstack([X[:count], X[0] * 1e6]))[1]) < 60


def test_pruning_spares_rows_and_changes_no_label(device, few_programs, monkeypatch):
    monkeypatch.setattr(assignment, "_WORTH_PRUNING", 0)
    random = np.random.default_rng(0)
    X, centers = random.normal(size=(1000, 12)), GpuCenters(random.normal(size=(520, 12)), device)
    found, shares = GpuAssignment(GpuRows.of(X, device, False), centers), []
    for step, jumpers in (1e-3, 0), (1e-3, 30), (0, 0), (0.05, 5), (1, 0), (1e-3, 1):
        positions, before = centers.values + step * random.normal(size=(520, 12)), found.scored
        positions[random.choice(520, jumpers)] = X[random.choice(1000, jumpers)]
        centers.place(positions)
        found.update()
        assert_array_equal(to_host(found.labels), squares(X, positions).argmin(axis=1))
        shares.append((found.scored - before) / 520_000)
    assert (np.array(shares) < [0.1, 0.5, 0.05, 1.25, 1.25, 0.35]).all()


def truncated_products(left, right):
    """As tensor cores at their worst: each exact product is added to a float32 sum, rounding towards zero."""
    total = np.zeros(len(left))
    for terms in (left * right).T:
        total = ((total + terms).view(np.int64) & -(1 << 29)).view(np.float64)
    return total


@pytest.mark.parametrize("width", [2, 64, 768, 4096])
def test_the_margin_covers_rounded_inputs_and_truncated_sums(device, few_programs, width):
    random = np.random.default_rng(width)
    # Parallel vectors of equal entries make every rounding fall the same way.
    flat = np.where(np.arange(width) < random.integers(1, width + 1, size=(1500, 1)), 1, random.random((1500, 1)) / 9)
    X = np.vstack([flat, random.normal(size=(500, width)), random.lognormal(0, 6, size=(500, width))])
    frame, rows = np.append(np.zeros(width), 1), Rows.plain(to_device(X, device))
    sides = [codes.encode(rows, to_device(frame, device), centers=kind) for kind in (False, True)]
    lengths = to_host(sides[0].lengths).astype(float) / codes.CODE_LENGTH.value
    products = truncated_products(*(to_host(side.directions)[: len(X)].astype(float) for side in sides)) * lengths**2
    errors = np.abs(products / (X**2).sum(axis=1) - 1)
    bound = 1.01 * sum(float(side.extremes[1]) for side in sides) + (sides[0].depth + 4) * 2.0**-22
    assert 0.02 * bound < errors.max() < bound


@pytest.mark.parametrize("room", [1, 1000, 2**24])
def test_proposals_know_their_gains_and_lower_the_costs(device, room, monkeypatch):
    monkeypatch.setattr(potential, "_LEAST_ROOM", room)
    random = np.random.default_rng(0)
    X, positions = near_ties(random, 40, 35)
    distances, weights = squares(X, positions), random.random(len(X))
    before = np.sort(distances)[:, 1] * (1 + 1e-9)  # Each row is captured by two, one of them only just.
    held, costs = GpuRows.of(X, device, False), to_device(before, device)
    proposals = potential.Proposals(held, to_device(positions, device), costs, to_device(weights, device))
    assert_allclose(proposals.all_gains(), weights @ (before[:, None] - distances).clip(0), rtol=1e-5)
    for proposal in 31, 3, 34:
        proposals.accept(proposal)
    assert_allclose(to_host(costs), np.minimum(before, distances[:, [31, 3, 34]].min(axis=1)), rtol=1e-14)


def test_sums_of_large_small_and_empty_clusters(device):
    random = np.random.default_rng(0)
    labels = random.permutation(np.repeat([1, 2, 4, 5], [1024, 1, 2500, 3])).astype(np.int32)
    X, weights = random.normal(size=(len(labels), 35)).astype(np.float32), random.random(len(labels))
    clusters = Grouping(to_device(labels, device), 7)
    sums, totals = clusters.sums(GpuRows.of(X, device, False).rows, to_device(weights, device))
    assert_allclose(to_host(sums), np.eye(7)[labels].T * weights @ X, atol=1e-12)
    assert_allclose(to_host(totals), np.bincount(labels, weights, 7))
    largest, rows = map(to_host, clusters.largest(to_device(weights.round(1), device)))
    masked = np.where(np.eye(7)[labels], weights.round(1)[:, None], -1)
    assert_array_equal(largest, masked.max(axis=0))
    assert_array_equal(rows[largest >= 0], masked.argmax(axis=0)[largest >= 0])


def test_every_cluster_is_split_where_it_can_be(device):
    X = np.array([[0.0], [7], [1], [7], [10], [12], [3]])
    clusters = Grouping(to_device(np.array([0, 2, 0, 2, 0, 0, 3], np.int32), device), 4)
    found = split_clusters(GpuRows.of(X, device, False), None, clusters, np.random.RandomState(0))
    assert sorted(found.halves[0, :, 0].tolist()) == [0.5, 11]
    assert found.pulls.tolist() == [[2, 2], [0, 0], [2, 0], [1, 0]]
    assert (found.sizes.tolist(), found.squared_gaps[0]) == ([4, 0, 2, 1], 10.5**2)
