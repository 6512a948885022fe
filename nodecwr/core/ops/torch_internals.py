"""All that this package knows of torch's private interfaces: how to intercept its ops, and how to tell them apart.

Only the tape needs this. Nothing private is touched on import, and `tape.replay_works` tries it all before relying on
it, so on a version of torch where any of it fails, epochs run in the ordinary way.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

Op = Any  # one overload of an ATen operator, such as `torch.ops.aten.add.Tensor`
OpHandler = Callable[[Op, tuple[Any, ...], dict[str, Any]], Any]  # runs an op on its arguments and keyword arguments


@contextmanager
def intercept_ops(handler: OpHandler) -> Iterator[None]:
    """Pass each op that this thread calls, those of the backward pass included, to `handler` to be run."""
    # `with mode:` would also save and restore global flags for torch's compiler. Threads that overlap would leave
    # those set, whereas the stack of modes belongs to one thread.
    from torch.utils._python_dispatch import _pop_mode, _push_mode

    _push_mode(_interceptor_class()(handler))
    try:
        yield
    finally:
        _pop_mode()


@cache
def _interceptor_class() -> type:
    from torch.utils._python_dispatch import TorchDispatchMode

    class Interceptor(TorchDispatchMode):
        def __init__(self, handler: OpHandler) -> None:
            super().__init__()
            self._handler = handler

        def __torch_dispatch__(self, op: Op, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
            return self._handler(op, args, kwargs or {})

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            """To skip its compiler torch would import it, which takes a second."""
            return False

    return Interceptor


def is_repeatable(op: Op) -> bool:
    """Return False for an op that hands a value to Python, or whose result's shape may differ from call to call."""
    unrepeatable = {torch.Tag.inplace_view, torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    return unrepeatable.isdisjoint(op.tags)


@cache
def overload_with_out(op: Op) -> Op | None:
    """Return the overload that takes the same arguments as `op` and writes its result to `out`, if there is one."""
    wanted_arguments = [*_arguments_of(op), ("out", "Tensor")]
    overloads = [getattr(op.overloadpacket, name) for name in op.overloadpacket.overloads()]
    return next((overload for overload in overloads if _arguments_of(overload) == wanted_arguments), None)


def _arguments_of(op: Op) -> list[tuple[str, str]]:
    return [(argument.name, str(argument.type)) for argument in op._schema.arguments]


def is_view(op: Op) -> bool:
    """Return whether the op may return its argument's memory, and never changes it."""
    return op.is_view


def only_allocates(op: Op) -> bool:
    """Return whether the op is `torch.empty`."""
    return op.overloadpacket is torch.ops.aten.empty


def adopts_an_array(op: Op) -> bool:
    """Return whether the op is the one by which `torch.from_numpy` announces memory that torch did not allocate."""
    return op is torch.ops.aten.lift_fresh.default
