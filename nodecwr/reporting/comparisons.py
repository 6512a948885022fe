"""This module compares methods arm by arm, on the same seeds and test nodes, and gives a verdict on each pair.

`method_pairs.py` says which methods meet, and `paired.py` holds the statistics.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import compress
from math import inf, isnan
from typing import NamedTuple

import numpy as np

from nodecwr.flat_keys import PUBLISHED_SPLIT, TRAINED_COST
from nodecwr.metrics import Interval
from nodecwr.reporting.arms import AIM_KEYS, TASK_KEYS, Arm, conflicting_keys, group_by, shared_keys, split_by
from nodecwr.reporting.differing_settings import DifferingSetting, differing_settings
from nodecwr.reporting.grouping import GroupedResults
from nodecwr.reporting.method_pairs import AGAINST_PLAIN, MethodPair, method_pairs
from nodecwr.reporting.outcomes import OutcomeReader
from nodecwr.reporting.paired import PairedDifference, have_same_nodes
from nodecwr.reporting.wording import metric_phrase

# Verdicts on these factors come first, in this order.
LEADING_FACTORS = ["variant", "method", "objective", AGAINST_PLAIN, "loss", "smoothing"]
# Smoothing is judged apart below this d and from it on, so that opposite effects do not cancel. Set by judgement.
HIGH_COST = 0.5
# The accuracy of fewer answers than this is noise that would drown an average. Set by judgement.
MIN_ANSWERS = 10
# Of any other metric, a verdict says only which side is higher, unless a search had it as its goal.
HIGHER_IS_BETTER = (
    "accuracy",
    "ap",
    "roc_auc",
    "recall",
    "precision",
    "ood_auroc",
    "worst_group_coverage",
    "worst_group_recall",
)
LOWER_IS_BETTER = ("risk", "set_size", "ood_fpr95", "worst_group_error")


class Verdict(StrEnum):
    """A verdict says how the first side of a comparison does against the other."""

    BETTER = "better"
    WORSE = "worse"
    HIGHER = "higher"
    LOWER = "lower"
    UNCLEAR = "no clear difference"
    TOO_FEW_SEEDS = "needs 2 seeds"


class Measure(StrEnum):
    """A measure is what two sides are compared in. An extra metric goes by its own name."""

    RISK = "0-d-1 risk"
    MATCHED_ACCURACY = "accuracy at matched coverage"
    ACCURACY = "accuracy"


@dataclass(frozen=True)
class Comparison:
    """A comparison sets `arms` against `others`, one to one, and averages the differences.

    `value` and `other_value` are each side's mean of `metric`. `higher_is_better` is None if that is not known.
    Over several published splits, each split counts as one seed.
    """

    factor: str
    metric: str
    arms: list[Arm]
    others: list[Arm]
    value: float
    other_value: float
    num_seeds: int
    over_seeds: Interval
    over_seeds_and_nodes: Interval
    higher_is_better: bool | None

    @property
    def measure(self) -> str:
        """Return what the two sides are compared in."""
        if self.metric == "risk":
            return Measure.RISK
        if self.metric != "accuracy":
            return metric_phrase(self.metric)
        return Measure.MATCHED_ACCURACY if self.arms[0].rejects else Measure.ACCURACY

    @property
    def verdict(self) -> Verdict:
        """Return the verdict, which is clear only if the interval over seeds and nodes excludes zero."""
        estimate, low, high = self.over_seeds_and_nodes
        if isnan(low):
            return Verdict.TOO_FEW_SEEDS
        if low <= 0 <= high:
            return Verdict.UNCLEAR
        if self.higher_is_better is None:
            return Verdict.HIGHER if estimate > 0 else Verdict.LOWER
        gain = estimate if self.higher_is_better else -estimate
        return Verdict.BETTER if gain > 0 else Verdict.WORSE

    @cached_property
    def differing_settings(self) -> list[DifferingSetting]:
        """Return every setting in which the two sides differ: the factor, and any that come with it."""
        return differing_settings(zip(self.arms, self.others, strict=True))


@dataclass(frozen=True)
class Comparisons:
    """`pointwise` has a comparison for each arm, and `pooled` averages them along d, c, noise, splits and so on."""

    pointwise: list[Comparison]
    pooled: list[Comparison]


class Match(NamedTuple):
    """A match is one arm against one arm of the other method."""

    arm: Arm
    other: Arm
    difference: PairedDifference


def compare(results: GroupedResults) -> Comparisons:
    """Return all paired comparisons. Raises `NodecwrError` if a stored fit that they need cannot be read."""
    pointwise = []
    pooled = []
    for factor, metric, pool in _pools_of_matches(results):
        higher_is_better = _higher_is_better(results, metric)
        points = [_summarise(factor, metric, higher_is_better, [match]) for match in pool]
        pointwise += points
        average = _summarise(factor, metric, higher_is_better, pool) if len(pool) > 1 else points[0]
        if average.num_seeds > 0:
            pooled.append(average)
    return Comparisons(pointwise, sorted(pooled, key=_position_in_report))


def has_high_cost(arm: Arm) -> bool:
    """Return whether an arm was trained for a d of at least `HIGH_COST`."""
    return arm.keys.get(TRAINED_COST, 0) >= HIGH_COST


def _pools_of_matches(results: GroupedResults) -> Iterator[tuple[str, str, list[Match]]]:
    """Yield the factor, the metric and the matches of each verdict."""
    finished_arms = [arm for arm in results.arms if arm.finished_runs]
    for graph_arms in split_by(finished_arms, ["data"]):
        reader = OutcomeReader(graph_arms)
        for pair in method_pairs(results, split_by(graph_arms, results.method_keys)):
            for metric, matches in _matches_by_metric(results, pair, reader).items():
                paired_matches = [match for match in matches if match.difference.paired.any()]
                for pool in _pool(results, pair.factor, paired_matches):
                    yield pair.factor, metric, pool


def _matches_by_metric(results: GroupedResults, pair: MethodPair, reader: OutcomeReader) -> dict[str, Iterator[Match]]:
    """Return a pair's matches in each metric that can judge it."""
    if pair.method[0].is_selective and pair.other[0].is_selective:
        matches = {"risk": _risk_matches(results, pair, reader), "accuracy": _accuracy_matches(results, pair, reader)}
        recorded_metrics = results.extra_metrics
    else:
        # Such a rule has no one threshold to move, and may price its mistakes in its own way.
        matches = {}
        recorded_metrics = [*results.extra_metrics, "risk", "coverage"]
    return matches | {metric: _recorded_matches(results, pair, reader, metric) for metric in recorded_metrics}


