"""This module generates graphs of any shape, whose features and edges both hint at the class."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import FloatArray, IntArray, Labelled, Task

# These set how much the graph tells of the class.
SAME_CLASS_EDGE_SHARE = 0.4
CLASS_WORD_SHARE = 0.1
WORDS_PER_CLASS = 5
CLASS_MEAN_SCALE = 0.1


@dataclass(frozen=True)
class Shape:
    """A shape gives a graph's size. `labelled` is a share, and `words` the stored values per node, or 0 if dense."""

    nodes: int
    degree: int
    features: int
    classes: int
    labelled: float
    words: int = 0

    def __str__(self) -> str:
        kind = "sparse" if self.words else "dense"
        return (
            f"{self.nodes:,} nodes, degree {self.degree}, {self.features:,} {kind} features, "
            f"{self.classes} classes, {self.labelled:.0%} labelled"
        )


def generate(shape: Shape, seed: int = 0) -> tuple[GraphArrays, IntArray]:
    """Return an undirected graph, and its labels with -1 for the unlabelled nodes. Node i has class i % classes."""
    random = np.random.default_rng(seed)
    y = np.arange(shape.nodes) % shape.classes
    edge_index = _edges(shape, y, random)
    x = _words(shape, y, random) if shape.words else _dense_features(shape, y, random)
    is_labelled = random.random(shape.nodes) < shape.labelled
    return GraphArrays(x, edge_index), np.where(is_labelled, y, -1)


def _edges(shape: Shape, y: IntArray, random: np.random.Generator) -> IntArray:
    """Return the edges one way, and then the same edges reversed."""
    num_edges = shape.nodes * shape.degree // 2
    # The last few nodes are not drawn, which leaves room to move a target to a nearby node of its source's class.
    sources, targets = random.integers(shape.nodes - shape.classes, size=(2, num_edges))
    is_same_class = random.random(num_edges) < SAME_CLASS_EDGE_SHARE
    targets = np.where(is_same_class, targets - y[targets] + y[sources], targets)
    return np.hstack([[sources, targets], [targets, sources]])


def _words(shape: Shape, y: IntArray, random: np.random.Generator) -> csr_array:
    rows = np.arange(shape.nodes).repeat(shape.words)
    any_words = random.integers(shape.features, size=len(rows))
    class_words = (any_words % WORDS_PER_CLASS) * shape.classes + y[rows]
    columns = np.where(random.random(len(rows)) < CLASS_WORD_SHARE, class_words, any_words)
    values = np.full(len(rows), 1 / shape.words, np.float32)
    return csr_array((values, (rows, columns)), shape=(shape.nodes, shape.features))


def _dense_features(shape: Shape, y: IntArray, random: np.random.Generator) -> FloatArray:
    x = random.standard_normal((shape.nodes, shape.features), np.float32)
    class_means = CLASS_MEAN_SCALE * random.standard_normal((shape.classes, shape.features), np.float32)
    x += class_means[y]
    return x


def generated_task(shape: Shape) -> tuple[GraphArrays, Task]:
    """Return a generated graph, and a task that trains on three quarters of its labels and validates on the rest."""
    graph, y = generate(shape)
    labelled = np.flatnonzero(y >= 0)
    train, val = np.split(labelled, [len(labelled) * 3 // 4])
    return graph, Task(0, shape.classes, Labelled(train, y[train]), Labelled(val, y[val]))


def write_parquet(shape: Shape, folder: Path) -> None:
    """Write a generated graph with dense features as nodes.parquet and edges.parquet, with ids that are text."""
    graph, y = generate(shape)
    ids = "n" + pd.Series(np.arange(shape.nodes)).astype(str)
    labels = pd.Series(y).astype(str).where(y >= 0)
    pd.DataFrame(graph.x).add_prefix("x").assign(id=ids, label=labels).to_parquet(folder / "nodes.parquet")
    sources, targets = graph.edge_index[:, : graph.edge_index.shape[1] // 2]  # Each edge is listed once.
    pd.DataFrame({"source": ids.array[sources], "target": ids.array[targets]}).to_parquet(folder / "edges.parquet")
