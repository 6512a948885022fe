"""The node table: which columns are the id, the label and the split, and the features in the rest."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import FloatArray, IntArray
from nodecwr.data.columns import Column
from nodecwr.data.readers.cells import read_column
from nodecwr.data.readers.labels import read_labels
from nodecwr.data.readers.masks import extra_rows, take_masks
from nodecwr.data.readers.numbers import is_number
from nodecwr.data.readers.options import TableOptions
from nodecwr.data.readers.sniffing import Rows
from nodecwr.data.readers.table import Table, first_true, quoted
from nodecwr.data.readers.vectors import BrokenVectors, lists_as_text, read_vectors
from nodecwr.data.relations import MAX_LINKS
from nodecwr.data.schema import ID_LIKE, ColumnType, Schema, folded
from nodecwr.errors import InputError, unknown

ID_NAMES = ("node_id", "nodeid", "id", "node")
LABEL_NAMES = ("label", "class", "target")
_MOST_WORDS_IN_ID = 4


class Nodes:
    """The node table, read by `options` and any model's schema. `linked` says that other tables refer to it."""

    def __init__(
        self, table: Table, options: TableOptions, fitted: Schema | None, *, linked: bool, labelled: bool = True
    ) -> None:
        self.table, self.options, self.fitted = table, options, fitted
        label = None if fitted or not labelled else _label_column(table, options)
        wanted = fitted_types(table, fitted.columns) if fitted else self._asked_types(label)
        time = None if fitted or options.time is None else table.find(options.time, "--time")
        id_ = _id_column(table, options, fitted, linked)
        if id_ is not None and id_ == label:
            raise InputError(f'{table.name}: "{table.names[id_]}" cannot be both id and label. Pass --id and --label.')
        links = self._link_columns({id_: "id", label: "label"})
        wanted = {at: own for at, own in wanted.items() if at not in links.values()}
        numeric = [at for at, own in wanted.items() if not own or (own.kind == "number" and own.notation != ",")]
        cells = dict(enumerate(table.read(set(numeric) - {id_})))
        if not (count := len(cells[0])):
            raise InputError(f"{table.name} has no rows.")
        is_feature = 0 in links.values() or ((own := wanted.get(0)) and (fitted or own.kind == "text"))
        if id_ is None and label != 0 and not is_feature and _starts_with_ids(table, cells[0]):
            id_ = 0
        self.id_name, self.label_name = (None if at is None else table.names[at] for at in (id_, label))
        self.ids = pa.chunked_array([np.arange(count)]) if id_ is None else _ids(table, id_, cells[id_])
        self.labelling = {} if label is None else read_labels(table, label, cells[label], options)  # and the masks
        self.key_cells = {name: table.keys(cells[at], at) for name, at in links.items()}
        self.time_name = None if time is None else table.title(time)
        if time is not None:
            self.labelling["time"] = _times(table, time, cells[time], options, self.labelling.get("y"))
        self.columns, self.vectors, self.types = dict[str, Column](), dict[str, FloatArray](), dict[str, ColumnType]()
        for at, own in wanted.items():
            if at not in (id_, time):
                self._read_features(at, cells.pop(at), own)
        if not fitted:
            self.labelling |= take_masks(table, self.columns, {table.title(at) for at, own in wanted.items() if own})
        else:
            self._read_known(cells, _fitted_label_column(table, options, fitted) if labelled else None)

    def _read_known(self, cells: Mapping[int, pa.ChunkedArray], label: int | None) -> None:
        """For a model: any labels, and which of them are extra. `cells` has the columns that are no features."""
        table, split = self.table, self.table.named("split")
        if label is not None and label in cells:
            self.label_name = table.names[label]
            with self.optional_labels(asked=self.options.label is not None):
                self.labelling = read_labels(table, label, cells[label], self.label_options)
        if split is not None and split in cells:
            self.labelling |= extra_rows(read_column(table, split, cells[split], ColumnType("category"), None)[0])

    @property
    def label_options(self) -> TableOptions:
        """A model knows its classes, so no label is ambiguous to it."""
        options, fitted = self.options, self.fitted
        if not fitted:
            return options
        unlabelled = (*(options.unlabelled or fitted.unlabelled), "")
        return replace(options, unlabelled=unlabelled, merge_labels=options.merge_labels or fitted.merge_labels)

    @contextmanager
    def optional_labels(self, asked: bool) -> Iterator[None]:
        """A model predicts without labels, so it goes on if those that nobody named cannot be read."""
        try:
            yield
        except InputError as problem:
            if asked or not self.fitted:
                raise
            self.table.notes.append(f"Warning: no label is read. {problem}")

    def claim(self, table: Table, option: str) -> set[int]:
        """The columns of any of the graph's tables that `--drop` or `--categorical` names. Positions are this one's."""
        names = self._named(option, table)
        if table is self.table:
            return {table.find(name, option) for name in names if is_number(name) or table.named(name) is not None}
        return {at for name in names if table.has_header and (at := table.named(name)) is not None}

    def require_named(self, others: Sequence[Table]) -> None:
        """Each column that an option names must be in some table."""
        tables = [self.table, *others]
        for option in "--drop", "--categorical":
            for name in self._named(option, *tables):
                if not is_number(name) and all(table.named(name) is None for table in tables):
                    known = [column for table in tables for column in table.names[:100]]
                    raise InputError(f"{self.table.name}, {option}: {unknown('column', name, known)}")

    def _named(self, option: str, *tables: Table) -> list[str]:
        """Each entry is a column, or several with commas between them."""
        entries = () if self.fitted else getattr(self.options, option.removeprefix("--"))
        whole = {entry for entry in entries if any(table.named(entry) is not None for table in tables)}
        return [name for entry in entries for name in ([entry] if entry in whole else entry.split(","))]

    def _asked_types(self, label: int | None) -> dict[int, ColumnType | None]:
        table = self.table
        dropped, categorical = self.claim(table, "--drop"), self.claim(table, "--categorical")
        if dropped:
            table.notes.append(f"Left out (--drop): {', '.join(table.names[at] for at in sorted(dropped))}")
        kept = (at for at in range(len(table.names)) if at not in dropped and at != label)
        asked = dict.fromkeys(categorical, ColumnType("category", asked=True))
        asked |= {table.find(name, "--text"): ColumnType("text", asked=True) for name in self._named("--text", table)}
        return {at: asked.get(at) for at in kept}

    def _link_columns(self, taken: Mapping[int | None, str]) -> dict[str, int]:
        table = self.table
        if self.fitted:
            return {name: at for name in self.fitted.links if (at := table.named(name)) is not None}
        links = {table.find(name, "--link") for name in self._named("--link", table)} - self.claim(table, "--drop")
        if self.options.time is not None:
            taken = {**taken, table.find(self.options.time, "--time"): "time"}
        for at in links & taken.keys():
            raise InputError(f'{table.name}, --link: "{table.names[at]}" is the {taken[at]}, so it cannot be a key.')
        if len(links) > MAX_LINKS:
            raise InputError(f"--link names {len(links):,} columns; the limit is {MAX_LINKS}. Use a --link-table.")
        return {table.title(at): at for at in sorted(links)}

    def _read_features(self, at: int, cells: pa.ChunkedArray, wanted: ColumnType | None) -> None:
        table, name, vector = self.table, self.table.title(at), ColumnType("vector")
        try:
            vectors = read_vectors(table, at, cells, required=bool(wanted)) if wanted in (None, vector) else None
        except BrokenVectors as problem:
            if wanted:
                raise
            table.notes.append(f"Warning: a column is left out. {problem}")
            return
        if vectors is not None:
            self.vectors[name], self.types[name] = vectors, vector
            return
        if (words := lists_as_text(cells)) is not None:
            cells, wanted = words, wanted or ColumnType("text", asked=True)
        self.columns[name], self.types[name] = read_column(table, at, cells, wanted, self.options.decimal)

    def ids_are_positions(self) -> bool:
        """Return whether the ids only count the rows: made up here, in a column without a name, or GraphML's n0, n1."""
        if self.id_name is None:
            return True
        if self.id_name and not self.table.id_name:
            return False
        prefix = "n" if self.table.id_name else ""
        return self.ids.cast(pa.string()).to_pylist() == [f"{prefix}{row}" for row in range(len(self.ids))]

    def positions(self, keys: pa.ChunkedArray) -> pa.ChunkedArray:
        """The row of each id in `keys`, or null."""
        if keys.type == self.ids.type:
            return pc.index_in(keys, self.ids)
        return pc.index_in(keys.cast(pa.string()), self.ids.cast(pa.string()))

    def has(self, cell: str) -> bool:
        return first_true(pc.equal(self.ids.cast(pa.string()), cell)) is not None


