"""These peers are our networks, objectives and optimiser written with PyG: as its examples do, and as an expert would.

Nothing here calls nodecwr's training code; a `TrainConfig` only carries the settings.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import APPNP, GATConv, GCNConv, SAGEConv, SGConv, SimpleConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import coalesce, k_hop_subgraph, remove_self_loops, to_torch_csr_tensor

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.config import TrainConfig
from nodecwr.core.types import Labelled, Task

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")

SELECTOR_WIDTH = 512

# It returns the logits of the nodes that it was prepared for.
Forward = Callable[[], Tensor]
# It prepares a forward pass for some nodes.
ForwardFor = Callable[[Labelled], Forward]
# It trains for one epoch, and returns the validation loss.
Epoch = Callable[[], float]


class Stock(nn.Module):
    """This network runs PyG's layers on dense features and the whole graph."""

    def __init__(self, config: TrainConfig, num_features: int, num_outputs: int) -> None:
        super().__init__()
        backbone = config.backbone
        self.backbone = backbone
        match backbone.kind:
            case "gat":
                options = {"dropout": backbone.dropout, "negative_slope": backbone.slope, "bias": False}
                layers = [
                    GATConv(num_features, backbone.hidden, backbone.heads, **options),
                    GATConv(backbone.width, num_outputs, **options),
                ]
            case "gcn":
                layers = [GCNConv(num_features, backbone.hidden), GCNConv(backbone.hidden, num_outputs)]
            case "sage":
                layers = [SAGEConv(num_features, backbone.hidden), SAGEConv(backbone.hidden, num_outputs)]
            case "sgc":
                layers = [SGConv(num_features, num_outputs, K=2, cached=True)]
            case _:
                layers = [nn.Linear(num_features, backbone.hidden), nn.Linear(backbone.hidden, num_outputs)]
        self.layers = nn.ModuleList(layers)
        self.appnp = APPNP(backbone.steps, backbone.teleport) if backbone.kind == "appnp" else None

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        """Return every node's logits."""
        if self.backbone.kind == "sgc":
            return self.layers[0](x, edge_index)
        graph_arguments = () if self.backbone.kind in ("mlp", "appnp") else (edge_index,)
        x = functional.dropout(x, self.backbone.dropout, self.training)
        x = self.layers[0](x, *graph_arguments)
        x = functional.elu(x) if self.backbone.kind == "gat" else x.relu()
        x = functional.dropout(x, self.backbone.dropout, self.training)
        x = self.layers[1](x, *graph_arguments)
        return x if self.appnp is None else self.appnp(x, edge_index)


class Tuned(nn.Module):
    """This network projects first, so that features may be CSR. Its edges come normalised, with their self-loops."""

    def __init__(self, config: TrainConfig, num_features: int, num_outputs: int) -> None:
        super().__init__()
        backbone = config.backbone
        self.backbone = backbone
        width = backbone.width or num_outputs
        num_projections = 2 if backbone.kind == "sage" else 1  # SAGE projects for a node and its neighbours at once.
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(num_features, num_projections * width)))
        self.bias = nn.Parameter(torch.zeros(width))
        self.second = nn.Linear(width, num_projections * num_outputs)
        self.aggregate = SimpleConv()
        if backbone.kind == "gat":
            options = {
                "dropout": backbone.dropout,
                "negative_slope": backbone.slope,
                "bias": False,
                "add_self_loops": False,
            }
            self.first = GATConv(width, backbone.hidden, backbone.heads, **options)
            self.first.lin = nn.Identity()  # `project` does this layer's projection.
            self.second = GATConv(width, num_outputs, **options)

    def project(self, x: Tensor) -> Tensor:
        """Return the first layer's projection of the features, after dropout."""
        rate = getattr(self.backbone, "dropout", 0) if self.training else 0
        if rate and x.is_sparse_csr:
            values = functional.dropout(x.values(), rate)
            x = torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), values, x.shape)
        elif rate:
            x = functional.dropout(x, rate)
        return x @ self.weight

    def forward(self, h: Tensor, edges: Tensor) -> Tensor:
        """Return the logits from the output of `project`."""
        match self.backbone.kind:
            case "sgc":
                return h + self.bias
            case "gat":
                h = functional.elu(self.first(h, edges))
                return self.second(self.dropout(h), edges)
            case "gcn":
                h = (self.aggregate(h, edges) + self.bias).relu()
                return self.aggregate(self.second(self.dropout(h)), edges)
            case "sage":
                h = (self.sage_sum(h, edges) + self.bias).relu()
                return self.sage_sum(self.second(self.dropout(h)), edges)
        # An MLP is APPNP with no steps.
        local_logits = self.second(self.dropout((h + self.bias).relu()))
        logits = local_logits
        for _ in range(self.backbone.depth):
            logits = self.aggregate(logits, edges).lerp(local_logits, self.backbone.teleport)
        return logits

    def dropout(self, h: Tensor) -> Tensor:
        """Apply the backbone's dropout, if training."""
        return functional.dropout(h, self.backbone.dropout, self.training)

    def sage_sum(self, h: Tensor, edges: Tensor) -> Tensor:
        """Add the first half of a node's channels to the mean of its neighbours' second halves."""
        root, messages = h.chunk(2, dim=1)
        return root + self.aggregate(messages.contiguous(), edges)


