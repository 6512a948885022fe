"""This module runs a user's confidence score, which `rule.score` names as `module:name`.

It is a function, or a class whose instances are called, from calibrated logits to a number for each node. If it names
`edge_index`, it gets the edges and every node's logits. A class with `fit` is first fitted on the validation nodes.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nodecwr.core.settings import Settings
from nodecwr.core.types import FloatArray, IntArray
from nodecwr.errors import InputError


@dataclass(frozen=True)
class PluginScore:
    """This is a user's score by its import path. Nothing is imported until a property or method needs it."""

    path: str

    @property
    def reads_edges(self) -> bool:
        """Whether it names `edge_index`."""
        return "edge_index" in _parameters(self._call_method())

    @property
    def is_fitted(self) -> bool:
        """Whether it is a class with a `fit` method."""
        plugin = self._load()
        return inspect.isclass(plugin) and hasattr(plugin, "fit")

    def check(self, num_classes: int) -> None:
        """Raise `InputError` if it asks for what cannot be given, or fails on some made-up nodes."""
        plugin = self._load()
        is_class = inspect.isclass(plugin)
        self._refuse_arguments(self._call_method(), leading=1 + is_class, allowed=("edge_index",))
        if self.is_fitted:
            self._refuse_arguments(plugin.fit, leading=3)
        if is_class:
            self._refuse_arguments(plugin, leading=0)

        rng = np.random.default_rng(0)
        nodes = np.arange(20 * num_classes)
        logits = rng.normal(size=(len(nodes), num_classes))
        ring = np.stack([nodes, np.roll(nodes, 1)])
        self.run(self.build(logits, nodes % num_classes), logits, np.hstack([ring, ring[::-1]]))

    def build(self, val_logits: FloatArray | None = None, val_labels: IntArray | None = None) -> Callable[..., Any]:
        """Return what to call: the function itself, or an instance that has been fitted if it can be."""
        import torch  # slow to import, and only a user's score needs it

        plugin = self._load()
        if not inspect.isclass(plugin):
            return plugin
        with self._running(), torch.enable_grad():
            instance: Any = plugin()
            if self.is_fitted:
                instance.fit(torch.tensor(val_logits), torch.tensor(val_labels, dtype=torch.int64))
            if isinstance(instance, torch.nn.Module):
                instance.eval()
        return instance

    def run(self, built: Callable[..., Any], logits: FloatArray, edge_index: IntArray | None = None) -> FloatArray:
        """Return the score of each row of `logits`, from what `build` returned."""
        import torch

        if not len(logits):
            return np.zeros(0)  # a user's function need not handle an empty set of nodes
        arguments = {"edge_index": torch.tensor(edge_index, dtype=torch.int64)} if self.reads_edges else {}
        with self._running(), torch.no_grad():
            scores = torch.as_tensor(built(torch.tensor(logits), **arguments), dtype=torch.float64).numpy()

        fields = {"name": self.path, "nodes": len(logits)}
        if scores.shape != (len(logits),):
            template = "rule.score={name} should give a number for each of {nodes:,} nodes, not shape {shape}."
            raise InputError.of("score_has_wrong_shape", template, shape=scores.shape, **fields)
        if not np.isfinite(scores).all():
            template = (
                "rule.score={name} should give a number for each of {nodes:,} nodes, not a value that is not finite."
            )
            raise InputError.of("score_not_finite", template, **fields)
        return scores

    def _load(self) -> Any:
        from nodecwr.core.plugins import load_plugin  # imports torch

        return load_plugin(self.path)

    def _call_method(self) -> Callable[..., Any]:
        plugin = self._load()
        if inspect.isclass(plugin):
            return getattr(plugin, "forward", plugin.__call__)
        return plugin

    def _refuse_arguments(self, function: Callable[..., Any], leading: int, allowed: tuple[str, ...] = ()) -> None:
        """Refuse an argument without a default, after the `leading` ones that are passed by position."""
        for parameter in list(_parameters(function).values())[leading:]:
            is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if parameter.default is parameter.empty and not is_variadic and parameter.name not in allowed:
                raise InputError.of(
                    "score_asks_for_too_much",
                    "rule.score={name} asks for {argument}, which cannot be given. A score gets logits and may name "
                    "edge_index, and its fit method gets the validation nodes' logits and labels.",
                    name=self.path,
                    argument=parameter.name,
                )

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Give the user's code a random state of its own, and name it in any error."""
        from nodecwr.core.plugins import isolated_globals

        try:
            with isolated_globals(seed=0):
                yield
        except Exception as error:  # the user's code may raise anything
            template = "rule.score={name} failed: {error_type}: {cause}"
            fields = {"name": self.path, "error_type": type(error).__name__, "cause": str(error)}
            raise InputError.of("score_failed", template, **fields) from error


class FittedScore(Settings):
    """This holds what a user's score is fitted on. A model stores that, since it may not pickle the instance."""

    path: str
    logits: list[list[float]]
    labels: list[int]

    @cached_property
    def instance(self) -> Callable[..., Any]:
        """The score, fitted on first use. Its random state is seeded, so each process gets the same one."""
        return PluginScore(self.path).build(np.array(self.logits), np.array(self.labels))


def _parameters(function: Any) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # torch's own functions have no signature, and take only the logits
        return {}
