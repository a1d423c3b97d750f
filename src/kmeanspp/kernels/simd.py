"""Vectors as a Numba type, in target-neutral LLVM IR.

LLVM fits a vector to the host: 16 float32 lanes are one AVX-512 register, two of AVX2 or four of NEON.
Vectors take the operators + - * / >> & | < <= == !=, and a scalar on the right stands for itself in every lane.
In place of a number of lanes, a pointer stands for as many of its values as fill a cache line.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from kmeanspp.kernels.pointers import I32, address, call_llvm, intrinsic

Lanes: TypeAlias = Any


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


register_model(Vector)(_VectorModel)


def _is_float(vector: Vector) -> bool:
    return isinstance(vector.dtype, types.Float)


def _count(lanes: Any) -> int:
    return int(512 // lanes.dtype.bitwidth if isinstance(lanes, types.CPointer) else lanes.literal_value)


def emit_shuffle(builder: Any, value: Any, order: Any, other: Any = None) -> Any:
    return builder.shuffle_vector(value, other or value, ir.Constant(ir.VectorType(I32, len(order)), list(order)))


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), I32(0))
    return emit_shuffle(builder, first, [0] * vector.lanes)


def _compare(builder: Any, vector: Vector, symbol: str, a: Any, b: Any) -> Any:
    return (builder.fcmp_ordered if _is_float(vector) else builder.icmp_signed)(symbol, a, b)


def _lanewise(function: Callable[..., Any], emit: Callable[..., Any], result: Any = None) -> None:
    def typer(a: Any, b: Any) -> Vector | None:
        return Vector(result or a.dtype, a.lanes) if isinstance(a, Vector) else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, other = signature.args
        return emit(builder, vector, arguments[0], _spread(context, builder, arguments[1], other, vector))

    type_callable(function)(lambda context: typer)
    lower_builtin(function, Vector, types.Any)(lower)


def emit_arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, vector, a, b: getattr(builder, "f" * _is_float(vector) + name)(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, vector, a, b: _compare(builder, vector, symbol, a, b)


def emit_extreme(symbol: str) -> Callable[..., Any]:
    return lambda builder, vector, a, b: builder.select(_compare(builder, vector, symbol, a, b), a, b)


def minimum(a: Lanes, b: Lanes) -> Lanes:
    """The smaller value in each lane."""


def maximum(a: Lanes, b: Lanes) -> Lanes:
    """The larger value in each lane."""


for _name in "add", "sub", "mul", "and_", "or_":
    _lanewise(getattr(operator, _name), emit_arithmetic(_name))
_lanewise(operator.truediv, emit_arithmetic("div"))
_lanewise(operator.rshift, emit_arithmetic("ashr"))
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}.items():
    _lanewise(getattr(operator, _name), _comparison(_symbol), types.boolean)
_lanewise(minimum, emit_extreme("<"))
_lanewise(maximum, emit_extreme(">"))


@intrinsic
def load(_: Any, memory: Any, offset: Any, lanes: Any) -> Any:
    """Consecutive values from a flat offset of a pointer or a contiguous array."""
    vector = Vector(memory.dtype, _count(lanes))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = address(context, builder, memory, *arguments[:2])
        return builder.load(builder.bitcast(source, context.get_value_type(vector).as_pointer()), align=1)

    return vector(memory, types.intp, lanes), emit


@intrinsic
def store(_: Any, memory: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = address(context, builder, memory, *arguments[:2])
        builder.store(arguments[2], builder.bitcast(target, arguments[2].type.as_pointer()), align=1)

    return types.void(memory, types.intp, vector), emit


@intrinsic
def gather(_: Any, pointer: Any, offsets: Any) -> Any:
    """The value at each lane's offset."""
    vector = Vector(pointer.dtype, offsets.lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = ir.Constant(context.get_value_type(vector), ir.Undefined)
        for lane in map(I32, range(vector.lanes)):
            source = builder.gep(arguments[0], [builder.extract_element(arguments[1], lane)])
            result = builder.insert_element(result, builder.load(source), lane)
        return result

    return vector(pointer, offsets), emit


@intrinsic
def scatter(_: Any, pointer: Any, offsets: Any, vector: Any) -> Any:
    """Write each lane at its offset. Where offsets repeat, the first lane prevails.

    This beats a scalar loop where loads must wait for the addresses of earlier stores, as on most cloud machines.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for lane in map(I32, reversed(range(vector.lanes))):
            offset, value = (builder.extract_element(lanes, lane) for lanes in arguments[1:])
            builder.store(value, builder.gep(arguments[0], [offset]))

    return types.void(pointer, offsets, vector), emit


@intrinsic
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """One value in every lane."""
    vector = Vector(types.unliteral(value), _count(lanes))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(context, builder, arguments[0], vector.dtype, vector)

    return vector(vector.dtype, lanes), emit


@intrinsic
def lane_numbers(_: Any, lanes: Any) -> Any:
    vector = Vector(types.int32, lanes.literal_value)
    return vector(lanes), lambda context, *_: ir.Constant(context.get_value_type(vector), list(range(vector.lanes)))


@intrinsic
def with_lane(_: Any, vector: Any, lane: Any, value: Any) -> Any:
    """A vector with one lane replaced."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.insert_element(arguments[0], arguments[2], arguments[1])

    return vector(vector, types.intp, vector.dtype), emit


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the host can."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factor = _spread(context, builder, arguments[1], b, a)
        name = f"llvm.fmuladd.v{a.lanes}f{a.dtype.bitwidth}"
        return call_llvm(builder, name, factor.type, arguments[0], factor, arguments[2])

    return a(a, b, c), emit


@intrinsic
def dot_pairs(_: Any, a: Any, b: Any) -> Any:
    """Read each int32 lane as two int16, and give their dot product. On x86 this is one instruction."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * a.lanes) for bits in (16, 32))
        sides = arguments[0], _spread(context, builder, arguments[1], b, a)
        products = builder.mul(*(builder.sext(builder.bitcast(side, narrow), wide) for side in sides))
        return builder.add(*(emit_shuffle(builder, products, range(half, 2 * a.lanes, 2)) for half in (0, 1)))

    return a(a, b), emit


@intrinsic
def select(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    return yes(mask, yes, no), lambda context, builder, signature, arguments: builder.select(*arguments)


@intrinsic
def mask_bits(_: Any, mask: Any) -> Any:
    """A comparison's outcome as an integer, lane 0 in its lowest bit."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Each lane as the nearest value of a floating-point type, or a whole number's low bits as an integer type."""
    source, result = vector.dtype, Vector(dtype.dtype, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if _is_float(vector) and not _is_float(result):
            cast = builder.fptosi
        elif _is_float(vector):
            cast = builder.fpext if source.bitwidth < result.dtype.bitwidth else builder.fptrunc
        elif not _is_float(result):
            cast = builder.trunc
        else:
            cast = builder.sitofp if source.signed else builder.uitofp
        return cast(arguments[0], context.get_value_type(result))

    return result(vector, dtype), emit


@intrinsic
def reinterpret(_: Any, value: Any, dtype: Any) -> Any:
    """The bits of a scalar or a vector, as another type."""
    result = dtype.dtype
    if isinstance(value, Vector):
        result = Vector(result, value.lanes * value.dtype.bitwidth // result.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(value, dtype), emit


@intrinsic
def bits_of(_: Any, vector: Any) -> Any:
    """The bits of each lane, as an integer."""
    result = Vector(types.Integer.from_bitwidth(vector.dtype.bitwidth), vector.lanes)
    return result(vector), lambda context, builder, _, values: builder.bitcast(
        values[0], context.get_value_type(result)
    )


@intrinsic
def root(_: Any, value: Any) -> Any:
    """The square root of a float32, or of each lane."""
    name = f"llvm.sqrt.v{value.lanes}f{value.dtype.bitwidth}" if isinstance(value, Vector) else "llvm.sqrt.f32"
    return value(value), lambda context, builder, signature, values: call_llvm(builder, name, values[0].type, *values)


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    """Add neighbouring lanes, then neighbouring sums: the order that NumPy uses."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, lanes = arguments[0], vector.lanes
        while lanes > 1:
            halves = (emit_shuffle(builder, value, range(half, lanes, 2)) for half in (0, 1))
            value, lanes = emit_arithmetic("add")(builder, vector, *halves), lanes // 2
        return builder.extract_element(value, I32(0))

    return vector.dtype(vector), emit
