"""Parquet and Feather store their columns with types. A table is one such file, or a folder of Parquet parts."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds

from nodecwr.data.readers.frames import in_plain_type, index_holds_ids, stored_names_and_index, stored_range_index
from nodecwr.data.readers.table import Table, refuse_size, within_limit
from nodecwr.data.schema import ReadingRules
from nodecwr.errors import InputError
from nodecwr.findings import Option

FEATHER_SUFFIXES = (".feather", ".arrow", ".ipc")
MAX_PARTS = 100_000  # each is opened to compare its columns. Set by judgement


class ColumnarTable(Table):
    """A Parquet or Feather file, or a folder of parts as Spark writes it, where `column=value` names a subfolder.

    With `with_index`, a pandas index that is stored only in the metadata is the last column.
    """

    def __init__(self, path: Path, rules: ReadingRules, *, with_index: bool) -> None:
        self._path = path
        self._is_feather = path.suffix.lower() in FEATHER_SUFFIXES
        if (path / "_delta_log").exists():
            template = "{path} is a Delta table, whose parts may hold deleted rows. Export it as Parquet."
            raise InputError.of("delta_table", template, path=str(path))
        with self._reading():
            self._parts = self._open_parts(rules)
            num_rows = self._parts.count_rows()
            schema = self._parts.schema
        refuse_size(str(path), 4 * num_rows * len(schema))

        names, index_column = stored_names_and_index(schema)
        self._range_index = None
        if with_index and rules.follows_metadata:
            index = stored_range_index(schema, num_rows) if path.is_file() else None  # parts have no order
            if index is not None and index_holds_ids(index, names):
                self._range_index = index
                index_column = len(names)
                names.append(str(index.name or ""))
            self.index_column = index_column
            if index_column is not None and not names[index_column]:
                self.index_may_be_row_numbers = index is not None or pa.types.is_integer(schema.types[index_column])
        super().__init__(str(path), names)

    def read(self, numeric: Collection[int] = ()) -> list[pa.ChunkedArray]:
        """Return every column in the type that the file gives it."""
        with self._reading():
            batches = within_limit(self.name, self._parts.to_batches(batch_readahead=1, fragment_readahead=1))
        columns = [in_plain_type(cells) for cells in pa.Table.from_batches(batches, self._parts.schema).columns]
        if self._range_index is not None:
            columns.append(pa.chunked_array([self._range_index.to_numpy()]))
        return columns

    def _open_parts(self, rules: ReadingRules) -> ds.FileSystemDataset:
        if self._is_feather:
            file_format = ds.IpcFileFormat()
        else:
            # In nanoseconds, Spark's timestamps wrap round after the year 2262.
            timestamp_unit = "us" if rules.follows_metadata else "ns"
            file_format = ds.ParquetFileFormat(pre_buffer=False, coerce_int96_timestamp_unit=timestamp_unit)
        parts = ds.dataset(self._path, format=file_format)
        if not self._path.is_dir():
            return parts
        if not 0 < len(parts.files) <= MAX_PARTS:
            template = "{path} holds {count:,} Parquet parts; give 1 to {limit:,}."
            raise InputError.of("part_count", template, path=str(self._path), count=len(parts.files), limit=MAX_PARTS)
        partitioning = self._partitions_as_text(parts) if rules.follows_metadata else "hive"
        parts = ds.dataset(self._path, format=file_format, partitioning=partitioning)
        return ds.FileSystemDataset(list(parts.get_fragments()), _common_schema(parts), file_format, parts.filesystem)

    def _partitions_as_text(self, parts: ds.FileSystemDataset) -> ds.Partitioning:
        """Return the subfolders' columns as text, since Arrow would read zip=00501 as a number."""
        fields = {}
        for file in parts.files:
            for folder in Path(file).absolute().relative_to(self._path.absolute()).parent.parts:
                name, equals, _ = folder.partition("=")
                if equals and name not in parts.schema.names:  # Polars keeps the column inside each file too
                    fields[name] = pa.string()
        return ds.partitioning(pa.schema(fields), flavor="hive")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            template = "{path} cannot be read as {format}: {cause}"
            fields = {"path": str(self._path), "format": "Feather" if self._is_feather else "Parquet"}
            raise InputError.of("unreadable_file", template, **fields, cause=str(error)) from None


def _common_schema(parts: ds.FileSystemDataset) -> pa.Schema:
    """Return types that suit all parts. Arrow would go by the first, and drop or blank the columns that differ."""
    schemas = {part.path: part.physical_schema for part in parts.get_fragments()}
    first = parts.files[0]
    for part, schema in schemas.items():
        unshared_names = set(schema.names) ^ set(schemas[first].names)
        if unshared_names:
            raise InputError.of(
                "parts_differ",
                '{first} and {part} are not parts of one table: only one has the column "{column}". '
                "If they are different tables, name each: the node table as DATA, the edges with {edges}.",
                first=first,
                part=part,
                column=min(unshared_names),
                edges=Option("edges"),
            )
    return pa.unify_schemas([parts.schema, *schemas.values()], promote_options="permissive")
