"""A schema records how a graph was read from tables. A model stores it, and `predict` reads new tables by it."""

import re
from dataclasses import dataclass, field
from typing import Literal

DecimalMark = Literal[".", ","]
Notation = Literal["plain", ".", ",", "date", "day first", "month first", "duration"]

MASKS = ("train_mask", "val_mask", "test_mask")
MASK_OF_WORD = {
    **dict.fromkeys(("train", "training", "trn"), "train_mask"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "devel", "development"), "val_mask"),
    **dict.fromkeys(("test", "testing", "tst"), "test_mask"),
}
# The names that columns of ids have, such as user_id, userId, index, "Unnamed: 0" or no name at all.
ID_LIKE = re.compile(r"(?i:(.*[\W_])?(u?u?id|index|idx|key)|unnamed: \d+)|.*[a-z]I[dD]|")


@dataclass(frozen=True)
class ColumnType:
    """A column's type says what it holds and how that is written, so that 1.250 or 01/02/2024 is read as in the fit."""

    kind: Literal["number", "category", "text", "vector"]
    notation: Notation | None = None
    """The decimal mark of numbers, or that they were written as dates or durations. None if that is not on record."""
    assumed: bool = False
    """Whether the point in a number such as 1.250 was taken for the decimal mark, though nothing showed it."""
    table_mark: DecimalMark | None = None
    """The decimal mark that the numbers of the whole table showed."""
    asked: bool = False
    """Whether the kind is settled, by an option or by the cells being typed lists, so that encoders must keep it."""

    @property
    def is_date(self) -> bool:
        """Whether the numbers are seconds since 1970."""
        return self.notation in ("date", "day first", "month first")

    @property
    def is_duration(self) -> bool:
        """Whether the numbers are durations or times of day, in seconds."""
        return self.notation == "duration"


@dataclass(frozen=True)
class EdgeLayout:
    """An edge table's layout holds the names of its source and target columns, and the types of the others."""

    ends: tuple[str, str] | None
    columns: dict[str, ColumnType] = field(default_factory=dict)
    time: ColumnType | None = None
    """How its times are written, if it has any."""


@dataclass(frozen=True)
class TableLayout:
    """A described table's layout names its id and its keys, and gives the types of its other columns."""

    id: str | None = None
    keys: dict[str, str] = field(default_factory=dict)
    """The table that each column of keys points at."""
    columns: dict[str, ColumnType] = field(default_factory=dict)
    time: ColumnType | None = None
    """How its times are written, if it has any."""


@dataclass(frozen=True)
class ReadingRules:
    """These rules decide what the same files mean. A model keeps the rules of its fit, and so keeps its answers.

    The defaults are for a stored model that does not state a rule. A new fit has `RULES_OF_NEW_FITS`.
    """

    refuses_totals: bool = True
    """Whether a row of totals in the node table is refused."""
    refuses_measurements: bool = True
    """Whether sparse features that look like a column for each measurement are refused."""
    guesses_ends: bool = False
    """Whether the first two columns of node ids are an edge's ends, even where other columns could be."""
    converts_durations: bool = False
    """Whether typed durations and times of day become seconds, or else stay in the unit that the file stores."""
    follows_metadata: bool = False
    """Whether Parquet's index, partitions and timestamps, hidden sheets and GraphML's keys are taken as meant."""
    is_causal: bool = False
    """Whether every row needs its time, and no row is read differently for the rows that come after it."""


RULES_OF_NEW_FITS = ReadingRules(converts_durations=True, follows_metadata=True)


@dataclass(frozen=True)
class Schema:
    """A schema names the columns that have a role, gives the types of the others, and keeps the table options."""

    id: str | None
    """The node table's column of ids. None if the ids are row numbers."""
    label: str | None
    directed: bool
    no_header: bool
    """Whether the node table turned out to have no header."""
    has_edges: bool
    neighbour_features: bool
    ends: tuple[str, str] | None = None
    """The source and target columns of the first edge table."""
    encoding: str = "utf-8"
    no_header_given: bool | None = None
    """The option `no_header`, as it was given."""
    unlabelled: tuple[str, ...] = ()
    merge_labels: bool = False
    columns: dict[str, ColumnType] = field(default_factory=dict)
    """The node table's features. A model's schema has only those that it uses."""
    edge_tables: dict[str, EdgeLayout] = field(default_factory=dict)
    links: tuple[str, ...] = ()
    """The node table's columns of keys."""
    link_table: str | None = None
    """The name of the link table's keys."""
    link_table_time: ColumnType | None = None
    """How the link table's times are written, if it has any."""
    tables: dict[str, TableLayout] = field(default_factory=dict)
    """The tables that describe the cases, by name."""
    foreign_keys: dict[str, str] = field(default_factory=dict)
    """The node table's columns that are keys to a table, each with that table's name. They are not among `links`."""
    time: str | None = None
    time_type: ColumnType | None = None
    """How the node table's times are written. Dates and durations are read as seconds."""
    wait: float = 0.0
    label_delay: float | None = None
    text_model: str | None = None
    """The text model, only if an option names it: a model's encoder records its own."""
    feature_values: ColumnType = ColumnType("number")
    """The type of the values of sparse features."""
    rules: ReadingRules = ReadingRules()

    @property
    def has_times_in_seconds(self) -> bool:
        """Whether the times were dates or durations, and not bare numbers in a unit of their own."""
        return self.time_type is not None and (self.time_type.is_date or self.time_type.is_duration)

    @property
    def types(self) -> dict[str, ColumnType]:
        """The types of all tables' columns, under the names that messages give them."""
        types: dict[str, ColumnType] = {}
        for table in self.tables.values():
            types |= table.columns
        for layout in self.edge_tables.values():
            types |= layout.columns
        return types | self.columns | {"sparse features": self.feature_values}


NO_TABLES = Schema(id=None, label=None, directed=False, no_header=False, has_edges=False, neighbour_features=False)


def folded(name: str) -> str:
    """Return a name without the differences that saving a table again brings: letter case and word separators."""
    return re.sub(r"[\s_]+", " ", name.strip().casefold())
