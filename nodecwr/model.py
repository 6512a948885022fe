"""This module holds `nodecwr.fit`, `nodecwr.load_model`, and the `Model` that both return."""

from collections.abc import Mapping
from dataclasses import fields
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from nodecwr.classifier.classifier import Classifier
from nodecwr.classifier.compatibility import as_graph
from nodecwr.classifier.fitting import Recipe
from nodecwr.classifier.folder import PREDICTIONS, REPORT
from nodecwr.core.types import Progress
from nodecwr.data.graph import Graph
from nodecwr.files import write_csv

if TYPE_CHECKING:
    from torch_geometric.data import Data


class Model(Classifier):
    """A model answers the nodes that it is sure of, and leaves the others for a person.

    It is a `Classifier` that also saves its report and predictions, and shows its summary in a notebook.

    Example:
        >>> model = nodecwr.fit(nodecwr.load_graph("demo"), cost=0.3)
        >>> model.predictions.head()
        >>> model.save("model")
    """

    @classmethod
    def of(cls, classifier: Classifier) -> Self:
        """Return a model with the classifier's fields."""
        return cls(**{field.name: getattr(classifier, field.name) for field in fields(classifier)})

    def write_files(self, folder: Path, metrics: Mapping[str, object]) -> None:
        from nodecwr.reporting.model_report import render_model_report  # slow to import

        super().write_files(folder, metrics)
        (folder / REPORT).write_text(render_model_report(self), encoding="utf-8")
        if self.predictions is not None:
            write_csv(self.predictions, folder / PREDICTIONS)

    def _repr_html_(self) -> str:
        text = escape("\n".join(self.summary()))
        return f'<pre style="white-space: pre-wrap">{text}</pre>'


def fit(
    graph: "Graph | Data",
    *,
    cost: float | None = None,
    coverage: float | None = None,
    risk: float | None = None,
    positive: str | int | None = None,
    miss_cost: float | None = None,
    recall: float | None = None,
    precision: float | None = None,
    base_rate: float | None = None,
    sets: float | None = None,
    seed: int = 0,
    device: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **keys: Any,
) -> Model:
    """Train a classifier that may decline to answer. Give exactly one aim.

    Args:
        graph: a `Graph` or a PyG `Data`, with labels for some of its nodes.
        cost: the aim of the lowest mean cost, where a review costs this much and a wrong answer 1.
        coverage: the aim of answering this share of the unlabelled nodes.
        risk: the aim of certifying this error rate. As many nodes are answered as that allows.
        positive: the class that matters. The next four are about it.
        miss_cost: beside `cost`, the price of clearing a positive.
        recall: the aim of certifying that this share of the positives is not cleared. It may go with `precision`.
        precision: the aim of certifying that this share of the flags is right.
        base_rate: the share of positives among the unlabelled nodes, if the labels were not drawn at random.
        sets: the aim of giving each node a set of classes that holds its true one with this probability.
        seed: decides the split and the training.
        device: `cpu` or `cuda`. By default a GPU, if there is one that works and has room.
        threads: the most threads to use. By default, as many as `OMP_NUM_THREADS` and any CPU quota allow.
        progress: called with the share of training that is done.
        keys: settings as in a search space, such as `backbone="gcn"` or `**{"rule.delta": 0.05}`.

    Raises:
        InputError: if the aim, a key or the graph's labels cannot be used.

    Example:
        >>> model = nodecwr.fit(nodecwr.load_graph("demo"), positive="fraud", recall=0.8)
        >>> model.certified, model.promise()
    """
    aims = {
        "cost": cost,
        "coverage": coverage,
        "risk": risk,
        "positive": positive,
        "miss_cost": miss_cost,
        "recall": recall,
        "precision": precision,
        "base_rate": base_rate,
        "sets": sets,
    }
    graph = as_graph(graph)
    recipe = Recipe.of(aims, keys, seed, device, threads)
    return Model.of(recipe.fit(graph, progress))


def load_model(path: str | Path, trust_code: bool = False) -> Model:
    """Read a model that `Model.save` or `nodecwr fit` wrote, in any released format.

    Args:
        path: the model's folder.
        trust_code: allow a model that names a user's own module, loss or score, which runs that code.

    Example:
        >>> model = nodecwr.load_model("model")
        >>> model.predict(nodecwr.load_graph("nodes.csv", edges="edges.csv", expected=model.reads))
    """
    return Model.load(path, trust_code)
