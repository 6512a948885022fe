"""Each loss and objective equals its formula, written out node by node."""

import math
from typing import get_args

import pytest
import torch
from hypothesis import given, strategies
from scipy.optimize import minimize_scalar
from torch import nn

from nodecwr.core.losses import (
    AbsoluteError,
    AnyLoss,
    CrossEntropy,
    GeneralisedCrossEntropy,
    Hinge,
    SquaredError,
)
from nodecwr.core.monitors import calibrated_log_loss
from nodecwr.core.objectives import Cost, Coverage, Plain

FORMULAS = {
    CrossEntropy(): lambda p, y: -math.log(p[y]),
    SquaredError(): lambda p, y: sum(((k == y) - q) ** 2 for k, q in enumerate(p)),
    AbsoluteError(): lambda p, y: sum(abs((k == y) - q) for k, q in enumerate(p)),
    GeneralisedCrossEntropy(power=0.4): lambda p, y: (1 - p[y] ** 0.4) / 0.4,
    **{
        Hinge(margin=margin): lambda p, y, m=margin: sum(max(0, m + q - p[y]) for k, q in enumerate(p) if k != y)
        for margin in (0.2, 1, 1.5)
    },
}
each_loss = pytest.mark.parametrize("loss", FORMULAS, ids=repr)
rows = strategies.lists(strategies.floats(-8, 8), min_size=2, max_size=6)
LOGITS = torch.randn(1, 4, 9, generator=torch.Generator().manual_seed(0))
LABELS = torch.tensor([[0, 1, 2, 0, 1, 2, 0, 0, 1]])


def softmax(row):
    return [math.exp(value) / sum(map(math.exp, row)) for value in row]


def smoothed_loss(loss, row, label, smoothing):
    prices = [FORMULAS[loss](softmax(row), candidate) for candidate in range(len(row))]
    return (1 - smoothing) * prices[label] + smoothing * sum(prices) / len(row)


def node_losses(objective, loss, smoothing):
    weights = objective.label_weights(LABELS, 4 - objective.extra_outputs, smoothing)
    return (loss.prices(LOGITS) * weights).sum(1)


def test_every_loss_has_a_formula():
    assert {type(loss) for loss in FORMULAS} == {loss for loss in get_args(AnyLoss) if not loss.is_plugin()}


@each_loss
@given(row=rows)
def test_prices(loss, row):
    prices = loss.prices(torch.tensor(row, dtype=torch.float64).view(1, -1, 1)).flatten()
    assert prices.tolist() == pytest.approx([FORMULAS[loss](softmax(row), y) for y in range(len(row))], abs=1e-9)


@each_loss
@pytest.mark.parametrize("smoothing", [0, 0.5])
@pytest.mark.parametrize("objective", [Plain(), Cost(cost=0.3), Cost(cost=1)], ids=repr)
def test_plain_and_cost(loss, smoothing, objective):
    reject_weight = 1 - getattr(objective, "cost", 1)
    expected = [
        smoothed_loss(loss, row, label, smoothing) + reject_weight * smoothed_loss(loss, row, 3, smoothing)
        for row, label in zip(LOGITS[0].T.tolist(), LABELS[0].tolist(), strict=True)
    ]
    value = objective.value(node_losses(objective, loss, smoothing), LOGITS, {}, training=True)
    assert value.item() == pytest.approx(sum(expected) / 9, rel=1e-5)


def test_calibrated_log_loss_is_close_to_the_best_temperatures_whatever_the_confidence():
    logits = LOGITS + 2 * nn.functional.one_hot(LABELS, 4).mT * (torch.arange(9) < 6)
    best = minimize_scalar(lambda scale: nn.functional.cross_entropy(logits * scale, LABELS).item(), bounds=(0, 9)).fun
    for scale in 0.6, 1, 2.5:
        assert best <= calibrated_log_loss(scale * logits, LABELS).item() < best + 0.01


def test_cost_rejects_when_the_last_output_is_largest():
    assert torch.equal(Cost().selection(LOGITS, {}) < 0, LOGITS.argmax(1) == 3)


@pytest.mark.parametrize("coverage", [0.1, 0.9])
def test_coverage_equals_selectivenet_in_torch_modules(coverage):
    objective = Coverage(coverage=coverage, penalty=20, mix=0.4)
    initial = objective.initial_weights(4, torch.Generator().manual_seed(0))
    weights = {name: value.detach()[None].requires_grad_(value.requires_grad) for name, value in initial.items()}
    head = nn.Sequential(nn.Linear(4, 512, bias=False), nn.BatchNorm1d(512), nn.ReLU(), nn.Linear(512, 1))
    head[0].weight.data, head[3].weight.data = initial["selector.weight1"].data.T, initial["selector.weight2"].data.T
    head[3].bias.data = initial["selector.bias2"].data
    logits = LOGITS.clone().requires_grad_()
    losses = nn.functional.cross_entropy(logits, LABELS, reduction="none")

    g = head(logits[0].T)[:, 0].sigmoid()
    selective = (losses * g).sum() / g.sum() + 20 * torch.clamp(coverage - g.mean(), min=0) ** 2
    expected = 0.4 * selective + 0.6 * losses.mean()
    value = objective.value(losses, logits, weights, training=True)[0]

    torch.testing.assert_close(value, expected)
    ours = torch.autograd.grad(value, [logits, weights["selector.weight1"]], retain_graph=True)
    theirs = torch.autograd.grad(expected, [logits, head[0].weight])
    torch.testing.assert_close((ours[0], ours[1][0].T), theirs)
    torch.testing.assert_close(objective.selection(logits, weights)[0], head.eval()(logits[0].T)[:, 0])
