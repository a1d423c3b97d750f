"""Everything that one run of the command has found."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kmeanspp.prepare.model import Labelling, Model, Tally
from kmeanspp.prepare.selection import Prepared
from kmeanspp.prepare.source import Source


@dataclass(frozen=True)
class Outcome:
    source: Source
    prepared: Prepared
    model: Model
    labelling: Labelling
    seed: int
    whole: Tally | None = None
    """The counts in all the files, where the fields above hold only a sample of them."""

    @cached_property
    def tally(self) -> Tally:
        return self.whole or self.labelling.tally(self.n_clusters)

    @cached_property
    def n_clusters(self) -> int:
        return self.model.n_clusters

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.labelling.sizes(self.n_clusters)

    @cached_property
    def labels(self) -> np.ndarray:
        """The labels of the prepared rows."""
        return np.asarray(self.labelling.labels[self.prepared.rows.usable])

    @property
    def inertia(self) -> float:
        """The estimator's cost. Canopy has none of its own, so it gets that of k-means on its labelled rows."""
        if hasattr(self.model.estimator, "inertia_"):
            return float(self.model.estimator.inertia_)
        distances = self.labelling.distances[self.prepared.rows.usable]
        weights = 1.0 if self.prepared.weights is None else self.prepared.weights
        return float(np.nansum(weights * (distances if self.prepared.metric == "cosine" else distances**2)))

    def sample(self, count: int) -> np.ndarray:
        """Up to `count` of the prepared rows that have a label and some weight, the same on every run."""
        counting = self.labels >= 0
        if self.prepared.weights is not None:
            counting &= self.prepared.weights > 0
        rows = np.flatnonzero(counting)
        return np.sort(np.random.default_rng(self.seed).choice(rows, min(count, len(rows)), replace=False))
