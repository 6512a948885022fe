"""Deep Gamblers (Liu et al., 2019) as a plug-in: objective=examples.gamblers:Gamblers objective.payoff=2"""

import math

from torch import Tensor
from torch.nn import functional


class Gamblers:
    """-log(p_y + p_abstain / payoff): a bet on the true class pays `payoff` times what is held back."""

    extra_outputs = 1

    def __init__(self, payoff: float = 2.2, warm_up: int = 20) -> None:
        self.payoff, self.warm_up = payoff, warm_up

    def loss(self, logits: Tensor, labels: Tensor, epoch: int) -> Tensor:
        if epoch <= self.warm_up:  # or it learns to hold everything back
            return functional.cross_entropy(logits[:, :-1], labels)
        log_p = logits.log_softmax(1)
        return -log_p.gather(1, labels[:, None])[:, 0].logaddexp(log_p[:, -1] - math.log(self.payoff)).mean()

    def selection(self, logits: Tensor) -> Tensor:
        """The log-odds of betting."""
        return logits[:, :-1].logsumexp(1) - logits[:, -1]
