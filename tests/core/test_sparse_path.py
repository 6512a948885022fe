"""A user's module gets sparse features only if its results, random draws included, are those of the dense ones."""

import numpy as np
import pytest
import torch
from torch.nn import Linear, Module, Parameter, functional
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
from torch_geometric.utils import dropout_edge

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.backbones.module_probe import sparse_inputs, suits_sparse_path
from nodecwr.core.sparse_path import dropout
from nodecwr.errors import InputError
from nodecwr.learners import learner_from_keys
from nodecwr.learners.seeds import fit_seeds
from tests.core.graphs import CLASSES, CPU, awkward_graph, learnable_graph, task_for
from tests.core.test_plugins import saved_and_loaded

SPARSE, Y = learnable_graph(sparse=True)
DENSE = GraphArrays(SPARSE.x.toarray(), SPARSE.edge_index)
PYG = {"backbone.hidden_channels": 8, "backbone.num_layers": 2, "backbone.dropout": 0.4}
GCN = PYG | {"backbone": "torch_geometric.nn.models:GCN"}
GAT = PYG | {"backbone": "torch_geometric.nn.models:GAT", "backbone.heads": 2}


class Net(Module):
    layouts = []  # noqa: RUF012

    def __init__(self, in_channels, out_channels, cached=False):
        super().__init__()
        self.first, self.second = GCNConv(in_channels, 8, cached=cached), GCNConv(8, out_channels, cached=cached)
        self.projection = Parameter(torch.randn(in_channels, in_channels) / 3)
        self.steps = 0

    def before(self, x):
        return x

    def forward(self, x, edge_index):
        self.steps += self.training
        if self.training:
            self.layouts.append(x.layout)
        return self.second(self.first(self.before(x), edge_index).relu(), edge_index)


class DropsInputs(Net):
    def before(self, x):
        return functional.dropout(x, 0.3, self.training)


class Multiplies(Net):
    def before(self, x):
        return x.float() @ self.projection + torch.mm(x, self.projection)


class DropsEdges(Net):
    def forward(self, x, edge_index):
        return super().forward(x, dropout_edge(edge_index, training=self.training)[0])


class CentresAfterWarmUp(Net):
    def before(self, x):
        return x - torch.cat([x, x]).mean(0) if self.steps > 3 else x


class Centres(Net):
    def before(self, x):
        return x - x.mean(0)


class SlicesDroppedInputs(Net):
    def before(self, x):
        return functional.dropout(x, 0.3, self.training)[:, range(11, -1, -1)]


class TreatsSparseApart(Net):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index) * (2 if x.is_sparse else 1)


class RefusesSparse(Net):
    def before(self, x):
        assert not x.is_sparse
        return x


class HooksMessages(Net):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.first.register_propagate_forward_hook(lambda layer, inputs, output: output.tanh())


class Aggregates(Net):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.first = SAGEConv(in_channels, 8)


class ScalesInPlaceLater(Net):
    def before(self, x):
        return x.mul_(0.9) if self.steps > 3 else x


class NoEdges(Linear):
    def forward(self, x, edge_index):
        return super().forward(x)


def learner(keys):
    keys = {"backbone": f"{__name__}:{keys}"} if isinstance(keys, str) else keys
    return learner_from_keys({"max_epochs": 10, "lr": 0.05} | keys)


def takes_sparse_path(keys, graph=SPARSE):
    backbone = learner(keys).backbone.implementation
    return suits_sparse_path(backbone, backbone.subgraph(graph, None, CPU), CLASSES, seed=0)


def fits_on_both(keys):
    return [fit_seeds(graph, learner(keys), [task_for(Y)])[0] for graph in (SPARSE, DENSE)]


