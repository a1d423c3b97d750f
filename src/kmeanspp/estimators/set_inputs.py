"""Check the texts, baskets or 0/1 matrix that the caller passes, and turn them into sets."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, repeat
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from kmeanspp.algorithms.tokens import Tokenizer, splitter
from kmeanspp.arrays import Array, Floats, Indices
from kmeanspp.blocks.sets import SetBlock, listed_sets, merge_equals, offsets, renumbered, take
from kmeanspp.estimators.inputs import check_weights, refuse_large
from kmeanspp.kernels.sets import Sets
from kmeanspp.monitor import QUIET, Monitor

_ITEMS_AT_ONCE = 2048
_TOKENS_AT_ONCE = 1 << 17
_CELLS_AT_ONCE = 1 << 22
_LEAST_WEIGHT = 1e-100  # Beside the heaviest set's, so that shares and their products do not vanish.
_PLAIN_COLLECTIONS = {list, tuple, set, frozenset}


@dataclass(frozen=True)
class Items:
    """How often each item has each token."""

    counts: Any  # CSR, with sorted columns and no zeros.
    vocabulary: list[Any]  # In an order that owes nothing to the items' order or to Python's hashes.

    def __len__(self) -> int:
        return int(self.counts.shape[0])

    def __getitem__(self, rows: Array) -> "Items":
        return Items(self.counts[rows], self.vocabulary)

    @cached_property
    def sets(self) -> Sets:
        return listed_sets(self.counts.indptr, self.counts.indices)

    def tokens_of(self, row: int) -> tuple[Any, ...]:
        columns = self.counts.indices[self.counts.indptr[row] : self.counts.indptr[row + 1]]
        return tuple(self.vocabulary[column] for column in columns)

    def numbered_by(self, numbers: Mapping[Any, int]) -> Array:
        """Another vocabulary's number for each token of this one, or -1."""
        return np.fromiter(map(numbers.get, self.vocabulary, repeat(-1)), np.int32, len(self.vocabulary))

    def counts_of(self, tokens: Sequence[Any]) -> Any:
        """The counts, with a column for each of these distinct tokens and no other."""
        columns = self.numbered_by(numbering(tokens))[self.counts.indices]
        known = columns >= 0
        starts = offsets(known)[self.counts.indptr]
        return sparse.csr_array((self.counts.data[known], columns[known], starts), (len(self), len(tokens)))


def numbering(tokens: Iterable[Any]) -> dict[Any, int]:
    return dict(zip(tokens, count(), strict=False))


def read_items(X: Any, estimator: Any, *, reset: bool, monitor: Monitor = QUIET) -> Items:
    """Read `X`, recording or checking the estimator's columns if it is a matrix."""
    if isinstance(X, Items):
        return X
    if not isinstance(X, str):
        refuse_large(X, estimator)
    X = _rows_of(X)
    was_matrix = None if reset else hasattr(estimator, "n_features_in_")
    is_matrix = not isinstance(X, list) or (was_matrix is not False and _lists_flags(X))
    if was_matrix not in (None, is_matrix):
        kinds = "texts or collections of tokens", "a 0/1 matrix"
        raise ValueError(f"The model was fitted on {kinds[not is_matrix]}, but X is {kinds[is_matrix]}.")
    if is_matrix:
        return _read_matrix(X, estimator, reset)
    for name in "n_features_in_", "feature_names_in_":
        vars(estimator).pop(name, None)
    return read_tokens(X, estimator.tokenizer, monitor)


