"""What each invocation of a sweep planned and found: `OUT/NAME/manifests/N.jsonl`.

The first line is the plan, and a line is added as each cell or search ends, after one for each split that it
is the first to use. So a killed sweep still has a manifest, and a report needs neither the training code nor a pass
over the fits.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock
from pydantic import BaseModel, TypeAdapter

from nodecwr.errors import InputError, unknown
from nodecwr.files import atomic_write, writing

FORMAT = 2
OLD_SEARCH = (
    "This search did not set its test and calibration nodes aside. With random or several splits, or the risk rule, "
    "its tuned figures may be too good and its certificates are void. Run it again."
)


class MissingFit(NamedTuple):
    label: str
    seed: int
    reason: str


class Record(BaseModel, defer_build=True):
    """One line. Rows of tables keep their flat keys."""


class PlannedCell(Record):
    grid_cell: str
    variant: str
    label: str


class PlanRecord(Record):
    format: int = FORMAT
    space: dict[str, Any]
    seeds: int
    minimize: str | None = None
    maximize: list[str] = []
    set_aside: bool = False
    notes: list[str] = []
    varied_keys: list[str]
    directory: str = "."
    sources: dict[str, dict[str, Any]] = {}
    cells: list[PlannedCell]


class SplitRecord(Record):
    split: str
    nodes: str


class CellRecord(PlannedCell):
    cell: str
    keys: dict[str, Any]
    trial: int | None = None  # of a point on a frontier
    splits: list[str] = []  # a name for each seed; none in format 1
    rows: list[dict[str, Any]]
    missing: list[MissingFit]


class SearchRecord(Record):
    grid_cell: str
    trials: list[dict[str, Any]]
    splits: list[str] = []
    seeds_tried: list[int] = []
    importance: list[dict[str, Any]]
    missing: list[MissingFit]


Later = SplitRecord | CellRecord | SearchRecord


@dataclass(frozen=True)
class Manifest:
    path: Path

    @classmethod
    def create(cls, out: Path, name: str, plan: PlanRecord) -> "Manifest":
        """Start the next invocation. Sweeps that start at once get different numbers."""
        folder = make_folder(out, name)
        with writing(folder), FileLock(folder / ".lock"):
            path = folder / f"{max((int(path.stem) for path in _files(folder)), default=0) + 1}.jsonl"
            with atomic_write(path) as draft:
                draft.write_text(_line(plan))
        return cls(path)

    @classmethod
    def find(cls, out: Path, name: str) -> "Manifest":
        """The latest invocation of NAME, or an earlier one given as NAME@NUMBER."""
        name, _, number = name.partition("@")
        sweeps = [folder.parent.name for folder in out.glob("*/manifests") if _files(folder)]
        if not sweeps:
            raise InputError(f"There is no sweep in {out}. Run one first, or name its folder with --out.")
        if name not in sweeps:
            raise unknown("sweep", name, sweeps)
        invocations = {path.stem: path for path in _files(out / name / "manifests")}
        if number and number not in invocations:
            raise InputError(f'Sweep "{name}" has no invocation {number}, only {", ".join(invocations)}.')
        return cls(invocations[number or next(reversed(invocations))])

    def append(self, record: Record) -> None:
        with writing(self.path), self.path.open("a") as file:
            file.write(_line(record))

    def read(self) -> tuple[PlanRecord, list[Later]]:
        """The plan, and the records that followed it."""
        *lines, _cut_short_by_a_kill = self.path.read_bytes().split(b"\n")
        try:
            plan, *records = map(json.loads, lines)
            if (version := plan["format"]) in range(1, FORMAT + 1):
                notes = {"notes": [OLD_SEARCH]} if version == 1 and plan["minimize"] else {}
                return PlanRecord(**plan | notes), TypeAdapter(list[Later]).validate_python(records)
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.path} is damaged. Run the sweep again to write a new one.") from None
        raise InputError(f"{self.path} has format {version}; this version of nodecwr reads 1 to {FORMAT}.")


def check_name(name: str) -> str:
    """A sweep's name is that of its folder in OUT, beside the fit store and MLflow's files."""
    if not re.fullmatch(r"\w[^/\\@\x00-\x1f]{0,99}", name) or re.match(
        r"(fits|mlartifacts)$|mlflow\.db", name, re.IGNORECASE
    ):
        raise InputError(
            f'"{name}" cannot name a sweep. Pass --name with up to 100 characters that start with a letter '
            "or digit, hold no / or @, and are not fits, mlflow.db or mlartifacts."
        )
    return name


def make_folder(out: Path, name: str) -> Path:
    with writing(folder := out / name / "manifests"):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def _line(record: Record) -> str:
    return json.dumps(record.model_dump(), default=str) + "\n"


def _files(folder: Path) -> list[Path]:
    numbered = (path for path in folder.glob("*.jsonl") if path.stem.isdecimal())
    return sorted(numbered, key=lambda path: int(path.stem))
