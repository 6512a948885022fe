"""A fitted classifier: its decisions on any graph, and its files."""

from __future__ import annotations

import hashlib
import json
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import safetensors.numpy

from nodecwr.classifier.evaluation import Evaluation
from nodecwr.classifier.folder import DESCRIPTION, METRICS, WEIGHTS, model_folder
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Expected, Graph, Layout
from nodecwr.errors import InputError
from nodecwr.rules import Decisions, Rule, Threshold

if TYPE_CHECKING:
    from nodecwr.core.graph import GraphArrays
    from nodecwr.core.model import Model

FORMAT_VERSION = 1


class ChangedGraphWarning(UserWarning):
    """A model with a certified error rate was applied to another graph than the one it was certified on."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Classifier:
    name: str
    seed: int
    keys: dict[str, Any]
    model: Model
    encoding: Encoding
    layout: Layout | None
    rule: Rule
    threshold: Threshold
    fingerprint: str
    """Of the graph that it was fitted on."""
    evaluation: Evaluation
    predictions: pd.DataFrame | None = None
    """The decisions on that graph; None once saved and loaded."""

    def __repr__(self) -> str:
        return f"<Classifier: {self.model.describe()}; {self.threshold.describe()}>"

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.evaluation.class_names

    @property
    def reads(self) -> Expected:
        """Pass this as `expected` to `load_graph` or `Graph.from_pandas`, to read tables as the fit did."""
        return Expected(self.layout, self.encoding.numeric_columns, self.encoding.categorical_columns)

    def promise(self) -> str | None:
        """The risk guarantee with its limits, or why there is none. None unless one was asked for."""
        if (certificate := self.threshold.certificate) is None:
            return None
        limits = (
            " That holds on this graph, for nodes like the labelled ones and against labels of their quality:"
            " it reaches unlabelled nodes only if the labelled ones were a random sample."
        )
        return certificate.describe() + limits * certificate.certified

    def predict(self, graph: Graph) -> pd.DataFrame:
        """A row a node: node_id, prediction (missing if rejected), best_guess, confidence and accepted."""
        if graph.layout and self.layout and graph.num_edges and graph.layout.directed != self.layout.directed:
            fitted = "directed" if self.layout.directed else "undirected"
            raise InputError(f"The model was fitted on {fitted} edges; read the new ones the same way (--directed).")
        arrays = self.encoding.apply(graph)
        certificate = self.threshold.certificate
        if certificate and certificate.certified and fingerprint(arrays) != self.fingerprint:
            message = "This graph differs from the certified one, so the risk guarantee does not hold on it."
            warnings.warn(message, ChangedGraphWarning, stacklevel=2)
        scores = self.model.scores(arrays, None, best_device())
        return decision_table(graph.node_ids, self.class_names, self.threshold.decide(scores))

    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        return {
            "format_version": FORMAT_VERSION,
            "data": self.name,
            "model": self.model.describe(),
            "rule": self.rule.model_dump(),
            "certificate": self.threshold.model_dump()["certificate"],
            **self.evaluation.to_json(),
        }

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the model into the folder `path`, whole or not at all."""
        with model_folder(path, overwrite) as folder:
            self.write_into(folder)

    def write_into(self, folder: Path) -> None:
        model, weights = self.model.to_stored()
        evaluation = self.evaluation
        tested = {"labels": evaluation.labels, **vars(evaluation.decisions)}
        arrays = _prefixed("model/", weights) | _prefixed("test/", tested)
        content = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        description = {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "seed": self.seed,
            "keys": self.keys,
            "class_names": self.class_names,
            "rule": self.rule.model_dump(),
            "threshold": self.threshold.model_dump(),
            "layout": self.layout and asdict(self.layout),
            "sizes": evaluation.sizes,
            "understood": evaluation.understood,
            "cautions": evaluation.cautions,
            "graph_sha256": self.fingerprint,
            "weights_sha256": hashlib.sha256(content).hexdigest(),
            "model": model,
            "encoding": self.encoding.model_dump(),
        }
        (folder / WEIGHTS).write_bytes(content)
        for name, value in ((DESCRIPTION, description), (METRICS, self.metrics())):
            (folder / name).write_text(json.dumps(value, indent=1, allow_nan=False) + "\n")


def load_model(path: str | Path, trust_code: bool = False) -> Classifier:
    """Read a saved model. One that names a user's module or loss needs `trust_code`, since that runs code."""
    folder = Path(path)
    if not (folder / DESCRIPTION).is_file():
        raise InputError(f"{folder} is not a model: it holds no {DESCRIPTION}.")
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if (version := description["format_version"]) != FORMAT_VERSION:
            raise InputError(
                f"{folder} has format version {version}, but this nodecwr reads {FORMAT_VERSION}. Upgrade nodecwr."
            )
        content = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(content).hexdigest() != description["weights_sha256"]:
            raise ValueError(f"{WEIGHTS} is not the file that was saved with {DESCRIPTION}")
        classifier = _restored(description, safetensors.numpy.load(content))
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"The model in {folder} is damaged ({type(error).__name__}: {error}).") from None
    if (plugins := classifier.model.plugins()) and not trust_code:
        raise InputError(
            f"{folder} names code to import and run: {', '.join(plugins)}. "
            "If you trust it, pass --trust-code (trust_code=True in Python)."
        )
    return classifier


def _restored(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Classifier:
    from nodecwr.core.model import Model

    rule, tested = Rule(**description["rule"]), _under("test/", arrays)
    return Classifier(
        name=description["name"],
        seed=description["seed"],
        keys=description["keys"],
        model=Model.from_stored(description["model"], _under("model/", arrays)),
        encoding=Encoding(**description["encoding"]),
        layout=description["layout"] and Layout(**description["layout"]),
        rule=rule,
        threshold=Threshold(**description["threshold"]),
        fingerprint=description["graph_sha256"],
        evaluation=Evaluation(
            class_names=tuple(description["class_names"]),
            labels=tested.pop("labels"),
            decisions=Decisions(**tested),
            cost=rule.cost,
            sizes=description["sizes"],
            understood=tuple(description["understood"]),
            cautions=tuple(description["cautions"]),
        ),
    )


def _prefixed(prefix: str, arrays: dict[str, Any]) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in arrays.items()}


def _under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def decision_table(node_ids: Any, class_names: Sequence[str], decisions: Decisions) -> pd.DataFrame:
    best_guess = pd.Series(pd.array(class_names, dtype="str").take(decisions.best_guess))
    return pd.DataFrame(
        {
            "node_id": pd.Series(node_ids).array,
            "prediction": best_guess.where(decisions.accepted),
            "best_guess": best_guess,
            "confidence": decisions.confidence,
            "accepted": decisions.accepted,
        }
    )


def fingerprint(arrays: GraphArrays) -> str:
    """A hash of all that the model sees of a graph."""
    x, state = arrays.x, hashlib.sha256()
    for part in (x,) if isinstance(x, np.ndarray) else (x.data, x.indices, x.indptr):
        state.update(np.ascontiguousarray(part, np.float32 if part.dtype.kind == "f" else np.int32).data)
    state.update(np.ascontiguousarray(arrays.edge_index, np.int32).data)
    return state.hexdigest()


def best_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"
