"""Consistency training: under dropout, each node should repeat what the network says of it without.

It needs no labels, so it reaches every node. Probabilities are (replicas, classes, nodes).
"""

from torch import Tensor

CONFIDENT = 0.6  # less sure nodes set no target, or early guesses would feed on themselves
SHARPNESS = 3
RAMP_EPOCHS = 100


def consistency_targets(probabilities: Tensor, class_shares: Tensor) -> Tensor:
    """Sharpened probabilities for confident nodes, and 0 for the rest.

    They are first matched to the training labels' class shares, so that no class swallows the others.
    """
    sharp = (probabilities * (class_shares / (probabilities.mean(2, keepdim=True) + 1e-8))) ** SHARPNESS
    return sharp * ((probabilities.amax(1, keepdim=True) > CONFIDENT) / (sharp.sum(1, keepdim=True) + 1e-12))


def inconsistency(probabilities: Tensor, targets: Tensor, epoch: Tensor) -> Tensor:
    """The mean squared distance to the targets, phased in while they are still poor."""
    distances = (probabilities - targets).square().sum(1) * targets.sum(1)
    return distances.mean(1) * (epoch / RAMP_EPOCHS).clamp(max=1)
