"""Each backbone equals its PyG twin in values and gradients, on a receptive field as on the whole graph."""

from contextlib import nullcontext
from typing import get_args

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from torch.func import functional_call
from torch.nn import functional
from torch_geometric.nn import APPNP, BatchNorm, GATConv, GCNConv, LayerNorm, SAGEConv, SGConv
from torch_geometric.utils import coalesce, remove_self_loops

from nodecwr.core.backbones import AnyBackbone, Appnp, Gat, Gcn, Mlp, Sage, Sgc, sgc
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.types import Labelled
from tests.core.forms import plain_torch
from tests.core.graphs import CLASSES, CPU, awkward_graph, graphs

REPLICAS = 2
BACKBONES = [
    Gat(),
    Gat(heads=5, hidden=14, slope=0.3),
    Gcn(),
    Sgc(),
    Appnp(steps=4, node_dropout=0.3),
    Sage(),
    Mlp(),
    Mlp(hidden=100),
    Gcn(layers=1),
    Gcn(layers=4, residual=True, norm="batch"),
    Sage(layers=3, norm="layer", labels=0.5),
    Sage(hidden=16, residual=True, labels=0.5),
    Gat(layers=3, residual=True, norm="layer"),
]
each_backbone = pytest.mark.parametrize("backbone", BACKBONES, ids=lambda part: f"{part.kind}{part.width}x{part.depth}")


def random_weights(backbone, graph):
    generator = torch.Generator().manual_seed(0)
    shapes = backbone.initial_weights(graph.x.shape[1], CLASSES, generator)
    # Scaled by fan-in, as in training. Gradients that are truly 0 would otherwise be the rounding of terms near 1,000.
    drawn = {
        name: min(0.3, len(weight) ** -0.5) * torch.randn(REPLICAS, *weight.shape, generator=generator)
        for name, weight in shapes.items()
    }
    for name, weight in drawn.items():
        drawn[name] = weight.requires_grad_() if shapes[name].requires_grad else weight.exp()
    return drawn


def with_gradients(logits, weights):
    direction = torch.randn(logits.shape, generator=torch.Generator().manual_seed(1))
    trained = [weight for weight in weights.values() if weight.requires_grad]
    return logits, torch.autograd.grad((logits * direction).sum(), trained)


def our_logits(backbone, graph, weights, targets=None, training=False):
    dropouts = Dropouts(torch.tensor([7, -(2**31) + 5], dtype=torch.int32) if training else None)
    known = Labelled(np.arange(graph.num_nodes), labels_of(graph) - 1)[labels_of(graph) > 0]
    cut = backbone.training_subgraph if training and targets is not None else backbone.subgraph
    subgraph = cut(graph, targets, CPU).with_known_labels([known] * REPLICAS if backbone.shown_labels else [])
    return backbone.logits(weights, subgraph, dropouts)


def labels_of(graph):
    """Return 1 + each node's class, or 0 where it is not known."""
    return np.arange(graph.num_nodes) % (1 + CLASSES)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=2e-4)


def pyg_logits(backbone, graph, w, training=False):
    x = torch.tensor(graph.x if isinstance(graph.x, np.ndarray) else graph.x.toarray())
    edges = coalesce(remove_self_loops(torch.tensor(graph.edge_index))[0])

    def gat(h, n):
        _, channels, heads = w[f"attention{n}"].shape
        source, target = w[f"attention{n}"].mT[:, None]
        weight = w[f"weight{n}"].unflatten(1, (channels, heads)).mT.flatten(1).T  # PyG has the head outermost
        layer = GATConv(h.shape[1], channels, heads, negative_slope=backbone.slope, bias=False)
        out = functional_call(layer, {"lin.weight": weight, "att_src": source, "att_dst": target}, (h, edges))
        return out.unflatten(1, (heads, channels)).mT.flatten(1)

    def bias(n):
        return w[f"bias{n}"][0] if f"bias{n}" in w else torch.zeros(backbone.width)

    def gcn(h, n):
        weights = {"lin.weight": w[f"weight{n}"].T, "bias": bias(n)}
        return functional_call(GCNConv(*w[f"weight{n}"].shape), weights, (h, edges))

    def sage(h, n):
        weights = {"lin_l.weight": w[f"neighbours{n}"].T, "lin_l.bias": bias(n)}
        weights["lin_r.weight"] = w[f"weight{n}"].T
        return functional_call(SAGEConv(*w[f"weight{n}"].shape), weights, (h, edges))

    def linear(h, n):
        return h @ w[f"weight{n}"] + w[f"bias{n}"]

    def norm(h, n):
        if f"scale{n}" not in w:
            return h
        weights = {"weight": w[f"scale{n}"][0], "bias": w[f"shift{n}"][0]}
        if backbone.norm == "layer":
            return functional_call(LayerNorm(h.shape[1], mode="node"), weights, h)
        weights |= {"running_mean": w[f"mean{n}"], "running_var": w[f"variance{n}"]}
        return functional_call(BatchNorm(h.shape[1]).train(training).module, weights, h)

    if backbone.kind == "sgc":
        weights = {"lin.weight": w["weight"].T, "lin.bias": w["bias"][0]}
        return functional_call(SGConv(*w["weight"].shape, K=2), weights, (x, edges))
    layer = {"gat": gat, "gcn": gcn, "sage": sage, "mlp": linear, "appnp": linear}[backbone.kind]
    activation, layers = functional.elu if backbone.kind == "gat" else functional.relu, getattr(backbone, "layers", 2)
    known = torch.cat([torch.zeros(1, backbone.width), w["classes"]])[labels_of(graph)] if "classes" in w else 0
    if getattr(backbone, "residual", False):
        x = linear(x, "_in") + known
        for n in range(1, layers + 1):
            x = x + activation(norm(layer(x, n), n))
        return linear(x, "_out")
    logits = layer(x, 1) + known
    for n in range(1, layers):
        logits = layer(activation(norm(logits, n)), n + 1)
    return APPNP(backbone.steps, backbone.teleport)(logits, edges) if backbone.kind == "appnp" else logits


