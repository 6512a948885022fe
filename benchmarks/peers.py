"""The same networks, objectives and optimiser written with PyG: as its examples do, and as an expert would.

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
Forward = Callable[[], Tensor]


class Stock(nn.Module):
    """PyG's layers on dense features and the whole graph."""

    def __init__(self, config: TrainConfig, features: int, outputs: int) -> None:
        super().__init__()
        self.spec = spec = config.backbone
        match spec.kind:
            case "gat":
                options = {"dropout": spec.dropout, "negative_slope": spec.slope, "bias": False}
                layers = (
                    GATConv(features, spec.hidden, spec.heads, **options),
                    GATConv(spec.width, outputs, **options),
                )
            case "gcn":
                layers = GCNConv(features, spec.hidden), GCNConv(spec.hidden, outputs)
            case "sage":
                layers = SAGEConv(features, spec.hidden), SAGEConv(spec.hidden, outputs)
            case "sgc":
                layers = (SGConv(features, outputs, K=2, cached=True),)
            case _:
                layers = nn.Linear(features, spec.hidden), nn.Linear(spec.hidden, outputs)
        self.layers = nn.ModuleList(layers)
        self.spread = APPNP(spec.steps, spec.teleport) if spec.kind == "appnp" else None

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        if self.spec.kind == "sgc":
            return self.layers[0](x, edge_index)
        graph = () if self.spec.kind in ("mlp", "appnp") else (edge_index,)
        x = self.layers[0](functional.dropout(x, self.spec.dropout, self.training), *graph)
        x = functional.elu(x) if self.spec.kind == "gat" else x.relu()
        x = self.layers[1](functional.dropout(x, self.spec.dropout, self.training), *graph)
        return self.spread(x, edge_index) if self.spread else x


class Tuned(nn.Module):
    """Projects first, so that features may be CSR, and takes normalised edges with self-loops already in."""

    def __init__(self, config: TrainConfig, features: int, outputs: int) -> None:
        super().__init__()
        self.spec = spec = config.backbone
        width, copies = spec.width or outputs, 2 if spec.kind == "sage" else 1
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(features, copies * width)))
        self.bias = nn.Parameter(torch.zeros(width))
        self.second = nn.Linear(width, copies * outputs)
        self.add_up = SimpleConv()
        if spec.kind == "gat":
            options = {
                "dropout": spec.dropout,
                "negative_slope": spec.slope,
                "bias": False,
                "add_self_loops": False,
            }
            self.first = GATConv(width, spec.hidden, spec.heads, **options)
            self.first.lin, self.second = nn.Identity(), GATConv(width, outputs, **options)

    def project(self, x: Tensor) -> Tensor:
        rate = getattr(self.spec, "dropout", 0) if self.training else 0
        if rate and x.is_sparse_csr:
            x = torch.sparse_csr_tensor(
                x.crow_indices(), x.col_indices(), functional.dropout(x.values(), rate), x.shape
            )
        elif rate:
            x = functional.dropout(x, rate)
        return x @ self.weight

    def forward(self, h: Tensor, edges: Tensor) -> Tensor:
        spec = self.spec

        def drop(h: Tensor) -> Tensor:
            return functional.dropout(h, spec.dropout, self.training)

        def sage(h: Tensor) -> Tensor:
            own, sent = h.chunk(2, 1)
            return own + self.add_up(sent.contiguous(), edges)

        match spec.kind:
            case "sgc":
                return h + self.bias
            case "gat":
                return self.second(drop(functional.elu(self.first(h, edges))), edges)
            case "gcn":
                return self.add_up(self.second(drop((self.add_up(h, edges) + self.bias).relu())), edges)
            case "sage":
                return sage(self.second(drop((sage(h) + self.bias).relu())))
        z = own = self.second(drop((h + self.bias).relu()))
        for _ in range(spec.depth):
            z = self.add_up(z, edges).lerp(own, spec.teleport)
        return z


class TunedResidual(Tuned):
    """Residual SAGE layers with batch norm, each of which projects for the node and its neighbours at once."""

    def __init__(self, config: TrainConfig, features: int, outputs: int) -> None:
        super().__init__(config, features, outputs)
        width, layers = self.spec.hidden, range(self.spec.layers)
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(features, width)))
        self.layers = nn.ModuleList(nn.Linear(width, 2 * width, bias=False) for _ in layers)
        self.norms, self.second = nn.ModuleList(nn.BatchNorm1d(width) for _ in layers), nn.Linear(width, outputs)

    def forward(self, h: Tensor, edges: Tensor) -> Tensor:
        h = h + self.bias
        for layer, norm in zip(self.layers, self.norms, strict=True):
            own, sent = layer(functional.dropout(h, self.spec.dropout, self.training)).chunk(2, 1)
            h = h + norm(own + self.add_up(sent.contiguous(), edges)).relu()
        return self.second(functional.dropout(h, self.spec.dropout, self.training))


