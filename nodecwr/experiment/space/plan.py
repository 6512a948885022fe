"""From a space to its cells, each validated before any data is read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nodecwr.core.plugin_part import Plugin
from nodecwr.data.splits import SplitConfig
from nodecwr.errors import InputError, unknown
from nodecwr.experiment.space.definition import Space
from nodecwr.experiment.space.keys import (
    SPLIT_KEYS,
    TRAIN_KEYS,
    among,
    is_integer,
    is_training_key,
    label,
    training_keys,
)
from nodecwr.experiment.space.pruning import Rung, rungs_for
from nodecwr.experiment.space.sections import Keys, Range, Tuning
from nodecwr.experiment.store.fits import digest
from nodecwr.learners import Learner, learner_from_keys, learner_keys
from nodecwr.rules import RULE_KEYS, Rule, expand_rules

MAX_FITS = 1_000_000


@dataclass(frozen=True)
class Cell:
    """One config of a grid. `written` holds the keys that the space gave it, less those that don't apply."""

    written: Keys
    config: Learner
    split: SplitConfig
    rules: list[Rule]

    @classmethod
    def build(cls, point: Keys, rule_names: list[str]) -> "Cell":
        applicable = learner_keys(point)
        written = {key: value for key, value in point.items() if key in applicable or not is_training_key(key)}
        config = learner_from_keys(training_keys(written))
        if parts := config.plugin_parts():
            defaults = {f"{part.role}.{name}": value for part in parts for name, value in part.defaults().items()}
            config = learner_from_keys(defaults | training_keys(written))
        rules = expand_rules(rule_names, among(written, RULE_KEYS), config.objective.aim())
        if (split := SplitConfig.from_keys(among(written, SPLIT_KEYS))).inductive:
            config.require_inductive()
        return cls(written, config, split, rules)

    @property
    def data(self) -> str:
        return self.written["data"]

    @property
    def keys(self) -> Keys:
        """Every key with its value, defaults included."""
        method = {"method": self.written["method"]} if "method" in self.written else {}
        return {"data": self.data, **method, **self.split.to_keys(), **self.config.to_keys()}

    @property
    def needs_calibration(self) -> bool:
        return any(rule.needs_calibration for rule in self.rules)

    def with_keys(self, keys: Keys) -> "Cell":
        return Cell.build(self.written | keys, list(dict.fromkeys(rule.name for rule in self.rules)))

    def searched(self, tuning: Tuning) -> dict[str, Range | list[Any]]:
        """The parameters of the search that mean something for this cell."""
        return among(tuning.params, learner_keys(self.written | {key: None for key in tuning.params if "." in key}))

    def counts(self, key: str, values: Range) -> bool:
        """Whether a search of this range takes whole numbers. Where a plug-in does not say, the ends do."""
        role, _, name = key.partition(".")
        if not (name and isinstance(part := getattr(self.config, role), Plugin)):
            return is_integer(key)
        declared = part.counts(name)
        return values.low.is_integer() and values.high.is_integer() if declared is None else declared

    def rungs(self, tuning: Tuning) -> list[Rung]:
        """Where its search may stop a trial."""
        return rungs_for(self.config, tuning.seeds) if tuning.prune and not tuning.is_frontier else []


@dataclass(frozen=True)
class Plan:
    space: Space
    cells: list[Cell]
    varied_keys: list[str]

    @property
    def fits(self) -> int:
        """The most fits that the plan can take."""
        seeds, tuning = self.space.seeds, self.space.tune
        if not tuning:
            return len(self.cells) * seeds
        whole = seeds + tuning.trials * tuning.seeds + tuning.winners_fits(seeds)
        return sum(whole + tuning.trials * len(cell.rungs(tuning)) for cell in self.cells)

    @property
    def sets_aside(self) -> bool:
        """Whether all seeds share their test and calibration nodes."""
        return bool(self.space.tune or self.space.set_aside)

    @property
    def data(self) -> list[str]:
        return list(dict.fromkeys(cell.data for cell in self.cells))

    @cached_property
    def plugins(self) -> set[str]:
        """The import paths that the cells name, or that a search may choose."""
        cells = [*self.cells, *(extreme for cell in self.cells for extreme in self.extremes(cell))]
        return {path for cell in cells for path in cell.config.plugins()}

    def extremes(self, cell: Cell) -> list[Cell]:
        """The cell at each choice, and at both ends of each range, of its search."""
        return [
            cell.with_keys({key: value})
            for key, values in (cell.searched(self.space.tune) if self.space.tune else {}).items()
            for value in (values.ends(cell.counts(key, values)) if isinstance(values, Range) else values)
        ]

    def label(self, cell: Cell, without: Collection[str] = ()) -> str:
        return label({key: value for key, value in cell.keys.items() if key not in without}, self.varied_keys)


