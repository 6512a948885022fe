"""Which labelled nodes train, validate and test. The seed alone decides, so methods compare in pairs."""

from dataclasses import dataclass, replace

import numpy as np

from nodecwr.core.types import IntArray, Labelled, Task
from nodecwr.data.encoding import listing
from nodecwr.data.folds import draw_folds
from nodecwr.data.graph import Graph
from nodecwr.data.noise import corrupt, transition_matrix
from nodecwr.data.split_strategies import NOISE_STREAM, SplitConfig, draw, drawn_again, title
from nodecwr.errors import InputError

MIN_LABELS = 10
FEWEST_TO_COVER = 200


@dataclass(frozen=True)
class Split:
    """`held_out` has the test, any calibration and the validation nodes. Test labels are always true.

    A coverage is met on the nodes `covered` or, without them, on the validation nodes, as in the papers.
    With `folds`, `task` is the first of them. All their nodes validate, and those after the `pilots` are tests too.
    """

    task: Task
    held_out: dict[str, Labelled]
    covered: IntArray | None = None
    in_time: bool = False
    folds: tuple[Task, ...] = ()
    pilots: int = 0

    @property
    def test(self) -> Labelled:
        return self.held_out["test"]

    @property
    def scored(self) -> dict[str, IntArray]:
        """The nodes whose scores `evaluate` reads."""
        covered = {} if self.covered is None else {"covered": self.covered}
        return {part: own.nodes for part, own in self.held_out.items()} | covered

    @property
    def sizes(self) -> dict[str, int]:
        sizes, last = {part: len(own.nodes) for part, own in self.held_out.items()}, (self.task, *self.folds)[-1]
        training = len(last.train.nodes) + len(last.val.nodes) * bool(self.folds)
        return {"training": training, "validation": sizes.pop("val"), "calibration": 0} | sizes


def make_split(
    graph: Graph,
    config: SplitConfig,
    seed: int,
    *,
    calibrated: bool = False,
    as_fit: bool = False,
    set_aside: bool = False,
) -> Split:
    """One seed's nodes and their labels, after any noise.

    `as_fit`, or `split=fit`, spends the labels and meets a coverage as `nodecwr fit` does.
    With `set_aside`, every seed has seed 0's test and calibration nodes, so that a search never sees them.
    """
    drawn = graph.without_labels(graph.extra)
    require_labels(drawn, besides=int(graph.extra.sum()))
    as_fit = as_fit or config.split == "fit"
    nodes = draw(drawn, config, 0 if set_aside else seed, calibrated, as_fit)
    if set_aside and seed:
        nodes = drawn_again(drawn, config, nodes, seed)
    nodes["train"] = _with_extra(graph, config, nodes["train"], nodes["val"])
    parts = {part: Labelled(own, graph.y[own]) for part, own in nodes.items()}
    if config.noise:
        parts |= _flipped(graph, config, seed, parts)
    return Split(
        Task(seed, graph.num_classes, parts["train"], parts["val"], pooled=config.varies_on(graph)),
        {part: parts[part] for part in ("test", "calibration", "val") if part in parts},
        _awaiting_answers(graph, nodes["train"]) if as_fit else None,
        config.follows_time(graph),
    )


def in_folds(graph: Graph, config: SplitConfig, split: Split) -> Split:
    """The same labels in folds, if `fit` drew the split and they pay."""
    train = split.task.train.nodes
    parts = {"train": train[~graph.extra[train]]} | {part: own.nodes for part, own in split.held_out.items()}
    folds, pilots = draw_folds(graph, config, split.task.seed, parts)
    if not folds:
        return split
    folds = [(_with_extra(graph, config, train, val), val) for train, val in folds]

    def labelled(*groups: IntArray) -> Labelled:
        return Labelled(nodes := np.concatenate(groups), graph.y[nodes])

    seeds, left_out = split.task.seed * len(folds) + np.arange(len(folds)), [val for _, val in folds]
    tasks = [Task(int(seed), graph.num_classes, *map(labelled, fold)) for seed, fold in zip(seeds, folds, strict=True)]
    held_out = split.held_out | {"val": labelled(*left_out), "test": labelled(*left_out[pilots:])}
    covered = _awaiting_answers(graph, np.setdiff1d(folds[-1][0], held_out["val"].nodes))
    return replace(split, task=tasks[0], held_out=held_out, covered=covered, folds=tuple(tasks), pilots=pilots)


def _with_extra(graph: Graph, config: SplitConfig, train: IntArray, val: IntArray) -> IntArray:
    """Extra labels always train, except that in a split by time they too must come before those that validate."""
    extra = graph.extra
    if config.follows_time(graph) and graph.time is not None:
        extra = extra & (graph.time < graph.time[val].min(initial=np.inf))
    return np.union1d(train, np.flatnonzero(extra)) if extra.any() else train


def require_labels(graph: Graph, besides: int = 0) -> None:
    """`besides` counts the extra labels that have been left out."""
    name, labels = graph.name or "The graph", graph.y[graph.y >= 0]
    if graph.schema and graph.schema.label is None:
        raise InputError(f"{name}: name the column of classes with --label. It has: {listing(list(graph.columns))}.")
    place = f'{name}, column "{graph.schema.label}"' if graph.schema else name
    place += f" (besides {besides:,} extra labels, which cannot validate or test)" * bool(besides)
    present, sizes = np.unique(labels, return_counts=True)
    if len(present) == 1:
        only = graph.class_names[present[0]]
        raise InputError(f'{place}: every label is "{only}", but classifying needs at least two classes.')
    if len(labels) < MIN_LABELS:
        raise InputError(f"{place}: too few labels. There are {len(labels)}, and a fit needs {MIN_LABELS}.")
    if 2 * (sizes == 1).sum() > len(labels):  # most labels stand alone, as names do
        raise InputError(
            f"{place}: too few labels, {len(labels):,} for {len(present):,} classes. Is this the column of classes?"
        )


def _flipped(graph: Graph, config: SplitConfig, seed: int, parts: dict[str, Labelled]) -> dict[str, Labelled]:
    """The parts that noise reaches. Labels flip only to classes that have a training node."""
    if len(trained := np.unique(parts["train"].labels)) < 2:
        raise InputError(f"noise={config.noise:g}: the training nodes of {title(graph)} hold only one class.")
    transition = transition_matrix(graph.num_classes, config.noise, config.noise_kind, trained)
    draws = np.random.default_rng([NOISE_STREAM, seed]).random(graph.num_nodes)
    return {
        part: Labelled(own.nodes, corrupt(own.labels, transition, draws[own.nodes]))
        for part, own in parts.items()
        if part == "train" or (config.noisy_validation and part != "test")
    }


def _awaiting_answers(graph: Graph, train: IntArray) -> IntArray:
    """The unlabelled nodes. Too few would set a threshold that suits no later ones; training nodes are too sure."""
    unlabelled = np.flatnonzero(graph.y < 0)
    return unlabelled if len(unlabelled) >= FEWEST_TO_COVER else np.delete(np.arange(graph.num_nodes), train)
