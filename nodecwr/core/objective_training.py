"""This module trains a user's objective inside the one training loop.

Each replica has an instance of its own. If that is a torch module, its parameters train under `torch.optim.Adam`, with
the backbone's learning rate and weight decay, and it is saved as it was after the backbone's best epoch.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter
from torch.nn.parameter import is_lazy

from nodecwr.core.base_objective import Objective, ObjectiveSetup, ObjectiveState, Outputs, StepNodes
from nodecwr.core.module_snapshot import Snapshot, take_snapshot
from nodecwr.core.objective_instance import Build, ObjectiveInstance, load_instance, save_instance
from nodecwr.core.ops import NativeArray
from nodecwr.core.plugins import isolated_globals, reseed, tensors_agree
from nodecwr.core.subgraph import edge_index_of
from nodecwr.core.untrained_parameters import ParameterGuard
from nodecwr.core.weights import Weights
from nodecwr.errors import InputError

PARAMETER_ADVICE = (
    "Make the objective a torch.nn.Module, and make the parameter in __init__, which may name num_classes."
)
NO_GRADIENT_ADVICE = "selection uses it, but loss gave it no gradient in any epoch."


class _Step:
    """This holds the training or the validation nodes as tensors. Each is made only if an objective asks for it."""

    def __init__(self, step_nodes: StepNodes, device: torch.device) -> None:
        self._step_nodes = step_nodes
        self._device = device

    def labels(self, replica: int) -> Tensor:
        return self._copy(self._step_nodes.labelled[replica].labels)

    def nodes(self, replica: int) -> Tensor:
        return self._copy(self._step_nodes.labelled[replica].nodes)

    @cached_property
    def edge_index(self) -> Tensor:
        return self._copy(edge_index_of(self._step_nodes.graph.neighbours))

    @cached_property
    def row_of_node(self) -> Tensor:
        """Where each node of the graph is among the rows of `Outputs.all_logits`."""
        return self._copy(self._step_nodes.targets.argsort())

    def _copy(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array.astype(np.int64)).to(self._device)


class _Replica:
    """This is one replica's instance, with its optimiser and the snapshot of its best epoch."""

    def __init__(self, build: Build, number: int, seed: int, setup: ObjectiveSetup) -> None:
        self.number = number
        self._build = build
        self._seed = seed
        self.instance = build(seed)
        self.parameters = list(self.instance.parameters().values())
        self.guard = ParameterGuard(self.instance.kind, self.instance.plugin.loss, PARAMETER_ADVICE)
        self.optimiser = None
        if self.parameters:
            self.optimiser = torch.optim.Adam(self.parameters, setup.lr, weight_decay=setup.weight_decay)
        self.best_snapshot: Snapshot = {}

    @cached_property
    @torch.inference_mode(False)
    def validation_instance(self) -> ObjectiveInstance:
        """A torch module validates itself, since it holds the parameters. A plain class gets a second instance."""
        return self._build(self._seed) if self.instance.module is None else self.instance

    def trainable_parameters(self) -> list[Parameter]:
        """Return the parameters that can have a gradient now. An objective may freeze some for a while."""
        return [parameter for parameter in self.parameters if parameter.requires_grad and not is_lazy(parameter)]

    def snapshot(self) -> Snapshot:
        return {} if self.instance.module is None else take_snapshot(self.instance.module)

    def save(self, snapshot: Snapshot) -> Weights:
        return {} if self.instance.module is None else save_instance(self._build, self._seed, snapshot)

    def check_selection_parameters(self, logits: Tensor, hidden: Tensor | None) -> None:
        """Refuse a parameter that only `selection` uses and no optimiser holds, which `loss` would never reveal."""
        instance = self._build(self._seed)
        guard = ParameterGuard(instance.kind, instance.plugin.selection, PARAMETER_ADVICE)
        for _ in range(2):  # the guard needs two calls to tell a kept tensor from a temporary one
            guard.check(instance.selection(logits, hidden), allowed=instance.parameters().values())

    def check_saved_selection(self, logits: Tensor, hidden: Tensor | None) -> None:
        """Refuse a torch module whose `selection` uses an untrained parameter, or changes when it is saved."""
        loaded = load_instance(self._build, self.save(self.snapshot()))
        live_scores = self.instance.selection(logits.clone(), None if hidden is None else hidden.clone())

        trained = list(self.optimiser.state) if self.optimiser else []  # Adam keeps state once there is a gradient
        guard = ParameterGuard(self.instance.kind, self.instance.plugin.selection, NO_GRADIENT_ADVICE)
        guard.check(live_scores, allowed=trained)
        if not tensors_agree(live_scores, loaded.selection(logits, hidden)):
            raise InputError.of(
                "module_cannot_be_saved",
                "{plugin} cannot be saved: built again with its trained state, its selection gives other scores. "
                "Keep what it learns in parameters, buffers, or attributes that hold tensors, arrays, numbers or text.",
                plugin=self.instance.kind,
            )


