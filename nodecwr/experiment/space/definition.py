"""A space is a validated YAML document. It takes overrides, and expands its grid and cases into points."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, Literal

from pydantic import Field

from nodecwr.errors import InputError, unknown
from nodecwr.experiment.space.keys import KNOWN_KEYS, may_be_a_key
from nodecwr.experiment.space.sections import (
    Case,
    Keys,
    Layer,
    Tuning,
    read_case,
    read_fields,
    read_layer,
    read_metrics,
    read_tuning,
)
from nodecwr.rules import RULE_KEYS

DEFAULT_DATA = "digits"
MAX_CELLS = 100_000  # a slip in a range is refused at once, where planning so many would take minutes
TUNE_KEYS = [f"tune.{name}" for name in Tuning.model_fields if name != "params"]


@dataclass(frozen=True)
class Point:
    """A point holds the keys that a space writes for one cell, and the names of that cell's rules."""

    keys: Keys
    rules: list[str]


class Space(Layer):
    """A space has the fields that docs/sweeps.md describes.

    `set_aside` is written into winners.yaml. It names the nodes that the search kept from its trials, which are the
    only ones on which its winners may be judged.
    """

    about: str = ""
    seeds: int = Field(10, ge=1, le=1000)
    cases: list[Case] = Field(default_factory=list)
    tune: Tuning | None = None
    set_aside: Literal["test", "test and calibration"] | None = None
    rules: list[str] = Field(default_factory=lambda: ["native"])
    metrics: list[str] = Field(default_factory=list)

    @classmethod
    def from_document(cls, document: Any) -> "Space":
        """Check a parsed YAML file, and sample its ranges."""
        fields = read_layer(read_fields(cls, document, "A space"))
        if "data" not in fields["base"] and "data" not in fields["grid"]:
            fields["grid"] = {"data": [DEFAULT_DATA], **fields["grid"]}
        cases = fields.get("cases", [])
        if not isinstance(cases, list):
            raise InputError.of("cases_not_a_list", 'cases should be a list: start each case with "- when:".')
        fields["cases"] = [read_case(case) for case in cases]
        fields["metrics"] = read_metrics(fields.get("metrics"))
        if "tune" in fields:
            fields["tune"] = read_tuning(fields["tune"])
        return cls.from_fields(fields)

    def to_document(self) -> dict[str, Any]:
        """Return what `from_document` would read as this space, in the order in which people write it."""
        document = {"about": self.about, "seeds": self.seeds} | self.model_dump(exclude_none=True)
        document["cases"] = [{"when": case.when} | case.model_dump(exclude_defaults=True) for case in self.cases]
        if not self.metrics:
            del document["metrics"]
        return document

    @property
    def layers(self) -> list[Layer]:
        """The space itself, and then its cases."""
        return [self, *self.cases]

    @property
    def axes(self) -> list[str]:
        """The keys that any layer has in its grid."""
        return list(dict.fromkeys(key for layer in self.layers for key in layer.grid))

    def values_of(self, key: str) -> list[Any]:
        """Return every value that a layer gives to this key, or that its search may choose from a list."""
        values = []
        for layer in self.layers:
            values += layer.grid.get(key, [])
            if key in layer.base:
                values += layer.base[key] if key in RULE_KEYS else [layer.base[key]]
        choices = self.tune.params.get(key) if self.tune else None
        if isinstance(choices, list):
            values += choices
        return values

    def without(self, keys: Collection[str]) -> "Space":
        """Return the space as if it had never given these keys a value, nor searched over them."""

        def remaining(section: Keys) -> Keys:
            return {key: value for key, value in section.items() if key not in keys}

        cases = []
        for case in self.cases:
            rules = None if "rules" in keys else case.rules
            case = case.model_copy(update={"base": remaining(case.base), "grid": remaining(case.grid), "rules": rules})
            if case.base or case.grid or case.rules:
                cases.append(case)
        changes: dict[str, Any] = {"base": remaining(self.base), "grid": remaining(self.grid), "cases": cases}
        if self.tune:
            changes["tune"] = self.tune.model_copy(update={"params": remaining(self.tune.params)})
        return self.model_copy(update=changes)

    def overridden(self, overrides: Mapping[str, Any]) -> "Space":
        """Return the space in which each override, a value or a list or a range, replaces its key everywhere."""
        document = self.without(overrides).to_document()
        if self.tune and ("tune.minimize" in overrides or "tune.maximize" in overrides):
            document["tune"].pop("minimize", None)
            document["tune"].pop("maximize", None)
        # An axis that is overridden keeps its place, and with it the order of the cells.
        document["grid"] = dict(self.grid)
        for key, value in overrides.items():
            if key in ("seeds", "rules", "metrics"):
                document[key] = value
            elif key in TUNE_KEYS:
                if not self.tune:
                    raise InputError.of(
                        "no_search", "{key} means nothing here: this space has no tune section.", key=key
                    )
                document["tune"][key.removeprefix("tune.")] = value
            elif may_be_a_key(key):
                document["grid"][key] = value
            else:
                raise unknown("key", key, [*KNOWN_KEYS, "seeds", "rules", "metrics", *TUNE_KEYS])
        return Space.from_document(document)

    def points(self) -> Iterator[Point]:
        """Yield a point for each cell of the grid, after applying the cases in their order."""
        written_keys = {key for layer in self.layers for key in (*layer.base, *layer.grid)}
        subgrids = [_Subgrid(_axes_of(self), self.rules)]
        for case in self.cases:
            unset_keys = case.when.keys() - written_keys
            if unset_keys:
                raise InputError.of(
                    "case_on_unset_key",
                    "A case depends on {key}, so base or grid must give it a value.",
                    key=min(unset_keys),
                )
            _refuse_too_many(subgrids)
            subgrids = [part.after(case) for subgrid in subgrids for part in subgrid.split_by(case.when)]
        _refuse_too_many(subgrids)
        for subgrid in subgrids:
            yield from subgrid.points()


