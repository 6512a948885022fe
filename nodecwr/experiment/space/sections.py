"""The sections of a space, and reading each from parsed YAML with errors in the user's terms."""

import re
from collections.abc import Collection
from math import ceil, floor
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from nodecwr.core.settings import Settings
from nodecwr.errors import InputError, unknown
from nodecwr.experiment.space.keys import AIM_KEYS, KNOWN_KEYS, canonical_name, is_integer, is_training_key
from nodecwr.rules import RULE_KEYS

NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
LOWER_IS_BETTER = ["val_risk", "val_selective_error", "val_error", "val_aurc", "val_augrc", "val_ece", "val_brier"]
HIGHER_IS_BETTER = ["val_macro_f1", "val_ap"]
FRONTIER = ["val_accuracy", "val_coverage"]
Keys = dict[str, Any]


class Range(Settings):
    """Numbers from `low` to `high`: `samples` evenly spaced ones in a grid, any of them in a search."""

    low: float
    high: float
    log: bool = False
    samples: int | None = Field(None, ge=2, le=1000)

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if not self.low < self.high or (self.log and self.low <= 0):
            wanted = "0 < low < high" if self.log else "low < high"
            raise ValueError(f"A range needs {wanted}, but has low {self.low:g} and high {self.high:g}.")
        return self

    def ends(self, whole: bool) -> tuple[float, float]:
        return (ceil(self.low), floor(self.high)) if whole else (self.low, self.high)

    def sampled(self, key: str) -> list[float]:
        if self.samples is None:
            raise InputError(f"{key}: a range outside tune.params needs a count, such as samples: 9.")
        points = (np.geomspace if self.log else np.linspace)(self.low, self.high, self.samples)
        whole = is_integer(key) or (key not in KNOWN_KEYS and np.allclose(points, points.round(), atol=0))
        return list(dict.fromkeys(round(point) if whole else tidy(point) for point in points))


class Tuning(Settings):
    """One Optuna study per cell, of `trials` settings with `seeds` fits each, `parallel` at a time."""

    minimize: str | None = None
    maximize: list[str] | None = None
    params: dict[str, Range | list[Any]]
    trials: int = Field(30, ge=1, le=10_000)
    seeds: int = Field(3, ge=1, le=1000)
    parallel: int = Field(4, ge=1)
    prune: bool = True
    sampler_seed: int = Field(0, ge=0, lt=2**32)

    @model_validator(mode="after")
    def _check_goal(self) -> Self:
        if self.maximize is None and self.minimize in LOWER_IS_BETTER:
            return self
        if self.minimize is None and (self.is_frontier or self.maximize in [[name] for name in HIGHER_IS_BETTER]):
            return self
        given = " and ".join(f"tune.{way}={goal}" for way in ("minimize", "maximize") if (goal := getattr(self, way)))
        raise ValueError(
            f"A search needs one goal, and has {given or 'none'}. tune.minimize takes {', '.join(LOWER_IS_BETTER)}; "
            f"tune.maximize takes {', '.join(HIGHER_IS_BETTER)}, or for a frontier [{', '.join(FRONTIER)}]."
        )

    @property
    def goals(self) -> list[str]:
        return self.maximize or [str(self.minimize)]

    @property
    def is_frontier(self) -> bool:
        return sorted(self.maximize or ()) == FRONTIER

    def winners_fits(self, seeds: int) -> int:
        """The most fits that it takes to give the winners `seeds` seeds, of which they have some already."""
        return (self.trials if self.is_frontier else 1) * max(0, seeds - self.seeds)


class Layer(Settings):
    """Fixed values, and axes."""

    base: Keys = Field(default_factory=dict)
    grid: dict[str, list[Any]] = Field(default_factory=dict)


class Case(Layer):
    """What changes for the cells whose keys have one of the values in `when`."""

    when: dict[str, list[Any]]
    rules: list[str] | None = None


def tidy(number: float) -> float:
    """Four significant digits: a value that reads well, and survives being typed in again."""
    return float(f"{number:.4g}")


def _mapping(section: Any, title: str, known: Collection[str], kind: str) -> dict[str, Any]:
    if not isinstance(section, dict):
        raise InputError(f'{title} should be a mapping of "name: value" lines, not: {section!r:.60}')
    for name in section:
        if name not in known:
            raise unknown(kind, name, known)
    return dict(section)


def known_fields(model: type[Settings], section: Any, title: str) -> dict[str, Any]:
    return _mapping(section, title, model.model_fields, "field")


def _keys(section: Any, title: str) -> Keys:
    """Whether a plug-in takes a key is known only once the cells are."""
    section = {} if section is None else section
    offered = filter(is_training_key, section) if isinstance(section, dict) else ()
    return _mapping(section, title, [*KNOWN_KEYS, *offered], "key")


def _range(key: str, section: Any) -> Range:
    return Range._validated(known_fields(Range, section, key), prefix=f"{key}.")


def _values(key: str, written: Any) -> list[Any]:
    if isinstance(written, dict):
        return _range(key, written).sampled(key)
    values = list(written) if isinstance(written, list | tuple | range | np.ndarray) else [written]
    if not values or any(isinstance(value, list | dict) for value in values):
        raise InputError(f"{key} should be a value, a list of values or a range, not: {written!r:.60}")
    if key in ("data", "method"):
        return [canonical_name(key, value) for value in values]
    # Otherwise a case for noise 0.3 would miss the cells of a noise written as "0.3".
    return [float(value) if isinstance(value, str) and NUMBER.fullmatch(value) else value for value in values]


def read_choices(fields: dict[str, Any]) -> dict[str, Any]:
    """The base, grid and rules of a space or a case."""
    grid = {key: _values(key, values) for key, values in _keys(fields.get("grid"), "grid").items()}
    base = {}
    for key, value in _keys(fields.get("base"), "base").items():
        if key in grid:
            raise InputError(f"{key} is in both base and grid; keep one.")
        if key not in RULE_KEYS and isinstance(value, list | dict):
            raise InputError(f"{key} has several values, so it belongs in grid, not in base.")
        base[key] = _values(key, value) if key in RULE_KEYS else _values(key, value)[0]
    rules = {"rules": _values("rules", fields["rules"])} if "rules" in fields else {}
    return fields | {"base": base, "grid": grid} | rules


def read_case(section: Any) -> Case:
    fields = read_choices(known_fields(Case, section, "A case"))
    when = {key: _values(key, values) for key, values in _keys(fields.get("when"), "when").items()}
    if not when:
        raise InputError("Each case needs a condition, such as when: {data: cora}.")
    return Case._validated(fields | {"when": when}, prefix="cases.")


def read_tuning(section: Any) -> Tuning:
    fields = known_fields(Tuning, section, "tune")
    if "maximize" in fields:
        fields["maximize"] = _values("tune.maximize", fields["maximize"])
    params = {
        key: _range(key, written) if isinstance(written, dict) else _values(key, written)
        for key, written in _keys(fields.get("params"), "tune.params").items()
    }
    if not params:
        raise InputError("tune.params has nothing to search. A key given on the command line is fixed.")
    tuning = Tuning._validated(fields | {"params": params}, prefix="tune.")
    for key in params:
        if key == "objective" or not is_training_key(key) or (key in AIM_KEYS and not tuning.is_frontier):
            raise InputError(
                f"{key} cannot be tuned: it states the problem, and a tuner would just pick the easiest one. "
                f"Put it in grid, as a list or a sampled range{', or search for a frontier' * (key in AIM_KEYS)}."
            )
    return tuning
