"""The training loop. Replicas share nodes and nothing else: weights, dropout and stopping are their own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter

from nodecwr.core.config import TrainConfig
from nodecwr.core.consistency import consistency_targets, inconsistency
from nodecwr.core.losses import calibrated_log_loss
from nodecwr.core.objectives import smoothed
from nodecwr.core.ops import adam_step, copy_replicas, native_view
from nodecwr.core.ops.adam import Adam
from nodecwr.core.ops.dropout import EPOCH_STRIDE, Dropouts
from nodecwr.core.ops.tape import TAPE_BYTES, Tape
from nodecwr.core.replay import Replay
from nodecwr.core.stopping import Stopping
from nodecwr.core.subgraph import Subgraph
from nodecwr.core.types import FloatArray, Scores, Task
from nodecwr.core.views import Subgraphs, View
from nodecwr.core.weights import Weights

HELD_BYTES = 12  # by a tape, at least, for each hidden value: itself, its gradient and a layer's term


@dataclass(frozen=True)
class Replica:
    """One network to train: a task's seed, and its place in that seed's ensemble."""

    task: Task
    member: int


@dataclass(frozen=True)
class Trained:
    """A replica's best weights (None if it diverged), and its objective and monitored value in each epoch."""

    weights: Weights | None
    best_epoch: int
    curve: FloatArray
    device: str


def train(
    config: TrainConfig, subgraphs: Subgraphs, replicas: Sequence[Replica], on_epochs: Callable[[int], None]
) -> list[Trained]:
    """Train until each replica stops. `on_epochs` hears how many of all the replicas' epochs have been settled."""
    batch = Batch(config, subgraphs, replicas)
    replayed = subgraphs.device.type == "cuda" and config.recordable
    results: dict[int, Trained] = {}
    places = list(range(len(replicas)))
    while places:
        run_epochs = Replay(batch.epoch) if replayed else batch.epoch
        # Recording again costs more than a few stopped replicas that ride along.
        most_left = len(places) // 2 if replayed else len(places) - 1
        while (left := sum(running := batch.stopping.running.tolist())) > most_left:
            on_epochs((len(replicas) - left) * config.max_epochs + left * int(batch.step))
            run_epochs()
            if (watch := replicas[0].task.watch) and batch.stopping.running.all():
                watch(int(batch.step), batch.val_scores)
        results |= {place: batch.result(row) for row, place in enumerate(places) if not running[row]}
        places = [place for place in places if place not in results]
        batch.drop_stopped()
    on_epochs(len(replicas) * config.max_epochs)
    return [results[place] for place in range(len(replicas))]


