"""All data has one model: tables, keys between them, and optionally a time for each row.

One table holds the cases, which are the graph's nodes. An edge table is a table with two keys to the cases, and a
column of shared keys, such as a card, is a key to a table that has nothing but ids.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from nodecwr.core.types import BoolArray, FloatArray, IntArray
from nodecwr.data.columns import Column
from nodecwr.errors import InputError
from nodecwr.findings import Finding, Option

CASES = "the cases"  # the name of their table, whatever its file is called
MAX_TABLES = 32  # beside the cases. Each adds dozens of features to every case. Set by judgement

Role = Literal["cases", "described", "edges", "links", "ids"]


@dataclass(frozen=True, eq=False)
class ForeignKey:
    """A foreign key gives, for each row of its table, a row of the table `target`, or -1 for none."""

    target: str
    rows: IntArray
    awaited: pd.Series | None = None
    """For a key to the cases, the ids that name no case yet, indexed by the rows that hold them."""


@dataclass(frozen=True, eq=False)
class TypedTable:
    """A typed table holds what was read from one table, in arrays with an entry for each row.

    An id that some key names and that the table does not list is still a key, so it gets a row here too. Such rows
    come last. Their columns are blank, their keys are -1, and their time is infinite.

    Attributes:
        role: "cases"; "described" for a table given as `table`; "edges", with the keys "source" and "target" to the
            cases; "links", with the keys "case" and "key", which gives a case any number of keys; or "ids" for the
            values of a column of keys that has no table of its own.
        num_rows: The number of rows, unlisted ones included.
        columns: The columns that are neither id, key nor time.
        keys: The foreign keys, by the names of their columns.
        ids: Each row's id as text, if keys can point at the table. The cases have theirs in `Graph.node_ids`.
        time: When each row came, in the unit of `Graph.time`. None means that the rows always existed.
        num_unlisted: How many of the last rows only stand for an id that a key names.
    """

    role: Role
    num_rows: int
    columns: Mapping[str, Column] = field(default_factory=dict)
    keys: Mapping[str, ForeignKey] = field(default_factory=dict)
    ids: pd.Index | None = None
    time: FloatArray | None = None
    num_unlisted: int = 0

    @property
    def num_listed(self) -> int:
        """The number of rows that the table's file has."""
        return self.num_rows - self.num_unlisted

    def where(self, keep: BoolArray) -> Self:
        """Return only the rows for which `keep` is true. That renumbers them, so no key may point at the table."""
        if keep.all():
            return self
        return replace(
            self,
            num_rows=int(keep.sum()),
            columns={name: column[keep] for name, column in self.columns.items()},
            keys={name: ForeignKey(key.target, key.rows[keep]) for name, key in self.keys.items()},
            time=None if self.time is None else self.time[keep],
        )


@dataclass(frozen=True)
class Step:
    """A step follows the key `column` of `table`: forwards to the row that it names, or back to all that name it."""

    table: str
    column: str
    target: str
    is_forward: bool

    @property
    def end(self) -> str:
        """The name of the table that the step arrives at."""
        return self.target if self.is_forward else self.table


def paths_from_cases(tables: Mapping[str, TypedTable]) -> list[tuple[Step, ...]]:
    """Return every way from the cases along one or two keys, in an order that depends only on the tables' layout.

    A path may end at the cases again: forwards along a card and back along it are the cases with the same card.
    Going back along a key and then forwards along the same one leads nowhere new, and is left out.
    """
    paths: list[tuple[Step, ...]] = []
    for first in _steps_from(CASES, tables):
        paths.append((first,))
        for second in _steps_from(first.end, tables):
            if first.is_forward or second != replace(first, is_forward=True):
                paths.append((first, second))
    return paths


def leads_to_shared_rows(path: tuple[Step, ...]) -> bool:
    """Return whether a path goes forwards to a key and back from it, and so to rows that many cases may share."""
    return path[0].is_forward and not path[-1].is_forward


def _steps_from(start: str, tables: Mapping[str, TypedTable]) -> Iterator[Step]:
    for name in sorted(tables):
        for column, key in sorted(tables[name].keys.items()):
            if name == start:
                yield Step(name, column, key.target, is_forward=True)
            if key.target == start:
                yield Step(name, column, key.target, is_forward=False)


def matched_share(key: ForeignKey, target: TypedTable) -> float:
    """Return the share of a key's rows that name a row which the target's file lists."""
    if len(key.rows) == 0:
        return 0.0
    return float(np.mean((key.rows >= 0) & (key.rows < target.num_listed)))


def with_cases_renumbered(table: TypedTable, new_row_of_case: IntArray) -> TypedTable:
    """Return a table whose keys name the cases by their new rows, where -1 means that a case is gone.

    An edge or a link goes with its case. Any other row stays, with -1 for its key.
    """
    new_rows = np.append(new_row_of_case, -1).astype(np.int32)  # a key of -1 indexes the appended -1
    keys = dict(table.keys)
    has_its_cases = np.ones(table.num_rows, bool)
    for name, key in table.keys.items():
        if key.target == CASES:
            keys[name] = ForeignKey(CASES, new_rows[key.rows])
            has_its_cases &= keys[name].rows >= 0
    table = replace(table, keys=keys)
    return table.where(has_its_cases) if table.role in ("edges", "links") else table


def labels_in_other_table(column: str, table: str) -> Finding:
    """Return what to do about labels that are in a table of edges, or in another that is not the cases'."""
    return Finding(
        "labels_in_other_table",
        'The labels "{column}" are in {table}, but only the cases have labels. To classify its rows, make that table '
        "the cases: give it as DATA, the other tables with {tables}, and its keys with {link}.",
        column=column,
        table=table,
        tables=Option("table"),
        link=Option("link", "COLUMN=TABLE"),
    )


def refuse_labels_in_other_tables(tables: Mapping[str, TypedTable]) -> None:
    """Raise if a table that is not the cases' has a column with a usual name for labels. Call it if they have none."""
    for name, table in tables.items():
        for column in table.columns:
            if name != CASES and column.casefold() in ("label", "class"):
                raise InputError(labels_in_other_table(column, f"the table {name}"))
