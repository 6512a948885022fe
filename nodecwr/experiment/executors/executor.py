"""This is the interface between a sweep and whatever trains its fits."""

from abc import ABC, abstractmethod
from typing import Self

from nodecwr.experiment.schedule import Schedule


class Executor(ABC):
    """An executor trains the jobs of a schedule. Use it in a `with` block, at whose end it frees what it started."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        return None

    @abstractmethod
    def run(self, schedule: Schedule) -> None:
        """Take jobs from `schedule.jobs` until none is left, and give each one's outcomes to `schedule.finish`.

        Finishing a job may add others, as in a search. Jobs may end in any order.
        """
