"""The first lines of a text table show its separator, its width, and any title above it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec, module_from_spec
from itertools import islice
from typing import Any, NamedTuple

from nodecwr.data.readers.numbers import MISSING, is_number
from nodecwr.data.schema import folded
from nodecwr.errors import InputError

SEPARATORS = "\t;,|"  # a tie goes to the earlier one, which is less likely to stand inside a cell
PADDING = "  "  # as a separator, this stands for any number of spaces
_COMMENT_SIGNS = ("#", "%")
_FIRST_COLUMN_NAMES = ("id", "node id", "source", "src", "from", "vertex", "vertex 1")  # they mark the header
_SAMPLED_ROWS = 50  # for each separator. More would outvote a longer title, and take longer. Set by judgement

TextRows = list[list[str]]
IsHeader = Callable[[TextRows], bool]  # it is shown the first rows below any title, and judges the top one


class RawRecord(NamedTuple):
    """A record is a row of a text table, with the line on which it starts."""

    line: int
    cells: list[str]


def _private_csv_module() -> Any:
    """Load the parser behind `csv` afresh, so that raising its limit on a cell leaves the caller's process alone."""
    spec = find_spec("_csv")
    assert spec and spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2**31 - 1)
    return module


_csv = _private_csv_module()


def records(
    lines: Iterable[str], separator: str, first_line: int = 1, strict_in: str | None = None
) -> Iterator[RawRecord]:
    """Yield the rows that are not empty. If `strict_in` names the file, a misplaced quote is an error."""
    is_padded = separator == PADDING
    if is_padded:
        lines = (line.strip() + "\n" for line in lines)
    reader = _csv.reader(lines, delimiter=separator[0], skipinitialspace=is_padded, strict=strict_in is not None)
    line = first_line
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield RawRecord(line, [cell.strip() for cell in cells])
            line = first_line + reader.line_num
    except _csv.Error:
        template = '{path}, line {line}: a quote (") is not closed at the end of its cell.'
        raise InputError.of("unclosed_quote", template, path=strict_in, line=line) from None


def usual_width(rows: TextRows) -> tuple[int, int]:
    """Return the commonest number of cells, and how many rows agree on it. For one column, no rows do."""
    uncommented = [row for row in rows if not row[0].startswith(_COMMENT_SIGNS)]
    rows_by_width = Counter(map(len, uncommented or rows))
    single_cells = rows_by_width.pop(1, 0)
    if not rows_by_width or single_cells > rows_by_width.total() + 4:  # up to four more of them are a title
        return 1, 0
    return rows_by_width.most_common(1)[0]


def find_separator(lines: list[str]) -> str:
    """Return the separator with which most of the first rows have the same number of cells."""

    def agreeing_rows(separator: str) -> int:
        rows = [record.cells for record in islice(records(lines, separator), _SAMPLED_ROWS)]
        return usual_width(rows)[1]

    best = max(SEPARATORS, key=agreeing_rows)
    is_one_named_column = bool(lines) and folded(lines[0]) in _FIRST_COLUMN_NAMES
    if agreeing_rows(best) or is_one_named_column:
        return best
    # Two spaces are padding, unless the rows agree better with an empty cell between them.
    may_be_padded = any(PADDING in f" {line}" for line in lines if not line.startswith(_COMMENT_SIGNS))
    return max([",", PADDING, " "] if may_be_padded else [",", " "], key=agreeing_rows)


def title_length(rows: TextRows, width: int, *, has_header: bool, is_spaced: bool = False) -> int:
    """Return how many rows at the top are a title or comments.

    A title may be one word, or padded to the table's width by a spreadsheet. That is believed only above a header,
    since above data it could be a row with cells missing. `is_spaced` says that spaces separate the cells.
    """
    full_rows = [row for row in rows if len(row) == width]
    used_columns = sum(any(column) for column in zip(*full_rows, strict=True))
    for position, row in enumerate(rows[:-1]):
        if _is_comment(row, width, is_spaced):
            continue
        if has_header and _is_heading(row, rows[position + 1 :], used_columns):
            continue
        return position
    return len(rows) - 1


def _is_comment(row: list[str], width: int, is_spaced: bool) -> bool:
    if is_spaced and row[0] and set(row[0]) <= set(_COMMENT_SIGNS):  # its words may be as many as the columns
        return True
    is_sentence = len(row) == 1 and " " in row[0]
    return len(row) != width and (row[0].startswith(_COMMENT_SIGNS) or is_sentence)


def _is_heading(row: list[str], rows_below: TextRows, used_columns: int) -> bool:
    filled_cells = sum(map(bool, row))
    is_above_names = folded(rows_below[0][0]) in _FIRST_COLUMN_NAMES
    if not row[0]:  # names of groups of columns, as NodeXL has them. pandas leaves just its index's cell blank
        return used_columns - filled_cells > 1 and (is_above_names or _names_numbers(rows_below))
    is_prose = " " in "".join(row)
    return not is_number(row[0]) and (2 * filled_cells <= used_columns or (is_prose and is_above_names))


def _names_numbers(rows: TextRows) -> bool:
    """Return whether the first row is all words, of which one stands above a column of numbers."""
    if len(rows) < 3 or any(cell.lower() in MISSING or is_number(cell) for cell in rows[0]):
        return False
    return any(all(map(is_number, column)) for column in zip(*rows[1:], strict=False))
