"""This module finds the source files behind a plug-in, and knows whether this process runs what they now hold.

Python keeps running the code that it imported, and does not record when that was. So a file is known to hold the
running code only if it has not been written since before the import: since `note_before_import` saw it, or else since
the process began. A reload changes nothing here, because other modules may still hold the old functions.
"""

import ast
import hashlib
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path

import psutil

from nodecwr.core.plugins import user_module_location

LINUX_TICK_SECONDS = 0.01  # Linux rounds the start of a process down to this

# When each file had last been written, and its content's hash, at a moment when nothing had imported it.
_state_before_import: dict[Path, tuple[float, str]] = {}


def hash_contents(contents: Iterable[bytes]) -> str:
    """Return one hash for the contents of several files. Windows line ends make no difference."""
    state = hashlib.sha256()
    for content in contents:
        state.update(hashlib.sha256(content.replace(b"\r\n", b"\n")).digest())
    return state.hexdigest()


def users_files(modules: Iterable[str]) -> dict[str, Path]:
    """Return the files of these modules and of all that they import, by module, without the installed packages.

    Import statements are read and not run, so a driver and its workers agree whatever each has loaded.
    """
    files = {}
    visited = set()
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if not module or module in visited:
            continue
        visited.add(module)
        package = module.rpartition(".")[0]
        waiting.append(package)
        file = _users_file(module)
        if file:
            files[module] = file
            waiting += imported_names(module, file)
    return files


def imported_names(module: str, file: Path) -> Iterator[str]:
    """Yield every name in the file's import statements that might be a module, those inside functions too."""
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:  # if the file is ever imported, that will say so
        return
    package = module.split(".")
    if file.name != "__init__.py":
        package.pop()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            # One leading dot is the file's own package, and each further dot goes up a level.
            origin = package[: len(package) - node.level + 1] if node.level else []
            if node.module:
                origin.append(node.module)
            yield from (".".join([*origin, alias.name]) for alias in node.names)


def loaded_file(module: str) -> Path | None:
    """Return the file from which a module was imported, or None if it is not imported or has no file."""
    name = getattr(sys.modules.get(module), "__file__", None)
    return Path(name) if name and Path(name).is_file() else None


def note_before_import(modules: Iterable[str]) -> None:
    """Record the state of the files behind these modules, but for those whose code this process may hold already."""
    files = users_files(modules)
    maybe_in_use = users_files(module for module in files if module in sys.modules)
    for module, file in files.items():
        if module not in maybe_in_use:
            _state_before_import[file] = _state(file)


def holds_the_running_code(module: str, file: Path) -> bool:
    """Return whether it is certain that this process runs the file as it is now, or will once it imports it."""
    if file in _state_before_import:
        unchanged = _state(file) == _state_before_import[file]
    else:
        unchanged = _last_written(file) <= _process_start()
    return unchanged and not _has_stale_cache(module, file)


def _users_file(module: str) -> Path | None:
    home = user_module_location(module)
    if not home:
        return None
    stem = home.parent.joinpath(*module.split("."))
    for file in (stem / "__init__.py", stem.with_suffix(".py")):
        if file.is_file():
            return file
    return None


def _state(file: Path) -> tuple[float, str]:
    return _last_written(file), hash_contents([file.read_bytes()])


def _last_written(file: Path) -> float:
    status = file.stat()
    return max(status.st_mtime, status.st_ctime)  # a file that was moved into place keeps its old mtime


def _has_stale_cache(module: str, file: Path) -> bool:
    """Python's __pycache__ misses an edit that keeps the file's size and falls in the same second as the last."""
    if module == "__main__" or module not in sys.modules:
        return False
    loader = SourceFileLoader(module, str(file))
    return loader.get_code(module) != loader.source_to_code(file.read_bytes(), str(file))


def _process_start() -> float:
    """Return when this process began. A forked child has its parent's modules, so it began with its parent."""
    process = psutil.Process()
    with suppress(psutil.Error):
        for ancestor in process.parents():
            if ancestor.cmdline() != process.cmdline():
                break
            process = ancestor
    if sys.platform != "linux":
        return process.create_time()
    # psutil adds a boot time in whole seconds, which would date the start up to a second early.
    boot_time = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return process.create_time() - psutil.boot_time() + boot_time + LINUX_TICK_SECONDS
