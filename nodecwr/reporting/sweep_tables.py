"""These are the tables of a sweep's report that have a row for each arm, and the columns that other tables share."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from nodecwr.flat_keys import PUBLISHED_SPLIT
from nodecwr.metrics import METRICS
from nodecwr.phrases import join_with_and
from nodecwr.reporting.arms import Arm, group_by, varies
from nodecwr.reporting.differing_settings import all_settings
from nodecwr.reporting.grouping import GroupedResults
from nodecwr.reporting.published import published_metrics
from nodecwr.reporting.tables import MAX_UNFOLDED_ROWS, ReportTable, Row
from nodecwr.reporting.wording import (
    ANSWER_ALL,
    ANSWER_ALL_MEANS,
    METRIC_NAMES,
    REJECT_ALL,
    describe_keys,
    format_mean,
    format_metric,
    key_name,
    metric_heading,
    value_name,
)

# Other keys are symbols, or are headed as users type them.
CAPITALISED_KEYS = ("data", "noise", "split", "labels_per_class", "unseen_classes", PUBLISHED_SPLIT)


def results_table(results: GroupedResults, unnamed_keys: Sequence[str]) -> ReportTable:
    """Return the table of every arm's test metrics. Its CSV also has a column for each of `unnamed_keys`."""
    rows = []
    for arm in results.arms:
        shown, exact = arm_columns(results, [arm])
        shown |= shown_metrics(results, arm)
        exact |= exact_metrics(results, arm, [*METRICS, *results.extra_metrics])
        settings = all_settings(arm)
        exact |= {key: settings.get(key) for key in unnamed_keys}
        rows.append(Row(shown, exact, tone="bad" if loses_to_trivial_policy(results, arm) else ""))
    note = "Mean ± standard deviation over seeds, on test nodes."
    if results.any_rejects:
        note += " Accuracy counts answered nodes only; (n=…) marks a mean over the seeds that answered any."
    if any(arm.cost for arm in results.arms):
        note += f" Tinted rows have a higher risk than answering all nodes or rejecting them all. {ANSWER_ALL_MEANS}"
    if "rule.miss_cost" in results.aim_keys:
        note += " In the risk of the costs rule, a missed positive costs rule.miss_cost."
    if unnamed_keys:
        note += f" The rows also differ in {join_with_and(unnamed_keys)}; the exported CSV has their values."
    return ReportTable("results", "All results", note, rows, folded=len(rows) > MAX_UNFOLDED_ROWS)


def areas_table(results: GroupedResults) -> ReportTable:
    """Return the table of each method's areas under its risk-coverage curves."""
    rows = []
    for arm in results.best_rankers():
        shown, exact = arm_columns(results, [arm])
        shown |= {
            "Seeds": str(len(arm.finished_runs)),
            "AURC": arm.format("aurc"),
            "AUGRC": arm.format("augrc"),
            "Error at full coverage (%)": format_metric("accuracy", arm.mean("error")),
        }
        exact |= exact_metrics(results, arm, ["aurc", "augrc", "error"])
        rows.append(Row(shown, exact))
    note = (
        "Lower is better. AURC is the area under the curve; AUGRC counts wrong answers as a share of all nodes. "
        "Each method is shown at the d or c with the lowest validation AURC."
    )
    return ReportTable("areas", "Areas under the curves", note, rows)


def published_table(results: GroupedResults) -> ReportTable:
    """Return the table of our metrics beside the papers', for the arms that were run as the papers ran theirs."""
    rows = []
    for arm in results.arms:
        published = published_metrics(arm)
        if not published:
            continue
        shown, exact = arm_columns(results, [arm])
        shown["Seeds"] = str(len(arm.finished_runs))
        metrics = ["accuracy", "coverage", "risk"] if arm.rejects else ["accuracy"]
        for metric in metrics:
            if metric != "risk" or arm.cost:
                shown[METRIC_NAMES[metric]] = arm.format(metric)
                exact |= exact_metrics(results, arm, [metric])
            if metric in published:
                paper = published[metric]
                shown[f"Paper's {metric}"] = format_mean(metric, paper.mean, paper.deviation)
                exact[f"paper_{metric}"] = paper.mean
                exact[f"paper_{metric}_std"] = paper.deviation
        shown |= _shown_trivial_risks(results, arm)
        source = next(iter(published.values())).source
        shown["Source"] = source
        exact["source"] = source
        rows.append(Row(shown, exact))
    note = "Only cells whose every setting is the paper's are listed, so an overridden key removes a row."
    return ReportTable(
        "published", "Ours beside the published figures", note, rows, folded=len(rows) > MAX_UNFOLDED_ROWS
    )


