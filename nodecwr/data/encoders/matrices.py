"""These encoders take a matrix of features, from an `.npz` file, PyG, a benchmark or a column of vectors."""

from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import PositiveFloat, PositiveInt, model_validator
from scipy.sparse import csr_array

from nodecwr.core.types import BoolArray, Features, FloatArray, IntArray
from nodecwr.data.encoders import CLIP, dense, divide_rows, sampled
from nodecwr.data.encoders.base import Encoder, required_column
from nodecwr.data.encoders.vocabularies import SPARSE_FEATURES
from nodecwr.data.graph import Graph
from nodecwr.errors import InputError
from nodecwr.findings import Finding

# An outlier lies this many times as far from its column's centre as nine values in ten do. For a normal column
# that is 33 standard deviations. It is set high, by judgement, so that a merely heavy tail still counts in the scale.
_OUTLIER_FACTOR = 20
_MAX_QUANTILE_ROWS = 5_000  # by judgement; every column of so many rows is sorted


class Matrix(Encoder):
    """This is the base of the encoders of `graph.x` whose columns are matched by position."""

    width: PositiveInt

    @property
    def num_features(self) -> int:
        return self.width

    @property
    def feature_names(self) -> list[str]:
        return [f"x[{position}]" for position in range(self.width)]

    def matrix(self, graph: Graph) -> Features:
        """Return `graph.x`, or raise `InputError` if it is not as wide as the fit's."""
        width = 0 if graph.x is None else graph.x.shape[1]
        if graph.x is None or width != self.width:
            template = "The model takes {expected:,} features, but the data has {width:,}."
            raise InputError.of("wrong_feature_count", template, expected=self.width, width=width)
        return graph.x


class Counts(Matrix):
    """This divides sparse, non-negative rows by their sums, as PyG's `NormalizeFeatures` does for citation graphs."""

    kind: Literal["counts"] = "counts"

    @property
    def feature_sources(self) -> list[str]:
        return [SPARSE_FEATURES] * self.width

    def encode(self, graph: Graph) -> Features:
        x = csr_array(self.matrix(graph))
        return divide_rows(x, abs(x).sum(axis=1))

    def describe(self) -> list[Finding]:
        template = "Features: {width:,} sparse counts, divided by each node's sum"
        return [Finding("count_features", template, width=self.width)]


class Standardised(Matrix):
    """This brings each column to unit variance. Sparse columns are not centred, which would fill them in."""

    kind: Literal["standardised"] = "standardised"
    centres: list[float] | None
    """These are None for a sparse matrix."""
    scales: list[PositiveFloat]
    clips_sparse: bool = False
    """A sparse matrix is clipped only if the fit met outliers in it. A dense one always is."""

    @model_validator(mode="after")
    def _require_a_scale_for_each_column(self) -> Self:
        centres_fit = self.centres is None or len(self.centres) == self.width
        if len(self.scales) != self.width or not centres_fit:
            raise ValueError(f"there should be {self.width:,} centres and scales")
        return self

    @classmethod
    def fit(cls, x: Features) -> Self:
        """Fit the scales without outliers, such as a row of 1e9, whose variance would flatten all other values."""
        sample = sampled(x).astype(np.float64)
        if isinstance(sample, np.ndarray):
            inliers = _dense_inliers(sample)
            centres = sample.mean(axis=0, where=inliers).tolist()
            scales = sample.std(axis=0, where=inliers)
            clips_sparse = False
        else:
            outliers = _sparse_outliers(sample)
            sample.data[outliers] = 0
            centres = None
            entries_per_column = (sample != 0).sum(axis=0)
            scales = np.sqrt((sample * sample).sum(axis=0) / entries_per_column.clip(1))
            clips_sparse = bool(outliers.any())
        scales = np.where(scales > 0, scales, 1)
        return cls(width=x.shape[1], centres=centres, scales=scales.tolist(), clips_sparse=clips_sparse)

    @property
    def feature_sources(self) -> list[str]:
        return self.feature_names

    def encode(self, graph: Graph) -> Features:
        return self.transform(self.matrix(graph))

    def transform(self, x: Features) -> Features:
        """Return a standardised copy of `x`."""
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

    def describe(self) -> list[Finding]:
        return [Finding("standardised_features", "Features: {width:,} numbers, standardised", width=self.width)]


