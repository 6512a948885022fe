"""This module has the interface of an encoder, and finds the columns that one needs in a graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from nodecwr.core.types import Features, FloatArray
from nodecwr.data.graph import Graph
from nodecwr.errors import InputError
from nodecwr.findings import Finding


class Encoder(BaseModel):
    """An encoder holds what was learnt of one input without labels, and makes the same features from any graph."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @property
    def num_features(self) -> int:
        """This is the width of the block that `encode` returns."""
        return len(self.feature_names)

    @property
    def feature_names(self) -> list[str]:
        """Each feature has a name, such as `age: blank`."""
        raise NotImplementedError

    @property
    def feature_sources(self) -> list[str]:
        """Each feature comes from an input that a user can name, such as the column `age`."""
        raise NotImplementedError

    @property
    def monotone(self) -> list[int]:
        """Each feature has its entry in `GraphArrays.monotone`."""
        return [0] * self.num_features

    def encode(self, graph: Graph) -> Features:
        """Return a dense or sparse block of shape (nodes, features)."""
        raise NotImplementedError

    def describe(self) -> list[Finding]:
        """Return the lines that tell a user what this encoder makes. Plain columns have none: they share a list."""
        return []


def required_columns(graph: Graph, names: Sequence[str]) -> list[Any]:
    """Return the graph's columns of these names, or raise `InputError` if it lacks one."""
    columns = [graph.column(name) for name in names]
    missing = [name for name, column in zip(names, columns, strict=True) if column is None]
    if not missing:
        return columns
    if len(missing) == 1:
        template = '{data} lacks the column "{column}" that the model uses.'
    else:
        template = '{data} lacks the column "{column}" that the model uses, and {others:,} more.'
    data = graph.name or "The data"
    raise InputError.of("missing_column", template, data=data, column=missing[0], others=len(missing) - 1)


def required_column(graph: Graph, name: str) -> Any:
    """Return the graph's column of this name, or raise `InputError` if there is none."""
    return required_columns(graph, [name])[0]


def numeric_columns(graph: Graph, names: Sequence[str]) -> list[FloatArray]:
    """Return the graph's columns of these names, or raise `InputError` unless they all hold numbers."""
    columns = required_columns(graph, names)
    for name, column in zip(names, columns, strict=True):
        if not isinstance(column, np.ndarray):
            template = 'Column "{column}" holds text, but the model was fitted on numbers there.'
            raise InputError.of("text_for_numbers", template, column=name)
    return columns
