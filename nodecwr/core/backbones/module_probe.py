"""This module tries a user's torch module on the sparse path, and tells whether its results are the same there."""

from typing import NamedTuple

import torch
from torch import Tensor

from nodecwr.core.backbones.module import ModuleBackbone
from nodecwr.core.ops.sparse import SparseRows
from nodecwr.core.plugins import isolated_globals, tensors_agree
from nodecwr.core.sparse_path.layers import SparseInputs
from nodecwr.core.subgraph import Subgraph

# Two gradients agree if they differ by at most this share of their norm. It was set by judgement, and is looser than
# for logits, since rounding can put a value on the other side of a ReLU's kink, which changes a few entries outright.
GRADIENT_TOLERANCE = 1e-2


class _ProbeResult(NamedTuple):
    training_logits: Tensor
    gradient: Tensor
    evaluation_logits: Tensor


def suits_sparse_path(backbone: ModuleBackbone, subgraph: Subgraph, num_outputs: int, seed: int) -> bool:
    """Return whether the module needs no dense features, and gives the same logits and gradients without them.

    It is tried in training and in evaluation, on instances that are then thrown away. A GPU keeps the dense path.
    """
    if not isinstance(subgraph.x, SparseRows) or not subgraph.nodes.is_cpu:
        return False
    try:
        inputs = sparse_inputs(subgraph)
        sparse = _try_module(backbone, subgraph, num_outputs, seed, inputs)
        if inputs.x.needed_dense:
            return False
        dense = _try_module(backbone, subgraph, num_outputs, seed, None)
    except Exception:  # the user's code may raise anything, and a fault of its own shows again on the dense path
        return False
    gradient_error = (sparse.gradient - dense.gradient).norm()
    return (
        tensors_agree(dense.training_logits, sparse.training_logits)
        and tensors_agree(dense.evaluation_logits, sparse.evaluation_logits)
        and bool(gradient_error <= GRADIENT_TOLERANCE * dense.gradient.norm())
    )


@torch.inference_mode(False)  # they may be made during validation, and are then used like any other tensors
def sparse_inputs(subgraph: Subgraph) -> SparseInputs:
    """Return a module's inputs on the sparse path, for a subgraph with sparse features."""
    assert isinstance(subgraph.x, SparseRows)
    _, edge_index = subgraph.as_pyg
    return SparseInputs(subgraph.x, edge_index)


def _try_module(
    backbone: ModuleBackbone, subgraph: Subgraph, num_outputs: int, seed: int, inputs: SparseInputs | None
) -> _ProbeResult:
    module = backbone.build(subgraph, num_outputs, seed)
    training_logits = backbone.run(module, subgraph, num_outputs, seed, training=True, sparse=inputs)
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    with isolated_globals(seed):
        direction = torch.randn_like(training_logits)
        gradients = torch.autograd.grad(training_logits, parameters, direction, materialize_grads=True)
    gradient = torch.cat([parameter_gradient.flatten() for parameter_gradient in gradients])
    evaluation_logits = backbone.run(module, subgraph, num_outputs, seed, sparse=inputs)
    return _ProbeResult(training_logits.detach(), gradient, evaluation_logits)
