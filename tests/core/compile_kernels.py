"""Compile an epoch's Triton kernels for a card that need not be there: python -m tests.core.compile_kernels 90"""

import sys
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, driver

from nodecwr.core import ops
from nodecwr.core.config import TrainConfig
from nodecwr.core.training import Batch, Replica
from nodecwr.core.views import Subgraphs
from tests.core.graphs import CPU, awkward_graph, task_for


def compile_only(kernel, grid):
    return lambda *arguments, **options: kernel.run(*arguments, grid=grid, warmup=True, **options)


if __name__ == "__main__":
    target = GPUTarget("cuda", int(sys.argv[1]), 32)
    driver.set_active(
        SimpleNamespace(get_current_device=int, get_current_stream=int, get_current_target=lambda: target)
    )
    config, task = TrainConfig(), task_for(np.arange(60) % 3)
    with patch.object(JITFunction, "__getitem__", compile_only), patch.object(ops, "_form", lambda _: ops.triton_form):
        Batch(config, Subgraphs.of(awkward_graph(0), config, [task], CPU), [Replica(task, 0)]).epoch()
