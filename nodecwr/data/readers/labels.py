"""This module turns a column of labels into class numbers and class names."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.core.types import IntArray
from nodecwr.data.checks import MAX_CLASSES
from nodecwr.data.columns import respelled
from nodecwr.data.readers.context import ReadingContext
from nodecwr.data.readers.numbers import MISSING
from nodecwr.data.readers.table import Table, first_true
from nodecwr.data.schema import folded
from nodecwr.errors import InputError
from nodecwr.findings import Option
from nodecwr.phrases import counted, quoted

# What people write where they do not know a value, in lower case.
PLACEHOLDERS = (
    *MISSING,
    *("unknown", "unk", "not known", "unlabeled", "unlabelled", "not labeled", "not labelled", "no label", "nolabel"),
    *("unclassified", "unassigned", "undefined", "missing", "blank", "tbd", "n.a", "-1", "-99", "-100", "-999"),
)


class Labels(NamedTuple):
    """Labels are each row's class number, or -1, and the names of the classes."""

    y: IntArray
    class_names: list[str]


class _Spelling(NamedTuple):
    written: str
    word: str
    """The same for all spellings of one word, such as Spam, spam and "spam."."""
    rows: int

    def order(self) -> tuple[int, str, int, str]:
        """Return a sort key that neither letter case nor row order changes, so that they do not change the fit."""
        digits = len(self.word) if self.word.isdigit() else 0  # so that 9 comes before 10
        return digits, self.word, -self.rows, self.written


class _RepeatedOption(Option):
    """This option has a list of values. Python passes the list, and the command line repeats the flag."""

    def as_flag(self) -> str:
        """Return the option as it is written in a shell."""
        return " ".join(Option(self.name, value).as_flag() for value in self.value)


def read_labels(table: Table, column: int, cells: pa.ChunkedArray, context: ReadingContext) -> Labels:
    """Return the labels in a column. A word such as "unknown" is refused until the user says what it is."""
    unlabelled = context.options.unlabelled
    if context.fitted:
        unlabelled = unlabelled or context.fitted.unlabelled
    labels = _without_unlabelled(table, table.as_ids(cells, column).cast(pa.string()), unlabelled)
    spellings = _spellings(table, column, labels)
    is_settled = "" in unlabelled or context.fitted is not None  # a model knows its classes
    if not is_settled:
        _check_placeholders(table, column, labels, spellings)

    class_names, class_of_spelling = _number_classes(table, spellings, _merges_spellings(context))
    spelling_of_row = pc.index_in(labels, pa.array(list(class_of_spelling), pa.string())).fill_null(-1).to_numpy()
    y = np.array([*class_of_spelling.values(), -1])[spelling_of_row]  # a blank indexes the -1 at the end
    return Labels(y, class_names)


def with_shared_classes(
    table: Table, parts: Sequence[Labels], context: ReadingContext
) -> tuple[list[str], list[IntArray]]:
    """Return the classes that one table with all these labels would have, and each part's labels as their numbers."""
    counts: Counter[str] = Counter()
    for y, names in parts:
        counts.update(dict(zip(names, np.bincount(y[y >= 0], minlength=len(names)).tolist(), strict=True)))
    spellings = list(map(_Spelling, counts, _words(pa.array(list(counts), pa.string())), counts.values()))
    class_names, class_of_spelling = _number_classes(table, spellings, _merges_spellings(context))
    return class_names, [np.array([*map(class_of_spelling.get, names), -1])[y] for y, names in parts]


def _merges_spellings(context: ReadingContext) -> bool:
    return context.options.merge_labels or (context.fitted is not None and context.fitted.merge_labels)


def _words(written: pa.Array) -> list[str]:
    return [word.removesuffix(".") for word in respelled(written).to_pylist()]


