import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from nodecwr.rules.temperature import fit_temperature
from tests.rules.simulated import simulated


@given(st.integers(0, 999), st.floats(-8, 8), st.integers(2, 12), st.integers(50, 500))
def test_it_finds_scipys_minimum_at_any_scale(seed, log_scale, classes, count):
    scores, labels = simulated(count, np.exp(log_scale), seed, classes)
    logits, smoothing = scores.logits.astype(float), 1 / (count + 2)
    targets = (1 - smoothing) * np.eye(classes)[labels] + smoothing / classes
    best = minimize_scalar(
        lambda log_t: -(targets * log_softmax(logits / np.exp(log_t), axis=1)).sum(),
        bounds=(log_scale - 4, log_scale + 4),
    )
    assert fit_temperature(scores.logits, labels) == pytest.approx(np.exp(best.x), rel=1e-3)


def test_it_recovers_the_true_temperature():
    scores, labels = simulated(20_000, temperature=0.2)
    assert fit_temperature(scores.logits, labels) == pytest.approx(0.2, rel=0.03)


@pytest.mark.parametrize(("label", "confidence"), [(0, 0.95), (1, 0.5)])
def test_eight_right_or_wrong_answers_do_not_make_it_certain(label, confidence):
    logits = np.tile([1.0, 0.0], (8, 1))
    temperature = fit_temperature(logits, np.full(8, label))
    assert softmax(logits[0] / temperature)[0] == pytest.approx(confidence, abs=1e-3)


def test_flat_logits_keep_their_scale():
    assert fit_temperature(np.zeros((4, 3)), np.array([0, 1, 2, 0])) == 1
