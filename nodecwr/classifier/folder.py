"""This module guards the folder that holds a model. It appears whole or not at all, and replaces only a model."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nodecwr.errors import InputError
from nodecwr.files import temporary_sibling, writing
from nodecwr.findings import Option

DESCRIPTION = "model.json"
WEIGHTS = "weights.safetensors"
METRICS = "metrics.json"
REPORT = "report.html"
PREDICTIONS = "predictions.csv"


def read_description(folder: Path) -> dict[str, Any]:
    """Return the folder's `model.json`. Other libraries write files of that name, and theirs raise `InputError`."""
    names = {"folder": str(folder), "file": DESCRIPTION}
    if not (folder / DESCRIPTION).is_file():
        raise InputError.of("not_a_model", "{folder} is not a model: it holds no {file}.", **names)
    try:
        stored = json.loads((folder / DESCRIPTION).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        template = "{folder} is not a model, or is damaged: {file} cannot be read ({problem})."
        raise InputError.of("not_a_model", template, problem=str(error), **names) from None
    is_ours = isinstance(stored, dict) and type(stored.get("format_version")) is int and "weights_sha256" in stored
    if not is_ours:
        template = "{folder} is not a model, or is damaged: its {file} is not one that nodecwr wrote."
        raise InputError.of("not_a_model", template, **names)
    return stored


def check_destination(path: str | Path, overwrite: bool) -> None:
    """Raise `InputError` if a model could not be saved at `path`, so that no training is spent first."""
    path = Path(path)
    if (path / DESCRIPTION).exists():
        try:
            read_description(path)
        except InputError as error:
            template = "{cause} So it is never replaced. Choose a new folder."
            raise InputError.of("foreign_folder", template, cause=error.finding) from None
        if not overwrite:
            template = "{path} already holds a model. Pass {overwrite} to replace it."
            raise InputError.of("model_exists", template, path=str(path), overwrite=Option("overwrite", True))
    elif path.exists() and (not path.is_dir() or any(path.iterdir())):
        template = "{path} exists and is not a model, so it is never replaced. Choose a new folder."
        raise InputError.of("foreign_folder", template, path=str(path))

    if path.resolve() in (Path.cwd(), *Path.cwd().parents):
        template = "{path} holds the working folder. Give the model a folder of its own."
        raise InputError.of("working_folder", template, path=str(path))
    parent = next(folder for folder in path.resolve().parents if folder.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        template = "Cannot write {path}: {parent} is not a folder that can be written to."
        raise InputError.of("cannot_write", template, path=str(path), parent=str(parent))


@contextmanager
def model_folder(path: str | Path, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder, which becomes `path` if the block ends well. The user's own files there stay."""
    check_destination(path, overwrite)
    target = Path(path).resolve()
    draft = temporary_sibling(target)
    try:
        with writing(path):
            draft.mkdir(parents=True)
            yield draft
            check_destination(path, overwrite)
            _put_in_place(draft, target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _put_in_place(draft: Path, target: Path) -> None:
    if not (target / DESCRIPTION).exists():
        draft.replace(target)
        return
    old_model = target.rename(temporary_sibling(target))
    try:
        draft.rename(target)
    except BaseException:
        old_model.rename(target)
        raise
    for file in old_model.iterdir():
        if file.name not in (DESCRIPTION, WEIGHTS, METRICS, REPORT, PREDICTIONS):
            file.rename(target / file.name)
    shutil.rmtree(old_model)
