"""This module makes a saved model an MLflow pyfunc. Registered models name it as their loader, so it must not move."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import INTERNAL_ERROR, INVALID_PARAMETER_VALUE

from nodecwr.classifier.classifier import Classifier, warn_about
from nodecwr.classifier.compatibility import TOO_SMALL
from nodecwr.classifier.online import OnlineModel
from nodecwr.data.graph import Graph
from nodecwr.data.held import storage
from nodecwr.errors import InputError, NodecwrError
from nodecwr.findings import Finding, Option
from nodecwr.tracking.registration import HELD_GRAPH
from nodecwr.tracking.request import (
    ALLOW_DRIFT,
    WHOLE_GRAPH,
    is_switched_on,
    new_rows_of,
    whole_graph_of,
    worded_for_request,
)

NULLABLE_COLUMNS = ["prediction", "label", "part", "priority"]


class ServingError(MlflowException):
    """A request could not be answered. The reply's message is the cause, and its `kind` is a stable name for that."""

    def __init__(self, error: NodecwrError) -> None:
        error_code = INVALID_PARAMETER_VALUE if isinstance(error, InputError) else INTERNAL_ERROR
        super().__init__(worded_for_request(error.finding), error_code, kind=error.kind)

    def serialize_as_json(self) -> str:
        """Return the body of the reply."""
        self.message = str(self)  # MLflow's server has put the whole request in front of the message
        return super().serialize_as_json()


class ServedModel:
    """A served model answers for a request's nodes: as new ones if it holds a graph, and else as a whole graph."""

    def __init__(self, classifier: Classifier, graph: Graph | None = None) -> None:
        self.classifier = classifier
        # The graph was checked when it was registered.
        self.online = None if graph is None else OnlineModel(classifier, graph, allow_drift=True)

    def predict(self, model_input: Any) -> pd.DataFrame:
        """Return a row for each node, with the columns of `predictions.csv`.

        MLflow's reply has room for nothing but these rows. So if there are warnings, a further column `warnings` lists
        them in the first row. To repeat them in every row could make the reply several times as large.
        """
        try:
            predictions, findings = self._answer(model_input)
        except NodecwrError as error:
            raise ServingError(error) from None
        warn_about(findings)

        for name in NULLABLE_COLUMNS:  # JSON has null, and no NaN
            column = predictions[name]
            predictions[name] = column.astype(object).where(column.notna(), None)
        if findings:
            messages = [worded_for_request(finding) for finding in findings]
            predictions["warnings"] = [messages] + [None] * (len(predictions) - 1)
        return predictions

    def _answer(self, request: Any) -> tuple[pd.DataFrame, list[Finding]]:
        classifier = self.classifier
        allow_drift = is_switched_on(request, ALLOW_DRIFT)
        is_whole = is_switched_on(request, WHOLE_GRAPH)
        if self.online and not (is_whole or isinstance(request, Graph)):
            return self.online.predict_with_findings(**new_rows_of(request, classifier), allow_drift=allow_drift)

        graph = whole_graph_of(request, classifier)
        predictions, findings = classifier.predict_with_findings(graph, allow_drift=allow_drift)
        if is_whole:
            return predictions, [finding for finding in findings if finding.kind != TOO_SMALL]
        if graph is not request:  # a `Graph` has no place for the switch, so it gets only the warning
            _refuse_too_small(findings)
        return predictions, findings


def _refuse_too_small(findings: list[Finding]) -> None:
    for finding in findings:
        if finding.kind == TOO_SMALL:
            raise InputError.of(
                TOO_SMALL,
                "{problem} To score new nodes, register the model with {graph}. If this graph is whole, add {whole}.",
                problem=finding,
                graph=Option("graph"),
                whole=Option(WHOLE_GRAPH, True),
            )


def _load_pyfunc(path: str, model_config: Mapping[str, Any] | None = None) -> ServedModel:
    """Load the model in the folder `path`. MLflow calls this function by its name.

    Version 0.2.0 stored no `model_config`, but it registered a model with plug-ins only if they were trusted.
    """
    trust_code = model_config is None or model_config.get("trust_code") is True
    classifier = Classifier.load(path, trust_code)
    graph_file = Path(path, HELD_GRAPH)
    graph = storage.read_graph(graph_file) if graph_file.exists() else None
    return ServedModel(classifier, graph)
