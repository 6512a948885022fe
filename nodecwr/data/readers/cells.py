"""This module decides whether a column's cells are numbers, dates, durations or categories, and reads them.

Numbers, dates and durations follow one rule. If most of a column is one of them, then all of it must be, but for
missing values: an odd cell is an error that names its place, and never changes the column's type.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import BoolArray, FloatArray
from nodecwr.data.columns import TRUTHS, Column, categorical, respelled
from nodecwr.data.readers import times
from nodecwr.data.readers.numbers import MISSING, currencies, parse_numbers, written_with
from nodecwr.data.readers.table import Table, is_among, matching
from nodecwr.data.schema import ColumnType, DecimalMark, Notation, ReadingRules
from nodecwr.errors import InputError
from nodecwr.findings import Finding, Option
from nodecwr.phrases import quoted

_EXACT_IN_FLOAT32 = 2**24  # larger values, such as dates, need float64
# A column is mostly of one kind if over half of its distinct cells are, or this share of its rows. The second catches
# 0, 1 and a few remarks. It was set by judgement: a lower share would refuse real categories such as 1, 2 and "many".
_MOST_ROWS = 0.9
_FAR_SECONDS = 1_100 * 365 * 86_400  # from 1970. Databases write 9999-12-31 or 0001-01-01 for no date
_MANY_FAR_DATES = 0.05  # as a share of the rows, set by judgement. The encoder maps a few to quantiles, as any outlier
_NAME_THE_MARK = Finding(
    "decimal_mark", "Pass {comma} or {point}", comma=Option("decimal", ","), point=Option("decimal", ".")
)


class _Numbers(NamedTuple):
    values: FloatArray
    notation: Notation | None = None
    """How they were written, if the cells show it."""
    assumed: bool = False
    """Whether a point was taken for the decimal mark, though nothing showed it."""


def read_column(
    table: Table,
    column: int,
    cells: pa.ChunkedArray,
    wanted: ColumnType | None,
    decimal: DecimalMark | None,
    rules: ReadingRules,
) -> tuple[Column, ColumnType]:
    """Return a column's values and their type.

    Args:
        table: The table, for its decimal mark, its notes and the places in errors.
        column: The column's position.
        cells: The column as the table read it.
        wanted: The type that an option or a model's fit gives it. If None, the cells decide.
        decimal: The decimal mark that the user named, if any.
        rules: The rules of the model, or those of a new fit.
    """
    wants_categories = wanted.kind != "number" if wanted else pa.types.is_dictionary(cells.type)
    if pa.types.is_primitive(cells.type) and not wants_categories:
        numbers = _typed_numbers(cells, rules)
    else:
        text = _TextColumn(table, column, cells, wanted, rules)
        distinct_numbers = None if wants_categories else text.numbers(decimal)
        if distinct_numbers is None:
            return categorical(respelled(text.words), text.codes), wanted or ColumnType("category")
        numbers = distinct_numbers._replace(values=distinct_numbers.values[text.codes])

    notation = numbers.notation or decimal or table.decimal or "plain"
    column_type = ColumnType("number", notation, numbers.assumed, table.decimal)
    values = numbers.values
    differs_from_fit = wanted and wanted.notation and _quantity(wanted) != _quantity(column_type)
    if wanted and differs_from_fit and not np.isnan(values).all():  # a spreadsheet's serial days for dates, say
        template = "in the fit, this column held {quantity}."
        raise table.cell_error(np.isnan(values).argmin(), column, "changed_type", template, quantity=_quantity(wanted))
    if column_type.is_date and wanted is None:
        _warn_of_many_far_dates(table, column, values)
    largest = np.fmax.reduce(np.abs(values), initial=0)
    if largest == np.inf:
        template = "the value is infinite. Leave the cell blank if it is not known."
        raise table.cell_error(np.isinf(values).argmax(), column, "not_finite", template)
    # In a causal reading, a large value in a later row may not change how the earlier ones are rounded.
    is_compact = largest < _EXACT_IN_FLOAT32 and not rules.is_causal
    return values.astype(np.float32 if is_compact else np.float64), column_type


def _warn_of_many_far_dates(table: Table, column: int, seconds: FloatArray) -> None:
    is_far = np.abs(seconds) > _FAR_SECONDS
    if is_far.any() and _MANY_FAR_DATES <= is_far.mean() < 1:
        template = (
            "{count:,} dates like this one are over a thousand years away, and the others look alike beside them. "
            "If they stand for no date, leave them blank"
        )
        problem = table.cell_finding(is_far.argmax(), column, "far_dates", template, count=int(is_far.sum()))
        table.note(problem.kind, "Warning: {problem}", problem=problem)


def _quantity(column_type: ColumnType) -> str:
    if column_type.is_date:
        return "dates, such as 2024-01-31"
    if column_type.is_duration:
        return "durations or times of day, such as 01:30:00"
    return "numbers"


def _typed_numbers(cells: pa.ChunkedArray, rules: ReadingRules) -> _Numbers:
    if times.is_date_type(cells.type):
        return _Numbers(times.typed_seconds(cells), "date")
    if not pa.types.is_temporal(cells.type):
        return _Numbers(cells.cast(pa.float64(), safe=False).to_numpy())
    if rules.converts_durations:
        return _Numbers(times.typed_seconds(cells), "duration")
    return _Numbers(times.typed_ticks(cells))


class _TextColumn:
    """A column of text, as its distinct `words` and the `codes` that give each row's word. Each word is read once."""

    def __init__(
        self, table: Table, column: int, cells: pa.ChunkedArray, wanted: ColumnType | None, rules: ReadingRules
    ) -> None:
        self._rules = rules
        self._table = table
        self._column = column
        self._wanted = wanted
        encoded = table.as_text(cells, column).fill_null("").dictionary_encode().combine_chunks()
        self.codes = encoded.indices.to_numpy()
        self.words = pc.utf8_trim_whitespace(encoded.dictionary)

    def numbers(self, decimal: DecimalMark | None) -> _Numbers | None:
        """Return the value of each word, or None if the words are categories."""
        if matching(self.words, r"^-?(0|[1-9]\d*)$").all():
            return _Numbers(self.words.cast(pa.float64()).to_numpy())
        lower = pc.utf8_lower(self.words)
        is_filled = ~is_among(lower, (*MISSING, *times.MISSING_DATES))
        filled = lower.filter(is_filled)
        if is_among(filled, list(TRUTHS)).all():
            return _Numbers(np.array([TRUTHS.get(word, np.nan) for word in lower.to_pylist()]))

        wanted = self._wanted or ColumnType("number")
        is_time = matching(lower, f"{times.DATE}|{times.DURATION}") & is_filled  # one pass, as most columns have none
        if is_time.any() or wanted.is_duration:
            is_date = matching(lower, times.DATE) & is_filled
            if self._is_mostly(is_date, is_filled) or (wanted.is_date and is_date.any()):
                return self._dates(lower, is_filled, is_date)
            if self._is_mostly(is_time & ~is_date, is_filled) or wanted.is_duration:
                return self._durations(lower, is_filled)
        if not self._wanted and pc.all(pc.utf8_is_digit(filled)).as_py() and self._notes_leading_zero(filled):
            return None
        return self._decimals(lower, is_filled, decimal)

    def _is_mostly(self, is_of_kind: BoolArray, is_filled: BoolArray) -> bool:
        if not is_of_kind.any():
            return False
        if is_of_kind.sum() > is_filled.sum() / 2:
            return True
        return bool(is_of_kind[self.codes].sum() >= _MOST_ROWS * is_filled[self.codes].sum())

    def _notes_leading_zero(self, digits: pa.Array) -> bool:
        """Return whether a leading zero shows the digits to be codes, and if so tell the user."""
        padded = digits.filter(matching(digits, r"^0\d"))
        if len(padded) == 0:
            return False
        template = 'Column "{column}" is read as categories, since {cell} has a leading zero'
        self._table.note("leading_zero", template, column=self._table.title(self._column), cell=str(padded[0]))
        return True

    def _decimals(self, lower: pa.Array, is_filled: BoolArray, given_mark: DecimalMark | None) -> _Numbers | None:
        suits_point = written_with(lower, ".")
        suits_comma = written_with(lower, ",")
        is_number = suits_point | suits_comma
        if not (self._wanted or self._is_mostly(is_number, is_filled)):
            return None
        is_ambiguous = suits_point & suits_comma & matching(lower, "[.,]")  # such as 1,250
        proves_point = bool((suits_point & ~suits_comma).any())
        mark = given_mark or self._decimal_mark(suits_point, suits_comma, is_ambiguous, is_filled)
        if mark == "," and given_mark is None:
            self._refuse_rereading_points(is_ambiguous & matching(lower, r"\."))

        if mark == ",":
            is_readable = suits_comma
        elif mark == "." or proves_point:
            is_readable = suits_point
        else:
            is_readable = suits_point & ~matching(lower, ",")  # 1.250 is taken for 1.25, but 1,250 is not guessed at
        is_unread = is_filled & ~is_readable
        if is_unread.any():
            raise self._unread_number(is_unread, is_number, mark)

        self._warn_of_mixed_currencies(lower.filter(is_filled))
        values = parse_numbers(pc.if_else(is_filled, lower, None), mark or ".")
        if mark is not None:
            return _Numbers(values, mark)
        if proves_point:
            return _Numbers(values, ".")
        return _Numbers(values, ".", assumed=True) if is_ambiguous.any() else _Numbers(values)

    def _refuse_rereading_points(self, has_ambiguous_point: BoolArray) -> None:
        """Alone, 1.250 is read as 1.25. If the fit settled no mark, a later row's comma may not make it 1250."""
        if self._rules.is_causal and self._wanted and self._wanted.notation != "," and has_ambiguous_point.any():
            template = "does not settle the decimal mark, and neither did the fit. {advice}"
            raise self._error(has_ambiguous_point, "decimal_mark", template, advice=_NAME_THE_MARK)

    def _decimal_mark(
        self, suits_point: BoolArray, suits_comma: BoolArray, is_ambiguous: BoolArray, is_filled: BoolArray
    ) -> DecimalMark | None:
        """Return the fit's mark if it suits the column, or else the table's, or a comma that the column proves."""
        table_mark = self._table.decimal
        fit = self._wanted
        if fit and fit.notation in (".", ","):
            fit_mark: DecimalMark = "," if fit.notation == "," else "."
            if is_ambiguous.any() and table_mark not in (None, fit_mark, fit.table_mark):
                template = 'could have the decimal mark of the fit, "{mark}", or that of other numbers here. {advice}'
                raise self._error(is_ambiguous, "decimal_mark", template, mark=fit_mark, advice=_NAME_THE_MARK)
            suits_fit = suits_comma if fit_mark == "," else suits_point
            if is_ambiguous.any() or suits_fit[is_filled].all():
                return fit_mark
        if table_mark is None and suits_comma[is_filled].all() and (suits_comma & ~suits_point).any():
            return ","
        return table_mark

    def _unread_number(self, is_unread: BoolArray, is_number: BoolArray, mark: DecimalMark | None) -> InputError:
        if (is_unread & ~is_number).any():
            return self._odd_cell(is_unread & ~is_number, "a date" if self._wants_dates else "a number")
        if mark is None:
            template = "does not settle the decimal mark. {advice} and use that mark throughout the table."
        else:
            template = 'has no "{mark}" as decimal mark. {advice} and use that mark throughout the table.'
        return self._error(is_unread, "decimal_mark", template, mark=mark, advice=_NAME_THE_MARK)

    def _warn_of_mixed_currencies(self, amounts: pa.Array) -> None:
        named = currencies(amounts)
        if len(named) > 1:
            template = 'Warning: column "{column}" has amounts in {named}. They are read as numbers, and not converted'
            self._table.note("mixed_currencies", template, column=self._title, named=", ".join(named))

    def _dates(self, lower: pa.Array, is_filled: BoolArray, is_date: BoolArray) -> _Numbers:
        if (is_filled & ~is_date).any():
            raise self._odd_cell(is_filled & ~is_date, "a date")
        dates = lower.filter(is_date)
        notation = self._date_notation(dates)
        values = np.full(len(lower), np.nan)
        values[is_date] = times.parse_dates(dates, day_first=notation == "day first")
        is_unread = is_date & np.isnan(values)
        if not is_unread.any():
            return _Numbers(values, notation)
        zone = times.unknown_zone(str(lower[self.codes[self._first_row(is_unread)]]))
        if zone is None:
            raise self._odd_cell(is_unread, "a date")
        template = "names the time zone {zone}, which is not read. Write its offset, such as +05:30, or leave it out."
        raise self._error(is_unread, "unknown_zone", template, zone=zone.upper())

    def _date_notation(self, dates: pa.Array) -> Notation:
        """Return whether the day or the month comes first. Where it matters, the column or the fit must show it."""
        first, second = times.leading_pairs(dates)
        day_first = bool((first > 12).any())
        month_first = bool((second > 12).any())
        order_matters = first != second
        if self._wanted and (order_matters & (first <= 12) & (second <= 12)).any():
            day_first |= self._wanted.notation == "day first"
            month_first |= self._wanted.notation == "month first"
        if day_first != month_first:
            return "day first" if day_first else "month first"
        if not order_matters.any():
            return "date"
        template = (
            '{table}, column "{column}": dates such as {date} could start with the day or the month. '
            "Write them as 2024-01-31, or {way_out}."
        )
        raise InputError.of(
            "day_or_month",
            template,
            table=self._table.name,
            column=self._title,
            date=str(dates[0]),
            way_out=self._way_out(),
        )

    def _durations(self, lower: pa.Array, is_filled: BoolArray) -> _Numbers:
        values = times.parse_durations(lower)
        is_unread = is_filled & np.isnan(values)
        if is_unread.any():
            raise self._odd_cell(is_unread, "a duration or a time of day, such as 01:30:00")
        return _Numbers(values, "duration")

    @property
    def _title(self) -> str:
        return self._table.title(self._column)

    @property
    def _wants_dates(self) -> bool:
        return self._wanted is not None and self._wanted.is_date

    def _first_row(self, word_flags: BoolArray) -> int:
        return int(word_flags[self.codes].argmax())

    def _error(self, word_flags: BoolArray, kind: str, predicate: str, /, **fields: Any) -> InputError:
        """Return an error at the first row whose word is flagged. The word is the subject of `predicate`."""
        row = self._first_row(word_flags)
        cell = quoted(self.words[self.codes[row]])
        return self._table.cell_error(row, self._column, kind, "{cell} " + predicate, cell=cell, **fields)

    def _odd_cell(self, word_flags: BoolArray, expected: str) -> InputError:
        template = "is not {expected}. Correct it, or {way_out}."
        return self._error(word_flags, "odd_cell", template, expected=expected, way_out=self._way_out())

    def _way_out(self) -> Finding:
        if self._wanted:  # a model's columns cannot be retyped
            return Finding("way_out", "leave it blank")
        options = {"categorical": Option("categorical", self._title), "drop": Option("drop", self._title)}
        return Finding("way_out", "pass {categorical} or {drop}", **options)
