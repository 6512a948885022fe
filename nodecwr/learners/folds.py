"""Cross-fitting: each member trains once for each fold, and the labels that each fit left out choose the blend.

The first folds are pilots. Their labels choose how long each member trains, and which members go on. The other
folds follow those choices blindly, so their scores can be tested.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import ceil

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.devices import Hardware, any_gpu
from nodecwr.core.passes import part_of
from nodecwr.core.types import NO_LABELS, BoolArray, FloatArray, IntArray, Progress, Scores, Task
from nodecwr.learners.blend import Blend, Mix, fit_members
from nodecwr.learners.learner import Fit, Learner, Scorer
from nodecwr.learners.network import Network

GOES_ON_FROM, SLOW_GOES_ON_FROM, LEADS_FROM = 0.08, 0.2, 0.6  # a member's share of the pilots' blend
SURE_FROM = 600  # labels of the pilots
FEWEST_EPOCHS = 10
LONGER = 1.25  # than the pilots: a mean of several models overfits later than one
LEADER_LONGER = 2  # for a network whose targets change in each epoch, since that noise stops its pilot early

LeftOut = Callable[[Scorer, Task, str], FloatArray]  # the logits of a task's validation nodes, found on a device


@dataclass(frozen=True)
class CrossFit:
    """`logits` has each member's for all the folds' nodes, in the folds' order."""

    model: Blend
    device: str
    logits: Sequence[FloatArray]
    labels: IntArray

    def scores(self, chosen_by: BoolArray) -> Scores:
        """Of all those nodes, in the mix that only some of their labels choose."""
        return Scores(Mix.fit([own[chosen_by] for own in self.logits], self.labels[chosen_by]).of(self.logits))


def cross_fit(
    graph: GraphArrays,
    learner: Learner,
    tasks: Sequence[Task],
    pilots: int,
    left_out: LeftOut,
    hardware: Hardware,
    progress: Progress | None,
) -> CrossFit | None:
    """None if every member diverged. The folds are the ensemble, or part of it."""
    members = learner.model_copy(update={"ensemble": ceil(learner.ensemble / len(tasks))}).members(graph, tasks[0])
    fits = fit_members(members, graph, tasks[:pilots], hardware, part_of(progress, 0, 2))
    if not (first := _weighed(graph, fits, tasks[:pilots], left_out)):
        return None
    sound = [(one, own) for one, own in zip(members, fits, strict=True) if _sound(own)]
    members, fits = [], []
    for (member, own), worth in zip(sound, first.model.worth(), strict=True):
        if epochs := _epochs_from_here(member, own, worth, len(first.labels)):
            members.append(member.model_copy(update={"max_epochs": epochs}))
            fits.append(own)
    alike = [list(group) for _, group in groupby(tasks[pilots:], lambda task: len(task.train.nodes))]
    for number, group in enumerate(alike):
        blind = [replace(task, val=NO_LABELS) for task in group]
        more = fit_members(members, graph, blind, hardware, part_of(part_of(progress, 1, 2), number, len(alike)))
        fits = [own + others for own, others in zip(fits, more, strict=True)]
    whole = _weighed(graph, fits, tasks, left_out)
    return whole and replace(whole, model=whole.model.trimmed())


def _epochs_from_here(member: Learner, pilots: Sequence[Fit], worth: float, labels: int) -> int:
    """0 for one that is losing. Few labels may misjudge it, but are quick to train on unless epochs read the graph."""
    slow = isinstance(member, Network) and member.backbone.depth > 0
    noisy = isinstance(member, Network) and member.backbone.shown_labels > 0
    if worth < (SLOW_GOES_ON_FROM if slow else GOES_ON_FROM * (labels >= SURE_FROM)):
        return 0
    longer = LEADER_LONGER if noisy and worth >= LEADS_FROM else LONGER
    return min(max(ceil(longer * np.mean([fit.best_epoch for fit in pilots])), FEWEST_EPOCHS), member.max_epochs)


def _sound(fits: Sequence[Fit]) -> bool:
    return all(fit.model for fit in fits)


def _weighed(
    graph: GraphArrays, fits: Sequence[Sequence[Fit]], tasks: Sequence[Task], left_out: LeftOut
) -> CrossFit | None:
    if not (members := [[fit.model for fit in own if fit.model] for own in fits if _sound(own)]):
        return None
    device, labels = any_gpu(fit.device for own in fits for fit in own), np.hstack([task.val.labels for task in tasks])
    logits = [
        np.vstack([left_out(one, task, device) for one, task in zip(member, tasks, strict=True) if len(task.val.nodes)])
        for member in members
    ]
    known = len(tasks[-1].train.nodes) + len(tasks[-1].val.nodes)
    return CrossFit(Blend.fit(members, logits, labels, graph, known), device, logits, labels)
