"""A user's module or loss trains as it would in plain PyTorch and survives saving, or else is refused."""

import copy
import random
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

from nodecwr.errors import InputError
from nodecwr.learners import learner_from_keys
from nodecwr.learners.seeds import fit_seeds
from nodecwr.learners.stored import StoredScorer
from tests.core import plugins
from tests.core.graphs import CLASSES, CPU, learnable_graph, task_for

GRAPH, Y = learnable_graph(signal=0.3)
OTHER_GRAPH = learnable_graph(seed=1, nodes=170)[0]
SCHEDULE = {"max_epochs": 40, "patience": 3, "lr": 0.2, "weight_decay": 0.01}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]


def fit(seeds=(0,), device="cpu", threads=1, **keys):
    for role in ("backbone", "loss"):
        if role in keys and ":" not in keys[role]:
            keys[role] = f"tests.core.plugins:{keys[role]}"
    config = learner_from_keys(SCHEDULE | {"backbone": "gcn"} | keys)
    return fit_seeds(GRAPH, config, [task_for(Y, seed) for seed in seeds], device=device, threads=threads)


def saved_and_loaded(model):
    description, arrays = StoredScorer.of(model)
    return StoredScorer.model_validate_json(description.model_dump_json()).restore(arrays, 12, CLASSES)


def tensors(graph):
    return learner_from_keys({"backbone": "tests.core.plugins:Net"}).backbone.subgraph(graph, None, CPU).as_pyg


def in_plain_pytorch(name):
    """Run the usual loop from the weights that seed 0 starts with, and return the best module and its epoch."""
    seed = int(np.random.SeedSequence([0, 0]).generate_state(1)[0])
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
    module = getattr(plugins, name)(12, CLASSES)
    task = task_for(Y)
    y = torch.tensor(Y)
    inputs = tensors(GRAPH)
    adam = torch.optim.Adam(module.parameters(), SCHEDULE["lr"], weight_decay=SCHEDULE["weight_decay"])
    best, best_epoch, lowest = None, 0, np.inf
    for epoch in range(1, SCHEDULE["max_epochs"] + 1):
        adam.zero_grad()
        functional.cross_entropy(module.train()(*inputs)[task.train.nodes], y[task.train.nodes]).backward()
        adam.step()
        with torch.no_grad():
            loss = functional.cross_entropy(module.eval()(*inputs)[task.val.nodes], y[task.val.nodes])
        if loss < lowest:
            best, best_epoch, lowest = copy.deepcopy(module), epoch, loss
        elif epoch - best_epoch == SCHEDULE["patience"]:
            break
    return best, best_epoch


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "name", ["Projected", "Drawn", "Buffered", "Counting", "Tied", "Late", "Initialised", "Cached"]
)
def test_a_module_trains_stops_and_predicts_as_in_plain_pytorch(name, device):
    (ours,) = fit(backbone=name, device=device)
    module, best_epoch = in_plain_pytorch(name)
    assert ours.best_epoch == best_epoch < ours.epochs
    if name == "Cached":  # on another graph a cache starts empty, as after load_state_dict
        trained, module = module, plugins.Cached(12, CLASSES).eval()
        module.load_state_dict(trained.state_dict())
    for graph in (GRAPH, OTHER_GRAPH):
        expected = copy.deepcopy(module)(*tensors(graph)).detach()
        for model in (ours.model, saved_and_loaded(ours.model)):
            np.testing.assert_allclose(model.scores(graph, device=device).logits, expected, atol=2e-3)


@pytest.mark.parametrize("name", ["Unseeded", "Counting", "Buffered"])
def test_each_member_of_an_ensemble_keeps_its_own_state(name):
    (result,) = fit(backbone=name, ensemble=3)
    model = saved_and_loaded(result.model)
    np.testing.assert_array_equal(model.scores(GRAPH).logits, result.model.scores(GRAPH).logits)
    if name == "Buffered":
        assert model.parts()[0].arrays["seen"][0] == result.best_epoch


