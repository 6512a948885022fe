"""The tables of a sweep's report."""

from collections.abc import Mapping, Sequence
from typing import Any

from nodecwr.flat_keys import RULE_COST
from nodecwr.metrics import METRICS
from nodecwr.reporting.comparisons import BETTER, PLAIN, WORSE, Comparison, Comparisons
from nodecwr.reporting.grouping import LESSER_AIM_KEYS, Arm, GroupedResults, grouped, split_by
from nodecwr.reporting.published import published
from nodecwr.reporting.tables import Row, Table
from nodecwr.reporting.wording import (
    ANSWER_ALL_MEANS,
    METRIC_NAMES,
    describe_keys,
    format_interval,
    format_mean,
    format_metric,
    key_name,
    value_name,
)

FOLDED_ABOVE = 60
VERDICT_TITLES = {
    "method": "Method against method",
    PLAIN: "Against a threshold on a plain model",
    "objective": "Cost against coverage models",
    "smoothing": "The effect of label smoothing",
    "loss": "Loss against loss",
    "rule": "Rule against rule",
    "variant": "Tuned against untuned",
}


def results_table(results: GroupedResults) -> Table:
    rows = []
    for arm in results.arms:
        shown, exact = identity(results, [arm])
        shown |= {"Seeds": str(len(arm.finished))} | headline_figures(results, arm)
        exact |= exact_figures(results, arm, METRICS)
        rows.append(Row(shown, exact, tone="bad" if loses_to_trivial(results, arm) else ""))
    note = "Mean ± standard deviation over seeds, on test nodes."
    if results.rejects:
        note += " Accuracy counts answered nodes only; (n=…) marks a mean over the seeds that answered any."
    if any(arm.cost for arm in results.arms):
        note += f" Tinted rows have a higher risk than answering all nodes or rejecting them all. {ANSWER_ALL_MEANS}"
    return Table("results", "All results", note, rows, folded=len(rows) > FOLDED_ABOVE)


def headline_figures(results: GroupedResults, arm: Arm) -> dict[str, str]:
    metrics = ["accuracy", "coverage"] if results.rejects else ["accuracy"]
    shown = {METRIC_NAMES[metric]: arm.shown(metric) for metric in metrics}
    return shown | {METRIC_NAMES["risk"]: arm.shown("risk") if arm.cost else ""} | trivial_risks(results, arm)


def trivial_risks(results: GroupedResults, arm: Arm) -> dict[str, str]:
    return {
        "Answer all": format_metric("risk", results.answer_all(arm)) if arm.cost else "",
        "Reject all": format_metric("risk", arm.cost) if arm.cost else "",
    }


def loses_to_trivial(results: GroupedResults, arm: Arm) -> bool:
    """By enough to show in the table."""
    return bool(arm.cost and round(arm.mean("risk"), 3) > round(min(results.answer_all(arm), arm.cost), 3))


def areas_table(results: GroupedResults) -> Table:
    rows = []
    for arm in results.best_rankers():
        shown, exact = identity(results, [arm])
        shown |= {"Seeds": str(len(arm.finished)), "AURC": arm.shown("aurc"), "AUGRC": arm.shown("augrc")}
        shown |= {"Error at full coverage (%)": format_metric("accuracy", arm.mean("error"))}
        rows.append(Row(shown, exact | exact_figures(results, arm, ["aurc", "augrc", "error"])))
    note = (
        "Lower is better. AURC is the area under the curve; AUGRC counts wrong answers as a share of all nodes. "
        "Each method is shown at the d or c with the lowest validation AURC."
    )
    return Table("areas", "Areas under the curves", note, rows)


def exact_figures(results: GroupedResults, arm: Arm, metrics: Sequence[str]) -> dict[str, float]:
    figures = {
        f"{metric}_{part}": arm.summary[f"test_{metric}_{part}"] for metric in metrics for part in ("mean", "std", "n")
    }
    if arm.cost and "risk" in metrics:
        figures |= {
            "error_mean": arm.mean("error"),
            "risk_answer_all": results.answer_all(arm),
            "risk_reject_all": arm.cost,
        }
    return figures


def published_table(results: GroupedResults) -> Table:
    rows = []
    for arm in results.arms:
        if not (figures := published(arm)):
            continue
        shown, exact = identity(results, [arm])
        shown["Seeds"] = str(len(arm.finished))
        for metric in ["accuracy", "coverage", "risk"] if arm.rejects else ["accuracy"]:
            if metric != "risk" or arm.cost:
                shown[METRIC_NAMES[metric]] = arm.shown(metric)
                exact |= exact_figures(results, arm, [metric])
            if paper := figures.get(metric):
                shown[f"Paper's {metric}"] = format_mean(metric, paper.mean, paper.deviation)
                exact |= {f"paper_{metric}": paper.mean, f"paper_{metric}_std": paper.deviation}
        source = next(iter(figures.values())).source
        rows.append(Row(shown | trivial_risks(results, arm) | {"Source": source}, exact | {"source": source}))
    note = "Only cells whose every setting is the paper's are listed, so an overridden key removes a row."
    return Table("published", "Ours beside the published figures", note, rows, folded=len(rows) > FOLDED_ABOVE)


