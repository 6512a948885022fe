"""These are the sections of a space, and the functions that read them from parsed YAML."""

import re
from collections.abc import Collection
from math import ceil, floor
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from nodecwr.core.settings import Settings
from nodecwr.errors import InputError, unknown
from nodecwr.experiment.graph_names import is_data_key
from nodecwr.experiment.space.keys import (
    KNOWN_KEYS,
    NAME_KEYS,
    TRAINED_AIM_KEYS,
    canonical_name,
    is_integer,
    is_training_key,
    may_be_a_key,
)
from nodecwr.rules import RULE_KEYS

NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
LOWER_IS_BETTER = [
    "val_risk",
    "val_selective_error",
    "val_error",
    "val_aurc",
    "val_augrc",
    "val_ece",
    "val_brier",
    "val_set_size",
]
HIGHER_IS_BETTER = ["val_macro_f1", "val_ap", "val_roc_auc"]
TWO_CLASS_GOALS = ["val_ap", "val_roc_auc"]
FRONTIER_GOALS = ["val_accuracy", "val_coverage"]

Keys = dict[str, Any]


class Range(Settings):
    """A range holds the numbers from `low` to `high`. A grid takes `samples` of them, and a search takes any."""

    low: float
    high: float
    log: bool = False
    samples: int | None = Field(None, ge=2, le=1000)

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise InputError.of(
                "bad_range",
                "A range needs {condition}, but has low {low:g} and high {high:g}.",
                condition="0 < low < high" if self.log else "low < high",
                low=self.low,
                high=self.high,
            )
        return self

    def ends(self, integers: bool) -> tuple[float, float]:
        """Return the least and the greatest value in the range, or the least and the greatest whole number."""
        if integers:
            return ceil(self.low), floor(self.high)
        return self.low, self.high

    def sampled(self, key: str) -> list[float]:
        """Return the distinct values that the range gives to a key in a grid, evenly spaced or by equal ratios."""
        if self.samples is None:
            raise InputError.of(
                "range_needs_samples", "{key}: a range outside tune.params needs a count, such as samples: 9.", key=key
            )
        spacing = np.geomspace if self.log else np.linspace
        points = spacing(self.low, self.high, self.samples)
        # The type of a plug-in's key is not known yet, so it gets whole numbers if the points all are.
        integers = is_integer(key) if key in KNOWN_KEYS else np.allclose(points, points.round(), atol=0)
        values = [round(point) if integers else tidy(point) for point in points]
        return list(dict.fromkeys(values))


class Tuning(Settings):
    """The `tune` section asks for one Optuna study in each cell.

    Attributes:
        minimize, maximize: The goal, as validation metrics. Exactly one of the two is given.
        params: A range or a list of choices for each key that is searched.
        trials: How many settings to try.
        seeds: How many fits judge each setting.
        parallel: How many trials of a study may be under way after the random ones.
        prune: Whether to stop poor trials early.
    """

    minimize: str | None = None
    maximize: list[str] | None = None
    params: dict[str, Range | list[Any]]
    trials: int = Field(30, ge=1, le=10_000)
    seeds: int = Field(3, ge=1, le=1000)
    parallel: int = Field(4, ge=1)
    prune: bool = True
    sampler_seed: int = Field(0, ge=0, lt=2**32)

    def check(self, plugin_metrics: Collection[str]) -> None:
        """Raise `InputError` unless it has one goal, and keys that can be tuned. It takes the user's metrics' names."""
        self._check_goal(plugin_metrics)
        for key in self.params:
            _require_tunable(key, self)

    def _check_goal(self, plugin_metrics: Collection[str]) -> None:
        plugin_goals = [f"val_{name}" for name in plugin_metrics]
        lower_is_better = [*LOWER_IS_BETTER, *plugin_goals]
        higher_is_better = [*HIGHER_IS_BETTER, *plugin_goals]
        if self.maximize is None and self.minimize in lower_is_better:
            return
        if self.minimize is None and self.maximize:
            is_one_metric = len(self.maximize) == 1 and self.maximize[0] in higher_is_better
            if is_one_metric or self.is_frontier:
                return
        goals = {"tune.minimize": self.minimize, "tune.maximize": self.maximize}
        given = [f"{key}={goal}" for key, goal in goals.items() if goal]
        raise InputError.of(
            "bad_goal",
            "A search needs one goal, and has {given}. tune.minimize takes {lower}; tune.maximize takes {higher}, "
            "or for a frontier [{frontier}]. A metric of your own must be listed in metrics.",
            given=" and ".join(given) or "none",
            lower=", ".join(lower_is_better),
            higher=", ".join(higher_is_better),
            frontier=", ".join(FRONTIER_GOALS),
        )

    @property
    def goals(self) -> list[str]:
        """The validation metrics that the search optimises."""
        return self.maximize or [str(self.minimize)]

    @property
    def is_frontier(self) -> bool:
        """Whether the search trades accuracy against coverage, and so has several winners."""
        return sorted(self.maximize or ()) == FRONTIER_GOALS

    def winners_fits(self, seeds: int) -> int:
        """Return the most fits that it takes to give the winners this many seeds, of which they have some already."""
        most_winners = self.trials if self.is_frontier else 1
        return most_winners * max(0, seeds - self.seeds)


class Layer(Settings):
    """A layer, such as a space or a case, gives some keys one value each in `base`, and others several in `grid`."""

    base: Keys = Field(default_factory=dict)
    grid: dict[str, list[Any]] = Field(default_factory=dict)


