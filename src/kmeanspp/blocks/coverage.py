"""Each row's nearest among candidates that arrive in rounds."""

import os
from typing import Any

import numpy as np

from kmeanspp.arrays import dense
from kmeanspp.blocks.assignment import Assignment
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.sums import measure
from kmeanspp.blocks.view import View

_DENSE_VALUES = 1 << 22  # Sparse candidates are made dense this many values at a time.


class Candidates:
    """Rows that may become centres: a dense or CSR matrix for each round."""

    def __init__(self, first: Any) -> None:
        self.identity, self.rounds = os.urandom(16), [first]

    def __len__(self) -> int:
        return sum(rows.shape[0] for rows in self.rounds)


class Coverage:
    """A block's private memory of candidates, so that a round scores only its new ones."""

    def __init__(self, view: View, identity: bytes) -> None:
        self.identity, self._view, self._rounds_seen, self._seen = identity, view, 0, 0
        self.costs, self.owners = (view.storage.zeros(view.n_rows, kind) for kind in (np.float64, np.int32))
        self.costs[:] = np.inf

    def update(self, candidates: Candidates) -> None:
        view = self._view
        at_once = max(_DENSE_VALUES // view.storage.shape[1], 64)
        for rows in candidates.rounds[self._rounds_seen :]:
            for first in range(0, rows.shape[0], at_once):
                centers = Centers(dense(rows[first : first + at_once]), threads=view.threads)
                assignment = Assignment.suited_to(view, centers, pruned=False)
                assignment.update(centers)
                labels, costs = assignment.labels, np.empty(view.n_rows)
                del assignment
                measure(view, labels, centers.values, centers.norms, costs)
                nearer = costs < self.costs
                np.copyto(self.owners, labels + self._seen, where=nearer)
                np.minimum(self.costs, costs, out=self.costs)
                self._seen += len(centers)
        self._rounds_seen = len(candidates.rounds)
