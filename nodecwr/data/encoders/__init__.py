"""Each encoder turns one part of a raw graph into a block of features, and is stored with a model as JSON.

`base` has their interface, and `selection` and `relation_selection` choose them for a graph. This module has the
operations on blocks of features that they share.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from nodecwr.core.types import Features, FloatArray

# These three were set by judgement.
CLIP = 5.0  # standard deviations. More would keep outliers apart, and let one of them dominate its neighbours' means.
MAX_SPARSE_DENSITY = 0.2  # A sparse entry takes twice the memory of a dense one, and several times the time.
MAX_SAMPLED_ROWS = 100_000  # More would steady the statistics of a large graph, and take longer.


def sampled(rows: Any, limit: int = MAX_SAMPLED_ROWS) -> Any:
    """Return all the rows, or `limit` of them drawn with replacement. The draw is the same every time."""
    num_rows = rows.shape[0]
    if num_rows <= limit:
        return rows
    return rows[np.random.default_rng(0).integers(num_rows, size=limit)]


def hstack_features(blocks: Sequence[Features]) -> Features:
    """Join blocks of shape (nodes, features) into one matrix, which is sparse if most of its cells are empty."""
    num_cells = sum(block.shape[0] * block.shape[1] for block in blocks)
    num_stored = sum(block.size for block in blocks)  # the size of a sparse array counts only its entries
    if num_stored < MAX_SPARSE_DENSITY * num_cells:
        return hstack([csr_array(block) for block in blocks], format="csr", dtype=np.float32)
    return np.hstack([dense(block) for block in blocks])


def dense(x: Features) -> FloatArray:
    """Return the matrix as a NumPy array."""
    return x if isinstance(x, np.ndarray) else x.toarray()


def unit_rows(x: Features) -> csr_array:
    """Return the matrix with each row scaled to a Euclidean length of 1. An empty row stays empty."""
    x = csr_array(x).astype(np.float64)
    lengths = np.sqrt((x * x).sum(axis=1))
    return divide_rows(x, lengths)


def divide_rows(x: csr_array, divisors: FloatArray) -> csr_array:
    """Return the matrix in float32, with each row divided by its divisor if that is positive."""
    divisors = np.where(divisors > 0, divisors, 1)
    values = x.data / divisors.repeat(np.diff(x.indptr))
    return csr_array((values.astype(np.float32, copy=False), x.indices, x.indptr), shape=x.shape)
