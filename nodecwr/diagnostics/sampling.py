"""Whether the labelled nodes can stand for the unlabelled ones, as every figure and guarantee assumes.

Were they a random sample, each feature and each class's probability would have the same mean in both groups.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nodecwr.core.settings import Settings
from nodecwr.core.types import BoolArray, Features, FloatArray, IntArray
from nodecwr.data.encoders import dense, sampled
from nodecwr.data.graph import Graph
from nodecwr.rules.rule import Rule

FEWEST = 30  # nodes in each group, and non-zeros to expect of a feature in the smaller one
MOST_FEATURES, MOST_OTHERS = 64, 10_000
SURE = 4.5  # standard errors
SMALLEST_GAP = 0.1  # standard deviations
SMALLEST_CHANGE = 0.15  # of a mean probability, or of its complement if that is smaller
LATER = "With --time nothing is certified for later nodes, which may differ from the earlier ones."


class Sampling(Settings):
    """`warning` says how the labelled nodes differ, and `void` why no guarantee reaches the unlabelled ones."""

    warning: str | None = None
    void: str | None = None

    def in_time(self) -> "Sampling":
        return Sampling(warning=self.warning, void=LATER)


def check_sampling(
    graph: Graph,
    x: Features,
    names: Sequence[str],
    drawn: IntArray,
    tested: tuple[FloatArray, IntArray],
    chances_of: Callable[[IntArray], FloatArray],
    rule: Rule,
) -> Sampling:
    """`drawn` are the labelled nodes in question, and `tested` the probabilities and labels of those scored blindly.

    `chances_of` scores other nodes in the same way. Extra nodes count as unlabelled, as they were picked from those.
    """
    positive, base_rate, (own, labels) = rule.positive, rule.base_rate, tested
    others = np.random.default_rng(0).permutation(np.flatnonzero((graph.y < 0) | graph.extra))[:MOST_OTHERS]
    drawn = sampled(drawn)
    if min(len(others), len(drawn)) < FEWEST:
        return Sampling()
    filled = np.asarray((x[others] != 0).sum(axis=0)) / len(others)
    kept = np.argsort(-filled, kind="stable")[:MOST_FEATURES]
    kept = kept[filled[kept] * min(len(others), len(drawn)) >= FEWEST]
    of_drawn, of_others = (dense(x[nodes][:, kept]).astype(float) for nodes in (drawn, others))
    comparisons = [_Comparison([f'"{names[at]}"' for at in kept], of_drawn, of_others, graph.y[drawn], 0)]
    chances = chances_of(others)
    if len(labels) >= FEWEST:
        classes = np.flatnonzero(np.bincount(labels) >= FEWEST // 3)[:MOST_FEATURES]
        titles = [f'the probability of "{graph.class_names[label]}"' for label in classes]
        labelled, unlabelled = own[:, classes], chances[:, classes]
        smallest = SMALLEST_CHANGE * np.minimum(unlabelled.mean(axis=0), 1 - unlabelled.mean(axis=0))
        comparisons.append(_Comparison(titles, labelled, unlabelled, labels, smallest))

    def difference(rate: float | None) -> str | None:
        return next(filter(None, (one.difference(positive, rate) for one in comparisons)), None)

    if not (found := difference(base_rate)):
        return Sampling()
    differ = "The labelled nodes do not look like the unlabelled ones"
    warning = f"{differ}{f', even at a base rate of {100 * base_rate:.3g}%' if base_rate else ''}: {found}. "
    warning += "So the figures and probabilities hold only for nodes like the labelled ones. "
    void = f"{differ}, so nothing is certified for those."
    rate = None if positive is None else _likeliest_rate(own[:, positive], labels == positive, chances[:, positive])
    if rate is not None and not difference(rate):
        warning += f"A base rate of about {100 * rate:.2g}% would explain it; pass the true one with --base-rate."
        return Sampling(warning=warning, void=None if base_rate else void)  # a recall holds at any base rate
    advice = "Label a random sample, and mark the other labels as extra in the column split"
    advice += "." if positive is not None else "; or, if one class was sought out, pass --positive and --base-rate."
    return Sampling(warning=warning + advice, void=void)


def class_weights(positive: BoolArray, rate: float | None) -> FloatArray:
    """Weights with mean 1, under which the positives have that share."""
    if rate is None or not positive.any() or positive.all():
        return np.ones(len(positive))
    return np.where(positive, rate / positive.mean(), (1 - rate) / (1 - positive.mean()))


class _Comparison(NamedTuple):
    """A column for each of `titles`, and the classes of the labelled rows."""

    titles: list[str]
    labelled: FloatArray
    unlabelled: FloatArray
    labels: IntArray
    smallest: FloatArray | float

    def difference(self, positive: int | None, rate: float | None) -> str | None:
        """The widest gap between the means that is neither small nor chance."""
        weights = class_weights(self.labels == positive, rate)
        mean = weights @ self.labelled / len(weights)
        variance = np.maximum(weights @ np.square(self.labelled - mean) / len(weights), self.unlabelled.var(axis=0))
        gaps, deviation = mean - self.unlabelled.mean(axis=0), np.sqrt(variance + 1e-12)
        error = np.sqrt(np.mean(weights**2) / len(weights) + 1 / len(self.unlabelled))
        if not (wide := np.abs(gaps) > np.maximum(max(SURE * error, SMALLEST_GAP) * deviation, self.smallest)).any():
            return None
        at = (wide * np.abs(gaps) / deviation).argmax()
        return f"{self.titles[at]} is {'higher' if gaps[at] > 0 else 'lower'} among them"


def _likeliest_rate(labelled: FloatArray, members: BoolArray, unlabelled: FloatArray) -> float | None:
    """The mix of the labelled positives and others that has the unlabelled nodes' mean probability."""
    if not members.any() or members.all():
        return None
    high, low = labelled[members].mean(), labelled[~members].mean()
    return float(np.clip((unlabelled.mean() - low) / (high - low), 0.001, 0.999)) if high > low else None
