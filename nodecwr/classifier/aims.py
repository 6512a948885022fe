"""From the options that state an aim to the rule that meets it."""

from collections.abc import Mapping
from typing import Any

from nodecwr.core.types import Aim
from nodecwr.data.columns import name_positions
from nodecwr.data.encoding import listing
from nodecwr.data.graph import Graph
from nodecwr.errors import InputError
from nodecwr.flat_keys import RULE_COST, RULE_DELTA
from nodecwr.rules import CertifiedRule, CostsRule, Rule, expand_rules

RULE_KEYS = RULE_COST, RULE_DELTA, "rule.score"
RULE_FOR_AIM = {"cost": "chow", "coverage": "coverage", "risk": "risk"}
OF_ONE_CLASS = "miss_cost", "recall", "precision", "base_rate"


def rule_for(options: Mapping[str, Any], keys: Mapping[str, Any]) -> Rule:
    """`keys` are among `RULE_KEYS`. Any positive class is number 0, until `for_class` has seen the graph."""
    given = {name: value for name, value in options.items() if value is not None}
    _refuse_contradictions(given, keys)
    flags, own = list(given), {key.removeprefix("rule."): value for key, value in keys.items()}
    if "positive" in given:
        given["positive"] = 0
    if given.keys() & {"miss_cost", "recall", "precision"}:
        return (CostsRule if "miss_cost" in given else CertifiedRule)._validated(own | given, "rule.", flags)
    (aim,) = given.keys() & RULE_FOR_AIM
    rule, *others = expand_rules([RULE_FOR_AIM[aim]], {**keys, f"rule.{aim}": given[aim]}, Aim(), flags)
    if others:
        raise InputError("A fit takes one value for each key; a sweep compares several.")
    return rule._validated(dict(rule) | given, "rule.", flags)


def for_class(rule: Rule, positive: str | None, graph: Graph) -> Rule:
    if positive is None:
        return rule
    (number,) = name_positions([positive], graph.class_names)
    if number < 0 or not (graph.y == number).any():
        raise InputError(f'--positive "{positive}": no node has that label. Classes: {listing([*graph.class_names])}.')
    return rule.model_copy(update={"positive": int(number)})


def _refuse_contradictions(given: Mapping[str, Any], keys: Mapping[str, Any]) -> None:
    certified = given.keys() & {"recall", "precision"}
    if len(given.keys() & RULE_FOR_AIM) + bool(certified) != 1:
        raise InputError(
            "Give exactly one aim: --cost 0.3 prices a review against a wrong answer, --coverage 80% answers that "
            "share of the nodes, and --risk 5% certifies that error rate. For one class, named with --positive, "
            "add --miss-cost 20 to --cost, or certify --recall 90%, --precision 80% or both."
        )
    for name in OF_ONE_CLASS:
        if name in given and "positive" not in given:
            raise InputError(f"--{name.replace('_', '-')} is about one class; name it with --positive.")
    if "miss_cost" in given and "cost" not in given:
        raise InputError("--miss-cost needs --cost, the price of a review.")
    for name in "risk", "precision":
        if name in given and "base_rate" in given:
            raise InputError(
                f"With --base-rate the labels are no random sample, so --{name} cannot be certified. "
                "Use --recall, or --cost with --miss-cost."
            )
    if RULE_DELTA in keys and not (certified or "risk" in given):
        raise InputError(
            f"{RULE_DELTA} is the chance that a guarantee fails, so it needs --risk, --recall or --precision."
        )
    if RULE_COST in keys and "cost" in given:
        raise InputError(f"{RULE_COST} and --cost are the same thing; give one.")
    if "rule.score" in keys and (certified or "miss_cost" in given):
        raise InputError("rule.score means nothing for this aim, which ranks by the positive class's probability.")