def _with_same_aims(results: GroupedResults, pair: MethodPair) -> Iterator[tuple[Arm, Arm]]:
    """Yield each arm with the other method's one arm that has the same problem and aims."""
    point_keys = shared_keys(pair.method[0], pair.other[0], results.point_keys)
    for arms, others in _align(pair, [*results.problem_keys, *AIM_KEYS, *point_keys]):
        if len(others) == 1:
            yield from ((arm, others[0]) for arm in arms)


def _risk_matches(results: GroupedResults, pair: MethodPair, reader: OutcomeReader) -> Iterator[Match]:
    """Match each arm that has a d with the other method's arm that has the same aims."""
    if pair.factor == AGAINST_PLAIN and not pair.other[0].rejects:
        return
    for arm, other in _with_same_aims(results, pair):
        if arm.cost:
            yield Match(arm, other, PairedDifference.in_risk(reader.outcomes(arm), reader.outcomes(other), arm.cost))


def _recorded_matches(results: GroupedResults, pair: MethodPair, reader: OutcomeReader, metric: str) -> Iterator[Match]:
    """Match arms that have the same aims, in a metric whose jackknife their rows hold."""
    for arm, other in _with_same_aims(results, pair):
        same_nodes = have_same_nodes(reader.outcomes(arm), reader.outcomes(other))
        difference = PairedDifference.in_metric(
            reader.jackknife(arm, metric), reader.jackknife(other, metric), same_nodes
        )
        # Two rules on one model need no verdict on a metric that no rule changes, such as ROC-AUC.
        is_one_model = arm.summary["cell"] == other.summary["cell"]
        if not (is_one_model and np.array_equal(difference.first, difference.second, equal_nan=True)):
            yield Match(arm, other, difference)


def _higher_is_better(results: GroupedResults, metric: str) -> bool | None:
    goal = f"val_{metric}"
    is_maximised = metric in HIGHER_IS_BETTER or any(sweep.plan.maximize == [goal] for sweep in results.sweeps)
    is_minimised = metric in LOWER_IS_BETTER or any(sweep.plan.minimize == goal for sweep in results.sweeps)
    return None if is_maximised == is_minimised else is_maximised


