"""A float32 vector of any fixed width as a Numba type, and the LLVM helpers with which `vectors.py` is written.

These functions run while a kernel is compiled. They follow Numba's conventions: `builder` emits LLVM instructions,
`signature` holds the Numba types of a call, and `args` holds its LLVM values. A lane is one element of a vector.
"""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

FLOAT = ir.FloatType()
INT = ir.IntType(32)
BIT = ir.IntType(1)
MAX_PIECE_LANES = 16  # the floats in an AVX-512 register

Codegen = Callable[[Any, Any, Any, Any], Any]  # takes (context, builder, signature, args), and emits an operation
Lowered = tuple[Any, Codegen]  # an operation's Numba signature, and the function that emits it


def next_power_of_two(at_least: int) -> int:
    """Return the smallest power of two that is `at_least` or more."""
    return 1 << (at_least - 1).bit_length()


class Vector(types.Type):
    """A vector is `width` floats, which a kernel holds in registers.

    LLVM carries a vector whose width is no power of two round a loop lane by lane, which is up to ten times as slow.
    So between operations a vector is held as an array of pieces whose width is a power of two.
    """

    def __init__(self, width: int) -> None:
        self.width = width
        padded_width = next_power_of_two(width)
        self.piece_width = width if width == padded_width else min(padded_width, MAX_PIECE_LANES)
        self.llvm_type = ir.ArrayType(ir.VectorType(FLOAT, self.piece_width), math.ceil(width / self.piece_width))
        super().__init__(f"Vector({width})")

    def split(self, builder: Any, whole: Any) -> Any:
        """Return the array of pieces for an LLVM vector of `width` lanes."""
        starts = range(0, self.width, self.piece_width)
        pieces = [take_lanes(builder, whole, range(start, start + self.piece_width)) for start in starts]
        return cgutils.pack_array(builder, pieces)

    def join(self, builder: Any, piece_array: Any) -> Any:
        """Return the LLVM vector of `width` lanes for an array of pieces."""
        pieces = cgutils.unpack_tuple(builder, piece_array)
        while len(pieces) > 1:  # LLVM can only concatenate two vectors of equal width
            if len(pieces) % 2:
                pieces.append(pieces[-1])
            all_lanes = constant(INT, range(2 * pieces[0].type.count))
            pairs = zip(pieces[::2], pieces[1::2], strict=True)
            pieces = [builder.shuffle_vector(left, right, all_lanes) for left, right in pairs]
        return take_lanes(builder, pieces[0], range(self.width))


@extending.register_model(Vector)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm_type)


def on_whole_vectors(codegen: Codegen) -> Codegen:
    """Wrap a `codegen` that is written for whole vectors: join its arguments' pieces, and split its result."""

    def codegen_on_pieces(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole_args = [
            arg_type.join(builder, arg) if isinstance(arg_type, Vector) else arg
            for arg_type, arg in zip(signature.args, args, strict=True)
        ]
        result = codegen(context, builder, signature, whole_args)
        if isinstance(signature.return_type, Vector):
            return signature.return_type.split(builder, result)
        return result

    return codegen_on_pieces


def intrinsic(define: Callable[..., Lowered]) -> Any:
    """Make an operation that kernels can call, as `numba.extending.intrinsic` does.

    `define` gets Numba's typing context and the types of the arguments, where a constant width is a literal type. The
    `codegen` that it returns works on whole vectors.
    """

    @wraps(define)
    def define_on_pieces(*arg_types: Any) -> Lowered:
        signature, codegen = define(*arg_types)
        return signature, on_whole_vectors(codegen)

    return extending.intrinsic(prefer_literal=True)(define_on_pieces)


def constant(element_type: ir.Type, values: Sequence[float]) -> ir.Constant:
    """Return a constant vector with these values."""
    return ir.Constant(ir.VectorType(element_type, len(values)), list(values))


def take_lanes(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    """Return a vector of the given lanes of `vector`, with 0 for a lane past its end."""
    width = vector.type.count
    zeros = constant(vector.type.element, [0] * width)
    return builder.shuffle_vector(vector, zeros, constant(INT, [min(lane, width) for lane in lanes]))


def broadcast(builder: Any, scalar: Any, width: int) -> Any:
    """Return a vector with `scalar` in each of `width` lanes."""
    one_lane = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, INT(0))
    return take_lanes(builder, one_lane, [0] * width)


def broadcast_scalars(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> list[Any]:
    """Return the arguments, with each scalar cast to float32 and broadcast to the width of the result."""
    vectors = []
    for arg, arg_type in zip(args, signature.args, strict=True):
        if isinstance(arg_type, Vector):
            vectors.append(arg)
        else:
            scalar = context.cast(builder, arg, arg_type, types.float32)
            vectors.append(broadcast(builder, scalar, signature.return_type.width))
    return vectors


def call_llvm(builder: Any, name: str, return_type: ir.Type, *args: Any) -> Any:
    """Call one of LLVM's intrinsic functions by name."""
    function_type = ir.FunctionType(return_type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def vector_pointer(context: Any, builder: Any, signature: Any, args: Sequence[Any], width: int) -> Any:
    """Return a pointer to `width` floats, for a call whose first two arguments are an array and a flat offset."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.bitcast(builder.gep(array.data, [args[1]]), ir.VectorType(FLOAT, width).as_pointer())


def first_lanes_mask(builder: Any, count: Any, width: int) -> Any:
    """Return a vector of `width` bits, of which the first `count` are set."""
    lane_numbers = constant(INT, range(width))
    return builder.icmp_signed("<", lane_numbers, broadcast(builder, builder.trunc(count, INT), width))
