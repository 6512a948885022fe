"""This module writes a classifier as JSON and safetensors, under a format version, and reads it back.

`model.json` describes the model, with a checksum of itself and of `weights.safetensors`. That file holds the weights
under `model/`, the decisions on the test nodes under `test/`, and the split record's hashes under `labelled/`.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from pydantic import NonNegativeInt, TypeAdapter, ValidationError, with_config

from nodecwr.classifier.evaluation import Evaluation
from nodecwr.classifier.folder import DESCRIPTION, METRICS, WEIGHTS, read_description
from nodecwr.classifier.migrations import FORMAT_VERSION, has_checksum, migrate
from nodecwr.classifier.periods import Period
from nodecwr.classifier.predictions import Workload
from nodecwr.classifier.split_record import SplitRecord
from nodecwr.data.encoding import Encoding
from nodecwr.data.identity import RowSketch
from nodecwr.data.schema import Schema
from nodecwr.diagnostics.drift import Profile
from nodecwr.diagnostics.sampling import Sampling
from nodecwr.errors import InputError
from nodecwr.findings import Finding
from nodecwr.learners.given_scores import GivenScores
from nodecwr.learners.scorer import Arrays, Scorer
from nodecwr.learners.stored import StoredScorer
from nodecwr.rules import ConformalRule, StoredRule
from nodecwr.rules.rule import Decisions, Threshold

CHECKSUM = "description_sha256"


@dataclass(frozen=True, eq=False, kw_only=True)
class _SharedFields:
    """`model.json` holds these just as a classifier does."""

    name: str
    """The name of the graph that it was fitted on."""
    seed: int
    device: str
    """The kind of device that trained it."""
    keys: dict[str, str | bool | int | float | None]
    """The keys of its learner, defaults included."""
    rule: StoredRule
    threshold: Threshold
    reads: Schema
    """Pass this as `expected` to `load_graph` or `Graph.from_pandas`, to read tables as the fit did."""
    encoding: Encoding
    fingerprint: str
    """A hash of the graph that it was fitted on."""
    labels_fingerprint: str | None = None
    """A hash of the labels that were its inputs there, if it reads any."""
    profile: Profile
    """What its input looked like, to tell when that has changed."""
    fold_starts: tuple[float, ...] = ()
    """The time from which each forward fold's model scores the nodes."""
    importance: dict[str, float] | None = None
    """How far each column moves a node's log-odds, on average."""
    workload: Workload | None = None
    """What became of the unlabelled nodes of the fit."""

    def _shared_fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(_SharedFields)}


@with_config(extra="forbid")
@dataclass(frozen=True, kw_only=True)
class Description(_SharedFields):
    """This is the content of `model.json`, less its checksum."""

    format_version: int = FORMAT_VERSION
    class_names: tuple[str, ...]
    sizes: dict[str, NonNegativeInt]
    data_summary: tuple[Finding, ...]
    cautions: tuple[Finding, ...]
    rare_class: NonNegativeInt | None
    absent_classes: tuple[NonNegativeInt, ...] = ()
    tested_in_folds: bool
    periods: tuple[Period, ...] = ()
    sampling: Sampling
    row_sketch: RowSketch | None
    group_names: tuple[str, ...] = ()
    weights_sha256: str
    model: StoredScorer | None
    given_scores: GivenScores | None = None
    """This stands in the place of `model` if nothing was trained."""


