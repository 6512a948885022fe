"""A split says which labelled nodes train, validate and test. The seed alone decides, so methods compare in pairs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from nodecwr.core.types import NO_LABELS, IntArray, Labelled, Scores, Task
from nodecwr.data.folds import NO_FOLD, Folds, fold_name
from nodecwr.data.graph import Graph
from nodecwr.data.noise import flip_labels, transition_matrix
from nodecwr.data.split_config import SplitConfig
from nodecwr.data.split_strategies import (
    NOISE_STREAM,
    NodesByPart,
    calibration_size,
    draw_calibration,
    draw_parts,
    graph_title,
    redraw_training,
)
from nodecwr.data.tables import refuse_labels_in_other_tables
from nodecwr.data.timing import is_provisional
from nodecwr.errors import InputError
from nodecwr.findings import Option
from nodecwr.phrases import listing

MIN_LABELS = 10  # with fewer, a tenth would not hold one test node
# A coverage that is met on fewer unlabelled nodes gives a cut that suits no later ones. It was set by judgement.
FEWEST_TO_COVER = 200


@dataclass(frozen=True)
class Split:
    """A split holds one seed's labels. `task` has all that a learner may see.

    Attributes:
        held_out: the `val`, `test` and any `calibration` nodes. Test labels are always true. With folds, `val` has
            the nodes of all the folds, and each fold that is a test also stands under its own name.
        covered: the nodes on which a coverage is met. Without them it is met on `val`, as in the papers.
        pool: the unlabelled nodes that a guarantee is about.
        in_time: whether the held-out nodes come after the training nodes.
        folds: the folds to cross-fit in. `task.train` then holds their labels too, and `task.val` is empty.
        with_graph: whether it was drawn for a rule that reads the graph.
        cutoff: in time, the first decision on a held-out node. Encoders are fitted on what was known by then.
        columns: what its rules read of every node besides the scores, as `Scores.columns` takes it.
    """

    task: Task
    held_out: dict[str, Labelled]
    covered: IntArray | None = None
    pool: IntArray | None = None
    in_time: bool = False
    folds: Folds | None = None
    with_graph: bool = False
    cutoff: float = np.inf
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def test(self) -> Labelled:
        """The nodes that the reported metrics come from."""
        return self.held_out["test"]

    @property
    def test_folds(self) -> list[int]:
        """The folds that make up `test`. There are none where the test nodes are kept apart from the folds."""
        count = self.folds.count if self.folds else 0
        return [fold for fold in range(count) if fold_name(fold) in self.held_out]

    @property
    def scored(self) -> NodesByPart:
        """The nodes that the finished model scores, by part. Nodes in folds are scored while it trains instead."""
        parts = {part: labelled.nodes for part, labelled in self.held_out.items()}
        if self.folds:
            kept_apart = ["calibration"] if self.test_folds else ["calibration", "test"]
            parts = {part: parts[part] for part in kept_apart if part in parts}
        if self.covered is not None:
            parts["covered"] = self.covered
        if self.pool is not None:
            parts["pool"] = self.pool
        return parts

    @property
    def sizes(self) -> dict[str, int]:
        """The number of labels that serve each purpose. In folds, a label serves several."""
        return {
            "training": len(self.task.train.nodes),
            "validation": len(self.held_out["val"].nodes),
            "calibration": len(self.held_out.get("calibration", NO_LABELS).nodes),
            "test": len(self.test.nodes),
        }

    def with_columns(self, scores: Mapping[str, Scores]) -> dict[str, Scores]:
        """Return each part's scores with its nodes' `columns`. Those under a fold's name are of leading `val` nodes."""
        nodes_by_part = self.scored
        with_columns = {}
        for part, part_scores in scores.items():
            nodes = nodes_by_part.get(part, self.held_out["val"].nodes[: len(part_scores.logits)])
            columns = {name: column[nodes] for name, column in self.columns.items()}
            with_columns[part] = replace(part_scores, columns=columns)
        return with_columns

    def with_pool(self, graph: Graph) -> "Split":
        """Return this split with any guarantee made about the graph's unlabelled nodes."""
        unlabelled = np.flatnonzero(graph.y < 0)
        if "calibration" not in self.held_out or self.in_time or not len(unlabelled):
            return self
        return replace(self, pool=unlabelled)


