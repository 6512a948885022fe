"""This peer is what an expert gets from PyG on a GPU, for GAT, GCN and SAGE of any depth.

The graph is cut to each layer's receptive field once, products use TF32, and Adam is fused. Each seed's epoch is
captured as a CUDA graph, and replayed on a stream of its own. On a CPU, the same epochs are simply called.

Nothing here calls nodecwr's training code; a `TrainConfig` only carries the settings.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from peers import Forward, Variant, dense, make_epoch, weighted_edges
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GATConv

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.config import TrainConfig
from nodecwr.core.types import IntArray, Labelled, Task

WARM_UP_EPOCHS = 3  # as in torch's own `make_graphed_callables`


class SparseMatrix:
    """A sparse matrix keeps its transpose ready. Torch would otherwise sort one out in every backward pass."""

    def __init__(self, matrix: csr_array, device: str) -> None:
        positions = csr_array((np.arange(matrix.nnz), matrix.indices, matrix.indptr), shape=matrix.shape)
        transposed = positions.T.tocsr()
        indices = partial(torch.tensor, dtype=torch.int32, device=device)
        self.shape = matrix.shape
        self._values = torch.tensor(matrix.data, dtype=torch.float32, device=device)
        self._structure = (indices(matrix.indptr), indices(matrix.indices))
        self._transposed_structure = (indices(transposed.indptr), indices(transposed.indices))
        self._transposed_order = indices(transposed.data)
        self._whole = self._with_values(self._values)

    def times(self, other: Tensor, dropout: float = 0) -> Tensor:
        """Return the product with a dense matrix, after dropout on the stored values."""
        if dropout:
            return _SparseProduct.apply(*self._with_values(functional.dropout(self._values, dropout)), other)
        return _SparseProduct.apply(*self._whole, other)

    def _with_values(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the matrix and its transpose. To check them would make the CPU wait, which a capture forbids."""
        unchecked_csr = partial(torch.sparse_csr_tensor, check_invariants=False)
        transposed_values = values.index_select(0, self._transposed_order)
        return (
            unchecked_csr(*self._structure, values, self.shape),
            unchecked_csr(*self._transposed_structure, transposed_values, self.shape[::-1]),
        )


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: Tensor, transposed: Tensor, other: Tensor) -> Tensor:
        context.transposed = transposed
        return matrix @ other

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        return None, None, context.transposed @ gradient


class Hop(NamedTuple):
    """A hop holds the edges that one layer needs, in two forms. Its targets are the first of its sources."""

    edge_index: Tensor
    adjacency: SparseMatrix
    num_targets: int


class ReceptiveField(NamedTuple):
    """A receptive field holds the features that the first layer reads, and a hop for each layer."""

    x: Tensor | SparseMatrix
    hops: list[Hop]


def receptive_field(
    graph: GraphArrays, config: TrainConfig, targets: IntArray, sparse_features: bool, device: str
) -> ReceptiveField:
    """Return what the network needs of the graph for the targets' logits, which then come in the targets' order."""
    edge_index, weights = weighted_edges(graph, config.backbone.kind)
    shape = (graph.num_nodes, graph.num_nodes)
    adjacency = csr_array((weights.numpy(), tuple(edge_index.flip(0).numpy())), shape=shape)
    hops: list[Hop] = []
    nodes = targets
    for _ in range(config.backbone.depth):
        incoming = adjacency[nodes]
        sources = np.concatenate([nodes, np.setdiff1d(incoming.indices, nodes)])
        block = incoming[:, sources].sorted_indices()
        target_rows, source_rows = block.nonzero()
        edges = torch.tensor(np.stack([source_rows, target_rows]), dtype=torch.int64, device=device)
        hops.insert(0, Hop(edges, SparseMatrix(block, device), len(nodes)))
        nodes = sources
    if sparse_features:
        return ReceptiveField(SparseMatrix(csr_array(graph.x[nodes]), device), hops)
    return ReceptiveField(torch.tensor(dense(graph.x[nodes]), device=device), hops)


class GatLayer(nn.Module):
    """This layer is PyG's `GATConv`, with the projection taken out so that features may be sparse."""

    def __init__(self, backbone: Any, inputs: int, outputs: int, heads: int) -> None:
        super().__init__()
        self.weight = _xavier(inputs, outputs)
        options = {"dropout": backbone.dropout, "negative_slope": backbone.slope}
        self.attend = GATConv(outputs, outputs // heads, heads, bias=False, add_self_loops=False, **options)
        self.attend.lin = nn.Identity()

    def forward(self, x: Tensor | SparseMatrix, hop: Hop, dropout: float) -> Tensor:
        """Return the outputs of the hop's targets."""
        if isinstance(x, SparseMatrix):
            messages = x.times(self.weight, dropout)
        else:
            messages = functional.dropout(x, dropout) @ self.weight
        return self.attend((messages, messages[: hop.num_targets]), hop.edge_index)


class SumLayer(nn.Module):
    """This layer is GCN's or, with a `root` weight for a node's own features, SAGE's. It takes dense features."""

    def __init__(self, inputs: int, outputs: int, has_root: bool) -> None:
        super().__init__()
        self.weight = _xavier(inputs, outputs)
        self.root = _xavier(inputs, outputs) if has_root else None
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, hop: Hop, dropout: float) -> Tensor:
        """Return the outputs of the hop's targets. Messages are summed on the narrower side of the projection."""
        x = functional.dropout(x, dropout)
        inputs, outputs = self.weight.shape
        if inputs <= outputs:
            h = torch.addmm(self.bias, hop.adjacency.times(x), self.weight)
        else:
            h = hop.adjacency.times(x @ self.weight) + self.bias
        return h if self.root is None else torch.addmm(h, x[: hop.num_targets], self.root)


