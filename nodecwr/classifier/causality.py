"""With times, this module refuses the rules and models that would let later rows change a decision.

The encoding keeps the future out of the features and edges. A user's code could still read every row, so it is run
with and without the later ones, and must give the same result.
"""

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import NO_LABELS, Labelled, Task
from nodecwr.data.graph import Graph
from nodecwr.errors import InputError
from nodecwr.findings import Option
from nodecwr.learners.past import cut_to_past
from nodecwr.learners.scorer import Scorer
from nodecwr.rules import ConformalRule, Rule
from nodecwr.rules.plugin_score import PluginScore

# Logits that differ by this much give probabilities within 1e-5 of each other.
TOLERANCE = 2e-5


def require_causal_rule(rule: Rule, graph: Graph) -> None:
    """Raise `InputError` if the graph has times, and the rule's decision on a node would depend on other nodes."""
    if graph.time is None:
        return
    if isinstance(rule, ConformalRule) and rule.set_score != "lac":
        template = (
            "With {time}, rule.set_score={name} would let later rows change a set, since it draws a random number "
            "for each row. Use rule.set_score=lac."
        )
        raise InputError.of("reads_later_rows", template, time=Option("time"), name=rule.set_score)
    for path in rule.plugins():
        score = PluginScore(path)
        if score.reads_edges or not _scores_rows_apart(score, graph.num_classes):
            template = (
                "With {time}, rule.score={name} cannot be used: it reads other nodes' logits, and some of those are "
                "later. Give a score that needs a node's own logits alone."
            )
            raise InputError.of("reads_later_rows", template, time=Option("time"), name=path)


def require_causal_model(model: Scorer, graph: GraphArrays, device: str) -> None:
    """Raise `InputError` if the graph has times, and the model's scores would depend on what is not known yet."""
    if graph.time is None:
        return
    if model.reads_labels():
        template = (
            "With {time}, labels are inputs only through the history features, which know when each label came. "
            "This model reads them itself, as backbone=propagation, backbone.labels and backbone.reads_labels do. "
            "Name another."
        )
        raise InputError.of("reads_later_labels", template, time=Option("time"))
    if not model.plugins():
        return
    earlier = np.flatnonzero(graph.time <= np.quantile(graph.time, 0.5, method="lower"))
    past, task = cut_to_past(graph, Task(0, 0, Labelled(earlier, np.zeros_like(earlier)), NO_LABELS))
    without_later = model.scores(past, task.train.nodes, device).logits
    with_later = model.scores(graph, earlier, device).logits
    if not np.allclose(without_later, with_later, rtol=TOLERANCE, atol=TOLERANCE):
        template = (
            "With {time}, {names} cannot be used: a node's logits change when later nodes are added. It may pool "
            "or normalise over all nodes, or pass messages against the direction of edge_index."
        )
        raise InputError.of("reads_later_rows", template, time=Option("time"), names=", ".join(model.plugins()))


def _scores_rows_apart(score: PluginScore, num_classes: int) -> bool:
    """Return whether some made-up nodes keep their scores when the others are taken away."""
    logits = np.random.default_rng(0).normal(size=(20 * num_classes, num_classes))
    built = score.build(logits, np.arange(len(logits)) % num_classes)
    return bool(np.allclose(score.run(built, logits)[::2], score.run(built, logits[::2]), TOLERANCE, TOLERANCE))
