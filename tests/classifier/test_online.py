"""An online model gives new cases the answers of `predict` on the held graph with their rows added."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

import nodecwr
from nodecwr import ChangedGraphWarning, Graph, InputError, VoidGuaranteeWarning
from nodecwr.learners.local_graph import Surroundings
from tests import planted
from tests.accounts import QUICK, accounts
from tests.growing import after, as_request, every_relation, joined, timeless, without_cases
from tests.timed import database, graph_of

pytestmark = pytest.mark.filterwarnings("ignore::nodecwr.ChangedGraphWarning")

NODES, EDGES = accounts()
BRIEFLY = {"max_epochs": 15, "folds": 3, "ensemble": 1}
ACCOUNTS = {"nodes": NODES, "edges": EDGES}


def split(tables, new_ids):
    """Return the arguments of `from_pandas` without these nodes, and their own rows."""

    def parts(name, table):
        if isinstance(table, dict):
            held, new = zip(*(parts(name, rows) for rows in table.values()), strict=True)
            return dict(zip(table, held, strict=True)), dict(zip(table, new, strict=True))
        is_new = table.iloc[:, : 2 if name == "edges" else 1].isin(list(new_ids)).any(axis=1)
        return table[~is_new], table[is_new]

    both = {name: parts(name, table) for name, table in tables.items() if name != "link"}
    return {name: held for name, (held, _) in both.items()}, {name: new for name, (_, new) in both.items()}


def fit(tables, **keys):
    return nodecwr.fit(Graph.from_pandas(**tables), **({} if "sets" in keys else {"cost": 0.3}), **keys)


@cache
def quick_model():
    return fit(ACCOUNTS, **QUICK, folds=1)


def online_and_whole(model, tables, new_ids):
    held, new = split(tables, new_ids)
    online = model.online(Graph.from_pandas(**held, expected=model.reads))
    everything = {name: table for name, table in tables.items() if name != "link"}
    whole = model.predict(Graph.from_pandas(**everything, expected=model.reads))
    return online.predict(**new), whole[whole.node_id.isin(new_ids)].reset_index(drop=True)


def assert_same_answers(online, whole, atol):
    """The ranks in the queue are among a request's own rows."""
    pd.testing.assert_frame_equal(online.drop(columns="priority"), whole.drop(columns="priority"), atol=atol, rtol=0)


def unlabelled(tables, count):
    return tables["nodes"].id[tables["nodes"].label.isna()][:count].tolist()


def test_the_default_model_agrees_on_edges_of_several_kinds_with_keys_and_links():
    tables = every_relation()
    model = fit(tables, **BRIEFLY)
    for count in 1, 12:
        assert_same_answers(*online_and_whole(model, tables, unlabelled(tables, count)), atol=0.01)


@pytest.mark.parametrize(
    "keys",
    [
        {"backbone": "propagation"},
        {"backbone": "sign"},
        {"backbone": "trees", "backbone.reads_labels": True},
        {"backbone": "sage", "backbone.layers": 3, "backbone.labels": 0.5},
        pytest.param({"backbone": "gat"}, marks=pytest.mark.slow),
        pytest.param({"backbone": "appnp"}, marks=pytest.mark.slow),
        pytest.param({"backbone": "sgc"}, marks=pytest.mark.slow),
        pytest.param({"backbone": "tests.classifier.time_plugins:Centred"}, marks=pytest.mark.slow),
    ],
    ids=lambda keys: keys["backbone"],
)
def test_each_scorer_agrees_also_for_nodes_whose_labels_were_in_the_fit(keys):
    new_ids = [*NODES.id[:3], *unlabelled(ACCOUNTS, 2)]
    online, whole = online_and_whole(fit(ACCOUNTS, **BRIEFLY, **keys), ACCOUNTS, new_ids)
    assert online.part.notna().any()
    assert_same_answers(online, whole, atol=2e-3 if keys["backbone"] == "propagation" else 1e-5)


@pytest.mark.parametrize("make", [planted.kinds_without_features, planted.kinds_of_words, planted.company])
def test_ids_as_features_sparse_features_and_keys_alone_agree(make):
    tables, _ = make()
    model = fit(tables, backbone="sign", **BRIEFLY)
    assert_same_answers(*online_and_whole(model, tables, unlabelled(tables, 2)), atol=0.01)


def test_nearest_neighbours_are_found_where_the_fit_had_no_edges():
    tables = {"nodes": NODES}
    model = fit(tables, backbone="sage", **BRIEFLY)
    assert_same_answers(*online_and_whole(model, tables, unlabelled(tables, 2)), atol=0.01)


def test_other_tables_agree_with_rows_that_waited_for_the_case_and_a_new_shop():
    tables = timeless(0)
    cases = tables["cases"]
    held, new = without_cases(tables, cases.case_id[cases.label.isna()][:3], seed=0)
    model = nodecwr.fit(graph_of(held, time=None), cost=0.3, backbone="sign", **BRIEFLY)
    online = model.online(graph_of(held, expected=model.reads)).predict(**as_request(new))
    whole = model.predict(graph_of(joined(held, new), expected=model.reads))
    assert_same_answers(online, whole[-3:].reset_index(drop=True), atol=0.01)


