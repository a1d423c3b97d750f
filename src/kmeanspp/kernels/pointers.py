"""Raw pointers and bit tricks for kernels. A pointer's index has no negative-index check to slow a loop."""

from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as numba_intrinsic

from kmeanspp.kernels.compiler import inline

Pointer: TypeAlias = Any
I32 = ir.IntType(32)
WORD = 64  # Rows that are tested together, a bit each.
widen = cast("Callable[[Any], int]", np.int64)  # Numba's int() would keep an int32 narrow.


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation by a function from argument types to a signature and the code that emits it."""
    operation: Callable[..., Any] = numba_intrinsic(prefer_literal=True)(typer)
    return operation


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def address(context: Any, builder: Any, kind: Any, memory: Any, offset: Any) -> Any:
    """Emit the address of an element of a pointer or a contiguous array."""
    if isinstance(kind, types.Array):
        memory = context.make_array(kind)(context, builder, memory).data
    return builder.gep(memory, [offset])


@intrinsic
def at(_: Any, memory: Any, offset: Any) -> Any:
    """A pointer to the element at a flat offset."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return address(context, builder, memory, *arguments)

    return types.CPointer(memory.dtype)(memory, types.intp), emit


@intrinsic
def retyped(_: Any, pointer: Any, dtype: Any) -> Any:
    """The same address, read as another type."""
    result = types.CPointer(dtype.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(pointer, dtype), emit


@intrinsic
def stack(_: Any, size: Any, dtype: Any) -> Any:
    """Uninitialised scratch of a constant size that lasts until the calling function returns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        memory = cgutils.alloca_once(builder, context.get_data_type(dtype.dtype), size=size.literal_value)
        memory.align = 64
        return memory

    return types.CPointer(dtype.dtype)(size, dtype), emit


@intrinsic
def line_length(_: Any, memory: Any) -> Any:
    """How many values of a pointer or an array fill a cache line, as a constant."""
    return types.intp(memory), lambda context, *_: context.get_constant(types.intp, 512 // memory.dtype.bitwidth)


@intrinsic
def opaque(_: Any, number: Any) -> Any:
    """The same number, hidden from LLVM, which then neither unrolls a loop that counts with it nor moves loads past it.

    Either can make a loop need more vector registers than there are.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        return builder.asm(ir.FunctionType(kind, [kind]), "", "=r,0", arguments, side_effect=True)

    return types.intp(types.intp), emit


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        byte = builder.bitcast(arguments[0], cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), byte, I32(0), I32(3), I32(1))

    return types.void(pointer), emit


@inline
def prefetch_run(pointer: Pointer, size: int) -> None:
    """Start loading `size` bytes, or the first 256. This is unrolled, since it sits beside the tightest loops."""
    start = retyped(pointer, np.uint8)
    prefetch(start)
    for offset in range(64, 256, 64):
        if offset < size:
            prefetch(at(start, offset))
    prefetch(at(start, min(size, 256) - 1))  # A run seldom starts on a cache line.


@intrinsic
def trailing_zeros(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@inline
def append_bits(listed: Pointer, count: int, bits: int, base: int) -> int:
    """Append `base` plus the position of each set bit, and return the new count."""
    while bits:
        listed[count] = base + trailing_zeros(bits)
        count += 1
        bits &= bits - 1
    return count
