"""On a small graph, a third of an epoch goes on Python and autograd finding the same calls to make.

A tape notes them once, and makes them again on the same memory, as a CUDA graph does. So the work may not read a
tensor's values in Python, except inside `taped`.
"""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from numpy import ndarray
from torch import Tag, Tensor
from torch.utils._python_dispatch import TorchDispatchMode

TAPE_BYTES = 28 * 2**20  # it frees nothing, so a larger one falls out of the cache and gains nothing
UNREPEATABLE = {Tag.inplace_view, Tag.data_dependent_output, Tag.dynamic_output_shape}
FROM_NUMPY = torch.ops.aten.lift_fresh.default
ONE_AT_A_TIME = threading.Lock()  # entering and leaving a mode sets globals of torch's
_recording: ContextVar["Tape | None"] = ContextVar("recording", default=None)


def taped(function: Callable[..., Any], *arguments: Any) -> Any:
    """A call that torch cannot see, such as a kernel's, and that a tape must repeat."""
    result = function(*arguments)
    if tape := _recording.get():
        tape.note(partial(function, *arguments), _tensors(result))
    return result


class Tape(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self._steps: list[tuple[Callable[[], Any], list[Tensor]]] | None = []  # None once it has given up
        self._bytes, self._result = 0, None

    def run(self, work: Callable[[], Any]) -> Any:
        """`work()`, which must be the same each time. Each run may overwrite what the last returned."""
        if self._steps is None:
            return work()
        if not self._steps:
            return self._record(work)
        with torch.inference_mode():
            for call, results in self._steps:
                for old, new in zip(results, _tensors(call()), strict=False):
                    old.copy_(new)
        return self._result

    def note(self, call: Callable[[], Any], results: list[Tensor]) -> None:
        if self._steps is not None:
            self._steps.append((call, results))

    def _record(self, work: Callable[[], Any]) -> Any:
        outer = _recording.set(self)
        try:
            with ONE_AT_A_TIME, self:
                result = work()
        finally:
            _recording.reset(outer)
        self._result = result if self._steps else None
        return result

    def __torch_dispatch__(self, op: Any, types: Any, arguments: tuple = (), options: Any = None) -> Any:
        result = (call := partial(op, *arguments, **options or {}))()
        if self._steps is None:
            return result
        given = {one.untyped_storage().data_ptr() for one in arguments if isinstance(one, Tensor)}
        new = [one for one in _tensors(result) if one.untyped_storage().data_ptr() not in given]
        self._bytes += sum(one.nbytes for one in ([result] if op is FROM_NUMPY else new))
        if self._bytes > TAPE_BYTES or UNREPEATABLE.intersection(op.tags):
            self._steps = None
        elif (new or not op.is_view) and op.overloadpacket is not torch.ops.aten.empty:
            self.note(call, new)
        return result

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Skipping it would import it, which takes a second."""
        return False


def _tensors(result: Any) -> list[Tensor]:
    if isinstance(result, tuple | list):
        return [tensor for own in result for tensor in _tensors(own)]
    return [torch.as_tensor(result)] if isinstance(result, Tensor | ndarray) else []
