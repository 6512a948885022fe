"""Rules turn a finished fit's scores into accept or reject. To add one, write its class and name it in `ALL_RULES`."""

from collections.abc import Collection, Mapping
from itertools import product
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from nodecwr.core.types import Aim
from nodecwr.errors import InputError, unknown
from nodecwr.rules.conformal import ConformalRule
from nodecwr.rules.positive import CertifiedRule, CostsRule
from nodecwr.rules.reviews import ReviewsRule
from nodecwr.rules.rule import Rule
from nodecwr.rules.selective import ChowRule, CoverageRule, NativeRule, RiskRule

ALL_RULES: list[type[Rule]] = [
    NativeRule,
    ChowRule,
    CoverageRule,
    RiskRule,
    CostsRule,
    CertifiedRule,
    ConformalRule,
    ReviewsRule,
]

RULES = {rule.model_fields["name"].default: rule for rule in ALL_RULES}
RULE_KEYS = {key: field for rule in ALL_RULES for field, key in rule.keys_by_field().items()}


def _rule_from_fields(stored: Any) -> Rule:
    fields = dict(stored)
    return RULES[fields["name"]](**fields)


# This is the type for a field of a stored record, whose rule is read back by its name.
StoredRule = Annotated[Rule, SerializeAsAny(), BeforeValidator(_rule_from_fields)]


def expand_rules(names: Collection[str], keys: Mapping[str, Any], aim: Aim, flags: Collection[str] = ()) -> list[Rule]:
    """Return each named rule at each value of the `rule.*` keys that it uses, which default to the objective's `aim`.

    `flags` are the fields that the user gave as options of `fit`, so that an error can name them that way.
    """
    given = {}
    for key, value in keys.items():
        if key not in RULE_KEYS:
            raise unknown("key", key, RULE_KEYS)
        if value is not None:
            given[RULE_KEYS[key]] = _as_list(value)
    for field in given.keys() & {"positive_name", "by"}:  # YAML reads a name such as 1 or true as no text
        given[field] = [None if name is None else str(name) for name in given[field]]
    choices = {field: [value] for field, value in aim._asdict().items()} | given

    rules = []
    for name in names:
        if name not in RULES:
            raise unknown("rule", name, RULES)
        fields = RULES[name].fields_for(aim)
        for values in product(*(choices.get(field, [None]) for field in fields)):
            rules.append(RULES[name].from_fields(dict(zip(fields, values, strict=True)), "rule.", flags))
    if not rules:
        raise InputError.of("no_rule", "rules needs at least one of: {choices}.", choices=", ".join(RULES))
    _refuse_unused_keys(given, names, aim)
    return list(dict.fromkeys(rules))


def _refuse_unused_keys(given_fields: Collection[str], names: Collection[str], aim: Aim) -> None:
    used_fields = {field for name in names for field in RULES[name].fields_for(aim)}
    for key, field in sorted(RULE_KEYS.items()):
        if field in given_fields and field not in used_fields:
            users = [name for name, rule in RULES.items() if name not in names and field in rule.fields_for(Aim())]
            template = "{key} means nothing for {rules}; add {user} to rules."
            raise InputError.of("unused_rule_key", template, key=key, rules=" and ".join(names), user=users[0])


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value) or [None]
    return [value]
