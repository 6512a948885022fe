"""Dates, durations, amounts and vectors are read as their writers print them, and one odd cell changes no type."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from email.utils import format_datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nodecwr import Graph, InputError

QUICK = settings(max_examples=15, derandomize=True, deadline=None, database=None)
DATES = [f"2024-03-{day:02}" for day in range(1, 12)]


def graph_of(cells, **options):
    return Graph.from_pandas(pd.DataFrame({"id": range(len(cells)), "v": cells}), **options)


def values_of(cells, **options):
    return graph_of(cells, **options).columns["v"].tolist()


def in_zone(moment, hours):
    return moment.astimezone(timezone(timedelta(hours=hours)))


DATE_PRINTERS = {
    "ISO": lambda moment: in_zone(moment, -3).isoformat(),
    "mail": lambda moment: format_datetime(in_zone(moment, 1)) + " (CET)",
    "HTTP": lambda moment: format_datetime(moment, usegmt=True),
    "ctime": lambda moment: moment.ctime(),
    "date command": lambda moment: in_zone(moment, -8).strftime("%a %b %d %H:%M:%S PST %Y"),
    "Twitter": lambda moment: moment.strftime("%a %b %d %H:%M:%S +0000 %Y"),
    "JavaScript": lambda moment: in_zone(moment, 2).strftime("%a %b %d %Y %H:%M:%S GMT+0200 (Eastern European Time)"),
    "Java": lambda moment: in_zone(moment, 1).isoformat() + "[Europe/Berlin]",
    "PostgreSQL": lambda moment: in_zone(moment, 2).strftime("%Y-%m-%d %H:%M:%S CEST"),
    "Oracle": lambda moment: moment.strftime("%d-%b-%y %I.%M.%S.000000 %p").upper(),
    "SQL Server": lambda moment: moment.strftime("%Y-%m-%d %H:%M:%S.0000000"),
    "SAS": lambda moment: moment.strftime("%d%b%Y:%H:%M:%S").upper(),
    "web server": lambda moment: in_zone(moment, -7).strftime("%d/%b/%Y:%H:%M:%S %z"),
    "long": lambda moment: moment.strftime("%A, %B %d, %Y %I:%M:%S %p"),
    "compact": lambda moment: moment.strftime("%Y%m%dT%H%M%SZ"),
    "day first": lambda moment: moment.strftime("%d.%m.%y %H:%M:%S"),
    "month first": lambda moment: moment.strftime("%m/%d/%Y %I:%M:%S %p"),
}


@pytest.mark.parametrize("writer", DATE_PRINTERS)
@QUICK
@given(st.lists(st.integers(946_684_800, 1_900_000_000), max_size=4))
def test_dates_as_programs_print_them(writer, seconds):
    seconds = [1_711_000_000, *seconds]  # the 21st, which shows whether the day comes first
    assert values_of([DATE_PRINTERS[writer](datetime.fromtimestamp(second, UTC)) for second in seconds]) == seconds


@pytest.mark.parametrize("placeholder", ["9999-12-31", "9999-12-31 00:00:00.0000001", "1899-12-30", "0001-01-01"])
def test_a_far_date_is_a_date(placeholder):
    seconds = (date.fromisoformat(placeholder[:10]) - date(1970, 1, 1)).total_seconds()
    assert values_of([*DATES, placeholder])[-1] == seconds
    assert values_of([DATES[0], placeholder], expected=graph_of(DATES).schema) == [1709251200, seconds]


def test_many_far_dates_are_pointed_out():
    [note] = graph_of([*DATES, *["9999-12-31"] * 20]).notes
    assert (note.kind, note.fields["problem"].fields["place"]) == ("far_dates", "position 11")
    assert not graph_of([*DATES * 9, "9999-12-31"]).notes


def test_the_zero_date_is_missing():
    assert np.isnan(values_of([*DATES, "0000-00-00"])).tolist() == [False] * len(DATES) + [True]


@pytest.mark.parametrize("cells", [DATES, [f"{hour}:30:00" for hour in range(11)], list(pd.to_datetime(DATES))])
@pytest.mark.parametrize("odd", ["pending", "12", "may"])
def test_an_odd_cell_is_named_and_the_advice_works(cells, odd):
    for expected in None, graph_of(cells).schema:
        with pytest.raises(InputError, match=f'position 11, column "v": "{odd}" is not a d'):
            graph_of([*cells, odd], expected=expected)
    assert odd in values_of([*cells, odd], categorical="v")


def test_an_odd_cell_in_an_edge_column_is_named(read):
    edges = "source,target,sent\n" + "".join(f"a,b,{cell}\n" for cell in [*DATES, "pending"])
    graph = read(edges=edges)
    assert not graph.edge_tables["edges"].columns
    assert 'line 13, column "sent": "pending" is not a date' in graph.notes[-1]


@pytest.mark.parametrize("zone", ["IST", "Asia/Kolkata"])
def test_a_zone_that_is_not_read_is_named_as_the_cause(zone):
    with pytest.raises(InputError, match=f"(?i)names the time zone {zone}"):
        graph_of([f"{day} 10:00:00 {zone}" for day in DATES])


def test_a_year_that_comes_first_keeps_its_order_among_days_that_come_first():
    assert values_of(["13/01/1970", "1970/01/02", "1970-01-03 1:00 AM"]) == [12 * 86400, 86400, 2 * 86400 + 3600]


@pytest.mark.parametrize(
    "write",
    [
        str,
        lambda span: str(pd.Timedelta(span)),
        lambda span: pd.Timedelta(span).isoformat(),
        lambda span: f"{span.days * 24 + span.seconds // 3600}h{span.seconds // 60 % 60}m{span.seconds % 60}s",
        lambda span: span,
    ],
)
@QUICK
@given(st.lists(st.integers(0, 10**7), min_size=1, max_size=4))
def test_durations_are_seconds(write, seconds):
    assert values_of([write(timedelta(seconds=second)) for second in seconds]) == seconds


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["9:30", "23:05:01", "12:00 AM", "1:15 pm", "10:00:00+02"], [34200, 83101, 0, 47700, 28800]),
        ([str(timedelta(hours=-1)), str(pd.Timedelta(hours=-2)), "-0:30:00"], [-3600, -7200, -1800]),
        (["3 days", "2 hrs 5 mins", "45s"], [259200, 7500, 45]),
        ([time(9, 30), time(0, 0, 1)], [34200, 1]),
    ],
)
def test_times_of_day_and_other_durations(cells, seconds):
    assert values_of(cells) == seconds


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_the_unit_that_a_file_stores_does_not_matter(unit):
    fit = graph_of(pd.to_timedelta([90, 7200], "s").as_unit("ns")).schema
    assert values_of(pd.to_timedelta([90, 7200], "s").as_unit(unit), expected=fit) == [90, 7200]
    with pytest.raises(InputError, match="held durations"):
        graph_of([90_000, 7_200_000], expected=fit)


def test_a_database_interval_is_a_duration():
    table = pa.table({"v": pa.array([pa.MonthDayNano([1, 2, 3 * 10**9]), None])})
    np.testing.assert_array_equal(Graph.from_pandas(table).columns["v"], [32 * 86400 + 3, np.nan])


@pytest.mark.parametrize(
    "cells",
    [
        ["(1,250.50)", "12.25"],
        ["($1,250.50)", "$ 12.25"],
        ["$ (1,250.50)", "$12.25"],
        ["-1,250.50 USD", "USD 12.25"],
        ["1.250,50- EUR", "12,25 EUR"],
        ["(1.250,50 €)", "12,25 €"],
        ["R$ -1.250,50", "R$ 12,25"],
        ["CHF -1'250.50", "CHF 12.25"],
    ],
)
def test_amounts_as_accounts_write_them(cells):
    graph = graph_of(cells)
    assert graph.columns["v"].tolist() == [-1250.5, 12.25] and not graph.notes


def test_a_minus_may_come_last():
    assert values_of(["1042-", "3.5-", "7"]) == [-1042, -3.5, 7]


def test_negative_amounts_with_thousands_are_no_pairs():
    assert values_of(["(1,250.50)", "(3,100.25)"]) == [-1250.5, -3100.25]


def test_several_currencies_are_pointed_out():
    assert [note.kind for note in graph_of(["1.50 USD", "200 JPY"]).notes] == ["mixed_currencies"]


@pytest.mark.parametrize(
    "cells",
    [["1.2.10", "1.2.11"], ["cad123", "cad124"], ["5m", "10m"], ["16:9", "4:3"], ["may", "june"], ["10:00-11:00"]],
)
def test_codes_that_resemble_quantities_stay_categories(cells):
    assert values_of(cells) == cells


@pytest.mark.parametrize(
    "write",
    [
        lambda vector: str(list(vector)),
        repr,
        lambda vector: repr(vector[None]),
        lambda vector: str(vector[None].tolist()),
        lambda vector: repr(torch.tensor(vector)),
        lambda vector: repr(torch.tensor(vector, requires_grad=True)[None] * 1),
    ],
)
def test_vectors_as_python_prints_them(write):
    vectors = np.random.default_rng(0).normal(size=(3, 20)).astype(np.float32)
    np.testing.assert_allclose(graph_of([write(vector) for vector in vectors]).vectors["v"], vectors, atol=1e-4)
