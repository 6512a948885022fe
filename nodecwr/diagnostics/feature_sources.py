"""Which of a model's features come from which of the user's columns, and how to name them for one node."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nodecwr.core.types import IntArray
from nodecwr.data.encoders import Encoder
from nodecwr.data.encoders.curves import Degree
from nodecwr.data.encoders.matrices import Counts, Standardised
from nodecwr.data.encoders.summaries import EdgeSummaries
from nodecwr.data.encoders.text import Text
from nodecwr.data.encoders.vocabularies import Bag, Neighbours
from nodecwr.data.encoding import Encoding

EDGE_COUNT = "number of edges"


@dataclass(frozen=True, eq=False)
class Source:
    """A column and every feature made from it. `items` are those among them that are worth naming, such as words."""

    name: str
    features: IntArray
    items: IntArray


def sources_of(encoding: Encoding) -> list[Source]:
    names = [name for encoder in encoding.encoders for name in _source_names(encoder)]
    is_item = [isinstance(one, Bag | Counts) for one in encoding.encoders for _ in range(one.num_features)]
    names += [names[at] for means in encoding.means for at in means.positions]
    places: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        places.setdefault(name, []).append(at)
    items = np.flatnonzero(is_item)
    return [Source(name, np.array(own), np.intersect1d(own, items)) for name, own in places.items()]


def _source_names(encoder: Encoder) -> Iterator[str]:
    """One for each feature."""
    for feature in encoder.feature_names:
        match encoder:
            case EdgeSummaries():
                columns = (encoder.prefix + name for name in sorted(encoder.columns, key=len, reverse=True))
                column = next((name for name in columns if feature.startswith((f"{name}: ", f"{name} = "))), None)
                yield f"{column} (on edges)" if column else EDGE_COUNT
            case Degree():
                yield EDGE_COUNT
            case Standardised():
                yield feature
            case Neighbours():
                yield "neighbours"
            case Bag() | Counts() if not isinstance(encoder, Text):
                yield "sparse features"
            case _:
                yield encoder.column  # type: ignore[attr-defined]
