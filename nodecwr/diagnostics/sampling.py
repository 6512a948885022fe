"""This module asks whether the labelled nodes can stand for the unlabelled ones, as every metric and guarantee assumes.

Any fit compares their means, which can say where they differ. A guarantee also needs its calibration nodes to pass
the stricter test of `exchangeability`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.special import expit

from nodecwr.core.settings import Settings
from nodecwr.core.types import BoolArray, Features, FloatArray, IntArray
from nodecwr.data.encoders import dense, sampled
from nodecwr.data.graph import Graph
from nodecwr.diagnostics.exchangeability import distances_to_nearest, scores_differ
from nodecwr.findings import Finding, Option, join_findings
from nodecwr.rules.rule import Rule

# These constants were set by judgement. A mean needs this many nodes, or non-zeros, to be about normal.
MIN_NODES = 30
# These two bound the time that the comparison takes.
MAX_COLUMNS = 64
MAX_UNLABELLED = 10_000
# A gap must be this many standard errors, at which 128 columns give one false alarm in a thousand fits.
MIN_Z_SCORE = 4.5
# It must also be large enough to matter: in standard deviations, and as a share of a mean probability.
MIN_EFFECT_SIZE = 0.1
MIN_RELATIVE_CHANGE = 0.15

Population = Literal["unlabelled", "unlabelled_and_extra", "calibration_period", "none"]


class Sampling(Settings):
    """`warning` says how the labelled nodes differ, and `covers` whom a guarantee is true for."""

    warning: Finding | None = None
    covers: Population = "unlabelled"


class Sample(NamedTuple):
    """These are some nodes, and their class probabilities from a model that did not see their labels."""

    nodes: IntArray
    probabilities: FloatArray


def sample_unlabelled(graph: Graph) -> IntArray:
    """Return some of the unlabelled nodes. Extra nodes count among them, since they were picked from those."""
    return np.random.default_rng(0).permutation(np.flatnonzero((graph.y < 0) | graph.extra))[:MAX_UNLABELLED]


def compare_means(
    x: Features,
    feature_names: Sequence[str],
    y: IntArray,
    class_names: Sequence[str],
    labelled: IntArray,
    tested: Sample,
    unlabelled: Sample,
    rule: Rule,
) -> Sampling:
    """Compare the `labelled` nodes' features, and the `tested` ones' probabilities, with the unlabelled nodes'."""
    labelled = sampled(labelled)
    if min(len(unlabelled.nodes), len(labelled)) < MIN_NODES:
        return Sampling()
    comparisons = [_Comparison.of_features(x, feature_names, y, labelled, unlabelled.nodes)]
    if len(tested.nodes) >= MIN_NODES:
        comparisons.append(_Comparison.of_probabilities(y, class_names, tested, unlabelled))

    def difference_at(base_rate: float | None) -> Finding | None:
        gaps = (comparison.widest_gap(rule.positive, base_rate) for comparison in comparisons)
        return next((gap for gap in gaps if gap), None)

    difference = difference_at(rule.base_rate)
    if not difference:
        return Sampling()

    explaining_rate = None
    if rule.positive is not None:
        is_positive = y[tested.nodes] == rule.positive
        tested_column = tested.probabilities[:, rule.positive]
        rate = _likeliest_rate(tested_column, is_positive, unlabelled.probabilities[:, rule.positive])
        if rate is not None and not difference_at(rate):
            explaining_rate = rate
    # A recall holds at any base rate, so a wrong one does not void it.
    recall_holds = explaining_rate is not None and rule.base_rate is not None
    warning = _means_warning(difference, rule, explaining_rate)
    return Sampling(warning=warning, covers="unlabelled" if recall_holds else "none")


def check_guarantee(
    means: Sampling, graph: Graph, x: Features, calibration: IntArray, ranking: FloatArray, rule: Rule
) -> Sampling:
    """Add the tests of the calibration nodes to what `compare_means` found. `ranking` is the rule's, of every node."""
    unlabelled = np.flatnonzero(graph.y < 0)
    reviewed = np.flatnonzero(graph.extra)
    training = np.setdiff1d(np.flatnonzero((graph.y >= 0) & ~graph.extra), calibration)
    samples = _at_plausible_rates(calibration, graph.y[calibration] == rule.positive, unlabelled, ranking, rule)

    # Reviewed nodes are no training rows here, so that they can stand among the unlabelled ones that they came from.
    pool = sample_unlabelled(graph)
    measured = np.concatenate([calibration, pool])
    distances = np.full(graph.num_nodes, np.nan)
    distances[measured] = distances_to_nearest(x, measured, training)
    has_copies = all(scores_differ(distances[sample], distances[pool]) for sample in samples)

    if has_copies:
        reason = "the calibration nodes do not lie as far from the training rows as the unlabelled nodes do"
    elif all(scores_differ(ranking[sample], ranking[unlabelled]) for sample in samples):
        if means.covers != "none" and _reviews_explain_it(samples, graph, ranking):
            return Sampling(warning=_after_reviews_warning(len(reviewed)), covers="unlabelled_and_extra")
        reason = "the calibration nodes' scores are not distributed as the unlabelled nodes' are"
    elif means.covers == "none":
        reason = "the labelled nodes differ from the unlabelled ones"
    else:
        return means

    warning = Finding(
        "calibration_differs",
        "Nothing is certified, because {reason}. The likely causes are labels that were not drawn at random, "
        "labelled rows that are copies or near copies of each other, a column from an older model that was fitted to "
        "the same labels, and reviews that took the easy cases out of the unlabelled nodes.",
        reason=reason,
    )
    if means.warning:
        warning = join_findings(warning.kind, [warning, means.warning])
    return Sampling(warning=warning, covers="none")


