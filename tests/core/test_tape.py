"""A replayed epoch gives the same bits as an ordinary one, and work that cannot be replayed runs as it is."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.utils import _python_dispatch

from nodecwr.core.ops import tape, torch_internals
from nodecwr.core.ops.tape import Tape, taped
from tests.core.test_training import RECIPES, assert_same_fits, fit

DEEP = {
    "backbone": "sage",
    "backbone.layers": 8,
    "backbone.residual": True,
    "backbone.norm": "batch",
    "backbone.hidden": 16,
    "backbone.dropout": 0,
    "backbone.labels": 0.7,
}
SMOOTH = {"backbone": "appnp", "backbone.hidden": 32, "backbone.node_dropout": 0.5, "consistency": 3}


@pytest.fixture
def tapes(monkeypatch):
    """Every tape that is run during the test."""
    used, run = set(), Tape.run

    def run_and_remember(self, work):
        used.add(self)
        return run(self, work)

    monkeypatch.setattr(Tape, "run", run_and_remember)
    return used


def three_runs_of(work):
    """Return the results of three runs on one tape, and how many of them called `work`."""
    calls = []

    def counted_work():
        calls.append(1)
        return work()

    one_tape = Tape()
    results = [one_tape.run(counted_work).tolist() for _ in range(3)]
    return results, len(calls)


@pytest.mark.parametrize("keys", [*RECIPES, DEEP, SMOOTH], ids=str)
def test_it_changes_no_bit_of_a_fit(keys, tapes, monkeypatch):
    keys = {**keys, "max_epochs": 30, "patience": 3}
    replayed = fit(keys, range(3))
    assert tapes and all(used.is_replaying for used in tapes)
    monkeypatch.setattr(Tape, "run", lambda self, work: work())
    assert_same_fits(replayed, fit(keys, range(3)), tolerance=0)


def test_it_repeats_torchs_calls_and_taped_ones():
    count = torch.zeros(2)

    def work():
        doubled = taped(np.multiply, count.add_(1).numpy(), 2)
        return torch.zeros(2).add_(torch.from_numpy(doubled))[:1].square()

    assert three_runs_of(work) == ([[4], [16], [36]], 1)


@pytest.mark.parametrize(
    "finish",
    [lambda x: torch.tensor([x.item()]), lambda x: x[x > 0], lambda x: x[None].clone().squeeze_(0)],
    ids=["reads a value", "shape depends on values", "changes a shape in place"],
)
def test_work_that_it_could_not_repeat_runs_as_it_is(finish):
    count = torch.zeros(1)
    assert three_runs_of(lambda: finish(count.add_(1) * 1)) == ([[1], [2], [3]], 3)


@pytest.mark.parametrize("make", [torch.ones, lambda size: torch.from_numpy(np.ones(size, np.float32))])
def test_it_holds_no_large_work(make):
    assert three_runs_of(lambda: make(tape.TAPE_BYTES // 4 + 1)[:1]) == ([[1]] * 3, 3)


def test_threads_record_at_the_same_time_and_leave_torch_outside_any_mode():
    both_recording = threading.Barrier(2, timeout=30)

    def count_in_steps_of(step):
        count = torch.zeros(1)

        def work():
            both_recording.wait()
            return count.add_(step) * 1

        return three_runs_of(work)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(count_in_steps_of, (1, 10))) == [([[1], [2], [3]], 1), ([[10], [20], [30]], 1)]
    assert not _python_dispatch.is_in_torch_dispatch_mode()


CHANGES_TO_TORCH = {
    "a private module is gone": lambda patch: patch.setitem(sys.modules, _python_dispatch.__name__, None),
    "a private function is gone": lambda patch: patch.delattr(_python_dispatch, "_push_mode"),
    "the tags are gone": lambda patch: patch.delattr(torch, "Tag"),
    "no op is intercepted": lambda patch: patch.setattr(torch_internals, "intercept_ops", lambda _: nullcontext()),
    "reads are not tagged": lambda patch: patch.setattr(torch_internals, "is_repeatable", lambda op: True),
    "ops in place pass for views": lambda patch: patch.setattr(torch_internals, "is_view", lambda op: True),
}


@pytest.mark.parametrize("change", CHANGES_TO_TORCH)
def test_it_steps_aside_on_a_torch_where_it_fails(change, tapes, monkeypatch):
    replayed = fit({}, range(2))
    tapes.clear()
    CHANGES_TO_TORCH[change](monkeypatch)
    monkeypatch.setattr(tape, "replay_works", tape.replay_works.__wrapped__)  # without the cached verdict
    assert_same_fits(fit({}, range(2)), replayed, tolerance=0)
    assert tapes and not any(used.is_replaying for used in tapes)


def test_it_does_not_import_torchs_compiler():
    code = "from nodecwr.core.ops.tape import *; import sys; Tape().run(torch.ones(1).neg); print(*sys.modules)"
    assert "torch._dynamo" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
