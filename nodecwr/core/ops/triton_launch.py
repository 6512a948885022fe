"""Launching a Triton kernel by its name. Only a CUDA build of torch brings Triton, so it is imported on first use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch


def launch(
    device: torch.device,
    name: str,
    grid: tuple[int, ...],
    *arguments: Any,
    sizes: tuple[int, ...],
    body: str | None = None,
    **options: int,
) -> None:
    """Run the kernel of `triton_kernels` that has this name. On the meta device, which tests use, nothing runs.

    Args:
        device: Where the tensors are.
        name: The kernel's name.
        grid: The number of programs along each axis.
        arguments: The kernel's arguments, but for `body` and `sizes`.
        sizes: Its last argument: the constants for which it is compiled.
        body: The name of the function that is its first argument, if it takes one.
        options: Triton's own options, such as `num_warps`.
    """
    if device.type == "meta":
        return
    from triton.language import constexpr

    from nodecwr.core.ops import triton_kernels

    if body is not None:
        arguments = (getattr(triton_kernels, body), *arguments)
    kernel = getattr(triton_kernels, name)
    with _writable_cache():
        kernel[grid](*arguments, tuple(map(constexpr, sizes)), **options)


@contextmanager
def _writable_cache() -> Iterator[None]:
    """Give Triton a temporary cache if it cannot write to its own, as for a user without a home. It must have one."""
    from triton import knobs

    replacement = _replacement_for(knobs.cache.dir)
    if replacement is None:
        yield
        return
    with knobs.cache.scope():
        knobs.cache.dir = replacement.name
        yield


@cache
def _replacement_for(folder: str) -> TemporaryDirectory[str] | None:
    with suppress(OSError):
        Path(folder).mkdir(parents=True, exist_ok=True)
    return None if os.access(folder, os.W_OK) else TemporaryDirectory(prefix="nodecwr-triton-")
