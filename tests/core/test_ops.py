"""The CPU's ops at their edges. `test_backbones.py` holds them to PyG."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import stats

from nodecwr.core import ops
from nodecwr.core.backbones import Gat
from nodecwr.core.ops.dropout import EPOCH_STRIDE, Dropout, Dropouts
from nodecwr.core.ops.row_chunks import KERNEL_CHUNK_ROWS
from tests.core.forms import plain_torch
from tests.core.graphs import CPU, awkward_graph

KEYS = torch.tensor([1, 2], dtype=torch.int32)


@pytest.mark.parametrize("rate", [0.1, 0.6])
def test_dropout_keeps_its_share_and_the_mean(rate):
    mask = Dropout(rate, KEYS).mask(torch.arange(100_000))
    assert stats.binomtest(int((mask[0] == 0).sum()), 100_000, rate).pvalue > 0.01
    assert mask.mean() == pytest.approx(1, abs=0.02)


def test_masks_of_layers_epochs_and_neighbouring_positions_are_unrelated():
    dropouts, positions = Dropouts(KEYS[:1]), torch.arange(100_000)
    first = dropouts.next(0.5)
    dropouts = first, dropouts.next(0.5), Dropouts(KEYS[:1] + EPOCH_STRIDE).next(0.5)
    masks = [dropout.mask(positions)[0] for dropout in dropouts] + [first.mask(positions + 1)[0]]
    assert np.abs(np.corrcoef(torch.stack(masks)) - np.eye(4)).max() < 0.015


def test_elu_is_exact_to_rounding():
    x = torch.linspace(-100, 5, 6400).view(1, -1, 64)
    result = ops.project(x, torch.eye(64)[None], activation="elu")
    torch.testing.assert_close(result, torch.nn.functional.elu(x), rtol=0, atol=3e-7)


@pytest.mark.parametrize("activation", ["none", "relu", "elu"])
def test_nan_stays_visible(activation):
    x = torch.ones(1, 3, 64)
    x[0, 1, 5] = torch.nan
    result = ops.project(x, torch.ones(1, 64, 3), activation=activation)
    assert result.isnan().all(2).tolist() == [[False, True, False]]


def test_batch_norm_is_exact_over_many_rows_far_from_zero():
    z = 1_000 + torch.randn(1, 300_000, 16, generator=torch.Generator().manual_seed(0))
    ones, running = torch.ones(1, 1, 16), (torch.zeros(1, 16), torch.ones(1, 16))
    expected = torch.nn.functional.batch_norm(z[0].double(), None, None, training=True)
    torch.testing.assert_close(
        ops.batch_norm(z, ones, 0 * ones, running, True)[0].double(), expected, rtol=0, atol=3e-4
    )


def test_a_ragged_row_takes_nothing_from_the_next():
    x, weight = torch.ones(2, 5, 7, requires_grad=True), torch.ones(2, 7, 3, requires_grad=True)
    spoilt = torch.tensor([1, torch.nan])[:, None, None]
    out = ops.project(x * spoilt, weight * spoilt, activation="relu")
    x_grad, weight_grad = torch.autograd.grad((out * spoilt).sum(), [x, weight])
    assert [tensor[0].unique().tolist() for tensor in (out, x_grad, weight_grad)] == [[7], [3], [5]]


@pytest.mark.parametrize("rows", [(70, 33), (70, 0), (KERNEL_CHUNK_ROWS + 40, 5)])
def test_one_pass_over_two_weights_equals_two(rows):
    generator = torch.Generator().manual_seed(0)
    x, *weights = (torch.randn(2, size, 7, generator=generator).requires_grad_() for size in (rows[0], 7, 7))

    def results():
        outs = ops.project_each(x, weights, rows, dropout=Dropout(0.4, KEYS), activation="elu")
        return *outs, *torch.autograd.grad(sum(out.sin().sum() for out in outs), [x, *weights])

    with plain_torch():
        expected = results()
    torch.testing.assert_close(results(), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("rows", [1, 60])
@pytest.mark.parametrize("dropout", [None, Dropout(0.4, KEYS)])
def test_propagating_onto_rows_or_a_bias(rows, dropout):
    edges, generator = Gat().subgraph(awkward_graph(0), None, CPU).hops[0], torch.Generator().manual_seed(0)
    h, onto = (torch.randn(2, size, 16, generator=generator).requires_grad_() for size in (60, rows))

    def with_gradients(out):
        return out, *torch.autograd.grad(out.sin().sum(), [h, onto])

    with plain_torch():
        expected = with_gradients(ops.propagate(edges, h, dropout) + onto)
    torch.testing.assert_close(with_gradients(ops.propagate(edges, h, dropout, onto)), expected)


def test_attention_survives_huge_scores():
    edges = Gat().subgraph(awkward_graph(0), None, CPU).hops[0]
    generator = torch.Generator().manual_seed(0)
    h, attention = torch.randn(1, 60, 64, generator=generator), 100 * torch.randn(1, 2, 8, 8, generator=generator)
    result = ops.attend(edges, h, attention, 0.2)
    with plain_torch():
        torch.testing.assert_close(result, ops.attend(edges, h, attention, 0.2), rtol=1e-3, atol=1e-3)


def test_wrong_shapes_never_reach_a_kernel():
    edges = Gat().subgraph(awkward_graph(0), None, CPU).hops[0]
    with pytest.raises(ValueError, match="5 features meet weights for 6"):
        ops.project(torch.ones(1, 3, 5), torch.ones(1, 6, 2))
    with pytest.raises(ValueError, match=r"most rows are \(3, 4\)"):
        ops.project_each(torch.ones(1, 3, 5), [torch.ones(1, 5, 2)] * 2, (3, 4))
    with pytest.raises(ValueError, match="weights of 2 shapes"):
        ops.project_each(torch.ones(1, 3, 5), [torch.ones(1, 5, 2), torch.ones(1, 5, 3)], (3, 3))
    with pytest.raises(ValueError, match=r"addend of shape \(1, 59, 4\)"):
        ops.propagate(edges, torch.ones(1, 60, 4), onto=torch.ones(1, 59, 4))
    with pytest.raises(ValueError, match="60 nodes meet 59 rows"):
        ops.propagate(edges, torch.ones(1, 59, 4))


@pytest.mark.slow
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="names x86 instruction sets")
@pytest.mark.parametrize(("cpu", "features"), [("x86-64", ""), ("haswell", "+avx2,+fma")], ids=["sse2", "avx2"])
def test_kernels_are_right_at_other_vector_widths(cpu, features, tmp_path):
    settings = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    test = "tests/core/test_backbones.py::test_forms_agree_under_dropout[gat70x2]"
    subprocess.run([sys.executable, "-m", "pytest", "-q", test], env=os.environ | settings, check=True)
