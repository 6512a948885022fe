"""This is forward correction (Patrini et al., 2017) with a learnt transition matrix, for noisy labels.

objective=examples.forward_correction:ForwardCorrection objective.trace_weight=0.1 noise=0.3
"""

import math

import torch
from torch import Tensor
from torch.nn import Module, Parameter, functional


class ForwardCorrection(Module):
    """The loss is -log (p T)_y + trace_weight × mean(diag T), where T[i, j] = P(label j | true class i).

    T starts from `initial_noise`, spread evenly over the wrong labels. The trace term lets T explain the noise,
    which the network would otherwise learn (Tanno et al., 2019).
    """

    def __init__(self, num_classes: int, initial_noise: float = 0.2, trace_weight: float = 0.1) -> None:
        super().__init__()
        odds = (1 - initial_noise) / (initial_noise / (num_classes - 1))
        self.transition_logits = Parameter(math.log(odds) * torch.eye(num_classes))
        self.trace_weight = trace_weight

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Return the mean log-loss of the noisy labels, plus the trace term."""
        transition = self.transition_logits.softmax(1)
        label_probabilities = logits.softmax(1) @ transition
        log_loss = functional.nll_loss(label_probabilities.log(), labels)
        return log_loss + self.trace_weight * transition.diagonal().mean()
