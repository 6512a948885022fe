"""A model that was fitted with times keeps its wait and its label delay, and applies them to every graph."""

from copy import copy
from typing import Self

import numpy as np

from nodecwr.core.settings import Settings
from nodecwr.core.types import BoolArray
from nodecwr.data.graph import Graph
from nodecwr.errors import InputError
from nodecwr.findings import Option


class Timing(Settings):
    """A case is decided `wait` after its time, and its label is known `label_delay` after that same time."""

    wait: float
    label_delay: float | None
    has_edges: bool
    """Whether the fit had edges. If not, those of another graph are not used."""

    @classmethod
    def of(cls, graph: Graph) -> Self | None:
        """Return the graph's timing, or None if it has no times."""
        if graph.time is None:
            return None
        return cls(wait=graph.wait, label_delay=graph.label_delay, has_edges=graph.num_edges > 0)

    def applied_to(self, graph: Graph) -> Graph:
        """Return the same graph with this wait and delay, or raise `InputError` if it has no times."""
        if graph.time is None:
            template = (
                "The model was fitted with {time}, so every node needs its time, and {data} has none. "
                "Read tables with expected=model.reads, or give a Graph its time."
            )
            raise InputError.of("missing_time", template, time=Option("time"), data=graph.name or "the graph")
        graph = copy(graph)
        graph.wait = self.wait
        graph.label_delay = self.label_delay
        return graph


def is_provisional(graph: Graph) -> BoolArray:
    """Return whether each case's wait has not ended by the latest time in the data, so that more rows may yet come."""
    latest_time = graph.latest_time
    if graph.decision_time is None or latest_time is None:
        return np.zeros(graph.num_nodes, bool)
    return graph.decision_time > latest_time
