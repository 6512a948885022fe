"""Tables whose columns come with types: Parquet and frames."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from nodecwr.data.readers.table import Table, refuse_size, within_limit
from nodecwr.errors import InputError

MAX_PARTS = 100_000


class Parquet(Table):
    """One file, or a folder of parts as Spark writes it. Subfolders named `column=value` give that column."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        if (path / "_delta_log").exists():
            raise InputError(f"{path} is a Delta table, whose parts may hold deleted rows. Export it as Parquet.")
        with self._reading():
            form = ds.ParquetFileFormat(pre_buffer=False)
            found = ds.dataset(path, format=form, partitioning="hive" if path.is_dir() else None)
            if not 0 < len(found.files) <= MAX_PARTS:
                raise InputError(f"{path} holds {len(found.files):,} Parquet parts; give 1 to {MAX_PARTS:,}.")
            schema = self._common_schema(found) if found.files[1:] else found.schema
            self._parts = ds.FileSystemDataset(list(found.get_fragments()), schema, form, found.filesystem)
            names = self._parts.schema.names
            refuse_size(self.name, 4 * self._parts.count_rows() * len(names))
        super().__init__(self.name, ["" if name.startswith("__index_level_") else name for name in names])

    def read(self, numeric: Collection[int] = ()) -> list[pa.ChunkedArray]:
        with self._reading():
            batches = within_limit(self.name, self._parts.to_batches(batch_readahead=1, fragment_readahead=1))
        return [_plain(cells) for cells in pa.Table.from_batches(batches, self._parts.schema).columns]

    def _common_schema(self, parts: ds.FileSystemDataset) -> pa.Schema:
        """Arrow would go by the first part alone, and drop or blank the columns in which others differ."""
        schemas = {part.path: part.physical_schema for part in parts.get_fragments()}
        for part, schema in schemas.items():
            if odd := set(schema.names) ^ set(schemas[parts.files[0]].names):
                raise InputError(
                    f'{parts.files[0]} and {part} are not parts of one table: only one has the column "{min(odd)}". '
                    "If they are different tables, name each: the node table as DATA, the edges with --edges."
                )
        return pa.unify_schemas([parts.schema, *schemas.values()], promote_options="permissive")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{self.name} cannot be read as Parquet: {error}") from None


class Frame(Table):
    """A `pandas.DataFrame`. Its index is a column too, unless it only counts the rows."""

    def __init__(self, name: str, frame: pd.DataFrame, *, with_index: bool = False) -> None:
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"{name} must be a pandas DataFrame, not {type(frame).__name__}.")
        self.index_is_column = with_index and not frame.index.equals(pd.RangeIndex(len(frame)))
        if with_index and frame.index.name is not None:
            self.index_is_column = frame.index.name not in frame.columns
        self._columns = [column for _, column in frame.items()]
        names = list(map(str, frame.columns))
        if self.index_is_column:
            self._columns.append(frame.index.to_series())
            names.append(str(frame.index.name or ""))
        super().__init__(name, names)

    def read(self, numeric: Collection[int] = ()) -> list[pa.ChunkedArray]:
        return [_plain(_to_arrow(column)) for column in self._columns]

    def place(self, row: int) -> str:
        return f"position {row}"


def _to_arrow(column: pd.Series) -> pa.ChunkedArray:
    if column.dtype == "category" and isinstance(column.cat.categories, pd.IntervalIndex):  # from pandas.cut
        column = column.cat.rename_categories(str)
    try:
        return pa.table({"cells": column})[0]
    except (pa.ArrowException, OverflowError):  # mixed types, which are then read as a file's text would be
        return pa.table({"cells": column.astype("str")})[0]


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """In a type that Arrow can compute on. A UUID becomes its usual text."""
    if cells.type in (pa.binary(16), pa.binary(), pa.large_binary()):  # as writers that know no UUID type store one
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.string())
        with suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.binary(16)).cast(pa.uuid())
    if isinstance(cells.type, pa.UuidType):
        return pa.chunked_array([[one and str(one) for one in cells.to_pylist()]], pa.string())
    if pa.types.is_float16(cells.type):
        return cells.cast(pa.float32())
    return cells


def require_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}.")
    refuse_size(str(path), path.stat().st_size)
