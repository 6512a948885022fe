"""A sparse matrix times a dense one of any width, outside training."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch.nn.functional import embedding_bag

from nodecwr.core.types import FloatArray


def spread(links: csr_array, values: FloatArray) -> FloatArray:
    """`links @ values` in float32. torch's bags prefetch and use threads, so they are several times SciPy's speed."""
    columns, starts = (
        torch.from_numpy(np.require(own, links.indptr.dtype, "W")) for own in (links.indices, links.indptr)
    )
    weights, rows = (torch.from_numpy(np.require(own, np.float32, ["C", "W"])) for own in (links.data, values))
    return embedding_bag(columns, rows, starts[:-1], mode="sum", per_sample_weights=weights).numpy()
