"""Node sets say which nodes a split gave to each part. A manifest records them, and `Sweep.split` returns them."""

import base64
import zlib
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from nodecwr.core.types import IntArray

# A part's position is its bit in a manifest, so a new part goes at the end.
PARTS = ("train", "val", "calibration", "test")


class NodeSets(dict[str, IntArray]):
    """This maps each part of a split to the sorted row numbers of its nodes."""

    def union(self, others: Sequence[Mapping[str, IntArray]]) -> Self:
        """Return, for each part, the nodes that this split or any of the others gave to it."""
        splits: list[Mapping[str, IntArray]] = [self, *others]
        return type(self)({part: np.unique(np.concatenate([split[part] for split in splits])) for part in self})


def pack(parts: Mapping[str, IntArray]) -> str:
    """Return a split as text: a byte for each node, whose bit i marks `PARTS[i]`, compressed and in base 64."""
    last_node = max(nodes.max(initial=0) for nodes in parts.values())
    flags = np.zeros(last_node + 1, np.uint8)
    for part, nodes in parts.items():
        flags[nodes] |= 1 << PARTS.index(part)
    return base64.b64encode(zlib.compress(flags.tobytes())).decode()


def unpack(text: str) -> NodeSets:
    """Return the split that `pack` turned into this text."""
    flags = np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8)
    return NodeSets({part: np.flatnonzero(flags & (1 << bit)) for bit, part in enumerate(PARTS)})
