"""Each table's times, the spans, and that a later row never changes how an earlier one is read."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from nodecwr import Graph, InputError
from nodecwr.data.schema import RULES_OF_NEW_FITS

DAY = 86_400
CASES = pd.DataFrame({"id": ["a", "b"], "when": ["1970-01-02", "1970-01-03"], "size": ["1", "2"], "label": ["x", "y"]})
IN_STEPS = CASES.assign(when=[1, 2])
EDGES = pd.DataFrame(
    {"source": ["a", "a", "b"], "target": ["a", "b", "a"], "When": pd.to_datetime([1, 4, 5], unit="D")}
)


def test_time_applies_to_every_table_that_has_the_column():
    links = pd.DataFrame({"id": ["a", "b"], "when": ["1970-01-07", "1970-01-08"], "device": [None, "d"]})
    tables = {
        "races": pd.DataFrame({"when": ["1970-01-09"], "race": [1]}).set_index("race"),
        "teams": pd.DataFrame({"team": [1], "size": [5]}),
    }
    graph = Graph.from_pandas(CASES.assign(race=[1, 2], team=1), EDGES, link_table=links, tables=tables, time="when")
    times = {name: table.time for name, table in graph.tables.items() if table.time is not None}
    assert {name: (time / DAY).tolist() for name, time in times.items()} == {
        "the cases": [1, 2],
        "edges": [4, 5],
        "device (links)": [7],
        "races": [8, np.inf],
    }
    assert graph.latest_time == 8 * DAY and not graph.edge_tables["edges"].columns


@pytest.mark.parametrize(
    ("cases", "span", "expected"),
    [
        (CASES, "90s", 90),
        (CASES, "1.5h", 5_400),
        (CASES, "14d", 14 * DAY),
        (CASES, 0, 0),
        (CASES, "1h 30min", 5_400),
        (CASES, str(timedelta(days=2)), 2 * DAY),
        (CASES, timedelta(hours=8), 8 * 3_600),
        (CASES, pd.Timedelta(days=2), 2 * DAY),
        (IN_STEPS, "2000", 2_000),
        (IN_STEPS, 0.5, 0.5),
    ],
)
def test_a_span_is_read_in_the_unit_of_the_times_and_remembered(cases, span, expected):
    graph = Graph.from_pandas(cases, time="when", wait=span, label_delay=span)
    later = Graph.from_pandas(cases, expected=graph.schema)
    assert graph.wait == graph.label_delay == later.wait == later.label_delay == expected
    assert (later.decision_time == graph.time + expected).all() and (later.label_time > later.decision_time).all()


@pytest.mark.parametrize(
    ("cases", "options", "kind"),
    [
        (CASES, {"wait": 14}, "span_unit"),
        (IN_STEPS, {"label_delay": "14d"}, "span_unit"),
        *[(CASES, {"wait": span}, "bad_span") for span in ("-1d", "3M", "1y", "soon", "", np.nan, np.inf)],
        (CASES, {"wait": "1d", "time": None}, "span_without_time"),
        (CASES.assign(when=["1970-01-02", None], label=["x", None]), {}, "blank_time"),
        (CASES, {"edges": EDGES.assign(When=pd.NaT)}, "blank_time"),
        (IN_STEPS, {"edges": EDGES}, "other_time_unit"),
    ],
)
def test_bad_times_and_spans_are_refused(cases, options, kind):
    with pytest.raises(InputError) as raised:
        Graph.from_pandas(cases, **({"time": "when"} | options))
    assert raised.value.kind == kind


@pytest.mark.parametrize("arguments", [{"time": [1, np.nan]}, {"time": [1, 2], "wait": "1d"}, {"label_delay": 1}])
def test_arrays_need_their_times_too(arguments):
    with pytest.raises(InputError, match="time"):
        Graph(y=[0, 1], **arguments)


def test_a_new_model_needs_every_time_and_a_stored_one_reads_none():
    schema = Graph.from_pandas(CASES, EDGES, time="when").schema
    untimed_cases = CASES.drop(columns="when")
    untimed_edges = EDGES.drop(columns="When")
    for cases, edges in (untimed_cases, EDGES), (CASES, untimed_edges):
        with pytest.raises(InputError, match="every row needs its time"):
            Graph.from_pandas(cases, edges, expected=schema)
    with pytest.raises(InputError, match="not that of the fit"):
        Graph.from_pandas(CASES, EDGES, wait="1d", expected=schema)
    assert len(Graph.from_pandas(CASES, untimed_edges[:0], expected=schema).edge_tables["edges"].time) == 0
    stored_schema = replace(schema, rules=RULES_OF_NEW_FITS)
    assert Graph.from_pandas(untimed_cases, untimed_edges, expected=stored_schema).time is None


def test_times_keep_their_fractions_of_a_second_in_any_format():
    text = ["2024-03-05 10:11:12.001", "2024-03-05 10:11:12.90"]
    typed = pd.to_datetime(text)
    for column in text, typed, typed.as_unit("ns"), typed.as_unit("ms").tz_localize("UTC"):
        assert Graph.from_pandas(CASES.assign(when=column), time="when").time.tolist() == [1709633472.001, 1709633472.9]


def test_a_later_row_changes_no_earlier_one():
    schema = Graph.from_pandas(CASES, time="when").schema

    def sizes(cells, **changed):
        return Graph.from_pandas(CASES[: len(cells)].assign(size=cells, **changed), expected=schema).columns["size"]

    assert float(sizes(["0.1"])[0]) == float(sizes(["0.1", "1e9"])[0])
    assert sizes(["1.250"])[0] == 1.25
    with pytest.raises(InputError, match="decimal mark"):  # not 1250, for the sake of the second row
        sizes(["1.250", "0,5"])
    with pytest.raises(InputError):  # not a warning, and no label at all
        sizes(["1", "2"], label=["x", "1.2E+17"])
