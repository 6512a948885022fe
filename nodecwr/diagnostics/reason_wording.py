"""This module puts a reason into words for each node. Only its effect was measured: the values shown are context."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nodecwr.core.types import FloatArray, IntArray, Labelled
from nodecwr.data.encoders import dense
from nodecwr.data.encoders.curves import EDGE_COUNT
from nodecwr.data.graph import Graph
from nodecwr.diagnostics.ablation import Ablation
from nodecwr.diagnostics.feature_sources import Source

# Lower limits would mention more, and more that is ordinary. Both are in standard deviations, and set by judgement.
_UNUSUAL_SUMMARY = 1.5
_UNUSUAL_AMONG_NEIGHBOURS = 0.5
_MAX_CATEGORY_LENGTH = 40


def describe_items(source: Source, items_of_nodes: Sequence[IntArray], feature_names: Sequence[str]) -> list[str]:
    """Return for each node the names of its items, such as `note: "prize", "winner"`, or else the source's name."""
    texts = []
    for items in items_of_nodes:
        names = [feature_names[feature] for feature in dict.fromkeys(items)]
        further_names = [name.removeprefix(f"{source.name}: ") for name in names[1:]]
        texts.append(", ".join(names[:1] + further_names) or source.name)
    return texts


def describe_column(
    source: Source, nodes: IntArray, graph: Graph, ablation: Ablation, feature_names: Sequence[str]
) -> list[str]:
    """Return for each node its value in the source's column, or if it has none its most unusual feature."""
    if source.name == EDGE_COUNT:
        degrees = np.diff(ablation.arrays.neighbours.indptr)
        return [f"{EDGE_COUNT} = {degree:,}" for degree in degrees[nodes]]
    column = graph.column(source.name)
    if isinstance(column, np.ndarray) and column.ndim == 1:
        column_type = graph.schema.columns.get(source.name) if graph.schema else None
        values = _format_dates(column[nodes]) if column_type and column_type.is_date else _format_numbers(column[nodes])
        remarks = _remarks_on_neighbours(source.features[0], nodes, ablation)
        return [f"{source.name} = {value}{remark}" for value, remark in zip(values, remarks, strict=True)]
    if isinstance(column, pd.Categorical):
        return [f"{source.name} = {category[:_MAX_CATEGORY_LENGTH] or 'blank'}" for category in column[nodes]]
    if column is not None or source.name in graph.keys:  # a vector is too long to show, and a key is private
        return [source.name] * len(nodes)
    return _most_unusual_features(source, nodes, ablation, feature_names)


def describe_neighbours(
    ablation: Ablation,
    known_labels: Labelled,
    class_names: Sequence[str],
    nodes: IntArray,
    classes: IntArray,
    effects: FloatArray,
) -> list[str]:
    """Return for each node how many of its labelled neighbours have its class. Those with one of its keys count too."""
    adjacency = ablation.arrays.neighbours
    first_hub = ablation.num_nodes
    ones = np.ones(len(known_labels.nodes), np.float32)
    shape = ablation.arrays.num_nodes, len(class_names)
    one_hot = csr_array((ones, (known_labels.nodes, known_labels.labels)), shape)

    hubs_of_nodes = adjacency[nodes][:, first_hub:]
    by_edges = adjacency[nodes] @ one_hot
    by_keys = hubs_of_nodes @ (adjacency[first_hub:] @ one_hot)
    reflected = one_hot[nodes] * hubs_of_nodes.sum(axis=1)[:, None]  # each hub hands a node its own label back
    label_counts = (by_edges + by_keys - reflected).tocsr()

    totals = label_counts.sum(axis=1)
    in_class = label_counts[np.arange(len(nodes)), classes]
    texts = []
    for total, num_in_class, label, effect in zip(totals, in_class, classes, effects, strict=True):
        num_supporting = num_in_class if effect > 0 else total - num_in_class
        if num_supporting:
            texts.append(f'neighbours: {num_in_class:,.0f} of {total:,.0f} labelled are "{class_names[label]}"')
        else:  # the nearest labels all point the other way, so they are hardly the reason
            texts.append("neighbours: labels further away")
    return texts


def _remarks_on_neighbours(feature: int, nodes: IntArray, ablation: Ablation) -> list[str]:
    """Return a remark for each node whose neighbours are more unusual in this feature than it is, and else ""."""
    values = ablation.arrays.x[:, [feature]]
    usual = ablation.usual_values[feature]
    node_offsets = dense(values[nodes])[:, 0] - usual
    neighbour_offsets = dense(ablation.arrays.mean[nodes] @ values)[:, 0] - usual
    stands_out = np.abs(neighbour_offsets) > np.abs(node_offsets).clip(_UNUSUAL_AMONG_NEIGHBOURS)
    remarks = np.where(neighbour_offsets > 0, ", high among neighbours", ", low among neighbours")
    return np.where(stands_out, remarks, "").tolist()


def _most_unusual_features(
    source: Source, nodes: IntArray, ablation: Ablation, feature_names: Sequence[str]
) -> list[str]:
    features = source.features
    offsets = dense(ablation.arrays.x[nodes][:, features]) - ablation.usual_values[features]
    z_scores = offsets / np.sqrt(ablation.variances[features])
    texts = []
    for node_scores, position in zip(z_scores, np.abs(z_scores).argmax(axis=1), strict=True):
        z_score = node_scores[position]
        if abs(z_score) >= _UNUSUAL_SUMMARY:
            direction = "high" if z_score > 0 else "low"
            texts.append(f"{feature_names[features[position]]} is {direction}")
        else:
            texts.append(source.name)
    return texts


def _format_dates(seconds: FloatArray) -> list[str]:
    days = seconds.astype("datetime64[s]").astype("datetime64[D]")
    return np.where(np.isnat(days), "blank", days.astype(str)).tolist()


def _format_numbers(values: FloatArray) -> list[str]:
    return [_format_number(value) for value in values]


def _format_number(value: float) -> str:
    if np.isnan(value):
        return "blank"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
