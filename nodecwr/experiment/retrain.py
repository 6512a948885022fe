"""One row of a sweep as a classifier. The store holds no weights, so its fit is trained again."""

from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any

import pandas as pd

from nodecwr.classifier import Classifier, Recipe
from nodecwr.core.types import Progress
from nodecwr.data.load import load_again
from nodecwr.data.splits import SplitConfig
from nodecwr.errors import InputError, unknown
from nodecwr.experiment.datasets import Dataset
from nodecwr.experiment.results import RULE_COLUMNS, RULE_VALUES, Sweep, rule_of
from nodecwr.experiment.space.data_sources import IN_MEMORY, is_function, read_source
from nodecwr.experiment.space.keys import SPLIT_KEYS, among, canonical_name, training_keys
from nodecwr.experiment.store.code_hash import training_code_hash
from nodecwr.experiment.store.fits import fit_hash
from nodecwr.learners import learner_from_keys
from nodecwr.rules import RULES


def select_row(sweep: Sweep, keys: Mapping[str, Any]) -> pd.Series:
    """The row that `keys` single out. By default it has the tuned variant, the first rule and the first seed."""
    rows, columns = sweep.results, [*sweep.key_columns, "variant", *RULE_COLUMNS, "seed"]
    if rows.empty:
        raise InputError(f"The sweep {sweep.name} has no finished cell.")
    for key, value in keys.items():
        if key not in columns:
            raise unknown("key", key, columns)
        wanted = value if isinstance(value, list) else [value]
        matching = rows[rows[key].isin([canonical_name(key, v) if key == "data" else v for v in wanted])]
        if matching.empty:
            raise InputError(f"No such cell in {sweep.name} has {key}={_listed(wanted)}, only {_listed(rows[key])}.")
        rows = matching
    if (tuned := rows["variant"] == "tuned").any():
        rows = rows[tuned]
    if rows["cell"].nunique() == 1:
        rows = rows[rows["rule"] == rows["rule"].iloc[0]]
    choosing = RULE_VALUES if rows["cell"].nunique() == 1 else sweep.varied_keys
    if len(rows.drop_duplicates(["cell", *RULE_COLUMNS])) > 1:
        choices = "; ".join(f"{key}={_listed(rows[key])}" for key in choosing if rows[key].nunique() > 1)
        raise InputError(f"Several results of {sweep.name} match. Choose one value of each: {choices}.")
    return rows.iloc[0]


def retrain(
    sweep: Sweep, row: pd.Series, progress: Progress | None = None, tables: Mapping[str, Any] = {}
) -> tuple[Classifier, bool]:
    """The classifier, and whether the data and the training code are still those of the sweep."""
    cell = sweep.cell(row["cell"])
    config = learner_from_keys(training_keys(cell.keys))
    device = None if row["device"] == "cuda" else "cpu"  # the card may be far away
    recipe = Recipe(config, SplitConfig.from_keys(among(cell.keys, SPLIT_KEYS)), rule_of(row), int(row["seed"]), device)
    directory = Path(sweep.plan.directory)  # the sweep's paths start here
    with chdir(directory if directory.is_dir() else "."):
        source = sweep.plan.sources[cell.keys["data"]]
        made = source.get(IN_MEMORY) or is_function(source["data"])
        graph = read_source({**source, **tables}) if made else load_again(source, tables)
    dataset = Dataset(graph, set_aside=sweep.plan.set_aside)
    calibrated = any(RULES[name].needs_calibration for name in cell.results["rule"])
    problem = dataset.problem(recipe.split, recipe.seed, calibrated)
    unchanged = fit_hash(config.to_keys(), training_code_hash(config), problem) == row["fit"]
    return recipe.fit(graph, progress, split=dataset.splits[problem]), unchanged


def _listed(values: Any) -> str:
    return ",".join(map(str, pd.Series(values).dropna().unique()))
