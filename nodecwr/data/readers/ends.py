"""Which two columns of an edge table are its ends. Where others could be, the user must say."""

import re
from dataclasses import dataclass

import pyarrow as pa

from nodecwr.data.readers.nodes import Nodes
from nodecwr.data.readers.table import Table, matching
from nodecwr.data.schema import folded
from nodecwr.errors import InputError

SOURCE_NAMES = ("source", "src", "from", "source_id", "src_id", "from_id")
TARGET_NAMES = ("target", "dst", "to", "target_id", "dst_id", "to_id", "destination", "dest")
ONE_EDGE_A_ROW = "Give one row for each edge: its source, then its target."

_ATTRIBUTE = re.compile(
    r"(.* )?(weight|strength|count|freq|frequency|amount|value|score|rating|cost|distance|duration"
    r"|timestamp|time|year|day|relation|type)s?|w|t"
)
_ROW_NUMBER = re.compile(r"|(edge )?(id|index)|unnamed: \d+")
_SAMPLE, _WIDEST = 10_000, 100


@dataclass(frozen=True)
class _Candidate:
    """What a sample of one column's filled cells shows."""

    at: int
    share: float  # of cells that name a node
    reach: int  # distinct nodes named
    by_chance: bool  # a full column of small numbers names nodes whatever it means
    numbers_rows: bool


def end_columns(table: Table, cells: list[pa.ChunkedArray], nodes: Nodes) -> tuple[int, int]:
    """By `--ends`, or else as in the fit, by their names, or by what they hold."""
    asked, fitted = nodes.options.ends, nodes.fitted
    if asked:
        source, target = (table.find(name, "--ends") for name in asked)
        if source == target:
            raise InputError(f'{table.name}, --ends: both are the column "{table.names[source]}".')
        return source, target
    as_fitted = [[[name] for name in fitted.ends]] if fitted and fitted.ends else []
    for sources, targets in (*as_fitted, (SOURCE_NAMES, TARGET_NAMES)):
        if (first := table.named(*sources)) is not None and (second := table.named(*targets)) is not None:
            return first, second
    if len(cells) == 2:
        return 0, 1
    if fitted and fitted.rules.guesses_ends:
        return _first_two_with_ids(table, cells, nodes)
    _refuse_matrix(table, len(cells[0]), len(nodes.ids))
    return _only_two_with_ids(table, cells, nodes)


def _refuse_matrix(table: Table, rows: int, nodes: int) -> None:
    width = len(table.names)
    if abs(width - rows) <= 2 and (width > 20 or (rows > 4 and abs(width - nodes) <= 2)):
        raise InputError(
            f"{table.name} has {rows:,} rows of {width:,} cells, so it looks like an adjacency matrix. "
            f"{ONE_EDGE_A_ROW} If it has that already, name the two columns with --ends A,B."
        )


def _only_two_with_ids(table: Table, cells: list[pa.ChunkedArray], nodes: Nodes) -> tuple[int, int]:
    flat = [at for at, column in enumerate(cells[:_WIDEST]) if not pa.types.is_nested(column.type)]
    examined = (
        _examine(table, at, cells[at], nodes) for at in flat if not _ATTRIBUTE.fullmatch(folded(table.names[at]))
    )
    columns = [column for column in examined if not column.numbers_rows]
    ends = [column for column in columns if column.share > 0.5][:2]
    if len(ends) < 2:  # reading them will name the cell that is no node
        return (columns[0].at, columns[1].at) if columns[1:] else (0, 1)
    narrow, wide = sorted(ends, key=lambda column: column.reach)

    def could_be_an_end(column: _Candidate) -> bool:
        passed_over_for_few_numbers = column.at < narrow.at and narrow.by_chance and 4 * narrow.reach < wide.reach
        names_many = column.reach > 1 and 2 * column.reach >= narrow.reach
        return passed_over_for_few_numbers or names_many or (column.share > 0.5 and not column.by_chance)

    if rivals := [column for column in columns if column not in ends and could_be_an_end(column)]:
        names = [table.names[at] for at in sorted(column.at for column in ends + rivals)]
        raise InputError(
            f"{table.name}: the ends of the edges could be any two of the columns {', '.join(names[:8])}"
            f"{'…' * (len(names) > 8)}. Name them with --ends A,B. Lists of neighbours and matrices are not read. "
            f"{ONE_EDGE_A_ROW}"
        )
    return ends[0].at, ends[1].at


def _examine(table: Table, at: int, cells: pa.ChunkedArray, nodes: Nodes) -> _Candidate:
    filled = table.names_in(cells, at).drop_null()
    keys = filled[:: 1 + len(filled) // _SAMPLE]
    known = nodes.positions(keys).drop_null()
    whole = len(keys) > 0 and bool(matching(keys.cast(pa.string()), r"^-?\d{1,15}$").all())
    name, count = folded(table.names[at]), len(nodes.ids)
    # In a tree, "id" stands beside "parent".
    each_node = name == "id" and len(known) == len(keys) and len(cells) >= count - 1
    may_number = len(cells) > count or (bool(_ROW_NUMBER.fullmatch(name)) and not each_node)
    numbers_rows = may_number and all(len(part.unique()) == len(part) for part in (keys, filled))
    numbers_rows &= len(filled) in (0, len(cells))
    by_chance = whole and len(filled) == len(cells)
    return _Candidate(at, len(known) / max(len(keys), 1), len(known.unique()), by_chance, numbers_rows)


def _first_two_with_ids(table: Table, cells: list[pa.ChunkedArray], nodes: Nodes) -> tuple[int, int]:
    """The ends that a version 1 model was fitted on."""
    found = [at for at, name in enumerate(table.names) if name and folded(name) not in ("id", "edge id")]
    if len(found) > 2:
        heads = {at: cells[at][:1_000] for at in found[:10] if not pa.types.is_nested(cells[at].type)}
        unknown = {at: nodes.positions(table.names_in(head, at)).null_count for at, head in heads.items()}
        found = [at for at, head in heads.items() if unknown[at] < len(head) / 2] or found
    return (found[0], found[1]) if found[1:] else (0, 1)
