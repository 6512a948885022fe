"""A model recognises a vector that lies near the principal subspace of the fit's vectors.

Vectors from another embedding model may have the same length, norm and spread at each position. But their positions
go together in other ways, so the fit's principal components reconstruct them badly.
"""

from typing import Self

import numpy as np

from nodecwr.core.settings import Settings
from nodecwr.core.types import BoolArray, FloatArray

# More positions and components would tell embedding models apart more sharply. A model stores their product in
# numbers. All of these constants were set by judgement.
_MAX_POSITIONS = 128
_MAX_COMPONENTS = 32
_MIN_ROWS = 40
_ROWS_PER_COMPONENT = 4
_RECOGNISED_SHARE = 0.99  # of held-out vectors from the fit
_MIN_ERROR_LIMIT = 0.05  # so that rounding does not move a vector out of a subspace that held the fit's exactly


class Subspace(Settings):
    """This holds principal components of standardised vectors, and how badly they may reconstruct one of their kind."""

    components: list[list[float]]
    """The shape is (components, positions). Only a vector's first positions are used."""
    max_error: float
    """This is a mean square over the positions, each of which has a variance of 1."""

    @classmethod
    def fit(cls, vectors: FloatArray) -> Self | None:
        """Find the components on half of the standardised vectors and the limit on the rest, if there are enough."""
        vectors = vectors[:, :_MAX_POSITIONS].astype(np.float64)
        num_rows, width = vectors.shape
        if num_rows < _MIN_ROWS or width < 2:
            return None
        training, held_out = np.array_split(np.random.default_rng(0).permutation(vectors), 2)
        num_components = min(_MAX_COMPONENTS, width // 2, len(training) // _ROWS_PER_COMPONENT)
        _, eigenvectors = np.linalg.eigh(training.T @ training)  # in increasing order of their variance
        components = eigenvectors[:, -num_components:].T.round(3)
        max_error = np.quantile(_reconstruction_errors(held_out, components), _RECOGNISED_SHARE)
        return cls(components=components.tolist(), max_error=round(max(float(max_error), _MIN_ERROR_LIMIT), 4))

    def contains(self, vectors: FloatArray) -> BoolArray:
        """Return whether each standardised vector lies near the subspace."""
        return _reconstruction_errors(vectors, np.array(self.components)) <= self.max_error


def _reconstruction_errors(vectors: FloatArray, components: FloatArray) -> FloatArray:
    vectors = vectors[:, : components.shape[1]]
    reconstructed = vectors @ components.T @ components
    return np.square(vectors - reconstructed).mean(axis=1)