def make_plan(document: Any, overrides: Mapping[str, Any]) -> Plan:
    written = Space.from_document(document)
    space = written.overridden(overrides)
    points = list(space.points())
    cells = [Cell.build(point, rules) for point, rules in points]

    # A key that no cell can use is a mistake, unless the command line replaced the part that it belongs to.
    given = {key for point, _ in points for key in point} | set(space.tune.params if space.tune else ())
    used = {key for cell in cells for key in learner_keys(cell.written)}
    used |= {key for cell in cells if space.tune for key in cell.searched(space.tune)}
    idle = sorted(filter(is_training_key, given - used))
    for key in idle:
        part = key.partition(".")[0]
        replaced = key not in overrides and overrides.keys() & {part, "method"}
        if not (replaced and (key in TRAIN_KEYS or written.names_a_plugin(part))):
            raise _idle(key, cells)
    space = space.without(idle)

    distinct = {digest(cell.keys): cell for cell in reversed(cells)}
    cells = [cell for cell in cells if distinct[digest(cell.keys)] is cell]
    keys = [cell.keys for cell in cells]
    varied = [axis for axis in space.axes if len({own[axis] for own in keys if axis in own}) > 1]
    plan = Plan(space, cells, varied)
    if plan.fits > MAX_FITS:
        raise InputError(f"This sweep has {plan.fits:,} fits; the limit is {MAX_FITS:,}.")
    if space.set_aside == "test" and not space.tune and any(cell.needs_calibration for cell in cells):
        raise InputError(
            "The risk rule would calibrate on nodes that chose these settings (set_aside: test), which voids its "
            "guarantee. Run the search again with risk among its rules."
        )
    if space.tune:
        for cell in cells:
            _check_search(cell, space.tune, plan)
    for cell in cells:
        cell.config.check_plugins()
    return plan


def _idle(key: str, cells: list[Cell]) -> InputError:
    role, _, name = key.partition(".")
    parts = [getattr(cell.config, role) for cell in cells]
    if plugin := next((part for part in parts if isinstance(part, Plugin)), None):
        return plugin.unknown_key(name)
    if key not in TRAIN_KEYS:
        return unknown("key", key, TRAIN_KEYS)
    return InputError(f"{key} means nothing for {role} {' or '.join(dict.fromkeys(part.kind for part in parts))}.")


def _check_search(cell: Cell, tuning: Tuning, plan: Plan) -> None:
    if not cell.searched(tuning):
        raise InputError(f"None of tune.params means anything for the cell {plan.label(cell)}.")
    for key in cell.searched(tuning).keys() & plan.varied_keys:
        raise InputError(f"{key} is in both grid and tune.params; keep one.")
    for part in cell.config.plugin_parts():
        for name in part.lacking():
            if (key := f"{part.role}.{name}") in tuning.params:
                raise InputError(f"{key} has no default, so give it a value in base, for the untuned cell.")
    for extreme in plan.extremes(cell):
        extreme.config.check_plugins()
    first = cell.rules[0]
    if tuning.minimize == "val_risk" and first.cost is None:
        raise InputError("tune.minimize=val_risk needs a cost: set objective.cost or rule.cost.")
    if tuning.minimize == "val_selective_error" and getattr(first, "coverage", None) is None:
        raise InputError(
            "tune.minimize=val_selective_error needs a first rule that fixes the coverage; "
            "otherwise the setting that rejects the most would win."
        )
