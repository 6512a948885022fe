"""This module makes a neural network a learner, and its trained replicas a scorer. `core` does the training."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Self

import numpy as np
import torch
from torch import Tensor

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.backbones.hidden import logits_and_hidden
from nodecwr.core.config import TrainConfig
from nodecwr.core.devices import CPU, Hardware, any_gpu, is_out_of_gpu_memory, standard_torch_settings
from nodecwr.core.graph_sample import sample_for_training
from nodecwr.core.module_weights import stack_members
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.ops.row_chunks import is_one_chunk
from nodecwr.core.passes import Workload, train_in_passes
from nodecwr.core.training import Trained, initial_weights
from nodecwr.core.types import NO_LABELS, FloatArray, IntArray, Labelled, Progress, Scores, Task
from nodecwr.core.weights import Weights
from nodecwr.errors import InputError
from nodecwr.findings import Finding
from nodecwr.learners.learner import Arrays, Fit, Learner, Scorer, StoredPart, not_inductive_error

# The most nodes that pass through an objective's selector at once. Set by judgement: the coverage objective's layer
# of 512 channels then takes 32 MiB.
SELECTOR_ROWS = 16_384

GPU_TOO_FULL = Finding("gpu_too_full_to_score", "The GPU has too little free memory to score nodes, so the CPU does.")


class Network(TrainConfig, Learner):
    """This learner trains a backbone such as a GAT, or a user's own, with any loss and objective."""

    def fit(self, graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress) -> list[Fit]:
        """Return an ensemble of trained networks for each task."""
        return self.fit_each([self], graph, tasks, hardware, progress)[0]

    @classmethod
    def fit_each(
        cls, learners: Sequence[Self], graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress
    ) -> list[list[Fit]]:
        """Return each network's fits. All their passes share one pool of threads."""
        networks = [learner._settle_rescale(graph) for learner in learners]
        workloads = [
            Workload.of(network, *learner._training_data(graph, tasks))
            for learner, network in zip(learners, networks, strict=True)
        ]
        replicas = iter(train_in_passes(workloads, hardware, progress))
        # The replicas come by network, then by task, then by their place in the ensemble.
        fits_by_network = []
        for network in networks:
            ensembles = [list(islice(replicas, network.ensemble)) for _ in tasks]
            fits_by_network.append([network._fit_from(ensemble) for ensemble in ensembles])
        return fits_by_network

    @classmethod
    def trains_with(cls) -> type[Learner]:
        return Network

    def _settle_rescale(self, graph: GraphArrays) -> "Network":
        """Let the training graph decide whether rows are rescaled, so that no later graph is read in another way."""
        fields = {name: getattr(self, name) for name in Network.model_fields}
        fields["rescale"] = self.rescale and graph.rows_sum_to_one
        return Network.model_construct(**fields)

    def _training_data(self, graph: GraphArrays, tasks: Sequence[Task]) -> tuple[GraphArrays, Sequence[Task]]:
        return graph, tasks

    def _fit_from(self, replicas: list[Trained]) -> Fit:
        """Return the fit of one ensemble, which has diverged if any of its replicas has."""
        weights = [replica.weights for replica in replicas if replica.weights]
        model = None
        if len(weights) == len(replicas):
            model = NetworkScorer(self, stack_members(weights))
        device = any_gpu(replica.device for replica in replicas)
        return Fit(model, replicas[0].best_epoch, replicas[0].curve, device)

    @property
    def trains_inductively(self) -> bool:
        """Whether held-out nodes can be hidden from training. The consistency loss reads every node."""
        return not self.consistency

    def require_inductive(self) -> None:
        """Raise an `InputError` if the network trains with the consistency loss."""
        if not self.trains_inductively:
            raise not_inductive_error("consistency")

    @standard_torch_settings()
    def restore(self, arrays: Arrays, features: int, classes: int) -> "NetworkScorer":
        """Rebuild the ensemble from its weights, after checking their shapes, which the kernels take on trust.

        A plug-in's shapes go unchecked, since finding them would run code that the user has not trusted yet.
        """
        is_built_in = not (self.backbone.is_plugin() or self.objective.is_plugin())
        if is_built_in and not self._has_shapes_of(arrays, features, classes):
            template = "the weights do not suit their keys, {features:,} features and {classes:,} classes"
            raise InputError.of("damaged_weights", template, features=features, classes=classes)
        return NetworkScorer(self, {name: torch.tensor(array) for name, array in arrays.items()})

    def _has_shapes_of(self, arrays: Arrays, features: int, classes: int) -> bool:
        if features > max(array.size for array in arrays.values()):
            return False  # and building weights for a damaged number of features could take any amount of memory
        weights = initial_weights(self, features, classes, seed=0)
        expected_shapes = {name: (self.ensemble, *weight.shape) for name, weight in weights.items()}
        return expected_shapes == {name: array.shape for name, array in arrays.items()}


