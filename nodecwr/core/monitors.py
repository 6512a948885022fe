"""This module computes the two values for early stopping that depend on neither the loss nor the objective.

Logits are (replicas, classes, nodes), and labels are (replicas, nodes). Lower is better.
"""

import torch
from torch import Tensor


def error_rate(logits: Tensor, labels: Tensor) -> Tensor:
    """Return each replica's share of wrong predictions, or NaN if its logits have diverged."""
    top_logits, predictions = logits.max(1)
    nan_if_diverged = 0 * top_logits
    return ((predictions != labels) + nan_if_diverged).mean(1)


def calibrated_log_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return each replica's mean log-loss at the best of nine temperatures, from 1/4 to 4.

    Rules fit a temperature anyway, so growing overconfident is no reason to stop while the ranking improves.
    """
    scales = 2 ** (torch.arange(-4, 5, device=logits.device) / 2)
    log_p = (logits[:, :, None] * scales[:, None]).log_softmax(1)  # (replicas, classes, scales, nodes)
    true_classes = labels[:, None, None].expand(-1, 1, len(scales), -1)
    log_p_true = log_p.gather(1, true_classes)[:, 0]  # (replicas, scales, nodes)
    return -log_p_true.mean(2).amax(1)