def _without_unlabelled(table: Table, labels: pa.ChunkedArray, unlabelled: Sequence[str]) -> pa.ChunkedArray:
    words = [word for word in unlabelled if word]
    if not words:
        return labels
    written = labels.drop_null().unique()
    meant = written.filter(pc.is_in(respelled(written), respelled(pa.array(words))))
    is_unlabelled = pc.is_in(labels, meant)
    count = pc.sum(is_unlabelled, min_count=0).as_py()
    table.note("unlabelled_words", "Read as unlabelled ({words}): {count:,} nodes", words=", ".join(words), count=count)
    return pc.if_else(is_unlabelled, None, labels)


def _spellings(table: Table, column: int, labels: pa.ChunkedArray) -> list[_Spelling]:
    written, counts = labels.drop_null().value_counts().flatten()
    if len(written) > MAX_CLASSES:
        raise InputError.of(
            "too_many_classes",
            '{table}, column "{column}": {count:,} classes; the limit is {limit:,}. '
            "Name the column of classes with {option}.",
            table=table.name,
            column=table.names[column],
            count=len(written),
            limit=MAX_CLASSES,
            option=Option("label"),
        )
    return list(map(_Spelling, written.to_pylist(), _words(written), counts.to_pylist()))


def _check_placeholders(table: Table, column: int, labels: pa.ChunkedArray, spellings: Sequence[_Spelling]) -> None:
    doubtful = [spelling.written for spelling in spellings if _is_placeholder(spelling.word)]
    if not doubtful:
        return
    if len({spelling.word for spelling in spellings}) <= 2:
        template = "{label} is read as a class, since without it too few would be left"
        table.note("placeholder_class", template, label=quoted(doubtful[0]))
        return
    is_doubtful = pc.is_in(labels, pa.array(doubtful))
    raise table.cell_error(
        first_true(is_doubtful) or 0,
        column,
        "class_or_placeholder",
        "{labels} ({nodes}) could be a class, or mean that the class is not known. "
        "Pass {unlabelled} for no label, or {keep} to keep it as a class.",
        labels=" and ".join(map(quoted, doubtful)),
        nodes=counted(pc.sum(is_doubtful).as_py(), "node"),
        unlabelled=_RepeatedOption("unlabelled", doubtful),
        keep=Option("unlabelled", ""),
    )


def _is_placeholder(word: str) -> bool:
    """Return whether a lower-case word is one of the `PLACEHOLDERS`, even written as <unk>, not-known or ???."""
    undecorated = folded(re.sub(r"(?<=[a-z])-|^[<(\[_]+|[>)\]_]+$", " ", word))
    return word in PLACEHOLDERS or undecorated in PLACEHOLDERS or not word.strip("?-")


def _number_classes(table: Table, spellings: Sequence[_Spelling], merge: bool) -> tuple[list[str], dict[str, int]]:
    """Return the class names, and each spelling's class. With `merge`, a word's commonest spelling names them all."""
    class_names: list[str] = []
    class_of_spelling: dict[str, int] = {}
    commonest_spelling: dict[str, str] = {}
    first_composed_as: dict[str, str] = {}
    for written, word, _ in sorted(spellings, key=_Spelling.order):
        lookalike = first_composed_as.setdefault(normalize("NFC", written), written)
        if lookalike != written:  # é as one character and as two
            class_of_spelling[written] = class_of_spelling[lookalike]
            continue
        commonest = commonest_spelling.setdefault(word, written)
        if commonest == written or not merge:
            class_names.append(written)
        class_of_spelling[written] = len(class_names) - 1
        if commonest != written:
            _warn_of_spellings(table, commonest, written, merge)
    return class_names, class_of_spelling


def _warn_of_spellings(table: Table, first: str, second: str, merge: bool) -> None:
    if merge:
        template = 'Warning: the labels "{first}" and "{second}" are read as one class'
    else:
        template = 'Warning: the labels "{first}" and "{second}" are read as two classes; if they are one, pass {merge}'
    table.note("respelled_labels", template, first=first, second=second, merge=Option("merge_labels", True))
