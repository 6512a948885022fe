"""Each encoder turns one part of a raw graph into a block of features, and is stored as JSON."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.sparse import csr_array, hstack

from nodecwr.core.types import Features, FloatArray
from nodecwr.data.graph import Graph
from nodecwr.errors import InputError

CLIP = 5.0  # standard deviations
SPARSE_BELOW = 0.2  # share of cells that are not zero
_SAMPLE = 100_000


class Encoder(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @property
    def num_features(self) -> int:
        raise NotImplementedError

    @property
    def feature_names(self) -> list[str]:
        raise NotImplementedError

    def encode(self, graph: Graph) -> Features:
        """(nodes, features), dense or sparse."""
        raise NotImplementedError


def named_columns(graph: Graph, names: Sequence[str]) -> list[Any]:
    columns = [graph.column(name) for name in names]
    if absent := [name for name, column in zip(names, columns, strict=True) if column is None]:
        others = f", and {len(absent) - 1:,} more" if absent[1:] else ""
        raise InputError(f'{graph.name or "The data"} lacks the column "{absent[0]}" that the model uses{others}.')
    return columns


def numeric_columns(graph: Graph, names: Sequence[str]) -> list[FloatArray]:
    columns = named_columns(graph, names)
    for name, column in zip(names, columns, strict=True):
        if not isinstance(column, np.ndarray):
            raise InputError(f'Column "{name}" holds text, but the model was fitted on numbers there.')
    return columns


def sampled(rows: Any) -> Any:
    if rows.shape[0] <= _SAMPLE:
        return rows
    return rows[np.random.default_rng(0).integers(rows.shape[0], size=_SAMPLE)]


def side_by_side(blocks: Sequence[Features]) -> Features:
    """One matrix, sparse if most of its cells are empty."""
    cells = sum(block.shape[0] * block.shape[1] for block in blocks)
    if sum(block.size for block in blocks) < SPARSE_BELOW * cells:
        return hstack([csr_array(block) for block in blocks], format="csr", dtype=np.float32)
    return np.hstack([dense(block) for block in blocks])


def dense(x: Features) -> FloatArray:
    return x if isinstance(x, np.ndarray) else x.toarray()


def unit_rows(x: Features) -> csr_array:
    x = csr_array(x).astype(np.float64)
    return divide_rows(x, np.sqrt((x * x).sum(axis=1)))


def divide_rows(x: csr_array, divisors: FloatArray) -> csr_array:
    values = x.data / np.where(divisors > 0, divisors, 1).repeat(np.diff(x.indptr))
    return csr_array((values.astype(np.float32, copy=False), x.indices, x.indptr), shape=x.shape)
