"""This module averages each method over a graph's published splits, where a sweep ran each of them apart."""

from collections.abc import Sequence

import pandas as pd

from nodecwr.flat_keys import PUBLISHED_SPLIT
from nodecwr.reporting.arms import Arm, split_by
from nodecwr.reporting.grouping import GroupedResults
from nodecwr.reporting.sweep_tables import arm_columns
from nodecwr.reporting.tables import MAX_UNFOLDED_ROWS, ReportTable, Row
from nodecwr.reporting.wording import metric_heading


def means_over_splits(results: GroupedResults) -> list[Arm]:
    """Return an arm for each method and setting, in which each split's mean over seeds takes the place of a seed."""
    if PUBLISHED_SPLIT not in results.problem_keys:
        return []
    # A frontier's points differ from split to split, so they have no mean.
    arms = [arm for arm in results.arms if PUBLISHED_SPLIT in arm.keys and arm.finished_runs and not arm.on_frontier]
    other_keys = [key for key in results.keys if key != PUBLISHED_SPLIT]
    return [_mean_arm(same_method, results.main_metrics) for same_method in split_by(arms, other_keys)]


def _mean_arm(arms: Sequence[Arm], metrics: Sequence[str]) -> Arm:
    summary = {}
    for metric in metrics:
        split_means = pd.Series([arm.mean(metric) for arm in arms])
        summary[f"test_{metric}_mean"] = split_means.mean()
        summary[f"test_{metric}_std"] = split_means.std()
        summary[f"test_{metric}_n"] = split_means.count()
    keys = {key: value for key, value in arms[0].keys.items() if key != PUBLISHED_SPLIT}
    return Arm(arms[0].sweep, keys, tuned={}, summary=summary, runs=[arm.finished_runs[0] for arm in arms])


def split_means_table(results: GroupedResults) -> ReportTable:
    """Return the table of each method's mean and deviation over the published splits."""
    rows = []
    for arm in means_over_splits(results):
        shown, exact = arm_columns(results, [arm])
        del exact[PUBLISHED_SPLIT]
        shown["Splits"] = str(len(arm.runs))
        shown |= {metric_heading(metric): arm.format(metric) for metric in results.main_metrics}
        exact |= {column.removeprefix("test_"): value for column, value in arm.summary.items()}
        rows.append(Row(shown, exact))
    note = (
        "Mean ± standard deviation over the splits, of each split's mean over seeds on its test nodes. "
        "A tuned method has the setting that each split's own validation nodes chose."
    )
    return ReportTable("split_means", "Over the published splits", note, rows, folded=len(rows) > MAX_UNFOLDED_ROWS)
