"""This is a ConfidNet head (Corbière et al., 2019), which learns how likely the network finds the true class.

objective=examples.confidnet:ConfidNet objective.width=32 rule.coverage=0.8
"""

from torch import Tensor
from torch.nn import LazyLinear, Linear, Module, ReLU, Sequential, functional


class ConfidNet(Module):
    """The loss is cross-entropy + mean((c - p_y)²), where the confidence c is the head's output on the hidden layer.

    The paper trains the head after the classifier. Here they train at once, and the head's inputs and targets are
    detached, so the classifier is the one that cross-entropy alone would give.
    """

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.head = Sequential(LazyLinear(width), ReLU(), Linear(width, 1))  # lazy, to suit any backbone's width

    def loss(self, logits: Tensor, labels: Tensor, hidden: Tensor) -> Tensor:
        """Return the classifier's loss plus the head's."""
        true_class_probability = logits.detach().softmax(1).gather(1, labels[:, None])[:, 0]
        confidence = self.selection(logits, hidden.detach()).sigmoid()
        return functional.cross_entropy(logits, labels) + functional.mse_loss(confidence, true_class_probability)

    def selection(self, logits: Tensor, hidden: Tensor) -> Tensor:
        """Return the logit of the confidence."""
        return self.head(hidden)[:, 0]
