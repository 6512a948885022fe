"""Self-adaptive training (Huang et al., 2020) as a plug-in: objective=examples.self_adaptive:SelfAdaptive"""

from torch import Tensor


class SelfAdaptive:
    """-t log p_y - (1 - t) log p_abstain, where each node's t is a moving average of the belief in its label."""

    extra_outputs = 1

    def __init__(self, momentum: float = 0.9, warm_up: int = 60) -> None:
        self.momentum, self.warm_up = momentum, warm_up
        self.trust: Tensor | float = 1.0

    def loss(self, logits: Tensor, labels: Tensor, epoch: int) -> Tensor:
        if epoch > self.warm_up:
            belief = logits[:, :-1].detach().softmax(1).gather(1, labels[:, None])[:, 0]
            self.trust = self.momentum * self.trust + (1 - self.momentum) * belief
        log_p = logits.log_softmax(1)
        return -(self.trust * log_p.gather(1, labels[:, None])[:, 0] + (1 - self.trust) * log_p[:, -1]).mean()

    def selection(self, logits: Tensor) -> Tensor:
        """The log-odds of answering."""
        return logits[:, :-1].logsumexp(1) - logits[:, -1]