@pytest.mark.parametrize(("backbone", "wait"), [("auto", 0), ("sign", 5), ("gcn", 5)])
def test_with_times_later_rows_get_equal_answers(backbone, wait):
    held, new = after(database(0), now=50, days=3)
    graph = graph_of(held, wait=wait, label_delay=7)
    model = nodecwr.fit(graph, positive="bad", cost=0.3, backbone=backbone, max_epochs=15, ensemble=1)
    online = model.online(graph).predict(**as_request(new))
    whole = model.predict(graph_of(joined(held, new), expected=model.reads))
    assert online.p_bad.std() > 1e-3 and online.provisional.any() == bool(wait)
    assert_same_answers(online, whole[graph.num_nodes :].reset_index(drop=True), atol=1e-6)


def test_a_hub_changes_neither_the_answer_nor_the_size_of_the_local_graph(monkeypatch):
    nodes, edges = accounts(6_000)
    nodes["branch"] = np.where(np.arange(len(nodes)) % 2, "main", nodes.index // 4)
    to_hub = pd.DataFrame({"source": nodes.id[1:], "target": nodes.id[0]})
    tables = {"nodes": nodes, "edges": pd.concat([edges, to_hub]), "link": "branch"}
    sizes = []
    search = Surroundings.of
    monkeypatch.setattr(Surroundings, "of", lambda *arguments: sizes.append(search(*arguments)) or sizes[-1])

    new_ids = nodes.id[nodes.label.isna() & (nodes.branch == "main")][:1].tolist()
    assert_same_answers(*online_and_whole(fit(tables, backbone="sign", **BRIEFLY), tables, new_ids), atol=1e-3)
    assert len(sizes[0].rows) < 1_200


@pytest.mark.parametrize("large_nodes", [100_000, 1_000], ids=["single precision", "half precision"])
def test_a_deep_network_agrees_where_its_receptive_field_is_the_whole_of_a_dense_graph(monkeypatch, large_nodes):
    """Without the recorded messages, the mean gap here is 0.1."""
    count = 4_000
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=count)
    ends = rng.integers(count, size=(2, 80_000))
    ends = ends[:, (truth[ends[0]] == truth[ends[1]]) | (rng.random(ends.shape[1]) < 0.45)]
    edge_index = np.hstack([ends, ends[::-1]])
    x = rng.normal(0.3 * np.eye(4)[truth]).astype(np.float32)
    y = np.where(np.arange(count) < 500, truth, -1)
    keys = {"backbone.layers": 8, "backbone.hidden": 16, "backbone.residual": True, "backbone.norm": "batch"}
    keys |= {"backbone": "sage", "backbone.dropout": 0, "backbone.labels": 0.7, "lr": 0.04, "max_epochs": 30}
    model = nodecwr.fit(Graph(x=x, edge_index=edge_index, y=y), cost=0.3, folds=1, ensemble=1, **keys)

    monkeypatch.setattr("nodecwr.core.arrays.LARGE_NODES", large_nodes)
    gaps = []
    for size in range(count - 5, count):
        edges = edge_index[:, (edge_index <= size).all(axis=0)]
        is_held = (edges < size).all(axis=0)
        online = model.online(Graph(x=x[:size], edge_index=edges[:, is_held], y=y[:size]))
        answer = online.predict(x[[size]], edges[:, ~is_held]).filter(regex="^p_").to_numpy()
        whole = model.predict_proba(Graph(x=x[: size + 1], edge_index=edges, y=y[: size + 1]))
        gaps.append(np.abs(answer - whole[-1]).max())
    assert np.mean(gaps) < 0.01


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_a_model_of_arrays_takes_new_rows_of_x(form):
    rng = np.random.default_rng(0)
    x = rng.poisson(0.5, (200, 12))
    y = np.where(np.arange(200) < 150, x[:, 0] > 0, -1)
    edge_index = rng.integers(200, size=(2, 900))
    is_held = (edge_index < 198).all(axis=0)
    held = Graph(x=form(x[:198]), edge_index=edge_index[:, is_held], y=y[:198])
    model = nodecwr.fit(held, cost=0.3, **QUICK, folds=1)
    whole = model.predict(Graph(x=form(x), edge_index=edge_index, y=y))
    online = model.online(held).predict(form(x[198:]), edge_index[:, ~is_held])
    assert_same_answers(online, whole[198:].reset_index(drop=True), atol=1e-5)


def test_a_rule_that_reads_the_graph_gets_the_neighbours_and_a_guarantee_is_said_to_be_void():
    model = fit(ACCOUNTS, sets=0.9, **QUICK, **{"rule.set_score": "daps"})
    with pytest.warns(VoidGuaranteeWarning):
        online, whole = online_and_whole(model, ACCOUNTS, unlabelled(ACCOUNTS, 3))
    np.testing.assert_allclose(online.p_ok, whole.p_ok, atol=1e-5)
    assert online.prediction_set.notna().all()


