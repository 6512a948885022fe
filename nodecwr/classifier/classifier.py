"""A fitted classifier: its decisions on any graph."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nodecwr.classifier.evaluation import Evaluation
from nodecwr.classifier.folder import model_folder
from nodecwr.classifier.ledger import Ledger
from nodecwr.classifier.predictions import decision_table
from nodecwr.classifier.review import Decided
from nodecwr.classifier.scoring import Inputs
from nodecwr.classifier.storage import FORMAT_VERSION, StoredModel
from nodecwr.classifier.summary import MOST_CLASSES, figure_lines, first_warnings, labels_line, tally_line
from nodecwr.core.arrays import GraphArrays
from nodecwr.core.probe import choose_device
from nodecwr.data.graph import Graph
from nodecwr.data.schema import folded
from nodecwr.diagnostics.drift import Profile
from nodecwr.errors import InputError
from nodecwr.rules import RULE_KEYS

MOST_CHANGES = 10


class ChangedGraphWarning(UserWarning):
    """A graph differs from the fit's in a way that matters: a column has drifted, or edges go unused."""


class VoidGuaranteeWarning(ChangedGraphWarning):
    """The input is not the one that was certified."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Classifier(StoredModel):
    predictions: pd.DataFrame | None = None
    """The decisions on that graph; None once saved and loaded, as are the next two."""
    reasons: pd.Series | None = None
    """For the rows of `predictions` that the report lists."""
    doubtful: pd.DataFrame | None = None
    """Labels that are probably wrong, the least likely first: node_id, label, probability and best_guess."""

    def __repr__(self) -> str:
        return f"<Classifier: {self.model.describe()}; {self.rule.describe(self.threshold)}>"

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.evaluation.class_names

    @property
    def certified(self) -> bool | None:
        """Whether all that was asked for is certified for the unlabelled nodes. None if the aim has no guarantee."""
        certificates = self.threshold.certificates
        return (
            all(one.certified for one in certificates) and not self.evaluation.sampling.void if certificates else None
        )

    def promise(self) -> str | None:
        """The guarantees with their limits, or why there is none. None unless one was asked for."""
        if not (certificates := self.threshold.certificates):
            return None
        said = " ".join(one.describe() for one in certificates)
        if not any(one.certified for one in certificates):
            return f"{said} The aims --cost and --coverage answer without a guarantee."
        if void := self.evaluation.sampling.void:
            return f"{void} For nodes like the calibration nodes only: {said[0].lower()}{said[1:]}"
        sample = "positives" if self.rule.base_rate else "ones"
        extra = " Extra nodes count among the unlabelled ones." * bool(self.evaluation.sizes.get("extra"))
        return (
            f"{said} That holds on this graph, for nodes like the labelled ones and against labels of their quality:"
            f" it reaches unlabelled nodes only if the labelled {sample} were a random sample.{extra}"
        )

    def summary(self) -> list[str]:
        """The result, as `fit` prints it."""
        evaluation = self.evaluation
        tallied = None if self.predictions is None else tally_line(self.predictions, evaluation.positive)
        neglected = [] if evaluation.uneven else evaluation.neglected[:MOST_CLASSES]
        lines = [
            *(f"Warning: {warning}" for warning in first_warnings(evaluation)),
            *figure_lines(evaluation),
            self.promise(),
            f"Model: {self.model.describe()}; it {self.rule.describe(self.threshold)}.",
            labels_line(evaluation.sizes, self.model.folds),
            *(f'Warning: class "{one.name}" is seldom found. {one.describe()}' for one in neglected),
            *(f"Warning: {caution}" for caution in evaluation.cautions),
            tallied,
        ]
        return [line for line in lines if line]

    def predict(
        self, graph: Graph, device: str | None = None, *, explain: bool = False, allow_drift: bool = False
    ) -> pd.DataFrame:
        """A row a node, with the columns of `predictions.csv`. `prediction` is missing where it is rejected.

        By default it runs on the kind of device that trained it, if this machine has one that works.
        Input that is plainly broken raises `InputError`, unless `allow_drift`; milder change is a warning.
        """
        arrays, device = self._checked(graph, allow_drift), self._device(device)
        inputs = self.inputs(graph)
        strange = graph.y[(graph.y >= 0) & (graph.labels_among(self.class_names) < 0)]
        if len(strange) and self.model.reads_labels():
            example = graph.class_names[strange[0]]
            message = f'Labels of classes that the model lacks, such as "{example}", are not used: {len(strange):,}.'
            warnings.warn(message, ChangedGraphWarning, stacklevel=2)
        if self.guaranteed and arrays.digest != self.fingerprint:
            message = "This graph differs from the certified one, so the guarantee does not hold on it."
            warnings.warn(message, VoidGuaranteeWarning, stacklevel=2)
        elif self.guaranteed and self.labels_fingerprint not in (None, inputs.digest):
            message = "The model reads labels, and these differ from the certified ones, so the guarantee is void."
            warnings.warn(message, VoidGuaranteeWarning, stacklevel=2)
        decisions = self.rule.decide(inputs.scores(self.model, arrays, device), self.threshold)
        parts = (self.ledger or Ledger({})).parts(graph)
        table = decision_table(graph, self.class_names, decisions, self.rule.positive, parts)
        if explain:
            table["reasons"] = Decided(self, graph, arrays, inputs, device, decisions).reasons()
        return table

    def evaluate(self, graph: Graph, device: str | None = None, *, allow_drift: bool = False) -> Evaluation:
        """The figures on labels that the fit never saw. None of them is an input, and extra ones are not scored."""
        if self.ledger is None:
            raise InputError(
                "This model does not record which labels its fit saw, so none is known to be new. Fit it again."
            )
        arrays, device = self._checked(graph, allow_drift), self._device(device)
        y = graph.labels_among(self.class_names)
        new = (graph.y >= 0) & self.ledger.parts(graph).isna().to_numpy()
        extra, strange = new & graph.extra, new & ~graph.extra & (y < 0)
        reasons = {"extra, and so no random sample": extra.sum(), "of classes that the model lacks": strange.sum()}
        cautions = tuple(f"Not scored, being {why}: {count:,} new labels." for why, count in reasons.items() if count)
        if not (scored := new & ~extra & ~strange).any():
            problem = f"{graph.name or 'The graph'} has no label that the fit did not see and that can be scored."
            raise InputError(" ".join([problem, *cautions, "Name new labels with --label or --labels."]))
        inputs, nodes = self.inputs(graph.without_labels(new)), np.flatnonzero(scored)
        decisions = self.rule.decide(inputs.scores(self.model, arrays, device), self.threshold)
        tested = replace(
            self.evaluation, labels=y[nodes], decisions=decisions[nodes], cautions=cautions, in_folds=False
        )
        sampling = Decided(self, graph, arrays, inputs, device, decisions).sampling(nodes, nodes)
        return replace(tested, sizes={"test": len(nodes)}, sampling=sampling)

    def inputs(self, graph: Graph) -> Inputs:
        return Inputs.of(graph, self.class_names, self.ledger, self.model.folds)

    @property
    def guaranteed(self) -> bool:
        """Whether any part of the aim is certified."""
        return any(one.certified for one in self.threshold.certificates) and not self.evaluation.sampling.void

    def _device(self, device: str | None) -> str:
        return choose_device(device or ("cpu" if self.device == "cpu" else None))

    def _checked(self, graph: Graph, allow_drift: bool) -> GraphArrays:
        self._require_as_fitted(graph)
        arrays, profile = self.encoding.apply(graph), self.profile
        profile = profile or Profile.guessed(self.encoding, self.evaluation.understood)
        changes = profile.changes(
            graph, self.encoding, self.reads, self.model.reads_edges() or self.encoding.reads_edges
        )
        if (broken := [change.text for change in changes if change.broken]) and not allow_drift:
            advice = "Mend the input, fit again, or pass --allow-drift (allow_drift=True in Python or a request)."
            raise InputError("\n".join([*broken[:MOST_CHANGES], advice]))
        for change in sorted(changes, key=lambda change: not change.broken)[:MOST_CHANGES]:
            warnings.warn(change.text, ChangedGraphWarning, stacklevel=3)
        if changes[MOST_CHANGES:]:
            warnings.warn(f"{len(changes) - MOST_CHANGES:,} more columns have changed.", ChangedGraphWarning, 3)
        return arrays

    def _require_as_fitted(self, graph: Graph) -> None:
        as_fitted = "expected=model.reads"
        if not isinstance(graph, Graph):
            raise InputError(
                f"predict takes a Graph, not {type(graph).__name__}. Use Graph.from_pandas(nodes, edges, {as_fitted}), "
                f"load_graph(data, {as_fitted}) or Graph.from_pyg(data)."
            )
        if self.encoding.joins_neighbours or self.encoding.keys_only:
            if graph.num_edges:
                joined = "nodes with the same key" if self.encoding.keys_only else "nearest neighbours"
                message = f"The model was fitted without edges, so these are not used: {joined} are joined."
                warnings.warn(message, ChangedGraphWarning, stacklevel=4)
        elif not graph.edges_given and (self.model.reads_edges() or self.encoding.reads_edges):
            raise InputError("The model was fitted with edges, but the graph has none. Give them, even if empty.")
        for table in self.encoding.edge_tables:
            if table.lost_direction(graph):
                message = (
                    f'The model uses the direction of "{table.table}", but here they are listed both ways or in the '
                    "nodes' order. List each edge from its source to its target, as for the fit."
                )
                warnings.warn(message, ChangedGraphWarning, stacklevel=4)
        if not graph.schema:
            return
        if graph.num_edges and self.reads.has_edges and graph.schema.directed != self.reads.directed:
            fitted = "directed" if self.reads.directed else "undirected"
            raise InputError(f"The model was fitted on {fitted} edges; read the new ones the same way (--directed).")
        commas = {folded(name) for name, column in self.reads.types.items() if column.notation == ","}
        if misread := [name for name, own in graph.schema.types.items() if own.assumed and folded(name) in commas]:
            raise InputError(
                f'The fit read "{misread[0]}" with a decimal comma, but this graph has a point there. '
                f"Read it with {as_fitted}, or name its mark with decimal=."
            )

    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        positive, void = self.evaluation.positive, self.evaluation.sampling.void
        found = self.threshold.model_dump(include={"certificate", "recall", "precision"})
        tests = {name: own and own | {"certified": own["certified"] and not void} for name, own in found.items()}
        return {
            "format_version": FORMAT_VERSION,
            "data": self.name,
            "model": self.model.describe(),
            "device": self.device,
            "rule": dict.fromkeys(["name", *RULE_KEYS.values()]) | self.rule.model_dump() | {"positive": positive},
            "certified": self.certified,
            "certificate": tests["certificate"],
            "recall_certificate": tests["recall"],
            "precision_certificate": tests["precision"],
            **self.evaluation.to_json(),
            "warnings": first_warnings(self.evaluation),
            "importance": self.importance,
        }

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the model into the folder `path`, whole or not at all."""
        with model_folder(path, overwrite) as folder:
            self._write_all(folder)

    def _write_all(self, folder: Path) -> None:
        self.write(folder, self.metrics())


def load_model(path: str | Path, trust_code: bool = False) -> Classifier:
    """Read a saved model. One that names a user's module or loss needs `trust_code`, since that runs code."""
    classifier = Classifier.read(Path(path))
    if (plugins := classifier.model.plugins() + classifier.rule.plugins()) and not trust_code:
        raise InputError(
            f"{path} names code to import and run: {', '.join(plugins)}. "
            "If you trust it, pass --trust-code (trust_code=True in Python)."
        )
    return classifier
