import ctypes
import os
import subprocess
import sys

import numpy as np
import pytest

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.devices import Hardware
from nodecwr.core.types import Labelled, Task
from nodecwr.errors import NodecwrError
from nodecwr.learners import learner_from_keys

# OpenMP keeps its workers, so the threads that a process has gained are the most that LightGBM ever started.
COUNT_THREADS = """
import sys
import lightgbm, numpy as np, psutil
from nodecwr.learners.boosting import boost

def threads_started(rows, threads):
    x = np.random.default_rng(0).random((rows, 8), np.float32)
    table = x, (x[:, 0] > 0.5).astype(int)
    before = psutil.Process().num_threads()
    boost({"objective": "binary"}, table, table, max_rounds=2, patience=2, threads=threads, progress=float)
    return psutil.Process().num_threads() - before

sys.platform = "darwin"
print(threads_started(40_000, threads=64))
sys.platform = "linux"
print(threads_started(2_000, threads=64), threads_started(40_000, threads=3))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it counts the threads of GNU OpenMP")
def test_lightgbm_starts_no_worker_on_macos_or_for_a_small_table_and_never_more_than_allowed():
    environment = os.environ | {"OMP_NUM_THREADS": "64", "OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}
    printed = subprocess.check_output([sys.executable, "-c", COUNT_THREADS], env=environment, text=True)
    on_macos, for_a_small_table, for_a_large_table = map(int, printed.split())
    assert (on_macos, for_a_small_table, for_a_large_table) == (0, 0, 2)


def test_a_missing_openmp_library_is_named_with_how_to_install_it(monkeypatch):
    load_library = ctypes.cdll.LoadLibrary

    def load_without_libomp(path):
        if "lightgbm" in path:
            raise OSError(f"dlopen({path}, 0x0006): Library not loaded: @rpath/libomp.dylib")
        return load_library(path)

    monkeypatch.setattr(ctypes.cdll, "LoadLibrary", load_without_libomp)
    for module in [name for name in sys.modules if name.partition(".")[0] == "lightgbm"]:
        monkeypatch.delitem(sys.modules, module)
    graph = GraphArrays(np.eye(8, dtype=np.float32), np.zeros((2, 0), int))
    labelled = Labelled(np.arange(8), np.arange(8) % 2)
    with pytest.raises(NodecwrError, match=r"brew install libomp.*Library not loaded"):
        learner_from_keys({"backbone": "trees"}).fit(graph, [Task(0, 2, labelled, labelled)], Hardware(), float)
