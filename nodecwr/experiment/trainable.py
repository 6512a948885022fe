"""One fit is offered here as a Ray Tune function trainable, for a user's own `Tuner`."""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nodecwr.core.types import Scores
from nodecwr.data.splits import Split
from nodecwr.errors import InputError, NodecwrError
from nodecwr.experiment.datasets import Dataset
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.graph_names import is_data_key
from nodecwr.experiment.measurement import val_metrics
from nodecwr.experiment.space.cell import Cell
from nodecwr.experiment.space.data_sources import SweepData, find_sources, name_graphs, read_source
from nodecwr.experiment.space.keys import canonical_name
from nodecwr.experiment.space.plan import make_plan
from nodecwr.experiment.space.sections import TWO_CLASS_GOALS, read_metrics
from nodecwr.experiment.trial import FitFailure, Job, run_job
from nodecwr.learners.network import Network
from nodecwr.rules import Rule

Report = Callable[[dict[str, Any]], None]
MAX_SEED = 2**32 - 1


def trainable(
    data: SweepData, /, *, every: int = 10, tables: Mapping[str, Any] | None = None, **keys: Any
) -> Callable[[dict[str, Any]], None]:
    """Return a function for `ray.tune.Tuner` that trains one fit in each trial, as a sweep's workers do.

    A trial's config holds flat keys, and `seed`, which is 0 by default. The trial reports `epoch` and the `val_`
    metrics as it trains, and at its end those of its best epoch. All seeds share their test nodes, which nothing
    scores. A fit that diverges fails its trial.

    Args:
        data: One graph, in any form that `nodecwr.sweep` takes. It is read here, once.
        every: The number of epochs between reports.
        tables: The table options of `load_graph`.
        **keys: Values for the keys that a config lacks. Name a plug-in of `__main__` here, so that workers get it.
            Any `data.NAME` belongs here too.

    Example:
        >>> from ray import tune
        >>> tune.Tuner(
        ...     nodecwr.trainable("cora", objective="cost"),
        ...     param_space={"lr": tune.loguniform(1e-3, 3e-2)},
        ...     tune_config=tune.TuneConfig(metric="val_risk", mode="min", num_samples=20, reuse_actors=True),
        ... ).fit()
    """
    from ray import tune

    if not isinstance(every, int) or every < 1:
        raise InputError.of(
            "bad_option", "every={every}: it should be a whole number of epochs, 1 or more.", every=every
        )
    names, graphs = name_graphs(data)
    if len(names) != 1:
        raise InputError.of("several_graphs", "A trainable takes one graph, not {count}.", count=len(names))
    name = canonical_name("data", names[0])
    source = find_sources([name], dict(tables or {}), graphs)[name]
    values = [*keys.values(), *read_metrics(keys.get("metrics"))]
    plugins = [value for value in values if isinstance(value, str) and value.startswith("__main__:")]
    dataset = Dataset(read_source(source, graphs.get(name), keys), plugins, set_aside=True)
    keys = {key: value for key, value in keys.items() if not is_data_key(key)}
    # It goes as bytes, since arrays would come out of Ray's object store read-only.
    return tune.with_parameters(train, pickled_dataset=pickle.dumps(dataset), every=every, keys=keys)


def train(config: dict[str, Any], pickled_dataset: bytes, every: int, keys: dict[str, Any]) -> None:
    """Run one trial in a Ray worker, on the resources that Tune gave it."""
    from ray import tune

    granted = tune.get_context().get_trial_resources().required_resources
    resources = Resources(cpus_per_trial=max(1, int(granted.get("CPU", 1))))
    gpu_share = min(granted.get("GPU", 0), 1)
    train_one(pickle.loads(pickled_dataset), keys | config, every, tune.report, resources, gpu_share)


def train_one(
    dataset: Dataset, config: dict[str, Any], every: int, report: Report, resources: Resources, gpu_share: float
) -> None:
    """Train one config and report its metrics. Divergence raises, since a scheduler never stops a trial of NaN."""
    keys = {key: value.item() if isinstance(value, np.generic) else value for key, value in config.items()}
    seed = _checked_seed(keys.pop("seed", 0))
    cell = _single_cell(keys)
    problem_hash = dataset.problem(cell.split, seed, cell.rules, cell.published_split)
    reporter = _Reporter(cell, dataset.resolve(cell.rules[0]), dataset.splits[problem_hash], every, report)

    problem = dataset.inputs.problems[problem_hash]
    without_test = {part: nodes for part, nodes in problem.scored.items() if part != "test"}
    problem = replace(problem, scored=without_test)
    is_one_network = isinstance(cell.config, Network) and cell.config.ensemble == 1 and not problem.folds
    if is_one_network and not problem.with_graph:
        problem = replace(problem, task=replace(problem.task, watch=reporter.after_epoch))

    job = Job(cell.data, cell.train_keys, code=None, fits={"not stored": problem_hash})
    inputs = replace(dataset.inputs, problems={problem_hash: problem})
    (outcome,) = run_job(job, inputs, resources, gpu_share, progress=lambda share: None)
    if isinstance(outcome, FitFailure):
        raise NodecwrError.of("fit_failed", "{reason}\n{traceback}", reason=outcome.reason, traceback=outcome.traceback)
    if outcome.status != "ok":
        raise NodecwrError.of("diverged", "The fit diverged in epoch {epoch}. Try a lower lr.", epoch=outcome.epochs)
    reporter.report(outcome.epochs, outcome.scores)


class _Reporter:
    def __init__(self, cell: Cell, rule: Rule, split: Split, every: int, report: Report) -> None:
        self._cell = cell
        self._rule = rule
        self._split = split
        self._every = every
        self._report = report
        self._last_reported_epoch = 0

    def after_epoch(self, epoch: int, val_scores: Callable[[], Scores]) -> None:
        # A GPU runs several epochs between calls, so it may step over a multiple of `every`.
        if epoch // self._every > self._last_reported_epoch // self._every:
            self.report(epoch, {"val": val_scores()})

    def report(self, epoch: int, scores: Mapping[str, Scores]) -> None:
        rule = self._rule
        scores = self._split.with_columns(scores)
        metrics = val_metrics(scores, self._split.held_out, rule, self._cell.config.objective.kind, self._cell.metrics)
        # Tune refuses a goal that is not reported, which is clearer than a search over NaN.
        if rule.cost is None:
            metrics.pop("val_risk", None)
        if self._split.task.classes != 2:
            for goal in TWO_CLASS_GOALS:
                metrics.pop(goal, None)
        self._last_reported_epoch = epoch
        self._report({"epoch": epoch, **metrics})


def _checked_seed(seed: object) -> int:
    if type(seed) is not int or not 0 <= seed <= MAX_SEED:
        raise InputError.of(
            "bad_seed", "seed={seed}: it should be a whole number from 0 to {largest:,}.", seed=seed, largest=MAX_SEED
        )
    return seed


def _single_cell(keys: dict[str, Any]) -> Cell:
    for key in ("data", "seeds"):
        if key in keys:
            raise InputError.of(
                "not_a_trials_key",
                "{key} is no key of a trial, which is one fit: one seed on the trainable's graph.",
                key=key,
            )
    cell, *other_cells = make_plan({}, keys).cells
    if other_cells or len(cell.rules) > 1:
        raise InputError.of("several_values", "A trial takes one value for each key, and one rule.")
    if cell.needs_calibration:
        raise InputError.of(
            "calibration_in_search",
            "The {rule} rule's calibration nodes may not steer a search. Use another rule.",
            rule=cell.rules[0].name,
        )
    return cell
