"""These rules answer a node when its score reaches a cut, and reject it otherwise."""

from math import log
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from nodecwr.core.types import Aim
from nodecwr.metrics import risk_coverage_curve
from nodecwr.rules.groups import PromisingRule
from nodecwr.rules.guarantee import candidate_cuts, certify_risk, refuse_base_rate, successes_needed
from nodecwr.rules.rule import HIGHEST_CUT, LOWEST_CUT, Evidence, Probability, Rule, Share, Threshold


class NativeRule(Rule):
    """This rule makes the objective's own decision. An objective without a selection output answers every node."""

    name: Literal["native"] = "native"
    coverage: Share | None = None

    @classmethod
    def fields_for(cls, aim: Aim) -> list[str]:
        if aim.coverage or aim.ranks:
            return ["cost", "by", "coverage"]
        if aim.cost:
            return ["cost", "by"]
        return ["cost", "by", "score"]

    def calibrate(self, evidence: Evidence) -> Threshold:
        threshold = super().calibrate(evidence)
        val_scores, _ = evidence.val
        if val_scores.selection is None:
            return threshold
        # At 0, the best class is level with the reject output.
        threshold = threshold.replace(score="selection", cut=0.0)
        if self.coverage:
            return _meet_coverage(self, threshold, evidence, self.coverage)
        return threshold


class ChowRule(Rule):
    """This rule answers when the calibrated probability is at least 1 - `cost` (Chow, 1970).

    Another `score` is no probability, so its cut is the one with the lowest risk on the validation nodes.
    """

    name: Literal["chow"] = "chow"
    cost: Share

    def calibrate(self, evidence: Evidence) -> Threshold:
        threshold = super().calibrate(evidence)
        if self.cost == 1:
            return threshold.replace(cut=LOWEST_CUT)
        if self.ranks_by_confidence:
            return threshold.replace(cut=min(log(1 / self.cost - 1), HIGHEST_CUT))

        val_scores, val_labels = evidence.val
        val = self.decide(val_scores, threshold)
        curve = risk_coverage_curve(val.best_guess == val_labels, val.score)
        midpoints = (curve.threshold[:-1] + curve.threshold[1:]) / 2
        cuts = [HIGHEST_CUT, *midpoints, LOWEST_CUT]
        risk_over_rejecting_all = np.append(0, curve.coverage * (curve.error - self.cost))
        return threshold.replace(cut=float(cuts[risk_over_rejecting_all.argmin()]))


class CoverageRule(Rule):
    """This rule answers the surest share `coverage` of the nodes."""

    name: Literal["coverage"] = "coverage"
    coverage: Share

    def calibrate(self, evidence: Evidence) -> Threshold:
        return _meet_coverage(self, super().calibrate(evidence), evidence, self.coverage)


class RiskRule(PromisingRule):
    """This rule answers as much as can be certified, with confidence 1 - `delta`, to err at most `risk`."""

    name: Literal["risk"] = "risk"
    risk: Probability
    delta: Probability = 0.1

    @model_validator(mode="after")
    def _require_random_labels(self) -> Self:
        refuse_base_rate(self.base_rate, "risk")
        return self

    def labels_needed(self, num_groups: int) -> int:
        return successes_needed(1 - self.risk, self.delta / num_groups)

    def certify(self, evidence: Evidence, threshold: Threshold, num_groups: int) -> Threshold:
        assert evidence.calibration, "the risk rule needs calibration nodes"
        delta = self.delta / num_groups
        pool_score = None if evidence.pool is None else self.ranking(evidence.pool, threshold)
        val_scores, val_labels = evidence.val
        scores, labels = evidence.calibration

        val = self.decide(val_scores, threshold)
        # The model's own doubt is smooth but can be wrong, and the mistakes seen are true but few.
        error_probability = (1 - val.confidence + (val.best_guess != val_labels)) / 2
        cuts = candidate_cuts(val.score, error_probability, len(labels), self.risk, delta, pool_score)

        calibration = self.decide(scores, threshold)
        is_wrong = calibration.best_guess != labels
        cut, certificate = certify_risk(cuts, calibration.score, is_wrong, self.risk, delta, pool_score)
        return threshold.replace(cut=float(np.clip(cut, LOWEST_CUT, HIGHEST_CUT)), certificate=certificate)


def _meet_coverage(rule: Rule, threshold: Threshold, evidence: Evidence, coverage: float) -> Threshold:
    """Cut halfway between the last node answered and the first rejected, where rounding can flip neither."""
    if coverage == 1:
        return threshold.replace(cut=LOWEST_CUT)
    scores = evidence.covered or evidence.val[0]
    descending = np.sort(rule.ranking(scores, threshold))[::-1]
    num_answered = max(1, round(coverage * len(descending)))
    cut = descending[num_answered - 1 : num_answered + 1].mean()
    return threshold.replace(cut=float(cut))
