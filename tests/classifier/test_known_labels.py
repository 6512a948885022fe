import copy
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax

from nodecwr import fit, load_model
from nodecwr.core.types import Labelled
from nodecwr.data.graph import Graph
from nodecwr.data.splits import SplitConfig, make_split
from nodecwr.errors import ChangedGraphWarning
from tests.accounts import QUICK

READERS = {
    "propagation": {"backbone": "propagation"},
    "trees": {"backbone": "trees", "backbone.reads_labels": True},
    "network": {"backbone": "sage", "backbone.layers": 3, "backbone.residual": True, "backbone.labels": 0.5},
}
READERS["network"] |= {"backbone.hidden": 16, "backbone.dropout": 0}


def cliques(noise=False, nodes=1_200, size=6, **options):
    """A clique's nodes mostly share a class, which the feature hardly tells. Two hops lead back to each node."""
    random, clique = np.random.default_rng(0), np.arange(nodes) // size
    y = np.where(random.random(nodes) < (1 if noise else 0.1), random.integers(2, size=nodes), clique % 2)
    x = (random.normal(size=nodes) + 0.5 * y * (not noise))[:, None]
    edges = np.argwhere((clique[:, None] == clique) & ~np.eye(nodes, dtype=bool)).T
    return Graph(x=x, edge_index=edges, y=np.where(random.random(nodes) < 0.5, y, -1), **options), y


def relabelled(graph, y):
    other = copy.copy(graph)
    other.y = y
    return other


def chances(model, graph, y):
    return model.predict(relabelled(graph, y))["p_1"].to_numpy()


GRAPH, TRUTH = cliques()
HIDDEN = GRAPH.y < 0


@pytest.fixture(scope="module")
def default():
    return fit(GRAPH, risk=0.2, max_epochs=40)


@pytest.mark.parametrize("keys", READERS.values(), ids=READERS)
def test_labels_help_where_neighbours_agree_and_pure_noise_is_not_learnt(keys):
    helped = fit(GRAPH, cost=0.3, max_epochs=60, **keys)
    assert (helped.predictions["best_guess"].astype(int) == TRUTH)[HIDDEN].mean() > 0.85
    graph, _ = cliques(noise=True)
    model = fit(graph, cost=0.3, max_epochs=60, **keys)
    low, high = model.metrics()["test_accuracy_answering_all_interval"]
    assert low < 0.5 < high
    # An echo while training would show as confidence, whichever way it pointed.
    known = Labelled(np.flatnonzero(graph.y >= 0), graph.y[graph.y >= 0])
    logits = model.model.members[0][-1].scores(model.encoding.apply(graph), np.flatnonzero(graph.y < 0), known=known)
    assert keys["backbone"] == "propagation" or softmax(logits.logits, 1).max(1).mean() < 0.65


def test_no_label_reaches_its_own_node_and_calibration_labels_reach_none(default):
    parts, before = default.predictions["part"], default.predictions["p_1"].to_numpy()
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(
            chances(default, GRAPH, np.where(parts == "calibration", 1 - GRAPH.y, GRAPH.y)), before
        )
    for node in parts[parts != "calibration"].dropna().drop_duplicates().index:
        with pytest.warns(ChangedGraphWarning, match="guarantee is void"):
            after = chances(default, GRAPH, np.where(np.arange(len(parts)) == node, 1 - GRAPH.y, GRAPH.y))
        assert after[node] == before[node] and (after != before).any()


@pytest.mark.filterwarnings("ignore::nodecwr.classifier.ChangedGraphWarning")
def test_new_labels_help_without_a_refit_and_none_leave_it_calibrated(default):
    def log_loss(y):
        p = chances(default, GRAPH, y)[asked]
        return -np.log(np.where(TRUTH[asked], p, 1 - p)).mean()

    rows = np.arange(GRAPH.num_nodes)
    asked = HIDDEN & (rows % 6 == 0)
    more, same, few, none = np.where(asked, -1, TRUTH), GRAPH.y, np.where(rows % 10 == 1, GRAPH.y, -1), rows * 0 - 1
    assert log_loss(more) < log_loss(same) < log_loss(none) < np.log(2)
    assert log_loss(few) <= 1.02 * log_loss(none)
    flipped = np.where(rows == (new := np.flatnonzero(HIDDEN & ~asked)[0]), 1 - more, more)
    assert chances(default, GRAPH, flipped)[new] == chances(default, GRAPH, more)[new]