def failures_table(results: GroupedResults) -> ReportTable:
    """Return the table of the fits that diverged or are missing, with a row for each cell and cause."""
    failed_seeds = defaultdict(list)
    cell_keys = [key for key in results.keys if key != "rule"]
    for cell_arms in group_by(results.arms, lambda arm: arm.summary["cell"]):
        arm = cell_arms[0]  # All rules of a cell share its fits.
        for run in arm.runs:
            if run["status"] == "diverged":
                failed_seeds[describe_keys(arm.keys, cell_keys), "diverged"].append(run["seed"])
    for sweep in results.sweeps:
        for fit in sweep.missing:
            failed_seeds[fit.label, f"missing: {fit.reason}"].append(fit.seed)
    rows = [
        Row({"Cell": cell, "Seeds": ", ".join(map(str, seeds)), "Outcome": outcome})
        for (cell, outcome), seeds in failed_seeds.items()
    ]
    note = "No mean includes these. The same sweep command trains the missing fits."
    return ReportTable("failures", "Diverged and missing fits", note, rows)


def loses_to_trivial_policy(results: GroupedResults, arm: Arm) -> bool:
    """Return whether answering all or rejecting all has a lower risk than the arm, in the digits that tables show."""
    if not (arm.cost and arm.is_selective):
        return False
    trivial_risk = min(results.answer_all_risk(arm), arm.cost)
    return round(arm.mean("risk"), 3) > round(trivial_risk, 3)


def arm_columns(results: GroupedResults, arms: Sequence[Arm]) -> tuple[dict[str, str], dict[str, Any]]:
    """Return the shown and the exact columns that say which arm a row is about. Several arms give each key's range."""
    arms_keys = [arm.keys for arm in arms]
    shown = problem_columns(results, arms_keys)
    shown["Method"] = results.method_name(arms[0])
    for key in results.point_keys:
        shown[_heading(key)] = value_range(key, arms_keys)
    exact = {}
    for key in results.keys:
        exact[key] = value_range(key, arms_keys) if varies(arms, [key]) else arms[0].keys.get(key)
    return shown, exact


def problem_columns(results: GroupedResults, arms_keys: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """Return the shown columns that say which problem a row is about. A report's only graph gets no column."""
    keys = [key for key in results.problem_keys if key != "data" or len(results.graphs) > 1]
    return {_heading(key): value_range(key, arms_keys) for key in keys}


def value_range(key: str, arms_keys: Sequence[Mapping[str, Any]]) -> str:
    """Return a key's one value, or "lowest to highest" if it takes several, or an empty string if it takes none."""
    values = {keys[key] for keys in arms_keys if keys.get(key) is not None}
    if len(values) > 1:
        return f"{value_name(key, min(values))} to {value_name(key, max(values))}"
    return value_name(key, values.pop()) if values else ""


def shown_metrics(results: GroupedResults, arm: Arm) -> dict[str, str]:
    """Return the shown columns of an arm's seeds and main test metrics, with the risks of both trivial policies."""
    shown = {"Seeds": str(len(arm.finished_runs)), METRIC_NAMES["accuracy"]: arm.format("accuracy")}
    if results.any_rejects:
        shown[METRIC_NAMES["coverage"]] = arm.format("coverage")
    shown[METRIC_NAMES["risk"]] = arm.format("risk") if arm.cost else ""
    shown |= _shown_trivial_risks(results, arm)
    return shown | {metric_heading(metric): arm.format(metric) for metric in results.extra_metrics}


def exact_metrics(results: GroupedResults, arm: Arm, metrics: Sequence[str]) -> dict[str, float]:
    """Return the exact columns of an arm's test metrics. Risk comes with the risks of both trivial policies."""
    exact = {}
    for metric in metrics:
        exact[f"{metric}_mean"] = arm.mean(metric)
        exact[f"{metric}_std"] = arm.deviation(metric)
        exact[f"{metric}_n"] = arm.num_defined(metric)
    if arm.cost and "risk" in metrics:
        exact["error_mean"] = arm.mean("error")
        exact["risk_answer_all"] = results.answer_all_risk(arm)
        exact["risk_reject_all"] = arm.cost
    return exact


def _shown_trivial_risks(results: GroupedResults, arm: Arm) -> dict[str, str]:
    if not arm.cost:
        return {ANSWER_ALL: "", REJECT_ALL: ""}  # Empty cells keep the order of the columns for later rows.
    return {
        ANSWER_ALL: format_metric("risk", results.answer_all_risk(arm)),
        REJECT_ALL: format_metric("risk", arm.cost),
    }


def _heading(key: str) -> str:
    return key_name(key).capitalize() if key in CAPITALISED_KEYS else key_name(key)