def _rows_of(X: Any) -> Any:
    """A matrix of numbers as it is, and anything else as a list of items."""
    if sparse.issparse(X):
        return X
    if isinstance(X, str | bytes | Mapping | AbstractSet) or not (isinstance(X, Iterable) or hasattr(X, "__array__")):
        raise ValueError(f"X must be a list of texts or of collections of tokens, or a matrix, not {type(X).__name__}.")
    if hasattr(X, "to_list"):  # As an array, a series of equally long lists could pass for a matrix.
        return X.to_list()
    if not hasattr(X, "__array__"):
        return list(X)
    array = np.asarray(X)
    if array.ndim not in (1, 2):
        raise ValueError(f"X must have one or two dimensions, not {array.ndim}.")
    if array.ndim == 2 and (
        array.dtype.kind not in "OUST" or all(isinstance(cell, Real | np.bool_) for cell in array.flat)
    ):
        return X
    return (array[:, 0] if array.shape[1:] == (1,) else array).tolist()


def _lists_flags(rows: list[Any]) -> bool:
    """Whether these are the rows of a 0/1 matrix."""
    if not all(isinstance(row, list | tuple | np.ndarray) and len(row) == len(rows[0]) > 0 for row in rows):
        return False
    cells = chain.from_iterable(rows)
    return bool(rows) and all(isinstance(cell, Real | np.bool_) and (cell in (0, 1) or cell != cell) for cell in cells)


