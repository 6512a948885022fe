"""An excerpt is a small graph: a request's rows, and the held rows on which the features that it changes depend.

Rows have numbers here that count on from the held ones. A new row whose id was already named by a held key takes the
number that the id has.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from nodecwr.core.types import BoolArray, FloatArray, IntArray
from nodecwr.data.columns import Column, as_column, find_column
from nodecwr.data.graph import Graph
from nodecwr.data.held.index import TableIndex, positions_in
from nodecwr.data.held.new_rows import NewRows
from nodecwr.data.joins import KeyPath
from nodecwr.data.tables import CASES, ForeignKey, Step, TypedTable
from nodecwr.errors import InputError

NO_ROWS: IntArray = np.zeros(0, np.int64)


class Excerpt(Graph):
    """An excerpt's first nodes are the new ones. A held node may lack some of its edges here."""

    is_whole = False
    held_in_degrees: IntArray

    @property
    def in_degrees(self) -> IntArray:
        """The number of edges into each node, including those that are not here."""
        return np.maximum(super().in_degrees, self.held_in_degrees)


class GrownTables:
    """These are the held tables with a request's rows added, without a copy of either.

    Attributes:
        new_rows: For each table, the numbers of the rows that the request lists.
        named_rows: For each table, the numbers of the held rows that the request's keys name.
    """

    def __init__(self, index: TableIndex, request: NewRows) -> None:
        self._index = index
        self._held = index.tables
        self._request = {name: table for name, table in request.tables.items() if table.num_rows}
        self._refuse_other_layout()
        self._numbers = {name: self._numbers_of(name) for name in self._held}
        self.new_rows = dict.fromkeys(self._held, NO_ROWS)
        self.named_rows: dict[str, IntArray] = {}
        for name, table in self._request.items():
            if name in self._held:
                numbers = self._numbers[name]
                num_listed = 0 if table.role == "ids" else table.num_listed
                self.new_rows[name] = numbers[:num_listed]
                self.named_rows[name] = numbers[num_listed:][numbers[num_listed:] < self._held[name].num_rows]

        # For each key, these are the rows in which it differs from the held table's, and what they name.
        case_ids = pd.Index(request.cases.node_ids).astype("str").tolist() if index.awaiting else []
        self._changed_keys = {key: self._changes_to(*key, case_ids) for key in index.referrers}

    def cases_that_own(self, rows: Mapping[str, IntArray]) -> IntArray:
        """Return the cases that have any of these rows among their own."""
        cases = [NO_ROWS]
        for path in self._index.paths:
            reached = rows.get(path[-1].end, NO_ROWS)
            for step in reversed(path):
                reached = self._walk(replace(step, is_forward=not step.is_forward), reached)
            cases.append(reached)
        return np.unique(np.concatenate(cases))

    def num_referrers(self, name: str, rows: IntArray) -> IntArray:
        """Return how many held rows name each of these rows of a table."""
        counts = np.zeros(len(rows), np.int64)
        for (table, column), groups in self._index.referrers.items():
            if self._held[table].keys[column].target == name:
                counts += groups.sizes(rows)
        return counts

    def rows_around(self, whole_cases: IntArray, other_cases: IntArray) -> dict[str, IntArray]:
        """Return each table's rows for an excerpt: the new ones, what they name, and all that `whole_cases` own."""
        found = {name: [rows, self._numbers[name]] for name, rows in self.new_rows.items()}
        found[CASES] += [whole_cases, other_cases]
        for (name, column), (rows, targets) in self._changed_keys.items():
            found[name].append(rows)
            found[self._held[name].keys[column].target].append(targets)
        reached: dict[KeyPath, IntArray] = {(): whole_cases}
        for path in self._index.paths:  # each comes after the one that it extends
            reached[path] = self._walk(path[-1], reached[path[:-1]])
            found[path[-1].end].append(reached[path])
        for column, key in self._held[CASES].keys.items():
            found[key.target].append(self._targets(CASES, column, other_cases))
        return {name: self._in_order(name, np.concatenate(rows)) for name, rows in found.items()}

    def table(self, name: str, rows: Mapping[str, IntArray], columns: Iterable[str]) -> TypedTable:
        """Return a table of an excerpt, given the `rows` of all its tables. It has only these columns."""
        held = self._held[name]
        request = self._request.get(name)
        numbers = rows[name]
        request_rows = self._request_rows(name, numbers)
        held_rows = numbers[request_rows < 0]
        is_from_request = request_rows >= 0
        request_rows = request_rows[is_from_request]

        def merged(held_values: np.ndarray, new_values: np.ndarray) -> np.ndarray:
            values = np.empty(len(numbers), np.result_type(held_values, new_values))
            values[~is_from_request] = held_values
            values[is_from_request] = new_values
            return values

        def merged_column(title: str) -> Column:
            held_values = _cells(held, name, title, held_rows)
            return _as_column(title, merged(held_values, _cells(request, name, title, request_rows)))

        keys = {}
        for column, key in held.keys.items():
            keys[column] = ForeignKey(key.target, positions_in(self._targets(name, column, numbers), rows[key.target]))
        ids = None
        if held.ids is not None:
            ids = pd.Index(merged(_ids(held, held_rows), _ids(request, request_rows)), dtype=object)
        time = None
        if held.time is not None:
            time = merged(held.time[held_rows], _times(request, request_rows))
        num_unlisted = int(self._is_unlisted(name, numbers).sum())
        merged_columns = {title: merged_column(title) for title in columns}
        return TypedTable(held.role, len(numbers), merged_columns, keys, ids, time, num_unlisted)

    def _refuse_other_layout(self) -> None:
        """A column of keys holds lists or single keys, and a request must follow the held graph in that."""
        for name, table in self._request.items():
            held = self._held.get(name)
            keys = {column: key for column, key in table.keys.items() if held is None or column not in held.keys}
            if table.role != "edges" and any((key.rows >= 0).any() for key in keys.values()):
                template = (
                    "The new rows have keys that the held graph lacks, or has in another form: {keys} of {table}. "
                    "Give a column of keys as lists in both, or in neither."
                )
                raise InputError.of("other_keys", template, keys=", ".join(keys), table=name)

    def _numbers_of(self, name: str) -> IntArray:
        """Return the number of each row of the request's table."""
        held = self._held[name]
        table = self._request.get(name)
        if table is None:
            return NO_ROWS
        numbers = held.num_rows + np.arange(table.num_rows)
        if table.ids is None or held.ids is None:
            return numbers
        held_rows = self._index.ids[name].positions(table.ids.tolist())
        is_repeated = (held_rows >= 0) & (held_rows < held.num_listed)
        if table.role != "ids" and is_repeated[: table.num_listed].any():
            template = '{table}: the held graph has a row "{id}" already. Give only the new rows.'
            raise InputError.of("duplicate_id", template, table=name, id=table.ids[is_repeated.argmax()])
        return np.where(held_rows >= 0, held_rows, numbers)

    def _changes_to(self, name: str, column: str, case_ids: Sequence[str]) -> tuple[IntArray, IntArray]:
        rows = targets = NO_ROWS
        key = self._request[name].keys.get(column) if name in self._request else None
        if key is not None:
            rows = self.new_rows[name]
            targets = key.rows[: len(rows)]
            if key.target != CASES:
                targets = np.append(self._numbers[key.target], -1)[targets]  # a key of -1 indexes the appended -1
        if (name, column) in self._index.awaiting:
            awaiting_rows, new_cases = self._index.awaiting[name, column].find(case_ids)
            rows = np.append(rows, awaiting_rows)
            targets = np.append(targets, self.new_rows[CASES][new_cases])
        return rows[targets >= 0], targets[targets >= 0]

    def _walk(self, step: Step, rows: IntArray) -> IntArray:
        if not len(rows):
            return NO_ROWS
        if step.is_forward:
            targets = self._targets(step.table, step.column, rows)
            return np.unique(targets[targets >= 0])
        changed_rows, targets = self._changed_keys[step.table, step.column]
        held_rows = self._index.referrers[step.table, step.column].rows(rows)
        return np.append(held_rows, changed_rows[positions_in(targets, rows) >= 0])

    def _targets(self, name: str, column: str, rows: IntArray) -> IntArray:
        """Return what a key names in these rows, or -1."""
        held = self._held[name]
        targets = np.full(len(rows), -1)
        is_held = rows < held.num_rows
        targets[is_held] = held.keys[column].rows[rows[is_held]]
        changed_rows, changed_targets = self._changed_keys[name, column]
        changes = positions_in(rows, changed_rows)
        targets[changes >= 0] = changed_targets[changes[changes >= 0]]
        return targets

    def _request_rows(self, name: str, numbers: IntArray) -> IntArray:
        """Return the request's row for each number, or -1 if the held table has all there is to know of it."""
        request_rows = positions_in(numbers, self._numbers[name])
        only_names_held_row = (request_rows >= len(self.new_rows[name])) & (numbers < self._held[name].num_rows)
        return np.where(only_names_held_row, -1, request_rows)

    def _is_unlisted(self, name: str, numbers: IntArray) -> BoolArray:
        held = self._held[name]
        if held.role != "described" or held.ids is None:
            return np.zeros(len(numbers), bool)
        return (numbers >= held.num_listed) & (positions_in(numbers, self.new_rows[name]) < 0)

    def _in_order(self, name: str, numbers: IntArray) -> IntArray:
        """Return the distinct numbers, with the new cases first among theirs, and any unlisted rows last."""
        numbers = np.unique(numbers[numbers >= 0])
        if name == CASES:
            return np.roll(numbers, len(self.new_rows[CASES]))
        return numbers[self._is_unlisted(name, numbers).argsort(kind="stable")]


