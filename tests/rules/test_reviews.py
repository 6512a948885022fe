from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from nodecwr.core.types import Scores
from nodecwr.rules import CostsRule, ReviewsRule
from nodecwr.rules.rule import UNLABELLED, Threshold, column_key

AS_THEY_ARE = Threshold(temperature=1)
AMOUNT = column_key("miss_cost", "amount")


def cost_of_each_answer(probabilities, amounts):
    """From the matrix of prices: any mistake costs 1, but a missed class 0 costs the node's amount."""
    prices = np.tile(1 - np.eye(3), (len(amounts), 1, 1))  # node, true class, answer
    prices[:, 0, 1:] = amounts[:, None]
    return np.einsum("nt,nta->na", probabilities, prices)


@given(st.integers(0, 12), st.lists(st.tuples(st.integers(-2, 2), st.booleans()), min_size=1, max_size=20))
def test_exactly_so_many_unlabelled_nodes_are_left_even_among_ties(reviews, rows):
    odds, is_unlabelled = map(np.array, zip(*rows, strict=True))
    scores = Scores(np.column_stack([0 * odds, odds]).astype(float), columns={UNLABELLED: is_unlabelled})
    waits = ~ReviewsRule(reviews=reviews).decide(scores, AS_THEY_ARE).accepted
    assert waits.sum() == waits[is_unlabelled].sum() == min(reviews, is_unlabelled.sum())
    assert abs(odds[waits]).max(initial=0) <= abs(odds[is_unlabelled & ~waits]).min(initial=2)


@given(st.integers(0, 1000))
def test_no_other_choice_of_reviews_and_answers_costs_less(seed):
    rng = np.random.default_rng(seed)
    logits, amounts = rng.normal(0, 2, (7, 3)), rng.lognormal(0, 2, 7)
    scores = Scores(logits, columns={AMOUNT: amounts, UNLABELLED: np.ones(7, bool)})
    decisions = ReviewsRule(reviews=3, positive=0, miss_cost="amount").decide(scores, AS_THEY_ARE)
    costs = cost_of_each_answer(softmax(logits, axis=1), amounts)
    least = min(costs.min(axis=1)[list(answered)].sum() for answered in combinations(range(7), 4))
    assert costs[np.arange(7), decisions.best_guess][decisions.accepted].sum() == pytest.approx(least)


def test_a_cost_for_each_node_gets_the_cheapest_action_and_is_charged_for_a_miss():
    rng = np.random.default_rng(0)
    logits, amounts, labels = rng.normal(0, 2, (500, 3)), rng.lognormal(0, 2, 500).round(), rng.integers(3, size=500)
    rule = CostsRule(positive=0, cost=0.2, miss_cost="amount")
    decisions = rule.decide(Scores(logits, columns={AMOUNT: amounts}), AS_THEY_ARE)
    costs = np.column_stack([cost_of_each_answer(softmax(logits, axis=1), amounts), np.full(500, 0.2)])
    actions = np.where(decisions.accepted, decisions.best_guess, 3)
    assert set(actions) == {0, 1, 2, 3} and np.array_equal(actions, costs.argmin(axis=1))

    charged = np.column_stack([cost_of_each_answer(np.eye(3)[labels], amounts), np.full(500, 0.2)])
    assert np.array_equal(rule.costs(decisions, labels), charged[np.arange(500), actions])
