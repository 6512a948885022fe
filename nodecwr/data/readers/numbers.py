"""Which text is a number, and what it is worth."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import BoolArray, FloatArray
from nodecwr.data.readers.table import matching
from nodecwr.data.schema import DecimalMark

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "nat", "\\n", "?", "-", "–", "—", ".")

_SPACES = " \u00a0\u202f'’"
_CURRENCY = "[$€£¥]"


def _pattern(mark: str) -> str:
    """A lower-case number with this decimal mark, and maybe thousands, a currency or a percent sign."""
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_other(mark)}{_SPACES}]\d{{3}})+)"
    digits = rf"({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?"
    return rf"^[+−-]?(({_CURRENCY} ?-?)?{digits}([{_SPACES}]?(%|{_CURRENCY}))?|inf|infinity)$"


def _other(mark: str) -> str:
    return "," if mark == "." else "."


_NUMBER = {mark: re.compile(_pattern(mark), re.ASCII) for mark in ".,"}


def is_number(cell: str) -> bool:
    return any(number.match(cell.lower()) for number in _NUMBER.values())


def decimal_mark(cells: Iterable[str]) -> DecimalMark | None:
    """The mark that `cells` prove: 0,5 proves a comma and 2.75 a point, but 1,250 proves neither."""
    proved: set[str] = set()
    for cell in set(cells):
        marks = [mark for mark, number in _NUMBER.items() if number.match(cell.lower())]
        proved.update(marks if len(marks) == 1 else ())
    return "." if proved == {"."} else "," if proved == {","} else None


def written_with(cells: pa.Array, mark: str) -> BoolArray:
    """Which of the lower-case `cells` are numbers with this decimal mark."""
    return matching(cells, _pattern(mark))


def parse(cells: pa.Array, mark: str) -> FloatArray:
    """The values of `cells`, which are null or `written_with` the mark."""
    bare = pc.replace_substring_regex(cells, f"[{_other(mark)}{_SPACES}%+]|{_CURRENCY}", "")
    bare = pc.replace_substring(pc.replace_substring(bare, mark, "."), "−", "-")
    values = pc.replace_substring(bare, "--", "").cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(pc.ends_with(cells, "%").fill_null(False), values / 100, values)
