"""A float32 vector of any fixed width as a Numba type, and the LLVM helpers that its operations are written with."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

FLOAT, INT, BIT = ir.FloatType(), ir.IntType(32), ir.IntType(1)
Lowered = tuple[Any, Callable[..., Any]]  # a Numba signature, and the function that emits its code


def power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


class Vector(types.Type):
    """Between operations it is held in pieces, since LLVM carries a ragged vector round a loop lane by lane."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.piece = width if width == power_of_two(width) else min(16, power_of_two(width))
        self.held_as = ir.ArrayType(ir.VectorType(FLOAT, self.piece), -(-width // self.piece))
        super().__init__(f"Vector({width})")

    def split(self, builder: Any, whole: Any) -> Any:
        starts = range(0, self.width, self.piece)
        return cgutils.pack_array(builder, [pick(builder, whole, range(at, at + self.piece)) for at in starts])

    def join(self, builder: Any, held: Any) -> Any:
        pieces = cgutils.unpack_tuple(builder, held)
        while len(pieces) > 1:
            both = constant(INT, range(2 * pieces[0].type.count))
            pairs = zip(pieces[::2], [*pieces[1::2], pieces[-1]], strict=False)
            pieces = [builder.shuffle_vector(first, second, both) for first, second in pairs]
        return pick(builder, pieces[0], range(self.width))


@extending.register_model(Vector)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.held_as)


def on_pieces(emit: Callable[..., Any]) -> Callable[..., Any]:
    """From code that is written for whole vectors."""

    def emit_on_pieces(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        whole = [kind.join(builder, value) if isinstance(kind, Vector) else value for kind, value in pairs]
        result, kind = emit(context, builder, signature, whole), signature.return_type
        return kind.split(builder, result) if isinstance(kind, Vector) else result

    return emit_on_pieces


def intrinsic(define: Callable[..., Lowered]) -> Any:
    """Make an operation for kernels. It sees widths as literals, and whole vectors; Numba gives its first argument."""

    @wraps(define)
    def typed(*kinds: Any) -> Lowered:
        signature, emit = define(*kinds)
        return signature, on_pieces(emit)

    return extending.intrinsic(prefer_literal=True)(typed)


def constant(kind: ir.Type, values: Sequence[float]) -> ir.Constant:
    return ir.Constant(ir.VectorType(kind, len(values)), list(values))


def pick(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    """The given lanes, where those past the end are 0."""
    zero = constant(vector.type.element, [0] * vector.type.count)
    return builder.shuffle_vector(vector, zero, constant(INT, [min(lane, vector.type.count) for lane in lanes]))


def spread(builder: Any, scalar: Any, width: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, INT(0))
    return pick(builder, single, [0] * width)


def as_vectors(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> list[Any]:
    """The arguments, with each scalar spread to the result's width."""
    return [
        value
        if isinstance(kind, Vector)
        else spread(builder, context.cast(builder, value, kind, types.float32), signature.return_type.width)
        for value, kind in zip(values, signature.args, strict=True)
    ]


def call(builder: Any, name: str, result: ir.Type, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def address(context: Any, builder: Any, signature: Any, values: Sequence[Any], width: int) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), ir.VectorType(FLOAT, width).as_pointer())


def first_lanes(builder: Any, count: Any, width: int) -> Any:
    return builder.icmp_signed("<", constant(INT, range(width)), spread(builder, builder.trunc(count, INT), width))
