"""Operations on vectors of any fixed width, with which a kernel holds a node's row in registers.

A kernel calls each without its first parameter, as in `load(array, offset, width)`. A `width` must be a constant.
Vectors also take +, −, × and ÷, with each other or with scalars. They are LLVM's portable vectors, which it cuts to fit
whatever CPU it compiles for.

Arrays are float32 and contiguous, offsets are into the flat array, and nothing checks bounds. `ops/__init__.py` checks
the shapes instead.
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
    broadcast,
    broadcast_scalars,
    call_llvm,
    constant,
    first_lanes_mask,
    intrinsic,
    next_power_of_two,
    on_whole_vectors,
    take_lanes,
    vector_pointer,
)

ALIGNMENT = 4  # bytes: a row may start at any float
CACHE_LINE_FLOATS = 16
# Fusing a multiplication with an addition is the only liberty that LLVM may take, so NaN and infinity stay visible.
FAST_MATH_FLAGS = ["contract"]

LOWEST_EXPONENT = -87  # exp(-87) is just above the smallest normal float32
TAYLOR_DEGREE = 6  # the lowest degree whose error is near float32's rounding, for a remainder within ±ln(2) / 2
MANTISSA_BITS = 23
EXPONENT_BIAS = 127


@intrinsic
def zeros(typing_context: Any, width: Any) -> Lowered:
    """Return a vector of zeros."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _filled(0.0, width.literal_value)

    return Vector(width.literal_value)(width), codegen


@intrinsic
def load(typing_context: Any, array: Any, offset: Any, width: Any) -> Lowered:
    """Return array[offset : offset + width]."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(vector_pointer(context, builder, signature, args, width.literal_value), align=ALIGNMENT)

    return Vector(width.literal_value)(array, types.int64, width), codegen


@intrinsic
def store(typing_context: Any, array: Any, offset: Any, vector: Any) -> Lowered:
    """Set array[offset : offset + width] = vector."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], vector_pointer(context, builder, signature, args, vector.width), align=ALIGNMENT)

    return types.void(array, types.int64, vector), codegen


@intrinsic
def add_to(typing_context: Any, array: Any, offset: Any, vector: Any) -> Lowered:
    """Set array[offset : offset + width] += vector."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = vector_pointer(context, builder, signature, args, vector.width)
        total = builder.fadd(builder.load(pointer, align=ALIGNMENT), args[2], flags=FAST_MATH_FLAGS)
        builder.store(total, pointer, align=ALIGNMENT)

    return types.void(array, types.int64, vector), codegen


@intrinsic
def prefetch(typing_context: Any, array: Any, offset: Any, width: Any) -> Lowered:
    """Start to fetch what a later `load` will read. An offset past the array's end does no harm."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = builder.bitcast(vector_pointer(context, builder, signature, args, 1), FLOAT.as_pointer())
        for_reading = INT(0)
        locality = INT(2)  # from 0 to 3; on x86 this one fetches into the second-level cache
        is_data = INT(1)
        for lane in range(0, width.literal_value, CACHE_LINE_FLOATS):
            pointer = builder.gep(start, [INT(lane)])
            call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, locality, is_data)

    return types.void(array, types.int64, width), codegen


@intrinsic
def load_part(typing_context: Any, array: Any, offset: Any, width: Any, count: Any) -> Lowered:
    """Return a vector whose first `count` lanes are those of `load`. The others may hold anything.

    It never reads past the end of the array. It masks the load only there, because without AVX-512 a masked access
    takes ten times as long as a plain one on AMD's processors.
    """
    padded_width = next_power_of_two(width.literal_value)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array_value, offset_value, _, count_value = args
        pointer, mask = _pointer_and_mask(context, builder, signature, args, width.literal_value)
        array_size = context.make_array(signature.args[0])(context, builder, array_value).nitems
        floats_left = builder.sub(array_size, offset_value)
        floats_needed = count_value.type(padded_width)
        wants_all_lanes = builder.icmp_signed(">=", count_value, floats_needed)
        array_has_all_lanes = builder.icmp_signed(">=", floats_left, floats_needed)

        padding = _filled(0.0, padded_width)
        loaded = cgutils.alloca_once(builder, padding.type)
        with builder.if_else(builder.or_(wants_all_lanes, array_has_all_lanes), likely=True) as (plain, masked):
            with plain:
                builder.store(builder.load(pointer, align=ALIGNMENT), loaded)
            with masked:
                name = f"llvm.masked.load.v{padded_width}f32.p0"
                builder.store(call_llvm(builder, name, padding.type, pointer, INT(ALIGNMENT), mask, padding), loaded)
        return take_lanes(builder, builder.load(loaded), range(width.literal_value))

    return Vector(width.literal_value)(array, types.int64, width, types.int64), codegen


