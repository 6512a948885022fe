"""Cross-fitting trains a learner once for each fold, and lets the labels that each model left out choose the blend.

The early-stopping folds train first. Their labels choose how long each member of the blend trains, and which members
go on. The other folds follow those choices without looking at their own labels, so their scores can be tested.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product
from math import ceil

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.config import EpochConfig
from nodecwr.core.devices import Hardware, any_gpu
from nodecwr.core.passes import progress_of_part
from nodecwr.core.types import NO_LABELS, FloatArray, IntArray, Progress, Scores, Task
from nodecwr.data.folds import Folds
from nodecwr.learners.blend import Blend, fit_members
from nodecwr.learners.learner import Fit, Learner, Scorer
from nodecwr.learners.mix import Mix, levelled
from nodecwr.learners.network import Network
from nodecwr.learners.past import cut_to_past
from nodecwr.learners.scoring import KnownLabels

# These constants trade the time of a fit against its risk. They were set by hand, on twelve graphs.
# The other folds train this much longer than the best epoch, since a mean of several models overfits later than one.
EPOCH_FACTOR = 1.25
# A network whose targets change in each epoch stops too early from that noise. It gets this much more, times its
# share of the blend.
NOISY_EPOCH_FACTOR = 1.25
# A member's share of the first blend is uncertain by about this, over the root of the number of labels outside the
# commonest class. It gets the benefit of that doubt, or a dozen positives could drop the best member by chance.
SHARE_NOISE = 0.35
MIN_EPOCHS = 10
# One period whose rates have moved stops a member far too early. Chosen on the tasks that docs/time.md lists.
MIN_EPOCHS_IN_TIME = 100


@dataclass(frozen=True)
class OutOfFold:
    """These are the scores of the folds' nodes, each from the model that did not train on it, in the folds' order."""

    member_scores: Sequence[Scores]
    labels: IntArray
    fold_of_row: IntArray
    is_forward: bool

    def blended(self, without_fold: int | None = None) -> Scores:
        """Return the scores of all the rows, in the blend that their labels choose, less those of one fold.

        Folds that run forwards know nothing of later ones, so their scores end with that fold's rows.
        """
        num_rows = len(self.labels)
        if self.is_forward and without_fold is not None:
            num_rows = int(np.count_nonzero(self.fold_of_row <= without_fold))
        chooses = np.flatnonzero(self.fold_of_row[:num_rows] != without_fold)
        logits = self.member_logits(without_fold)
        chosen_on = [member_logits[chooses] for member_logits in logits]
        mix = Mix.fit(chosen_on, self.labels[chooses], in_time=self.is_forward)
        selections = [scores.selection for scores in self.member_scores if scores.selection is not None]
        return Scores(mix.of(logits), np.mean(selections, axis=0) if selections else None)[:num_rows]

    def member_logits(self, without_fold: int | None = None) -> list[FloatArray]:
        """Return the logits on which a blend and a threshold are chosen. Those of `without_fold` stay as they are.

        A forward fold's model misses a change in the classes' rates that the later models have trained on. Calibration
        would add that change to them a second time, so each fold is first brought to its own rates.
        """
        if not self.is_forward:
            return [scores.logits for scores in self.member_scores]
        logits = [scores.logits.copy() for scores in self.member_scores]
        for member_logits, fold in product(logits, set(self.fold_of_row.tolist()) - {without_fold}):
            rows = self.fold_of_row == fold
            member_logits[rows] = levelled(member_logits[rows], self.labels[rows])
        return logits


@dataclass(frozen=True)
class _Member:
    """One member of the blend, with its fit for each fold so far."""

    learner: Learner
    least_share: float
    fits: list[Fit]

    @property
    def models(self) -> list[Scorer]:
        return [fit.model for fit in self.fits if fit.model]

    @property
    def diverged(self) -> bool:
        return len(self.models) < len(self.fits)


@dataclass(frozen=True)
class CrossFitted:
    """This trains `learner` once without each of `folds`, whose `fold_of_node` gives each node its fold."""

    learner: Learner
    folds: Folds

    def fit(
        self, graph: GraphArrays, task: Task, known: KnownLabels, hardware: Hardware, progress: Progress | None
    ) -> tuple[Fit, OutOfFold | None]:
        """Return the mean of the folds' models, and the out-of-fold scores, which are None if every member diverged.

        `task.train` holds all the labels, and `known` says how to hide them from their own nodes.
        """
        tasks = self.folds.tasks(task)
        stopping_tasks = tasks[: self.folds.num_stopping]
        lineup = self._one_folds_share().lineup(graph, tasks[0])
        fits = self._fit_members(lineup.learners, graph, stopping_tasks, hardware, progress_of_part(progress, 0, 2))
        diverged = replace(fits[0][0], model=None)
        members = _converged(
            [_Member(*member, its_fits) for member, its_fits in zip(lineup.members, fits, strict=True)]
        )
        if not members:
            return diverged, None

        first_blend, first_scores = self._blend(graph, members, stopping_tasks, known)
        min_epochs = MIN_EPOCHS_IN_TIME if first_scores.is_forward else MIN_EPOCHS
        members = _survivors(members, first_blend, first_scores.labels, min_epochs)
        members = self._train_blindly(
            graph, members, tasks[len(stopping_tasks) :], hardware, progress_of_part(progress, 1, 2)
        )
        if not members:
            return diverged, None

        blend, out_of_fold = self._blend(graph, members, tasks, known)
        leader = members[np.argmax(blend.mix.shares)]
        model = replace(blend.trimmed(), savings=lineup.describe_savings())
        return replace(leader.fits[0], model=model, device=_device_of(members)), out_of_fold

    def _one_folds_share(self) -> Learner:
        """Return the learner for one fold. The folds are its ensemble, or a part of it."""
        if not isinstance(self.learner, EpochConfig):
            return self.learner
        return self.learner.model_copy(update={"ensemble": ceil(self.learner.ensemble / self.folds.count)})

    def _blend(
        self, graph: GraphArrays, members: Sequence[_Member], tasks: Sequence[Task], known: KnownLabels
    ) -> tuple[Blend, OutOfFold]:
        """Score each fold with the models that left it out, and weigh the members by those scores."""
        device = _device_of(members)
        member_scores = []
        for member in members:
            fold_scores = []
            for model, task in zip(member.models, tasks, strict=True):
                if len(task.val.nodes):
                    fold_scores.append(known.scores(model, graph, device, task.val.nodes))
            member_scores.append(Scores.joined(fold_scores))

        labels = np.concatenate([task.val.labels for task in tasks])
        fold_of_row = np.repeat(np.arange(len(tasks)), [len(task.val.nodes) for task in tasks])
        num_labels = len(tasks[-1].train.nodes) + len(tasks[-1].val.nodes)
        out_of_fold = OutOfFold(member_scores, labels, fold_of_row, is_forward=self.folds.time is not None)
        blend = Blend.fit([member.models for member in members], out_of_fold.member_logits(), labels, graph, num_labels)
        return blend, out_of_fold

    def _train_blindly(
        self, graph: GraphArrays, members: list[_Member], tasks: Sequence[Task], hardware: Hardware, progress: Progress
    ) -> list[_Member]:
        """Add each member's fits for `tasks`, without showing it their validation labels."""
        blind_tasks = [replace(task, val=NO_LABELS) for task in tasks]
        if self.folds.time is None:
            # Only tasks of one size can train together.
            batches = [list(batch) for _, batch in groupby(blind_tasks, lambda task: len(task.train.nodes))]
        else:
            batches = [[task] for task in blind_tasks]
        for number, batch in enumerate(batches):
            learners = [member.learner for member in members]
            if self.folds.time is not None and batch is batches[-1] and isinstance(self.learner, EpochConfig):
                # The last forward fold's models score new nodes without the others', so they are the whole ensemble.
                learners = [learner.model_copy(update={"ensemble": self.learner.ensemble}) for learner in learners]
            batch_progress = progress_of_part(progress, number, len(batches))
            new_fits = self._fit_members(learners, graph, batch, hardware, batch_progress)
            members = [replace(member, fits=member.fits + fits) for member, fits in zip(members, new_fits, strict=True)]
        return _converged(members)

    def _fit_members(
        self,
        learners: Sequence[Learner],
        graph: GraphArrays,
        tasks: Sequence[Task],
        hardware: Hardware,
        progress: Progress,
    ) -> list[list[Fit]]:
        """Return each learner's fits. A forward fold comes alone, and trains on the graph of its own past."""
        if self.folds.time is not None:
            graph, task = cut_to_past(graph, *tasks)
            tasks = [task]
        return fit_members(learners, graph, tasks, hardware, progress)


