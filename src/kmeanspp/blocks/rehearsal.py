"""Compile the screens' kernels at the first fit of wide rows, though a few such rows do without them.

People try a sample first, or warm a service on one. The real fit must then not stop to compile.
"""

from functools import cache

import numpy as np

from kmeanspp.arrays import NO_FLOATS
from kmeanspp.blocks.assignment import ScreenedAssignment
from kmeanspp.blocks.centers import Centers
from kmeanspp.blocks.dense import DenseStorage
from kmeanspp.blocks.potential import ScreenedPotential
from kmeanspp.blocks.view import View


@cache
def rehearse_screens(dtype: np.dtype[np.floating]) -> None:
    X = np.eye(2, 128, dtype=dtype)
    storage, centers = DenseStorage(X, spherical=False, threads=1), Centers(X[:1])
    storage.row_time = 1e6  # As if measuring were slow, so that seeding reviews its bounds.
    view = View(storage, storage.rows, len(X), NO_FLOATS, threads=1)
    potential = ScreenedPotential(view)
    potential.screen(np.arange(2))
    potential.accept(0)
    potential.review(1)
    ScreenedAssignment(view, centers, pruned=True).update(centers)
