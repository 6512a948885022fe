"""This is Deep Gamblers (Liu et al., 2019) as a plug-in: objective=examples.gamblers:Gamblers objective.payoff=2"""

import math

from torch import Tensor
from torch.nn import functional


class Gamblers:
    """The loss is -log(p_y + p_abstain / payoff): a bet on the true class pays `payoff` times what is held back."""

    extra_outputs = 1

    def __init__(self, payoff: float = 2.2, warm_up: int = 20) -> None:
        self.payoff = payoff
        self.warm_up = warm_up

    def loss(self, logits: Tensor, labels: Tensor, epoch: int) -> Tensor:
        """Return the mean loss. It is cross-entropy at first, or the network would learn to hold everything back."""
        if epoch <= self.warm_up:
            return functional.cross_entropy(logits[:, :-1], labels)
        log_p = logits.log_softmax(1)
        log_p_true = log_p.gather(1, labels[:, None])[:, 0]
        log_held_back = log_p[:, -1] - math.log(self.payoff)
        return -log_p_true.logaddexp(log_held_back).mean()

    def selection(self, logits: Tensor) -> Tensor:
        """Return the log-odds of betting."""
        return logits[:, :-1].logsumexp(1) - logits[:, -1]
