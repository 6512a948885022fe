"""An online model holds a graph, and decides on new cases as `predict` would if they were added to it.

It reads a request (`read_new_rows`), works out what that changes in the encoded graph (`HeldGraph`), scores the new
cases (`HeldScorer`), and leaves the decisions to the classifier.
"""

from typing import Any

import numpy as np
import pandas as pd

from nodecwr.classifier.classifier import Classifier, warn_about
from nodecwr.classifier.compatibility import allowed_changes, check_content, check_reading
from nodecwr.classifier.decision_checks import check_classes, check_decisions
from nodecwr.classifier.split_record import NodeParts, SplitRecord
from nodecwr.core.arrays import GraphArrays
from nodecwr.core.devices import thread_limit
from nodecwr.data.graph import Graph
from nodecwr.data.held.graph import HeldGraph
from nodecwr.data.held.new_rows import NewRows, read_new_rows
from nodecwr.findings import Finding
from nodecwr.learners.held_scorer import HeldScorer


class OnlineModel:
    """An online model holds a graph, and scores new cases in a time that does not depend on its size.

    `Model.online` makes one. It never changes, so several threads may share it.

    Example:
        >>> online = model.online(nodecwr.load_graph("demo", expected=model.reads))
        >>> online.predict(new_accounts, their_payments)

    Attributes:
        findings: How the held graph differs from the fit's.
    """

    @thread_limit(None)
    def __init__(self, classifier: Classifier, graph: Graph, allow_drift: bool = False) -> None:
        self._classifier = classifier
        encoding = classifier.encoding
        graph = encoding.timed(graph)
        self.findings = check_reading(classifier, graph)
        if encoding.joins_neighbours and not (classifier.model.reads_edges() or classifier.rule.reads_graph):
            # Nothing would read the nearest neighbours, and finding them takes a pass over the graph.
            encoding = encoding.model_copy(update={"joins_neighbours": False})
        self._held = HeldGraph(graph, encoding)
        self.findings += check_content(classifier, graph, allow_drift) + check_classes(classifier, graph)
        self._row_encoding = encoding.model_copy(update={"encoders": encoding.row_encoders})
        record = classifier.split_record
        self._split_record = SplitRecord(record.id_hashes if record.can_identify(graph) else {})
        known = classifier.known_labels(graph, self._parts(graph))
        self._scorer = HeldScorer(classifier.model, self._held.arrays, known, classifier.rule.reads_graph)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._classifier.model.describe()}; it holds {self._held.graph}>"

    def predict(
        self,
        nodes: Any,
        edges: Any = None,
        tables: Any = None,
        *,
        features: Any = None,
        link_table: Any = None,
        allow_drift: bool = False,
    ) -> pd.DataFrame:
        """Decide on new cases, as `Model.predict` does on the held graph with these rows added. They are not kept.

        Args:
            nodes: a frame with a row for each new case, in the columns of the fit. If the held graph was made of
                arrays, the new rows of `x`.
            edges: a frame of their edges, to held nodes or to each other, or a mapping from each kind to its frame.
                For arrays, an `edge_index` in which the new nodes are numbered on from the held ones.
            tables: the new rows of other tables, by the tables' names.
            features: their sparse features, as for `Graph.from_pandas`.
            link_table: their rows of node and key.
            allow_drift: go on even if the new rows are plainly broken.

        Returns:
            A row for each new case, with the columns of `predictions.csv`.

        Example:
            >>> account = pd.DataFrame([{"id": "b1", "age_days": 12, "balance": 80, "country": "Ghana"}])
            >>> online.predict(account, pd.DataFrame([{"source": "a0007", "target": "b1", "amount": 900}]))
        """
        predictions, findings = self.predict_with_findings(
            nodes, edges, tables, features=features, link_table=link_table, allow_drift=allow_drift
        )
        warn_about(findings)
        return predictions

    def predict_with_findings(
        self,
        nodes: Any,
        edges: Any = None,
        tables: Any = None,
        *,
        features: Any = None,
        link_table: Any = None,
        allow_drift: bool = False,
    ) -> tuple[pd.DataFrame, list[Finding]]:
        """Return what `predict` does, and its warnings as a list instead of raising them."""
        classifier = self._classifier
        request = read_new_rows(self._held.index, classifier.reads, nodes, edges, tables, features, link_table)
        request.cases.latest_time = self._latest_time(request)
        cases = classifier.encoding.timed(request.cases)
        with thread_limit(1):
            growth = self._held.growth(request)
            changes = classifier.profile.column_changes(cases, self._row_encoding, classifier.reads)
            findings = allowed_changes(changes, allow_drift)
            parts = self._parts(cases)
            known = classifier.known_labels(cases, parts)
            decisions = classifier.decide(cases, self._scorer.scores(growth, known), as_batch=False)
        findings += check_decisions(classifier, cases, GraphArrays(growth.x, growth.edge_index), known, decisions)
        return classifier.decision_table(cases, decisions, parts), findings

    def _parts(self, graph: Graph) -> NodeParts:
        return self._split_record.find_parts(graph, has_folds=self._classifier.model.folds > 1)

    def _latest_time(self, request: NewRows) -> float | None:
        if self._held.latest_time is None or request.cases.time is None:
            return None
        times = [table.time[: table.num_listed] for table in request.tables.values() if table.time is not None]
        return float(np.concatenate(times).max(initial=self._held.latest_time))