def make_split(
    graph: Graph,
    config: SplitConfig,
    seed: int,
    *,
    calibrated: bool = False,
    as_fit: bool = False,
    set_aside: bool = False,
    with_graph: bool = False,
) -> Split:
    """Return one seed's nodes and their labels, after any noise.

    Args:
        calibrated: keep calibration nodes for a guarantee.
        as_fit: spend the labels as `nodecwr fit` does, and aim at the unlabelled nodes. `split=fit` does the same.
        set_aside: give every seed seed 0's test and calibration nodes, so that a search never sees them.
        with_graph: a rule will read the neighbours' scores. In folds those have seen a node's label, so the test
            nodes are kept apart from the folds.
    """
    as_fit = as_fit or config.split == "fit"
    # A case whose wait has not ended lacks rows that its decision will have, so its label is of no use yet.
    whole_graph = graph
    graph = graph.without_labels(is_provisional(graph))
    # Extra labels were picked and not drawn, so they only ever train.
    sample = graph.without_labels(graph.extra)
    require_labels(sample, num_extra=int(graph.extra.sum()))

    def draw() -> NodesByPart:
        parts = draw_parts(sample, config, 0 if set_aside else seed, calibrated, as_fit)
        return redraw_training(sample, config, parts, seed) if set_aside and seed else parts

    # Where neither keys nor masks fix the parts, all labels may go into folds, and some folds serve as the test.
    sizes_are_open = as_fit and not (config.has_sizes or config.follows_masks(graph))
    folds_also_test = sizes_are_open and not (set_aside or with_graph)
    uses_folds = _uses_folds(sample, config, sizes_are_open)
    split = None
    if uses_folds and config.follows_time(graph):
        split = _in_forward_folds(graph, seed, draw(), folds_also_test)
    elif uses_folds:
        parts = _all_but_calibration(sample, seed, calibrated) if folds_also_test else draw()
        split = _in_stratified_folds(graph, config, seed, parts)
    split = replace(split or _without_folds(graph, config, seed, draw()), with_graph=with_graph)
    if split.in_time:
        assert graph.decision_time is not None
        split = replace(split, cutoff=float(graph.decision_time[split.held_out["val"].nodes].min()))

    if as_fit:
        return replace(split, covered=nodes_to_cover(whole_graph, _always_training(split))).with_pool(whole_graph)
    return split


def with_labels_of_split(graph: Graph, config: SplitConfig, split: Split) -> Graph:
    """Return the graph to encode. It is the graph itself, unless labels are features and the keys spoil or hide some.

    With times, the history features read the labels. A study of noisy or scarce labels must not see the true ones.
    """
    changes_labels = config.noise or config.labels_per_class or config.train_size or config.unseen_classes
    if graph.time is None or not changes_labels:
        return graph
    shown = graph.without_labels(np.ones(graph.num_nodes, bool))
    for labelled in split.task.train, split.task.val:
        shown.y[labelled.nodes] = labelled.labels
    return shown


def require_labels(graph: Graph, num_extra: int = 0, num_training: int = 0) -> None:
    """Raise `InputError` unless the labels can be learnt from. The two numbers count those that have been left out."""
    place = graph.name or "The graph"
    if graph.schema and graph.schema.label is None:
        refuse_labels_in_other_tables(graph.tables)
        template = "{graph}: name the column of classes with {label}. It has: {columns}."
        columns = listing(list(graph.columns))
        raise InputError.of("no_label_column", template, graph=place, label=Option("label"), columns=columns)
    if graph.schema:
        place += f', column "{graph.schema.label}"'
    if num_extra:
        place += f" (besides {num_extra:,} extra labels, which cannot validate or test)"
    if num_training:
        place += f" (besides {num_training:,} that are marked for training, which your own model will have seen)"

    labels = graph.y[graph.y >= 0]
    classes, class_sizes = np.unique(labels, return_counts=True)
    if len(classes) == 1:
        template = '{place}: every label is "{name}", but classifying needs at least two classes.'
        raise InputError.of("one_class", template, place=place, name=graph.class_names[classes[0]])
    if len(labels) < MIN_LABELS:
        template = "{place}: too few labels. There are {count}, and a fit needs {needed}."
        raise InputError.of("too_few_labels", template, place=place, count=len(labels), needed=MIN_LABELS)
    if 2 * (class_sizes == 1).sum() > len(labels):  # most labels stand alone, as names do
        template = "{place}: too few labels, {count:,} for {classes:,} classes. Is this the column of classes?"
        raise InputError.of("too_many_classes", template, place=place, count=len(labels), classes=len(classes))


