"""What a request changes in a held graph is what encoding the grown graph gives."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies
from scipy.sparse import csr_array

from nodecwr import Graph
from nodecwr.data.encoders import dense
from nodecwr.data.encoding import Encoding
from nodecwr.data.held.graph import HeldGraph
from nodecwr.data.held.new_rows import read_new_rows
from nodecwr.data.held.storage import read_graph, write_graph
from nodecwr.data.timeline import ContinuedTimeline, RecordedTimeline, Timeline
from tests.growing import after, as_request, joined, timeless, without_cases
from tests.timed import database, graph_of


def growth_and_truth(held_tables, new, **options):
    graph = graph_of(held_tables, **options)
    encoding = Encoding.fit(graph)
    reads = encoding.reads(graph.schema)
    held = HeldGraph(graph, encoding)
    request = read_new_rows(held.index, reads, **as_request(new), features=None, link_table=None)
    return held, held.growth(request), encoding.apply(graph_of(joined(held_tables, new), expected=reads)), encoding


def differing_features(encoding, x, expected):
    differs = ~np.isclose(dense(x), dense(expected), atol=1e-5, rtol=0).all(axis=0)
    return np.array(encoding.feature_names)[differs].tolist()


@given(seed=strategies.integers(0, 9999), num_rows=strategies.integers(0, 40))
def test_a_continued_timeline_is_the_timeline_of_all_rows_in_any_order_of_arrival(seed, num_rows):
    rng = np.random.default_rng(seed)
    keys = rng.integers(3, size=num_rows)
    times = rng.choice([-np.inf, *range(8)], num_rows)
    values = np.where(rng.random(num_rows) < 0.2, np.nan, rng.normal(size=num_rows))
    is_new = rng.random(num_rows) < 0.4
    asked = rng.integers(-1, 4, size=12), rng.integers(-1, 9, size=12).astype(float)

    def statistics(timeline, values):
        moments = timeline.moments_at(*asked)
        means = [timeline.mean(values, moments, half_life) for half_life in (0, 2, np.inf)]
        times = [timeline.time_before(moments, steps) for steps in (0, 2)]
        return [
            *means,
            *times,
            timeline.count(moments),
            timeline.maximum(values, moments),
            timeline.first_time(moments),
        ]

    key_ids = np.array([70, -5, 12, 3])
    recorded = RecordedTimeline(2 - keys[~is_new], times[~is_new], key_ids[2::-1])
    statistics(recorded, values[~is_new])
    continued = ContinuedTimeline(recorded, keys, times, key_ids, is_new)
    np.testing.assert_allclose(statistics(continued, values), statistics(Timeline(keys, times), values), atol=1e-12)


@settings(max_examples=10)
@given(
    seed=strategies.integers(0, 99),
    now=strategies.integers(15, 50),
    days=strategies.sampled_from([2, 9]),
    wait=strategies.sampled_from([0, 4]),
    delay=strategies.sampled_from([None, 9]),
)
def test_later_rows_get_every_feature_and_edge_of_the_grown_graph(seed, now, days, wait, delay):
    held_tables, new = after(database(seed, num_cases=200), now, days)
    held, growth, truth, encoding = growth_and_truth(held_tables, new, wait=wait, label_delay=delay)
    assert differing_features(encoding, growth.x, truth.x[growth.rows]) == []
    assert {*map(tuple, truth.edge_index.T)} == {*map(tuple, np.hstack([held.arrays.edge_index, growth.edge_index]).T)}


@settings(max_examples=5)
@given(seed=strategies.integers(0, 99), count=strategies.integers(1, 4))
def test_without_times_new_cases_get_every_feature_and_their_neighbours_are_encoded_again(seed, count):
    tables = timeless(seed, num_cases=200)
    held_tables, new = without_cases(tables, tables["cases"].case_id.sample(count, random_state=seed), seed)
    held, growth, truth, encoding = growth_and_truth(held_tables, new, time=None)
    num_held = held.graph.num_nodes
    rows = growth.rows[: growth.num_cases]
    rows = np.where(rows < num_held, rows, rows - held.arrays.num_nodes + num_held)  # the truth has its hubs last
    assert differing_features(encoding, growth.x[: growth.num_cases], truth.x[rows]) == []
    neighbours = truth.neighbours[num_held : num_held + count].indices
    assert set(neighbours[neighbours < num_held]) <= set(rows)
    assert held.arrays.neighbours.nnz + growth.edge_index.shape[1] == truth.neighbours.nnz


def test_a_stored_graph_is_encoded_as_before_and_lacks_the_columns_that_are_not_used(tmp_path):
    tables = database(0, num_cases=100)
    tables["cases"] = tables["cases"].assign(
        email=[f"user{row}@example.org" for row in range(100)], vector=[[row, 1.5] for row in range(100)]
    )[:95]
    tables["edges"] = tables["edges"][
        tables["edges"].source.isin(tables["cases"].case_id) & tables["edges"].target.isin(tables["cases"].case_id)
    ]
    graph = graph_of(tables, wait=2)
    encoding = Encoding.fit(graph)
    write_graph(graph, encoding.reads(graph.schema), tmp_path / "graph")
    stored = read_graph(tmp_path / "graph")

    assert encoding.apply(stored).digest == encoding.apply(graph).digest
    assert stored.schema == graph.schema and list(stored.node_ids) == list(graph.node_ids)
    pd.testing.assert_series_equal(*(each.tables["visits"].keys["case_id"].awaited for each in (stored, graph)))
    assert "email" in graph.columns and b"example.org" not in (tmp_path / "graph").read_bytes()


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_a_graph_of_arrays_is_stored_too(tmp_path, form):
    rng = np.random.default_rng(0)
    edges = {"edge_index": rng.integers(30, size=(2, 60)), "edge_columns": {"weight": rng.normal(size=60)}}
    graph = Graph(x=form(rng.poisson(1, (30, 4))), y=rng.integers(-1, 2, size=30), **edges)
    encoding = Encoding.fit(graph)
    write_graph(graph, encoding.reads(None), tmp_path / "graph")
    stored = read_graph(tmp_path / "graph")
    assert encoding.apply(stored).digest == encoding.apply(graph).digest
    assert stored.ids_are_positions and stored.node_ids.tolist() == list(range(30)) and (stored.y == graph.y).all()
