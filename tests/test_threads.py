"""How many threads a call takes, and that a forked process never hangs."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pyarrow
import pytest
import torch
from threadpoolctl import threadpool_info

from nodecwr.core.devices import machine_cores, standard_torch_settings, thread_limit, usable_cores
from nodecwr.core.threads import run_in_threads
from nodecwr.errors import InputError

ROOT = Path(__file__).parents[1]
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")


@pytest.fixture
def many_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)


def library_threads():
    pools = {library["filepath"]: library["num_threads"] for library in threadpool_info()}
    return {"torch": torch.get_num_threads(), "arrow": pyarrow.cpu_count(), **pools}


@pytest.mark.parametrize(
    ("setting", "expected"), [("3", 3), (" 4,2", 4), ("500", 64), ("", 64), ("0", 64), ("-2", 64), ("all", 64)]
)
def test_the_default_follows_omp_num_threads(setting, expected, many_cores, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert (usable_cores(), machine_cores()) == (expected, 64)


@needs_linux
def test_the_default_follows_a_containers_quota(tmp_path, monkeypatch):
    quota_file = "/sys/fs/cgroup/cpu.max"
    (tmp_path / "cpu.max").write_text("250000 100000\n")
    real_open, real_exists = open, os.path.exists
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with monkeypatch.context() as patch:
        patch.setattr(os, "cpu_count", lambda: 64)
        patch.setattr(os, "sched_getaffinity", lambda process: set(range(64)))
        patch.setattr(os.path, "exists", lambda path: path == quota_file or real_exists(path))
        patch.setattr("builtins.open", lambda path: real_open(tmp_path / "cpu.max" if path == quota_file else path))
        cores = usable_cores()
    assert cores == 3


def test_a_request_overrides_omp_num_threads_and_an_inner_limit_only_lowers_it(many_cores, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with thread_limit(np.int64(3)):
        assert usable_cores() == torch.get_num_threads() == 3
        for inner, expected in (None, 3), (5, 3), (2, 2):
            with thread_limit(inner):
                assert usable_cores() == expected
    assert usable_cores() == 1


@pytest.mark.parametrize("threads", [None, 1_000])
@pytest.mark.parametrize(("rows", "expected"), [(2_000, 8), (40_000, 19), (10**6, 64)])
def test_a_small_table_gets_few_threads(threads, rows, expected, many_cores):
    with thread_limit(threads, rows):
        assert usable_cores() == expected


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", True])
def test_a_bad_number_is_refused(threads):
    with pytest.raises(InputError) as raised, thread_limit(threads):
        pass
    assert raised.value.kind == "invalid_threads"
    assert raised.value.finding.with_flags().startswith("--threads")


def test_every_library_is_limited_and_then_restored():
    before = library_threads()
    with pytest.raises(ZeroDivisionError), thread_limit(1):
        assert set(library_threads().values()) == {1}
        with standard_torch_settings(4):
            assert torch.get_num_threads() == 1
        raise ZeroDivisionError
    assert library_threads() == before


def test_calls_that_overlap_restore_the_libraries_too():
    before = library_threads()
    second_began, first_ended = threading.Event(), threading.Event()

    def second_call():
        with thread_limit(1):
            second_began.set()
            first_ended.wait()

    with ThreadPoolExecutor(1) as pool:
        with thread_limit(1):
            pool.submit(second_call)
            second_began.wait()
        first_ended.set()
    assert library_threads() == before


@pytest.mark.parametrize(("limit", "jobs", "workers", "threads_per_job"), [(1, 6, 1, 1), (2, 6, 2, 1), (6, 2, 2, 3)])
def test_a_pools_jobs_share_the_limit(limit, jobs, workers, threads_per_job, many_cores):
    all_workers_busy = threading.Barrier(workers, timeout=30)

    def job(threads, progress):
        all_workers_busy.wait()
        return threading.get_ident(), (threads, torch.get_num_threads(), usable_cores())

    with thread_limit(limit):
        worker_ids, counts = zip(*run_in_threads([job] * jobs, 64, lambda share: None), strict=True)
    assert len(set(worker_ids)) == workers
    assert set(counts) == {(threads_per_job,) * 3}


IN_A_FORK = """
import faulthandler, multiprocessing

def in_a_fork(work):
    def child():
        faulthandler.dump_traceback_later(120, exit=True)
        work()
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0
"""


def run(script):
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", IN_A_FORK + script], cwd=ROOT, env=environment, check=True)


@needs_linux
@pytest.mark.slow
def test_a_fork_fits_and_predicts_as_its_parent_does():
    run("""
import nodecwr, pandas, torch
from tests.accounts import QUICK, accounts

graph = nodecwr.Graph.from_pandas(*accounts())
for keys in QUICK, {"backbone": "trees", "max_epochs": 5}, {"backbone": "sign", "max_epochs": 5}:
    model = nodecwr.fit(graph, cost=0.2, device="cpu", **keys)
    expected = model.predict(graph)
    torch.ones(2**20).sum()  # OpenMP's threads are now running
    in_a_fork(lambda: pandas.testing.assert_frame_equal(model.predict(graph), expected))
    refit = lambda: nodecwr.fit(graph, cost=0.2, device="cpu", **keys)
    in_a_fork(lambda: pandas.testing.assert_frame_equal(refit().predict(graph), expected))
""")


@needs_linux
@pytest.mark.slow
def test_a_fork_works_even_if_its_parent_used_torch_and_never_imported_nodecwr():
    run("""
import torch
torch.ones(2**20).sum()

def work():
    from nodecwr.core.devices import standard_torch_settings
    with standard_torch_settings(2):
        assert torch.ones(2**20).sum() == 2**20

in_a_fork(work)
""")


@needs_linux
@pytest.mark.slow
def test_a_fork_in_the_middle_of_another_threads_call_raises_at_once():
    run("""
import threading, pytest
from nodecwr.core.devices import thread_limit, usable_cores
from nodecwr.errors import NodecwrError

began, may_end = threading.Event(), threading.Event()

def long_call():
    with thread_limit(None):
        began.set()
        may_end.wait()

def refused():
    with pytest.raises(NodecwrError, match="forked while"), thread_limit(None):
        pass

def works():
    with thread_limit(2):
        assert usable_cores() == 1

thread = threading.Thread(target=long_call, daemon=True)
thread.start()
began.wait()
in_a_fork(refused)
may_end.set()
thread.join()
in_a_fork(works)
""")
