"""This module turns a user's torch module into weights that can be stored like any other network's, and back.

The weights hold the parameters and buffers by their own names. The entry `ATTRIBUTES` holds the bytes of a JSON text,
with the seed that built the module and its plain attributes.
"""

import json
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, functional
from torch.nn.parameter import is_lazy

from nodecwr.core.module_snapshot import (
    Snapshot,
    from_json,
    has_value,
    holds_arrays,
    registered_tensors,
    set_attributes,
    take_snapshot,
    to_json,
)
from nodecwr.core.weights import Weights
from nodecwr.errors import InputError

ATTRIBUTES = "nodecwr.attributes"


def snapshot_to_weights(snapshot: Snapshot, new_module: Module, seed: int, omit: Collection[str] = ()) -> Weights:
    """Return one replica's weights, from a snapshot of a module that began as `new_module`, which `seed` built.

    The attributes in `omit` are left out, and so are numbers and text that building sets anyway.
    """
    initial = take_snapshot(new_module)
    remaining = dict(snapshot)

    # An ensemble's weights are stacked, so each keeps its initial shape. A buffer that grew counts as an attribute.
    weights = {}
    for name in registered_tensors(new_module):
        if name not in initial:  # it has no shape yet, or is of a type that cannot be saved
            continue
        if has_same_shape_and_dtype(snapshot.get(name), initial[name]):
            weights[name] = remaining.pop(name).cpu()
        else:
            weights[name] = initial[name].cpu()

    attributes = {}
    for name, value in remaining.items():
        is_set_by_building = not holds_arrays(value) and has_value(initial, name, value)
        if name not in omit and not is_set_by_building:
            attributes[name] = value

    text = json.dumps({"seed": seed, "attributes": to_json(attributes)})
    weights[ATTRIBUTES] = torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
    return weights


def seed_and_attributes(weights: Weights) -> tuple[int, Snapshot]:
    """Return the seed that built the module of one replica's weights, and its plain attributes."""
    saved = json.loads(weights[ATTRIBUTES].cpu().numpy().tobytes())
    return saved["seed"], from_json(saved["attributes"])


def fill_module(module: Module, weights: Weights, attributes: Snapshot, plugin: str) -> None:
    """Copy one replica's weights and attributes into a new module. `plugin` is its import path, for the error."""
    attributes = dict(attributes)
    try:
        for name, tensor in registered_tensors(module).items():
            if is_lazy(tensor):
                _fill_lazy_tensor(tensor, attributes.pop(name, None))
            elif name not in attributes:
                tensor.detach().copy_(weights[name].view_as(tensor))
        set_attributes(module, attributes)
    except (KeyError, RuntimeError, AttributeError, TypeError) as error:
        raise InputError.of(
            "weights_do_not_fit_module",
            "The saved weights do not fit {plugin} ({error_type}: {error}). "
            "Its code must be that of the fit, and it must make all its layers in __init__.",
            plugin=plugin,
            error_type=type(error).__name__,
            error=str(error),
        ) from error


def _fill_lazy_tensor(tensor: Any, saved: Tensor | None) -> None:
    if saved is not None:  # a layer that was never called stays lazy
        tensor.materialize(saved.shape)
        tensor.detach().copy_(saved)


def stack_members(members: Sequence[Weights]) -> Weights:
    """Join the weights of an ensemble's members along the replica axis. JSON texts are first padded with spaces."""
    stacked = {}
    for name in members[0]:
        tensors = [member[name] for member in members]
        if name.endswith(ATTRIBUTES):
            longest = max(len(text) for text in tensors)
            tensors = [functional.pad(text, (0, longest - len(text)), value=ord(" ")) for text in tensors]
        stacked[name] = torch.stack(tensors)
    return stacked


def has_same_shape_and_dtype(value: Any, tensor: Tensor) -> bool:
    """Return whether `value` is a tensor that can be copied into `tensor` as it is."""
    return isinstance(value, Tensor) and value.shape == tensor.shape and value.dtype == tensor.dtype
