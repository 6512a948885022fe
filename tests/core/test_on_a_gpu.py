"""Whole fits on a real card. Without one, these are skipped."""

import gc
from contextlib import contextmanager

import numpy as np
import pytest
import torch

from nodecwr.core import passes, probe
from nodecwr.core.arrays import GraphArrays
from nodecwr.errors import NodecwrError
from nodecwr.learners.network import Network
from nodecwr.learners.seeds import fit_seeds
from tests.core.forms import needs_gpu
from tests.core.graphs import awkward_graph, learnable_graph, task_for
from tests.core.test_training import GRAPH, RECIPES, Y, accuracy, assert_same_fits, each_recipe, fit

pytestmark = needs_gpu
MB = 2**20


@contextmanager
def card_with(room):
    """This process's allocator refuses more, as it would on a small or crowded card."""
    probe.gpu_fault()
    gc.collect()
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties().total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + room) / total)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.fixture(scope="module")
def large():
    """A function that fits some seeds on a graph where a replica takes about 100 MB."""
    random, nodes = np.random.default_rng(0), 60_000
    graph = GraphArrays(random.standard_normal((nodes, 16), np.float32), random.integers(nodes, size=(2, 300_000)))
    y, config = random.integers(3, size=nodes), Network(max_epochs=4)
    tasks = [task_for(y, seed, slice(0, 50_000), slice(50_000, None)) for seed in range(8)]
    return graph, lambda **options: fit_seeds(graph, config, tasks, **options)


@pytest.fixture
def pass_sizes(monkeypatch):
    sizes, train = [], passes.train
    monkeypatch.setattr(passes, "train", lambda *given: sizes.append(len(given[2])) or train(*given))
    return sizes


def test_the_probe_passes():
    assert probe.gpu_fault() is None
    assert probe.choose_device(None) == "cuda"


@pytest.mark.parametrize("keys", [*RECIPES, {"backbone": "mlp"}, {"backbone": "auto"}], ids=str)
@pytest.mark.parametrize("sparse", [False, True])
def test_trains_and_scores_as_the_cpu_does(keys, sparse):
    graph, keys = awkward_graph(1, nodes=150, edges=400, sparse=sparse), {**keys, "max_epochs": 30, "lr": 0.002}
    fits = fit(keys, [0, 1, 2], graph, device="cuda")
    assert {one.device for one in fits} == {"cuda"}
    assert_same_fits(fits, fit(keys, [0, 1, 2], graph), graph, tolerance=5e-3)
    scores = [fits[0].model.scores(graph, device=device).logits for device in ("cuda", "cpu")]
    np.testing.assert_allclose(*scores, atol=1e-4)


@each_recipe
def test_the_same_call_repeats_to_the_bit_while_replicas_stop_at_their_own_epochs(keys):
    keys = {**keys, "max_epochs": 300, "patience": 15}
    fits = fit(keys, range(7), device="cuda")
    assert_same_fits(fits, fit(keys, range(7), device="cuda"), tolerance=0)
    accuracies = [np.mean(list(map(accuracy, own))) for own in (fits, fit(keys, range(7)))]
    assert accuracies[0] == pytest.approx(accuracies[1], abs=0.02)
    for one in fits:
        if one.epochs < 300:
            assert one.best_epoch == one.curve[:, 1].argmin() + 1 == one.epochs - 15


def test_divergence_is_a_status():
    (one,) = fit({"backbone": "gcn", "lr": 1e30, "max_epochs": 50}, device="cuda")
    assert one.status == "diverged"


def test_plugins_train_there_and_leave_its_generator_as_it_was():
    before = torch.cuda.get_rng_state()
    (module,) = fit({"backbone": "tests.core.plugins:Net", "max_epochs": 60}, device="cuda")
    assert module.device == "cuda" and accuracy(module) > 0.8
    np.testing.assert_allclose(*(module.model.scores(GRAPH, device=on).logits for on in ("cuda", "cpu")), atol=1e-4)
    assert torch.equal(torch.cuda.get_rng_state(), before)
    own = fit({"loss": "tests.core.plugins:cross_entropy"}, [0, 1], device="cuda")
    assert_same_fits(own, fit({}, [0, 1], device="cuda"))


def test_fit_after_fit_leaks_no_memory():
    def held():
        fit(RECIPES[1], range(3), device="cuda")
        return torch.cuda.memory_allocated(), torch.cuda.memory_reserved()

    first, *_, last = [held() for _ in range(12)][1:]
    assert last == first


def test_passes_keep_to_their_share_of_the_card(large, pass_sizes):
    _, fit_large = large
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    fit_large(device="cuda", gpu_share=600 * MB / torch.cuda.get_device_properties().total_memory)
    assert 1 < max(pass_sizes) < 8 == sum(pass_sizes)
    assert torch.cuda.max_memory_allocated() - before < 600 * MB


def test_a_pass_that_runs_out_of_memory_is_halved(large, pass_sizes):
    graph, fit_large = large
    with card_with(400 * MB):
        fits = fit_large(device="cuda")
    assert pass_sizes[0] == 8 > pass_sizes[-1]
    assert_same_fits(fits, fit_large(device="cuda"), graph)


@pytest.mark.parametrize("room", [0, 40 * MB])
def test_the_cpu_trains_what_the_card_cannot_unless_the_gpu_was_named(large, room, caplog):
    _, fit_large = large
    with card_with(room):
        fits = fit_large(device=None, threads=4)
        with pytest.raises(NodecwrError, match="too little free memory"):
            fit_large(device="cuda")
    assert {(one.status, one.device) for one in fits} == {("ok", "cpu")}
    assert "trains on the CPU" in caplog.text


def test_scoring_survives_a_full_card(large, caplog):
    graph, fit_large = large
    model = fit_large(device="cuda")[0].model
    with card_with(0):
        np.testing.assert_array_equal(model.scores(graph, device="cuda").logits, model.scores(graph).logits)
    assert "so the CPU does" in caplog.text


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_default_device_of_cuda_changes_nothing(device):
    graph = learnable_graph(sparse=True)[0]
    with torch.device("cuda"):
        fits = fit_seeds(graph, Network(max_epochs=5), [task_for(Y)], device=device)
    assert_same_fits(fits, fit_seeds(graph, Network(max_epochs=5), [task_for(Y)], device=device), graph, 0)
