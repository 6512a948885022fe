import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from nodecwr.core.types import Aim
from nodecwr.errors import InputError
from nodecwr.rules import ChowRule, CoverageRule, expand_rules
from nodecwr.rules.rule import Evidence
from tests.rules.simulated import simulated

VAL = simulated(500, temperature=3)
FORMULAS = {
    "confidence": lambda z: softmax(z, axis=1).max(axis=1),
    "entropy": lambda z: -stats.entropy(softmax(z, axis=1), axis=1),
    "margin": lambda z: np.diff(np.sort(softmax(z, axis=1)))[:, -1],
    "energy": lambda z: np.exp(z).sum(axis=1),
    f"{__name__}:top_logit": lambda z: z.max(axis=1),
}


def top_logit(logits):
    return logits.max(dim=1).values


def whole_rows(logits):
    return logits


@pytest.mark.parametrize("score", FORMULAS)
def test_a_coverage_answers_the_nodes_that_the_score_ranks_first(score):
    rule = CoverageRule(coverage=0.4, score=score)
    threshold = rule.calibrate(Evidence(VAL))
    wanted = FORMULAS[score](VAL[0].logits.astype(float) / threshold.temperature)
    np.testing.assert_array_equal(rule.decide(VAL[0], threshold).accepted, wanted > np.quantile(wanted, 0.6))


@pytest.mark.parametrize("cost", [0.01, 0.3, 0.99])
def test_a_cost_takes_the_cheapest_cut_of_a_score_that_is_no_probability(cost):
    rule = ChowRule(cost=cost, score="energy")
    decisions = rule.decide(VAL[0], rule.calibrate(Evidence(VAL)))
    wrong = decisions.best_guess != VAL[1]
    risks = [np.where(decisions.score >= cut, wrong, cost).mean() for cut in [*decisions.score, np.inf]]
    assert rule.costs(decisions, VAL[1]).mean() == pytest.approx(min(risks))


def test_a_bad_score_is_named():
    with pytest.raises(InputError, match=r"rule\.score=entrop: it should be confidence, entropy"):
        expand_rules(["chow"], {"rule.score": "entrop"}, Aim(cost=0.5))
    with pytest.raises(InputError, match="add chow to rules"):
        expand_rules(["native"], {"rule.score": "entropy"}, Aim(cost=0.5))
    with pytest.raises(InputError, match=r"a number for each of 500 nodes, not shape \(500, 5\)"):
        CoverageRule(coverage=0.5, score=f"{__name__}:whole_rows").calibrate(Evidence(VAL))


def not_finite(logits):
    return logits[:, 0] / 0


def raises(logits):
    raise KeyError("{braces}")


@pytest.mark.parametrize(("function", "kind"), [("not_finite", "score_not_finite"), ("raises", "score_failed")])
def test_a_users_score_that_fails_is_named_with_the_cause(function, kind):
    with pytest.raises(InputError, match=f"rule.score={__name__}:{function}") as raised:
        CoverageRule(coverage=0.5, score=f"{__name__}:{function}").calibrate(Evidence(VAL))
    assert raised.value.kind == kind
