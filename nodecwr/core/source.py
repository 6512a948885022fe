"""The code that a fit's result depends on, and a fingerprint of it."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from nodecwr.core.config import TrainConfig

INSTALLED = {"site-packages", "dist-packages"}


def training_code_hash(config: TrainConfig) -> str:
    """Covers this package, the module of each plug-in that `config` names, and the user's files that those import."""
    config.check_plugins()
    modules = [sys.modules[path.partition(":")[0]] for path in config.plugins()]
    return _hash_with_core(tuple((module.__name__, getattr(module, "__file__", None)) for module in modules))


@cache  # a process keeps running the code that it imported, whatever happens to the files
def _hash_with_core(plugins: tuple[tuple[str, str | None], ...]) -> str:
    own = users_files(name for name, _ in plugins) | {name: Path(file) for name, file in plugins if file}
    digest = hashlib.sha256()
    for path in [*sorted(Path(__file__).parent.rglob("*.py")), *(own[name] for name in sorted(own))]:
        digest.update(hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).digest())
    return digest.hexdigest()


def users_files(modules: Iterable[str]) -> dict[str, Path]:
    """The file of each module, and of all that they import, that is not part of an installed package.

    Import statements are read, not run, so a driver and its workers agree whatever each has loaded.
    """
    files: dict[str, Path] = {}
    waiting, seen = list(modules), {""}
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            waiting.append(name.rpartition(".")[0])
            if file := _source_file(name):
                files[name] = file
                waiting += _imports(name, file)
    return files


def users_home(module: str) -> Path | None:
    """The file or folder of the top-level module that holds `module`, unless that is installed or is nodecwr."""
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names or top in ("nodecwr", "__main__"):
        return None
    try:
        spec = find_spec(top)
    except ValueError:  # a module made in memory
        return None
    found = spec and [*(spec.submodule_search_locations or ()), spec.has_location and spec.origin][0]
    return Path(found).absolute() if found and INSTALLED.isdisjoint(Path(found).parts) else None


def _source_file(name: str) -> Path | None:
    if not (home := users_home(name)):
        return None
    base = home.parent.joinpath(*name.split("."))
    return next((file for file in (base / "__init__.py", base.with_suffix(".py")) if file.is_file()), None)


def _imports(name: str, file: Path) -> Iterator[str]:
    """Every name that might be a module, in functions too."""
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:  # if it is ever imported, that will say so
        return
    parents = name.split(".") + [""] * (file.name == "__init__.py")
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = [*parents[: -node.level], *filter(None, [node.module])]
            yield from (".".join([*origin, alias.name]) for alias in node.names)
