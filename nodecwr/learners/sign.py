"""`backbone=sign` is an MLP on features that were averaged over the graph beforehand (Frasca et al., 2020).

An epoch reads only the labelled nodes' rows, so it costs the same on a graph of any size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.backbones import Mlp
from nodecwr.core.backbones.base import Rate, Width
from nodecwr.core.config import GradientConfig
from nodecwr.core.devices import Hardware
from nodecwr.core.settings import Part
from nodecwr.core.types import NO_LABELS, FloatArray, IntArray, Labelled, Progress, Scores, Task
from nodecwr.learners.learner import Arrays, Fit, Learner, Scorer, StoredPart, score_in_chunks
from nodecwr.learners.neighbourhoods import Neighbourhoods, sample_nodes
from nodecwr.learners.network import Network

HOPS = 3  # each costs a sparse product over the whole graph; stored models depend on this number
NO_EDGES = np.zeros((2, 0), np.int32)


class SignKeys(Part):
    """These are the `backbone.*` keys of SIGN, which shape its MLP."""

    kind: Literal["sign"] = "sign"
    hidden: Width = 32
    dropout: Rate = 0.3


class Sign(GradientConfig, Learner):
    """This learner builds `SignInputs` for the labelled nodes, and trains an ordinary MLP on those rows."""

    backbone: SignKeys = SignKeys()

    def fit(self, graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress) -> list[Fit]:
        """Return a fit for each task."""
        inputs = SignInputs.fit(graph)
        nodes = np.unique(np.concatenate([part.nodes for task in tasks for part in (task.train, task.val)]))

        def as_rows(labelled: Labelled) -> Labelled:
            return Labelled(nodes.searchsorted(labelled.nodes), labelled.labels)

        row_tasks = [replace(task, train=as_rows(task.train), val=as_rows(task.val)) for task in tasks]
        fits = []
        for mlp_fit in self._mlp().fit(inputs.rows(graph, nodes), row_tasks, hardware, progress):
            model = SignScorer(self, inputs, mlp_fit.model) if mlp_fit.model else None
            fits.append(replace(mlp_fit, model=model))
        return fits

    def restore(self, arrays: Arrays, features: int, classes: int) -> "SignScorer":
        """Rebuild the scorer from the arrays of its inputs and of its MLP."""
        inputs = SignInputs.restore(arrays, features)
        weights = {name: array for name, array in arrays.items() if name.startswith(("weight", "bias"))}
        return SignScorer(self, inputs, self._mlp().restore(weights, inputs.width, classes))

    def _mlp(self) -> Network:
        backbone = Mlp(hidden=self.backbone.hidden, dropout=self.backbone.dropout)
        return Network.model_validate(dict(self) | {"backbone": backbone})


@dataclass(frozen=True)
class SignInputs:
    """These turn a node into a row for the MLP: its columns and their means at each hop, standardised.

    `centres` is (1 + HOPS, columns). `scales` is (1 + HOPS, 1), since averaging shrinks all of a hop's columns alike.
    """

    neighbourhoods: Neighbourhoods
    centres: FloatArray
    scales: FloatArray

    @classmethod
    def fit(cls, graph: GraphArrays) -> Self:
        """Find the centres and scales on a sample of the graph's nodes."""
        neighbourhoods = Neighbourhoods.of(graph)
        sample = np.stack(neighbourhoods.hops(graph, sample_nodes(graph), HOPS), 1)
        variances = sample.var(0).mean(1, keepdims=True)
        return cls(neighbourhoods, centres=sample.mean(0), scales=variances.clip(1e-12) ** -0.5)

    @classmethod
    def restore(cls, arrays: Arrays, features: int) -> Self:
        """Rebuild the inputs from `to_arrays`. Raise `ValueError` if the shapes do not suit."""
        neighbourhoods = Neighbourhoods.restore(arrays, features)
        centres = arrays["centres"].reshape(1 + HOPS, neighbourhoods.num_columns)
        scales = arrays["scales"].reshape(1 + HOPS, 1)
        return cls(neighbourhoods, centres, scales)

    def to_arrays(self) -> Arrays:
        """Return the arrays to store."""
        return self.neighbourhoods.to_arrays() | {"centres": self.centres, "scales": self.scales}

    @property
    def width(self) -> int:
        """The number of values in a row."""
        return self.centres.size

    def rows(self, graph: GraphArrays, nodes: IntArray) -> GraphArrays:
        """Return the nodes' rows as a graph without edges, which is what a network takes."""
        x = np.stack(self.neighbourhoods.hops(graph, nodes, HOPS), 1)
        x -= self.centres
        x *= self.scales
        return GraphArrays(x.reshape(len(nodes), self.width), NO_EDGES)


@dataclass(frozen=True)
class SignScorer(Scorer):
    """This scorer runs a trained MLP on the rows that `inputs` builds."""

    learner: Sign
    inputs: SignInputs
    mlp: Scorer

    def scores(
        self, graph: GraphArrays, nodes: IntArray | None = None, device: str = "cpu", known: Labelled = NO_LABELS
    ) -> Scores:
        """Return the MLP's logits for the nodes."""

        def score_chunk(chunk: IntArray) -> Scores:
            return self.mlp.scores(self.inputs.rows(graph, chunk), device=device)

        return score_in_chunks(score_chunk, graph, nodes)

    def describe(self) -> str:
        """Return the method's name."""
        return "sign"

    def parts(self) -> list[StoredPart]:
        """Return the learner, with the MLP's weights and the inputs' arrays together."""
        (mlp_part,) = self.mlp.parts()
        return [StoredPart(self.learner, mlp_part.arrays | self.inputs.to_arrays())]