class Case(Layer):
    """A case changes the cells in which every key of `when` has one of the values that are listed for it."""

    when: dict[str, list[Any]]
    rules: list[str] | None = None


def tidy(number: float) -> float:
    """Round to four significant digits, which gives a value that reads well and survives being typed in again."""
    return float(f"{number:.4g}")


def read_fields(model: type[Settings], section: Any, title: str) -> dict[str, Any]:
    """Return a section as a dict, once it is seen to be a mapping with no field that the model lacks."""
    return _read_mapping(section, title, model.model_fields, "field")


def read_layer(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a space or a case, with its `base`, `grid` and `rules` checked and its ranges sampled."""
    grid = _read_axes(fields.get("grid"), "grid")
    base: Keys = {}
    for key, written in _read_keys(fields.get("base"), "base").items():
        if key in grid:
            raise InputError.of("key_given_twice", "{key} is in both base and grid; keep one.", key=key)
        if key in RULE_KEYS:  # several values of a rule's key belong to one cell
            base[key] = _read_values(key, written)
        elif isinstance(written, list | dict):
            raise InputError.of(
                "several_values", "{key} has several values, so it belongs in grid, not in base.", key=key
            )
        else:
            base[key] = _read_values(key, written)[0]
    layer = fields | {"base": base, "grid": grid}
    if "rules" in fields:
        layer["rules"] = _read_values("rules", fields["rules"])
    return layer


def read_metrics(written: Any) -> list[str]:
    """Return the distinct import paths in the field `metrics`, which may also be empty or hold just one."""
    if written is None or written == []:
        return []
    return list(dict.fromkeys(map(str, _read_values("metrics", written))))


def read_case(section: Any) -> Case:
    """Check and return one entry of `cases`."""
    fields = read_layer(read_fields(Case, section, "A case"))
    fields["when"] = _read_axes(fields.get("when"), "when")
    if not fields["when"]:
        raise InputError.of("case_without_condition", "Each case needs a condition, such as when: {{data: cora}}.")
    return Case.from_fields(fields, prefix="cases.")


def read_tuning(section: Any) -> Tuning:
    """Check and return the `tune` section."""
    fields = read_fields(Tuning, section, "tune")
    if "maximize" in fields:
        fields["maximize"] = _read_values("tune.maximize", fields["maximize"])
    params: dict[str, Range | list[Any]] = {}
    for key, written in _read_keys(fields.get("params"), "tune.params").items():
        params[key] = _read_range(key, written) if isinstance(written, dict) else _read_values(key, written)
    if not params:
        raise InputError.of(
            "nothing_to_search", "tune.params has nothing to search. A key given on the command line is fixed."
        )
    return Tuning.from_fields(fields | {"params": params}, prefix="tune.")


def _require_tunable(key: str, tuning: Tuning) -> None:
    if key in TRAINED_AIM_KEYS:
        if tuning.is_frontier:
            return
        way_out = "Put it in grid, as a list or a sampled range, or search for a frontier."
    elif key == "objective" or not is_training_key(key):
        way_out = "Put it in grid, as a list or a sampled range."
    else:
        return
    raise InputError.of(
        "key_cannot_be_tuned",
        "{key} cannot be tuned: it states the problem, and a tuner would just pick the easiest one. {way_out}",
        key=key,
        way_out=way_out,
    )


def _read_mapping(section: Any, title: str, known_names: Collection[str], what: str) -> dict[str, Any]:
    if not isinstance(section, dict):
        raise InputError.of(
            "not_a_mapping",
            '{title} should be a mapping of "name: value" lines, not: {section:.60}',
            title=title,
            section=repr(section),
        )
    for name in section:
        if name not in known_names:
            raise unknown(what, name, known_names)
    return dict(section)


def _read_keys(section: Any, title: str) -> Keys:
    if section is None:
        return {}
    known_keys = list(KNOWN_KEYS)
    if isinstance(section, dict):
        # Whether a plug-in takes a key is known only once the cells are, so for now any such key passes.
        known_keys += [key for key in section if may_be_a_key(key)]
    return _read_mapping(section, title, known_keys, "key")


def _read_axes(section: Any, title: str) -> dict[str, list[Any]]:
    return {key: _read_values(key, written) for key, written in _read_keys(section, title).items()}


def _read_range(key: str, section: Any) -> Range:
    return Range.from_fields(read_fields(Range, section, key), prefix=f"{key}.")


def _read_values(key: str, written: Any) -> list[Any]:
    """Return the values of a key that is written as one value, as a list or as a range."""
    if isinstance(written, dict):
        return _read_range(key, written).sampled(key)
    values = list(written) if isinstance(written, list | tuple | range | np.ndarray) else [written]
    if not values or any(isinstance(value, list | dict) for value in values):
        raise InputError.of(
            "bad_values",
            "{key} should be a value, a list of values or a range, not: {written:.60}",
            key=key,
            written=repr(written),
        )
    if key in NAME_KEYS:
        return [canonical_name(key, value) for value in values]
    if is_data_key(key) or key == "rule.positive":  # here "007" is a name
        return [str(value) if isinstance(value, Path) else value for value in values]
    return [_unquote_number(value) for value in values]


def _unquote_number(value: Any) -> Any:
    """Without this, a case for noise 0.3 would miss the cells of a noise that is written as "0.3"."""
    if isinstance(value, str) and NUMBER.fullmatch(value):
        return float(value)
    return value
