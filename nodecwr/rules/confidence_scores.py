"""This module holds the confidence scores that `rule.score` can name.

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


def confidence_score(name: str, logits: FloatArray) -> FloatArray:
    """Return each node's confidence score, from the built-in score of this name or a user's `module:function`."""
    if name in BUILT_IN_SCORES:
        return BUILT_IN_SCORES[name](logits)
    if not len(logits):
        return np.zeros(0)  # a user's function need not handle an empty set of nodes
    scores = _run_plugin(name, logits)
    if scores.shape != (len(logits),):
        template = "rule.score={name} should give a number for each of {nodes:,} nodes, not shape {shape}."
        raise InputError.of("score_has_wrong_shape", template, name=name, nodes=len(logits), shape=scores.shape)
    if not np.isfinite(scores).all():
        template = "rule.score={name} should give a number for each of {nodes:,} nodes, not a value that is not finite."
        raise InputError.of("score_not_finite", template, name=name, nodes=len(logits))
    return scores


def _run_plugin(path: str, logits: FloatArray) -> FloatArray:
    """Call a user's function on the logits as a torch tensor, with a random state of its own."""
    import torch  # slow to import, and only a user's function needs it

    from nodecwr.core.plugins import isolated_globals, load_plugin

    function = load_plugin(path)
    try:
        with isolated_globals(seed=0), torch.no_grad():
            scores = function(torch.tensor(logits))
            return torch.as_tensor(scores, dtype=torch.float64).numpy()
    except Exception as error:  # the user's code may raise anything
        raise InputError.of(
            "score_failed",
            "rule.score={name} failed: {error_type}: {cause}",
            name=path,
            error_type=type(error).__name__,
            cause=str(error),
        ) from error
