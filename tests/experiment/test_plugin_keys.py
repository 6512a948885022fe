"""Plug-ins as researchers write them: with keys, on our ops, and as objectives and data."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

import nodecwr
from nodecwr import api
from nodecwr.cli import main
from nodecwr.errors import InputError
from nodecwr.experiment.retrain import retrain
from nodecwr.experiment.space.plan import make_plan
from nodecwr.learners import learner_from_keys
from tests.experiment.support import GRID, SEARCH, run, tiny_graph

GIN = "torch_geometric.nn.models:GIN"
PLAIN = {"seeds": 2, "base": {"data": "tiny.npz", "max_epochs": 8, "lr": 0.05}}
OWN = """
import torch
from torch.nn.functional import cross_entropy

from nodecwr.core.backbones.base import Backbone
from nodecwr.core.ops import project, propagate
from nodecwr.core.weights import xavier


class Hops(Backbone):
    steps: int = 1

    @property
    def depth(self):
        return self.steps

    def initial_weights(self, features, outputs, generator):
        return {"weight": xavier(features, outputs, generator)}

    def logits(self, weights, subgraph, dropouts):
        Hops.seen.append(len(weights["weight"]))
        h = project(subgraph.x, weights["weight"])
        for hop in subgraph.hops:
            h = propagate(hop, h)
        return h


Hops.seen = []


class Cost:
    extra_outputs = 1

    def __init__(self, cost=0.5):
        self.cost = cost

    def loss(self, logits, labels):
        reject = torch.full_like(labels, logits.shape[1] - 1)
        return cross_entropy(logits, labels) + (1 - self.cost) * cross_entropy(logits, reject)

    def selection(self, logits):
        return logits[:, :-1].amax(1) - logits[:, -1]


class Mean:
    def loss(self, logits, labels, losses):
        return losses.mean()


class Unreduced:
    def loss(self, logits, labels, losses):
        return losses


def gap(logits):
    second, best = logits.softmax(1).sort(1).values[:, -2:].T
    return best - second


def graph():
    from torch_geometric.data import Data
    import numpy

    return Data(**{name: torch.tensor(array) for name, array in numpy.load("tiny.npz").items()})
