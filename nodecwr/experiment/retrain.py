"""This module turns one row of a sweep into a classifier. The store holds no weights, so its fit is trained again."""

from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any

import pandas as pd

from nodecwr.classifier.classifier import Classifier
from nodecwr.classifier.fitting import Recipe
from nodecwr.core.types import Progress
from nodecwr.data.graph import Graph
from nodecwr.data.load import load_again
from nodecwr.data.splits import SplitConfig
from nodecwr.errors import InputError, unknown
from nodecwr.experiment.datasets import Dataset
from nodecwr.experiment.results import RULE_COLUMNS, RULE_VALUES, Sweep, rule_of
from nodecwr.experiment.space.data_sources import IN_MEMORY, is_function, read_source
from nodecwr.experiment.space.keys import SPLIT_KEYS, canonical_name, select_keys, training_keys
from nodecwr.experiment.store.code_hash import training_code_hash
from nodecwr.experiment.store.fits import fit_hash
from nodecwr.flat_keys import PUBLISHED_SPLIT
from nodecwr.learners import learner_from_keys


def select_row(sweep: Sweep, keys: Mapping[str, Any]) -> pd.Series:
    """Return the row that `keys` single out. By default it has the tuned variant, the first rule and the first seed."""
    rows = sweep.results
    if rows.empty:
        raise InputError.of("no_finished_cell", "The sweep {name} has no finished cell.", name=sweep.name)
    for key, value in keys.items():
        rows = _rows_with(sweep, rows, key, value)

    is_tuned = rows["variant"] == "tuned"
    if is_tuned.any():
        rows = rows[is_tuned]
    has_one_cell = rows["cell"].nunique() == 1
    if has_one_cell:
        rows = rows[rows["rule"] == rows["rule"].iloc[0]]
    if len(rows.drop_duplicates(["cell", *RULE_COLUMNS])) > 1:
        open_keys = RULE_VALUES if has_one_cell else sweep.varied_keys
        choices = "; ".join(f"{key}={_join_values(rows[key])}" for key in open_keys if rows[key].nunique() > 1)
        template = "Several results of {name} match. Choose one value of each: {choices}."
        raise InputError.of("several_results", template, name=sweep.name, choices=choices)
    return rows.iloc[0]


def retrain(
    sweep: Sweep, row: pd.Series, progress: Progress | None = None, tables: Mapping[str, Any] = {}
) -> tuple[Classifier, bool]:
    """Return the row's classifier, and whether the data and the training code are still those of the sweep."""
    cell = sweep.cell(row["cell"])
    learner = learner_from_keys(training_keys(cell.keys))
    recipe = Recipe(
        learner=learner,
        split=SplitConfig.from_keys(select_keys(cell.keys, SPLIT_KEYS)),
        rule=rule_of(row),
        seed=int(row["seed"]),
        device=None if row["device"] == "cuda" else "cpu",  # the sweep's card may be on another machine
    )
    graph = _read_graph(sweep, cell.keys, tables)
    dataset = Dataset(graph, set_aside=sweep.plan.set_aside)
    cells_rules = [rule_of(cell_row) for _, cell_row in cell.results.iterrows()]
    problem_hash = dataset.problem(recipe.split, recipe.seed, cells_rules, cell.keys.get(PUBLISHED_SPLIT))
    unchanged = fit_hash(training_keys(cell.keys), training_code_hash(learner), problem_hash) == row["fit"]
    return recipe.fit(graph, progress, split=dataset.splits[problem_hash]), unchanged


def _rows_with(sweep: Sweep, rows: pd.DataFrame, key: str, value: Any) -> pd.DataFrame:
    """Return the rows in which the key has that value, or one of a list of values."""
    columns = [*sweep.key_columns, "variant", *RULE_COLUMNS, "seed"]
    if key not in columns:
        raise unknown("key", key, columns)
    wanted = value if isinstance(value, list) else [value]
    if key in ("data", "rule.positive"):
        wanted = [canonical_name(key, name) for name in wanted]
    matching = rows[rows[key].isin(wanted)]
    if matching.empty:
        raise InputError.of(
            "no_such_cell",
            "No such cell in {name} has {key}={wanted}, only {available}.",
            name=sweep.name,
            key=key,
            wanted=_join_values(wanted),
            available=_join_values(rows[key]),
        )
    return matching


def _read_graph(sweep: Sweep, keys: Mapping[str, Any], tables: Mapping[str, Any]) -> Graph:
    """Read the graph as the sweep did, from the folder in which its paths start."""
    directory = Path(sweep.plan.directory)
    source = sweep.plan.sources[keys["data"]]
    with chdir(directory if directory.is_dir() else "."):
        if source.get(IN_MEMORY) or is_function(source["data"]):
            return read_source({**source, **tables}, keys=keys)
        return load_again(source, tables)


def _join_values(values: Any) -> str:
    return ",".join(map(str, pd.Series(values).dropna().unique()))
