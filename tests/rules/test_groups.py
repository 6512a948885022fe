from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from nodecwr.core.types import Scores
from nodecwr.rules import CertifiedRule, ConformalRule, RiskRule
from nodecwr.rules.rule import Evidence, column_key

BY = column_key("by", "group")


def nodes(rng, count, shares=(0.4, 0.3, 0.3)):
    """The scores are calibrated in every group but 1, where they are too sure."""
    groups = rng.choice(len(shares), count, p=shares)
    odds = rng.normal(-2, 4, count)
    labels = (rng.random(count) < expit(np.where(groups == 1, 0.4 * odds, odds))).astype(int)
    return Scores(np.column_stack([0 * odds, odds]), columns={BY: groups}), labels


def is_broken_in_a_group(rule, decisions, labels, groups):
    for group in np.unique(groups):
        accepted = decisions.accepted & (groups == group)
        wrong = accepted & (decisions.best_guess != labels)
        flagged = accepted & (decisions.best_guess == 1)
        if isinstance(rule, RiskRule):
            if wrong.sum() > rule.risk * accepted.sum():
                return True
        elif (wrong & ~flagged).sum() > (1 - rule.recall) * labels[groups == group].sum() + 1e-9 or (
            rule.precision and (wrong & flagged).sum() > (1 - rule.precision) * flagged.sum() + 1e-9
        ):
            return True
    return False


@pytest.mark.parametrize(
    "rule",
    [
        RiskRule(risk=0.15, by="group"),
        CertifiedRule(positive=1, recall=0.85, by="group"),
        pytest.param(CertifiedRule(positive=1, recall=0.85, precision=0.75, by="group"), marks=pytest.mark.slow),
    ],
    ids=["risk", "recall", "both"],
)
def test_the_promises_of_all_groups_hold_together_where_one_for_all_nodes_does_not(rule):
    rng, draws = np.random.default_rng(0), 40
    broken, coverages = {rule.by: 0, None: 0}, []
    for _ in range(draws):
        pool, labels = nodes(rng, 2000)
        evidence = Evidence(nodes(rng, 500), nodes(rng, 2000), pool=pool)
        for by in None, rule.by:
            variant = rule.model_copy(update={"by": by})
            decisions = variant.decide(pool, variant.calibrate(evidence))
            broken[by] += is_broken_in_a_group(rule, decisions, labels, pool.columns[BY])
        coverages.append(decisions.accepted.mean())
    assert broken[rule.by] <= stats.binom.ppf(0.99, draws, rule.delta) < broken[None]
    assert np.mean(coverages) > 0.4


def test_sets_hold_the_true_class_in_each_group():
    rng, rule = np.random.default_rng(0), ConformalRule(alpha=0.1, by="group")
    pool, labels = nodes(rng, 30_000)
    sets = rule.decide(pool, rule.calibrate(Evidence(nodes(rng, 500), nodes(rng, 30_000)))).sets
    held = sets[np.arange(len(labels)), labels]
    assert [held[pool.columns[BY] == group].mean() for group in range(3)] == pytest.approx([0.9] * 3, abs=0.012)


@pytest.mark.parametrize(
    "rule",
    [RiskRule(risk=0.15, by="group"), CertifiedRule(positive=1, recall=0.8, by="group"), ConformalRule(by="group")],
    ids=["risk", "recall", "sets"],
)
def test_a_group_with_too_few_labels_and_a_new_one_are_left_to_people_and_take_no_share_of_delta(rule):
    rng, shares = np.random.default_rng(0), (0.499, 0.002, 0.499)
    threshold = rule.calibrate(Evidence(nodes(rng, 500, shares), nodes(rng, 2000, shares)))
    assert [of_group is not None for of_group in threshold.groups] == [True, False, True]
    assert all(certificate.delta == 0.05 for certificate in threshold.all_certificates)

    scores, _ = nodes(rng, 2000, (0.25,) * 4)
    decisions = rule.decide(scores, threshold)
    assert set(decisions.groups[decisions.accepted]) == {0, 2}
    assert decisions.sets is None or decisions.sets[decisions.groups % 2 == 1].all()


@pytest.mark.parametrize("rule", [RiskRule(risk=0.15), CertifiedRule(positive=1, recall=0.8, precision=0.8)])
def test_one_group_is_as_none_and_a_group_needs_no_unlabelled_node(rule):
    rng, grouped = np.random.default_rng(0), rule.model_copy(update={"by": "group"})
    evidence = Evidence(nodes(rng, 500, [1]), nodes(rng, 1000, [1]), pool=nodes(rng, 500, [1])[0])
    assert grouped.calibrate(evidence).groups == (rule.calibrate(evidence),)
    elsewhere = replace(evidence.pool, columns={BY: np.ones(500, int)})
    assert all(one.certified for one in grouped.calibrate(evidence._replace(pool=elsewhere)).all_certificates)