def test_requests_change_nothing_even_on_several_threads():
    model = quick_model()
    new_ids = unlabelled(ACCOUNTS, 4)
    held, new = split(ACCOUNTS, new_ids)
    online = model.online(Graph.from_pandas(**held, expected=model.reads))
    requests = [new, {"nodes": new["nodes"][:1]}, {"nodes": new["nodes"].assign(age=90), "edges": new["edges"]}]
    first = [online.predict(**request) for request in requests]
    with ThreadPoolExecutor(3) as pool:
        again = list(pool.map(lambda request: online.predict(**request), requests * 3))
    for answer, expected in zip(again, first * 3, strict=True):
        pd.testing.assert_frame_equal(answer, expected)


NEW = NODES[:1].assign(id="new", label=None)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"nodes": NODES[:1]}, 'has a node "0000" already'),
        (
            {"nodes": NEW, "edges": pd.DataFrame([["new", "nobody"]])},
            '(?s)"nobody" is not in nodes.*Nor is it in the held',
        ),
        ({"nodes": NEW.drop(columns="age")}, 'lacks the column "age"'),
        ({"nodes": NEW.drop(columns="id")}, 'no column "id"'),
        ({"nodes": NEW.assign(age="old")}, "not a number"),
        ({"nodes": NEW[:0]}, "no rows"),
        ({"nodes": NEW, "tables": {"shops": NEW}}, "shops"),
        ({"nodes": [1, 2]}, "must be a frame"),
        ({"nodes": NEW.iloc[0]}, "must be a frame"),
        ({"nodes": NODES.assign(id=NODES.id + "b", balance=100 * NODES.balance)}, "other units"),
    ],
)
def test_a_bad_request_is_told_why(request_, cause):
    model = quick_model()
    with pytest.raises(InputError, match=cause):
        model.online(Graph.from_pandas(**ACCOUNTS, expected=model.reads)).predict(**request_)


def test_predict_warns_of_a_graph_too_small_to_check_unless_the_model_reads_no_other_node():
    def predict(model, nodes, edges):
        return model.predict_with_findings(Graph.from_pandas(nodes, edges, expected=model.reads))[1]

    with pytest.warns(ChangedGraphWarning, match="only 1 against 300"):
        quick_model().predict(Graph.from_pandas(NEW, EDGES[:0], expected=quick_model().reads))
    assert predict(quick_model(), NODES, EDGES) == []
    assert predict(fit({"nodes": NODES}, backbone="mlp", **BRIEFLY), NEW, None) == []


@pytest.mark.parametrize(
    "aim", [{"cost": 0.3, "miss_cost": "balance"}, {"cost": 0.3, "by": "country"}, {"cost": 0.3, "by": "shop"}]
)
def test_a_users_own_scores_are_decided_by_each_cases_cost_and_group(aim):
    score = NODES.age.fillna(38) / 100
    tables = {
        "nodes": NODES.assign(score=score, label=NODES.label.replace("new", "ok"), shop=NODES.index % 3),
        "link": "shop",
    }
    model = nodecwr.fit(Graph.from_pandas(**tables), scores="score", positive="reject", **aim)
    assert_same_answers(*online_and_whole(model, tables, unlabelled(tables, 8)), atol=1e-6)


def test_a_missing_key_and_edges_that_cannot_be_used_are_refused():
    tables, _ = planted.company()
    online = fit(tables, backbone="mlp", max_epochs=2, folds=1).online(Graph.from_pandas(**tables))
    new = tables["nodes"][:1].assign(id=5_000)
    assert len(online.predict(pa.table(new.assign(firm=None)))) == 1
    with pytest.raises(InputError, match='no column "firm"'):
        online.predict(new.drop(columns="firm"))
    with pytest.raises(InputError, match="without edges"):
        online.predict(new, pd.DataFrame([[5_000, 1]]))


def test_nodes_without_ids_are_numbered_on_from_the_held_ones():
    nodes, edges = (planted.amounts()[0][name] for name in ("nodes", "edges"))
    nodes = nodes.drop(columns="id")
    is_new = (edges[["source", "target"]] == len(nodes) - 1).any(axis=1)
    held = Graph.from_pandas(nodes[:-1], edges[~is_new], label="label")
    model = nodecwr.fit(held, cost=0.3, **QUICK, folds=1)
    online = model.online(held).predict(nodes[-1:].reset_index(drop=True), edges[is_new])
    whole = model.predict(Graph.from_pandas(nodes, edges, expected=model.reads))
    assert_same_answers(online, whole[-1:].reset_index(drop=True), atol=1e-5)


@pytest.mark.parametrize("folder", ["model", "model_v2"])
def test_models_of_released_formats_agree(folder):
    fixtures = Path(__file__).parents[1] / "fixtures"
    tables = {name: pd.read_csv(fixtures / "model_data" / f"{name}.csv", dtype="str") for name in ("nodes", "edges")}
    new_ids = tables["nodes"].iloc[-2:, 0].tolist()
    assert_same_answers(*online_and_whole(nodecwr.load_model(fixtures / folder), tables, new_ids), atol=1e-3)
