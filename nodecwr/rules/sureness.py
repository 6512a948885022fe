"""What ranks nodes, the surest highest: the values of `rule.score`."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
import scipy  # loads scipy.special on first use
from pydantic import AfterValidator

from nodecwr.core.types import FloatArray, IntArray
from nodecwr.errors import InputError


def log_odds(logits: FloatArray, classes: IntArray | int) -> FloatArray:
    """log(p / (1 - p)) of a class for each node, which still ranks nodes where p itself has rounded to 1."""
    others = np.array(logits.T, dtype=float, order="C")
    own = classes, np.arange(len(logits))
    chosen, others[own] = others[own], -np.inf
    rival = others.max(axis=0)
    return chosen - rival - np.log(np.exp(others - rival).sum(axis=0))


def confidence(logits: FloatArray) -> FloatArray:
    return log_odds(logits, logits.argmax(axis=1))


def entropy(logits: FloatArray) -> FloatArray:
    """Σ p log p."""
    log_p = scipy.special.log_softmax(logits, axis=1)
    return (np.exp(log_p) * log_p).sum(axis=1)


def margin(logits: FloatArray) -> FloatArray:
    """The best class's probability less the next one's."""
    second, best = np.partition(scipy.special.softmax(logits, axis=1), -2)[:, -2:].T
    return best - second


def energy(logits: FloatArray) -> FloatArray:
    """log Σ exp(logit), which is minus the free energy."""
    return scipy.special.logsumexp(logits, axis=1)


BUILT_IN: dict[str, Callable[[FloatArray], FloatArray]] = {
    score.__name__: score for score in (confidence, entropy, margin, energy)
}


def _known(name: str) -> str:
    module, _, function = name.partition(":")
    if name not in BUILT_IN and not all(word.isidentifier() for word in [*module.split("."), function]):
        raise ValueError(f"it should be {', '.join(BUILT_IN)} or module:function")
    return name


ScoreName = Annotated[str, AfterValidator(_known)]


def sureness(name: str, logits: FloatArray) -> FloatArray:
    """From calibrated logits, (nodes, classes). A user's function gets them as a torch tensor."""
    if name in BUILT_IN or not len(logits):
        return BUILT_IN.get(name, confidence)(logits)
    import torch  # slow to import, and only a user's function needs it

    from nodecwr.core.plugins import load_plugin, set_apart

    function = load_plugin(name)
    try:
        with set_apart(seed=0), torch.no_grad():
            score = torch.as_tensor(function(torch.tensor(logits)), dtype=torch.float64).numpy()
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"rule.score={name} failed: {type(error).__name__}: {error}") from error
    if score.shape != (len(logits),) or not np.isfinite(score).all():
        found = "a value that is not finite" if score.shape == (len(logits),) else f"shape {score.shape}"
        raise InputError(f"rule.score={name} should give a number for each of {len(logits):,} nodes, not {found}.")
    return score
