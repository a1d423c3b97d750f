"""Time JaccardKMeans, Canopy, choose_k, save and load beside their nearest peers, on generated inputs.

python -m benchmarks.features [jaccard] [canopy] [choose-k] [saving] [--only PATTERN] [--write]
"""

import argparse
import pickle
import re
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn import cluster
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import normalized_mutual_info_score, silhouette_score
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.pipeline import make_pipeline

import kmeanspp
from benchmarks.inputs import blobs, tfidf
from benchmarks.measure import Table, duration, timed
from benchmarks.texts import topical_texts
from benchmarks.width import peak_megabytes


class Race(NamedTuple):
    """The work on both sides, and what to report of each one's result."""

    ours: Callable
    theirs: Callable
    summary: Callable = lambda result: ""


def texts(count, length):
    return topical_texts(count, length, topic_words=200)


def vague_texts(count, length):
    """Topics too faint to find in short texts, so that no search settles early."""
    return topical_texts(count, length)


def repeated_texts(count, length):
    items, topics = texts(count, length)
    drawn = np.random.default_rng(0).zipf(1.2, count) % count
    return [items[at] for at in drawn], topics[drawn]


def baskets(count, length):
    items, topics = topical_texts(count, length, n_topics=10, n_words=300, topic_words=30)
    return [item.lower().rstrip(".").split() for item in items], topics


def set_models(items, k, center="average"):
    """JaccardKMeans, and what most people run in its place: k-means on TF-IDF weights."""
    encoder = TfidfVectorizer(stop_words="english") if isinstance(items[0], str) else TfidfVectorizer(analyzer=list)
    ours = kmeanspp.JaccardKMeans(k, center=center, random_state=0)
    return ours, make_pipeline(encoder, cluster.KMeans(k, random_state=0))


def fit_sets(make, count, length, k, center):
    items, topics = make(count, length)
    runs = (partial(model.fit_predict, items) for model in set_models(items, k, center))
    return Race(*runs, lambda labels: f"{normalized_mutual_info_score(topics, labels):.2f}")


def predict_sets(make, count, length, k):
    items, _ = make(5000 + count, length)
    return Race(*(partial(model.fit(items[:5000]).predict, items[5000:]) for model in set_models(items, k)))


def sets_label(make, count, length, k):
    kind = make.__name__.replace("_", " ")
    return f"{count:,} {kind[:-1] if count == 1 else kind} of {length}, k={k:,}"


def jaccard():
    shapes = [(texts, 200, 12, 5), (texts, 5000, 12, 30), (vague_texts, 100_000, 12, 5), (texts, 100_000, 12, 30)]
    shapes += [(texts, 10_000, 12, 500), (vague_texts, 10_000, 200, 30), (repeated_texts, 200_000, 12, 30)]
    shapes += [(baskets, 10_000, 5, 10), (baskets, 300_000, 8, 10)]
    for center, chosen in ("average", shapes), ("medoid", shapes[1::2]):
        for shape in chosen:
            yield f"fit, {center}, {sets_label(*shape)}", partial(fit_sets, *shape, center)
    for shape in (texts, 1, 12, 30), *shapes[3:6], shapes[-1]:
        yield f"predict, {sets_label(*shape)}", partial(predict_sets, *shape)


def numpy_canopies(X, t1, t2):
    """The textbook loop, with one matrix-vector product for each canopy."""
    norms, waiting, members = np.einsum("ij,ij->i", X, X)[:, None], np.ones(len(X), bool), []
    while waiting.any():
        first = waiting.argmax()
        squares = euclidean_distances(X, X[first : first + 1], X_norm_squared=norms, squared=True)[:, 0]
        members.append(np.flatnonzero(squares <= t1**2))
        waiting &= squares > t2**2
        waiting[first] = False
    return members


def groups(n_rows, width, count):
    """Groups of radius about 1, most of which stand apart."""
    random = np.random.default_rng(0)
    centers = random.uniform(0, 8 * count ** (1 / width) / width**0.5 + 4 / width**0.5, (count, width))
    return centers[random.integers(count, size=n_rows)] + random.normal(0, width**-0.5, (n_rows, width))


def canopies(shape, t2):
    X = groups(*shape)
    ours = kmeanspp.Canopy(2 * t2, t2, min_size=1, random_state=0)
    return Race(lambda: ours.fit(X).cluster_centers_, partial(numpy_canopies, X, 2 * t2, t2), len)


