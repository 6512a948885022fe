"""What the commands that make or apply a model print."""

import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

from nodecwr.classifier import ChangedGraphWarning, Classifier
from nodecwr.classifier.folder import PREDICTIONS, REPORT
from nodecwr.cli.terminal import say
from nodecwr.model import Model


def write_model(classifier: Classifier, out: Path, overwrite: bool) -> None:
    """Save a freshly trained classifier with its report and predictions, and print how it did."""
    assert classifier.predictions is not None
    Model.of(classifier).save(out, overwrite)
    accepted = classifier.predictions["accepted"]
    say("", *classifier.summary(), f"Answered {accepted.sum():,} of {len(accepted):,} nodes: {out / PREDICTIONS}")
    say(f"Report: {out / REPORT}")


@contextmanager
def output(as_json: bool) -> Iterator[dict[str, Any]]:
    """With `as_json`, all that is said goes to standard error, and the object that the block fills is printed."""
    result: dict[str, Any] = {}
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        yield result
    if as_json:
        print(json.dumps(result, indent=1, allow_nan=False))


@contextmanager
def told_changes() -> Iterator[list[warnings.WarningMessage]]:
    """Print the block's warnings as plain lines."""
    with warnings.catch_warnings(record=True, action="always", category=ChangedGraphWarning) as caught:
        yield caught
    say(*(f"Warning: {warning.message}" for warning in caught))
