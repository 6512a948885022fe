"""The ways to share out a graph's labelled nodes, and the keys that choose among them."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from nodecwr.core.settings import Settings
from nodecwr.core.types import IntArray
from nodecwr.data.graph import Graph
from nodecwr.data.noise import NoiseKind
from nodecwr.errors import InputError

TRAIN_SHARE, VAL_SHARE = 0.6, 0.2
PLANETOID_VAL, PLANETOID_TEST = 500, 1000
SIZES = ("train_size", "val_size", "test_size")
# For `fit`: each part's share of the labels, and the size beyond which more would hardly narrow its estimates.
CALIBRATION = 0.25, 10_000
VALIDATION = 0.15, 5_000
TEST = 0.10, 2_000

# Separate random streams, so that changing the noise leaves the split alone.
SPLIT_STREAM, NOISE_STREAM, CALIBRATION_STREAM = range(3)

Parts = dict[str, IntArray]  # the nodes for train, val, test and perhaps calibration


def _share_or_count(size: float) -> float:
    if size >= 1 and not size.is_integer():
        raise ValueError("it should be a share below 1 or a whole number of nodes")
    return size if size < 1 else int(size)


Size = Annotated[float, Field(gt=0), AfterValidator(_share_or_count)]


class SplitConfig(Settings):
    """A size is a number of nodes or, below 1, a share of the labelled nodes."""

    split: Literal["given", "random", "time", "fit"] | None = None
    labels_per_class: Annotated[int, Field(ge=1)] | None = None
    train_size: Size | None = None
    val_size: Size | None = None
    test_size: Size | None = None
    noise: float = Field(0.0, ge=0, lt=1)
    noise_kind: NoiseKind = "symmetric"
    noisy_validation: bool = False
    inductive: bool = False

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if self.labels_per_class and self.train_size:
            raise ValueError("labels_per_class and train_size both set the training nodes; give one.")
        for size in SIZES:
            if self.split == "given" and getattr(self, size):
                raise ValueError(f"{size} means nothing for split=given.")
        return self

    @property
    def sized(self) -> bool:
        """Whether a key asks for sizes."""
        return bool(self.labels_per_class or any(getattr(self, size) for size in SIZES))

    def follows_masks(self, graph: Graph) -> bool:
        """By default a graph's own split is followed, unless a key asks for other sizes."""
        left_open = self.split in (None, "fit") and not self.sized
        return self.split == "given" or (left_open and published_splits(graph) > 0)

    def follows_time(self, graph: Graph) -> bool:
        return self.split == "time" or (self.split in (None, "fit") and graph.time is not None)

    def varies_on(self, graph: Graph) -> bool:
        """Whether seeds differ in their nodes."""
        fixed = self.follows_time(graph) or (self.follows_masks(graph) and published_splits(graph) == 1)
        return bool(self.labels_per_class) or not fixed

    def kind_for(self, graph: Graph) -> str:
        unnamed = "time" if self.follows_time(graph) else "given" if self.follows_masks(graph) else "random"
        return self.split or unnamed


