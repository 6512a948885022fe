"""This is the table of a model's report that says how each group fares, and for which a promise holds."""

from math import isnan

from nodecwr.classifier.classifier import Classifier
from nodecwr.classifier.groups import group_status, worst_first
from nodecwr.classifier.summary import with_interval
from nodecwr.metrics import Interval
from nodecwr.phrases import quoted, shown_name
from nodecwr.reporting.tables import ReportTable, Row
from nodecwr.reporting.wording import UNDEFINED


def group_table(classifier: Classifier) -> ReportTable:
    """Return a row for each group, the worst first. Without `by` the table is empty, and the page leaves it out."""
    evaluation = classifier.evaluation
    number_of_group = {name: number for number, name in enumerate(evaluation.group_names)}
    rows = []
    for group in worst_first(evaluation.groups, evaluation.group_metric):
        shown = {"Group": shown_name(group.title)}
        if classifier.threshold.groups:
            shown["Promise"] = _promise(classifier, number_of_group[group.name])
        shown |= {
            "Test nodes": f"{group.nodes:,}",
            "Coverage": _cell(group.coverage),
            "Wrong, of the answers": _cell(group.error),
        }
        if evaluation.recalled_class is not None:
            shown["Recall"] = _cell(group.recall)
        is_worst = group is evaluation.worst_group and evaluation.worst_group_stands_out
        rows.append(Row(shown, tone="bad" if is_worst else ""))

    note = (
        f"Test nodes, with 95% intervals. The group that is most surely worst in its {evaluation.group_metric} leads."
    )
    if evaluation.recalled_class is not None:
        name = quoted(evaluation.class_names[evaluation.recalled_class])
        note += f" Recall is the share of {name} that is answered rightly or left for review."
    return ReportTable("groups", f"By {quoted(evaluation.rule.by)}", note, rows, leading=("Group",))


def _promise(classifier: Classifier, group: int) -> str:
    status = group_status(classifier.threshold, group)
    if status in ("cannot certify", "too few labels"):
        return f"{status}: left to people"
    return status if classifier.evaluation.sampling.covers == "unlabelled" else "a threshold, without a guarantee"


def _cell(share: Interval) -> str:
    return UNDEFINED if isnan(share.estimate) else with_interval(share)
