"""Operations on vectors of any fixed width, so that a kernel can hold a node's row in registers.

These are LLVM's portable vectors, which it cuts to fit whatever CPU it compiles for. Arrays are
addressed as flat and unchecked; the callers of the kernels answer for their shapes.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from nodecwr.core.ops.dropout import HASH_ROUNDS
from nodecwr.core.ops.vector_type import (
    BIT,
    FLOAT,
    INT,
    Lowered,
    Vector,
    address,
    as_vectors,
    call,
    constant,
    first_lanes,
    intrinsic,
    on_pieces,
    pick,
    power_of_two,
    spread,
)


@intrinsic
def zeros(_: Any, width: Any) -> Lowered:
    return Vector(width.literal_value)(width), lambda *_: constant(FLOAT, [0.0] * width.literal_value)


@intrinsic
def load(_: Any, array: Any, offset: Any, width: Any) -> Lowered:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address(context, builder, signature, values, width.literal_value), align=4)

    return Vector(width.literal_value)(array, types.int64, width), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Lowered:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], address(context, builder, signature, values, vector.width), align=4)

    return types.void(array, types.int64, vector), emit


@intrinsic
def add_to(_: Any, array: Any, offset: Any, vector: Any) -> Lowered:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = address(context, builder, signature, values, vector.width)
        builder.store(builder.fadd(builder.load(pointer, align=4), values[2], flags=["contract"]), pointer, align=4)

    return types.void(array, types.int64, vector), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any, width: Any) -> Lowered:
    """Start fetching what a later `load` will read."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        first = builder.bitcast(address(context, builder, signature, values, 1), FLOAT.as_pointer())
        for lane in range(0, width.literal_value, 16):
            call(builder, "llvm.prefetch.p0", ir.VoidType(), builder.gep(first, [INT(lane)]), INT(0), INT(2), INT(1))

    return types.void(array, types.int64, width), emit


def _masked(context: Any, builder: Any, signature: Any, values: Any, width: int) -> tuple[int, Any, Any]:
    """The lanes, address and mask of a partial access. LLVM masks well only at powers of two.

    It is the last resort: without AVX-512, AMD's take ten times as long as a plain one.
    """
    lanes = power_of_two(width)
    mask = pick(builder, first_lanes(builder, values[3], width), range(lanes))
    return lanes, address(context, builder, signature, values, lanes), mask


@intrinsic
def load_part(_: Any, array: Any, offset: Any, width: Any, count: Any) -> Lowered:
    """`load` of which only `count` lanes are wanted. The rest hold anything, and nothing past the array is read."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes, pointer, mask = _masked(context, builder, signature, values, width.literal_value)
        rest, wide = constant(FLOAT, [0.0] * lanes), values[3].type(lanes)
        left = builder.sub(context.make_array(signature.args[0])(context, builder, values[0]).nitems, values[1])
        room = builder.or_(builder.icmp_signed(">=", values[3], wide), builder.icmp_signed(">=", left, wide))
        read = cgutils.alloca_once(builder, rest.type)
        with builder.if_else(room, likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(pointer, align=4), read)
            with part:
                masked = call(builder, f"llvm.masked.load.v{lanes}f32.p0", rest.type, pointer, INT(4), mask, rest)
                builder.store(masked, read)
        return pick(builder, builder.load(read), range(width.literal_value))

    return Vector(width.literal_value)(array, types.int64, width, types.int64), emit


@intrinsic
def store_part(_: Any, array: Any, offset: Any, vector: Any, count: Any) -> Lowered:
    """`store` that writes at most `count` lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        with builder.if_else(builder.icmp_signed(">=", values[3], values[3].type(vector.width))) as (whole, part):
            with whole:
                builder.store(values[2], address(context, builder, signature, values, vector.width), align=4)
            with part:
                lanes, pointer, mask = _masked(context, builder, signature, values, vector.width)
                padded = pick(builder, values[2], range(lanes))
                call(builder, f"llvm.masked.store.v{lanes}f32.p0", ir.VoidType(), padded, pointer, INT(4), mask)

    return types.void(array, types.int64, vector, types.int64), emit


@intrinsic
def tile(_: Any, vector: Any, width: Any) -> Lowered:
    """Repeat `vector` until it is `width` wide."""
    lanes = [lane % vector.width for lane in range(width.literal_value)]
    return Vector(len(lanes))(vector, width), lambda _, builder, __, values: pick(builder, values[0], lanes)


