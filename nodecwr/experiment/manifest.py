"""What each invocation of a sweep planned and found: `OUT/NAME/manifests/N.jsonl`.

The first line is the plan, and a line is added as each cell or search ends. So a killed sweep still has a
manifest, and a report needs neither the training code nor a pass over the fits.
"""

import json
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from nodecwr.errors import InputError, unknown

FORMAT = 1
Record = dict[str, Any]


@dataclass(frozen=True)
class Manifest:
    path: Path

    @classmethod
    def create(cls, out: Path, name: str, plan: Record) -> "Manifest":
        """Start the next invocation. Sweeps that start at once get different numbers."""
        folder = out / name / "manifests"
        folder.mkdir(parents=True, exist_ok=True)
        numbers = count(max((int(path.stem) for path in _files(folder)), default=0) + 1)
        while True:
            manifest = cls(folder / f"{next(numbers)}.jsonl")
            try:
                manifest.path.touch(exist_ok=False)
            except FileExistsError:
                continue
            manifest.append({"format": FORMAT, **plan})
            return manifest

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
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    def read(self) -> tuple[Record, list[Record]]:
        """The plan, and the records that followed it."""
        *lines, _cut_short_by_a_kill = self.path.read_bytes().split(b"\n")
        try:
            plan, *records = map(json.loads, lines)
            version = plan["format"]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.path} is damaged. Run the sweep again to write a new one.") from None
        if version != FORMAT:
            raise InputError(f"{self.path} has format {version}; this version of nodecwr reads {FORMAT}.")
        return plan, records


def _files(folder: Path) -> list[Path]:
    numbered = (path for path in folder.glob("*.jsonl") if path.stem.isdecimal())
    return sorted(numbered, key=lambda path: int(path.stem))
