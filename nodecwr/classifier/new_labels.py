"""`evaluate` measures a model on labels that its fit never saw. This module says which of those can be scored."""

import numpy as np

from nodecwr.classifier.storage import StoredModel
from nodecwr.core.types import BoolArray
from nodecwr.data.graph import Graph
from nodecwr.data.timing import is_provisional
from nodecwr.errors import InputError
from nodecwr.findings import Finding, Option, join_findings


def check_identity(stored: StoredModel, graph: Graph) -> list[Finding]:
    """Refuse the fit's own nodes under other positions, whose labels would all seem to be new."""
    sketch = stored.split_record.sketch
    if sketch is None or stored.split_record.can_identify(graph):
        return []
    if sketch.is_reordered_in(graph):
        raise InputError.of(
            "reordered_rows",
            "The nodes' ids are only positions, as row numbers and GraphML's n0, n1, … are, and the fit's rows "
            "stand here in another order. So no label is known to be new. Give the nodes ids that stay, "
            "and fit again.",
        )
    template = (
        "The nodes' ids are only positions, as row numbers and GraphML's n0, n1, … are, and the leading rows are "
        "not the fit's. So these are taken for other nodes, and every label is new. If some are the fit's nodes, "
        "the metrics are too good: give the nodes ids that stay, and fit again."
    )
    return [Finding("other_rows", template)]


def scorable_nodes(stored: StoredModel, graph: Graph, is_new: BoolArray) -> tuple[np.ndarray, tuple[Finding, ...]]:
    """Return the nodes whose new labels can be scored, and a caution for each kind that cannot."""
    is_extra = is_new & graph.extra
    is_foreign = is_new & ~graph.extra & (graph.labels_among(stored.evaluation.class_names) < 0)
    cautions = []
    if is_extra.any():
        template = "Not scored, being extra, and so no random sample: {count:,} new labels."
        cautions.append(Finding("extra_not_scored", template, count=int(is_extra.sum())))
    if is_foreign.any():
        template = "Not scored, being of classes that the model lacks: {count:,} new labels."
        cautions.append(Finding("foreign_not_scored", template, count=int(is_foreign.sum())))
    is_early = is_new & is_provisional(graph)
    if is_early.any():
        template = "Not scored, since their nodes' wait has not ended: {count:,} new labels."
        cautions.append(Finding("provisional_not_scored", template, count=int(is_early.sum())))

    nodes = np.flatnonzero(is_new & ~is_extra & ~is_foreign & ~is_early)
    if not len(nodes):
        template = "{graph} has no label that the fit did not see and that can be scored."
        problem = Finding("no_new_labels", template, graph=graph.name or "The graph")
        template = "Name new labels with {label} or {labels}."
        advice = Finding("name_labels", template, label=Option("label"), labels=Option("labels"))
        raise InputError(join_findings(problem.kind, [problem, *cautions, advice]))
    return nodes, tuple(cautions)
