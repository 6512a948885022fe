"""Shared keys come from columns of the node table, or from a table of node and key.

Keys are text, as ids are, so two that differ in letter case stay apart. A missing value such as NA is no key: it
would join all the nodes that have none.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import IntArray
from nodecwr.data.columns import categorical, without_point_zero
from nodecwr.data.readers.node_lookup import node_rows
from nodecwr.data.readers.nodes import Nodes
from nodecwr.data.readers.numbers import MISSING
from nodecwr.data.readers.roles import ID_NAMES
from nodecwr.data.readers.table import Table, is_among
from nodecwr.data.readers.vectors import is_list
from nodecwr.data.relations import KeyMembership
from nodecwr.errors import InputError
from nodecwr.findings import Option


def column_keys(nodes: Nodes) -> dict[str, KeyMembership]:
    """Return the keys in the node table, by the names of their columns."""
    rows = np.arange(len(nodes))
    keys = {}
    for name in sorted(nodes.key_columns):
        keys[name] = _read_keys(nodes.table, nodes.key_columns[name], nodes.key_cells[name], rows, nodes)
    return keys


def table_keys(table: Table, nodes: Nodes) -> dict[str, KeyMembership]:
    """Return a link table's keys under the name of their column, or nothing if they are not to be used."""
    fitted = nodes.context.fitted
    fitted_name = fitted.link_table if fitted else None
    if fitted and fitted_name is None:
        template = "Warning: the model was fitted without a link table, so {table} is not used"
        table.note("link_table_not_used", template, table=table.name)
        return {}
    node_column = table.position(*([nodes.id_name] if nodes.id_name else []), *ID_NAMES) or 0
    candidates = [column for column, name in enumerate(table.names) if name and column != node_column]
    named_column = table.position(fitted_name or "key")
    if named_column is not None and named_column in candidates:
        candidates = [named_column]
    dropped = nodes.context.other_columns_given_to("drop", table)
    kept = [column for column in candidates if column not in dropped]
    if candidates and not kept:
        table.note("dropped_columns", "Left out ({drop}): the keys of {table}", drop=Option("drop"), table=table.name)
        return {}
    if len(kept) != 1:
        template = (
            "{table} has {count} columns, but a link table has two: the node and its key. "
            'Name them "node" and "key", or leave others out with {drop}.'
        )
        raise InputError.of("which_key", template, table=table.name, count=len(table.names), drop=Option("drop"))

    [key_column] = kept
    name = fitted_name or (table.names[key_column] if table.has_header else "key")
    if name in nodes.key_columns:
        template = '{table} and {link} both have keys called "{name}". Rename one of the columns.'
        raise InputError.of("same_key_name", template, table=table.name, link=Option("link"), name=name)
    cells = table.read()
    [rows] = node_rows(table, {node_column: cells[node_column]}, nodes, "link")
    return {name: _read_keys(table, key_column, cells[key_column], rows, nodes)}


def _read_keys(
    table: Table, column: int, cells: pa.ChunkedArray, node_of_cell: IntArray, nodes: Nodes
) -> KeyMembership:
    if is_list(cells):  # several keys for each node
        node_of_cell = node_of_cell[pc.list_parent_indices(cells).to_numpy()]
        cells = table.as_names(pc.list_flatten(cells), column)
    else:
        cells = table.as_ids(cells, column)
    encoded = cells.cast(pa.string()).fill_null("").dictionary_encode().combine_chunks()
    codes = encoded.indices.to_numpy()
    words = without_point_zero(pc.utf8_trim_whitespace(encoded.dictionary))
    words = pc.if_else(is_among(pc.utf8_lower(words), MISSING), "", words)
    return KeyMembership.of(node_of_cell, categorical(words, codes), len(nodes))