@dataclass(frozen=True)
class Variant:
    """A way to run `Tuned`. Which one is quickest depends on the graph."""

    sparse: bool
    compiled: bool

    def __str__(self) -> str:
        return ("CSR" if self.sparse else "dense") + (", compiled" if self.compiled else "")


def stock_epoch(graph: GraphArrays, config: TrainConfig, task: Task, device: str = "cpu") -> Callable[[], float]:
    """A function that trains for one epoch and returns the validation value."""
    x = torch.tensor(graph.x if isinstance(graph.x, np.ndarray) else graph.x.toarray(), device=device)
    edge_index = _clean_edges(graph).to(device)
    net = Stock(config, x.shape[1], task.classes + config.objective.extra_outputs).to(device)

    def forward(part: Labelled) -> Forward:
        nodes = torch.tensor(part.nodes, device=device)
        return lambda: net(x, edge_index)[nodes]

    return epoch_of(net, forward, config, task, device, fused=False)


def tuned_epoch(graph: GraphArrays, config: TrainConfig, task: Task, variant: Variant) -> Callable[[], float]:
    return epoch_of(*tuned_network(graph, config, task, variant), config, task, "cpu", fused=True)


def tuned_network(
    graph: GraphArrays, config: TrainConfig, task: Task, variant: Variant
) -> tuple[nn.Module, Callable[[Labelled], Forward]]:
    """The network, and a function that prepares its forward pass for some nodes."""
    spec, count = config.backbone, graph.num_nodes
    edge_index = _clean_edges(graph)
    if spec.kind == "sage":
        weights = 1 / edge_index[1].bincount(minlength=count)[edge_index[1]]
    else:
        edge_index, weights = gcn_norm(edge_index, num_nodes=count)
    net = (TunedResidual if getattr(spec, "residual", False) else Tuned)(
        config, graph.x.shape[1], task.classes + config.objective.extra_outputs
    )
    layers = torch.compile(net) if variant.compiled else net

    def forward(part: Labelled) -> Forward:
        targets = torch.tensor(part.nodes)
        nodes, edges, rows, kept = k_hop_subgraph(targets, spec.depth, edge_index, True, count, directed=True)
        x = graph.x[nodes.numpy()]
        if spec.kind == "sgc":
            step = csr_array((weights[kept].numpy(), tuple(edges.flip(0).numpy())), (len(nodes),) * 2)
            x, rows = step[rows.numpy()] @ (step @ x), slice(None)
        if spec.kind != "gat":
            edges = to_torch_csr_tensor(edges.flip(0), weights[kept], len(nodes))
        x = torch.tensor(x if isinstance(x, np.ndarray) else x.toarray())
        x = x.to_sparse_csr() if variant.sparse else x
        return lambda: layers(net.project(x), edges)[rows]

    return net, forward


def _clean_edges(graph: GraphArrays) -> Tensor:
    return coalesce(remove_self_loops(torch.tensor(graph.edge_index, dtype=torch.int64))[0])


def epoch_of(
    net: nn.Module,
    forward: Callable[[Labelled], Forward],
    config: TrainConfig,
    task: Task,
    device: str,
    fused: bool,
) -> Callable[[], float]:
    objective, parameters = config.objective, list(net.parameters())
    if objective.kind == "coverage":
        selector = nn.Sequential(nn.Linear(task.classes, 512), nn.BatchNorm1d(512), nn.ReLU(), nn.Linear(512, 1))
        parameters += selector.to(device).parameters()
    optimiser = torch.optim.Adam(parameters, config.lr, weight_decay=config.weight_decay, fused=fused or None)
    train_logits, val_logits = forward(task.train), forward(task.val)
    train_labels, val_labels = (torch.tensor(part.labels, device=device) for part in (task.train, task.val))

    def value(logits: Tensor, labels: Tensor) -> Tensor:
        losses = _loss(config, logits, labels)
        if objective.kind == "cost":
            return (losses + (1 - objective.cost) * _loss(config, logits, torch.full_like(labels, task.classes))).mean()
        if objective.kind == "plain" or not net.training:
            return losses.mean()
        g = selector(logits)[:, 0].sigmoid()
        selective = (losses * g).mean() / g.mean() + objective.penalty * (objective.coverage - g.mean()).relu() ** 2
        return objective.mix * selective + (1 - objective.mix) * losses.mean()

    def epoch() -> float:
        net.train()
        optimiser.zero_grad()
        value(train_logits(), train_labels).backward()
        optimiser.step()
        net.eval()
        with torch.no_grad():
            return float(value(val_logits(), val_labels))

    return epoch


def _loss(config: TrainConfig, logits: Tensor, labels: Tensor) -> Tensor:
    if config.loss.kind == "ce":
        return functional.cross_entropy(logits, labels, reduction="none", label_smoothing=config.smoothing)
    p = logits.softmax(1)
    if config.loss.kind == "hinge":
        return p.shape[1] * functional.multi_margin_loss(p, labels, margin=config.loss.margin, reduction="none")
    gap = p - functional.one_hot(labels, p.shape[1])
    return (gap.square() if config.loss.kind == "mse" else gap.abs()).sum(1)