def canopy_kmeans(shape):
    X, models = groups(*shape), (kmeanspp.CanopyKMeans(random_state=0), cluster.KMeans(shape[2], random_state=0))
    return Race(*(partial(model.fit, X) for model in models), lambda model: len(model.cluster_centers_))


def canopy():
    shapes = [(1000, 4, 5), (100_000, 2, 20), (20_000, 256, 30), (1_000_000, 16, 100)]
    for shape, t2 in *((shape, 2) for shape in shapes), ((50_000, 3, 50), 0.6):
        yield f"`Canopy`, {shape[0]:,} x {shape[1]}, t2={t2}", partial(canopies, shape, t2)
    for shape in shapes:
        yield f"`CanopyKMeans`, {shape[0]:,} x {shape[1]}, {shape[2]} groups", partial(canopy_kmeans, shape)


def choice(X):
    def loop():
        labels = (cluster.KMeans(k, random_state=0).fit_predict(X) for k in range(2, 21))
        size = min(X.shape[0], 2000)
        return 2 + np.argmax([silhouette_score(X, found, sample_size=size, random_state=0) for found in labels])

    return Race(lambda: kmeanspp.choose_k(X, random_state=0).k, loop, int)


def choose_k():
    for shape in (150, 4, 3), (5000, 10, 12), (20_000, 2, 6), (5000, 500, 8), (300_000, 8, 15):
        yield f"{shape[0]:,} x {shape[1]}, {shape[2]} groups", lambda shape=shape: choice(groups(*shape))
    yield "20,000 x 30, 50 overlapping groups", lambda: choice(blobs(20_000, 30, 50, spread=1))
    yield "5,000 texts, sparse, 10 topics", lambda: choice(tfidf(5000, 20_000, 40, n_topics=10))


def round_trip(action, fit):
    model, folder = fit(), tempfile.TemporaryDirectory()

    def path(name):
        return Path(folder.name, name)

    def dump():
        with path("theirs").open("wb") as stream:
            pickle.dump(model, stream)

    def undump():
        with path("theirs").open("rb") as stream:
            return pickle.load(stream)

    model.save(path("ours"))
    dump()
    if action == "save":
        return Race(lambda: model.save(path("ours")), dump)
    return Race(lambda: kmeanspp.load(path("ours")), undump)


def saving():
    fits = {
        "`KMeans`, 150 x 4, k=3": lambda: kmeanspp.KMeans(3).fit(groups(150, 4, 3)),
        "`KMeans`, 5,000,000 x 2, k=8": lambda: kmeanspp.KMeans(8, max_iter=1).fit(groups(5_000_000, 2, 8)),
        "`JaccardKMeans`, 50,000 texts": lambda: kmeanspp.JaccardKMeans(30, max_iter=2).fit(texts(50_000, 12)[0]),
    }
    for action in "save", "load":
        for name, fit in fits.items():
            yield f"{action} {name}", partial(round_trip, action, fit)


# Each suite's cells, its peer, and what is reported of the results.
SUITES = {
    "jaccard": (jaccard, "TF-IDF and `KMeans`", "NMI"),
    "canopy": (canopy, "Peer", "Clusters"),
    "choose-k": (choose_k, "scikit-learn", "k chosen"),
    "saving": (saving, "pickle", ""),
}


def sweep(name, options):
    cells, peer, result = SUITES[name]
    table = Table(f"features-{name}", "Work", "kmeanspp", peer, "Speed-up", "Peak MB", result)
    for label, prepare in cells():
        if re.search(options.only, label):
            *runs, summary = prepare()
            runs[0]()  # Compiles.
            peaks = " / ".join(map(peak_megabytes, runs)) if options.memory else ""
            (ours, our_result), (theirs, their_result) = (timed(run, 0.5, 20) for run in runs)
            results = f"{summary(our_result)} / {summary(their_result)}" if summary(our_result) else ""
            table.add(label, duration(ours), duration(theirs), table.speed_up(theirs, ours), peaks, results)
    table.save()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", metavar="SUITE", default=list(SUITES))
    parser.add_argument("--only", default="", help="a pattern for the rows to run")
    parser.add_argument("--no-memory", dest="memory", action="store_false", help="skip the traced first run")
    parser.add_argument("--write", action="store_true", help="replace the tables in docs/")
    options = parser.parse_args()
    Table.write = options.write
    warnings.simplefilter("ignore")
    for name in options.suites:
        sweep(name, options)


if __name__ == "__main__":
    main()
