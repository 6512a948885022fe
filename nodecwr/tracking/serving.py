"""A saved model as an MLflow pyfunc. MLflow imports this module to load one; nothing is pickled."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from nodecwr.classifier import Classifier, load_model
from nodecwr.data.load import Graph
from nodecwr.data.npz import CSR_PARTS, EDGE_ARRAYS, array_parts
from nodecwr.errors import InputError, unknown

TABLES = ("nodes", "edges", "features", "link_table", "labels")
ARRAYS = ("x", "edge_index", "y", *CSR_PARTS, *EDGE_ARRAYS)


class ServedModel:
    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier

    def predict(self, model_input: Any) -> pd.DataFrame:
        """Decide on one whole graph, given as a `Graph`, a table of nodes, or a mapping of `TABLES` or `ARRAYS`."""
        allowed = False
        if isinstance(model_input, Mapping):
            model_input = dict(model_input)
            allowed = np.asarray(model_input.pop("allow_drift", False)).tolist() is True
        try:
            predictions = self.classifier.predict(self._graph(model_input), allow_drift=allowed)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        gapped = predictions[["prediction", "label", "part", "priority"]]
        return predictions.assign(**gapped.astype(object).where(gapped.notna(), None))  # null in JSON

    def _graph(self, request: Any) -> Graph:
        if isinstance(request, Graph):
            return request
        if isinstance(request, pd.DataFrame):
            request = {"nodes": request}
        if not isinstance(request, Mapping) or not request.keys() & {"nodes", "x", "x_data"}:
            raise InputError(
                'Send {"inputs": {"nodes": ..., "edges": ...}} or {"inputs": {"x": ..., "edge_index": ...}}.'
            )
        known = TABLES if "nodes" in request else ARRAYS
        if stray := request.keys() - set(known):
            raise unknown("input", min(stray), known)
        if "nodes" not in request:
            return Graph(**array_parts(request))
        # MLflow's server has wrapped each JSON value in an array.
        given = {name: part.tolist() if isinstance(part, np.ndarray) else part for name, part in request.items()}
        nodes, edges, features, link_table, labels = map(given.get, TABLES)
        features = features if isinstance(features, Mapping) else _frame("features", features)
        reads = self.classifier.reads
        if len(reads.edge_tables) > 1 and isinstance(edges, Mapping):
            edges = {name: _frame(name, table) for name, table in edges.items()}
        else:
            edges = _frame("edges", edges)
        others = {"link_table": _frame("link_table", link_table), "labels": _frame("labels", labels)}
        return Graph.from_pandas(_frame("nodes", nodes), edges, features, expected=reads, **others)


def _frame(name: str, table: Any) -> pd.DataFrame | None:
    if table is None or isinstance(table, pd.DataFrame):
        return table
    try:
        return pd.DataFrame(table, columns=None if len(table) else ["source", "target"])
    except (ValueError, TypeError) as error:
        raise InputError(f'"{name}" should be a list of rows or a mapping of columns ({error}).') from None


def _load_pyfunc(path: str) -> ServedModel:
    # Registering a model that names code took explicit trust, and MLflow runs the code beside it in any case.
    return ServedModel(load_model(path, trust_code=True))
