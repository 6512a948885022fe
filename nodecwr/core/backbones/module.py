"""This module builds, runs, saves and loads a user's torch module. `module_training` trains it.

A saved module is a dict of weights, like any other network. It holds what `module_weights` makes of it, and `OUTPUTS`.
"""

from collections.abc import Collection
from typing import Any, ClassVar

import torch
from torch import Generator, Tensor
from torch.nn import Module, Parameter

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.backbones.base import Backbone
from nodecwr.core.devices import CPU
from nodecwr.core.module_snapshot import Snapshot, move_to_device, registered_tensors
from nodecwr.core.module_weights import ATTRIBUTES, fill_module, seed_and_attributes, snapshot_to_weights
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.ops.sparse import SparseRows
from nodecwr.core.plugin_part import Plugin
from nodecwr.core.plugins import describe_result, isolated_globals, load_plugin, tensors_agree
from nodecwr.core.sparse_path.layers import SparseInputs
from nodecwr.core.subgraph import Subgraph, feature_rows
from nodecwr.core.types import IntArray
from nodecwr.core.weights import Weights
from nodecwr.errors import InputError

OUTPUTS = "nodecwr.outputs"  # an empty tensor, whose shape (out_channels, 0) records the number of outputs
# These two exist only in training.
SEED = "nodecwr.seed"
ANCHOR = "nodecwr.anchor"  # a dummy parameter, which gives the training loop something to differentiate

PROBE_CHANNELS = 8  # any size would do for a module that is built only to see whether it takes its keys


