"""This module groups a model's features by the user's input that each was made from."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from nodecwr.core.types import IntArray
from nodecwr.data.encoders.matrices import Counts
from nodecwr.data.encoders.vocabularies import Bag
from nodecwr.data.encoding import Encoding


@dataclass(frozen=True, eq=False)
class Source:
    """A source is an input, such as a column, with the positions of all the features that were made from it."""

    name: str
    features: IntArray
    items: IntArray
    """These of its features are worth naming one by one, as words are."""


def sources_of(encoding: Encoding) -> list[Source]:
    """Return the sources of the encoding's features. A mean over neighbours belongs to the column that it averages."""
    source_names: list[str] = []
    is_item: list[bool] = []
    for encoder in encoding.encoders:
        source_names += encoder.feature_sources
        is_item += [isinstance(encoder, Bag | Counts)] * encoder.num_features
    for means in encoding.means:
        source_names += [source_names[position] for position in means.positions] * len(means.statistics)

    features_by_name = defaultdict(list)
    for feature, name in enumerate(source_names):
        features_by_name[name].append(feature)
    items = np.flatnonzero(is_item)
    return [
        Source(name, np.array(features), np.intersect1d(features, items)) for name, features in features_by_name.items()
    ]
