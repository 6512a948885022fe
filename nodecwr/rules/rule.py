"""What every rule does: find a threshold without test labels, and decide on new scores by it."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import scipy  # loads scipy.special on first use
from pydantic import Field, model_validator

from nodecwr.core.settings import Settings
from nodecwr.core.types import Aim, BoolArray, FloatArray, IntArray, Scores
from nodecwr.rules.guarantee import Certificate, PrecisionCertificate, RecallCertificate
from nodecwr.rules.sureness import ScoreName, log_odds, sureness
from nodecwr.rules.temperature import fit_odds, fit_temperature

# Finite, because JSON has no infinity.
ANSWER_ALL, ANSWER_NONE = -sys.float_info.max, sys.float_info.max
FIT_ONLY = ("positive", "base_rate")  # fields that are options of `fit`, and no keys

Share = Annotated[float, Field(gt=0, le=1)]
Chance = Annotated[float, Field(gt=0, lt=1)]


class Evidence(NamedTuple):
    """All that a rule may calibrate on. A coverage needs no labels: it is met on `covered`, or else on `val`."""

    val: tuple[Scores, IntArray]
    calibration: tuple[Scores, IntArray] | None = None
    covered: Scores | None = None


class Threshold(Settings):
    """What calibration found, as models and sweeps store it. `score` says what is held against `cut`.

    After the temperature, a positive class's log-odds z become `slope` z + `shift`.
    `clear_below` and `flag_from` are cuts on those.
    """

    temperature: float = Field(gt=0)
    score: Literal["confidence", "selection"] = "confidence"
    cut: float = ANSWER_ALL
    certificate: Certificate | None = None
    slope: float = Field(1, gt=0)
    shift: float = 0
    clear_below: float = -sys.float_info.max
    flag_from: float = sys.float_info.max
    recall: RecallCertificate | None = None
    precision: PrecisionCertificate | None = None

    @property
    def certificates(self) -> list[Certificate | RecallCertificate | PrecisionCertificate]:
        return [one for one in (self.certificate, self.recall, self.precision) if one]

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


@dataclass(frozen=True)
class Decisions:
    """`confidence` is the calibrated probability of `best_guess`; `score` ranks nodes, the surest highest.

    `probabilities` is (nodes, classes). A version 1 model did not store those of its test nodes.
    """

    best_guess: IntArray
    confidence: FloatArray
    score: FloatArray
    accepted: BoolArray
    probabilities: FloatArray | None = None

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}

    def __getitem__(self, rows: IntArray | BoolArray | slice) -> "Decisions":
        return Decisions(**{name: array[rows] for name, array in self.arrays.items()})

    @staticmethod
    def joined(parts: Sequence["Decisions"]) -> "Decisions":
        return Decisions(**{name: np.concatenate([part.arrays[name] for part in parts]) for name in parts[0].arrays})


class Rule(Settings):
    """Its fields are its `rule.*` keys. Under any rule, `cost` is the d that prices the 0-d-1 risk."""

    name: str
    cost: Share | None = None
    score: ScoreName | None = None
    """What ranks nodes. By default, their confidence."""
    positive: int | None = Field(None, ge=0)
    """The class that matters, whose probability is calibrated on its own."""
    base_rate: Chance | None = None
    """Its share of the nodes to decide on, where that differs from its share of the labels."""
    needs_calibration: ClassVar[bool] = False
    """Whether it needs nodes that took no part in training or stopping."""

    @model_validator(mode="before")
    @classmethod
    def _require_aim(cls, values: dict[str, Any]) -> dict[str, Any]:
        """None means not given: version 1 models list every rule's fields."""
        given = {field: value for field, value in dict(values).items() if value is not None}
        for field, info in cls.model_fields.items():
            if info.is_required() and field not in given:
                name = cls.model_fields["name"].default
                raise ValueError(f"The {name} rule needs rule.{field}, for instance rule.{field}=0.2.")
        return given

    @classmethod
    def fields_for(cls, aim: Aim) -> list[str]:
        """The fields that mean something for a model trained with `aim`."""
        return [field for field in cls.model_fields if field not in ("name", *FIT_ONLY)]

    def to_keys(self) -> dict[str, Any]:
        keys = {field: value for field, value in self if field not in FIT_ONLY}
        return {"rule" if field == "name" else f"rule.{field}": value for field, value in keys.items()}

    def plugins(self) -> list[str]:
        """The import path of the user's own score, if it has one."""
        return [self.score] if self.score and ":" in self.score else []

    @property
    def ranks_by_confidence(self) -> bool:
        return self.score in (None, "confidence")

    @property
    def dearest_mistake(self) -> float:
        return 1

    def calibrate(self, evidence: Evidence) -> Threshold:
        """By default, the probabilities alone."""
        scores, labels = evidence.val
        threshold = Threshold(temperature=fit_temperature(scores.logits, labels))
        if self.positive is None:
            return threshold
        odds = log_odds(scores.logits / threshold.temperature, self.positive)
        slope, shift = fit_odds(odds, labels == self.positive, self.base_rate)
        return threshold.but(slope=slope, shift=shift)

    def calibrated(self, scores: Scores, threshold: Threshold) -> FloatArray:
        """The logits whose softmax is each class's calibrated probability."""
        logits = scores.logits.astype(float) / threshold.temperature
        if self.positive is not None:
            logits[:, self.positive] += (threshold.slope - 1) * log_odds(logits, self.positive) + threshold.shift
        return logits

    def decide(self, scores: Scores, threshold: Threshold) -> Decisions:
        """By default, answer where `score`, or else the selection output, reaches the cut."""
        logits = self.calibrated(scores, threshold)
        best_guess = logits.argmax(axis=1)
        score = odds = log_odds(logits, best_guess)
        if threshold.score == "selection":
            assert scores.selection is not None, "this threshold belongs to a model with a selection output"
            score = scores.selection.astype(float)
        elif self.score:
            score = sureness(self.score, logits)
        return Decisions(best_guess, scipy.special.expit(odds), score, score >= threshold.cut, probabilities(logits))

    def prices(self, decisions: Decisions, labels: IntArray) -> FloatArray | None:
        """What each decision cost, if the rule has a cost."""
        return None if self.cost is None else np.where(decisions.accepted, decisions.best_guess != labels, self.cost)

    def describe(self, threshold: Threshold) -> str:
        """What `decide` does, to follow "It"."""
        if threshold.cut == ANSWER_ALL:
            return "answers every node"
        if threshold.cut == ANSWER_NONE:
            return "answers no node"
        if threshold.score == "selection" or not self.ranks_by_confidence:
            name = "selection" if threshold.score == "selection" else self.score
            return f"answers when its {name} score is at least {threshold.cut:.3g}"
        return f"answers when it is at least {scipy.special.expit(threshold.cut):.1%} confident"


def probabilities(logits: FloatArray) -> FloatArray:
    weights = np.array(logits.T, order="C")  # classes first: reductions run along whole rows
    weights = np.exp(weights - weights.max(axis=0))
    return np.array((weights / weights.sum(axis=0)).T, np.float32, order="C")