@pytest.mark.parametrize(
    "keys",
    [
        GCN,
        GCN | {"backbone.improved": True, "backbone.jk": "cat"},
        GCN | {"backbone.add_self_loops": False},
        GAT,
        GAT | {"backbone.residual": True, "backbone.negative_slope": 0.1, "backbone.bias": False},
        GAT | {"backbone.v2": True},
        GAT | {"backbone.heads": 1},
        {"backbone": f"{__name__}:Net", "backbone.cached": True},
        "DropsInputs",
        "Multiplies",
        "DropsEdges",
        "CentresAfterWarmUp",
        "NoEdges",
    ],
    ids=str,
)
def test_the_sparse_path_trains_as_the_dense_one(keys):
    assert takes_sparse_path(keys)
    sparse, dense = fits_on_both(keys)
    assert sparse.best_epoch == dense.best_epoch
    np.testing.assert_allclose(sparse.curve, dense.curve, atol=1e-4)
    scores = saved_and_loaded(sparse.model).scores(SPARSE)
    np.testing.assert_allclose(scores.logits, dense.model.scores(DENSE).logits, atol=1e-3)


@pytest.mark.parametrize(
    "name", ["Centres", "SlicesDroppedInputs", "TreatsSparseApart", "RefusesSparse", "HooksMessages", "Aggregates"]
)
def test_a_module_that_needs_dense_features_gets_them_and_the_same_bits(name):
    assert not takes_sparse_path(name)
    sparse, dense = fits_on_both(name)
    np.testing.assert_array_equal(sparse.curve, dense.curve)


@pytest.mark.parametrize("compares_uniforms", [True, False])
def test_dropout_draws_what_torch_draws_and_leaves_the_generator_where_torch_does(compares_uniforms, monkeypatch):
    if not compares_uniforms:
        monkeypatch.setattr(dropout, "_bernoulli_compares_uniforms", lambda: False)
    x = torch.randn(300, 7)
    results = []
    for function in (functional.dropout, dropout.dropout):
        torch.manual_seed(0)
        results.append(torch.cat([function(x, 0.6, True), function(x.T.contiguous().T, 0.3, True), torch.rand(1, 7)]))
    assert torch.equal(*results)


def test_training_really_passes_sparse_features():
    fit_seeds(SPARSE, learner("Net"), [task_for(Y)])
    assert Net.layouts[-10:] == [torch.sparse_coo] * 10


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("conv", [GCNConv, GATConv])
def test_the_layers_equal_pygs_on_awkward_graphs_without_calling_its_message_passing(conv, seed, monkeypatch):
    graph = awkward_graph(seed, edges=[150, 0, 400][seed])
    subgraph = learner("Net").backbone.subgraph(graph, None, CPU)
    torch.manual_seed(seed)
    layer = conv(45, 4) if conv is GCNConv else conv(45, 4, heads=2, dropout=0.5)
    with torch.no_grad():
        layer.bias.normal_()
        layer.lin.weight.mul_(1 + 30 * seed)  # large scores would overflow a softmax that is not shifted

    def with_gradients(call):
        torch.manual_seed(seed)
        out = call()
        gradients = torch.autograd.grad(out, list(layer.parameters()), torch.randn_like(out))
        # They are joined since one that is truly 0, as that of att_dst may be, holds the others' rounding.
        return out, torch.cat([gradient.flatten() for gradient in gradients])

    expected = with_gradients(lambda: layer(*subgraph.as_pyg))
    monkeypatch.setattr(conv, "propagate", None)
    for ours, theirs in zip(with_gradients(lambda: sparse_inputs(subgraph).call(layer)), expected, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4 * float(theirs.detach().abs().max()))
    assert "forward" not in vars(layer)


def test_an_inductive_split_gives_each_step_its_own_graph():
    edges = SPARSE.edge_index[:, SPARSE.edge_index.max(0) < 40]
    graphs = [GraphArrays(graph.x, graph.edge_index, GraphArrays(graph.x[:40], edges)) for graph in (SPARSE, DENSE)]
    sparse, dense = (fit_seeds(graph, learner(GAT), [task_for(Y)])[0] for graph in graphs)
    np.testing.assert_allclose(sparse.curve, dense.curve, atol=1e-4)


def test_changing_the_features_in_place_is_still_refused():
    with pytest.raises(InputError, match="changes x or edge_index in place"):
        fit_seeds(SPARSE, learner("ScalesInPlaceLater"), [task_for(Y)])
