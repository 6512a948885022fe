"""A fit is stored under a hash of the source files that trained it: ours, and those behind the user's plug-ins.

Code that no file is known to hold gets a random hash, so its fits are stored but never reused.
"""

import ast
import secrets
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import count
from pathlib import Path

from nodecwr.core.plugins import load_plugin
from nodecwr.errors import NodecwrError
from nodecwr.experiment.store.fits import digest
from nodecwr.experiment.store.source_files import (
    hash_contents,
    holds_the_running_code,
    imported_names,
    loaded_file,
    note_before_import,
    users_files,
)
from nodecwr.findings import Finding
from nodecwr.learners.learner import Learner

PACKAGE = Path(__file__).parents[2]
# The files of this package that decide a fit's result, as glob patterns.
TRAINING_CODE = ("core/**/*.py", "learners/**/*.py", "classifier/pipeline.py", "data/folds.py")

# They are read now, as they are imported, because they may have been edited by the time of the first sweep.
_training_sources = [file.read_bytes() for pattern in TRAINING_CODE for file in sorted(PACKAGE.glob(pattern))]
_training_bytes_hash = hash_contents(_training_sources)
_script_sweep_numbers = count()
# For each hash that `require_same_code` has accepted: the import spec, then, of each module behind it.
_accepted: dict["CodeHash", dict[str, object]] = {}


@dataclass(frozen=True)
class CodeHash:
    """This identifies the code that trains a learner.

    Attributes:
        package: The hash of our own training code.
        files: The hash of the files of the modules below, and of all the user's files that they import.
        modules: The importable modules of the plug-ins. A worker imports them.
        script_imports: The user's modules that a script with plug-ins imports. A worker may never need them.
        driver_only: What no worker can check: the hash of the user's script, or a random text that prevents reuse.
        package_bytes: The hash of our training code, comments and all. A worker that has the same need not parse it.
    """

    package: str
    files: str
    modules: tuple[str, ...] = ()
    script_imports: tuple[str, ...] = ()
    driver_only: str = ""
    package_bytes: str = _training_bytes_hash

    @property
    def digest(self) -> str:
        """The one text that goes into a fit's hash."""
        return digest(self.package, self.files, self.driver_only)


class CodeHasher:
    """One sweep's hasher gives the same plug-ins the same hash throughout. `notes` says why any will not be reused."""

    def __init__(self) -> None:
        self.notes: list[Finding] = []
        self._hashes: dict[tuple[str, ...], CodeHash] = {}

    def hash(self, plugins: Iterable[str]) -> CodeHash:
        """Return the hash of our training code together with these plug-ins, which are given as import paths."""
        paths = tuple(plugins)
        if paths not in self._hashes:
            self._hashes[paths] = self._new_hash(paths)
        return self._hashes[paths]

    def _new_hash(self, paths: tuple[str, ...]) -> CodeHash:
        modules = plugin_modules(paths)
        script = _running_script() if "__main__" in modules else None
        if script:
            modules.remove("__main__")
        script_imports = set(users_files(imported_names("__main__", script))) if script else set()

        obstacle = _why_not_reusable(modules, script_imports, script)
        if obstacle:
            if obstacle not in self.notes:
                self.notes.append(obstacle)
            return CodeHash(package_hash(), files=_hash_modules(()), driver_only=secrets.token_hex(16))

        return CodeHash(
            package=package_hash(),
            files=_hash_modules(modules | script_imports),
            modules=tuple(sorted(modules)),
            script_imports=tuple(sorted(script_imports)),
            driver_only=self._hash_script(script) if script else "",
        )

    def _hash_script(self, script: Path) -> str:
        """A script's globals may follow its arguments, and change between its sweeps, while its file stays the same."""
        return digest(hash_contents([script.read_bytes()]), sys.argv[1:], self._number_in_script)

    @cached_property
    def _number_in_script(self) -> int:
        return next(_script_sweep_numbers)


