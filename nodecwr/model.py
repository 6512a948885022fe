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

    `fit`, `calibrate` and `load_model` return one. It is a `Classifier` that also saves its report and predictions,
    and shows its summary in a notebook.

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
            graph: A `Graph` or a PyG `Data`, as `predict` takes it. Its labels are inputs.
            allow_drift: Whether to go on even if the graph is plainly broken.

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
    """Train a classifier that answers where it is sure, and leaves the other nodes for a person.

    Give one aim: `cost`, `coverage`, `reviews`, `risk`, `sets`, `recall` or `precision`. The last two may go together,
    and `cost` may go with `reviews`.

    Args:
        graph: A `Graph` or a PyG `Data`, with labels for some of its nodes.
        cost: Minimise the mean cost, where a review costs this much and a wrong answer costs 1.
        coverage: Answer this share of the unlabelled nodes.
        risk: Certify that at most this share of the answers is wrong, and answer as many nodes as that allows.
        positive: The class to find, such as "fraud". Each node is then flagged, cleared or left for review.
            `miss_cost`, `recall`, `precision` and `base_rate` need it.
        miss_cost: With `cost` or `reviews`, the cost of clearing a positive, or the name of the column that holds it.
        recall: Certify that at least this share of the positives is not cleared.
        precision: Certify that at least this share of the flags is right.
        base_rate: The share of positives among the unlabelled nodes, if the labels were not drawn at random.
        sets: Give each node a set of classes that holds its true class with this probability.
        reviews: Leave exactly this many unlabelled nodes for a person.
        by: A column of groups. Each group gets its own metrics, and a guarantee holds in each.
        scores: Train nothing, and calibrate another model's scores. This names the column that ranks the positive
            class, or the prefix of the columns that hold each class's probability.
        seed: The seed of the split and of the training.
        device: `cpu` or `cuda`. By default it is a GPU, if there is one that works and has room.
        threads: The most threads to use. By default it is as many as `OMP_NUM_THREADS` and any CPU quota allow.
        progress: A function that gets the share of the training that is done.
        **keys: Settings as in a sweep, such as `backbone="gcn"` or `**{"rule.delta": 0.05}`.

    Raises:
        InputError: The aim, a key or the graph's labels cannot be used.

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
        probabilities: An array of shape (nodes, classes), or of shape (nodes,) for any score that ranks one of two
            classes. A labelled node's scores must come from a model that did not train on it.
        labels: Each node's class as the number of its column, or -1 for the nodes to decide on.
        miss_cost: The cost of clearing a positive, as one number or as one for each node.
        by: Each node's group.

    Raises:
        InputError: The aim, the scores, the costs or the labels cannot be used.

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
        path: The model's folder.
        trust_code: Whether to load a model that names a user's own module, loss or score, which runs that code.

    Example:
        >>> model = nodecwr.load_model("model")
        >>> model.predict(nodecwr.load_graph("nodes.csv", edges="edges.csv", expected=model.reads))
    """
    return Model.load(path, trust_code)
