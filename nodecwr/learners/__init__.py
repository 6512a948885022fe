"""A learner turns a graph and a task into a scorer. To add one, write its class and name it in `MEMBER_CLASSES`.

This module is where users' flat keys become a typed learner. The key `backbone` chooses the class.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from nodecwr.core.settings import refuse_unknown_keys, unknown_part_error
from nodecwr.errors import InputError

if TYPE_CHECKING:
    from nodecwr.learners.learner import Learner

# These only say how much to train, so any learner may be given them. One without epochs is within any such limit.
EPOCH_KEYS = ("max_epochs", "patience", "ensemble")


def learner_classes() -> tuple[type["Learner"], ...]:
    """Return the built-in learners. They import torch, which the rest of this package's users may not need."""
    from nodecwr.learners.auto import MEMBER_CLASSES, Auto

    return (*MEMBER_CLASSES, Auto)


def learner_from_keys(keys: Mapping[str, Any]) -> "Learner":
    """Build the learner that flat keys describe, or raise an `InputError` that names the faulty key.

    Example:
        >>> learner_from_keys({"backbone": "trees", "backbone.leaves": 4}).backbone.leaves
        4
    """
    learner_class = _learner_class(keys)
    refuse_unknown_keys(keys, learner_keys())
    applicable = drop_inapplicable_keys(keys)
    for key in keys:
        if key not in applicable and key not in EPOCH_KEYS:
            raise inapplicable_key_error(key, [keys.get("backbone", "gat")])
    return learner_class.from_keys(applicable)


def learner_for_fit(keys: Mapping[str, Any]) -> "Learner":
    """Build the learner that `nodecwr fit` trains: `auto`, or a named backbone with the same schedule as `auto`."""
    from nodecwr.learners.auto import Auto

    keys = {"backbone": "auto", **keys}
    defaults = {**Auto().to_keys(), "rescale": True, "backbone": keys["backbone"]}
    return learner_from_keys(drop_inapplicable_keys(defaults) | keys)


def learner_keys(chosen: Mapping[str, Any] | None = None) -> list[str]:
    """Return the keys that any learner takes, or only those of the learner and parts that `chosen` names."""
    if chosen is None:
        keys = [key for learner_class in learner_classes() for key in learner_class.known_keys()]
    else:
        keys = [*_learner_class(chosen).known_keys(chosen), *EPOCH_KEYS]
    return list(dict.fromkeys(keys))


def drop_inapplicable_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return `keys` without those that only other learners have, such as `lr` beside `backbone=trees`.

    Keys that no learner has, such as `data`, stay. No plug-in is imported.
    """
    all_names = {name for learner_class in learner_classes() for name in learner_class.model_fields}
    inapplicable = all_names - _learner_class(keys).model_fields.keys()
    return {key: value for key, value in keys.items() if key.partition(".")[0] not in inapplicable}


def inapplicable_key_error(key: str, backbones: Iterable[str]) -> InputError:
    """Return the error for a network's key that was given to learners which lack it."""
    return InputError.of(
        "inapplicable_key",
        "{key} means nothing for backbone {backbones}. To set it, name a backbone that is a network, such as gcn.",
        key=key,
        backbones=" or ".join(dict.fromkeys(backbones)),
    )


def _learner_class(keys: Mapping[str, Any]) -> type["Learner"]:
    """Return the class that `backbone` names. A user's plug-in is a network's backbone."""
    from nodecwr.learners.network import Network

    backbone = str(keys.get("backbone"))
    if "backbone" not in keys or ":" in backbone:
        return Network
    classes = {name: learner for learner in learner_classes() for name in learner.named_parts("backbone")}
    if backbone not in classes:
        raise unknown_part_error("backbone", backbone, classes)
    objective = keys.get("objective", "plain")
    if classes[backbone] is not Network and objective != "plain":
        raise inapplicable_key_error(f"objective={objective}", [backbone])
    return classes[backbone]
