"""The node table's classes."""

import re
import shlex
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.data.checks import MAX_CLASSES
from nodecwr.data.columns import respelled
from nodecwr.data.graph import Parts
from nodecwr.data.readers.numbers import MISSING
from nodecwr.data.readers.options import TableOptions
from nodecwr.data.readers.table import Table, first_true, quoted
from nodecwr.data.schema import folded
from nodecwr.errors import InputError

UNKNOWN = (
    *MISSING,
    *("unknown", "unk", "not known", "unlabeled", "unlabelled", "not labeled", "not labelled", "no label", "nolabel"),
    *("unclassified", "unassigned", "undefined", "missing", "blank", "tbd", "n.a", "-1", "-99", "-100", "-999"),
)


def read_labels(table: Table, column: int, cells: pa.ChunkedArray, options: TableOptions) -> Parts:
    """`y` and `class_names`. With `merge_labels`, spellings of one word are one class, named by the commonest."""
    labels, merge = _without_unlabelled(table, column, cells, options.unlabelled), options.merge_labels
    written, counts = labels.drop_null().value_counts().flatten()
    if len(written) > MAX_CLASSES:
        raise InputError(
            f'{table.name}, column "{table.names[column]}": {len(written):,} classes; the limit is '
            f"{MAX_CLASSES:,}. Name the column of classes with --label."
        )
    words = [word.removesuffix(".") for word in respelled(written).to_pylist()]
    doubtful = [name for name, word in zip(written.to_pylist(), words, strict=True) if _could_be_no_label(word)]
    if doubtful and "" not in options.unlabelled:
        if len(set(words)) > 2:
            raise _ambiguous(table, column, labels, doubtful)
        table.notes.append(f"{quoted(doubtful[0])} is read as a class, since without it too few would be left")
    # Neither letter case nor row order changes the numbering, and so the fit. Numbers sort by value.
    ranks = (len(word) * word.isdigit() for word in words)
    ordered = sorted(zip(ranks, words, -counts.to_numpy(), written.to_pylist(), strict=True))
    names: list[str] = []
    classes: dict[str, int] = {}
    commonest: dict[str, str] = {}
    composed: dict[str, str] = {}
    for _, word, _, name in ordered:
        if (same := composed.setdefault(normalize("NFC", name), name)) != name:  # é as one character and as two
            classes[name] = classes[same]
            continue
        twin = commonest.setdefault(word, name)
        if twin == name or not merge:
            names.append(name)
        classes[name] = len(names) - 1
        if twin != name:
            outcome = "one class" if merge else "two classes; if they are one, pass --merge-labels"
            table.notes.append(f'Warning: the labels "{twin}" and "{name}" are read as {outcome}')
    spellings = pc.index_in(labels, pa.array(list(classes), pa.string())).fill_null(-1).to_numpy()
    return {"y": np.array([*classes.values(), -1])[spellings], "class_names": names}


def _without_unlabelled(table: Table, column: int, cells: pa.ChunkedArray, words: Sequence[str]) -> pa.ChunkedArray:
    labels = table.keys(cells, column).cast(pa.string())
    if not (words := [word for word in words if word]):
        return labels
    written = labels.drop_null().unique()
    meant = written.filter(pc.is_in(respelled(written), respelled(pa.array(words))))
    blank = pc.is_in(labels, meant)
    table.notes.append(f"Read as unlabelled ({', '.join(words)}): {pc.sum(blank, min_count=0).as_py():,} nodes")
    return pc.if_else(blank, None, labels)


def _could_be_no_label(word: str) -> bool:
    return (
        word in UNKNOWN
        or folded(re.sub(r"(?<=[a-z])-|^[<(\[_]+|[>)\]_]+$", " ", word)) in UNKNOWN
        or not word.strip("?-")
    )


def _ambiguous(table: Table, column: int, labels: pa.ChunkedArray, words: list[str]) -> InputError:
    doubtful = pc.is_in(labels, pa.array(words))
    row, flags = first_true(doubtful) or 0, " ".join(f"--unlabelled {shlex.quote(word)}" for word in words)
    count = pc.sum(doubtful).as_py()
    return table.error(
        row,
        column,
        f"{' and '.join(map(quoted, words))} ({count:,} node{'s' * (count > 1)}) could be a class, or mean that the "
        f"class is not known. Pass {flags} for no label, or --unlabelled '' to keep it as a class.",
    )
