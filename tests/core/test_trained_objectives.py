"""An objective with parameters, or one that reads the graph or the hidden layer, trains as in plain PyTorch."""

import copy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import LazyLinear, Linear, Module, Parameter, functional
from torch_geometric.nn import GCNConv
from torch_geometric.utils import coalesce, remove_self_loops

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.backbones import Gcn
from nodecwr.core.devices import Hardware
from nodecwr.core.training import initial_weights
from nodecwr.core.types import NO_LABELS
from nodecwr.core.views import Subgraphs
from nodecwr.errors import InputError
from nodecwr.learners import learner_from_keys
from nodecwr.learners.seeds import fit_seeds
from tests.core.graphs import CLASSES, CPU, learnable_graph, task_for
from tests.core.test_plugins import DEVICES, saved_and_loaded

GRAPH, Y = learnable_graph(signal=0.3)
OTHER_GRAPH = learnable_graph(seed=1, nodes=170)[0]
TASK = task_for(Y, train=slice(100, 20, -2), val=slice(101, 150))
SCHEDULE = {"max_epochs": 40, "patience": 3, "lr": 0.1, "weight_decay": 0.01}
CONFIDNET = "examples.confidnet:ConfidNet"
FORWARD = "examples.forward_correction:ForwardCorrection"
MODULE = "tests.core.plugins:Plain"
WEIGHT_SEED, _, OBJECTIVE_SEED = map(int, np.random.SeedSequence([0, 0]).generate_state(3))


class Smooth(Module):
    """It pulls each node's logits towards those of the nodes that send to it, through a learnt matrix."""

    def __init__(self, *, num_classes):
        super().__init__()
        self.compatibility = Parameter(torch.eye(num_classes))

    def loss(self, logits, labels, all_logits, edge_index, nodes):
        sources, targets = edge_index
        distances = (all_logits[sources] @ self.compatibility - all_logits[targets]).square()
        return functional.cross_entropy(all_logits[nodes], labels) + 0.1 * distances.mean()


class FixedHead(Module):
    """Its gradient reaches the backbone through the hidden layer, and it keeps statistics and a plain attribute."""

    def __init__(self):
        super().__init__()
        self.norm, self.head = torch.nn.BatchNorm1d(16, affine=False), Linear(16, 1)
        self.calls = 0

    def loss(self, logits, labels, hidden, epoch):
        self.calls += 1
        head_loss = (self.selection(logits, hidden) - labels).square().mean() if epoch > 1 else 0
        return functional.cross_entropy(logits, labels) + 0.1 * head_loss

    def selection(self, logits, hidden):
        return self.head(hidden + 0.01 * self.norm(hidden))[:, 0] + 0.01 * self.calls


class Recording:
    calls = []  # noqa: RUF012

    def loss(self, logits, labels, nodes, edge_index, hidden):
        self.calls.append(SimpleNamespace(logits=logits, labels=labels, nodes=nodes, edges=edge_index, hidden=hidden))
        return functional.cross_entropy(logits, labels)


class RecordingAll(Recording):
    def loss(self, logits, labels, nodes, edge_index, hidden, all_logits):
        assert torch.equal(all_logits[nodes], logits) and edge_index.max() < len(all_logits)
        value = super().loss(logits, labels, nodes, edge_index, hidden)
        self.calls[-1].all_logits = all_logits
        return value


class Doubled(Gcn):
    def logits(self, weights, subgraph, dropouts):
        return 2 * super().logits(weights, subgraph, dropouts)


def learner(objective, **keys):
    path = objective if ":" in objective else f"{__name__}:{objective}"
    config = learner_from_keys(SCHEDULE | {"backbone": "gcn", "objective": path} | keys)
    config.check_plugins()
    return config


def fit(objective, tasks=(TASK,), device="cpu", **keys):
    return fit_seeds(GRAPH, learner(objective, **keys), tasks, device=device)


def tensors(graph):
    return torch.tensor(graph.x), coalesce(remove_self_loops(torch.tensor(graph.edge_index))[0], sort_by_row=False)


class PygGcn(Module):
    """It starts from the weights of seed 0."""

    def __init__(self):
        super().__init__()
        self.first, self.second = GCNConv(12, 16), GCNConv(16, CLASSES)
        weights = initial_weights(learner_from_keys({"backbone": "gcn"}), 12, CLASSES, WEIGHT_SEED)
        self.first.lin.weight.data = weights["weight1"].data.T.clone()
        self.second.lin.weight.data = weights["weight2"].data.T.clone()

    def forward(self, x, edge_index):
        hidden = self.first(x, edge_index).relu()
        return self.second(hidden, edge_index), hidden


