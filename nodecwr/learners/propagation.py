"""`backbone=propagation` spreads the known labels over the edges (Zhou et al., 2004). It reads no feature."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.devices import Hardware
from nodecwr.core.settings import Part
from nodecwr.core.sparse_product import sparse_matmul
from nodecwr.core.types import NO_LABELS, FloatArray, IntArray, Labelled, Progress, Scores, Task
from nodecwr.learners.label_features import class_shares, one_hot_labels
from nodecwr.learners.learner import Arrays, Fit, Learner, Scorer, StoredPart

# The weight of the class shares, against that of the labels that reach a typical node. With more, a node that few
# labels reach is less confident, and a lone label counts for less. Set by judgement.
PRIOR_WEIGHT = 0.05


class PropagationKeys(Part):
    """These are the `backbone.*` keys of label propagation."""

    kind: Literal["propagation"] = "propagation"
    steps: int = Field(10, ge=1, le=100)
    teleport: float = Field(0.1, ge=0, le=1)


class Propagation(Learner):
    """This learner has no epochs. It learns only the classes' shares, for nodes that few labels reach."""

    backbone: PropagationKeys = PropagationKeys()

    def fit(self, graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress) -> list[Fit]:
        """Return a fit for each task, which holds its prior."""
        prior_total = PRIOR_WEIGHT * len(tasks[0].train.nodes) / graph.num_nodes
        scorers = [PropagationScorer(self, prior_total * class_shares(task)) for task in tasks]
        return [Fit(scorer, best_epoch=0, curve=np.zeros((0, 2), np.float32)) for scorer in scorers]

    def restore(self, arrays: Arrays, features: int, classes: int) -> "PropagationScorer":
        """Rebuild the scorer from its prior."""
        return PropagationScorer(self, arrays["prior"].reshape(classes))


@dataclass(frozen=True)
class PropagationScorer(Scorer):
    """This scorer repeats Z ← (1 - teleport) Â Z + teleport Y, starting from the known labels Y, one-hot.

    A node's probabilities are proportional to its row of Z plus `prior`, which is (classes,).
    """

    learner: Propagation
    prior: FloatArray

    def reads_labels(self) -> bool:
        """Return True, since the labels are the only input."""
        return True

    def scores(
        self, graph: GraphArrays, nodes: IntArray | None = None, device: str = "cpu", known: Labelled = NO_LABELS
    ) -> Scores:
        """Return the nodes' log-probabilities. Z is cached, since the folds and chunks all need the same one."""
        cache_name = f"labels by {self.learner.backbone}"
        z = graph.edge_cache.get_or_compute(
            cache_name, (known.nodes, known.labels), partial(self._propagate, graph, known)
        )
        if nodes is not None:
            z = z[nodes]
        votes = z + self.prior
        return Scores(np.log(votes / votes.sum(1, keepdims=True)))

    def _propagate(self, graph: GraphArrays, known: Labelled) -> FloatArray:
        teleport = self.learner.backbone.teleport
        z = one_hot_labels(graph, known, len(self.prior))
        for _ in range(self.learner.backbone.steps):
            z = sparse_matmul(graph.symmetric, z)
            z *= 1 - teleport
            z[known.nodes, known.labels] += teleport
        return z

    def describe(self) -> str:
        """Return the method's name."""
        return "label propagation"

    def parts(self) -> list[StoredPart]:
        """Return the learner with its prior."""
        return [StoredPart(self.learner, {"prior": self.prior})]
