"""`fit` and `predict` leave the caller's process as they found it, and do not depend on how it was set up."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
import torch

import nodecwr
from tests.accounts import QUICK, accounts

ROOT = Path(__file__).parents[1]
FIT = """
import nodecwr
from tests.accounts import QUICK, accounts
graph = nodecwr.Graph.from_pandas(*accounts())
def fit(): nodecwr.fit(graph, cost=0.2, device="cpu", **QUICK).predict(graph, "cpu")
"""


def run(script, **environment):
    subprocess.run([sys.executable, "-c", FIT + script], cwd=ROOT, env=os.environ | environment, check=True)


@contextmanager
def doubles():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "keys",
    [pytest.param({"backbone": "auto"}, marks=pytest.mark.slow), {"backbone": "tests.core.plugins:Net"}],
    ids=str,
)
@pytest.mark.parametrize(
    "setting",
    [doubles, torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu"), lambda: torch.device("meta")],
    ids=["float64", "no_grad", "inference_mode", "autocast", "default device"],
)
def test_torchs_settings_change_no_answer(setting, keys, tmp_path):
    def answers(folder):
        graph = nodecwr.Graph.from_pandas(*accounts())
        nodecwr.fit(graph, cost=0.2, device="cpu", **QUICK | keys | {"max_epochs": 3}).save(tmp_path / folder)
        return nodecwr.load_model(tmp_path / folder, trust_code=True).predict(graph, "cpu")

    with setting():
        under_setting = answers("one")
    pd.testing.assert_frame_equal(under_setting, answers("other"), check_exact=True)


@pytest.mark.slow
def test_denormals_threads_and_the_environment_stay_as_they_were():
    run("""
import os, torch
from nodecwr.core.devices import usable_cores
torch.set_num_threads(usable_cores())
environment = dict(os.environ)
fit()
assert torch.full((2**20,), 1e-30).mul(1e-10).count_nonzero() == 2**20, "every thread of torch keeps them"
torch.set_flush_denormal(True)
fit()
assert not torch.tensor(1e-30).mul(1e-10).item()
assert (torch.get_num_threads(), dict(os.environ)) == (usable_cores(), environment)
""")


@pytest.mark.skipif(sys.platform != "linux", reason="it is glibc's allocator that can be tuned")
@pytest.mark.slow
def test_freed_memory_still_goes_back_to_the_system():
    run("""
import numpy, psutil
fit()
before = psutil.Process().memory_info().rss
blocks = [numpy.ones(2**25 - 2**20, numpy.uint8) for _ in range(7)]
del blocks
assert psutil.Process().memory_info().rss - before < 2**25
""")


@pytest.mark.slow
def test_kernels_run_where_no_cache_can_be_written():
    """A locator that suits no file stands in for read-only folders, which root could write to anyway."""
    run("fit()", NUMBA_CACHE_LOCATOR_CLASSES="ZipCacheLocator")
