"""This is the one pipeline that `fit` and a sweep's trials both run.

    make_split  ->  Problem.of  ->  train_and_score  ->  rules.protocol.evaluate

It stops at scores. So a sweep can store them and try many rules later, and its workers never hold the labels of
calibration nodes, nor those of test nodes that are kept apart.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from nodecwr.classifier.causality import require_causal_model
from nodecwr.core.arrays import GraphArrays
from nodecwr.core.devices import Hardware
from nodecwr.core.passes import progress_of_part
from nodecwr.core.types import IntArray, Labelled, Progress, Scores, Task
from nodecwr.data.folds import NO_FOLD, Folds, fold_name
from nodecwr.data.graph import Graph
from nodecwr.data.identity import hash_ids, ids_of
from nodecwr.data.inductive import InductiveView
from nodecwr.data.splits import Split
from nodecwr.learners.absent_classes import OutputClasses, WidenedScorer
from nodecwr.learners.cross_fitting import CrossFitted
from nodecwr.learners.learner import Fit, Learner
from nodecwr.learners.past import cut_to_past
from nodecwr.learners.scoring import NO_GROUP, KnownLabels, masking_groups
from nodecwr.learners.seeds import fit_seeds, hardware_for


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """A problem is all that one seed may learn from, and the nodes whose scores are wanted."""

    graph: GraphArrays
    """The whole graph, which is scored. Its first `num_nodes` rows are nodes, and the others shared keys."""
    num_nodes: int
    training_graph: GraphArrays
    """The graph that training sees. It is the whole graph, unless the split is inductive or by time."""
    task: Task
    """Its nodes are rows of `training_graph`."""
    labels: Labelled
    """The training labels, as rows of `graph`. A model may read them as inputs."""
    label_ids: pd.Series
    """The ids of those labels' nodes, which decide their masking groups."""
    folds: Folds | None
    test_folds: list[int]
    scored: dict[str, IntArray]
    """The nodes to score, by part."""
    with_graph: bool
    """Whether a rule reads the graph, so that each part's scores must come with every node's and with the edges."""

    @classmethod
    def of(cls, graph: Graph, arrays: GraphArrays, split: Split, induced: InductiveView | None = None) -> Self:
        """Return the problem that a split poses. `arrays` is the encoded graph, and `induced` is for `inductive`."""
        labels = split.task.train
        training_graph = arrays
        task = split.task
        if induced:
            training_graph = induced.arrays
            task = induced.renumbered(task)
        elif split.in_time and not split.folds:  # each fold has a past of its own
            training_graph, task = cut_to_past(arrays, task)
        return cls(
            graph=arrays,
            num_nodes=graph.num_nodes,
            training_graph=training_graph,
            task=task,
            labels=labels,
            label_ids=ids_of(graph, labels.nodes),
            folds=split.folds,
            test_folds=split.test_folds,
            scored=split.scored,
            with_graph=split.with_graph,
        )

    @cached_property
    def group_of_label(self) -> IntArray:
        """The masking group of each training label. Hashing the ids takes time, so it waits until they are needed."""
        return masking_groups(hash_ids(self.label_ids), self.num_nodes)

    def without_absent_classes(self) -> Self:
        """Return the problem as a learner sees it, where only the classes that have a training node exist."""
        outputs = OutputClasses.of(self.task)
        if outputs is None:
            return self
        return replace(self, task=outputs.narrow_task(self.task), labels=outputs.narrow_labels(self.labels))

    def known_labels(self, with_groups: bool = True) -> KnownLabels:
        """Return the training labels, with each node's fold and masking group. Only a reader of labels needs groups."""
        fold_of_node = self.folds.fold_of_node if self.folds else np.full(self.num_nodes, NO_FOLD, np.int8)
        if self.graph.time is not None:
            return KnownLabels.in_time(self.graph.time, self.folds.starts if self.folds else (), fold_of_node)
        group_of_node = np.full(self.num_nodes, NO_GROUP, np.int8)
        if with_groups:
            group_of_node[self.labels.nodes] = self.group_of_label
        return KnownLabels(self.labels, fold_of_node, group_of_node)