@intrinsic
def fold(_: Any, vector: Any, width: Any) -> Lowered:
    """Cut `vector` into pieces of `width` lanes and add them up: the transpose of `tile`."""
    piece = width.literal_value

    def add_pieces(builder: Any, value: Any) -> Any:
        pieces = value.type.count // piece
        if pieces == 1:
            return value
        half = pieces // 2 * piece
        halves = pick(builder, value, range(half)), pick(builder, value, range(half, 2 * half))
        total = add_pieces(builder, builder.fadd(*halves))
        return builder.fadd(total, pick(builder, value, range(2 * half, 2 * half + piece))) if pieces % 2 else total

    return Vector(piece)(vector, width), lambda _, builder, __, values: add_pieces(builder, values[0])


@intrinsic
def if_positive(_: Any, test: Any, then: Any, otherwise: Any) -> Lowered:
    """Lane by lane, `then` if `test` is above 0 or NaN, else `otherwise`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x, yes, no = as_vectors(context, builder, signature, values)
        return builder.select(builder.fcmp_unordered(">", x, constant(FLOAT, [0.0] * test.width)), yes, no)

    return test(test, then, otherwise), emit


@intrinsic
def exp(_: Any, vector: Any) -> Lowered:
    """exp(x) to float32 rounding for x <= 0, as 2^n times a Taylor series in the remainder."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        def number(value: float) -> Any:
            return constant(FLOAT, [value] * vector.width)

        def multiply_add(a: Any, b: Any, c: Any) -> Any:
            return call(builder, f"llvm.fmuladd.v{vector.width}f32", a.type, a, b, c)

        x = builder.select(builder.fcmp_ordered("<", values[0], number(-87)), number(-87), values[0])
        # Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits with the exponent's bias.
        rounder = number(1.5 * 2**23 + 127)
        rounded = multiply_add(x, number(1 / math.log(2)), rounder)
        remainder = multiply_add(builder.fsub(rounded, rounder), number(-math.log(2)), x)
        series = number(1 / math.factorial(6))
        for power in reversed(range(6)):
            series = multiply_add(series, remainder, number(1 / math.factorial(power)))
        shift = constant(INT, [23] * vector.width)
        return builder.fmul(series, builder.bitcast(builder.shl(builder.bitcast(rounded, shift.type), shift), x.type))

    return vector(vector), emit


def _kept_lanes(builder: Any, first: Any, threshold: Any, width: int) -> Any:
    bits = builder.add(spread(builder, builder.trunc(first, INT), width), constant(INT, range(width)))
    for shift, multiplier in HASH_ROUNDS:
        bits = builder.xor(bits, builder.lshr(bits, constant(INT, [shift] * width)))
        bits = builder.mul(bits, constant(INT, [multiplier] * width))
    return builder.icmp_signed(">=", bits, spread(builder, builder.trunc(threshold, INT), width))


@intrinsic
def drop(_: Any, vector: Any, first: Any, threshold: Any) -> Lowered:
    """Zero the lanes that dropout removes. `first` is the replica's key plus the position of lane 0."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        kept = _kept_lanes(builder, values[1], values[2], vector.width)
        return builder.select(kept, values[0], constant(FLOAT, [0.0] * vector.width))

    return vector(vector, types.int64, types.int64), emit


@intrinsic
def kept_bits(_: Any, first: Any, threshold: Any, width: Any, count: Any) -> Lowered:
    """Which of the next `width` positions, or `count` if fewer, dropout keeps, as the bits of an integer."""
    lanes = width.literal_value

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        kept = builder.and_(_kept_lanes(builder, values[0], values[1], lanes), first_lanes(builder, values[3], lanes))
        return builder.zext(builder.bitcast(kept, ir.IntType(lanes)), ir.IntType(64))

    return types.int64(types.int64, types.int64, width, types.int64), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Lowered:
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], BIT(1))


def _define_arithmetic(instruction: str, *operators: Callable[..., Any]) -> None:
    """Lowered directly: an `overload` would be compiled apart for each width."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Fused multiply-adds are the only liberty taken, so NaN and infinity stay visible.
        return getattr(builder, instruction)(*as_vectors(context, builder, signature, values), flags=["contract"])

    def result(left: Any, right: Any) -> Vector | None:
        return next((side for side in (left, right) if isinstance(side, Vector)), None)

    for symbol in operators:
        type_callable(symbol)(lambda _: result)
        for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(symbol, *kinds)(on_pieces(emit))


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub)
_define_arithmetic("fmul", operator.mul, operator.imul)
_define_arithmetic("fdiv", operator.truediv)