def _accuracy_matches(results: GroupedResults, pair: MethodPair, reader: OutcomeReader) -> Iterator[Match]:
    """Match each arm with the other method's arm of nearest validation coverage, moved to exactly this arm's."""
    if pair.factor == "rule" and _rank_nodes_alike(pair.method[0], pair.other[0]):
        return
    swept_keys = shared_keys(pair.method[0], pair.other[0], results.swept_keys)
    for arms, others in _align(pair, [*results.problem_keys, *swept_keys]):
        for arm in arms:
            outcomes = reader.outcomes(arm)
            finished_seeds = [run["seed"] for run in arm.finished_runs]
            fewest_answers = outcomes.accepted[finished_seeds].sum(axis=1).min()
            if arm.rejects and fewest_answers < MIN_ANSWERS:
                continue
            other = _nearest_in_coverage(arm, others, results.aim_keys)
            yield Match(arm, other, PairedDifference.in_accuracy(outcomes, reader.outcomes(other)))


def _nearest_in_coverage(arm: Arm, others: Sequence[Arm], aim_keys: Sequence[str]) -> Arm:
    """Return the arm of nearest validation coverage, to a whole percent. Of equals, one with the same aims wins."""
    coverages = np.array([other.mean("coverage", "val") for other in others])
    gaps = abs(coverages - arm.mean("coverage", "val")).round(2)
    nearest = list(compress(others, gaps == gaps.min()))
    with_same_aims = [other for other in nearest if not conflicting_keys(arm, other, aim_keys)]
    return (with_same_aims or nearest)[0]


def _align(pair: MethodPair, keys: Sequence[str]) -> Iterator[tuple[list[Arm], list[Arm]]]:
    """Yield each side's arms, for each combination of values of `keys` that both sides have."""
    others_by_values = {others[0].values(keys): others for others in split_by(pair.other, keys)}
    for arms in split_by(pair.method, keys):
        values = arms[0].values(keys)
        if values in others_by_values:
            yield arms, others_by_values[values]


def _rank_nodes_alike(arm: Arm, other: Arm) -> bool:
    """Return whether two rules on one model both rank by confidence, as all do but a rejecting model's native rule."""
    return arm.keys["objective"] == "plain" or "native" not in (arm.keys["rule"], other.keys["rule"])


def _pool(results: GroupedResults, factor: str, matches: Sequence[Match]) -> list[list[Match]]:
    """Return the groups of matches that are averaged into one verdict each. A group spans all published splits."""
    problem_keys = [key for key in results.problem_keys if key != PUBLISHED_SPLIT]

    def pool_of(match: Match) -> Hashable:
        arm = match.arm
        if arm.rejects:  # These are averaged along d or c.
            return arm.values([*problem_keys, *TASK_KEYS]), factor == "smoothing" and has_high_cost(arm)
        # These are averaged along labels per class, or else along noise, where clean labels get their own verdict.
        pooled_key = "labels_per_class" if "labels_per_class" in arm.keys else "noise"
        other_problem_keys = [key for key in problem_keys if key != pooled_key]
        return arm.values(other_problem_keys), bool(arm.keys.get(pooled_key))

    return group_by(matches, pool_of)


def _summarise(factor: str, metric: str, higher_is_better: bool | None, matches: Sequence[Match]) -> Comparison:
    by_split = []
    for same_split in group_by(matches, lambda match: match.arm.keys.get(PUBLISHED_SPLIT)):
        by_split.append(PairedDifference.average([match.difference for match in same_split]))
    difference = PairedDifference.over_splits(by_split)
    num_seeds = int(difference.paired.sum())
    return Comparison(
        factor=factor,
        metric=metric,
        arms=[match.arm for match in matches],
        others=[match.other for match in matches],
        value=float(np.nansum(difference.first)) / max(num_seeds, 1),
        other_value=float(np.nansum(difference.second)) / max(num_seeds, 1),
        num_seeds=num_seeds,
        over_seeds=difference.over_seeds(),
        over_seeds_and_nodes=difference.over_seeds_and_nodes(),
        higher_is_better=higher_is_better,
    )


def _position_in_report(comparison: Comparison) -> float:
    if comparison.arms[0].on_frontier and comparison.others[0].on_frontier:
        return -1  # Frontiers are searched in order to be compared.
    if comparison.factor in LEADING_FACTORS:
        return LEADING_FACTORS.index(comparison.factor)
    return inf
