"""A search space as it is written: fixed values, a grid, cases, and perhaps a search inside each cell."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import product
from math import prod
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from nodecwr.core.settings import Settings
from nodecwr.errors import InputError, unknown
from nodecwr.experiment.keys import KNOWN_KEYS, TUNABLE_KEYS, canonical_name, is_integer
from nodecwr.rules import RULE_KEYS

DEFAULT_DATA = "digits"
MAX_CELLS = 100_000
NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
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

    def sampled(self, key: str) -> list[float]:
        if self.samples is None:
            raise InputError(f"{key}: a range outside tune.params needs a count, such as samples: 9.")
        points = (np.geomspace if self.log else np.linspace)(self.low, self.high, self.samples)
        return list(dict.fromkeys(round(point) if is_integer(key) else tidy(point) for point in points))


class Tuning(Settings):
    """One Optuna study per cell, of `trials` settings with `seeds` fits each, `parallel` at a time."""

    minimize: Literal["val_risk", "val_selective_error", "val_error", "val_aurc", "val_augrc"]
    params: dict[str, Range | list[Any]]
    trials: int = Field(30, ge=1, le=10_000)
    seeds: int = Field(3, ge=1, le=1000)
    parallel: int = Field(4, ge=1)
    prune: bool = True


class Layer(Settings):
    """Fixed values, and axes."""

    base: Keys = Field(default_factory=dict)
    grid: dict[str, list[Any]] = Field(default_factory=dict)


class Case(Layer):
    """What changes for the cells whose keys have one of the values in `when`."""

    when: dict[str, list[Any]]
    rules: list[str] | None = None


class Space(Layer):
    about: str = ""
    seeds: int = Field(10, ge=1, le=1000)
    cases: list[Case] = Field(default_factory=list)
    tune: Tuning | None = None
    rules: list[str] = Field(default_factory=lambda: ["native"])

    @classmethod
    def from_document(cls, document: Any) -> "Space":
        """Check a parsed YAML file, and sample its ranges."""
        fields = _read_choices(_fields(cls, document, "A space"))
        if "data" not in fields["base"] | fields["grid"]:
            fields["grid"] = {"data": [DEFAULT_DATA], **fields["grid"]}
        if not isinstance(cases := fields.get("cases", []), list):
            raise InputError('cases should be a list: start each case with "- when:".')
        fields["cases"] = [_read_case(case) for case in cases]
        if "tune" in fields:
            fields["tune"] = _read_tuning(fields["tune"])
        return cls._validated(fields)

    def to_document(self) -> dict[str, Any]:
        document = self.model_dump(exclude_none=True)
        cases = [{"when": case.when} | case.model_dump(exclude_defaults=True) for case in self.cases]
        return {"about": self.about, "seeds": self.seeds} | document | {"cases": cases}

    @property
    def axes(self) -> list[str]:
        return list(dict.fromkeys(key for layer in (self, *self.cases) for key in layer.grid))

    def without(self, keys: Collection[str]) -> "Space":
        """The space as if it had never given these keys a value, nor searched over them."""

        def kept(values: Keys) -> Keys:
            return {key: value for key, value in values.items() if key not in keys}

        def layer_without(layer: Any) -> Any:
            rules = {"rules": None} if "rules" in keys and layer is not self else {}
            return layer.model_copy(update={"base": kept(layer.base), "grid": kept(layer.grid), **rules})

        tune = self.tune and self.tune.model_copy(update={"params": kept(self.tune.params)})
        cases = [case for case in map(layer_without, self.cases) if case.base or case.grid or case.rules]
        return layer_without(self).model_copy(update={"cases": cases, "tune": tune})

    def overridden(self, overrides: Mapping[str, Any]) -> "Space":
        """Each override is a value, a list or a range, and replaces its key everywhere."""
        tune_keys = [f"tune.{name}" for name in Tuning.model_fields if name != "params"]
        document = self.without(overrides).to_document()
        axes = {}
        for key, value in overrides.items():
            if key in ("seeds", "rules"):
                document[key] = value
            elif key in tune_keys and self.tune:
                document["tune"][key.removeprefix("tune.")] = value
            elif key in tune_keys:
                raise InputError(f"{key} means nothing here: this space has no tune section.")
            elif key in KNOWN_KEYS:
                axes[key] = value
            else:
                raise unknown("key", key, [*KNOWN_KEYS, "seeds", "rules", *tune_keys])
        document["grid"] = self.grid | axes
        return Space.from_document(document)

    def points(self) -> Iterator[tuple[Keys, list[str]]]:
        """The written keys and the rules of each cell."""
        written = {key for layer in (self, *self.cases) for key in (*layer.base, *layer.grid)}
        boxes = [(_axes(self), self.rules)]
        for case in self.cases:
            if unset := case.when.keys() - written:
                raise InputError(f"A case depends on {unset.pop()}, so base or grid must give it a value.")
            _refuse_too_many(boxes)
            boxes = [
                (box | _axes(case), case.rules or rules) if _matches(box, case) else (box, rules)
                for whole, rules in boxes
                for box in _split(whole, case.when)
            ]
        _refuse_too_many(boxes)
        for box, rules in boxes:
            for values in product(*box.values()):
                yield dict(zip(box, values, strict=True)), rules


def tidy(number: float) -> float:
    """Four significant digits: a value that reads well, and survives being typed in again."""
    return float(f"{number:.4g}")


def _axes(layer: Layer) -> dict[str, list[Any]]:
    """A rule never retrains, so all the values of a rule key belong to one cell."""
    grid = {key: [values] if key in RULE_KEYS else values for key, values in layer.grid.items()}
    return grid | {key: [value] for key, value in layer.base.items()}


def _split(box: dict[str, list[Any]], keys: Collection[str]) -> Iterator[dict[str, list[Any]]]:
    present = [key for key in keys if key in box]
    for values in product(*(box[key] for key in present)):
        yield box | {key: [value] for key, value in zip(present, values, strict=True)}


def _matches(box: dict[str, list[Any]], case: Case) -> bool:
    return all(key in box and box[key][0] in values for key, values in case.when.items())


def _refuse_too_many(boxes: list[tuple[dict[str, list[Any]], list[str]]]) -> None:
    if (cells := sum(prod(map(len, box.values())) for box, _ in boxes)) > MAX_CELLS:
        raise InputError(f"This grid has {cells:,} cells; the limit is {MAX_CELLS:,}.")


def _mapping(section: Any, title: str, known: Collection[str], kind: str) -> dict[str, Any]:
    if not isinstance(section, dict):
        raise InputError(f'{title} should be a mapping of "name: value" lines, not: {section!r:.60}')
    for name in section:
        if name not in known:
            raise unknown(kind, name, known)
    return dict(section)


def _fields(model: type[Settings], section: Any, title: str) -> dict[str, Any]:
    return _mapping(section, title, model.model_fields, "field")


def _keys(section: Any, title: str) -> Keys:
    return _mapping({} if section is None else section, title, KNOWN_KEYS, "key")


def _range(key: str, section: Any) -> Range:
    return Range._validated(_fields(Range, section, key), prefix=f"{key}.")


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


def _read_choices(fields: dict[str, Any]) -> dict[str, Any]:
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


def _read_case(section: Any) -> Case:
    fields = _read_choices(_fields(Case, section, "A case"))
    when = {key: _values(key, values) for key, values in _keys(fields.get("when"), "when").items()}
    if not when:
        raise InputError("Each case needs a condition, such as when: {data: cora}.")
    return Case._validated(fields | {"when": when}, prefix="cases.")


def _read_tuning(section: Any) -> Tuning:
    fields = _fields(Tuning, section, "tune")
    params: dict[str, Range | list[Any]] = {}
    for key, written in _keys(fields.get("params"), "tune.params").items():
        if key not in TUNABLE_KEYS:
            raise InputError(
                f"{key} cannot be tuned: it states the problem, and a tuner would just pick the easiest one. "
                "Put it in grid, as a list or a sampled range."
            )
        params[key] = _range(key, written) if isinstance(written, dict) else _values(key, written)
    if not params:
        raise InputError("tune.params has nothing to search. A key given on the command line is fixed.")
    return Tuning._validated(fields | {"params": params}, prefix="tune.")
