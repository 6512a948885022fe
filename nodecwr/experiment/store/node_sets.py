"""Which nodes a split gave to each part, as a manifest records it and `Sweep.split` returns it."""

import base64
import zlib
from collections.abc import Mapping, Sequence
from typing import NoReturn, Self

import numpy as np

from nodecwr.core.types import IntArray
from nodecwr.errors import NodecwrError

HELD_OUT = ("val", "calibration", "test")
PARTS = ("train", *HELD_OUT)


class NodeSets(dict[str, IntArray]):
    """Sorted row numbers by part. A sweep of manifest format 1 lacks `train`."""

    @classmethod
    def union(cls, splits: Sequence[Mapping[str, IntArray]]) -> Self:
        return cls({part: np.unique(np.concatenate([own[part] for own in splits])) for part in splits[0]})

    def __missing__(self, part: str) -> NoReturn:
        if part == "train":
            raise NodecwrError("This sweep's manifest has format 1, which lists no training nodes. Run it again.")
        raise KeyError(part)


def pack(parts: Mapping[str, IntArray]) -> str:
    """A byte for each node, whose bit i says that it is in `PARTS[i]`; compressed, and in base 64."""
    flags = np.zeros(1 + max(nodes.max(initial=0) for nodes in parts.values()), np.uint8)
    for part, nodes in parts.items():
        flags[nodes] |= 1 << PARTS.index(part)
    return base64.b64encode(zlib.compress(flags.tobytes())).decode()


def unpack(text: str) -> dict[str, IntArray]:
    flags = np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8)
    return {part: np.flatnonzero(flags & (1 << bit)) for bit, part in enumerate(PARTS)}
