"""This module decides which two columns of an edge table are its ends. Where others could be, the user must say."""

import re
from dataclasses import dataclass

import pyarrow as pa

from nodecwr.data.readers.nodes import Nodes
from nodecwr.data.readers.table import Table, matching
from nodecwr.data.schema import EdgeLayout, folded
from nodecwr.errors import InputError
from nodecwr.findings import Finding, Option

# After the usual names come those of Neptune, Neo4j, ArangoDB and NodeXL.
SOURCE_NAMES = ("source", "src", "from", "source_id", "src_id", "from_id", "~from", ":start_id", "_from", "vertex 1")
TARGET_NAMES = (
    *("target", "dst", "to", "target_id", "dst_id", "to_id", "destination", "dest"),
    *("~to", ":end_id", "_to", "vertex 2"),
)
ONE_EDGE_A_ROW = Finding("way_out", "Give one row for each edge: its source, then its target.")

_NAME_OF_AN_ATTRIBUTE = re.compile(
    r"(.* )?(weight|strength|count|freq|frequency|amount|value|score|rating|cost|distance|duration"
    r"|timestamp|time|year|day|relation|type)s?|w|t"
)
_NAME_OF_ROW_NUMBERS = re.compile(r"|(edge )?(id|index)|unnamed: \d+")
# Larger samples judge a column more surely, and take longer. These were set by judgement.
_SAMPLED_CELLS = 10_000
_EXAMINED_COLUMNS = 100


@dataclass(frozen=True)
class _Candidate:
    """A candidate is a column that could be an end, with what a sample of its filled cells shows."""

    column: int
    share_of_node_ids: float
    distinct_nodes: int
    may_match_by_chance: bool
    """Whether it is a full column of whole numbers, which name nodes whatever they mean if they are small."""
    numbers_rows: bool

    @property
    def holds_node_ids(self) -> bool:
        return self.share_of_node_ids > 0.5


def end_columns(table: Table, cells: list[pa.ChunkedArray], nodes: Nodes, fitted: EdgeLayout | None) -> tuple[int, int]:
    """Return the columns of source and target: by the option, as in the fit, by their names, or by what they hold."""
    context = nodes.context
    if context.options.ends:
        source, target = (table.find(name, "ends") for name in context.options.ends)
        if source == target:
            template = '{table}, {option}: both are the column "{column}".'
            raise InputError.of(
                "bad_ends", template, table=table.name, option=Option("ends"), column=table.names[source]
            )
        return source, target

    fitted_ends = [fitted and fitted.ends, context.fitted and context.fitted.ends]
    choices = [(table.position(ends[0]), table.position(ends[1])) for ends in fitted_ends if ends]
    choices.append((table.position(*SOURCE_NAMES), table.position(*TARGET_NAMES)))
    for named_source, named_target in choices:
        if named_source is not None and named_target is not None:
            return named_source, named_target
    if len(cells) == 2:
        return 0, 1
    if context.rules.guesses_ends:
        return _first_two_with_ids(table, cells, nodes)
    _refuse_matrix(table, len(cells[0]), len(nodes))
    return _only_two_with_ids(table, cells, nodes)


def _refuse_matrix(table: Table, num_rows: int, num_nodes: int) -> None:
    width = len(table.names)
    is_square = abs(width - num_rows) <= 2  # a matrix may have a row and a column of names
    has_a_column_for_each_node = num_rows > 4 and abs(width - num_nodes) <= 2
    if is_square and (width > 20 or has_a_column_for_each_node):
        raise InputError.of(
            "adjacency_matrix",
            "{table} has {rows:,} rows of {width:,} cells, so it looks like an adjacency matrix. {advice} "
            "If it has that already, name the two columns with {option}.",
            table=table.name,
            rows=num_rows,
            width=width,
            advice=ONE_EDGE_A_ROW,
            option=Option("ends", "A,B"),
        )


