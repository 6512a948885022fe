"""A timeline tells what the rows with one key added up to at any moment, without reading a later row.

Each statistic is one pass over the sorted rows, so a key with a million rows costs no more than a million keys. A sum
starts afresh for each key, and so has the same bits whatever other or later rows the table has.
"""

from functools import cached_property

import numpy as np
from numpy import ndarray

from nodecwr.core.compile import kernel
from nodecwr.core.types import FloatArray, IntArray

NO_MOMENT = -1


class Timeline:
    """A timeline groups rows by key, and puts each key's rows in order of time.

    The rows with one key and one time form a moment. They count alike, so that their order changes nothing.
    `moments_at` finds a moment, and the other methods sum up its key's rows up to and including it.

    Args:
        keys: each row's key, from 0.
        times: each row's time.
    """

    def __init__(self, keys: IntArray, times: FloatArray) -> None:
        order = times.argsort(kind="stable")
        order = order[keys[order].argsort(kind="stable")]
        keys = keys[order]
        times = times[order]
        starts_moment = np.ones(len(order), bool)
        starts_moment[1:] = (keys[1:] != keys[:-1]) | (times[1:] != times[:-1])

        self._moment_of_row = np.empty(len(order), np.int64)
        self._moment_of_row[order] = starts_moment.cumsum() - 1
        self._times = times[starts_moment]
        self._keys = keys[starts_moment]
        self._key_starts = np.append(0, np.bincount(self._keys).cumsum())
        self._sizes = np.bincount(self._moment_of_row).astype(np.float64)

    def moments_at(self, keys: IntArray, times: FloatArray) -> IntArray:
        """Return the latest moment of each key that is no later than its time, or `NO_MOMENT`."""
        return _latest_moments(self._key_starts, self._times, keys.astype(np.int64), times)

    def count(self, moments: IntArray) -> FloatArray:
        """Return the number of rows."""
        return self._counts[moments]

    def sum(self, values: FloatArray, moments: IntArray, half_life: float = np.inf) -> FloatArray:
        """Return the sum of the rows' values, none of which may be NaN.

        A row's weight halves with every `half_life` rows that follow it. With 0, only the latest moment counts.
        """
        totals = np.bincount(self._moment_of_row, values, len(self._times)).astype(np.float64)
        decay = 0.5 ** (1 / half_life) if half_life else 0.0
        return _running_sums(self._key_starts, totals, self._sizes, decay)[moments]

    def mean(self, values: FloatArray, moments: IntArray, half_life: float = np.inf) -> FloatArray:
        """Return the mean of the values that are not NaN, weighted as in `sum`. It is NaN if there are none."""
        is_filled = ~np.isnan(values)
        weights = self.sum(is_filled, moments, half_life)
        return self.sum(np.where(is_filled, values, 0), moments, half_life) / np.where(weights > 0, weights, np.nan)

    def maximum(self, values: FloatArray, moments: IntArray) -> FloatArray:
        """Return the largest value, or NaN if there is none."""
        maxima = np.full(len(self._times), np.nan)
        np.fmax.at(maxima, self._moment_of_row, values)
        return _running_maxima(self._key_starts, maxima)[moments]

    def time_before(self, moments: IntArray, steps: int) -> FloatArray:
        """Return the time of the key's moment that lies so many before each of these, or -inf if it has too few."""
        earlier = np.where(moments - steps >= self._first_moments[moments], moments - steps, NO_MOMENT)
        return np.append(self._times, -np.inf)[earlier]

    def first_time(self, moments: IntArray) -> FloatArray:
        """Return the time of the key's first row, or NaN for `NO_MOMENT`."""
        return np.append(self._times, np.nan)[self._first_moments[moments]]

    # These arrays, like the kernels' results, end in one more entry, which `NO_MOMENT` indexes.

    @cached_property
    def _counts(self) -> FloatArray:
        return _running_sums(self._key_starts, self._sizes, self._sizes, 1.0)

    @cached_property
    def _first_moments(self) -> IntArray:
        return np.append(self._key_starts[self._keys], len(self._keys))


@kernel
def _latest_moments(key_starts: ndarray, moment_times: ndarray, keys: ndarray, times: ndarray) -> ndarray:
    moments = np.full(len(keys), NO_MOMENT, np.int64)
    for query, key in enumerate(keys):
        if 0 <= key < len(key_starts) - 1:
            start = key_starts[key]
            num_earlier = np.searchsorted(moment_times[start : key_starts[key + 1]], times[query], side="right")
            if num_earlier:
                moments[query] = start + num_earlier - 1
    return moments


@kernel
def _running_sums(key_starts: ndarray, totals: ndarray, sizes: ndarray, decay: float) -> ndarray:
    sums = np.zeros(len(totals) + 1)
    for key in range(len(key_starts) - 1):
        running = 0.0
        for moment in range(key_starts[key], key_starts[key + 1]):
            factor = decay if sizes[moment] == 1 else decay ** sizes[moment]  # the power is slow, and seldom needed
            running = running * factor + totals[moment]
            sums[moment] = running
    return sums


@kernel
def _running_maxima(key_starts: ndarray, maxima: ndarray) -> ndarray:
    results = np.full(len(maxima) + 1, np.nan)
    for key in range(len(key_starts) - 1):
        running = np.nan
        for moment in range(key_starts[key], key_starts[key + 1]):
            running = np.fmax(running, maxima[moment])
            results[moment] = running
    return results
