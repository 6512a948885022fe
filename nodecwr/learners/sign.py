"""`backbone=sign`: an MLP on features that were spread beforehand (Frasca et al., 2020).

An epoch reads only the labelled nodes' rows, so it costs the same on a graph of any size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.backbones.base import Rate, Width
from nodecwr.core.devices import Hardware
from nodecwr.core.settings import Part
from nodecwr.core.types import NO_LABELS, FloatArray, IntArray, Labelled, Progress, Scores, Task
from nodecwr.learners.learner import Arrays, Fit, Learner, Scorer, StoredPart, in_chunks
from nodecwr.learners.neighbourhoods import Neighbourhoods, sample_rows
from nodecwr.learners.network import Network

HOPS = 3
NO_EDGES = np.zeros((2, 0), np.int32)


class SignKeys(Part):
    kind: Literal["sign"] = "sign"
    hidden: Width = 32
    dropout: Rate = 0.3


class Sign(Learner):
    backbone: SignKeys = SignKeys()
    sets_itself: ClassVar = ("consistency", "rescale", "objective")

    @property
    def network(self) -> Network:
        return Network.from_keys(self.to_keys() | {"backbone": "mlp"})

    def fit(self, graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress) -> list[Fit]:
        reader = Neighbourhoods.of(graph)
        sample = np.stack(reader.hops(graph, sample_rows(graph), HOPS), 1)
        # Averaging shrinks a hop's columns alike, so each hop has one scale.
        centres, scales = sample.mean(0), sample.var(0).mean(1, keepdims=True).clip(1e-12) ** -0.5
        nodes = np.unique(np.concatenate([own.nodes for task in tasks for own in (task.train, task.val)]))

        def in_rows(own: Labelled) -> Labelled:
            return Labelled(nodes.searchsorted(own.nodes), own.labels)

        renumbered = [replace(task, train=in_rows(task.train), val=in_rows(task.val)) for task in tasks]
        fits = self.network.fit(_rows(graph, nodes, reader, centres, scales), renumbered, hardware, progress)
        return [replace(fit, model=fit.model and OnHops(self, reader, centres, scales, fit.model)) for fit in fits]

    def restore(self, arrays: Arrays, features: int, classes: int) -> "OnHops":
        reader = Neighbourhoods.restore(arrays, features)
        centres, scales = arrays["centres"].reshape(1 + HOPS, reader.columns), arrays["scales"].reshape(1 + HOPS, 1)
        weights = {name: array for name, array in arrays.items() if name.startswith(("weight", "bias"))}
        return OnHops(self, reader, centres, scales, self.network.restore(weights, centres.size, classes))


@dataclass(frozen=True)
class OnHops(Scorer):
    sign: Sign
    reader: Neighbourhoods
    centres: FloatArray
    scales: FloatArray
    mlp: Scorer

    def scores(
        self, graph: GraphArrays, nodes: IntArray | None = None, device: str = "cpu", known: Labelled = NO_LABELS
    ) -> Scores:
        def of_chunk(own: IntArray) -> Scores:
            return self.mlp.scores(_rows(graph, own, self.reader, self.centres, self.scales), None, device)

        return in_chunks(of_chunk, graph, nodes)

    def describe(self) -> str:
        return "sign"

    def parts(self) -> list[StoredPart]:
        own = vars(self.reader) | {"centres": self.centres, "scales": self.scales}
        return [StoredPart(self.sign, self.mlp.parts()[0].arrays | own)]


def _rows(
    graph: GraphArrays, nodes: IntArray, reader: Neighbourhoods, centres: FloatArray, scales: FloatArray
) -> GraphArrays:
    x = np.stack(reader.hops(graph, nodes, HOPS), 1)
    x -= centres
    x *= scales
    return GraphArrays(x.reshape(len(nodes), centres.size), NO_EDGES)
