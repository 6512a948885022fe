"""Frames in memory are tables too: those of pandas, and any other that has Arrow's stream interface."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, Protocol, TypeAlias

import pandas as pd
import pyarrow as pa

from nodecwr.data.readers.table import Table
from nodecwr.errors import InputError


class ArrowStream(Protocol):
    """A frame of Polars, Arrow, DuckDB or any other library that can hand its columns to Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


AnyFrame: TypeAlias = pd.DataFrame | pd.Series | ArrowStream
FeatureListMapping: TypeAlias = Mapping[Any, Iterable[Any]]  # each node's feature ids, or their values by id


def is_frame(value: object) -> bool:
    """Return whether a value is a frame of pandas or has Arrow's stream interface."""
    return isinstance(value, pd.DataFrame) or hasattr(value, "__arrow_c_stream__")


class FrameTable(Table):
    """A frame as a table. With `with_index`, a pandas index is its last column, unless that only counts the rows."""

    def __init__(self, name: str, frame: Any, *, with_index: bool = False) -> None:
        index = None
        if isinstance(frame, pd.DataFrame):
            names = list(map(str, frame.columns))
            self._columns: list[pd.Series | pa.ChunkedArray] = [column for _, column in frame.items()]
            index = frame.index
        else:
            arrow_table = _as_arrow_table(name, frame)
            names, self.index_column = stored_names_and_index(arrow_table.schema)
            self._columns = arrow_table.columns
            index = stored_range_index(arrow_table.schema, arrow_table.num_rows)
        if with_index and index is not None and index_holds_ids(index, names):
            self.index_column = len(names)
            self._columns.append(index.to_series())
            names.append(str(index.name or ""))
        super().__init__(name, names)

    def read(self, numeric: Collection[int] = ()) -> list[pa.ChunkedArray]:
        """Return every column in the type that the frame gives it."""
        return [in_plain_type(_as_arrow(column)) for column in self._columns]

    def place(self, row: int) -> str:
        """Return the row's position, as `iloc` counts it."""
        return f"position {row}"


def index_holds_ids(index: pd.Index, column_names: Collection[str]) -> bool:
    """Return whether a pandas index says more than the frame's columns and the order of its rows do."""
    if index.name is not None:
        return str(index.name) not in column_names
    return not index.equals(pd.RangeIndex(len(index)))


def stored_names_and_index(schema: pa.Schema) -> tuple[list[str], int | None]:
    """Return the column names of a table that pandas may have written, and which column was its index, if one was."""
    names = ["" if name.startswith("__index_level_") else name for name in schema.names]
    levels = _stored_index_levels(schema)
    if len(levels) == 1 and levels[0] in schema.names:
        return names, schema.names.index(levels[0])
    return names, None


def stored_range_index(schema: pa.Schema, num_rows: int) -> pd.RangeIndex | None:
    """Return an index such as 1001, 1002, ..., which pandas stores in a table's metadata and not as a column."""
    match _stored_index_levels(schema):
        case [{"kind": "range", "start": int(start), "stop": int(stop), "step": int(step), "name": name}] if step:
            index = pd.RangeIndex(start, stop, step, name=name)
            return index if len(index) == num_rows else None  # the metadata outlives a filter
    return None


def _stored_index_levels(schema: pa.Schema) -> list[Any]:
    return (schema.pandas_metadata or {}).get("index_columns", [])


def in_plain_type(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the cells in a type that Arrow can compute on. A UUID becomes its usual text."""
    plain_type = _plain_type(cells.type)
    if plain_type != cells.type:
        cells = cells.cast(plain_type)
    if cells.type in (pa.binary(16), pa.binary(), pa.large_binary()):  # as writers without a UUID type store one
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.string())
        with suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.binary(16)).cast(pa.uuid())
    if isinstance(cells.type, pa.UuidType):
        texts = [None if uuid is None else str(uuid) for uuid in cells.to_pylist()]
        return pa.chunked_array([texts], pa.string())
    return cells


def _plain_type(cell_type: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(cell_type) and pa.types.is_string_view(cell_type.value_type):
        return pa.dictionary(pa.int32(), pa.large_string())
    replacements = {pa.float16(): pa.float32(), pa.string_view(): pa.large_string(), pa.binary_view(): pa.binary()}
    return next((plain for written, plain in replacements.items() if written == cell_type), cell_type)


def _as_arrow_table(name: str, frame: Any) -> pa.Table:
    template = "{name} must be a frame of pandas, Polars or Arrow, not {type}. Give files to load_graph."
    problem = InputError.of("wrong_type", template, name=name, type=type(frame).__name__)
    if not is_frame(frame):
        raise problem
    try:
        return pa.table(frame)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # a series has the interface too, but no columns
        raise problem from None


def _as_arrow(column: pd.Series | pa.ChunkedArray) -> pa.ChunkedArray:
    if isinstance(column, pa.ChunkedArray):
        return column
    if column.dtype == "category" and isinstance(column.cat.categories, pd.IntervalIndex):  # from pandas.cut
        column = column.cat.rename_categories(str)
    try:
        return pa.table({"cells": column})[0]
    except (pa.ArrowException, OverflowError):  # mixed types, which are then read as a file's text would be
        return pa.table({"cells": column.astype("str")})[0]