def check_own_scores(means: Sampling, graph: Graph, labelled: IntArray, ranking: FloatArray, rule: Rule) -> Sampling:
    """Add to what `compare_means` found a test of a user's own scores, which `ranking` holds for every node.

    A model is too sure of the rows that it trained on. That spoils calibration as much as a guarantee, so the test is
    for every aim. With times it is left out, since later nodes may differ anyway and nothing is certified for them.
    """
    advice = Finding(
        "use_out_of_fold_scores",
        "If the model behind the scores was trained on these labels, use out-of-fold scores: deal all the rows into "
        "folds, the unlabelled ones too, and score each fold by a model that was trained on the others.",
    )
    if graph.time is not None:
        warning = means.warning and join_findings(means.warning.kind, [means.warning, advice])
        return Sampling(warning=warning, covers="calibration_period")

    unlabelled = np.flatnonzero(graph.y < 0)
    samples = _at_plausible_rates(labelled, graph.y[labelled] == rule.positive, unlabelled, ranking, rule)
    if means.covers != "none":
        if not all(scores_differ(ranking[sample], ranking[unlabelled]) for sample in samples):
            return means
        if _reviews_explain_it(samples, graph, ranking):
            warning = _after_reviews_warning(int(graph.extra.sum())) if rule.needs_calibration else means.warning
            return Sampling(warning=warning, covers="unlabelled_and_extra")
    outcome = (
        "nothing is certified" if rule.needs_calibration else "the probabilities and metrics may not hold for those"
    )
    template = "The labelled nodes' scores are not distributed as the unlabelled nodes' are, so {outcome}."
    parts = [Finding("scores_differ", template, outcome=outcome), advice]
    if means.warning:
        parts.append(means.warning)
    return Sampling(warning=join_findings("scores_differ", parts), covers="none")


def class_weights(is_positive: BoolArray, base_rate: float | None) -> FloatArray:
    """Return weights with mean 1, under which the positives have the share `base_rate`."""
    if base_rate is None or not is_positive.any() or is_positive.all():
        return np.ones(len(is_positive))
    share = is_positive.mean()
    return np.where(is_positive, base_rate / share, (1 - base_rate) / (1 - share))


