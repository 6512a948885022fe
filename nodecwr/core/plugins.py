"""Users' own code, named by import path: `my_models:Net`."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from nodecwr.errors import InputError


def _check_form(path: str) -> str:
    module, _, name = path.partition(":")
    if not all(word.isidentifier() for word in [*module.split("."), name]):
        raise ValueError("an import path looks like my_models:Net")
    return path


ImportPath = Annotated[str, AfterValidator(_check_form)]


def load_plugin(path: str) -> Any:
    """Import `module:name`, looking in the working folder too."""
    module, _, name = path.partition(":")
    if module not in sys.modules and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return getattr(import_module(module), name)
    except Exception as error:  # importing runs the user's code, which may raise anything
        advice = f"; write {module.removesuffix('.py')}:{name}, without the .py" if module.endswith(".py") else ""
        raise InputError(f"Cannot import {path}: {type(error).__name__}: {error}{advice}") from error
