"""This module words the sentence that opens a model's summary and report: how the aim is met, in plain counts."""

import numpy as np

from nodecwr.classifier.evaluation import Evaluation
from nodecwr.classifier.storage import StoredModel
from nodecwr.core.types import BoolArray
from nodecwr.phrases import quoted
from nodecwr.rules import CertifiedRule, ChowRule, ConformalRule, CostsRule, ReviewsRule, RiskRule, Rule

# With fewer unlabelled nodes, their exact coverage says less about the next hundred than the test nodes' does.
MIN_UNLABELLED = 100


def headline(stored: StoredModel) -> str:
    """Return a sentence such as "Of 100 cases it handles 80, gets about 5 of those wrong, and passes on 20"."""
    evaluation = stored.evaluation
    if not len(evaluation.labels):
        return ""
    has_positives = evaluation.positive is not None and (evaluation.labels == evaluation.rule.positive).any()
    outcome = _positives(stored) if has_positives else _all_cases(stored)
    return f"{outcome}{_aim(stored)}{_worst_group(evaluation)}."


def miss_cost_of(rule: Rule) -> float | str | None:
    """Return the price of a miss, or the column that holds it, if the rule has one."""
    return getattr(rule, "miss_cost", None)


def cost_unit(rule: Rule) -> str:
    """Return what the rule's costs are counted in."""
    if rule.cost_column is not None:
        return f"units of {quoted(rule.cost_column)}"
    return "wrong answers" if miss_cost_of(rule) is None else "wrong flags"


def _all_cases(stored: StoredModel) -> str:
    evaluation = stored.evaluation
    accepted = evaluation.decisions.accepted
    coverage = _coverage(stored)
    workload = stored.workload
    error = _share(evaluation, ~evaluation.correct, among=accepted) if accepted.any() else None
    if isinstance(stored.rule, ReviewsRule) and workload and workload.answered and error is not None:
        wrong = f"about {workload.answered * error:,.0f}" if workload.answered * error > 0.5 else "fewer than 1"
        return (
            f"Of the {workload.nodes:,} cases without a label it handles {workload.answered:,}, "
            f"gets {wrong} of those wrong, and passes on {workload.review:,}"
        )
    if coverage == 0:
        return "Of 100 cases it handles none, and passes on all"
    num_handled = round(100 * coverage)
    handled = _of_100(coverage)
    if num_handled == 100:
        handled = "all" if coverage == 1 else "nearly all"
    passed_on = 100 - num_handled if 0 < num_handled < 100 else _of_100(1 - coverage)
    if error is None:
        return f"Of 100 cases it handles {handled}, and passes on {passed_on}"
    return (
        f"Of 100 cases it handles {handled}, gets {_about(coverage * error)} of those wrong, and passes on {passed_on}"
    )


def _positives(stored: StoredModel) -> str:
    evaluation = stored.evaluation
    outcome = evaluation.classes_by_interest[0]
    counts = np.array([outcome.found, outcome.review, outcome.missed])
    # Rounding the running totals makes the three add up to 100.
    rounded = np.diff(np.round(100 * counts.cumsum() / outcome.nodes), prepend=0)
    flagged, passed_on, missed = map(_rounded_count, rounded, counts)
    workload = stored.workload
    if isinstance(stored.rule, ReviewsRule) and workload and workload.nodes:
        overall = f"the {workload.nodes:,} cases without a label it flags {workload.flagged:,} and passes on "
        overall += f"{workload.review:,}"
    else:
        overall = f"100 cases of any class it flags {_of_100(_flag_rate(stored))} and passes on "
        overall += _of_100(1 - _coverage(stored))
    fates = f"flags {flagged}, passes on {passed_on} and misses {missed}"
    return f"Of 100 {quoted(outcome.name)} cases it {fates}; of {overall}"


def _aim(stored: StoredModel) -> str:
    """Return the end of the sentence, which holds the outcome against what was asked for."""
    evaluation = stored.evaluation
    rule = stored.rule
    if isinstance(rule, ChowRule | CostsRule):
        costs = rule.costs(evaluation.decisions, evaluation.labels)
        assert costs is not None
        cost = 100 * np.average(costs, weights=evaluation.weights)
        unit = f", where a wrong {'answer' if miss_cost_of(rule) is None else 'flag'} costs 1"
        if rule.cost_column is not None:
            unit = f" {cost_unit(rule)}"
        return f"; the reviews and mistakes cost {cost:,.{0 if cost >= 10 else 1}f}{unit}"
    if isinstance(rule, ConformalRule):
        held = _of_100(evaluation.estimates["set_coverage"].estimate)
        return f"; about {held} get a set that holds their true class, and you asked for {100 * (1 - rule.alpha):.4g}"

    promises = []
    if isinstance(rule, RiskRule):
        promises.append(f"at most {100 * rule.risk:.4g} in 100 answers are wrong")
    if isinstance(rule, CertifiedRule) and rule.recall:
        promises.append(f"it misses at most {100 * (1 - rule.recall):.4g} in 100")
    if isinstance(rule, CertifiedRule) and rule.precision:
        promises.append(f"at least {100 * rule.precision:.4g} in 100 flags are right")
    if not promises:
        return ""
    status = "could not be"
    if stored.guaranteed:
        status = "is" if stored.certified else "is only partly"
    scope = "" if rule.by is None else f" in each group of {quoted(rule.by)}"
    if stored.guaranteed and any(caution.kind == "scores_too_good" for caution in evaluation.cautions):
        scope += ", but only if your model never trained on these labels, and its scores suggest that it did"
    return f"; it {status} certified that {' and that '.join(promises)}{scope}"


def _worst_group(evaluation: Evaluation) -> str:
    """Under a promise the groups differ only in their coverage, which the page gives below."""
    worst = evaluation.worst_group
    if worst is None or evaluation.rule.needs_calibration or not evaluation.worst_group_stands_out:
        return ""
    return f"; it does worst where {quoted(evaluation.rule.by)} is {quoted(worst.title)}"


def _coverage(stored: StoredModel) -> float:
    workload = stored.workload
    if workload and workload.coverage is not None and workload.nodes >= MIN_UNLABELLED:
        return workload.coverage
    evaluation = stored.evaluation
    return float(np.average(evaluation.decisions.accepted, weights=evaluation.weights))


def _flag_rate(stored: StoredModel) -> float:
    workload = stored.workload
    if workload and workload.flagged is not None and workload.nodes >= MIN_UNLABELLED:
        return workload.flagged / workload.nodes
    return float(np.average(stored.evaluation.flagged, weights=stored.evaluation.weights))


def _share(evaluation: Evaluation, is_true: BoolArray, among: BoolArray) -> float:
    return float(np.average(is_true[among], weights=evaluation.weights[among]))


def _of_100(share: float) -> str:
    if share == 0:
        return "none"
    return f"{100 * share:.0f}" if share > 0.005 else "fewer than 1"


def _rounded_count(of_100: float, count: int) -> str:
    """A count that was rounded to 0 in 100 is none only if it was 0 before."""
    if of_100:
        return f"{of_100:.0f}"
    return "fewer than 1" if count else "none"


def _about(share: float) -> str:
    """An estimate never says none, since more nodes might show a mistake."""
    return f"about {100 * share:.0f}" if share > 0.005 else "fewer than 1"
