"""Everything that decides how a network is trained."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from nodecwr.core.backbones import AnyBackbone, Gat
from nodecwr.core.losses import AnyLoss, CrossEntropy
from nodecwr.core.objectives import AnyObjective, Monitor, Plain
from nodecwr.core.plugins import load_plugin
from nodecwr.core.settings import Settings


class TrainConfig(Settings):
    """The defaults are the NodeCwR paper's."""

    backbone: AnyBackbone = Gat()
    loss: AnyLoss = CrossEntropy()
    objective: AnyObjective = Plain()
    smoothing: float = Field(0, ge=0, lt=1)
    consistency: float = Field(0, ge=0)
    lr: float = Field(5e-3, gt=0)
    weight_decay: float = Field(5e-4, ge=0)
    max_epochs: int = Field(10_000, ge=1, le=1_000_000)
    patience: int = Field(100, ge=1)
    monitor: Monitor | None = None
    ensemble: int = Field(1, ge=1, le=100)

    @classmethod
    def for_fit(cls, keys: Mapping[str, Any]) -> Self:
        """`keys` on top of the defaults of `nodecwr fit`, which suit a graph of any size."""
        return cls.from_keys({"lr": 0.01, "max_epochs": 300, "patience": 50, "ensemble": 2, **keys})

    def plugins(self) -> list[str]:
        """The import paths of the user's own code that this config would run."""
        return [part.kind for part in (self.backbone, self.loss) if part.is_plugin()]

    def check_plugins(self) -> None:
        for path in self.plugins():
            load_plugin(path)
