"""This module finds the nodes that a table refers to by id, and says why when it cannot."""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import IntArray
from nodecwr.data.readers.ends import ONE_EDGE_A_ROW
from nodecwr.data.readers.nodes import Nodes
from nodecwr.data.readers.table import Cells, Table, first_true
from nodecwr.data.readers.totals import SUMMARY_NAME
from nodecwr.errors import InputError
from nodecwr.findings import Finding, Option
from nodecwr.phrases import counted, quoted

_SAMPLED_IDS = 1_000  # that another column must all match to be named as the ids. Set by judgement


def node_rows(table: Table, id_cells: Mapping[int, pa.ChunkedArray], nodes: Nodes, row_noun: str) -> IntArray:
    """Return the node table's row for each id in some of a table's columns, in the shape (columns, rows).

    `row_noun` is what messages call a row of the table, such as "edge".
    """
    ids = {column: table.as_ids(cells, column) for column, cells in id_cells.items()}
    with ThreadPoolExecutor() as pool:  # Arrow releases the GIL, so an edge's ends are looked up side by side
        rows = list(pool.map(lambda column_ids: nodes.rows_of(column_ids, table), ids.values()))
    if any(column_rows.null_count for column_rows in rows):
        is_unknown = np.stack([column_rows.is_null().to_numpy() for column_rows in rows])
        raise _unknown_node(table, ids, is_unknown, nodes, row_noun)
    return np.stack([column_rows.to_numpy() for column_rows in rows])


def _unknown_node(
    table: Table, ids: Mapping[int, pa.ChunkedArray], is_unknown: np.ndarray, nodes: Nodes, row_noun: str
) -> InputError:
    row_is_unknown = is_unknown.any(axis=0)
    row = int(row_is_unknown.argmax())
    column = list(ids)[is_unknown[:, row].argmax()]
    written = [str(column_ids[row]) for column_ids in ids.values() if column_ids[row].is_valid]
    is_named_total = any(re.search(SUMMARY_NAME, cell) for cell in written)
    is_nameless_last_row = not written and row == is_unknown.shape[1] - 1 and len(ids) > 1
    if is_unknown[:, row].all() and (is_named_total or is_nameless_last_row):
        template = "this row names no node, and looks like a total or other summary of the rest. Remove it."
        return table.cell_error(row, column, "total_row", template)
    if not ids[column][row].is_valid:
        return table.cell_error(row, column, "blank_id", "the node is blank.")
    return table.cell_error(
        row,
        column,
        "unknown_node",
        "node {node} is not in {node_table} ({count}).{gap}{advice}",
        node=quoted(ids[column][row]),
        node_table=nodes.table.name,
        count=counted(int(row_is_unknown.sum()), f"such {row_noun}"),
        gap=" " if table.rounding_advice(column) else "\n",
        advice=table.rounding_advice(column) or _advice(ids[column].slice(row, _SAMPLED_IDS), nodes, row_noun),
    )


def _advice(ids: pa.ChunkedArray, nodes: Nodes, row_noun: str) -> Finding:
    """Return why ids might not match, of which the first is no node's."""
    sample = ids.drop_null().cast(pa.string()).to_pandas()
    unknown_id = sample[0]
    items = re.findall(r"[^\s,;|\[\](){}'\":]+", unknown_id)
    is_list = len(items) > 1 or "[" in unknown_id
    if row_noun == "edge" and is_list and all(map(nodes.has_id, items[:5])):
        return Finding("neighbour_lists", "The cells look like lists of neighbours. {advice}", advice=ONE_EDGE_A_ROW)

    matching_column = _column_that_holds(sample, nodes)
    if matching_column is not None:
        template = 'The {noun} ids match the column "{column}"; pass {option}.'
        option = Option("id", matching_column)
        return Finding("other_id_column", template, noun=row_noun, column=matching_column, option=option)

    node_ids = nodes.ids.cast(pa.string())
    similar_row = first_true(pc.equal(_loosely_spelled(node_ids), _loosely_spelled(pa.array([unknown_id]))[0]))
    if similar_row is not None:
        template = 'There is a node "{id}". Ids are text, so write them alike in both tables.'
        return Finding("respelled_id", template, id=str(node_ids[similar_row]))

    template = "Every node needs a row there: to predict new nodes, list the old ones too."
    if nodes.id_name:
        template += ' Ids are read from column "{column}"; {option} names another.'
    return Finding("missing_node", template, column=nodes.id_name, option=Option("id"))


def _column_that_holds(ids: pd.Series, nodes: Nodes) -> str | None:
    """Return the name of a feature column that has a value of its own for each node, and all these ids among them."""
    as_numbers = pd.to_numeric(ids, errors="coerce")
    as_categories = ids.str.lower()
    for name, column in nodes.columns.items():
        values = as_numbers if isinstance(column, np.ndarray) else as_categories
        if values.notna().all() and values.isin(column).all() and pd.Index(column).is_unique:
            return name
    return None


def _loosely_spelled(ids: Cells) -> Cells:
    return pc.replace_substring_regex(pc.utf8_lower(ids), r"^[\s0]+|\.0+$|\s+$", "")