def published_splits(graph: Graph) -> int:
    masks = (graph.train_mask, graph.val_mask, graph.test_mask)
    return max((mask.size // graph.num_nodes for mask in masks if mask is not None), default=0)


def draw(graph: Graph, config: SplitConfig, seed: int, calibrated: bool, as_fit: bool) -> Parts:
    """One seed's nodes. `as_fit` keeps more labels for training, where neither masks nor keys say otherwise."""
    if config.follows_time(graph):
        parts = by_time(graph, config, seed, calibrated, as_fit)
    elif config.follows_masks(graph):
        parts = (by_masks_with_few_tests if as_fit and _masks_leave_no_tests(graph) else by_masks)(graph, config, seed)
    else:
        parts = stratified(graph, seed, calibrated) if as_fit and not config.sized else by_size(graph, config, seed)
    parts = {part: np.sort(nodes) for part, nodes in parts.items()}
    for part, purpose in (("train", "training"), ("val", "validation")):
        if not len(parts[part]):
            raise InputError(f"The split of {title(graph)} leaves no labelled node for {purpose}.")
    if "calibration" in parts or not calibrated:
        return parts
    if (count := len(parts["val"])) < 2:
        raise InputError(f"The risk rule calibrates on half of the validation nodes, but there is {count}.")
    held = np.random.default_rng([CALIBRATION_STREAM, seed]).permutation(count) < count // 2
    return parts | {"val": parts["val"][~held], "calibration": parts["val"][held]}


def by_masks(graph: Graph, config: SplitConfig, seed: int, tested: bool = True) -> Parts:
    """Follow the masks. A part without one takes the unmarked nodes, or else some training nodes."""
    if not published_splits(graph):
        raise InputError(f"split=given: {title(graph)} has no split of its own. Use split=random.")
    labelled = _shuffled(graph, seed)
    train, val, test = (
        None if mask is None else labelled[(mask if mask.ndim == 1 else mask[:, seed % mask.shape[1]])[labelled]]
        for mask in (graph.train_mask, graph.val_mask, graph.test_mask if tested else np.zeros(graph.num_nodes, bool))
    )
    marked = np.concatenate([part for part in (train, val, test) if part is not None])
    unmarked = labelled[~np.isin(labelled, marked)]
    if train is None:
        train, unmarked = unmarked, unmarked[:0]
    if test is None:
        train, test = (train, unmarked) if len(unmarked) else _slice_off(train, graph.y, VAL_SHARE)
    if val is None:
        train, val = _slice_off(train, graph.y, VAL_SHARE / (TRAIN_SHARE + VAL_SHARE))
    if config.labels_per_class:
        train, _ = _take_per_class(graph, train, config.labels_per_class, "training")
    return {"train": train, "val": val, "test": test}


def by_masks_with_few_tests(graph: Graph, config: SplitConfig, seed: int) -> Parts:
    """The masks take every label and mark no test node, so the larger part gives up a few."""
    parts, rng = by_masks(graph, config, seed, tested=False), np.random.default_rng(seed)
    donor = max("val", "train", key=lambda part: len(parts[part]))
    shuffled = rng.permutation(np.sort(parts[donor]))
    test, rest = _in_proportion(shuffled, graph.y, _size(TEST, len(shuffled)), rng)
    return parts | {donor: rest, "test": test}


def by_size(graph: Graph, config: SplitConfig, seed: int) -> Parts:
    """At random, in the sizes that the keys ask for."""
    labelled = _shuffled(graph, seed)

    def count(size: float) -> int:
        return int(size) if size >= 1 else max(1, round(size * len(labelled)))

    if config.labels_per_class:
        train, rest = _take_per_class(graph, labelled, config.labels_per_class, "labelled")
        val_size = count(config.val_size or min(PLANETOID_VAL, max(1, len(rest) // 3)))
        test_size = count(config.test_size or min(PLANETOID_TEST, max(1, len(rest) - val_size)))
        train_size = len(train)
    else:
        val_size, test_size = count(config.val_size or VAL_SHARE), count(config.test_size or VAL_SHARE)
        train_size = count(config.train_size or max(1, len(labelled) - val_size - test_size))
        train, rest = np.split(_each_class_first(labelled, graph.y), [train_size])
        val_size = count(config.val_size or min(val_size, max(1, len(rest) // 2)))
        test_size = count(config.test_size or max(1, len(rest) - val_size))
    if train_size + val_size + test_size > len(labelled):
        asked = ", ".join(
            f"{key}={getattr(config, key)}" for key in ("labels_per_class", *SIZES) if getattr(config, key)
        )
        raise InputError(
            f"{asked or 'Too few labels'}: the split needs {train_size:,} training, {val_size:,} validation "
            f"and {test_size:,} test nodes, but {title(graph)} has {len(labelled):,} labelled nodes."
        )
    val, test, _ = np.split(rest, [val_size, val_size + test_size])
    return {"train": train, "val": val, "test": test}


def stratified(graph: Graph, seed: int, calibrated: bool) -> Parts:
    """Most labels train, and each class keeps its share of the validation and test nodes."""
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(np.flatnonzero(graph.y >= 0))
    # Drawn first and blind to the labels: the guarantee needs a uniform sample.
    calibration, rest = np.split(shuffled, [_size(CALIBRATION, len(shuffled)) if calibrated else 0])
    test, rest = _in_proportion(rest, graph.y, _size(TEST, len(shuffled)), rng)
    val, train = _in_proportion(rest, graph.y, _size(VALIDATION, len(shuffled)), rng)
    return {"train": train, "val": val, "test": test} | ({"calibration": calibration} if calibrated else {})


def by_time(graph: Graph, config: SplitConfig, seed: int, calibrated: bool, as_fit: bool) -> Parts:
    """Parts of about the sizes that chance would give them, with every training node before all others.

    Validation comes next. Calibration and test nodes are the latest, and are drawn alike.
    """
    if graph.time is None:
        raise InputError(f"split=time: name the column of times in {title(graph)} with --time.")
    if config.follows_masks(graph):
        raise InputError(f"{title(graph)} has a split of its own as well as --time. Choose split=given or split=time.")
    shares = config.model_copy(update={"labels_per_class": None})  # which would leave few earlier nodes to draw from
    drawn = stratified(graph, seed, calibrated) if as_fit and not config.sized else by_size(graph, shares, seed)
    sizes = {part: len(drawn.get(part, ())) for part in ("val", "calibration", "test")}
    shuffled = _shuffled(graph, seed)
    in_order = shuffled[graph.time[shuffled].argsort(kind="stable")]
    if not len(starts := 1 + np.flatnonzero(np.diff(graph.time[in_order]) > 0)):
        raise InputError(f"--time: every labelled node of {title(graph)} has the same time, so none is later.")
    start = starts[np.abs(len(in_order) - starts - sum(sizes.values())).argmin()]
    train, later = shuffled[np.isin(shuffled, in_order[:start])], in_order[start:]
    if config.labels_per_class:
        train, _ = _take_per_class(graph, train, config.labels_per_class, "earlier")
    elif config.train_size:
        train = _each_class_first(train, graph.y)[: len(drawn["train"])]
    val, latest = np.split(later, [max(1, round(len(later) * sizes["val"] / sum(sizes.values())))])
    calibrating = round(len(latest) * sizes["calibration"] / (sizes["calibration"] + sizes["test"]))
    calibration, test = np.split(shuffled[np.isin(shuffled, latest)], [calibrating])
    return {"train": train, "val": val, "test": test} | ({"calibration": calibration} if calibrating else {})


def drawn_again(graph: Graph, config: SplitConfig, first: Parts, seed: int) -> Parts:
    """As many training and validation nodes as `first` has, from outside its other parts. Masks and time still hold."""
    if config.follows_time(graph):
        return first
    pool, keeps_val = _shuffled(graph, seed), config.follows_masks(graph) and graph.val_mask is not None
    if config.follows_masks(graph):
        marked = by_masks(graph, SplitConfig(), 0) if config.labels_per_class else first
        pool = pool[np.isin(pool, marked["train"] if keeps_val else np.append(marked["train"], marked["val"]))]
    for part in first.keys() - {"train", "val"}:
        pool = pool[~np.isin(pool, first[part])]
    if config.labels_per_class:
        train, _ = _take_per_class(graph, pool, config.labels_per_class, "labelled")
    else:
        train = _each_class_first(pool, graph.y)[: len(first["train"])]
    val = first["val"] if keeps_val else pool[~np.isin(pool, train)][: len(first["val"])]
    return first | {"train": np.sort(train), "val": np.sort(val)}


def title(graph: Graph) -> str:
    return graph.name or "the graph"


def _masks_leave_no_tests(graph: Graph) -> bool:
    masks = [mask.reshape(graph.num_nodes, -1) for mask in (graph.train_mask, graph.val_mask) if mask is not None]
    return bool(masks and graph.test_mask is None and np.hstack(masks)[graph.y >= 0].any(axis=1).all())


def _shuffled(graph: Graph, seed: int) -> IntArray:
    """The labelled nodes."""
    nodes = np.random.default_rng([SPLIT_STREAM, seed]).permutation(graph.num_nodes)
    return nodes[graph.y[nodes] >= 0]


def _take_per_class(graph: Graph, nodes: IntArray, count: int, pool: str) -> tuple[IntArray, IntArray]:
    """The first `count` of `nodes` in each class, and the rest."""
    labels = graph.y[nodes]
    taken = np.zeros(len(nodes), dtype=bool)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        if len(members) < count:
            name = graph.class_names[label]
            raise InputError(
                f'labels_per_class={count}: class "{name}" of {title(graph)} has only {len(members)} {pool} nodes.'
            )
        taken[members[:count]] = True
    return nodes[taken], nodes[~taken]


def _slice_off(train: IntArray, y: IntArray, share: float) -> tuple[IntArray, IntArray]:
    kept, sliced = np.split(_each_class_first(train, y), [len(train) - max(1, round(share * len(train)))])
    return kept, sliced


def _each_class_first(nodes: IntArray, y: IntArray) -> IntArray:
    """Move one node of each class to the front, so that a rare class is never left out of training."""
    firsts = np.sort(np.unique(y[nodes], return_index=True)[1])
    return np.concatenate([nodes[firsts], np.delete(nodes, firsts)])


def _in_proportion(shuffled: IntArray, y: IntArray, count: int, rng: np.random.Generator) -> tuple[IntArray, IntArray]:
    """`count` nodes with each class in proportion, and the rest, among which every class still has a node."""
    by_class = shuffled[np.argsort(y[shuffled], kind="stable")]
    sizes = np.unique(y[by_class], return_counts=True)[1]
    ranks = np.concatenate([np.arange(size) for size in sizes])
    turns = (ranks + rng.random(len(sizes)).repeat(sizes)) / sizes.repeat(sizes)
    turns[sizes.cumsum() - 1] = np.inf
    taken, rest = np.split(by_class[np.argsort(turns)], [count])
    return taken, rest


def _size(part: tuple[float, int], total: int) -> int:
    share, most = part
    return min(round(share * total), most)
