"""This module finds what to warn of once a model has decided on a graph: unknown classes or groups, a void promise."""

import hashlib

from nodecwr.classifier.groups import new_groups_finding
from nodecwr.classifier.rule_columns import group_names
from nodecwr.classifier.storage import StoredModel
from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import IntArray
from nodecwr.data.graph import Graph
from nodecwr.findings import Finding
from nodecwr.learners.given_scores import GivenScores
from nodecwr.learners.scorer import Scorer
from nodecwr.learners.scoring import KnownLabels
from nodecwr.rules import ConformalRule
from nodecwr.rules.rule import Decisions

VOID_GUARANTEE = "void_guarantee"  # the kind of finding that says so


def check_decisions(
    stored: StoredModel, graph: Graph, arrays: GraphArrays, known: KnownLabels, decisions: Decisions
) -> list[Finding]:
    """Return the findings of all the checks below."""
    return [
        *check_classes(stored, graph),
        *check_promise(stored, arrays, known, decisions.groups),
        *check_groups(stored, graph, decisions),
    ]


def check_classes(stored: StoredModel, graph: Graph) -> list[Finding]:
    """Return a warning if the model would read labels, and the graph has some of classes that it lacks."""
    foreign_labels = graph.y[(graph.y >= 0) & (graph.labels_among(stored.evaluation.class_names) < 0)]
    if not (len(foreign_labels) and (stored.model.reads_labels() or stored.encoding.timing)):
        return []
    template = 'Labels of classes that the model lacks, such as "{example}", are not used: {count:,}.'
    example = graph.class_names[foreign_labels[0]]
    return [Finding("foreign_labels", template, example=example, count=len(foreign_labels))]


def check_groups(stored: StoredModel, graph: Graph, decisions: Decisions) -> list[Finding]:
    """Return a warning if each group has its own threshold, and the graph has a group that the fit did not."""
    if not stored.threshold.groups:
        return []
    fitted_names = stored.evaluation.group_names
    new_names = group_names(graph, stored.rule, fitted_names)[len(fitted_names) :]
    if not new_names:
        return []
    assert stored.rule.by is not None and decisions.groups is not None
    num_nodes = int((decisions.groups >= len(fitted_names)).sum())
    return [new_groups_finding(stored.rule.by, new_names, num_nodes)]


def check_promise(
    stored: StoredModel, arrays: GraphArrays, known: KnownLabels, groups: IntArray | None
) -> list[Finding]:
    """Return a warning if the model made a promise, and this is not the graph that it was about."""
    promises_sets = isinstance(stored.rule, ConformalRule) and stored.evaluation.sampling.covers == "unlabelled"
    if not (stored.guaranteed or promises_sets):
        return []
    if fingerprint_of(stored.model, arrays, groups) != stored.fingerprint:
        template = "This graph differs from the certified one, so the guarantee does not hold on it."
    elif stored.labels_fingerprint not in (None, known.digest):
        template = "The model reads labels, and these differ from the certified ones, so the guarantee is void."
    else:
        return []
    return [Finding(VOID_GUARANTEE, template)]


def fingerprint_of(model: Scorer, arrays: GraphArrays, groups: IntArray | None) -> str:
    """Return a hash of all that a guarantee is about: the features, the edges if they can matter, and any groups."""
    if isinstance(model, GivenScores) and not model.reads_edges():
        arrays = GraphArrays(arrays.x, arrays.edge_index[:, :0])
    if groups is None:
        return arrays.digest
    return hashlib.sha256(arrays.digest.encode() + groups.astype("<i4").tobytes()).hexdigest()
