"""Finding the nodes that a table refers to by id."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import IntArray
from nodecwr.data.readers.ends import ONE_EDGE_A_ROW, SOURCE_NAMES, TARGET_NAMES
from nodecwr.data.readers.nodes import ID_NAMES, Nodes
from nodecwr.data.readers.numbers import is_number
from nodecwr.data.readers.sniffing import Rows
from nodecwr.data.readers.table import Table, first_true, quoted
from nodecwr.data.schema import folded

_SAMPLE = 1_000


def starts_with_header(rows: Rows, nodes: Nodes) -> bool:
    """A row that names a node is data, so the first edge of a file without a header is never lost."""
    top, options = rows[0], nodes.options
    if folded(top[0]) in map(folded, SOURCE_NAMES) and folded(top[-1]) in map(folded, TARGET_NAMES):
        return True
    ends = options.ends or (nodes.fitted.ends if nodes.fitted else None)
    if any(not is_number(name) and folded(name) in map(folded, top) for name in ends or ()):
        return True
    if any(map(nodes.has, top[:3])):
        # pandas heads columns without names 0, 1, which only the user can tell from an edge.
        return options.no_header is False and top == list(map(str, range(len(top))))
    if options.no_header:
        return folded(top[0]) in map(folded, SOURCE_NAMES + TARGET_NAMES + ID_NAMES)
    return options.no_header is False or not any(map(is_number, top[:2]))


def node_rows(table: Table, cells: dict[int, pa.ChunkedArray], nodes: Nodes, kind: str) -> IntArray:
    """For each of the columns `cells`, the node table's row of each id."""
    keys = {at: table.keys(column, at) for at, column in cells.items()}
    with ThreadPoolExecutor() as pool:
        rows = dict(zip(keys, pool.map(nodes.positions, keys.values()), strict=True))
    if not any(column.null_count for column in rows.values()):
        return np.stack([column.to_numpy() for column in rows.values()])
    unknown = np.stack([column.is_null().to_numpy() for column in rows.values()])
    row = int(unknown.any(axis=0).argmax())
    at = list(rows)[unknown[:, row].argmax()]
    if not keys[at][row].is_valid:
        raise table.error(row, at, "the node is blank.")
    count = int(unknown.any(axis=0).sum())
    problem = f"node {quoted(keys[at][row])} is not in {nodes.table.name} ({count:,} such {kind}{'s' * (count > 1)})."
    raise table.error(row, at, problem + _advice(keys[at], row, nodes, kind))


def _advice(keys: pa.ChunkedArray, row: int, nodes: Nodes, kind: str) -> str:
    """Why ids might not match: they belong to another column, or one table has respelled them."""
    wanted = keys.slice(row, _SAMPLE).drop_null().cast(pa.string()).to_pandas()
    items = re.findall(r"[^\s,;|\[\](){}'\":]+", wanted[0])
    if kind == "edge" and (items[1:] or "[" in wanted[0]) and all(map(nodes.has, items[:5])):
        return f"\nThe cells look like lists of neighbours. {ONE_EDGE_A_ROW}"
    as_numbers = pd.to_numeric(wanted, errors="coerce")
    for name, column in nodes.columns.items():
        probe = as_numbers if isinstance(column, np.ndarray) else wanted.str.lower()
        if probe.notna().all() and probe.isin(column).all() and pd.Index(column).is_unique:
            return f'\nThe {kind} ids match the column "{name}"; pass --id {name}.'
    ids = nodes.ids.cast(pa.string())
    if (similar := first_true(pc.equal(_loosely(ids), _loosely(pa.array(wanted[:1], pa.string()))[0]))) is not None:
        return f'\nThere is a node "{ids[similar]}". Ids are text, so write them alike in both tables.'
    ids_column = f' Ids are read from column "{nodes.id_name}"; --id names another.' if nodes.id_name else ""
    return f"\nEvery node needs a row there: to predict new nodes, list the old ones too.{ids_column}"


def _loosely(ids: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return pc.replace_substring_regex(pc.utf8_lower(ids), r"^[\s0]+|\.0+$|\s+$", "")
