"""This module says which text is a number, as people and their accounts write one, and what it is worth."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import BoolArray, FloatArray
from nodecwr.data.readers.table import matching
from nodecwr.data.schema import DecimalMark

# What programs and people write for a missing value, in lower case. \N is MySQL's.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "nat", "\\n", "?", "-", "–", "—", ".")

_SPACES = " \u00a0\u202f'’"  # all of them separate thousands somewhere
_SYMBOL = "(?:us|r|c|a|hk)?[$]|[€£¥₹₩₽₺₪]"
# Only the codes of widely used currencies count, since three letters after a number may be anything.
_CODE = (
    "usd|eur|gbp|jpy|cny|chf|cad|aud|nzd|hkd|sgd|sek|nok|dkk|pln|czk|huf|ron|rub|uah|try|ils|aed|sar|inr|krw|twd"
    "|thb|idr|myr|php|vnd|brl|mxn|ars|clp|cop|zar|ngn|kes|egp"
)
_CURRENCY = f"{_SYMBOL}|{_CODE}"


def _thousands_mark(decimal: str) -> str:
    return "," if decimal == "." else "."


def _number_pattern(decimal: str) -> str:
    """Return the pattern of a lower-case number with this decimal mark, and maybe thousands, a currency or a %."""
    space = f"[{_SPACES}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_thousands_mark(decimal)}{_SPACES}]\d{{3}})+)"
    digits = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?"
    before = f"(({_SYMBOL}){space}*|({_CODE}){space}+)"  # without a space, cad123 is an id
    after = f"({space}?(%|{_SYMBOL})|{space}({_CODE}))"
    signed = f"[+−-]?(({before}-?)?{digits}{after}?|inf|infinity)"
    in_brackets = rf"{before}?\({before}?{digits}{after}?\){after}?"  # accounts write a negative amount so
    minus_last = rf"{before}?{whole}([{decimal}]\d+)?-{after}?"  # and SAP so
    return f"^({signed}|{in_brackets}|{minus_last})$"


_PATTERNS: dict[DecimalMark, str] = {".": _number_pattern("."), ",": _number_pattern(",")}
_COMPILED = {mark: re.compile(pattern, re.ASCII) for mark, pattern in _PATTERNS.items()}


def is_number(cell: str) -> bool:
    """Return whether one cell is a number with either decimal mark."""
    return bool(_possible_marks(cell))


def decimal_mark(cells: Iterable[str]) -> DecimalMark | None:
    """Return the mark that the cells prove: 0,5 proves a comma and 2.75 a point, but 1,250 proves neither."""
    proved: set[DecimalMark] = set()
    for cell in set(cells):
        marks = _possible_marks(cell)
        if len(marks) == 1:
            proved.update(marks)
    return proved.pop() if len(proved) == 1 else None


def _possible_marks(cell: str) -> list[DecimalMark]:
    return [mark for mark, pattern in _COMPILED.items() if pattern.match(cell.lower())]


def written_with(cells: pa.Array, mark: DecimalMark) -> BoolArray:
    """Return which of the lower-case cells are numbers with this decimal mark."""
    return matching(cells, _PATTERNS[mark])


def parse_numbers(cells: pa.Array, mark: DecimalMark) -> FloatArray:
    """Return the values of lower-case cells, each of which is null or `written_with` the mark."""
    if _are_plain(cells):
        return _parse_digits(cells, mark)
    is_negative = pc.match_substring_regex(cells, r"^[^\d.,]*[-−(]|\d-").fill_null(False)
    is_percentage = pc.match_substring(cells, "%").fill_null(False)
    digits = pc.extract_regex(cells, rf"(?P<digits>inf|[\d.,][\d.,{_SPACES}]*(?:e[+-]?\d+)?)").flatten()[0]
    values = _parse_digits(pc.replace_substring_regex(digits, f"[{_SPACES}]", ""), mark)
    values = np.where(is_percentage, values / 100, values)
    return np.where(is_negative, -values, values)


def _are_plain(cells: pa.Array) -> bool:
    """Return whether the numbers are only digits, marks and a leading minus. Most are, and take less work."""
    return pc.all(pc.match_substring_regex(cells, r"^-?[\d.,]+$"), min_count=0).as_py()


def _parse_digits(digits: pa.Array, mark: DecimalMark) -> FloatArray:
    digits = pc.replace_substring(digits, _thousands_mark(mark), "")
    return pc.replace_substring(digits, mark, ".").cast(pa.float64()).to_numpy(zero_copy_only=False)


def currencies(cells: pa.Array) -> list[str]:
    """Return the distinct currencies that the lower-case numbers name, in upper case."""
    amounts = cells.filter(pc.match_substring_regex(cells, _CURRENCY))
    named = pc.extract_regex(amounts, f"(?P<currency>{_CURRENCY})").flatten()[0]
    return sorted(currency.upper() for currency in named.unique().to_pylist())