class Expert(nn.Module):
    """This network stacks the layers of one backbone, each on its own hop."""

    def __init__(self, config: TrainConfig, num_features: int, num_outputs: int) -> None:
        super().__init__()
        backbone = config.backbone
        self.dropout = backbone.dropout
        self.activation = functional.elu if backbone.kind == "gat" else functional.relu
        self.layers = nn.ModuleList()
        sizes = [num_features, *[backbone.width] * (backbone.depth - 1), num_outputs]
        for number, (inputs, outputs) in enumerate(pairwise(sizes), start=1):
            if backbone.kind == "gat":
                heads = 1 if number == backbone.depth else backbone.heads
                self.layers.append(GatLayer(backbone, inputs, outputs, heads))
            else:
                self.layers.append(SumLayer(inputs, outputs, has_root=backbone.kind == "sage"))

    def forward(self, field: ReceptiveField) -> Tensor:
        """Return the logits of the field's targets."""
        dropout = self.dropout if self.training else 0
        h = self.layers[0](field.x, field.hops[0], dropout)
        for layer, hop in zip(self.layers[1:], field.hops[1:], strict=True):
            h = layer(self.activation(h), hop, dropout)
        return h


def variants(graph: GraphArrays, config: TrainConfig) -> list[Variant]:
    """Return the ways to run the peer. Compiling fuses GAT's work on each edge; the others have none to fuse."""
    if config.backbone.kind != "gat":
        return [Variant(sparse=False, compiled=False)]
    layouts = [False] if isinstance(graph.x, np.ndarray) else [False, True]
    return [Variant(sparse, compiled) for compiled in (False, True) for sparse in layouts]


def seed_epochs(
    graph: GraphArrays, config: TrainConfig, task: Task, variant: Variant, num_seeds: int, device: str
) -> list[Callable[[], Tensor]]:
    """Return the epoch of a new network for each seed. An epoch leaves its validation loss on the device."""
    train_field = receptive_field(graph, config, task.train.nodes, variant.sparse, device)
    val_field = receptive_field(graph, config, task.val.nodes, variant.sparse, device)

    def forward_for(network: Expert, part: Labelled) -> Forward:
        return partial(network, train_field if part is task.train else val_field)

    epochs = []
    for seed in range(num_seeds):
        torch.manual_seed(seed)
        network = Expert(config, graph.x.shape[1], task.classes + config.objective.extra_outputs).to(device)
        if variant.compiled:
            for layer in network.layers:
                layer.attend.compile(dynamic=False)
        # Adam refuses a capture unless it is told of it.
        adam_options = {"fused": True, "capturable": device == "cuda"}
        epochs.append(make_epoch(network, partial(forward_for, network), config, task, device, **adam_options))
    return epochs


class CapturedEpoch:
    """This epoch is a CUDA graph with a stream and a memory pool of its own, so that several can run at once."""

    def __init__(self, epoch: Callable[[], Tensor]) -> None:
        self._epoch = epoch  # The graph works on the tensors that this keeps alive.
        self._stream = torch.cuda.Stream()
        self._graph = torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            for _ in range(WARM_UP_EPOCHS):  # These compile, and make Adam's state and cuBLAS's workspace.
                epoch()
        # Torch keeps that workspace for each stream. Graphs that were captured on one stream would share it.
        with torch.cuda.graph(self._graph, stream=self._stream):
            self._val_loss = epoch()

    def __call__(self) -> Tensor:
        """Queue one epoch without waiting for it, and return the tensor that will hold its validation loss."""
        with torch.cuda.stream(self._stream):
            self._graph.replay()
        return self._val_loss


class ExpertPeer:
    """Making a peer does all its setting up, compiling and capturing, so that `train` is only epochs."""

    def __init__(
        self, graph: GraphArrays, config: TrainConfig, task: Task, variant: Variant, num_seeds: int, device: str
    ) -> None:
        self._device = device
        self._epochs = seed_epochs(graph, config, task, variant, num_seeds, device)
        if device == "cuda":
            with _tf32():  # A graph keeps the kernels that were chosen when it was captured.
                self._epochs = [CapturedEpoch(epoch) for epoch in self._epochs]
        self.train(1)

    def train(self, num_epochs: int) -> list[float]:
        """Train every seed for more epochs, wait for them, and return each one's last validation loss."""
        for _ in range(num_epochs):
            val_losses = [epoch() for epoch in self._epochs]
        if self._device == "cuda":
            torch.cuda.synchronize()
        return [float(loss) for loss in val_losses]


@contextmanager
def _tf32() -> Iterator[None]:
    previous = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(previous)


def _xavier(inputs: int, outputs: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, outputs)))
