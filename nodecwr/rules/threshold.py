"""A calibrated rule: all that a saved model needs to decide on new scores."""

import sys
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from nodecwr.core.settings import Settings
from nodecwr.core.types import BoolArray, FloatArray, IntArray, Scores
from nodecwr.rules.guarantee import Certificate

# Finite, because JSON has no infinity.
ANSWER_ALL, ANSWER_NONE = -sys.float_info.max, sys.float_info.max


@dataclass(frozen=True)
class Decisions:
    """`confidence` is the calibrated probability of `best_guess`; `score` ranks nodes, on a logit scale."""

    best_guess: IntArray
    confidence: FloatArray
    score: FloatArray
    accepted: BoolArray


class Threshold(Settings):
    """Answer a node when its score is at least `cut`.

    The score is the log-odds of the calibrated `confidence`, or the objective's own `selection` output.
    """

    temperature: float = Field(gt=0)
    score: Literal["confidence", "selection"] = "confidence"
    cut: float = ANSWER_ALL
    certificate: Certificate | None = None

    def decide(self, scores: Scores) -> Decisions:
        best_guess = scores.logits.argmax(axis=1)
        log_odds = _log_odds(scores.logits, best_guess, self.temperature)
        score = log_odds
        if self.score == "selection":
            assert scores.selection is not None, "this threshold belongs to a model with a selection output"
            score = scores.selection.astype(float)
        return Decisions(best_guess, _probability(log_odds), score, score >= self.cut)

    def describe(self) -> str:
        if self.cut == ANSWER_ALL:
            return "answers every node"
        if self.cut == ANSWER_NONE:
            return "answers no node"
        if self.score == "selection":
            return f"answers when its selection score is at least {self.cut:.3g}"
        return f"answers when it is at least {_probability(np.array(self.cut)):.1%} confident"


def _log_odds(logits: FloatArray, best_guess: IntArray, temperature: float) -> FloatArray:
    """log(p / (1 - p)) of the top class, which still ranks nodes where p itself has rounded to 1."""
    others = np.array(logits.T, dtype=float, order="C") / temperature
    top = best_guess, np.arange(len(best_guess))
    best, others[top] = others[top], -np.inf
    runner_up = others.max(axis=0)
    return best - runner_up - np.log(np.exp(others - runner_up).sum(axis=0))


def _probability(log_odds: FloatArray) -> FloatArray:
    return 1 / (1 + np.exp(-log_odds))
