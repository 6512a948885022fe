from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nodecwr
from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import NO_LABELS, Labelled, Task
from nodecwr.experiment.space.files import find_space, read_document
from nodecwr.learners import learner_from_keys
from nodecwr.learners.candidates import STATIC
from nodecwr.learners.work import Sizes, within

NODES = np.arange(1_200)
RING = np.stack([NODES, np.roll(NODES, 1)])
SMALL = Sizes(
    nodes=10_000,
    edges=80_000,
    features=16,
    stored=16,
    is_sparse=False,
    labels=2_000,
    classes=2,
    routes=0,
    in_time=False,
)


def lineup_on_ring(num_labels=1_000, num_classes=3, edges=RING, **keys):
    graph = GraphArrays(np.zeros((len(NODES), 200), np.float32), edges)
    task = Task(0, num_classes, Labelled(NODES, NODES % num_classes)[:num_labels], NO_LABELS)
    return learner_from_keys({"backbone": "auto", **keys}).lineup(graph, task)


def lineup_for(sizes, effort=1):
    auto = learner_from_keys({"backbone": "auto"})
    return STATIC.lineup(sizes, effort, partial(auto._learner, num_labels=sizes.labels))


def kinds(lineup):
    return [learner.backbone.kind for learner in lineup.learners]


def test_the_candidates_are_cases_of_the_space_that_chose_them():
    cases = {case["when"]["method"]: case["base"] for case in read_document(find_space("portfolio"))["cases"]}
    for candidate in [*STATIC.usual, *STATIC.further]:
        assert candidate.keys == cases[candidate.name]


def test_a_higher_effort_trains_what_the_default_says_that_it_skipped():
    usual = lineup_on_ring()
    assert {candidate.name for candidate in STATIC.further} <= set(usual.skipped)
    assert all(name in usual.describe_savings() for name in usual.skipped)

    thorough = lineup_on_ring(effort=10)
    assert len(thorough.members) == len(STATIC.usual) + len(STATIC.further)
    assert thorough.describe_savings() == ""


def test_without_edges_no_member_needs_them():
    assert set(kinds(lineup_on_ring(edges=RING[:, :0]))) == {"trees", "mlp"}


def test_autos_keys_reach_every_member_that_has_them():
    learners = lineup_on_ring(max_epochs=7, smoothing=0.1, monitor="error", ensemble=3).learners
    trained = [learner for learner in learners if learner.backbone.kind != "propagation"]
    networks = [learner for learner in trained if learner.backbone.kind != "trees"]
    assert {learner.max_epochs for learner in trained} == {7}
    assert {(network.smoothing, network.monitor) for network in networks} == {(0.1, "error")}
    assert {learner.backbone.kind for learner in trained if learner.ensemble == 3} == {"appnp", "mlp"}


@pytest.mark.parametrize("nodes", [50_001, 130_000, 3_000_000])
def test_the_deep_network_shrinks_to_a_sample_of_a_large_graph(nodes):
    lineup = lineup_for(replace(SMALL, nodes=nodes, edges=8 * nodes))
    assert "deep SAGE" in lineup.shrunk


def test_on_a_large_graph_sign_trains_in_full_and_the_trees_have_fewer_rounds():
    sizes = replace(SMALL, nodes=300_000, edges=6_000_000, features=100, stored=100, labels=2_400, classes=10)
    lineup = lineup_for(sizes)
    assert "sign" in kinds(lineup) and "SIGN" not in lineup.shrunk
    tree_rounds = [learner.max_epochs for learner in lineup.learners if learner.backbone.kind == "trees"]
    assert len(tree_rounds) == 2 and max(tree_rounds) < 150


@pytest.mark.parametrize("classes", [51, 200])
def test_the_trees_shrink_with_many_classes(classes):
    assert "trees with known labels" in lineup_for(replace(SMALL, classes=classes)).shrunk


@given(
    nodes=st.integers(1_000, 10_000_000),
    degree=st.integers(1, 200),
    features=st.integers(1, 5_000),
    classes=st.integers(2, 1_000),
    share=st.floats(0.001, 1),
    allowed=st.floats(1e8, 1e11),
)
def test_more_work_never_gives_a_smaller_learner(nodes, degree, features, classes, share, allowed):
    labels = max(10, int(share * nodes))
    sizes = replace(SMALL, nodes=nodes, edges=degree * nodes, labels=labels, classes=classes)
    sizes = replace(sizes, features=features, stored=features)
    auto = learner_from_keys({"backbone": "auto"})
    for candidate in STATIC.usual:
        learner = auto._learner(candidate, labels)
        smaller = within(learner, sizes, allowed)
        larger = within(learner, sizes, 2 * allowed)
        assert smaller is None or smaller.work <= larger.work


def test_the_default_keeps_its_accuracy_on_cora(benchmark_data):
    """On the public split, a GAT has 83% (Veličković et al., 2018) and an MLP 55%."""
    graph = nodecwr.load_graph("cora")
    truth = graph.y.copy()
    is_test = graph.test_mask
    graph.y = np.where(graph.train_mask | graph.val_mask, truth, -1)
    graph.test_mask = None

    model = nodecwr.fit(graph, cost=0.3)

    predicted = model.predict_proba(graph).argmax(axis=1)
    assert (predicted == truth)[is_test].mean() > 0.83
