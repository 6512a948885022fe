"""Stopping poor trials by epoch: successive halving (Li et al., 2020), in an order that no timing can change."""

from dataclasses import dataclass, field

from nodecwr.core.config import SharedKeys

GROWTH = 3  # of the epochs, from rung to rung
ONE_IN = 4  # fewer than a third go on, since each then trains all its seeds
RUNGS = 2
PATIENCES = 3  # where only patience ends a fit, it is taken to last this many of them
FEWEST_EPOCHS = 5  # a shorter fit tells nothing, and costs little less than a longer one


@dataclass
class Rung:
    """A trial goes on if, after `epochs`, it is in the best quarter of itself and the earlier trials that got here."""

    epochs: int
    judged: int = 0  # the number of the first trial that has neither been judged here nor ended before
    losses: list[float] = field(default_factory=list)

    def passes(self, loss: float) -> bool:
        self.losses.append(loss)
        return sum(other < loss for other in self.losses) < max(1, len(self.losses) // ONE_IN)


def rung_epochs(config: SharedKeys) -> list[int]:
    """A ninth and a third of a fit."""
    whole = min(config.max_epochs, PATIENCES * config.patience)
    return [epochs for power in range(RUNGS, 0, -1) if (epochs := whole // GROWTH**power) >= FEWEST_EPOCHS]
