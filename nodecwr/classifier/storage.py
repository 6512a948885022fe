"""A classifier's files: JSON and safetensors, under a format version.

Version 2 adds the device, the whole of how tables were read, a profile of them, which nodes had a label,
and a checksum of the description itself.
Its networks' `rescale` says what was done, where version 1 said what was allowed.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from math import isclose, log
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from pydantic import NonNegativeInt, TypeAdapter, ValidationError, with_config

from nodecwr.classifier.evaluation import Evaluation
from nodecwr.classifier.folder import DESCRIPTION, METRICS, WEIGHTS, read_description
from nodecwr.classifier.ledger import Ledger
from nodecwr.data.encoding import Encoding
from nodecwr.data.schema import NO_TABLES, Schema
from nodecwr.diagnostics.drift import Profile
from nodecwr.diagnostics.sampling import Sampling
from nodecwr.errors import InputError
from nodecwr.learners.learner import Arrays, Scorer
from nodecwr.learners.stored import StoredScorer
from nodecwr.rules import StoredRule
from nodecwr.rules.rule import Decisions, Threshold

FORMAT_VERSION = 2
CHECKSUM = "description_sha256"


@dataclass(frozen=True, eq=False, kw_only=True)
class _Facts:
    """What `model.json` holds just as a classifier does."""

    name: str
    seed: int
    device: str
    """The kind of device that trained it."""
    keys: dict[str, str | bool | int | float | None]
    rule: StoredRule
    threshold: Threshold
    reads: Schema
    """Pass this as `expected` to `load_graph` or `Graph.from_pandas`, to read tables as the fit did."""
    encoding: Encoding
    fingerprint: str
    """Of the graph that it was fitted on."""
    labels_fingerprint: str | None = None
    """Of the labels that were its inputs there, if it reads any."""
    profile: Profile | None = None
    importance: dict[str, float] | None = None
    """How far each column moves a node's log-odds, on average."""

    def _facts(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(_Facts)}


@with_config(extra="forbid")
@dataclass(frozen=True, kw_only=True)
class Description(_Facts):
    """The content of `model.json`, less its checksum."""

    format_version: int = FORMAT_VERSION
    class_names: tuple[str, ...]
    sizes: dict[str, NonNegativeInt]
    understood: tuple[str, ...]
    cautions: tuple[str, ...]
    rare: NonNegativeInt | None = None
    sampling: Sampling = field(default_factory=Sampling)
    weights_sha256: str
    model: StoredScorer