class PluginObjectiveState(ObjectiveState):
    """This state gives each replica its own instance, which is called once an epoch and so may keep state."""

    def __init__(self, objective: Objective, build: Build, setup: ObjectiveSetup) -> None:
        super().__init__(objective)
        self._epoch = 0
        self._train = _Step(setup.train, setup.device)
        self._val = _Step(setup.val, setup.device)
        # A plain class is built from one seed everywhere, since a model saves nothing of it and builds it again.
        seeds = setup.seeds if build(0).module is not None else [0] * len(setup.seeds)
        self._replicas = [_Replica(build, number, seed, setup) for number, seed in enumerate(seeds)]
        self._latest_outputs: Outputs | None = None

    def training_value(self, losses: Tensor, outputs: Outputs, weights: Weights, random_keys: Tensor) -> Tensor:
        self._epoch += 1
        self._latest_outputs = outputs
        inputs = [tensor for tensor in (losses, *outputs) if tensor is not None]
        values = []
        with isolated_globals(seed=0):
            for row, seed in enumerate(random_keys.tolist()):
                replica = self._replicas[row]
                reseed(seed)
                value = self._loss(replica.instance, self._train, row, losses, outputs)
                replica.guard.check(value, allowed=[*inputs, *replica.parameters])
                values.append(value)
        if self._epoch == 1 and self._replicas[0].instance.has_selection:
            self._replicas[0].check_selection_parameters(*self._selection_inputs(row=0))
        return torch.stack(values).float()

    def backward(self, total: Tensor, weights: Sequence[Tensor]) -> Sequence[Tensor]:
        parameters = [parameter for replica in self._replicas for parameter in replica.trainable_parameters()]
        if not parameters:
            return super().backward(total, weights)
        gradients = torch.autograd.grad(total, [*weights, *parameters], allow_unused=True)

        # As in plain PyTorch, a parameter without a gradient is left alone, so it does not decay during a warm-up.
        for parameter, gradient in zip(parameters, gradients[len(weights) :], strict=True):
            parameter.grad = gradient
        for replica in self._replicas:
            if replica.optimiser:
                replica.optimiser.step()
                replica.optimiser.zero_grad()
        pairs = zip(weights, gradients[: len(weights)], strict=True)
        return [torch.zeros_like(weight) if gradient is None else gradient for weight, gradient in pairs]

    def validation_value(self, losses: Tensor, outputs: Outputs, weights: Weights) -> Tensor:
        values = []
        with isolated_globals(seed=0):
            for row, replica in enumerate(self._replicas):
                reseed(0)  # with the same seed in every epoch, a random objective does not pick its best epoch by luck
                values.append(self._loss(replica.validation_instance, self._val, row, losses, outputs))
        return torch.stack(values).float()

    def keep_best(self, improved: NativeArray) -> None:
        for replica in compress(self._replicas, improved.tolist()):
            replica.best_snapshot = replica.snapshot()

    def current_weights(self, row: int) -> Weights:
        replica = self._replicas[row]
        return replica.save(replica.snapshot())

    def finish(self, row: int) -> Weights:
        replica = self._replicas[row]
        if replica.instance.module is not None and replica.instance.has_selection:
            replica.check_saved_selection(*self._selection_inputs(row))
        return replica.save(replica.best_snapshot)

    def keep(self, running: Tensor) -> None:
        self._replicas = list(compress(self._replicas, running.tolist()))

    def _loss(self, instance: ObjectiveInstance, step: _Step, row: int, losses: Tensor, outputs: Outputs) -> Tensor:
        """Call the instance of the replica in this row. It gets copies, which it may change."""
        number = self._replicas[row].number
        keywords: dict[str, Any] = {}
        if "epoch" in instance.loss_arguments:
            keywords["epoch"] = self._epoch
        if "losses" in instance.loss_arguments:
            keywords["losses"] = losses[row].clone()
        if "nodes" in instance.loss_arguments:
            keywords["nodes"] = step.nodes(number)
        if "edge_index" in instance.loss_arguments:
            keywords["edge_index"] = step.edge_index.clone()
        if "all_logits" in instance.loss_arguments:
            keywords["all_logits"] = outputs.all_logits[row].T.index_select(0, step.row_of_node)
        if "hidden" in instance.loss_arguments:
            keywords["hidden"] = nodes_first(outputs.hidden, row)
        logits = nodes_first(outputs.logits, row)
        return instance.loss(logits, step.labels(number), keywords, training=step is self._train)

    @torch.no_grad()
    def _selection_inputs(self, row: int) -> tuple[Tensor, Tensor | None]:
        """Return a replica's logits and hidden layer from the latest training step, to try `selection` on."""
        outputs = self._latest_outputs
        assert outputs is not None
        hidden = None if outputs.hidden is None else nodes_first(outputs.hidden, row)
        return nodes_first(outputs.logits, row), hidden


def nodes_first(values: Tensor | None, row: int) -> Tensor:
    """Return one replica's row of (replicas, channels, nodes) as (nodes, channels), in a copy."""
    assert values is not None
    return values[row].T.clone(memory_format=torch.contiguous_format)
