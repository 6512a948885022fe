"""`backbone=auto` is the default model: a blend of the unlike learners that a budget of work pays for."""

from collections.abc import Sequence
from functools import partial
from math import ceil
from typing import Any, Literal

from pydantic import Field

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.base_objective import Monitor
from nodecwr.core.config import EnsembleSize, EpochConfig, EpochLimit, LearningRate, Smoothing
from nodecwr.core.devices import Hardware, standard_torch_settings
from nodecwr.core.settings import Part
from nodecwr.core.types import Progress, Task
from nodecwr.learners.blend import blend_fits, fit_members
from nodecwr.learners.candidates import IN_TIME, NOMINAL_LABELS, STATIC
from nodecwr.learners.learner import Fit, Learner, Lineup
from nodecwr.learners.network import Network
from nodecwr.learners.portfolio import Candidate
from nodecwr.learners.propagation import Propagation
from nodecwr.learners.sign import Sign
from nodecwr.learners.trees import Trees
from nodecwr.learners.work import Sizes

MEMBER_CLASSES: tuple[type[Learner], ...] = (Network, Trees, Sign, Propagation)
# The candidates' keys are written for these values, and change in proportion to them.
DEFAULT_LR = 0.02
DEFAULT_PATIENCE = 100


class AutoKeys(Part):
    """`backbone=auto` has no `backbone.*` keys."""

    kind: Literal["auto"] = "auto"


class Auto(EpochConfig, Learner):
    """This learner trains the members that its `effort` pays for, and blends their logits.

    Its defaults are those of `nodecwr fit`.
    """

    backbone: AutoKeys = AutoKeys()
    smoothing: Smoothing = 0
    lr: LearningRate = DEFAULT_LR
    max_epochs: EpochLimit = 300
    patience: int = Field(DEFAULT_PATIENCE, ge=1)
    monitor: Monitor | None = "calibrated"
    ensemble: EnsembleSize = 2
    effort: float = Field(1, gt=0, le=1_000)

    @property
    def monitor_used(self) -> Monitor:
        """What stops the members that are networks. The trees always watch the log-loss."""
        return self.monitor or self.objective.default_monitor

    def fit(self, graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress) -> list[Fit]:
        """Return a blend for each task, whose weights are chosen on the task's validation nodes."""
        lineup = self.lineup(graph, tasks[0])
        fits_by_member = fit_members(lineup.learners, graph, tasks, hardware, progress)
        fits_by_task = zip(*fits_by_member, strict=True)
        savings = lineup.describe_savings()
        with standard_torch_settings(hardware.threads):
            return [blend_fits(graph, fits, task, savings) for fits, task in zip(fits_by_task, tasks, strict=True)]

    def lineup(self, graph: GraphArrays, task: Task) -> Lineup:
        """Return the candidates that the budget pays for, at the sizes that it allows them."""
        portfolio = STATIC if graph.time is None else IN_TIME
        build = partial(self._learner, num_labels=len(task.train.nodes))
        return portfolio.lineup(Sizes.of(graph, task), self.effort, build)

    def _learner(self, candidate: Candidate, num_labels: int) -> Learner:
        """Return the candidate's learner at its full size, with this learner's keys applied to it."""
        keys: dict[str, Any] = {
            "smoothing": self.smoothing,
            "monitor": self.monitor,
            "max_epochs": self.max_epochs,
            "ensemble": self.ensemble if candidate.is_ensemble else 1,
            "rescale": True,
            **candidate.keys,
        }
        if "patience" in keys:
            keys["patience"] = ceil(keys["patience"] * self.patience / DEFAULT_PATIENCE)
        if "lr" in keys:
            keys["lr"] *= self.lr / DEFAULT_LR
            keys["weight_decay"] *= NOMINAL_LABELS / num_labels
        member_class = next(known for known in MEMBER_CLASSES if keys["backbone"] in known.named_parts("backbone"))
        applicable = {key: value for key, value in keys.items() if key.partition(".")[0] in member_class.model_fields}
        return member_class.from_keys(applicable)
