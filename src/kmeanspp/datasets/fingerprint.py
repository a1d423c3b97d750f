"""A number that changes with any row or weight, but not with how the rows are divided among blocks."""

import numpy as np
from scipy import sparse

from kmeanspp.arrays import Array, Floats
from kmeanspp.datasets.dataset import Block, Dataset, is_block
from kmeanspp.datasets.partitioned import Partitioned

_VALUES_AT_ONCE = 1 << 17
_ODD = np.uint64(0x9E3779B97F4A7C15)


def fingerprint(data: Dataset) -> int:
    """Takes one pass."""
    if isinstance(data, Partitioned):
        return data.fold(_sum_of_hashes) % 2**64
    assert is_block(data)
    return _sum_of_hashes(data) % 2**64


def _sum_of_hashes(block: Block) -> int:
    columns = _mixed(np.arange(1, block.n_features + 1, dtype=np.uint64)) | np.uint64(1)
    total, first, at_once = 0, 0, 16
    while first < block.n_rows:
        chosen = np.arange(first, min(first + at_once, block.n_rows))
        rows = block.extract(chosen)
        if sparse.issparse(rows):
            rows = sparse.csr_array((_bits(rows.data), rows.indices, rows.indptr), rows.shape)
        hashes = _mixed((rows if sparse.issparse(rows) else _bits(rows)) @ columns) + _bits(block.weights_of(chosen))
        total += int(_mixed(_mixed(hashes) + (block.first_row + chosen).astype(np.uint64)).sum())
        first, at_once = first + len(chosen), max(_VALUES_AT_ONCE * len(chosen) // max(rows.size, len(chosen)), 1)
    return total


def _bits(values: Floats) -> Array:
    """With the high bits folded down, since multiplication would carry them off the top."""
    bits = values.view(np.uint64)
    return bits ^ bits >> np.uint64(32)


def _mixed(numbers: Array) -> Array:
    for _ in range(2):
        numbers = numbers * _ODD
        numbers ^= numbers >> np.uint64(29)
    return numbers
