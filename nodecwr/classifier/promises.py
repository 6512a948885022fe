"""This module words what a model promises and for whom, or why it promises nothing."""

from collections.abc import Sequence

from nodecwr.classifier.evaluation import Evaluation
from nodecwr.classifier.groups import MOST_NAMED, GroupStatus, group_status, group_title
from nodecwr.findings import Finding, Option, join_findings
from nodecwr.phrases import listing
from nodecwr.rules import CertifiedRule, ConformalRule, RiskRule, Rule
from nodecwr.rules.rule import Threshold


def promise_text(threshold: Threshold, evaluation: Evaluation) -> Finding | None:
    """Return the guarantees and whom they cover, or why there is none. Return None unless one was asked for."""
    rule = evaluation.rule
    if not rule.needs_calibration:
        return None
    if isinstance(rule, ConformalRule):
        promise = _promise_of_sets(rule, threshold, evaluation)
    else:
        promise = _promise_of_certificates(threshold, evaluation)
    if not threshold.groups:
        return promise
    return join_findings(promise.kind, [promise, *_describe_other_groups(rule, threshold, evaluation.group_names)])


def _promise_of_certificates(threshold: Threshold, evaluation: Evaluation) -> Finding:
    certificates = threshold.all_certificates
    if threshold.groups:
        outcomes = _describe_group_promise(evaluation.rule, threshold, evaluation.group_names)
    else:
        outcomes = " ".join(certificate.describe() for certificate in certificates)
    if not any(certificate.certified for certificate in certificates):
        template = "The aims {cost} and {coverage} answer without a guarantee."
        advice = Finding("other_aims", template, cost=Option("cost"), coverage=Option("coverage"))
        return join_findings("cannot_certify", [outcomes, advice])

    match evaluation.sampling.covers:
        case "none":
            template = (
                "The calibration nodes differ from the unlabelled ones, so nothing is certified for those. "
                "The threshold stays, without a guarantee."
            )
        case "calibration_period":
            template = (
                "With {time} nothing is certified for later nodes, which may differ from the earlier ones. "
                "This covers only nodes like the calibration nodes. {outcomes}"
            )
        case "unlabelled_and_extra":
            template = (
                "This covers only the unlabelled and the {extra:,} reviewed nodes taken together, with each review "
                "counted as right. {outcomes} Among the nodes still unlabelled, it may be worse."
            )
        case "unlabelled":
            template = (
                "{outcomes} That holds for this graph's unlabelled nodes, against labels of the quality given, "
                "if the labelled {sample} were a random sample and no column was made from their labels."
            )
    return Finding(
        f"promise_for_{evaluation.sampling.covers}",
        template,
        outcomes=outcomes,
        time=Option("time"),
        extra=evaluation.sizes.get("extra", 0),
        sample="positives" if evaluation.rule.base_rate else "nodes",
    )


def _promise_of_sets(rule: ConformalRule, threshold: Threshold, evaluation: Evaluation) -> Finding:
    if evaluation.sampling.covers != "unlabelled":
        template = "The unlabelled nodes may differ from the calibration nodes, so their sets carry no promise."
        return Finding("no_promise_for_sets", template)
    promise = Finding(
        "promise_for_sets",
        "An unlabelled node's prediction_set holds its true class with probability {percent:.4g}%, if the labelled "
        "nodes were a random sample. That is an average over nodes and draws of the labels. It is about all the sets, "
        "and the answers, which are the sets of one class, may be right more or less often.",
        percent=100 * (1 - rule.alpha),
    )
    if not threshold.groups:
        return promise
    return join_findings(promise.kind, [promise, _describe_group_promise(rule, threshold, evaluation.group_names)])


def _describe_group_promise(rule: Rule, threshold: Threshold, names: Sequence[str]) -> str:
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


def _describe_other_groups(rule: Rule, threshold: Threshold, names: Sequence[str]) -> list[str]:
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
