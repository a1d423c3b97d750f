"""Names for the array types that the package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Labels: TypeAlias = NDArray[np.int32]

# Kernels take an empty array where Python would take None.
NO_FLOATS: Floats = np.empty(0)
NO_INDICES: Indices = np.empty(0, np.intp)
NO_LABELS: Labels = np.empty(0, np.int32)


def read_only(array: Array) -> Array:
    """A plain read-only view. Numba would compile a kernel once for writable input and again for read-only."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


def aligned_zeros(size: int, dtype: Any, zeros: Any = np.zeros) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    itemsize = np.dtype(dtype).itemsize
    padded: Array = zeros(size + 64 // itemsize, dtype)
    skip = -padded.__array_interface__["data"][0] % 64 // itemsize
    return padded[skip : skip + size]


def seed_from(random: np.random.RandomState) -> int:
    return int(random.randint(2**63, dtype=np.int64))


def generator_from(random: np.random.RandomState) -> np.random.Generator:
    """A modern generator, seeded by one draw from the kind that scikit-learn passes around."""
    return np.random.default_rng(seed_from(random))


def stacked(matrices: list[Any]) -> Any:
    """One matrix of all their rows, in CSR form if any is sparse."""
    if any(map(sparse.issparse, matrices)):
        return sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")
    return np.vstack(matrices)


def dense(matrix: Any) -> Array:
    array: Array = matrix.toarray() if sparse.issparse(matrix) else matrix
    return array


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple
