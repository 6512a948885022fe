"""What the sweeps found, in a few sentences. Validation nodes choose what is named; test nodes give its figures."""

from collections import Counter
from math import isnan
from statistics import fmean

from nodecwr.flat_keys import TRAINED_COST
from nodecwr.reporting.comparisons import BETTER, HIGH_COST, PLAIN, UNCLEAR, UNTESTED, WORSE, Comparison, has_high_cost
from nodecwr.reporting.grouping import Arm, GroupedResults, best_at_middle_aim, grouped, priced, split_by
from nodecwr.reporting.page import Paragraph
from nodecwr.reporting.price_list import choice_finding
from nodecwr.reporting.prices import Choice
from nodecwr.reporting.published import published
from nodecwr.reporting.sweep_tables import loses_to_trivial
from nodecwr.reporting.tables import Row, Table
from nodecwr.reporting.wording import (
    counted,
    describe_keys,
    format_interval,
    format_metric,
    join_with_and,
    key_name,
    value_name,
)

MOST_GRAPHS = 5
MOST_CONTESTS = 6
OUTCOMES = {
    "risk": {BETTER: "lower for the first", WORSE: "higher for the first", UNCLEAR: UNCLEAR},
    "accuracy": {BETTER: "higher for the first", WORSE: "lower for the first", UNCLEAR: UNCLEAR},
}
MEASURES = {
    "0-d-1 risk": "Risk at the same d",
    "accuracy at matched coverage": "Accuracy when both answer as many nodes",
    "accuracy": "Accuracy",
}


def findings(results: GroupedResults, verdicts: list[Comparison], choices: list[list[Choice]]) -> list[Paragraph]:
    arms = [arm for arm in results.arms if not isnan(arm.mean("coverage"))]
    firsts = [split_by(same, results.problem_keys)[0] for same in split_by(arms, ["data"])[:MOST_GRAPHS]]
    chosen = {own[0].problem: choice_finding(own) for own in choices}
    best = [chosen.get(results.problem(first[0])) or _best(results, first) for first in firsts]
    overall = [*_areas(results), *_contests(verdicts)[:MOST_CONTESTS], *_trivial(results, arms)]
    # With several graphs, what holds across them says more than each one's winner.
    return [*(overall + best if best[1:] else best + overall), *_beside_papers(arms)]


def warnings(results: GroupedResults) -> list[Paragraph]:
    counts = {"diverged": results.diverged, "missing": sum(len(sweep.missing) for sweep in results.sweeps)}
    if not any(counts.values()):
        return []
    lead = " and ".join(f"{counted(count, 'fit')} {state}" for state, count in counts.items() if count)
    return [Paragraph(f"{lead}.", "The figures below leave them out; the last section lists them.")]


def _best(results: GroupedResults, arms: list[Arm]) -> Paragraph:
    """The best method for a problem, at its middle d or c."""
    arm = best_at_middle_aim(arms)
    rivals = [other for other in arms if other.values(results.aim_keys) == arm.values(results.aim_keys)]
    chosen = results.method(arm) + (" is best on validation. It" if len(rivals) > 1 else "")
    text = f"{chosen} is right on {arm.mean('accuracy'):.1%} of test nodes."
    if arm.rejects:
        right = "" if isnan(arm.mean("accuracy")) else f" and is right on {arm.mean('accuracy'):.1%} of those"
        text = f"{chosen} answers {arm.mean('coverage'):.1%} of test nodes{right}."
    if arm.cost:
        text += (
            f" Its risk is {arm.shown('risk')}, against {format_metric('risk', results.answer_all(arm))}"
            f" for answering all and {format_metric('risk', arm.cost)} for rejecting all."
        )
    return Paragraph(f"{describe_keys(arm.keys, [*results.problem_keys, *results.point_keys])}:", text)


def _areas(results: GroupedResults) -> list[Paragraph]:
    if "method" not in results.method_keys:
        return []
    return [
        Paragraph(
            f"Error among answers, averaged over every coverage (AURC), on {results.problem(arms[0])}:",
            "; ".join(f"{arm.keys.get('method') or results.method(arm)} {arm.shown('aurc')}" for arm in arms) + ".",
        )
        for arms in split_by(results.best_rankers(), results.problem_keys)[:MOST_GRAPHS]
    ]


def _trivial(results: GroupedResults, arms: list[Arm]) -> list[Paragraph]:
    counts = [
        f"{sum(loses_to_trivial(results, arm) for arm in same)} of {counted(len(same), 'setting')} "
        f"of {_family(same[0])}"
        for same in split_by(priced(arms), ["objective", "rule"])
    ]
    return (
        [Paragraph("Answering all nodes, or rejecting all, costs less than", f"{join_with_and(counts)}.")]
        if counts
        else []
    )


def scoreboard(verdicts: list[Comparison]) -> Table:
    rows = []
    for same in grouped(verdicts, lambda verdict: (_contest(verdict), verdict.measure)):
        count = Counter(verdict.verdict for verdict in same)
        shown = {"Comparison": _contest(same[0]), "Measure": same[0].measure}
        shown |= {verdict.capitalize(): str(count[verdict]) for verdict in (BETTER, UNCLEAR, WORSE)}
        rows.append(Row(shown | {UNTESTED.capitalize(): str(count[UNTESTED] or "")}))
    note = "How many rows of the tables below reach each verdict."
    return Table("scoreboard", "Scoreboard", note, rows)