class SampledNetwork(Network):
    """This network trains on a sample of the graph. What it gives is an ordinary network, which scores all of it."""

    max_nodes: int
    max_edges: int

    def _training_data(self, graph: GraphArrays, tasks: Sequence[Task]) -> tuple[GraphArrays, Sequence[Task]]:
        return sample_for_training(graph, tasks, self.backbone.depth, self.max_nodes, self.max_edges)


@dataclass(frozen=True)
class NetworkScorer(Scorer):
    """This scorer averages the outputs of a network's replicas. The first axis of each weight is the replica."""

    network: Network
    weights: Weights

    def reads_edges(self) -> bool:
        """Return whether the backbone passes any message."""
        return self.network.backbone.depth > 0

    def reads_labels(self) -> bool:
        """Return whether the backbone was trained with labels as inputs."""
        return self.network.backbone.shown_labels > 0

    def works_by_rows(self) -> bool:
        """Return whether a node's scores need its own row alone. A user's module always runs on the whole graph."""
        return self.network.backbone.batches_replicas and not self.reads_edges()

    def scores(
        self, graph: GraphArrays, nodes: IntArray | None = None, device: str = "cpu", known: Labelled = NO_LABELS
    ) -> Scores:
        """Return the replicas' mean logits, and their mean selection score if the objective has one."""
        threads = 1 if is_one_chunk(graph.num_nodes) else None  # on few rows, threads only wait for each other
        with standard_torch_settings(threads):
            if nodes is None:
                return self._scores_on_gpu_or_cpu(graph, None, device, known)
            distinct_nodes, row_of_node = np.unique(nodes, return_inverse=True)
            return self._scores_on_gpu_or_cpu(graph, distinct_nodes, device, known)[row_of_node]

    def _scores_on_gpu_or_cpu(self, graph: GraphArrays, nodes: IntArray | None, device: str, known: Labelled) -> Scores:
        """Let the CPU stand in for a GPU that runs out of memory, so that a trained model is never lost."""
        try:
            return self._scores(graph, nodes, torch.device(device), known)
        except RuntimeError as error:
            if device == "cpu" or not is_out_of_gpu_memory(error):
                raise
        logging.getLogger(__name__).warning(GPU_TOO_FULL)
        return self._scores(graph, nodes, CPU, known)

    @torch.no_grad()
    def _scores(self, graph: GraphArrays, nodes: IntArray | None, device: torch.device, known: Labelled) -> Scores:
        backbone = self.network.backbone
        subgraph = backbone.subgraph(self.network.view(graph), nodes, device)
        subgraph = subgraph.with_known_labels([known] if self.reads_labels() else [])
        logits = []
        selections = []
        for replica in range(self.network.ensemble):  # one at a time, so that a large graph needs one replica's memory
            weights = {name: weight[replica : replica + 1].to(device) for name, weight in self.weights.items()}
            compute_logits = partial(backbone.logits, weights, subgraph, Dropouts())
            hidden = None
            if self.network.objective.reads_hidden:
                outputs, hidden = logits_and_hidden(compute_logits, backbone.kind)
            else:
                outputs = compute_logits()
            num_classes = outputs.shape[2] - self.network.objective.extra_outputs
            logits.append(outputs[..., :num_classes])
            selection = self._selection(outputs, hidden, weights)
            if selection is not None:
                selections.append(selection)
        return Scores(_mean_over_replicas(logits), _mean_over_replicas(selections) if selections else None)

    def _selection(self, outputs: Tensor, hidden: Tensor | None, weights: Weights) -> Tensor | None:
        """Return the objective's own score (1, nodes) from one replica's outputs (1, nodes, outputs), if it has one."""
        chunks = []
        for first_row in range(0, max(outputs.shape[1], 1), SELECTOR_ROWS):
            rows = slice(first_row, first_row + SELECTOR_ROWS)
            hidden_rows = None if hidden is None else hidden[:, rows].mT
            selection = self.network.objective.selection(outputs[:, rows].mT, weights, hidden=hidden_rows)
            if selection is None:
                return None
            chunks.append(selection)
        return torch.cat(chunks, 1)

    def describe(self) -> str:
        """Return the backbone's name and what is unusual about the network, as in `sage (8 layers, known labels)`."""
        network = self.network
        details = []
        if network.loss.kind != "ce":
            details.append(f"{network.loss.kind} loss")
        if getattr(network.backbone.implementation, "layers", 2) != 2:
            details.append(f"{network.backbone.depth} layers")
        if self.reads_labels():
            details.append("known labels")
        if network.consistency:
            details.append("consistency")
        if network.ensemble > 1:
            details.append(f"{network.ensemble} networks")
        if not details:
            return network.backbone.kind
        return f"{network.backbone.kind} ({', '.join(details)})"

    def parts(self) -> list[StoredPart]:
        """Return the network's config with its weights."""
        return [StoredPart(self.network, {name: weight.numpy() for name, weight in self.weights.items()})]


def _mean_over_replicas(outputs: list[Tensor]) -> FloatArray:
    return torch.cat(outputs).mean(0).cpu().numpy()
