import numpy as np
from scipy.special import softmax

from nodecwr.core.types import Scores


def simulated(count, temperature=1.0, seed=0, classes=5, spread=3.0):
    """Scores, and labels drawn so that the scores are calibrated at exactly `temperature`."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, spread, (count, classes))
    labels = rng.multinomial(1, softmax(logits, axis=1)).argmax(axis=1)
    return Scores((logits * temperature).astype(np.float32), rng.normal(size=count).astype(np.float32)), labels
