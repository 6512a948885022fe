"""These are the ways to share out a graph's labelled nodes among training, validation, calibration and test."""

from typing import NamedTuple

import numpy as np

from nodecwr.core.types import IntArray
from nodecwr.data.graph import Graph
from nodecwr.data.split_config import SIZE_KEYS, SplitConfig, published_splits
from nodecwr.errors import InputError
from nodecwr.findings import Option

# A sweep's random split is the usual 60/20/20, or Planetoid's sizes beside `labels_per_class` (Yang et al., 2016).
TRAIN_SHARE = 0.6
VAL_SHARE = 0.2
PLANETOID_VAL = 500
PLANETOID_TEST = 1000

# These are separate random streams, so that changing the noise leaves the split alone.
SPLIT_STREAM, NOISE_STREAM, CALIBRATION_STREAM = range(3)

NodesByPart = dict[str, IntArray]  # under train, val, test and perhaps calibration


class Quota(NamedTuple):
    """A part takes this share of the labels, up to a size beyond which more would hardly narrow its estimates."""

    share: float
    most: int

    def of(self, num_labels: int) -> int:
        """Return the size of the part."""
        return min(round(self.share * num_labels), self.most)


# These are the quotas of `fit`. They were set by judgement, and trade labels for training against narrow estimates.
CALIBRATION = Quota(0.25, 10_000)
VALIDATION = Quota(0.15, 5_000)
TEST = Quota(0.10, 2_000)


def draw_parts(graph: Graph, config: SplitConfig, seed: int, calibrated: bool, as_fit: bool) -> NodesByPart:
    """Return one seed's nodes, sorted.

    With `as_fit`, more labels train where neither masks nor keys say otherwise, and any calibration nodes are a
    uniform sample of all the labels. Without it, they are half of the validation nodes.
    """
    if config.follows_time(graph):
        parts = by_time(graph, config, seed, calibrated, as_fit)
    elif not as_fit:
        parts = by_masks(graph, config, seed) if config.follows_masks(graph) else by_size(graph, config, seed)
    elif config.follows_masks(graph):
        parts = by_masks_for_fit(graph, config, seed, calibrated)
    elif config.has_sizes:
        parts = by_size_for_fit(graph, config, seed, calibrated)
    else:
        parts = stratified(graph, seed, calibrated)

    parts = {part: np.sort(nodes) for part, nodes in parts.items()}
    for part, purpose in {"train": "training", "val": "validation"}.items():
        if not len(parts[part]):
            template = "The split of {graph} leaves no labelled node for {purpose}."
            raise InputError.of("empty_part", template, graph=graph_title(graph), purpose=purpose)
    if calibrated and "calibration" not in parts:
        places = np.random.default_rng([CALIBRATION_STREAM, seed]).permutation(len(parts["val"]))
        in_calibration = places < _half_of_validation(parts)
        parts |= {"val": parts["val"][~in_calibration], "calibration": parts["val"][in_calibration]}
    return parts


def draw_calibration(graph: Graph, count: int, rng: np.random.Generator) -> tuple[IntArray, IntArray]:
    """Return `count` labelled nodes and the other labelled nodes, both shuffled.

    The draw is blind to the labels and the masks, because a guarantee needs a uniform sample.
    """
    shuffled = rng.permutation(np.flatnonzero(graph.y >= 0))
    return shuffled[:count], shuffled[count:]


def calibration_size(graph: Graph, calibrated: bool) -> int:
    """Return the number of labels that `fit` keeps for a guarantee."""
    return CALIBRATION.of(int((graph.y >= 0).sum())) if calibrated else 0


def stratified(graph: Graph, seed: int, calibrated: bool) -> NodesByPart:
    """Let most labels train, and give each class its share of the validation and test nodes."""
    rng = np.random.default_rng(seed)
    calibration, rest = draw_calibration(graph, calibration_size(graph, calibrated), rng)
    num_labels = len(calibration) + len(rest)
    test, rest = _in_proportion(rest, graph.y, TEST.of(num_labels), rng)
    val, train = _in_proportion(rest, graph.y, VALIDATION.of(num_labels), rng)
    parts = {"train": train, "val": val, "test": test}
    if calibrated:
        parts["calibration"] = calibration
    return parts


