"""With times, nothing that a score depends on is later than its decision."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies

import nodecwr
from nodecwr import Graph, InputError
from nodecwr.data.encoding import Encoding
from nodecwr.data.splits import SplitConfig, make_split
from tests.timed import DAYS, as_of, database, graph_of

WAIT = 3
DELAY = 7
PLUGINS = "tests.classifier.time_plugins"
KEYS = {
    "default": {},
    "gcn": {"backbone": "gcn"},
    "deep": {"backbone": "sage", "backbone.layers": 3, "backbone.norm": "batch", "folds": 1},
}


@cache
def fitted(name="default"):
    graph = graph_of(as_of(database(0), 50, DELAY), wait=WAIT, label_delay=DELAY)
    return nodecwr.fit(graph, positive="bad", cost=0.3, max_epochs=20, **KEYS[name])


def predictions(model, tables):
    table, _ = model.predict_with_findings(graph_of(tables, expected=model.reads), allow_drift=True)
    return table.set_index("node_id")


@pytest.mark.parametrize("name", KEYS)
@settings(max_examples=5, deadline=None)
@given(seed=strategies.integers(0, 3), now=strategies.integers(15, DAYS))
def test_later_rows_and_labels_never_change_a_decided_probability(name, seed, now):
    tables = database(seed)
    decided = tables["cases"].case_id[tables["cases"].day + WAIT <= now]
    then = predictions(fitted(name), as_of(tables, now, DELAY)).p_bad[decided]
    later = predictions(fitted(name), tables).p_bad[decided]
    assert later.std() > 1e-3
    np.testing.assert_allclose(then, later, atol=1e-5, rtol=0)


@settings(max_examples=10, deadline=None)
@given(
    seed=strategies.integers(0, 99),
    now=strategies.integers(15, DAYS),
    wait=strategies.sampled_from([0, 4]),
    delay=strategies.sampled_from([None, 9]),
)
def test_every_feature_keeps_its_bits(seed, now, wait, delay):
    """A model may ignore a feature, so this looks at them all. By default, labels of the same day are not known."""
    tables = database(seed, num_cases=200)
    graph = graph_of(tables, wait=wait, label_delay=delay)
    encoding = Encoding.fit(graph)
    assert {"lookup", "summary", "history", "recent"} <= {encoder.kind for encoder in encoding.encoders}
    past = as_of(tables, now, wait + 1 if delay is None else delay)
    then = encoding.apply(graph_of(past, expected=encoding.reads(graph.schema))).x
    is_decided = (past["cases"].day + wait <= now).to_numpy()
    np.testing.assert_array_equal(then[is_decided], encoding.apply(graph).x[past["cases"].index[is_decided]])


@pytest.mark.parametrize("dated_links", [False, True])
def test_link_tables_and_keys_between_cases_keep_their_bits(dated_links):
    tables = database(0, num_cases=200)
    cases = tables["cases"].drop(columns="shop_id")
    cases["label"] = cases.label.mask(cases.channel == "web", "odd")
    links = tables["visits"][["case_id", "shop_id", "day"] if dated_links else ["case_id", "shop_id"]]
    gifts = tables["edges"].rename(columns={"source": "case_id", "target": "friend"})
    gifts["day"] -= 15  # so some name a case that does not exist yet

    def graph_at(now, **options):
        past = as_of({"cases": cases, "links": links, "gifts": gifts}, now, DELAY)
        known_links = past["links"][past["links"].case_id.isin(past["cases"].case_id)]
        return Graph.from_pandas(past["cases"], link_table=known_links, tables={"gifts": past["gifts"]}, **options)

    graph = graph_at(2 * DAYS, id="case_id", time="day", wait=WAIT, label_delay=DELAY, link="gifts.friend=nodes")
    encoding = Encoding.fit(graph)
    assert {"history of shop_id", "friend of gifts (by case_id)"} <= set(sources(encoding))
    then = encoding.apply(graph_at(35, expected=encoding.reads(graph.schema))).x
    decided_then = (cases.day[cases.day <= 35] + WAIT <= 35).to_numpy()
    np.testing.assert_array_equal(then[decided_then], encoding.apply(graph).x[cases.day + WAIT <= 35])


def sources(encoding):
    return [source for encoder in encoding.encoders for source in encoder.feature_sources]


def test_the_order_of_the_rows_changes_no_probability():
    tables = database(1)
    shuffled = {name: table.sample(frac=1, random_state=0) for name, table in tables.items()}
    expected = predictions(fitted(), tables).p_bad
    np.testing.assert_allclose(predictions(fitted(), shuffled).p_bad[expected.index], expected, atol=1e-5)


def test_row_numbers_as_ids_keep_their_probabilities_too():
    cases = database(0)["cases"].drop(columns=["case_id", "shop_id"])
    model = nodecwr.fit(Graph.from_pandas(cases, link="card", time="day"), cost=0.3, max_epochs=20)
    past = cases[cases.day <= 52]
    then = model.predict(Graph.from_pandas(past.reset_index(drop=True), expected=model.reads))
    np.testing.assert_allclose(then.p_bad, model.predictions.p_bad[past.index], atol=1e-5)


def test_each_fold_trains_on_the_labels_known_at_its_first_decision():
    graph = graph_of(database(0), wait=WAIT, label_delay=DELAY)
    split = make_split(graph, SplitConfig(folds="auto"), seed=0, as_fit=True)
    *folds, final = split.folds.tasks(split.task)
    assert len(folds) == 3
    for task in folds:
        first_decision = graph.time[task.val.nodes].min() + WAIT
        assert set(task.train.nodes) == set(np.flatnonzero((graph.y >= 0) & (graph.time + DELAY <= first_decision)))
    assert split.cutoff == graph.time[folds[0].val.nodes].min() + WAIT
    assert set(final.train.nodes) == set(np.flatnonzero((graph.y >= 0) & (graph.time + WAIT <= graph.latest_time)))


@pytest.mark.parametrize("folds", [1, "auto"])
def test_no_model_trains_on_a_label_that_is_unknown_when_the_test_nodes_start(folds):
    graph = graph_of(database(0), wait=WAIT, label_delay=DELAY)
    split = make_split(graph, SplitConfig(folds=folds), seed=0, as_fit=True, set_aside=True)
    task = split.folds.tasks(split.task)[-1] if split.folds else split.task
    assert graph.time[task.train.nodes].max() + DELAY <= graph.time[split.test.nodes].min() + WAIT


@pytest.mark.parametrize("keys", [{}, {"backbone": "sage", "backbone.norm": "batch", "consistency": 1}])
def test_the_last_period_changes_no_metric_of_the_one_before(keys):
    def periods(tables):
        graph = graph_of(tables, wait=0, label_delay=DELAY)
        return nodecwr.fit(graph, positive="bad", cost=0.3, max_epochs=15, **keys).metrics()["periods"]

    tables = database(0)
    first, last = periods(tables)
    cases = tables["cases"]
    is_late = cases.day >= float(last["first"])
    changed = cases.assign(
        amount=cases.amount.mask(is_late, 100 * cases.amount),
        channel=cases.channel.mask(is_late, "app"),
        label=cases.label.mask(is_late, cases.label.map({"ok": "bad", "bad": "ok"})),
    )
    first_again, last_again = periods(tables | {"cases": changed})
    assert first_again == pytest.approx(first) and last_again["risk"] != last["risk"]


def test_a_node_whose_wait_has_not_ended_is_provisional():
    cases = database(0)["cases"].drop(columns="shop_id")
    model = nodecwr.fit(graph_of({"cases": cases}, wait=WAIT), cost=0.3, max_epochs=10)
    is_waiting = cases.day + WAIT > cases.day.max()
    assert model.predictions.provisional.tolist() == is_waiting.tolist()
    assert set(model.predictions.part[is_waiting].dropna()) == {"unused"}
    assert model.predictions.p_bad.notna().all()


def test_a_saved_model_keeps_its_answers_and_periods(tmp_path):
    fitted().save(tmp_path / "model")
    loaded = nodecwr.load_model(tmp_path / "model")
    again = loaded.predict(graph_of(as_of(database(0), 50, DELAY), expected=loaded.reads))
    pd.testing.assert_frame_equal(again, fitted().predictions)
    assert loaded.summary() == fitted().summary() and len(loaded.metrics()["periods"]) >= 1


def test_evaluate_scores_as_predict_did_at_the_time():
    tables = database(0)
    evaluation = fitted().evaluate(graph_of(tables, expected=fitted().reads), allow_drift=True)
    table = predictions(fitted(), tables)
    new = table[table.label.notna() & table.part.isna() & ~table.provisional]
    np.testing.assert_allclose(evaluation.decisions.probabilities[:, 0], new.p_bad)


def test_fit_says_what_came_too_late():
    tables = as_of(database(0), 50, DELAY)
    visits = tables["visits"].merge(tables["cases"], on="case_id", suffixes=("", "_of_case"))
    late = {line.fields["table"]: line for line in fitted().evaluation.data_summary if line.kind == "late_rows"}
    assert late["visits"].fields["share"] == pytest.approx((visits.day > visits.day_of_case + WAIT).mean())
    assert late["edges"].fields["half"] < late["edges"].fields["share"]


def test_reasons_name_the_history_that_matters():
    importance = fitted().importance
    assert importance["history of card"] > importance.get("channel", 0)
    assert fitted().reasons.str.contains("history of card").any()


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda tables: {"cases": tables["cases"].assign(label=None)}, "missing_history"),
        (lambda tables: {"visits": tables["visits"].assign(spent=1000 * tables["visits"].spent)}, "other_scale"),
        (lambda tables: {"shops": tables["shops"].assign(shop_id="x" + tables["shops"].shop_id)}, "unrecognised"),
    ],
)
def test_drift_is_seen_in_labels_other_tables_and_keys(change, kind):
    def kinds(tables):
        _, findings = fitted().predict_with_findings(graph_of(tables, expected=fitted().reads), allow_drift=True)
        return [finding.kind for finding in findings]

    tables = database(0)
    assert kind not in kinds(tables) and kind in kinds(tables | change(tables))


def test_a_column_of_another_table_that_gives_the_label_away_is_named():
    tables = database(0)
    visits = tables["visits"].merge(tables["cases"][["case_id", "label"]])
    visits = visits.assign(refunded=1.0 * (visits.pop("label") == "bad"))
    graph = graph_of(tables | {"visits": visits}, wait=WAIT)
    cautions = nodecwr.fit(graph, cost=0.3, backbone="mlp", max_epochs=2).evaluation.cautions
    assert [line.fields["column"] for line in cautions if line.kind == "leaking_column"] == ["refunded"]


def small_graph(**options):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    edge_index = rng.integers(200, size=(2, 400))
    return Graph(x=rng.normal(size=(200, 2)) + y[:, None], y=y, edge_index=edge_index, **options)


@pytest.mark.parametrize(
    ("keys", "kind"),
    [
        ({"backbone": f"{PLUGINS}:Centred"}, "reads_later_rows"),
        ({"rule.score": f"{PLUGINS}:rank"}, "reads_later_rows"),
        ({"cost": None, "sets": 0.9, "rule.set_score": "aps"}, "reads_later_rows"),
        ({"backbone": "propagation"}, "reads_later_labels"),
        ({"backbone": "trees", "backbone.reads_labels": True}, "reads_later_labels"),
    ],
)
def test_what_would_read_later_rows_is_refused(keys, kind):
    with pytest.raises(InputError) as refusal:
        nodecwr.fit(small_graph(time=np.arange(200)), **{"cost": 0.3, "max_epochs": 3} | keys)
    assert refusal.value.kind == kind


def test_plugins_that_read_one_row_are_allowed_and_the_model_needs_times():
    keys = {"backbone": f"{PLUGINS}:Linear", "rule.score": f"{PLUGINS}:largest"}
    model = nodecwr.fit(small_graph(time=np.arange(200), label_delay=20), coverage=0.8, max_epochs=5, **keys)
    # The model's own delay holds, whatever the graph says.
    np.testing.assert_allclose(model.predict(small_graph(time=np.arange(200))).p_1, model.predictions.p_1)
    with pytest.raises(InputError, match="every node needs its time"):
        model.predict(small_graph())


def test_a_delay_longer_than_the_labels_span_is_refused():
    with pytest.raises(InputError, match="labels span too little time"):
        nodecwr.fit(small_graph(time=np.arange(200), label_delay=500), cost=0.3)


def test_dates_without_time_are_pointed_out():
    cases = database(0)["cases"][["case_id", "day", "amount", "label"]]
    cases = cases.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(cases.day, "D"))
    model = nodecwr.fit(Graph.from_pandas(cases), cost=0.3, backbone="mlp", max_epochs=3)
    assert "time='day'" in next(line for line in model.evaluation.cautions if line.kind == "random_split_of_dates")
