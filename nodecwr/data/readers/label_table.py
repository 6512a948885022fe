"""Labels, and maybe a split, may come in tables of their own, which are joined to the nodes by id."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from nodecwr.core.types import IntArray
from nodecwr.data.readers.labels import Labels, read_labels, with_shared_classes
from nodecwr.data.readers.masks import Masks, take_masks
from nodecwr.data.readers.node_lookup import node_rows
from nodecwr.data.readers.nodes import Nodes
from nodecwr.data.readers.roles import ID_NAMES, LABEL_NAMES
from nodecwr.data.readers.table import Table
from nodecwr.data.readers.verdicts import VerdictTable
from nodecwr.data.schema import folded
from nodecwr.errors import InputError
from nodecwr.findings import Option
from nodecwr.phrases import counted, quoted


@dataclass(frozen=True)
class _Joined:
    """These are the labels and the split that one table gives, with an entry for each node."""

    table: Table
    label_name: str | None
    labels: Labels
    masks: Masks


def join_labels(tables: Sequence[Table], nodes: Nodes) -> None:
    """Give `nodes` the tables' labels and split. Their other columns are no features, as new nodes would lack them."""
    joined: list[_Joined] = []
    for table in tables:
        earlier_names = [part.label_name for part in joined if part.label_name and part.table.has_header]
        joined.append(_read_table(table, nodes, _named_label_column(table, nodes, earlier_names)))
    masks: Masks = {}
    for part in joined:
        for name, mask in part.masks.items():
            masks[name] = masks.get(name, False) | mask
    _require_same_split(tables[0], nodes, masks)
    nodes.labels = _merged_labels(joined, nodes)
    nodes.label_name = joined[0].label_name
    nodes.masks |= masks

    # The other tables need not have the columns that were dropped from these.
    options = nodes.context.options
    still_to_drop = [name for name in options.drop if all(table.position(name) is None for table in tables)]
    nodes.context = replace(nodes.context, options=replace(options, drop=still_to_drop))
    for part in joined:
        if part.table.has_header and part.label_name and not nodes.context.fitted:
            _drop_replaced_column(nodes, part.label_name)


def join_verdicts(tables: Sequence[VerdictTable], nodes: Nodes) -> None:
    """Add extra labels to those that `nodes` have. A node that has its label already keeps its part of the split."""
    label_names = [name for name in (nodes.label_name, nodes.context.options.label) if name]
    joined = [_read_table(table, nodes, table.position(*label_names, *LABEL_NAMES)) for table in tables]
    had_label = np.zeros(len(nodes), bool)
    if nodes.labels is not None:
        had_label = nodes.labels.y >= 0
        joined.insert(0, _Joined(nodes.table, nodes.label_name, nodes.labels, nodes.masks))
    nodes.labels = _merged_labels(joined, nodes)
    nodes.label_name = joined[0].label_name

    is_added = (nodes.labels.y >= 0) & ~had_label
    nodes.masks["extra"] = nodes.masks.get("extra", False) | is_added
    template = "Verdicts, as extra labels that enter no estimate: {count:,}"
    nodes.table.note("verdicts_added", template, count=int(is_added.sum()))


def _read_table(table: Table, nodes: Nodes, label_column: int | None) -> _Joined:
    cells = table.read()
    id_column = _id_column(table, nodes, label_column)
    taken = {id_column, label_column, *map(table.position, nodes.context.options.drop)}
    other_columns = [column for column, name in enumerate(table.names) if name and column not in taken]
    masks, unused_columns = _read_split(table, cells, other_columns, nodes)
    if label_column is None and len(unused_columns) == 1:
        label_column = unused_columns.pop()
    if label_column is None or label_column == id_column:
        template = (
            "{table} needs a column of node ids and one of labels; it has {names}. Name the labels with {option}."
        )
        names = ", ".join(table.names[:20])
        raise InputError.of("which_label", template, table=table.name, names=names, option=Option("label"))

    [rows] = node_rows(table, {id_column: cells[id_column]}, nodes, "label")
    labels = read_labels(table, label_column, cells[label_column], nodes.context)
    y = _for_each_node(table, id_column, nodes, rows, labels.y, "label")
    masks = {name: _for_each_node(table, id_column, nodes, rows, masks[name], "part of the split") for name in masks}
    _note_join(table, nodes, id_column, unused_columns)
    return _Joined(table, table.names[label_column], Labels(y, labels.class_names), masks)