def by_masks(graph: Graph, config: SplitConfig, seed: int, with_test: bool = True) -> NodesByPart:
    """Follow the masks. A part without a mask takes the unmarked nodes, or else some of the training nodes."""
    if not published_splits(graph):
        template = "split=given: {graph} has no split of its own. Use split=random."
        raise InputError.of("no_masks", template, graph=graph_title(graph))
    labelled = _shuffle_labelled(graph, seed)

    def marked_by(mask: np.ndarray | None) -> IntArray | None:
        if mask is None:
            return None
        seeds_mask = mask if mask.ndim == 1 else mask[:, seed % mask.shape[1]]
        return labelled[seeds_mask[labelled]]

    train = marked_by(graph.train_mask)
    val = marked_by(graph.val_mask)
    test = marked_by(graph.test_mask) if with_test else labelled[:0]
    marked = np.concatenate([nodes for nodes in (train, val, test) if nodes is not None])
    unmarked = labelled[~np.isin(labelled, marked)]
    if train is None:
        train = unmarked
        unmarked = unmarked[:0]
    if test is None and len(unmarked):
        test = unmarked
    elif test is None:
        train, test = _slice_off(train, graph.y, VAL_SHARE)
    if val is None:
        train, val = _slice_off(train, graph.y, VAL_SHARE / (TRAIN_SHARE + VAL_SHARE))
    if config.labels_per_class:
        train, _ = _take_per_class(graph, train, config.labels_per_class, "training")
    return {"train": train, "val": val, "test": test}


def by_masks_for_fit(graph: Graph, config: SplitConfig, seed: int, calibrated: bool) -> NodesByPart:
    """Draw any calibration nodes first, and follow the masks with the rest.

    If the masks take every label and mark no test node, the larger part gives up a few.
    """
    if calibrated:
        rng = np.random.default_rng([CALIBRATION_STREAM, seed])
        calibration, _ = draw_calibration(graph, calibration_size(graph, calibrated), rng)
        rest = by_masks_for_fit(_without_labels_of(graph, calibration), config, seed, calibrated=False)
        return rest | {"calibration": calibration}
    if not _masks_leave_no_tests(graph):
        return by_masks(graph, config, seed)

    parts = by_masks(graph, config, seed, with_test=False)
    donor = "val" if len(parts["val"]) >= len(parts["train"]) else "train"
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(np.sort(parts[donor]))
    test, kept = _in_proportion(shuffled, graph.y, TEST.of(len(shuffled)), rng)
    return parts | {donor: kept, "test": test}


