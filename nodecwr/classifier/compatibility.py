"""This module checks that a graph is one that a fitted model can be applied to, and says how it differs."""

import sys
from typing import Any

from nodecwr.classifier.storage import StoredModel
from nodecwr.core.arrays import GraphArrays
from nodecwr.data.encoders.history import History
from nodecwr.data.graph import Graph
from nodecwr.data.schema import folded
from nodecwr.diagnostics.column_profile import Change
from nodecwr.errors import InputError
from nodecwr.findings import Finding, Option, join_findings

MOST_CHANGES = 10  # that are named one by one
TOO_SMALL = "too_small_to_check"  # the kind of finding that says that a graph may be a small part of a larger one


def as_graph(data: Any) -> Graph:
    """Return a `Graph` as it is, and read a PyG `Data` as one."""
    if isinstance(data, Graph):
        return data
    pyg = sys.modules.get("torch_geometric.data")  # whoever has a `Data` has imported it, which is slow
    if pyg and isinstance(data, pyg.Data | pyg.HeteroData):
        return Graph.from_pyg(data)
    raise InputError.of(
        "not_a_graph",
        "This takes a Graph or a PyG Data, not {type}. Use load_graph(data) or Graph.from_pandas(nodes, edges), "
        "with expected=model.reads for a fitted model.",
        type=type(data).__name__,
    )


def encode_checked(stored: StoredModel, graph: Graph, allow_drift: bool) -> tuple[GraphArrays, list[Finding]]:
    """Return the graph in the model's encoding, and how it differs from the fit's.

    Raise `InputError` if it was read differently or, unless `allow_drift`, if it is plainly broken.
    """
    findings = check_reading(stored, graph)
    arrays = stored.encoding.apply(graph)
    return arrays, findings + check_content(stored, graph, allow_drift)


def check_reading(stored: StoredModel, graph: Graph) -> list[Finding]:
    """Return how the graph was read otherwise than the fit's, or raise `InputError` if it cannot be encoded so."""
    findings = _check_edges(stored, graph)
    _require_same_reading(stored, graph)
    return findings


def check_content(stored: StoredModel, graph: Graph, allow_drift: bool) -> list[Finding]:
    """Return how a graph that the model could encode differs from the fit's. Raise as `allowed_changes` does."""
    findings = []
    reads_edges = _reads_edges(stored)
    if _reads_other_nodes(stored) and stored.profile.is_too_small_to_check(graph):
        template = (
            "The model reads the nodes around each node, and this graph has only {count:,} against {fitted:,} in the "
            "fit. If it is part of a larger graph, its answers may be far from those in the whole."
        )
        findings.append(Finding(TOO_SMALL, template, count=graph.num_nodes, fitted=stored.profile.nodes))
    changes = stored.profile.changes(graph, stored.encoding, stored.reads, reads_edges)
    return findings + allowed_changes(changes, allow_drift)


def allowed_changes(changes: list[Change], allow_drift: bool) -> list[Finding]:
    """Return the changes as warnings, or raise `InputError` if the input is plainly broken and that is not allowed."""
    broken = [change.text for change in changes if change.broken]
    mild = [change.text for change in changes if not change.broken]
    if broken and not allow_drift:
        advice = Finding(
            "allow_drift", "Mend the input, fit again, or pass {option}.", option=Option("allow_drift", True)
        )
        raise InputError(join_findings("broken_input", [*broken[:MOST_CHANGES], advice], separator="\n"))
    findings = (broken + mild)[:MOST_CHANGES]
    if len(changes) > MOST_CHANGES:
        template = "{count:,} more columns have changed."
        findings.append(Finding("more_changes", template, count=len(changes) - MOST_CHANGES))
    return findings


def _reads_edges(stored: StoredModel) -> bool:
    return stored.model.reads_edges() or stored.encoding.reads_edges


def _reads_other_nodes(stored: StoredModel) -> bool:
    """Return whether a node's answer depends on other nodes: along edges, through shared keys, or in histories."""
    encoding = stored.encoding
    if encoding.timing:
        return encoding.timing.has_edges or bool(encoding.encoders_of(History))
    return _reads_edges(stored) or bool(encoding.links)


def _check_edges(stored: StoredModel, graph: Graph) -> list[Finding]:
    encoding = stored.encoding
    findings = []
    if encoding.joins_neighbours or encoding.keys_only:
        if graph.num_edges:
            template = "The model was fitted without edges, so these are not used: {joined} are joined."
            joined = "nodes with the same key" if encoding.keys_only else "nearest neighbours"
            findings.append(Finding("unused_edges", template, joined=joined))
    elif encoding.timing and not encoding.timing.has_edges:
        if graph.num_edges:
            findings.append(Finding("unused_edges", "The model was fitted without edges, so these are not used."))
    elif _reads_edges(stored) and not graph.edges_given:
        template = "The model was fitted with edges, but the graph has none. Give them, even if empty."
        raise InputError.of("missing_edges", template)

    for summaries in encoding.edge_tables:
        if summaries.lost_direction(graph):
            template = (
                'The model uses the direction of "{table}", but here they are listed both ways or in the '
                "nodes' order. List each edge from its source to its target, as for the fit."
            )
            findings.append(Finding("lost_direction", template, table=summaries.table))
    return findings


def _require_same_reading(stored: StoredModel, graph: Graph) -> None:
    """Raise `InputError` if tables were read without `expected`, in a way that changes their meaning."""
    fitted = stored.reads
    if not graph.schema:
        return
    if graph.num_edges and fitted.has_edges and graph.schema.directed != fitted.directed:
        raise InputError.of(
            "other_direction",
            "The model was fitted on {how} edges; read the new ones the same way ({option}).",
            how="directed" if fitted.directed else "undirected",
            option=Option("directed"),
        )
    comma_columns = {folded(name) for name, column in fitted.types.items() if column.notation == ","}
    for name, column in graph.schema.types.items():
        if column.assumed and folded(name) in comma_columns:
            raise InputError.of(
                "other_decimal_mark",
                'The fit read "{column}" with a decimal comma, but this graph has a point there. '
                "Read it with expected=model.reads, or name its mark with {decimal}.",
                column=name,
                decimal=Option("decimal"),
            )