def _merged_labels(joined: Sequence[_Joined], nodes: Nodes) -> Labels:
    """Return the labels of all the tables, or raise `InputError` if two give one node different classes."""
    if len(joined) == 1:
        return joined[0].labels
    class_names, y_by_table = with_shared_classes(nodes.table, [part.labels for part in joined], nodes.context)
    y = np.full(len(nodes), -1)
    for part, part_y in zip(joined, y_by_table, strict=True):
        disagreeing = np.flatnonzero((y >= 0) & (part_y >= 0) & (y != part_y))
        if len(disagreeing):
            node = disagreeing[0]
            raise InputError.of(
                "labels_disagree",
                "{table} labels the node {node} as {label}, but it already has the label {other} ({count}). "
                "Correct one of the two, or remove its row.",
                table=part.table.name,
                node=quoted(nodes.ids[node]),
                label=quoted(class_names[part_y[node]]),
                other=quoted(class_names[y[node]]),
                count=counted(len(disagreeing), "such node"),
            )
        y = np.maximum(y, part_y)
    return Labels(y, class_names)


def _named_label_column(table: Table, nodes: Nodes, earlier_names: Sequence[str]) -> int | None:
    context = nodes.context
    if context.options.label is not None:
        return table.find(context.options.label, "label")
    fitted_names = [context.fitted.label] if context.fitted and context.fitted.label else []
    return table.position(*fitted_names, *earlier_names, *LABEL_NAMES, "y")


def _id_column(table: Table, nodes: Nodes, label_column: int | None) -> int:
    named_column = table.position(*([nodes.id_name] if nodes.id_name else []), *ID_NAMES)
    if named_column is not None and table.has_header:
        return named_column
    index = table.index_column
    if index is not None and (table.names[index] or label_column == 0 or len(table.names) == 2):
        return index
    return len(table.names) - 1 if label_column == 0 else 0


def _read_split(
    table: Table, cells: list[pa.ChunkedArray], candidates: list[int], nodes: Nodes
) -> tuple[Masks, list[int]]:
    """Return the masks that some of the `candidates` columns give, and the columns that are left."""
    notes_before = list(table.notes)
    columns = {}
    for column in candidates:
        with suppress(InputError):  # a column that cannot be read is no split, and so no reason to stop
            columns[table.names[column]], _ = nodes.context.read_column(table, column, cells[column], None)
    table.notes = notes_before  # these columns are no features, so how they were read is no news
    readable_names = set(columns)
    masks = take_masks(table, columns, kept=())
    split_names = readable_names - set(columns)
    is_split = {column for column in candidates if table.names[column] in split_names} | {table.position("split")}
    return masks, [column for column in candidates if column not in is_split]


def _for_each_node(
    table: Table, id_column: int, nodes: Nodes, rows: IntArray, values: np.ndarray, what: str
) -> np.ndarray:
    """Return the values, of which `rows` gives the nodes, in the nodes' order. A node without one gets -1 or False."""
    by_node = np.full(len(nodes), False if values.dtype == bool else -1)
    by_node[rows] = values
    was_overwritten = by_node[rows] != values
    if was_overwritten.any():
        row = was_overwritten.argmax()
        last_row = np.flatnonzero(rows == rows[row])[-1]
        template = "node {node} has another {what} on {other_place}."
        fields = {"node": quoted(nodes.ids[rows[row]]), "what": what, "other_place": table.place(last_row)}
        raise table.cell_error(row, id_column, "rows_disagree", template, **fields)
    return by_node


def _require_same_split(table: Table, nodes: Nodes, masks: Masks) -> None:
    for name in masks.keys() & nodes.masks.keys():
        if (masks[name] != nodes.masks[name]).any():
            template = "{first} and {second} give different splits. Keep one of them."
            raise InputError.of("splits_differ", template, first=nodes.table.name, second=table.name)


def _note_join(table: Table, nodes: Nodes, id_column: int, unused_columns: list[int]) -> None:
    template = 'Labels are joined from {table}, by its column "{column}"'
    if unused_columns:
        template += "; not used: {unused}"
    unused = ", ".join(table.names[column] for column in unused_columns[:20])
    nodes.table.note("labels_joined", template, table=table.name, column=table.names[id_column], unused=unused)
    nodes.table.notes += table.notes


def _drop_replaced_column(nodes: Nodes, label_name: str) -> None:
    """Leave out the node table's column of older labels, which would give the new ones away."""
    for name in [name for name in nodes.columns if folded(name) == folded(label_name)]:
        del nodes.columns[name]
        del nodes.types[name]
        template = 'Left out, since the labels replace it: "{column}" of {table}'
        nodes.table.note("column_left_out", template, column=name, table=nodes.table.name)
