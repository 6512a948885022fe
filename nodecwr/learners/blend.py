"""A weighted sum of scorers' logits, and choosing its weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

import numpy as np
import scipy  # loads scipy.optimize, which is slow to import, on first use
from pydantic import Field, NonNegativeFloat
from scipy.special import log_softmax

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.devices import Hardware, any_gpu, arithmetic
from nodecwr.core.passes import part_of
from nodecwr.core.settings import Settings
from nodecwr.core.types import NO_LABELS, FloatArray, IntArray, Labelled, Progress, Scores, Task
from nodecwr.learners.learner import Fit, Learner, Scorer, StoredPart, in_chunks

# How strongly shares are drawn together, and offsets to 0, in validation nodes' worth of log-loss.
EVENNESS, OFFSET_PRIOR = 2.0, 4.0
MIN_SHARE = 0.03
LEAST_GAIN_IF_LARGE = 0.02  # there, scoring every node takes longer than training
# As labels thin out from the second share of the fit's to the first, the blend gives way to one that reads none.
TOO_FEW, ENOUGH = 0.1, 0.7


class Mix(Settings):
    """A weight for each member's logits, and an offset for each class."""

    shares: tuple[NonNegativeFloat, ...] = Field(min_length=1)
    offsets: tuple[float, ...] = (0,)

    @classmethod
    def fit(
        cls, logits: Sequence[FloatArray], labels: IntArray, among: Sequence[bool] | None = None, least_gain: float = 0
    ) -> Self:
        """The least log-loss with no negative share, and none outside `among`.

        Nor do members get one whose share would be slight, or who take less than `least_gain` of the loss off.
        """
        stacked, used = np.stack(logits, dtype=np.float64), np.flatnonzero(among or [True] * len(logits))
        loss, found, offsets = _least_loss(stacked[used], labels)
        if (slight := found < MIN_SHARE * found.sum()).any():
            loss, found, offsets = _least_loss(stacked[used := used[~slight]], labels)
        while least_gain and len(used) > 1:
            without = [_least_loss(stacked[used[used != member]], labels) for member in used]
            if without[idlest := np.argmin([own[0] for own in without])][0] > (1 + least_gain) * loss:
                break
            (_, found, offsets), used = without[idlest], np.delete(used, idlest)
        shares = np.zeros(len(logits))
        shares[used] = found
        return cls(shares=tuple(shares), offsets=tuple(offsets))

    def of(self, logits: Sequence[FloatArray]) -> FloatArray:
        weighted = (share * own for share, own in zip(self.shares, logits, strict=True))
        return sum(weighted, np.array(self.offsets, np.float32))

    def only(self, members: Sequence[int]) -> "Mix":
        return Mix(shares=tuple(self.shares[member] for member in members), offsets=self.offsets)


