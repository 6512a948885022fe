"""Which nodes had a label in the fit, and what it was used for. It holds no label, and ids only as hashes."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

import numpy as np
import pandas as pd

from nodecwr.classifier.predictions import named
from nodecwr.core.types import IntArray
from nodecwr.data.graph import Graph

UNUSED = "unused"
HELD_OUT = ("validation", "calibration", "test", UNUSED)  # their labels are never inputs


@dataclass(frozen=True, eq=False)
class Ledger:
    hashes: dict[str, IntArray]
    """Of each part's ids."""

    @classmethod
    def of(cls, graph: Graph, parts: Mapping[str, IntArray]) -> Self:
        """A node belongs to the first part that lists it. Labels that none lists are `UNUSED`."""
        left, hashes = graph.y >= 0, {}
        for part, nodes in {**parts, UNUSED: np.flatnonzero(left)}.items():
            if len(nodes := nodes[left[nodes]]):
                hashes[part], left[nodes] = np.sort(hashed(graph, nodes)), False
        return cls(hashes)

    def parts(self, graph: Graph) -> pd.Series:
        """For each labelled node of `graph`, its part. Missing where it has no label, or had none in the fit."""
        labelled, numbers = np.flatnonzero(graph.y >= 0), np.full(graph.num_nodes, -1)
        hashes = hashed(graph, labelled)
        for number, own in enumerate(self.hashes.values()):
            numbers[labelled[np.isin(hashes, own)]] = number
        return named(numbers, list(self.hashes))


def fold_name(number: int) -> str:
    return f"fold {number + 1}"


def hashed(graph: Graph, nodes: IntArray) -> IntArray:
    """Of the ids as text, so that a table's format makes no difference."""
    ids = pd.Series(graph.node_ids).iloc[nodes].tolist()
    return np.frombuffer(b"".join(blake2b(str(one).encode(), digest_size=8).digest() for one in ids), "<i8")
