"""Jaccard clustering by brute force, on Python sets, and the inputs to compare on."""

import numpy as np


def distance(a, b):
    return 1 - len(a & b) / len(a | b) if a | b else 1.0


def distances(rows, columns):
    return np.array([[distance(a, b) for b in columns] for a in rows])


def mean_distances(rows, members, labels, weights):
    """From each row to each cluster of the members."""
    shares = (labels[:, None] == np.arange(labels.max() + 1)) * weights[:, None]
    return distances(rows, members) @ (shares / shares.sum(axis=0))


def baskets(seed, count=80, n_tokens=30, longest=7):
    """Sets of Zipf-distributed tokens, with some duplicates and some empty."""
    random, odds = np.random.default_rng(seed), 1 / np.arange(1, n_tokens + 1)
    lengths = random.integers(0, longest + 1, count)
    return [{f"t{token:04}" for token in random.choice(n_tokens, length, p=odds / odds.sum())} for length in lengths]


def topics(seed, count, n_topics, everywhere=()):
    """Sets that draw on one topic's tokens each, and the topics."""
    random = np.random.default_rng(seed)
    truth = random.integers(n_topics, size=count)
    drawn = truth[:, None] * 100 + random.integers(25, size=(count, 6))
    return [{*row, *everywhere} for row in drawn.tolist()], truth


def uneven_weights(seed, count):
    return np.random.default_rng(seed).choice([0.25, 1, 1, 3, 20], count)
