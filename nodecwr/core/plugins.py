"""This module imports a user's code by its path, such as `my_models:Net`, and runs it apart from the caller's state."""

import pickle
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import AfterValidator
from torch import Tensor

from nodecwr.errors import InputError

INSTALLED = {"site-packages", "dist-packages"}  # a file under such a folder is a package's, and not the user's
# Two results agree if they differ by at most this share of their largest value. It was set by judgement: a GPU adds in
# any order and so needs some slack, while more would hide state that has a small effect.
AGREEMENT_TOLERANCE = 1e-4

# On a worker, this holds the pickled plug-ins of the driver's `__main__` by import path, since no import finds them.
RECEIVED_PLUGINS: dict[str, bytes] = {}
_plugin_folders: list[str] = []  # where plug-ins were imported from, and what they added to sys.path
_global_state_lock = threading.RLock()  # sys.path and the random generators belong to all threads


def _check_import_path(path: str) -> str:
    module, _, name = path.partition(":")
    if not all(word.isidentifier() for word in [*module.split("."), name]):
        raise ValueError("an import path looks like my_models:Net")
    return path


ImportPath = Annotated[str, AfterValidator(_check_import_path)]


def load_plugin(path: str) -> Any:
    """Import and return what `module:name` names. The working folder is searched too."""
    module_name, _, name = path.partition(":")
    try:
        if path in RECEIVED_PLUGINS:
            return _unpickle(RECEIVED_PLUGINS[path])
        module = sys.modules.get(module_name) or import_apart(module_name)
        return getattr(module, name)
    except Exception as error:  # importing runs the user's code, which may raise anything
        template = "Cannot import {plugin}: {error_type}: {error}"
        fields = {"plugin": path, "error_type": type(error).__name__, "error": str(error)}
        if module_name.endswith(".py"):
            template += "; write {corrected}, without the .py"
            fields["corrected"] = f"{module_name.removesuffix('.py')}:{name}"
        raise InputError.of("plugin_not_imported", template, **fields) from error


def import_apart(module_name: str) -> Any:
    """Import a user's module without letting it change the caller's `sys.path` or random states.

    The folders that it adds to `sys.path` are remembered, and are there again whenever a plug-in runs.
    """
    callers_folders = set(sys.path)
    with isolated_globals(seed=0):
        module = import_module(module_name)
        for folder in sys.path:
            if folder not in callers_folders and folder not in _plugin_folders:
                _plugin_folders.append(folder)
    return module


@cache
def _unpickle(content: bytes) -> Any:
    with isolated_globals(seed=0):
        return pickle.loads(content)


def user_module_location(module_name: str) -> Path | None:
    """Return the file or folder of the top-level module that holds this one, or None if that is not the user's."""
    top_level = module_name.partition(".")[0]
    if top_level in sys.stdlib_module_names or top_level in ("nodecwr", "__main__"):
        return None
    try:
        with _plugin_folders_on_path():
            spec = find_spec(top_level)
    except ValueError:  # the module was made in memory
        return None
    if spec is None:
        return None
    if spec.submodule_search_locations:
        location = Path(next(iter(spec.submodule_search_locations)))
    elif spec.has_location and spec.origin:
        location = Path(spec.origin)
    else:
        return None
    return location.absolute() if INSTALLED.isdisjoint(location.parts) else None


@contextmanager
def _plugin_folders_on_path() -> Iterator[None]:
    """Let imports find the user's files, since a plug-in may put an import off until it is called."""
    with _global_state_lock:
        path_list = sys.path
        callers_folders = list(path_list)
        for folder in (str(Path.cwd()), *_plugin_folders):
            if folder not in path_list:
                path_list.append(folder)
        try:
            yield
        finally:
            # A plug-in may have changed the list, or replaced it.
            path_list[:] = callers_folders
            sys.path = path_list


@contextmanager
def isolated_globals(seed: int) -> Iterator[None]:
    """Seed the global generators for a user's code, and afterwards restore their states and `sys.path`."""
    gpus = range(len(torch.cuda.default_generators))  # none until CUDA is in use, which a CPU fit must not cause
    with _plugin_folders_on_path(), torch.random.fork_rng(gpus, device_type="cuda"):
        python_state = random.getstate()
        numpy_state = np.random.get_state(legacy=False)
        try:
            reseed(seed)
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def reseed(seed: int) -> None:
    """Seed the global generators of Python, NumPy and torch. Call it only inside `isolated_globals`."""
    seed %= 2**32
    random.seed(seed)
    np.random.seed(seed)
    for generator in (torch.default_generator, *torch.cuda.default_generators):
        generator.manual_seed(seed)


def tensors_agree(first: Tensor, second: Tensor) -> bool:
    """Return whether two runs of the same code gave the same result, apart from rounding."""
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    if not first.is_floating_point() or first.numel() == 0:
        return torch.equal(first, second)
    largest = float(first.detach().nan_to_num(nan=0, posinf=0, neginf=0).abs().max())
    return torch.allclose(first, second, rtol=0, atol=AGREEMENT_TOLERANCE * largest, equal_nan=True)


def describe_result(result: Any) -> str:
    """Describe what a plug-in returned, for a message: "shape (3, 2)" or "a tuple"."""
    if isinstance(result, Tensor):
        return f"shape {tuple(result.shape)}"
    return f"a {type(result).__name__}"
