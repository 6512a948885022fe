"""This module words the top of a sweep's report: its warnings, and what the sweeps found in a few sentences.

Validation nodes choose whatever is named as best, and test nodes give its metrics.
"""

from collections.abc import Sequence
from math import isnan
from statistics import fmean

from nodecwr.phrases import counted, join_with_and
from nodecwr.reporting.arms import Arm, best_at_middle_aim, judged_by_risk, split_by
from nodecwr.reporting.choice_blocks import TiesOfChoice, choice_paragraph
from nodecwr.reporting.choice_by_cost import ProblemChoices
from nodecwr.reporting.comparisons import Comparison
from nodecwr.reporting.contests import contest_paragraphs, objective_and_rule
from nodecwr.reporting.grouping import GroupedResults
from nodecwr.reporting.page import Paragraph
from nodecwr.reporting.published import published_metrics
from nodecwr.reporting.split_means import means_over_splits
from nodecwr.reporting.sweep_tables import loses_to_trivial_policy
from nodecwr.reporting.wording import PERCENT_METRICS, describe_keys, format_metric, metric_heading

# These limits, set by judgement, keep the highlights to about a screen. The tables hold the rest.
MAX_GRAPHS = 5
MAX_CONTESTS = 6
MAX_METHODS_LISTED = 6


def sweep_warnings(results: GroupedResults) -> list[Paragraph]:
    """Return what a reader must know first: fits that have no result, and the sweeps' own notes."""
    counts = {"diverged": results.num_diverged, "missing": sum(len(sweep.missing) for sweep in results.sweeps)}
    failures = [f"{counted(count, 'fit')} {state}" for state, count in counts.items() if count]
    warnings = []
    if failures:
        text = "The figures below leave them out; the last section lists them."
        warnings.append(Paragraph(f"{join_with_and(failures)}.", text))
    notes = dict.fromkeys(note for sweep in results.sweeps for note in sweep.notes)
    return warnings + [Paragraph("Note.", note) for note in notes]


def sweep_highlights(
    results: GroupedResults,
    comparisons: Sequence[Comparison],
    problems: Sequence[ProblemChoices],
    ties: TiesOfChoice,
    unnamed_keys: Sequence[str],
) -> list[Paragraph]:
    """Return the paragraphs that sum up the sweeps. `unnamed_keys` differ between methods but are in no name."""
    arms = [arm for arm in results.arms if arm.has_test_metrics]
    winners = _winner_paragraphs(results, arms, problems, ties)
    overall = [
        *_aurc_paragraphs(results),
        *contest_paragraphs(comparisons)[:MAX_CONTESTS],
        *_trivial_policy_paragraphs(results, arms),
    ]
    # With several graphs, what holds across them says more than each one's winner.
    highlights = overall + winners if len(winners) > 1 else winners + overall
    if unnamed_keys:
        lead = "The methods differ in more than their names show:"
        highlights.append(Paragraph(lead, f"also in {join_with_and(unnamed_keys)}."))
    return _split_mean_paragraphs(results) + highlights + _gaps_to_papers(arms)


def _split_mean_paragraphs(results: GroupedResults) -> list[Paragraph]:
    """Return each method's mean over the published splits, if they are few."""
    arms = means_over_splits(results)
    if len(arms) > MAX_METHODS_LISTED:
        return []
    paragraphs = []
    for arm in arms:
        lead = f"Over {counted(len(arm.runs), 'published split')} of {describe_keys(arm.keys, results.keys)}:"
        paragraphs.append(Paragraph(lead, _metric_list(arm, results.main_metrics)))
    return paragraphs


def _metric_list(arm: Arm, metrics: Sequence[str]) -> str:
    """Return a sentence that lists those of the test metrics that an arm has, or an empty string."""
    phrases = [f"{metric_heading(metric)} {arm.format(metric)}" for metric in metrics if arm.num_defined(metric)]
    return f"{'; '.join(phrases)}." if phrases else ""


def _winner_paragraphs(
    results: GroupedResults, arms: Sequence[Arm], problems: Sequence[ProblemChoices], ties: TiesOfChoice
) -> list[Paragraph]:
    """Return a paragraph on the best method for the first problem of each graph."""
    choices_of_problem = {tuple(problem.keys.values()): problem for problem in problems}
    paragraphs = []
    for problem_arms in results.first_problem_of_each_graph(arms)[:MAX_GRAPHS]:
        choices = choices_of_problem.get(problem_arms[0].values(results.problem_keys))
        if choices:
            paragraphs.append(choice_paragraph(choices, ties))
        elif problem_arms[0].keys.get("unseen_classes"):
            paragraphs.append(_unseen_class_paragraph(results, problem_arms))
        else:
            paragraphs.append(_best_arm_paragraph(results, problem_arms))
    return paragraphs


