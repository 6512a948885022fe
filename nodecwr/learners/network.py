"""A network as a learner, and its trained replicas as a scorer."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
import torch

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.config import TrainConfig
from nodecwr.core.devices import CPU, Hardware, any_gpu, arithmetic, is_out_of_gpu_memory
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.ops.spans import is_one_span
from nodecwr.core.passes import train_in_passes
from nodecwr.core.training import Trained, initial_weights
from nodecwr.core.types import NO_LABELS, IntArray, Labelled, Progress, Scores, Task
from nodecwr.core.weights import Weights
from nodecwr.learners.learner import Arrays, Fit, Learner, Scorer, StoredPart

SELECTOR_ROWS = 16_384  # bounds the memory of the coverage objective's wide layer


class Network(TrainConfig, Learner):
    def fit(self, graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress) -> list[Fit]:
        return self.fit_each([self], graph, tasks, hardware, progress)[0]

    @classmethod
    def fit_each(
        cls, learners: Sequence[Self], graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress
    ) -> list[list[Fit]]:
        """Their passes share one pool of threads. This graph settles `rescale`, so that no later one decides."""
        settled = [one.model_copy(update={"rescale": one.rescale and graph.rows_sum_to_one}) for one in learners]
        trained = iter(train_in_passes(graph, settled, tasks, hardware, progress))
        return [[one._fit_of(list(islice(trained, one.ensemble))) for _ in tasks] for one in settled]

    @property
    def trains_inductively(self) -> bool:
        return not self.consistency

    def _fit_of(self, members: list[Trained]) -> Fit:
        sound = [member.weights for member in members if member.weights]
        model = Ensemble(self, self.backbone.stack(sound)) if len(sound) == len(members) else None
        return Fit(model, members[0].best_epoch, members[0].curve, any_gpu(member.device for member in members))

    @arithmetic()
    def restore(self, arrays: Arrays, features: int, classes: int) -> "Ensemble":
        """The kernels take shapes on trust. A plug-in's go unchecked: that would run code that is not trusted yet."""
        if not (self.backbone.is_plugin() or self.objective.is_plugin()):
            could_fit = features <= max(array.size for array in arrays.values())  # more might take any memory
            wanted = initial_weights(self, features, classes, seed=0) if could_fit else {}
            shapes = {name: (self.ensemble, *value.shape) for name, value in wanted.items()}
            if shapes != {name: array.shape for name, array in arrays.items()}:
                raise ValueError(f"the weights do not suit their keys, {features:,} features and {classes:,} classes")
        return Ensemble(self, {name: torch.tensor(array) for name, array in arrays.items()})


@dataclass(frozen=True)
class Ensemble(Scorer):
    """Replicas of one network, whose outputs are averaged."""

    network: Network
    weights: Weights

    def reads_edges(self) -> bool:
        return self.network.backbone.depth > 0

    def works_by_rows(self) -> bool:
        return self.network.backbone.batches_replicas and not self.reads_edges()

    def reads_labels(self) -> bool:
        return self.network.backbone.shown_labels > 0

    def scores(
        self, graph: GraphArrays, nodes: IntArray | None = None, device: str = "cpu", known: Labelled = NO_LABELS
    ) -> Scores:
        """The CPU stands in for a GPU that runs out of memory, so that a trained model is never lost."""
        distinct, rows = (None, slice(None)) if nodes is None else np.unique(nodes, return_inverse=True)
        with arithmetic(1 if is_one_span(graph.num_nodes) else None):  # on few rows, threads only wait for each other
            try:
                return self._scores(graph, distinct, torch.device(device), known)[rows]
            except RuntimeError as error:
                if device == "cpu" or not is_out_of_gpu_memory(error):
                    raise
            logging.getLogger(__name__).warning("The GPU has too little free memory to score nodes, so the CPU does.")
            return self._scores(graph, distinct, CPU, known)[rows]

    @torch.no_grad()
    def _scores(self, graph: GraphArrays, nodes: IntArray | None, device: torch.device, known: Labelled) -> Scores:
        backbone, objective = self.network.backbone, self.network.objective
        subgraph = backbone.subgraph(self.network.view(graph), nodes, device)
        subgraph = subgraph.showing([known] if self.reads_labels() else [])
        logits, selections = [], []
        for replica in range(self.network.ensemble):  # one at a time, so that a large graph needs one replica's memory
            weights = {name: value[replica : replica + 1].to(device) for name, value in self.weights.items()}
            outputs = backbone.logits(weights, subgraph, Dropouts())
            logits.append(outputs[..., : outputs.shape[2] - objective.extra_outputs])
            parts = [objective.selection(rows.mT, weights) for rows in outputs.split(SELECTOR_ROWS, 1)]
            if own := [part for part in parts if part is not None]:
                selections.append(torch.cat(own, 1))
        return Scores(_mean(logits), _mean(selections) if selections else None)

    def describe(self) -> str:
        network = self.network
        notes = {
            f"{network.loss.kind} loss": network.loss.kind != "ce",
            f"{network.backbone.depth} layers": getattr(network.backbone, "layers", 2) != 2,
            "known labels": self.reads_labels(),
            "consistency": network.consistency,
            f"{network.ensemble} networks": network.ensemble > 1,
        }
        details = ", ".join(note for note, applies in notes.items() if applies)
        return network.backbone.kind + (f" ({details})" if details else "")

    def parts(self) -> list[StoredPart]:
        return [StoredPart(self.network, {name: value.numpy() for name, value in self.weights.items()})]


def _mean(replicas: list[torch.Tensor]) -> np.ndarray:
    return torch.cat(replicas).mean(0).cpu().numpy()