def in_plain_pytorch(extra, loss, monitor="loss"):
    """Train a GCN and `extra` under one optimiser. `loss(logits, hidden, nodes, epoch)` gets every node's outputs."""
    network = PygGcn()
    both = torch.nn.ModuleList([network, extra])
    adam = torch.optim.Adam(both.parameters(), SCHEDULE["lr"], weight_decay=SCHEDULE["weight_decay"])
    train_nodes, val_nodes = torch.tensor(TASK.train.nodes.copy()), torch.tensor(TASK.val.nodes)
    best, best_epoch, lowest = None, 0, np.inf
    for epoch in range(1, SCHEDULE["max_epochs"] + 1):
        both.train()
        adam.zero_grad()
        loss(*network(*tensors(GRAPH)), train_nodes, epoch).backward()
        adam.step()
        both.eval()
        with torch.no_grad():
            logits, hidden = network(*tensors(GRAPH))
            value = functional.cross_entropy(logits[val_nodes], LABELS[val_nodes])
            if monitor == "objective":
                value = loss(logits, hidden, val_nodes, epoch)
        if value < lowest:
            best, best_epoch, lowest = copy.deepcopy(both).requires_grad_(False), epoch, value
        elif epoch - best_epoch == SCHEDULE["patience"]:
            break
    return *best, best_epoch


LABELS = torch.tensor(Y)


def assert_same_model(ours, network, best_epoch, selection=None):
    assert 1 < ours.best_epoch == best_epoch < ours.epochs
    for graph in (GRAPH, OTHER_GRAPH):
        logits, hidden = network(*tensors(graph))
        for model in (ours.model, saved_and_loaded(ours.model)):
            np.testing.assert_allclose(model.scores(graph).logits, logits, atol=2e-3)
            if selection:
                nodes = np.array([7, 3, 140, 3])
                np.testing.assert_allclose(model.scores(graph).selection, selection(logits, hidden), atol=2e-3)
                np.testing.assert_allclose(
                    model.scores(graph, nodes).selection, selection(logits, hidden)[nodes], atol=2e-3
                )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("monitor", ["loss", "objective"])
def test_forward_correction_equals_plain_pytorch(monitor, device):
    matrix = torch.nn.ParameterList([(0.7 * torch.eye(CLASSES) + 0.1).log() - np.log(0.1)])

    def loss(logits, hidden, nodes, epoch):
        transition = matrix[0].softmax(1)
        likelihoods = (logits[nodes].softmax(1) * transition.T[LABELS[nodes]]).sum(1)
        return -likelihoods.log().mean() + 0.1 * transition.trace() / CLASSES

    network, best_matrix, best_epoch = in_plain_pytorch(matrix, loss, monitor)
    (ours,) = fit(FORWARD, device=device, monitor=monitor, **{"backbone.dropout": 0})
    assert_same_model(ours, network, best_epoch)
    saved = ours.model.parts()[0].arrays["nodecwr.objective.transition_logits"]
    np.testing.assert_allclose(saved[0], best_matrix[0], atol=2e-3)


@pytest.mark.parametrize("monitor", ["loss", "objective"])
def test_confidnet_equals_plain_pytorch(monitor):
    # The lazy layer draws its weights in the first epoch, so they are read from a fit that cannot move them.
    (unmoved,) = fit(CONFIDNET, max_epochs=1, lr=1e-12)
    initial = load_objective(unmoved.model).head
    head = torch.nn.Sequential(Linear(16, 32), torch.nn.ReLU(), Linear(32, 1))
    head.load_state_dict(initial.state_dict())

    def loss(logits, hidden, nodes, epoch):
        node_losses = functional.cross_entropy(logits[nodes], LABELS[nodes], reduction="none")
        errors = head(hidden[nodes].detach()).sigmoid().flatten() - (-node_losses.detach()).exp()
        return node_losses.mean() + errors.square().mean()

    network, best_head, best_epoch = in_plain_pytorch(head, loss, monitor)
    (ours,) = fit(CONFIDNET, monitor=monitor, **{"backbone.dropout": 0})
    assert_same_model(ours, network, best_epoch, lambda logits, hidden: best_head(hidden)[:, 0])


def load_objective(model):
    from nodecwr.core.objective_instance import ObjectiveInstance, load_instance

    objective = model.network.objective
    weights = {name: weight[0] for name, weight in model.weights.items()}
    return load_instance(lambda seed: ObjectiveInstance("", objective.new(CLASSES, seed)), weights).plugin


@pytest.mark.parametrize("device", DEVICES)
def test_a_head_with_buffers_attributes_and_a_warm_up_equals_plain_pytorch(device):
    torch.manual_seed(OBJECTIVE_SEED)
    head = FixedHead()
    network, best_head, best_epoch = in_plain_pytorch(
        head, lambda logits, hidden, nodes, epoch: head.loss(logits[nodes], LABELS[nodes], hidden[nodes], epoch)
    )
    (ours,) = fit("FixedHead", device=device, **{"backbone.dropout": 0})
    assert_same_model(ours, network, best_epoch, best_head.selection)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("monitor", "pooled"), [("loss", False), ("loss", True), ("objective", False)])