def test_every_backbone_is_covered():
    networks = {part for part in get_args(AnyBackbone) if not part.is_plugin() and hasattr(part, "logits")}
    assert networks == {type(backbone) for backbone in BACKBONES}


@each_backbone
@pytest.mark.parametrize("form", [nullcontext, plain_torch], ids=["numba", "torch"])
@settings(max_examples=10)
@given(graph=graphs)
def test_equals_pyg(backbone, form, graph):
    weights = random_weights(backbone, graph)
    with form():
        ours = with_gradients(our_logits(backbone, graph, weights), weights)
    replicas = [{name: value[replica] for name, value in weights.items()} for replica in range(REPLICAS)]
    theirs = torch.stack([pyg_logits(backbone, graph, replica) for replica in replicas])
    assert_same(ours, with_gradients(theirs, weights))


@pytest.mark.parametrize("kind", [Gcn, Sage, Gat])
@pytest.mark.parametrize("residual", [False, True])
def test_batch_norm_trains_on_the_whole_graphs_statistics_as_pyg_does(kind, residual):
    backbone = kind(layers=3, norm="batch", residual=residual, dropout=0)
    graph, targets = awkward_graph(0), np.array([59, 2, 0])
    ours, theirs = random_weights(backbone, graph), random_weights(backbone, graph)
    replicas = [{name: value[replica] for name, value in theirs.items()} for replica in range(REPLICAS)]
    expected = torch.stack([pyg_logits(backbone, graph, replica, training=True)[targets] for replica in replicas])
    logits = our_logits(backbone, graph, ours, targets, training=True)
    assert_same(with_gradients(logits, ours), with_gradients(expected, theirs))
    assert_same(ours, theirs)
    assert not torch.allclose(ours["mean2"], random_weights(backbone, graph)["mean2"])


@each_backbone
@settings(max_examples=10)
@given(graph=graphs)
def test_forms_agree_under_dropout(backbone, graph):
    weights, targets = random_weights(backbone, graph), np.arange(graph.num_nodes)[::-3]
    numba = with_gradients(our_logits(backbone, graph, weights, targets, training=True), weights)
    with plain_torch():
        assert_same(numba, with_gradients(our_logits(backbone, graph, weights, targets, training=True), weights))


@each_backbone
@pytest.mark.parametrize("training", [False, True])
@settings(max_examples=10)
@given(graph=graphs)
def test_receptive_field_equals_whole_graph(backbone, training, graph):
    weights, targets = random_weights(backbone, graph), np.array([graph.num_nodes - 1, 2, 0])
    subgraph = with_gradients(our_logits(backbone, graph, weights, targets, training), weights)
    whole = with_gradients(our_logits(backbone, graph, weights, None, training)[:, targets], weights)
    assert_same(subgraph, whole)


def test_receptive_field_leaves_out_what_cannot_reach_the_targets():
    graph = awkward_graph(0, nodes=6, edges=0)
    chain = type(graph)(graph.x, np.array([[0, 1, 2, 3, 4], [1, 2, 3, 4, 5]]))
    assert Gat().subgraph(chain, np.array([3]), CPU).nodes.tolist() == [3, 2, 1]


def test_sgc_is_the_same_when_too_wide_to_propagate_once(monkeypatch):
    graph = awkward_graph(0)
    weights, targets = random_weights(Sgc(), graph), np.arange(9)
    once = our_logits(Sgc(), graph, weights, targets)
    assert not Sgc().subgraph(graph, targets, CPU).hops
    monkeypatch.setattr(sgc, "MAX_PROPAGATED_VALUES", 0)
    assert Sgc().subgraph(graph, targets, CPU).hops
    assert_same(our_logits(Sgc(), graph, weights, targets), once)