_JSON = TypeAdapter(Description)


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredModel(_Facts):
    """All of a classifier that is saved."""

    model: Scorer
    evaluation: Evaluation
    ledger: Ledger | None = None

    def write(self, folder: Path, metrics: Mapping[str, object]) -> None:
        model, weights = StoredScorer.of(self.model)
        order = self.evaluation.decisions.score.argsort(kind="stable")  # the nodes' order would say whose they are
        tested = {"labels": self.evaluation.labels[order], **self.evaluation.decisions[order].arrays}
        labelled = _prefixed("labelled/", self.ledger.hashes if self.ledger else {})
        content = safetensors.numpy.save(_prefixed("model/", weights) | _prefixed("test/", tested) | labelled)
        description = Description(
            **self._facts(),
            class_names=self.evaluation.class_names,
            sizes=self.evaluation.sizes,
            understood=self.evaluation.understood,
            cautions=self.evaluation.cautions,
            rare=self.evaluation.rare,
            sampling=self.evaluation.sampling,
            weights_sha256=hashlib.sha256(content).hexdigest(),
            model=model,
        )
        stored = _JSON.dump_python(description)
        (folder / WEIGHTS).write_bytes(content)
        for name, value in (DESCRIPTION, stored | {CHECKSUM: _checksum(stored)}), (METRICS, metrics):
            (folder / name).write_text(json.dumps(value, indent=1, allow_nan=False) + "\n")

    @classmethod
    def read(cls, folder: Path) -> Self:
        stored = read_description(folder)
        if (version := stored["format_version"]) > FORMAT_VERSION:
            readable = f"this nodecwr reads up to {FORMAT_VERSION}"
            raise InputError(f"{folder} has format version {version}, but {readable}. Upgrade nodecwr.")
        try:
            checksum, unsealed = stored.pop(CHECKSUM, None), version == 1
            if checksum != (None if unsealed else _checksum(stored)):
                raise ValueError(f"{DESCRIPTION} has been changed since it was saved")
            description = _from_version_1(stored) if unsealed else _JSON.validate_python(stored)
            content = (folder / WEIGHTS).read_bytes()
            if hashlib.sha256(content).hexdigest() != description.weights_sha256:
                raise ValueError(f"{WEIGHTS} is not the file that was saved with {DESCRIPTION}")
            restored = cls._restored(description, safetensors.numpy.load(content))
            if unsealed:
                _cross_check(description, restored.evaluation.decisions)
            return restored
        except ValidationError as invalid:
            first = invalid.errors()[0]
            problem = f"{'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}"
        except (KeyError, TypeError, AttributeError) as error:
            problem = f"an entry of {DESCRIPTION} is missing or of the wrong type: {error}"
        except (OSError, ValueError, safetensors.SafetensorError) as error:
            problem = str(error).removesuffix(".")
        raise InputError(f"The model in {folder} is damaged ({problem}). Restore its files, or fit it again.")

    @classmethod
    def _restored(cls, description: Description, arrays: Arrays) -> Self:
        features, classes = description.encoding.num_features, len(description.class_names)
        tested = _under("test/", arrays)
        scorer = description.model.restore(_under("model/", arrays), features, classes)
        evaluation = Evaluation(
            class_names=description.class_names,
            labels=tested.pop("labels"),
            decisions=Decisions(**tested),
            cost=description.rule.cost,
            sizes=description.sizes,
            understood=description.understood,
            cautions=description.cautions,
            rule=description.rule,
            rare=description.rare,
            sampling=description.sampling,
            in_folds=scorer.folds > 1,
        )
        ledger = Ledger(hashes) if (hashes := _under("labelled/", arrays)) else None
        return cls(**description._facts(), model=scorer, evaluation=evaluation, ledger=ledger)


def _checksum(description: dict[str, Any]) -> str:
    """Of the values, so that it outlasts a change of indentation, line endings or the order of keys."""
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()


def _from_version_1(stored: dict[str, Any]) -> Description:
    json.dumps(stored, allow_nan=False)  # raises on a number that is not finite
    reads = NO_TABLES if (layout := stored.pop("layout")) is None else {**layout, "lenient": True}
    fingerprint = stored.pop("graph_sha256")
    members = stored["model"]["ensembles"]
    model = {"learners": [one["keys"] for one in members], "mix": {"shares": [one["share"] for one in members]}}
    renamed = {"device": "cpu", "reads": reads, "fingerprint": fingerprint, "model": model}
    description = _JSON.validate_python(stored | renamed)
    # Of all that a fit could encode, rescaling changed only a matrix of counts.
    if [encoder.kind for encoder in description.encoding.encoders] != ["counts"]:
        for keys in description.model.learners:
            keys["rescale"] = False
    return replace(description, reads=description.encoding.reads(description.reads))


def _cross_check(description: Description, tested: Decisions) -> None:
    """Version 1 has no checksum, but says some things twice."""
    rule, threshold, layout = description.rule, description.threshold, description.reads
    said = "\n".join(description.understood)
    classes = ", ".join(rf"{re.escape(name)} \([\d,]+\)" for name in description.class_names[:20])
    selects = description.keys["objective"] != "plain" and rule.name == "native"
    priced = rule.name == "chow" and rule.cost and rule.cost < 1
    agreements = {
        "class_names": re.search(rf"\nClasses: {len(description.class_names):,}: {classes}", said),
        "threshold.cut": np.array_equal(tested.score >= threshold.cut, tested.accepted),
        "threshold.score": selects == (threshold.score == "selection"),
        "rule.cost or threshold.cut": not priced or isclose(threshold.cut, log(1 / (rule.cost or 1) - 1), abs_tol=1e-9),
        "layout.directed": not layout.has_edges or layout.directed == bool(re.search(r"\nEdges: \S+ directed", said)),
        "layout.has_edges": not layout.lenient or layout.has_edges != description.encoding.joins_neighbours,
    }
    for entry, agrees in agreements.items():
        if not agrees:
            raise ValueError(f"{entry} disagrees with the record of the fit")


def _prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {prefix + name: np.ascontiguousarray(array) for name, array in arrays.items()}


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
