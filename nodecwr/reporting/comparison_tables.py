"""This module makes the section on paired comparisons: a scoreboard, a table for each factor, and every point."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from nodecwr.flat_keys import PUBLISHED_SPLIT, RULE_COST
from nodecwr.reporting.arms import SECONDARY_AIM_KEYS, group_by, varies
from nodecwr.reporting.comparisons import Comparison, Comparisons, Verdict
from nodecwr.reporting.contests import contest_title, differing_keys
from nodecwr.reporting.grouping import GroupedResults
from nodecwr.reporting.method_pairs import AGAINST_PLAIN
from nodecwr.reporting.page import Block, Paragraph
from nodecwr.reporting.sweep_tables import arm_columns, value_range
from nodecwr.reporting.tables import MAX_UNFOLDED_ROWS, ReportTable, Row, Tone
from nodecwr.reporting.wording import (
    ANSWER_ALL,
    PERCENT_METRICS,
    REJECT_ALL,
    describe_keys,
    format_interval,
    format_metric,
    key_name,
)

HOW_TO_READ = Paragraph(
    "How to read these.",
    "Both methods see the same seeds, splits and test nodes. Risk, and any further metric, is compared at equal aims, "
    "such as d. For accuracy, the other "
    "method's threshold is moved until it answers exactly as many nodes. A verdict needs the 95% interval over "
    "seeds and test nodes to exclude zero. Intervals are not widened for the number of comparisons, so up to "
    "one in twenty between equal methods will look clear. Any of the settings that differ may be the cause.",
)
FACTOR_TITLES = {
    "method": "Method against method",
    AGAINST_PLAIN: "Against a threshold on a plain model",
    "objective": "Cost against coverage models",
    "smoothing": "The effect of label smoothing",
    "loss": "Loss against loss",
    "rule": "Rule against rule",
    "variant": "Tuned against untuned",
}
TONES: dict[Verdict, Tone] = {Verdict.BETTER: "good", Verdict.WORSE: "bad"}
SETTINGS_HEADING = "Settings that differ"
NO_SETTINGS = "none"


def comparison_blocks(results: GroupedResults, comparisons: Comparisons) -> list[Block]:
    """Return the blocks of the section on paired comparisons, or none if nothing was compared."""
    if not comparisons.pointwise:
        return []
    blocks: list[Block] = [HOW_TO_READ, _scoreboard(comparisons.pooled)]
    for same_factor in group_by(comparisons.pooled, lambda comparison: comparison.factor):
        factor = same_factor[0].factor
        title = FACTOR_TITLES.get(factor, f"The effect of {key_name(factor)}")
        note = "A range of values means the average difference over them."
        rows = [_comparison_row(results, comparison) for comparison in same_factor]
        blocks.append(_table(f"verdicts_{factor}", title, note, rows, folded=len(rows) > MAX_UNFOLDED_ROWS))
    if len(comparisons.pointwise) > len(comparisons.pooled):
        note = "The comparisons above before averaging."
        rows = [_comparison_row(results, comparison) for comparison in comparisons.pointwise]
        blocks.append(_table("comparisons", "Every comparison, point by point", note, rows, folded=True))
    return blocks


def _table(name: str, title: str, note: str, rows: list[Row], folded: bool) -> ReportTable:
    leading = ("Method", "Against", "Verdict")
    return ReportTable(name, title, note, rows, folded=folded, leading=leading, below=SETTINGS_HEADING)


def _scoreboard(comparisons: Sequence[Comparison]) -> ReportTable:
    rows = []
    for contest in group_by(comparisons, lambda comparison: (contest_title(comparison), comparison.measure)):
        counts = Counter(comparison.verdict for comparison in contest)
        shown = {"Comparison": contest_title(contest[0]), "Measure": str(contest[0].measure)}
        for verdict in (Verdict.BETTER, Verdict.UNCLEAR, Verdict.WORSE):
            shown[verdict.capitalize()] = str(counts[verdict])
        # An empty column is left off the page, and these are seldom needed.
        for verdict in (Verdict.HIGHER, Verdict.LOWER, Verdict.TOO_FEW_SEEDS):
            shown[verdict.capitalize()] = str(counts[verdict] or "")
        shown[SETTINGS_HEADING] = ", ".join(differing_keys(contest)) or NO_SETTINGS
        rows.append(Row(shown))
    return ReportTable("scoreboard", "Scoreboard", "How many rows of the tables below reach each verdict.", rows)


def _comparison_row(results: GroupedResults, comparison: Comparison) -> Row:
    metric = comparison.metric
    narrow = comparison.over_seeds
    wide = comparison.over_seeds_and_nodes
    arm = comparison.arms[0]
    other = comparison.others[0]
    distinguishing_keys = [key for key in results.method_keys if arm.keys.get(key) != other.keys.get(key)]

    shown, exact = arm_columns(results, comparison.arms)
    shown |= {
        "Against": describe_keys(other.keys, distinguishing_keys),
        "Measure": f"{comparison.measure} (%)" if metric in PERCENT_METRICS else str(comparison.measure),
        "Verdict": comparison.verdict.value,
        "Difference": format_metric(metric, narrow.estimate, signed=True),
        "95% over seeds and nodes": format_interval(metric, wide.low, wide.high, signed=True),
        "95% over seeds": format_interval(metric, narrow.low, narrow.high, signed=True),
        "Seeds": str(comparison.num_seeds),
        ANSWER_ALL: "",
        REJECT_ALL: "",
    }
    exact |= {
        "against": results.method_name(other),
        "against_at": _other_sides_aims(results, comparison),
        "measure": str(comparison.measure),
        "verdict": comparison.verdict.value,
        "difference": narrow.estimate,
        "low": wide.low,
        "high": wide.high,
        "seeds_only_low": narrow.low,
        "seeds_only_high": narrow.high,
        "value": comparison.value,
        "against_value": comparison.other_value,
        "seeds": comparison.num_seeds,
        "points": len(comparison.arms),
    }
    if varies(comparison.arms, [PUBLISHED_SPLIT]):
        shown["Seeds"] += " splits"
    if metric == "risk":
        exact |= _trivial_risks(results, comparison)
        shown[ANSWER_ALL] = format_metric("risk", exact["risk_answer_all"])
        shown[REJECT_ALL] = format_metric("risk", exact["risk_reject_all"])
    settings = "; ".join(setting.describe() for setting in comparison.differing_settings) or NO_SETTINGS
    shown[SETTINGS_HEADING] = settings
    exact["settings_that_differ"] = settings
    return Row(shown, exact, tone=TONES.get(comparison.verdict, ""))


def _other_sides_aims(results: GroupedResults, comparison: Comparison) -> str:
    """Return a phrase such as "c = 0.3 to 0.9", for the points at which the other method was taken."""
    others_keys = [other.keys for other in comparison.others]
    ranges = {key: value_range(key, others_keys) for key in results.aim_keys if key not in SECONDARY_AIM_KEYS}
    return describe_keys(ranges, [key for key in ranges if ranges[key]])


def _trivial_risks(results: GroupedResults, comparison: Comparison) -> dict[str, Any]:
    arms = comparison.arms
    return {
        "error_mean": sum(arm.mean("error") for arm in arms) / len(arms),
        "risk_answer_all": sum(results.answer_all_risk(arm) for arm in arms) / len(arms),
        "risk_reject_all": sum(arm.keys[RULE_COST] for arm in arms) / len(arms),
    }
