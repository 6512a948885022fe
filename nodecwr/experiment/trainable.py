"""One fit as a Ray Tune function trainable, for a user's own `Tuner`."""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nodecwr.core.types import Scores
from nodecwr.errors import InputError, NodecwrError
from nodecwr.experiment.datasets import Dataset
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.figures import val_figures
from nodecwr.experiment.space.data_sources import find_sources, name_graphs, read_source
from nodecwr.experiment.space.keys import canonical_name
from nodecwr.experiment.space.plan import Cell, make_plan
from nodecwr.experiment.store.code_hash import training_code_hash
from nodecwr.experiment.trial import Job, run_job
from nodecwr.learners.network import Network

Report = Callable[[dict[str, Any]], None]


def trainable(
    data: Any, /, *, every: int = 10, tables: Mapping[str, Any] | None = None, **keys: Any
) -> Callable[[dict[str, Any]], None]:
    """A function for `tune.Tuner`, whose config is flat keys and `seed`. `keys` are those that a config lacks.

    `data` is read here, once, as `sweep` would read it. A trial reports `epoch` and the `val_` metrics each `every`
    epochs, and at its end those of its best epoch. All seeds share their test nodes, which nothing scores.
    """
    from ray import tune

    if not (isinstance(every, int) and every >= 1):
        raise InputError(f"every={every}: it should be a whole number of epochs, 1 or more.")
    names, graphs = name_graphs(data)
    if len(names) != 1:
        raise InputError(f"A trainable takes one graph, not {len(names)}.")
    name = canonical_name("data", names[0])
    graph = read_source(find_sources([name], dict(tables or {}), graphs)[name], graphs.get(name))
    plugins = [value for value in keys.values() if isinstance(value, str) and value.startswith("__main__:")]
    # As bytes, since arrays would come out of Ray's object store read-only.
    return tune.with_parameters(
        train, shipped=pickle.dumps(Dataset(graph, plugins, set_aside=True)), every=every, keys=keys
    )


def train(config: dict[str, Any], shipped: bytes, every: int, keys: dict[str, Any]) -> None:
    from ray import tune

    granted = tune.get_context().get_trial_resources().required_resources
    resources = Resources(cpus_per_trial=max(1, int(granted.get("CPU", 1))))
    train_one(pickle.loads(shipped), keys | config, every, tune.report, resources, min(granted.get("GPU", 0), 1))


def train_one(
    dataset: Dataset, config: dict[str, Any], every: int, report: Report, resources: Resources, gpu_share: float
) -> None:
    """A fit that diverges raises, since a scheduler would never stop one that reports NaN."""
    cell, seed = _cell_and_seed(config)
    name = dataset.problem(cell.split, seed, calibration=False)
    split, learner = dataset.splits[name], cell.config
    undefined = ["val_risk"] * (cell.rules[0].cost is None) + ["val_ap"] * (split.task.classes != 2)

    def tell(epoch: int, scores: Mapping[str, Scores]) -> None:
        figures = val_figures(scores, split.held_out, cell.rules[0], learner.objective.kind)
        report({"epoch": epoch} | {key: value for key, value in figures.items() if key not in undefined})

    told = 0

    def watch(epoch: int, val_scores: Callable[[], Scores]) -> None:
        nonlocal told
        if epoch // every > told // every:  # a GPU runs several epochs between looks
            tell(told := epoch, {"val": val_scores()})

    alone = isinstance(learner, Network) and learner.ensemble == 1
    problem = dataset.inputs.problems[name]
    untested = {part: nodes for part, nodes in problem.scored.items() if part != "test"}
    problem = replace(problem, task=replace(problem.task, watch=watch if alone else None), scored=untested)
    job = Job(cell.data, learner.to_keys(), training_code_hash(learner), {name: name})
    (fit,) = run_job(job, replace(dataset.inputs, problems={name: problem}), resources, gpu_share, lambda share: None)
    if isinstance(fit, str):
        raise NodecwrError(fit)
    if fit.status != "ok":
        raise NodecwrError(f"The fit diverged in epoch {fit.epochs}. Try a lower lr.")
    tell(fit.epochs, fit.scores)


def _cell_and_seed(config: dict[str, Any]) -> tuple[Cell, int]:
    keys = {key: value.item() if isinstance(value, np.generic) else value for key, value in config.items()}
    if type(seed := keys.pop("seed", 0)) is not int or not 0 <= seed < 2**32:
        raise InputError(f"seed={seed}: it should be a whole number from 0 to {2**32 - 1:,}.")
    if stray := keys.keys() & {"data", "seeds"}:
        raise InputError(f"{min(stray)} is no key of a trial, which is one fit: one seed on the trainable's graph.")
    cell, *others = make_plan({}, keys).cells
    if others or len(cell.rules) > 1:
        raise InputError("A trial takes one value for each key, and one rule.")
    if cell.needs_calibration:
        raise InputError(f"The {cell.rules[0].name} rule's calibration nodes may not steer a search. Use another rule.")
    return cell, seed
