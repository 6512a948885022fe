"""A user's torch module as a backbone.

One live module trains, under torch's own Adam, so whatever it keeps between epochs stays with it. Its state in
the best epoch becomes weights, from which `restore` builds it again.
"""

import json
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn import Module, Parameter, functional

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.backbones.base import Backbone, Trainee
from nodecwr.core.backbones.module_state import (
    State,
    assign,
    from_json,
    holds_arrays,
    move,
    registered,
    same,
    state_of,
    to_json,
)
from nodecwr.core.devices import CPU
from nodecwr.core.ops import NativeArray
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.ops.sparse import SparseRows
from nodecwr.core.plugin_part import Plugin
from nodecwr.core.plugins import alike, load_plugin, set_apart
from nodecwr.core.subgraph import Subgraph, feature_rows
from nodecwr.core.types import IntArray
from nodecwr.core.weights import Weights
from nodecwr.errors import InputError

OUTPUTS = "nodecwr.outputs"  # an empty weight, whose shape is (out_channels, 0)
ATTRIBUTES = "nodecwr.attributes"  # JSON as bytes: the seed that built the module, and its plain attributes
SEED, ANCHOR = "nodecwr.seed", "nodecwr.anchor"  # in training only
TRIAL_CHANNELS = 8


class ModuleBackbone(Plugin, Backbone):
    """A user's module: `Net(in_channels, out_channels)`, called as `net(x, edge_index)` on the whole graph."""

    role: ClassVar[str] = "backbone"
    given: ClassVar[tuple[str, ...]] = ("in_channels", "out_channels")
    batches_replicas: ClassVar[bool] = False
    _make: Any = None  # the class as it was when first used, since a notebook may then redefine it

    def subgraph(self, graph: GraphArrays, targets: IntArray | None, device: torch.device) -> Subgraph:
        """The whole graph in its own order, since a module may reach any distance and know nodes by number."""
        nodes, links = torch.arange(graph.num_nodes, device=device), graph.neighbours
        rows = nodes if targets is None else torch.tensor(targets, dtype=torch.int64, device=device)
        return Subgraph(nodes, feature_rows(graph.x, None, CPU), (SparseRows(links, links.indptr[:-1], CPU),), rows)

    def initial_weights(self, features: int, outputs: int, generator: Generator) -> Weights:
        seed = torch.tensor([generator.initial_seed()])
        return {OUTPUTS: torch.empty(outputs, 0), SEED: seed, ANCHOR: Parameter(torch.zeros(1))}

    def trainee(self, weights: Weights, subgraph: Subgraph, lr: float, weight_decay: float) -> "ModuleTrainee":
        return ModuleTrainee(self, weights, subgraph, lr, weight_decay)

    def stack(self, members: Sequence[Weights]) -> Weights:
        longest = max(len(own[ATTRIBUTES]) for own in members)
        texts = [functional.pad(own[ATTRIBUTES], (0, longest - len(own[ATTRIBUTES])), value=32) for own in members]
        return super().stack([own | {ATTRIBUTES: text} for own, text in zip(members, texts, strict=True)])

    def logits(self, weights: Weights, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        replicas, outputs, _ = weights[OUTPUTS].shape
        modules = (self.restore({name: own[row] for name, own in weights.items()}, subgraph) for row in range(replicas))
        return torch.stack([self.run(module, subgraph, outputs)[subgraph.targets] for module in modules])

    def check_passed_on(self) -> None:
        """Only building it tells whether anything takes the keys that go into its **kwargs."""
        if self.own_keys().keys() - self.parameters().keys():
            self._new(TRIAL_CHANNELS, TRIAL_CHANNELS, seed=0)

    def _new(self, features: int, outputs: int, seed: int) -> Any:
        self._make = self._make or load_plugin(self.kind)
        try:
            with set_apart(seed):
                return self.with_keys(self._make)(features, outputs)
        except (TypeError, ValueError) as error:
            keys = "".join(f", {name}={value!r}" for name, value in self.arguments)
            raise InputError(f"Cannot build {self.kind}(in_channels, out_channels{keys}): {error}") from error

    @torch.inference_mode(False)
    def build(self, subgraph: Subgraph, outputs: int, seed: int) -> Module:
        module = self._new(subgraph.x.shape[-1], outputs, seed)
        if not isinstance(module, Module):
            raise InputError(f"{self.kind} must make a torch.nn.Module, not {type(module).__name__}.")
        if any(map(torch.nn.parameter.is_lazy, registered(module).values())):
            raise InputError(f"{self.kind} has lazy layers; size them from in_channels instead of -1.")
        return move(module, subgraph.nodes.device)

    def restore(self, weights: Weights, subgraph: Subgraph) -> Module:
        """One replica. Its own seed builds it, which brings back whatever `__init__` drew and nothing could save."""
        if ATTRIBUTES in weights:
            saved = json.loads(weights[ATTRIBUTES].cpu().numpy().tobytes())
            return self._loaded(weights, subgraph, saved["seed"], from_json(saved["attributes"]))
        # A model of format 1 holds parameters and buffers alone, so the seed must not matter.
        if not alike(
            *(self.run(self._loaded(weights, subgraph, seed, {}), subgraph, len(weights[OUTPUTS])) for seed in (0, 1))
        ):
            raise InputError(f"This model was saved without the random values that {self.kind} draws. Fit it again.")
        return self._loaded(weights, subgraph, 0, {})

    @torch.inference_mode(False)
    def _loaded(self, weights: Weights, subgraph: Subgraph, seed: int, attributes: State) -> Module:
        module = self.build(subgraph, len(weights[OUTPUTS]), seed)
        try:
            for name, value in registered(module).items():
                if name not in attributes:
                    value.detach().copy_(weights[name].view_as(value))
            assign(module, attributes)
        except (KeyError, RuntimeError, AttributeError, TypeError) as error:
            raise InputError(
                f"The saved weights do not fit {self.kind} ({type(error).__name__}: {error}). "
                "Its code must be that of the fit, and it must make all its layers in __init__."
            ) from error
        return move(module, subgraph.nodes.device)

    def run(self, module: Module, subgraph: Subgraph, outputs: int, seed: int = 0, training: bool = False) -> Tensor:
        """Every node's logits. Inference mode is off, since training may use a tensor that validation made."""
        x, edge_index = subgraph.as_pyg
        with torch.inference_mode(False), torch.set_grad_enabled(training), set_apart(seed):
            module.train(training)
            logits = module(x, edge_index)
        if not isinstance(logits, Tensor) or logits.shape != (len(x), outputs):
            got = f"shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
            raise InputError(
                f"{self.kind} returned {got}; it must return the logits alone, "
                f"as a tensor of shape (nodes, out_channels) = {(len(x), outputs)}."
            )
        if x._version or edge_index._version:
            raise InputError(f"{self.kind} changes x or edge_index in place, which every seed shares. Change a copy.")
        return logits.float()


class ModuleTrainee(Trainee):
    """The training loop differentiates a stand-in for the module's logits, and the module learns from that gradient."""

    backbone: ModuleBackbone

    def __init__(self, backbone: ModuleBackbone, weights: Weights, subgraph: Subgraph, lr: float, decay: float) -> None:
        super().__init__(backbone)
        self.subgraph, self.outputs, self.seed = subgraph, weights[OUTPUTS].shape[1], int(weights[SEED])
        self.module = backbone.build(subgraph, self.outputs, self.seed)
        self.adam = torch.optim.Adam([{"params": list(self.module.parameters())}], lr, weight_decay=decay)
        self.seeds = np.random.default_rng(self.seed)
        self.best: State = {}
        self._grown = False  # whether validation reads more nodes than training
        self._lesson: tuple[Tensor, Tensor] | None = None

    def logits(self, weights: Weights, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        self._learn()
        if len(subgraph.nodes) != len(self.subgraph.nodes) and not self._grown:
            self._grown = True
            self._refuse_caches()
        logits = self.backbone.run(self.module, subgraph, self.outputs, self._next_seed(), dropouts.training)
        if not dropouts.training:
            return logits[None, subgraph.targets]
        stand_in = logits.detach() + 0 * weights[ANCHOR]
        stand_in.register_hook(lambda gradient: setattr(self, "_lesson", (logits, gradient)))
        return stand_in[None, subgraph.targets]

    def keep_best(self, improved: NativeArray) -> None:
        if improved[0]:
            self.best = state_of(self.module)

    def finish(self, weights: Weights) -> Weights:
        """The best state, once a module restored from the last one is seen to answer as the live one does."""
        last = state_of(self.module)
        expected, caches = self._answers(self.module), self._caches(last)
        # A flag such as `initialised` looks like a cache, but may be all that stops a second initialisation.
        for left_out in (caches, {name for name in caches if holds_arrays(last[name])}):
            if alike(expected, self._answers(self.backbone.restore(self._saved(last, left_out), self.subgraph))):
                others = {name: value for name, value in weights.items() if name not in (SEED, ANCHOR)}
                return others | self._saved(self.best, left_out)
        raise InputError(
            f"{self.backbone.kind} cannot be saved: built again with its trained state, it gives other answers. "
            "Keep what it learns or draws in parameters, buffers, or attributes that hold tensors, arrays, numbers "
            "or text, and draw from the global generators of torch, NumPy or Python."
        )

    @torch.inference_mode(False)
    def _learn(self) -> None:
        if self._lesson:
            (logits, gradient), self._lesson = self._lesson, None
            with set_apart(self._next_seed()):
                if logits.requires_grad:
                    logits.backward(gradient)
                self.adam.step()
                self.adam.zero_grad()

    def _refuse_caches(self) -> None:
        state = state_of(self.module)
        if kept := [name for name in self._caches(state) - registered(self.module).keys() if holds_arrays(state[name])]:
            raise InputError(
                f"{self.backbone.kind} keeps {min(kept)} from the graph that it first meets, and with inductive=true "
                "it meets two. Work it out in each call, as with cached=False."
            )

    def _next_seed(self) -> int:
        return int(self.seeds.integers(2**32))

    def _answers(self, module: Module) -> Tensor:
        return self.backbone.run(module, self.subgraph, self.outputs)

    def _caches(self, state: State) -> set[str]:
        """The attributes that a new module works out for itself. Saved, they would tie it to this graph."""
        new = self.backbone.build(self.subgraph, self.outputs, self.seed)
        before = state_of(new)
        for name, value in registered(new).items():
            if _fits(state.get(name), value):
                value.detach().copy_(state[name])
        self._answers(new)
        made = {name: own for name, own in state_of(new).items() if name not in before or not same(own, before[name])}
        caches = {name for name, own in made.items() if name in state and same(own, state[name])}
        if stale := [name for name in made.keys() - caches if name.rpartition(".")[2].startswith("_cached_")]:
            raise InputError(
                f"{self.backbone.kind} fills {min(stale)} from an input that changes in training, "
                "so it would go on using the first epoch's. Pass cached=False to that layer."
            )
        return caches

    def _saved(self, state: State, left_out: set[str]) -> Weights:
        """Parameters and buffers keep their names and first shapes, so that an ensemble's can be stacked."""
        new = self.backbone.build(self.subgraph, self.outputs, self.seed)
        first, attributes = state_of(new), dict(state)
        weights = {
            name: (attributes.pop(name) if _fits(state.get(name), first[name]) else first[name]).cpu()
            for name in registered(new)
            if name in first
        }
        attributes = {
            name: value
            for name, value in attributes.items()
            if name not in left_out and (holds_arrays(value) or name not in first or not same(value, first[name]))
        }
        text = json.dumps({"seed": self.seed, "attributes": to_json(attributes)})
        encoded = torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
        return weights | {OUTPUTS: torch.empty(self.outputs, 0), ATTRIBUTES: encoded}


def _fits(value: Any, place: Tensor) -> bool:
    return isinstance(value, Tensor) and (value.shape, value.dtype) == (place.shape, place.dtype)
