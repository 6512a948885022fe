"""`backbone=auto`: a few unlike networks, blended by validation nodes alone."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nodecwr.core.config import TrainConfig
from nodecwr.core.graph import GraphArrays
from nodecwr.core.types import FloatArray, IntArray


class Candidate(NamedTuple):
    keys: dict[str, Any]
    prior: float  # weight decay times the number of labels: a prior weighs less against more data
    pace: float = 1  # multiplies lr


DEEP = {"backbone": "appnp", "backbone.hidden": 32, "backbone.node_dropout": 0.5, "consistency": 3}
CANDIDATES = [
    Candidate(DEEP, prior=0.4, pace=3),  # few labels, and neighbours that agree
    Candidate({**DEEP, "loss": "gce"}, prior=0.2),  # wrong labels
    Candidate({"backbone": "gat", "backbone.dropout": 0.4}, prior=0.05),  # many neighbours, of uneven worth
    Candidate({"backbone": "sage", "backbone.dropout": 0.1}, prior=0.02),  # neighbours that differ; few columns
    Candidate({"backbone": "mlp"}, prior=1),  # edges that do not help
]
# Ten steps and consistency each visit the whole graph in every epoch, which takes hours on a large one.
SHALLOW = {"backbone.steps": 2, "consistency": 0}
LARGE_NODES, LARGE_EDGES = 50_000, 2_000_000
EVENNESS = 2.0  # how strongly shares are drawn together, in validation nodes' worth of log-loss
MIN_SHARE = 0.03


def candidates(config: TrainConfig, graph: GraphArrays, labels: int) -> list[TrainConfig]:
    """Each candidate on the schedule of `config`."""
    large = graph.num_nodes > LARGE_NODES or graph.edge_index.shape[1] > LARGE_EDGES
    shared = {key: value for key, value in config.to_keys().items() if "." not in key} | {"rescale": True}
    configs = []
    for keys, prior, pace in CANDIDATES:
        own = keys | SHALLOW if large and "consistency" in keys else keys
        configs.append(TrainConfig.from_keys(shared | own | {"weight_decay": prior / labels, "lr": pace * config.lr}))
    return configs


def blend_shares(logits: Sequence[FloatArray], labels: IntArray) -> FloatArray:
    """Non-negative weights for the candidates' logits that minimise the log-loss of their sum."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    stacked, rows = np.stack(logits, -1).astype(np.float64), np.arange(len(labels))
    even = np.full(len(logits), 1 / len(logits))

    def loss_and_gradient(shares: FloatArray) -> tuple[float, FloatArray]:
        log_p = log_softmax(stacked @ shares, axis=1)
        gradient = np.einsum("nk,nkm->m", np.exp(log_p), stacked) - stacked[rows, labels].sum(0)
        gap = shares - even
        return -log_p[rows, labels].sum() + EVENNESS * gap @ gap, gradient + 2 * EVENNESS * gap

    shares = minimize(loss_and_gradient, even, jac=True, bounds=[(0, None)] * len(even)).x
    return np.where(shares > MIN_SHARE * shares.sum(), shares, 0) if shares.any() else even
