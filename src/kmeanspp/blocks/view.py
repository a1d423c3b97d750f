"""The rows of a block, as its parts see them."""

from typing import NamedTuple

from kmeanspp.arrays import Floats, Indices
from kmeanspp.blocks.storage import Storage
from kmeanspp.kernels.rows import Rows


class View(NamedTuple):
    storage: Storage
    rows: Rows  # The storage's rows, with the block's subset.
    n_rows: int
    weights: Floats  # Positive, or empty for all ones.
    threads: int

    def is_tiny(self, n_centers: int) -> bool:
        """Whether measuring every distance takes less time than setting up a screen. It spares much compiling too."""
        return self.storage.shape[1] < 8 and self.n_rows * n_centers <= 3200

    def sources(self, chosen: Indices) -> Indices:
        """The storage's numbers for some of the rows."""
        return self.rows.subset[chosen] if self.rows.subset.size else chosen
