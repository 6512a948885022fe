"""This module trains a user's torch module inside the one training loop, and proves that it can be saved.

One live module trains, under `torch.optim.Adam`, so whatever it keeps between epochs stays with it. The proof is a
round trip: saved and loaded again, the module must answer as the live one does.
"""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from nodecwr.core.backbones.base import BackboneState
from nodecwr.core.backbones.module import ANCHOR, OUTPUTS, SEED, ModuleBackbone
from nodecwr.core.backbones.module_probe import sparse_inputs, suits_sparse_path
from nodecwr.core.module_snapshot import Snapshot, has_value, holds_arrays, registered_tensors, take_snapshot
from nodecwr.core.module_weights import has_same_shape_and_dtype
from nodecwr.core.ops import NativeArray
from nodecwr.core.ops.dropout import Dropouts
from nodecwr.core.plugins import isolated_globals, tensors_agree
from nodecwr.core.sparse_path.layers import SparseInputs
from nodecwr.core.subgraph import Subgraph
from nodecwr.core.untrained_parameters import ParameterGuard
from nodecwr.core.weights import Weights
from nodecwr.errors import InputError

PARAMETER_ADVICE = "Make it in __init__, as a torch.nn.Parameter or a layer, or in a ModuleList or ParameterList."
PYG_CACHE_PREFIX = "_cached_"  # PyG's layers name what `cached=True` keeps `_cached_x`, `_cached_edge_index` and so on


