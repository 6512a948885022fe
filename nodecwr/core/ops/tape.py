"""Replaying an epoch on the CPU, as a CUDA graph does on a GPU.

On a small graph, a third of an epoch goes on Python and autograd working out the same calls again. A tape records the
calls of one epoch, and then repeats them on the same memory. So the work may not read a tensor's values in Python,
except inside `taped`.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nodecwr.core.ops import torch_internals

# A recording frees none of its intermediate results. Once they overflow the CPU's cache, a replay gains nothing over an
# ordinary epoch, which reuses memory. The limit was set by judgement.
TAPE_BYTES = 28 * 2**20

_current_recording: ContextVar["Recording | None"] = ContextVar("current_recording", default=None)


class Tape:
    """A tape runs the same work many times. It records the first run, and replays that if it can."""

    def __init__(self) -> None:
        self._recording: Recording | None = None

    @property
    def is_replaying(self) -> bool:
        """Whether the next run will be a replay."""
        return self._recording is not None and self._recording.is_replayable

    def run(self, work: Callable[[], Any]) -> Any:
        """Return `work()`, which must make the same calls each time. A run may overwrite what the last returned."""
        if self._recording is None:
            if not replay_works():
                return work()
            self._recording = Recording()
            return self._recording.record(work)
        return self._recording.replay() if self.is_replaying else work()


def taped(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return `function(*arguments)`, and have the tape repeat this call, which torch cannot see. Kernels need this."""
    result = function(*arguments)
    recording = _current_recording.get()
    if recording is not None:
        recording.add_call(partial(function, *arguments), _tensors_in(result))
    return result


class Recording:
    """A recording is a list of calls. Each refills the tensors that it first returned, which later calls read.

    It stops being replayable, and lets go of them, if it grows past `TAPE_BYTES` or meets an op that it cannot repeat.
    """

    def __init__(self) -> None:
        self.is_replayable = True
        self._calls: list[Callable[[], Any]] = []
        self._held_bytes = 0
        self._result: Any = None

    def record(self, work: Callable[[], Any]) -> Any:
        """Return `work()`, and note the calls that it makes."""
        token = _current_recording.set(self)
        try:
            with torch_internals.intercept_ops(self._run_and_record_op):
                result = work()
        finally:
            _current_recording.reset(token)
        if self.is_replayable:
            self._result = result
        return result

    def replay(self) -> Any:
        """Make every call again, and return the recorded result, whose tensors now hold the new values."""
        with torch.inference_mode():
            for call in self._calls:
                call()
        return self._result

    def add_call(self, call: Callable[[], Any], outputs: list[Tensor]) -> None:
        """Note a call that has just been made, and the new tensors that it returned."""
        if self.is_replayable:
            self._calls.append(partial(_call_and_copy, call, outputs) if outputs else call)

    def _run_and_record_op(self, op: torch_internals.Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        call = partial(op, *args, **kwargs)
        result = call()
        if not self.is_replayable:
            return result

        input_storages = {_storage_address(argument) for argument in args if isinstance(argument, Tensor)}
        new_tensors = [tensor for tensor in _tensors_in(result) if _storage_address(tensor) not in input_storages]
        if torch_internals.adopts_an_array(op):
            self._held_bytes += result.nbytes
        else:
            self._held_bytes += sum(tensor.nbytes for tensor in new_tensors)
        if self._held_bytes > TAPE_BYTES or not torch_internals.is_repeatable(op):
            self.is_replayable = False
            self._calls.clear()
            return result

        # A view stays valid from run to run, and so does memory that a kernel fills.
        is_pure_view = torch_internals.is_view(op) and not new_tensors
        if is_pure_view or torch_internals.only_allocates(op):
            return result
        op_with_out = torch_internals.overload_with_out(op)
        if new_tensors and op_with_out:  # this saves allocating a result and copying it
            self._calls.append(partial(op_with_out, *args, **kwargs, out=result))
        else:
            self.add_call(call, new_tensors)
        return result


def _call_and_copy(call: Callable[[], Any], outputs: list[Tensor]) -> None:
    for output, new_values in zip(outputs, _tensors_in(call()), strict=True):
        output.copy_(new_values)


@cache
def replay_works() -> bool:
    """Return whether this version of torch can be recorded, judged by a probe of each thing that a recording needs."""
    try:
        return _replays_a_backward_pass() and _refuses_to_replay_a_read()
    except Exception:  # a private interface may change in any way
        return False


@torch.inference_mode(False)
@torch.enable_grad()
def _replays_a_backward_pass() -> bool:
    num_runs = torch.zeros(1, device="cpu")
    weight = torch.ones(1, device="cpu", requires_grad=True)

    def work() -> Tensor:
        """Return 6 × the number of runs, by way of an op in place, a taped call that fills memory, and autograd."""
        num_runs.add_(1)
        tripled = torch.empty(1, device="cpu")
        taped(np.multiply, num_runs.numpy(), 3, tripled.numpy())
        return torch.autograd.grad((weight.square() * tripled).sum(), weight)[0]

    recording = Recording()
    return recording.record(work).item() == 6 and recording.is_replayable and recording.replay().item() == 12


def _refuses_to_replay_a_read() -> bool:
    recording = Recording()
    recording.record(torch.ones(1, device="cpu").item)
    return not recording.is_replayable


def _storage_address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _tensors_in(result: Any) -> list[Tensor]:
    """Return the tensors in a call's result, and its NumPy arrays as tensors on the same memory."""
    if isinstance(result, tuple | list):
        return [tensor for item in result for tensor in _tensors_in(item)]
    if isinstance(result, Tensor | np.ndarray):
        return [torch.as_tensor(result)]
    return []
