"""A blend is a scorer that sums its members' logits, with the weights that `mix` chooses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.devices import Hardware, any_gpu, standard_torch_settings
from nodecwr.core.passes import progress_of_part
from nodecwr.core.types import NO_LABELS, FloatArray, IntArray, Labelled, Progress, Scores, Task
from nodecwr.learners.learner import Fit, Learner, Scorer, StoredPart, score_in_chunks
from nodecwr.learners.mix import Mix

# On a large graph, scoring every node takes longer than training, so members are dropped for as long as the blend's
# loss rises by no more than a fraction. That goes up evenly between these numbers of nodes. Set by judgement.
LEAST_GAIN_BY_NODES = {50_000: 0, 200_000: 0.02}
# Members that read labels are misled by far fewer than they were trained with. As the share of labelled nodes falls
# from the first of these fractions of the fit's share to the second, the blend moves to its fallback. Set by
# judgement; `benchmarks/known_labels.py densities` measures the result.
FULL_MIX_DENSITY = 0.7
FALLBACK_DENSITY = 0.1


@dataclass(frozen=True)
class Blend(Scorer):
    """A blend averages each member's scorers over the folds, and sums the members with the weights of `mix`.

    Attributes:
        members: For each member, a scorer for each fold.
        mix: The weights for a graph in which about the share `density` of the nodes is labelled, as in the fit.
        fallback: The weights for a graph without labels. It is None if `mix` needs none, or if every member does.
        savings: What the fit skipped or shrank to save work, in words.
    """

    members: Sequence[Sequence[Scorer]]
    mix: Mix
    fallback: Mix | None = None
    density: float = 0
    savings: str = ""

    @classmethod
    def fit(
        cls,
        members: Sequence[Sequence[Scorer]],
        logits: Sequence[FloatArray],
        labels: IntArray,
        graph: GraphArrays,
        known: int,
    ) -> Self:
        """Choose the weights from each member's `logits` for nodes that it did not train on, and their `labels`.

        `known` is the number of labels that the members could read as inputs.
        """
        in_time = graph.time is not None
        sizes, gains = zip(*LEAST_GAIN_BY_NODES.items(), strict=True)
        least_gain = 0 if in_time else float(np.interp(graph.num_nodes, sizes, gains))
        mix = Mix.fit(logits, labels, least_gain=least_gain, in_time=in_time)
        label_free = [not member[0].reads_labels() for member in members]
        needs_labels = any(share > 0 and not is_free for share, is_free in zip(mix.shares, label_free, strict=True))
        fallback = None
        if needs_labels and any(label_free):
            fallback = Mix.fit(logits, labels, among=label_free, least_gain=least_gain)
        return cls(members, mix, fallback, density=known / graph.num_nodes)

    def member_shares(self) -> FloatArray:
        """Return each member's fraction of the mix or of the fallback, whichever is larger."""
        shares = np.array([mix.shares for mix in (self.mix, self.fallback) if mix is not None])
        return (shares / shares.sum(1, keepdims=True)).max(0)

    def trimmed(self) -> "Blend":
        """Return the blend without the members that have no weight, and with the others in order of their shares."""
        by_share = np.argsort(-np.array(self.mix.shares), kind="stable")
        worth = self.member_shares()
        kept = [int(member) for member in by_share if worth[member] > 0]
        fallback = None if self.fallback is None else self.fallback.only(kept)
        return Blend([self.members[member] for member in kept], self.mix.only(kept), fallback, self.density)

    @property
    def folds(self) -> int:
        """The number of scorers that each member has."""
        return len(self.members[0])

    def fold(self, number: int) -> "Blend":
        """Return the same blend of only those scorers that left out this fold."""
        return replace(self, members=[[member[number]] for member in self.members])

    def reads_edges(self) -> bool:
        """Return whether any member reads the edges."""
        return any(member[0].reads_edges() for member in self.members)

    def reads_labels(self) -> bool:
        """Return whether any member reads the known labels."""
        return any(member[0].reads_labels() for member in self.members)

    def works_by_rows(self) -> bool:
        """Return whether every member can score nodes in chunks at no extra cost."""
        return all(member[0].works_by_rows() for member in self.members)

    def scores(
        self, graph: GraphArrays, nodes: IntArray | None = None, device: str = "cpu", known: Labelled = NO_LABELS
    ) -> Scores:
        """Return the weighted sum of the members' logits, and the mean of any selection scores."""
        score = partial(self._scores, graph, device=device, known=known)
        if graph.is_large and self.works_by_rows():
            return score_in_chunks(score, graph, nodes)  # so that all folds find each chunk's table in the cache
        return score(nodes)

    def _scores(self, graph: GraphArrays, nodes: IntArray | None, device: str, known: Labelled) -> Scores:
        mix = self._mix_for(density=graph.labelled_share(known))
        logits = np.array(mix.offsets, np.float32)
        selections = []
        for share, member in zip(mix.shares, self.members, strict=True):
            if share == 0:
                continue
            for scorer in member:
                scores = scorer.scores(graph, nodes, device, known)
                logits = logits + share / self.folds * scores.logits
                if scores.selection is not None:
                    selections.append(scores.selection)
        return Scores(logits, np.mean(selections, 0) if selections else None)

    def _mix_for(self, density: float) -> Mix:
        """Return the weights for a graph in which this share of the nodes has a known label."""
        if self.fallback is None or density >= FULL_MIX_DENSITY * self.density:
            return self.mix
        weight = max(0, density / self.density - FALLBACK_DENSITY) / (FULL_MIX_DENSITY - FALLBACK_DENSITY)
        return self.mix.averaged_with(self.fallback, weight)

    def describe(self) -> str:
        """Return the members with their shares, as in `70% trees + 30% sign, in 5 folds`."""
        used = [(share, member[0]) for share, member in zip(self.mix.shares, self.members, strict=True) if share > 0]
        if len(used) == 1:
            description = used[0][1].describe()
        else:
            total = sum(self.mix.shares)
            description = " + ".join(f"{share / total:.0%} {scorer.describe()}" for share, scorer in used)
        if self.folds > 1:
            description += f", in {self.folds} folds"
        return description

    def describe_savings(self) -> str:
        """Return what the fit skipped or shrank to save work."""
        return self.savings

    def parts(self) -> list[StoredPart]:
        """Return the scorers' parts by member, and within a member by fold."""
        scorers = [scorer for member in self.members for scorer in member]
        return [part for scorer in scorers for part in scorer.parts()]