class ModuleBackboneState(BackboneState):
    """This state holds one live module and its optimiser.

    The training loop knows nothing of the module's parameters. It is given a detached copy of the logits, and a hook
    catches the gradient of that copy. The module takes its step with that gradient before it is next called.
    """

    backbone: ModuleBackbone

    def __init__(
        self, backbone: ModuleBackbone, weights: Weights, subgraph: Subgraph, lr: float, weight_decay: float
    ) -> None:
        super().__init__(backbone)
        self._subgraph = subgraph
        self._num_outputs = weights[OUTPUTS].shape[1]
        self._seed = int(weights[SEED])
        self._call_seeds = np.random.default_rng(self._seed)

        self._takes_sparse_path = suits_sparse_path(backbone, subgraph, self._num_outputs, self._seed)
        self._sparse_inputs: dict[int, SparseInputs] = {}  # by the identity of the subgraph, which lasts for the pass

        self._module = backbone.build(subgraph, self._num_outputs, self._seed)
        self._parameters = list(self._module.parameters())
        # Fused Adam rounds differently, so it is for the sparse path alone, where the step would be much of an epoch.
        can_fuse = all(parameter.is_floating_point() and parameter.is_contiguous() for parameter in self._parameters)
        fused = True if self._takes_sparse_path and can_fuse else None
        # Given as a group, the parameters may be none at all.
        self._optimiser = torch.optim.Adam([{"params": self._parameters}], lr, weight_decay=weight_decay, fused=fused)
        self._guard = ParameterGuard(backbone.kind, self._module.forward, PARAMETER_ADVICE)

        self._pending_step: tuple[Tensor, Tensor] | None = None  # the module's logits, and their gradient
        self._best_snapshot: Snapshot = {}
        self._has_met_second_graph = False

    def logits(self, weights: Weights, subgraph: Subgraph, dropouts: Dropouts) -> Tensor:
        self._take_pending_step()
        if len(subgraph.nodes) != len(self._subgraph.nodes) and not self._has_met_second_graph:
            self._has_met_second_graph = True
            self._refuse_caches()

        sparse = self._sparse_inputs_for(subgraph)
        seed = self._next_seed()
        logits = self.backbone.run(self._module, subgraph, self._num_outputs, seed, dropouts.training, sparse)
        if not dropouts.training:
            return logits[None, subgraph.targets]
        self._guard.check(logits, allowed=[*self._parameters, *subgraph.as_pyg])

        def catch_gradient(gradient: Tensor) -> None:
            self._pending_step = (logits, gradient)

        copy = logits.detach() + 0 * weights[ANCHOR]
        copy.register_hook(catch_gradient)
        return copy[None, subgraph.targets]

    def keep_best(self, improved: NativeArray) -> None:
        if improved[0]:
            self._best_snapshot = take_snapshot(self._module)

    def finish(self, weights: Weights) -> Weights:
        """Return the best epoch's module as weights, once the live module has survived a round trip.

        Caches are left out, since saved they would tie the model to this graph.
        """
        snapshot = take_snapshot(self._module)
        live_answers = self._answers(self._module)
        caches = self._find_caches(snapshot)
        # A first call may set a flag. `cache_is_filled` must go with its cache, but `is_initialised` must be saved, or
        # loading would initialise the trained weights again. The round trip tells which it is.
        caches_without_flags = {name for name in caches if holds_arrays(snapshot[name])}
        for omit in (caches, caches_without_flags):
            loaded = self.backbone.load(self._save(snapshot, omit), self._subgraph)
            if tensors_agree(live_answers, self._answers(loaded)):
                other_weights = {name: weight for name, weight in weights.items() if name not in (SEED, ANCHOR)}
                return other_weights | self._save(self._best_snapshot, omit)
        raise InputError.of(
            "module_cannot_be_saved",
            "{plugin} cannot be saved: built again with its trained state, it gives other answers. "
            "Keep what it learns or draws in parameters, buffers, or attributes that hold tensors, arrays, numbers "
            "or text, and draw from the global generators of torch, NumPy or Python.",
            plugin=self.backbone.kind,
        )

    @torch.inference_mode(False)
    def _take_pending_step(self) -> None:
        if self._pending_step is None:
            return
        logits, gradient = self._pending_step
        self._pending_step = None
        with isolated_globals(self._next_seed()):
            if logits.requires_grad:
                logits.backward(gradient)
            self._optimiser.step()
            self._optimiser.zero_grad()

    def _sparse_inputs_for(self, subgraph: Subgraph) -> SparseInputs | None:
        if not self._takes_sparse_path:
            return None
        if id(subgraph) not in self._sparse_inputs:
            self._sparse_inputs[id(subgraph)] = sparse_inputs(subgraph)
        return self._sparse_inputs[id(subgraph)]

    def _next_seed(self) -> int:
        return int(self._call_seeds.integers(2**32))

    def _answers(self, module: Module) -> Tensor:
        return self.backbone.run(module, self._subgraph, self._num_outputs)

    def _save(self, snapshot: Snapshot, omit: Collection[str]) -> Weights:
        return self.backbone.save(snapshot, self._subgraph, self._num_outputs, self._seed, omit)

    def _find_caches(self, snapshot: Snapshot) -> set[str]:
        """Return the names in the snapshot that a new module with the same weights works out in its first call."""
        module = self.backbone.build(self._subgraph, self._num_outputs, self._seed)
        initial = take_snapshot(module)
        for name, tensor in registered_tensors(module).items():
            if has_same_shape_and_dtype(snapshot.get(name), tensor):
                tensor.detach().copy_(snapshot[name])
        self._answers(module)

        caches = set()
        for name, value in take_snapshot(module).items():
            if has_value(initial, name, value):
                continue
            if has_value(snapshot, name, value):
                caches.add(name)
            elif name.rpartition(".")[2].startswith(PYG_CACHE_PREFIX):
                # Saved, it would survive the round trip on this graph, and be wrong on any other.
                raise InputError.of(
                    "module_cache_is_stale",
                    "{plugin} fills {name} from an input that changes in training, "
                    "so it would go on using the first epoch's. Pass cached=False to that layer.",
                    plugin=self.backbone.kind,
                    name=name,
                )
        return caches

    def _refuse_caches(self) -> None:
        """Refuse a module that would use what it cached from the training graph on the larger validation graph."""
        snapshot = take_snapshot(self._module)
        cached_attributes = self._find_caches(snapshot) - registered_tensors(self._module).keys()
        cached_arrays = [name for name in cached_attributes if holds_arrays(snapshot[name])]
        if cached_arrays:
            raise InputError.of(
                "module_caches_graph",
                "{plugin} keeps {name} from the graph that it first meets, and with inductive=true "
                "it meets two. Work it out in each call, as with cached=False.",
                plugin=self.backbone.kind,
                name=min(cached_arrays),
            )
