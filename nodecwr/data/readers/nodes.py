"""The node table gives each node its id, its features, and maybe its label, its part of a split, keys and a time."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import FloatArray
from nodecwr.data.columns import Column
from nodecwr.data.readers import roles
from nodecwr.data.readers.context import ReadingContext, types_by_position
from nodecwr.data.readers.key_roles import KeyRoles
from nodecwr.data.readers.labels import Labels, read_labels
from nodecwr.data.readers.masks import Masks, extra_rows, take_masks
from nodecwr.data.readers.row_times import TimeReader, missing_times, read_times
from nodecwr.data.readers.table import Table, first_true
from nodecwr.data.readers.vectors import BrokenVectors, lists_as_text, read_vectors
from nodecwr.data.relations import IDS_SUFFIX
from nodecwr.data.schema import ColumnType
from nodecwr.data.tables import CASES
from nodecwr.errors import InputError
from nodecwr.findings import Finding, Option
from nodecwr.phrases import quoted

# Categories are read in one letter case. Where they are few enough to be groups, their names are kept as written.
MOST_SPELLINGS = 500
_WORDS = ColumnType("text", asked=True)


class Nodes:
    """This class reads the node table and holds what it gave. The other tables find their nodes through it.

    Args:
        table: The node table.
        context: The options, and any model's schema.
        key_roles: What a new fit's options and other tables say about keys.
        needs_ids: Whether other files refer to the nodes, so that the first column holds ids if no other does.
        with_labels: Whether to look for labels, which is false if they have a table of their own.
    """

    def __init__(
        self, table: Table, context: ReadingContext, key_roles: KeyRoles, *, needs_ids: bool, with_labels: bool
    ) -> None:
        self.table = table
        self.context = context
        self.label_name: str | None = None
        self.labels: Labels | None = None
        self.masks: Masks = {}
        self.time: FloatArray | None = None
        self.time_reader: TimeReader | None = None
        self.columns: dict[str, Column] = {}
        self.spellings: dict[str, list[str]] = {}
        self.vectors: dict[str, FloatArray] = {}
        self.types: dict[str, ColumnType] = {}

        # The columns' roles. A model's features are settled, so its labels are looked for only after them.
        label_column = roles.label_column(table, context) if with_labels and not context.fitted else None
        wanted_types = self._wanted_types(label_column)
        self.time_column = self._find_time_column()
        id_column = roles.named_id_column(table, context)
        if id_column is None and needs_ids and table.index_column is None:
            id_column = 0
        self._refuse_one_column_for_both(id_column, label_column)
        other_roles = {"id": id_column, "label": label_column, "time": self.time_column}
        self.key_columns = roles.key_columns(table, context, key_roles, other_roles)

        numeric = {column for column, wanted in wanted_types.items() if _may_be_parsed_early(wanted)}
        cells = dict(enumerate(table.read(numeric - {id_column, *self.key_columns.values()})))
        if len(cells[0]) == 0:
            raise InputError.of("empty_table", "{table} has no rows.", table=table.name)
        if id_column is None and self._is_referred_to_by_first_column(cells[0], key_roles, label_column):
            id_column = 0
        if id_column is None:
            id_column = self._unnamed_id_column(cells[0], wanted_types.get(0), label_column, needs_ids)
        self._read_ids(id_column, cells)
        self.key_targets = self._settle_keys(key_roles)
        self.key_cells = {name: cells[column] for name, column in self.key_columns.items()}
        if label_column is not None:
            self._read_labels(label_column, cells)
        if self.time_column is not None:
            self._read_times(self.time_column, cells[self.time_column])

        no_features = {id_column, self.time_column, *self.key_columns.values()}
        if table.is_network:
            no_features.add(0)  # the network's own ids, even if an attribute names the nodes
        for column, wanted in wanted_types.items():
            if column not in no_features:
                self._read_feature(column, cells.pop(column), wanted)  # each column's text is freed once it is read
        if context.fitted:
            self._read_labels_for_model(cells, with_labels)
        else:
            settled = {table.title(column) for column, wanted in wanted_types.items() if wanted}
            self.masks = take_masks(table, self.columns, kept=settled)

    def __len__(self) -> int:
        return len(self.ids)

    def rows_of(self, ids: pa.ChunkedArray, listed_in: Table) -> pa.ChunkedArray:
        """Return the row of each id that another table lists, or null where no node has that id."""
        node_ids = self._network_ids if listed_in.is_network and self._network_ids is not None else self.ids
        if ids.type != node_ids.type:
            ids = ids.cast(pa.string())
            node_ids = node_ids.cast(pa.string())
        rows = pc.index_in(ids, node_ids)
        if rows.null_count and ids.type == pa.string() and not pc.all(pc.string_is_ascii(ids)).as_py():
            # Unicode has two ways to write an é, which look alike, and some programs change one into the other.
            rows = pc.coalesce(rows, pc.index_in(pc.utf8_normalize(ids, "NFD"), pc.utf8_normalize(node_ids, "NFD")))
        return rows

    def time_column_in(self, table: Table) -> int | None:
        """Return the position of the times in another table, if the nodes have times and that table has too."""
        return self.time_reader.column_in(table) if self.time_reader else None

    def times_of(
        self, table: Table, cells: list[pa.ChunkedArray], fitted_type: ColumnType | None
    ) -> tuple[FloatArray | None, ColumnType | None]:
        """Return the times of another table's rows and their type, if the nodes have times."""
        return self.time_reader.read(table, cells, fitted_type) if self.time_reader else (None, None)

    def has_id(self, cell: str) -> bool:
        """Return whether a node has this id."""
        return first_true(pc.equal(self.ids.cast(pa.string()), cell)) is not None

    def ids_are_positions(self) -> bool:
        """Return whether the ids only count the rows: made up here, in a column without a name, or GraphML's n0, n1."""
        if self.id_name is None:
            return True
        if self.id_name and not self.table.is_network:
            return False
        prefix = "n" if self.table.is_network else ""
        positions = pc.binary_join_element_wise(prefix, pa.array(np.arange(len(self))).cast(pa.string()), "")
        return pc.all(pc.equal(self.ids.cast(pa.string()), positions)).as_py()

    @contextmanager
    def reading_labels(self, were_named: bool) -> Iterator[None]:
        """Turn an error in labels that nobody named into a warning, if they are for a model: it predicts without.

        A causal reading still raises, since a later row's label would otherwise take away the earlier ones.
        """
        try:
            yield
        except InputError as error:
            if were_named or not self.context.fitted or self.context.rules.is_causal:
                raise
            self.table.note("labels_not_read", "Warning: no label is read. {problem}", problem=error.finding)

    def _wanted_types(self, label_column: int | None) -> dict[int, ColumnType | None]:
        """Return the columns that may be features, each with the type that an option or the fit gives it, if any."""
        table = self.table
        if self.context.fitted:
            return types_by_position(table, self.context.fitted.columns)
        dropped = self.context.node_columns_given_to("drop", table)
        if dropped:
            names = ", ".join(table.names[column] for column in sorted(dropped))
            table.note("dropped_columns", "Left out ({option}): {names}", option=Option("drop"), names=names)
        asked = {}
        for column in self.context.node_columns_given_to("categorical", table):
            asked[column] = ColumnType("category", asked=True)
        for name in self.context.names_given_to("text", table):
            asked[table.find(name, "text")] = _WORDS
        kept = [column for column in range(len(table.names)) if column not in dropped and column != label_column]
        return {column: asked.get(column) for column in kept}

    def _refuse_one_column_for_both(self, id_column: int | None, label_column: int | None) -> None:
        if id_column is not None and id_column == label_column:
            template = '{table}: "{column}" cannot be both id and label. Pass {id} and {label}.'
            fields = {"table": self.table.name, "column": self.table.names[id_column]}
            raise InputError.of("two_roles", template, **fields, id=Option("id"), label=Option("label"))

    def _is_referred_to_by_first_column(
        self, cells: pa.ChunkedArray, key_roles: KeyRoles, label_column: int | None
    ) -> bool:
        """Return whether the first column holds ids by which a table that describes the nodes names them."""
        other_roles = label_column, self.time_column, *(link.column for link in key_roles.links_of_cases)
        return 0 not in other_roles and key_roles.is_in_other_tables(self.table.names[0]) and roles.could_be_ids(cells)

    def _unnamed_id_column(
        self, first_cells: pa.ChunkedArray, first_type: ColumnType | None, label_column: int | None, needs_ids: bool
    ) -> int | None:
        """Return the first column if it has no other role and holds ids, or else any index's column."""
        is_feature = first_type is not None and (self.context.fitted is not None or first_type.kind == "text")
        if is_feature or label_column == 0 or 0 in self.key_columns.values():
            return self.table.index_column
        if needs_ids and roles.could_be_ids(first_cells):
            return 0
        return 0 if roles.first_column_holds_ids(self.table, first_cells) else self.table.index_column

    def _read_ids(self, column: int | None, cells: Mapping[int, pa.ChunkedArray]) -> None:
        table = self.table
        self._network_ids = table.as_ids(cells[0], 0) if table.is_network else None
        self.id_name = None if column is None else table.names[column]
        if column is None:
            self.ids = pa.chunked_array([np.arange(len(cells[0]))])
            return
        self.ids = table.as_ids(cells[column], column)
        blank_row = first_true(self.ids.is_null())
        if blank_row is not None:
            raise table.cell_error(blank_row, column, "blank_id", "the id is blank.")
        first_rows = pc.index_in(self.ids, self.ids).to_numpy()
        repeats = np.flatnonzero(first_rows != np.arange(len(self)))
        if len(repeats) > 0:
            row = int(repeats[0])
            usual_advice = Finding("way_out", "If the ids are in another column, name it with {id}.", id=Option("id"))
            raise table.cell_error(
                row,
                column,
                "duplicate_id",
                "duplicate id {id}, first seen on {first} ({count:,} in all). {advice}",
                id=quoted(self.ids[row]),
                first=table.place(first_rows[row]),
                count=len(repeats),
                advice=table.rounding_advice(column) or usual_advice,
            )

    def _read_labels(self, column: int, cells: Mapping[int, pa.ChunkedArray]) -> None:
        self.label_name = self.table.names[column]
        self.labels = read_labels(self.table, column, cells[column], self.context)

    def _read_labels_for_model(self, unused_cells: Mapping[int, pa.ChunkedArray], with_labels: bool) -> None:
        """Read any labels, and which of them are extra, from the columns that are no features of the model."""
        label_column = roles.label_column(self.table, self.context) if with_labels else None
        if label_column is not None and label_column in unused_cells:
            with self.reading_labels(were_named=self.context.options.label is not None):
                self._read_labels(label_column, unused_cells)
        split_column = self.table.position("split")
        if split_column is not None and split_column in unused_cells:
            cells = unused_cells[split_column]
            parts, _ = self.context.read_column(self.table, split_column, cells, ColumnType("category"))
            self.masks = extra_rows(parts)

    def _find_time_column(self) -> int | None:
        fitted = self.context.fitted
        if not self.context.rules.is_causal:
            return None
        if not fitted:
            return self.table.find(str(self.context.options.time), "time")
        column = self.table.position(str(fitted.time))
        if column is None:
            raise missing_times(self.table, str(fitted.time))
        return column

    def _read_times(self, column: int, cells: pa.ChunkedArray) -> None:
        wanted = self.context.fitted.time_type if self.context.fitted else None
        self.time, time_type = read_times(self.table, column, cells, wanted, self.context)
        self.time_reader = TimeReader(self.table.title(column), time_type, self.context)

    def _settle_keys(self, key_roles: KeyRoles) -> dict[str, str]:
        """Return the table that each column of keys points at. The ids may have turned out to be no key."""
        fitted = self.context.fitted
        if fitted:
            return {name: fitted.foreign_keys.get(name, name + IDS_SUFFIX) for name in self.key_columns}
        targets = key_roles.keys_of(CASES, self.id_name)
        self.key_columns = {name: column for name, column in self.key_columns.items() if column in targets}
        return {name: targets[column] for name, column in self.key_columns.items()}

    def _read_feature(self, column: int, cells: pa.ChunkedArray, wanted: ColumnType | None) -> None:
        table = self.table
        name = table.title(column)
        if wanted is None or wanted.kind == "vector":
            try:
                vectors = read_vectors(table, column, cells, required=wanted is not None)
            except BrokenVectors as error:
                if wanted:
                    raise
                table.note("column_left_out", "Warning: a column is left out. {problem}", problem=error.finding)
                return
            if vectors is not None:
                self.vectors[name] = vectors
                self.types[name] = ColumnType("vector")
                return

        words = lists_as_text(cells)
        if words is not None:
            cells = words
            wanted = wanted or _WORDS
        self.columns[name], self.types[name] = self.context.read_column(table, column, cells, wanted)
        values = self.columns[name]
        if isinstance(values, pd.Categorical) and len(values.categories) <= MOST_SPELLINGS:
            first_rows = pc.index_in(np.arange(len(values.categories)), pa.array(values.codes, pa.int64()))
            written = table.as_text(cells.take(first_rows), column).fill_null("")
            self.spellings[name] = pc.utf8_trim_whitespace(written).to_pylist()


def _may_be_parsed_early(wanted: ColumnType | None) -> bool:
    """Return whether a table may parse the column as floats with a decimal point while it reads the file."""
    return wanted is None or (wanted.kind == "number" and wanted.notation != ",")