@intrinsic
def store_part(typing_context: Any, array: Any, offset: Any, vector: Any, count: Any) -> Lowered:
    """Store at most the first `count` lanes of `vector`."""
    padded_width = next_power_of_two(vector.width)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _, _, vector_value, count_value = args
        wants_all_lanes = builder.icmp_signed(">=", count_value, count_value.type(vector.width))
        with builder.if_else(wants_all_lanes) as (plain, masked):
            with plain:
                pointer = vector_pointer(context, builder, signature, args, vector.width)
                builder.store(vector_value, pointer, align=ALIGNMENT)
            with masked:
                pointer, mask = _pointer_and_mask(context, builder, signature, args, vector.width)
                padded = take_lanes(builder, vector_value, range(padded_width))
                name = f"llvm.masked.store.v{padded_width}f32.p0"
                call_llvm(builder, name, ir.VoidType(), padded, pointer, INT(ALIGNMENT), mask)

    return types.void(array, types.int64, vector, types.int64), codegen


def _pointer_and_mask(context: Any, builder: Any, signature: Any, args: Any, width: int) -> tuple[Any, Any]:
    """Prepare the access of `load_part` or `store_part`, padded to a power of two, since LLVM masks only those well."""
    padded_width = next_power_of_two(width)
    mask = take_lanes(builder, first_lanes_mask(builder, args[3], width), range(padded_width))
    return vector_pointer(context, builder, signature, args, padded_width), mask


@intrinsic
def tile(typing_context: Any, vector: Any, width: Any) -> Lowered:
    """Repeat `vector` until it is `width` wide, as `np.tile` does."""
    lanes = [lane % vector.width for lane in range(width.literal_value)]

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return take_lanes(builder, args[0], lanes)

    return Vector(width.literal_value)(vector, width), codegen


@intrinsic
def fold(typing_context: Any, vector: Any, width: Any) -> Lowered:
    """Return vector.reshape(-1, width).sum(0), which is the transpose of `tile`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _sum_groups(builder, args[0], width.literal_value)

    return Vector(width.literal_value)(vector, width), codegen


def _sum_groups(builder: Any, vector: Any, group_width: int) -> Any:
    """Add up a vector's groups of lanes, by adding its two halves again and again."""
    num_groups = vector.type.count // group_width
    if num_groups == 1:
        return vector
    half = num_groups // 2 * group_width
    first_half = take_lanes(builder, vector, range(half))
    second_half = take_lanes(builder, vector, range(half, 2 * half))
    total = _sum_groups(builder, builder.fadd(first_half, second_half), group_width)
    if num_groups % 2:
        last_group = take_lanes(builder, vector, range(2 * half, 2 * half + group_width))
        total = builder.fadd(total, last_group)
    return total


