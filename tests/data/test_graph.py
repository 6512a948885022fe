from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from torch_geometric.data import Data
from torch_geometric.transforms import ToDense, ToSparseTensor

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


def damaged(form, **parts):
    x = csr_array(np.ones((3, 2))).asformat(form)
    for name, change in parts.items():
        setattr(x, name, change(getattr(x, name)))
    return x


@pytest.mark.parametrize(
    "x",
    [
        *(damaged(form, indices=lambda indices: indices + 10**9) for form in ("csr", "csc", "bsr")),
        damaged("csr", indices=lambda indices: indices - 1),
        damaged("csr", indptr=lambda _: np.array([0, 10**9, 0, 0])),
        damaged("csc", data=lambda data: data[:2]),
        damaged("coo", coords=lambda coords: (coords[0] + 10**9, coords[1])),
        damaged("lil", rows=lambda rows: np.array([[0, 10**9], *rows[1:], []], object)[:3]),
    ],
    ids=lambda x: x.format,
)
def test_a_sparse_matrix_with_a_bad_index_is_refused(x):
    with pytest.raises(InputError, match="not a valid sparse matrix"):
        Graph(**GOOD | {"x": x})


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
def test_any_sparse_format_is_read(form):
    x = np.array([[0, 2], [3, 0], [0, 0]])
    assert (Graph(x=csr_array(x).asformat(form)).x.toarray() == x).all()


@pytest.mark.parametrize(
    "edges",
    [
        lambda data: ToSparseTensor(layout=torch.sparse_csr)(data),
        lambda data: ToSparseTensor(layout=torch.sparse_coo)(data),
        lambda data: ToDense()(data),
    ],
)
def test_from_pyg_reads_an_adjacency_matrix_in_its_direction(edges):
    data = edges(Data(x=torch.ones(3, 2, dtype=torch.bfloat16), edge_index=torch.tensor([[0, 0], [1, 2]])))
    assert data.edge_index is None and Graph.from_pyg(data).edge_index.tolist() == [[0, 0], [1, 2]]


def test_from_pyg_refuses_a_bad_index():
    x = torch.sparse_csr_tensor([0, 1, 1, 1], [10**9], [1.0], (3, 2), check_invariants=False)
    with pytest.raises(InputError, match="x is not a valid sparse matrix"):
        Graph.from_pyg(Data(x=x))


def test_from_pyg_reads_other_names_for_masks_and_nan_as_unlabelled():
    y, part = torch.tensor([0, 1, 0, torch.nan]), torch.arange(4)
    data = Data(x=torch.ones(4, 1), y=y[:, None], train_mask=part == 0, valid_mask=part == 1, test_idx=part[2:3])
    graph = Graph.from_pyg(data)
    assert graph.y.tolist() == [0, 1, 0, -1]
    assert (np.array([graph.train_mask, graph.val_mask, graph.test_mask]) == np.eye(3, 4)).all()
    data.val_mask = part == 3
    with pytest.raises(InputError, match="valid_mask differs"):
        Graph.from_pyg(data)


def test_placeholder_labels_outside_a_training_mask_are_refused():
    data = Data(x=torch.ones(5, 1), y=torch.tensor([0, 1, 0, 0, 0]), train_mask=torch.arange(5) < 2)
    with pytest.raises(InputError, match="placeholder"):
        Graph.from_pyg(data)
    data.y[2:] = -1
    assert Graph.from_pyg(data).y.tolist() == [0, 1, -1, -1, -1]
