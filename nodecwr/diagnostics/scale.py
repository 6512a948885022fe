"""This module tells whether two samples of an input differ as they would if one were in other units."""

import numpy as np

from nodecwr.core.types import FloatArray

# Smaller factors would catch nearer units, and refuse more input that has only drifted. All were set by judgement.
_UNIT_FACTOR = 4
_NEAR_UNIT_FACTOR = 1.5  # is enough, as between miles and kilometres, if the samples hardly overlap
TIME_UNIT_FACTOR = 500  # under that between seconds and milliseconds, since dates also move on
_MIN_CLOCK_MAGNITUDE = 1e8  # Seconds since 1970 passed this in 1973, and no count of days or steps comes near it.
_MAX_CONSTANT_SPREAD = 0.01  # of the median


class ScaleGap:
    """A scale gap compares the three quartiles of an input's magnitudes in the fit with those that it has now."""

    def __init__(self, fitted: FloatArray, now: FloatArray, hardly_overlap: bool) -> None:
        self.median_fitted = float(np.median(fitted))
        self.median_now = float(np.median(now))
        self._smaller, self._larger = sorted([fitted, now], key=np.median)
        self._hardly_overlap = hardly_overlap

    @property
    def factor(self) -> float:
        """This is the ratio of the larger median to the smaller."""
        return float(np.median(self._larger) / np.median(self._smaller))

    def is_other_unit(self, may_be_constant: bool = False) -> bool:
        """Return whether the magnitudes differ as if by a factor, which stretches their spread as well.

        `may_be_constant` is for the lengths of vectors, which have no spread to stretch if they were normalised.
        """
        if self._all_differ_by(_UNIT_FACTOR):
            return True
        if not self._hardly_overlap or self.factor < _NEAR_UNIT_FACTOR:
            return False
        if may_be_constant and (_is_constant(self._smaller) or _is_constant(self._larger)):
            return True
        return self._is_stretched_by(_NEAR_UNIT_FACTOR)

    def is_other_time_unit(self) -> bool:
        """Return whether dates differ by more than the passing of time explains.

        A count of steps from 0 may grow by any factor, but that does not stretch its spread. A clock's reading cannot.
        """
        is_clock = bool(np.median(self._larger) >= _MIN_CLOCK_MAGNITUDE)
        return self._all_differ_by(TIME_UNIT_FACTOR) and (is_clock or self._is_stretched_by(TIME_UNIT_FACTOR))

    def _all_differ_by(self, factor: float) -> bool:
        return bool((self._larger >= factor * self._smaller).all())

    def _is_stretched_by(self, factor: float) -> bool:
        return bool(np.ptp(self._larger) >= factor * np.ptp(self._smaller) > 0)


def _is_constant(quartiles: FloatArray) -> bool:
    return bool(np.ptp(quartiles) < _MAX_CONSTANT_SPREAD * np.median(quartiles))
