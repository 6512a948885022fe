"""Whether the labelled nodes can stand for the unlabelled ones, as every figure and guarantee assumes.

Were they a random sample, each feature and each class's probability would have the same mean in both groups.
"""

from collections.abc import Sequence

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.settings import Settings
from nodecwr.core.types import BoolArray, Features, FloatArray
from nodecwr.data.encoders import sampled
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.splits import Split
from nodecwr.rules.protocol import Graded
from nodecwr.rules.rule import Decisions, Rule

FEWEST = 30  # nodes in each group, and non-zeros to expect of a feature in the smaller one
MOST_FEATURES = 64
SURE = 4.5  # standard errors
SMALLEST_GAP = 0.1  # standard deviations
LATER = "With --time nothing is certified for later nodes, which may differ from the earlier ones."


class Sampling(Settings):
    """`warning` says how the labelled nodes differ, and `void` why no guarantee reaches the unlabelled ones."""

    warning: str | None = None
    void: str | None = None


def check_sampling(
    graph: Graph, encoding: Encoding, arrays: GraphArrays, split: Split, tested: Graded, decided: Decisions, rule: Rule
) -> Sampling:
    """`tested` are scores that did not see their own labels, and `decided` has every node."""
    assert decided.probabilities is not None
    found = _compared(graph, arrays.x, encoding.feature_names, tested, decided.probabilities, rule)
    return Sampling(warning=found.warning, void=LATER) if split.in_time else found


def _compared(
    graph: Graph, x: Features, names: Sequence[str], tested: Graded, chances: FloatArray, rule: Rule
) -> Sampling:
    """Extra nodes count as unlabelled, since they were picked from among those."""
    positive, base_rate = rule.positive, rule.base_rate
    others = sampled(np.flatnonzero((graph.y < 0) | graph.extra))
    drawn = sampled(np.flatnonzero((graph.y >= 0) & ~graph.extra))
    if min(len(others), len(drawn)) < FEWEST:
        return Sampling()
    filled = np.asarray((x[others] != 0).sum(axis=0)) / len(others)
    kept = np.argsort(-filled, kind="stable")[:MOST_FEATURES]
    kept = kept[filled[kept] * min(len(others), len(drawn)) >= FEWEST]
    comparisons = [
        ([f'"{names[at]}"' for at in kept], _dense(x[drawn][:, kept]), _dense(x[others][:, kept]), graph.y[drawn])
    ]
    if len(tested.labels) >= FEWEST and (own := tested.decisions.probabilities) is not None:
        classes = np.flatnonzero(np.bincount(tested.labels) >= FEWEST // 3)[:MOST_FEATURES]
        titles = [f'the probability of "{graph.class_names[label]}"' for label in classes]
        comparisons.insert(0, (titles, own[:, classes], chances[others][:, classes], tested.labels))

    def difference(rate: float | None) -> str | None:
        for titles, labelled, unlabelled, labels in comparisons:
            gaps = _gaps(labelled, class_weights(labels == positive, rate), unlabelled)
            if gaps.any():
                at = np.abs(gaps).argmax()
                return f"{titles[at]} is {'higher' if gaps[at] > 0 else 'lower'} among them"
        return None

    if not (found := difference(base_rate)):
        return Sampling()
    differ = "The labelled nodes do not look like the unlabelled ones"
    warning = f"{differ}{f', even at a base rate of {100 * base_rate:.3g}%' if base_rate else ''}: {found}. "
    warning += "So the figures and probabilities hold only for nodes like the labelled ones. "
    void = f"{differ}, so nothing is certified for those."
    rate = None if positive is None else _likeliest_rate(tested, chances[others], positive)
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


def _gaps(labelled: FloatArray, weights: FloatArray, unlabelled: FloatArray) -> FloatArray:
    """The difference of each column's means in standard deviations, or 0 where it is small or could be chance."""
    mean = weights @ labelled / len(weights)
    variance = np.maximum(weights @ np.square(labelled - mean) / len(weights), unlabelled.var(axis=0))
    gaps = (mean - unlabelled.mean(axis=0)) / np.sqrt(variance + 1e-12)
    error = np.sqrt(np.mean(weights**2) / len(weights) + 1 / len(unlabelled))
    return np.where(np.abs(gaps) > max(SURE * error, SMALLEST_GAP), gaps, 0)


def _likeliest_rate(tested: Graded, chances: FloatArray, positive: int) -> float | None:
    """The mix of the labelled positives and others that has the unlabelled nodes' mean probability."""
    members, own = tested.labels == positive, tested.decisions.probabilities
    if own is None or not members.any() or members.all():
        return None
    high, low = own[members, positive].mean(), own[~members, positive].mean()
    return float(np.clip((chances[:, positive].mean() - low) / (high - low), 0.001, 0.999)) if high > low else None


def _dense(x: Features) -> FloatArray:
    return (x if isinstance(x, np.ndarray) else x.toarray()).astype(float)
