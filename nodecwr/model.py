"""This module holds `nodecwr.fit`, `calibrate` and `load_model`, and the `Model` that they return."""

from collections.abc import Mapping
from dataclasses import fields
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nodecwr.classifier.classifier import Classifier, warn_about
from nodecwr.classifier.compatibility import as_graph
from nodecwr.classifier.fitting import Recipe
from nodecwr.classifier.folder import PREDICTIONS, REPORT
from nodecwr.classifier.score_arrays import ARRAY_PREFIX, graph_of_arrays
from nodecwr.core.types import Progress
from nodecwr.data.graph import Graph
from nodecwr.files import write_csv

if TYPE_CHECKING:
    from torch_geometric.data import Data

    from nodecwr.classifier.online import OnlineModel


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

    def online(self, graph: "Graph | Data", *, allow_drift: bool = False) -> "OnlineModel":
        """Hold a graph, so that new cases can be scored from their own rows alone. Call it again for a newer graph.

        Args:
            graph: a `Graph` or a PyG `Data`, as `predict` takes it. Its labels are inputs.
            allow_drift: go on even if the graph is plainly broken.

        Example:
            >>> online = model.online(nodecwr.load_graph("demo", expected=model.reads))
            >>> online.predict(new_accounts, their_payments)
        """
        from nodecwr.classifier.online import OnlineModel  # slow to import

        online = OnlineModel(self, as_graph(graph), allow_drift)
        warn_about(online.findings)
        return online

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
    miss_cost: float | str | None = None,
    recall: float | None = None,
    precision: float | None = None,
    base_rate: float | None = None,
    sets: float | None = None,
    reviews: int | None = None,
    by: str | None = None,
    scores: str | None = None,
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
        miss_cost: beside `cost` or `reviews`, the price of clearing a positive, or the column that holds it.
        recall: the aim of certifying that this share of the positives is not cleared. It may go with `precision`.
        precision: the aim of certifying that this share of the flags is right.
        base_rate: the share of positives among the unlabelled nodes, if the labels were not drawn at random.
        sets: the aim of giving each node a set of classes that holds its true one with this probability.
        reviews: the aim of leaving exactly this many unlabelled nodes for a person. It may go with the costs.
        by: a column of groups. Each gets its own metrics, and a guarantee holds in each.
        scores: train nothing, and calibrate another model's scores. This names the column that ranks the positive
            class, or the prefix of a column of probabilities for each class.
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
        "reviews": reviews,
        "by": by,
    }
    graph = as_graph(graph)
    recipe = Recipe.of(aims, keys, seed, device, threads, scores)
    return Model.of(recipe.fit(graph, progress))


def calibrate(
    probabilities: ArrayLike,
    labels: ArrayLike,
    *,
    cost: float | None = None,
    coverage: float | None = None,
    risk: float | None = None,
    positive: str | int | None = None,
    miss_cost: float | ArrayLike | None = None,
    recall: float | None = None,
    precision: float | None = None,
    base_rate: float | None = None,
    sets: float | None = None,
    reviews: int | None = None,
    by: ArrayLike | None = None,
    seed: int = 0,
    **keys: Any,
) -> Model:
    """Turn any model's scores into decisions, as `fit` does with `scores`. It trains nothing, and needs no torch.

    The aims and the other arguments are those of `fit`. The model's `predict` takes an array like `probabilities`.

    Args:
        probabilities: shape (nodes, classes), or (nodes,) for any score that ranks one of two classes. A labelled
            node's must come from a model that did not train on it.
        labels: each node's class as the number of its column, or -1 for the nodes to decide on.
        miss_cost: the price of clearing a positive, as one number or one for each node.
        by: each node's group.

    Raises:
        InputError: if the aim, the scores, the costs or the labels cannot be used.

    Example:
        >>> model = nodecwr.calibrate(probabilities, labels, risk=0.05)
        >>> model.certified, model.predict(probabilities)["accepted"].mean()
    """
    by_column = None if by is None else "by"
    cost_column = "miss_cost" if miss_cost is not None and np.ndim(miss_cost) else None
    aims = {
        "cost": cost,
        "coverage": coverage,
        "risk": risk,
        "positive": positive,
        "miss_cost": cost_column or miss_cost,
        "recall": recall,
        "precision": precision,
        "base_rate": base_rate,
        "sets": sets,
        "reviews": reviews,
        "by": by_column,
    }
    recipe = Recipe.of(aims, keys, seed, device=None, threads=None, scores=ARRAY_PREFIX)
    rule_columns = {"by": (by_column, by), "miss_cost": (cost_column, miss_cost if cost_column else None)}
    return Model.of(recipe.fit(graph_of_arrays(probabilities, labels, rule_columns), progress=None))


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
