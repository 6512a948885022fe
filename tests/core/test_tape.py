"""A replayed epoch is the epoch, to the bit."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils import _python_dispatch

from nodecwr.core.ops import tape
from nodecwr.core.ops.tape import Tape, taped
from nodecwr.learners.auto import DEEP, SMOOTH
from tests.core.test_training import RECIPES, assert_same_fits, fit


@pytest.mark.parametrize("keys", [*RECIPES, DEEP, SMOOTH], ids=str)
def test_it_changes_no_bit_of_a_fit(keys, monkeypatch):
    keys, tapes, run = {**keys, "max_epochs": 30, "patience": 3}, set(), Tape.run
    monkeypatch.setattr(Tape, "run", lambda self, work: tapes.add(self) or run(self, work))
    replayed = fit(keys, range(3))
    assert tapes and all(one._steps for one in tapes)
    monkeypatch.setattr(Tape, "run", lambda self, work: work())
    assert_same_fits(replayed, fit(keys, range(3)), tolerance=0)


def runs_of(work, count=3):
    """The results of some runs, and how many of them called `work`."""
    one, calls = Tape(), []
    results = [one.run(lambda: calls.append(1) or work()).tolist() for _ in range(count)]
    return results, len(calls)


def test_it_repeats_torchs_calls_and_taped_ones():
    count = torch.zeros(2)

    def work():
        doubled = taped(np.multiply, count.add_(1).numpy(), 2)
        return torch.zeros(2).add_(torch.from_numpy(doubled))[:1].square()

    assert runs_of(work) == ([[4], [16], [36]], 1)


@pytest.mark.parametrize(
    "finish",
    [lambda x: torch.tensor([x.item()]), lambda x: x[x > 0], lambda x: x[None].clone().squeeze_(0)],
    ids=["reads a value", "shape depends on values", "changes a shape in place"],
)
def test_work_that_it_could_not_repeat_runs_as_it_is(finish):
    count = torch.zeros(1)
    assert runs_of(lambda: finish(count.add_(1) * 1)) == ([[1], [2], [3]], 3)


@pytest.mark.parametrize("make", [torch.ones, lambda size: torch.from_numpy(np.ones(size, np.float32))])
def test_it_holds_no_large_work(make):
    assert runs_of(lambda: make(tape.TAPE_BYTES // 4 + 1)[:1]) == ([[1]] * 3, 3)


def test_fits_on_threads_leave_torch_outside_any_mode():
    fit({"max_epochs": 40, "patience": 2}, range(8), threads=2)
    assert not _python_dispatch.is_in_torch_dispatch_mode()


def test_it_does_not_import_torchs_compiler():
    code = "from nodecwr.core.ops.tape import *; import sys; Tape().run(torch.ones(1).neg); print(*sys.modules)"
    assert "torch._dynamo" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
