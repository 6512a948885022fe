"""Every rule does two things: it calibrates a threshold without test labels, and decides on new scores by it."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import scipy  # loads scipy.special on first use
from pydantic import Field, model_validator

from nodecwr.core.settings import Settings
from nodecwr.core.types import Aim, BoolArray, FloatArray, IntArray, Scores, has_output
from nodecwr.errors import InputError
from nodecwr.rules.certificates import Certificate, PrecisionCertificate, RecallCertificate, RiskCertificate
from nodecwr.rules.confidence_scores import BUILT_IN_SCORES, ScoreName, log_odds
from nodecwr.rules.plugin_score import FittedScore, PluginScore
from nodecwr.rules.temperature import fit_platt_scaling, fit_temperature

# The extreme cuts are finite, because JSON has no infinity.
LOWEST_CUT = -sys.float_info.max
HIGHEST_CUT = sys.float_info.max

UNLABELLED = "unlabelled"  # the key of `Scores.columns` that marks the nodes without a label

Share = Annotated[float, Field(gt=0, le=1)]
Probability = Annotated[float, Field(gt=0, lt=1)]


def column_key(field: str, column: str) -> str:
    """Return the key of `Scores.columns` for the column that a rule's field names. A sweep's rules may name several."""
    return f"{field}={column}"


class Evidence(NamedTuple):
    """This is all that a rule may calibrate on.

    `val` and `calibration` pair scores with labels. A coverage needs no labels: it is met on `covered`, or else on
    `val`. A guarantee is about the unlabelled nodes of `pool`, or else about an endless supply of nodes like the
    calibration nodes.
    """

    val: tuple[Scores, IntArray]
    calibration: tuple[Scores, IntArray] | None = None
    covered: Scores | None = None
    pool: Scores | None = None


class Threshold(Settings):
    """A threshold is what calibration found, as models and sweeps store it.

    A node is answered if its `score` reaches `cut`. After the temperature, the log-odds z of a positive class become
    `slope` z + `shift`, and `clear_below` and `flag_from` are cuts on those. `certificate`, `recall` and `precision`
    hold the outcomes of the guarantees of a risk, a recall and a precision. A prediction set holds the classes whose
    nonconformity is at most `set_quantile`.

    Under a promise for each group, `groups` holds their cuts and certificates by their numbers. A group that had fewer
    labels than `group_labels_needed` has None.
    """

    temperature: float = Field(gt=0)
    score: Literal["confidence", "selection"] = "confidence"
    cut: float = LOWEST_CUT
    certificate: RiskCertificate | None = None
    slope: float = Field(1, gt=0)
    shift: float = 0
    clear_below: float = LOWEST_CUT
    flag_from: float = HIGHEST_CUT
    recall: RecallCertificate | None = None
    precision: PrecisionCertificate | None = None
    set_quantile: float | None = None
    set_seed: int = 0
    fitted_score: FittedScore | None = None
    groups: tuple["Threshold | None", ...] = ()
    group_labels_needed: int | None = None

    @property
    def certificates(self) -> list[Certificate]:
        """The outcome of each guarantee that was asked for."""
        return [certificate for certificate in (self.certificate, self.recall, self.precision) if certificate]

    @property
    def all_certificates(self) -> list[Certificate]:
        """Its own certificates, or else those of all its groups."""
        return [certificate for of_group in (self, *self.groups) if of_group for certificate in of_group.certificates]

    def of_group(self, group: int) -> "Threshold | None":
        """Return a group's own threshold, or None if it had too few labels or is new."""
        return self.groups[group] if group < len(self.groups) else None

    def for_nodes(self, cut_name: str, groups: IntArray | None) -> FloatArray | float:
        """Return the cut of this name, such as `flag_from`. With a promise for each group, return each node's."""
        if groups is None or not self.groups:
            return getattr(self, cut_name)
        cuts = np.array([getattr(of_group or self, cut_name) for of_group in (*self.groups, None)])
        return cuts[groups.clip(max=len(self.groups))]

    def replace(self, **changes: Any) -> Self:
        """Return a copy with these fields changed."""
        return self.model_copy(update=changes)


