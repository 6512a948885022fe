"""A manifest, `OUT/NAME/manifests/N.jsonl`, records what invocation N of a sweep planned and found.

The first line is the plan. A line is added as each cell or search ends, after one for each split that it is the first
to use. So a killed sweep still has a manifest, and a report needs neither the training code nor a pass over the fits.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from filelock import FileLock
from pydantic import BaseModel, TypeAdapter

from nodecwr.errors import InputError, unknown
from nodecwr.experiment.store.migrations import upgrade_manifest
from nodecwr.files import atomic_write, writing
from nodecwr.findings import Option

FORMAT = 3
SWEEP_NAME = re.compile(r"\w[^/\\@\x00-\x1f]{0,99}")
RESERVED_NAME = re.compile(r"fits|mlartifacts|mlflow\.db.*", re.IGNORECASE)


class MissingFit(NamedTuple):
    """This names a planned fit that has no result, by its cell's label and its seed, and says why."""

    label: str
    seed: int
    reason: str


class Record(BaseModel, defer_build=True):
    """A record is one line of a manifest."""


class PlannedCell(Record):
    """This names a cell of the grid, in one `variant`: "untuned" or "tuned" in a search, and otherwise ""."""

    grid_cell: str
    variant: str
    label: str


class PlanRecord(Record):
    """This first record says what the invocation set out to do.

    Attributes:
        space: The space with its overrides, as a YAML document.
        minimize, maximize: The goal of its searches, if it has any.
        set_aside: Whether all seeds share their test and calibration nodes.
        notes: What the sweep told the user before it trained.
        varied_keys: The grid's axes that take more than one value.
        directory: The working folder, where the sweep's paths start.
        sources: How to read each graph again.
    """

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


class NodeSetsRecord(Record):
    """This gives a name to the nodes of a split, which are as `node_sets.pack` writes them."""

    split: str
    nodes: str


class CellRecord(PlannedCell):
    """This holds a cell that has ended.

    Attributes:
        cell: A hash that changes whenever its keys or any of its fits do.
        keys: Every key with its value, defaults included.
        trial: The number of the trial, if the cell is a point on a frontier.
        splits: The name of each seed's split.
        rows: A row of `Sweep.results` for each rule and seed, without the keys.
    """

    cell: str
    keys: dict[str, Any]
    trial: int | None = None
    splits: list[str] = []
    rows: list[dict[str, Any]]
    missing: list[MissingFit]


class SearchRecord(Record):
    """This holds a search that has ended.

    Attributes:
        trials, importance: Its rows of `Sweep.trials` and of `Sweep.importance`.
        splits: The name of each seed's split.
        seeds_tried: How many seeds each trial trained.
    """

    grid_cell: str
    trials: list[dict[str, Any]]
    splits: list[str]
    seeds_tried: list[int]
    importance: list[dict[str, Any]]
    missing: list[MissingFit]


class TracebackRecord(Record):
    """This holds the traceback of an error in training, once for all the fits that failed in that way."""

    traceback: str


ResultRecord = NodeSetsRecord | CellRecord | SearchRecord | TracebackRecord


@dataclass(frozen=True)
class Manifest:
    """This is the file of one invocation."""

    path: Path

    @classmethod
    def create(cls, out: Path, name: str, plan: PlanRecord) -> Self:
        """Start the manifest of the next invocation. Sweeps that start at once get different numbers."""
        folder = make_folder(out, name)
        with writing(folder), FileLock(folder / ".lock"):
            last_number = max(_invocations(folder), default=0)
            path = folder / f"{last_number + 1}.jsonl"
            with atomic_write(path) as temporary:
                temporary.write_text(_to_line(plan))
        return cls(path)

    @classmethod
    def find(cls, out: Path, name: str) -> Self:
        """Return the latest invocation of NAME, or an earlier one that is given as NAME@NUMBER."""
        name, _, number = name.partition("@")
        sweeps = [folder.parent.name for folder in out.glob("*/manifests") if _invocations(folder)]
        if not sweeps:
            raise InputError.of(
                "no_sweep",
                "There is no sweep in {out}. Run one first, or name its folder with {option}.",
                out=out,
                option=Option("out"),
            )
        if name not in sweeps:
            raise unknown("sweep", name, sweeps)
        paths = _invocations(out / name / "manifests")
        if not number:
            return cls(paths[max(paths)])
        if not number.isdecimal() or int(number) not in paths:
            raise InputError.of(
                "no_such_invocation",
                'Sweep "{name}" has no invocation {number}, only {known}.',
                name=name,
                number=number,
                known=", ".join(map(str, sorted(paths))),
            )
        return cls(paths[int(number)])

    def append(self, record: Record) -> None:
        """Add a line to the file."""
        with writing(self.path), self.path.open("a") as file:
            file.write(_to_line(record))

    def read(self) -> tuple[PlanRecord, list[ResultRecord]]:
        """Return the plan and the records that followed it, in today's format."""
        lines = self.path.read_bytes().split(b"\n")
        lines.pop()  # what follows the last line end is nothing, or a line that a kill cut short
        try:
            plan, *records = [json.loads(line) for line in lines]
            version = plan["format"]
            if version in range(1, FORMAT + 1):
                upgrade_manifest(plan, records)
                return PlanRecord(**plan), TypeAdapter(list[ResultRecord]).validate_python(records)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError.of(
                "damaged_manifest", "{path} is damaged. Run the sweep again to write a new one.", path=self.path
            ) from None
        raise InputError.of(
            "unknown_format",
            "{path} has format {version}; this version of nodecwr reads 1 to {latest}.",
            path=self.path,
            version=version,
            latest=FORMAT,
        )


def check_name(name: str) -> str:
    """Return a sweep's name if it can name a folder in OUT, beside the fit store and MLflow's files."""
    if not SWEEP_NAME.fullmatch(name) or RESERVED_NAME.fullmatch(name):
        raise InputError.of(
            "bad_sweep_name",
            '"{name}" cannot name a sweep. Pass {option} with up to 100 characters that start with a letter '
            "or digit, hold no / or @, and are not fits, mlflow.db or mlartifacts.",
            name=name,
            option=Option("name"),
        )
    return name


def make_folder(out: Path, name: str) -> Path:
    """Make and return the folder of a sweep's manifests."""
    folder = out / name / "manifests"
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def _to_line(record: Record) -> str:
    return json.dumps(record.model_dump(), default=str) + "\n"


def _invocations(folder: Path) -> dict[int, Path]:
    return {int(path.stem): path for path in folder.glob("*.jsonl") if path.stem.isdecimal()}
