"""A certificate records how a guarantee was tested, and puts the outcome into words."""

from nodecwr.core.settings import Settings


class RiskCertificate(Settings):
    """The outcome of testing an error rate. The counts are those of the cut that was chosen, or that failed.

    Where nothing is certified, `certifiable_risk` and `labels_needed` estimate what would be. `labels_needed` counts
    calibration nodes, and is None where more of them would not help. `pool_size` is the number of unlabelled nodes
    that the promise is about, and `pool_too_small` says that only their small number stood in its way.
    """

    certified: bool
    risk: float
    delta: float
    calibration_nodes: int
    accepted: int
    errors: int
    certifiable_risk: float | None = None
    labels_needed: int | None = None
    pool_size: int | None = None
    pool_too_small: bool = False

    def describe(self) -> str:
        """Return the promise, or why there is none."""
        risk = _percent(self.risk)
        confidence = _percent(1 - self.delta)
        evidence = (
            f"{self.errors:,} of {self.accepted:,} answers were wrong on {self.calibration_nodes:,} calibration nodes"
        )
        if self.certified:
            return f"With {confidence} confidence, at most {risk} of the answers are wrong ({evidence})."

        sentences = [
            f"Cannot certify an error rate of {risk} with {confidence} confidence, so every node is rejected: "
            f"{evidence}, at the most promising threshold."
        ]
        if self.pool_too_small:
            sentences.append(_small_pool_sentence(self.pool_size))
        if self.certifiable_risk:
            sentences.append(f"These labels could certify about {_percent(self.certifiable_risk)}.")
        if self.labels_needed:
            sentences.append(f"{risk} would take {self.labels_needed:,} calibration nodes or more.")
        else:
            sentences.append("Even the surest answers are wrong too often for more calibration nodes to help.")
        return " ".join(sentences)


class PrecisionCertificate(Settings):
    """The outcome of testing a precision.

    `flags_needed` is the fewest flagged calibration nodes that could pass for a large pool, with no mistake among them.
    The other fields are as in `RiskCertificate`.
    """

    certified: bool
    precision: float
    delta: float
    calibration_nodes: int
    flagged: int
    errors: int
    flags_needed: int
    labels_needed: int | None = None
    pool_size: int | None = None
    pool_too_small: bool = False

    def describe(self) -> str:
        """Return the promise, or why there is none."""
        precision = _percent(self.precision)
        confidence = _percent(1 - self.delta)
        evidence = f"{self.flagged - self.errors:,} of {self.flagged:,} flags on calibration nodes were right"
        if self.certified:
            return f"With {confidence} confidence, at least {precision} of the flags are right ({evidence})."

        sentences = [
            f"Cannot certify a precision of {precision} with {confidence} confidence, so no node is flagged: "
            f"{evidence}, at the most promising threshold."
        ]
        if self.pool_too_small:
            sentences.append(_small_pool_sentence(self.pool_size))
        else:
            sentences.append(
                f"It needs at least {self.flags_needed:,} positives among the {self.calibration_nodes:,} "
                "calibration nodes, and more for each wrong flag."
            )
        if self.labels_needed:
            sentences.append(f"It would take about {self.labels_needed:,} calibration nodes.")
        return " ".join(sentences)


class RecallCertificate(Settings):
    """The outcome of testing a recall. Of the `positives` among the calibration nodes, the cut clears `missed`."""

    certified: bool
    recall: float
    delta: float
    calibration_nodes: int
    positives: int
    missed: int
    positives_needed: int
    certifiable_recall: float | None = None
    pool_size: int | None = None
    pool_too_small: bool = False

    def describe(self) -> str:
        """Return the promise, or why there is none."""
        recall = _percent(self.recall)
        confidence = _percent(1 - self.delta)
        if self.certified:
            evidence = f"{self.missed:,} of {self.positives:,} among the calibration nodes were cleared"
            return f"With {confidence} confidence, at least {recall} of the positives are not cleared ({evidence})."

        sentences = [
            f"Cannot certify a recall of {recall} with {confidence} confidence, so no node is cleared: that needs "
            f"{self.positives_needed:,} positives among the calibration nodes, and there are {self.positives:,}."
        ]
        if self.pool_too_small:
            sentences.append(_small_pool_sentence(self.pool_size))
        if self.positives:
            sentences.append(f"Label {self.positives_needed / self.positives:.1f} times as many nodes.")
        if self.certifiable_recall:
            sentences.append(f"These labels could certify {_percent(self.certifiable_recall)}.")
        return " ".join(sentences)


Certificate = RiskCertificate | PrecisionCertificate | RecallCertificate


def _small_pool_sentence(pool_size: int | None) -> str:
    return f"That would do for many unlabelled nodes, but among {pool_size:,} a few unlucky ones could break it."


def _percent(share: float) -> str:
    return f"{100 * share:.4g}%"
