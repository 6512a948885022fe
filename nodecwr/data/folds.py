"""The folds in which `fit` spends the labels where it draws the split: each then trains, and helps to choose."""

import numpy as np

from nodecwr.core.arrays import LARGE_NODES
from nodecwr.core.types import IntArray
from nodecwr.data.graph import Graph
from nodecwr.data.split_strategies import Parts, SplitConfig

FOLDS = 5
ONE_PILOT_FROM = 300  # labels in a fold
# With more labels, or with more on a large graph, folds would gain too little for their time.
MOST_LABELS, MOST_LABELS_IF_LARGE = 20_000, 2_000

Fold = tuple[IntArray, IntArray]  # the nodes that train, and those left out


def draw_folds(graph: Graph, config: SplitConfig, seed: int, parts: Parts) -> tuple[list[Fold], int]:
    """The folds and how many are pilots, for all of `parts` but calibration. None where the split is not `fit`'s."""
    train, val, test = parts["train"], parts["val"], parts["test"]
    nodes = np.sort(np.concatenate([train, val, test]))
    asked = config.split == "fit" or config.sized or config.noise or config.inductive or config.follows_masks(graph)
    if asked or len(nodes) > (MOST_LABELS_IF_LARGE if graph.num_nodes > LARGE_NODES else MOST_LABELS):
        return [], 0
    if config.follows_time(graph):
        return ([(train, val), (np.union1d(train, val), test), (nodes, nodes[:0])], 1) if len(test) else ([], 0)
    # Folds of one size share a pass. A few nodes are left over, and always train, as do a class's only ones.
    shuffled = np.random.default_rng(seed).permutation(nodes)
    dealt = shuffled[np.bincount(graph.y[nodes])[graph.y[shuffled]] > 1]
    dealt = dealt[len(dealt) % FOLDS :]
    hands = dealt[graph.y[dealt].argsort(kind="stable")].reshape(-1, FOLDS).T
    folds = [(np.setdiff1d(nodes, hand), np.sort(hand)) for hand in hands if len(hand)]
    return folds, 1 if hands.shape[1] >= ONE_PILOT_FROM else 2