class TunedResidual(Tuned):
    """This network has residual SAGE layers with batch norm."""

    def __init__(self, config: TrainConfig, num_features: int, num_outputs: int) -> None:
        super().__init__(config, num_features, num_outputs)
        width = self.backbone.hidden
        num_layers = self.backbone.layers
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(num_features, width)))
        self.layers = nn.ModuleList(nn.Linear(width, 2 * width, bias=False) for _ in range(num_layers))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(num_layers))
        self.second = nn.Linear(width, num_outputs)

    def forward(self, h: Tensor, edges: Tensor) -> Tensor:
        """Return the logits from the output of `project`."""
        h = h + self.bias
        for layer, norm in zip(self.layers, self.norms, strict=True):
            update = self.sage_sum(layer(self.dropout(h)), edges)
            h = h + norm(update).relu()
        return self.second(self.dropout(h))


@dataclass(frozen=True)
class Variant:
    """A variant is a way to run `Tuned`. Which one is quickest depends on the graph."""

    sparse: bool
    compiled: bool

    def __str__(self) -> str:
        layout = "CSR" if self.sparse else "dense"
        return f"{layout}, compiled" if self.compiled else layout


def stock_epoch(graph: GraphArrays, config: TrainConfig, task: Task, device: str = "cpu") -> Epoch:
    """Return the epoch of a new `Stock` network."""
    x = torch.tensor(dense(graph.x), device=device)
    edge_index = _distinct_edges(graph).to(device)
    network = Stock(config, x.shape[1], task.classes + config.objective.extra_outputs).to(device)

    def forward_for(part: Labelled) -> Forward:
        nodes = torch.tensor(part.nodes, device=device)
        return lambda: network(x, edge_index)[nodes]

    epoch = make_epoch(network, forward_for, config, task, device)
    return lambda: float(epoch())


def tuned_epoch(graph: GraphArrays, config: TrainConfig, task: Task, variant: Variant) -> Epoch:
    """Return the epoch of a new `Tuned` network."""
    network, forward_for = tuned_network(graph, config, task, variant)
    epoch = make_epoch(network, forward_for, config, task, "cpu", fused=True)
    return lambda: float(epoch())


def tuned_network(graph: GraphArrays, config: TrainConfig, task: Task, variant: Variant) -> tuple[Tuned, ForwardFor]:
    """Return a new `Tuned` network, and a function that prepares its pass over some nodes' receptive field."""
    backbone = config.backbone
    edge_index, edge_weights = weighted_edges(graph, backbone.kind)
    network_class = TunedResidual if getattr(backbone, "residual", False) else Tuned
    network = network_class(config, graph.x.shape[1], task.classes + config.objective.extra_outputs)
    layers = torch.compile(network) if variant.compiled else network

    def forward_for(part: Labelled) -> Forward:
        targets = torch.tensor(part.nodes)
        nodes, edges, target_rows, edge_mask = k_hop_subgraph(
            targets, backbone.depth, edge_index, relabel_nodes=True, num_nodes=graph.num_nodes, directed=True
        )
        weights = edge_weights[edge_mask]
        features = graph.x[nodes.numpy()]
        if backbone.kind == "sgc":  # Its propagation has no parameters, so it is done once, for the targets alone.
            adjacency = csr_array((weights.numpy(), tuple(edges.flip(0).numpy())), shape=(len(nodes), len(nodes)))
            features = adjacency[target_rows.numpy()] @ (adjacency @ features)
            target_rows = slice(None)
        if backbone.kind != "gat":
            edges = to_torch_csr_tensor(edges.flip(0), weights, len(nodes))
        x = torch.tensor(dense(features))
        if variant.sparse:
            x = x.to_sparse_csr()
        return lambda: layers(network.project(x), edges)[target_rows]

    return network, forward_for


