"""A plan holds the distinct cells of a space. Making one refuses every mistake that shows without reading any data."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nodecwr.core.plugin_part import Plugin
from nodecwr.core.settings import PLUGIN_ROLES
from nodecwr.errors import InputError, unknown
from nodecwr.experiment.graph_names import is_data_key
from nodecwr.experiment.measurement import METRIC_NAMES
from nodecwr.experiment.plugin_metrics import check_metric_names, check_metric_signature, metric_name
from nodecwr.experiment.space.cell import Cell
from nodecwr.experiment.space.data_sources import unknown_data_key_error
from nodecwr.experiment.space.definition import Point, Space
from nodecwr.experiment.space.keys import TRAIN_KEYS, is_training_key, label
from nodecwr.experiment.space.sections import Tuning
from nodecwr.experiment.store.fits import digest
from nodecwr.experiment.store.source_files import note_before_import
from nodecwr.learners import inapplicable_key_error, learner_keys

MAX_FITS = 1_000_000  # each is a file in one folder


@dataclass(frozen=True)
class Plan:
    """A plan holds a space with its overrides, its cells, and the axes of its grid that take more than one value."""

    space: Space
    cells: list[Cell]
    varied_keys: list[str]

    @property
    def fits(self) -> int:
        """The most fits that the plan can take."""
        seeds = self.space.seeds
        tuning = self.space.tune
        total = len(self.cells) * seeds
        if tuning:
            for cell in self.cells:
                fits_per_trial = len(cell.rungs(tuning)) + tuning.seeds
                total += tuning.trials * fits_per_trial + tuning.winners_fits(seeds)
        return total

    @property
    def variants(self) -> list[str]:
        """The forms in which each cell appears in the results. The first is the cell as the space wrote it."""
        if not self.space.tune:
            return [""]
        if self.space.tune.is_frontier:
            return ["untuned"]
        return ["untuned", "tuned"]

    @property
    def sets_aside(self) -> bool:
        """Whether all seeds share their test and calibration nodes."""
        return bool(self.space.tune or self.space.set_aside)

    @property
    def data(self) -> list[str]:
        """The values that its cells give to `data`."""
        return list(dict.fromkeys(cell.keys["data"] for cell in self.cells))

    @cached_property
    def plugins(self) -> set[str]:
        """The import paths of the training plug-ins that the cells name, or that a search may choose."""
        cells = list(self.cells)
        if self.space.tune:
            for cell in self.cells:
                cells += cell.search_extremes(self.space.tune)
        return {path for cell in cells for path in cell.config.plugins()}

    def label(self, cell: Cell, without: Collection[str] = ()) -> str:
        """Return a short name for a cell that tells it from the plan's others, leaving out some keys if asked."""
        keys = {key: value for key, value in cell.keys.items() if key not in without}
        return label(keys, self.varied_keys)


def make_plan(document: Any, overrides: Mapping[str, Any]) -> Plan:
    """Return the plan of a space's parsed YAML, in which each override replaces its key. Raises `InputError`."""
    written_space = Space.from_document(document)
    space = written_space.overridden(overrides)
    check_metric_names(space.metrics, built_in=METRIC_NAMES)
    if space.tune:
        space.tune.check([metric_name(path) for path in space.metrics])
    points = list(space.points())

    # Building a cell imports its plug-ins, and the code hash must know what their files held before that.
    note_before_import(_plugin_modules(space, [*PLUGIN_ROLES, "rule.score"]))
    note_before_import({path.partition(":")[0] for path in space.metrics})
    cells = [Cell.build(point.keys, point.rules, space.metrics) for point in points]
    for path in space.metrics:
        check_metric_signature(path)

    unused_keys = _unused_keys(space, points, cells)
    for key in unused_keys:
        if not _lost_its_part(key, written_space, overrides):
            raise _unused_key_error(key, cells)
    space = space.without(unused_keys)
    for cell in cells:
        _check_plugins(cell, space.tune)

    cells = _distinct(cells)
    plan = Plan(space, cells, [axis for axis in space.axes if _varies(axis, cells)])
    _check_plan(plan)
    return plan


def _plugin_modules(space: Space, keys: list[str]) -> set[str]:
    """Return the modules of the import paths that a space gives to these keys."""
    values = [str(value) for key in keys for value in space.values_of(key)]
    return {value.partition(":")[0] for value in values if ":" in value}


def _unused_keys(space: Space, points: list[Point], cells: list[Cell]) -> list[str]:
    """Return the training keys and `data.NAME` keys that the space writes or searches, and that no cell has."""
    given = {key for point in points for key in point.keys}
    given -= {key for key in given if is_data_key(key) and space.values_of(key) == [None]}  # these ask for the default
    used = {key for cell in cells for key in (*learner_keys(cell.written), *cell.data_keys)}
    if space.tune:
        given.update(space.tune.params)
        for cell in cells:
            used.update(cell.searched_params(space.tune))
    return sorted(key for key in given - used if is_training_key(key) or is_data_key(key))


