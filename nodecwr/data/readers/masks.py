"""A split that the node table gives. Left among the features, it would have test rows trained on."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from nodecwr.core.types import BoolArray
from nodecwr.data.columns import Column
from nodecwr.data.readers.labels import UNKNOWN
from nodecwr.data.readers.table import Table, quoted
from nodecwr.data.schema import MASK_OF_WORD, folded
from nodecwr.errors import InputError

_SPLIT_LIKE = re.compile(r"(.* )?(\w*split|(data|sub)?set|partition|part|fold|usage|phase)( .*)?")
_FLAG = re.compile(rf"(is |in |mask )?({'|'.join(MASK_OF_WORD)})( set| ?mask(?: \d+)?)?")
_MOST_PARTS = 10
_PART_OF_WORD = MASK_OF_WORD | {"extra": "extra"}

Masks = dict[str, BoolArray]


def take_masks(table: Table, columns: dict[str, Column], kept: Collection[str]) -> Masks:
    """Move the split out of `columns`. Those named in `kept` are features, whatever they hold."""
    open_ = {name: column for name, column in columns.items() if name not in kept}
    found = _from_flags(table, open_) | {
        name: own for name, column in open_.items() if (own := _from_words(table, name, column))
    }
    masks: Masks = {}
    givers: dict[str, str] = {}
    for name, own in found.items():
        for key, marked in own.items():
            if not np.array_equal(masks.setdefault(key, marked), marked):
                raise InputError(
                    f'{table.name}: the columns "{givers[key]}" and "{name}" give different splits. '
                    "Leave out all but one with --drop."
                )
            givers[key] = name
        del columns[name]
        table.notes.append(f'Column "{name}" gives the split')
    return masks


def extra_rows(column: Column) -> Masks:
    """All that a fitted model needs of a split column."""
    return {"extra": np.asarray(column == "extra")} if isinstance(column, pd.Categorical) else {}


def _from_words(table: Table, name: str, column: Column) -> Masks:
    """A column of any name that holds only train, test and the like. One named as a split must do so."""
    named = folded(name) == "split"
    if not isinstance(column, pd.Categorical):
        values = np.unique(column[~np.isnan(column)]) if named else column[:0]
        if 0 < len(values) <= _MOST_PARTS:
            raise _not_a_part(table, name, f"{values[0]:g}", column == values[0])
        return {}
    if len(column.categories) > _MOST_PARTS and not named:
        return {}
    parts = column.categories.map(lambda word: _PART_OF_WORD.get(word, ""))
    strays = (parts == "") & ~column.categories.isin(UNKNOWN)
    trains = "train_mask" in parts
    if strays.any():
        if named or (trains and _SPLIT_LIKE.fullmatch(folded(name))):
            raise _not_a_part(table, name, column.categories[strays][0], column == column.categories[strays][0])
        return {}
    keys = [key for key in parts.unique() if key]
    several = len(set(keys) - {"extra"}) > 1
    if not (named or (trains and several) or (several and _SPLIT_LIKE.fullmatch(folded(name)))):
        return {}
    return {key: np.asarray(parts == key)[column.codes] for key in keys}


def _not_a_part(table: Table, name: str, word: str, rows: BoolArray) -> InputError:
    return table.error(
        rows.argmax(),
        table.find(name, "split"),
        f"{quoted(word)} is not a part of a split. Write train, val, test or extra, or leave the cell blank. "
        f'If the column is no split, pass --drop "{name}" or --categorical "{name}".',
    )


def _from_flags(table: Table, columns: dict[str, Column]) -> dict[str, Masks]:
    """A column for each part. Without "mask" in their names, only flags that together make a split count."""
    certain: dict[str, Masks] = {}
    possible: dict[str, Masks] = {}
    for name, column in columns.items():
        if not (match := _FLAG.fullmatch(folded(name))):
            continue
        is_mask = "mask" in match[0] or match[0] == "is train"
        if isinstance(column, np.ndarray) and np.isin(np.nan_to_num(column), (0, 1)).all():
            (certain if is_mask else possible)[name] = {MASK_OF_WORD[match[2]]: column == 1}
        elif "mask" in match[0]:
            raise InputError(f'{table.name}, column "{name}": a mask holds true or false, or 1 or 0, for each node.')
    together = certain | possible
    keys, marks = [key for own in together.values() for key in own], [m for o in together.values() for m in o.values()]
    makes_split = "train_mask" in keys and len(keys) > 1 and np.sum(marks, axis=0).max() == 1
    return together if makes_split else certain
