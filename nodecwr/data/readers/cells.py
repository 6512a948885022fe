"""Deciding whether a column's cells are numbers, dates or categories, and how they are written."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import BoolArray, FloatArray
from nodecwr.data.columns import TRUTHS, Column, categorical, respelled
from nodecwr.data.readers.numbers import MISSING, parse, written_with
from nodecwr.data.readers.table import Table, matching, quoted
from nodecwr.data.schema import ColumnType, DecimalMark, Notation
from nodecwr.errors import InputError

_EXACT_IN_FLOAT32 = 2**24
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"^((19|20)\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[ -]{_MONTH}[ -]\d{{4}}|{_MONTH} \d\d?,? \d{{4}})($|[ t]\d)"
)


class _Numbers(NamedTuple):
    values: FloatArray
    notation: Notation | None = None
    assumed: bool = False


def read_column(
    table: Table, at: int, cells: pa.ChunkedArray, wanted: ColumnType | None, decimal: DecimalMark | None
) -> tuple[Column, ColumnType]:
    """The column as `wanted`, or else as its cells suggest. `decimal` is the mark that the user named."""
    as_category = wanted.kind != "number" if wanted else pa.types.is_dictionary(cells.type)
    if pa.types.is_primitive(cells.type) and not as_category:
        values, shown, assumed = _Numbers(_as_floats(cells), "date" if _is_date(cells) else None)
    else:
        text = _Text(table, at, cells, wanted)
        if as_category or not (numbers := text.numbers(decimal)):
            return categorical(respelled(text.words), text.codes), wanted or ColumnType("category")
        values, shown, assumed = numbers._replace(values=numbers.values[text.codes])
    found = ColumnType("number", shown or decimal or table.decimal or "plain", assumed, table.decimal)
    if wanted and wanted.notation and wanted.is_date != found.is_date and not np.isnan(values).all():
        held = "dates, such as 2024-01-31" if wanted.is_date else "numbers"  # a spreadsheet's serial days, say
        raise table.error(np.isnan(values).argmin(), at, f"in the fit, this column held {held}.")
    largest = np.fmax.reduce(np.abs(values), initial=0)
    if largest == np.inf:
        raise table.error(
            np.isinf(values).argmax(), at, "the value is infinite. Leave the cell blank if it is not known."
        )
    return values.astype(np.float32 if largest < _EXACT_IN_FLOAT32 else np.float64), found


class _Text:
    """A column's distinct `words`, each of which is read once, and for each row the `codes` of its word."""

    def __init__(self, table: Table, at: int, cells: pa.ChunkedArray, wanted: ColumnType | None) -> None:
        self._table, self._at, self._wanted = table, at, wanted
        encoded = table.text(cells, at).fill_null("").dictionary_encode().combine_chunks()
        self.codes, self.words = encoded.indices.to_numpy(), pc.utf8_trim_whitespace(encoded.dictionary)

    def numbers(self, decimal: DecimalMark | None) -> _Numbers | None:
        """The value of each word, or None if they are categories. Text among mostly numbers is an error."""
        if matching(self.words, r"^-?(0|[1-9]\d*)$").all():
            return _Numbers(self.words.cast(pa.float64()).to_numpy())
        lower = pc.utf8_lower(self.words)
        known = ~pc.is_in(lower, pa.array(MISSING)).to_numpy(zero_copy_only=False)
        filled = lower.filter(known)
        if pc.all(pc.is_in(filled, pa.array(TRUTHS)), min_count=0).as_py():
            return _Numbers(np.array([TRUTHS.get(word, np.nan) for word in lower.to_pylist()]))
        if matching(filled, _DATE).all():
            return self._dates(known)
        padded = filled.filter(matching(filled, r"^0\d"))
        if padded and not self._wanted and pc.all(pc.utf8_is_digit(filled)).as_py():
            name = self._table.title(self._at)
            self._table.notes.append(f'Column "{name}" is read as categories, since {padded[0]} has a leading zero')
            return None
        return self._decimals(lower, known, decimal)

    def _decimals(self, lower: pa.Array, known: BoolArray, given: DecimalMark | None) -> _Numbers | None:
        point, comma = written_with(lower, "."), written_with(lower, ",")
        either_way, shows_point = point & comma & matching(lower, "[.,]"), (point & ~comma).any()
        decimal, fit = given or self._table.decimal, self._wanted
        if fit and fit.notation in (".", ",") and not given:
            if either_way.any() and decimal not in (None, fit.notation, fit.table_mark):
                problem = f'could have the decimal mark of the fit, "{fit.notation}", or that of other numbers here'
                raise self._error(either_way, f"{problem}. Pass --decimal , or --decimal .")
            if either_way.any() or ((comma if fit.notation == "," else point) == known).all():
                decimal = fit.notation
        if decimal is None and (comma | ~known).all() and (comma & ~point).any():
            decimal = ","
        readable = comma if decimal == "," else point if decimal or shows_point else point & ~matching(lower, ",")
        if (readable == known).all():
            values = parse(pc.if_else(known, lower, None), decimal or ".")
            assumed = bool(either_way.any() and not (decimal or shows_point))
            return _Numbers(values, decimal or ("." if shows_point or assumed else None), assumed)

        numeric, unread = point | comma, known & ~readable
        mostly_numbers = numeric.sum() > known.sum() / 2 or numeric[self.codes].sum() >= 0.9 * known[self.codes].sum()
        if not (fit or mostly_numbers):
            return None
        if not numeric[unread.argmax()]:
            raise self._error(unread, f"is not a number. {self._remedies()}")
        problem = "does not settle the decimal mark" if decimal is None else f'has no "{decimal}" as decimal mark'
        raise self._error(unread, f"{problem}. Pass --decimal , or --decimal . and use that mark throughout the table.")

    def _dates(self, known: BoolArray) -> _Numbers:
        """Seconds since 1970. Whether the day or the month comes first must show in the column, or in the fit."""
        words = self.words.filter(known).to_pandas().str.replace(r"(?i) (utc|gmt)$", "Z", regex=True)
        leading = words.str.extract(r"^(\d\d?)\D(\d\d?)\D").astype(float)
        day_first, month_first = (leading > 12).any()
        if (fit := self._wanted) and ((leading <= 12).all(axis=1) & (leading[0] != leading[1])).any():
            day_first |= fit.notation == "day first"
            month_first |= fit.notation == "month first"
        if day_first == month_first and (leading[0] - leading[1]).abs().max() > 0:
            raise InputError(
                f'{self._table.name}, column "{self._table.names[self._at]}": dates such as {words[0]} could start '
                "with the day or the month. Write them as 2024-01-31, or pass --categorical or --drop for this column."
            )
        form = "ISO8601" if words.str.match(r"\d{4}-").all() else "mixed"
        times = pd.to_datetime(words, errors="coerce", dayfirst=day_first, utc=True, format=form)
        values = np.full(len(known), np.nan)
        values[known] = _as_floats(pa.array(times))
        if (unread := known & np.isnan(values)).any():
            raise self._error(unread, f"is not a date. {self._remedies()}")
        return _Numbers(values, "date" if day_first == month_first else "day first" if day_first else "month first")

    def _error(self, flags: BoolArray, problem: str) -> InputError:
        """At the first row whose word is flagged."""
        row = flags[self.codes].argmax()
        return self._table.error(row, self._at, f"{quoted(self.words[self.codes[row]])} {problem}")

    def _remedies(self) -> str:
        name = self._table.title(self._at)
        way_out = "leave it blank" if self._wanted else f'pass --categorical "{name}" or --drop "{name}"'
        return f"Correct it, or {way_out}."


def _is_date(cells: pa.ChunkedArray | pa.Array) -> bool:
    return pa.types.is_date(cells.type) or pa.types.is_timestamp(cells.type)


def _as_floats(cells: pa.ChunkedArray | pa.Array) -> FloatArray:
    if _is_date(cells):
        cells = cells.cast(pa.timestamp("s"), safe=False)
    if pa.types.is_temporal(cells.type):
        cells = cells.cast(pa.int64() if cells.type.bit_width == 64 else pa.int32())
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
