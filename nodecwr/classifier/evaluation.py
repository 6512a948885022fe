"""What a classifier did on test nodes, whose labels took no part in any choice, and the account of its fit."""

from dataclasses import dataclass, field
from functools import cached_property
from math import isnan, nan
from typing import Any

import numpy as np

from nodecwr.core.types import BoolArray, FloatArray
from nodecwr.diagnostics.sampling import Sampling, class_weights
from nodecwr.metrics import LEVEL, Interval, mean_interval, proportion_interval
from nodecwr.rules.protocol import Graded
from nodecwr.rules.rule import Decisions, Rule

FOLD_VARIANCE = 2  # folds train on each other's labels, and only their mean answers, so a test node counts as half
UNEVEN = 2  # times as many nodes in one class as in another


@dataclass(frozen=True)
class ClassFigures:
    """One true class: the share of its test nodes answered, and the share of those answered wrongly.

    A node is found if it is answered rightly, missed if wrongly, and otherwise left for review.
    """

    name: str
    found: int
    review: int
    missed: int

    @property
    def nodes(self) -> int:
        return self.found + self.review + self.missed

    @property
    def coverage(self) -> Interval:
        return proportion_interval(self.found + self.missed, self.nodes)

    @property
    def error(self) -> Interval:
        return proportion_interval(self.missed, self.found + self.missed)

    def describe(self) -> str:
        wrongly = "" if isnan(self.error.estimate) else f", and {self.error.estimate:.0%} of those wrongly"
        nodes = f"{self.nodes:,} test node{'s' * (self.nodes != 1)}"
        return f"Of its {nodes}, {self.coverage.estimate:.0%} are answered{wrongly}."


@dataclass(frozen=True)
class Evaluation(Graded):
    """Of the test nodes."""

    class_names: tuple[str, ...]
    sizes: dict[str, int]
    """Nodes used for training, validation, calibration and test."""
    understood: tuple[str, ...]
    """What was read and which columns were used, a line each."""
    cautions: tuple[str, ...]
    """What the user should know before trusting the figures, such as a column that gives the label away."""
    rule: Rule
    sampling: Sampling = field(default_factory=Sampling)
    in_folds: bool = False

    @property
    def positive(self) -> str | None:
        return None if self.rule.positive is None else self.class_names[self.rule.positive]

    @property
    def representative(self) -> bool:
        """Whether figures over all classes stand for the unlabelled nodes, as far as is known."""
        return not (self.sampling.warning or self.rule.base_rate)

    @cached_property
    def weights(self) -> FloatArray:
        """Of the test nodes, to give the positives any base rate."""
        return class_weights(self.labels == self.rule.positive, self.rule.base_rate)

    @cached_property
    def likeliest_is_right(self) -> BoolArray:
        chances = self.decisions.probabilities
        return self.correct if chances is None or self.rule.positive is None else chances.argmax(axis=1) == self.labels

    @property
    def flagged(self) -> BoolArray:
        return self.decisions.accepted & (self.decisions.best_guess == self.rule.positive)

    @property
    def commonest(self) -> int:
        return int(np.bincount(self.labels, self.weights, minlength=1).argmax())

    def prices_of_answering(self, guess: int) -> FloatArray | None:
        """Had every test node been given that class."""
        sure = np.ones(len(self.labels))
        return self.rule.prices(Decisions(np.full(len(sure), guess), sure, sure, sure > 0), self.labels)

    @property
    def uneven(self) -> bool:
        sizes = [one.nodes for one in self.classes]
        return self.rule.positive is not None or max(sizes) > UNEVEN * min(sizes)

    @cached_property
    def figures(self) -> dict[str, Interval]:
        """Coverage, accuracy among answers, accuracy if all were answered and, given a cost, the mean price.

        A positive class adds its recall (the share not cleared) and the precision of its flags.
        """
        accepted = self.decisions.accepted
        figures = {
            "coverage": _share(accepted),
            "accuracy": _share(self.correct[accepted]),
            "accuracy_answering_all": _share(self.likeliest_is_right),
        }
        if (prices := self.rule.prices(self.decisions, self.labels)) is not None:
            figures["risk"] = _mean_price(prices, self.rule.dearest_mistake)
        if self.rule.positive is not None:
            members = self.labels == self.rule.positive
            figures |= {
                "recall": _share((self.correct | ~accepted)[members]),
                "precision": _share(members[self.flagged]),
            }
        return {name: _widened(own, name != "risk") for name, own in figures.items()} if self.in_folds else figures

    @cached_property
    def classes(self) -> list[ClassFigures]:
        outcomes = np.where(self.decisions.accepted, np.where(self.correct, 0, 2), 1)
        counts = np.bincount(3 * self.labels + outcomes, minlength=3 * len(self.class_names)).reshape(-1, 3)
        return [ClassFigures(name, *own) for name, own in zip(self.class_names, counts.tolist(), strict=True)]

    @property
    def neglected(self) -> list[ClassFigures]:
        """Classes that are answered rightly less than a quarter as often as the test nodes as a whole."""
        found = sum(one.found for one in self.classes) / max(len(self.labels), 1)
        return [one for one in self.classes if one.found < one.nodes * found / 4]

    def to_json(self) -> dict[str, Any]:
        """The figures under the names that a sweep's results use, with None for any that is undefined."""
        areas, figures = self.metrics(), {"risk": Interval(nan, nan, nan)} | self.figures
        return {
            **_estimates({f"test_{name}": figure for name, figure in figures.items()}),
            **{f"test_{name}": _number(areas[name]) for name in ("aurc", "augrc", "ap") if name in areas},
            "test_nodes": len(self.labels),
            "interval_level": LEVEL,
            "nodes": self.sizes,
            "classes": [
                {**vars(one), "nodes": one.nodes, **_estimates({"coverage": one.coverage, "error": one.error})}
                for one in self.classes
            ],
            "commonest_class": self.baseline() if len(self.labels) else None,
            "representative": self.representative,
            "cautions": list(self.cautions),
        }

    def baseline(self) -> dict[str, Any]:
        """Of always answering the commonest class."""
        prices = self.prices_of_answering(self.commonest)
        return {
            "name": self.class_names[self.commonest],
            "accuracy": float(np.mean(self.labels == self.commonest)),
            "risk": None if prices is None else float(np.sort(prices).mean()),
        }


def _share(flags: BoolArray) -> Interval:
    return proportion_interval(int(flags.sum()), len(flags))


def _widened(figure: Interval, is_share: bool) -> Interval:
    estimate, low, high = (figure.estimate + FOLD_VARIANCE**0.5 * (end - figure.estimate) for end in figure)
    return Interval(estimate, max(low, 0), min(high, 1) if is_share else high)


def _mean_price(prices: FloatArray, dearest: float) -> Interval:
    """One more right and one more wrong answer keep the interval from closing where no error was seen."""
    if not len(prices):
        return Interval(nan, nan, nan)
    prices = np.sort(prices)  # a saved model has its test nodes in another order, and must give the same sums
    _, low, high = mean_interval(np.append(prices, [0, dearest]))
    return Interval(float(prices.mean()), max(low, 0), min(high, dearest))


def _estimates(figures: dict[str, Interval]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, (estimate, low, high) in figures.items():
        fields |= {name: _number(estimate), f"{name}_interval": None if isnan(low) else [low, high]}
    return fields


def _number(value: float) -> float | None:
    return None if isnan(value) else value