def test_an_objective_on_the_whole_graph_equals_plain_pytorch(monitor, pooled, device):
    smooth = Smooth(num_classes=CLASSES)
    edge_index = tensors(GRAPH)[1]
    network, _, best_epoch = in_plain_pytorch(
        smooth,
        lambda logits, hidden, nodes, epoch: smooth.loss(None, LABELS[nodes], logits, edge_index, nodes),
        monitor,
    )
    config = learner("Smooth", monitor=monitor, **{"backbone.dropout": 0})
    (ours,) = config.fit(GRAPH, [replace(TASK, pooled=pooled)], Hardware(device), lambda share: None)
    assert_same_model(ours, network, best_epoch)


@pytest.mark.parametrize("objective", ["Smooth", FORWARD])
def test_a_users_module_trains_with_an_objectives_parameters(objective):
    (result,) = fit(objective, backbone=MODULE, ensemble=2)
    model = saved_and_loaded(result.model)
    np.testing.assert_array_equal(model.scores(GRAPH).logits, result.model.scores(GRAPH).logits)
    (matrices,) = [array for name, array in model.parts()[0].arrays.items() if array.shape == (2, CLASSES, CLASSES)]
    assert not np.allclose(*matrices) and matrices[0, 0, 1] != 0


@pytest.mark.parametrize("objective", ["FixedHead", CONFIDNET])
def test_seeds_and_folds_share_no_parameters(objective):
    tasks = [replace(TASK, seed=seed) for seed in range(4)]
    together = fit(objective, tasks, ensemble=2)
    assert len({result.epochs for result in together}) > 1, "some seeds should leave the pass early"
    for task, beside in zip(tasks, together, strict=True):
        (alone,) = fit(objective, [task], ensemble=2)
        np.testing.assert_array_equal(alone.model.scores(GRAPH).selection, beside.model.scores(GRAPH).selection)

    folds = [replace(TASK, train=TASK.train[fold::2]) for fold in range(2)]
    config = learner(objective, max_epochs=5)
    for task, beside in zip(folds, config.fit(GRAPH, folds, Hardware(), lambda share: None), strict=True):
        (alone,) = fit_seeds(GRAPH, config, [task])
        np.testing.assert_allclose(alone.model.scores(GRAPH).selection, beside.model.scores(GRAPH).selection, atol=1e-3)


def test_a_watched_fit_shows_its_current_head_and_trains_as_an_unwatched_one():
    watched = {}
    task = replace(TASK, watch=lambda epoch, scores: watched.update({epoch: scores()}))
    (result,) = fit(CONFIDNET, [task])
    expected = fit(CONFIDNET)[0].model.scores(GRAPH, TASK.val.nodes).selection
    np.testing.assert_array_equal(result.model.scores(GRAPH, TASK.val.nodes).selection, expected)
    np.testing.assert_allclose(watched[result.best_epoch].selection, expected, atol=1e-5)


def test_without_validation_nodes_the_last_epochs_objective_is_kept():
    (result,) = fit("FixedHead", [replace(TASK, val=NO_LABELS)], max_epochs=6)
    assert load_objective(result.model).calls == 6


@pytest.mark.parametrize(
    ("keys", "last_layer"),
    [
        ({"backbone": "mlp"}, ("weight2", "bias2")),
        ({"backbone": "appnp", "backbone.teleport": 1}, ("weight2", "bias2")),
        ({"backbone.residual": True, "backbone.norm": "batch"}, ("weight_out", "bias_out")),
    ],
    ids=str,
)
@pytest.mark.parametrize("objective", ["Recording", "RecordingAll"])
def test_hidden_is_what_the_last_layer_reads(objective, keys, last_layer):
    keys = keys | {"backbone.dropout": 0, "max_epochs": 1}
    fit(objective, **keys)
    call = Recording.calls[-1]
    weights = initial_weights(learner(objective, **keys), 12, CLASSES, WEIGHT_SEED)
    weight, bias = (weights[name] for name in last_layer)
    torch.testing.assert_close(call.hidden @ weight + bias, call.logits)
    assert call.nodes.tolist() == TASK.train.nodes.tolist() and call.labels.tolist() == TASK.train.labels.tolist()
    assert torch.equal(call.edges, tensors(GRAPH)[1])


@pytest.mark.parametrize(("backbone", "width"), [("gat", 64), ("sage", 64), (f"{__name__}:Doubled", 16)])
def test_hidden_does_not_depend_on_which_other_nodes_get_logits(backbone, width):
    for objective in ("Recording", "RecordingAll"):
        fit(objective, backbone=backbone, max_epochs=1)
    in_field, in_graph = Recording.calls[-2:]
    assert in_field.hidden.shape == (len(TASK.train.nodes), width)
    torch.testing.assert_close(in_field.hidden, in_graph.hidden)


