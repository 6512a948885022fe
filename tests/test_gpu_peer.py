"""The expert's peer of the GPU benchmark is PyG's own network, and does nothing that a CUDA graph cannot capture."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
from torch_geometric.utils import coalesce, remove_self_loops

from benchmarks.generated import Shape, generated_task
from nodecwr.learners import learner_from_keys

CLASSES = 3
FEATURES = 20
each_case = pytest.mark.parametrize(
    ("backbone", "sparse"), [("gat", False), ("gat", True), ("gcn", False), ("sage", False)]
)
# Ops with these tags read a tensor's values on the CPU.
NOT_CAPTURABLE = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


@pytest.fixture
def gpu_peer(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    with torch.random.fork_rng():
        yield import_module("gpu_peer")


def small_case(backbone):
    """Few nodes have labels, so each layer has fewer targets than sources."""
    graph, task = generated_task(Shape(nodes=400, degree=3, features=FEATURES, classes=CLASSES, labelled=0.2, words=5))
    keys = {"backbone": backbone, "backbone.layers": 3, "backbone.hidden": 4 if backbone == "gat" else 32}
    return graph, learner_from_keys(keys | {"objective": "cost", "lr": 0.02}), task


def stock_twin(backbone, layer):
    """Return PyG's layer with the same weights, and its parameter for the peer's `weight`."""
    inputs, outputs = layer.weight.shape
    if backbone == "gat":
        twin = GATConv(inputs, layer.attend.out_channels, layer.attend.heads, bias=False)
        weights = {"lin.weight": layer.weight.T, **layer.attend.state_dict()}
    elif backbone == "gcn":
        twin = GCNConv(inputs, outputs)
        weights = {"lin.weight": layer.weight.T, "bias": layer.bias}
    else:
        twin = SAGEConv(inputs, outputs)
        weights = {"lin_l.weight": layer.weight.T, "lin_l.bias": layer.bias, "lin_r.weight": layer.root.T}
    twin.load_state_dict(weights)
    return twin, twin.get_parameter(next(iter(weights)))


@each_case
def test_the_peer_equals_stock_pyg_on_the_whole_graph_in_logits_and_gradients(gpu_peer, backbone, sparse):
    graph, config, task = small_case(backbone)
    network = gpu_peer.Expert(config, FEATURES, CLASSES).eval()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    targets = task.train.nodes[::-1].copy()
    logits = network(gpu_peer.receptive_field(graph, config, targets, sparse, "cpu"))

    twins, twin_weights = zip(*(stock_twin(backbone, layer) for layer in network.layers), strict=True)
    edge_index = coalesce(remove_self_loops(torch.tensor(graph.edge_index).long())[0])
    h = twins[0](torch.tensor(graph.x.toarray()), edge_index)
    for twin in twins[1:]:
        h = twin(torch.nn.functional.elu(h) if backbone == "gat" else h.relu(), edge_index)
    torch.testing.assert_close(logits, h[targets])
    gradients = torch.autograd.grad(logits.sin().mean(), [layer.weight for layer in network.layers])
    expected = torch.autograd.grad(h[targets].sin().mean(), twin_weights)
    torch.testing.assert_close(gradients, [gradient.T for gradient in expected])


def test_the_gradient_of_sparse_features_sees_the_same_dropout_as_their_product(gpu_peer):
    graph, _, _ = small_case("gat")
    identity = torch.eye(FEATURES, requires_grad=True)
    dropped = gpu_peer.SparseMatrix(graph.x, "cpu").times(identity, dropout=0.5)
    assert 0.4 < dropped.count_nonzero() / graph.x.nnz < 0.6
    direction = torch.randn_like(dropped)
    torch.testing.assert_close(torch.autograd.grad(dropped, identity, direction)[0], dropped.T @ direction)


class RecordedOps(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.calls.append((op, [leaf.shape for leaf in tree_leaves(args) if isinstance(leaf, torch.Tensor)]))
        return op(*args, **kwargs or {})


@each_case
def test_an_epoch_reads_no_value_in_python_and_repeats_the_same_ops_on_the_same_shapes(gpu_peer, backbone, sparse):
    [epoch] = gpu_peer.seed_epochs(*small_case(backbone), gpu_peer.Variant(sparse, False), 1, "cpu")
    epoch()
    with RecordedOps() as second:
        epoch()
    with RecordedOps() as third:
        epoch()
    assert second.calls == third.calls
    ops = {op for op, _ in second.calls}
    assert torch.ops.aten._fused_adam_.default in ops and torch.ops.aten.lift_fresh.default not in ops
    assert not [op for op in ops if NOT_CAPTURABLE & set(op.tags)]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@each_case
def test_each_seed_learns_a_network_of_its_own(gpu_peer, backbone, sparse, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("the capture needs a GPU")
    graph, config, task = small_case(backbone)
    task = replace(task, val=task.train)  # its labels are too few to generalise from
    peer = gpu_peer.ExpertPeer(graph, config, task, gpu_peer.Variant(sparse, False), 2, device)
    before, after = peer.train(1), peer.train(40)
    assert after[0] != after[1] and max(after) < min(before)