def verdict_tables(results: GroupedResults, comparisons: Comparisons) -> list[Table]:
    tables = []
    for verdicts in grouped(comparisons.verdicts, lambda verdict: verdict.factor):
        factor = verdicts[0].factor
        title = VERDICT_TITLES.get(factor, f"The effect of {key_name(factor)}")
        note = "A range of values means the average difference over them."
        rows = [_comparison_row(results, verdict) for verdict in verdicts]
        tables.append(
            Table(
                f"verdicts_{factor}",
                title,
                note,
                rows,
                folded=len(rows) > FOLDED_ABOVE,
                leading=("Method", "Against", "Verdict"),
            )
        )
    if len(comparisons.points) > len(comparisons.verdicts):
        rows = [_comparison_row(results, point) for point in comparisons.points]
        note = "The comparisons above before averaging."
        tables.append(
            Table(
                "comparisons",
                "Every comparison, point by point",
                note,
                rows,
                folded=True,
                leading=("Method", "Against", "Verdict"),
            )
        )
    return tables


def failures_table(results: GroupedResults) -> Table:
    failures = [
        (describe_keys(arm.keys, [key for key in results.keys if key != "rule"]), run["seed"], "diverged")
        for arm in (arms[0] for arms in grouped(results.arms, lambda arm: arm.summary["cell"]))
        for run in arm.runs
        if run["status"] == "diverged"
    ]
    failures += [(fit.label, fit.seed, f"missing: {fit.reason}") for sweep in results.sweeps for fit in sweep.missing]
    rows = [
        Row({"Cell": same[0][0], "Seeds": ", ".join(str(seed) for _, seed, _ in same), "Outcome": same[0][2]})
        for same in grouped(failures, lambda failure: failure[::2])
    ]
    note = "No mean includes these. The same sweep command trains the missing fits."
    return Table("failures", "Diverged and missing fits", note, rows)


def identity(results: GroupedResults, arms: Sequence[Arm]) -> tuple[dict[str, str], dict[str, Any]]:
    """The columns that say which arm a row is about. For several arms, each key's range."""
    each = [arm.keys for arm in arms]
    shown = problem_columns(results, each) | {"Method": results.method(arms[0])}
    shown |= {_heading(key): _span(key, each) for key in results.point_keys}
    exact = {key: each[0].get(key) if len(split_by(arms, [key])) == 1 else _span(key, each) for key in results.keys}
    return shown, exact


def problem_columns(results: GroupedResults, each: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    return {_heading(key): _span(key, each) for key in results.problem_keys if key != "data" or results.graphs[1:]}


def _comparison_row(results: GroupedResults, comparison: Comparison) -> Row:
    metric, seeds, both = comparison.metric, comparison.over_seeds, comparison.over_seeds_and_nodes
    shown, exact = identity(results, comparison.arms)
    arm, other = comparison.arms[0], comparison.others[0]
    differing = [key for key in results.method_keys if arm.keys.get(key) != other.keys.get(key)]
    rivals = [rival.keys for rival in comparison.others]
    aims = {key: _span(key, rivals) for key in results.aim_keys if key not in LESSER_AIM_KEYS}
    shown |= {
        "Against": describe_keys(other.keys, differing),
        "Measure": comparison.measure + (" (%)" if metric == "accuracy" else ""),
        "Verdict": comparison.verdict,
        "Difference": format_metric(metric, seeds.estimate, signed=True),
        "95% over seeds and nodes": format_interval(metric, both.low, both.high, signed=True),
        "95% over seeds": format_interval(metric, seeds.low, seeds.high, signed=True),
        "Seeds": str(comparison.seeds),
    }
    exact |= {
        "against": results.method(other),
        "against_at": describe_keys(aims, [key for key in aims if aims[key]]),
        "measure": comparison.measure,
        "verdict": comparison.verdict,
        "difference": seeds.estimate,
        **dict(zip(("low", "high", "seeds_only_low", "seeds_only_high"), (*both[1:], *seeds[1:]), strict=True)),
        "value": comparison.value,
        "against_value": comparison.other_value,
        "seeds": comparison.seeds,
        "points": len(comparison.arms),
    }
    if metric == "risk":
        count = len(comparison.arms)
        answer_all = sum(map(results.answer_all, comparison.arms)) / count
        reject_all = sum(arm.keys[RULE_COST] for arm in comparison.arms) / count
        shown |= {"Answer all": format_metric("risk", answer_all), "Reject all": format_metric("risk", reject_all)}
        exact |= {"error_mean": sum(arm.mean("error") for arm in comparison.arms) / count}
        exact |= {"risk_answer_all": answer_all, "risk_reject_all": reject_all}
    return Row(shown, exact, tone={BETTER: "good", WORSE: "bad"}.get(comparison.verdict, ""))


def _heading(key: str) -> str:
    return key_name(key).capitalize() if key in ("data", "noise", "split", "labels_per_class") else key_name(key)


def _span(key: str, each: Sequence[Mapping[str, Any]]) -> str:
    values = sorted({keys[key] for keys in each if keys.get(key) is not None})
    return " to ".join(value_name(key, value) for value in values[:1] + values[1:][-1:])
