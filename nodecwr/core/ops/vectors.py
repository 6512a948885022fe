"""A float32 vector of any fixed width for Numba, so that a kernel can hold a node's row in registers.

These are LLVM's portable vectors, which it cuts to fit whatever CPU it compiles for. Arrays are
addressed as flat and unchecked; the callers of the kernels answer for their shapes.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from nodecwr.core.ops.dropout import HASH_ROUNDS

FLOAT, INT, BIT = ir.FloatType(), ir.IntType(32), ir.IntType(1)
Lowered = tuple[Any, Callable[..., Any]]  # a Numba signature, and the function that emits its code
# Literal, so that a width is known when compiling. Numba supplies each one's first argument.
intrinsic: Callable[[Callable[..., Lowered]], Any] = extending.intrinsic(prefer_literal=True)


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector({width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(FLOAT, vector.width))


def _constant(kind: ir.Type, values: Sequence[float]) -> ir.Constant:
    return ir.Constant(ir.VectorType(kind, len(values)), list(values))


def _pick(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, _constant(INT, lanes))


def _spread(builder: Any, scalar: Any, width: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, INT(0))
    return _pick(builder, single, [0] * width)


def _as_vectors(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> list[Any]:
    """The arguments, with each scalar spread to the result's width."""
    return [
        value
        if isinstance(kind, Vector)
        else _spread(builder, context.cast(builder, value, kind, types.float32), signature.return_type.width)
        for value, kind in zip(values, signature.args, strict=True)
    ]


def _call(builder: Any, name: str, result: ir.Type, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _address(context: Any, builder: Any, signature: Any, values: Sequence[Any], width: int) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), ir.VectorType(FLOAT, width).as_pointer())


def _first_lanes(builder: Any, count: Any, width: int) -> Any:
    return builder.icmp_signed("<", _constant(INT, range(width)), _spread(builder, builder.trunc(count, INT), width))


@intrinsic
def zeros(_: Any, width: Any) -> Lowered:
    return Vector(width.literal_value)(width), lambda *_: _constant(FLOAT, [0.0] * width.literal_value)


@intrinsic
def load(_: Any, array: Any, offset: Any, width: Any) -> Lowered:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, width.literal_value), align=4)

    return Vector(width.literal_value)(array, types.int64, width), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Lowered:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, vector.width), align=4)

    return types.void(array, types.int64, vector), emit


@intrinsic
def add_to(_: Any, array: Any, offset: Any, vector: Any) -> Lowered:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, vector.width)
        builder.store(builder.fadd(builder.load(address, align=4), values[2], flags=["contract"]), address, align=4)

    return types.void(array, types.int64, vector), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any, width: Any) -> Lowered:
    """Start fetching what a later `load` will read."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        first = builder.bitcast(_address(context, builder, signature, values, 1), FLOAT.as_pointer())
        for lane in range(0, width.literal_value, 16):
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), builder.gep(first, [INT(lane)]), INT(0), INT(2), INT(1))

    return types.void(array, types.int64, width), emit


@intrinsic
def load_part(_: Any, array: Any, offset: Any, width: Any, count: Any) -> Lowered:
    """`load` that reads at most `count` lanes and gives 0 in the rest."""
    lanes = width.literal_value

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, rest = _address(context, builder, signature, values, lanes), _constant(FLOAT, [0.0] * lanes)
        mask = _first_lanes(builder, values[3], lanes)
        return _call(builder, f"llvm.masked.load.v{lanes}f32.p0", rest.type, address, INT(4), mask, rest)

    return Vector(lanes)(array, types.int64, width, types.int64), emit


@intrinsic
def store_part(_: Any, array: Any, offset: Any, vector: Any, count: Any) -> Lowered:
    """`store` that writes at most `count` lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, vector.width)
        mask = _first_lanes(builder, values[3], vector.width)
        _call(
            builder,
            f"llvm.masked.store.v{vector.width}f32.p0",
            ir.VoidType(),
            values[2],
            address,
            INT(4),
            mask,
        )

    return types.void(array, types.int64, vector, types.int64), emit


@intrinsic
def tile(_: Any, vector: Any, width: Any) -> Lowered:
    """Repeat `vector` until it is `width` wide."""
    lanes = [lane % vector.width for lane in range(width.literal_value)]
    return Vector(len(lanes))(vector, width), lambda _, builder, __, values: _pick(builder, values[0], lanes)


