"""Trained networks, and the scores that they give a graph's nodes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy.special import log_softmax, logsumexp

from nodecwr.core.config import TrainConfig
from nodecwr.core.graph import GraphArrays
from nodecwr.core.ops.dropout import Noise
from nodecwr.core.types import IntArray, Scores
from nodecwr.core.weights import Weights

SELECTOR_ROWS = 16_384  # bounds the memory of the coverage objective's wide layer


@dataclass(frozen=True)
class Ensemble:
    """Replicas of one config, whose outputs are averaged. `share` and `temperature` place it in a blend."""

    config: TrainConfig
    weights: Weights
    share: float = 1.0
    temperature: float = 1.0

    @property
    def size(self) -> int:
        return len(next(iter(self.weights.values())))

    @torch.no_grad()
    def scores(self, graph: GraphArrays, nodes: IntArray | None, device: torch.device) -> Scores:
        backbone, objective = self.config.backbone, self.config.objective
        field = backbone.field(graph, nodes, device)
        logits, selections = [], []
        for replica in range(self.size):  # one at a time, so that a large graph needs one replica's memory
            weights = {name: value[replica : replica + 1].to(device) for name, value in self.weights.items()}
            outputs = backbone.logits(weights, field, Noise())
            logits.append(outputs[..., : outputs.shape[2] - objective.extra_outputs])
            parts = [objective.selection(rows.mT, weights) for rows in outputs.split(SELECTOR_ROWS, 1)]
            if own := [part for part in parts if part is not None]:
                selections.append(torch.cat(own, 1))
        return Scores(_mean(logits), _mean(selections) if selections else None)


def _mean(replicas: list[torch.Tensor]) -> np.ndarray:
    return torch.cat(replicas).mean(0).cpu().numpy()


@dataclass(frozen=True)
class Model:
    """One ensemble, or a blend of several ensembles' probabilities."""

    ensembles: tuple[Ensemble, ...]

    def scores(self, graph: GraphArrays, nodes: IntArray | None = None, device: str = "cpu") -> Scores:
        """The scores of `nodes`, in their order, or of all nodes."""
        distinct, rows = (None, slice(None)) if nodes is None else np.unique(nodes, return_inverse=True)
        parts = [ensemble.scores(graph, distinct, torch.device(device)) for ensemble in self.ensembles]
        if len(parts) == 1:
            return parts[0][rows]
        weighted = [
            np.log(ensemble.share) + log_softmax(part.logits / ensemble.temperature, axis=1)
            for ensemble, part in zip(self.ensembles, parts, strict=True)
        ]
        return Scores(logsumexp(weighted, axis=0).astype(np.float32))[rows]

    def describe(self) -> str:
        def name(ensemble: Ensemble) -> str:
            text = ensemble.config.backbone.kind + (" with consistency" if ensemble.config.consistency else "")
            text += f" ({ensemble.size} networks)" if ensemble.size > 1 else ""
            return f"{ensemble.share:.0%} {text}" if len(self.ensembles) > 1 else text

        return " + ".join(map(name, self.ensembles))

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A description for JSON, and arrays for safetensors."""
        description = [
            {"keys": one.config.to_keys(), "share": one.share, "temperature": one.temperature} for one in self.ensembles
        ]
        arrays = {
            f"{number}/{name}": value.numpy()
            for number, ensemble in enumerate(self.ensembles)
            for name, value in ensemble.weights.items()
        }
        return {"ensembles": description}, arrays

    @classmethod
    def from_stored(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        ensembles = []
        for number, one in enumerate(description["ensembles"]):
            prefix = f"{number}/"
            weights = {
                name.removeprefix(prefix): torch.tensor(value)
                for name, value in arrays.items()
                if name.startswith(prefix)
            }
            ensembles.append(Ensemble(TrainConfig.from_keys(one["keys"]), weights, one["share"], one["temperature"]))
        return cls(tuple(ensembles))

    def plugins(self) -> list[str]:
        """The import paths that scoring would run."""
        return [one.config.backbone.kind for one in self.ensembles if one.config.backbone.is_plugin()]