@dataclass(frozen=True)
class Blend(Scorer):
    """Each member has a scorer for each fold. `mix` suits the `density` of labels of the fit, and `fallback` none."""

    members: Sequence[Sequence[Scorer]]
    mix: Mix
    fallback: Mix | None = None
    density: float = 0

    @classmethod
    def fit(
        cls,
        members: Sequence[Sequence[Scorer]],
        logits: Sequence[FloatArray],
        labels: IntArray,
        graph: GraphArrays,
        known: int,
    ) -> Self:
        """From each member's `logits` for some nodes that it did not train on, in a graph with `known` labels."""
        gain = LEAST_GAIN_IF_LARGE if graph.is_large else 0
        mix, blind = Mix.fit(logits, labels, None, gain), [not member[0].reads_labels() for member in members]
        leans = any(share and not own for share, own in zip(mix.shares, blind, strict=True))
        fallback = Mix.fit(logits, labels, blind, gain) if leans and any(blind) else None
        return cls(members, mix, fallback, known / graph.num_nodes)

    def worth(self) -> FloatArray:
        """Each member's part of the mix or of the fallback, whichever is more."""
        shares = np.array([mix.shares for mix in (self.mix, self.fallback) if mix])
        return (shares / shares.sum(1, keepdims=True)).max(0)

    def trimmed(self) -> "Blend":
        """Without idle members, and with the leading one first."""
        order = np.argsort(-np.array(self.mix.shares), kind="stable")
        kept = order[self.worth()[order] > 0].tolist()
        fallback = self.fallback and self.fallback.only(kept)
        return Blend([self.members[member] for member in kept], self.mix.only(kept), fallback, self.density)

    @property
    def folds(self) -> int:
        return len(self.members[0])

    def fold(self, number: int) -> "Blend":
        return replace(self, members=[[member[number]] for member in self.members])

    def reads_edges(self) -> bool:
        return any(member[0].reads_edges() for member in self.members)

    def reads_labels(self) -> bool:
        return any(member[0].reads_labels() for member in self.members)

    def works_by_rows(self) -> bool:
        return all(member[0].works_by_rows() for member in self.members)

    def scores(
        self, graph: GraphArrays, nodes: IntArray | None = None, device: str = "cpu", known: Labelled = NO_LABELS
    ) -> Scores:
        mix = self._mix_for(len(known.nodes) / graph.num_nodes)
        used = [(share, one) for share, member in zip(mix.shares, self.members, strict=True) if share for one in member]

        def of_nodes(nodes: IntArray | None) -> Scores:
            logits, selections = np.array(mix.offsets, np.float32), list[FloatArray]()
            for share, scorer in used:
                own = scorer.scores(graph, nodes, device, known)
                logits = logits + share / self.folds * own.logits
                selections += [] if own.selection is None else [own.selection]
            return Scores(logits, np.mean(selections, 0) if selections else None)

        # The folds then share each chunk's table.
        return in_chunks(of_nodes, graph, nodes) if graph.is_large and self.works_by_rows() else of_nodes(nodes)

    def _mix_for(self, density: float) -> Mix:
        if self.fallback is None or density >= ENOUGH * self.density:
            return self.mix
        trust = max(0, density / self.density - TOO_FEW) / (ENOUGH - TOO_FEW)
        ends = zip(self.mix, self.fallback, strict=True)
        return Mix(
            **{name: tuple(trust * np.array(one) + (1 - trust) * np.array(two)) for (name, one), (_, two) in ends}
        )

    def describe(self) -> str:
        used = [(share, member[0]) for share, member in zip(self.mix.shares, self.members, strict=True) if share]
        total, several = sum(self.mix.shares), len(used) > 1
        said = " + ".join(f"{share / total:.0%} " * several + one.describe() for share, one in used)
        return said + f", in {self.folds} folds" * (self.folds > 1)

    def parts(self) -> list[StoredPart]:
        return [part for member in self.members for scorer in member for part in scorer.parts()]


def fit_members(
    members: Sequence[Learner], graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress
) -> list[list[Fit]]:
    """Each member's fit for each task."""
    groups, fits = [list(group) for _, group in groupby(members, type)], []
    for number, group in enumerate(groups):
        with arithmetic(hardware.threads):
            fits += group[0].fit_each(group, graph, tasks, hardware, part_of(progress, number, len(groups)))
    return fits


def blended(graph: GraphArrays, fits: Sequence[Fit], task: Task) -> Fit:
    """The members' fits for one task, weighed by its validation nodes alone."""
    sound = [(fit, fit.model) for fit in fits if fit.model]
    if not sound:
        return fits[0]
    logits = [model.scores(graph, task.val.nodes, fit.device, task.train).logits for fit, model in sound]
    blend = Blend.fit([[model] for _, model in sound], logits, task.val.labels, graph, len(task.train.nodes))
    leader = sound[np.argmax(blend.mix.shares)][0]
    return replace(leader, model=blend.trimmed(), device=any_gpu(fit.device for fit in fits))


def _least_loss(stacked: FloatArray, labels: IntArray) -> tuple[float, FloatArray, FloatArray]:
    """That loss, the shares and offsets, for logits of (members, nodes, classes)."""
    members, one_hot = len(stacked), labels[:, None] == np.arange(stacked.shape[2])
    usual = np.concatenate([np.full(members, 1 / members), np.zeros(stacked.shape[2])])
    pull = np.where(usual, EVENNESS, OFFSET_PRIOR)

    def loss_and_gradient(values: FloatArray) -> tuple[float, FloatArray]:
        log_p = log_softmax(np.einsum("m,mnk->nk", values[:members], stacked) + values[members:], axis=1)
        errors, gap = np.exp(log_p) - one_hot, values - usual
        gradient = np.concatenate([np.einsum("nk,mnk->m", errors, stacked), errors.sum(0)])
        return -log_p[one_hot].sum() + pull @ gap**2, gradient + 2 * pull * gap

    bounds = [(0, None) if share else (None, None) for share in usual]
    found = scipy.optimize.minimize(loss_and_gradient, usual, jac=True, bounds=bounds)
    shares, offsets = np.split(found.x, [members])
    return found.fun, shares if shares.any() else usual[:members] / 100, offsets
