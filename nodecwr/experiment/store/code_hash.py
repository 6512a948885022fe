"""The code that a fit's result depends on, and a fingerprint of it."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from nodecwr.core.plugins import load_plugin, users_home
from nodecwr.errors import NodecwrError
from nodecwr.experiment.store.live_code import LiveCode
from nodecwr.learners.learner import Learner

OTHER_CODE = (
    "a worker's training code differs from the driver's, so it refused. Install the same version everywhere, "
    "reload a plug-in whose file or values you changed after importing it (or pass --inline), "
    "and leave the code alone while a sweep runs"
)
REDEFINED = "a plug-in was redefined while it trained. Leave the code alone while a sweep runs"


def _hash_files(files: Iterable[Path]) -> str:
    contents = (file.read_bytes().replace(b"\r\n", b"\n") for file in files)
    return hashlib.sha256(b"".join(hashlib.sha256(content).digest() for content in contents)).hexdigest()


PACKAGE = Path(__file__).parents[2]
CORE = _hash_files(sorted([*PACKAGE.glob("core/**/*.py"), *PACKAGE.glob("learners/**/*.py")]))
# By module names: how each module that they reach was imported, and the hash of the files at that time.
_files_read: dict[tuple[str, ...], tuple[dict[str, object], str]] = {}
# What plug-ins write down as they run, in a log or a cache, is no change of code: each later digest's first form.
BEFORE_RUNNING: dict[str, str] = {}


def training_code_hash(learner: Learner) -> str:
    """Covers our training code, the learner's plug-ins as they are in memory, and the user's files behind them."""
    return _hash(_live_code(learner))


def plugin_hash(path: str) -> str:
    return _hash(LiveCode({path: load_plugin(path)}))


@contextmanager
def running(learner: Learner, code_hash: str) -> Iterator[None]:
    """Raise unless the code has this hash before the block, and is not redefined in it."""
    before = _live_code(learner)
    if _hash(before) != code_hash:
        raise NodecwrError(OTHER_CODE)
    try:
        yield
    finally:
        after = _live_code(learner)
        if kept := before.bodies <= after.bodies:
            BEFORE_RUNNING[after.digest] = BEFORE_RUNNING.get(before.digest, before.digest)
    if not kept:
        raise NodecwrError(REDEFINED)


def modules_used(plugins: Iterable[str]) -> list[str]:
    """The modules that a worker must import for these plug-ins, which for one in `__main__` are those that it uses."""
    return sorted(LiveCode({path: load_plugin(path) for path in plugins}).modules)


def _live_code(learner: Learner) -> LiveCode:
    learner.check_plugins()
    return LiveCode({path: load_plugin(path) for path in learner.plugins()})


def _hash(code: LiveCode) -> str:
    parts = CORE, BEFORE_RUNNING.get(code.digest, code.digest), _files_hash(tuple(sorted(code.modules)))
    return hashlib.sha256("".join(parts).encode()).hexdigest()


def _files_hash(modules: tuple[str, ...]) -> str:
    """Read once for each import or reload, since a process keeps running the code that it imported."""

    def spec(name: str) -> object:
        return getattr(sys.modules.get(name), "__spec__", None)

    known = _files_read.get(modules)
    if not known or any(spec(name) is not own for name, own in known[0].items()):
        named = {name: Path(getattr(sys.modules.get(name), "__file__", None) or "") for name in modules}
        files = users_files(modules) | {name: file for name, file in named.items() if file.is_file()}
        known = _files_read[modules] = (
            {name: spec(name) for name in files},
            _hash_files(map(files.__getitem__, sorted(files))),
        )
    return known[1]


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
