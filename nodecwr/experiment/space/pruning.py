"""Poor trials are stopped early by successive halving (Li et al., 2020), in an order that no timing can change.

Early epochs favour a high lr, so the early rung only weeds out. The strict cut waits for a whole fit of seed 0, which a
trial that goes on then reuses. Resampling 80 trained settings showed that two early rungs pick worse winners. The
numbers below trade the time that is saved against the chance of losing the best trial, and were set by judgement;
benchmarks/pruning.py measures both.
"""

from dataclasses import dataclass, field

from nodecwr.core.config import EpochConfig
from nodecwr.learners.learner import Learner

PATIENCES_IN_A_FIT = 3  # where only patience ends a fit, it is taken to last this many of them
EARLY_RUNG_DIVISOR = 6  # the early rung trains for a sixth of a fit
FEWEST_EPOCHS = 5  # a shorter fit tells nothing, and costs little less than a longer one
EARLY_RUNG_KEEPS_ONE_IN = 4
WHOLE_RUNG_KEEPS_ONE_IN = 8


@dataclass
class Rung:
    """At a rung, a trial trains seed 0 and is compared with the earlier trials that got there.

    Attributes:
        epochs: How long seed 0 trains, or None for a whole fit.
        keeps_one_in: One trial in this many goes on.
        next_trial: The number of the first trial that has neither been judged here nor ended before.
        losses: The value of each trial that was judged here, signed so that lower is better.
    """

    epochs: int | None
    keeps_one_in: int
    next_trial: int = 0
    losses: list[float] = field(default_factory=list)

    def judge(self, loss: float) -> bool:
        """Record a trial's loss, and return whether it goes on. The best so far always does, as do ties."""
        self.losses.append(loss)
        num_better = sum(other < loss for other in self.losses)
        num_kept = max(1, len(self.losses) // self.keeps_one_in)
        return num_better < num_kept


def rungs_for(learner: Learner, seeds: int) -> list[Rung]:
    """Return the rungs that can save time in a search of this learner with this many seeds a trial."""
    rungs = []
    if isinstance(learner, EpochConfig):
        expected_epochs = min(learner.max_epochs, PATIENCES_IN_A_FIT * learner.patience)
        early_epochs = expected_epochs // EARLY_RUNG_DIVISOR
        if early_epochs >= FEWEST_EPOCHS:
            rungs.append(Rung(early_epochs, EARLY_RUNG_KEEPS_ONE_IN))
    if seeds > 1:
        rungs.append(Rung(None, WHOLE_RUNG_KEEPS_ONE_IN))
    return rungs
