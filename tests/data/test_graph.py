from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from torch_geometric.data import Data

from nodecwr.data.graph import Graph
from nodecwr.errors import InputError

GOOD = {"x": np.ones((3, 2)), "edge_index": [[0, 1], [1, 2]], "y": [0, 1, -1]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": [[1, 2], [3, np.inf], [5, 6]]}, "x is inf in row 1, column 1"),
        ({"x": csr_array([[0, 0], [0, 0], [np.nan, 0]])}, "x is nan in row 2, column 0"),
        ({"x": np.full((3, 1), 1e300)}, "must be finite"),
        ({"x": np.ones(3)}, "must be 2-D"),
        ({"x": csr_array((3, 10**9))}, "the limit is"),
        ({"edge_index": [[0, 1], [1, 3]]}, r"column 1 of edge_index is \[1, 3\]"),
        ({"edge_index": [[0, -1], [1, 2]]}, "the nodes are 0 to 2"),
        ({"edge_index": [[0, 1], [1, 2], [2, 0]]}, r"not \(2, edges\)"),
        ({"y": [0, 1]}, "y has 2 rows for 3 nodes"),
        ({"y": [0, 0.5, 1]}, "whole numbers"),
        ({"y": [0, -2, 1]}, "y is -2 in row 1"),
        ({"y": [0, 10**12, 1]}, "in row 1"),
        ({"class_names": ["a"]}, "has no name"),
        ({"train_mask": [0, 1, 2]}, "true or false"),
        ({"train_mask": [1, 1, 0], "test_mask": [0, 1, 1]}, "row 1 is in both train_mask and test_mask"),
        ({"node_ids": ["a", "b", "a"]}, 'duplicate id "a"'),
    ],
)
def test_parts_that_do_not_fit_are_named(change, message):
    with pytest.raises(InputError, match=message):
        Graph(**GOOD | change)


@pytest.mark.parametrize("layout", [torch.Tensor.to_dense, torch.Tensor.to_sparse])
def test_from_pyg_keeps_direction_masks_and_values(layout):
    x = torch.tensor([[0.0, 2], [3, 0], [0, 0]])
    mask = torch.tensor([True, False, False])
    data = Data(x=layout(x), edge_index=torch.tensor([[0], [2]]), y=torch.tensor([[1], [0], [1]]), train_mask=mask)
    graph = Graph.from_pyg(data, class_names=["no", "yes"])
    assert (csr_array(graph.x).toarray() == x.numpy()).all()
    assert graph.edge_index.tolist() == [[0], [2]]
    assert (graph.y.tolist(), graph.class_names) == ([1, 0, 1], ("no", "yes"))
    assert graph.train_mask.tolist() == mask.tolist() and graph.test_mask is None


def test_from_pyg_refuses_what_is_not_one_graph():
    with pytest.raises(InputError, match="Data"):
        Graph.from_pyg(SimpleNamespace())
