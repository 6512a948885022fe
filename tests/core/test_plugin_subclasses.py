"""A plug-in that subclasses a built-in backbone inherits all of its behaviour."""

import inspect
from dataclasses import replace

import numpy as np
import pytest

from nodecwr.core.backbones import Gat, Gcn, PluginBackbone, Sage
from nodecwr.core.backbones.base import Backbone, Rate
from nodecwr.core.backbones.plugin import TRAINED_WITH_LABELS
from nodecwr.errors import InputError
from nodecwr.learners import learner_from_keys
from nodecwr.learners.seeds import fit_seeds
from tests.core.graphs import learnable_graph, task_for

GRAPH, Y = learnable_graph(signal=0.3)
KNOWN = task_for(Y).train


class MyGcn(Gcn):
    pass


class MyGat(Gat):
    pass


class LabelledSage(Sage):
    labels: Rate = 0.5


def fit(keys):
    learner = learner_from_keys({"max_epochs": 8, "lr": 0.05} | keys)
    return fit_seeds(GRAPH, learner, [task_for(Y, seed) for seed in range(2)])


@pytest.mark.parametrize(
    ("subclass", "built_in_keys", "shared_keys"),
    [
        ("MyGcn", {"backbone": "gcn"}, {"backbone.labels": 0.5}),
        ("MyGcn", {"backbone": "gcn"}, {"backbone.labels": 0.3, "backbone.layers": 1}),
        ("MyGcn", {"backbone": "gcn"}, {"backbone.norm": "batch", "backbone.residual": True, "backbone.layers": 3}),
        ("MyGat", {"backbone": "gat"}, {"backbone.labels": 0.5, "objective": "cost", "ensemble": 2}),
        ("LabelledSage", {"backbone": "sage", "backbone.labels": 0.5}, {}),
    ],
    ids=str,
)
def test_a_subclass_trains_and_scores_as_its_parent_does(subclass, built_in_keys, shared_keys):
    plugin_fits = fit({"backbone": f"{__name__}:{subclass}"} | shared_keys)
    for plugin, built_in in zip(plugin_fits, fit(built_in_keys | shared_keys), strict=True):
        assert plugin.model.reads_labels() == built_in.model.reads_labels()
        np.testing.assert_array_equal(plugin.curve, built_in.curve)
        expected = built_in.model.scores(GRAPH, known=KNOWN).logits
        np.testing.assert_array_equal(plugin.model.scores(GRAPH, known=KNOWN).logits, expected)


def test_every_method_and_property_of_a_backbone_is_passed_on():
    members = {name: member for name, member in vars(Backbone).items() if not name.startswith(("_", "model_"))}
    behaviour = {name for name, member in members.items() if inspect.isfunction(member) or isinstance(member, property)}
    assert "shown_labels" in behaviour
    assert behaviour <= vars(PluginBackbone).keys()


def test_a_model_that_was_trained_without_labels_as_inputs_is_shown_none():
    model = fit({"backbone": f"{__name__}:LabelledSage"})[0].model
    without_labels = model.scores(GRAPH).logits
    assert not np.allclose(model.scores(GRAPH, known=KNOWN).logits, without_labels)
    unmarked_weights = {name: weight for name, weight in model.weights.items() if name != TRAINED_WITH_LABELS}
    older_model = replace(model, weights=unmarked_weights)
    np.testing.assert_array_equal(older_model.scores(GRAPH, known=KNOWN).logits, without_labels)


@pytest.mark.parametrize(
    ("subclass", "keys", "message"),
    [
        ("LabelledSage", {"objective": "coverage"}, "would still take for targets"),
        ("MyGat", {"backbone.hidden": 200}, "the limit is 1024"),
    ],
)
def test_a_subclass_is_refused_what_its_parent_is(subclass, keys, message):
    with pytest.raises(InputError, match=message):
        learner_from_keys({"backbone": f"{__name__}:{subclass}"} | keys).check_plugins()


def test_naming_a_backbone_imports_nothing():
    learner = learner_from_keys({"backbone": "no_such_module:Net", "backbone.labels": 0.5, "objective": "coverage"})
    assert learner.plugins() == ["no_such_module:Net"]