def _contests(verdicts: list[Comparison]) -> list[Paragraph]:
    """The papers' methods are their native rules, so those speak for a factor wherever they were run."""
    found = []
    for same_factor in grouped((one for one in verdicts if one.verdict != UNTESTED), lambda one: one.factor):
        factor = same_factor[0].factor
        if factor not in ("rule", "method"):
            same_factor = [one for one in same_factor if one.arms[0].keys["rule"] == "native"] or same_factor
        if len({arm.keys.get(factor) for one in same_factor for arm in (one.arms[0], one.others[0])}) > 2:
            found.append(_league(factor, same_factor))
        else:
            found += [Paragraph(f"{_contest(same[0])}.", _tally(same)) for same in grouped(same_factor, _contest)]
    return found


def _contest(verdict: Comparison) -> str:
    """Who meets whom, and under which rules."""
    factor, arm, other = verdict.factor, verdict.arms[0], verdict.others[0]
    if factor == PLAIN:
        return f"{_family(arm)} against a threshold on a plain model"
    if factor == "objective":
        names = (describe_keys(one.keys, [factor, "variant"]).replace(", ", " ") for one in (arm, other))
        return f"{' against '.join(names)}, under {_rules([arm, other])}"
    contest = f"{_side(arm, factor)} against {_side(other, factor)}"
    if factor in ("rule", "variant"):
        contest = contest[0].upper() + contest[1:]
    if factor == "rule":
        return f"{contest}, on {value_name('objective', arm.keys['objective'])} models"
    if factor == "method" or not arm.rejects:
        return contest
    costs = f" at d {'≥' if has_high_cost(arm) else '<'} {HIGH_COST}" if TRAINED_COST in arm.keys else ""
    return f"{contest}, for {_family(arm)}{costs if factor == 'smoothing' else ''}"


def _side(arm: Arm, factor: str) -> str:
    """Never a bare "coverage", which names an objective, a rule and a figure."""
    if factor == "rule":
        return _rules([arm])
    return describe_keys(arm.keys, [factor]) + (f" under {_rules([arm])}" if factor == "method" and arm.rejects else "")


def _tally(verdicts: list[Comparison]) -> str:
    sentences = []
    for same in grouped(verdicts, lambda verdict: verdict.metric):
        first, count = same[0], Counter(verdict.verdict for verdict in same)
        words = OUTCOMES[first.metric]
        if len(same) == 1:
            difference, low, high = first.over_seeds_and_nodes
            size = format_metric(first.metric, difference, signed=True) + (
                " points" if first.metric == "accuracy" else ""
            )
            outcome = (
                f"{words[first.verdict]}, {size} (95% interval {format_interval(first.metric, low, high, signed=True)})"
            )
        else:
            clear = [f"{words[verdict]} in {count[verdict]}" for verdict in (BETTER, WORSE) if count[verdict]]
            outcome = f"{join_with_and(clear) or f'{words[UNCLEAR]} in {len(same)}'} of {len(same)} comparisons"
        sentences.append(f"{MEASURES[first.measure]}: {outcome}.")
    return " ".join(sentences)


def _league(factor: str, verdicts: list[Comparison]) -> Paragraph:
    wins, losses = Counter[str](), Counter[str]()
    for verdict in verdicts:
        one, other = (_side(arms[0], factor) for arms in (verdict.arms, verdict.others))
        for name, won, lost in ((one, BETTER, WORSE), (other, WORSE, BETTER)):
            wins[name] += verdict.verdict == won
            losses[name] += verdict.verdict == lost
    ranked = sorted(wins, key=lambda name: losses[name] - wins[name])
    records = "; ".join(f"{name} is better in {wins[name]} and worse in {losses[name]}" for name in ranked)
    rejecting = [arm for one in verdicts for arm in (one.arms[0], one.others[0]) if arm.rejects]
    under = f" under {_rules(rejecting)}" if rejecting and factor not in ("rule", "method") else ""
    clear = f"{wins.total()} of {len(verdicts)} comparisons{under}"
    text = f"Of those, {records}. Chance alone would make up to 5% look clear." if wins.total() else ""
    return Paragraph(f"The choice of {key_name(factor)} makes a clear difference in {clear}.", text)


def _beside_papers(arms: list[Arm]) -> list[Paragraph]:
    figures = [(arm, paper) for arm in arms if (paper := published(arm))]
    parts = []
    for metric in ("accuracy", "coverage", "risk"):
        gaps = [arm.mean(metric) - paper[metric].mean for arm, paper in figures if metric in paper]
        if gaps := [gap for gap in gaps if not isnan(gap)]:
            parts.append(
                f"{metric} {format_metric(metric, fmean(gaps), signed=True)}{'' if metric == 'risk' else ' points'}"
            )
    lead = f"Ours minus the published figures, on average over {counted(len(figures), 'cell')}:"
    return [Paragraph(lead, f"{', '.join(parts)}.")] if parts else []


def _family(arm: Arm) -> str:
    return f"{value_name('objective', arm.keys['objective'])} under {_rules([arm])}"


def _rules(arms: list[Arm]) -> str:
    names = list(dict.fromkeys(arm.keys["rule"] for arm in arms))
    return f"the {join_with_and(names)} rule{'s' if names[1:] else ''}"
