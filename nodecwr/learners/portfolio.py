"""A portfolio is a list of candidates in order of worth, and a budget of work to spend on them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nodecwr.core.config import EpochConfig
from nodecwr.learners.learner import Learner, Lineup, Member
from nodecwr.learners.work import Sized, Sizes, within

# A member goes on past the early-stopping folds if it has enough of their blend: this share if its work is
# `COSTLY_SHARE` of the scale or more, and in proportion if it is cheaper. Set by judgement.
SHARE_NEEDED_IF_COSTLY = 0.12
COSTLY_SHARE = 0.15
# Work that is left over buys up to so many times the models of each member. More would add next to nothing.
MOST_COPIES = 4


@dataclass(frozen=True)
class Candidate:
    """A candidate is a learner's flat keys, with the share of the portfolio's scale of work that it may take.

    With `is_ensemble`, it trains as many models as the key `ensemble` asks for, and otherwise one.
    """

    name: str
    allowance: float
    keys: Mapping[str, Any]
    needs_edges: bool = False
    is_ensemble: bool = False


@dataclass(frozen=True)
class Portfolio:
    """The budget is the work that the `usual` candidates take, times the effort. What is left goes to the `further`.

    No candidate may take more than its allowance of a scale, which grows with the data and with the effort.
    """

    usual: Sequence[Candidate]
    further: Sequence[Candidate] = ()
    base_work: float = 8e9
    work_per_node: float = 5e3
    work_per_label: float = 1e5
    work_per_label_and_class: float = 2e3

    def lineup(self, sizes: Sizes, effort: float, build: Callable[[Candidate], Learner]) -> Lineup:
        """Return the members that the budget pays for. `build` makes a candidate's learner at its full size."""
        usual = [candidate for candidate in self.usual if sizes.edges or not candidate.needs_edges]
        further = [candidate for candidate in self.further if sizes.edges or not candidate.needs_edges]
        learners = {candidate.name: build(candidate) for candidate in usual + further}
        scale = self._scale(sizes)
        at_usual_effort = [within(learners[candidate.name], sizes, candidate.allowance * scale) for candidate in usual]
        # The margin keeps rounding errors from shrinking the last of the usual candidates.
        remaining = (1 + 1e-9) * effort * sum(sized.work for sized in at_usual_effort if sized)

        admitted: dict[str, Sized] = {}
        for candidate in usual + further:
            allowed = min(candidate.allowance * scale * effort, remaining)
            sized = within(learners[candidate.name], sizes, allowed)
            # A candidate that cannot shrink far enough may overdraw the budget, unless it is only a further one.
            if sized and (sized.work <= allowed or candidate in usual):
                admitted[candidate.name] = sized
                remaining = max(0, remaining - sized.work)

        spent = sum(sized.work for sized in admitted.values())
        copies = min(1 + int(remaining / spent), MOST_COPIES)
        members = []
        for sized in admitted.values():
            costliness = min(1, sized.work / (COSTLY_SHARE * scale * effort))
            members.append(Member(_with_copies(sized.learner, copies), SHARE_NEEDED_IF_COSTLY * costliness))
        shrunk = tuple(name for name, sized in admitted.items() if sized.is_shrunk)
        skipped = tuple(name for name in learners if name not in admitted)
        return Lineup(members, shrunk, skipped)

    def _scale(self, sizes: Sizes) -> float:
        per_label = self.work_per_label + self.work_per_label_and_class * sizes.classes
        return self.base_work + self.work_per_node * sizes.nodes + per_label * sizes.labels


def _with_copies(learner: Learner, copies: int) -> Learner:
    if not isinstance(learner, EpochConfig):
        return learner
    return learner.model_copy(update={"ensemble": min(copies * learner.ensemble, 100)})
