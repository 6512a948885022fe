"""A digest of plug-ins as they are in memory, where a file would not tell: in a notebook, or edited since import.

It follows the user's functions and classes to the globals that they name. It leaves out file names and line
numbers, so the same code has the same digest in any process.
"""

import dis
import hashlib
import random
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from nodecwr.core.plugins import INSTALLED, import_apart, users_home
from nodecwr.core.settings import Part

GENERATORS = random.Random, np.random.RandomState, np.random.Generator, torch.Generator
# PyG adds these to a MessagePassing class when its first instance is built.
PYG_METHODS = re.compile(r"_(orig|jinja)_(propagate|edge_updater)")
PYG_MODULES = re.compile(r".+_\w+_(propagate|edge_updater)")


class LiveCode:
    """`bodies` holds the user's functions that the plug-ins reach, and `modules` names where they came from."""

    def __init__(self, plugins: Mapping[str, Any]) -> None:
        self.bodies: set[CodeType] = set()
        self.modules = {path.partition(":")[0] for path in plugins}
        self._known: dict[int, tuple[Any, str]] = {}  # holding each object keeps its id from being used again
        self.digest = self._digest(list(plugins.values()))
        self.modules.discard("__main__")

    def _digest(self, value: Any) -> str:
        if value is None or type(value) in (bool, int, float, complex, str):
            return ascii(value)
        if isinstance(value, bytes):
            return hashlib.sha256(value).hexdigest()
        if id(value) not in self._known:
            self._known[id(value)] = value, "itself"
            self._known[id(value)] = value, self._digest(",".join(map(self._digest, self._parts(value))).encode())
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple, dict):
            return [type(value).__name__, *(value.items() if isinstance(value, dict) else value)]
        if isinstance(value, set | frozenset):
            return sorted(map(self._digest, value))
        if isinstance(value, torch.Tensor):
            dense = value.detach().cpu().to_dense().contiguous()
            return [str(dense.dtype), *dense.shape, dense.view(-1).view(torch.uint8).numpy().tobytes()]
        if isinstance(value, CodeType):
            arguments = value.co_varnames, value.co_argcount
            return [value.co_code, value.co_consts, value.co_names, value.co_exceptiontable, *arguments]
        if isinstance(value, ModuleType):
            return [value.__name__]
        if isinstance(value, type):
            return self._class_parts(value)
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, torch.jit.ScriptFunction):
            return [value.code]
        if not _is_users(type(value).__module__) and hasattr(value, "__wrapped__"):  # cached, compiled or static
            return [value.__wrapped__]
        with suppress(Exception):  # what pickle would save; locks and open files have nothing
            reduced = value.__reduce_ex__(4)
            return [reduced] if isinstance(reduced, str) else [_listed(own) for own in reduced]
        return [type(value), getattr(value, "__dict__", None)]

    def _class_parts(self, value: type) -> list[Any]:
        if not _is_users(value.__module__):
            return [value.__module__, value.__qualname__]
        self.modules.add(value.__module__)
        members = {
            name: own
            for name, own in sorted(vars(value).items())
            if (isinstance(own, FunctionType) or not re.fullmatch(r"__\w+__|_abc_impl", name))
            and not (PYG_METHODS.fullmatch(name) or PYG_MODULES.fullmatch(str(getattr(own, "__module__", ""))))
        }
        keys = {name: own.default for name, own in value.model_fields.items()} if issubclass(value, Part) else None
        return [value.__bases__, members, keys]

    def _function_parts(self, function: FunctionType) -> list[Any]:
        scope, code = function.__globals__, function.__code__
        if not _is_users(module := scope.get("__name__", "")):
            wrapped = getattr(function, "__wrapped__", None)
            return [function.__module__, code.co_name, wrapped or _enclosed(function)]
        self.bodies.add(code)
        self.modules.add(module)
        steps = list(_instructions(code))
        read = (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
        used = _settings(scope, read) | _imported(steps, scope.get("__package__"))
        names = [step.argval for step in steps if step.opcode in dis.hasname]
        enclosed, own = _enclosed(function), [function.__defaults__, function.__kwdefaults__, vars(function)]
        return [code, *own, enclosed, used, *self._members([*used.values(), *enclosed], names, set())]

    def _members(self, values: list[Any], names: list[str], seen: set[str]) -> Iterator[dict[str, Any]]:
        """What a function that uses `names` may take from the user's modules among `values`."""
        for value in values:
            if isinstance(value, ModuleType) and value.__name__ not in seen and _is_users(value.__name__):
                seen.add(value.__name__)
                self.modules.add(value.__name__)
                yield (members := _settings(vars(value), names))
                yield from self._members(list(members.values()), names, seen)


def _is_users(module: str) -> bool:
    if module == "__main__":
        return True
    top, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", None) or ""
    return top not in sys.stdlib_module_names and top != "nodecwr" and INSTALLED.isdisjoint(Path(file).parts)


def _settings(scope: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """The named globals, less those that a file works out from the machine, since a worker's would differ."""

    def of_the_machine(value: Any) -> bool:
        if isinstance(value, str | PurePath):
            return PurePath(value).is_absolute() or value in ("cpu", "cuda")
        return isinstance(value, torch.device) or isinstance(getattr(value, "__self__", value), GENERATORS)

    from_a_file = scope.get("__name__") != "__main__"
    return {
        name: scope[name]
        for name in names
        if name in scope and not name.endswith("__") and not (from_a_file and of_the_machine(scope[name]))
    }


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _imported(steps: list[dis.Instruction], package: str | None) -> dict[str, Any]:
    """The user's modules that a function imports when called. They are imported now, to be the same ever after."""
    modules = {}
    for level, taken, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            for own in ("", *(f".{name}" for name in taken.argval or ())):
                with suppress(Exception):  # if the function gets there, it will say so
                    name = resolve_name("." * level.argval + step.argval, package) + own
                    if users_home(name):
                        modules[f"import {name}"] = import_apart(name)
    return modules


def _enclosed(function: FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not filled yet
            values.append(cell.cell_contents)
    return values


def _listed(part: Any) -> Any:
    return list(part) if isinstance(part, Iterator) else part