def _why_not_reusable(modules: set[str], script_imports: set[str], script: Path | None) -> Finding | None:
    """Return a note for the user, unless files are known to hold all the code that this process runs."""
    for module in sorted(modules):
        if module == "__main__" or not loaded_file(module):
            return Finding(
                "plugin_without_source",
                "The plug-ins of {module} have no source file, so each sweep trains their fits again. "
                "Put them in a module for a sweep to resume.",
                module=module,
            )
    files = users_files(modules | script_imports)
    if script:
        files["__main__"] = script
    for module, file in files.items():
        if not holds_the_running_code(module, file):
            return Finding(
                "plugin_edited",
                "{file} may have been edited since Python imported it, so its fits are trained anew and will "
                "not be reused. This process runs the code that it imported, and Ray's workers import the "
                "file. Save the file and start Python again for a sweep to resume.",
                file=file.name,
            )
    return None


def training_code_hash(learner: Learner) -> str:
    """Return the hash under which a new sweep would store this learner's fits."""
    return CodeHasher().hash(learner.plugins()).digest


def require_same_code(expected: CodeHash | None) -> None:
    """Raise `NodecwrError` unless this process runs the code that a job's fits will be stored under.

    Once that is so, editing a file does no harm until a module is imported or reloaded.
    """
    if expected is None:
        return
    specs = _accepted.get(expected)
    if specs is not None and all(_import_spec(module) is spec for module, spec in specs.items()):
        return

    hashed_modules = [*expected.modules, *expected.script_imports]
    note_before_import(hashed_modules)
    for module in expected.modules:
        load_plugin(f"{module}:__name__")
    files = users_files(hashed_modules)
    same_package = expected.package_bytes == _training_bytes_hash or expected.package == package_hash()
    same_files = same_package and _hash_modules(hashed_modules) == expected.files
    if not (same_files and all(holds_the_running_code(module, file) for module, file in files.items())):
        raise NodecwrError.of(
            "other_training_code",
            "a worker's training code differs from the driver's, so it refused. Install the same version everywhere, "
            "and leave the code alone while a sweep runs",
        )
    _accepted[expected] = {module: _import_spec(module) for module in files}


def plugin_modules(paths: Iterable[str]) -> set[str]:
    """Import the plug-ins, and return the modules that their paths name and those that define them."""
    modules = set()
    for path in paths:
        named_module = path.partition(":")[0]
        note_before_import([named_module])
        plugin = load_plugin(path)
        modules.add(named_module)
        defining_module = getattr(plugin, "__module__", None)
        if defining_module == "__main__" or (defining_module and users_files([defining_module])):
            modules.add(defining_module)
    return modules


@cache
def package_hash() -> str:
    """Return the hash of our training code. Comments, docstrings and layout make no difference to it."""
    return hash_contents(syntax_of(source).encode() for source in _training_sources)


def syntax_of(source: bytes) -> str:
    """Return a file's syntax tree as text, without its docstrings."""
    tree = ast.parse(source)
    scopes: list[ast.Module | ast.ClassDef | ast.FunctionDef] = [tree]
    while scopes:
        scope = scopes.pop()
        if ast.get_docstring(scope, clean=False) is not None:
            del scope.body[0]
        scopes += [node for node in scope.body if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    return ast.dump(tree, annotate_fields=False)


def _hash_modules(modules: Collection[str]) -> str:
    """Hash the user's files behind these modules. Of an installed package, only the named module's file counts."""
    files = users_files(modules)
    for module in modules:
        file = loaded_file(module)
        if file:
            files.setdefault(module, file)
    return hash_contents(files[module].read_bytes() for module in sorted(files))


def _running_script() -> Path | None:
    """Return the file that Python was started with. Some notebooks set `__file__` too, but run any cells."""
    file = loaded_file("__main__")
    return file if file and file.name == Path(sys.argv[0]).name else None


def _import_spec(module: str) -> object:
    """Each import or reload of a module gives it a new spec."""
    return getattr(sys.modules.get(module), "__spec__", None)
