"""Where one class is very common, always answering it may already meet the aim. This module warns of that."""

from typing import TYPE_CHECKING

import numpy as np

from nodecwr.findings import Finding, Option
from nodecwr.rules import CertifiedRule, ChowRule, CostsRule, CoverageRule, RiskRule

if TYPE_CHECKING:
    from nodecwr.classifier.evaluation import Evaluation

# A model adds little if always answering the commonest class costs at most this many times as much.
TRIVIAL_COST_RATIO = 1.1  # set by judgement


def trivial_aim_warning(evaluation: "Evaluation") -> Finding | None:
    """Return a warning if always answering the commonest class already meets the aim."""
    if not (len(evaluation.labels) and evaluation.uneven):
        return None
    result = _result_of_trivial_answers(evaluation)
    if result is None:
        return None
    fields = {"name": evaluation.class_names[evaluation.commonest], "result": result, "recall": Option("recall", 0.9)}
    if isinstance(evaluation.rule, CostsRule):
        template = (
            'Always answering "{name}" {result}. At these costs the model adds little; '
            "{recall} would find that share of the positives."
        )
        return Finding("trivial_aim", template, **fields)

    wanted = evaluation.positive
    if evaluation.rule.positive in (None, evaluation.commonest):
        wanted = min(evaluation.classes_by_interest, key=lambda outcomes: outcomes.nodes).name
    return Finding(
        "trivial_aim",
        'Always answering "{name}" {result}. To find a rare class, use {positive} with {recall}, '
        "or with {cost} and {miss_cost}.",
        positive=Option("positive", wanted),
        cost=Option("cost"),
        miss_cost=Option("miss_cost"),
        **fields,
    )


def _result_of_trivial_answers(evaluation: "Evaluation") -> str | None:
    """Return how always answering the commonest class does, or None if the model clearly does better."""
    rule = evaluation.rule
    accepted = evaluation.decisions.accepted
    trivial_error = np.average(evaluation.labels != evaluation.commonest, weights=evaluation.weights)
    if isinstance(rule, ChowRule | CostsRule):
        trivial_costs = evaluation.costs_of_answering(evaluation.commonest)
        model_costs = rule.costs(evaluation.decisions, evaluation.labels)
        assert trivial_costs is not None and model_costs is not None
        trivial_cost = np.average(trivial_costs, weights=evaluation.weights)
        model_cost = np.average(model_costs, weights=evaluation.weights)
        if trivial_cost <= TRIVIAL_COST_RATIO * model_cost:
            return f"costs {trivial_cost:.3f} a node, against this model's {model_cost:.3f}"
    elif isinstance(rule, CoverageRule) and accepted.any():
        model_error = np.average(~evaluation.correct[accepted], weights=evaluation.weights[accepted])
        if trivial_error <= model_error or not evaluation.classes_by_interest[0].found:
            return f"is wrong for {trivial_error:.1%} of the nodes, and this model's answers for {model_error:.1%}"
    elif trivial_error <= _error_allowed_for_commonest(evaluation):
        return f"is wrong for only {trivial_error:.1%} of the nodes, which already meets the aim"
    return None


def _error_allowed_for_commonest(evaluation: "Evaluation") -> float:
    """Return the error rate at which always answering the commonest class would keep a guarantee, or -1."""
    rule = evaluation.rule
    if isinstance(rule, RiskRule):
        return rule.risk
    if isinstance(rule, CertifiedRule) and rule.precision and rule.positive == evaluation.commonest:
        return 1 - rule.precision
    return -1
