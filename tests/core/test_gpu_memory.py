"""What the GPU's path allocates, seen on the meta device, where tensors have shapes and no values."""

import weakref
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from nodecwr.core import passes
from nodecwr.core.arrays import GraphArrays
from nodecwr.core.config import TrainConfig
from nodecwr.core.devices import Hardware
from nodecwr.core.memory import replicas_that_fit
from nodecwr.core.training import Batch, Replica
from nodecwr.core.types import NO_LABELS
from nodecwr.core.views import Subgraphs
from nodecwr.data.encoding import Encoding
from nodecwr.data.load import load_graph
from nodecwr.data.splits import SplitConfig, make_split
from nodecwr.errors import NodecwrError
from tests.core.graphs import CPU, task_for
from tests.core.test_training import GRAPH, Y, each_recipe

META = torch.device("meta")


class Peak(TorchDispatchMode):
    """The most bytes that were alive at once. Tensors that are made from arrays come through `watch`."""

    def __init__(self):
        super().__init__()
        self.alive, self.most = weakref.WeakKeyDictionary(), 0

    def watch(self, result):
        for tensor in tree_leaves(result):
            if torch.is_tensor(tensor) and tensor.is_meta:
                self.alive[tensor.untyped_storage()] = tensor.untyped_storage().nbytes()
        self.most = max(self.most, sum(self.alive.values()))
        return result

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return self.watch(operation(*args, **kwargs or {}))


def batch_on_meta(graph, config, task, count):
    return Batch(config, Subgraphs.of(graph, config, [task], META), [Replica(task, member) for member in range(count)])


@pytest.fixture
def peak_bytes(monkeypatch):
    def measure(graph, config, task, count):
        with Peak() as peak, monkeypatch.context() as patch:
            patch.setattr(torch, "tensor", lambda *given, make=torch.tensor, **more: peak.watch(make(*given, **more)))
            batch = batch_on_meta(graph, config, task, count)
            batch.epoch()
            batch.epoch()
        return peak.most

    return measure


@each_recipe
def test_an_epoch_never_reads_a_value_back_from_the_device(keys):
    batch = batch_on_meta(GRAPH, TrainConfig.from_keys(keys), task_for(Y), 2)

    def state():
        return [value for part in (batch, batch.stopping) for value in vars(part).values() if torch.is_tensor(value)]

    before = state()
    batch.epoch()
    assert all(old is new for old, new in zip(before, state(), strict=True)), "a CUDA graph needs fixed addresses"


@pytest.mark.parametrize("keys", [{"backbone.labels": 0.5, "backbone.residual": True}, {"consistency": 1}])
def test_nor_does_an_epoch_of_folds_without_validation(keys):
    config, task = TrainConfig.from_keys({"backbone": "sage", **keys}), task_for(Y)
    folds = [replace(task, train=task.train[first:][:20], val=NO_LABELS) for first in (0, 10)]
    batch = Batch(config, Subgraphs.of(GRAPH, config, folds, META), [Replica(fold, 0) for fold in folds])
    batch.epoch()
    assert batch.train_view.rows.shape == (2, 20)


def test_ten_seeds_on_computers_take_under_two_gigabytes(benchmark_data, peak_bytes):
    graph = load_graph("computers")
    arrays, task = Encoding.fit(graph).apply(graph), make_split(graph, SplitConfig(), seed=0).task
    assert arrays.x.size * 12 < peak_bytes(arrays, TrainConfig(), task, 10) < 2e9


@each_recipe
@pytest.mark.parametrize(("degree", "density"), [(4, 1), (100, 0.3)])
def test_a_pass_keeps_to_the_bytes_that_it_was_sized_for(keys, degree, density, peak_bytes):
    random, nodes, room = np.random.default_rng(0), 3_000, 200e6
    x = sparse.random_array((nodes, 200), density=density, dtype=np.float32, rng=random).tocsr()
    graph = GraphArrays(x.toarray() if density == 1 else x, random.integers(nodes, size=(2, degree * nodes)))
    config, task = TrainConfig.from_keys(keys), task_for(np.arange(nodes) % 3, 0, slice(2_000), slice(2_000, None))
    count = replicas_that_fit(graph, config, task, len(Subgraphs.of(graph, config, [task], META).train.nodes), room)
    assert count > 1
    assert room / 20 < peak_bytes(graph, config, task, count) < room


@pytest.mark.parametrize("required", [False, True])
@pytest.mark.parametrize(("room", "tried"), [(2, [8, 4, 2, 2, 2, 2]), (0, [8, 4, 2, 1])])
def test_a_pass_is_halved_until_it_fits_and_the_cpu_takes_what_is_left(room, tried, required, monkeypatch):
    """`test_on_a_gpu.py` does this with a real allocator."""
    seen, train, card = [], passes.train, torch.device("cpu", 0)

    def train_within_room(config, subgraphs, replicas, on_epochs):
        if subgraphs.device == card:
            seen.append(len(replicas))
            if len(replicas) > room:
                raise torch.OutOfMemoryError
        return train(config, subgraphs, replicas, on_epochs)

    def curves(hardware):
        tasks = [task_for(Y, seed) for seed in range(8)]
        workload = passes.Workload.of(TrainConfig(max_epochs=3), GRAPH, tasks)
        return [fit.curve for fit in passes.train_in_passes([workload], hardware, id)]

    assert card != CPU
    monkeypatch.setattr(passes, "GPU", card)
    monkeypatch.setattr(passes, "train", train_within_room)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda: SimpleNamespace(total_memory=1e9))
    if required and not room:
        with pytest.raises(NodecwrError, match="too little free memory"):
            curves(Hardware("cuda", gpu_required=True))
    else:
        np.testing.assert_array_equal(curves(Hardware("cuda", gpu_required=required)), curves(Hardware()))
    assert seen == tried