def starts_with_header(rows: Rows, name: str, options: TableOptions, fitted: Schema | None) -> bool:
    if options.no_header is not None:
        return not options.no_header
    wanted = [options.id, options.label, *(fitted.columns if fitted else ())]
    names = {folded(str(name)) for name in (*ID_NAMES, "label", *wanted) if name and not is_number(str(name))}
    if names.intersection(map(folded, rows[0])):
        return True
    if fitted and fitted.no_header:
        return False
    for top, *below in zip(*rows, strict=True):
        if top and (top in below or (is_number(top) and any(map(is_number, below)))):
            raise InputError(
                f'{name}: the first row looks like data, not column names ("{top}"). '
                "Pass --no-header if it is data, or --header if it names the columns."
            )
    return True


def _label_column(table: Table, options: TableOptions) -> int | None:
    if options.label is not None:
        return table.find(options.label, "--label")
    if not table.has_header and len(table.names) > 1:
        return len(table.names) - 1
    names = LABEL_NAMES if table.named("x") is not None else (*LABEL_NAMES, "y")  # beside x, y is a coordinate
    found = [at for name in names if (at := table.named(name)) is not None]
    if found[1:] and found[0] != table.named("label"):
        first, second = (table.names[at] for at in found[:2])
        raise InputError(f'{table.name}: the label could be "{first}" or "{second}". Name it with --label.')
    return found[0] if found else None


