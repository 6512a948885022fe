"""Dates, times of day and durations all become seconds. A pattern says which text is one, and pandas reads it."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import FloatArray

MISSING_DATES = ("0000-00-00", "0000-00-00 00:00:00")  # as MySQL writes them

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* +"
_DAY = r"\d\d?(st|nd|rd|th)?"
_DATE_FORMS = (
    r"\d{4}[-/.][01]?\d[-/.][0-3]?\d",  # 2024-03-05
    r"[0-3]?\d[-/.][0-3]?\d[-/.](1[6-9]|[29]\d|00)\d\d",  # 5/3/2024
    r"[0-3]?\d/[0-3]?\d/\d\d|[0-3]\d\.[01]\d\.\d\d",  # 5/3/24 and 05.03.24, but no version such as 1.2.10
    rf"{_DAY}[ ./-]*{_MONTH}[ ,/-]*\d\d(\d\d)?",  # 5 March 2024, Oracle's 05-Mar-24 and SAS's 05MAR2024
    rf"{_MONTH}[ -]+{_DAY}[ ,-]+\d{{4}}",  # March 5th, 2024
    rf"{_MONTH} +\d\d? \d\d:\d\d:\d\d( \S+)? \d{{4}}",  # Mar  5 10:00:00 2024, as C's ctime has it
    rf"\d{{4}}[ /-]{_MONTH}[ /-]\d\d?",  # 2024-Mar-05
    r"\d{8}t\d{4}\S*",  # 20240305T101112Z
)
# All patterns are for lower-case text. pandas would read much more as a date, such as "may" or "12".
DATE = rf"^({_WEEKDAY})?({'|'.join(_DATE_FORMS)})($|([ t:,]+| at )\d)"

_CLOCK = r"\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?"
_AMOUNT = r"\d+(\.\d+)? ?"
_UNIT_WORD = r"(days?|hours?|hrs?|minutes?|mins?|seconds?|secs?)"
_AMOUNT_WITH_UNIT = rf"{_AMOUNT}({_UNIT_WORD}|ms|[dhms])"
# An offset from UTC counts only after seconds, since 10:00-11:00 is a span.
_TIME_OF_DAY = rf"^({_CLOCK} ?[ap]m|\d\d:\d\d:[\d.]+ ?(z|[+-]\d\d(:?\d\d)?))$"
_DURATION_FORMS = (
    rf"(\d+ days?,? \+?)?{_CLOCK}",  # 10:41, 36:10:00, and 1 days 10:41:33 as pandas and Python print it
    r"p(\d+d)?t([\d.]+[hms])+|p\d+d",  # ISO 8601, without months or years, whose length is not fixed
    rf"{_AMOUNT}{_UNIT_WORD}",  # 3 days
    rf"{_AMOUNT_WITH_UNIT}(,? ?{_AMOUNT_WITH_UNIT})+",  # 1h 30min
)
DURATION = rf"^-?({'|'.join(_DURATION_FORMS)})$|{_TIME_OF_DAY}"
# By itself 5m may be metres, but among durations it is one.
_READABLE_DURATION = rf"{DURATION}|^-?{_AMOUNT_WITH_UNIT}$"

# pandas reads no zone by its abbreviation. These are the common ones, with the North American ones of RFC 2822.
_HOURS_FROM_UTC = {
    **{"utc": 0, "gmt": 0, "ut": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3},
    **{"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
    **{"msk": 3, "hkt": 8, "jst": 9, "kst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
}
_ZONE_NAME = r"(?P<time>:\d\d(?: ?[ap]m)?) (?P<zone>[a-z][a-z_/]{2,}|ut)\b"
_REWRITES_FOR_PANDAS = {
    r"([+-]\d\d:?\d\d|z) ?[\[(].*$": r"\1",  # a zone's name after its offset, as in Java, JavaScript and mail
    r"(gmt|utc)([+-])": r"\2",  # pandas would reverse the sign of GMT+1
    r" (\d\d)\.(\d\d)\.(\d\d)": r" \1:\2:\3",  # Oracle's 10.11.12
    r"([a-z]{3}\W?\d{2,4}):(\d\d:\d\d:)": r"\1 \2",  # a colon before the time, in SAS and in web servers' logs
    r"(:\d\d:\d\d)[.,]\d+": r"\1",  # nanoseconds would put the year 9999 out of range
}


def typed_seconds(cells: pa.ChunkedArray) -> FloatArray:
    """Return Arrow's dates as whole seconds since 1970, and its durations and times of day as seconds."""
    if is_date_type(cells.type):
        return typed_ticks(cells.cast(pa.timestamp("s"), safe=False))
    if pa.types.is_interval(cells.type):
        return np.array([_interval_seconds(interval) for interval in cells.to_pylist()])
    return typed_ticks(cells) / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[cells.type.unit]


