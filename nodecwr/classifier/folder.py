"""The folder that holds a model. It appears whole or not at all, and replaces only another model."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nodecwr.errors import InputError
from nodecwr.files import temporary_sibling, writing

DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
METRICS, REPORT, PREDICTIONS = "metrics.json", "report.html", "predictions.csv"


def check_destination(path: str | Path, overwrite: bool) -> None:
    """Raise `InputError` if a model could not be saved at `path`, so that no training is spent first."""
    path = Path(path)
    if (path / DESCRIPTION).exists():
        if not overwrite:
            raise InputError(f"{path} already holds a model. Pass --overwrite to replace it.")
    elif path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists and is not a model, so it is never replaced. Choose a new folder.")
    if path.resolve() in (Path.cwd(), *Path.cwd().parents):
        raise InputError(f"{path} holds the working folder. Give the model a folder of its own.")
    parent = next(folder for folder in path.resolve().parents if folder.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"Cannot write {path}: {parent} is not a folder that can be written to.")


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
            _swap(draft, target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _swap(draft: Path, target: Path) -> None:
    if not (target / DESCRIPTION).exists():
        draft.replace(target)
        return
    old = target.rename(temporary_sibling(target))
    try:
        draft.rename(target)
    except BaseException:
        old.rename(target)
        raise
    for file in old.iterdir():
        if file.name not in (DESCRIPTION, WEIGHTS, METRICS, REPORT, PREDICTIONS):
            file.rename(target / file.name)
    shutil.rmtree(old)
