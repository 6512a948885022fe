"""The statistics of related rows and histories agree with plain pandas, case by case."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies

import nodecwr
from nodecwr import Graph
from nodecwr.data.encoders.statistics import StatisticsEncoder
from nodecwr.data.encoding import Encoding
from nodecwr.data.joins import Joins, past_edges
from nodecwr.data.timeline import Timeline
from tests.timed import database, graph_of

WAIT = 3
DELAY = 7


def statistics_of(graph):
    encoders = Encoding.fit(graph).encoders_of(StatisticsEncoder)
    joins = Joins(graph)
    return pd.DataFrame(
        {f"{encoder.title}: {name}": values for encoder in encoders for name, values in encoder.statistics(joins)}
    )


@given(seed=strategies.integers(0, 999), num_rows=strategies.integers(0, 40))
def test_a_timeline_sums_up_the_rows_so_far(seed, num_rows):
    rng = np.random.default_rng(seed)
    keys = rng.integers(3, size=num_rows)
    times = rng.integers(8, size=num_rows).astype(float)
    values = rng.normal(size=num_rows)
    timeline = Timeline(keys, times)
    for key, now in zip(rng.integers(-1, 5, size=6), rng.integers(-1, 9, size=6), strict=True):
        moments = timeline.moments_at(np.array([key]), np.array([float(now)]))
        rows = (keys == key) & (times <= now)
        num_later = (times[rows] > times[rows][:, None]).sum(axis=1)
        assert timeline.count(moments) == rows.sum()
        assert timeline.sum(values, moments, 2)[0] == pytest.approx(values[rows] @ 0.5 ** (num_later / 2))
        assert timeline.sum(values, moments, 0)[0] == pytest.approx(values[rows][num_later == 0].sum())
        assert timeline.maximum(values, moments)[0] == pytest.approx(pd.Series(values[rows]).max(), nan_ok=True)
        assert timeline.time_before(moments, 1) == [-np.inf, -np.inf, *np.unique(times[rows])][-2]


def test_statistics_in_time_agree_with_pandas():
    tables = database(0, num_cases=120)
    cases, edges, stock, visits = (tables[name] for name in ("cases", "edges", "stock", "visits"))
    statistics = statistics_of(graph_of(tables, wait=WAIT, label_delay=DELAY))
    shops = tables["shops"].merge(tables["towns"])
    for case in cases.itertuples():
        now = case.day + WAIT
        known = cases[(cases.day + DELAY <= now) & cases.label.notna()]
        earlier = cases[(cases.card == case.card) & (cases.day < case.day)]
        shop = shops[(shops.shop_id == case.shop_id) & (shops.day <= now)]
        levels = stock[(stock.shop_id == case.shop_id) & (stock.day <= now)]
        own_visits = visits[(visits.case_id == case.case_id) & (visits.day <= now)]
        sent = edges[(edges.source == case.case_id) & (edges.day <= now) & (edges.target != case.case_id)]
        bad_days = known.day[(known.card == case.card) & (known.label == "bad")]
        expected = {
            "history of card: count of earlier cases": len(earlier),
            "history of card: time since the last": case.day - earlier.day.max() if len(earlier) else np.inf,
            "history of card: share with this channel": (earlier.channel == case.channel).mean(),
            "history of card: known labels": (known.card == case.card).sum(),
            'history of card: time since "bad"': now - DELAY - bad_days.max() if len(bad_days) else np.inf,
            "row of shop_id: size": shop["size"].mean(),
            "row of town_id of shop_id: height": shop.height.mean(),
            "stock (by shop_id) of shop_id: latest level": levels.level[levels.day == levels.day.max()].mean(),
            "visits (by case_id): sum of spent": own_visits.spent.sum(),
            "visits (by case_id): share of way = car": (own_visits.way == "car").mean(),
            "shop_id of visits (by case_id): maximum of size": own_visits.merge(shops[shops.day <= now], on="shop_id")[
                "size"
            ].max(),
            "edges (by source): mean of weight": sent.weight.mean(),
            "target of edges (by source): known labels": sent.target.isin(known.case_id).sum(),
        }
        assert statistics.loc[case.Index, list(expected)].to_dict() == pytest.approx(expected, nan_ok=True)


def test_without_time_every_row_counts_and_no_label_does():
    tables = {name: table.drop(columns="day", errors="ignore") for name, table in database(0).items()}
    graph = graph_of(tables, time=None)
    spent = tables["visits"].groupby("case_id").spent.mean().reindex(tables["cases"].case_id)
    np.testing.assert_allclose(statistics_of(graph)["visits (by case_id): mean of spent"], spent, atol=1e-6)
    encoding = Encoding.fit(graph)
    unlabelled = graph.without_labels(np.ones(graph.num_nodes, bool))
    assert encoding.apply(graph).digest == encoding.apply(unlabelled).digest


def test_a_model_learns_from_a_table_two_keys_away(tmp_path):
    rng = np.random.default_rng(0)
    shops = pd.DataFrame({"shop_id": range(3000), "size": rng.normal(size=3000)})
    visits = pd.DataFrame({"case_id": np.arange(1200) // 2, "shop_id": rng.permutation(3000)[:1200]})
    largest = visits.merge(shops).groupby("case_id")["size"].max()
    cases = pd.DataFrame({"case_id": range(600), "label": np.where(largest > 0.5, "big", "small")})
    tables = {"shops": shops, "visits": visits}
    model = nodecwr.fit(Graph.from_pandas(cases, tables=tables), cost=0.3, backbone="trees", max_epochs=40)
    assert model.metrics()["test_accuracy_answering_all"] > 0.95
    model.save(tmp_path / "model")
    loaded = nodecwr.load_model(tmp_path / "model")
    again = loaded.predict(Graph.from_pandas(cases, tables=tables, expected=loaded.reads))
    pd.testing.assert_frame_equal(again, model.predictions)


def test_messages_come_only_from_nodes_that_are_no_later():
    graph = Graph(x=np.ones((3, 1)), edge_index=[[0, 1, 1, 2], [1, 0, 2, 1]], time=[0, 5, 5])
    assert past_edges(graph).tolist() == [[0, 1, 2], [1, 2, 1]]
