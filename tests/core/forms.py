"""Running the ops in a form other than the CPU's own."""

from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from unittest.mock import patch

import pytest
import torch

from nodecwr.core import ops
from nodecwr.core.ops import tape, triton_form
from tests.core import torch_form

HAS_GPU = torch.cuda.is_available()
GPU = torch.device("cuda" if HAS_GPU else "cpu")
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a CUDA GPU")
needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")


def plain_torch():
    return patch.object(ops, "_form", lambda tensor: torch_form)


@contextmanager
def gpu_kernels():
    """For tensors on `GPU`. Without a card, Triton's interpreter runs the same kernels on the CPU, unseen by a tape."""
    form = nullcontext() if HAS_GPU else patch.object(ops, "_form", lambda tensor: triton_form)
    with form, patch.object(tape, "replay_works", lambda: False):
        yield
