"""A plug-in's parameter is trained or refused by name, wherever it is kept."""

import re

import pytest
import torch
from torch.nn import Linear, Module, Parameter, functional

from nodecwr.core.backbones import Sgc
from nodecwr.errors import InputError
from nodecwr.learners import learner_from_keys
from nodecwr.learners.seeds import fit_seeds
from tests.core.graphs import CLASSES, learnable_graph, task_for

GRAPH, Y = learnable_graph()
SHARED_SCALE = Parameter(torch.ones(()))


class MadeInLoss:
    transition = None

    def loss(self, logits, labels):
        if self.transition is None:
            self.transition = Parameter(torch.eye(logits.shape[1]))
            self.optimiser = torch.optim.Adam([self.transition])
        return functional.cross_entropy(logits @ self.transition, labels)


class MadeInInit:
    def __init__(self):
        self.heads = {"main": [Linear(CLASSES, CLASSES, bias=False)]}

    def loss(self, logits, labels):
        return functional.cross_entropy(self.heads["main"][0](logits), labels)


class PlainTensor:
    def __init__(self):
        self.margin = torch.zeros(CLASSES, requires_grad=True)

    def loss(self, logits, labels):
        return functional.cross_entropy(logits + self.margin, labels)


class UsedAfterWarmUp:
    def loss(self, logits, labels, epoch):
        return functional.cross_entropy(logits * SHARED_SCALE if epoch > 3 else logits, labels)


class UsedInSelection:
    def __init__(self):
        self.selector = Linear(CLASSES, 1, bias=False)

    def loss(self, logits, labels):
        return functional.cross_entropy(logits, labels)

    def selection(self, logits):
        return self.selector(logits)[:, 0]


class FrozenAndTemporary(MadeInInit):
    """Its layer is frozen, and the tensor that requires a gradient lasts for one call."""

    def __init__(self):
        super().__init__()
        self.heads["main"][0].requires_grad_(False)

    def loss(self, logits, labels):
        return super().loss(logits + torch.zeros_like(logits, requires_grad=True), labels)


def global_loss(logits):
    return -(logits * SHARED_SCALE).log_softmax(1)


class TemperatureLoss(Module):
    def __init__(self):
        super().__init__()
        self.temperature = Parameter(torch.ones(()))

    def forward(self, logits):
        return -(logits / self.temperature).log_softmax(1)


module_loss = TemperatureLoss()


class Net(Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.first = Linear(in_channels, out_channels)
        self.in_a_list = [Linear(out_channels, out_channels, bias=False)]

    def forward(self, x, edge_index):
        return self.after(self.first(x))


class LayerInAList(Net):
    def after(self, h):
        return self.in_a_list[0](h)


class MadeInFirstCall(Net):
    def after(self, h):
        if not hasattr(self, "last"):
            self.last = Linear(CLASSES, CLASSES, bias=False)
        return self.last(h)


class MadeInEachCall(Net):
    def after(self, h):
        return Linear(CLASSES, CLASSES, bias=False)(h)


class Adversarial(Net):
    """It moves its perturbation by itself, asks for the gradient of x, and has a layer that it never uses."""

    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.perturbation = torch.zeros(in_channels, requires_grad=True)

    def forward(self, x, edge_index):
        if not self.training:
            return self.first(x)
        if self.perturbation.grad is not None:
            self.perturbation.data += 0.01 * self.perturbation.grad.sign()
        return self.first(x.requires_grad_() + self.perturbation)


class GlobalOnOurOps(Sgc):
    def logits(self, weights, subgraph, dropouts):
        return super().logits(weights, subgraph, dropouts) * SHARED_SCALE


class TensorOnOurOps(Sgc):
    def initial_weights(self, features, outputs, generator):
        return super().initial_weights(features, outputs, generator) | {
            "bias": torch.zeros(1, outputs).requires_grad_()
        }


class NoParameterOnOurOps(Sgc):
    def initial_weights(self, features, outputs, generator):
        return {"weight": torch.zeros(features, outputs), "bias": torch.zeros(1, outputs)}


def fit(role, plugin):
    keys = {"backbone": "gcn", "max_epochs": 6, "lr": 0.05, role: f"{__name__}:{plugin}"}
    return fit_seeds(GRAPH, learner_from_keys(keys), [task_for(Y, seed) for seed in range(2)])


@pytest.mark.parametrize(
    ("role", "plugin", "name"),
    [
        ("objective", "MadeInLoss", "transition"),
        ("objective", "MadeInInit", "heads['main'][0].weight"),
        ("objective", "PlainTensor", "margin"),
        ("objective", "UsedAfterWarmUp", "SHARED_SCALE"),
        ("objective", "UsedInSelection", "selector.weight"),
        ("loss", "global_loss", "SHARED_SCALE"),
        ("loss", "module_loss", "temperature"),
        ("backbone", "LayerInAList", "in_a_list[0].weight"),
        ("backbone", "MadeInFirstCall", "last.weight"),
        ("backbone", "MadeInEachCall", "of shape (3, 3) that it makes during a call"),
        ("backbone", "GlobalOnOurOps", "SHARED_SCALE"),
        ("backbone", "TensorOnOurOps", "bias"),
        ("backbone", "NoParameterOnOurOps", "weight, bias"),
    ],
)
def test_a_parameter_that_nothing_trains_is_refused_by_name(role, plugin, name):
    with pytest.raises(InputError, match=f"{plugin}.* {re.escape(name)}") as refusal:
        fit(role, plugin)
    assert (refusal.value.kind, refusal.value.fields["name"]) == ("untrained_parameter", name)


@pytest.mark.parametrize(("role", "plugin"), [("objective", "FrozenAndTemporary"), ("backbone", "Adversarial")])
def test_frozen_unused_temporary_and_self_updated_tensors_are_allowed(role, plugin):
    for result in fit(role, plugin):
        assert result.curve[-1, 0] < result.curve[0, 0]