"""


@pytest.fixture(autouse=True)
def own(folder):
    Path("own.py").write_text(OWN)
    for example in (Path(__file__).parents[2] / "examples").glob("*.py"):
        shutil.copy(example, folder)
    yield
    for name in "own", "gamblers", "self_adaptive":
        sys.modules.pop(name, None)


def logits(sweep, row=0):
    return sweep.stored_fit(sweep.results["fit"].iloc[row]).scores["test"].logits


def test_keys_reach_the_plugin_and_drop_out_of_other_cells():
    sweep, trained = run(PLAIN, seeds=1, loss=["ce", "sweep_plugins:focal"], **{"loss.gamma": [0, 2]})
    assert trained == 3 and sweep.results["loss.gamma"].fillna(-1).tolist() == [-1, 0, 2]
    np.testing.assert_allclose(logits(sweep, 0), logits(sweep, 1), atol=1e-4)
    assert not np.allclose(logits(sweep, 0), logits(sweep, 2), atol=1e-2)
    by_default, _ = run(PLAIN, seeds=1, loss="sweep_plugins:focal")
    np.testing.assert_array_equal(logits(by_default), logits(sweep, 2))
    assert by_default.results["loss.gamma"].item() == 2


def test_a_search_takes_whole_numbers_where_the_signature_or_the_range_says_so():
    params = {
        "backbone.width": {"low": 2, "high": 9},
        "backbone.depth": {"low": 0.5, "high": 3},
        "backbone.bias": [True, False],
        "loss.gamma": {"low": 1, "high": 3},
    }
    space = SEARCH | {"tune": SEARCH["tune"] | {"params": params, "trials": 4, "seeds": 1}}
    sweep, _ = run(space, seeds=1, backbone="sweep_plugins:Wide", loss="sweep_plugins:focal")
    assert [sweep.trials[key].dtype.kind for key in params] == list("iibf") and not sweep.missing
    best = sweep.trials.loc[sweep.trials["value"].idxmin()]
    model, unchanged = retrain(sweep, sweep.results.query("variant == 'tuned'").iloc[0])
    assert unchanged and model.model.parts()[0].arrays["0.weight"].shape == (1, best["backbone.width"], 8)


def test_pygs_models_work_by_name_in_sweeps_and_saved_models():
    keys = {"backbone": GIN, "backbone.hidden_channels": 6, "backbone.num_layers": 3, "backbone.train_eps": True}
    sweep, _ = run(PLAIN, **keys | {"backbone.hidden_channels": {"low": 4, "high": 16, "samples": 3, "log": True}})
    assert set(sweep.results["backbone.hidden_channels"]) == {4, 8, 16} and set(sweep.results["status"]) == {"ok"}
    graph = nodecwr.load_graph("tiny.npz")
    model = nodecwr.fit(graph, cost=0.3, max_epochs=3, ensemble=1, **keys)
    weights = model.model.parts()[0].arrays
    assert weights["convs.2.nn.lins.0.weight"].shape == (1, 3, 6) and weights["convs.0.eps"].any()
    model.save("model")
    assert nodecwr.load_model("model", trust_code=True).predict(graph).equals(model.predict(graph))


def test_fits_command_line_gives_a_plugin_numbers_and_not_text():
    keys = "backbone=sweep_plugins:Wide backbone.width=5 backbone.bias=false max_epochs=2 ensemble=1"
    main(["fit", "tiny.npz", "--cost", "0.3", "--out", "model", *keys.split()])
    weights = nodecwr.load_model("model", trust_code=True).model.parts()[0].arrays
    assert weights["0.weight"].shape == (1, 5, 8) and "0.bias" not in weights


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"loss": "sweep_plugins:focal", "loss.gama": 1}, 'Did you mean "loss.gamma"'),
        ({"loss": "sweep_plugins:plain", "loss.gamma": 1}, "takes no keyword arguments"),
        ({"loss": "sweep_plugins:focal", "loss.gamma": float("nan")}, "finite number"),
        ({"loss.gamma": 1}, 'Unknown key "loss.gamma"'),
        ({"backbone.haeds": 1, "backbone": "gat"}, 'Did you mean "backbone.heads"'),
        ({"backbone": GIN}, "needs a value for backbone.hidden_channels and backbone.num_layers"),
        ({"backbone": GIN, "backbone.hidden_channels": 4, "backbone.num_layers": 2.5}, "num_layers=2.5.*integer"),
        ({"backbone": GIN, "backbone.hidden_channels": 4, "backbone.num_layers": 2, "backbone.heads": 2}, "heads"),
        ({"backbone": "sweep_plugins:Wide", "backbone.outputs": 2}, "backbone.outputs"),
        ({"backbone": "own:Hops", "backbone.step": 2}, 'Did you mean "backbone.steps"'),
        ({"backbone": "own:Hops", "backbone.steps": "many"}, "backbone.steps=many"),
        ({"objective": "own:Cost", "smoothing": 0.1}, "takes no losses"),
        ({"objective": "gamblers:Gamblers", "monitor": "objective"}, "training nodes only"),
        ({"objective": "sweep_plugins:not_a_graph"}, r"needs a method loss\(logits, labels\)"),
    ],
)
def test_keys_are_checked_against_the_signature_before_training(keys, message):
    with pytest.raises(InputError, match=message):
        make_plan(PLAIN, keys)


def test_the_keys_of_a_plugin_go_when_the_command_line_replaces_it():
    space = {"base": {"loss": "sweep_plugins:focal"}, "grid": {"loss.gamma": [1, 2]}}
    assert len(make_plan(space, {"loss": "ce"}).cells) == 1
    with pytest.raises(InputError, match="Unknown key"):
        make_plan({"base": {"loss.gamma": 1}}, {"loss": "ce"})


def test_a_backbone_on_our_ops_trains_its_seeds_in_one_pass_and_follows_its_keys():
    sweep, _ = run(PLAIN, seeds=3, backbone="own:Hops", **{"backbone.steps": [0, 2]})
    assert max(sys.modules["own"].Hops.seen) == 3
    assert learner_from_keys({"backbone": "own:Hops"}).suits_cuda_graph
    errors = sweep.summary.set_index("backbone.steps")["test_error_mean"]
    assert errors[2] != errors[0]
    model, unchanged = retrain(sweep, sweep.results.iloc[-1])
    assert unchanged and model.metrics()["test_accuracy"] == sweep.results["test_accuracy"].iloc[-1]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"objective": "own:Cost", "objective.cost": 0.3}, {"objective": "cost"}),
        ({"objective": "own:Mean", "loss": "mse", "smoothing": 0.2}, {"objective": "plain"}),
    ],
)
def test_our_objectives_written_as_plugins_give_the_same_results(theirs, ours):
    shared = {"seeds": 4, "monitor": "error", "patience": 2, "max_epochs": 30, "noise": 0.2}
    plugin, built_in = (run(PLAIN, **shared, **keys)[0] for keys in (theirs, theirs | ours))
    assert built_in.results["epochs"].nunique() > 1, "some seeds should leave the pass early"
    columns = ["epochs", "test_coverage", "test_risk"]
    assert plugin.results[columns].equals(built_in.results[columns])
    for seed in range(4):
        np.testing.assert_allclose(logits(plugin, seed), logits(built_in, seed), atol=1e-4)


def test_an_objective_that_returns_no_number_is_told_so():
    assert "must return a tensor with one number" in run(PLAIN, objective="own:Unreduced")[0].missing[0].reason


@pytest.mark.parametrize("objective", ["gamblers:Gamblers", "self_adaptive:SelfAdaptive"])
def test_the_examples_learn_whom_to_reject_and_seeds_share_no_state(objective):
    keys = {"objective": objective, "objective.warm_up": 10, "backbone": "gcn", "max_epochs": 60, "rule.coverage": 0.6}
    sweep, _ = run(PLAIN, seeds=3, **keys)
    means = sweep.summary.iloc[0]
    assert means["val_coverage_mean"] == pytest.approx(0.6) and means["test_error_mean"] < 0.2
    assert 1 - means["test_accuracy_mean"] < means["test_error_mean"]
    np.testing.assert_array_equal(logits(run(PLAIN, out="alone", seeds=1, **keys)[0]), logits(sweep))

    retrain(sweep, sweep.results.iloc[0])[0].save("model")
    del sys.modules[module := objective.partition(":")[0]]
    with pytest.raises(InputError, match="trust"):
        nodecwr.load_model("model")
    assert module not in sys.modules
    predicted = nodecwr.load_model("model", trust_code=True).predict(nodecwr.load_graph("tiny.npz"))
    assert predicted["accepted"][100:].mean() == sweep.results["test_coverage"][0]


def test_the_examples_follow_their_equations():
    rows, labels = torch.randn(5, 4, generator=torch.Generator().manual_seed(0)), torch.tensor([0, 1, 2, 0, 1])
    true, abstain = rows.softmax(1)[range(5), labels], rows.softmax(1)[:, 3]
    gamblers, adaptive = (
        learner_from_keys({"objective": name, "objective.warm_up": 0}).objective.new()
        for name in ("gamblers:Gamblers", "self_adaptive:SelfAdaptive")
    )
    torch.testing.assert_close(gamblers.loss(rows, labels, 1), -(true + abstain / 2.2).log().mean())
    adaptive.loss(rows, labels, 1)
    t = 0.81 + 0.19 * true / (1 - abstain)
    torch.testing.assert_close(adaptive.loss(rows, labels, 2), -(t * true.log() + (1 - t) * abstain.log()).mean())


def test_a_graph_may_come_from_a_function_or_from_memory(tables_only):
    from_file, _ = run(GRID)
    from_function, trained = run(GRID, data="own:graph")
    assert trained == 0 and retrain(from_function, from_function.results.iloc[0])[1]
    with pytest.raises(InputError, match="or a PyG Data, not list"):
        run(GRID, data="sweep_plugins:not_a_graph")

    pyg = Data(**{name: torch.tensor(array) for name, array in tiny_graph().items()})
    in_memory = api.sweep(GRID, inline=True, data=[pyg, nodecwr.Graph(**tiny_graph())])
    fits = in_memory.results.groupby("data")["fit"].agg(list).to_dict()
    assert fits == {name: list(from_file.results["fit"]) for name in ("graph", "graph_2")}
    with pytest.raises(InputError, match="in memory"):
        retrain(in_memory, in_memory.results.iloc[0])


def test_a_score_of_ones_own_trains_nothing_and_its_code_names_the_cell():
    keys = {"rules": "coverage", "rule.coverage": 0.5, "rule.score": ["margin", "own:gap"]}
    sweep, trained = run(PLAIN, **keys)
    figures = sweep.summary.set_index("rule.score")[["test_aurc_mean", "test_accuracy_mean"]]
    assert trained == 2 and figures.loc["margin"].equals(figures.loc["own:gap"])
    assert sweep.decisions(sweep.results.iloc[-1]).accepted.mean() == sweep.results["test_coverage"].iloc[-1]

    Path("own.py").write_text(OWN.replace("best - second", "second - best + 0"))
    del sys.modules["own"]
    edited, trained = run(PLAIN, **keys)
    assert trained == 0 and edited.summary["cell"][1] != sweep.summary["cell"][1]
    assert edited.summary["test_aurc_mean"][1] != sweep.summary["test_aurc_mean"][1]
    with pytest.raises(InputError, match="a number for each"):
        run(PLAIN, out="untrained", **keys | {"rule.score": "sweep_plugins:plain"})
    assert not Path("untrained").exists()
