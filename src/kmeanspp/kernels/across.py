"""Work across eight rows of eight lanes at once, which leaves a row's result in each lane."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import types

from kmeanspp.kernels.pointers import I32, intrinsic
from kmeanspp.kernels.simd import Vector, emit_arithmetic, emit_extreme, emit_shuffle


def _across_rows(builder: Any, rows: list[list[Any]], merge: Callable[..., list[Any]]) -> list[Any]:
    """Reduce the lanes of eight rows, each a list of eight-lane vectors, to one such list with a row to a lane.

    Each round merges two rows' vectors into one, so that a row costs far less than reducing it alone would.
    """
    alternate = (0, 2, 8, 10, 4, 6, 12, 14), (1, 3, 9, 11, 5, 7, 13, 15)
    halves = (0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15)
    for orders in alternate, alternate, halves:
        rows = [
            merge(*([emit_shuffle(builder, a, order, b) for order in orders] for a, b in zip(one, other, strict=True)))
            for one, other in zip(rows[::2], rows[1::2], strict=True)
        ]
    return rows[0]


def _load_rows(context: Any, builder: Any, vector: Vector, pointer: Any, size: int) -> list[list[Any]]:
    memory = builder.bitcast(pointer, context.get_value_type(vector).as_pointer())
    return [
        [builder.load(builder.gep(memory, [I32(size * row + i)]), align=4) for i in range(size)] for row in range(8)
    ]


@intrinsic
def lowest_two(_: Any, pairs: Any) -> Any:
    """The lowest and next lowest of eight rows. A row is eight values, then eight that are lane for lane no lower."""
    vector = Vector(pairs.dtype, 8)
    result = types.UniTuple(vector, 2)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        low, high = (partial(emit_extreme(symbol), builder, vector) for symbol in "<>")
        rows = _load_rows(context, builder, vector, arguments[0], 2)
        merged = _across_rows(builder, rows, lambda lows, highs: [low(*lows), low(high(*lows), low(*highs))])
        return context.make_tuple(builder, result, merged)

    return result(pairs), emit


@intrinsic
def row_sums(_: Any, pointer: Any) -> Any:
    """The sums of eight rows of eight values."""
    vector = Vector(pointer.dtype, 8)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = _load_rows(context, builder, vector, arguments[0], 1)
        return _across_rows(builder, rows, lambda parts: [emit_arithmetic("add")(builder, vector, *parts)])[0]

    return vector(pointer), emit


@intrinsic
def transpose(_: Any, square: Any, out: Any, stride: Any) -> Any:
    """Write the columns of eight rows of eight values, `stride` apart."""
    vector = Vector(square.dtype, 8)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows = _load_rows(context, builder, vector, arguments[0], 1)
        columns = _across_rows(
            builder, rows, lambda *pairs: [part for pair in zip(*pairs, strict=True) for part in pair]
        )
        for number, column in enumerate(columns):
            target = builder.gep(arguments[1], [builder.mul(arguments[2], arguments[2].type(number))])
            builder.store(column, builder.bitcast(target, column.type.as_pointer()), align=1)

    return types.void(square, out, types.intp), emit
