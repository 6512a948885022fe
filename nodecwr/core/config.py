"""This module holds the keys that decide how a model is trained.

Each class adds keys to the one before it, and a learner inherits only those that mean something for it:

    LearnerConfig    backbone, objective                             label propagation
    EpochConfig      max_epochs, patience, ensemble                  trees, auto
    GradientConfig   loss, smoothing, lr, weight_decay, monitor      SIGN
    TrainConfig      consistency, rescale, and any objective         networks

The defaults are those of the NodeCwR paper.
"""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.backbones import AnyBackbone, Gat
from nodecwr.core.backbones.hidden import no_hidden_layer_error
from nodecwr.core.base_objective import Monitor, Objective
from nodecwr.core.losses import AnyLoss, CrossEntropy
from nodecwr.core.objectives import AnyObjective, Cost, Coverage, Plain
from nodecwr.core.plugin_objective import PluginObjective
from nodecwr.core.plugin_part import Plugin
from nodecwr.core.settings import Part, Settings
from nodecwr.errors import InputError

EpochLimit = Annotated[int, Field(ge=1, le=1_000_000)]
EnsembleSize = Annotated[int, Field(ge=1, le=100)]
LearningRate = Annotated[float, Field(gt=0)]
Smoothing = Annotated[float, Field(ge=0, lt=1)]

# Tables and labels list these keys first, so that what tells methods apart comes before their tuning.
LEADING_KEYS = ("backbone", "loss", "objective", "smoothing", "consistency", "lr", "weight_decay")


class LearnerConfig(Settings):
    """Every learner has these keys. `backbone` names the learner, and holds its `backbone.*` keys.

    Only a network takes an objective other than the plain one, which has no reject option of its own.
    """

    backbone: Part
    objective: Objective = Plain()

    def to_keys(self) -> dict[str, Any]:
        """Return every flat key with its value, in the order of a results table's columns."""
        keys = super().to_keys()
        leading = {key: keys[key] for name in LEADING_KEYS for key in keys if key.partition(".")[0] == name}
        return leading | keys

    @property
    def monitor_used(self) -> str | None:
        """What early stopping watches on the validation nodes, with defaults resolved. None if nothing stops."""
        return None

    def plugin_parts(self) -> list[Plugin]:
        """Return the parts that are a user's own code."""
        parts = [getattr(self, name, None) for name in ("backbone", "loss", "objective")]
        return [part for part in parts if isinstance(part, Plugin)]

    def plugins(self) -> list[str]:
        """Return the import paths of the user's own code that this config would run."""
        return [part.kind for part in self.plugin_parts()]

    def check_plugins(self) -> None:
        """Import the plug-ins, and raise an `InputError` if they do not suit these keys."""
        for part in self.plugin_parts():
            part.check()


class EpochConfig(LearnerConfig):
    """These are the keys of a learner that trains in epochs, or in rounds of boosting.

    It stops `patience` epochs after its best one, and averages `ensemble` models for each seed.
    """

    max_epochs: EpochLimit = 10_000
    patience: int = Field(100, ge=1)
    ensemble: EnsembleSize = 1


class GradientConfig(EpochConfig):
    """These are the keys of a learner that minimises a loss with Adam."""

    loss: AnyLoss = CrossEntropy()
    smoothing: Smoothing = 0
    lr: LearningRate = 5e-3
    weight_decay: float = Field(5e-4, ge=0)
    monitor: Monitor | None = None

    @property
    def monitor_used(self) -> Monitor:
        """What early stopping watches: `monitor`, or else the objective's default, which may run a plug-in's code."""
        return self.monitor or self.objective.default_monitor


class TrainConfig(GradientConfig):
    """These keys say how one network is trained."""

    backbone: AnyBackbone = Gat()
    objective: AnyObjective = Plain()
    consistency: float = Field(0, ge=0)
    rescale: bool = False

    @model_validator(mode="after")
    def _refuse_conflicting_keys(self) -> Self:
        if self.consistency and isinstance(self.objective, Cost):
            raise InputError.of(
                "consistency_with_cost",
                "consistency sharpens class probabilities, which objective=cost's reject output distorts.",
            )
        if not self.backbone.is_plugin():  # building a config imports nothing, so `check_plugins` does this for those
            self._refuse_input_labels_as_targets()
        return self

    def check_plugins(self) -> None:
        """Import the plug-ins, and also refuse the keys that conflict with them or that they would ignore."""
        super().check_plugins()
        self._refuse_input_labels_as_targets()
        if not isinstance(self.objective, PluginObjective):
            return
        if self.objective.reads_hidden and not self.backbone.has_hidden_layer:
            raise no_hidden_layer_error(self.backbone.kind)
        if self.monitor == "objective" and not self.objective.can_be_monitored(self.backbone.width):
            raise InputError.of(
                "objective_cannot_be_monitored",
                "monitor=objective: {objective} changes from epoch to epoch or works on the training nodes only, so "
                "its validation values cannot be compared. Use calibrated, loss or error.",
                objective=self.objective.kind,
            )
        changes_losses = self.smoothing > 0 or not isinstance(self.loss, CrossEntropy)
        if changes_losses and "losses" not in self.objective.optional_arguments():
            raise InputError.of(
                "losses_unused",
                "loss and smoothing mean nothing for {objective}, whose loss method takes no losses.",
                objective=self.objective.kind,
            )

    def _refuse_input_labels_as_targets(self) -> None:
        if isinstance(self.objective, Coverage | PluginObjective) and self.backbone.shown_labels:
            raise InputError.of(
                "input_labels_as_targets",
                "backbone.labels makes some labels inputs in each epoch, which objective={objective} "
                "would still take for targets.",
                objective=self.objective.kind,
            )

    @property
    def suits_cuda_graph(self) -> bool:
        """Whether a GPU may record an epoch and replay it. A user's code may do what a recording cannot repeat."""
        return self.backbone.batches_replicas and not (self.loss.is_plugin() or self.objective.is_plugin())

    def view(self, graph: GraphArrays) -> GraphArrays:
        """Return the graph as this network reads it."""
        return graph.rescaled if self.rescale else graph
