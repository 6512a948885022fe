"""A cell is one point of a space, validated into a learner, a split and rules. All its seeds train together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nodecwr.core.plugin_part import Plugin
from nodecwr.data.splits import SplitConfig
from nodecwr.errors import InputError
from nodecwr.experiment.graph_names import graph_name, is_data_key
from nodecwr.experiment.space.data_sources import without_inapplicable_data_keys
from nodecwr.experiment.space.keys import (
    SPLIT_KEYS,
    is_integer,
    is_training_key,
    select_keys,
    training_keys,
)
from nodecwr.experiment.space.pruning import Rung, rungs_for
from nodecwr.experiment.space.sections import Keys, Range, Tuning
from nodecwr.flat_keys import PUBLISHED_SPLIT
from nodecwr.learners import learner_from_keys, learner_keys
from nodecwr.learners.learner import Learner
from nodecwr.rules import RULE_KEYS, Rule, expand_rules


@dataclass(frozen=True)
class Cell:
    """A cell holds one config of a grid.

    Attributes:
        written: The keys that the space gave it, without those that its learner and parts do not have.
        config: The learner that it trains.
        split: How each seed's nodes are drawn.
        rules: The rules by which each of its fits is judged.
        metrics: The import paths of the user's own metrics.
    """

    written: Keys
    config: Learner
    split: SplitConfig
    rules: list[Rule]
    metrics: Sequence[str] = ()

    @classmethod
    def build(cls, keys: Keys, rule_names: list[str], metrics: Sequence[str] = ()) -> "Cell":
        """Validate a point's keys. Those of another learner or part, such as `backbone.heads` for a GCN, drop out."""
        keys = without_inapplicable_data_keys(keys)
        applicable = learner_keys(keys)
        written = {key: value for key, value in keys.items() if key in applicable or not is_training_key(key)}
        config = _learner_with_plugin_defaults(training_keys(written))
        rules = expand_rules(rule_names, select_keys(written, RULE_KEYS), config.objective.aim())
        split = SplitConfig.from_keys(select_keys(written, SPLIT_KEYS))
        if split.inductive:
            config.require_inductive()
        _check_published_split(written.get(PUBLISHED_SPLIT))
        return cls(written, config, split, rules, metrics)

    @cached_property
    def data(self) -> str:
        """The name of its graph, which tells apart the graphs that one `data` gives for different `data.NAME` keys."""
        return graph_name(self.data_keys)

    @property
    def data_keys(self) -> Keys:
        """The keys that say which graph it is on: `data`, and any `data.NAME`."""
        arguments = {key: value for key, value in self.written.items() if is_data_key(key)}
        return {"data": self.written["data"], **arguments}

    @property
    def published_split(self) -> int | None:
        """The number of the one split of the graph's own that all its seeds follow, if it names one."""
        return self.written.get(PUBLISHED_SPLIT)

    @cached_property
    def keys(self) -> Keys:
        """Every key with the value that is really used, defaults included."""
        keys = self.data_keys
        if self.published_split is not None:
            keys[PUBLISHED_SPLIT] = self.published_split
        if "method" in self.written:
            keys["method"] = self.written["method"]
        return keys | self.split.to_keys() | self.config.to_keys() | {"monitor": self.config.monitor_used}

    @property
    def train_keys(self) -> Keys:
        """The keys of its learner, which go into each fit's hash. A default gives the same fit as its value does."""
        return training_keys(self.keys)

    @property
    def needs_calibration(self) -> bool:
        """Whether one of its rules needs calibration nodes, which training then may not use."""
        return any(rule.needs_calibration for rule in self.rules)

    @property
    def rule_plugins(self) -> list[str]:
        """The import paths of the user's confidence scores that its rules name."""
        return [path for rule in self.rules for path in rule.plugins()]

    def with_keys(self, keys: Keys) -> "Cell":
        """Return the cell that has these values in place of its own."""
        rule_names = list(dict.fromkeys(rule.name for rule in self.rules))
        return Cell.build(self.written | keys, rule_names, self.metrics)

    def searched_params(self, tuning: Tuning) -> dict[str, Range | list[Any]]:
        """Return the parameters of the search that mean something for this cell."""
        # A plug-in that has **kwargs takes the keys that it is offered, so the searched ones are offered too.
        offered = {key: None for key in tuning.params if "." in key}
        return select_keys(tuning.params, learner_keys(self.written | offered))

    def takes_integers(self, key: str, values: Range) -> bool:
        """Return whether a search of this range takes whole numbers. Where a plug-in does not say, the ends decide."""
        role, _, name = key.partition(".")
        part = getattr(self.config, role, None)
        if not (name and isinstance(part, Plugin)):
            return is_integer(key)
        declared = part.takes_whole_numbers(name)
        if declared is None:
            return values.low.is_integer() and values.high.is_integer()
        return declared

    def search_extremes(self, tuning: Tuning) -> list["Cell"]:
        """Return this cell at each choice, and at both ends of each range, of its search."""
        cells = []
        for key, values in self.searched_params(tuning).items():
            extremes = values.ends(self.takes_integers(key, values)) if isinstance(values, Range) else values
            cells += [self.with_keys({key: value}) for value in extremes]
        return cells

    def rungs(self, tuning: Tuning) -> list[Rung]:
        """Return new rungs, at which this cell's search may stop a trial."""
        if not tuning.prune or tuning.is_frontier:
            return []
        return rungs_for(self.config, tuning.seeds)


def _check_published_split(number: object) -> None:
    if number is not None and (type(number) is not int or number < 0):
        template = "published_split={number}: it should be a whole number from 0. For several, list them: 0,1,2."
        raise InputError.of("bad_published_split", template, number=number)


def _learner_with_plugin_defaults(keys: Keys) -> Learner:
    """Build a learner in which a plug-in's default arguments are keys too, so that the results show them."""
    learner = learner_from_keys(keys)
    defaults: Keys = {}
    for part in learner.plugin_parts():
        defaults |= {f"{part.role}.{name}": value for name, value in part.defaults().items()}
    return learner_from_keys(defaults | keys) if defaults else learner