def test_only_an_objective_that_names_all_logits_pays_for_the_whole_graph():
    for objective, rows in ("Recording", len(TASK.train.nodes)), ("RecordingAll", GRAPH.num_nodes):
        subgraphs = Subgraphs.of(GRAPH, learner(objective, backbone="mlp"), [TASK], CPU)
        assert (len(subgraphs.train.nodes), len(subgraphs.val.nodes)) == (rows, len(TASK.val.nodes))


def test_an_inductive_split_shows_only_the_training_graph():
    earlier = GraphArrays(GRAPH.x[:101], GRAPH.edge_index[:, GRAPH.edge_index.max(0) < 101])
    fit_seeds(GraphArrays(GRAPH.x, GRAPH.edge_index, earlier), learner("RecordingAll", max_epochs=2), [TASK])
    call = Recording.calls[-1]
    assert len(call.all_logits) == 101 and torch.equal(call.edges, tensors(earlier)[1])


class Mean(Module):
    def loss(self, logits, labels):
        return functional.cross_entropy(logits, labels)


class AsksForFeatures:
    def loss(self, logits, labels, x): ...


class AsksForNodeCount(Mean):
    def __init__(self, num_classes, num_nodes): ...


class SelectsByEdges(Mean):
    def selection(self, logits, edge_index=None): ...


class SelectsByLabels(Mean):
    def selection(self, logits, labels): ...


class OutputForEachClass(Mean):
    def __init__(self, num_classes):
        super().__init__()
        self.extra_outputs = num_classes


class SharesItsHead(Mean):
    def __init__(self, head=Linear(1, 1)):  # noqa: B008
        super().__init__()
        self.head = head


@pytest.mark.parametrize(
    ("objective", "keys", "message"),
    [
        ("AsksForFeatures", {}, "argument: 'x'"),
        ("AsksForNodeCount", {}, "needs a value for objective.num_nodes.$"),
        ("SelectsByEdges", {}, "selection cannot be given edge_index"),
        ("SelectsByLabels", {}, "selection must take logits.*'labels'"),
        ("OutputForEachClass", {}, "extra_outputs may not depend on num_classes"),
        ("SharesItsHead", {}, "the same parameter head.weight"),
        ("FixedHead", {"monitor": "objective"}, "changes from epoch to epoch"),
        (CONFIDNET, {"backbone": "sgc"}, "asks for hidden, and backbone=sgc"),
        (CONFIDNET, {"backbone.layers": 1}, "asks for hidden, and backbone=gcn"),
        (CONFIDNET, {"backbone": MODULE}, f"asks for hidden, and backbone={MODULE}"),
    ],
)
def test_what_cannot_be_given_is_refused_by_name_before_training(objective, keys, message):
    with pytest.raises(InputError, match=message):
        learner(objective, **keys)


class HeadOutsideTheLoss(Mean):
    def __init__(self):
        super().__init__()
        self.head = LazyLinear(1, bias=False)

    def selection(self, logits):
        return self.head(logits)[:, 0]


class MadeInLoss(Module):
    def loss(self, logits, labels):
        self.scale = Parameter(torch.ones(()))
        return functional.cross_entropy(self.scale * logits, labels)


class HidesItsState(Module):
    def __init__(self):
        super().__init__()
        self.notes = SimpleNamespace(calls=0)

    def loss(self, logits, labels):
        self.notes.calls += 1
        return functional.cross_entropy(logits, labels)

    def selection(self, logits):
        return logits.amax(1) + self.notes.calls


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        ("HeadOutsideTheLoss", "parameter head.weight, which nothing would train. .* no gradient"),
        ("MadeInLoss", "parameter scale, which nothing would train"),
        ("HidesItsState", "cannot be saved"),
    ],
)
def test_what_would_not_be_trained_or_saved_is_refused(objective, message):
    with pytest.raises(InputError, match=message):
        fit(objective, max_epochs=3)


class TwoClassesOnly(Mean):
    def __init__(self, num_classes=7):
        super().__init__()
        assert num_classes == 2


def test_num_classes_comes_from_the_data_unless_a_key_sets_it():
    assert learner("TwoClassesOnly").objective.defaults() == {}
    with pytest.raises(InputError, match="Cannot build"):
        fit("TwoClassesOnly")
    assert fit("TwoClassesOnly", max_epochs=1, **{"objective.num_classes": 2})[0].status == "ok"


@pytest.mark.parametrize(("objective", "monitor"), [("Mean", "objective"), (FORWARD, "loss"), ("Recording", "loss")])
def test_an_objective_with_parameters_or_further_inputs_stops_on_the_loss(objective, monitor):
    assert learner(objective).monitor_used == monitor
