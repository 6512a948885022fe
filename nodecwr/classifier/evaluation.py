"""An evaluation says how a classifier did on test nodes, whose labels took no part in any choice."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isnan, nan
from typing import Any

import numpy as np

from nodecwr.classifier.groups import GroupMetric, GroupOutcomes, worst_first
from nodecwr.classifier.periods import Period
from nodecwr.core.types import BoolArray, FloatArray
from nodecwr.diagnostics.sampling import Sampling, class_weights
from nodecwr.findings import Finding, Option
from nodecwr.metrics import INTERVAL_LEVEL, Interval, mean_interval, proportion_interval
from nodecwr.rules import CertifiedRule, ChowRule, CostsRule, CoverageRule, RiskRule
from nodecwr.rules.protocol import UNSEEN_CLASS_METRICS, LabelledDecisions

# Folds train on each other's labels, and only their mean answers, so a test node in a fold counts as half of one.
# The default model's page gives how often the intervals then hold.
FOLD_VARIANCE_FACTOR = 2
# The next three were set by judgement. Classes are uneven if one has this many times the test nodes of another.
UNEVEN_RATIO = 2
# A class is neglected if it is found less than this many times as often as the test nodes as a whole.
NEGLECTED_RATIO = 0.25
# A model adds little if always answering the commonest class costs at most this many times as much.
TRIVIAL_COST_RATIO = 1.1


@dataclass(frozen=True)
class ClassOutcomes:
    """This counts the test nodes of one true class: `found` are answered rightly, and `missed` wrongly."""

    name: str
    found: int
    review: int
    missed: int

    @property
    def nodes(self) -> int:
        """The number of its test nodes."""
        return self.found + self.review + self.missed

    @property
    def coverage(self) -> Interval:
        """The share of them that are answered."""
        return proportion_interval(self.found + self.missed, self.nodes)

    @property
    def error(self) -> Interval:
        """The share of those answers that are wrong."""
        return proportion_interval(self.missed, self.found + self.missed)

    def describe(self) -> str:
        """Return the coverage and the error as a sentence."""
        nodes = "1 test node" if self.nodes == 1 else f"{self.nodes:,} test nodes"
        answered = f"Of its {nodes}, {self.coverage.estimate:.0%} are answered"
        if isnan(self.error.estimate):
            return f"{answered}."
        return f"{answered}, and {self.error.estimate:.0%} of those wrongly."


@dataclass(frozen=True, kw_only=True)
class Evaluation(LabelledDecisions):
    """These are the decisions on the test nodes, with what a user must know to read the metrics.

    Example:
        >>> evaluation = model.evaluate(graph_with_new_labels)
        >>> evaluation.to_json()["test_accuracy"], evaluation.warnings
    """

    class_names: tuple[str, ...]
    sizes: dict[str, int]
    """The number of labels used for training, validation, calibration and test."""
    data_summary: tuple[Finding, ...]
    """What was read, and which columns were used."""
    cautions: tuple[Finding, ...]
    """What to know before trusting the metrics, such as a column that gives the label away."""
    sampling: Sampling = field(default_factory=Sampling)
    changes: tuple[Finding, ...] = ()
    """How the evaluated graph differs from the fit's."""
    in_folds: bool = False
    periods: tuple[Period, ...] = ()
    """The metrics of each forward fold apart."""
    group_names: tuple[str, ...] = ()
    """The names of the groups of `rule.by`, in the order of their numbers."""

    @property
    def positive(self) -> str | None:
        """The name of the class that matters, if there is one."""
        return None if self.rule.positive is None else self.class_names[self.rule.positive]

    @property
    def representative(self) -> bool:
        """Whether metrics over all classes stand for the unlabelled nodes, as far as is known."""
        return not (self.sampling.warning or self.rule.base_rate)

    @property
    def warnings(self) -> list[Finding]:
        """What makes the metrics misleading, and so comes before them."""
        findings = [self.sampling.warning, self._trivial_aim(), *self.changes]
        return [finding for finding in findings if finding]

    @cached_property
    def weights(self) -> FloatArray:
        """The weights of the test nodes that give the positives any base rate."""
        return class_weights(self.labels == self.rule.positive, self.rule.base_rate)

    @property
    def commonest(self) -> int:
        """The number of the class with the most test nodes, at any base rate."""
        return int(np.bincount(self.labels, self.weights, minlength=1).argmax())

    @property
    def uneven(self) -> bool:
        """Whether overall metrics could hide how one class fares."""
        class_sizes = [outcomes.nodes for outcomes in self.classes]
        return self.rule.positive is not None or max(class_sizes) > UNEVEN_RATIO * min(class_sizes)

    @cached_property
    def estimates(self) -> dict[str, Interval]:
        """The coverage, the accuracy of the answers, that of answering all and any mean cost, with their intervals.

        A positive class adds its recall, which is the share not cleared, and the precision of its flags.
        """
        accepted = self.decisions.accepted
        estimates = {
            "coverage": self._share(accepted),
            "accuracy": self._share(self.correct[accepted]),
            "accuracy_answering_all": self._share(self._likeliest_is_right()),
        }
        costs = self.rule.costs(self.decisions, self.labels)
        if costs is not None:
            estimates["risk"] = self._widened(
                _mean_cost(costs, self.rule.cost_of_a_mistake(self.decisions)), highest=np.inf
            )
        if self.rule.positive is not None:
            estimates["recall"] = self._share(self.positives_kept)
            estimates["precision"] = self._share(self.correct[self.flagged])
        if self.decisions.sets is not None:
            estimates["set_coverage"] = self._share(self.set_holds_label)
        return estimates

    @cached_property
    def classes(self) -> list[ClassOutcomes]:
        """What became of each class, in the order of `class_names`."""
        accepted = self.decisions.accepted
        counts = [
            np.bincount(self.labels[outcome], minlength=len(self.class_names)).tolist()
            for outcome in (accepted & self.correct, ~accepted, accepted & ~self.correct)
        ]
        return [ClassOutcomes(*row) for row in zip(self.class_names, *counts, strict=True)]

    @property
    def classes_by_interest(self) -> list[ClassOutcomes]:
        """The classes that have test nodes: any positive one first, and then from the rarest up."""
        tested = [outcomes for outcomes in self.classes if outcomes.nodes]
        return sorted(tested, key=lambda outcomes: (outcomes.name != self.positive, outcomes.nodes))

    def fates_of(self, outcomes: ClassOutcomes) -> dict[str, int]:
        """Return how many of a class's test nodes met each fate, by the headings of the table that shows them."""
        if self.positive is None:
            return {
                "answered rightly": outcomes.found,
                "left for review": outcomes.review,
                "answered wrongly": outcomes.missed,
            }
        in_class = self.labels == self.class_names.index(outcomes.name)
        flagged = int(np.count_nonzero(self.flagged & in_class))
        cleared = outcomes.nodes - outcomes.review - flagged
        return {"flagged": flagged, "left for review": outcomes.review, "cleared": cleared}

    @property
    def neglected(self) -> list[ClassOutcomes]:
        """The classes that are found far less often than the test nodes as a whole."""
        share_found = sum(outcomes.found for outcomes in self.classes) / max(len(self.labels), 1)
        lowest_share = NEGLECTED_RATIO * share_found
        return [outcomes for outcomes in self.classes if outcomes.found < lowest_share * outcomes.nodes]

    @cached_property
    def groups(self) -> list[GroupOutcomes]:
        """How each group fares, in the order of `group_names`. The recall is that of `recalled_class`."""
        group_of_node = np.asarray(self.decisions.groups)
        return [self._outcomes_of(name, group_of_node == group) for group, name in enumerate(self.group_names)]

    @property
    def recalled_class(self) -> int | None:
        """The class whose recall each group reports: the positive one, or else the rarer of two."""
        return self.rare_class if self.rule.positive is not None or len(self.class_names) == 2 else None

    @property
    def group_metric(self) -> GroupMetric:
        """The metric by which the groups are compared. A promise evens out all but their coverage."""
        if self.rule.needs_calibration:
            return "coverage"
        return "error" if self.positives_kept.all() else "recall"

    @property
    def worst_group(self) -> GroupOutcomes | None:
        """The group that most surely fares worst, by `group_metric`."""
        metric = self.group_metric
        measured = [group for group in self.groups if not isnan(getattr(group, metric).estimate)]
        return worst_first(measured, metric)[0] if measured else None

    @property
    def worst_group_stands_out(self) -> bool:
        """Whether the worst group's whole interval lies below what the test nodes get together."""
        if self.worst_group is None:
            return False
        overall = self._outcomes_of("", np.ones(len(self.labels), bool))
        return self.worst_group.success(self.group_metric).high < overall.success(self.group_metric).estimate

    def costs_of_answering(self, label: int) -> FloatArray | None:
        """Return what each test node would cost if all were answered with one class."""
        count = len(self.labels)
        always = replace(self.decisions, best_guess=np.full(count, label), accepted=np.ones(count, bool))
        return self.rule.costs(always, self.labels)

    def baseline(self) -> dict[str, Any]:
        """Return the name of the commonest class, and the accuracy and the risk of always answering it."""
        costs = self.costs_of_answering(self.commonest)
        return {
            "name": self.class_names[self.commonest],
            "accuracy": float(np.mean(self.labels == self.commonest)),
            "risk": None if costs is None else _order_free_mean(costs),
        }

    def to_json(self) -> dict[str, Any]:
        """Return the metrics under the names that a sweep's results use, with None for any that is undefined."""
        content: dict[str, Any] = {}
        for name, estimate in ({"risk": Interval(nan, nan, nan)} | self.estimates).items():
            content |= _interval_fields(f"test_{name}", estimate)
        metrics = self.metrics()
        for name in "aurc", "augrc", "ap", "roc_auc", "set_size", *UNSEEN_CLASS_METRICS:
            if name in metrics:
                content[f"test_{name}"] = _none_if_nan(metrics[name])

        classes = []
        for outcomes in self.classes:
            intervals = _interval_fields("coverage", outcomes.coverage) | _interval_fields("error", outcomes.error)
            classes.append(vars(outcomes) | {"nodes": outcomes.nodes} | intervals)
        if self.periods:
            content["periods"] = [period.model_dump() for period in self.periods]
        if self.group_names:
            content["groups"] = [_group_fields(group) for group in self.groups]
            content["worst_group"] = self.worst_group and self.worst_group.name
        return content | {
            "test_nodes": len(self.labels),
            "interval_level": INTERVAL_LEVEL,
            "nodes": self.sizes,
            "classes": classes,
            "commonest_class": self.baseline() if len(self.labels) else None,
            "representative": self.representative,
            "cautions": list(self.cautions),
            "warnings": self.warnings,
            "finding_kinds": [finding.kind for finding in (*self.warnings, *self.cautions)],
        }

    def _outcomes_of(self, name: str, in_group: BoolArray) -> GroupOutcomes:
        accepted = self.decisions.accepted[in_group]
        correct = self.correct[in_group]
        is_recalled = self.labels[in_group] == self.recalled_class
        return GroupOutcomes(
            name=name,
            nodes=len(accepted),
            coverage=self._share(accepted),
            error=self._share(~correct[accepted]),
            recall=self._share((correct | ~accepted)[is_recalled]),
        )

    def _likeliest_is_right(self) -> BoolArray:
        """A rule for one class may answer with another class than the likeliest."""
        if self.decisions.probabilities is None or self.rule.positive is None:
            return self.correct
        return self.decisions.probabilities.argmax(axis=1) == self.labels

    def _share(self, is_true: BoolArray) -> Interval:
        return self._widened(proportion_interval(int(is_true.sum()), len(is_true)), highest=1)

    def _widened(self, interval: Interval, highest: float) -> Interval:
        if not self.in_folds:
            return interval
        estimate = interval.estimate
        factor = FOLD_VARIANCE_FACTOR**0.5
        low = estimate + factor * (interval.low - estimate)
        high = estimate + factor * (interval.high - estimate)
        return Interval(estimate, max(low, 0), min(high, highest))

    def _trivial_aim(self) -> Finding | None:
        """Return a warning if always answering the commonest class already meets the aim."""
        if not (len(self.labels) and self.uneven):
            return None
        result = self._result_of_trivial_answers()
        if result is None:
            return None
        fields = {"name": self.class_names[self.commonest], "result": result, "recall": Option("recall", 0.9)}
        if isinstance(self.rule, CostsRule):
            template = (
                'Always answering "{name}" {result}. At these costs the model adds little; '
                "{recall} would find that share of the positives."
            )
            return Finding("trivial_aim", template, **fields)

        wanted = self.positive
        if self.rule.positive in (None, self.commonest):
            wanted = min(self.classes_by_interest, key=lambda outcomes: outcomes.nodes).name
        return Finding(
            "trivial_aim",
            'Always answering "{name}" {result}. To find a rare class, use {positive} with {recall}, '
            "or with {cost} and {miss_cost}.",
            positive=Option("positive", wanted),
            cost=Option("cost"),
            miss_cost=Option("miss_cost"),
            **fields,
        )

    def _result_of_trivial_answers(self) -> str | None:
        """Return how always answering the commonest class does, or None if the model clearly does better."""
        rule = self.rule
        accepted = self.decisions.accepted
        trivial_error = np.average(self.labels != self.commonest, weights=self.weights)
        if isinstance(rule, ChowRule | CostsRule):
            trivial_cost = np.average(np.asarray(self.costs_of_answering(self.commonest)), weights=self.weights)
            model_cost = np.average(np.asarray(rule.costs(self.decisions, self.labels)), weights=self.weights)
            if trivial_cost <= TRIVIAL_COST_RATIO * model_cost:
                return f"costs {trivial_cost:.3f} a node, against this model's {model_cost:.3f}"
        elif isinstance(rule, CoverageRule) and accepted.any():
            model_error = np.average(~self.correct[accepted], weights=self.weights[accepted])
            if trivial_error <= model_error or not self.classes_by_interest[0].found:
                return f"is wrong for {trivial_error:.1%} of the nodes, and this model's answers for {model_error:.1%}"
        elif trivial_error <= self._error_allowed_for_commonest():
            return f"is wrong for only {trivial_error:.1%} of the nodes, which already meets the aim"
        return None

    def _error_allowed_for_commonest(self) -> float:
        """Return the error rate at which always answering the commonest class would keep a guarantee, or -1."""
        rule = self.rule
        if isinstance(rule, RiskRule):
            return rule.risk
        if isinstance(rule, CertifiedRule) and rule.precision and rule.positive == self.commonest:
            return 1 - rule.precision
        return -1


def _mean_cost(costs: FloatArray, cost_of_a_mistake: float) -> Interval:
    """One more right and one more wrong answer keep the interval from closing where no error was seen."""
    if not len(costs):
        return Interval(nan, nan, nan)
    _, low, high = mean_interval(np.append(np.sort(costs), [0, cost_of_a_mistake]))
    return Interval(_order_free_mean(costs), max(low, 0), min(high, max(cost_of_a_mistake, costs.max())))


def _order_free_mean(values: FloatArray) -> float:
    """A saved model has its test nodes in another order, and must give the same sums to the last bit."""
    return float(np.sort(values).mean())


def _group_fields(group: GroupOutcomes) -> dict[str, Any]:
    fields: dict[str, Any] = {"name": group.name, "nodes": group.nodes}
    for metric in "coverage", "error", "recall":
        fields |= _interval_fields(metric, getattr(group, metric))
    return fields


def _interval_fields(name: str, interval: Interval) -> dict[str, Any]:
    bounds = None if isnan(interval.low) else [interval.low, interval.high]
    return {name: _none_if_nan(interval.estimate), f"{name}_interval": bounds}


def _none_if_nan(value: float) -> float | None:
    return None if isnan(value) else value
