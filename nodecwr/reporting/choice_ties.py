"""This module finds the methods that tie with a choice: those that validation nodes cannot tell from it.

A tie is advice on what to choose, so test nodes play no part in it either.
"""

from dataclasses import replace
from math import isnan
from typing import NamedTuple

import numpy as np

from nodecwr.reporting.choice_by_cost import RISK_DECIMALS, Candidate, Choice, ProblemChoices
from nodecwr.reporting.outcomes import OutcomeReader
from nodecwr.reporting.paired import Outcomes, PairedDifference


class Ties(NamedTuple):
    """The rivals of a choice that are not clearly worse are `tied`, or `unpaired` if no interval can be had.

    An interval needs two seeds for which both sides have the same validation nodes.
    """

    tied: list[Candidate]
    unpaired: list[Candidate]


def find_ties(problem: ProblemChoices) -> dict[Choice, Ties]:
    """Return the ties of each of a problem's choices. Raises `NodecwrError` if a stored fit cannot be read."""
    choices = [*(cost_range.choice for cost_range in problem.ranges), *problem.listed]
    arms = {candidate.arm or problem.most_accurate for choice in choices for candidate in choice.candidates}
    reader = OutcomeReader(list(arms), part="val")

    def outcomes_of(candidate: Candidate) -> Outcomes:
        if candidate.arm is not None:
            return reader.outcomes(candidate.arm)
        outcomes = reader.outcomes(problem.most_accurate)
        return replace(outcomes, accepted=outcomes.tested & np.bool_(candidate.fixed_decision))

    ties_of_choice = {}
    for choice in choices:
        ties = Ties(tied=[], unpaired=[])
        for rival in choice.candidates[1:]:
            extra_risk = PairedDifference.in_risk(outcomes_of(rival), outcomes_of(choice.winner), choice.cost)
            least_extra_risk = extra_risk.over_seeds_and_nodes().low
            if isnan(least_extra_risk):
                ties.unpaired.append(rival)
            elif round(least_extra_risk, RISK_DECIMALS) <= 0:
                ties.tied.append(rival)
        ties_of_choice[choice] = ties
    return ties_of_choice