@intrinsic
def fold(_: Any, vector: Any, width: Any) -> Lowered:
    """Cut `vector` into pieces of `width` lanes and add them up: the transpose of `tile`."""
    piece = width.literal_value

    def add_pieces(builder: Any, value: Any) -> Any:
        pieces = value.type.count // piece
        if pieces == 1:
            return value
        half = pieces // 2 * piece
        halves = _pick(builder, value, range(half)), _pick(builder, value, range(half, 2 * half))
        total = add_pieces(builder, builder.fadd(*halves))
        return builder.fadd(total, _pick(builder, value, range(2 * half, 2 * half + piece))) if pieces % 2 else total

    return Vector(piece)(vector, width), lambda _, builder, __, values: add_pieces(builder, values[0])


@intrinsic
def if_positive(_: Any, test: Any, then: Any, otherwise: Any) -> Lowered:
    """Lane by lane, `then` if `test` is above 0 or NaN, else `otherwise`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x, yes, no = _as_vectors(context, builder, signature, values)
        return builder.select(builder.fcmp_unordered(">", x, _constant(FLOAT, [0.0] * test.width)), yes, no)

    return test(test, then, otherwise), emit


@intrinsic
def exp(_: Any, vector: Any) -> Lowered:
    """exp(x) to float32 rounding for x <= 0, as 2^n times a Taylor series in the remainder."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        def number(value: float) -> Any:
            return _constant(FLOAT, [value] * vector.width)

        def multiply_add(a: Any, b: Any, c: Any) -> Any:
            return _call(builder, f"llvm.fmuladd.v{vector.width}f32", a.type, a, b, c)

        x = builder.select(builder.fcmp_ordered("<", values[0], number(-87)), number(-87), values[0])
        # Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits with the exponent's bias.
        rounder = number(1.5 * 2**23 + 127)
        rounded = multiply_add(x, number(1 / math.log(2)), rounder)
        remainder = multiply_add(builder.fsub(rounded, rounder), number(-math.log(2)), x)
        series = number(1 / math.factorial(6))
        for power in reversed(range(6)):
            series = multiply_add(series, remainder, number(1 / math.factorial(power)))
        shift = _constant(INT, [23] * vector.width)
        return builder.fmul(series, builder.bitcast(builder.shl(builder.bitcast(rounded, shift.type), shift), x.type))

    return vector(vector), emit


def _kept_lanes(builder: Any, first: Any, threshold: Any, width: int) -> Any:
    bits = builder.add(_spread(builder, builder.trunc(first, INT), width), _constant(INT, range(width)))
    for shift, multiplier in HASH_ROUNDS:
        bits = builder.xor(bits, builder.lshr(bits, _constant(INT, [shift] * width)))
        bits = builder.mul(bits, _constant(INT, [multiplier] * width))
    return builder.icmp_signed(">=", bits, _spread(builder, builder.trunc(threshold, INT), width))


@intrinsic
def drop(_: Any, vector: Any, first: Any, threshold: Any) -> Lowered:
    """Zero the lanes that dropout removes. `first` is the replica's key plus the position of lane 0."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        kept = _kept_lanes(builder, values[1], values[2], vector.width)
        return builder.select(kept, values[0], _constant(FLOAT, [0.0] * vector.width))

    return vector(vector, types.int64, types.int64), emit


@intrinsic
def kept_bits(_: Any, first: Any, threshold: Any, width: Any, count: Any) -> Lowered:
    """Which of the next `width` positions, or `count` if fewer, dropout keeps, as the bits of an integer."""
    lanes = width.literal_value

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        kept = builder.and_(_kept_lanes(builder, values[0], values[1], lanes), _first_lanes(builder, values[3], lanes))
        return builder.zext(builder.bitcast(kept, ir.IntType(lanes)), ir.IntType(64))

    return types.int64(types.int64, types.int64, width, types.int64), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Lowered:
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], BIT(1))


def _define_arithmetic(instruction: str, *operators: Callable[..., Any]) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Lowered:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            # Fused multiply-adds are the only liberty taken, so NaN and infinity stay visible.
            return getattr(builder, instruction)(*_as_vectors(context, builder, signature, values), flags=["contract"])

        return (left if isinstance(left, Vector) else right)(left, right), emit

    def choose(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202  (Numba compares signatures)
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: apply(left, right)
        return None

    for symbol in operators:
        overload(symbol, jit_options={"forceinline": True})(choose)


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub)
_define_arithmetic("fmul", operator.mul, operator.imul)
_define_arithmetic("fdiv", operator.truediv)
