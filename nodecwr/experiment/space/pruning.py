"""Stopping poor trials early: successive halving (Li et al., 2020), in an order that no timing can change."""

from dataclasses import dataclass, field

from nodecwr.core.config import SharedKeys

PATIENCES = 3  # where only patience ends a fit, it is taken to last this many of them
EARLY_PART = 6
FEWEST_EPOCHS = 5  # a shorter fit tells nothing, and costs little less than a longer one


@dataclass
class Rung:
    """Trains seed 0 for `epochs`, or to its end, and lets one trial in `one_in` go on."""

    epochs: int | None
    one_in: int
    judged: int = 0  # the number of the first trial that has neither been judged here nor ended before
    losses: list[float] = field(default_factory=list)

    def passes(self, loss: float) -> bool:
        """Against the earlier trials that got here."""
        self.losses.append(loss)
        return sum(other < loss for other in self.losses) < max(1, len(self.losses) // self.one_in)


def rungs_for(config: SharedKeys, seeds: int) -> list[Rung]:
    """Early epochs favour a high lr, so they only weed out. The strict cut waits for a whole fit, which is reused."""
    early = min(config.max_epochs, PATIENCES * config.patience) // EARLY_PART
    return [Rung(early, one_in=4)] * (early >= FEWEST_EPOCHS) + [Rung(None, one_in=8)] * (seeds > 1)
