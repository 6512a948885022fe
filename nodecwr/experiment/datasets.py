"""A dataset turns one graph of a sweep into problems: one for each split and seed, built and hashed once."""

from collections.abc import Collection
from copy import copy
from dataclasses import replace

import numpy as np

from nodecwr.classifier.aims import look_up_positive
from nodecwr.classifier.causality import require_causal_rule
from nodecwr.classifier.pipeline import Problem
from nodecwr.classifier.rule_columns import read_rule_columns, require_rule_columns
from nodecwr.core.arrays import GraphArrays
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.inductive import InductiveView
from nodecwr.data.schema import MASKS
from nodecwr.data.split_config import published_splits
from nodecwr.data.splits import Split, SplitConfig, make_split, require_labels, with_labels_of_split
from nodecwr.errors import InputError
from nodecwr.experiment.executors.plugin_payload import PluginPayload
from nodecwr.experiment.store.fits import digest
from nodecwr.experiment.trial import WorkerInputs
from nodecwr.rules import Rule


class Dataset:
    """A dataset holds a graph, its encoding, and the problems that have been built from it.

    Args:
        graph: The graph as it was read.
        plugins: The import paths of the plug-ins that workers will need.
        set_aside: Whether all seeds share their test and calibration nodes, as in a search.

    Attributes:
        inputs: What workers get. It holds no label of a calibration node, nor of a test node outside the folds.
        splits: The split behind each problem, by the problem's hash. These stay with the driver.
    """

    def __init__(self, graph: Graph, plugins: Collection[str] = (), set_aside: bool = False) -> None:
        require_labels(graph)
        self.graph = graph
        self.set_aside = set_aside
        self._arrays_by_cutoff: dict[float, GraphArrays] = {}
        self.inputs = WorkerInputs(problems={}, plugins=PluginPayload(plugins))
        self.splits: dict[str, Split] = {}
        self._problem_hashes: dict[tuple[SplitConfig, int, bool, bool, tuple, int | None], str] = {}
        self._induced_graphs: dict[str, tuple[InductiveView, GraphArrays]] = {}

    def arrays(self, cutoff: float = np.inf) -> GraphArrays:
        """Return the graph in the encoding that is fitted on what was known at a split's `cutoff`."""
        if cutoff not in self._arrays_by_cutoff:
            self._arrays_by_cutoff[cutoff] = Encoding.fit(self.graph, cutoff).apply(self.graph)
        return self._arrays_by_cutoff[cutoff]

    def problem(
        self, config: SplitConfig, seed: int, rules: Collection[Rule], published_split: int | None = None
    ) -> str:
        """Return the hash of one seed's problem for these rules, which is built and added to `inputs` once."""
        for rule in rules:
            require_causal_rule(rule, self.graph)
        calibrated = any(rule.needs_calibration for rule in rules)
        with_graph = any(rule.reads_graph for rule in rules)
        named_columns = tuple(dict.fromkeys((rule.by, rule.cost_column, rule.reads_unlabelled) for rule in rules))
        request = (config, seed, calibrated, with_graph, named_columns, published_split)
        if request not in self._problem_hashes:
            for rule in rules:
                require_rule_columns(self.graph, rule)
            graph = self.graph if published_split is None else _with_one_split(self.graph, config, published_split)
            split = make_split(
                graph, config, seed, calibrated=calibrated, with_graph=with_graph, set_aside=self.set_aside
            )
            split = replace(split, columns=read_rule_columns(self.graph, rules))
            problem = self._build_problem(config, split)
            problem_hash = _hash_problem(problem, split, seed)
            self.splits[problem_hash] = split
            self.inputs.problems[problem_hash] = problem
            self._problem_hashes[request] = problem_hash
        return self._problem_hashes[request]

    def resolve(self, rule: Rule) -> Rule:
        """Return the rule as it applies to this graph, with the number of any positive class."""
        return look_up_positive(rule, self.graph)

    def _build_problem(self, config: SplitConfig, split: Split) -> Problem:
        if config.hides_held_out_nodes(self.graph):
            induced, whole_graph = self._induce(split)
            return Problem.of(self.graph, whole_graph, split, induced)
        shown = with_labels_of_split(self.graph, config, split)
        if shown is not self.graph:
            return Problem.of(self.graph, Encoding.fit(shown, split.cutoff).apply(shown), split)
        return Problem.of(self.graph, self.arrays(split.cutoff), split)

    def _induce(self, split: Split) -> tuple[InductiveView, GraphArrays]:
        """Return the graph without the split's held-out nodes, and the whole graph in that graph's encoding.

        Seeds that hold out the same nodes get the same objects, which lets them train in one pass.
        """
        held_out_hash = digest(*(part.nodes for part in split.held_out.values()))
        if held_out_hash not in self._induced_graphs:
            induced = InductiveView.of(self.graph, split)
            self._induced_graphs[held_out_hash] = (induced, induced.encoding.apply(self.graph))
        return self._induced_graphs[held_out_hash]


def _with_one_split(graph: Graph, config: SplitConfig, number: int) -> Graph:
    """Return the graph as if the published split of this number were its only one."""
    count = published_splits(graph)
    fields = {"number": number, "graph": graph.name or "the graph"}
    if number >= count:
        template = "published_split={number}: {graph} has {count} splits of its own, and they are numbered from 0."
        raise InputError.of("no_such_split", template, count=count, **fields)
    if not config.follows_masks(graph):
        template = "published_split={number} needs split=given: the other keys would split {graph} anew."
        raise InputError.of("contradictory_keys", template, **fields)
    graph = copy(graph)
    for name in MASKS:
        mask = getattr(graph, name)
        if mask is not None and mask.ndim == 2:
            setattr(graph, name, mask[:, number % mask.shape[1]])
    return graph


def _hash_problem(problem: Problem, split: Split, seed: int) -> str:
    """Hash the graphs, the seed, every part's nodes and labels after any noise, and the rules' columns."""
    graphs = [problem.graph, problem.training_graph, problem.training_graph.seen]
    of_folds = []
    if split.folds:
        fold_sizes = [len(task.train.nodes) for task in split.folds.tasks(split.task)]
        of_folds = [split.folds.fold_of_node, problem.group_of_label, fold_sizes]
    return digest(
        [graph.digest for graph in graphs],
        problem.graph.x.shape,
        seed,
        split.task.classes,
        split.task.train.nodes,
        *split.scored.values(),
        split.task.train.labels,
        *(part.labels for part in split.held_out.values()),
        *of_folds,
        split.with_graph,
        *sorted(split.columns),
        *(split.columns[name] for name in sorted(split.columns)),
    )
