"""The Triton kernels against plain torch: on a card if there is one, and otherwise interpreted."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies
from scipy.sparse import csr_array

from nodecwr.core import ops
from nodecwr.core.config import TrainConfig
from nodecwr.core.ops.adam import Adam
from nodecwr.core.ops.dropout import Dropout
from nodecwr.core.ops.sparse import LONG_ROW, SparseRows
from nodecwr.core.training import Replica, train
from nodecwr.core.views import Subgraphs
from tests.core.forms import GPU, HAS_GPU, gpu_kernels, needs_triton, plain_torch
from tests.core.graphs import CPU, awkward_graph, task_for
from tests.core.test_training import each_recipe

pytestmark = needs_triton
KEYS = torch.tensor([7, -(2**31) + 5], dtype=torch.int32)
SIZE = 4 * LONG_ROW if HAS_GPU else LONG_ROW + 8  # the interpreter is slow
each_rate = pytest.mark.parametrize("rate", [0, 0.4])


def seeded(test):
    return settings(max_examples=10 if HAS_GPU else 2)(given(seed=strategies.integers(0, 2**16))(test))


def lopsided_rows(seed, loops=False):
    """Short rows, one long row and one long column, cut from a matrix so large that positions wrap."""
    random = np.random.default_rng(seed)
    rows, columns = SIZE - random.integers(4), SIZE + random.integers(9)
    values = random.normal(size=(rows, columns)) * (random.random((rows, columns)) < 0.05)
    values[3], values[:, 5] = 1.5, -0.5
    values[7] = values[:, -1] = 0
    matrix = csr_array((values + loops * np.eye(rows, columns)).astype(np.float32))
    starts = 2**31 - 50 + 3 * matrix.indptr[:-1].astype(np.int64)
    return matrix.shape, lambda device: SparseRows(matrix, starts, device)


def assert_agrees(op, shapes, rate, seed, scale=1):
    """`op(device, dropout, *tensors)` has the same value and gradients in both forms."""
    generator = torch.Generator().manual_seed(seed)
    tensors = [scale * torch.randn(shape, generator=generator) for shape in shapes]

    def run(device):
        inputs = [tensor.to(device).requires_grad_() for tensor in tensors]
        arguments = device, Dropout(rate, KEYS.to(device), 2) if rate else None, *inputs
        with torch.no_grad():
            unrecorded = op(*arguments)
        out = op(*arguments)
        direction = torch.randn(out.shape, generator=generator.manual_seed(1)).to(device)
        return unrecorded, out, *torch.autograd.grad((out * direction).sum(), inputs)

    with gpu_kernels():
        ours = run(GPU)
    with plain_torch():
        for actual, expected in zip(ours, run(CPU), strict=True):
            torch.testing.assert_close(actual.cpu(), expected, rtol=1e-4, atol=2e-5 * expected.abs().max().item())


@each_rate
@pytest.mark.parametrize("width", [3, 80])
@seeded
@pytest.mark.slow
def test_sparse_product(width, rate, seed):
    (_, columns), rows_on = lopsided_rows(seed)
    assert_agrees(lambda on, dropout, h: ops.propagate(rows_on(on), h, dropout), [(2, columns, width)], rate, seed)


@each_rate
@pytest.mark.parametrize(("channels", "heads"), [(8, 8), (7, 1), (3, 5), *[(1, 1), (33, 31), (1000, 1)] * HAS_GPU])
@seeded
@pytest.mark.slow
def test_attention(channels, heads, rate, seed):
    (_, sources), edges_on = lopsided_rows(seed, loops=True)

    def attend(on, dropout, h, attention):
        return ops.attend(edges_on(on), h, attention / channels**0.5, 0.2, dropout)

    assert_agrees(attend, [(2, sources, channels * heads), (2, 2, channels, heads)], rate, seed)


@each_rate
@pytest.mark.parametrize(
    ("copies", "inputs", "outputs", "activation"), [(1, 70, 67, "none"), (2, 64, 7, "elu"), (2, 5, 1, "relu")]
)
@seeded
@pytest.mark.slow
def test_dense_product(copies, inputs, outputs, activation, rate, seed):
    rows = 130 + seed % 70 + HAS_GPU * seed
    nodes = 2**30 + 3 * torch.arange(rows + 4)

    def project(on, dropout, x, weight):
        return ops.project(x, weight, nodes.to(on), dropout, activation)

    assert_agrees(project, [(copies, rows, inputs), (2, inputs, outputs)], rate, seed)


def test_attention_survives_huge_scores():
    (_, sources), edges_on = lopsided_rows(0, loops=True)
    generator = torch.Generator().manual_seed(0)
    h, attention = torch.randn(1, sources, 64, generator=generator), 100 * torch.randn(1, 2, 8, 8, generator=generator)
    with gpu_kernels():
        result = ops.attend(edges_on(GPU), h.to(GPU), attention.to(GPU), 0.2)
    with plain_torch():
        torch.testing.assert_close(result.cpu(), ops.attend(edges_on(CPU), h, attention, 0.2), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("activation", ["none", "relu", "elu"])
def test_nan_stays_visible(activation):
    x = torch.ones(1, 3, 64, device=GPU)
    x[0, 1, 5] = torch.nan
    with gpu_kernels():
        result = ops.project(x, torch.ones(1, 64, 7, device=GPU), activation=activation)
    assert result.isnan().all(2).tolist() == [[False, True, False]]


def test_adam_equals_torchs():
    generator = torch.Generator().manual_seed(0)
    theirs = torch.randn(2, 700, generator=generator).requires_grad_()
    optimiser, ours = torch.optim.Adam([theirs], 0.02, weight_decay=0.1), theirs.detach().clone().to(GPU)
    adam = Adam([ours], [torch.zeros_like(ours)], [torch.zeros_like(ours)], torch.zeros((), device=GPU), 0.02, 0.1)
    for _ in range(20):
        theirs.grad = torch.randn(2, 700, generator=generator)
        with gpu_kernels():
            ops.adam_step(adam, [theirs.grad.to(GPU)])
        optimiser.step()
    torch.testing.assert_close(ours.cpu(), theirs.detach(), rtol=0, atol=2e-5)


@pytest.mark.slow
@each_recipe
def test_a_network_learns_the_same_through_them(keys):
    graph, task = awkward_graph(0, 30, 60, 9), task_for(np.arange(30) % 3, train=slice(12), val=slice(12, 20))
    config = TrainConfig.from_keys({**keys, "max_epochs": 2, "lr": 0.02})

    def curves(device):
        subgraphs, replicas = Subgraphs.of(graph, config, [task], device), [Replica(task, 0), Replica(task, 1)]
        return [trained.curve for trained in train(config, subgraphs, replicas, lambda epochs: None)]

    with gpu_kernels():
        ours = curves(GPU)
    np.testing.assert_allclose(ours, curves(CPU), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("capability", [75, 90])
def test_they_compile_for_real_cards(capability, tmp_path):
    """The interpreter accepts code that the compiler does not."""
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-m", "tests.core.compile_kernels", str(capability)], env=environment, check=True)
    assert len({path.name for path in tmp_path.rglob("*.cubin")}) == 5
