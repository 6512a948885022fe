"""This module finds every setting in which arms differ, defaults included.

A report names a method by the fewest keys that tell it from the others. Two methods may differ in more than that,
such as the metric that stops their training, and any such setting could be the real cause of a verdict.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from nodecwr.findings import Option
from nodecwr.flat_keys import RULE_COST, RULE_COVERAGE, TRAINED_COST, TRAINED_COVERAGE
from nodecwr.reporting.arms import Arm, split_by
from nodecwr.reporting.grouping import NAME_KEYS, GroupedResults

RULE_KEY_OF_TRAINED_AIM = {TRAINED_COST: RULE_COST, TRAINED_COVERAGE: RULE_COVERAGE}


@dataclass(frozen=True)
class DifferingSetting:
    """A differing setting holds each side's values of one key, in the pairs of arms that disagree on it.

    A value is None where that side has no such setting, as a GCN has no `backbone.heads`.
    """

    key: str
    values: list[Any] = field(default_factory=list)
    other_values: list[Any] = field(default_factory=list)

    def describe(self) -> str:
        """Return a phrase such as "monitor: calibrated against objective"."""
        return f"{self.key}: {_describe_values(self.values)} against {_describe_values(self.other_values)}"


def all_settings(arm: Arm) -> dict[str, Any]:
    """Return all that was set for an arm: its keys, those that a search chose, and how its data was read and split."""
    settings = {key: value for key, value in (arm.keys | arm.tuned).items() if key not in NAME_KEYS}
    settings["set_aside"] = arm.sweep.plan.set_aside
    source = arm.sweep.plan.sources.get(arm.summary["data"], {})
    for name, value in source.items():
        # For a table option that was not given, the command line stores one of these, and Python stores nothing.
        is_default = value is None or value is False or value == []
        if name != "data" and not is_default:
            settings[Option(name).as_flag()] = _table_option_text(value)
    return settings


def _table_option_text(value: Any) -> str:
    """Return an option as text, in which Python's `drop="a"` and the command line's `["a"]` are the same."""
    values = value if isinstance(value, list) else [value]
    return ",".join(map(_describe_value, values))


def differing_settings(pairs: Iterable[tuple[Arm, Arm]]) -> list[DifferingSetting]:
    """Return every setting in which the two arms of any pair differ."""
    differing: dict[str, DifferingSetting] = {}
    for arm, other in pairs:
        settings = all_settings(arm)
        other_settings = all_settings(other)
        for key in settings | other_settings:
            if settings.get(key) != other_settings.get(key):
                setting = differing.setdefault(key, DifferingSetting(key))
                setting.values.append(settings.get(key))
                setting.other_values.append(other_settings.get(key))
    return list(differing.values())


def unnamed_settings(results: GroupedResults) -> list[str]:
    """Return the keys that differ between arms of one problem, and that the arms' names and columns do not show."""
    pairs = [(problem[0], arm) for problem in split_by(results.arms, results.problem_keys) for arm in problem[1:]]
    keys = [setting.key for setting in differing_settings(pairs)]
    return [key for key in keys if key not in results.keys and not _is_shown_as_aim(key, results.arms)]


def _is_shown_as_aim(key: str, arms: Sequence[Arm]) -> bool:
    """Return whether `key` is the d or c of training and always equals the rule's, which has a column."""
    if key not in RULE_KEY_OF_TRAINED_AIM:
        return False
    rule_key = RULE_KEY_OF_TRAINED_AIM[key]
    return all(arm.keys[key] == arm.keys.get(rule_key) for arm in arms if key in arm.keys)


def _describe_values(values: Sequence[Any]) -> str:
    if len(set(map(repr, values))) > 2 and all(isinstance(value, int | float) for value in values):
        return f"{_describe_value(min(values))} to {_describe_value(max(values))}"
    return " or ".join(dict.fromkeys(map(_describe_value, values)))


def _describe_value(value: Any) -> str:
    """Return a value as it is written in a space. It is not rounded, so values that differ never look alike."""
    if value is None:
        return "not set"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():  # pandas turns integers into floats in a column with gaps.
        return str(int(value))
    return str(value)