def _survivors(members: Sequence[_Member], blend: Blend, labels: IntArray, min_epochs: int) -> list[_Member]:
    """Drop the members that lose in the blend that `labels` chose, and fix how long the others train."""
    shares = blend.member_shares()
    num_uncommon = len(labels) - np.bincount(labels).max()
    doubt = SHARE_NOISE / max(num_uncommon, 1) ** 0.5
    survivors = []
    for member, share in zip(members, shares, strict=True):
        if share < min(member.least_share - doubt, shares.max()):
            continue
        learner = member.learner
        if isinstance(learner, EpochConfig):
            is_noisy = isinstance(learner, Network) and learner.backbone.shown_labels > 0
            factor = EPOCH_FACTOR + (NOISY_EPOCH_FACTOR * share if is_noisy else 0)
            best_epoch = np.mean([fit.best_epoch for fit in member.fits])
            epochs = min(max(ceil(factor * best_epoch), min_epochs), learner.max_epochs)
            learner = learner.model_copy(update={"max_epochs": epochs})
        survivors.append(replace(member, learner=learner))
    return survivors


def _converged(members: Sequence[_Member]) -> list[_Member]:
    return [member for member in members if not member.diverged]


def _device_of(members: Sequence[_Member]) -> str:
    return any_gpu(fit.device for member in members for fit in member.fits)
