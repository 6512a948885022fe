"""The rules that answer a node when one score reaches a cut."""

from math import log
from typing import ClassVar, Literal

import numpy as np

from nodecwr.core.types import Aim
from nodecwr.metrics import risk_coverage_curve
from nodecwr.rules.guarantee import candidate_cuts, certify
from nodecwr.rules.rule import ANSWER_ALL, ANSWER_NONE, Chance, Evidence, Rule, Share, Threshold


class NativeRule(Rule):
    """The objective's own decision. One without a selection output answers every node."""

    name: Literal["native"] = "native"
    coverage: Share | None = None

    @classmethod
    def fields_for(cls, aim: Aim) -> list[str]:
        return ["cost", "coverage"] if aim.coverage or aim.ranks else ["cost"] if aim.cost else ["cost", "score"]

    def calibrate(self, evidence: Evidence) -> Threshold:
        threshold = super().calibrate(evidence)
        if evidence.val[0].selection is None:
            return threshold
        threshold = threshold.but(score="selection", cut=0.0)  # the best class is level with the reject output
        return _covering(self, threshold, evidence, self.coverage) if self.coverage else threshold


class ChowRule(Rule):
    """Answer when the calibrated probability is at least 1 - `cost` (Chow, 1970).

    Another `score` is no probability, so its cut is the one with the lowest risk on the validation nodes.
    """

    name: Literal["chow"] = "chow"
    cost: Share

    def calibrate(self, evidence: Evidence) -> Threshold:
        threshold = super().calibrate(evidence)
        if self.ranks_by_confidence or self.cost == 1:
            return threshold.but(cut=min(log(1 / self.cost - 1), ANSWER_NONE) if self.cost < 1 else ANSWER_ALL)
        val = self.decide(evidence.val[0], threshold)
        curve = risk_coverage_curve(val.best_guess == evidence.val[1], val.score)
        cuts = [ANSWER_NONE, *(curve.threshold[:-1] + curve.threshold[1:]) / 2, ANSWER_ALL]
        return threshold.but(cut=float(cuts[np.append(0, curve.coverage * (curve.error - self.cost)).argmin()]))


class CoverageRule(Rule):
    """Answer the surest share `coverage`."""

    name: Literal["coverage"] = "coverage"
    coverage: Share

    def calibrate(self, evidence: Evidence) -> Threshold:
        return _covering(self, super().calibrate(evidence), evidence, self.coverage)


class RiskRule(Rule):
    """Answer as much as can be certified, with confidence 1 - `delta`, to err at most `risk`."""

    name: Literal["risk"] = "risk"
    risk: Chance
    delta: Chance = 0.1
    needs_calibration: ClassVar[bool] = True

    def calibrate(self, evidence: Evidence) -> Threshold:
        assert evidence.calibration, "the risk rule needs calibration nodes"
        threshold = super().calibrate(evidence)
        (val_scores, val_labels), (scores, labels) = evidence.val, evidence.calibration
        val, held_out = self.decide(val_scores, threshold), self.decide(scores, threshold)
        # The model's own doubt is smooth but can be wrong; the mistakes seen are true but few.
        error_chance = (1 - val.confidence + (val.best_guess != val_labels)) / 2
        cuts = candidate_cuts(val.score, error_chance, len(labels), self.risk, self.delta)
        cut, certificate = certify(cuts, held_out.score, held_out.best_guess != labels, self.risk, self.delta)
        return threshold.but(cut=min(max(cut, ANSWER_ALL), ANSWER_NONE), certificate=certificate)


def _covering(rule: Rule, threshold: Threshold, evidence: Evidence, coverage: float) -> Threshold:
    """Cut halfway between the last node answered and the first rejected, where rounding can flip neither."""
    score = rule.decide(evidence.covered or evidence.val[0], threshold).score
    answered = max(1, round(coverage * len(score)))
    cut = np.sort(score)[::-1][answered - 1 : answered + 1].mean()
    return threshold.but(cut=float(cut) if coverage < 1 else ANSWER_ALL)
