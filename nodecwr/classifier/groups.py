"""With `by`, this module says how each group of nodes fares, and for which groups a promise holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, isnan
from typing import Literal

from nodecwr.findings import Finding
from nodecwr.metrics import Interval
from nodecwr.phrases import listing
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

    def success(self, metric: GroupMetric) -> Interval:
        """Return a metric as a share of which more is better."""
        if metric == "error":
            return Interval(1 - self.error.estimate, 1 - self.error.high, 1 - self.error.low)
        return getattr(self, metric)


def group_title(name: str) -> str:
    """Return a group's name, or a word for the group of blank cells."""
    return name or "(blank)"


def worst_first(groups: Sequence[GroupOutcomes], metric: GroupMetric) -> list[GroupOutcomes]:
    """Order groups by the best that their intervals allow, so that no group is the worst for a few unlucky nodes.

    Many small groups' intervals reach the very best, and those are ordered by their estimates.
    """

    def best_case_and_estimate(group: GroupOutcomes) -> tuple[float, float]:
        success = group.success(metric)
        return (inf, inf) if isnan(success.estimate) else (success.high, success.estimate)

    return sorted(groups, key=best_case_and_estimate)


def group_status(threshold: Threshold, group: int) -> GroupStatus:
    """Return what came of the promise for one group. Prediction sets need no test, and so count as certified."""
    of_group = threshold.of_group(group)
    if of_group is None:
        return "too few labels"
    passed = [certificate.certified for certificate in of_group.certificates]
    if all(passed):
        return "certified"
    return "partly certified" if any(passed) else "cannot certify"


def new_groups_finding(column: str, new_names: Sequence[str], num_nodes: int) -> Finding:
    """Return the warning that some groups have no threshold, since the fit did not have them."""
    template = (
        'These groups of "{column}" are new, so nothing is promised for them, and their {count:,} nodes are left to '
        "people: {names}."
    )
    names = listing([group_title(name) for name in new_names], MOST_NAMED)
    return Finding("new_groups", template, column=column, count=num_nodes, names=names)
