"""This module chooses the weights with which a blend sums its members' logits. It is stacking, by log-loss."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy  # loads scipy.optimize, which is slow to import, on first use
from pydantic import Field, NonNegativeFloat
from scipy.special import log_softmax

from nodecwr.core.settings import Settings
from nodecwr.core.types import FloatArray, IntArray

# Squared penalties draw the shares towards being equal and the offsets towards 0. They are added to the summed
# log-loss, so they steady a mix that few labels choose and hardly bias one that many do. Set by judgement.
SHARE_PENALTY = 2.0
OFFSET_PENALTY = 4.0
# Labels that are close in time go together, so however many they are, a few periods say little about which member will
# do best in the next. Set by judgement.
SHARE_PENALTY_PER_LABEL_IN_TIME = 0.02
# A member with less of the total share is not worth the time that it takes to score. Set by judgement.
MIN_SHARE = 0.03
LEVELLING_STEPS = 20  # of iterative scaling, by judgement; each closes a good part of the gap that is left


class Mix(Settings):
    """A mix holds a non-negative weight for each member's logits, and an offset for each class.

    The blend's logits are offsets + Σ_m shares[m] · logits[m]. The shares need not sum to 1.
    """

    shares: tuple[NonNegativeFloat, ...] = Field(min_length=1)
    offsets: tuple[float, ...] = (0,)

    @classmethod
    def fit(
        cls,
        logits: Sequence[FloatArray],
        labels: IntArray,
        among: Sequence[bool] | None = None,
        least_gain: float = 0,
        in_time: bool = False,
    ) -> Self:
        """Return the mix with the least log-loss, given each member's logits (nodes, classes) for labelled nodes.

        A member gets no share if `among` rules it out, or if its share would be slight. The least useful members are
        then dropped one by one, for as long as the loss has risen by no more than the fraction `least_gain` in all.
        With `in_time`, the shares stay closer to being equal.
        """
        penalty = SHARE_PENALTY + (SHARE_PENALTY_PER_LABEL_IN_TIME * len(labels) if in_time else 0)
        all_logits = np.stack(logits, dtype=np.float64)
        members = np.arange(len(logits)) if among is None else np.flatnonzero(among)
        best = _minimise_log_loss(all_logits, labels, members, penalty)

        is_slight = best.shares < MIN_SHARE * best.shares.sum()
        if is_slight.any():
            best = _minimise_log_loss(all_logits, labels, best.members[~is_slight], penalty)

        highest_loss = (1 + least_gain) * best.loss
        while least_gain and len(best.members) > 1:
            subsets = [best.members[best.members != member] for member in best.members]
            solutions = [_minimise_log_loss(all_logits, labels, subset, penalty) for subset in subsets]
            smaller = min(solutions, key=lambda solution: solution.loss)
            if smaller.loss > highest_loss:
                break
            best = smaller

        shares = np.zeros(len(logits))
        shares[best.members] = best.shares
        return cls(shares=tuple(shares), offsets=tuple(best.offsets))

    def of(self, logits: Sequence[FloatArray]) -> FloatArray:
        """Return the blend's logits, given each member's."""
        total = np.array(self.offsets, np.float32)
        for share, member_logits in zip(self.shares, logits, strict=True):
            total = total + share * member_logits
        return total

    def only(self, members: Sequence[int]) -> "Mix":
        """Return the mix of these members alone, in this order."""
        return Mix(shares=tuple(self.shares[member] for member in members), offsets=self.offsets)

    def averaged_with(self, other: "Mix", weight: float) -> "Mix":
        """Return weight · self + (1 - weight) · other."""
        shares = weight * np.array(self.shares) + (1 - weight) * np.array(other.shares)
        offsets = weight * np.array(self.offsets) + (1 - weight) * np.array(other.offsets)
        return Mix(shares=tuple(shares), offsets=tuple(offsets))


def levelled(logits: FloatArray, labels: IntArray) -> FloatArray:
    """Return the logits plus the offsets under which each class is predicted as often as it occurs in `labels`."""
    counts = np.bincount(labels, minlength=logits.shape[1])
    for _ in range(LEVELLING_STEPS):
        expected = np.exp(log_softmax(logits, axis=1)).sum(axis=0)
        logits = logits + np.log((counts + 1) / (expected + 1)).astype(logits.dtype)
    return logits


class _Solution(NamedTuple):
    members: IntArray
    shares: FloatArray  # one for each of `members`
    offsets: FloatArray
    loss: float


def _minimise_log_loss(all_logits: FloatArray, labels: IntArray, members: IntArray, share_penalty: float) -> _Solution:
    """Fit shares and offsets for some of the members in `all_logits`, which is (members, nodes, classes)."""
    logits = all_logits[members]
    num_members, _, num_classes = logits.shape
    one_hot = labels[:, None] == np.arange(num_classes)
    # The parameters are the shares, and then the offsets.
    equal_shares = np.full(num_members, 1 / num_members)
    prior = np.concatenate([equal_shares, np.zeros(num_classes)])
    penalties = np.array([share_penalty] * num_members + [OFFSET_PENALTY] * num_classes)
    bounds = [(0, None)] * num_members + [(None, None)] * num_classes

    def loss_and_gradient(parameters: FloatArray) -> tuple[float, FloatArray]:
        blended = np.einsum("m,mnk->nk", parameters[:num_members], logits) + parameters[num_members:]
        log_probabilities = log_softmax(blended, axis=1)
        residuals = np.exp(log_probabilities) - one_hot
        gradient = np.concatenate([np.einsum("nk,mnk->m", residuals, logits), residuals.sum(0)])
        deviation = parameters - prior
        loss = -log_probabilities[one_hot].sum() + penalties @ deviation**2
        return loss, gradient + 2 * penalties * deviation

    result = scipy.optimize.minimize(loss_and_gradient, prior, jac=True, bounds=bounds)
    shares, offsets = np.split(result.x, [num_members])
    if not shares.any():
        shares = equal_shares / 100  # no member beats the offsets alone, but a blend needs one that has a share
    return _Solution(members, shares, offsets, result.fun)
