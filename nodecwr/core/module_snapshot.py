"""This module copies what a torch module holds, and turns it into JSON and back.

A snapshot is more than a `state_dict`. By dotted name, it has the parameters and all buffers, and also every plain
attribute that is a tensor, an array, a number or text, alone or nested in lists, tuples and dicts.
"""

import base64
import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.parameter import is_lazy

from nodecwr.core.plugins import tensors_agree

Snapshot = dict[str, Any]

TORCH_ATTRIBUTES = frozenset(vars(Module()))  # what every module has: hooks, `training` and so on
SCALAR_TYPES = frozenset([type(None), bool, int, float, str])
DTYPES_NOT_IN_NUMPY = (torch.bfloat16, torch.qint8, torch.quint8)


def take_snapshot(module: Module) -> Snapshot:
    """Return a copy of everything in the module that can be saved."""
    snapshot = {}
    for name, value in _named_contents(module):
        if type(value) in SCALAR_TYPES:  # most are, and a snapshot may be taken in every epoch
            snapshot[name] = value
        elif all(_can_be_saved(leaf) for leaf in _leaves(value)):
            snapshot[name] = _map_leaves(_copy_leaf, value)
    return snapshot


def registered_tensors(module: Module) -> dict[str, Tensor]:
    """Return the module's parameters and buffers by name. Tied ones appear once."""
    return dict([*module.named_parameters(), *module.named_buffers()])


def set_attributes(module: Module, attributes: Snapshot) -> None:
    """Set attributes of the module and its submodules, by dotted name."""
    for dotted_name, value in attributes.items():
        submodule_name, _, name = dotted_name.rpartition(".")
        setattr(module.get_submodule(submodule_name), name, value)


def move_to_device(module: Module, device: torch.device) -> None:
    """Move the module with its plain tensor attributes, which `Module.to` leaves behind."""
    module.to(device)
    moved = {}
    for name, value in _named_contents(module):
        if any(isinstance(leaf, Tensor) and leaf.device.type != device.type for leaf in _leaves(value)):
            moved[name] = _map_leaves(partial(_move_leaf, device=device), value)
    set_attributes(module, moved)


def holds_arrays(value: Any) -> bool:
    """Return whether a value is a tensor or an array, or has one nested in it."""
    return any(isinstance(leaf, Tensor | np.ndarray) for leaf in _leaves(value))


def has_value(snapshot: Snapshot, name: str, value: Any) -> bool:
    """Return whether the snapshot has this value under this name, apart from rounding in tensors."""
    return name in snapshot and _values_agree(value, snapshot[name])


def to_json(value: Any) -> Any:
    """Encode a snapshot's value for JSON. Numbers and text stay as they are; the rest become {kind: content}."""
    if isinstance(value, Tensor):
        return {"tensor": _array_to_text(value.numpy(force=True))}
    if isinstance(value, np.ndarray):
        return {"array": _array_to_text(value)}
    if isinstance(value, np.generic):
        return {"scalar": _array_to_text(value)}
    if isinstance(value, dict):
        return {"dict": [[to_json(key), to_json(item)] for key, item in value.items()]}
    if isinstance(value, list):
        return {"list": [to_json(item) for item in value]}
    if isinstance(value, tuple):
        return {"tuple": [to_json(item) for item in value]}
    return value


def from_json(encoded: Any) -> Any:
    """Decode what `to_json` returned. Nothing is unpickled."""
    if not isinstance(encoded, dict):
        return encoded
    [(kind, content)] = encoded.items()
    if kind == "dict":
        return {from_json(key): from_json(item) for key, item in content}
    if kind == "list":
        return [from_json(item) for item in content]
    if kind == "tuple":
        return tuple(from_json(item) for item in content)
    array = np.load(io.BytesIO(base64.b64decode(content)), allow_pickle=False)
    if kind == "tensor":
        return torch.tensor(array)
    if kind == "scalar":
        return array[()]
    return array


def _array_to_text(array: np.ndarray | np.generic) -> str:
    file = io.BytesIO()
    np.save(file, array)
    return base64.b64encode(file.getvalue()).decode()


def _values_agree(first: Any, second: Any) -> bool:
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        return tensors_agree(first.cpu(), second.cpu())
    if type(first) is not type(second):
        return False
    if isinstance(first, dict):
        return _values_agree(list(first.items()), list(second.items()))
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_values_agree, first, second))
    if isinstance(first, np.ndarray):
        return _array_to_text(first) == _array_to_text(second)
    return repr(first) == repr(second)  # unlike ==, this finds NaN equal to NaN


def _named_contents(module: Module) -> Iterator[tuple[str, Any]]:
    """Yield the parameters, buffers and plain attributes of the module and its submodules, by dotted name."""
    yield from registered_tensors(module).items()
    for submodule_name, submodule in module.named_modules():
        prefix = f"{submodule_name}." if submodule_name else ""
        for name, value in vars(submodule).items():
            if name not in TORCH_ATTRIBUTES:
                yield prefix + name, value


def _leaves(value: Any) -> Iterator[Any]:
    """Yield what is nested in lists, tuples and dicts. Their subclasses could not be built again, so are leaves."""
    if type(value) is dict:
        yield from _leaves(list(value.items()))
    elif type(value) in (list, tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Return `value` in new containers, with `function` applied to each leaf but the keys of dicts."""
    if type(value) is dict:
        return {key: _map_leaves(function, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_map_leaves(function, item) for item in value)
    return function(value)


def _copy_leaf(leaf: Any) -> Any:
    if isinstance(leaf, Tensor):
        return leaf.detach().clone()
    if isinstance(leaf, np.ndarray):
        return leaf.copy()
    return leaf


def _move_leaf(leaf: Any, device: torch.device) -> Any:
    return leaf.to(device) if isinstance(leaf, Tensor) else leaf


def _can_be_saved(leaf: Any) -> bool:
    if isinstance(leaf, Tensor):
        return not is_lazy(leaf) and leaf.layout == torch.strided and leaf.dtype not in DTYPES_NOT_IN_NUMPY
    if isinstance(leaf, np.ndarray | np.generic):
        return not leaf.dtype.hasobject
    return type(leaf) in SCALAR_TYPES
