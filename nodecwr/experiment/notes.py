"""These are the notes that a sweep gives about its graphs before it trains. They go into its report too."""

from collections.abc import Mapping

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.data.split_strategies import published_splits
from nodecwr.experiment.datasets import Dataset
from nodecwr.experiment.space.plan import Plan
from nodecwr.findings import Finding, Option

# An undirected graph that lists each edge once has a share of 1, or a little less if some edges are repeated the
# other way round. A lower bound would also name more graphs that are meant as directed. It was set by judgement.
NEARLY_ALL_ONE_WAY = 0.9


def graph_notes(plan: Plan, datasets: Mapping[str, Dataset]) -> list[Finding]:
    """Return what the user should know about how the sweep reads each graph."""
    notes = []
    for data, dataset in datasets.items():
        notes += _several_splits(data, dataset, plan)
        notes += _one_way_edges(data, dataset)
    return notes


def _several_splits(data: str, dataset: Dataset, plan: Plan) -> list[Finding]:
    if not plan.sets_aside:
        return []
    cells = [cell for cell in plan.cells if cell.data == data and cell.published_split is None]
    count = published_splits(dataset.graph)
    if count <= 1 or not any(cell.split.follows_masks(dataset.graph) for cell in cells):
        return []
    template = (
        "{data} has {count} splits of its own. Every seed uses the first, so that no test node judges a search. "
        "To search each of them apart, add published_split={numbers}."
    )
    numbers = ",".join(map(str, range(count)))
    return [Finding("first_published_split", template, data=data, count=count, numbers=numbers)]


def _one_way_edges(data: str, dataset: Dataset) -> list[Finding]:
    graph = dataset.graph
    if not (graph.edges_given and graph.is_directed):
        return []
    share = _one_way_share(dataset)
    if share < NEARLY_ALL_ONE_WAY:
        return []
    if graph.schema is None:
        way_out = Finding(
            "list_both_directions",
            "list each edge in both directions, as torch_geometric.utils.to_undirected(edge_index) does",
        )
    else:
        way_out = Finding("read_as_undirected", "read it without {option}", option=Option("directed", True))
    template = (
        "{data} lists {share:.0%} of its edges one way only, so a node hears nothing from the nodes that it points "
        "to. If the graph is meant as undirected, {way_out}."
    )
    return [Finding("one_way_edges", template, data=data, share=share, way_out=way_out)]


def _one_way_share(dataset: Dataset) -> float:
    """Return the share of the distinct edges, without self-loops, whose reverse is not an edge too."""
    adjacency = GraphArrays(np.empty((dataset.graph.num_nodes, 0)), dataset.graph.edge_index).neighbours
    if not adjacency.nnz:
        return 0.0
    return 1 - adjacency.multiply(adjacency.T).nnz / adjacency.nnz
