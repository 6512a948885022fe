"""Consistency training asks each node to repeat, under dropout, what the network predicts for it without dropout.

It needs no labels, so it reaches every node. Probabilities and targets are (replicas, classes, nodes).
"""

from torch import Tensor

# These three were set by judgement. Each trades how much unlabelled nodes teach against the risk that early mistakes
# feed on themselves.
MIN_CONFIDENCE = 0.6  # a node whose top probability is lower sets no target
SHARPNESS = 3  # probabilities are raised to this power
RAMP_EPOCHS = 100  # the loss reaches its full weight after this many epochs


def consistency_targets(probabilities: Tensor, class_shares: Tensor) -> Tensor:
    """Return sharpened probabilities for confident nodes, and zeros for the others.

    The probabilities are first matched to `class_shares` (replicas, classes, 1), the shares among the training labels,
    so that no class swallows the others.
    """
    predicted_shares = probabilities.mean(2, keepdim=True) + 1e-8
    sharpened = (probabilities * (class_shares / predicted_shares)) ** SHARPNESS
    is_confident = probabilities.amax(1, keepdim=True) > MIN_CONFIDENCE
    totals = sharpened.sum(1, keepdim=True) + 1e-12
    return sharpened * (is_confident / totals)


def consistency_loss(probabilities: Tensor, targets: Tensor, epoch: Tensor) -> Tensor:
    """Return each replica's mean squared distance to the targets, phased in while the targets are still poor."""
    distances = (probabilities - targets).square().sum(1)
    has_target = targets.sum(1)  # 1 or 0
    ramp = (epoch / RAMP_EPOCHS).clamp(max=1)
    return (distances * has_target).mean(1) * ramp
