"""Shared keys: the features that they give a node, and the hubs through which they pass messages."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Literal, Self

import numpy as np
from scipy.sparse import block_array, csr_array, hstack

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import Features, FloatArray
from nodecwr.data.encoders import Encoder, side_by_side, unit_rows
from nodecwr.data.encoders.curves import Curve
from nodecwr.data.encoders.vocabularies import MAX_VOCABULARY, Listed, commonest
from nodecwr.data.graph import Graph
from nodecwr.data.relations import Keys
from nodecwr.errors import InputError


class SharedKeys(Encoder):
    """How many keys a node has and how many nodes share them, and a flag for each key that the fit saw shared."""

    kind: Literal["keys"] = "keys"
    column: str
    curves: dict[str, Curve]
    known: Listed

    @classmethod
    def fit(cls, column: str, keys: Keys) -> Self:
        curves = {name: Curve.fit(values) for name, values in _sizes(keys).items() if np.ptp(values)}
        known = Listed(names=hashed(keys.names[commonest(keys.sizes, MAX_VOCABULARY)]))
        return cls(column=column, curves=curves, known=known)

    @property
    def feature_names(self) -> list[str]:
        sizes = [f"{self.column}: {name}" for name in sorted(self.curves)]
        return sizes + [f"{self.column} = {key}" for key in self.known.names]

    @property
    def num_features(self) -> int:
        return len(self.curves) + self.known.num_features

    def encode(self, graph: Graph) -> Features:
        keys = keys_of(graph, self.column)
        sizes, flags = _sizes(keys), self.known.matched(keys.members, hashed(keys.names))
        curves = [self.curves[name].map(sizes[name])[:, None] for name in sorted(self.curves)]
        return side_by_side([*curves, unit_rows(flags)])


def hashed(keys: Iterable[str]) -> list[str]:
    """A model is passed around, and a key may be a card's number."""
    return ["#" + blake2b(key.encode(), digest_size=8).hexdigest() for key in keys]


def keys_of(graph: Graph, column: str) -> Keys:
    if column not in graph.keys:
        raise InputError(
            f'The model joins nodes by the key "{column}", which {graph.name or "the data"} lacks. '
            "In Python, read it with expected=model.reads."
        )
    return graph.keys[column]


def with_hubs(arrays: GraphArrays, links: Sequence[Keys]) -> GraphArrays:
    """Each shared key becomes a row after the nodes', joined both ways to those that have it.

    So n nodes with one key cost n edges, not n². A hub has one feature, a flag for its column.
    """
    x, shared = arrays.x, [keys.shared for keys in links]
    nodes, hubs = hstack(shared, format="coo").coords
    spokes = np.stack([nodes, hubs + arrays.num_nodes])
    flags = np.eye(len(links), dtype=np.float32).repeat([members.shape[1] for members in shared], axis=0)
    if isinstance(x, np.ndarray):
        x = np.pad(x, [(0, size) for size in flags.shape])
        x[arrays.num_nodes :, -len(links) :] = flags
    else:
        x = block_array([[x, None], [None, csr_array(flags)]], format="csr")
    return GraphArrays(x, np.hstack([arrays.edge_index, spokes, spokes[::-1]], dtype=np.int32))


def _sizes(keys: Keys) -> dict[str, FloatArray]:
    counts = np.diff(keys.members.indptr)
    return {
        "count of keys": np.log1p(counts),
        "nodes that share it": keys.members @ np.log(keys.sizes) / counts.clip(1),
    }
