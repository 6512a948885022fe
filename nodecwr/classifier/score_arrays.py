"""`calibrate` and its model take arrays of scores. This module makes a graph of them, for the one pipeline."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nodecwr.data.graph import Graph
from nodecwr.errors import InputError
from nodecwr.findings import Option

ARRAY_PREFIX = "p_"  # of the names that an array's columns get


def graph_of_arrays(
    probabilities: Any,
    labels: Any,
    rule_columns: Mapping[str, tuple[str | None, Any]],
    names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
) -> Graph:
    """Return the graph of an array of scores, with shape (nodes, classes) or, for one of two classes, (nodes,).

    Args:
        probabilities: the scores.
        labels: each node's class, as the number of its column, or -1.
        rule_columns: for `by` and `miss_cost`, the column that the rule names and its values. Either may be None.
        names: a model's columns of scores. By default they are `p_0`, `p_1` and so on, or `p_` alone.
        class_names: a model's classes. By default they are the columns' numbers.
    """
    try:
        scores = np.asarray(probabilities, float)
    except (TypeError, ValueError) as error:
        template = "The probabilities should be an array of numbers, with shape (nodes, classes): {reason}"
        raise InputError.of("not_scores", template, reason=str(error)) from None
    if scores.ndim == 1:
        scores = scores[:, None]
    if scores.ndim != 2 or not scores.size or (names and scores.shape[1] != len(names)):
        template = "The probabilities should have shape (nodes, {width}), and not {shape}."
        width = len(names) if names else "classes"
        raise InputError.of("wrong_shape", template, width=width, shape=str(np.shape(probabilities)))
    if np.isinf(scores).any():
        row, column = np.argwhere(np.isinf(scores))[0].tolist()
        template = "probabilities, row {row}, column {column}: the score is infinite."
        raise InputError.of("bad_score", template, row=row, column=column)

    num_classes = max(scores.shape[1], 2)
    if names is None:
        names = [ARRAY_PREFIX] if scores.shape[1] == 1 else [f"{ARRAY_PREFIX}{label}" for label in range(num_classes)]
    columns = dict(zip(names, scores.T, strict=True))
    for option, (name, values) in rule_columns.items():
        if (name is None) != (values is None):
            template = "Give {option} an array with a value for each node if the model's fit had one, and only then."
            raise InputError.of("rule_column_mismatch", template, option=Option(option))
        if name is not None:
            _require_value_for_each_node(option, values, len(scores))
            columns[name] = values
    if labels is not None:
        _require_value_for_each_node("labels", labels, len(scores))
        if pd.api.types.is_string_dtype(pd.Series(np.asarray(labels)).dropna()):
            template = "The labels should be the numbers of the classes' columns, with -1 for none, and not names."
            raise InputError.of("bad_label", template)
    graph = Graph(name="probabilities", columns=columns, y=labels)
    if graph.num_classes > num_classes:
        row = int((graph.y >= num_classes).argmax())
        template = "labels, row {row}: the class {label} has no column. The probabilities are of {count} classes."
        raise InputError.of("class_without_scores", template, row=row, label=int(graph.y[row]), count=num_classes)
    graph.class_names = tuple(class_names or map(str, range(num_classes)))
    return graph


def _require_value_for_each_node(argument: str, values: Any, num_nodes: int) -> None:
    if np.shape(values) != (num_nodes,):
        template = "{argument} should have a value for each of the {count:,} rows of scores, but has shape {shape}."
        raise InputError.of("wrong_shape", template, argument=argument, count=num_nodes, shape=str(np.shape(values)))