@dataclass(frozen=True)
class Decisions:
    """These are a rule's decisions, with a row for each node.

    `confidence` is the calibrated probability of `best_guess`, and `score` ranks the nodes, the surest highest.
    `probabilities` has shape (nodes, classes), and is None where they were not stored. `sets` has the same shape,
    and marks the classes of each node's prediction set, if the rule makes those. `groups` and `miss_costs` are there
    if the rule names a column for them.
    """

    best_guess: IntArray
    confidence: FloatArray
    score: FloatArray
    accepted: BoolArray
    probabilities: FloatArray | None = None
    sets: BoolArray | None = None
    groups: IntArray | None = None
    miss_costs: FloatArray | None = None

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays that it has, by the names of their fields."""
        return {name: array for name, array in vars(self).items() if array is not None}

    def __getitem__(self, rows: IntArray | BoolArray | slice) -> "Decisions":
        return Decisions(**{name: array[rows] for name, array in self.arrays.items()})

    @staticmethod
    def concatenate(parts: Sequence["Decisions"]) -> "Decisions":
        """Return the rows of all the parts, in order."""
        arrays = {}
        for name in parts[0].arrays:
            arrays[name] = np.concatenate([part.arrays[name] for part in parts])
        return Decisions(**arrays)


class Rule(Settings):
    """A rule turns scores into decisions. Its fields are its `rule.*` keys."""

    name: str
    cost: Share | None = None
    """The price of a rejection. Under any rule, it is the d of the 0-d-1 risk."""
    score: ScoreName | None = None
    """What ranks the nodes. By default, their confidence does."""
    positive_name: str | None = None
    """The class that matters, whose probability is calibrated on its own. Its key is `rule.positive`."""
    positive: int | None = Field(None, ge=0)
    """The number of that class, which is looked up once the graph has been read."""
    base_rate: Probability | None = None
    """Its share of the nodes to decide on, where that differs from its share of the labels."""
    by: str | None = None
    """The column of the nodes' groups. Each group gets its own metrics, and its own cuts under a promise."""
    needs_calibration: ClassVar[bool] = False
    """Whether it needs labelled nodes that took no part in training or stopping."""

    @model_validator(mode="before")
    @classmethod
    def _require_aim(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Treat None as not given, since a table of results has a column for the fields of every rule."""
        given = {field: value for field, value in dict(values).items() if value is not None}
        for field, info in cls.model_fields.items():
            if info.is_required() and field not in given:
                template = "The {rule} rule needs rule.{field}, for instance rule.{field}=0.2."
                raise InputError.of("missing_rule_key", template, rule=cls.model_fields["name"].default, field=field)
        return given

    @model_validator(mode="after")
    def _require_class_for_base_rate(self) -> Self:
        if self.base_rate and not self.has_positive:
            raise InputError.of("missing_rule_key", "rule.base_rate is about one class; name it with rule.positive.")
        return self

    @classmethod
    def keys_by_field(cls) -> dict[str, str]:
        """Return the key that sets each field, for the fields that users set."""
        keys = {field: f"rule.{field}" for field in cls.model_fields if field not in ("name", "positive")}
        return keys | {"positive_name": "rule.positive"}

    @classmethod
    def fields_for(cls, aim: Aim) -> list[str]:
        """Return the fields that mean something for a model that was trained with `aim`."""
        return list(cls.keys_by_field())

    def to_keys(self) -> dict[str, Any]:
        """Return its name under `rule`, and the value of each of its keys."""
        return {"rule": self.name} | {key: getattr(self, field) for field, key in self.keys_by_field().items()}

    def plugins(self) -> list[str]:
        """Return the import path of the user's own score, if it has one."""
        return [self.score] if self.score and ":" in self.score else []

    @property
    def reads_graph(self) -> bool:
        """Whether it needs every node's logits and the edges."""
        return any(PluginScore(path).reads_edges for path in self.plugins())

    @property
    def has_positive(self) -> bool:
        """Whether it singles out a class, by name or by number."""
        return self.positive_name is not None or self.positive is not None

    @property
    def ranks_by_confidence(self) -> bool:
        """Whether its score is a probability."""
        return self.score in (None, "confidence")

    @property
    def cost_column(self) -> str | None:
        """The column that says what a miss costs for each node, if it names one."""
        return None

    @property
    def reads_unlabelled(self) -> bool:
        """Whether it needs to know which nodes have no label."""
        return False

    def groups_of(self, scores: Scores) -> IntArray:
        """Return each node's group, as a number from 0."""
        assert self.by is not None
        return scores.columns[column_key("by", self.by)]

    def miss_costs_of(self, scores: Scores) -> FloatArray | None:
        """Return each node's value of `cost_column`, if there is one."""
        return None

    def cost_of_a_mistake(self, decisions: Decisions) -> float:
        """Return what one more of the dearer kind of mistake would cost, among these decisions."""
        return 1

    def calibrate(self, evidence: Evidence) -> Threshold:
        """Return the threshold. This default calibrates the probabilities, and answers every node."""
        scores, labels = evidence.val
        is_output = has_output(scores.logits)
        output_labels = labels
        if not is_output.all():
            # No temperature can give a probability to a class without an output, so its nodes have no say.
            scores = scores[is_output[labels]]
            labels = labels[is_output[labels]]
            output_labels = np.cumsum(is_output)[labels] - 1
        if not len(labels):
            raise InputError.of("empty_part", "No validation node has a class that a training node has.")
        threshold = Threshold(temperature=fit_temperature(_outputs_only(scores.logits), output_labels))

        if self.positive is not None:
            if not is_output[self.positive]:
                raise InputError.of("untrained_positive", "The positive class has no training node.")
            positive_odds = log_odds(scores.logits / threshold.temperature, self.positive)
            slope, shift = fit_platt_scaling(positive_odds, labels == self.positive, self.base_rate)
            threshold = threshold.replace(slope=slope, shift=shift)
        for path in self.plugins():
            if PluginScore(path).is_fitted:
                logits = _outputs_only(self.calibrated(scores, threshold))
                fitted_score = FittedScore(path=path, logits=logits.tolist(), labels=output_labels.tolist())
                threshold = threshold.replace(fitted_score=fitted_score)
        return threshold

    def calibrate_for_fold(self, evidence: Evidence, of_model: Threshold) -> Threshold:
        """Return the threshold under which one fold is tested. `evidence` has the other folds' validation nodes."""
        return self.calibrate(evidence)

    def calibrated(self, scores: Scores, threshold: Threshold) -> FloatArray:
        """Return the logits whose softmax is each class's calibrated probability."""
        logits = scores.logits.astype(float) / threshold.temperature
        if self.positive is not None:
            positive_odds = log_odds(logits, self.positive)
            logits[:, self.positive] += (threshold.slope - 1) * positive_odds + threshold.shift
        return logits

    def decide(self, scores: Scores, threshold: Threshold) -> Decisions:
        """Return the decisions. This default answers where the score reaches the cut."""
        logits = self.calibrated(scores, threshold)
        best_guess = logits.argmax(axis=1)
        best_odds = log_odds(logits, best_guess)
        if threshold.score == "selection":
            assert scores.selection is not None, "this threshold belongs to a model with a selection output"
            score = scores.selection.astype(float)
        elif self.score in BUILT_IN_SCORES:
            score = BUILT_IN_SCORES[self.score](_outputs_only(logits))
        elif self.score:
            score = self._plugin_score(PluginScore(self.score), scores, threshold)
        else:
            score = best_odds
        groups = None if self.by is None else self.groups_of(scores)
        return Decisions(
            best_guess=best_guess,
            confidence=scipy.special.expit(best_odds),
            score=score,
            accepted=score >= threshold.for_nodes("cut", groups),
            probabilities=softmax(logits),
            groups=groups,
            miss_costs=self.miss_costs_of(scores),
        )

    def _plugin_score(self, plugin: PluginScore, scores: Scores, threshold: Threshold) -> FloatArray:
        built = threshold.fitted_score.instance if threshold.fitted_score else plugin.build()
        if not plugin.reads_edges:
            return plugin.run(built, _outputs_only(self.calibrated(scores, threshold)))
        assert scores.graph, "this rule needs every node's scores"
        every_logit = _outputs_only(self.calibrated(scores.every_node(), threshold))
        return plugin.run(built, every_logit, scores.graph.edge_index)[scores.nodes]

    def ranking(self, scores: Scores, threshold: Threshold) -> FloatArray:
        """Return the number, for each node, that is held against the threshold's cuts."""
        return self.decide(scores, threshold).score

    def costs(self, decisions: Decisions, labels: IntArray) -> FloatArray | None:
        """Return what each decision cost, if the rule has a cost."""
        if self.cost is None:
            return None
        return np.where(decisions.accepted, decisions.best_guess != labels, self.cost)

    def describe(self, threshold: Threshold) -> str:
        """Return what `decide` does, in words that follow "It"."""
        if threshold.cut == LOWEST_CUT:
            return "answers every node"
        if threshold.cut == HIGHEST_CUT:
            return "answers no node"
        if threshold.score == "selection":
            return f"answers when its selection score is at least {threshold.cut:.3g}"
        if not self.ranks_by_confidence:
            return f"answers when its {self.score} score is at least {threshold.cut:.3g}"
        return f"answers when it is at least {scipy.special.expit(threshold.cut):.1%} confident"


def _outputs_only(logits: FloatArray) -> FloatArray:
    is_output = has_output(logits)
    return logits if is_output.all() else logits[:, is_output]


def softmax(logits: FloatArray) -> FloatArray:
    """Return float32 probabilities from logits of shape (nodes, classes)."""
    # With classes first, the reductions run along whole rows, which is quicker than SciPy's for a few classes.
    by_class = np.array(logits.T, order="C")
    weights = np.exp(by_class - by_class.max(axis=0))
    probabilities = weights / weights.sum(axis=0)
    return np.array(probabilities.T, np.float32, order="C")
