"""This module sums up the paired comparisons in words.

A *contest* is all comparisons of the same two sides, such as MSE against CE, over every problem.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from nodecwr.flat_keys import TRAINED_COST
from nodecwr.phrases import join_with_and
from nodecwr.reporting.arms import Arm, group_by
from nodecwr.reporting.comparisons import HIGH_COST, Comparison, Measure, Verdict, has_high_cost
from nodecwr.reporting.method_pairs import AGAINST_PLAIN
from nodecwr.reporting.page import Paragraph
from nodecwr.reporting.wording import (
    PERCENT_METRICS,
    describe_keys,
    format_interval,
    format_metric,
    key_name,
    value_name,
)

WINS = (Verdict.BETTER, Verdict.HIGHER)
LOSSES = (Verdict.WORSE, Verdict.LOWER)
MEASURE_PHRASES: dict[str, str] = {
    Measure.RISK: "Risk at the same d",
    Measure.MATCHED_ACCURACY: "Accuracy when both answer as many nodes",
    Measure.ACCURACY: "Accuracy",
}
# A side of a comparison on one of these factors is named with its rule.
FACTORS_THAT_NAME_RULES = ("rule", "method")


def contest_paragraphs(comparisons: Sequence[Comparison]) -> list[Paragraph]:
    """Return a paragraph for each contest or, for a factor with more than two values, one league of them all."""
    judged = [comparison for comparison in comparisons if comparison.verdict is not Verdict.TOO_FEW_SEEDS]
    paragraphs = []
    for same_factor in group_by(judged, lambda comparison: comparison.factor):
        factor = same_factor[0].factor
        if factor not in FACTORS_THAT_NAME_RULES:
            # The papers' methods are their native rules, so those speak for a factor wherever they were run.
            native = [comparison for comparison in same_factor if comparison.arms[0].keys["rule"] == "native"]
            same_factor = native or same_factor
        factor_values = {arm.keys.get(factor) for arm in _first_arms(same_factor)}
        if len(factor_values) > 2:
            paragraphs.append(_league_paragraph(factor, same_factor))
        else:
            paragraphs += [_contest_paragraph(contest) for contest in group_by(same_factor, contest_title)]
    return paragraphs


def contest_title(comparison: Comparison) -> str:
    """Return a phrase that says who meets whom, and under which rules."""
    factor = comparison.factor
    arm = comparison.arms[0]
    other = comparison.others[0]
    if factor == AGAINST_PLAIN:
        return f"{objective_and_rule(arm)} against a threshold on a plain model"
    if factor == "objective":
        names = [describe_keys(side.keys, ["objective", "variant"], separator=" ") for side in (arm, other)]
        return f"{' against '.join(names)}, under {_rule_names([arm, other])}"

    title = f"{_side_name(arm, factor)} against {_side_name(other, factor)}"
    if factor in ("rule", "variant"):  # Other titles start with a user's own name or key, which keeps its case.
        title = title[0].upper() + title[1:]
    if factor == "rule":
        return f"{title}, on {value_name('objective', arm.keys['objective'])} models"
    if factor == "method" or not arm.rejects:
        return title
    title += f", for {objective_and_rule(arm)}"
    if factor == "smoothing" and TRAINED_COST in arm.keys:
        relation = "≥" if has_high_cost(arm) else "<"
        title += f" at d {relation} {HIGH_COST}"
    return title


def objective_and_rule(arm: Arm) -> str:
    """Return a phrase such as "NodeCwR-Cost under the chow rule"."""
    return f"{value_name('objective', arm.keys['objective'])} under {_rule_names([arm])}"


def differing_keys(comparisons: Iterable[Comparison]) -> list[str]:
    """Return every key in which the two sides of any of these comparisons differ."""
    return list(dict.fromkeys(setting.key for comparison in comparisons for setting in comparison.differing_settings))


def _contest_paragraph(contest: Sequence[Comparison]) -> Paragraph:
    sentences = []
    for same_metric in group_by(contest, lambda comparison: comparison.metric):
        measure = same_metric[0].measure
        sentences.append(f"{MEASURE_PHRASES.get(measure, measure)}: {_outcome(same_metric)}.")
    sentences.append(_settings_sentence(contest))
    return Paragraph(f"{contest_title(contest[0])}.", " ".join(sentences))


def _outcome(comparisons: Sequence[Comparison]) -> str:
    """Return the size of the difference for one comparison, or the count of each verdict for several."""
    metric = comparisons[0].metric
    win, loss = ("lower", "higher") if comparisons[0].higher_is_better is False else ("higher", "lower")
    phrases = dict.fromkeys(WINS, f"{win} for the first") | dict.fromkeys(LOSSES, f"{loss} for the first")
    phrases[Verdict.UNCLEAR] = Verdict.UNCLEAR.value
    if len(comparisons) == 1:
        difference, low, high = comparisons[0].over_seeds_and_nodes
        size = format_metric(metric, difference, signed=True)
        if metric in PERCENT_METRICS:
            size += " points"
        interval = format_interval(metric, low, high, signed=True)
        return f"{phrases[comparisons[0].verdict]}, {size} (95% interval {interval})"
    counts = Counter(comparison.verdict for comparison in comparisons)
    clear_verdicts = [verdict for verdict in (*WINS, *LOSSES) if counts[verdict]]
    tallies = [f"{phrases[verdict]} in {counts[verdict]}" for verdict in clear_verdicts or [Verdict.UNCLEAR]]
    return f"{join_with_and(tallies)} of {len(comparisons)} comparisons"


def _league_paragraph(factor: str, comparisons: Sequence[Comparison]) -> Paragraph:
    num_clear = sum(comparison.verdict is not Verdict.UNCLEAR for comparison in comparisons)
    tally = f"{num_clear} of {len(comparisons)} comparisons"
    lead = f"The choice of {key_name(factor)} makes a clear difference in {tally}"
    rejecting_arms = [arm for arm in _first_arms(comparisons) if arm.rejects]
    if rejecting_arms and factor not in FACTORS_THAT_NAME_RULES:
        lead += f" under {_rule_names(rejecting_arms)}"

    def league_of(comparison: Comparison) -> str:
        """Risk and accuracy make one league, and each other metric one of its own."""
        return "Of those" if comparison.measure in MEASURE_PHRASES else f"By {comparison.measure}"

    sentences = []
    for league in group_by(comparisons, league_of):
        if any(comparison.verdict is not Verdict.UNCLEAR for comparison in league):
            sentences.append(f"{league_of(league[0])}, {_league_records(factor, league)}.")
    if num_clear:
        sentences.append("Chance alone would make up to 5% look clear.")
    sentences.append(_settings_sentence(comparisons))
    return Paragraph(f"{lead}.", " ".join(sentences))


def _league_records(factor: str, comparisons: Sequence[Comparison]) -> str:
    """Return how often each value of the factor wins and loses, the best first."""
    wins: Counter[str] = Counter()
    losses: Counter[str] = Counter()
    for comparison in comparisons:
        name = _side_name(comparison.arms[0], factor)
        other_name = _side_name(comparison.others[0], factor)
        if comparison.verdict in WINS:
            wins[name] += 1
            losses[other_name] += 1
        elif comparison.verdict in LOSSES:
            losses[name] += 1
            wins[other_name] += 1

    win, loss = ("higher", "lower") if comparisons[0].higher_is_better is None else ("better", "worse")
    names = dict.fromkeys(_side_name(arm, factor) for arm in _first_arms(comparisons))
    ranking = sorted(names, key=lambda name: losses[name] - wins[name])
    return "; ".join(f"{name} is {win} in {wins[name]} and {loss} in {losses[name]}" for name in ranking)


def _settings_sentence(comparisons: Sequence[Comparison]) -> str:
    keys = differing_keys(comparisons)
    if not keys:
        return "The sides have the same settings."
    return f"The sides differ in {join_with_and(keys)}."


def _first_arms(comparisons: Iterable[Comparison]) -> list[Arm]:
    """Return an arm from each side of each comparison."""
    return [arm for comparison in comparisons for arm in (comparison.arms[0], comparison.others[0])]


def _side_name(arm: Arm, factor: str) -> str:
    # A rule is always called a rule, because a bare "coverage" also names an objective and a metric.
    if factor == "rule":
        return _rule_names([arm])
    name = describe_keys(arm.keys, [factor])
    if factor == "method" and arm.rejects:
        return f"{name} under {_rule_names([arm])}"
    return name


def _rule_names(arms: Iterable[Arm]) -> str:
    names = list(dict.fromkeys(arm.keys["rule"] for arm in arms))
    noun = "rule" if len(names) == 1 else "rules"
    return f"the {join_with_and(names)} {noun}"
