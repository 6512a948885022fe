"""With `by`, this module says how each group of nodes fares, and for which groups a promise holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan
from typing import Literal

from nodecwr.data.encoding import listing
from nodecwr.findings import Finding
from nodecwr.metrics import Interval
from nodecwr.rules import CertifiedRule, RiskRule, Rule
from nodecwr.rules.rule import Threshold

MOST_NAMED = 8  # in one sentence; the report and metrics.json have them all

GroupMetric = Literal["coverage", "error", "recall"]
GroupStatus = Literal["certified", "partly certified", "cannot certify", "too few labels"]


@dataclass(frozen=True)
class GroupOutcomes:
    """These are the metrics of one group's test nodes. `error` is that of its answers."""

    name: str
    nodes: int
    coverage: Interval
    error: Interval
    recall: Interval

    @property
    def title(self) -> str:
        """Its name as it is shown."""
        return group_title(self.name)


def group_title(name: str) -> str:
    """Return a group's name, or a word for the group of blank cells."""
    return name or "(blank)"


def worst_first(groups: Sequence[GroupOutcomes], metric: GroupMetric) -> list[GroupOutcomes]:
    """Order groups by the best that their intervals allow, so that no group is the worst for a few unlucky nodes."""

    def best_case(group: GroupOutcomes) -> float:
        interval = getattr(group, metric)
        if isnan(interval.estimate):
            return 2
        return 1 - interval.low if metric == "error" else interval.high

    return sorted(groups, key=best_case)


def group_status(threshold: Threshold, group: int) -> GroupStatus:
    """Return what came of the promise for one group. Prediction sets need no test, and so count as certified."""
    of_group = threshold.of_group(group)
    if of_group is None:
        return "too few labels"
    passed = [certificate.certified for certificate in of_group.certificates]
    if all(passed):
        return "certified"
    return "partly certified" if any(passed) else "cannot certify"


def describe_group_promise(rule: Rule, threshold: Threshold, names: Sequence[str]) -> str:
    """Return the promise, and the groups that it holds for."""
    certified = _names_by_status(threshold, names).get("certified")
    if certified is None:
        return f'No group of "{rule.by}" gets all that was asked for.'
    if isinstance(rule, RiskRule | CertifiedRule):
        return (
            f"With {100 * (1 - rule.delta):.4g}% confidence, {_claim(rule)} in every one of these groups of "
            f'"{rule.by}" at once: {certified}.'
        )
    return f'It holds within each of these groups of "{rule.by}": {certified}.'


def describe_other_groups(rule: Rule, threshold: Threshold, names: Sequence[str]) -> list[str]:
    """Return sentences on the groups for which the promise does not hold, and why."""
    named = _names_by_status(threshold, names)
    sentences = []
    if "partly certified" in named:
        sentences.append(f"Only one of the recall and the precision is certified in: {named['partly certified']}.")
    if "cannot certify" in named:
        sentences.append(f"Cannot certify these groups, so they are left to people: {named['cannot certify']}.")
    if "too few labels" in named:
        counted = "positives" if isinstance(rule, CertifiedRule) and not rule.precision else "labels"
        sentences.append(
            f"These groups have too few labels, and are left to people: {named['too few labels']}. "
            f"A group needs at least {threshold.group_labels_needed:,} {counted} among the calibration nodes."
        )
    return sentences


def new_groups_finding(column: str, new_names: Sequence[str], num_nodes: int) -> Finding:
    """Return the warning that some groups have no threshold, since the fit did not have them."""
    template = (
        'These groups of "{column}" are new, so nothing is promised for them, and their {count:,} nodes are left to '
        "people: {names}."
    )
    names = listing([group_title(name) for name in new_names], MOST_NAMED)
    return Finding("new_groups", template, column=column, count=num_nodes, names=names)


def _names_by_status(threshold: Threshold, names: Sequence[str]) -> dict[GroupStatus, str]:
    titles: dict[GroupStatus, list[str]] = {}
    for group, name in enumerate(names):
        titles.setdefault(group_status(threshold, group), []).append(group_title(name))
    return {status: listing(group_titles, MOST_NAMED) for status, group_titles in titles.items()}


def _claim(rule: RiskRule | CertifiedRule) -> str:
    if isinstance(rule, RiskRule):
        return f"at most {100 * rule.risk:.4g}% of the answers are wrong"
    claims = []
    if rule.recall:
        claims.append(f"at least {100 * rule.recall:.4g}% of the positives are not cleared")
    if rule.precision:
        claims.append(f"at least {100 * rule.precision:.4g}% of the flags are right")
    return " and ".join(claims)