@dataclass(frozen=True)
class ScoredFit:
    """A fit with the `scores` that `evaluate` reads, by part. A fit that diverged has none."""

    fit: Fit
    scores: dict[str, Scores]
    every_node: Scores | None = None


def train_and_score(
    problems: Sequence[Problem],
    learner: Learner,
    *,
    device: str | None,
    threads: int,
    gpu_share: float = 1,
    progress: Progress | None = None,
    score_every_node: bool = False,
) -> list[ScoredFit]:
    """Train `learner` on each problem, and score its nodes. The problems must share one training graph.

    Problems without folds train together where they can. With `score_every_node`, the whole graph is scored.
    """
    plain = [problem for problem in problems if not problem.folds]
    in_folds = [problem for problem in problems if problem.folds]
    num_steps = bool(plain) + len(in_folds)
    trained: dict[Problem, ScoredFit] = {}

    for step, problem in enumerate(in_folds):
        hardware = hardware_for(device, threads, gpu_share)
        trained[problem] = _cross_fit(
            problem.without_absent_classes(), learner, hardware, progress_of_part(progress, step, num_steps)
        )
    if plain:
        fits = fit_seeds(
            plain[0].training_graph,
            learner,
            [problem.without_absent_classes().task for problem in plain],
            device=device,
            threads=threads,
            gpu_share=gpu_share,
            progress=progress_of_part(progress, num_steps - 1, num_steps),
        )
        trained |= {problem: ScoredFit(fit, {}) for problem, fit in zip(plain, fits, strict=True)}
    return [_score(_with_all_classes(trained[problem], problem), problem, score_every_node) for problem in problems]


def _cross_fit(problem: Problem, learner: Learner, hardware: Hardware, progress: Progress) -> ScoredFit:
    """Train in folds. The scores under a test fold's name are in the blend that the other folds chose."""
    assert problem.folds
    started = time.perf_counter()
    cross_fitted = CrossFitted(learner, problem.folds)
    fit, out_of_fold = cross_fitted.fit(problem.graph, problem.task, problem.known_labels(), hardware, progress)
    scores = {}
    if out_of_fold:
        scores["val"] = out_of_fold.blended()
        for fold in problem.test_folds:
            scores[fold_name(fold)] = out_of_fold.blended(without_fold=fold)
    return ScoredFit(replace(fit, seconds=time.perf_counter() - started), scores)


def _with_all_classes(trained: ScoredFit, problem: Problem) -> ScoredFit:
    """Give the classes that had no training node their columns back."""
    outputs = OutputClasses.of(problem.task)
    if outputs is None or trained.fit.model is None:
        return trained
    fit = replace(trained.fit, model=WidenedScorer(trained.fit.model, outputs))
    return ScoredFit(fit, {part: outputs.widen(scores) for part, scores in trained.scores.items()})


def _score(trained: ScoredFit, problem: Problem, score_every_node: bool) -> ScoredFit:
    """Add the finished model's scores for each part of `problem.scored`."""
    fit = trained.fit
    if fit.model:
        require_causal_model(fit.model, problem.graph, fit.device)
    if not fit.model or not (problem.scored or score_every_node):
        return trained
    known = problem.known_labels(with_groups=fit.model.reads_labels())
    if score_every_node or problem.with_graph:
        every_node = known.scores(fit.model, problem.graph, fit.device)
        if problem.with_graph:
            every_node = every_node.with_edges(problem.graph.edge_index)
        by_part = {part: every_node[nodes] for part, nodes in problem.scored.items()}
        if problem.with_graph and problem.folds:
            fold_nodes = np.concatenate([problem.folds.nodes(fold) for fold in range(problem.folds.count)])
            by_part["val"] = replace(trained.scores["val"], graph=every_node.graph, nodes=fold_nodes)
        return ScoredFit(fit, trained.scores | by_part, every_node)

    wanted = np.unique(np.concatenate(list(problem.scored.values())))
    scores = known.scores(fit.model, problem.graph, fit.device, wanted)
    by_part = {part: scores[np.searchsorted(wanted, nodes)] for part, nodes in problem.scored.items()}
    return ScoredFit(fit, trained.scores | by_part)
