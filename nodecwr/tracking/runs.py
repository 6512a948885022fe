"""What MLflow is told: a run for each rule of a cell, for each search, and under that for each of its trials."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import isfinite
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from nodecwr.core.types import FloatArray, IntArray
from nodecwr.experiment.results import FIT_COLUMNS, METRICS, RULE_COLUMNS, CellResult, TrialResult
from nodecwr.flat_keys import RULE_COST, RULE_COVERAGE, TRAINED_COST, TRAINED_COVERAGE
from nodecwr.tracking.view import CURVES, run_colour

CURVE_POINTS, TRIAL_CURVE_POINTS = 50, 12
LONGEST_NAME = 250
SYMBOLS = {"cost": "d", "coverage": "c", "risk": "A", "delta": "δ"}
AXES = ("smoothing", "noise", "labels_per_class")


@dataclass(frozen=True)
class Run:
    """`seconds` is how long its fits trained, and `curves` has points (epoch, value) for each of its names."""

    identity: str
    name: str
    params: dict[str, str]
    status: str = "FINISHED"
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    seconds: float = 0
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)


def run_identities(sweep: str, result: CellResult | TrialResult) -> list[str]:
    """Names that are the same whenever the same sweep reaches the same trial, or the same cell and rule."""
    if isinstance(result, TrialResult):
        return [_identity(_search_identity(sweep, result), result.identity)]
    return list(dict.fromkeys(_identity_of_each_row(sweep, result)))


def experiment_name(keys: Mapping[str, Any]) -> str:
    """Runs are grouped by graph, since those are the runs that belong on one chart."""
    return PurePath(str(keys.get("data", "nodecwr"))).name or "nodecwr"


def describe_runs(sweep: str, cell: CellResult) -> Iterator[Run]:
    mean_curves, curves = _mean_curves(cell.curves, CURVE_POINTS), _curves_csv(cell.curves)
    for identity, rows in cell.results.groupby(np.array(_identity_of_each_row(sweep, cell)), sort=False):
        first = rows.iloc[0]
        keys = _given(cell.keys | first[RULE_COLUMNS].to_dict())
        keys |= {"variant": first["variant"]} if first["variant"] else {}
        params = _as_params(keys | {"seeds": len(rows)})
        yield Run(
            identity=identity,
            name=_name(cell, keys),
            status="FAILED" if (rows["status"] == "diverged").all() else "FINISHED",
            tags={"mlflow.runColor": run_colour(params)},
            params=params,
            metrics=_metrics(rows, keys),
            seconds=float(rows["seconds"].sum()),
            curves=mean_curves,
            files={"seeds.csv": rows[[*FIT_COLUMNS, *METRICS, "fit"]].to_csv(index=False), "curves.csv": curves},
        )


def describe_search(sweep: str, trial: TrialResult) -> Run:
    """The run above a trial. It holds the keys that all its trials share."""
    fixed = {key: value for key, value in trial.search_keys.items() if key not in trial.params}
    goal = {"maximize" if trial.maximize else "minimize": ", ".join(trial.goals)}
    name = " ".join([*_label_words(trial.search_label, trial.search_keys), "in", sweep])[:LONGEST_NAME]
    return Run(_search_identity(sweep, trial), name, _as_params(fixed | goal))


def describe_trial(sweep: str, trial: TrialResult) -> Run:
    metrics = {name: value for name, value in trial.metrics.items() if isfinite(value)}
    return Run(
        identity=run_identities(sweep, trial)[0],
        name=f"trial {trial.number}" + ("" if trial.state == "complete" else f" · {trial.state}"),
        status="FAILED" if trial.state == "failed" else "FINISHED",
        tags={"search": _search_identity(sweep, trial)},
        params=_as_params(trial.params | {"state": trial.state}),
        metrics=metrics | {"trial": trial.number, "epochs": trial.epochs},
        seconds=trial.seconds,
        curves=_mean_curves(trial.curves, TRIAL_CURVE_POINTS),
    )


def _identity(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


def _search_identity(sweep: str, trial: TrialResult) -> str:
    return _identity(sweep, trial.search)[:12]


def _identity_of_each_row(sweep: str, cell: CellResult) -> list[str]:
    return [_identity(sweep, cell.cell, _given(rule)) for rule in cell.results[RULE_COLUMNS].to_dict("records")]


def _given(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None and value == value}


def _as_params(keys: Mapping[str, Any]) -> dict[str, str]:
    return {key: str(value) for key, value in _given(keys).items()}


def _label_words(label: str, keys: Mapping[str, Any]) -> list[str]:
    """Its objective first, and not its graph, which names the experiment."""
    words = label.removeprefix(experiment_name(keys)).split()
    return [keys["objective"], *(word for word in words if word != keys["objective"])]


def _name(cell: CellResult, keys: Mapping[str, Any]) -> str:
    """For instance "cost ε=0 d=0.5 · chow". A rule's aim is spelled out where it is not the objective's own."""
    aims = [
        f"{symbol}={value:g}"
        for aim, symbol in SYMBOLS.items()
        if (value := keys.get(f"rule.{aim}")) not in (None, keys.get(f"objective.{aim}"))
    ]
    score = [keys["rule.score"]] if "rule.score" in keys else []
    return " ".join([*_label_words(cell.label, keys), "·", keys["rule"], *score, *aims])[:LONGEST_NAME]


def _metrics(rows: pd.DataFrame, keys: Mapping[str, Any]) -> dict[str, float]:
    """Means and deviations over seeds. The keys that curves are drawn against are here too: axes must be metrics."""
    metrics = {
        "d": keys.get(RULE_COST, keys.get(TRAINED_COST)),
        "c": keys.get(RULE_COVERAGE, keys.get(TRAINED_COVERAGE)),
        **{key: keys.get(key) for key in AXES},
        "diverged": (rows["status"] == "diverged").sum(),
    }
    for name in [*METRICS, "epochs", "seconds"]:
        values = rows[name].to_numpy(float)
        values = values[np.isfinite(values)]
        metrics[name] = values.mean() if len(values) else None
        if name.startswith("test_"):
            metrics[f"{name}_std"] = values.std(ddof=1) if len(values) > 1 else None
        if name == "test_accuracy":  # undefined for a seed that answers nothing
            metrics[f"{name}_n"] = len(values)
    return {name: float(value) for name, value in metrics.items() if value is not None}


def _mean_curves(curves: Mapping[int, FloatArray], points: int) -> dict[str, list[tuple[int, float]]]:
    """A seed that has stopped keeps its last value, or the mean would jump there. One that diverged is left out."""
    whole = [curve[:, : len(CURVES)] for curve in curves.values() if len(curve) and np.isfinite(curve).all()]
    if not whole:
        return {}
    rows = _evenly(max(map(len, whole)), points)
    means = np.mean([curve.take(rows, axis=0, mode="clip") for curve in whole], axis=0, dtype=float)
    epochs = (rows + 1).tolist()
    return {name: list(zip(epochs, own, strict=True)) for name, own in zip(CURVES, means.T.tolist(), strict=True)}


def _curves_csv(curves: Mapping[int, FloatArray]) -> str:
    lines = [",".join(["seed", "epoch", *CURVES])]
    for seed, curve in curves.items():
        lines += [
            f"{seed},{row + 1},{curve[row, 0]:.5g},{curve[row, 1]:.5g}" for row in _evenly(len(curve), CURVE_POINTS)
        ]
    return "\n".join(lines) + "\n"


def _evenly(count: int, most: int) -> IntArray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
