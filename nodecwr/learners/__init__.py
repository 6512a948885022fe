"""A learner turns a graph and a task into a scorer. To add one, write its class and name it in `LEARNERS`."""

from collections.abc import Mapping
from typing import Any

from nodecwr.errors import InputError, unknown
from nodecwr.learners.auto import Auto
from nodecwr.learners.learner import Learner
from nodecwr.learners.network import Network
from nodecwr.learners.propagation import Propagation
from nodecwr.learners.sign import Sign
from nodecwr.learners.trees import Trees

LEARNERS: tuple[type[Learner], ...] = (Network, Trees, Sign, Propagation, Auto)
FIT_DEFAULTS = {"lr": 0.02, "max_epochs": 300, "patience": 100, "monitor": "calibrated", "ensemble": 2, "rescale": True}


def learner_from_keys(keys: Mapping[str, Any]) -> Learner:
    return _named_by(keys).from_keys(keys, known=learner_keys())


def learner_for_fit(keys: Mapping[str, Any]) -> Learner:
    """`keys` on top of the defaults of `nodecwr fit`."""
    keys = {"backbone": "auto", **keys}
    defaults = {key: value for key, value in FIT_DEFAULTS.items() if key not in _named_by(keys).sets_itself}
    return learner_from_keys(defaults | keys)


def learner_keys(chosen: Mapping[str, Any] | None = None) -> list[str]:
    """All keys, or only those of the learner and parts that `chosen` names."""
    if chosen is not None:
        return _named_by(chosen).known_keys(chosen)
    return list(dict.fromkeys(key for learner in LEARNERS for key in learner.known_keys()))


def _named_by(keys: Mapping[str, Any]) -> type[Learner]:
    """Users choose with `backbone`, whose values are the learners' names and those of a network's backbones."""
    named = {name: learner for learner in LEARNERS for name in learner.named_parts("backbone")}
    if "backbone" not in keys or ":" in (name := str(keys["backbone"])):
        return Network
    if name not in named:
        raise InputError(f"{unknown('backbone', name, named)} Your own is named as module:name.")
    return named[name]
