"""Labels, and maybe a split, from a table of their own."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from nodecwr.data.columns import Column
from nodecwr.data.readers.cells import read_column
from nodecwr.data.readers.labels import read_labels
from nodecwr.data.readers.links import node_rows
from nodecwr.data.readers.masks import take_masks
from nodecwr.data.readers.nodes import ID_NAMES, LABEL_NAMES, Nodes
from nodecwr.data.readers.table import Table, quoted
from nodecwr.data.schema import folded
from nodecwr.errors import InputError


def join_labels(table: Table, nodes: Nodes) -> None:
    """Label `nodes` by id. The table's other columns are no features, since new nodes would lack them."""
    cells, options = table.read(), nodes.label_options
    usual = [*filter(None, [nodes.fitted.label if nodes.fitted else None]), *LABEL_NAMES, "y"]
    label = table.named(*usual) if options.label is None else table.find(options.label, "--label")
    id_ = _id_column(table, nodes, label)
    dropped = {name: at for name in options.drop if (at := table.named(name)) is not None}
    others = [at for at, name in enumerate(table.names) if name and at != id_ and at not in dropped.values()]
    columns = {table.names[at]: _column(table, at, cells[at]) for at in others if at != label}
    masks = take_masks(table, columns, kept=())
    unused = [at for at in others if table.names[at] in columns and at != table.named("split")]
    if label is None and len(unused) == 1:
        label = unused.pop()
    if label is None or label == id_:
        raise InputError(
            f"{table.name} needs a column of node ids and one of labels; it has {', '.join(table.names[:20])}. "
            "Name the labels with --label."
        )
    (rows,) = node_rows(table, {id_: cells[id_]}, nodes, "label")
    labelling = read_labels(table, label, cells[label], options)
    for key, values in {"y": labelling["y"], **masks}.items():
        labelling[key] = np.full(len(nodes.ids), -1 if key == "y" else False)
        labelling[key][rows] = values
        if (differs := labelling[key][rows] != values).any():
            row, what = differs.argmax(), "label" if key == "y" else "part of the split"
            last = table.place(np.flatnonzero(rows == rows[row])[-1])
            raise table.error(row, id_, f"node {quoted(nodes.ids[rows[row]])} has another {what} on {last}.")
        if key in nodes.labelling and (nodes.labelling[key] != labelling[key]).any():
            raise InputError(f"{nodes.table.name} and {table.name} give different splits. Keep one of them.")
    if "time" in nodes.labelling and (undated := np.isnan(nodes.labelling["time"]) & (labelling["y"] >= 0)).any():
        time = nodes.table.find(str(options.time), "--time")
        raise nodes.table.error(undated.argmax(), time, f"the time is blank, but {table.name} labels this node.")
    nodes.labelling |= labelling
    nodes.label_name = table.names[label]
    nodes.options = replace(nodes.options, drop=[name for name in options.drop if name not in dropped])
    left = f"; not used: {', '.join(table.names[at] for at in unused[:20])}" if unused else ""
    nodes.table.notes += [
        f'Labels are joined from {table.name}, by its column "{table.names[id_]}"{left}',
        *table.notes,
    ]
    replaced = [name for name in nodes.columns if folded(name) == folded(nodes.label_name)]
    for name in replaced if table.has_header and not nodes.fitted else ():
        del nodes.columns[name], nodes.types[name]
        nodes.table.notes.append(f'Left out, since the labels replace it: "{name}" of {nodes.table.name}')


def _id_column(table: Table, nodes: Nodes, label: int | None) -> int:
    named = table.named(*filter(None, [nodes.id_name]), *ID_NAMES)
    if named is not None and table.has_header:
        return named
    in_index = table.index_is_column and (table.names[-1] or label == 0 or len(table.names) == 2)
    return len(table.names) - 1 if in_index or label == 0 else 0


def _column(table: Table, at: int, cells: pa.ChunkedArray) -> Column:
    """One that cannot be read is no split, and so no reason to stop."""
    try:
        return read_column(table, at, cells, None, None)[0]
    except InputError:
        return pd.Categorical([])
