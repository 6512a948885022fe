"""What a case and its reasons say is what pandas finds in the tables."""

import re

import numpy as np
import pandas as pd
import pytest

from nodecwr import Graph, fit
from nodecwr.data.demo import demo_tables
from nodecwr.data.demo_cards import LABEL_DELAY, card_tables

AIM = {"positive": "fraud", "cost": 0.3, "miss_cost": 20, "folds": 1}
NUMBER = r"(-?[\d,]*\.?\d+)"


def matches(model, pattern):
    """Return each listed node whose reasons have this pattern, with its groups, as numbers where they are."""
    found = []
    for node, reasons in model.reasons.items():
        if match := re.search(pattern, reasons):
            found.append(
                (node, *(float(text.replace(",", "")) if text[0].isdigit() else text for text in match.groups()))
            )
    assert found, pattern
    return found


def related(case):
    return {rows.title: rows for rows in case.related}


@pytest.fixture(scope="module")
def accounts():
    tables = demo_tables()
    graph = Graph.from_pandas(tables["nodes"], tables["edges"], labels=tables["labels"])
    model = fit(graph, backbone="sage", max_epochs=15, **AIM)
    nodes = tables["nodes"].assign(status=tables["labels"]["status"]).set_index("id")
    return model, nodes, tables["edges"]


@pytest.fixture(scope="module")
def payments():
    payments, *others = card_tables().items()
    graph = Graph.from_pandas(payments[1], tables=dict(others), label="status", time="time", label_delay=LABEL_DELAY)
    return fit(graph, backbone="trees", max_epochs=20, **AIM), payments[1], dict(others)


def test_edges_are_listed_with_their_amounts_and_labels(accounts):
    model, nodes, edges = accounts
    for node, case in list(model.cases.by_node.items())[:30]:
        incoming = edges[edges["target"] == nodes.index[node]]
        assert ("country", nodes["country"].iloc[node]) in [field[:2] for field in case.fields]
        if len(incoming) > 1:
            rows = related(case)["Incoming edges"]
            shown = sorted((row.other.node_id, float(row.cells[0]), row.cells[1]) for row in rows.rows)
            assert shown == sorted(incoming[["source", "amount", "method"]].itertuples(index=False, name=None))
            counts = nodes["status"][incoming["source"].unique()].value_counts().to_dict()
            assert {model.class_names[label]: count for label, count in rows.label_counts} == counts
            assert float(rows.summaries["Sum"][0]) == pytest.approx(incoming["amount"].sum(), abs=0.011)


def test_reasons_on_edges_and_neighbours_can_be_checked(accounts):
    model, nodes, edges = accounts
    methods = {"maximum": "max", "minimum": "min", "mean": "mean", "sum": "sum"}
    for node, how, side, value, median in matches(model, rf"amount: (m\w+|sum) of (\w+) is {NUMBER} \D+{NUMBER}"):
        by_node = edges.groupby("source" if side == "outgoing" else "target")["amount"].agg(methods[how])
        by_node = by_node.reindex(nodes.index, fill_value=0 if how == "sum" else np.nan)
        assert (value, median) == pytest.approx((by_node.iloc[node], by_node.median()), abs=0.011)

    def neighbours(node_id):
        return sorted({*edges["source"][edges["target"] == node_id], *edges["target"][edges["source"] == node_id]})

    for node, age, mean in matches(model, rf"age_days = {NUMBER} [^;]*neighbours' mean is {NUMBER}")[:20]:
        expected = nodes["age_days"].iloc[node], nodes["age_days"][neighbours(nodes.index[node])].mean()
        assert (age, mean) == pytest.approx(expected, abs=0.011)

    model = fit(Graph.from_pandas(nodes, edges, label="status"), backbone="propagation", **AIM)
    for node, frauds, labelled in matches(model, r'neighbours: (\d+) of (\d+) labelled are "fraud"')[:20]:
        labels = nodes["status"][neighbours(nodes.index[node])]
        assert (frauds, labelled) == ((labels == "fraud").sum(), labels.count())
    for node, count, degree in matches(model, r'(\d+) of (\d+) are next to a node that is "fraud"')[:20]:
        is_next = [(nodes["status"][neighbours(other)] == "fraud").any() for other in neighbours(nodes.index[node])]
        assert (count, degree) == (sum(is_next), len(is_next))


