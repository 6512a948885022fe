"""The keys that decide how a model is trained."""

from typing import Self

from pydantic import Field, model_validator

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.backbones import AnyBackbone, Gat
from nodecwr.core.losses import AnyLoss, CrossEntropy
from nodecwr.core.objectives import AnyObjective, Cost, Coverage, Monitor, Plain, PluginObjective
from nodecwr.core.plugin_part import Plugin
from nodecwr.core.settings import Part, Settings
from nodecwr.errors import InputError


class SharedKeys(Settings):
    """Every learner has these, so that their results line up in one table. The defaults are the NodeCwR paper's."""

    backbone: Part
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
    rescale: bool = False

    def plugin_parts(self) -> list[Plugin]:
        return [part for part in (self.backbone, self.loss, self.objective) if isinstance(part, Plugin)]

    def plugins(self) -> list[str]:
        """The import paths of the user's own code that this config would run."""
        return [part.kind for part in self.plugin_parts()]

    def check_plugins(self) -> None:
        for part in self.plugin_parts():
            part.check()
        if isinstance(self.objective, PluginObjective):
            name = self.objective.kind
            if self.monitor == "objective":
                raise InputError(f"monitor=objective: {name} sees training nodes only. Use calibrated, loss or error.")
            if (self.smoothing or self.loss.kind != "ce") and "losses" not in self.objective.asks_for():
                raise InputError(f"loss and smoothing mean nothing for {name}, whose loss method takes no losses.")


class TrainConfig(SharedKeys):
    """How one network is trained."""

    backbone: AnyBackbone = Gat()

    @model_validator(mode="after")
    def _refuse_what_means_nothing(self) -> Self:
        if self.consistency and isinstance(self.objective, Cost):
            raise ValueError("consistency sharpens class probabilities, which objective=cost's reject output distorts.")
        if self.backbone.shown_labels and (self.objective.is_plugin() or isinstance(self.objective, Coverage)):
            raise ValueError(
                f"backbone.labels makes some labels inputs in each epoch, which objective={self.objective.kind} "
                "would still take for targets."
            )
        return self

    @property
    def recordable(self) -> bool:
        """Whether a GPU may replay its epochs. Unless written on our ops, a user's code may do what cannot be."""
        return self.backbone.batches_replicas and not (self.loss.is_plugin() or self.objective.is_plugin())

    def view(self, graph: GraphArrays) -> GraphArrays:
        """The graph as this network reads it."""
        return graph.rescaled if self.rescale else graph