def test_plain_tensors_follow_a_module_to_its_device():
    backbone = learner_from_keys({"backbone": "tests.core.plugins:Projected"}).backbone.implementation
    module = backbone.build(backbone.subgraph(GRAPH, None, torch.device("meta")), CLASSES, seed=0)
    assert module.projection.is_meta and module.more["shifts"][0].is_meta and module.conv.bias.is_meta


def test_a_model_keeps_its_class_when_the_name_is_redefined(monkeypatch):
    model = fit(backbone="Plain")[0].model
    before = model.scores(GRAPH).logits
    monkeypatch.setattr(plugins, "Plain", type("Plain", (plugins.Plain,), {"before": lambda self, x: -x}))
    with torch.inference_mode():
        np.testing.assert_array_equal(model.scores(GRAPH).logits, before)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("loss", ["trimmed", "jittered"])
def test_a_seeds_fit_is_the_same_beside_any_other_seeds(loss, device):
    (alone,) = fit([1], device, loss=loss)
    beside = fit(range(5), device, threads=2, loss=loss)[1]
    np.testing.assert_allclose(beside.curve, alone.curve, rtol=1e-3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"backbone": "Pair"}, "returned a tuple; it must return the logits alone"),
        ({"backbone": "Hiding"}, "cannot be saved"),
        ({"backbone": "InPlace"}, "changes x or edge_index in place"),
        ({"backbone": "CachedDropout"}, "smooth._cached_x .* cached=False"),
        ({"loss": "warming_up"}, "must keep no state"),
    ],
)
def test_what_cannot_be_done_faithfully_is_refused_every_time(keys, message):
    for _ in range(2):
        with pytest.raises(InputError, match=message):
            fit(**keys)


SELFISH = """
import random, sys, numpy, torch
sys.path.insert(0, "selfish_lib")
torch.manual_seed(1), random.seed(1), numpy.random.seed(1)

class Net(torch.nn.Linear):
    def forward(self, x, edge_index):
        import selfish_beside, selfish_below
        return super().forward(x + torch.randn_like(x) * random.random() * numpy.random.rand())
"""


@pytest.mark.parametrize("device", DEVICES)
def test_a_plugin_leaves_the_import_path_and_the_random_states_alone(device, tmp_path, monkeypatch):
    def states():
        cards = [state.tolist() for state in torch.cuda.get_rng_state_all()]
        return list(sys.path), random.getstate(), np.random.get_state(), torch.get_rng_state().tolist(), cards

    monkeypatch.chdir(tmp_path)
    Path("selfish_lib").mkdir()
    for name in ("selfish_beside.py", "selfish_lib/selfish_below.py"):
        Path(name).touch()
    Path(f"selfish_{device}.py").write_text(SELFISH)
    before = states()
    fit(device=device, backbone=f"selfish_{device}:Net", loss="jittered")[0].model.scores(GRAPH, device=device)
    np.testing.assert_equal(states(), before)


def in_format_1(name):
    """As the first release stored a module: its parameters and buffers, and the number of outputs."""
    module = getattr(plugins, name)(12, CLASSES).eval()
    held = dict([*module.named_parameters(), *module.named_buffers(), ("nodecwr.outputs", torch.empty(CLASSES, 0))])
    description = {"learners": [{"backbone": f"tests.core.plugins:{name}"}], "mix": {"shares": [1.0]}}
    arrays = {f"0/{key}": tensor.detach()[None].numpy() for key, tensor in held.items()}
    return module, StoredScorer(**description).restore(arrays, 12, CLASSES)


@pytest.mark.parametrize("name", ["Net", "Tied", "Cached"])
def test_a_module_stored_in_format_1_still_answers(name):
    module, model = in_format_1(name)
    np.testing.assert_allclose(model.scores(GRAPH).logits, module(*tensors(GRAPH)).detach(), atol=1e-6)


def test_a_module_that_format_1_stored_without_its_projection_does_not_guess():
    with pytest.raises(InputError, match="saved without the random values"):
        in_format_1("Projected")[1].scores(GRAPH)
