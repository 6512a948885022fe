import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

from nodecwr.learners.mix import Mix

RANDOM = np.random.default_rng(0)
STRONG, WEAK, NOISE = RANDOM.normal(size=(3, 20_000, 3))
OFFSETS = np.array([0.5, 0, -0.5])
LABELS = (softmax(2 * STRONG + 0.15 * WEAK + OFFSETS, 1).cumsum(1) < RANDOM.random((20_000, 1))).sum(1)


def test_a_mix_finds_the_weights_that_drew_the_labels():
    mix = Mix.fit([STRONG, WEAK, NOISE], LABELS)
    assert mix.shares == pytest.approx([2, 0.15, 0], abs=0.05) and mix.shares[2] == 0
    assert mix.offsets == pytest.approx(OFFSETS, abs=0.05)


def test_a_member_that_gains_too_little_or_is_ruled_out_gets_no_share():
    assert np.flatnonzero(Mix.fit([WEAK, STRONG], LABELS, least_gain=0.02).shares).tolist() == [1]
    assert np.flatnonzero(Mix.fit([WEAK, STRONG], LABELS, least_gain=0.001).shares).tolist() == [0, 1]
    assert np.flatnonzero(Mix.fit([WEAK, STRONG], LABELS, among=[True, False]).shares).tolist() == [0]


def test_the_members_that_are_dropped_lose_no_more_than_the_least_gain_together():
    labels = (softmax(2 * STRONG + 0.4 * (WEAK + NOISE), 1).cumsum(1) < RANDOM.random((20_000, 1))).sum(1)
    members = [STRONG, WEAK, NOISE]

    def loss(mix):
        return log_loss(labels, softmax(mix.of(members), 1))

    gain_of_one = loss(Mix.fit(members, labels, among=[True, True, False])) / loss(Mix.fit(members, labels)) - 1
    assert np.count_nonzero(Mix.fit(members, labels, least_gain=1.5 * gain_of_one).shares) == 2
