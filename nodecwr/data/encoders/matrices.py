"""Encoders of a matrix of features, from an `.npz` file, PyG, a benchmark or a column of vectors."""

from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import PositiveFloat, PositiveInt, model_validator
from scipy.sparse import csr_array

from nodecwr.core.types import BoolArray, Features, FloatArray, IntArray
from nodecwr.data.encoders import CLIP, Encoder, dense, divide_rows, named_columns, sampled
from nodecwr.data.graph import Graph
from nodecwr.errors import InputError

_WILD = 20  # for a normal column, 33 standard deviations
_QUANTILE_ROWS = 5_000


class Matrix(Encoder):
    """An encoder of `graph.x`, whose columns are matched by position."""

    width: PositiveInt

    @property
    def num_features(self) -> int:
        return self.width

    @property
    def feature_names(self) -> list[str]:
        return [f"x[{at}]" for at in range(self.width)]

    def matrix(self, graph: Graph) -> Features:
        width = 0 if graph.x is None else graph.x.shape[1]
        if graph.x is None or width != self.width:
            raise InputError(f"The model takes {self.width:,} features, but the data has {width:,}.")
        return graph.x


class Counts(Matrix):
    """Sparse, non-negative rows divided by their sums, as the citation benchmarks are in the literature."""

    kind: Literal["counts"] = "counts"

    def encode(self, graph: Graph) -> Features:
        x = csr_array(self.matrix(graph))
        return divide_rows(x, abs(x).sum(axis=1))


class Standardised(Matrix):
    """Columns brought to unit variance. Sparse ones are not centred, which would fill them in."""

    kind: Literal["standardised"] = "standardised"
    centres: list[float] | None
    scales: list[PositiveFloat]
    clips_sparse: bool = False
    """Whether the fit met wild values in a sparse matrix. A dense one is always clipped."""

    @model_validator(mode="after")
    def _one_of_each_a_column(self) -> Self:
        if len(self.scales) != self.width or (self.centres is not None and len(self.centres) != self.width):
            raise ValueError(f"there should be {self.width:,} centres and scales")
        return self

    @classmethod
    def fit(cls, x: Features) -> Self:
        """Wild values, such as a row of 1e9, are left out: their variance would flatten all others."""
        sample = sampled(x).astype(np.float64)
        if isinstance(sample, np.ndarray):
            tame, clips_sparse = _tame_cells(sample), False
            centres, scales = sample.mean(axis=0, where=tame).tolist(), sample.std(axis=0, where=tame)
        else:
            wild = _wild_entries(sample)
            sample.data[wild], clips_sparse = 0, bool(wild.any())
            centres, scales = None, np.sqrt((sample * sample).sum(axis=0) / (sample != 0).sum(axis=0).clip(1))
        scales = np.where(scales > 0, scales, 1).tolist()
        return cls(width=x.shape[1], centres=centres, scales=scales, clips_sparse=clips_sparse)

    def encode(self, graph: Graph) -> Features:
        return self.map(self.matrix(graph))

    def map(self, x: Features) -> Features:
        scales = np.array(self.scales, np.float32)
        if self.centres is None:
            sparse = csr_array(x, copy=True)
            sparse.data /= scales[sparse.indices]
            if self.clips_sparse:
                sparse.data.clip(-CLIP, CLIP, out=sparse.data)
            return sparse
        centred = dense(x) - np.array(self.centres, np.float32)
        centred /= scales
        return centred.clip(-CLIP, CLIP, out=centred)


class Block(Encoder):
    """A column that gives each node a vector. A missing number becomes the mean, and a flag marks a blank vector."""

    column: str
    standard: Standardised
    flags_missing: bool

    @property
    def num_features(self) -> int:
        return self.standard.width + self.flags_missing

    @property
    def feature_names(self) -> list[str]:
        names = [f"{self.column}[{at}]" for at in range(self.standard.width)]
        return names + [f"{self.column}: blank"] * self.flags_missing

    @classmethod
    def scaled_for(cls, vectors: FloatArray, **fields: Any) -> Self:
        blank = np.isnan(vectors).all(axis=1)
        sample = pd.DataFrame(sampled(vectors[~blank] if blank.any() else vectors))
        standard = Standardised.fit(sample.fillna(sample.median()).fillna(0).to_numpy())
        return cls(standard=standard, flags_missing=bool(blank.any()), **fields)

    def scaled(self, vectors: FloatArray) -> Features:
        x = self.standard.map(vectors)
        missing = np.isnan(x)
        x[missing] = 0
        return np.column_stack([x, missing.all(axis=1)]) if self.flags_missing else x


class Vectors(Block):
    kind: Literal["vectors"] = "vectors"

    def encode(self, graph: Graph) -> Features:
        (vectors,), width = named_columns(graph, [self.column]), self.standard.width
        if np.shape(vectors)[1:] not in ((width,), (0,)):
            raise InputError(f'Column "{self.column}" should hold vectors of {width:,} numbers, as in the fit.')
        return self.scaled(vectors if vectors.size else np.full((len(vectors), width), np.nan, np.float32))


def _tame_cells(x: FloatArray) -> BoolArray:
    """Where a cell is not `_WILD` times as far from its column's median as most of those that differ from it."""
    few = x[:: 1 + len(x) // _QUANTILE_ROWS]
    medians = np.quantile(few, 0.5, axis=0, method="lower")
    distances = np.sort(np.abs(few - medians), axis=0)
    differing = np.count_nonzero(distances, axis=0)
    usual = distances[len(few) - 1 - _above_usual(differing), np.arange(x.shape[1])]
    reach = np.where(differing > 0, _WILD * usual, np.inf)
    return (x >= medians - reach) & (x <= medians + reach)


def _wild_entries(x: csr_array) -> BoolArray:
    """As for dense cells, but measured from 0."""
    sizes = np.abs(x.data)
    if not sizes.any():
        return np.zeros(len(sizes), bool)
    ends = np.bincount(x.indices, minlength=x.shape[1]).cumsum()
    differing = np.bincount(x.indices[sizes > 0], minlength=x.shape[1])
    usual = sizes[np.lexsort((sizes, x.indices))][ends - 1 - _above_usual(differing)]
    return sizes > _WILD * usual[x.indices]


def _above_usual(counts: IntArray) -> IntArray:
    """How many of so many values may be wild: a tenth, and one of any two or more."""
    return np.ceil((counts - 1).clip(0) / 10).astype(int)
