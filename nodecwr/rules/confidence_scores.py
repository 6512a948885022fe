"""This module holds the built-in confidence scores that `rule.score` can name.

Each maps calibrated logits (nodes, classes) to a number for each node, which is higher for nodes to answer first.
"""

from collections.abc import Callable
from typing import Annotated

import numpy as np
import scipy  # loads scipy.special on first use
from pydantic import AfterValidator

from nodecwr.core.types import FloatArray, IntArray
from nodecwr.errors import InputError


def log_odds(logits: FloatArray, classes: IntArray | int) -> FloatArray:
    """Return log(p / (1 - p)) of one class for each node. It still ranks nodes where p itself has rounded to 1.

    That is the class's logit less the log-sum-exp of the others'.
    """
    if logits.shape[1] == 2:  # the same, but much quicker
        lead_of_second = logits[:, 1].astype(float) - logits[:, 0]
        return np.where(np.equal(classes, 1), lead_of_second, -lead_of_second)
    by_class = np.array(logits.T, dtype=float, order="C")  # classes first, so that reductions run along whole rows
    nodes = np.arange(len(logits))
    class_logits = by_class[classes, nodes]
    by_class[classes, nodes] = -np.inf
    best_other = by_class.max(axis=0)
    return class_logits - best_other - np.log(np.exp(by_class - best_other).sum(axis=0))


def confidence(logits: FloatArray) -> FloatArray:
    """Return the log-odds of each node's best class, which rank nodes as its probability does."""
    return log_odds(logits, logits.argmax(axis=1))


def negative_entropy(logits: FloatArray) -> FloatArray:
    """Return Σ p log p for each node."""
    log_probabilities = scipy.special.log_softmax(logits, axis=1)
    return (np.exp(log_probabilities) * log_probabilities).sum(axis=1)


def margin(logits: FloatArray) -> FloatArray:
    """Return the probability of each node's best class less that of its second."""
    probabilities = np.partition(scipy.special.softmax(logits, axis=1), -2)
    return probabilities[:, -1] - probabilities[:, -2]


def negative_energy(logits: FloatArray) -> FloatArray:
    """Return log Σ exp(logit) for each node, which is minus the free energy."""
    return scipy.special.logsumexp(logits, axis=1)


BUILT_IN_SCORES: dict[str, Callable[[FloatArray], FloatArray]] = {
    "confidence": confidence,
    "entropy": negative_entropy,
    "margin": margin,
    "energy": negative_energy,
}


def _check_score_name(name: str) -> str:
    module, _, function = name.partition(":")
    is_import_path = all(word.isidentifier() for word in [*module.split("."), function])
    if name not in BUILT_IN_SCORES and not is_import_path:
        raise InputError.of(
            "unknown_score", "it should be {names} or module:function", names=", ".join(BUILT_IN_SCORES)
        )
    return name


ScoreName = Annotated[str, AfterValidator(_check_score_name)]
