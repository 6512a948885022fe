"""This module lets a backbone show its last hidden layer to an objective that asks for it.

It works like a forward hook: `logits` reports the layer in passing. So a subclass that wraps its parent's `logits`
needs no code for it, and a pass in which nobody asks computes nothing more.
"""

from collections.abc import Callable
from contextvars import ContextVar

from torch import Tensor
from torch.nn import functional

from nodecwr.errors import InputError

_reports: ContextVar[list[tuple[Tensor, str]] | None] = ContextVar("hidden_reports", default=None)


def report_hidden(h: Tensor, activation: str = "none") -> None:
    """Report activation(h) as a hidden layer. The last one that a call of `Backbone.logits` reports counts.

    Args:
        h: (replicas, nodes, channels), whose first nodes are those that get logits.
        activation: "none", or the name of a function in `torch.nn.functional`.
    """
    reports = _reports.get()
    if reports is not None:
        reports.append((h, activation))


def logits_and_hidden(compute_logits: Callable[[], Tensor], backbone: str) -> tuple[Tensor, Tensor]:
    """Return the logits that the function computes, and the last hidden layer of the same nodes.

    Both are (replicas, nodes, channels). `backbone` is the backbone's name, for the error.
    """
    reports: list[tuple[Tensor, str]] = []
    token = _reports.set(reports)
    try:
        logits = compute_logits()
    finally:
        _reports.reset(token)
    if not reports:
        raise no_hidden_layer_error(backbone)
    h, activation = reports[-1]
    hidden = h[:, : logits.shape[1]]
    if activation != "none":
        hidden = getattr(functional, activation)(hidden)
    return logits, hidden


def no_hidden_layer_error(backbone: str) -> InputError:
    """Return the error for an objective that names `hidden`, with a backbone that cannot give it."""
    return InputError.of(
        "no_hidden_layer",
        "The objective asks for hidden, and backbone={backbone} shows no hidden layer. Use mlp or appnp; gcn, sage "
        "or gat with two or more layers; or a Backbone of your own that calls report_hidden.",
        backbone=backbone,
    )
