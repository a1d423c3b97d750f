"""Check the GPU back end against the CPU, and time it beside flash-kmeans, e-means and a plain PyTorch loop.

Needs the gpu extra, flash-kmeans and faiss. Every library gets the same float16 rows, already on the device.
"""

import argparse
import time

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
    (4_000_000, 768, 16_384),
]
DEVICE, FEW, MANY = "cuda", 2, 25


def rows(n_rows, width, k):
    """Overlapping groups, twice as many as k."""
    random = {"generator": torch.Generator(DEVICE).manual_seed(0), "device": DEVICE}
    middles = torch.randn(2 * k, width, dtype=torch.float16, **random)
    X = torch.randn(n_rows, width, dtype=torch.float16, **random)
    return X.add_(middles[torch.randint(2 * k, (n_rows,), **random)])


def timed(run):
    """The second run, since the first compiles."""
    for _ in range(2):
        torch.cuda.synchronize()
        start = time.perf_counter()
        result = run()
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def cost(X, centers):
    """On all rows, in float64."""
    centers = torch.as_tensor(centers, device=X.device).double()
    parts = X.split(max(2**27 // len(centers), 1))
    return float(sum(torch.cdist(part.double(), centers).amin(dim=1).square().sum() for part in parts))


def ours(X, start, n_iter):
    return KMeans(len(start), init=start, max_iter=n_iter, tol=0, device="cuda").fit(X).cluster_centers_


def flash(X, start, n_iter):
    from flash_kmeans import batch_kmeans_Euclid

    return batch_kmeans_Euclid(X[None], len(start), n_iter, init_centroids=start[None].clone())[1][0]


def plain(X, start, n_iter):
    centers, parts = start.float(), X.split(max(2**28 // len(start), 1))
    for _ in range(n_iter):
        sums, counts = torch.zeros_like(centers), centers.new_zeros(len(centers), 1)
        norms, halves = centers.square().sum(dim=1).half(), centers.half()
        for part in parts:
            labels = torch.addmm(norms, part, halves.T, alpha=-2).argmin(dim=1)
            sums.index_add_(0, labels, part.float())
            counts += torch.bincount(labels, minlength=len(centers))[:, None]
        centers = torch.where(counts > 0, sums / counts, centers)
    return centers


def e_means(X, k):
    from faiss.contrib.e_means import Emeans

    return Emeans(X.shape[1], k, seed=0, assignment_backend="triton").train(X)[0]


def check(X, start):
    """From the same centres, the CPU must give the same labels, and the same centres within rounding."""
    X, options = X[:100_000].float(), {"init": start, "max_iter": 1, "tol": 0}
    gpu, cpu = (KMeans(len(start), device=device, **options).fit(X) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(gpu.cluster_centers_.cpu(), cpu.cluster_centers_, atol=1e-6)
    np.testing.assert_array_equal(gpu.labels_.cpu(), gpu.set_params(device="cpu").predict(X))


def soonest(X, start, bar):
    """The time of the fewest iterations that cost no more than `bar`, among a few counts."""
    for n_iter in 3, 6, 12, 18, MANY, 2 * MANY:
        seconds, centers = timed(lambda n_iter=n_iter: ours(X, start, n_iter))
        if cost(X, centers) <= bar:
            return duration(seconds)
    return "not reached"


def compare(n_rows, width, k):
    """The cells for the table of iterations, and for that of whole fits."""
    X = rows(n_rows, width, k)
    start, name = X[:k].clone(), f"{n_rows:,} x {width}, k={k:,}"
    check(X, start)
    iterations, whole = [], {}
    for run in ours, flash, plain:
        few, whole[run] = timed(lambda run=run: run(X, start, FEW))[0], timed(lambda run=run: run(X, start, MANY))
        # A run that converges early would flatter us, so ours counts the iterations that it took.
        count = KMeans(k, init=start, max_iter=MANY, tol=0, device="cuda").fit(X).n_iter_ if run is ours else MANY
        iterations.append(duration((whole[run][0] - few) / max(count - FEW, 1)))
    bar = cost(X, whole[flash][1])
    fits = [whole[flash], whole[plain], timed(lambda: e_means(X, k))] + [
        timed(lambda kind=kind: kind(k, random_state=0, device="cuda").fit(X).cluster_centers_)
        for kind in (KMeans, MiniBatchKMeans)
    ]
    cells = [f"{duration(seconds)} / {cost(X, centers) / bar:.4f}" for seconds, centers in fits]
    return [name, *iterations], [name, *cells, soonest(X, start, bar)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--shape", type=int, nargs=3, action="append", metavar=("ROWS", "COLUMNS", "K"))
    results = [compare(*shape) for shape in parser.parse_args().shape or SHAPES]
    print(f"On {torch.cuda.get_device_name()}, every result agrees with the CPU's.")
    lloyd = Table("One Lloyd iteration", "Input", "kmeanspp", "flash-kmeans", "PyTorch")
    for cells, _ in results:
        lloyd.add(*cells)
    names = "flash-kmeans", "PyTorch", "e-means", "KMeans", "MiniBatchKMeans", "Our Lloyd, to flash-kmeans' cost"
    fits = Table("Whole fits: time / cost relative to flash-kmeans", "Input", *names)
    for _, cells in results:
        fits.add(*cells)