@dataclass(frozen=True)
class _Comparison:
    """`labelled` and `unlabelled` have a column for each of `titles`, and `labels` goes with the labelled rows."""

    titles: list[str]
    labelled: FloatArray
    unlabelled: FloatArray
    labels: IntArray
    min_gap: FloatArray | float = 0

    @classmethod
    def of_features(
        cls, x: Features, names: Sequence[str], y: IntArray, labelled: IntArray, unlabelled: IntArray
    ) -> Self:
        """Compare the features that are most often filled."""
        filled = np.asarray((x[unlabelled] != 0).sum(axis=0)) / len(unlabelled)
        columns = np.argsort(-filled, kind="stable")[:MAX_COLUMNS]
        columns = columns[filled[columns] * min(len(unlabelled), len(labelled)) >= MIN_NODES]
        return cls(
            titles=[f'"{names[column]}"' for column in columns],
            labelled=dense(x[labelled][:, columns]).astype(float),
            unlabelled=dense(x[unlabelled][:, columns]).astype(float),
            labels=y[labelled],
        )

    @classmethod
    def of_probabilities(cls, y: IntArray, class_names: Sequence[str], tested: Sample, unlabelled: Sample) -> Self:
        """Compare the probabilities of the classes that have some test nodes."""
        labels = y[tested.nodes]
        classes = np.flatnonzero(np.bincount(labels) >= MIN_NODES // 3)[:MAX_COLUMNS]
        means = unlabelled.probabilities[:, classes].mean(axis=0)
        return cls(
            titles=[f'the probability of "{class_names[label]}"' for label in classes],
            labelled=tested.probabilities[:, classes],
            unlabelled=unlabelled.probabilities[:, classes],
            labels=labels,
            min_gap=MIN_RELATIVE_CHANGE * np.minimum(means, 1 - means),
        )

    def widest_gap(self, positive: int | None, base_rate: float | None) -> Finding | None:
        """Return the widest gap between the means that is neither small nor chance, if there is one."""
        weights = class_weights(self.labels == positive, base_rate)
        labelled_mean = weights @ self.labelled / len(weights)
        labelled_variance = weights @ np.square(self.labelled - labelled_mean) / len(weights)
        deviation = np.sqrt(np.maximum(labelled_variance, self.unlabelled.var(axis=0)) + 1e-12)
        standard_error = np.sqrt(np.mean(weights**2) / len(weights) + 1 / len(self.unlabelled))

        gaps = labelled_mean - self.unlabelled.mean(axis=0)
        effect_sizes = np.abs(gaps) / deviation
        is_wide = (effect_sizes > max(MIN_Z_SCORE * standard_error, MIN_EFFECT_SIZE)) & (np.abs(gaps) > self.min_gap)
        if not is_wide.any():
            return None
        widest = (is_wide * effect_sizes).argmax()
        direction = "higher" if gaps[widest] > 0 else "lower"
        return Finding(
            "mean_differs", "{title} is {direction} among them", title=self.titles[widest], direction=direction
        )


def _reviews_explain_it(samples: Sequence[IntArray], graph: Graph, ranking: FloatArray) -> bool:
    """Return whether some sample scores as the unlabelled nodes do, once the reviewed ones are put back among those."""
    if not graph.extra.any():
        return False
    return not all(scores_differ(ranking[sample], ranking[graph.y < 0], ranking[graph.extra]) for sample in samples)


def _likeliest_rate(labelled: FloatArray, is_positive: BoolArray, unlabelled: FloatArray) -> float | None:
    """Return the share of positives at which the labelled nodes would have the unlabelled nodes' mean."""
    if not is_positive.any() or is_positive.all():
        return None
    positive_mean = labelled[is_positive].mean()
    other_mean = labelled[~is_positive].mean()
    if positive_mean <= other_mean:
        return None
    rate = (unlabelled.mean() - other_mean) / (positive_mean - other_mean)
    return float(np.clip(rate, 0.001, 0.999))


def _at_plausible_rates(
    calibration: IntArray, is_positive: BoolArray, unlabelled: IntArray, odds: FloatArray, rule: Rule
) -> list[IntArray]:
    """Return the samples of calibration nodes of which one must pass a test. Without a base rate, that is all of them.

    With one, a class was sought out, so they are thinned to the pool's share of positives. A user's base rate is only
    a guess, and a recall does not depend on it, so the likeliest rate may pass instead.
    """
    if rule.base_rate is None or not len(unlabelled):
        return [calibration]
    likeliest_rate = _likeliest_rate(expit(odds[calibration]), is_positive, expit(odds[unlabelled]))
    draws = np.random.default_rng(0).random(len(calibration))
    samples = []
    for rate in rule.base_rate, likeliest_rate or rule.base_rate:
        weights = class_weights(is_positive, rate)
        samples.append(calibration[draws < weights / weights.max()])
    return samples


def _means_warning(difference: Finding, rule: Rule, explaining_rate: float | None) -> Finding:
    base_rate = Option("base_rate")
    if explaining_rate is not None:
        template = "A base rate of about {percent:.2g}% would explain it; pass the true one with {base_rate}."
        advice = Finding("give_base_rate", template, percent=100 * explaining_rate, base_rate=base_rate)
    elif rule.positive is not None:
        template = "Label a random sample, and mark the other labels as extra in the column split."
        advice = Finding("label_at_random", template)
    else:
        template = (
            "Label a random sample, and mark the other labels as extra in the column split; "
            "or, if one class was sought out, pass {positive} and {base_rate}."
        )
        advice = Finding("label_at_random", template, positive=Option("positive"), base_rate=base_rate)
    return Finding(
        "labels_differ",
        "The labelled nodes do not look like the unlabelled ones{even_at_rate}: {difference}. "
        "So the metrics and probabilities hold only for nodes like the labelled ones. {advice}",
        even_at_rate=f", even at a base rate of {100 * rule.base_rate:.3g}%" if rule.base_rate else "",
        difference=difference,
        advice=advice,
    )


def _after_reviews_warning(num_extra: int) -> Finding:
    return Finding(
        "reviews_changed_pool",
        "Nothing is certified for the unlabelled nodes alone, because their scores are not distributed as the "
        "calibration nodes' are. The likely cause is that reviews took the easy cases out: with the {num_extra:,} "
        "extra nodes put back, the two agree.",
        num_extra=num_extra,
    )
