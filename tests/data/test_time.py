import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies

import nodecwr
from nodecwr import Graph, InputError
from nodecwr.cli import main
from nodecwr.data.splits import SplitConfig, make_split
from nodecwr.experiment.results import load_sweep
from tests.experiment.support import run

ROWS = 600


def payments(seed=0):
    """What marks a bad payment is reversed in the last tenth of the days. Rows are in no order."""
    random = np.random.default_rng(seed)
    day, bad = random.permutation(ROWS) // 6, random.random(ROWS) < 0.5
    amount = np.where(bad ^ (day >= 90), 3, -3) + random.normal(size=ROWS)
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    return pd.DataFrame({"id": range(ROWS), "when": when, "amount": amount, "label": np.where(bad, "bad", "good")})


@given(
    seed=strategies.integers(0, 99),
    days=strategies.integers(2, 300),
    keys=strategies.sampled_from([{}, {"train_size": 30}, {"labels_per_class": 3}, {"test_size": 0.4}]),
    options=strategies.fixed_dictionaries(dict.fromkeys(["calibrated", "as_fit", "set_aside"], strategies.booleans())),
)
def test_every_other_node_is_later_than_every_training_node(seed, days, keys, options):
    random = np.random.default_rng(seed)
    time, y = random.integers(days, size=300), random.integers(-1, 2, size=300)
    split = make_split(Graph(x=np.ones((300, 1)), y=y, time=time), SplitConfig.from_keys(keys), seed, **options)
    parts = [split.task.train.nodes, *(part.nodes for part in split.held_out.values())]
    assert len(np.unique(np.concatenate(parts))) == sum(map(len, parts)) and all(map(len, parts))
    assert time[parts[0]].max() < time[np.concatenate(parts[1:])].min()
    assert time[split.task.val.nodes].max() <= time[split.test.nodes].min()
    assert ("calibration" in split.held_out) == options["calibrated"]


def test_a_few_labels_of_each_class_come_from_the_earlier_nodes():
    graph = Graph(x=np.ones((100, 1)), y=np.arange(100) // 10 % 2, time=np.arange(100))
    split = make_split(graph, SplitConfig(labels_per_class=3), seed=0)
    assert np.bincount(split.task.train.labels).tolist() == [3, 3] and split.task.train.nodes.max() < 60
    assert list(split.test.nodes) == list(range(80, 100))


def test_fit_reports_the_latest_nodes_and_predict_needs_their_times(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    payments().to_csv("nodes.csv", index=False)
    payments().drop(columns="when").to_csv("new.csv", index=False)
    main(["fit", "nodes.csv", "--cost", "0.3", "--time", "When", "--out", "model", "max_epochs=40"])
    with pytest.raises(SystemExit):
        main(["predict", "model", "new.csv", "--out", "again.csv"])
    main(["predict", "model", "nodes.csv", "--out", "again.csv"])
    said, metrics = capsys.readouterr().out, nodecwr.load_model("model").metrics()
    assert "Numeric columns: amount\n" in said and "describe the latest labelled nodes" in said
    assert metrics["nodes"] == {"training": 600, "validation": 240, "calibration": 0, "test": 150}
    before, after = metrics["periods"]
    assert before["accuracy"] > 0.9 and after["accuracy"] < 0.1 and "2024-03-31 to 2024-04-09: 60 nodes" in said
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), pd.read_csv("model/predictions.csv"))
    by_chance = nodecwr.fit(nodecwr.load_graph("nodes.csv", time="when"), cost=0.3, max_epochs=40, split="random")
    assert by_chance.metrics()["test_accuracy_answering_all"] > 0.8 and not by_chance.evaluation.cautions


def test_a_sweep_and_its_export_follow_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (nodes := payments()).to_parquet("nodes.parquet")
    space = {"seeds": 2, "base": {"data": "nodes.parquet", "backbone": "mlp", "max_epochs": 20, "rule.cost": 0.3}}
    run(space | {"rules": ["chow"]}, tables={"time": "when"})
    sweep = load_sweep("runs", "tiny")
    for row in sweep.results.to_dict("records"):
        parts = sweep.split(row)
        assert row["split"] == "time" and nodes["when"][parts["train"]].max() < nodes["when"][parts["val"]].min()
    main(["export", "tiny", "seed=1", "--to", "model"])
    assert nodecwr.load_model("model").metrics()["test_risk"] == pytest.approx(row["test_risk"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"when": "soon"}, "takes dates or numbers"),
        ({"when": 5}, "same time"),
        ({"when": [None, *range(1, ROWS)]}, "position 0.*time is blank"),
        ({"split": ["train", "val", "test"] * 200}, "split=given or split=time"),
    ],
)
def test_a_time_that_cannot_split_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        nodecwr.fit(Graph.from_pandas(payments().assign(**change), time="when"), cost=0.3)