def test_a_saved_model_reproduces_the_fit_in_any_order_of_rows(default, tmp_path):
    default.save(tmp_path / "model")
    pd.testing.assert_frame_equal(load_model(tmp_path / "model").predict(GRAPH), default.predictions)
    order = np.random.default_rng(0).permutation(GRAPH.num_nodes)
    shuffled = Graph(x=GRAPH.x[order], edge_index=order.argsort()[GRAPH.edge_index], y=GRAPH.y[order], node_ids=order)
    with pytest.warns(ChangedGraphWarning):
        np.testing.assert_allclose(default.predict(shuffled)["p_1"], default.predictions["p_1"][order], atol=1e-4)


def test_intervals_from_folds_are_wider_than_those_of_independent_nodes(default):
    accepted = default.evaluation.decisions.accepted
    low, high = default.metrics()["test_coverage_interval"]
    exact = stats.binomtest(accepted.sum(), len(accepted)).proportion_ci()
    assert low == pytest.approx(accepted.mean() - 2**0.5 * (accepted.mean() - exact.low)) and exact.high <= high <= 1


def folds_of(graph, **keys):
    return make_split(graph, SplitConfig(folds="auto", **keys), 0, calibrated=True, as_fit=True)


def test_every_label_but_calibration_trains_and_stopping_folds_are_no_tests():
    split = folds_of(GRAPH)
    usable = np.setdiff1d(np.flatnonzero(~HIDDEN), split.held_out["calibration"].nodes)
    tasks = split.folds.tasks(split.task)
    assert len(tasks) == 5 and len({len(task.val.nodes) for task in tasks}) == 1
    for number, task in enumerate(tasks):
        np.testing.assert_array_equal(np.sort(np.concatenate([task.train.nodes, task.val.nodes])), usable)
        assert np.isin(task.val.nodes, split.test.nodes).mean() == (number >= split.folds.num_stopping)
    assert len(set(split.held_out["val"].nodes)) > len(usable) - 5
    assert not any(folds_of(GRAPH, **keys).folds for keys in ({"val_size": 50}, {"noise": 0.1}))
    assert fit(GRAPH, cost=0.3, backbone="propagation", split="fit").model.folds == 1


def test_folds_run_forwards_in_time():
    graph, _ = cliques(time=np.random.default_rng(1).random(1_200))
    split = folds_of(graph)
    *tested, last = split.folds.tasks(split.task)
    assert all(graph.time[task.train.nodes].max() < graph.time[task.val.nodes].min() for task in tested)
    assert not len(last.val.nodes) and np.isin(tested[-1].val.nodes, last.train.nodes).all()
    model = fit(graph, cost=0.3, max_epochs=30)
    assert model.metrics()["test_accuracy_answering_all"] > 0.75
    pd.testing.assert_frame_equal(model.predict(graph), model.predictions)


def test_a_test_folds_labels_choose_neither_its_stopping_point_nor_its_calibration():
    split = folds_of(graph := relabelled(GRAPH, GRAPH.y))
    model = fit(graph, risk=0.3, **QUICK)
    lengths = [part.learner.max_epochs for part in model.model.parts()]
    assert len(set(lengths[split.folds.num_stopping :])) == 1
    # The final model's calibration heard of every label, so it is not the one that was graded.
    final = model.predictions["confidence"].to_numpy()[split.test.nodes]
    assert 0 < np.abs(model.evaluation.decisions.confidence - final).max() < 0.15
