"""This module prints what the commands that make or apply a model have to say."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from nodecwr.classifier.classifier import Classifier
from nodecwr.classifier.folder import PREDICTIONS, REPORT, model_folder
from nodecwr.cli.terminal import TYPED_WORDS, say
from nodecwr.findings import with_flags
from nodecwr.model import Model


def write_model(classifier: Classifier, out: Path, overwrite: bool) -> None:
    """Save a freshly trained classifier with its report and predictions, and print how it did."""
    assert classifier.predictions is not None
    with model_folder(out, overwrite) as folder:
        model = replace(Model.of(classifier), command=TYPED_WORDS.get())
        model.write_files(folder, _worded_with_flags(classifier.metrics()))
    accepted = classifier.predictions["accepted"]
    say("", *classifier.summary())
    say(f"Answered {accepted.sum():,} of {len(accepted):,} nodes: {out / PREDICTIONS}")
    say(f"Report: {out / REPORT}")


@contextmanager
def command_output(as_json: bool) -> Iterator[dict[str, Any]]:
    """Yield an object for the block to fill. With `as_json` it is printed, and all else goes to standard error."""
    result: dict[str, Any] = {}
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        yield result
    if as_json:
        print(json.dumps(_worded_with_flags(result), indent=1, allow_nan=False))


def _worded_with_flags(content: dict[str, Any]) -> dict[str, Any]:
    """Return the object with the findings in its lists worded for the command line."""
    worded = {}
    for key, value in content.items():
        worded[key] = list(map(with_flags, value)) if isinstance(value, list) else value
    return worded
