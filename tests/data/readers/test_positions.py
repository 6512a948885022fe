"""A graph knows whether its ids say anything but each node's row."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from nodecwr import Graph, load_graph

NODES = pd.DataFrame({"size": [2.5, 1.5, 3.5], "label": ["x", "y", "x"]})


def test_arrays_have_positions_unless_they_are_given_ids():
    data = Data(x=torch.ones(2, 1))
    assert Graph(x=np.eye(2)).ids_are_positions and Graph.from_pyg(data).ids_are_positions
    assert not Graph(x=np.eye(2), node_ids=[0, 1]).ids_are_positions
    assert not Graph.from_pyg(data, node_ids=["a", "b"]).ids_are_positions
    assert Graph(x=np.eye(2), y=[0, 1]).without_labels(np.array([True, False])).ids_are_positions


def test_a_table_has_positions_unless_a_column_or_its_index_names_the_nodes(read):
    assert Graph.from_pandas(NODES).ids_are_positions and read(NODES).ids_are_positions
    assert read(NODES.to_csv()).ids_are_positions
    assert not Graph.from_pandas(NODES[1:]).ids_are_positions
    assert not read(NODES.assign(id=[0, 1, 2])).ids_are_positions


@pytest.mark.parametrize(("ids", "are_positions"), [("n0 n1 n2", True), ("n1 n0 n2", False), ("a b c", False)])
def test_graphml_ids_that_count_the_nodes_are_positions(tmp_path, ids, are_positions):
    nx.write_graphml(nx.path_graph(ids.split()), tmp_path / "graph.graphml")
    assert load_graph(tmp_path / "graph.graphml").ids_are_positions == are_positions
