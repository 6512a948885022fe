"""Reasons name a planted cause, whatever kind of input it is, and doubtful labels are the flipped ones."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from nodecwr import fit
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.diagnostics.feature_sources import sources_of

COUNT = 1500
WORDS = np.array([f"w{first}{second}" for first in "abcdefgh" for second in "abcdefgh"])


def planted(cause, spare_columns=0):
    """A tenth of the nodes are bad, and only `cause` shows it."""
    rng = np.random.default_rng(0)
    bad, ends = rng.random(COUNT) < 0.1, rng.integers(COUNT, size=(2, 3 * COUNT))
    text = rng.choice(WORDS, (COUNT, 8)).astype(object)
    text[bad & (cause == "note"), 0] = "winner"
    if cause == "neighbours":
        bad, ends = np.arange(COUNT) % 150 < 15, np.stack([ends[0], ends[0] % 150 + ends[1] % 10 * 150])  # rings of 10
    nodes = pd.DataFrame(
        {
            "id": range(COUNT),
            "age": rng.normal(size=COUNT) + 5 * bad * (cause == "age"),
            "plan": np.where(bad & (cause == "plan"), "trial", rng.choice(["gold", "basic"], COUNT)),
            "note": [" ".join(words) for words in text],
            **{f"spare {number}": rng.normal(size=COUNT) for number in range(spare_columns)},
            "label": pd.Series(np.where(bad, "bad", "ok")).where(rng.random(COUNT) < 0.5),
        }
    )
    amounts = rng.lognormal(4 * bad[ends[0]] * (cause == "amount"), 0.5, ends.shape[1])
    return nodes, pd.DataFrame({"source": ends[0], "target": ends[1], "amount": amounts})


def fitted(nodes, edges, **keys):
    return fit(Graph.from_pandas(nodes, edges, text="note"), positive="bad", cost=0.3, miss_cost=5, **keys)


@pytest.mark.parametrize(
    ("cause", "start", "spare_columns"),
    [
        ("age", "age = ", 20),
        pytest.param("plan", "plan = trial", 0, marks=pytest.mark.slow),
        ("note", 'note: "winner"', 0),
        pytest.param("amount", "amount", 0, marks=pytest.mark.slow),
        ("neighbours", "neighbours: ", 0),
    ],
)
def test_the_default_blend_gives_the_planted_cause_first(cause, start, spare_columns):
    model = fitted(*planted(cause, spare_columns), max_epochs=60)
    reasons = model.reasons[model.predictions["prediction"][model.reasons.index] == "bad"]
    assert len(reasons) > 40 and reasons.str.startswith(start).mean() >= 0.9
    assert next(iter(model.importance)).startswith(cause)


def test_an_effect_is_what_predict_gives_with_that_column_at_its_mean():
    nodes, edges = planted("age")
    model = fitted(nodes, edges, backbone="sage", max_epochs=10)
    explained = model.predict(Graph.from_pandas(nodes, edges, expected=model.reads), explain=True)
    curve = model.encoding.encoders[0]
    mean = np.interp(curve.transform(nodes["age"]).mean(), curve.heights, curve.knots)
    level = Graph.from_pandas(nodes.assign(age=mean), edges, expected=model.reads)
    with pytest.warns(match='"age"'):
        moved = logit(explained["p_bad"]) - logit(model.predict(level, allow_drift=True)["p_bad"])
    effects = explained["reasons"].str.extract(re.compile(r"age = [^(]*\((\S+)\)"))[0].astype(float).dropna()
    assert len(effects) > COUNT / 2
    np.testing.assert_allclose(effects, moved[effects.index], atol=0.06)


def test_a_column_is_taken_away_with_every_feature_that_was_made_from_it():
    nodes, edges = planted("age", spare_columns=1)
    nodes = nodes.assign(card=nodes["id"] % 50, device=nodes["id"] % 70)
    encoding = Encoding.fit(Graph.from_pandas(nodes, edges, link=["card", "device"]))
    names = np.array(encoding.feature_names)
    made_from = {source.name: list(names[source.features]) for source in sources_of(encoding)}
    for column in "age", "spare 0":
        assert made_from[column] == [name for name in names if name.split(":")[0] == column]
    assert made_from["amount (on edges)"] == [name for name in names if name.startswith("amount: ")]


def test_flipped_labels_lead_the_doubtful_ones():
    nodes, edges = planted("age")
    flipped = nodes["label"].notna() & (nodes.index % 20 == 0)
    nodes.loc[flipped, "label"] = nodes["label"].map({"bad": "ok", "ok": "bad"})
    doubtful = fitted(nodes, edges, backbone="trees", max_epochs=40).doubtful
    assert flipped[doubtful["node_id"][: flipped.sum()]].mean() > 0.85
    assert doubtful["probability"].is_monotonic_increasing and (doubtful["label"] != doubtful["best_guess"]).all()