class Batch:
    """The state of replicas that train together. An epoch changes it in place and never waits for the device."""

    def __init__(self, config: TrainConfig, subgraphs: Subgraphs, replicas: Sequence[Replica]) -> None:
        self.config, self.subgraphs, self.classes = config, subgraphs, replicas[0].task.classes
        self.monitor = config.monitor or config.objective.default_monitor
        count, device, self.watched = len(replicas), subgraphs.device, bool(replicas[0].task.watch)

        seeds = np.array([np.random.SeedSequence([one.task.seed, one.member]).generate_state(2) for one in replicas])
        self.keys = torch.tensor(seeds[:, 1].view(np.int32), device=device)
        initial = [initial_weights(config, subgraphs.features, self.classes, int(seed)) for seed in seeds[:, 0]]
        self.weights = {name: torch.stack([own[name].data for own in initial]).to(device) for name in initial[0]}
        self.best_weights = {name: value.clone() for name, value in self.weights.items()}
        trained = [name for name, value in initial[0].items() if isinstance(value, Parameter)]
        self.momenta = {name: torch.zeros_like(self.weights[name].requires_grad_()) for name in trained}
        self.variances = {name: torch.zeros_like(self.weights[name]) for name in trained}

        train, val = [one.task.train for one in replicas], [one.task.val for one in replicas]
        known = train if config.backbone.shown_labels else []
        self.train = View.of(subgraphs.train, subgraphs.train_targets, train, known)
        self.val = View.of(subgraphs.val, subgraphs.val_targets, val, known) if subgraphs.val else None
        train_labels = torch.tensor(np.stack([own.labels for own in train]), device=device)
        self.val_labels = torch.tensor(np.stack([own.labels for own in val]), device=device)
        self.train_weights = config.objective.label_weights(train_labels, self.classes, config.smoothing)
        self.val_weights = (
            config.objective.label_weights(self.val_labels, self.classes, config.smoothing)
            if self.monitor == "objective"
            else smoothed(self.val_labels, self.train_weights.shape[1], config.smoothing)
        )

        taught = len(subgraphs.train.nodes) if config.consistency else 0
        self.targets = torch.zeros(count, self.classes, taught, device=device)

        self.step = torch.zeros((), device=device)
        self.stopping = Stopping(config, count, device)
        self.trainee = config.backbone.trainee(self.weights, subgraphs.train, config.lr, config.weight_decay)
        self.pricer, self.valuer = config.loss.pricer(), config.objective.valuer(train_labels)
        self._bind()

    def _bind(self) -> None:
        """List once what every epoch would otherwise look up."""
        trained = [self.weights[name] for name in self.momenta]
        moments = list(self.momenta.values()), list(self.variances.values())
        self.adam = Adam(trained, *moments, self.step, self.config.lr, self.config.weight_decay)
        self.best_and_current = [list(map(native_view, own.values())) for own in (self.best_weights, self.weights)]
        backbone, ours = self.config.backbone, self.subgraphs.device.type == "cpu" and not self.config.plugins()
        hidden = len(self.keys) * len(self.subgraphs.train.nodes) * backbone.width * backbone.hidden_layers
        self.tape = Tape() if ours and HELD_BYTES * hidden <= TAPE_BYTES else None

    def epoch(self) -> None:
        objective, value = self.tape.run(self._learn_and_validate) if self.tape else self._learn_and_validate()
        with torch.inference_mode():
            improved = self.stopping.record(objective, value)
            best, current = self.best_and_current
            if self.val_labels.shape[1]:
                copy_replicas(best, current, improved)
            else:
                self._average(torch.as_tensor(improved))
            self.trainee.keep_best(improved)

    def _learn_and_validate(self) -> tuple[Tensor, Tensor]:
        objective = self._learn()
        with torch.inference_mode():
            return objective, self._validate()

    def _average(self, running: Tensor) -> None:
        """With nothing to pick a good epoch by, keep a running mean over about the last tenth of them."""
        for name, value in self.weights.items():
            if value.is_floating_point():
                rate = running.view(-1, *[1] * (value.dim() - 1)) * min(1.0, 10 / self.config.max_epochs)
                self.best_weights[name].lerp_(value, rate)

    def _logits(self, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        # With nodes innermost, a softmax over a handful of classes vectorises.
        return self.trainee.logits(self.weights, subgraph, dropouts).mT.contiguous()

    def _learn(self) -> Tensor:
        config = self.config
        dropouts = Dropouts(self.keys.add_(EPOCH_STRIDE))
        subgraph, label_weights = self._hide_targets(dropouts)
        logits = self._logits(subgraph, dropouts)
        labelled = self.train.own(logits)
        losses = (self.pricer.prices(labelled, self.keys) * label_weights).sum(1)
        objective = self.valuer.value(losses, labelled, self.weights, self.keys)
        if config.consistency:
            objective = objective + config.consistency * inconsistency(logits.softmax(1), self.targets, self.step)
        # A sum, since a mean would shrink each replica's gradient against its weight decay.
        adam_step(self.adam, torch.autograd.grad(objective.sum(), self.adam.weights, materialize_grads=True))
        return objective

    def _hide_targets(self, dropouts: Dropouts) -> tuple[Subgraph, Tensor]:
        """In one epoch a label is an input or a target, never both, since it would come back to its own node."""
        subgraph = self.train.subgraph
        if subgraph.labels is None or not (hiding := dropouts.next(1 - self.config.backbone.shown_labels)):
            return subgraph, self.train_weights
        shown = hiding.mask(subgraph.nodes) > 0
        hidden = self.train.own(~shown[:, None, : len(self.subgraphs.train_targets)]).float()
        label_weights = self.train_weights * hidden / hidden.mean(2, keepdim=True).clamp(min=1e-6)
        return replace(subgraph, labels=subgraph.labels * shown), label_weights

    def _validate(self) -> Tensor:
        """Without validation nodes each epoch counts as the best, so training runs to `max_epochs`."""
        if self.val is None:
            return -self.step.expand(len(self.keys))
        logits = self._logits(self.val.subgraph, Dropouts())
        if self.config.consistency:
            self.targets.copy_(consistency_targets(logits.softmax(1), self.train_weights.mean(2, keepdim=True)))
        logits = self.val.own(logits)
        if self.watched:
            self.val_logits = logits
        if not logits.shape[2]:
            return -self.step.expand(len(self.keys))
        if self.monitor == "error":
            top, guesses = logits[:, : self.classes].max(1)
            return ((guesses != self.val_labels) + 0 * top).mean(1)  # 0 * top lets NaN through
        if self.monitor == "calibrated":
            return calibrated_log_loss(logits[:, : self.classes], self.val_labels)
        losses = (self.pricer.prices(logits, self.keys) * self.val_weights).sum(1)
        if self.monitor == "loss":
            return losses.mean(1)
        return self.config.objective.value(losses, logits, self.weights, training=False)

    @torch.inference_mode()
    def val_scores(self) -> Scores:
        """The first replica's, in the latest epoch."""
        selection = self.config.objective.selection(self.val_logits, self.weights)
        logits = self.val_logits[0, : self.classes].T.numpy(force=True)
        return Scores(logits, None if selection is None else selection[0].numpy(force=True))

    def result(self, row: int) -> Trained:
        curve = self.stopping.curve(row)
        weights = {name: value[row].cpu().clone() for name, value in self.best_weights.items()}
        self.pricer.finish()
        kept = self.trainee.finish(weights) if np.isfinite(curve).all() else None
        return Trained(kept, int(self.stopping.best_epoch[row]), curve, self.subgraphs.device.type)

    def drop_stopped(self) -> None:
        running = torch.as_tensor(self.stopping.running)

        def rows(value: Tensor) -> Tensor:
            return value.detach()[running].requires_grad_(value.requires_grad)

        for weights in self.weights, self.best_weights, self.momenta, self.variances:
            weights.update({name: rows(value) for name, value in weights.items()})
        self.keys, self.val_labels, self.targets = map(rows, (self.keys, self.val_labels, self.targets))
        self.train_weights, self.val_weights = rows(self.train_weights), rows(self.val_weights)
        self.valuer.keep(running)
        self.train, self.val = self.train[running], self.val and self.val[running]
        self.stopping.drop_stopped()
        self._bind()


def initial_weights(config: TrainConfig, features: int, classes: int, seed: int) -> Weights:
    generator = torch.Generator().manual_seed(seed)
    weights = config.backbone.initial_weights(features, classes + config.objective.extra_outputs, generator)
    return weights | config.objective.initial_weights(classes, generator)
