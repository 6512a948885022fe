"""This module tells how a graph differs from the fit's: input that is plainly broken, and milder change.

`observations` measures each input, `column_profile` compares it with the fit's, and `input_kinds` says which
differences each kind of input is allowed.
"""

from collections.abc import Iterator
from typing import Self

from nodecwr.core.settings import Settings
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.schema import NO_TABLES, Schema
from nodecwr.diagnostics.column_profile import Change, ColumnProfile
from nodecwr.diagnostics.observations import Observer, References
from nodecwr.findings import Finding

# Tighter limits would catch more lost edges, and refuse more honest parts of a graph. All were set by judgement.
_MIN_EDGES = 100  # must be expected, before their number means anything
_MIN_REMAINING_EDGES = 0.5
_NOTICEABLE_DEGREE_FACTOR = 1.5
_MIN_REMAINING_LABELS = 0.25


class Profile(Settings):
    """A profile is what a model remembers of its input. Columns and edges stand under the titles that messages use."""

    nodes: int
    edges: dict[str, int]
    columns: dict[str, ColumnProfile]
    references: References = References()
    labels: int = 0
    """The number of labels, if histories are made from them."""

    @classmethod
    def of(cls, graph: Graph, encoding: Encoding) -> Self:
        """Return the profile of the graph that a model is fitted on."""
        observer = Observer(graph, encoding, graph.schema or NO_TABLES, graph.num_nodes)
        columns = {title: ColumnProfile.of_observation(observed) for title, observed in observer.observe()}
        edges = _edge_counts(graph, encoding)
        labels = int((graph.y >= 0).sum()) if encoding.timing else 0
        return cls(nodes=graph.num_nodes, edges=edges, columns=columns, references=observer.references, labels=labels)

    def changes(self, graph: Graph, encoding: Encoding, reads: Schema, reads_edges: bool) -> list[Change]:
        """Return how the graph differs from the fit's, with at most one change for each input.

        Args:
            graph: a graph that `encoding` can encode.
            reads: how the fit's tables were read.
            reads_edges: whether the model uses the edges at all.
        """
        changes = list(self._edge_changes(graph, encoding)) if reads_edges else []
        changes += self._history_changes(graph)
        return changes + self.column_changes(graph, encoding, reads)

    def column_changes(self, graph: Graph, encoding: Encoding, reads: Schema) -> list[Change]:
        """Return those of the `changes` that do not depend on the graph's being whole."""
        changes = []
        for title, observed in Observer(graph, encoding, reads, self.nodes, self.references).observe():
            change = self.columns[title].change(title, observed) if title in self.columns else None
            if change:
                changes.append(change)
        return changes

    def is_too_small_to_check(self, graph: Graph) -> bool:
        """Return whether a graph has so few of the fit's nodes that it could have lost all its edges unnoticed.

        Where nodes are joined by their keys or features, that counts as an edge for each node.
        """
        share = graph.num_nodes / self.nodes
        return share < 1 and (self.edges.get("edges") or self.nodes) * share**2 < _MIN_EDGES

    def _history_changes(self, graph: Graph) -> Iterator[Change]:
        num_labels = int((graph.y >= 0).sum())
        if num_labels < _MIN_REMAINING_LABELS * self.labels:
            template = (
                "The model reads each node's history from the earlier rows and their labels, but there are {count:,} "
                "labels, against {fitted:,} in the fit. Give the earlier rows too, with all the labels that are known."
            )
            yield Change(Finding("missing_history", template, count=num_labels, fitted=self.labels))

    def _edge_changes(self, graph: Graph, encoding: Encoding) -> Iterator[Change]:
        growth = graph.num_nodes / self.nodes
        for title, count in _edge_counts(graph, encoding).items():
            fitted_count = self.edges.get(title, 0)
            # A random share s of the nodes keeps a share s² of the edges, and growth loses none.
            fewest_expected = fitted_count * min(growth, 1) ** 2
            expected = fitted_count * growth
            fields = {"edges": title, "now": count / graph.num_nodes, "fitted": fitted_count / self.nodes}

            if fewest_expected >= _MIN_EDGES and count < _MIN_REMAINING_EDGES * fewest_expected:
                template = "Most {edges} are missing: there are {now:.3g} a node, against {fitted:.3g} in the fit."
                yield Change(Finding("missing_edges", template, **fields), broken=True)
            elif expected >= _MIN_EDGES and count * _NOTICEABLE_DEGREE_FACTOR <= expected:
                template = "There are fewer {edges}: {now:.3g} a node, against {fitted:.3g} in the fit."
                yield Change(Finding("fewer_edges", template, **fields))
            elif expected >= _MIN_EDGES and count >= _NOTICEABLE_DEGREE_FACTOR * expected:
                template = "There are more {edges}: {now:.3g} a node, against {fitted:.3g} in the fit."
                yield Change(Finding("more_edges", template, **fields))


def _edge_counts(graph: Graph, encoding: Encoding) -> dict[str, int]:
    """Return the number of edges, counting each direction, and if there are several tables each one's own."""
    if encoding.joins_neighbours or encoding.keys_only or (encoding.timing and not encoding.reads_edges):
        return {}
    counts = {"edges": graph.num_edges}
    if len(graph.edge_tables) > 1:
        for name, edges in graph.edge_tables.items():
            counts[f'edges of "{name}"'] = len(edges.undirected())
    return counts
