"""The fit store keeps one safetensors file for each fit, named by the hash of all that decides its result."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from nodecwr.core.types import FloatArray, Labelled, ScoredGraph, Scores
from nodecwr.experiment.store.migrations import upgrade_fit
from nodecwr.files import atomic_write

FORMAT = 3


def digest(*parts: Any) -> str:
    """Return a hash of arrays and JSON values that is the same in every process."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(f"{part.dtype}{part.shape}".encode())
            state.update(np.ascontiguousarray(part).data)
        else:
            state.update(json.dumps(part, sort_keys=True).encode())
    return state.hexdigest()[:32]


def fit_hash(train_keys: dict[str, Any], code: str, problem: str) -> str:
    """Return a fit's name in the store, from the learner's keys and the hashes of its code and of its problem."""
    return digest(FORMAT, train_keys, code, problem)


@dataclass(frozen=True)
class StoredFit:
    """A stored fit holds a learning curve and the scores of the held-out nodes, but no weights.

    Attributes:
        status: "ok", or "diverged" for a fit that has no scores.
        epochs: How many epochs it trained.
        best_epoch: The epoch whose weights gave the scores.
        seconds: Its share of the time for which its job trained.
        description: A short name for the trained model.
        device: "cpu" or "cuda", or None if that was not recorded.
        arrays: `curve` and, for each part such as val or test, `PART.nodes`, `PART.labels`, `PART.logits` and
            perhaps `PART.selection`. A part without labels, such as `covered`, has scores alone. For a rule
            that reads the graph, there are also `all_logits`, `edge_index` and each part's `PART.rows`.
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
        """The scores of each part's nodes."""
        selections = self._by_part("selection")
        rows = self._by_part("rows")
        graph = ScoredGraph(self.arrays["all_logits"], self.arrays["edge_index"]) if rows else None
        columns: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        for path, column in self._by_part("column").items():
            part, _, name = path.partition("/")
            columns[part][name] = column
        return {
            part: Scores(logits, selections.get(part), graph=graph, nodes=rows.get(part), columns=columns[part])
            for part, logits in self._by_part("logits").items()
        }

    @property
    def held_out(self) -> dict[str, Labelled]:
        """The nodes and labels of each part that has labels."""
        labels = self._by_part("labels")
        return {part: Labelled(nodes, labels[part]) for part, nodes in self._by_part("nodes").items()}

    @property
    def test(self) -> Labelled:
        """The test nodes and their labels."""
        return self.held_out["test"]

    @property
    def curve(self) -> FloatArray:
        """The training objective and the monitored validation value, of shape (epochs, 2)."""
        return self.arrays["curve"]

    def _by_part(self, kind: str) -> dict[str, np.ndarray]:
        suffix = f".{kind}"
        return {name.removesuffix(suffix): array for name, array in self.arrays.items() if name.endswith(suffix)}


class FitStore:
    """The store is the folder `OUT/fits`, which all the sweeps in OUT share."""

    def __init__(self, out: Path) -> None:
        self.folder = out / "fits"

    def path(self, hashed: str) -> Path:
        """Return the file of the fit with this hash."""
        return self.folder / f"{hashed}.safetensors"

    def save(self, hashed: str, fit: StoredFit) -> None:
        """Write a fit under its hash, so that the file is either whole or absent."""
        facts = {name: value for name, value in vars(fit).items() if name != "arrays"}
        arrays = {name: np.ascontiguousarray(array) for name, array in fit.arrays.items()}
        metadata = {"format": str(FORMAT), "facts": json.dumps(facts), "checksum": _checksum(hashed, facts, arrays)}
        with atomic_write(self.path(hashed)) as temporary:
            temporary.write_bytes(save(arrays, metadata))

    def load(self, hashed: str) -> StoredFit | None:
        """Return the fit with this hash, or None if its file is absent or damaged."""
        try:
            with safe_open(self.path(hashed), framework="numpy") as file:
                metadata = file.metadata() or {}
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
            version = int(metadata["format"])
            facts = json.loads(metadata["facts"])
            if metadata["checksum"] != _checksum(hashed, facts, arrays):
                return None
        except (FileNotFoundError, SafetensorError, KeyError, ValueError):
            return None
        return StoredFit(**upgrade_fit(version, facts), arrays=arrays)

    def curves(self, fit_of_seed: Mapping[int, str]) -> dict[int, FloatArray]:
        """Return the learning curve of each seed whose fit is in the store."""
        fits = {seed: self.load(hashed) for seed, hashed in fit_of_seed.items()}
        return {seed: fit.curve for seed, fit in fits.items() if fit}


def _checksum(hashed: str, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    names = sorted(arrays)
    return digest(hashed, facts, names, *(arrays[name] for name in names))
