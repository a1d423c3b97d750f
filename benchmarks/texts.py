"""Measure JaccardKMeans: agreement with labels, speed and cost beside FasterPAM, and growth with the number of texts.

    python benchmarks/texts.py agreement FILE...
    python benchmarks/texts.py speed [FILE...]
    python benchmarks/texts.py growth [--center medoid]

A FILE holds a label, a tab and a text on each line, in UTF-8, and may be gzipped. Without one, texts are generated.
"""

import argparse
import gzip
import resource
import sys
import time
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import normalized_mutual_info_score

from kmeanspp import JaccardKMeans
from kmeanspp.algorithms.tokens import words

CENTERS = ("average", "medoid")
GENERATED_CLUSTERS = 100


def read_labelled(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        labels, texts = zip(*(line.rstrip("\n").split("\t", 1) for line in lines), strict=True)
    return list(texts), labels


def zipf_texts(count, n_words=100_000):
    """Texts of 5 to 15 words, each drawn in proportion to 1 / rank. The commonest is in over half of them."""
    random, odds = np.random.default_rng(0), 1 / np.arange(1, n_words + 1)
    vocabulary, lengths = np.array([f"w{rank}" for rank in range(n_words)], object), random.integers(5, 16, count)
    drawn = vocabulary[random.choice(n_words, lengths.sum(), p=odds / odds.sum())]
    return [" ".join(drawn[stop - length : stop]) for length, stop in zip(lengths, np.cumsum(lengths), strict=True)]


def topical_texts(count, length, n_topics=30, n_words=30_000, topic_words=30_000):
    """Sentences of about `length` words, and their topics. Words follow Zipf's law, and half are the topic's own."""
    random, odds = np.random.default_rng(0), 1 / np.arange(10, n_words + 10)
    letters = random.choice(list("abcdefghijklmnopqrstuvwxyz"), (n_words, 9))
    vocabulary = np.array(["".join(word[: random.integers(3, 10)]) for word in letters], object)
    lengths, topics = random.poisson(length - 1, count) + 1, random.integers(n_topics, size=count)
    ranks = random.choice(n_words, lengths.sum(), p=odds / odds.sum())
    shifts = np.repeat(random.integers(n_words, size=n_topics)[topics], lengths)
    on_topic = random.integers(2, size=len(ranks))
    drawn = vocabulary[np.where(on_topic, ranks % topic_words + shifts, ranks) % n_words]
    return [" ".join(words).capitalize() + "." for words in np.split(drawn, np.cumsum(lengths)[:-1])], topics


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def fit(texts, n_clusters, center, seed=0):
    return JaccardKMeans(n_clusters, center=center, random_state=seed).fit(texts)


def warm_up():
    """Compile or load the kernels, which differ for texts with few and with many words in common."""
    for center in CENTERS:
        for count in 100, 10_000:
            fit(zipf_texts(count), 2, center)


def fasterpam_cost(texts, n_clusters):
    """Tokenise, build the float32 matrix of squared distances from sparse products, and run FasterPAM on all cores."""
    import kmedoids

    sets = CountVectorizer(analyzer=words, binary=True, dtype=np.float32).fit_transform(texts)
    sizes, holders = np.diff(sets.indptr).astype(np.float32), sets.T.tocsr()
    squares = np.empty((len(texts), len(texts)), np.float32)
    for start in range(0, len(texts), 32):
        rows = slice(start, start + 32)
        shared = (sets[rows] @ holders).toarray()
        squares[rows] = np.square(1 - shared / np.maximum(sizes[rows, None] + sizes - shared, 1))
    medoids = kmedoids.fasterpam(squares, n_clusters, random_state=0).medoids
    return squares[:, medoids].min(axis=1).sum(dtype=np.float64)


def agreement(options):
    print("| Texts | k | average | medoid |\n|---|---|---|---|")
    for path in options.files:
        texts, labels = read_labelled(path)
        k, means = len(set(labels)), []
        for center in CENTERS:
            scores = [normalized_mutual_info_score(labels, fit(texts, k, center, seed).labels_) for seed in range(5)]
            means.append(f"{np.mean(scores):.3f}")
        print(f"| {path.name} | {k} | {' | '.join(means)} |", flush=True)


def speed(options):
    warm_up()
    print("| Texts | n | k | FasterPAM | average | medoid | medoid's cost / FasterPAM's |\n" + "|---" * 7 + "|")
    for path in options.files or [None]:
        texts, labels = read_labelled(path) if path else (zipf_texts(20_000), range(GENERATED_CLUSTERS))
        k = len(set(labels))
        peer_time, peer_cost = timed(fasterpam_cost, texts, k)
        cells = [path.name if path else "generated", str(len(texts)), str(k), f"{peer_time:.1f} s"]
        for center in CENTERS:
            times, models = zip(*(timed(fit, texts, k, center, seed) for seed in range(3)), strict=True)
            cells.append(f"{np.median(times):.2f} s, {peer_time / np.median(times):.0f}x")
        print(f"| {' | '.join(cells)} | {np.mean([model.inertia_ for model in models]) / peer_cost:.4f} |", flush=True)


def growth(options):
    warm_up()
    small, large = (timed(fit, zipf_texts(count), GENERATED_CLUSTERS, options.center)[0] for count in (10**5, 10**6))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"100,000 texts: {small:.1f} s. 1,000,000: {large:.1f} s, {large / small:.1f} times as long.")
    print(f"Peak memory of the process, with the texts: {peak / 1e9:.2f} GB.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("agreement").add_argument("files", nargs="+", type=Path)
    commands.add_parser("speed").add_argument("files", nargs="*", type=Path)
    commands.add_parser("growth").add_argument("--center", choices=CENTERS, default="average")
    options = parser.parse_args()
    {"agreement": agreement, "speed": speed, "growth": growth}[options.command](options)


if __name__ == "__main__":
    main()
