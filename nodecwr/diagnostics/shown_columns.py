"""This module chooses which of a table's columns a report shows, and writes their cells.

A report travels further than the tables do. So it holds no column that the fit left out as ids, such as names or
email addresses, and no key that could be a card's number.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nodecwr.core.types import IntArray
from nodecwr.data.columns import Column
from nodecwr.data.encoders import sampled
from nodecwr.data.encoders.left_out import LeftOut
from nodecwr.data.encoders.vocabularies import SparseColumns
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.schema import NO_TABLES, ColumnType
from nodecwr.data.tables import CASES, TypedTable
from nodecwr.diagnostics.value_wording import BLANK, as_written, format_cells, format_median, format_statistics
from nodecwr.phrases import clipped, listing

# These were set by judgement, so that a case fits on a few screens.
MAX_OWN_COLUMNS = 40
MAX_OWN_LENGTH = 600
MAX_CELL_LENGTH = 60
MAX_LISTED_FEATURES = 20
MAX_VECTOR_POSITIONS = 5
# Of a longer id in another table only the end is shown, as on a receipt.
MAX_WHOLE_KEY_LENGTH = 8
SHOWN_KEY_ENDING = 4

# A field is a column's name, one case's value, and what is usual in that column, if anything is.
Field = tuple[str, str, str]


@dataclass(frozen=True)
class ShownColumn:
    """This is a column with the name and the type by which it is shown."""

    name: str
    values: Column
    type: ColumnType | None = None
    is_time: bool = False

    @property
    def is_quantity(self) -> bool:
        """Whether its sum and its mean make sense."""
        return isinstance(self.values, np.ndarray) and not (self.is_time or (self.type and self.type.is_date))

    def cells(self, rows: IntArray, length: int = MAX_CELL_LENGTH) -> list[str]:
        """Return the text of these rows."""
        return format_cells(self.values, rows, self.type, length)


@dataclass(frozen=True, eq=False)
class ShownColumns:
    """This knows the columns to show of each of a graph's tables. `importance` says which to keep of too many."""

    graph: Graph
    encoding: Encoding
    importance: Mapping[str, float]

    @property
    def withheld(self) -> list[str]:
        """These are the names of the columns that are not shown, since the fit took them for ids."""
        return [name for name, why in self.encoding.left_out.items() if why in (LeftOut.ID, LeftOut.RARELY_REPEATS)]

    def of_table(self, name: str, table: TypedTable, limit: int) -> list[ShownColumn]:
        """Return the time of a table's rows, if they have one, and then up to `limit` of its other columns."""
        schema = self.graph.schema or NO_TABLES
        time = []
        if table.time is not None:
            time.append(ShownColumn(schema.time or "time", table.time, schema.time_type, is_time=True))
        if name == CASES:
            return time + self._most_important(self._of_cases, limit)
        layout = schema.tables.get(name) or schema.edge_tables.get(name)
        types = layout.columns if layout else {}
        withheld = set(self.withheld)
        columns = [
            ShownColumn(title, values, types.get(title))
            for title, values in table.columns.items()
            if f"{title} of {name}" not in withheld
        ]
        return time + columns[:limit]

    def keys(self, table: TypedTable, rows: IntArray) -> dict[str, list[str]]:
        """Return the ids by which these rows name the rows of described tables. Shared keys are never shown."""
        cells = {}
        for name, key in table.keys.items():
            target = self.graph.tables[key.target]
            if target.role == "described" and target.ids is not None:
                cells[name] = [BLANK if row < 0 else _masked(target.ids[row]) for row in key.rows[rows].tolist()]
        return cells

    def own_fields(self, nodes: IntArray) -> list[list[Field]]:
        """Return the fields of each node's own row."""
        cases = self.graph.tables[CASES]
        no_remarks = [""] * len(nodes)
        columns = [(name, cells, no_remarks) for name, cells in self.keys(cases, nodes).items()]
        for column in self.of_table(CASES, cases, MAX_OWN_COLUMNS):
            remarks = no_remarks if column.is_time else self._usual(column, nodes)
            columns.append((column.name, column.cells(nodes, MAX_OWN_LENGTH), remarks))
        for name, vectors in list(self.graph.vectors.items())[:MAX_OWN_COLUMNS]:
            columns.append((name, [_vector_text(vector) for vector in vectors[nodes]], no_remarks))
        for name, cells in self._sparse_features(nodes).items():
            columns.append((name, cells, no_remarks))
        return [
            [(clipped(name, MAX_CELL_LENGTH), cells[position], remarks[position]) for name, cells, remarks in columns]
            for position in range(len(nodes))
        ]

    @cached_property
    def _word_columns(self) -> list[str]:
        return [name for encoder in self.encoding.encoders_of(SparseColumns) for name in encoder.names]

    @cached_property
    def _of_cases(self) -> list[ShownColumn]:
        graph = self.graph
        types = (graph.schema or NO_TABLES).columns
        hidden = {*self.withheld, *self._word_columns}
        columns = [
            ShownColumn(name, as_written(graph, name, values), types.get(name))
            for name, values in graph.columns.items()
            if name not in hidden
        ]
        if isinstance(graph.x, np.ndarray):
            columns += [ShownColumn(f"x[{position}]", values) for position, values in enumerate(graph.x.T)]
        return columns

    def _most_important(self, columns: list[ShownColumn], limit: int) -> list[ShownColumn]:
        """Return the `limit` most important columns, in the table's order."""
        order = np.argsort([-self.importance.get(column.name, 0) for column in columns], kind="stable")
        return [columns[position] for position in np.sort(order[:limit])]

    def _usual(self, column: ShownColumn, nodes: IntArray) -> list[str]:
        values = column.values
        if not isinstance(values, pd.Categorical):
            return [f"median {format_median(values, column.type)}"] * len(nodes)
        if column.name not in self.encoding.categorical_columns:
            return [""] * len(nodes)
        codes = sampled(values.codes)
        shares = np.bincount(codes, minlength=len(values.categories))[values.codes[nodes]] / len(codes)
        return [f"{share:.0%} of cases" if share >= 0.01 else "under 1% of cases" for share in shares]

    def _sparse_features(self, nodes: IntArray) -> dict[str, list[str]]:
        """Return for each kind of sparse input the names of the features that each node has."""
        graph = self.graph
        listed = {}
        if graph.x is not None and not isinstance(graph.x, np.ndarray):
            rows = csr_array(graph.x[nodes])
            positions_of_nodes = np.split(rows.indices, rows.indptr[1:-1])
            names = graph.feature_names
            listed["features"] = [
                _listing([f"x[{position}]" if names is None else str(names[position]) for position in positions])
                for positions in positions_of_nodes
            ]
        if self._word_columns:
            is_set = np.stack([np.asarray(graph.columns[name][nodes]) > 0 for name in self._word_columns], axis=1)
            listed["columns above 0"] = [_listing(np.array(self._word_columns)[row].tolist()) for row in is_set]
        return listed


def _masked(key: str) -> str:
    return key if len(key) <= MAX_WHOLE_KEY_LENGTH else "…" + key[-SHOWN_KEY_ENDING:]


def _listing(names: list[str]) -> str:
    return clipped(listing(names, MAX_LISTED_FEATURES), MAX_OWN_LENGTH) or "none"


def _vector_text(vector: np.ndarray) -> str:
    start = ", ".join(format_statistics(vector[:MAX_VECTOR_POSITIONS]))
    return f"{start}, … ({len(vector):,} numbers)" if len(vector) > MAX_VECTOR_POSITIONS else start
