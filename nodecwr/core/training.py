"""This module is the one training loop, for every backbone, loss and objective.

A replica is one network: a seed, a fold or a member of an ensemble. A batch of replicas trains in one pass over the
same subgraphs, while each has its own weights, dropout and early stopping. Every tensor has the replica axis first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter

from nodecwr.core.backbones.hidden import logits_and_hidden
from nodecwr.core.base_objective import ObjectiveSetup, Outputs, StepNodes, smoothed_one_hot
from nodecwr.core.config import TrainConfig
from nodecwr.core.consistency import consistency_loss, consistency_targets
from nodecwr.core.cuda_graph import CudaGraphReplay
from nodecwr.core.monitors import calibrated_log_loss, error_rate
from nodecwr.core.ops import adam_step, copy_replicas, native_view
from nodecwr.core.ops.adam import Adam
from nodecwr.core.ops.dropout import EPOCH_STRIDE, Dropouts
from nodecwr.core.ops.tape import Tape
from nodecwr.core.stopping import Stopping
from nodecwr.core.subgraph import Subgraph
from nodecwr.core.types import FloatArray, Labelled, Scores, Task
from nodecwr.core.views import ReplicaView, Subgraphs
from nodecwr.core.weights import Weights

# Without validation nodes, the weights are averaged over about one part in this many of the epochs. More parts follow
# the last epochs more closely, and smooth less. It was set by judgement.
AVERAGING_PARTS = 10


@dataclass(frozen=True)
class Replica:
    """A replica is one network to train. `member` is its place in the ensemble of the task's seed."""

    task: Task
    member: int


@dataclass(frozen=True)
class Trained:
    """This is the result of training one replica.

    Attributes:
        weights: Those of the best epoch, or None if training diverged.
        best_epoch: Counts from 1.
        curve: (epochs, 2), the training objective and the monitored validation value.
        device: "cpu" or "cuda".
    """

    weights: Weights | None
    best_epoch: int
    curve: FloatArray
    device: str


def train(
    config: TrainConfig, subgraphs: Subgraphs, replicas: Sequence[Replica], on_epochs: Callable[[int], None]
) -> list[Trained]:
    """Train the replicas together until each has stopped, and return their results in order.

    `on_epochs` is told how many of the len(replicas) × max_epochs epochs have been run, or skipped by stopping early.
    """
    batch = Batch(config, subgraphs, replicas)
    watch = replicas[0].task.watch
    use_cuda_graph = subgraphs.device.type == "cuda" and config.suits_cuda_graph
    results: dict[int, Trained] = {}
    replica_of_row = list(range(len(replicas)))

    while replica_of_row:
        run_epochs = CudaGraphReplay(batch.epoch) if use_cuda_graph else batch.epoch
        # A smaller batch needs a new CUDA graph, which costs more than carrying a few stopped replicas along.
        shrink_at = len(replica_of_row) // 2 if use_cuda_graph else len(replica_of_row) - 1

        running = batch.stopping.running.tolist()
        while sum(running) > shrink_at:
            num_stopped = len(replicas) - sum(running)
            on_epochs(num_stopped * config.max_epochs + sum(running) * int(batch.step))
            run_epochs()
            running = batch.stopping.running.tolist()
            if watch and all(running):
                watch(int(batch.step), batch.val_scores)

        for row, replica in enumerate(replica_of_row):
            if not running[row]:
                results[replica] = batch.result(row)
        replica_of_row = [replica for replica in replica_of_row if replica not in results]
        batch.drop_stopped()

    on_epochs(len(replicas) * config.max_epochs)
    return [results[replica] for replica in range(len(replicas))]


def initial_weights(config: TrainConfig, features: int, classes: int, seed: int) -> Weights:
    """Return one replica's initial weights, the backbone's and the objective's, without the replica axis."""
    generator = torch.Generator().manual_seed(seed)
    outputs = classes + config.objective.extra_outputs
    backbone_weights = config.backbone.initial_weights(features, outputs, generator)
    objective_weights = config.objective.initial_weights(classes, generator)
    return backbone_weights | objective_weights


