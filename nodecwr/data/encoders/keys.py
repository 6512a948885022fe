"""Nodes that share a key, such as a card, get features from it and pass messages through a hub that stands for it."""

import json
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Literal, Self

import numpy as np
from pydantic import Field
from scipy.sparse import block_array, csr_array, hstack

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import BoolArray, Features, FloatArray
from nodecwr.data.encoders import hstack_features, unit_rows
from nodecwr.data.encoders.base import Encoder
from nodecwr.data.encoders.curves import ScalingCurve
from nodecwr.data.encoders.vocabularies import MAX_VOCABULARY, NamedFeatures, most_common
from nodecwr.data.graph import Graph
from nodecwr.data.relations import KeyMembership
from nodecwr.errors import InputError


class KeyFeatures(Encoder):
    """This encodes how many keys a node has and how many nodes share them, and flags the keys that the fit saw shared.

    A model is passed around and a key may be a card's number, so only salted hashes of the keys are stored. The salt
    defeats a table of hashes made in advance, and hides which keys two models have in common. It is no secret:
    whoever has the model can still try every possible key.
    """

    kind: Literal["keys"] = "keys"
    column: str
    curves: dict[str, ScalingCurve]
    known: NamedFeatures
    """Its names are the hashes."""
    salt: str = Field(default="", pattern=r"^([0-9a-f]{32})?$")
    """These are 16 bytes in hexadecimal. A model that was saved without any has none."""

    @classmethod
    def fit(cls, column: str, keys: KeyMembership) -> Self:
        """Fit the encoder to one column's keys."""
        curves = {name: ScalingCurve.fit(values) for name, values in _key_statistics(keys).items() if np.ptp(values)}
        shared = keys.names[most_common(keys.sizes, MAX_VOCABULARY)].tolist()
        # The salt comes from the keys and not from chance, so that the same data gives the same model.
        salt = blake2b(json.dumps([column, shared]).encode(), digest_size=16).hexdigest()
        return cls(column=column, curves=curves, known=NamedFeatures(names=_hashes(shared, salt)), salt=salt)

    @property
    def num_features(self) -> int:
        return len(self.curves) + self.known.num_features

    @property
    def feature_names(self) -> list[str]:
        statistics = [f"{self.column}: {name}" for name in sorted(self.curves)]
        flags = [f"{self.column} = {key_hash}" for key_hash in self.known.names]
        return statistics + flags

    @property
    def feature_sources(self) -> list[str]:
        return [self.column] * self.num_features

    def encode(self, graph: Graph) -> Features:
        keys = required_keys(graph, self.column)
        statistics = _key_statistics(keys)
        blocks = [self.curves[name].transform(statistics[name])[:, None] for name in sorted(self.curves)]
        flags = self.known.align(keys.members, _hashes(keys.names, self.salt))
        return hstack_features([*blocks, unit_rows(flags)])

    def recognises(self, keys: Iterable[str]) -> BoolArray:
        """Return whether each key has a flag."""
        known_hashes = set(self.known.names)
        return np.array([key_hash in known_hashes for key_hash in _hashes(keys, self.salt)], bool)


def required_keys(graph: Graph, column: str) -> KeyMembership:
    """Return the graph's keys of this column, or raise `InputError` if it has none."""
    if column not in graph.keys:
        template = (
            'The model joins nodes by the key "{column}", which {data} lacks. '
            "In Python, read it with expected=model.reads."
        )
        raise InputError.of("missing_key_column", template, column=column, data=graph.name or "the data")
    return graph.keys[column]


def with_hubs(arrays: GraphArrays, key_columns: Sequence[KeyMembership]) -> GraphArrays:
    """Return the graph with a hub for each shared key: a row after the nodes', joined both ways to those with the key.

    So n nodes with one key cost n edges, not n². Each column of keys adds one feature, which flags its hubs.
    """
    memberships = [keys.shared for keys in key_columns]
    nodes, hubs = hstack(memberships, format="coo").coords
    spokes = np.stack([nodes, hubs + arrays.num_nodes])
    edge_index = np.hstack([arrays.edge_index, spokes, spokes[::-1]], dtype=np.int32)

    hubs_per_column = [members.shape[1] for members in memberships]
    hub_flags = np.eye(len(key_columns), dtype=np.float32).repeat(hubs_per_column, axis=0)
    if isinstance(arrays.x, np.ndarray):
        num_hubs, num_flags = hub_flags.shape
        x = np.pad(arrays.x, [(0, num_hubs), (0, num_flags)])
        x[arrays.num_nodes :, -num_flags:] = hub_flags
    else:
        x = block_array([[arrays.x, None], [None, csr_array(hub_flags)]], format="csr")
    return GraphArrays(x, edge_index, routes=arrays.routes)


def _hashes(keys: Iterable[str], salt: str) -> list[str]:
    salt_bytes = bytes.fromhex(salt)
    return ["#" + blake2b(key.encode(), digest_size=8, salt=salt_bytes).hexdigest() for key in keys]


def _key_statistics(keys: KeyMembership) -> dict[str, FloatArray]:
    """Return for each node the logarithm of its number of keys, and the mean logarithm of their numbers of nodes."""
    keys_per_node = np.diff(keys.members.indptr)
    return {
        "count of keys": np.log1p(keys_per_node),
        "nodes that share it": keys.members @ np.log(keys.sizes) / keys_per_node.clip(1),
    }
