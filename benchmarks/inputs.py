"""Benchmark inputs: generated, or built from data that packages ship."""

import gzip
import os
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.feature_extraction.text import TfidfTransformer

# Where Debian's dataset-fashion-mnist puts the images.
FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist")) / "train-images-idx3-ubyte.gz"


def pixels():
    """The colours of scikit-learn's two photographs."""
    return np.reshape(load_sample_images().images, (-1, 3))


def patches(count, shape):
    """Grey patches of the same photographs, with brightness and contrast evened out."""
    greys = np.mean(load_sample_images().images, axis=3)
    rows = np.vstack([extract_patches_2d(grey, shape, max_patches=count // 2, random_state=0) for grey in greys])
    rows = rows.reshape(count, -1)
    rows -= rows.mean(axis=1)[:, None]
    rows /= np.hypot(rows.std(axis=1), 10**0.5)[:, None]
    return rows[np.random.default_rng(0).permutation(count)]


def fashion():
    return np.frombuffer(gzip.decompress(FASHION.read_bytes())[16:], np.uint8).reshape(-1, 28 * 28)


def blobs(n_rows, n_columns, n_blobs, spread=0.35, seed=0):
    """Overlapping Gaussian groups of uneven size, mostly within a dozen directions, as real tables tend to be."""
    random = np.random.default_rng(seed)
    rank = min(n_columns, 12)
    groups = random.choice(n_blobs, n_rows, p=random.dirichlet(np.full(n_blobs, 3.0)))
    latent = random.normal(size=(n_blobs, rank))[groups] + spread * random.normal(size=(n_rows, rank))
    rows = np.einsum("ij,jk", latent.astype("f4"), random.normal(size=(rank, n_columns)).astype("f4"))
    return rows + 0.1 * random.standard_normal(rows.shape, dtype="f4")


def tfidf(n_texts, n_words, length, n_topics=200, seed=0):
    """TF-IDF of texts whose words follow Zipf's law, half of them in an order particular to the text's topic."""
    random = np.random.default_rng(seed)
    odds = 1 / np.arange(10, n_words + 10)
    texts = np.repeat(np.arange(n_texts), random.poisson(length - 1, n_texts) + 1)
    words = random.choice(n_words, len(texts), p=odds / odds.sum())
    shifts = random.integers(n_words, size=n_topics)[random.integers(n_topics, size=n_texts)]
    words = np.where(random.random(len(texts)) < 0.5, words, (words + shifts[texts]) % n_words)
    counts = sparse.csr_matrix((np.ones(len(texts)), (texts, words)))
    return TfidfTransformer().fit_transform(counts[:, np.unique(words)])


_MAKERS = {
    "pixels": pixels,
    "patches16": lambda: patches(400_000, (4, 4)),
    "noise": lambda: np.random.default_rng(0).standard_normal((200_000, 64)),
    "patches128": lambda: patches(100_000, (8, 16)),
    "fashion": fashion,
}
LARGE = [("pixels", 64), ("patches16", 100), ("noise", 100), ("patches128", 1024), ("fashion", 10), ("fashion", 256)]


@cache
def named(name):
    return _MAKERS[name]().astype(np.float32)


def large(cases=LARGE):
    """Each case's label, rows and k. Fashion-MNIST is skipped, with a note, if it is not installed."""
    for name, k in cases:
        if name == "fashion" and not FASHION.exists():
            print(f"Skipping fashion: no {FASHION}. Install dataset-fashion-mnist, or set FASHION_MNIST.")
            continue
        X = named(name)
        yield describe(name, X), X, k


def from_files(paths):
    """Each file's name, rows and labels: .npy, or .npz holding X and perhaps y."""
    for path in map(Path, paths):
        content = np.load(path)
        arrays = {"X": content} if isinstance(content, np.ndarray) else content
        yield path.stem, arrays["X"], arrays.get("y")


def describe(name, X):
    return f"{name}, {X.shape[0]:,} x {X.shape[1]:,}"


def distinct_rows(X, k, seed=0):
    """A common start for every library."""
    random = np.random.default_rng(seed)
    return random.permutation(np.unique(X[random.choice(len(X), min(8 * k, len(X)), replace=False)], axis=0))[:k]
