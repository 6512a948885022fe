"""This reader takes the parts of a PyG `Data`, under the names that PyG, its transforms and OGB give them."""

from itertools import product
from typing import Any

import numpy as np
import torch
from scipy.sparse import coo_array, csc_array, csr_array, issparse

from nodecwr.core.types import BoolArray, IntArray
from nodecwr.data.checks import checked_csr
from nodecwr.data.npz import EDGE_ARRAYS, edge_column_arguments
from nodecwr.data.readers import GraphArguments
from nodecwr.data.schema import MASK_OF_WORD
from nodecwr.errors import InputError


def read_pyg(data: Any) -> GraphArguments:
    """Return the arguments of `Graph` for one homogeneous `Data`."""
    if not hasattr(data, "edge_index"):
        template = "from_pyg takes one homogeneous Data, such as dataset[0], not {type}."
        raise InputError.of("wrong_type", template, type=type(data).__name__)
    edge_index = _attribute(data, "edge_index")
    if edge_index is None:
        edge_index = _edges_of_adjacency(data)
    edge_arrays = {name: _attribute(data, name) for name in EDGE_ARRAYS}
    return {
        "x": _attribute(data, "x"),
        "y": _attribute(data, "y"),
        "edge_index": edge_index,
        "node_ids": np.arange(data.num_nodes),  # a Data may have nothing else with a row for each node
        **edge_column_arguments(edge_index, edge_arrays),
        **_masks(data),
    }


def _edges_of_adjacency(data: Any) -> IntArray | None:
    """Return the edges that `ToSparseTensor` leaves in the transposed matrix `adj_t`, or `ToDense` in `adj`."""
    for name in "adj_t", "adj":
        matrix = _attribute(data, name)
        if matrix is None:
            continue
        if matrix.shape != (data.num_nodes, data.num_nodes):
            template = "from_pyg: {name} has shape {shape}, for {nodes:,} nodes."
            raise InputError.of("wrong_shape", template, name=name, shape=matrix.shape, nodes=data.num_nodes)
        # As in edge_index, a stored entry is an edge whatever its weight.
        rows, columns = matrix.tocoo().coords if issparse(matrix) else matrix.nonzero()
        return np.stack([columns, rows] if name == "adj_t" else [rows, columns])
    return None


def _masks(data: Any) -> dict[str, BoolArray]:
    """Return the masks by their usual names, also from attributes such as `valid_mask` or `train_idx`."""
    masks: dict[str, BoolArray] = {}
    for word, suffix in product(MASK_OF_WORD, ("mask", "idx", "index")):
        name = f"{word}_{suffix}"
        mask = _attribute(data, name)
        if mask is None:
            continue
        if suffix != "mask" and mask.dtype != bool:
            mask = _mask_of_nodes(name, mask, data.num_nodes)
        usual_name = MASK_OF_WORD[word]
        if usual_name in masks and not np.array_equal(masks[usual_name], mask):
            template = "from_pyg: {name} differs from the data's other {usual_name}. Delete one of them."
            raise InputError.of("splits_differ", template, name=name, usual_name=usual_name)
        masks[usual_name] = mask
    return masks


def _mask_of_nodes(name: str, nodes: IntArray, num_nodes: int) -> BoolArray:
    all_nodes = np.arange(num_nodes)
    if nodes.ndim != 1 or not np.isin(nodes, all_nodes).all():
        template = "from_pyg: {name} should list nodes from 0 to {last:,}."
        raise InputError.of("bad_mask", template, name=name, last=num_nodes - 1)
    return np.isin(all_nodes, nodes)


def _attribute(data: Any, name: str) -> Any:
    """Return an attribute as a NumPy array or a SciPy matrix, or None if the data lacks it."""
    value: Any = getattr(data, name, None)
    if value is None or issparse(value):
        return value
    if hasattr(value, "to_torch_sparse_coo_tensor"):  # torch_sparse's own type
        value = value.to_torch_sparse_coo_tensor()
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    tensor = value.detach().cpu()
    if tensor.layout == torch.strided:
        return _to_numpy(tensor)
    try:
        return checked_csr(_to_scipy(tensor))
    except (ValueError, TypeError, RuntimeError) as error:
        template = "from_pyg: {name} is not a valid sparse matrix of numbers: {cause}."
        raise InputError.of("bad_matrix", template, name=name, cause=str(error)) from None


def _to_scipy(tensor: torch.Tensor) -> Any:
    """Return a sparse tensor in its own layout. torch trusts the indices, so it is not asked to convert them."""
    if tensor.layout == torch.sparse_coo:
        return coo_array((_to_numpy(tensor._values()), tensor._indices().numpy()), shape=tensor.shape)
    values = _to_numpy(tensor.values())
    if tensor.layout == torch.sparse_csr:
        return csr_array((values, tensor.col_indices().numpy(), tensor.crow_indices().numpy()), shape=tensor.shape)
    return csc_array((values, tensor.row_indices().numpy(), tensor.ccol_indices().numpy()), shape=tensor.shape)


def _to_numpy(tensor: torch.Tensor) -> np.ndarray:
    if tensor.dtype in (torch.float16, torch.bfloat16):  # NumPy has no bfloat16, and SciPy neither of them
        tensor = tensor.float()
    return tensor.numpy()