class Batch:
    """A batch holds the state of the replicas that train together.

    An epoch changes that state in place and reads no tensor's values in Python. So it can be recorded once and then
    replayed: as a CUDA graph on a GPU, and as a tape on the CPU.
    """

    def __init__(self, config: TrainConfig, subgraphs: Subgraphs, replicas: Sequence[Replica]) -> None:
        device = subgraphs.device
        tasks = [replica.task for replica in replicas]
        self.config = config
        self.subgraphs = subgraphs
        self.num_classes = tasks[0].classes
        self.monitor = config.monitor_used
        self.shown_share = config.backbone.shown_labels
        self.reads_hidden = config.objective.reads_hidden
        self.is_watched = tasks[0].watch is not None
        self.step = torch.zeros((), device=device)  # counts epochs
        self.stopping = Stopping(config, len(replicas), device)

        weight_seeds, dropout_seeds, objective_seeds = _seeds_of(replicas)
        self.random_keys = torch.tensor(dropout_seeds.view(np.int32), device=device)  # they move on in each epoch
        self._make_weights(weight_seeds)
        train_sets = [task.train for task in tasks]
        val_sets = [task.val for task in tasks]
        self._make_views(train_sets, val_sets)
        self._make_targets(train_sets, val_sets)

        setup = ObjectiveSetup(
            num_classes=self.num_classes,
            seeds=objective_seeds.tolist(),
            train=StepNodes(subgraphs.graph.seen, subgraphs.train_targets, train_sets),
            val=StepNodes(subgraphs.graph, subgraphs.val_targets, val_sets),
            lr=config.lr,
            weight_decay=config.weight_decay,
            device=device,
        )
        self.backbone_state = config.backbone.training_state(
            self.weights, subgraphs.train, config.lr, config.weight_decay
        )
        self.loss_state = config.loss.training_state()
        self.objective_state = config.objective.training_state(setup)
        self._prepare_epochs()

    def _make_weights(self, seeds: np.ndarray) -> None:
        """Draw each replica's weights and stack them. Those that are trained get Adam's two moments."""
        num_features = self.subgraphs.graph.x.shape[1]
        by_replica = [initial_weights(self.config, num_features, self.num_classes, int(seed)) for seed in seeds]
        self.weights: Weights = {}
        self.best_weights: Weights = {}
        self.momenta: Weights = {}
        self.variances: Weights = {}
        for name, first_replicas_weight in by_replica[0].items():
            stacked = torch.stack([weights[name].data for weights in by_replica]).to(self.subgraphs.device)
            self.weights[name] = stacked
            self.best_weights[name] = stacked.clone()
            if isinstance(first_replicas_weight, Parameter):
                self.momenta[name] = torch.zeros_like(stacked)
                self.variances[name] = torch.zeros_like(stacked)
                stacked.requires_grad_()

    def _make_views(self, train_sets: list[Labelled], val_sets: list[Labelled]) -> None:
        """Find each replica's nodes in the two subgraphs. Only training labels are ever inputs."""
        subgraphs = self.subgraphs
        input_labels = train_sets if self.shown_share else []
        self.train_view = ReplicaView.of(subgraphs.train, subgraphs.train_targets, train_sets, input_labels)
        self.val_view: ReplicaView | None = None
        if subgraphs.val:
            self.val_view = ReplicaView.of(subgraphs.val, subgraphs.val_targets, val_sets, input_labels)

    def _make_targets(self, train_sets: list[Labelled], val_sets: list[Labelled]) -> None:
        """Turn the labels into weights on the loss's prices, and make room for the consistency targets."""
        config = self.config
        device = self.subgraphs.device
        train_labels = torch.tensor(np.stack([labelled.labels for labelled in train_sets]), device=device)
        self.val_labels = torch.tensor(np.stack([labelled.labels for labelled in val_sets]), device=device)
        self.train_label_weights = config.objective.label_weights(train_labels, self.num_classes, config.smoothing)
        if self.monitor == "objective":
            self.val_label_weights = config.objective.label_weights(self.val_labels, self.num_classes, config.smoothing)
        else:
            num_outputs = self.train_label_weights.shape[1]
            self.val_label_weights = smoothed_one_hot(self.val_labels, num_outputs, config.smoothing)

        num_targets = len(self.subgraphs.train.nodes) if config.consistency else 0
        self.consistency_targets = torch.zeros(len(train_sets), self.num_classes, num_targets, device=device)

    def epoch(self) -> None:
        """Take one training step, validate, and keep the weights of the replicas that improved."""
        if self.tape:
            objective, monitored = self.tape.run(self._train_and_validate)
        else:
            objective, monitored = self._train_and_validate()
        with torch.inference_mode():
            improved = self.stopping.record(objective, monitored)
            if self.val_labels.shape[1]:
                copy_replicas(self.best_weight_views, self.weight_views, improved)
            else:
                self._average_weights(torch.as_tensor(improved))
            self.backbone_state.keep_best(improved)
            self.objective_state.keep_best(improved)

    @torch.inference_mode()
    def val_scores(self) -> Scores:
        """Return the first replica's validation scores in the latest epoch. Only a watched batch keeps them."""
        outputs = self.val_outputs
        logits = outputs.logits[0, : self.num_classes].T.numpy(force=True)
        weights = {name: weight[:1] for name, weight in self.weights.items()}
        objective_weights = self.objective_state.current_weights(row=0)
        weights |= {name: weight[None] for name, weight in objective_weights.items()}
        selection = self.config.objective.selection(outputs.logits[:1], weights, hidden=outputs.hidden)
        if selection is None:
            return Scores(logits)
        return Scores(logits, selection[0].numpy(force=True))

    def result(self, row: int) -> Trained:
        """Return the result of the replica in this row, which has stopped."""
        self.loss_state.finish()
        curve = self.stopping.curve(row)
        weights = None
        if np.isfinite(curve).all():
            best_weights = {name: weight[row].cpu().clone() for name, weight in self.best_weights.items()}
            weights = self.backbone_state.finish(best_weights) | self.objective_state.finish(row)
        return Trained(weights, int(self.stopping.best_epoch[row]), curve, self.subgraphs.device.type)

    def drop_stopped(self) -> None:
        """Remove the replicas that have stopped, so that later epochs spend nothing on them."""
        running = torch.as_tensor(self.stopping.running)
        for tensors in (self.weights, self.best_weights, self.momenta, self.variances):
            for name, tensor in tensors.items():
                tensors[name] = tensor.detach()[running].requires_grad_(tensor.requires_grad)
        self.random_keys = self.random_keys[running]
        self.val_labels = self.val_labels[running]
        self.train_label_weights = self.train_label_weights[running]
        self.val_label_weights = self.val_label_weights[running]
        self.consistency_targets = self.consistency_targets[running]
        self.train_view = self.train_view[running]
        if self.val_view is not None:
            self.val_view = self.val_view[running]
        self.objective_state.keep(running)
        self.stopping.drop_stopped()
        self._prepare_epochs()

    def _prepare_epochs(self) -> None:
        """Make what refers to the memory of the current tensors: the optimiser, the weights' views and the tape."""
        config = self.config
        trained = [self.weights[name] for name in self.momenta]
        momenta = list(self.momenta.values())
        variances = list(self.variances.values())
        self.adam = Adam(trained, momenta, variances, self.step, config.lr, config.weight_decay)
        self.weight_views = [native_view(weight) for weight in self.weights.values()]
        self.best_weight_views = [native_view(weight) for weight in self.best_weights.values()]
        self.tape = Tape() if self._may_use_tape() else None

    def _may_use_tape(self) -> bool:
        """Return whether to try a tape. A plug-in may do something else in each epoch, so it is never replayed."""
        return self.subgraphs.device.type == "cpu" and not self.config.plugins()

    def _train_and_validate(self) -> tuple[Tensor, Tensor]:
        objective = self._training_step()
        with torch.inference_mode():
            monitored = self._validate()
        return objective, monitored

    def _outputs(self, view: ReplicaView, subgraph: Subgraph, dropouts: Dropouts) -> Outputs:
        """Run the backbone. Its outputs get the nodes innermost, so that a softmax over a few classes vectorises."""
        compute_logits = partial(self.backbone_state.logits, self.weights, subgraph, dropouts)
        hidden = None
        if self.reads_hidden:
            all_logits, all_hidden = logits_and_hidden(compute_logits, self.config.backbone.kind)
            hidden = view.select_labelled(all_hidden.mT)
        else:
            all_logits = compute_logits()
        all_logits = all_logits.mT.contiguous()
        return Outputs(view.select_labelled(all_logits), all_logits, hidden)

    def _training_step(self) -> Tensor:
        """Update the weights, and return each replica's objective from before the update."""
        self.random_keys.add_(EPOCH_STRIDE)
        dropouts = Dropouts(self.random_keys)
        subgraph, label_weights = self._split_labels_into_inputs_and_targets(dropouts)
        outputs = self._outputs(self.train_view, subgraph, dropouts)

        prices = self.loss_state.prices(outputs.logits, self.random_keys)
        losses = (prices * label_weights).sum(1)
        objective = self.objective_state.training_value(losses, outputs, self.weights, self.random_keys)
        if self.config.consistency:
            inconsistency = consistency_loss(outputs.all_logits.softmax(1), self.consistency_targets, self.step)
            objective = objective + self.config.consistency * inconsistency

        # The replicas are summed, since a mean would shrink each one's gradient against its weight decay.
        gradients = self.objective_state.backward(objective.sum(), self.adam.weights)
        adam_step(self.adam, gradients)
        return objective

    def _split_labels_into_inputs_and_targets(self, dropouts: Dropouts) -> tuple[Subgraph, Tensor]:
        """Return the subgraph with this epoch's input labels, and label weights that count only the other labels.

        A label is never both, since as an input it would come back to its own node.
        """
        subgraph = self.train_view.subgraph
        label_dropout = None if subgraph.labels is None else dropouts.next(1 - self.shown_share)
        if subgraph.labels is None or label_dropout is None:
            return subgraph, self.train_label_weights
        is_input = label_dropout.mask(subgraph.nodes) > 0
        num_labelled = len(self.subgraphs.train_targets)  # they are the subgraph's first nodes
        is_target = self.train_view.select_labelled(~is_input[:, None, :num_labelled]).float()
        target_share = is_target.mean(2, keepdim=True).clamp(min=1e-6)
        label_weights = self.train_label_weights * is_target / target_share
        return replace(subgraph, labels=subgraph.labels * is_input), label_weights

    def _validate(self) -> Tensor:
        """Run the network without dropout, renew the consistency targets, and return the monitored values."""
        if self.val_view is None:
            return self._ever_improving()
        outputs = self._outputs(self.val_view, self.val_view.subgraph, Dropouts())
        if self.config.consistency:
            class_shares = self.train_label_weights.mean(2, keepdim=True)
            self.consistency_targets.copy_(consistency_targets(outputs.all_logits.softmax(1), class_shares))
        if self.is_watched:
            self.val_outputs = outputs
        if not self.val_labels.shape[1]:
            return self._ever_improving()
        return self._monitored_value(outputs)

    def _monitored_value(self, outputs: Outputs) -> Tensor:
        logits = outputs.logits
        if self.monitor == "error":
            return error_rate(logits[:, : self.num_classes], self.val_labels)
        if self.monitor == "calibrated":
            return calibrated_log_loss(logits[:, : self.num_classes], self.val_labels)
        prices = self.loss_state.prices(logits, self.random_keys)
        losses = (prices * self.val_label_weights).sum(1)
        if self.monitor == "loss":
            return losses.mean(1)
        return self.objective_state.validation_value(losses, outputs, self.weights)

    def _ever_improving(self) -> Tensor:
        """Return a value that falls in each epoch, so that without validation nodes training runs to `max_epochs`."""
        return -self.step.expand(len(self.random_keys))

    def _average_weights(self, running: Tensor) -> None:
        """Move the kept weights towards the current ones, since there are no validation nodes to pick an epoch by."""
        rate = min(1.0, AVERAGING_PARTS / self.config.max_epochs)
        for name, weight in self.weights.items():
            if weight.is_floating_point():
                broadcast_shape = [-1] + [1] * (weight.dim() - 1)
                self.best_weights[name].lerp_(weight, running.view(broadcast_shape) * rate)


def _seeds_of(replicas: Sequence[Replica]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each replica's seeds for its weights, its dropout and its objective. None depends on the others'."""
    sequences = [np.random.SeedSequence([replica.task.seed, replica.member]) for replica in replicas]
    seeds = np.array([sequence.generate_state(3) for sequence in sequences])
    return seeds[:, 0], seeds[:, 1], seeds[:, 2]
