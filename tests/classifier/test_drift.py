"""What `predict` refuses, what it reports, and what it lets pass."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodecwr import fit, load_model
from nodecwr.classifier.migrations import guess_profile
from nodecwr.data.demo import demo_tables
from nodecwr.data.graph import Graph
from nodecwr.data.load import load_graph
from nodecwr.diagnostics.column_profile import ColumnProfile
from nodecwr.diagnostics.observations import observe_column
from nodecwr.errors import ChangedGraphWarning, InputError
from tests.accounts import QUICK
from tests.classifier.test_storage import FIXTURES


def tables(week):
    demo = demo_tables(week)
    rows = np.arange(len(demo["nodes"]))
    opened = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows // 100, "D")
    notes = np.array(["asked twice for a new card", "moved to another town last year", "no contact so far"])[rows % 3]
    return demo["nodes"].assign(opened=opened, step=rows // 100 + 1, card=rows // 2, note=notes), demo["edges"]


NODES, EDGES = tables(1)


@pytest.fixture(scope="module")
def model():
    graph = Graph.from_pandas(NODES, EDGES, labels=demo_tables()["labels"], link="card", text="note")
    return fit(graph, cost=0.3, **QUICK | {"max_epochs": 2})


def changes(model, nodes=NODES, edges=EDGES, **options):
    with warnings.catch_warnings(record=True, action="always", category=ChangedGraphWarning) as caught:
        model.predict(Graph.from_pandas(nodes, edges, expected=model.reads), **options)
    return [str(warning.message) for warning in caught]


def with_a_guessed_profile(model):
    """Return the model as one of format 1 is loaded."""
    return replace(model, profile=guess_profile(model.encoding, model.evaluation.data_summary))


BROKEN = {
    '"balance" seems to be in other units': (NODES.assign(balance=NODES["balance"] * 100), EDGES),
    '"age_days" seems to be in other units': (NODES.assign(age_days=NODES["age_days"] / 365), EDGES),
    '"balance" is blank': (NODES.assign(balance=np.nan), EDGES),
    '"signup" is blank': (NODES.assign(signup=None), EDGES),
    '"country" has only categories': (NODES.assign(country=NODES["country"].str[:2]), EDGES),
    "Most edges are missing": (NODES, EDGES[:5000]),
    '"amount" of edges seems to be in other units': (NODES, EDGES.assign(amount=EDGES["amount"] / 1000)),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_broken_input_is_refused_by_name_unless_allowed(model, cause):
    with pytest.raises(InputError, match=f"(?s){cause}.*allow_drift=True"):
        changes(model, *BROKEN[cause])
    assert cause in changes(model, *BROKEN[cause], allow_drift=True)[0]


@pytest.mark.parametrize("cause", list(BROKEN)[:-1])
def test_a_model_without_a_profile_refuses_what_its_encoding_shows(model, cause):
    with pytest.raises(InputError, match=cause):
        changes(with_a_guessed_profile(model), *BROKEN[cause])


def test_a_version_1_model_is_checked_too():
    old = load_model(FIXTURES / "model")
    graph = load_graph(FIXTURES / "model_data", expected=old.reads)
    graph.columns["age"] = graph.columns["age"] * 365
    with pytest.raises(InputError, match='"age" seems to be in other units'):
        old.predict(graph)


@pytest.mark.parametrize(
    ("nodes", "edges", "cause"),
    [
        (NODES.assign(balance=NODES["balance"] * 2.5), EDGES, '"balance" has shifted'),
        (NODES.assign(balance=NODES["balance"][::2]), EDGES, '"balance" is blank in 50%'),
        (NODES.replace({"country": {"India": "Peru", "Japan": "Chad"}}), EDGES, "never saw in 40%"),
        (NODES, EDGES[:8000], "fewer edges"),
        (NODES.assign(opened=NODES["opened"] + pd.Timedelta(days=3650)), EDGES, '"opened" has moved'),
        (NODES.assign(step=NODES["step"] * 10), EDGES, '"step" has moved'),
        (NODES.assign(note=None), EDGES, '"note" is blank'),
        (NODES.assign(card=None), EDGES, '"card" is blank'),
    ],
)
def test_milder_change_and_blank_keys_or_text_are_only_reported(model, nodes, edges, cause):
    (warning,) = changes(model, nodes, edges)
    assert cause in warning


@pytest.mark.parametrize("has_profile", [True, False])
def test_a_grown_reordered_or_tiny_graph_passes(model, has_profile):
    model = model if has_profile else with_a_guessed_profile(model)
    nodes, edges = tables(2)
    assert changes(model, nodes.sample(frac=1, random_state=0), edges[::-1]) == []
    changes(model, NODES[:3].assign(balance=np.nan, country="Peru", age_days=1e6), EDGES[:0])


@given(st.integers(0, 1000), st.integers(1, 3000), st.integers(1, 3000), st.floats(0, 0.99), st.floats(0.1, 3))
def test_two_samples_of_one_column_never_differ(seed, rows, other_rows, zeros, spread):
    rng = np.random.default_rng(seed)
    first, second = ((rng.lognormal(0, spread, n) * (rng.random(n) > zeros)).round(1) for n in (rows, other_rows))
    assert ColumnProfile.of(first, None).change("x", observe_column(second, None)) is None