def _unseen_class_paragraph(results: GroupedResults, problem_arms: Sequence[Arm]) -> Paragraph:
    """Return how well the first few methods find unseen classes. Validation nodes have none, so none is called best."""
    arms = [best_at_middle_aim(method) for method in split_by(problem_arms, results.method_keys)]
    areas = [f"{results.method_name(arm)} {arm.format('ood_auroc')}" for arm in arms[:MAX_METHODS_LISTED]]
    if len(arms) > MAX_METHODS_LISTED:
        areas.append(f"the table has {len(arms) - MAX_METHODS_LISTED} more")
    return Paragraph(f"AUROC for finding unseen classes, on {results.problem_name(arms[0])}:", f"{'; '.join(areas)}.")


def _best_arm_paragraph(results: GroupedResults, problem_arms: Sequence[Arm]) -> Paragraph:
    best = best_at_middle_aim(problem_arms)
    candidates = [arm for arm in problem_arms if arm.values(results.aim_keys) == best.values(results.aim_keys)]
    text = results.method_name(best)
    if len(candidates) > 1:
        text += " is best on validation. It"

    accuracy = best.mean("accuracy")
    if not best.rejects:
        text += f" is right on {accuracy:.1%} of test nodes."
    elif isnan(accuracy):
        text += f" answers {best.mean('coverage'):.1%} of test nodes."
    else:
        text += f" answers {best.mean('coverage'):.1%} of test nodes and is right on {accuracy:.1%} of those."

    if best.cost and not best.is_selective:
        text += f" Its risk is {best.format('risk')}."
    elif best.cost:
        answer_all = format_metric("risk", results.answer_all_risk(best))
        reject_all = format_metric("risk", best.cost)
        text += f" Its risk is {best.format('risk')}, against {answer_all} for answering all"
        text += f" and {reject_all} for rejecting all."
    text = f"{text} {_metric_list(best, results.extra_metrics)}".rstrip()
    return Paragraph(f"{describe_keys(best.keys, [*results.problem_keys, *results.point_keys])}:", text)


def _aurc_paragraphs(results: GroupedResults) -> list[Paragraph]:
    """Return each named method's AURC. Such methods share no d or c, so only their whole curves can be compared."""
    if "method" not in results.method_keys:
        return []
    paragraphs = []
    for arms in split_by(results.best_rankers(), results.problem_keys)[:MAX_GRAPHS]:
        lead = f"Error among answers, averaged over every coverage (AURC), on {results.problem_name(arms[0])}:"
        areas = [f"{arm.keys.get('method') or results.method_name(arm)} {arm.format('aurc')}" for arm in arms]
        paragraphs.append(Paragraph(lead, f"{'; '.join(areas)}."))
    return paragraphs


def _trivial_policy_paragraphs(results: GroupedResults, arms: Sequence[Arm]) -> list[Paragraph]:
    tallies = []
    for family in split_by(judged_by_risk(arms), ["objective", "rule"]):
        num_losing = sum(loses_to_trivial_policy(results, arm) for arm in family)
        tallies.append(f"{num_losing} of {counted(len(family), 'setting')} of {objective_and_rule(family[0])}")
    if not tallies:
        return []
    return [Paragraph("Answering all nodes, or rejecting all, costs less than", f"{join_with_and(tallies)}.")]


def _gaps_to_papers(arms: Sequence[Arm]) -> list[Paragraph]:
    gaps: dict[str, list[float]] = {"accuracy": [], "coverage": [], "risk": []}
    num_cells = 0
    for arm in arms:
        published = published_metrics(arm)
        if published:
            num_cells += 1
        for metric in gaps:
            if metric in published and not isnan(arm.mean(metric)):
                gaps[metric].append(arm.mean(metric) - published[metric].mean)

    phrases = []
    for metric in gaps:
        if gaps[metric]:
            unit = " points" if metric in PERCENT_METRICS else ""
            phrases.append(f"{metric} {format_metric(metric, fmean(gaps[metric]), signed=True)}{unit}")
    if not phrases:
        return []
    lead = f"Ours minus the published figures, on average over {counted(num_cells, 'cell')}:"
    return [Paragraph(lead, f"{', '.join(phrases)}.")]