_DESCRIPTION_ADAPTER = TypeAdapter(Description)


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredModel(_SharedFields):
    """This is all of a classifier that is saved."""

    model: Scorer
    evaluation: Evaluation
    split_record: SplitRecord

    @property
    def certified(self) -> bool | None:
        """Whether all that was asked for is certified for the unlabelled nodes. None if the aim has no guarantee."""
        if not self.rule.needs_calibration or isinstance(self.rule, ConformalRule):
            return None
        groups = range(len(self.evaluation.group_names))
        has_every_group = all(self.threshold.of_group(group) for group in groups)
        all_passed = all(certificate.certified for certificate in self.threshold.all_certificates)
        return self.guaranteed and all_passed and has_every_group

    @property
    def guaranteed(self) -> bool:
        """Whether any part of the aim is certified for the unlabelled nodes."""
        any_passed = any(certificate.certified for certificate in self.threshold.all_certificates)
        return any_passed and self.evaluation.sampling.covers == "unlabelled"

    def write_files(self, folder: Path, metrics: Mapping[str, object]) -> None:
        """Write the model and `metrics.json` into a folder that exists."""
        evaluation = self.evaluation
        given_scores = self.model if isinstance(self.model, GivenScores) else None
        model, weights = (None, {}) if given_scores else StoredScorer.of(self.model)
        # In their own order, the test nodes' labels would say whose they are.
        by_score = evaluation.decisions.score.argsort(kind="stable")
        tested = {"labels": evaluation.labels[by_score], **evaluation.decisions[by_score].arrays}
        arrays = _add_prefix("model/", weights)
        arrays |= _add_prefix("test/", tested)
        arrays |= _add_prefix("labelled/", self.split_record.id_hashes)
        content = safetensors.numpy.save(arrays)
        (folder / WEIGHTS).write_bytes(content)

        description = Description(
            **self._shared_fields(),
            class_names=evaluation.class_names,
            sizes=evaluation.sizes,
            data_summary=evaluation.data_summary,
            cautions=evaluation.cautions,
            rare_class=evaluation.rare_class,
            absent_classes=evaluation.absent_classes,
            tested_in_folds=evaluation.in_folds,
            periods=evaluation.periods,
            sampling=evaluation.sampling,
            row_sketch=self.split_record.sketch,
            weights_sha256=hashlib.sha256(content).hexdigest(),
            model=model,
            given_scores=given_scores,
            group_names=evaluation.group_names,
        )
        stored = _DESCRIPTION_ADAPTER.dump_python(description)
        _write_json(folder / DESCRIPTION, stored | {CHECKSUM: _checksum(stored)})
        _write_json(folder / METRICS, metrics)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read a model of any released format. Raise `InputError` if it is damaged, or of a later format."""
        stored = read_description(folder)
        if stored["format_version"] > FORMAT_VERSION:
            template = "{folder} has format version {version}, but this nodecwr reads up to {newest}. Upgrade nodecwr."
            version = stored["format_version"]
            raise InputError.of("newer_format", template, folder=str(folder), version=version, newest=FORMAT_VERSION)
        try:
            arrays = _read_verified(folder, stored)
            description = _DESCRIPTION_ADAPTER.validate_python(migrate(stored, _arrays_under("test/", arrays)))
            return cls._restore(description, arrays)
        except ValidationError as invalid:
            first = invalid.errors()[0]
            reason = first.get("ctx", {}).get("error", first["msg"])
            problem = f"{'.'.join(map(str, first['loc']))}: {reason}"
        except (LookupError, TypeError, AttributeError) as error:
            problem = f"an entry of {DESCRIPTION} is missing or of the wrong type: {error}"
        except (OSError, ValueError, safetensors.SafetensorError) as error:
            problem = str(error).removesuffix(".")
        template = "The model in {folder} is damaged ({problem}). Restore its files, or fit it again."
        raise InputError.of("damaged_model", template, folder=str(folder), problem=problem)

    @classmethod
    def _restore(cls, description: Description, arrays: Arrays) -> Self:
        model: Scorer | None = description.given_scores
        if description.model:
            weights = _arrays_under("model/", arrays)
            model = description.model.restore(weights, description.encoding.num_features, len(description.class_names))
        if model is None:
            raise ValueError(f"{DESCRIPTION} describes no model")
        tested = _arrays_under("test/", arrays)
        evaluation = Evaluation(
            labels=tested.pop("labels"),
            decisions=Decisions(**tested),
            rule=description.rule,
            rare_class=description.rare_class,
            class_names=description.class_names,
            sizes=description.sizes,
            data_summary=description.data_summary,
            cautions=description.cautions,
            sampling=description.sampling,
            absent_classes=description.absent_classes,
            in_folds=description.tested_in_folds,
            periods=description.periods,
            group_names=description.group_names,
        )
        split_record = SplitRecord(_arrays_under("labelled/", arrays), description.row_sketch)
        return cls(**description._shared_fields(), model=model, evaluation=evaluation, split_record=split_record)


def _read_verified(folder: Path, stored: dict[str, Any]) -> Arrays:
    """Take the checksum out of `stored`, and return the arrays. Raise `ValueError` if either file has been changed."""
    checksum = stored.pop(CHECKSUM, None)
    if checksum != (_checksum(stored) if has_checksum(stored) else None):
        raise ValueError(f"{DESCRIPTION} has been changed since it was saved")
    content = (folder / WEIGHTS).read_bytes()
    if hashlib.sha256(content).hexdigest() != stored["weights_sha256"]:
        raise ValueError(f"{WEIGHTS} is not the file that was saved with {DESCRIPTION}")
    return safetensors.numpy.load(content)


def _checksum(description: dict[str, Any]) -> str:
    """Return a hash of the values, which outlasts a change of indentation, line endings or the order of keys."""
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()


def _write_json(path: Path, content: Mapping[str, object]) -> None:
    path.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n")


def _add_prefix(prefix: str, arrays: Arrays) -> Arrays:
    return {prefix + name: np.ascontiguousarray(array) for name, array in arrays.items()}


def _arrays_under(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays whose names start with the prefix, under the rest of their names."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
