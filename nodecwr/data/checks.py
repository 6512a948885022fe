"""These checks turn a caller's arrays into the types that a graph holds, and raise `InputError` where they cannot."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array, issparse

from nodecwr.core.types import BoolArray, Features, FloatArray, IntArray
from nodecwr.errors import InputError

# These limits were set by judgement. They turn a mistake, such as ids given as classes, into a message where it
# would otherwise exhaust the memory.
MAX_NODES = 100_000_000
MAX_FEATURES = 10_000_000
MAX_CLASSES = 10_000


def count_nodes(per_node_arrays: Sequence[Any]) -> int:
    """Return the length of the first of these that is an array, and not None or a scalar."""
    shapes = [shape for shape in map(np.shape, per_node_arrays) if shape]
    if not shapes:
        raise InputError.of("no_nodes", "give x, y or node_ids, with a row for each node")
    num_nodes = int(shapes[0][0])
    if not 0 < num_nodes <= MAX_NODES:
        raise InputError.of("node_count", "{count:,} nodes; give 1 to {limit:,}", count=num_nodes, limit=MAX_NODES)
    return num_nodes


def require_rows(name: str, array: Any, num_nodes: int, dimensions: tuple[int, ...] = (1,)) -> None:
    """Raise unless the array has a row for each node, and one of these numbers of dimensions."""
    shape = np.shape(array)
    if len(shape) not in dimensions:
        template = "{name} has shape {shape}, but must be {dimensions}-D"
        raise InputError.of("wrong_shape", template, name=name, shape=shape, dimensions=dimensions[0])
    if shape[0] != num_nodes:
        template = "{name} has {rows:,} rows for {nodes:,} nodes"
        raise InputError.of("wrong_shape", template, name=name, rows=shape[0], nodes=num_nodes)


def require_distinct_ids(node_ids: Any) -> None:
    """Raise if two nodes have the same id."""
    [(commonest, count)] = Counter(np.asarray(node_ids).tolist()).most_common(1)
    if count > 1:
        raise InputError.of("duplicate_id", 'node_ids holds the duplicate id "{id}"', id=str(commonest))


def require_times(time: FloatArray | None, wait: Any, label_delay: Any) -> None:
    """Raise unless every node has a time or none has, and the spans are numbers from 0 that have times to add to."""
    if time is not None and not np.isfinite(time).all():
        row = int(np.isfinite(time).argmin())
        template = "time is {value} in row {row}; every node needs its time"
        raise InputError.of("blank_time", template, value=float(time[row]), row=row)
    for name, span in {"wait": wait, "label_delay": 0 if label_delay is None else label_delay}.items():
        if not (isinstance(span, Real) and 0 <= float(span) < np.inf):
            template = "{name} is {span}, but must be a number from 0, in the unit of time"
            raise InputError.of("bad_span", template, name=name, span=repr(span))
        if time is None and span:
            raise InputError.of("span_without_time", "{name} needs time", name=name)


def checked_features(x: Any, num_nodes: int) -> Features:
    """Return `x` as finite float32 of shape (nodes, features), either dense or CSR."""
    if not issparse(x):
        x = np.asarray(x)
    require_rows("x", x, num_nodes, dimensions=(2,))
    if issparse(x):
        try:
            x = checked_csr(x)
        except ValueError as error:
            raise InputError.of("bad_matrix", "x is not a valid sparse matrix: {cause}", cause=str(error)) from None
    if x.dtype.kind not in "biuf":
        raise InputError.of("not_numbers", "x must hold numbers, not {dtype}", dtype=str(x.dtype))
    if x.shape[1] > MAX_FEATURES:
        template = "x has {count:,} columns; the limit is {limit:,}"
        raise InputError.of("too_large", template, count=x.shape[1], limit=MAX_FEATURES)
    with np.errstate(over="ignore"):  # a value too large for float32 becomes infinite, and is named below
        x = x.astype(np.float32, copy=False)
    if not np.isfinite(x.data if issparse(x) else x).all():
        entries = csr_array(x).tocoo()
        first = np.isfinite(entries.data).argmin()
        raise InputError.of(
            "not_finite",
            "x is {value} in row {row}, column {column}; features must be finite",
            value=float(entries.data[first]),
            row=int(entries.row[first]),
            column=int(entries.col[first]),
        )
    return x


def checked_csr(matrix: Any) -> csr_array:
    """Return a matrix in any of SciPy's formats as CSR, or raise `ValueError` if its indices are not valid.

    SciPy's compiled code trusts the indices, and a bad one can end the process.
    """
    if matrix.format == "coo":
        matrix = coo_array((matrix.data, matrix.coords), shape=matrix.shape)  # the constructor checks
    elif matrix.format == "lil":
        if list(map(len, matrix.rows)) != list(map(len, matrix.data)):
            raise ValueError("its rows and data differ in length")
    elif matrix.format in ("csr", "csc", "bsr"):
        _check_compressed_indices(matrix)
    converted = csr_array(matrix)
    _check_compressed_indices(converted)
    return converted


def _check_compressed_indices(matrix: Any) -> None:
    copy(matrix).check_format()  # on a copy, since it also casts and trims the arrays
    if (np.diff(matrix.indptr) < 0).any():  # SciPy overlooks this if the last pointer is 0
        raise ValueError("indptr must not decrease")


def checked_edge_index(edge_index: Any, num_nodes: int) -> IntArray:
    """Return the edges as integers of shape (2, edges), each of which is a node's row."""
    edge_index = _as_integers("edge_index", edge_index)
    if edge_index.size == 0:
        return np.empty((2, 0), np.int32)
    if edge_index.ndim != 2 or len(edge_index) != 2:
        raise InputError.of("wrong_shape", "edge_index has shape {shape}, not (2, edges)", shape=edge_index.shape)
    if edge_index.min() < 0 or edge_index.max() >= num_nodes:
        out_of_range = (edge_index < 0) | (edge_index >= num_nodes)
        edge = int(out_of_range.any(axis=0).argmax())
        template = "column {edge} of edge_index is {ends}, but the nodes are 0 to {last}"
        raise InputError.of("unknown_node", template, edge=edge, ends=edge_index[:, edge].tolist(), last=num_nodes - 1)
    return edge_index


