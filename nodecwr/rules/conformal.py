"""Split conformal prediction gives each node a set of classes that holds its true one with probability 1 - α.

Each class of each node has a nonconformity score, and a set holds the classes whose score is at most a quantile of the
calibration nodes' true classes' scores. A node is answered if its set holds exactly one class.
"""

import zlib
from dataclasses import replace
from math import ceil
from typing import Literal, Self

import numpy as np
import scipy  # loads scipy.special on first use
from pydantic import model_validator
from scipy.sparse import csr_array

from nodecwr.core.types import Aim, FloatArray, IntArray, Scores
from nodecwr.rules.confidence_scores import log_odds
from nodecwr.rules.groups import PromisingRule
from nodecwr.rules.guarantee import refuse_base_rate
from nodecwr.rules.rule import HIGHEST_CUT, Decisions, Evidence, Probability, Threshold

NEIGHBOUR_WEIGHT = 0.5  # of DAPS, as in Zargarbashi et al. (2023)
# Calibration nodes and others draw their random numbers apart.
CALIBRATION_STREAM, DECISION_STREAM = range(2)


class ConformalRule(PromisingRule):
    """This rule makes prediction sets, by the nonconformity score that `set_score` names."""

    name: Literal["conformal"] = "conformal"
    alpha: Probability = 0.1
    set_score: Literal["lac", "aps", "daps"] = "lac"

    @model_validator(mode="after")
    def _require_random_labels(self) -> Self:
        refuse_base_rate(self.base_rate, "prediction set")
        return self

    @classmethod
    def fields_for(cls, aim: Aim) -> list[str]:
        return [field for field in super().fields_for(aim) if field != "score"]

    @property
    def reads_graph(self) -> bool:
        return self.set_score == "daps"

    def calibrate_probabilities(self, evidence: Evidence) -> Threshold:
        val_scores, _ = evidence.val
        # Each fit gets random numbers of its own, so that seeds stay independent.
        seed = zlib.crc32(np.ascontiguousarray(val_scores.logits, np.float32).tobytes())
        return super().calibrate_probabilities(evidence).replace(set_seed=seed)

    def calibrate_for_fold(self, evidence: Evidence, of_model: Threshold) -> Threshold:
        """A quantile cannot fail as a test can, and it only suits the probabilities that it was taken of."""
        return self.calibrate(evidence)

    def labels_needed(self, num_groups: int) -> int:
        """The promise is an average, so it has no δ for the groups to share."""
        return ceil(round(1 / self.alpha - 1, 9))

    def certify(self, evidence: Evidence, threshold: Threshold, num_groups: int) -> Threshold:
        assert evidence.calibration, "the conformal rule needs calibration nodes"
        scores, labels = evidence.calibration
        of_true_class = self.nonconformity(scores, threshold, CALIBRATION_STREAM)[np.arange(len(labels)), labels]
        rank = ceil(round((len(labels) + 1) * (1 - self.alpha), 9))
        # With too few calibration nodes for that rank, only the set of all classes keeps the promise.
        quantile = np.sort(of_true_class)[rank - 1] if rank <= len(labels) else HIGHEST_CUT
        return threshold.replace(set_quantile=float(quantile))

    def nonconformity(self, scores: Scores, threshold: Threshold, stream: int) -> FloatArray:
        """Return each node's score for each class, which is lower for a class that fits it better."""
        rng = np.random.default_rng([threshold.set_seed, stream])
        if self.set_score == "daps":
            assert scores.graph and scores.nodes is not None, "this rule needs every node's scores"
            probabilities = self._probabilities(scores.every_node(), threshold)
            return diffuse(aps(probabilities, rng.random(len(probabilities))), scores.graph.edge_index)[scores.nodes]
        probabilities = self._probabilities(scores, threshold)
        if self.set_score == "aps":
            return aps(probabilities, rng.random(len(probabilities)))
        return 1 - probabilities  # LAC (Sadinle et al., 2019)

    def decide(self, scores: Scores, threshold: Threshold) -> Decisions:
        assert threshold.set_quantile is not None
        decisions = super().decide(scores, threshold)
        quantiles = np.reshape(threshold.for_nodes("set_quantile", decisions.groups), (-1, 1))
        sets = self.nonconformity(scores, threshold, DECISION_STREAM) <= quantiles
        accepted = sets.sum(axis=1) == 1
        # With DAPS, the one class of a set need not be the likeliest.
        best_guess = np.where(accepted, sets.argmax(axis=1), decisions.best_guess)
        confidence = scipy.special.expit(log_odds(self.calibrated(scores, threshold), best_guess))
        return replace(decisions, best_guess=best_guess, confidence=confidence, accepted=accepted, sets=sets)

    def describe_cuts(self, threshold: Threshold) -> str:
        return f"answers when its {100 * (1 - self.alpha):.4g}% prediction set holds one class"

    def _probabilities(self, scores: Scores, threshold: Threshold) -> FloatArray:
        """These are float64, since float32 would tie the nodes that are nearly certain."""
        return scipy.special.softmax(self.calibrated(scores, threshold), axis=1)


def aps(probabilities: FloatArray, uniform: FloatArray) -> FloatArray:
    """Return the total probability of the likelier classes, plus a random share of the class's own.

    These are the adaptive prediction sets of Romano et al. (2020). `uniform` has a number from 0 to 1 for each node.
    """
    order = np.argsort(-probabilities, axis=1, kind="stable")
    descending = np.take_along_axis(probabilities, order, axis=1)
    scores = np.empty_like(probabilities)
    np.put_along_axis(scores, order, descending.cumsum(axis=1) - uniform[:, None] * descending, axis=1)
    return scores


def diffuse(scores: FloatArray, edge_index: IntArray) -> FloatArray:
    """Mix each node's scores with the mean of its neighbours', as DAPS does. An isolated node keeps its own."""
    senders, receivers = edge_index
    adjacency = csr_array((senders != receivers, (receivers, senders)), shape=(len(scores), len(scores)))
    degrees = adjacency.sum(axis=1)[:, None]
    neighbour_means = np.where(degrees > 0, adjacency @ scores / np.maximum(degrees, 1), scores)
    return (1 - NEIGHBOUR_WEIGHT) * scores + NEIGHBOUR_WEIGHT * neighbour_means
