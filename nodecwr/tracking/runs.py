"""This module describes a sweep's results as MLflow runs. It does not import MLflow.

There is a run for each rule of a cell, a run for each search, and under that a run for each of the search's trials.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import isfinite, isnan
from typing import Any

import numpy as np
import pandas as pd

from nodecwr.core.types import FloatArray, IntArray
from nodecwr.experiment.graph_names import short_graph_name
from nodecwr.experiment.results import FIT_COLUMNS, RULE_COLUMNS, CellResult, Result, SearchResult, TrialResult
from nodecwr.flat_keys import RULE_COST, RULE_COVERAGE, TRAINED_COST, TRAINED_COVERAGE
from nodecwr.tracking.store import WINNERS_TAG
from nodecwr.tracking.views import CURVE_METRICS, LAST_STAGE_PREFIX, run_colour

# Each point of a curve is a row in MLflow's database, so these trade detail for the time to write a run. They were set
# by judgement. Trials get fewer points, because a search has many.
CELL_CURVE_POINTS = 50
TRIAL_CURVE_POINTS = 12

MAX_NAME_LENGTH = 250  # the width of the column in MLflow's database
AIM_SYMBOLS = {"cost": "d", "coverage": "c", "risk": "A", "delta": "δ"} | {
    aim: aim for aim in ("miss_cost", "recall", "precision", "alpha", "reviews", "by")
}
AXIS_KEYS = ("smoothing", "noise", "labels_per_class")

Curve = list[tuple[int, float]]  # (epoch, value)


@dataclass(frozen=True)
class Run:
    """A run holds what is written to MLflow about one result.

    Its `identity` is the same whenever the same sweep reaches the same result. `seconds` is how long its fits trained,
    and `files` has the text of each artifact.
    """

    identity: str
    name: str
    params: dict[str, str]
    status: str = "FINISHED"
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    seconds: float = 0
    curves: dict[str, Curve] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)


def run_identities(sweep_name: str, result: Result) -> set[str]:
    """Return the identities of a result's runs, which is quicker than to describe them."""
    if isinstance(result, SearchResult):
        return {_winners_identity(sweep_name, result)}
    if isinstance(result, TrialResult):
        return {_trial_identity(sweep_name, result)}
    return set(_identity_of_each_row(sweep_name, result))


def experiment_name(keys: Mapping[str, Any]) -> str:
    """Return the experiment for a cell with these keys. It is named for the graph, whose runs belong on one chart."""
    return short_graph_name(keys) or "nodecwr"


def describe_cell(sweep_name: str, cell: CellResult) -> Iterator[Run]:
    """Yield a run for each rule of a cell, with its metrics averaged over the seeds."""
    mean_curves = _mean_curves(cell.curves, CELL_CURVE_POINTS)
    curves_csv = _curves_csv(cell.curves)
    identities = np.array(_identity_of_each_row(sweep_name, cell))
    for identity, seed_rows in cell.results.groupby(identities, sort=False):
        first_row = seed_rows.iloc[0]
        keys = _without_missing(cell.keys | first_row[RULE_COLUMNS].to_dict())
        if first_row["variant"]:
            keys["variant"] = first_row["variant"]
        params = _as_params(keys | {"seeds": len(seed_rows)})
        all_diverged = (seed_rows["status"] == "diverged").all()
        seeds_csv = seed_rows[[*FIT_COLUMNS, *cell.metric_columns, "fit"]].to_csv(index=False)
        yield Run(
            identity=identity,
            name=_cell_run_name(cell.label, keys),
            params=params,
            status="FAILED" if all_diverged else "FINISHED",
            tags={"mlflow.runColor": run_colour(params)},
            metrics=_axis_metrics(keys) | _mean_metrics(seed_rows, cell.metric_columns),
            seconds=float(seed_rows["seconds"].sum()),
            curves=mean_curves,
            files={"seeds.csv": seeds_csv, "curves.csv": curves_csv},
        )


def describe_search(sweep_name: str, trial: TrialResult) -> Run:
    """Return the run of the search that a trial belongs to. It holds the keys that all its trials share."""
    shared_keys = {key: value for key, value in trial.search_keys.items() if key not in trial.params}
    direction = "maximize" if trial.maximize else "minimize"
    words = [*_label_words(trial.search_label, trial.search_keys), "in", sweep_name]
    return Run(
        identity=_search_identity(sweep_name, trial),
        name=" ".join(words)[:MAX_NAME_LENGTH],
        params=_as_params(shared_keys | {direction: ", ".join(trial.goals)}),
    )


def describe_trial(sweep_name: str, trial: TrialResult) -> Run:
    """Return the run of one trial of a search."""
    name = f"trial {trial.number}"
    if trial.state != "complete":
        name += f" · {trial.state}"
    finite_metrics = {metric: value for metric, value in trial.metrics.items() if isfinite(value)}
    is_complete = trial.state == "complete"
    metrics = dict(finite_metrics) if is_complete else {}
    for metric, value in finite_metrics.items():
        if metric in trial.goals or not is_complete:
            metrics[LAST_STAGE_PREFIX + metric] = value
    return Run(
        identity=_trial_identity(sweep_name, trial),
        name=name,
        params=_as_params(trial.params | {"state": trial.state}),
        status="FAILED" if trial.state == "failed" else "FINISHED",
        tags={"search": _search_identity(sweep_name, trial)},
        metrics=metrics | {"trial": trial.number, "epochs": trial.epochs},
        seconds=trial.seconds,
        curves=_mean_curves(trial.curves, TRIAL_CURVE_POINTS),
    )


