"""These functions judge whether a table's first row names its columns. Each is shown the rows below any title."""

from nodecwr.data.readers.context import ReadingContext
from nodecwr.data.readers.ends import SOURCE_NAMES, TARGET_NAMES
from nodecwr.data.readers.nodes import Nodes
from nodecwr.data.readers.numbers import is_number
from nodecwr.data.readers.options import HeaderOption
from nodecwr.data.readers.roles import ID_NAMES
from nodecwr.data.readers.sniffing import TextRows
from nodecwr.data.schema import folded
from nodecwr.errors import InputError
from nodecwr.findings import Option


def node_table_has_header(rows: TextRows, name: str, context: ReadingContext) -> bool:
    """Return whether the node table has a header. If its first row looks like data, the user must say."""
    options = context.options
    if options.no_header is not None:
        return not options.no_header
    expected_names = [*ID_NAMES, "label", options.id, options.label]
    if context.fitted:
        expected_names += context.fitted.columns
    if _has_any(rows[0], [expected for expected in expected_names if expected and not is_number(expected)]):
        return True
    if context.fitted and context.fitted.no_header:
        return False
    for top_cell, *cells_below in zip(*rows, strict=True):
        is_number_above_numbers = is_number(top_cell) and any(map(is_number, cells_below))
        if top_cell and (top_cell in cells_below or is_number_above_numbers):
            raise InputError.of(
                "header_or_data",
                '{table}: the first row looks like data, not column names ("{cell}"). '
                "Pass {no_header} if it is data, or {header} if it names the columns.",
                table=name,
                cell=top_cell,
                no_header=Option("no_header", True),
                header=HeaderOption("no_header", False),
            )
    return True


def linked_table_has_header(rows: TextRows, nodes: Nodes) -> bool:
    """Return whether a table that refers to nodes has a header.

    A row that names a node is data, so the first edge of a file without a header is never lost.
    """
    top_row = rows[0]
    options = nodes.context.options
    fitted = nodes.context.fitted
    if _has_any(top_row[:1], SOURCE_NAMES) and _has_any(top_row[-1:], TARGET_NAMES):
        return True
    end_names = options.ends or (fitted and fitted.ends) or ()
    if _has_any(top_row, [name for name in end_names if not is_number(name)]):
        return True
    if any(map(nodes.has_id, top_row[:3])):
        # pandas heads columns without names 0, 1, which only the user can tell from an edge.
        return options.no_header is False and top_row == [str(column) for column in range(len(top_row))]
    if options.no_header:  # it may be meant for the node table alone
        return _has_any(top_row[:1], SOURCE_NAMES + TARGET_NAMES + ID_NAMES)
    return options.no_header is False or not any(map(is_number, top_row[:2]))


def _has_any(cells: list[str], names: list[str] | tuple[str, ...]) -> bool:
    return not set(map(folded, cells)).isdisjoint(map(folded, names))