@dataclass(frozen=True)
class _Subgrid:
    """Every combination of these axes' values is a cell. Cases work on subgrids, so cells are counted before listed."""

    axes: dict[str, list[Any]]
    rules: list[str]

    @property
    def num_cells(self) -> int:
        return prod(len(values) for values in self.axes.values())

    def split_by(self, keys: Collection[str]) -> Iterator["_Subgrid"]:
        """Yield the parts in which each of these keys has one value."""
        present_keys = [key for key in keys if key in self.axes]
        for values in product(*(self.axes[key] for key in present_keys)):
            fixed = {key: [value] for key, value in zip(present_keys, values, strict=True)}
            yield _Subgrid(self.axes | fixed, self.rules)

    def after(self, case: Case) -> "_Subgrid":
        """Apply a case if it matches. The subgrid must have been split by the case's keys."""
        matches = all(key in self.axes and self.axes[key][0] in wanted for key, wanted in case.when.items())
        if not matches:
            return self
        return _Subgrid(self.axes | _axes_of(case), case.rules or self.rules)

    def points(self) -> Iterator[Point]:
        for values in product(*self.axes.values()):
            yield Point(dict(zip(self.axes, values, strict=True)), self.rules)


def _axes_of(layer: Layer) -> dict[str, list[Any]]:
    axes = {}
    for key, values in layer.grid.items():
        # A rule never retrains, so the whole list of a rule's key is one value, and belongs to one cell.
        axes[key] = [values] if key in RULE_KEYS else values
    for key, value in layer.base.items():
        axes[key] = [value]
    return axes


def _refuse_too_many(subgrids: list[_Subgrid]) -> None:
    num_cells = sum(subgrid.num_cells for subgrid in subgrids)
    if num_cells > MAX_CELLS:
        raise InputError.of(
            "too_many_cells", "This grid has {count:,} cells; the limit is {limit:,}.", count=num_cells, limit=MAX_CELLS
        )
