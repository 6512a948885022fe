"""This module turns any scorer into a description for JSON and arrays for safetensors, and back."""

from collections import defaultdict
from typing import Any, Self

from pydantic import Field, NonNegativeInt

from nodecwr.core.settings import Settings
from nodecwr.errors import InputError
from nodecwr.learners import learner_from_keys
from nodecwr.learners.absent_classes import OutputClasses, WidenedScorer
from nodecwr.learners.mix import Mix
from nodecwr.learners.scorer import Arrays, Scorer


class StoredScorer(Settings):
    """This describes a scorer as a `Blend`, which may have just one member and one fold.

    Attributes:
        learners: The flat keys of each model, by member and then by fold. The arrays of `learners[3]` are `3/NAME`.
        mix, fallback, density, savings: As in `Blend`.
        aliases: An array that several models share is stored once. This leads from its other names to that one.
        output_classes: The classes that have an output, if not all do.
    """

    learners: list[dict[str, Any]] = Field(min_length=1)
    mix: Mix
    fallback: Mix | None = None
    density: float = Field(0, ge=0)
    savings: str = ""
    aliases: dict[str, str] = Field(default_factory=dict)
    output_classes: tuple[NonNegativeInt, ...] | None = None

    @classmethod
    def of(cls, scorer: Scorer) -> tuple[Self, Arrays]:
        """Return a scorer's description, and the arrays to store with it."""
        from nodecwr.learners.blend import Blend  # imports torch

        if isinstance(scorer, WidenedScorer):
            inner, inner_arrays = cls.of(scorer.inner)
            return inner.model_copy(update={"output_classes": scorer.outputs.classes}), inner_arrays
        blend = scorer if isinstance(scorer, Blend) else Blend([[scorer]], Mix(shares=(1,)))
        parts = blend.parts()
        arrays = {}
        aliases = {}
        name_by_identity: dict[int, str] = {}
        for number, part in enumerate(parts):
            for short_name, array in part.arrays.items():
                name = f"{number}/{short_name}"
                if id(array) in name_by_identity:
                    aliases[name] = name_by_identity[id(array)]
                else:
                    name_by_identity[id(array)] = name
                    arrays[name] = array
        learners = [part.learner.to_keys() for part in parts]
        stored = cls(
            learners=learners,
            mix=blend.mix,
            fallback=blend.fallback,
            density=blend.density,
            savings=blend.savings,
            aliases=aliases,
        )
        return stored, arrays

    def restore(self, arrays: Arrays, features: int, classes: int) -> Scorer:
        """Rebuild the scorer. Raise `ValueError` unless the arrays suit the learners and these sizes."""
        from nodecwr.learners.blend import Blend  # imports torch

        if self.output_classes:
            inner = self.model_copy(update={"output_classes": None}).restore(arrays, features, len(self.output_classes))
            return WidenedScorer(inner, OutputClasses(self.output_classes, classes))
        arrays_by_model = self._arrays_by_model(arrays)
        scorers = []
        for keys, model_arrays in zip(self.learners, arrays_by_model, strict=True):
            learner = learner_from_keys(keys)
            scorers.append(learner.restore(model_arrays, features, classes))
        num_folds = len(scorers) // len(self.mix.shares)
        members = [scorers[first : first + num_folds] for first in range(0, len(scorers), num_folds)]
        return Blend(members, self.mix, self.fallback, self.density, self.savings)

    def _arrays_by_model(self, arrays: Arrays) -> list[Arrays]:
        """Return the arrays of each of `learners`, under their short names."""
        shared = {alias: arrays[name] for alias, name in self.aliases.items()}
        by_prefix: dict[str, Arrays] = defaultdict(dict)
        for name, array in (arrays | shared).items():
            prefix, _, short_name = name.partition("/")
            by_prefix[prefix][short_name] = array
        prefixes = [str(number) for number in range(len(self.learners))]
        if by_prefix.keys() != set(prefixes):
            template = "it describes {described} networks, and has weights for {stored}"
            raise InputError.of("missing_weights", template, described=len(prefixes), stored=len(by_prefix))
        return [by_prefix[prefix] for prefix in prefixes]