def typed_ticks(cells: pa.ChunkedArray) -> FloatArray:
    """Return Arrow's times as they are stored, in the unit of their type."""
    integers = cells.cast(pa.int64() if cells.type.bit_width == 64 else pa.int32())
    return integers.cast(pa.float64(), safe=False).to_numpy()


def is_date_type(cell_type: pa.DataType) -> bool:
    """Return whether Arrow's type holds dates, with or without a time."""
    return pa.types.is_date(cell_type) or pa.types.is_timestamp(cell_type)


def _interval_seconds(interval: pa.MonthDayNano | None) -> float:
    if interval is None:
        return np.nan
    days = 30 * interval.months + interval.days  # as PostgreSQL and DuckDB count a month
    return 86_400 * days + interval.nanoseconds / 1e9


def leading_pairs(dates: pa.Array) -> FloatArray:
    """Return the first two numbers, in the shape (2, dates), of those dates that start with a day and a month."""
    pairs = pc.extract_regex(dates, r"^(?:[a-z]+[.,]* +)?(?P<first>\d\d?)\D(?P<second>\d\d?)\D").drop_null()
    return np.stack([numbers.cast(pa.float64()).to_numpy() for numbers in pairs.flatten()])


def parse_dates(dates: pa.Array, day_first: bool) -> FloatArray:
    """Return lower-case `DATE`s as seconds since 1970, or NaN where one is not valid. Without a zone, it is UTC."""
    seconds = _parsed_by_pandas(dates, "ISO8601", day_first=False)  # pandas' quick parser, which reads most tables
    unread = np.isnan(seconds)
    if unread.any():
        others = _in_forms_that_pandas_reads(dates.filter(unread))
        other_seconds = _parsed_by_pandas(others, "ISO8601", day_first=False)
        year_is_first = pc.match_substring_regex(others, r"^\d{4}").to_numpy(zero_copy_only=False)
        # With `dayfirst`, pandas would swap the month and day of 2024/03/05 too.
        for rows, swaps in (year_is_first, False), (~year_is_first, day_first):
            rows = rows & np.isnan(other_seconds)
            other_seconds[rows] = _parsed_by_pandas(others.filter(rows), "mixed", day_first=swaps)
        seconds[unread] = other_seconds
    return seconds


def unknown_zone(date: str) -> str | None:
    """Return the name of a lower-case date's time zone, if it has one that cannot be read."""
    match = pc.extract_regex(pa.scalar(date), _ZONE_NAME).as_py()
    return match["zone"] if match and match["zone"] not in _HOURS_FROM_UTC else None


def _in_forms_that_pandas_reads(dates: pa.Array) -> pa.Array:
    for pattern, replacement in _REWRITES_FOR_PANDAS.items():
        dates = pc.replace_substring_regex(dates, pattern, replacement)
    zones = pc.extract_regex(dates, _ZONE_NAME).drop_null().field("zone").unique().to_pylist()
    for zone in set(zones) & _HOURS_FROM_UTC.keys():
        dates = pc.replace_substring_regex(dates, rf" {zone}\b", f" {_HOURS_FROM_UTC[zone]:+03}00")
    return dates


def _parsed_by_pandas(dates: pa.Array, date_format: str, day_first: bool) -> FloatArray:
    text = pc.utf8_upper(dates).to_pandas()
    times = pd.to_datetime(text, errors="coerce", dayfirst=day_first, utc=True, format=date_format, cache=False)
    return typed_seconds(pa.chunked_array([pa.array(times)])).copy()


def parse_durations(cells: pa.Array) -> FloatArray:
    """Return lower-case durations as seconds, and times of day as seconds since midnight. Other text is NaN."""
    is_readable = pc.match_substring_regex(cells, _READABLE_DURATION)
    is_time_of_day = pc.match_substring_regex(cells, _TIME_OF_DAY)
    durations = pc.if_else(pc.and_not(is_readable, is_time_of_day), cells, None)
    durations = pc.replace_substring_regex(durations, r"^([^:]*:\d\d)$", r"\1:00")  # pandas wants the seconds
    durations = pc.replace_substring_regex(durations, r"(hr|min|sec)s", r"\1")
    durations = pc.if_else(pc.match_substring(durations, "p"), pc.utf8_upper(durations), durations)
    with warnings.catch_warnings(action="ignore"):  # pandas prefers 3D to 3d
        seconds = pd.to_timedelta(durations.to_pandas(), errors="coerce").dt.total_seconds().to_numpy(copy=True)
    on_first_day = pc.binary_join_element_wise("1970-01-01", cells.filter(is_time_of_day), " ")
    seconds[is_time_of_day.to_numpy(zero_copy_only=False)] = parse_dates(on_first_day, day_first=False) % 86_400
    return seconds
