"""Dropout whose mask is a hash of the replica's key and of each value's position in the whole graph.

So a mask is never stored, is the same on every device, and does not depend on which other nodes or replicas are in the
pass. A dense value's position is node × channels + channel. A sparse entry's is its index in the whole CSR matrix.
"""

from dataclasses import dataclass

from torch import Tensor

# These are the shifts and multipliers of Chris Wellons's hash `lowbias32`, as signed 32-bit integers.
HASH_ROUNDS = ((16, 0x7FEB352D), (15, 0x846CA68B - 2**32))

# Each epoch and each layer adds its stride to the key, and so reads another stretch of the hash. The strides are
# irrational shares of 2^32 (2 − φ and √2 − 1), whose multiples stay far apart.
EPOCH_STRIDE = 0x61C88647
LAYER_STRIDE = 0x6A09E667


@dataclass(frozen=True)
class Dropout:
    """One layer's dropout in one epoch keeps a value if hash(key + offset + position) ≥ threshold.

    Attributes:
        rate: The probability that a value is dropped.
        keys: An int32 for each replica, which depends on its seed and on the epoch.
        layer: The number of this dropout among those of the forward pass.
    """

    rate: float
    keys: Tensor
    layer: int = 0

    @property
    def offset(self) -> int:
        """What the layer adds to each key, wrapped to a signed 32-bit integer."""
        return (self.layer * LAYER_STRIDE + 2**31) % 2**32 - 2**31

    @property
    def threshold(self) -> int:
        """The signed 32-bit integer below which lies a share `rate` of all hashes."""
        return int(self.rate * 2**32) - 2**31

    @property
    def scale(self) -> float:
        """The factor for the values that are kept, which preserves their mean."""
        return 1 / (1 - self.rate)

    def mask(self, positions: Tensor) -> Tensor:
        """Return 0 or `scale` for each replica and position, as (replicas, *positions.shape)."""
        keys = (self.keys + self.offset).view(-1, *[1] * positions.dim())
        bits = positions.int() + keys
        for shift, multiplier in HASH_ROUNDS:
            shifted = (bits >> shift) & (2 ** (32 - shift) - 1)  # torch's shift copies the sign, so clear the top bits
            bits = (bits ^ shifted) * multiplier
        return (bits >= self.threshold) * self.scale


class Dropouts:
    """The dropouts of one forward pass, which each layer draws in turn. Without `keys`, the pass is an evaluation."""

    def __init__(self, keys: Tensor | None = None) -> None:
        self._keys = keys
        self._num_drawn = 0

    @property
    def training(self) -> bool:
        """Whether the pass is a training step, as `torch.nn.Module.training`."""
        return self._keys is not None

    def next(self, rate: float) -> Dropout | None:
        """Return a dropout that is independent of the earlier ones, or None if nothing is to be dropped."""
        if self._keys is None or rate == 0:
            return None
        self._num_drawn += 1
        return Dropout(rate, self._keys, self._num_drawn)