def _fitted_label_column(table: Table, options: TableOptions, fitted: Schema) -> int | None:
    if options.label is not None:
        return table.find(options.label, "--label")
    return None if fitted.label is None else table.named(fitted.label)


def _id_column(table: Table, options: TableOptions, fitted: Schema | None, required: bool) -> int | None:
    if options.id is not None:
        return table.find(options.id, "--id")
    as_fitted = [fitted.id] if fitted and fitted.id is not None else []
    if (named := table.named(*as_fitted, *ID_NAMES)) is not None:
        return named
    if table.index_is_column:
        return len(table.names) - 1
    return 0 if required else None


def _starts_with_ids(table: Table, cells: pa.ChunkedArray) -> bool:
    """Whether the first column gives every row a word of its own, or a number that is no measurement."""
    if not (pa.types.is_integer(cells.type) or cells.type in (pa.string(), pa.large_string())):
        return False
    if len(cells) < 2 or pc.count_distinct(cells).as_py() < len(cells):
        return False
    words = cells.cast(pa.string()).to_pandas()
    if words.str.fullmatch(r"-?(0|[1-9]\d*)").all():
        in_order = words.astype(float).is_monotonic_increasing
        return in_order or not table.has_header or bool(ID_LIKE.fullmatch(table.names[0]))
    if words.str.count(" ").mean() >= _MOST_WORDS_IN_ID:
        return False
    return not words.str.match(r"$|[\[({]?-?\d*[.,]\d+($|[e,; ])").any()


def _times(table: Table, at: int, cells: pa.ChunkedArray, options: TableOptions, y: IntArray | None) -> FloatArray:
    times, _ = read_column(table, at, cells, None, options.decimal)
    if not isinstance(times, np.ndarray):
        raise InputError(f'{table.name}: --time takes dates or numbers, but "{table.title(at)}" holds text.')
    if y is not None and (undated := np.isnan(times) & (y >= 0)).any():
        raise table.error(undated.argmax(), at, "the time of a labelled node is blank. Fill it in, or blank the label.")
    return times


def fitted_types(table: Table, columns: Mapping[str, ColumnType]) -> dict[int, ColumnType | None]:
    unnamed = {table.title(at): at for at, name in enumerate(table.names) if not name}
    found = ((unnamed.get(name, table.named(name)), kind) for name, kind in columns.items())
    return {at: kind for at, kind in found if at is not None}


def _ids(table: Table, column: int, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    ids = table.keys(cells, column)
    if (row := first_true(ids.is_null())) is not None:
        raise table.error(row, column, "the id is blank.")
    firsts = pc.index_in(ids, ids).to_numpy()
    if len(repeats := np.flatnonzero(firsts != np.arange(len(ids)))):
        row = int(repeats[0])
        raise table.error(
            row,
            column,
            f"duplicate id {quoted(ids[row])}, first seen on {table.place(firsts[row])} ({len(repeats):,} in all). "
            "If the ids are in another column, name it with --id.",
        )
    return ids