class VectorEncoder(Encoder):
    """This is the base of the encoders that get a vector for each node from a column, and standardise it.

    A missing number becomes the mean. If the fit saw a wholly blank vector, a flag marks those.
    """

    column: str
    standard: Standardised
    flags_missing: bool

    @classmethod
    def from_vectors(cls, vectors: FloatArray, **fields: Any) -> Self:
        """Fit the scales to vectors of shape (nodes, length). `fields` are the encoder's other ones."""
        is_blank = np.isnan(vectors).all(axis=1)
        has_blanks = bool(is_blank.any())
        sample = pd.DataFrame(sampled(vectors[~is_blank] if has_blanks else vectors))
        imputed = sample.fillna(sample.median()).fillna(0)
        return cls(standard=Standardised.fit(imputed.to_numpy()), flags_missing=has_blanks, **fields)

    @property
    def feature_names(self) -> list[str]:
        names = [f"{self.column}[{position}]" for position in range(self.standard.width)]
        if self.flags_missing:
            names.append(f"{self.column}: blank")
        return names

    @property
    def feature_sources(self) -> list[str]:
        return [self.column] * self.num_features

    def vectors(self, graph: Graph) -> FloatArray:
        """Return each node's vector before scaling, with NaN for what is missing."""
        raise NotImplementedError

    def encode(self, graph: Graph) -> Features:
        x = self.standard.transform(self.vectors(graph))
        missing = np.isnan(x)
        x[missing] = 0
        if self.flags_missing:
            return np.column_stack([x, missing.all(axis=1)])
        return x


class Vectors(VectorEncoder):
    """This encodes a column whose cells are vectors."""

    kind: Literal["vectors"] = "vectors"

    def vectors(self, graph: Graph) -> FloatArray:
        vectors = required_column(graph, self.column)
        width = self.standard.width
        cell_shape = np.shape(vectors)[1:]
        if cell_shape == (0,):  # every cell is blank, so the reader could not tell the length
            return np.full((len(vectors), width), np.nan, np.float32)
        if cell_shape != (width,):
            template = 'Column "{column}" should hold vectors of {width:,} numbers, as in the fit.'
            raise InputError.of("wrong_vector_length", template, column=self.column, width=width)
        return vectors

    def describe(self) -> list[Finding]:
        template = 'Vectors: column "{column}", of {width:,} numbers'
        return [Finding("vector_column", template, column=self.column, width=self.standard.width)]


def _dense_inliers(x: FloatArray) -> BoolArray:
    """Return which cells are no outliers. Distances are from the median, and those of 0 say nothing of the scale."""
    sample = x[:: 1 + len(x) // _MAX_QUANTILE_ROWS]
    medians = np.quantile(sample, 0.5, axis=0, method="lower")
    distances = np.sort(np.abs(sample - medians), axis=0)
    num_differing = np.count_nonzero(distances, axis=0)
    usual_rows = len(sample) - 1 - _max_outliers(num_differing)
    usual_distances = distances[usual_rows, np.arange(x.shape[1])]
    reach = np.where(num_differing > 0, _OUTLIER_FACTOR * usual_distances, np.inf)
    return (x >= medians - reach) & (x <= medians + reach)


def _sparse_outliers(x: csr_array) -> BoolArray:
    """Return which entries of `x.data` are outliers. Distances are from 0."""
    distances = np.abs(x.data)
    if not distances.any():
        return np.zeros(len(distances), bool)
    by_column_then_distance = distances[np.lexsort((distances, x.indices))]
    column_ends = np.bincount(x.indices, minlength=x.shape[1]).cumsum()
    num_differing = np.bincount(x.indices[distances > 0], minlength=x.shape[1])
    usual_distances = by_column_then_distance[column_ends - 1 - _max_outliers(num_differing)]
    return distances > _OUTLIER_FACTOR * usual_distances[x.indices]


def _max_outliers(num_values: IntArray) -> IntArray:
    """Return how many of so many values may be outliers: a tenth, and at least one of any two or more."""
    return np.ceil((num_values - 1).clip(0) / 10).astype(int)
