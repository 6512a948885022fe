"""Shared keys, from columns of the node table or from a table of node and key."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import IntArray
from nodecwr.data.columns import categorical, without_point_zero
from nodecwr.data.readers.links import node_rows
from nodecwr.data.readers.nodes import ID_NAMES, Nodes
from nodecwr.data.readers.numbers import MISSING
from nodecwr.data.readers.table import Table
from nodecwr.data.relations import Keys
from nodecwr.errors import InputError


def column_keys(nodes: Nodes) -> dict[str, Keys]:
    rows = np.arange(len(nodes.ids))
    return {name: _keys(rows, cells, len(rows)) for name, cells in sorted(nodes.key_cells.items())}


def table_keys(table: Table, nodes: Nodes) -> dict[str, Keys]:
    """Under the name of its column of keys, unless that is dropped."""
    node = table.named(*filter(None, [nodes.id_name]), *ID_NAMES) or 0
    others, dropped = [at for at, name in enumerate(table.names) if at != node and name], nodes.claim(table, "--drop")
    fitted = nodes.fitted.link_table if nodes.fitted else None
    if nodes.fitted and fitted is None:
        table.notes.append(f"Warning: the model was fitted without a link table, so {table.name} is not used")
        return {}
    if (named := table.named(fitted or "key")) in others:
        others = [named]
    if not (kept := [at for at in others if at not in dropped]) and others:
        table.notes.append(f"Left out (--drop): the keys of {table.name}")
        return {}
    if len(kept) != 1:
        raise InputError(
            f"{table.name} has {len(table.names)} columns, but a link table has two: the node and its key. "
            'Name them "node" and "key", or leave others out with --drop.'
        )
    name = fitted or (table.names[kept[0]] if table.has_header else "key")
    if name in nodes.key_cells:
        raise InputError(f'{table.name} and --link both have keys called "{name}". Rename one of the columns.')
    cells = table.read()
    (rows,) = node_rows(table, {node: cells[node]}, nodes, "link")
    return {name: _keys(rows, table.keys(cells[kept[0]], kept[0]), len(nodes.ids))}


def _keys(rows: IntArray, cells: pa.ChunkedArray, num_nodes: int) -> Keys:
    """Keys are text, as ids are. Words such as NA are no key: they would join all nodes that have none."""
    encoded = cells.cast(pa.string()).fill_null("").dictionary_encode().combine_chunks()
    words = without_point_zero(pc.utf8_trim_whitespace(encoded.dictionary))
    words = pc.if_else(pc.is_in(pc.utf8_lower(words), pa.array(MISSING)), "", words)
    return Keys.of(rows, categorical(words, encoded.indices.to_numpy()), num_nodes)
