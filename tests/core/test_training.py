"""The training loop learns, equals PyG with torch's Adam, and gives a seed the same fit in any company."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize
from torch.nn import functional
from torch_geometric.nn import GCNConv

from nodecwr.core import memory, passes
from nodecwr.core.arrays import GraphArrays
from nodecwr.core.devices import Hardware
from nodecwr.core.ops import row_chunks
from nodecwr.core.training import Batch, Replica
from nodecwr.core.types import NO_LABELS, Labelled, Task
from nodecwr.core.views import Subgraphs
from nodecwr.errors import InputError
from nodecwr.learners import learner_from_keys
from nodecwr.learners.network import Network
from nodecwr.learners.seeds import fit_seeds
from nodecwr.learners.stored import StoredScorer
from tests.core.graphs import CLASSES, CPU, awkward_graph, learnable_graph, task_for

GRAPH, Y = learnable_graph()
TEST = np.arange(90, 150)
RECIPES = [
    {"objective": "cost", "smoothing": 0.2},
    {"objective": "coverage", "backbone": "gcn", "loss": "mse"},
    {"backbone": "sgc", "loss": "hinge", "monitor": "error"},
    {"backbone": "appnp", "consistency": 2, "monitor": "calibrated", "loss": "gce"},
    {"backbone": "sage", "loss": "mae", "ensemble": 2},
    {"backbone": "sage", "backbone.layers": 4, "backbone.residual": True, "backbone.norm": "batch"},
    {"backbone": "gcn", "backbone.layers": 3, "backbone.norm": "layer"},
]
each_recipe = pytest.mark.parametrize("keys", RECIPES, ids=lambda keys: "-".join(map(str, keys.values())))


def fit(keys, seeds=(0,), graph=GRAPH, **options):
    config = learner_from_keys({"max_epochs": 6, "lr": 0.02, **keys})
    return fit_seeds(graph, config, [task_for(Y, seed) for seed in seeds], **options)


def accuracy(result, graph=GRAPH):
    logits = result.model.scores(graph, TEST, known=task_for(Y).train).logits
    return (logits.argmax(1) == Y[TEST]).mean()


def assert_same_fits(first, second, graph=GRAPH, tolerance=1e-4):
    for result, expected in zip(first, second, strict=True):
        assert (result.epochs, result.best_epoch) == (expected.epochs, expected.best_epoch)
        np.testing.assert_allclose(result.curve, expected.curve, atol=tolerance, rtol=0)
        expected_logits = expected.model.scores(graph).logits
        np.testing.assert_allclose(result.model.scores(graph).logits, expected_logits, atol=tolerance, rtol=0)


@each_recipe
def test_learns(keys):
    assert accuracy(fit({**keys, "max_epochs": 80})[0]) > 0.8


@each_recipe
@pytest.mark.parametrize("sparse", [False, True])
def test_replicas_equal_single_fits(keys, sparse):
    graph = awkward_graph(1, nodes=150, edges=400, sparse=sparse)
    together = fit(keys, [0, 1, 2], graph)
    assert_same_fits(together, [fit(keys, [seed], graph)[0] for seed in (0, 1, 2)], graph)
    assert not np.allclose(together[0].curve, together[1].curve)


@each_recipe
def test_batches_and_threads_change_no_bit_of_a_fit(keys, monkeypatch):
    keys = {**keys, "max_epochs": 150, "patience": 8}
    together = fit(keys, range(5))
    assert_same_fits(together, fit(keys, range(5), threads=2), tolerance=0)
    monkeypatch.setattr(passes, "CPU_PASS_BYTES", 0)
    assert_same_fits(together, fit(keys, range(5)), tolerance=0)


@pytest.mark.parametrize("keys", [*RECIPES[:2], RECIPES[3], RECIPES[5], {"backbone.labels": 0.5}], ids=str)
def test_seeds_with_splits_of_their_own_share_a_pass_which_changes_no_bit(keys):
    config = learner_from_keys({"max_epochs": 30, "patience": 4, "lr": 0.02, **keys})
    tasks = []
    for seed in range(3):
        train, val, _ = np.split(np.random.default_rng(seed).permutation(150), [77, 130])
        tasks.append(Task(seed, CLASSES, Labelled(train, Y[train]), Labelled(val, Y[val]), pooled=True))
    together = fit_seeds(GRAPH, config, tasks)
    assert len({result.seconds for result in together}) == 1
    assert_same_fits(together, [fit_seeds(GRAPH, config, [task])[0] for task in tasks], tolerance=0)
    (apart,) = fit_seeds(GRAPH, config, [replace(tasks[0], pooled=False)])
    np.testing.assert_allclose(together[0].curve[:4], apart.curve[:4], rtol=1e-3)


def test_small_receptive_fields_are_not_pooled():
    task, config = task_for(Y), Network.from_keys({"backbone": "gcn"})
    assert not passes.pooling_pays(GRAPH, config, replace(task, train=task.train[:3], val=task.val[:3]), "cpu")


@pytest.mark.parametrize("keys", [{"objective": "coverage"}, {"backbone.labels": 0.5}, {"consistency": 1}])
def test_folds_that_share_a_pass_train_as_they_would_alone(keys):
    network, task = Network.from_keys({"backbone": "gcn", "max_epochs": 20, **keys}), task_for(Y)
    folds = [replace(task, train=task.train[first:][:20], val=task.val[first:][:20]) for first in (0, 10)]
    together = network.fit(GRAPH, folds, Hardware(), lambda share: None)
    for fold, shared in zip(folds, together, strict=True):
        np.testing.assert_allclose(shared.curve, fit_seeds(GRAPH, network, [fold])[0].curve, rtol=2e-3)


def test_without_validation_nodes_the_weights_are_a_running_mean_that_late_epochs_leave_alone():
    config, task = Network.from_keys({"backbone": "gcn", "max_epochs": 20}), replace(task_for(Y), val=NO_LABELS)
    batch = Batch(config, Subgraphs.of(GRAPH, config, [task], CPU), [Replica(task, 0)])
    mean = batch.weights["weight1"].detach().clone()
    for epoch in range(25):  # on a GPU, stopped replicas ride along
        batch.epoch()
        mean = (mean + batch.weights["weight1"].detach()) / 2 if epoch < 20 else mean
    torch.testing.assert_close(batch.result(0).weights["weight1"], mean[0])


def test_the_blend_is_the_same_on_any_number_of_threads():
    shares = []
    threaded = fit({"backbone": "auto", "ensemble": 2}, [0, 1], threads=7, progress=shares.append)
    assert_same_fits(threaded, fit({"backbone": "auto", "ensemble": 2}, [0, 1]), tolerance=0)
    assert max(shares) == 1


def test_rescale_gives_length_one_to_rows_that_sum_to_one_and_leaves_other_features():
    counts = learnable_graph(sparse=True)[0]
    shares = GraphArrays(csr_array(normalize(counts.x, "l1")), counts.edge_index)
    unit = GraphArrays(csr_array(normalize(counts.x, "l2")), counts.edge_index)
    (rescaled,), (expected,) = fit({"rescale": True}, graph=shares), fit({}, graph=unit)
    np.testing.assert_allclose(rescaled.model.scores(shares).logits, expected.model.scores(unit).logits, atol=1e-4)
    assert not counts.rows_sum_to_one and not GRAPH.rows_sum_to_one


def test_epochs_after_stopping_leave_no_trace():
    keys = {"backbone": "gcn", "max_epochs": 40, "patience": 2, "lr": 0.3}
    config, task = learner_from_keys(keys), task_for(Y)
    batch = Batch(config, Subgraphs.of(GRAPH, config, [task], CPU), [Replica(task, 0)])
    for _ in range(70):
        batch.epoch()
    (expected,), result = fit(keys), batch.result(0)
    assert expected.epochs < 40
    np.testing.assert_allclose(result.curve, expected.curve, rtol=1e-5)
    torch.testing.assert_close(result.weights["weight1"], expected.model.weights["weight1"][0])


def test_the_loop_equals_pyg_with_torch_adam():
    keys = {"backbone": "gcn", "backbone.dropout": 0, "max_epochs": 15, "weight_decay": 0.01, "smoothing": 0.1}
    config, task = learner_from_keys({**keys, "lr": 0.02}), task_for(Y)
    start = Batch(config, Subgraphs.of(GRAPH, config, [task], CPU), [Replica(task, 0)]).weights
    layers = torch.nn.ModuleList([GCNConv(12, 16), GCNConv(16, CLASSES)])
    for number, layer in enumerate(layers, 1):
        layer.lin.weight.data = start[f"weight{number}"].data[0].T.clone()
    x, y, edges = torch.tensor(GRAPH.x), torch.tensor(Y), torch.tensor(GRAPH.edge_index).unique(dim=1)

    def loss(part):
        logits = layers[1](layers[0](x, edges).relu(), edges)
        return functional.cross_entropy(logits[part.nodes], y[part.nodes], label_smoothing=0.1)

    optimiser, curve = torch.optim.Adam(layers.parameters(), 0.02, weight_decay=0.01), []
    for _ in range(15):
        optimiser.zero_grad()
        (training := loss(task.train)).backward()
        optimiser.step()
        curve.append([training.item(), loss(task.val).item()])
    np.testing.assert_allclose(fit(keys)[0].curve, curve, atol=1e-4)


def test_stops_after_patience_and_restores_the_best_weights():
    fits = fit({"backbone": "gcn", "max_epochs": 500, "patience": 7, "lr": 0.1}, range(4))
    assert len({result.epochs for result in fits}) > 1
    for result in fits:
        assert result.best_epoch == result.curve[:, 1].argmin() + 1 == result.epochs - 7
        logits = result.model.scores(GRAPH, np.arange(40, 90)).logits
        loss = functional.cross_entropy(torch.tensor(logits), torch.tensor(Y[40:90]))
        assert loss.item() == pytest.approx(result.curve[:, 1].min(), abs=1e-5)


def test_seeds_with_their_own_labels_or_nodes_get_their_own_fits():
    config, task = learner_from_keys({"max_epochs": 4}), task_for(Y)
    flipped = replace(task, train=Labelled(task.train.nodes, (task.train.labels + 1) % CLASSES))
    tasks = [task, task_for(Y, train=slice(100, 130)), flipped]
    assert_same_fits(fit_seeds(GRAPH, config, tasks), [fit_seeds(GRAPH, config, [task])[0] for task in tasks])


@pytest.mark.parametrize("monitor", ["objective", "error"])
def test_divergence_is_a_status(monitor):
    (result,) = fit({"backbone": "gcn", "lr": 1e30, "max_epochs": 50, "monitor": monitor})
    assert (result.status, result.model) == ("diverged", None)
    assert result.epochs < 50


def test_auto_leans_on_the_graph_only_where_it_helps():
    random_edges = np.random.default_rng(0).integers(150, size=(2, 900))
    useless_edges = GraphArrays(learnable_graph(signal=1.5)[0].x, random_edges)
    weak_features = learnable_graph(signal=0.6)[0]
    for graph, leaders in (useless_edges, {"mlp", "sage"}), (weak_features, {"appnp", "gat", "sage"}):
        (result,) = fit({"backbone": "auto", "max_epochs": 100}, graph=graph)
        assert result.model.parts()[0].learner.backbone.kind in leaders
        assert accuracy(result, graph) > 0.8


@pytest.mark.parametrize("keys", [{"backbone": "auto"}, RECIPES[1], {"backbone": "tests.core.plugins:Net"}], ids=str)
def test_a_stored_model_gives_the_same_scores(keys):
    graph = learnable_graph(sparse=True)[0]
    model = fit({**keys, "ensemble": 2}, graph=graph)[0].model
    description, arrays = StoredScorer.of(model)
    restored = (
        StoredScorer.model_validate_json(description.model_dump_json()).restore(arrays, 12, CLASSES).scores(graph)
    )
    np.testing.assert_equal(vars(restored), vars(model.scores(graph)))
    np.testing.assert_allclose(model.scores(graph, np.array([5, 1, 5])).logits, restored.logits[[5, 1, 5]], atol=1e-5)


def test_a_users_module_learns_repeatably_and_leaves_torch_as_it_was():
    keys = {"backbone": "tests.core.plugins:Net", "objective": "cost", "max_epochs": 60}
    before = torch.get_rng_state(), torch.get_num_threads()
    fits = fit(keys, [0, 1])
    assert torch.equal(torch.get_rng_state(), before[0]) and torch.get_num_threads() == before[1]
    assert accuracy(fits[0]) > 0.8
    assert fits[0].model.weights["norm.running_mean"].abs().sum() > 0
    assert_same_fits(fits[1:], fit(keys, [1]))


def test_a_users_loss_joins_smoothing_and_the_cost_term():
    keys = RECIPES[0]
    assert_same_fits(fit({**keys, "loss": "tests.core.plugins:cross_entropy"}, [0, 1]), fit(keys, [0, 1]))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"loss": "tests.core.plugins:one_number"}, "a price per label"),
        ({"backbone": "tests.core.plugins:WrongShape"}, r"returned shape \(150, 1\)"),
        ({"backbone": "tests.core.plugins:one_number"}, "Cannot build"),
        ({"backbone": "no_such_module:Net"}, "Cannot import no_such_module:Net"),
    ],
)
def test_a_broken_plugin_is_named(keys, message):
    with pytest.raises(InputError, match=message):
        fit(keys)


def test_a_graph_too_large_for_memory_is_refused_with_the_estimate():
    huge = GraphArrays(np.broadcast_to(np.float32(1), (memory.machine_bytes() // 400, 100)), GRAPH.edge_index)
    with pytest.raises(InputError, match=r"needs about [\d,.]+ GB"):
        fit({}, graph=huge)


def test_an_mlp_needs_memory_for_its_own_rows_alone(monkeypatch):
    graph = GraphArrays(np.broadcast_to(np.float32(1), (10**7, 34)), np.broadcast_to(np.int32(0), (2, 10**8)))
    monkeypatch.setattr(memory, "machine_bytes", lambda: 8 * 10**9)
    assert memory.passes_that_fit(graph, Network.from_keys({"backbone": "mlp"}), task_for(Y)) > 1


@pytest.mark.parametrize("backbone", ["gat", "gcn", "sage"])
@pytest.mark.parametrize("sparse", [True, False])
def test_a_network_shared_among_threads_equals_one_in_a_single_span(backbone, sparse, monkeypatch):
    graph, tasks = learnable_graph(sparse=sparse)[0], [task_for(Y)]
    config = learner_from_keys({"backbone": backbone, "max_epochs": 10})
    (whole,) = fit_seeds(graph, config, tasks)
    monkeypatch.setattr(row_chunks, "KERNEL_CHUNK_ROWS", 7)
    (in_turn,), (threaded,) = (fit_seeds(graph, config, tasks, threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal(threaded.curve, in_turn.curve)
    np.testing.assert_allclose(threaded.curve, whole.curve, rtol=1e-4)
