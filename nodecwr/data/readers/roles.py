"""These functions find the node table's columns that are no features: the ids, the labels and the keys."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.data.readers.context import ReadingContext
from nodecwr.data.readers.key_roles import KeyRoles
from nodecwr.data.readers.table import Table, matching
from nodecwr.data.relations import MAX_LINKS
from nodecwr.data.schema import ID_LIKE, Schema
from nodecwr.data.tables import CASES
from nodecwr.errors import InputError
from nodecwr.findings import Option

ID_NAMES = ("node_id", "nodeid", "id", "node", "~id", ":id")  # the last two are Neptune's and Neo4j's
LABEL_NAMES = ("label", "class", "target")
_MAX_SPACES_IN_IDS = 4  # on average. Names of people have fewer, and sentences more. Set by judgement


def label_column(table: Table, context: ReadingContext) -> int | None:
    """Return the column of labels: the one that is named, the fit's, or else one with a usual name."""
    if context.options.label is not None:
        return table.find(context.options.label, "label")
    if context.fitted:
        return None if context.fitted.label is None else table.position(context.fitted.label)
    if not table.has_header and len(table.names) > 1:
        return len(table.names) - 1
    usual_names = LABEL_NAMES if table.position("x") is not None else (*LABEL_NAMES, "y")  # beside x, y is a place
    candidates = [column for column in map(table.position, usual_names) if column is not None]
    if len(candidates) > 1 and table.position("label") is None:
        first, second = (table.names[column] for column in candidates[:2])
        template = '{table}: the label could be "{first}" or "{second}". Name it with {option}.'
        raise InputError.of(
            "which_label", template, table=table.name, first=first, second=second, option=Option("label")
        )
    return candidates[0] if candidates else None


def names_labels(table: Table, context: ReadingContext) -> bool:
    """Return whether the node table has the column of labels that an option, the fit or a usual name asks for."""
    label = context.options.label
    if label is not None:
        return table.position(label) is not None or label.removeprefix("-").isdigit()
    if context.fitted:
        return table.position(str(context.fitted.label)) is not None
    return table.position(*LABEL_NAMES) is not None


def named_id_column(table: Table, context: ReadingContext) -> int | None:
    """Return the column of ids if the option, the fit, a usual name or the format says which it is."""
    if context.options.id is not None:
        return table.find(context.options.id, "id")
    names = list(ID_NAMES)
    if context.fitted and context.fitted.id is not None:
        names.insert(0, context.fitted.id)
    column = table.position(*names)
    if column is None and not table.index_may_be_row_numbers:
        return table.index_column
    return column


def could_be_ids(cells: pa.ChunkedArray) -> bool:
    """Return whether a column gives each row a word or a whole number of its own."""
    if not (pa.types.is_integer(cells.type) or cells.type in (pa.string(), pa.large_string())):
        return False
    return len(cells) > 1 and pc.count_distinct(cells).as_py() == len(cells)


def first_column_holds_ids(table: Table, cells: pa.ChunkedArray) -> bool:
    """Return whether the first column `could_be_ids`, and holds neither measurements nor sentences."""
    if not could_be_ids(cells):
        return False
    words = cells.cast(pa.string())
    if matching(words, r"^-?(0|[1-9]\d*)$").all():
        is_sorted = words.cast(pa.float64()).to_pandas().is_monotonic_increasing
        return is_sorted or not table.has_header or bool(ID_LIKE.fullmatch(table.names[0]))
    if pc.mean(pc.count_substring(words, " ")).as_py() >= _MAX_SPACES_IN_IDS:
        return False
    is_blank_or_decimal = matching(words, r"^($|[\[({]?-?\d*[.,]\d+($|[e,; ]))")
    return not is_blank_or_decimal.any()


def key_columns(
    table: Table, context: ReadingContext, key_roles: KeyRoles, other_roles: Mapping[str, int | None]
) -> dict[str, int]:
    """Return the columns of keys by name. Of the `other_roles`, only the id may be one too, and only to a table."""
    if context.fitted:
        return _fitted_key_columns(table, context.fitted)
    for link in key_roles.links_of_cases:
        for role, column in other_roles.items():
            if column == link.column and (role != "id" or link.target is None):
                template = '{table}, {option}: "{column}" is the {role}, so it cannot be a key.'
                fields = {"table": table.name, "column": table.names[link.column], "role": role}
                raise InputError.of("two_roles", template, option=Option("link"), **fields)
    num_links = len({link.column for link in key_roles.links_of_cases})
    if num_links > MAX_LINKS:
        template = "{option} names {count:,} columns; the limit is {limit}. Use {link_table}."
        options = {"option": Option("link"), "link_table": Option("link_table")}
        raise InputError.of("too_large", template, count=num_links, limit=MAX_LINKS, **options)
    return {table.title(column): column for column in key_roles.keys_of(CASES) if column != other_roles["label"]}


def _fitted_key_columns(table: Table, fitted: Schema) -> dict[str, int]:
    columns = {}
    for name in *fitted.links, *fitted.foreign_keys:
        column = table.position(name)
        if column is not None:
            columns[name] = column
        elif fitted.tables or fitted.rules.is_causal or name in fitted.foreign_keys:  # else its encoder says so
            template = '{table} has no column "{column}", which was a key in the fit.'
            raise InputError.of("missing_column", template, table=table.name, column=name)
    return columns
