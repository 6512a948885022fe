"""Extra labels train and enter no estimate; `evaluate` scores new labels without showing them to the model."""

import numpy as np
import pytest

from nodecwr import fit, load_model
from nodecwr.data.graph import Graph
from nodecwr.data.splits import SplitConfig, make_split
from nodecwr.errors import ChangedGraphWarning, InputError
from tests.classifier.test_storage import FIXTURES

ROWS = np.arange(1200)
Y = ROWS // 6 % 2
X = np.random.default_rng(0).normal(size=(1200, 2))
PAIRS = np.array([(one, other) for one in ROWS for other in one // 6 * 6 + np.arange(6)]).T  # cliques of one class
OLD, NEW, EXTRA = (np.random.default_rng(1).integers(4, size=1200) == part for part in range(3))


def graph(shown, y=Y, **more):
    return Graph(x=X, edge_index=PAIRS, y=np.where(shown, y, -1), class_names=["a", "b", "c"][: y.max() + 1], **more)


@pytest.fixture(scope="module")
def model():
    return fit(graph(OLD), cost=0.3, backbone="propagation")


@pytest.mark.parametrize("more", [{}, {"time": ROWS}, {"train_mask": ROWS % 2 == 0}], ids=["drawn", "time", "masks"])
def test_extra_labels_only_train_and_leave_the_split_of_the_others_alone(more):
    with_extra, without = (
        make_split(own, SplitConfig(folds="auto"), 0, calibrated=True, as_fit=True)
        for own in (graph(OLD | EXTRA, extra=EXTRA, **more), graph(OLD, **more))
    )
    for part, own in without.held_out.items():
        np.testing.assert_array_equal(with_extra.held_out[part].nodes, own.nodes)
    tasks = with_extra.folds.tasks(with_extra.task) if with_extra.folds else [with_extra.task]
    assert set(ROWS[EXTRA]) < set(tasks[-1].train.nodes)
    if "time" in more:
        assert tasks[0].train.nodes.max() < tasks[0].val.nodes.min()


def test_extra_labels_alone_are_refused():
    with pytest.raises(InputError, match=f"besides {EXTRA.sum()} extra labels"):
        fit(graph(EXTRA, extra=EXTRA), cost=0.3)


def test_evaluate_grades_what_the_model_would_say_without_the_new_labels(model):
    found = model.evaluate(graph(OLD | NEW | EXTRA, extra=EXTRA))
    blind, helped = model.predictions[NEW], model.predict(graph(OLD | NEW | EXTRA))[NEW]
    np.testing.assert_allclose(found.decisions.confidence, blind["confidence"])
    assert found.to_json()["test_nodes"] == NEW.sum() and f"{EXTRA.sum()} new labels" in found.cautions[0]
    assert found.to_json()["test_coverage"] == blind["accepted"].mean() < helped["accepted"].mean()
    assert found.representative


def test_evaluate_says_when_new_labels_are_no_random_sample_or_of_a_new_class(model):
    assert not model.evaluate(graph(OLD | (NEW & (Y == 1)))).representative
    found = model.evaluate(graph(OLD | NEW | EXTRA, y=np.where(EXTRA, 2, Y)))
    assert len(found.labels) == NEW.sum() and "classes that the model lacks" in found.cautions[0]
    with pytest.warns(ChangedGraphWarning, match=f'such as "c", are not used: {EXTRA.sum()}'):
        model.predict(graph(OLD | EXTRA, y=np.where(EXTRA, 2, Y)))


def test_a_version_1_model_cannot_tell_which_labels_are_new():
    with pytest.raises(InputError, match="does not record which labels"):
        load_model(FIXTURES / "model").evaluate(graph(NEW))