def describe_ended_search(sweep_name: str, result: SearchResult) -> Run:
    """Return a search's run with its winners named. A single winner also gives it metrics and its setting.

    The setting is in tags, since a longer search may find another, and MLflow lets no parameter change.
    """
    [first, *others] = result.winners
    search = describe_search(sweep_name, first)
    winner_names = ", ".join(f"trial {trial.number}" for trial in result.winners)
    tags = {"winner": winner_names, WINNERS_TAG: _winners_identity(sweep_name, result)}
    metrics: dict[str, float] = {"trials": result.num_trials}
    if others:
        outcome = f" · {len(result.winners)} winners"
    else:
        outcome = f" · won by {winner_names}"
        tags |= {f"winner.{key}": value for key, value in _as_params(first.params).items()}
        metrics |= first.metrics | {"trial": first.number, "epochs": first.epochs}
    return replace(search, name=search.name[: MAX_NAME_LENGTH - len(outcome)] + outcome, tags=tags, metrics=metrics)


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


def _search_identity(sweep_name: str, trial: TrialResult) -> str:
    return _digest(sweep_name, trial.search)[:12]


def _trial_identity(sweep_name: str, trial: TrialResult) -> str:
    return _digest(_search_identity(sweep_name, trial), trial.identity)


def _winners_identity(sweep_name: str, result: SearchResult) -> str:
    return _digest(result.num_trials, [_trial_identity(sweep_name, trial) for trial in result.winners])


def _identity_of_each_row(sweep_name: str, cell: CellResult) -> list[str]:
    """Return an identity for each row of a cell's results. The seeds of one rule share theirs."""
    rules = cell.results[RULE_COLUMNS].to_dict("records")
    return [_digest(sweep_name, cell.cell, _without_missing(rule)) for rule in rules]


def _without_missing(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if not _is_missing(value)}


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and isnan(value))


def _as_params(keys: Mapping[str, Any]) -> dict[str, str]:
    return {key: str(value) for key, value in _without_missing(keys).items()}


def _label_words(label: str, keys: Mapping[str, Any]) -> list[str]:
    """Return the words of a cell's label, with the objective first, and without the graph that names the experiment."""
    objective = keys["objective"]
    words = label.removeprefix(experiment_name(keys)).split()
    return [objective] + [word for word in words if word != objective]


def _cell_run_name(label: str, keys: Mapping[str, Any]) -> str:
    """Return a name such as "cost ε=0 d=0.5 · chow". It gives the rule's aim where that is not the objective's."""
    words = [*_label_words(label, keys), "·", keys["rule"]]
    words += [keys[key] for key in ("rule.score", "rule.set_score", "rule.positive") if key in keys]
    for aim, symbol in AIM_SYMBOLS.items():
        rule_aim = keys.get(f"rule.{aim}")
        if rule_aim is not None and rule_aim != keys.get(f"objective.{aim}"):
            words.append(f"{symbol}={rule_aim}" if isinstance(rule_aim, str) else f"{symbol}={rule_aim:g}")
    return " ".join(words)[:MAX_NAME_LENGTH]


def _axis_metrics(keys: Mapping[str, Any]) -> dict[str, float]:
    """Return the keys that charts are drawn against. MLflow takes only metrics for numeric axes."""
    axes = {
        "d": keys.get(RULE_COST, keys.get(TRAINED_COST)),
        "c": keys.get(RULE_COVERAGE, keys.get(TRAINED_COVERAGE)),
        **{key: keys.get(key) for key in AXIS_KEYS},
    }
    return {name: float(value) for name, value in axes.items() if value is not None}


def _mean_metrics(seed_rows: pd.DataFrame, metric_columns: list[str]) -> dict[str, float]:
    """Return each metric's mean over the seeds for which it is defined, and the deviation of those on test nodes."""
    metrics = {"diverged": float((seed_rows["status"] == "diverged").sum())}
    for name in [*metric_columns, "epochs", "seconds"]:
        values = seed_rows[name].to_numpy(float)
        values = values[np.isfinite(values)]
        if len(values) > 0:
            metrics[name] = float(values.mean())
        if len(values) > 1 and name.startswith("test_"):
            metrics[f"{name}_std"] = float(values.std(ddof=1))
        if name == "test_accuracy":  # it is undefined for a seed that answers no node
            metrics[f"{name}_n"] = float(len(values))
    return metrics


def _mean_curves(curve_of_seed: Mapping[int, FloatArray], max_points: int) -> dict[str, Curve]:
    """Return the mean of each learning curve over the seeds that did not diverge, from arrays (epochs, curves)."""
    finite_curves = [curve for curve in curve_of_seed.values() if len(curve) and np.isfinite(curve).all()]
    if not finite_curves:
        return {}
    rows = _evenly_spaced_rows(max(map(len, finite_curves)), max_points)
    # A seed that has stopped keeps its last value, or the mean would jump there.
    sampled_curves = [curve[:, : len(CURVE_METRICS)].take(rows, axis=0, mode="clip") for curve in finite_curves]
    means = np.mean(sampled_curves, axis=0, dtype=float)
    epochs = (rows + 1).tolist()
    return {
        metric: list(zip(epochs, means[:, column].tolist(), strict=True)) for column, metric in enumerate(CURVE_METRICS)
    }


def _curves_csv(curve_of_seed: Mapping[int, FloatArray]) -> str:
    lines = [",".join(["seed", "epoch", *CURVE_METRICS])]
    for seed, curve in curve_of_seed.items():
        for row in _evenly_spaced_rows(len(curve), CELL_CURVE_POINTS):
            lines.append(f"{seed},{row + 1},{curve[row, 0]:.5g},{curve[row, 1]:.5g}")
    return "\n".join(lines) + "\n"


def _evenly_spaced_rows(num_rows: int, max_points: int) -> IntArray:
    return np.linspace(0, num_rows - 1, min(num_rows, max_points)).round().astype(int)
