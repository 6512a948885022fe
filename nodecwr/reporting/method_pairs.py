"""This module decides which methods a report compares with which.

Each cost or coverage model meets the most similar plain model, and any two methods meet that are one key apart.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple, TypeAlias

from nodecwr.experiment.results import RULE_COLUMNS
from nodecwr.reporting.arms import AIM_KEYS, Arm, conflicting_keys, group_by, split_by
from nodecwr.reporting.grouping import GroupedResults
from nodecwr.rules import RULES

# This stands in the place of a key, as the factor of comparisons with a threshold on a plain model.
AGAINST_PLAIN = "plain"
# If a key takes more values than this, each meets only the first, since the pairs grow as the square. By judgement.
MAX_VALUES_ALL_PAIRED = 5
# Of equally similar plain models, the one whose rule comes first here is the baseline.
BASELINE_RULES = ["chow", "coverage", "risk", "native", *RULES]

# A method is its arms on one graph. They agree on the method keys, so the first speaks for all.
Method: TypeAlias = list[Arm]


class MethodPair(NamedTuple):
    """A pair sets `method` against `other`. Its `factor` is the key that the comparison is about."""

    factor: str
    method: Method
    other: Method


def method_pairs(results: GroupedResults, methods: Sequence[Method]) -> list[MethodPair]:
    """Return the pairs to compare among the methods of one graph."""
    pairs = _pairs_against_plain(methods)
    already_paired = {frozenset([pair.method[0], pair.other[0]]) for pair in pairs}
    for factor in results.method_keys:
        for two_methods in _one_key_apart(results, methods, factor):
            other, method = sorted(two_methods, key=_baseline_first)
            if frozenset([method[0], other[0]]) not in already_paired:
                pairs.append(MethodPair(factor, method, other))
    return pairs


def _baseline_first(method: Method) -> tuple[bool, bool]:
    return method[0].rejects, method[0].keys["objective"] == "cost"


def _pairs_against_plain(methods: Sequence[Method]) -> list[MethodPair]:
    plain_methods = [method for method in methods if method[0].keys["objective"] == "plain"]
    if not plain_methods:
        return []
    return [
        MethodPair(AGAINST_PLAIN, method, _most_similar(method[0], plain_methods))
        for method in methods
        if method[0].keys["objective"] != "plain"
    ]


def _most_similar(arm: Arm, plain_methods: Sequence[Method]) -> Method:
    """Return the plain method that has the arm's task and backbone, if any does, and differs in the fewest keys."""
    # Only its own rule serves a task other than right answers.
    task_columns = [key for key in RULE_COLUMNS if key not in AIM_KEYS]

    def distance(plain: Method) -> tuple[bool, bool, int, int]:
        if arm.is_selective:
            has_other_task = not plain[0].is_selective
        else:
            has_other_task = arm.values(task_columns) != plain[0].values(task_columns)
        plain_keys = plain[0].keys
        training_keys = [key for key in plain_keys if key not in ("sweep", *RULE_COLUMNS)]
        differing = [key for key in training_keys if arm.keys.get(key) != plain_keys[key]]
        return has_other_task, "backbone" in differing, len(differing), BASELINE_RULES.index(plain_keys["rule"])

    return min(plain_methods, key=distance)


def _one_key_apart(results: GroupedResults, methods: Sequence[Method], factor: str) -> Iterator[tuple[Method, Method]]:
    """Yield the methods that differ in `factor` and in no other method key that both have.

    Methods that a space names are also compared each under its first rule, even if those rules differ.
    """
    first_arms = [method[0] for method in methods]
    factor_values = list(dict.fromkeys(arm.keys.get(factor) for arm in first_arms))
    under_first_rule = {same_name[0] for same_name in split_by(first_arms, ["method"])}

    # Only methods that agree on these keys can qualify, so grouping by them saves trying all pairs.
    free_keys = ["method", "rule"] if factor == "method" else [factor]
    universal_keys = [key for key in results.method_keys if all(key in arm.keys for arm in first_arms)]
    fixed_keys = [key for key in universal_keys if key not in free_keys]

    for candidates in group_by(methods, lambda method: method[0].values(fixed_keys)):
        for method, other in combinations(candidates, 2):
            conflicts = conflicting_keys(method[0], other[0], results.method_keys)
            both_under_first_rule = {method[0], other[0]} <= under_first_rule
            is_one_key_apart = conflicts == [factor] or (conflicts == [factor, "rule"] and both_under_first_rule)
            if not is_one_key_apart:
                continue
            values = (method[0].keys[factor], other[0].keys[factor])
            if factor == "objective" and "plain" in values:  # `_pairs_against_plain` covers these.
                continue
            if len(factor_values) <= MAX_VALUES_ALL_PAIRED or factor_values[0] in values:
                yield method, other