def _cells(table: TypedTable | None, name: str, title: str, rows: IntArray) -> np.ndarray:
    """Return some rows of a column as numbers, or as objects if they are text."""
    if table is None or not len(rows):
        return np.zeros(0, np.float32)
    column = find_column(table.columns, title)
    if column is None:
        template = 'The model uses the column "{column}" of {table}, which the new rows lack.'
        raise InputError.of("missing_column", template, column=title, table=name)
    if isinstance(column, np.ndarray):
        return column[rows]
    return np.asarray(column.categories.array.take(column.codes[rows]), dtype=object)


def _as_column(title: str, cells: np.ndarray) -> Column:
    if cells.dtype != object:
        return cells
    codes, categories = pd.factorize(cells)
    if (codes >= 0).all() and all(isinstance(category, str) for category in categories):
        return pd.Categorical.from_codes(codes, pd.Index(categories, dtype="str"))
    return as_column(title, cells)


def _ids(table: TypedTable | None, rows: IntArray) -> np.ndarray:
    if table is None or table.ids is None:
        return np.zeros(0, object)
    return np.asarray(table.ids.array.take(rows), dtype=object)


def _times(table: TypedTable | None, rows: IntArray) -> FloatArray:
    if table is None or table.time is None:
        return np.full(len(rows), -np.inf)
    return table.time[rows]
