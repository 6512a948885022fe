"""A held graph says what a request's rows change in the encoded graph: some nodes' features, and some edges."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, vstack

from nodecwr.core.types import Features, IntArray
from nodecwr.data.aggregator import ContinuingAggregator, RecordingAggregator
from nodecwr.data.encoders import dense
from nodecwr.data.encoders.curves import Number
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.held.degree_means import DegreeMeans
from nodecwr.data.held.excerpt import NO_ROWS, Excerpt, GrownTables
from nodecwr.data.held.index import TableIndex, distinct_edges, has_entries, positions_in, ranges
from nodecwr.data.held.keys import ContinuedKeys, RecordedKeys
from nodecwr.data.held.nearest import NearestRows
from nodecwr.data.held.new_rows import NewRows
from nodecwr.data.neighbours import simple_edges
from nodecwr.data.relations import Edges, key_memberships
from nodecwr.data.tables import CASES

# A new row changes the features of the held cases around it, and those with the fewest rows change most. They are
# encoded again in that order, until they have this many rows for each new case. More would take longer.
ROWS_PER_CASE = 2_000
# A key with more cases than this is changed too little by one more, for them to be encoded again.
MAX_SHARING_CASES = 64
# With times the answers are to be equal, so far more is spent on the few cases whose wait has not ended.
ROWS_PER_CASE_IN_TIME = 50_000
# Up to this width, a few rows are quicker to work on as a dense matrix. All four limits were set by judgement.
MAX_DENSE_FEATURES = 256


@dataclass(frozen=True, eq=False)
class Growth:
    """This is what a request changes in a held graph's arrays. New rows are numbered on from the held ones.

    Attributes:
        rows: The rows that are new or have other features now. The new cases come first.
        x: Their features.
        num_cases: How many of the first rows are cases that were encoded with all their own rows.
        edge_index: The new edges.
        routes: For each route, at least its edges into those cases.
    """

    rows: IntArray
    x: Features
    num_cases: int
    edge_index: IntArray
    routes: tuple[IntArray, ...]


class HeldGraph:
    """This holds a graph with its indexes, its arrays, and the totals over its keys. A request changes none of them."""

    def __init__(self, graph: Graph, encoding: Encoding) -> None:
        self._encoding = encoding
        self.graph = copy(graph)
        self._recording = RecordingAggregator()
        self.graph.aggregator = self._recording
        links = [link.column for link in encoding.links if link.column in graph.keys]
        self._keys = {name: RecordedKeys(graph.keys[name].members, graph.keys[name].names) for name in links}
        self.graph.keys = dict(self._keys)
        self.arrays = encoding.apply(self.graph)
        self.arrays.neighbours.sort_indices()
        self.graph.aggregator = None

        self.index = TableIndex(self.graph)
        self.latest_time = graph.latest_time
        self._in_degrees = graph.in_degrees
        self._node_ids = np.asarray(graph.node_ids)
        self._nearest = NearestRows(self.arrays) if encoding.joins_neighbours else None
        self._degree_means = DegreeMeans(graph, encoding)
        self._used_columns = encoding.columns_by_table
        if encoding.timing:
            self._used_columns[CASES] = [encoder.column for encoder in encoding.encoders_of(Number)]
            self._used_columns[CASES] += encoding.categorical_columns
        self._block_ends = np.cumsum([0, *(encoder.num_features for encoder in encoding.row_encoders)])

    def growth(self, request: NewRows) -> Growth:
        """Return how the arrays would differ if the graph had these rows too."""
        grown = GrownTables(self.index, request)
        new_cases = grown.new_rows[CASES]
        owners = self._held_owners(grown, grown.new_rows)
        sharers = np.setdiff1d(self._held_owners(grown, self._small_keys(grown)), owners)
        changed = self._changed_cases(owners, sharers, request)
        rows = grown.rows_around(np.append(new_cases, changed), np.append(owners, sharers))
        excerpt = self._excerpt(grown, rows, request)
        row_blocks = self._row_blocks(request.cases, rows[CASES][len(new_cases) :])

        # The held arrays have the hubs after the cases, so the new cases come after those.
        array_rows = rows[CASES].copy()
        array_rows[: len(new_cases)] += self.arrays.num_nodes - self.graph.num_nodes
        wanted = np.append(np.arange(len(new_cases)), positions_in(changed, rows[CASES]))
        if self._nearest:
            x = self._like_held(self._encoding.features(excerpt, row_blocks)[wanted])
            return Growth(array_rows[wanted], x, len(wanted), self._nearest.edges_of(x[: len(new_cases)]), ())

        arrays = self._encoding.apply(excerpt, row_blocks)
        hub_rows = self._hub_rows(excerpt, first_new_row=self.arrays.num_nodes + len(new_cases))
        new_hubs = excerpt.num_nodes + np.flatnonzero(hub_rows >= self.arrays.num_nodes)
        array_rows = np.append(array_rows, hub_rows)
        nodes = np.append(wanted, new_hubs)
        blocks = [arrays.x[nodes]]
        if self._degree_means:
            others = np.setdiff1d(np.arange(excerpt.num_nodes), wanted)
            changes = self._degree_means.changes(excerpt, others, array_rows[others])
            blocks.append(self.arrays.x[array_rows[others]] + changes)
            nodes = np.append(nodes, others)
        return Growth(
            rows=array_rows[nodes],
            x=self._like_held(*blocks),
            num_cases=len(wanted),
            edge_index=self._new_edges(array_rows[arrays.edge_index]),
            routes=tuple(array_rows[route] for route in arrays.routes),
        )

    def _held_owners(self, grown: GrownTables, rows: dict[str, IntArray]) -> IntArray:
        cases = grown.cases_that_own(rows)
        return cases[cases < self.graph.num_nodes]

    def _small_keys(self, grown: GrownTables) -> dict[str, IntArray]:
        """Return the held rows that the request names, and that so few others name that it changes their features."""
        if not self._keys:
            return {}
        named = grown.named_rows
        return {name: rows[grown.num_referrers(name, rows) <= MAX_SHARING_CASES] for name, rows in named.items()}

    def _changed_cases(self, owners: IntArray, sharers: IntArray, request: NewRows) -> IntArray:
        """Return the held cases to encode again, given those that own a new row, and those that share its keys."""
        budget = ROWS_PER_CASE * request.cases.num_nodes
        changed = np.append(self._affordable(owners, budget), self._affordable(sharers, budget))
        if self._encoding.timing and self._encoding.timing.has_edges:
            return np.union1d(changed, self._undecided_senders(owners, request))
        return changed

    def _undecided_senders(self, owners: IntArray, request: NewRows) -> IntArray:
        """Return the held cases that may still read the new rows, and that can pass them on along the edges."""
        assert self.graph.time is not None
        times = [table.time for table in request.tables.values() if table.time is not None]
        open_since = np.concatenate(times).min() - self.graph.wait
        adjacency = self.arrays.neighbours
        budget = ROWS_PER_CASE_IN_TIME * request.cases.num_nodes
        changed = frontier = self._affordable(owners[self.graph.time[owners] >= open_since], budget)
        while len(frontier):
            budget -= self.index.num_own_rows[frontier].sum()
            starts = adjacency.indptr[frontier]
            senders = np.setdiff1d(adjacency.indices[ranges(starts, adjacency.indptr[frontier + 1] - starts)], changed)
            frontier = self._affordable(senders[self.graph.time[senders] >= open_since], budget)
            changed = np.append(changed, frontier)
        return changed

    def _affordable(self, cases: IntArray, budget: int) -> IntArray:
        """Return the cases with the fewest rows, as many as have at most `budget` rows in all."""
        costs = 1 + self.index.num_own_rows[cases]
        by_cost = costs.argsort(kind="stable")
        return cases[by_cost[costs[by_cost].cumsum() <= budget]]

    def _excerpt(self, grown: GrownTables, rows: dict[str, IntArray], request: NewRows) -> Excerpt:
        tables = {name: grown.table(name, rows, self._used_columns.get(name, ())) for name in rows}
        cases = tables.pop(CASES)
        new_cases = request.cases
        held_cases = rows[CASES][new_cases.num_nodes :]
        listed_edges = [Edges.in_table(table).ends for table in tables.values() if table.role == "edges"]
        edge_index = np.hstack([np.zeros((2, 0), np.int64), *listed_edges])
        if self.graph.schema:
            edge_index = simple_edges(edge_index, cases.num_rows, directed=self.graph.is_directed)

        excerpt = Excerpt(
            node_ids=np.concatenate([np.asarray(new_cases.node_ids), self._node_ids[held_cases]], dtype=object),
            edge_index=edge_index if self.graph.edges_given else None,
            columns=cases.columns,
            foreign_keys=cases.keys,
            tables=tables,
            time=cases.time if self._encoding.timing else None,
            schema=self.graph.schema,
            y=np.append(new_cases.labels_among(self.graph.class_names), self.graph.y[held_cases]),
            class_names=self.graph.class_names,
        )
        excerpt.held_in_degrees = np.append(np.zeros(new_cases.num_nodes, int), self._in_degrees[held_cases])
        is_new = {name: positions_in(rows[name], grown.new_rows[name]) >= 0 for name in rows}
        excerpt.aggregator = ContinuingAggregator(self._recording.timelines, rows, is_new)
        if self._keys:
            memberships = key_memberships(excerpt.tables)
            excerpt.keys = {
                name: ContinuedKeys.after(recorded, memberships[name], rows[CASES])
                for name, recorded in self._keys.items()
            }
        return excerpt

    def _row_blocks(self, new_cases: Graph, held_cases: IntArray) -> list[Features]:
        """Return the features of the excerpt's own rows. Those of held cases are known, and may be slow to make."""
        held_x = self.arrays.x[held_cases]
        if self._block_ends[-1] <= MAX_DENSE_FEATURES:
            held_x = dense(held_x[:, : self._block_ends[-1]])
        as_dense = isinstance(held_x, np.ndarray)
        blocks = zip(self._encoding.row_blocks(new_cases), pairwise(self._block_ends), strict=True)
        return [stacked([block, held_x[:, start:end]], as_dense) for block, (start, end) in blocks]

    def _hub_rows(self, excerpt: Excerpt, first_new_row: int) -> IntArray:
        """Return the row in the grown arrays of each of the excerpt's hubs."""
        rows = [NO_ROWS]
        first_hub = self.graph.num_nodes
        for name, recorded in self._keys.items():
            keys = excerpt.keys[name]
            assert isinstance(keys, ContinuedKeys)
            hubs = recorded.hubs[keys.held_columns[keys.sizes > 1]]
            rows.append(np.where(hubs >= 0, first_hub + hubs, -1))
            first_hub += recorded.shared.shape[1]
        hub_rows = np.concatenate(rows)
        is_new = hub_rows < 0
        hub_rows[is_new] = first_new_row + np.arange(is_new.sum())
        return hub_rows

    def _new_edges(self, edge_index: IntArray) -> IntArray:
        """Return each edge once that the held arrays lack, in the order of targets and then of sources."""
        sources, targets = edge_index
        is_new = (sources != targets) & ~has_entries(self.arrays.neighbours, targets, sources)
        return distinct_edges(edge_index[:, is_new])

    def _like_held(self, *blocks: Features) -> Features:
        return stacked(blocks, as_dense=isinstance(self.arrays.x, np.ndarray))


def stacked(blocks: Iterable[Features], as_dense: bool) -> Features:
    """Return the blocks one below the other in float32, as a dense or a sparse matrix."""
    if as_dense:
        return np.vstack([dense(block) for block in blocks], dtype=np.float32)
    return vstack([csr_array(block) for block in blocks], format="csr", dtype=np.float32)