def make_epoch(
    network: nn.Module, forward_for: ForwardFor, config: TrainConfig, task: Task, device: str, **adam_options: bool
) -> Callable[[], Tensor]:
    """Return a function that takes one step of Adam on the config's objective, and returns the validation loss."""
    objective = config.objective
    parameters = list(network.parameters())
    if objective.kind == "coverage":
        selector = nn.Sequential(
            nn.Linear(task.classes, SELECTOR_WIDTH),
            nn.BatchNorm1d(SELECTOR_WIDTH),
            nn.ReLU(),
            nn.Linear(SELECTOR_WIDTH, 1),
        )
        parameters += selector.to(device).parameters()
    optimiser = torch.optim.Adam(parameters, config.lr, weight_decay=config.weight_decay, **adam_options)
    train_forward = forward_for(task.train)
    val_forward = forward_for(task.val)
    train_labels = torch.tensor(task.train.labels, device=device)
    val_labels = torch.tensor(task.val.labels, device=device)

    def objective_value(logits: Tensor, labels: Tensor) -> Tensor:
        losses = _node_losses(config, logits, labels)
        if objective.kind == "cost":
            reject_losses = _node_losses(config, logits, torch.full_like(labels, task.classes))
            return (losses + (1 - objective.cost) * reject_losses).mean()
        if objective.kind == "plain" or not network.training:
            return losses.mean()
        selection = selector(logits)[:, 0].sigmoid()
        selective_loss = (losses * selection).mean() / selection.mean()
        penalty = objective.penalty * (objective.coverage - selection.mean()).relu() ** 2
        return objective.mix * (selective_loss + penalty) + (1 - objective.mix) * losses.mean()

    def epoch() -> Tensor:
        network.train()
        optimiser.zero_grad()
        objective_value(train_forward(), train_labels).backward()
        optimiser.step()
        network.eval()
        with torch.no_grad():
            return objective_value(val_forward(), val_labels)

    return epoch


def _node_losses(config: TrainConfig, logits: Tensor, labels: Tensor) -> Tensor:
    if config.loss.kind == "ce":
        return functional.cross_entropy(logits, labels, reduction="none", label_smoothing=config.smoothing)
    probabilities = logits.softmax(dim=1)
    num_outputs = probabilities.shape[1]
    if config.loss.kind == "hinge":  # torch averages over the outputs, and our hinge loss sums.
        mean_hinge = functional.multi_margin_loss(probabilities, labels, margin=config.loss.margin, reduction="none")
        return num_outputs * mean_hinge
    errors = probabilities - functional.one_hot(labels, num_outputs)
    return errors.square().sum(dim=1) if config.loss.kind == "mse" else errors.abs().sum(dim=1)


def weighted_edges(graph: GraphArrays, backbone: str) -> tuple[Tensor, Tensor]:
    """Return the edges and their weights: for SAGE those of a mean, and otherwise GCN's, with self-loops."""
    edge_index = _distinct_edges(graph)
    if backbone == "sage":
        in_degrees = edge_index[1].bincount(minlength=graph.num_nodes)
        return edge_index, 1 / in_degrees[edge_index[1]]
    return gcn_norm(edge_index, num_nodes=graph.num_nodes)


def dense(x: np.ndarray | csr_array) -> np.ndarray:
    """Return features as a dense array."""
    return x if isinstance(x, np.ndarray) else x.toarray()


def _distinct_edges(graph: GraphArrays) -> Tensor:
    """Return the graph's edges without repeats or self-loops."""
    edge_index, _ = remove_self_loops(torch.tensor(graph.edge_index, dtype=torch.int64))
    return coalesce(edge_index)
