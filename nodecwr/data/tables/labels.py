"""The node table's classes, and its split if it has one."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.data.graph import MASKS, MAX_CLASSES
from nodecwr.data.tables.columns import Column, respelled
from nodecwr.data.tables.numbers import MISSING
from nodecwr.data.tables.table import Table
from nodecwr.errors import InputError

_SPLIT_NAMES = (("train", "training"), ("val", "valid", "validation"), ("test",))


def read_labels(table: Table, column: int, cells: pa.ChunkedArray, merge: bool) -> dict[str, Any]:
    """`y` and `class_names`. With `merge`, spellings of one word are one class, named by the commonest."""
    labels = table.keys(cells, column).cast(pa.string())
    written, counts = labels.drop_null().value_counts().flatten()
    if len(written) > MAX_CLASSES:
        raise InputError(
            f'{table.name}, column "{table.names[column]}": {len(written):,} classes; the limit is '
            f"{MAX_CLASSES:,}. Name the column of classes with --label."
        )
    words = [word.removesuffix(".") for word in respelled(written).to_pylist()]
    # Neither letter case nor row order changes the numbering, and so the fit. Numbers sort by value.
    ranks = (len(word) * word.isdigit() for word in words)
    ordered = sorted(zip(ranks, words, -counts.to_numpy(), written.to_pylist(), strict=True))
    names: list[str] = []
    classes: dict[str, int] = {}
    commonest: dict[str, str] = {}
    for _, word, _, name in ordered:
        twin = commonest.setdefault(word, name)
        if twin == name or not merge:
            names.append(name)
        classes[name] = len(names) - 1
        if twin != name:
            outcome = "one class" if merge else "two classes; if they are one, pass --merge-labels"
            table.notes.append(f'Warning: the labels "{twin}" and "{name}" are read as {outcome}')
        elif word in (*MISSING, "-1"):
            table.notes.append(f'"{name}" is read as a class; only a blank label marks an unlabelled node')
    spellings = pc.index_in(labels, pa.array(list(classes), pa.string())).fill_null(-1).to_numpy()
    return {"y": np.array([*classes.values(), -1])[spellings], "class_names": names}


def take_masks(table: Table, columns: dict[str, Column]) -> dict[str, Any]:
    """Move a split out of the features: columns named like PyG's masks, or one named "split"."""
    masks = {}
    for key in (*MASKS, "split"):
        if (at := table.named(key)) is None or (column := columns.get(table.names[at])) is None:
            continue
        if key in MASKS and isinstance(column, np.ndarray):
            masks[key] = np.nan_to_num(column)
        elif isinstance(column, pd.Categorical) and column.isin(sum(_SPLIT_NAMES, ("",))).all():
            parts = zip(MASKS, map(column.isin, _SPLIT_NAMES), strict=True)
            masks |= {mask: marked for mask, marked in parts if marked.any()}
        else:
            continue
        del columns[table.names[at]]
        table.notes.append(f'Column "{table.names[at]}" gives the split')
    return masks
