"""This module refuses a plug-in that uses a parameter which nothing trains.

There are many ways to hide a parameter from an optimiser: a plain list, a global, or making it during a call. Each
leaves the same trace, which is what is checked: a leaf of the autograd graph that the optimiser does not hold.
"""

import inspect
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge
from torch.nn import Module, Parameter

from nodecwr.errors import InputError

# The search for a parameter's name gives up after this many objects, so that a large global cannot delay the error.
MAX_OBJECTS_SEARCHED = 100_000


def untrained_parameter_error(plugin: str, name: str, advice: str) -> InputError:
    """Return the error for a plug-in's parameter that nothing would train."""
    return InputError.of(
        "untrained_parameter",
        "{plugin} uses the parameter {name}, which nothing would train. {advice} "
        "If it is meant to stay fixed, call requires_grad_(False) on it.",
        plugin=plugin,
        name=name,
        advice=advice,
    )


class ParameterGuard:
    """A guard checks each result of one of a user's functions for parameters that nothing trains.

    Args:
        plugin: The plug-in's import path, for the message.
        function: The function or bound method, from which a parameter's name is looked up.
        advice: A sentence on how a plug-in of this kind gets a trained parameter.
    """

    def __init__(self, plugin: str, function: Callable[..., Any], advice: str) -> None:
        self._plugin = plugin
        self._function = function
        self._advice = advice
        self._previous_leaves: list[tuple[Tensor, Tensor]] = []  # each with a copy of its values

    def check(self, result: Tensor, allowed: Collection[Tensor]) -> None:
        """Raise `InputError` if `result` depends on a parameter other than through the tensors in `allowed`.

        `allowed` holds the function's inputs and whatever the optimiser trains. A plain tensor that requires a gradient
        may be a temporary, as in a gradient penalty. It counts as a parameter once two calls have used it unchanged.
        """
        if not result.requires_grad:
            return
        leaves = list(_autograd_leaves(result, allowed))
        for leaf in leaves:
            if isinstance(leaf, Parameter) or self._is_unchanged_since_last_call(leaf):
                raise untrained_parameter_error(self._plugin, _name_of(leaf, self._function), self._advice)
        self._previous_leaves = [(leaf, leaf.detach().clone()) for leaf in leaves]

    def _is_unchanged_since_last_call(self, leaf: Tensor) -> bool:
        return any(leaf is previous and torch.equal(leaf, values) for previous, values in self._previous_leaves)


def _autograd_leaves(result: Tensor, allowed: Collection[Tensor]) -> Iterator[Tensor]:
    """Yield the tensors that a backward pass from `result` would reach without passing through `allowed`."""
    allowed_ids = {id(tensor) for tensor in allowed}
    seen: set[Any] = {None, *(tensor.grad_fn for tensor in allowed)}
    pending: list[Any] = [get_gradient_edge(result).node]
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        parents = node.next_functions
        for parent, _ in parents:
            pending.append(parent)
        if not parents and hasattr(node, "variable") and id(node.variable) not in allowed_ids:
            yield node.variable


def _name_of(tensor: Tensor, function: Callable[..., Any]) -> str:
    """Return the shortest path from `function` to `tensor`, such as `layers[0].weight`, or else its shape."""
    pending = deque(_variables_of(function))
    seen: set[int] = set()
    while pending and len(seen) < MAX_OBJECTS_SEARCHED:
        path, value = pending.popleft()
        if value is tensor:
            return path
        if id(value) not in seen:
            seen.add(id(value))
            pending.extend((path + step, member) for step, member in _members_of(value))
    return f"of shape {tuple(tensor.shape)} that it makes during a call"


def _variables_of(function: Any) -> list[tuple[str, Any]]:
    """Return what a function can name: its object's and class's attributes, and its defaults, closure and globals."""
    if isinstance(function, partial):
        return [*function.keywords.items(), *_variables_of(function.func)]
    if inspect.ismethod(function):
        owner = function.__self__
        attributes = [*_attributes_of(owner).items(), *vars(type(owner)).items()]
        return [*attributes, *_variables_of(function.__func__)]
    if inspect.isfunction(function):
        closure = inspect.getclosurevars(function)
        defaults = [(name, parameter.default) for name, parameter in inspect.signature(function).parameters.items()]
        return [*vars(function).items(), *defaults, *closure.nonlocals.items(), *closure.globals.items()]
    return list(_attributes_of(function).items())


def _members_of(value: Any) -> list[tuple[str, Any]]:
    """Return what a container or object holds, each with the step that leads to it, such as `[0]` or `.weight`."""
    if isinstance(value, Mapping):
        return [(f"[{key!r}]", member) for key, member in value.items()]
    if isinstance(value, list | tuple | deque):
        return [(f"[{index}]", member) for index, member in enumerate(value)]
    if isinstance(value, ModuleType):
        return []
    return [(f".{name}", member) for name, member in _attributes_of(value).items()]


def _attributes_of(value: Any) -> dict[str, Any]:
    attributes = dict(getattr(value, "__dict__", {}))
    if isinstance(value, Module):  # it keeps these apart from its other attributes
        attributes.update(value.named_parameters(recurse=False))
        attributes.update(value.named_buffers(recurse=False))
        attributes.update(value.named_children())
    return attributes