def _uses_folds(sample: Graph, config: SplitConfig, sizes_are_open: bool) -> bool:
    if config.folds == "auto":
        return sizes_are_open and config.allows_folds
    if config.folds > 1 and config.follows_time(sample):
        template = "folds={folds}: a split by time has a fold for each of its periods. Use folds=auto or folds=1."
        raise InputError.of("folds_in_time", template, folds=config.folds)
    return config.folds > 1


def _all_but_calibration(sample: Graph, seed: int, calibrated: bool) -> NodesByPart:
    calibration, rest = draw_calibration(sample, calibration_size(sample, calibrated), np.random.default_rng(seed))
    parts = {"train": rest, "val": rest[:0]}
    if calibrated:
        parts["calibration"] = np.sort(calibration)
    return parts


def _in_stratified_folds(graph: Graph, config: SplitConfig, seed: int, parts: NodesByPart) -> Split | None:
    """Deal the training and validation nodes into folds. Return None where `folds=auto` finds too few."""
    nodes = np.union1d(parts["train"], parts["val"])
    folds = Folds.stratified(graph, nodes, config.folds, seed)
    if folds:
        kept_apart = {part: parts[part] for part in parts if part not in ("train", "val")}
        return _with_folds(graph, seed, nodes, folds, kept_apart)
    if config.folds == "auto":
        return None
    template = "folds={folds}: {graph} has too few labels for so many."
    raise InputError.of("too_many_folds", template, folds=config.folds, graph=graph_title(graph))


def _in_forward_folds(graph: Graph, seed: int, parts: NodesByPart, folds_also_test: bool) -> Split | None:
    """Make a fold for early stopping, and up to two that test. Return None if the times allow no such folds.

    If there is room, the latest training nodes serve for early stopping, so that the validation nodes can test too.
    """
    assert graph.time is not None
    if not len(parts["test"]):
        return None
    fold_parts = ["val", "test"] if folds_also_test else ["val"]
    nodes = np.concatenate([parts[name] for name in ("train", *fold_parts)])
    times = graph.time[nodes]
    starts = [graph.time[parts[name]].min() for name in fold_parts]
    if folds_also_test:
        training_times = np.sort(graph.time[parts["train"]])
        earlier_start = training_times[-min(len(parts["val"]), len(training_times))]
        known_earlier = _known_at(graph, nodes, earlier_start)
        keeps_half = 2 * len(known_earlier) >= len(_known_at(graph, nodes, starts[0]))
        if keeps_half and len(np.unique(graph.y[known_earlier])) > 1:
            starts.append(earlier_start)
    starts = np.unique(starts).tolist()
    if len(starts) < len(fold_parts):
        return None
    _require_known_labels(graph, _known_at(graph, nodes, starts[0]))
    periods = [nodes[(times >= start) & (times < end)] for start, end in pairwise([*starts, np.inf])]
    kept_apart = {part: parts[part] for part in parts if part not in ("train", *fold_parts)}
    tested_from = np.inf if folds_also_test else graph.time[np.concatenate(list(kept_apart.values()))].min()
    return _with_folds(graph, seed, nodes, Folds.forward(graph, periods, tested_from), kept_apart)


def _known_at(graph: Graph, nodes: IntArray, time: float) -> IntArray:
    """Return those of `nodes` whose labels are known when a node of this time is decided."""
    assert graph.label_time is not None
    return nodes[graph.label_time[nodes] <= time + graph.wait]


def _require_known_labels(graph: Graph, known: IntArray) -> None:
    if len(np.unique(graph.y[known])) < 2:
        template = (
            "{graph}: when the first held-out node is decided, {count:,} labels are known, and not of two classes. "
            "The labels span too little time. Give earlier ones, or a shorter {delay}."
        )
        fields = {"graph": graph.name or "The graph", "count": len(known), "delay": Option("label_delay")}
        raise InputError.of("no_labels_in_time", template, **fields)