def by_size(graph: Graph, config: SplitConfig, seed: int) -> NodesByPart:
    """Draw the parts at random, in the sizes that the keys ask for."""
    labelled = _shuffle_labelled(graph, seed)

    def as_count(size: float) -> int:
        return int(size) if size >= 1 else max(1, round(size * len(labelled)))

    if config.labels_per_class:
        train, rest = _take_per_class(graph, labelled, config.labels_per_class, "labelled")
        train_size = len(train)
        val_size = as_count(config.val_size or min(PLANETOID_VAL, max(1, len(rest) // 3)))
        test_size = as_count(config.test_size or min(PLANETOID_TEST, max(1, len(rest) - val_size)))
    else:
        usual_val_size = as_count(config.val_size or VAL_SHARE)
        usual_test_size = as_count(config.test_size or VAL_SHARE)
        train_size = as_count(config.train_size or max(1, len(labelled) - usual_val_size - usual_test_size))
        train, rest = np.split(_each_class_first(labelled, graph.y), [train_size])
        val_size = as_count(config.val_size or min(usual_val_size, max(1, len(rest) // 2)))
        test_size = as_count(config.test_size or max(1, len(rest) - val_size))

    if train_size + val_size + test_size > len(labelled):
        asked = [f"{key}={getattr(config, key)}" for key in ("labels_per_class", *SIZE_KEYS) if getattr(config, key)]
        raise InputError.of(
            "split_too_large",
            "{asked}: the split needs {train:,} training, {val:,} validation and {test:,} test nodes, "
            "but {graph} has {labelled:,} labelled nodes.",
            asked=", ".join(asked) or "Too few labels",
            train=train_size,
            val=val_size,
            test=test_size,
            graph=graph_title(graph),
            labelled=len(labelled),
        )
    return {"train": train, "val": rest[:val_size], "test": rest[val_size : val_size + test_size]}


def by_size_for_fit(graph: Graph, config: SplitConfig, seed: int, calibrated: bool) -> NodesByPart:
    """Keep the sizes of `by_size`, but replace half of the validation nodes by calibration nodes drawn first."""
    parts = by_size(graph, config, seed)
    if not calibrated:
        return parts
    rng = np.random.default_rng([CALIBRATION_STREAM, seed])
    calibration, _ = draw_calibration(graph, _half_of_validation(parts), rng)
    sizes = {"val_size": len(parts["val"]) - len(calibration), "test_size": len(parts["test"])}
    if not config.labels_per_class:
        sizes["train_size"] = len(parts["train"])
    rest = by_size(_without_labels_of(graph, calibration), config.model_copy(update=sizes), seed)
    return rest | {"calibration": calibration}


def by_time(graph: Graph, config: SplitConfig, seed: int, calibrated: bool, as_fit: bool) -> NodesByPart:
    """Put every training node before all others, in parts of about the sizes that a random split would have.

    Validation comes next. Calibration and test nodes are the latest, and are drawn alike.
    """
    times = _require_times(graph, config)
    if as_fit and not config.has_sizes:
        at_random = stratified(graph, seed, calibrated)
    else:
        # With `labels_per_class`, few earlier nodes would be left to draw from.
        at_random = by_size(graph, config.model_copy(update={"labels_per_class": None}), seed)
    val_size = len(at_random["val"])
    test_size = len(at_random["test"])
    calibrating = len(at_random.get("calibration", ()))
    num_held_out = val_size + calibrating + test_size

    shuffled = _shuffle_labelled(graph, seed)
    in_order = shuffled[times[shuffled].argsort(kind="stable")]
    new_time_starts = 1 + np.flatnonzero(np.diff(times[in_order]) > 0)
    if not len(new_time_starts):
        template = "{time}: every labelled node of {graph} has the same time, so none is later."
        raise InputError.of("one_time", template, time=Option("time"), graph=graph_title(graph))
    start = new_time_starts[np.abs(len(in_order) - new_time_starts - num_held_out).argmin()]

    train = shuffled[np.isin(shuffled, in_order[:start])]
    if config.labels_per_class:
        train, _ = _take_per_class(graph, train, config.labels_per_class, "earlier")
    elif config.train_size:
        train = _each_class_first(train, graph.y)[: len(at_random["train"])]

    later = in_order[start:]
    val, latest = np.split(later, [max(1, round(len(later) * val_size / num_held_out))])
    calibrating = round(len(latest) * calibrating / (calibrating + test_size))
    calibration, test = np.split(shuffled[np.isin(shuffled, latest)], [calibrating])
    parts = {"train": train, "val": val, "test": test}
    if calibrating:
        parts["calibration"] = calibration
    return parts


def redraw_training(graph: Graph, config: SplitConfig, first: NodesByPart, seed: int) -> NodesByPart:
    """Draw as many training and validation nodes as `first` has, and keep its other parts. Masks and time hold."""
    if config.follows_time(graph):
        return first
    candidates = _shuffle_labelled(graph, seed)
    keeps_val = config.follows_masks(graph) and graph.val_mask is not None
    if config.follows_masks(graph):
        marked = by_masks(graph, SplitConfig(), 0) if config.labels_per_class else first
        allowed = marked["train"] if keeps_val else np.append(marked["train"], marked["val"])
        candidates = candidates[np.isin(candidates, allowed)]
    for part in first.keys() - {"train", "val"}:
        candidates = candidates[~np.isin(candidates, first[part])]

    if config.labels_per_class:
        train, _ = _take_per_class(graph, candidates, config.labels_per_class, "labelled")
    else:
        train = _each_class_first(candidates, graph.y)[: len(first["train"])]
    val = first["val"]
    if not keeps_val:
        val = candidates[~np.isin(candidates, train)][: len(val)]
    return first | {"train": np.sort(train), "val": np.sort(val)}


def graph_title(graph: Graph) -> str:
    """Return what messages call the graph."""
    return graph.name or "the graph"


def _require_times(graph: Graph, config: SplitConfig) -> np.ndarray:
    fields = {"graph": graph_title(graph), "time": Option("time")}
    if graph.time is None:
        raise InputError.of("no_time", "split=time: name the column of times in {graph} with {time}.", **fields)
    if config.follows_masks(graph):
        template = "{graph} has a split of its own as well as {time}. Choose split=given or split=time."
        raise InputError.of("masks_and_time", template, **fields)
    return graph.time


def _half_of_validation(parts: NodesByPart) -> int:
    count = len(parts["val"])
    if count < 2:
        template = "A guarantee calibrates on half of the validation nodes, but there is {count}."
        raise InputError.of("too_few_to_calibrate", template, count=count)
    return count // 2


def _without_labels_of(graph: Graph, nodes: IntArray) -> Graph:
    hidden = np.zeros(graph.num_nodes, bool)
    hidden[nodes] = True
    return graph.without_labels(hidden)


def _masks_leave_no_tests(graph: Graph) -> bool:
    masks = [mask.reshape(graph.num_nodes, -1) for mask in (graph.train_mask, graph.val_mask) if mask is not None]
    if not masks or graph.test_mask is not None:
        return False
    masks_of_labelled = np.hstack(masks)[graph.y >= 0]
    return bool(masks_of_labelled.any(axis=1).all())


def _shuffle_labelled(graph: Graph, seed: int) -> IntArray:
    nodes = np.random.default_rng([SPLIT_STREAM, seed]).permutation(graph.num_nodes)
    return nodes[graph.y[nodes] >= 0]


def _take_per_class(graph: Graph, nodes: IntArray, count: int, which: str) -> tuple[IntArray, IntArray]:
    """Return the first `count` of `nodes` in each class, and the rest. `which` describes the nodes, for an error."""
    labels = graph.y[nodes]
    taken = np.zeros(len(nodes), dtype=bool)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        if len(members) < count:
            raise InputError.of(
                "class_too_small",
                'labels_per_class={count}: class "{name}" of {graph} has only {available} {which} nodes.',
                count=count,
                name=graph.class_names[label],
                graph=graph_title(graph),
                available=len(members),
                which=which,
            )
        taken[members[:count]] = True
    return nodes[taken], nodes[~taken]


def _slice_off(train: IntArray, y: IntArray, share: float) -> tuple[IntArray, IntArray]:
    """Return the training nodes that are kept, and that share of them for another part."""
    num_kept = len(train) - max(1, round(share * len(train)))
    ordered = _each_class_first(train, y)
    return ordered[:num_kept], ordered[num_kept:]


def _each_class_first(nodes: IntArray, y: IntArray) -> IntArray:
    """Move one node of each class to the front, so that a rare class is never left out of training."""
    _, first_of_each = np.unique(y[nodes], return_index=True)
    first_of_each.sort()
    return np.concatenate([nodes[first_of_each], np.delete(nodes, first_of_each)])


def _in_proportion(shuffled: IntArray, y: IntArray, count: int, rng: np.random.Generator) -> tuple[IntArray, IntArray]:
    """Return `count` nodes with each class in proportion, and the rest, among which every class still has a node.

    Each class's nodes are spaced evenly from 0 to 1, with a random offset, and the lowest `count` of all are taken.
    """
    by_class = shuffled[np.argsort(y[shuffled], kind="stable")]
    _, class_sizes = np.unique(y[by_class], return_counts=True)
    rank_in_class = np.concatenate([np.arange(size) for size in class_sizes])
    offsets = rng.random(len(class_sizes)).repeat(class_sizes)
    places = (rank_in_class + offsets) / class_sizes.repeat(class_sizes)
    last_of_each = class_sizes.cumsum() - 1
    places[last_of_each] = np.inf
    ordered = by_class[np.argsort(places)]
    return ordered[:count], ordered[count:]
