"""A search space, with its overrides, and the points that its grid and cases come to."""

from collections.abc import Collection, Iterator, Mapping
from itertools import product
from math import prod
from typing import Any, Literal

from pydantic import Field

from nodecwr.errors import InputError, unknown
from nodecwr.experiment.space.keys import KNOWN_KEYS, is_training_key
from nodecwr.experiment.space.sections import (
    Case,
    Keys,
    Layer,
    Tuning,
    known_fields,
    read_case,
    read_choices,
    read_tuning,
)
from nodecwr.rules import RULE_KEYS

DEFAULT_DATA = "digits"
MAX_CELLS = 100_000


class Space(Layer):
    about: str = ""
    seeds: int = Field(10, ge=1, le=1000)
    cases: list[Case] = Field(default_factory=list)
    tune: Tuning | None = None
    # In winners.yaml: the nodes that the search kept from its trials, and on which alone the winners may be judged.
    set_aside: Literal["test", "test and calibration"] | None = None
    rules: list[str] = Field(default_factory=lambda: ["native"])

    @classmethod
    def from_document(cls, document: Any) -> "Space":
        """Check a parsed YAML file, and sample its ranges."""
        fields = read_choices(known_fields(cls, document, "A space"))
        if "data" not in fields["base"] | fields["grid"]:
            fields["grid"] = {"data": [DEFAULT_DATA], **fields["grid"]}
        if not isinstance(cases := fields.get("cases", []), list):
            raise InputError('cases should be a list: start each case with "- when:".')
        fields["cases"] = [read_case(case) for case in cases]
        if "tune" in fields:
            fields["tune"] = read_tuning(fields["tune"])
        return cls._validated(fields)

    def to_document(self) -> dict[str, Any]:
        document = self.model_dump(exclude_none=True)
        cases = [{"when": case.when} | case.model_dump(exclude_defaults=True) for case in self.cases]
        return {"about": self.about, "seeds": self.seeds} | document | {"cases": cases}

    @property
    def axes(self) -> list[str]:
        return list(dict.fromkeys(key for layer in (self, *self.cases) for key in layer.grid))

    def names_a_plugin(self, part: str) -> bool:
        layers = self, *self.cases
        return any(":" in str(own.get(part)) for layer in layers for own in (layer.base, layer.grid))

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
        if self.tune and overrides.keys() & {"tune.minimize", "tune.maximize"}:
            document["tune"].pop("maximize" if self.tune.maximize else "minimize")
        axes = {}
        for key, value in overrides.items():
            if key in ("seeds", "rules"):
                document[key] = value
            elif key in tune_keys and self.tune:
                document["tune"][key.removeprefix("tune.")] = value
            elif key in tune_keys:
                raise InputError(f"{key} means nothing here: this space has no tune section.")
            elif key in KNOWN_KEYS or is_training_key(key):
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
