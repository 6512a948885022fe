"""What the first lines of a text table show: its separator, its width, and any title above it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec, module_from_spec
from itertools import islice, pairwise
from typing import Any

from nodecwr.data.readers.numbers import is_number
from nodecwr.data.schema import folded
from nodecwr.errors import InputError

SEPARATORS = "\t;,|"  # a tie goes to the earlier one, which is less likely to stand inside a cell
PADDING = "  "  # as a separator: any number of spaces
_COMMENTS = ("#", "%")
_FIRST_NAMES = ("id", "node id", "source", "src", "from")  # a row that starts with one is the header

Rows = list[list[str]]
Record = tuple[int, list[str]]  # the line on which it starts, and its cells
IsHeader = Callable[[Rows], bool]  # shown the first rows below any title: whether the top one names the columns


def _private_csv() -> Any:
    """The parser behind `csv`, loaded afresh: its limit on a cell is the module's, which the process would share."""
    spec = find_spec("_csv")
    assert spec and spec.loader
    spec.loader.exec_module(module := module_from_spec(spec))
    module.field_size_limit(2**31 - 1)
    return module


_csv = _private_csv()


def records(lines: Iterable[str], separator: str, start: int = 1, strict_in: str | None = None) -> Iterator[Record]:
    """The rows that are not empty. Given a file's name as `strict_in`, a misplaced quote is an error."""
    if padded := separator == PADDING:
        lines = (line.strip() + "\n" for line in lines)
    reader = _csv.reader(lines, delimiter=separator[0], skipinitialspace=padded, strict=bool(strict_in))
    line = start
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, [cell.strip() for cell in cells]
            line = start + reader.line_num
    except _csv.Error:
        raise InputError(f'{strict_in}, line {line}: a quote (") is not closed at the end of its cell.') from None


def usual_width(rows: Rows) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it. A few rows of one cell are titles."""
    widths = Counter(len(row) for row in rows if not row[0].startswith(_COMMENTS)) or Counter(map(len, rows))
    if 2 * widths[1] > widths.total() + 4 or not widths.keys() - {1}:
        return 1, 0
    del widths[1]
    return widths.most_common(1)[0]


def find_separator(lines: list[str]) -> str:
    def agreement(separator: str) -> int:
        return usual_width([cells for _, cells in islice(records(lines, separator), 50)])[1]

    best = max(SEPARATORS, key=agreement)
    if agreement(best) or (lines and folded(lines[0]) in _FIRST_NAMES):
        return best
    # Two spaces are padding, unless the rows agree better with an empty cell between them.
    padded = any(PADDING in f" {line}" for line in lines if not line.startswith(_COMMENTS))
    return max([",", *[PADDING] * padded, " "], key=agreement)


def title_length(rows: Rows, width: int, *, headed: bool, spaced: bool = False) -> int:
    """How many rows at the top are a title or comments.

    Above a header, a title may be one word, or padded to the table's width by a spreadsheet.
    Above data, either could be a row with cells missing. Where cells are `spaced`, a comment may have any width.
    """
    used = sum(map(any, zip(*(row for row in rows if len(row) == width), strict=True)))
    for position, (row, below) in enumerate(pairwise(rows)):
        is_prose = " " in "".join(row)
        is_comment = len(row) != width and (row[0].startswith(_COMMENTS) or (is_prose and len(row) == 1))
        is_comment |= spaced and not row[0].strip("".join(_COMMENTS)) and bool(row[0])
        is_heading = 2 * sum(map(bool, row)) <= used or (is_prose and folded(below[0]) in _FIRST_NAMES)
        if not (is_comment or (headed and is_heading and row[0] and not is_number(row[0]))):
            return position
    return len(rows) - 1
