"""A classifier's files: JSON and safetensors, under a format version."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from nodecwr.classifier.evaluation import Evaluation
from nodecwr.classifier.folder import DESCRIPTION, METRICS, WEIGHTS
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Layout
from nodecwr.errors import InputError
from nodecwr.rules import Decisions, Rule, Threshold

if TYPE_CHECKING:
    from nodecwr.classifier.classifier import Classifier

FORMAT_VERSION = 1


def write_files(classifier: Classifier, folder: Path) -> None:
    model, weights = classifier.model.to_stored()
    evaluation = classifier.evaluation
    tested = {"labels": evaluation.labels, **vars(evaluation.decisions)}
    arrays = _prefixed("model/", weights) | _prefixed("test/", tested)
    content = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    description = {
        "format_version": FORMAT_VERSION,
        "name": classifier.name,
        "seed": classifier.seed,
        "keys": classifier.keys,
        "class_names": classifier.class_names,
        "rule": classifier.rule.model_dump(),
        "threshold": classifier.threshold.model_dump(),
        "layout": classifier.layout and asdict(classifier.layout),
        "sizes": evaluation.sizes,
        "understood": evaluation.understood,
        "cautions": evaluation.cautions,
        "graph_sha256": classifier.fingerprint,
        "weights_sha256": hashlib.sha256(content).hexdigest(),
        "model": model,
        "encoding": classifier.encoding.model_dump(),
    }
    (folder / WEIGHTS).write_bytes(content)
    for name, value in ((DESCRIPTION, description), (METRICS, classifier.metrics())):
        (folder / name).write_text(json.dumps(value, indent=1, allow_nan=False) + "\n")


def read_fields(folder: Path) -> dict[str, Any]:
    """The arguments of `Classifier`."""
    if not (folder / DESCRIPTION).is_file():
        raise InputError(f"{folder} is not a model: it holds no {DESCRIPTION}.")
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if (version := description["format_version"]) != FORMAT_VERSION:
            raise InputError(
                f"{folder} has format version {version}, but this nodecwr reads {FORMAT_VERSION}. Upgrade nodecwr."
            )
        content = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(content).hexdigest() != description["weights_sha256"]:
            raise ValueError(f"{WEIGHTS} is not the file that was saved with {DESCRIPTION}")
        return _restored(description, safetensors.numpy.load(content))
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"The model in {folder} is damaged ({type(error).__name__}: {error}).") from None


def _restored(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    from nodecwr.core.model import Model

    rule, tested = Rule(**description["rule"]), _under("test/", arrays)
    return {
        "name": description["name"],
        "seed": description["seed"],
        "keys": description["keys"],
        "model": Model.from_stored(description["model"], _under("model/", arrays)),
        "encoding": Encoding(**description["encoding"]),
        "layout": description["layout"] and Layout(**description["layout"]),
        "rule": rule,
        "threshold": Threshold(**description["threshold"]),
        "fingerprint": description["graph_sha256"],
        "evaluation": Evaluation(
            class_names=tuple(description["class_names"]),
            labels=tested.pop("labels"),
            decisions=Decisions(**tested),
            cost=rule.cost,
            sizes=description["sizes"],
            understood=tuple(description["understood"]),
            cautions=tuple(description["cautions"]),
        ),
    }


def _prefixed(prefix: str, arrays: dict[str, Any]) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in arrays.items()}


def _under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