def _read_matrix(X: Any, estimator: Any, reset: bool) -> Items:
    X = validate_data(estimator, X, reset=reset, accept_sparse="csr", ensure_non_negative=True)
    if sparse.issparse(X):
        matrix = sparse.csr_array(X, copy=True)
        matrix.check_format(full_check=True)
        matrix = matrix.astype(bool)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    else:
        step = max(_CELLS_AT_ONCE // X.shape[1], 1)
        matrix = sparse.vstack([_flags(X[start : start + step]) for start in range(0, len(X), step)], format="csr")
    columns = np.unique(matrix.indices)
    used = matrix.data, np.searchsorted(columns, matrix.indices), matrix.indptr
    return Items(sparse.csr_array(used, (matrix.shape[0], len(columns))), columns.tolist())


def _flags(rows: Array) -> Any:
    flags = rows.astype(bool)
    if (flags != rows).any():
        raise ValueError(
            "A dense X must hold only 0 and 1. Pass X > 0 if its values are counts, "
            "or [set(row) for row in X] if they name the tokens."
        )
    return sparse.csr_array(flags)


def read_tokens(items: list[Any], tokenizer: Tokenizer = None, monitor: Monitor = QUIET) -> Items:
    """Count the tokens of texts or collections."""
    if not items:
        raise ValueError("X holds no items.")
    numbers: dict[Any, int] = defaultdict(count().__next__)
    split, lengths, tokens = splitter(tokenizer), np.empty(len(items), np.intp), []
    for start in range(0, len(items), _ITEMS_AT_ONCE):
        rows = [_tokens_of(item, split) for item in items[start : start + _ITEMS_AT_ONCE]]
        lengths[start : start + len(rows)] = list(map(len, rows))
        try:
            tokens.append(np.fromiter(map(numbers.__getitem__, chain.from_iterable(rows)), np.int32))
        except TypeError as error:
            raise ValueError(
                f"A token must be a value such as a string or a number, but X holds an {error}."
            ) from error
        monitor.advance("Reading items", start + len(rows), len(items))
    vocabulary = _in_order(numbers)
    ranks = np.full(len(numbers), -1, np.int32)
    ranks[np.fromiter(map(numbers.__getitem__, vocabulary), np.intp)] = np.arange(len(vocabulary))
    starts, listed, _ = renumbered(Sets(offsets(lengths), np.concatenate(tokens), lengths), ranks)
    matrix = sparse.csr_array((np.ones(len(listed), np.float32), listed, starts), (len(items), len(vocabulary)))
    matrix.sum_duplicates()
    return Items(matrix, vocabulary)


def _tokens_of(item: Any, split: Callable[[str], Iterable[Any]]) -> Collection[Any]:
    tokens = split(item) if isinstance(item, str) else item
    if type(tokens) in _PLAIN_COLLECTIONS:
        return tokens  # type: ignore[return-value]
    if isinstance(tokens, Mapping):
        return [token for token, amount in tokens.items() if amount]
    if isinstance(tokens, Iterable) and not isinstance(tokens, str | bytes):
        return list(tokens)
    if isinstance(item, str):
        raise ValueError(f"The tokenizer must return a collection of tokens, not {type(tokens).__name__}.")
    if _is_missing(item):
        return ()
    raise ValueError(f"An item must be a text or a collection of tokens, but X holds {item!r:.60}.")


def _is_missing(value: Any) -> bool:
    """Whether this is what fills an empty cell: nothing, a blank, NaN, or one of pandas's own markers."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _in_order(distinct: Collection[Any]) -> list[Any]:
    """The tokens that are not missing, sorted."""
    if set(map(type, distinct)) == {str}:
        tokens, key = list(filter(str.strip, distinct)), None
    else:
        plain = (token.item() if isinstance(token, np.str_ | np.number) else token for token in distinct)
        tokens, key = [token for token in plain if not _is_missing(token)], _token_order
    # Ctrl-C goes unnoticed during a sort, so the long one only merges short ones.
    pieces = (sorted(tokens[at : at + _TOKENS_AT_ONCE], key=key) for at in range(0, len(tokens), _TOKENS_AT_ONCE))
    return sorted(chain.from_iterable(pieces), key=key)


def _token_order(token: Any) -> tuple[int, Any]:
    if isinstance(token, Real | str):
        return isinstance(token, str), token
    if isinstance(token, tuple | frozenset):
        parts = [_token_order(part) for part in token]
        return 2, parts if isinstance(token, tuple) else sorted(parts)
    return 3, repr(token)


@dataclass(frozen=True)
class SetTraining:
    """The distinct sets among the items that can shape a cluster: those with a token and some weight."""

    block: SetBlock
    weights: Floats  # By item, as the caller gave them.
    positions: Indices  # By item: its set in the block, or -1.
    first_items: Indices  # By set in the block.

    @classmethod
    def of(cls, items: Items, sample_weight: Any, threads: int) -> "SetTraining":
        weights = item_weights(items, sample_weight)
        usable = np.flatnonzero((weights > 0) & (items.sets.sizes > 0))
        if not usable.size:
            raise ValueError(
                "No item of X with any weight has a token. If the texts hold only stop words or punctuation, "
                "try tokenizer='whitespace'."
            )
        sets = items.sets if len(usable) == len(weights) else take(items.sets, usable)
        firsts, merged = merge_equals(sets)
        totals, positions = np.bincount(merged, weights[usable]), np.full(len(weights), -1, np.intp)
        positions[usable] = merged
        sets = sets if len(firsts) == len(usable) else take(sets, firsts)
        block = SetBlock(sets, len(items.vocabulary), np.maximum(totals / totals.max(), _LEAST_WEIGHT), threads)
        return cls(block, weights, positions, usable[firsts])


def item_weights(items: Items, sample_weight: Any) -> Floats:
    weights = check_weights(sample_weight, len(items))
    if weights is None:
        return np.ones(len(items))
    with np.errstate(over="ignore"):
        if math.isinf(weights.sum()):
            raise ValueError("The sum of sample_weight overflows. Scale it down.")
    return weights


def check_seed_items(init: Any, n_clusters: int, n_items: int) -> Indices:
    """The indices of the items that the caller gave to start from."""
    indices = np.asarray(init)
    if indices.shape != (n_clusters,) or indices.dtype.kind not in "iu":
        raise ValueError(
            f"init must be 'k-means++', 'random' or the indices of n_clusters={n_clusters} items, "
            f"but it has shape {indices.shape} and type {indices.dtype}."
        )
    if (outside := indices[(indices < 0) | (indices >= n_items)]).size:
        raise ValueError(f"init holds the index {outside[0]}, but X has items 0 to {n_items - 1}.")
    return indices.astype(np.intp)
