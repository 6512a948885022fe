"""With `time`, every table that has that column gives each row a time, and spans such as `wait` take its unit."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import FloatArray
from nodecwr.data.readers.context import ReadingContext
from nodecwr.data.readers.table import Table
from nodecwr.data.readers.times import parse_durations, typed_ticks
from nodecwr.data.schema import ColumnType
from nodecwr.errors import InputError
from nodecwr.findings import Option

_SECONDS_IN_UNIT = {
    "ms": 0.001,
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "H", "hour", "hours"), 3_600),
    **dict.fromkeys(("d", "D", "day", "days"), 86_400),
    **dict.fromkeys(("w", "W", "week", "weeks"), 604_800),
}
_SPAN = re.compile(r"(?P<amount>(\d+\.?\d*|\.\d+)(e[-+]?\d\d?)?) ?(?P<unit>[a-zA-Z]*)", re.ASCII)
_MICROSECONDS = 1e6  # in a second. A float64 of seconds since 1970 tells these apart, but not nanoseconds


def read_times(
    table: Table, column: int, cells: pa.ChunkedArray, wanted: ColumnType | None, context: ReadingContext
) -> tuple[FloatArray, ColumnType]:
    """Return each row's time and how it was written, or raise if a row has none. Dates become seconds since 1970."""
    times, time_type = context.read_column(table, column, cells, wanted)
    if not isinstance(times, np.ndarray):
        template = '{table}: {option} takes dates or numbers, but "{column}" holds text.'
        raise InputError.of("bad_time", template, table=table.name, option=Option("time"), column=table.title(column))
    is_blank = np.isnan(times)
    if is_blank.any():
        template = "the time is blank ({count:,} in all). Every row needs its time: fill it in, or remove the row."
        raise table.cell_error(is_blank.argmax(), column, "blank_time", template, count=int(is_blank.sum()))
    if time_type.is_date:
        times = _with_fractions(times, cells)
    return times, time_type


def _with_fractions(whole_seconds: FloatArray, cells: pa.ChunkedArray) -> FloatArray:
    """A date that is a feature is cut to the second. A time is not, or a row would see the rest of its second."""
    if pa.types.is_timestamp(cells.type):
        return typed_ticks(cells.cast(pa.timestamp("us"), safe=False)) / _MICROSECONDS
    if pa.types.is_date(cells.type):
        return whole_seconds
    matches = pc.extract_regex(cells.cast(pa.string()), r"\d[:.]\d\d[:.]\d\d[.,](?P<digits>\d{1,6})")
    digits = pc.struct_field(matches, "digits").fill_null("0")
    microseconds = pc.utf8_rpad(digits, 6, "0").cast(pa.float64()).to_numpy()
    return (whole_seconds * _MICROSECONDS + microseconds) / _MICROSECONDS


class TimeReader:
    """This reads the other tables' times, and the spans, in the unit of the node table's column of times.

    Args:
        name: The column's name.
        time_type: How the node table writes it.
        context: The options, and any model's schema.
    """

    def __init__(self, name: str, time_type: ColumnType, context: ReadingContext) -> None:
        self.name = name
        self.time_type = time_type
        self._context = context
        self.wait = self._span("wait") or 0.0
        self.label_delay = self._span("label_delay")

    def column_in(self, table: Table) -> int | None:
        """Return the position of the times in another table, if it has them."""
        return table.position(self.name) if table.has_header else None

    def read(
        self, table: Table, cells: list[pa.ChunkedArray], fitted_type: ColumnType | None
    ) -> tuple[FloatArray | None, ColumnType | None]:
        """Return the times of another table's rows and their type, or two Nones if its rows always existed.

        For a model, `fitted_type` is the type that the table's times had in the fit, if it had any.
        """
        column = self.column_in(table)
        has_times = fitted_type is not None if self._context.fitted else column is not None
        if not has_times:
            return None, None
        if len(cells[0]) == 0:
            return np.empty(0), fitted_type or self.time_type
        if column is None:
            raise missing_times(table, self.name)
        times, time_type = read_times(table, column, cells[column], fitted_type, self._context)
        if _unit(time_type) != _unit(self.time_type):
            raise InputError.of(
                "other_time_unit",
                '{table}: "{column}" holds {theirs}, but that of the cases holds {ours}. Write them alike.',
                table=table.name,
                column=table.title(column),
                theirs=_unit(time_type),
                ours=_unit(self.time_type),
            )
        return times, time_type

    def _span(self, option: str) -> float | None:
        text = getattr(self._context.options, option)
        span = None if text is None else self._parse_span(option, text)
        fitted = self._context.fitted
        if not fitted:
            return span
        if span is not None and span != getattr(fitted, option):
            template = "{option} is not that of the fit, which the model remembers. Leave it out, or fit again."
            raise InputError.of("other_span", template, option=Option(option, text))
        return getattr(fitted, option)

    def _parse_span(self, option: str, text: str) -> float:
        amount, has_unit = _amount_of(text.strip())
        if not amount >= 0:
            template = "{option} is no span. Write one such as 90s, 8h or 14d, or a number from 0 for times in numbers."
            raise InputError.of("bad_span", template, option=Option(option, text))
        needs_unit = _unit(self.time_type) != "numbers"
        if amount == 0 or has_unit == needs_unit:
            return amount
        if needs_unit:
            template = '{option} needs a unit, as in 90s, 8h or 14d, since "{column}" holds {held}.'
        else:
            template = '{option} has a unit, but "{column}" holds {held}. Give a bare number in their unit.'
        fields = {"option": Option(option, text), "column": self.name, "held": _unit(self.time_type)}
        raise InputError.of("span_unit", template, **fields)


def _amount_of(span: str) -> tuple[float, bool]:
    """Return a span's amount, or NaN if it is none, and whether it has a unit, in which case that is seconds."""
    match = _SPAN.fullmatch(span)
    if match is None:  # 1h 30min, or a timedelta as Python prints it
        return float(parse_durations(pa.array([span.lower()]))[0]), True
    if not match["unit"]:
        return float(match["amount"]), False
    return float(match["amount"]) * _SECONDS_IN_UNIT.get(match["unit"], np.nan), True


def missing_times(table: Table, column: str) -> InputError:
    """Return the error for a table that had times in a model's fit, and has none now."""
    template = '{table} has no column "{column}". The model was fitted with {option}, so every row needs its time.'
    return InputError.of("missing_time", template, table=table.name, column=column, option=Option("time"))


def refuse_spans_without_time(context: ReadingContext) -> None:
    """Raise if `wait` or `label_delay` is given for rows that have no times."""
    for option in "wait", "label_delay":
        if getattr(context.options, option) is not None and not context.rules.is_causal:
            template = "{option} counts from each case's time, so it needs a fit with {time}."
            raise InputError.of("span_without_time", template, option=Option(option), time=Option("time"))


def _unit(time_type: ColumnType) -> str:
    if time_type.is_date:
        return "dates"
    return "durations" if time_type.is_duration else "numbers"
