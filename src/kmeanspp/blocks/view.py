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

    def expect_passes(self) -> None:
        """Have the storage keep its codes, unless these are few of its rows."""
        if 8 * self.n_rows >= self.storage.shape[0]:
            self.storage.screening.expect_passes()

    def sources(self, chosen: Indices) -> Indices:
        """The storage's numbers for some of the rows."""
        return self.rows.subset[chosen] if self.rows.subset.size else chosen