class ModuleBackbone(Plugin, Backbone):
    """This backbone is a user's `Net(in_channels, out_channels)`, called as `net(x, edge_index)` on the whole graph."""

    role: ClassVar[str] = "backbone"
    supplied_arguments: ClassVar[tuple[str, ...]] = ("in_channels", "out_channels")
    batches_replicas: ClassVar[bool] = False
    _module_class: Any = None  # as it was when first used, since a notebook may then redefine it

    def subgraph(self, graph: GraphArrays, targets: IntArray | None, device: torch.device) -> Subgraph:
        """Return the whole graph in its own order, since a module may reach any distance and know nodes by number."""
        nodes = torch.arange(graph.num_nodes, device=device)
        target_rows = nodes if targets is None else torch.tensor(targets, dtype=torch.int64, device=device)
        edges = SparseRows(graph.neighbours, graph.neighbours.indptr[:-1], CPU)
        return Subgraph(nodes, feature_rows(graph.x, None, CPU), (edges,), target_rows)

    def initial_weights(self, features: int, outputs: int, generator: Generator) -> Weights:
        """Return what is needed to build the module, which then makes its own weights."""
        return {
            OUTPUTS: torch.empty(outputs, 0),
            SEED: torch.tensor([generator.initial_seed()]),
            ANCHOR: Parameter(torch.zeros(1)),
        }

    def logits(self, weights: Weights, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        num_replicas, num_outputs, _ = weights[OUTPUTS].shape
        logits = []
        for replica in range(num_replicas):
            module = self.load({name: weight[replica] for name, weight in weights.items()}, subgraph)
            logits.append(self.run(module, subgraph, num_outputs)[subgraph.targets])
        return torch.stack(logits)

    def check_extra_keywords(self) -> None:
        """Build the module once if any key goes into its **kwargs, since only that tells whether it takes them."""
        if self.to_part_keys().keys() - self.parameters().keys():
            self._construct(PROBE_CHANNELS, PROBE_CHANNELS, seed=0)

    @torch.inference_mode(False)
    def build(self, subgraph: Subgraph, num_outputs: int, seed: int) -> Module:
        """Return a new module on the subgraph's device. `seed` decides all that its `__init__` draws."""
        module = self._construct(subgraph.x.shape[-1], num_outputs, seed)
        if not isinstance(module, Module):
            template = "{plugin} must make a torch.nn.Module, not {type}."
            raise InputError.of("not_a_module", template, plugin=self.kind, type=type(module).__name__)
        if any(torch.nn.parameter.is_lazy(tensor) for tensor in registered_tensors(module).values()):
            template = "{plugin} has lazy layers; size them from in_channels instead of -1."
            raise InputError.of("lazy_module", template, plugin=self.kind)
        move_to_device(module, subgraph.nodes.device)
        return module

    def run(
        self,
        module: Module,
        subgraph: Subgraph,
        num_outputs: int,
        seed: int = 0,
        training: bool = False,
        sparse: SparseInputs | None = None,
    ) -> Tensor:
        """Call the module, and return every node's logits as (nodes, outputs). With `sparse`, it takes that path."""
        x, edge_index = subgraph.as_pyg
        # Inference mode is off, since a training step may use a tensor that the module made during validation.
        with torch.inference_mode(False), torch.set_grad_enabled(training), isolated_globals(seed):
            module.train(training)
            logits = module(x, edge_index) if sparse is None else sparse.call(module)
        shape = (len(x), num_outputs)
        if not isinstance(logits, Tensor) or logits.shape != shape:
            raise InputError.of(
                "plugin_result_shape",
                "{plugin} returned {result}; it must return the logits alone, "
                "as a tensor of shape (nodes, out_channels) = {shape}.",
                plugin=self.kind,
                result=describe_result(logits),
                shape=shape,
            )
        # Autograd counts a tensor's in-place changes in `_version`.
        if x._version or edge_index._version or (sparse is not None and sparse.x.was_changed_in_place()):
            template = "{plugin} changes x or edge_index in place, which every seed shares. Change a copy."
            raise InputError.of("module_changes_inputs", template, plugin=self.kind)
        return logits.float()

    def save(
        self, snapshot: Snapshot, subgraph: Subgraph, num_outputs: int, seed: int, omit: Collection[str]
    ) -> Weights:
        """Return one replica's weights, from a snapshot of the module that `seed` built, less the names in `omit`."""
        weights = snapshot_to_weights(snapshot, self.build(subgraph, num_outputs, seed), seed, omit)
        return weights | {OUTPUTS: torch.empty(num_outputs, 0)}

    def load(self, weights: Weights, subgraph: Subgraph) -> Module:
        """Return the module of one replica's weights. Its own seed brings back whatever `__init__` drew."""
        if ATTRIBUTES not in weights:
            return self._load_without_seed(weights, subgraph)
        seed, attributes = seed_and_attributes(weights)
        return self._build_and_fill(weights, subgraph, seed, attributes)

    def _load_without_seed(self, weights: Weights, subgraph: Subgraph) -> Module:
        """Return the module of bare parameters and buffers, provided that the seed makes no difference to it."""
        answers = []
        for seed in (0, 1):
            module = self._build_and_fill(weights, subgraph, seed, attributes={})
            answers.append(self.run(module, subgraph, len(weights[OUTPUTS])))
        if not tensors_agree(*answers):
            template = "This model was saved without the random values that {plugin} draws. Fit it again."
            raise InputError.of("module_saved_without_seed", template, plugin=self.kind)
        return self._build_and_fill(weights, subgraph, seed=0, attributes={})

    @torch.inference_mode(False)
    def _build_and_fill(self, weights: Weights, subgraph: Subgraph, seed: int, attributes: Snapshot) -> Module:
        module = self.build(subgraph, len(weights[OUTPUTS]), seed)
        fill_module(module, weights, attributes, self.kind)
        move_to_device(module, subgraph.nodes.device)
        return module

    def _construct(self, num_features: int, num_outputs: int, seed: int) -> Any:
        if self._module_class is None:
            self._module_class = load_plugin(self.kind)
        try:
            with isolated_globals(seed):
                return self.with_keys(self._module_class)(num_features, num_outputs)
        except (TypeError, ValueError) as error:
            keywords = [f"{name}={value!r}" for name, value in self.arguments]
            raise InputError.of(
                "plugin_not_built",
                "Cannot build {plugin}({arguments}): {error}",
                plugin=self.kind,
                arguments=", ".join([*self.supplied_arguments, *keywords]),
                error=str(error),
            ) from error
