"""The fit store: one safetensors file per fit, named by the hash of all that decides its result."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from nodecwr.core.types import FloatArray, Labelled, Scores
from nodecwr.files import atomic_write

FORMAT = 2  # version 1 has no device


def digest(*parts: Any) -> str:
    """A stable hash of arrays and JSON values."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(f"{part.dtype}{part.shape}".encode())
            state.update(np.ascontiguousarray(part).data)
        else:
            state.update(json.dumps(part, sort_keys=True).encode())
    return state.hexdigest()[:32]


def fit_hash(train_keys: dict[str, Any], code: str, problem: str) -> str:
    """`code` is the hash of the training code; `problem` that of the graph, seed, split and noise."""
    return digest(FORMAT, train_keys, code, problem)


@dataclass(frozen=True)
class StoredFit:
    """What a fit leaves behind: its learning curve, and its scores for the held-out nodes.

    `arrays` holds `curve` and, for each of val, test and calibration, `PART.nodes`, `PART.labels`,
    `PART.logits` and perhaps `PART.selection`. Any `covered` nodes have scores alone, and a diverged fit has none.
    """

    status: str
    epochs: int
    best_epoch: int
    seconds: float
    description: str = ""
    device: str | None = None
    arrays: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    @property
    def scores(self) -> dict[str, Scores]:
        return {part: Scores(own, self.arrays.get(f"{part}.selection")) for part, own in self._by_part("logits")}

    @property
    def held_out(self) -> dict[str, Labelled]:
        return {part: Labelled(own, self.arrays[f"{part}.labels"]) for part, own in self._by_part("nodes")}

    @property
    def test(self) -> Labelled:
        return self.held_out["test"]

    @property
    def curve(self) -> FloatArray:
        return self.arrays["curve"]

    def _by_part(self, kind: str) -> list[tuple[str, np.ndarray]]:
        return [(name.partition(".")[0], array) for name, array in self.arrays.items() if name.endswith(f".{kind}")]


class FitStore:
    def __init__(self, out: Path) -> None:
        self.folder = out / "fits"

    def path(self, hashed: str) -> Path:
        return self.folder / f"{hashed}.safetensors"

    def save(self, hashed: str, fit: StoredFit) -> None:
        facts = {name: value for name, value in vars(fit).items() if name != "arrays"}
        arrays = {name: np.ascontiguousarray(array) for name, array in fit.arrays.items()}
        metadata = {"format": str(FORMAT), "facts": json.dumps(facts), "checksum": _checksum(hashed, facts, arrays)}
        with atomic_write(self.path(hashed)) as temporary:
            temporary.write_bytes(save(arrays, metadata))

    def load(self, hashed: str) -> StoredFit | None:
        """The fit, or None if its file is absent or damaged."""
        try:
            with safe_open(self.path(hashed), framework="numpy") as file:
                metadata = file.metadata() or {}
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            facts = json.loads(metadata["facts"])
            intact = metadata["checksum"] == _checksum(hashed, facts, arrays)
        except (FileNotFoundError, SafetensorError, KeyError, ValueError):
            return None
        return StoredFit(**facts, arrays=arrays) if intact else None


def _checksum(hashed: str, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    parts = sorted(arrays)
    return digest(hashed, facts, parts, *(arrays[part] for part in parts))