def _only_two_with_ids(table: Table, cells: list[pa.ChunkedArray], nodes: Nodes) -> tuple[int, int]:
    candidates = []
    time_column = nodes.time_column_in(table)
    for column, column_cells in enumerate(cells[:_EXAMINED_COLUMNS]):
        if column == time_column:
            continue
        if pa.types.is_nested(column_cells.type) or _NAME_OF_AN_ATTRIBUTE.fullmatch(folded(table.names[column])):
            continue
        candidate = _examine(table, column, column_cells, nodes)
        if not candidate.numbers_rows:
            candidates.append(candidate)
    ends = [candidate for candidate in candidates if candidate.holds_node_ids][:2]
    if len(ends) < 2:  # reading the likeliest two will name the cell that is no node
        return (candidates[0].column, candidates[1].column) if len(candidates) > 1 else (0, 1)

    rivals = [candidate for candidate in candidates if candidate not in ends and _is_rival(candidate, ends)]
    if rivals:
        names = [table.names[column] for column in sorted(candidate.column for candidate in ends + rivals)]
        raise InputError.of(
            "which_ends",
            "{table}: the ends of the edges could be any two of the columns {names}. Name them with {option}. "
            "Lists of neighbours and matrices are not read. {advice}",
            table=table.name,
            names=", ".join(names[:8]) + ("…" if len(names) > 8 else ""),
            option=Option("ends", "A,B"),
            advice=ONE_EDGE_A_ROW,
        )
    return ends[0].column, ends[1].column


def _is_rival(candidate: _Candidate, ends: list[_Candidate]) -> bool:
    """Return whether a column could be an end in the place of the one of `ends` that names fewer nodes."""
    narrow, wide = sorted(ends, key=lambda end: end.distinct_nodes)
    narrow_is_a_few_numbers = narrow.may_match_by_chance and 4 * narrow.distinct_nodes < wide.distinct_nodes
    if narrow_is_a_few_numbers and candidate.column < narrow.column:
        return True
    if candidate.holds_node_ids and not candidate.may_match_by_chance:
        return True
    return candidate.distinct_nodes > 1 and 2 * candidate.distinct_nodes >= narrow.distinct_nodes


def _examine(table: Table, column: int, cells: pa.ChunkedArray, nodes: Nodes) -> _Candidate:
    filled = table.as_names(cells, column).drop_null()
    sample = filled[:: 1 + len(filled) // _SAMPLED_CELLS]
    named_nodes = nodes.rows_of(sample, table).drop_null()
    is_full = len(filled) == len(cells)
    are_whole_numbers = len(sample) > 0 and bool(matching(sample.cast(pa.string()), r"^-?\d{1,15}$").all())

    name = folded(table.names[column])
    is_child_in_a_tree = name == "id" and len(named_nodes) == len(sample) and len(cells) >= len(nodes) - 1
    is_named_as_row_numbers = _NAME_OF_ROW_NUMBERS.fullmatch(name) is not None and not is_child_in_a_tree
    may_number_rows = (len(cells) > len(nodes) or is_named_as_row_numbers) and (is_full or len(filled) == 0)
    return _Candidate(
        column=column,
        share_of_node_ids=len(named_nodes) / max(len(sample), 1),
        distinct_nodes=len(named_nodes.unique()),
        may_match_by_chance=are_whole_numbers and is_full,
        numbers_rows=may_number_rows and _are_distinct(sample) and _are_distinct(filled),  # the sample is quicker
    )


def _are_distinct(cells: pa.ChunkedArray) -> bool:
    return len(cells.unique()) == len(cells)


def _first_two_with_ids(table: Table, cells: list[pa.ChunkedArray], nodes: Nodes) -> tuple[int, int]:
    """Return the first two columns whose first cells are mostly node ids, whether or not others are too."""
    candidates = [column for column, name in enumerate(table.names) if name and folded(name) not in ("id", "edge id")]
    if len(candidates) > 2:
        with_ids = [column for column in candidates[:10] if _starts_with_ids(table, column, cells[column], nodes)]
        candidates = with_ids or candidates
    return (candidates[0], candidates[1]) if len(candidates) > 1 else (0, 1)


def _starts_with_ids(table: Table, column: int, cells: pa.ChunkedArray, nodes: Nodes) -> bool:
    if pa.types.is_nested(cells.type):
        return False
    first_ids = table.as_names(cells[:1_000], column)
    return nodes.rows_of(first_ids, table).null_count < len(first_ids) / 2
