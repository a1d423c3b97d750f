"""Check the GPU back end against the CPU, and time it beside flash-kmeans, e-means and a plain PyTorch loop.

Needs the gpu extra, flash-kmeans and faiss. Every library gets the same float16 rows, already on the device.
"""

import argparse
import time
from functools import partial

import numpy as np
import torch

from benchmarks.measure import Table, duration
from kmeanspp import KMeans, MiniBatchKMeans

SHAPES = [
    (1_000_000, 32, 100),
    (10_000_000, 32, 1024),
    (1_000_000, 128, 1024),
    (10_000_000, 128, 4096),
    (1_000_000, 768, 4096),
    (2_000_000, 768, 16_384),
]
DEVICE, MANY = "cuda", 25


def groups(n_rows, width, k, **random):
    """Gaussian groups, twice as many as k. Bounds soon spare most rows."""
    middles, X = (torch.randn(count, width, dtype=torch.float16, **random) for count in (2 * k, n_rows))
    return X.add_(middles[torch.randint(2 * k, (n_rows,), **random)])


def smooth(n_rows, width, k, **random):
    """One Gaussian with a falling spectrum, and so no groups to find. Bounds spare few rows."""
    spread = torch.arange(1, width + 1, device=DEVICE) ** -0.5
    return torch.randn(n_rows, width, dtype=torch.float16, **random).mul_(spread)


def timed(run, most=4):
    """The best time and the last result. A slow run is made twice, since the first may compile."""
    times = []
    while len(times) < most and (len(times) < 2 or sum(times) < 1):
        torch.cuda.synchronize()
        start = time.perf_counter()
        result = run()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times), result


def cost(X, centers):
    """On all rows, by subtraction in float64 from the centre that TF32 products find nearest."""
    centers, total = torch.as_tensor(centers, device=X.device).float(), 0
    norms, precision = centers.square().sum(dim=1), torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    for part in X.split(2**28 // max(centers.shape)):
        labels = torch.addmm(norms, part.float(), centers.T, alpha=-2).argmin(dim=1)
        total += (part.double() - centers[labels]).square_().sum()
    torch.set_float32_matmul_precision(precision)
    return float(total)


def ours(X, start, n_iter):
    model = KMeans(len(start), init=start, max_iter=n_iter, tol=0, device=DEVICE).fit(X)
    return model.cluster_centers_, model.n_iter_


def flash(X, start, n_iter):
    from flash_kmeans import batch_kmeans_Euclid

    return batch_kmeans_Euclid(X[None], len(start), n_iter, init_centroids=start[None].clone())[1][0], n_iter


def plain(X, start, n_iter):
    centers, parts = start.float(), X.split(2**28 // max(start.shape))
    for _ in range(n_iter):
        sums, counts = torch.zeros_like(centers), centers.new_zeros(len(centers), 1)
        norms, halves = centers.square().sum(dim=1).half(), centers.half()
        for part in parts:
            labels = torch.addmm(norms, part, halves.T, alpha=-2).argmin(dim=1)
            sums.index_add_(0, labels, part.float())
            counts += torch.bincount(labels, minlength=len(centers))[:, None]
        centers = torch.where(counts > 0, sums / counts, centers)
    return centers, n_iter


def e_means(X, k):
    from faiss.contrib.e_means import Emeans

    return Emeans(X.shape[1], k, seed=0, assignment_backend="triton").train(X)[0]


def default_fit(kind, X, k):
    return kind(k, random_state=0, device=DEVICE).fit(X).cluster_centers_


def check(X, start):
    """From the same centres, the CPU must give the same labels, and the same centres within rounding."""
    X, options = X[:50_000].float(), {"init": start, "max_iter": 1, "tol": 0}
    gpu, cpu = (KMeans(len(start), device=device, **options).fit(X) for device in (DEVICE, "cpu"))
    np.testing.assert_allclose(gpu.cluster_centers_.cpu(), cpu.cluster_centers_, atol=1e-6)
    np.testing.assert_array_equal(gpu.labels_.cpu(), gpu.set_params(device="cpu").predict(X))


def compare(make, n_rows, width, k):
    """The cells for the table of Lloyd's iterations, and for that of whole fits."""
    X = make(n_rows, width, k, generator=torch.Generator(DEVICE).manual_seed(0), device=DEVICE)
    start, name = X[:k].clone(), f"{make.__name__}, {n_rows:,} x {width}, k={k:,}"
    check(X, start)
    paces, runs = [], []
    for run, many in (ours, MANY), (flash, MANY), (plain, 3):  # The plain loop's iterations are all alike.
        (one, _), (seconds, (centers, n_iter)) = (timed(partial(run, X, start, count)) for count in (1, many))
        paces.append((seconds - one) / (n_iter - 1))
        runs.append((seconds, centers))
    fits = [runs[1], runs[0], timed(partial(e_means, X, k))]
    fits += [timed(partial(default_fit, kind, X, k)) for kind in (MiniBatchKMeans, KMeans)]
    costs = [cost(X, centers) for _, centers in fits]
    cells = [
        f"{duration(seconds)} / {reached / costs[0]:.4f}" for (seconds, _), reached in zip(fits, costs, strict=True)
    ]
    print(name, *map(duration, paces), *cells, sep="; ", flush=True)
    return (name, paces), (name, *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--shape", type=int, nargs=3, action="append", metavar=("ROWS", "COLUMNS", "K"))
    parser.add_argument("--write", action="store_true", help="replace the tables in docs/")
    options = parser.parse_args()
    Table.write = options.write
    results = [compare(make, *shape) for make in (groups, smooth) for shape in options.shape or SHAPES]
    print(f"On {torch.cuda.get_device_name()}, every result agrees with the CPU's.")
    lloyd = Table("gpu-lloyd", "Input", "kmeanspp", "flash-kmeans", "PyTorch", "Speed-up")
    for (name, paces), _ in results:
        lloyd.add(name, *map(duration, paces), lloyd.speed_up(min(paces[1:]), paces[0]))
    lloyd.add_mean(-1)
    lloyd.save()
    fits = Table("gpu-fits", "Input", "flash-kmeans", "Our Lloyd", "e-means", "`MiniBatchKMeans`", "`KMeans`")
    for _, cells in results:
        fits.add(*cells)
    fits.save()
