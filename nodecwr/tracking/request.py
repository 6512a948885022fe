"""This module reads the graph in a served request, and words findings for the request's sender."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nodecwr.classifier.classifier import Classifier
from nodecwr.data.graph import Graph
from nodecwr.data.npz import CSR_PARTS, EDGE_ARRAYS, arguments_from_arrays
from nodecwr.errors import InputError, unknown
from nodecwr.findings import Finding, Option

TABLE_INPUTS = ("nodes", "edges", "features", "tables", "link_table", "labels")
ARRAY_INPUTS = ("x", "edge_index", "y", *CSR_PARTS, *EDGE_ARRAYS)
ALLOW_DRIFT = "allow_drift"
WHOLE_GRAPH = "whole_graph"
SWITCHES = (ALLOW_DRIFT, WHOLE_GRAPH)


def whole_graph_of(request: Any, classifier: Classifier) -> Graph:
    """Return the graph in a request, which is a `Graph`, a table of nodes, or a mapping of tables or of arrays."""
    if isinstance(request, Graph):
        return request
    inputs = _checked_inputs(request)
    if "nodes" in inputs:
        return Graph.from_pandas(**_frames(inputs, classifier), expected=classifier.reads)
    return Graph(**arguments_from_arrays(inputs))


def new_rows_of(request: Any, classifier: Classifier) -> dict[str, Any]:
    """Return the arguments of `OnlineModel.predict` for a request, which is as `whole_graph_of` takes it."""
    inputs = _checked_inputs(request)
    if "nodes" not in inputs:
        arguments = arguments_from_arrays({"edge_index": np.zeros((2, 0), int), **inputs})
        return {"nodes": {"x": arguments["x"], "y": arguments["y"]}, "edges": inputs}
    frames = _frames(inputs, classifier)
    if frames.pop("labels") is not None:
        template = 'This model holds its graph, with the labels. Give a new node its label in "nodes", if it has one.'
        raise InputError.of("labels_beside_held_graph", template)
    return frames


def is_switched_on(request: Any, name: str) -> bool:
    """Return whether a request sets one of `SWITCHES` to true."""
    return isinstance(request, Mapping) and _unwrapped(request.get(name)) is True


def _checked_inputs(request: Any) -> Mapping[str, Any]:
    if isinstance(request, pd.DataFrame):
        request = {"nodes": request}
    if not isinstance(request, Mapping) or request.keys().isdisjoint({"nodes", "x", "x_data"}):
        raise InputError.of(
            "no_graph_in_request",
            "Send {tables} or {arrays}.",
            tables='{"inputs": {"nodes": ..., "edges": ...}}',
            arrays='{"inputs": {"x": ..., "edge_index": ...}}',
        )

    known_inputs = [*(TABLE_INPUTS if "nodes" in request else ARRAY_INPUTS), *SWITCHES]
    unknown_inputs = request.keys() - set(known_inputs)
    if unknown_inputs:
        raise unknown("input", min(unknown_inputs), known_inputs)
    return request


def worded_for_request(value: Any) -> Any:
    """Word a finding or an option for a request's sender, and return any other value as it is.

    An option that a request can hold reads as JSON. Any other is one for the command line, and reads as a flag.
    """
    if isinstance(value, Finding):
        fields = {name: worded_for_request(field) for name, field in value.fields.items()}
        return value.template.format(**fields)
    if not isinstance(value, Option):
        return value
    if value.name == "table":
        return json.dumps("tables")
    if value.name not in (*TABLE_INPUTS, *ARRAY_INPUTS, *SWITCHES):
        return value.as_flag()
    if value.value is None:
        return json.dumps(value.name)
    return f"{json.dumps(value.name)}: {json.dumps(value.value, default=str)}"


def _frames(request: Mapping[str, Any], classifier: Classifier) -> dict[str, Any]:
    tables = {name: _unwrapped(request.get(name)) for name in TABLE_INPUTS}

    features = tables["features"]
    if not isinstance(features, Mapping):  # a mapping gives each node's features by its id
        features = _to_frame("features", features)

    edges = tables["edges"]
    if len(classifier.reads.edge_tables) > 1 and isinstance(edges, Mapping):
        edges = {name: _to_frame(name, table) for name, table in edges.items()}
    else:
        edges = _to_frame("edges", edges)

    return {
        "nodes": _to_frame("nodes", tables["nodes"]),
        "edges": edges,
        "features": features,
        "tables": _describing_frames(tables["tables"]),
        "link_table": _to_frame("link_table", tables["link_table"]),
        "labels": _to_frame("labels", tables["labels"]),
    }


def _describing_frames(tables: Any) -> dict[str, pd.DataFrame] | None:
    if tables is None:
        return None
    if not isinstance(tables, Mapping):
        raise InputError.of("not_a_table", '"tables" should be a mapping from the name of each table to its rows.')
    frames = {name: _to_frame(name, _unwrapped(rows)) for name, rows in tables.items()}
    return {name: frame for name, frame in frames.items() if frame is not None}


def _unwrapped(value: Any) -> Any:
    """Return the JSON value that MLflow's server has wrapped in an array."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _to_frame(name: str, table: Any) -> pd.DataFrame | None:
    if table is None or isinstance(table, pd.DataFrame):
        return table
    try:
        if len(table) == 0:  # an empty list names no columns, and an edge table needs two
            return pd.DataFrame(columns=["source", "target"])
        return pd.DataFrame(table)
    except (ValueError, TypeError) as error:
        template = '"{name}" should be a list of rows or a mapping of columns ({reason}).'
        raise InputError.of("not_a_table", template, name=name, reason=str(error)) from None
