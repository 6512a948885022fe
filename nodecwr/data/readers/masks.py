"""This module finds a split among a table's columns. Left among the features, it would have test rows trained on."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from nodecwr.core.types import BoolArray
from nodecwr.data.columns import Column
from nodecwr.data.readers.labels import PLACEHOLDERS
from nodecwr.data.readers.table import Table
from nodecwr.data.schema import MASK_OF_WORD, folded
from nodecwr.errors import InputError
from nodecwr.findings import Option
from nodecwr.phrases import quoted

Masks = dict[str, BoolArray]  # by the names of `Graph`'s arguments: train_mask, val_mask, test_mask and extra

_NAME_OF_A_SPLIT = re.compile(r"(.* )?(\w*split|(data|sub)?set|partition|part|fold|usage|phase)( .*)?")
_NAME_OF_A_FLAG = re.compile(rf"(is |in |mask )?(?P<part>{'|'.join(MASK_OF_WORD)})( set| ?mask(?: \d+)?)?")
_MASK_OF_CELL = MASK_OF_WORD | {"extra": "extra"}
_MAX_PARTS = 10  # a column with more values is a feature. Set by judgement, to cover ten numbered folds


def take_masks(table: Table, columns: dict[str, Column], kept: Collection[str]) -> Masks:
    """Return the split that some columns give, and delete those from `columns`. The ones in `kept` stay features."""
    candidates = {name: column for name, column in columns.items() if name not in kept}
    masks_by_column = _masks_of_flags(table, candidates)
    for name, column in candidates.items():
        column_masks = _masks_of_words(table, name, column)
        if column_masks:
            masks_by_column[name] = column_masks

    masks: Masks = {}
    source_of_mask: dict[str, str] = {}
    for name, column_masks in masks_by_column.items():
        for mask_name, mask in column_masks.items():
            if mask_name in masks and not np.array_equal(masks[mask_name], mask):
                raise InputError.of(
                    "splits_differ",
                    '{table}: the columns "{first}" and "{second}" give different splits. '
                    "Leave out all but one with {drop}.",
                    table=table.name,
                    first=source_of_mask[mask_name],
                    second=name,
                    drop=Option("drop"),
                )
            masks[mask_name] = mask
            source_of_mask[mask_name] = name
        del columns[name]
        table.note("split_column", 'Column "{column}" gives the split', column=name)
    return masks


def extra_rows(split_column: Column) -> Masks:
    """Return which rows are `extra`, which is all that a fitted model needs of a split."""
    return {"extra": np.asarray(split_column == "extra")} if isinstance(split_column, pd.Categorical) else {}


def _masks_of_words(table: Table, name: str, column: Column) -> Masks:
    """Return the masks of a column that holds only train, test and the like. One that is named split must do so."""
    is_named_split = folded(name) == "split"
    if not isinstance(column, pd.Categorical):
        if is_named_split:
            _refuse_numbered_parts(table, name, column)
        return {}
    if len(column.categories) > _MAX_PARTS and not is_named_split:
        return {}

    mask_of_category = column.categories.map(lambda word: _MASK_OF_CELL.get(word, ""))
    mask_names = [mask_name for mask_name in mask_of_category.unique() if mask_name]
    has_training_part = "train_mask" in mask_names
    has_name_of_a_split = _NAME_OF_A_SPLIT.fullmatch(folded(name)) is not None
    other_words = column.categories[(mask_of_category == "") & ~column.categories.isin(PLACEHOLDERS)]
    if len(other_words) > 0:
        if is_named_split or (has_training_part and has_name_of_a_split):
            raise _not_a_part(table, name, other_words[0], column == other_words[0])
        return {}
    has_several_parts = len(set(mask_names) - {"extra"}) > 1
    if is_named_split or (has_several_parts and (has_training_part or has_name_of_a_split)):
        return {mask_name: np.asarray(mask_of_category == mask_name)[column.codes] for mask_name in mask_names}
    return {}


def _refuse_numbered_parts(table: Table, name: str, column: np.ndarray) -> None:
    values = np.unique(column[~np.isnan(column)])
    if 0 < len(values) <= _MAX_PARTS:
        raise _not_a_part(table, name, f"{values[0]:g}", column == values[0])


def _not_a_part(table: Table, name: str, word: str, has_word: BoolArray) -> InputError:
    return table.cell_error(
        has_word.argmax(),
        table.find(name, "split"),
        "bad_split",
        "{word} is not a part of a split. Write train, val, test or extra, or leave the cell blank. "
        "If the column is no split, pass {drop} or {categorical}.",
        word=quoted(word),
        drop=Option("drop", name),
        categorical=Option("categorical", name),
    )


def _masks_of_flags(table: Table, columns: Mapping[str, Column]) -> dict[str, Masks]:
    """Return the mask of each column that flags one part, such as train_mask.

    A column such as is_test could be a feature, so it counts only where the flags together make a split.
    """
    certain: dict[str, Masks] = {}
    possible: dict[str, Masks] = {}
    for name, column in columns.items():
        match = _NAME_OF_A_FLAG.fullmatch(folded(name))
        if not match:
            continue
        is_named_mask = "mask" in folded(name)
        if isinstance(column, np.ndarray) and np.isin(np.nan_to_num(column), (0, 1)).all():
            flags = certain if is_named_mask or folded(name) == "is train" else possible
            flags[name] = {MASK_OF_WORD[match["part"]]: column == 1}
        elif is_named_mask:
            template = '{table}, column "{column}": a mask holds true or false, or 1 or 0, for each node.'
            raise InputError.of("bad_mask", template, table=table.name, column=name)
    together = certain | possible
    return together if _make_a_split(list(together.values())) else certain


def _make_a_split(flags: list[Masks]) -> bool:
    if len(flags) < 2 or not any("train_mask" in masks for masks in flags):
        return False
    parts_of_row = np.sum([mask for masks in flags for mask in masks.values()], axis=0)
    return parts_of_row.max() == 1
