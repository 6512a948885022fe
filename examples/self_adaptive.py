"""This is self-adaptive training (Huang et al., 2020) as a plug-in: objective=examples.self_adaptive:SelfAdaptive"""

from torch import Tensor


class SelfAdaptive:
    """The loss is -t log p_y - (1 - t) log p_abstain, where a node's trust t is a moving average of its p_y."""

    extra_outputs = 1

    def __init__(self, momentum: float = 0.9, warm_up: int = 60) -> None:
        self.momentum = momentum
        self.warm_up = warm_up
        self.trust: Tensor | float = 1.0

    def loss(self, logits: Tensor, labels: Tensor, epoch: int) -> Tensor:
        """Update the trust in each training label, and return the mean loss."""
        if epoch > self.warm_up:
            class_probabilities = logits[:, :-1].detach().softmax(1)
            belief = class_probabilities.gather(1, labels[:, None])[:, 0]
            self.trust = self.momentum * self.trust + (1 - self.momentum) * belief
        log_p = logits.log_softmax(1)
        log_p_true = log_p.gather(1, labels[:, None])[:, 0]
        log_p_abstain = log_p[:, -1]
        return -(self.trust * log_p_true + (1 - self.trust) * log_p_abstain).mean()

    def selection(self, logits: Tensor) -> Tensor:
        """Return the log-odds of answering."""
        return logits[:, :-1].logsumexp(1) - logits[:, -1]
