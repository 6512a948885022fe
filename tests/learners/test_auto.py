import numpy as np
import pytest

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import NO_LABELS, Labelled, Task
from nodecwr.learners import learner_from_keys

NODES = np.arange(1_200)


def members(num_labels, num_classes, step, **keys):
    """Each node is joined to the one `step` further on, which has its class if `num_classes` divides `step`."""
    graph = GraphArrays(np.zeros((len(NODES), 200), np.float32), np.stack([NODES, np.roll(NODES, step)]))
    task = Task(0, num_classes, Labelled(NODES, NODES % num_classes)[:num_labels], NO_LABELS)
    return learner_from_keys({"backbone": "auto", **keys}).members(graph, task)


@pytest.mark.parametrize(
    ("num_labels", "num_classes", "step", "expected"),
    [
        (60, 2, 1, "propagation sign appnp appnp mlp"),
        (100, 2, 1, "propagation trees trees sign mlp"),
        (1_000, 2, 1, "propagation trees trees sign sage mlp"),
        (1_000, 2, 2, "propagation trees trees sign mlp"),
        (1_000, 60, 1, "propagation sign sage appnp appnp mlp"),
    ],
)
def test_the_members_are_those_that_the_manual_lists(num_labels, num_classes, step, expected):
    assert [member.backbone.kind for member in members(num_labels, num_classes, step)] == expected.split()


def test_autos_keys_reach_every_member_that_has_them():
    _, *trained = members(1_000, 30, 1, max_epochs=7, smoothing=0.1, monitor="error", ensemble=3)
    assert {member.max_epochs for member in trained} == {7}
    assert {(member.smoothing, member.monitor) for member in trained[2:]} == {(0.1, "error")}
    assert {member.backbone.kind for member in trained if member.ensemble == 3} == {"appnp", "mlp"}