@intrinsic
def if_positive(typing_context: Any, test: Any, then: Any, otherwise: Any) -> Lowered:
    """Return `then` in the lanes where `test` is above 0 or is NaN, and `otherwise` in the rest."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        test_value, then_value, otherwise_value = broadcast_scalars(context, builder, signature, args)
        is_positive = builder.fcmp_unordered(">", test_value, _filled(0.0, test.width))
        return builder.select(is_positive, then_value, otherwise_value)

    return test(test, then, otherwise), codegen


@intrinsic
def exp(typing_context: Any, vector: Any) -> Lowered:
    """Return exp(x) for x ≤ 0, to float32's rounding.

    It is 2^n × exp(r), where n = round(x / ln 2), and a Taylor series gives exp(r) for the remainder r = x − n ln 2.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def filled(value: float) -> Any:
            return _filled(value, vector.width)

        def multiply_add(a: Any, b: Any, c: Any) -> Any:
            return call_llvm(builder, f"llvm.fmuladd.v{vector.width}f32", a.type, a, b, c)

        lowest = filled(LOWEST_EXPONENT)
        x = builder.select(builder.fcmp_ordered("<", args[0], lowest), lowest, args[0])

        # Floats near 1.5 × 2^23 are whole numbers. So this sum rounds, and has n plus the bias in its lowest bits.
        rounder = filled(1.5 * 2**MANTISSA_BITS + EXPONENT_BIAS)
        rounded = multiply_add(x, filled(1 / math.log(2)), rounder)
        n = builder.fsub(rounded, rounder)
        remainder = multiply_add(n, filled(-math.log(2)), x)

        series = filled(1 / math.factorial(TAYLOR_DEGREE))
        for power in reversed(range(TAYLOR_DEGREE)):
            series = multiply_add(series, remainder, filled(1 / math.factorial(power)))

        # Shifting those lowest bits into the exponent's place makes the float 2^n.
        shift = constant(INT, [MANTISSA_BITS] * vector.width)
        two_to_the_n = builder.bitcast(builder.shl(builder.bitcast(rounded, shift.type), shift), x.type)
        return builder.fmul(series, two_to_the_n)

    return vector(vector), codegen


@intrinsic
def drop(typing_context: Any, vector: Any, hash_input: Any, threshold: Any) -> Lowered:
    """Zero the lanes that dropout removes. `hash_input` is the replica's key plus the position of lane 0."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_kept = _kept_lanes(builder, args[1], args[2], vector.width)
        return builder.select(is_kept, args[0], _filled(0.0, vector.width))

    return vector(vector, types.int64, types.int64), codegen


@intrinsic
def kept_bits(typing_context: Any, hash_input: Any, threshold: Any, width: Any, count: Any) -> Lowered:
    """Return an integer whose bit i says whether `drop` would keep lane i. Bits from `count` or `width` on are 0."""
    num_lanes = width.literal_value

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_kept = _kept_lanes(builder, args[0], args[1], num_lanes)
        is_kept = builder.and_(is_kept, first_lanes_mask(builder, args[3], num_lanes))
        return builder.zext(builder.bitcast(is_kept, ir.IntType(num_lanes)), ir.IntType(64))

    return types.int64(types.int64, types.int64, width, types.int64), codegen


def _kept_lanes(builder: Any, hash_input: Any, threshold: Any, width: int) -> Any:
    """Compute the hash of `Dropout.mask` for `width` consecutive positions, and return a bit for each."""
    bits = builder.add(broadcast(builder, builder.trunc(hash_input, INT), width), constant(INT, range(width)))
    for shift, multiplier in HASH_ROUNDS:
        bits = builder.xor(bits, builder.lshr(bits, constant(INT, [shift] * width)))
        bits = builder.mul(bits, constant(INT, [multiplier] * width))
    return builder.icmp_signed(">=", bits, broadcast(builder, builder.trunc(threshold, INT), width))


@intrinsic
def lowest_bit(typing_context: Any, bits: Any) -> Lowered:
    """Return the index of the lowest bit that is set in an integer, which must not be 0."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], BIT(1))

    return types.int64(types.int64), codegen


def _filled(value: float, width: int) -> ir.Constant:
    return constant(FLOAT, [value] * width)


def _define_arithmetic(instruction: str, *python_operators: Callable[..., Any]) -> None:
    """Make Python's operators emit an LLVM instruction. Numba's `overload` would compile a function for each width."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = broadcast_scalars(context, builder, signature, args)
        return getattr(builder, instruction)(left, right, flags=FAST_MATH_FLAGS)

    def result_type(left: Any, right: Any) -> Vector | None:
        if isinstance(left, Vector):
            return left
        return right if isinstance(right, Vector) else None

    for python_operator in python_operators:
        type_callable(python_operator)(lambda typing_context: result_type)
        for operand_types in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(python_operator, *operand_types)(on_whole_vectors(codegen))


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub)
_define_arithmetic("fmul", operator.mul, operator.imul)
_define_arithmetic("fdiv", operator.truediv)