def checked_labels(y: Any, num_nodes: int) -> IntArray:
    """Return the labels as int64 of shape (nodes,), with -1 for an unlabelled node."""
    y = np.asarray(y)
    if y.dtype.kind == "f":
        y = np.where(np.isnan(y), -1, y)
    y = _as_integers("y", y).astype(np.int64, copy=False)
    if y.shape[1:] == (1,):  # as OGB has them
        y = y[:, 0]
    require_rows("y", y, num_nodes)
    out_of_range = (y < -1) | (y >= MAX_CLASSES)
    if out_of_range.any():
        row = int(out_of_range.argmax())
        template = "y is {label} in row {row}; classes are 0 to {last:,}, and -1 is unlabelled"
        raise InputError.of("bad_label", template, label=int(y[row]), row=row, last=MAX_CLASSES - 1)
    return y


def checked_mask(name: str, mask: Any, num_nodes: int) -> BoolArray | None:
    """Return a mask as booleans of shape (nodes,) or (nodes, splits), or None if there is none."""
    if mask is None:
        return None
    mask = np.asarray(mask)
    require_rows(name, mask, num_nodes, dimensions=(1, 2))
    if not np.isin(mask, (0, 1)).all():
        raise InputError.of("bad_mask", "{name} must be true or false for each node", name=name)
    return mask.astype(bool)


def require_disjoint_masks(masks: Mapping[str, BoolArray]) -> None:
    """Raise if a node is in two parts of one split. Each mask has the shape (nodes, splits) or (nodes, 1)."""
    for first, second in combinations(masks, 2):
        split_counts = {masks[first].shape[1], masks[second].shape[1]} - {1}
        if len(split_counts) > 1:
            template = "{first} and {second} hold different numbers of splits"
            raise InputError.of("bad_mask", template, first=first, second=second)
        in_both = (masks[first] & masks[second]).any(axis=1)
        if in_both.any():
            template = "row {row} is in both {first} and {second}"
            raise InputError.of("masks_overlap", template, row=int(in_both.argmax()), first=first, second=second)


def refuse_placeholder_labels(masks: Mapping[str, BoolArray], y: IntArray, class_names: Sequence[str]) -> None:
    """Raise if the labels outside the masks, which are tested on when there is no test mask, are all one class."""
    if "train_mask" not in masks or "test_mask" in masks:
        return
    in_a_mask = np.hstack(list(masks.values())).any(axis=1)
    test_labels = y[~in_a_mask & (y >= 0)]
    if len(test_labels) > 1 and (test_labels == test_labels[0]).all():
        raise InputError.of(
            "placeholder_labels",
            'all {count:,} labels outside train_mask are "{label}", which looks like a placeholder. '
            "Mark those nodes as unlabelled (-1 in y, or a blank cell), or give a test_mask",
            count=len(test_labels),
            label=class_names[test_labels[0]],
        )


def _as_integers(name: str, values: Any) -> IntArray:
    values = np.asarray(values)
    if values.dtype.kind == "i":
        return values
    are_whole = values.dtype.kind in "buf" and np.isfinite(values).all() and (values % 1 == 0).all()
    if not are_whole:
        raise InputError.of("not_whole_numbers", "{name} must hold whole numbers", name=name)
    return values.astype(np.int64)
