"""Rules turn a finished fit's scores into accept or reject. To add one, write its class and name it in `ALL_RULES`."""

from collections.abc import Collection, Mapping
from itertools import product
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from nodecwr.core.types import Aim
from nodecwr.errors import InputError, unknown
from nodecwr.rules.cuts import ChowRule, CoverageRule, NativeRule, RiskRule
from nodecwr.rules.positive import CertifiedRule, CostsRule
from nodecwr.rules.rule import FIT_ONLY, Rule

ALL_RULES: list[type[Rule]] = [NativeRule, ChowRule, CoverageRule, RiskRule]

RULES = {rule.model_fields["name"].default: rule for rule in ALL_RULES}
RULE_KEYS = {
    f"rule.{field}": field for rule in ALL_RULES for field in rule.model_fields if field not in ("name", *FIT_ONLY)
}
_STORED = RULES | {"costs": CostsRule, "certified": CertifiedRule}  # these two need `fit`'s --positive
# For a field of a stored record, whose rule is read back by its name.
StoredRule = Annotated[Rule, SerializeAsAny(), BeforeValidator(lambda rule: _STORED[dict(rule)["name"]](**dict(rule)))]


def expand_rules(names: Collection[str], keys: Mapping[str, Any], aim: Aim, flags: Collection[str] = ()) -> list[Rule]:
    """Each named rule at each value of the `rule.*` keys that it uses, which default to the objective's `aim`.

    `flags` are the fields that the user gave as options, such as --cost.
    """
    if stray := [key for key in keys if key not in RULE_KEYS]:
        raise unknown("key", stray[0], RULE_KEYS)
    given = {RULE_KEYS[key]: value for key, value in keys.items() if value is not None}
    values, rules = aim._asdict() | given, []
    for name in names:
        if name not in RULES:
            raise unknown("rule", name, RULES)
        fields = RULES[name].fields_for(aim)
        for chosen in product(*(_as_list(values.get(field)) for field in fields)):
            rules.append(RULES[name]._validated(dict(zip(fields, chosen, strict=True)), "rule.", flags))
    if not rules:
        raise InputError(f"rules needs at least one of: {', '.join(RULES)}.")
    if unused := sorted(given.keys() - {field for rule in rules for field in rule.fields_for(aim)}):
        wanted = next(name for name, rule in RULES.items() if name not in names and unused[0] in rule.fields_for(Aim()))
        raise InputError(f"rule.{unused[0]} means nothing for {' and '.join(names)}; add {wanted} to rules.")
    return list(dict.fromkeys(rules))


def _as_list(value: Any) -> list[Any]:
    return (list(value) or [None]) if isinstance(value, list | tuple) else [value]
