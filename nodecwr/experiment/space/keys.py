"""The flat keys that a space may use, and what each is about."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from nodecwr.core.settings import OPEN_PARTS
from nodecwr.data.benchmarks import NAMES
from nodecwr.data.splits import SplitConfig
from nodecwr.errors import InputError
from nodecwr.flat_keys import SYMBOLS, TRAINED_COST, TRAINED_COVERAGE
from nodecwr.learners import LEARNERS, learner_keys
from nodecwr.rules import RULE_KEYS

SPLIT_KEYS = SplitConfig.known_keys()
TRAIN_KEYS = learner_keys()
# `method` is only a name: cases say what it stands for.
KNOWN_KEYS = ["data", "method", *SPLIT_KEYS, *TRAIN_KEYS, *RULE_KEYS]
AIM_KEYS = [TRAINED_COST, TRAINED_COVERAGE]

SELF_EXPLAINING = ("data", "method", "backbone", "loss", "objective")


def among(keys: Mapping[str, Any], wanted: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if key in wanted}


def is_training_key(key: object) -> bool:
    """One of ours, or one that a plug-in might take."""
    part, _, name = str(key).partition(".")
    return key in TRAIN_KEYS or (part in OPEN_PARTS and name.isidentifier())


def training_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if is_training_key(key)}


def is_integer(key: str) -> bool:
    """Whether a range over this key must give whole numbers."""
    return SplitConfig.takes_integers(key) or any(learner.takes_integers(key) for learner in LEARNERS)


def canonical_name(key: str, value: Any) -> str:
    """Data and methods are named by text. `Cora` is `cora`, so that the cases for `cora` apply to it."""
    if not isinstance(value, str | int | float | Path):
        advice = " A graph in memory is given as sweep(space, data=graph)." * (key == "data")
        raise InputError(f"{key} takes names or paths, not {type(value).__name__}.{advice}")
    name = str(value)
    return name.lower() if key == "data" and name.lower() in NAMES and not Path(name).exists() else name


def label(keys: Mapping[str, Any], shown: Iterable[str]) -> str:
    """A short name for a cell, such as `cora d=0.5 ε=0`."""
    words = []
    for key in dict.fromkeys(["data", "method", *shown, *AIM_KEYS]):
        if (value := keys.get(key)) is not None:
            text = Path(value).name if key == "data" else f"{value:g}" if isinstance(value, float) else value
            words.append(str(text) if key in SELF_EXPLAINING else f"{SYMBOLS.get(key, key)}={text}")
    return " ".join(words)
