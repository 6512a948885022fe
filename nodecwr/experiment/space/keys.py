"""These are the flat keys that a space may use, such as `noise` or `backbone.heads`, sorted by what they are about."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from nodecwr.core.settings import PLUGIN_ROLES
from nodecwr.data.benchmarks import NAMES
from nodecwr.data.splits import SplitConfig
from nodecwr.errors import InputError
from nodecwr.experiment.graph_names import is_data_key, short_graph_name
from nodecwr.flat_keys import PUBLISHED_SPLIT, SYMBOLS, TRAINED_COST, TRAINED_COVERAGE
from nodecwr.learners import drop_inapplicable_keys, learner_classes, learner_keys
from nodecwr.rules import RULE_KEYS

SPLIT_KEYS = SplitConfig.known_keys()
TRAIN_KEYS = learner_keys()
NAME_KEYS = ("data", "method")  # their values are free text; cases say what a `method` stands for
KNOWN_KEYS = [*NAME_KEYS, *SPLIT_KEYS, PUBLISHED_SPLIT, *TRAIN_KEYS, *RULE_KEYS]
TRAINED_AIM_KEYS = [TRAINED_COST, TRAINED_COVERAGE]
KEYS_SHOWN_BY_VALUE = ("data", "method", "backbone", "loss", "objective")  # in a label, `gat` needs no `backbone=`


def select_keys(keys: Mapping[str, Any], wanted: Collection[str]) -> dict[str, Any]:
    """Return those of the keys that are wanted, with their values."""
    return {key: value for key, value in keys.items() if key in wanted}


def is_training_key(key: object) -> bool:
    """Return whether a learner has this key, or a plug-in might take it."""
    part, _, name = str(key).partition(".")
    return key in TRAIN_KEYS or (part in PLUGIN_ROLES and name.isidentifier())


def may_be_a_key(key: object) -> bool:
    """Return whether this is one of our keys, or a plug-in or a data set might take it."""
    return key in KNOWN_KEYS or is_training_key(key) or is_data_key(key)


def training_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a cell's keys from which its learner is built.

    A cell may record others, such as the `monitor` of trees, which they use but do not let anyone set.
    """
    return drop_inapplicable_keys({key: value for key, value in keys.items() if is_training_key(key)})


def is_integer(key: str) -> bool:
    """Return whether one of our own keys takes only whole numbers."""
    if key == PUBLISHED_SPLIT:
        return True
    return SplitConfig.takes_integers(key) or any(learner.takes_integers(key) for learner in learner_classes())


def canonical_name(key: str, value: Any) -> str:
    """Return a value of `data` or `method` as text. `Cora` becomes `cora`, so that the cases for `cora` apply."""
    if not isinstance(value, str | int | float | Path):
        template = "{key} takes names or paths, not {type}."
        if key == "data":
            template += " A graph in memory is given as sweep(space, data=graph)."
        raise InputError.of("not_a_name", template, key=key, type=type(value).__name__)
    name = str(value)
    if key == "data" and name.lower() in NAMES and not Path(name).exists():
        return name.lower()
    return name


def label(keys: Mapping[str, Any], varied_keys: Iterable[str]) -> str:
    """Return a short name for a cell, such as `cora d=0.5 ε=0`, from its data, its aim and the keys that vary."""
    candidates = dict.fromkeys([*NAME_KEYS, *varied_keys, *TRAINED_AIM_KEYS])
    shown_keys = [key for key in candidates if not is_data_key(key)]
    values = {**keys, "data": short_graph_name(keys) or None}
    return " ".join(_label_word(key, values[key]) for key in shown_keys if values.get(key) is not None)


def _label_word(key: str, value: Any) -> str:
    text = f"{value:g}" if isinstance(value, float) else str(value)
    if key in KEYS_SHOWN_BY_VALUE:
        return text
    return f"{SYMBOLS.get(key, key)}={text}"