def test_the_picture_of_a_hub_has_the_labels_in_proportion():
    y = np.where(np.arange(401) == 0, -1, np.arange(401) % 4 > 0)
    spokes = np.stack([np.arange(1, 401), np.zeros(400, int)])
    graph = Graph(x=np.random.default_rng(0).normal(size=(401, 2)), edge_index=spokes, y=y, class_names=["fraud", "ok"])
    model = fit(graph, positive="fraud", cost=0.01, miss_cost=20, backbone="sgc", max_epochs=1, folds=1)
    (edges,) = model.cases.by_node[0].related
    assert edges.count == 400 and edges.label_counts == [(0, 100), (1, 300)]
    assert [other.label for other in edges.drawn] == [0] * 3 + [1] * 9


def test_every_reason_has_a_value(accounts, payments):
    for model, *_ in accounts, payments:
        for case in model.cases.by_node.values():
            assert all(re.search(r"\d| = |none earlier|no rows", reason.text) for reason in case.reasons)


def test_with_time_a_case_has_only_what_was_known_at_its_decision(payments):
    model, cases, tables = payments
    pattern = rf"of card_id: (\d+) earlier, the last [^;]*their mean of {NUMBER}, (\d+) of (\d+) labelled"
    for node, count, mean, frauds, labelled in matches(model, pattern)[:20]:
        own = cases.iloc[node]
        earlier = cases[(cases["card_id"] == own["card_id"]) & (cases["time"] < own["time"])]
        known = earlier["status"][earlier["time"] + LABEL_DELAY <= own["time"]]
        assert (count, frauds, labelled) == (len(earlier), (known == "fraud").sum(), len(known))
        assert mean == pytest.approx(earlier["amount"].mean(), abs=0.011)

        by_title = related(model.cases.by_node[node])
        same_card = by_title["Same card_id"]
        assert (same_card.count, same_card.num_labelled) == (count, labelled)
        assert [row.other.node_id for row in same_card.rows] == earlier["id"][::-1].head(20).tolist()
        merchant = tables["merchants"].set_index("merchant_id").loc[own["merchant_id"]]
        assert by_title["Its row of merchants, by merchant_id"].rows[0].cells == list(map(str, merchant))


def test_a_customer_has_its_transactions_and_those_who_share_their_merchants():
    rng = np.random.default_rng(0)
    labels = pd.Series(rng.choice(["fraud", "ok"], 200)).where(np.arange(200) >= 5)
    customers = pd.DataFrame({"customer": [f"c{row}" for row in range(200)], "label": labels})
    sales = pd.DataFrame({"customer": rng.choice(customers["customer"], 1000), "amount": rng.integers(99, size=1000)})
    sales["shop"] = rng.choice([f"a long name {shop:04}" for shop in range(60)], 1000)
    shops = pd.DataFrame({"shop": sales["shop"].unique()}).assign(staff=lambda frame: frame.index % 7)
    graph = Graph.from_pandas(customers, tables={"sales": sales, "shops": shops})
    model = fit(graph, cost=0.01, backbone="trees", max_epochs=3, folds=1)
    assert len(model.cases.by_node) == 5
    for node, case in model.cases.by_node.items():
        own = sales[sales["customer"] == f"c{node}"]
        rows, others = case.related
        assert sorted(row.cells for row in rows.rows) == sorted(
            [str(amount), "…" + shop[-4:]] for amount, shop in zip(own["amount"], own["shop"], strict=True)
        )
        assert others.count == sales["customer"][sales["shop"].isin(own["shop"])].nunique() - 1
