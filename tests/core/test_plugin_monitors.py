"""An objective stops at the same epoch, and so gives the same model, whether it is built in or a plug-in."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from nodecwr.core.types import Labelled
from nodecwr.learners import learner_from_keys
from nodecwr.learners.seeds import fit_seeds
from tests.core.graphs import CLASSES, learnable_graph, task_for

GRAPH, Y = learnable_graph(signal=0.5)
NUM_TRAIN = len(task_for(Y).train.nodes)


class CrossEntropy:
    def __init__(self, smoothing=0.0):
        self.smoothing = smoothing

    def loss(self, logits, labels):
        return functional.cross_entropy(logits, labels, label_smoothing=self.smoothing)


class SquaredError:
    def loss(self, logits, labels):
        return (logits.softmax(1) - functional.one_hot(labels, logits.shape[1])).square().sum(1).mean()


class MeanLoss:
    def loss(self, logits, labels, losses):
        return losses.mean()


class Cost:
    extra_outputs = 1

    def __init__(self, cost):
        self.cost = cost

    def loss(self, logits, labels):
        reject = torch.full_like(labels, logits.shape[1] - 1)
        return functional.cross_entropy(logits, labels) + (1 - self.cost) * functional.cross_entropy(logits, reject)


class TakesEpoch:
    def loss(self, logits, labels, epoch):
        return functional.cross_entropy(logits, labels)


class KeepsState:
    def __init__(self):
        self.history = []

    def loss(self, logits, labels):
        self.history.append(len(labels))
        assert set(self.history) == {len(labels)}
        return functional.cross_entropy(logits, labels)


class NeedsTrainingNodes:
    def __init__(self):
        self.node_weights = torch.ones(NUM_TRAIN)

    def loss(self, logits, labels):
        return (self.node_weights * functional.cross_entropy(logits, labels, reduction="none")).mean()


class NeedsGradients:
    def loss(self, logits, labels):
        loss = functional.cross_entropy(logits, labels)
        (gradient,) = torch.autograd.grad(loss, logits, retain_graph=True)
        return loss + 0 * gradient.sum()


def fit(keys, noise):
    tasks = []
    for seed in range(3):
        task = task_for(Y, seed)
        is_flipped = np.random.default_rng(seed).random(NUM_TRAIN) < noise
        tasks.append(replace(task, train=Labelled(task.train.nodes, (task.train.labels + is_flipped) % CLASSES)))
    schedule = {"backbone": "gcn", "lr": 0.1, "max_epochs": 25, "patience": 3}
    return fit_seeds(GRAPH, learner_from_keys(schedule | keys), tasks)


def assert_same_fits(plugin_keys, built_in_keys, noise):
    plugin_keys = plugin_keys | {"objective": f"{__name__}:{plugin_keys['objective']}"}
    for plugin, built_in in zip(fit(plugin_keys, noise), fit(built_in_keys, noise), strict=True):
        assert (plugin.best_epoch, plugin.epochs) == (built_in.best_epoch, built_in.epochs)
        np.testing.assert_allclose(plugin.curve, built_in.curve, atol=1e-4)
        np.testing.assert_allclose(plugin.model.scores(GRAPH).logits, built_in.model.scores(GRAPH).logits, atol=1e-3)


@pytest.mark.parametrize("noise", [0, 0.4])
@pytest.mark.parametrize(
    ("plugin_keys", "built_in_keys"),
    [
        ({"objective": "CrossEntropy"}, {}),
        ({"objective": "CrossEntropy", "objective.smoothing": 0.2}, {"smoothing": 0.2}),
        ({"objective": "SquaredError"}, {"loss": "mse"}),
        ({"objective": "MeanLoss", "loss": "gce"}, {"loss": "gce"}),
        ({"objective": "Cost", "objective.cost": 0.3}, {"objective": "cost", "objective.cost": 0.3}),
        ({"objective": "TakesEpoch"}, {}),
        ({"objective": "KeepsState"}, {}),
        ({"objective": "NeedsTrainingNodes"}, {}),
        ({"objective": "NeedsGradients"}, {}),
    ],
    ids=str,
)
def test_a_plugin_equals_its_built_in_twin_under_defaults(plugin_keys, built_in_keys, noise):
    assert_same_fits(plugin_keys, built_in_keys, noise)


@pytest.mark.parametrize("monitor", ["objective", "loss", "error", "calibrated"])
def test_cross_entropy_equals_plain_under_every_monitor(monitor):
    assert_same_fits({"objective": "CrossEntropy", "monitor": monitor}, {"monitor": monitor}, noise=0.4)


@pytest.mark.parametrize(
    ("objective", "monitor"),
    [
        ("plain", "objective"),
        ("cost", "objective"),
        ("coverage", "loss"),
        (f"{__name__}:CrossEntropy", "objective"),
        (f"{__name__}:TakesEpoch", "loss"),
        (f"{__name__}:KeepsState", "loss"),
        (f"{__name__}:NeedsTrainingNodes", "loss"),
        ("examples.gamblers:Gamblers", "calibrated"),
    ],
)
def test_the_default_monitor_is_known_without_training(objective, monitor):
    assert learner_from_keys({"objective": objective}).objective.default_monitor == monitor
