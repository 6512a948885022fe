"""A fitted classifier: its decisions on any graph."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from nodecwr.classifier.folder import model_folder
from nodecwr.classifier.storage import FORMAT_VERSION, StoredModel
from nodecwr.core.probe import choose_device
from nodecwr.core.types import BoolArray
from nodecwr.data.graph import Graph
from nodecwr.data.schema import folded
from nodecwr.errors import InputError
from nodecwr.rules import RULE_KEYS
from nodecwr.rules.rule import Decisions


class ChangedGraphWarning(UserWarning):
    """A graph differs from the fit's in a way that matters: it voids a certificate, or has edges that go unused."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Classifier(StoredModel):
    predictions: pd.DataFrame | None = None
    """The decisions on that graph; None once saved and loaded."""
    unlabelled: BoolArray | None = None
    """Which rows of `predictions` had no label."""

    def __repr__(self) -> str:
        return f"<Classifier: {self.model.describe()}; {self.rule.describe(self.threshold)}>"

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.evaluation.class_names

    def promise(self) -> str | None:
        """The risk guarantee with its limits, or why there is none. None unless one was asked for."""
        if (certificate := self.threshold.certificate) is None:
            return None
        limits = (
            " That holds on this graph, for nodes like the labelled ones and against labels of their quality:"
            " it reaches unlabelled nodes only if the labelled ones were a random sample."
        )
        way_out = " The aims --cost and --coverage answer without a guarantee."
        return certificate.describe() + (limits if certificate.certified else way_out)

    def predict(self, graph: Graph, device: str | None = None) -> pd.DataFrame:
        """A row a node: node_id, prediction (missing if rejected), best_guess, confidence and accepted.

        By default it runs on the kind of device that trained it, if this machine has one that works.
        """
        self._require_as_fitted(graph)
        arrays = self.encoding.apply(graph)
        certificate = self.threshold.certificate
        if certificate and certificate.certified and arrays.digest != self.fingerprint:
            message = "This graph differs from the certified one, so the risk guarantee does not hold on it."
            warnings.warn(message, ChangedGraphWarning, stacklevel=2)
        scores = self.model.scores(arrays, None, choose_device(device or ("cpu" if self.device == "cpu" else None)))
        decisions = self.rule.decide(scores[: graph.num_nodes], self.threshold)  # shared keys have the other rows
        return decision_table(graph.node_ids, self.class_names, decisions)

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
                warnings.warn(message, ChangedGraphWarning, stacklevel=3)
        elif not graph.edges_given and (self.model.reads_edges() or self.encoding.reads_edges):
            raise InputError("The model was fitted with edges, but the graph has none. Give them, even if empty.")
        for table in self.encoding.edge_tables:
            if table.lost_direction(graph):
                message = (
                    f'The model uses the direction of "{table.table}", but here they are listed both ways or in the '
                    "nodes' order. List each edge from its source to its target, as for the fit."
                )
                warnings.warn(message, ChangedGraphWarning, stacklevel=3)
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
        return {
            "format_version": FORMAT_VERSION,
            "data": self.name,
            "model": self.model.describe(),
            "device": self.device,
            "rule": dict.fromkeys(["name", *RULE_KEYS.values()]) | self.rule.model_dump(),
            "certificate": self.threshold.model_dump()["certificate"],
            **self.evaluation.to_json(),
        }

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the model into the folder `path`, whole or not at all."""
        with model_folder(path, overwrite) as folder:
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


def decision_table(node_ids: Any, class_names: Sequence[str], decisions: Decisions) -> pd.DataFrame:
    best_guess = pd.Series(pd.array(class_names, dtype="str").take(decisions.best_guess))
    return pd.DataFrame(
        {
            "node_id": pd.Series(node_ids).array,
            "prediction": best_guess.where(decisions.accepted),
            "best_guess": best_guess,
            "confidence": decisions.confidence,
            "accepted": decisions.accepted,
        }
    )
