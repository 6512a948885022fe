"""This module turns the options of `fit` that state an aim into the rule that meets it."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from nodecwr.core.types import Aim
from nodecwr.data.columns import name_positions
from nodecwr.data.graph import Graph
from nodecwr.errors import InputError
from nodecwr.findings import Option
from nodecwr.phrases import listing
from nodecwr.rules import Rule, expand_rules

AIM_OPTIONS = (
    "cost",
    "coverage",
    "risk",
    "recall",
    "precision",
    "sets",
    "reviews",
    "positive",
    "miss_cost",
    "base_rate",
    "by",
)
# The other `rule.*` keys are options of `fit`.
FIT_RULE_KEYS = ("rule.cost", "rule.delta", "rule.score", "rule.set_score")


def rule_for_aim(options: Mapping[str, Any], keys: Mapping[str, Any]) -> Rule:
    """Return the rule for the `AIM_OPTIONS` in `options`, and the `FIT_RULE_KEYS` in `keys`."""
    given = {name: value for name, value in options.items() if value is not None}
    _refuse_contradictions(given, keys)
    option_keys = {f"rule.{name}": value for name, value in given.items()}
    if "sets" in given:
        option_keys["rule.alpha"] = _alpha_for(option_keys.pop("rule.sets"))
    rules = expand_rules([_rule_name(given)], {**keys, **option_keys}, Aim(), flags=list(given))
    if len(rules) > 1:
        raise InputError.of("several_values", "A fit takes one value for each key; a sweep compares several.")
    return rules[0]


def look_up_positive(rule: Rule, graph: Graph) -> Rule:
    """Return the rule with the number that its positive class has in this graph, if it names one."""
    if rule.positive_name is None:
        return rule
    (number,) = name_positions([rule.positive_name], graph.class_names)
    if number < 0 or not (graph.y == number).any():
        raise InputError.of(
            "unknown_positive",
            'The positive class is "{name}", but no node has that label. Classes: {classes}.',
            name=rule.positive_name,
            classes=listing(graph.class_names),
        )
    return rule.model_copy(update={"positive": int(number)})


def _alpha_for(sets: Any) -> float:
    if not (isinstance(sets, Real) and 0 < float(sets) < 1):
        raise InputError.of("invalid_value", "{sets}: it should be between 0 and 1.", sets=Option("sets", sets))
    return round(1 - float(sets), 12)


def _rule_name(given: Mapping[str, Any]) -> str:
    if "sets" in given:
        return "conformal"
    if "reviews" in given:
        return "reviews"
    if "miss_cost" in given:
        return "costs"
    if "cost" in given:
        return "chow"
    if "coverage" in given:
        return "coverage"
    return "risk" if "risk" in given else "certified"


def _refuse_contradictions(given: Mapping[str, Any], keys: Mapping[str, Any]) -> None:
    certifies_class = "recall" in given or "precision" in given
    # Beside a number of reviews, their cost is no aim: it only prices them.
    aims = given.keys() & {"reviews" if "reviews" in given else "cost", "coverage", "risk", "sets"}
    if len(aims) + certifies_class != 1:
        raise InputError.of(
            "not_one_aim",
            "Give exactly one aim: {cost} prices a review against a wrong answer, {coverage} answers that share of "
            "the nodes, {reviews} leaves that many for a person, {risk} certifies that error rate, "
            "and {sets} gives sets of classes. "
            "For one class, named with {positive}, give {miss_cost} "
            "beside the cost, or certify {recall}, {precision} or both.",
            cost=Option("cost", 0.3),
            coverage=Option("coverage", 0.8),
            reviews=Option("reviews", 200),
            risk=Option("risk", 0.05),
            sets=Option("sets", 0.9),
            positive=Option("positive"),
            miss_cost=Option("miss_cost", 20),
            recall=Option("recall", 0.9),
            precision=Option("precision", 0.8),
        )

    options = {name: Option(name) for name in AIM_OPTIONS}
    for name in "miss_cost", "recall", "precision", "base_rate":
        if name in given and "positive" not in given:
            template = "{option} is about one class; name it with {positive}."
            raise InputError.of("no_positive", template, option=options[name], positive=options["positive"])
    if "miss_cost" in given and not given.keys() & {"cost", "reviews"}:
        raise InputError.of("no_cost", "{miss_cost} needs {cost}, the price of a review, or {reviews}.", **options)
    if "rule.delta" in keys and not (certifies_class or "risk" in given):
        template = "rule.delta is the chance that a guarantee fails, so it needs {risk}, {recall} or {precision}."
        raise InputError.of("delta_without_guarantee", template, **options)
    if "rule.cost" in keys and "cost" in given:
        raise InputError.of("cost_twice", "rule.cost and {cost} are the same thing; give one.", cost=options["cost"])
    if "rule.set_score" in keys and "sets" not in given:
        raise InputError.of("unused_rule_key", "rule.set_score needs the aim {sets}.", sets=options["sets"])
    if "rule.score" in keys and "sets" in given:
        raise InputError.of("unused_rule_key", "rule.score means nothing for sets; choose one with rule.set_score.")
    if "rule.score" in keys and (certifies_class or "miss_cost" in given):
        template = "rule.score means nothing for this aim, which ranks by the positive class's probability."
        raise InputError.of("unused_rule_key", template)