def fit_members(
    members: Sequence[Learner], graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress
) -> list[list[Fit]]:
    """Return, for each member, a fit for each task. Members of one class train together."""
    positions_by_class = defaultdict(list)
    for position, member in enumerate(members):
        positions_by_class[member.trains_with()].append(position)
    fits: dict[int, list[Fit]] = {}
    for number, (learner_class, positions) in enumerate(positions_by_class.items()):
        group = [members[position] for position in positions]
        group_progress = progress_of_part(progress, number, len(positions_by_class))
        with standard_torch_settings(hardware.threads):
            group_fits = learner_class.fit_each(group, graph, tasks, hardware, group_progress)
        group_progress(1)
        fits |= zip(positions, group_fits, strict=True)
    return [fits[position] for position in range(len(members))]


def blend_fits(graph: GraphArrays, fits: Sequence[Fit], task: Task, savings: str) -> Fit:
    """Blend the members' fits for one task, with weights chosen on its validation nodes.

    Members that diverged are left out. If all did, so has the result.
    """
    converged = []
    members = []
    val_logits = []
    for fit in fits:
        if fit.model:
            converged.append(fit)
            members.append([fit.model])
            val_logits.append(fit.model.scores(graph, task.val.nodes, fit.device, task.train).logits)
    if not converged:
        return fits[0]
    blend = Blend.fit(members, val_logits, task.val.labels, graph, known=len(task.train.nodes))
    leader = converged[np.argmax(blend.mix.shares)]
    return replace(leader, model=replace(blend.trimmed(), savings=savings), device=any_gpu(fit.device for fit in fits))