def _with_folds(graph: Graph, seed: int, nodes: IntArray, folds: Folds, kept_apart: NodesByPart) -> Split:
    """Build the split in which `nodes` and the extra labels train. Unless `kept_apart` has a test, the folds test."""
    fold_nodes = [folds.nodes(fold) for fold in range(folds.count)]
    held_out = kept_apart | {"val": np.concatenate(fold_nodes)}
    if "test" not in kept_apart:
        test_folds = [fold for fold in range(folds.num_stopping, folds.count) if len(fold_nodes[fold])]
        held_out["test"] = np.concatenate([fold_nodes[fold] for fold in test_folds])
        held_out |= {fold_name(fold): fold_nodes[fold] for fold in test_folds}
    train = np.union1d(nodes, np.flatnonzero(graph.extra))
    return Split(
        task=Task(seed, graph.num_classes, Labelled(train, graph.y[train]), NO_LABELS),
        held_out={part: Labelled(part_nodes, graph.y[part_nodes]) for part, part_nodes in held_out.items()},
        in_time=folds.time is not None,
        folds=folds,
    )


def _without_folds(graph: Graph, config: SplitConfig, seed: int, parts: NodesByPart) -> Split:
    train = np.union1d(parts["train"], np.flatnonzero(graph.extra))
    if config.follows_time(graph) and graph.time is not None:
        train = _known_at(graph, train, graph.time[parts["val"]].min())
        _require_known_labels(graph, train)
    parts = parts | {"train": train}

    labelled = {part: Labelled(nodes, graph.y[nodes]) for part, nodes in parts.items()}
    if config.unseen_classes:
        labelled |= _without_last_classes(graph, config.unseen_classes, labelled["train"], labelled["val"])
    if config.noise:
        labelled |= _add_noise(graph, config, seed, labelled)
    return Split(
        task=Task(seed, graph.num_classes, labelled["train"], labelled["val"], pooled=config.varies_on(graph)),
        held_out={part: labelled[part] for part in ("test", "calibration", "val") if part in labelled},
        in_time=config.follows_time(graph),
    )


def _without_last_classes(graph: Graph, count: int, train: Labelled, val: Labelled) -> dict[str, Labelled]:
    """Return the training and validation nodes that are not of the last `count` classes."""
    train = train[train.labels < graph.num_classes - count]
    val = val[val.labels < graph.num_classes - count]
    if len(np.unique(train.labels)) < 2 or not len(val.nodes):
        template = "unseen_classes={count} leaves too few of the {classes} classes of {graph} to train and validate on."
        fields = {"count": count, "classes": graph.num_classes, "graph": graph_title(graph)}
        raise InputError.of("too_many_unseen_classes", template, **fields)
    return {"train": train, "val": val}


def _add_noise(graph: Graph, config: SplitConfig, seed: int, parts: dict[str, Labelled]) -> dict[str, Labelled]:
    """Return the parts that noise reaches, with their new labels, which flip only to classes that train."""
    trained_classes = np.unique(parts["train"].labels)
    if len(trained_classes) < 2:
        template = "noise={noise:g}: the training nodes of {graph} hold only one class."
        raise InputError.of("one_class_to_flip", template, noise=config.noise, graph=graph_title(graph))
    transition = transition_matrix(graph.num_classes, config.noise, config.noise_kind, trained_classes)
    draws = np.random.default_rng([NOISE_STREAM, seed]).random(graph.num_nodes)
    noisy_parts = parts.keys() - {"test"} if config.noisy_validation else {"train"}
    noisy = {}
    for part in noisy_parts:
        nodes = parts[part].nodes
        labels = parts[part].labels
        is_unseen = labels >= graph.num_classes - config.unseen_classes
        noisy[part] = Labelled(nodes, np.where(is_unseen, labels, flip_labels(labels, transition, draws[nodes])))
    return noisy


def nodes_to_cover(graph: Graph, trained: IntArray) -> IntArray:
    """Return the unlabelled nodes or, if they are few, all but those that the model `trained` on and is too sure of."""
    unlabelled = np.flatnonzero(graph.y < 0)
    if len(unlabelled) >= FEWEST_TO_COVER:
        return unlabelled
    return np.delete(np.arange(graph.num_nodes), trained)


def _always_training(split: Split) -> IntArray:
    nodes = split.task.train.nodes
    return nodes[split.folds.fold_of_node[nodes] == NO_FOLD] if split.folds else nodes
