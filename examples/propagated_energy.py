"""This is GNNSafe's score (Wu et al., 2023) as a plug-in: rule.score=examples.propagated_energy:propagated_energy"""

import torch
from torch import Tensor


def propagated_energy(logits: Tensor, edge_index: Tensor, steps: int = 2, own_weight: float = 0.5) -> Tensor:
    """Return minus the energy, mixed `steps` times with its mean over the neighbours.

    Naming `edge_index` gets it every node's logits. Nodes of an unseen class tend to link to each other, so their
    neighbours' low scores confirm their own.
    """
    senders, receivers = edge_index
    degrees = torch.bincount(receivers, minlength=len(logits))
    score = logits.logsumexp(1)
    for _ in range(steps):
        sums = torch.zeros_like(score).index_add(0, receivers, score[senders])
        neighbour_mean = torch.where(degrees > 0, sums / degrees.clamp(min=1), score)
        score = own_weight * score + (1 - own_weight) * neighbour_mean
    return score
