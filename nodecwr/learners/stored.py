"""Any scorer as a description for JSON and arrays for safetensors."""

from typing import Any

from pydantic import Field

from nodecwr.core.settings import Settings
from nodecwr.learners import learner_from_keys
from nodecwr.learners.blend import Blend, Mix
from nodecwr.learners.learner import Arrays, Scorer


class StoredScorer(Settings):
    """`learners` has the keys of each member in each fold, and the names of their arrays begin with their place there.

    An array that several share is stored once, and `aliases` leads to it.
    """

    learners: list[dict[str, Any]] = Field(min_length=1)
    mix: Mix
    fallback: Mix | None = None
    density: float = Field(0, ge=0)
    aliases: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def of(cls, scorer: Scorer) -> tuple["StoredScorer", Arrays]:
        blend, parts = scorer if isinstance(scorer, Blend) else Blend([[scorer]], Mix(shares=(1,))), scorer.parts()
        arrays = {f"{place}/{name}": array for place, part in enumerate(parts) for name, array in part.arrays.items()}
        holders = {id(array): name for name, array in reversed(arrays.items())}
        aliases = {name: holders[id(array)] for name, array in arrays.items() if name != holders[id(array)]}
        learners = [part.learner.to_keys() for part in parts]
        stored = cls(learners=learners, mix=blend.mix, fallback=blend.fallback, density=blend.density, aliases=aliases)
        return stored, {name: array for name, array in arrays.items() if name not in aliases}

    def restore(self, arrays: Arrays, features: int, classes: int) -> Scorer:
        """Raises `ValueError` unless the arrays suit the members and these sizes."""
        grouped: dict[str, Arrays] = {}
        for name, array in (arrays | {name: arrays[holder] for name, holder in self.aliases.items()}).items():
            place, _, own = name.partition("/")
            grouped.setdefault(place, {})[own] = array
        learners = {str(place): learner_from_keys(keys) for place, keys in enumerate(self.learners)}
        if learners.keys() != grouped.keys():
            raise ValueError(f"it describes {len(learners)} networks, and has weights for {len(grouped)}")
        scorers = [learner.restore(grouped[place], features, classes) for place, learner in learners.items()]
        folds = len(scorers) // len(self.mix.shares)
        members = [scorers[first : first + folds] for first in range(0, len(scorers), folds)]
        return Blend(members, self.mix, self.fallback, self.density)