def _lost_its_part(key: str, written_space: Space, overrides: Mapping[str, Any]) -> bool:
    """Return whether an unused key is no mistake, because an override replaced the part or learner that had it."""
    role = key.partition(".")[0]
    if is_data_key(key):
        return "data" in overrides and key not in overrides
    if key in overrides or overrides.keys().isdisjoint([role, "backbone", "method"]):
        return False
    return key in TRAIN_KEYS or bool(_plugin_modules(written_space, [role]))


def _unused_key_error(key: str, cells: list[Cell]) -> InputError:
    role, _, name = key.partition(".")
    if is_data_key(key):
        return unknown_data_key_error(name, [cell.keys["data"] for cell in cells])
    parts = [getattr(cell.config, role) for cell in cells if hasattr(cell.config, role)]
    for part in parts:
        if isinstance(part, Plugin):
            return part.unknown_key(name)
    if key not in TRAIN_KEYS:
        return unknown("key", key, TRAIN_KEYS)
    if not parts:
        return inapplicable_key_error(key, [cell.config.backbone.kind for cell in cells])
    kinds = " or ".join(dict.fromkeys(part.kind for part in parts))
    return InputError.of("inapplicable_key", "{key} means nothing for {role} {part}.", key=key, role=role, part=kinds)


def _check_plugins(cell: Cell, tuning: Tuning | None) -> None:
    """Check a cell's keys against its plug-ins' signatures, and so too the values that its search may choose."""
    if tuning:
        for part in cell.config.plugin_parts():
            for name in part.missing_arguments():
                key = f"{part.role}.{name}"
                if key in tuning.params:
                    raise InputError.of(
                        "searched_key_needs_a_value",
                        "{key} has no default, so give it a value in base, for the untuned cell.",
                        key=key,
                    )
        for extreme in cell.search_extremes(tuning):
            extreme.config.check_plugins()
    cell.config.check_plugins()


def _distinct(cells: list[Cell]) -> list[Cell]:
    """Keep the first of the cells that have equal keys, as several do once a key has dropped out of them."""
    cells_by_keys: dict[str, Cell] = {}
    for cell in cells:
        cells_by_keys.setdefault(digest(cell.keys), cell)
    return list(cells_by_keys.values())


def _varies(key: str, cells: list[Cell]) -> bool:
    return len({cell.keys[key] for cell in cells if key in cell.keys}) > 1


def _check_plan(plan: Plan) -> None:
    if plan.fits > MAX_FITS:
        raise InputError.of(
            "too_many_fits", "This sweep has {count:,} fits; the limit is {limit:,}.", count=plan.fits, limit=MAX_FITS
        )
    if plan.space.tune:
        for cell in plan.cells:
            _check_search(cell, plan.space.tune, plan)
    elif plan.space.set_aside == "test" and any(cell.needs_calibration for cell in plan.cells):
        raise InputError.of(
            "calibration_not_set_aside",
            "The {rule} rule would calibrate on nodes that chose these settings (set_aside: test), which voids its "
            "guarantee. Run the search again with {rule} among its rules.",
            rule=next(rule.name for cell in plan.cells for rule in cell.rules if rule.needs_calibration),
        )


def _check_search(cell: Cell, tuning: Tuning, plan: Plan) -> None:
    searched_keys = cell.searched_params(tuning)
    if not searched_keys:
        raise InputError.of(
            "nothing_to_search", "None of tune.params means anything for the cell {cell}.", cell=plan.label(cell)
        )
    for key in searched_keys:
        if key in plan.varied_keys:
            raise InputError.of("key_given_twice", "{key} is in both grid and tune.params; keep one.", key=key)

    judging_rule = cell.rules[0]
    if tuning.minimize == "val_risk" and judging_rule.cost is None:
        raise InputError.of(
            "goal_needs_a_cost", "tune.minimize=val_risk needs a cost: set objective.cost or rule.cost."
        )
    if tuning.minimize == "val_set_size" and judging_rule.name != "conformal":
        raise InputError.of("goal_needs_sets", "tune.minimize=val_set_size needs conformal as the first of the rules.")
    if tuning.minimize == "val_selective_error" and getattr(judging_rule, "coverage", None) is None:
        raise InputError.of(
            "goal_needs_a_coverage",
            "tune.minimize=val_selective_error needs a first rule that fixes the coverage; "
            "otherwise the setting that rejects the most would win.",
        )
