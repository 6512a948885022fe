"""A classifier is a trained model with its encoding and its rule. It decides on the nodes of any graph."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from nodecwr.classifier.compatibility import as_graph, encode_checked
from nodecwr.classifier.decision_checks import (
    VOID_GUARANTEE,
    check_classes,
    check_decisions,
    check_groups,
    check_promise,
)
from nodecwr.classifier.diagnosis import PredictionContext
from nodecwr.classifier.evaluation import Evaluation
from nodecwr.classifier.folder import model_folder
from nodecwr.classifier.metrics_file import metrics_content
from nodecwr.classifier.new_labels import check_identity, scorable_nodes
from nodecwr.classifier.predictions import decision_table
from nodecwr.classifier.promises import promise_text
from nodecwr.classifier.rule_columns import group_names, read_rule_columns
from nodecwr.classifier.score_arrays import graph_of_arrays
from nodecwr.classifier.split_record import NO_PART, NodeParts
from nodecwr.classifier.storage import StoredModel
from nodecwr.classifier.summary import summary_lines
from nodecwr.classifier.threads import limit_threads
from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import Scores
from nodecwr.data.encoders.scores import ScoreColumns
from nodecwr.data.graph import Graph
from nodecwr.diagnostics.cases import ListedCases
from nodecwr.errors import ChangedGraphWarning, InputError, VoidGuaranteeWarning
from nodecwr.findings import Finding, Option
from nodecwr.learners.given_scores import GivenScores
from nodecwr.learners.scoring import KnownLabels
from nodecwr.rules.rule import UNLABELLED, Decisions, softmax

if TYPE_CHECKING:
    from torch_geometric.data import Data


@dataclass(frozen=True, eq=False, kw_only=True)
class Classifier(StoredModel):
    """This adds behaviour to what is stored. Its own fields are about the fit's graph, and are not saved."""

    predictions: pd.DataFrame | None = None
    """The decisions on the graph of the fit, as `predict` returns them."""
    reasons: pd.Series | None = None
    """The reasons for those rows of `predictions` that the report lists."""
    cases: ListedCases | None = None
    """The columns and related rows of those nodes, for the report."""
    command: tuple[str, ...] = ()
    """The words after `nodecwr` in the command that made it, if one did."""
    doubtful: pd.DataFrame | None = None
    """Labels that are probably wrong, the least likely first: node_id, label, probability and best_guess."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.model.describe()}; {self.rule.describe(self.threshold)}>"

    @classmethod
    def load(cls, path: str | Path, trust_code: bool = False) -> Self:
        """Read a saved model. One that names a user's own code needs `trust_code`, since it would run that."""
        classifier = cls.read(Path(path))
        plugins = classifier.model.plugins() + classifier.rule.plugins()
        if plugins and not trust_code:
            raise InputError.of(
                "untrusted_code",
                "{path} names code to import and run: {plugins}. If you trust it, pass {trust_code}.",
                path=str(path),
                plugins=", ".join(plugins),
                trust_code=Option("trust_code", True),
            )
        return classifier

    @property
    def class_names(self) -> tuple[str, ...]:
        """The names of the classes, in the order of their probabilities."""
        return self.evaluation.class_names

    @property
    def classes_(self) -> NDArray[np.object_]:
        """The names of the classes as an array, in the order of the columns of `predict_proba`."""
        return np.array(self.class_names, dtype=object)

    @property
    def has_own_scores(self) -> bool:
        """Whether it calibrates a user's own scores, and so has trained nothing."""
        return isinstance(self.model, GivenScores)

    def promise(self) -> Finding | None:
        """Return the guarantees and whom they cover, or why there is none. Return None unless one was asked for."""
        return promise_text(self.threshold, self.evaluation)

    def summary(self) -> list[str]:
        """Return the result in the lines that `nodecwr fit` prints.

        Example:
            >>> print(*model.summary(), sep="\\n")
        """
        return summary_lines(self)

    def metrics(self) -> dict[str, Any]:
        """Return the content of `metrics.json`.

        Example:
            >>> model.metrics()["test_accuracy"], model.metrics()["coverage"]
        """
        return metrics_content(self)

    def predict(
        self,
        graph: "Graph | Data | ArrayLike",
        device: str | None = None,
        *,
        explain: bool = False,
        allow_drift: bool = False,
        threads: int | None = None,
        by: ArrayLike | None = None,
        miss_cost: ArrayLike | None = None,
    ) -> pd.DataFrame:
        """Decide on every node of the fit's graph, a grown one or another.

        Args:
            graph: a `Graph` or a PyG `Data`. Read tables with `expected=model.reads`. Its labels are inputs.
                A model of a user's own scores also takes an array of those.
            device: `cpu` or `cuda`. By default the kind that trained the model, if this machine has one that works.
            explain: add a column of reasons, which runs the model again for each column.
            allow_drift: go on even if the input is plainly broken. Milder change is only a `ChangedGraphWarning`.
            threads: the most threads to use.
            by: beside an array of scores, each node's group, if the model has groups.
            miss_cost: beside an array of scores, what missing each node costs, if the model has a cost for each.

        Returns:
            A row for each node, with the columns of `predictions.csv`. `prediction` is missing where it is rejected.

        Example:
            >>> grown = nodecwr.load_graph("nodes.csv", edges="edges.csv", expected=model.reads)
            >>> model.predict(grown).query("not accepted")
        """
        predictions, findings = self.predict_with_findings(
            graph, device, explain=explain, allow_drift=allow_drift, threads=threads, by=by, miss_cost=miss_cost
        )
        warn_about(findings)
        return predictions

    def predict_with_findings(
        self,
        graph: "Graph | Data | ArrayLike",
        device: str | None = None,
        *,
        explain: bool = False,
        allow_drift: bool = False,
        threads: int | None = None,
        by: ArrayLike | None = None,
        miss_cost: ArrayLike | None = None,
    ) -> tuple[pd.DataFrame, list[Finding]]:
        """Return what `predict` does, and its warnings as a list instead of raising them."""
        if explain and self.has_own_scores:
            template = "{explain}: this model only calibrates your own scores, so it does not know their reasons."
            raise InputError.of("no_reasons", template, explain=Option("explain", True))
        graph = self._as_graph(graph, by=by, miss_cost=miss_cost)
        with limit_threads(threads, self.has_own_scores, graph.num_nodes):
            context, parts, findings = self._decide_checked(graph, device, allow_drift)
            predictions = self.decision_table(graph, context.decisions, parts)
            if explain:
                predictions["reasons"] = context.explain_every_node()
        return predictions, findings

    def predict_proba(
        self,
        graph: "Graph | Data | ArrayLike",
        device: str | None = None,
        *,
        allow_drift: bool = False,
        threads: int | None = None,
    ) -> NDArray[np.floating]:
        """Return the calibrated probabilities, with shape (nodes, classes). The arguments are those of `predict`.

        Example:
            >>> model.classes_[model.predict_proba(graph).argmax(axis=1)]
        """
        graph = self._as_graph(graph)
        with limit_threads(threads, self.has_own_scores, graph.num_nodes):
            arrays, findings = encode_checked(self, graph, allow_drift)
            known = self.known_labels(graph, self._find_parts(graph))
            scores = known.scores(self.model, arrays, self._choose_device(device))
        findings += check_classes(self, graph)
        if self.rule.by is None:  # otherwise the guarantee also depends on the groups, which this does not read
            findings += check_promise(self, arrays, known, groups=None)
        warn_about(findings)
        return softmax(self.rule.calibrated(scores, self.threshold))

    def evaluate(
        self,
        graph: "Graph | Data | ArrayLike",
        device: str | None = None,
        *,
        allow_drift: bool = False,
        threads: int | None = None,
        labels: ArrayLike | None = None,
        by: ArrayLike | None = None,
        miss_cost: ArrayLike | None = None,
    ) -> Evaluation:
        """Measure the model on the labels that its fit never saw. The arguments are those of `predict`.

        None of those labels is an input, unless the model follows time and the label is known by a later decision.
        Extra labels are not scored, nor are those of provisional nodes. An array of scores comes with `labels`.

        Example:
            >>> model.evaluate(graph_with_new_labels).to_json()["test_accuracy"]
        """
        graph = self._as_graph(graph, by=by, miss_cost=miss_cost, labels=labels)
        with limit_threads(threads, self.has_own_scores, graph.num_nodes):
            if not self.split_record.id_hashes:
                template = "This model does not record which labels its fit saw, so none is known to be new. Refit it."
                raise InputError.of("no_split_record", template)
            arrays, changes = encode_checked(self, graph, allow_drift)
            changes += check_identity(self, graph)
            parts = self._find_parts(graph)
            is_new = (graph.y >= 0) & (parts.part_of_node == NO_PART)
            nodes, cautions = scorable_nodes(self, graph, is_new)
            # The nodes are decided as `predict` would have done before their labels came.
            earlier_graph = graph.without_labels(is_new)
            known = self.known_labels(earlier_graph, parts)
            context = replace(self._decide(earlier_graph, arrays, known, device), graph=graph)
            changes += check_groups(self, graph, context.decisions)
            sampling = context.compare_means(nodes, nodes)
        warn_about(changes)
        return replace(
            self.evaluation,
            labels=graph.labels_among(self.class_names)[nodes],
            decisions=context.decisions[nodes],
            sizes={"test": len(nodes)},
            cautions=cautions,
            sampling=sampling,
            changes=tuple(changes),
            in_folds=False,
            periods=(),
            group_names=self._group_names(graph),
        )

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the model into the folder `path`, whole or not at all. `overwrite` replaces another model.

        Example:
            >>> model.save("model")
        """
        with model_folder(path, overwrite) as folder:
            self.write_files(folder, self.metrics())

    def decide(self, graph: Graph, scores: Scores, as_batch: bool = True) -> Decisions:
        """Return the rule's decisions on the scores of all of a graph's nodes, with the columns that it reads.

        A number of reviews is shared among the unlabelled nodes `as_batch`. Otherwise each node is judged on its own.
        """
        columns = read_rule_columns(graph, [self.rule], self.evaluation.group_names)
        if not as_batch:
            columns.pop(UNLABELLED, None)
        return self.rule.decide(replace(scores, columns=columns), self.threshold)

    def decision_table(self, graph: Graph, decisions: Decisions, parts: NodeParts) -> pd.DataFrame:
        """Return the rows of `predictions.csv` for what `decide` returned."""
        return decision_table(graph, self.class_names, decisions, self.rule.positive, parts, self._group_names(graph))

    def _as_graph(self, data: Any, **arrays: ArrayLike | None) -> Graph:
        """Return a graph as the model is to see it. An array of own scores may come with `labels` and such `arrays`."""
        score_encoders = self.encoding.encoders_of(ScoreColumns)
        if score_encoders and (hasattr(data, "__array__") or isinstance(data, list)):
            labels = arrays.pop("labels", None)
            names = {"by": self.rule.by, "miss_cost": self.rule.cost_column}
            rule_columns = {option: (names[option], values) for option, values in arrays.items()}
            data = graph_of_arrays(data, labels, rule_columns, score_encoders[0].columns, self.class_names)
        elif any(array is not None for array in arrays.values()):
            template = "{by}, {miss_cost} and {labels} go with an array of scores. A graph has its own."
            options = {name: Option(name) for name in ("by", "miss_cost", "labels")}
            raise InputError.of("arrays_beside_graph", template, **options)
        return self.encoding.timed(as_graph(data))

    def _choose_device(self, device: str | None) -> str:
        if device in (None, "cpu") and self.device == "cpu":
            return "cpu"
        from nodecwr.core.probe import choose_device  # imports torch

        return choose_device(device)

    def _find_parts(self, graph: Graph) -> NodeParts:
        return self.split_record.find_parts(graph, has_folds=self.model.folds > 1)

    def _group_names(self, graph: Graph) -> tuple[str, ...]:
        return group_names(graph, self.rule, self.evaluation.group_names)

    def _decide_checked(
        self, graph: Graph, device: str | None, allow_drift: bool
    ) -> tuple[PredictionContext, NodeParts, list[Finding]]:
        arrays, findings = encode_checked(self, graph, allow_drift)
        parts = self._find_parts(graph)
        known = self.known_labels(graph, parts)
        context = self._decide(graph, arrays, known, device)
        findings += check_decisions(self, graph, arrays, known, context.decisions)
        return context, parts, findings

    def known_labels(self, graph: Graph, parts: NodeParts) -> KnownLabels:
        """Return the labels of a graph that the model may read, given the part that each node had in the fit."""
        known = parts.known_labels(graph, self.class_names, self.model.folds)
        if graph.time is None:
            return known
        return KnownLabels.in_time(graph.time, self.fold_starts, known.fold_of_node)

    def _decide(self, graph: Graph, arrays: GraphArrays, known: KnownLabels, device: str | None) -> PredictionContext:
        device = self._choose_device(device)
        scores = known.scores(self.model, arrays, device)
        if self.rule.reads_graph:
            scores = scores.with_edges(arrays.edge_index)
        return PredictionContext(self, graph, arrays, known, device, self.decide(graph, scores))


def warn_about(findings: Iterable[Finding]) -> None:
    """Raise each finding as a warning, which points at the code that called this function's caller."""
    for finding in findings:
        category = VoidGuaranteeWarning if finding.kind == VOID_GUARANTEE else ChangedGraphWarning
        warnings.warn(category(finding), stacklevel=3)
