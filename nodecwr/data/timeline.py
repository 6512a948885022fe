"""A timeline tells what the rows with one key added up to at any moment, without reading a later row.

Each statistic is one pass over the sorted rows, so a key with a million rows costs no more than a million keys. A sum
starts afresh for each key, and so has the same bits whatever other or later rows the table has.
"""

from functools import cached_property

import numpy as np
from numpy import ndarray

from nodecwr.core.compile import kernel
from nodecwr.core.types import BoolArray, FloatArray, IntArray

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
        return self._sums(values, half_life)[moments]

    def mean(self, values: FloatArray, moments: IntArray, half_life: float = np.inf) -> FloatArray:
        """Return the mean of the values that are not NaN, weighted as in `sum`. It is NaN if there are none."""
        is_filled = ~np.isnan(values)
        weights = self.sum(is_filled, moments, half_life)
        return self.sum(np.where(is_filled, values, 0), moments, half_life) / np.where(weights > 0, weights, np.nan)

    def maximum(self, values: FloatArray, moments: IntArray) -> FloatArray:
        """Return the largest value, or NaN if there is none."""
        return self._maxima(values)[moments]

    def time_before(self, moments: IntArray, steps: int | IntArray) -> FloatArray:
        """Return the time of the key's moment that lies so many before each of these, or -inf if it has too few."""
        earlier = np.where(moments - steps >= self._first_moments[moments], moments - steps, NO_MOMENT)
        return self._times_or_never[earlier]

    def first_time(self, moments: IntArray) -> FloatArray:
        """Return the time of the key's first row, or NaN for `NO_MOMENT`."""
        return np.where(moments == NO_MOMENT, np.nan, self._times_or_never[self._first_moments[moments]])

    # These arrays, like the kernels' results, end in one more entry, which `NO_MOMENT` indexes.

    def _sums(self, values: FloatArray, half_life: float) -> FloatArray:
        totals = np.bincount(self._moment_of_row, values, len(self._times)).astype(np.float64)
        return _running_sums(self._key_starts, totals, self._sizes, _decay(half_life))

    def _maxima(self, values: FloatArray) -> FloatArray:
        maxima = np.full(len(self._times), np.nan)
        np.fmax.at(maxima, self._moment_of_row, values)
        return _running_maxima(self._key_starts, maxima)

    @cached_property
    def _counts(self) -> FloatArray:
        return _running_sums(self._key_starts, self._sizes, self._sizes, 1.0)

    @cached_property
    def _times_or_never(self) -> FloatArray:
        return np.append(self._times, -np.inf)

    @cached_property
    def _first_moments(self) -> IntArray:
        return np.append(self._key_starts[self._keys], len(self._keys))


class RecordedTimeline(Timeline):
    """This timeline keeps the running values of every statistic that it is asked for, so that it can be continued.

    Args:
        key_ids: a number for each key, by which another graph knows it too.
    """

    def __init__(self, keys: IntArray, times: FloatArray, key_ids: IntArray) -> None:
        super().__init__(keys, times)
        self.running_values: list[FloatArray] = []
        self._keys_by_id = key_ids.argsort()
        self._sorted_ids = key_ids[self._keys_by_id]

    def keys_with(self, key_ids: IntArray) -> IntArray:
        """Return the key that has each id, or -1."""
        if not len(self._sorted_ids):
            return np.full(len(key_ids), -1)
        positions = self._sorted_ids.searchsorted(key_ids).clip(max=len(self._sorted_ids) - 1)
        return np.where(self._sorted_ids[positions] == key_ids, self._keys_by_id[positions], -1)

    def _sums(self, values: FloatArray, half_life: float) -> FloatArray:
        self.running_values.append(super()._sums(values, half_life))
        return self.running_values[-1]

    def _maxima(self, values: FloatArray) -> FloatArray:
        self.running_values.append(super()._maxima(values))
        return self.running_values[-1]


class ContinuedTimeline(Timeline):
    """This is a recorded timeline with more rows, at a cost that depends on those alone.

    It must be asked for the same statistics as the recorded one was, in the same order. Its moments have the shape
    (2, queries): the recorded timeline's, and those of the new rows.

    Args:
        keys, times, key_ids: as for `RecordedTimeline`.
        is_new: whether each row is missing from `recorded`. The other rows, and their values, are ignored.
    """

    def __init__(
        self, recorded: RecordedTimeline, keys: IntArray, times: FloatArray, key_ids: IntArray, is_new: BoolArray
    ) -> None:
        self._old = recorded
        self._old_values = iter(recorded.running_values)
        self._old_keys = np.append(recorded.keys_with(key_ids), -1)  # a key of -1 indexes the appended -1
        self._is_new = is_new
        self._new = new = Timeline(keys[is_new], times[is_new])

        # These place each new moment among the old ones.
        old_keys = self._old_keys[new._keys]
        self._old_before = recorded.moments_at(old_keys, np.nextafter(new._times, -np.inf))
        self._old_before[new._times == -np.inf] = NO_MOMENT
        old_counts = recorded.count(recorded.moments_at(old_keys, new._times))
        self._old_counts = np.append(old_counts, 0)
        self._old_ties = old_counts - recorded.count(self._old_before)
        is_first = new._first_moments[:-1] == np.arange(len(old_counts))
        self._old_since_last = np.where(is_first, 0, np.diff(old_counts, prepend=0))

    def moments_at(self, keys: IntArray, times: FloatArray) -> IntArray:
        return np.array([self._old.moments_at(self._old_keys[keys], times), self._new.moments_at(keys, times)])

    def count(self, moments: IntArray) -> FloatArray:
        return self._old.count(moments[0]) + self._new.count(moments[1])

    def sum(self, values: FloatArray, moments: IntArray, half_life: float = np.inf) -> FloatArray:
        """Add to the old sum what the new rows change: their own values, and the fading of the old rows before them.

        That change fades with every later row, as any value does, so it is a running sum itself.
        """
        old_moments, new_moments = moments
        old_sums = next(self._old_values)
        new = self._new
        if half_life == np.inf:
            return old_sums[old_moments] + new.sum(values[self._is_new], new_moments)
        decay = _decay(half_life)
        totals = np.bincount(new._moment_of_row, values[self._is_new], len(new._times))
        faded = old_sums[self._old_before] * decay**self._old_ties * (1 - decay**new._sizes)
        changes = _running_sums(new._key_starts, totals - faded, new._sizes + self._old_since_last, decay)
        num_later = self._old.count(old_moments) - self._old_counts[new_moments]
        return old_sums[old_moments] + changes[new_moments] * decay**num_later

    def maximum(self, values: FloatArray, moments: IntArray) -> FloatArray:
        return np.fmax(next(self._old_values)[moments[0]], self._new.maximum(values[self._is_new], moments[1]))

    def time_before(self, moments: IntArray, steps: int | IntArray) -> FloatArray:
        all_steps = np.arange(int(steps) + 1)
        old_times = self._old.time_before(moments[0, :, None], all_steps)
        new_times = self._new.time_before(moments[1, :, None], all_steps)
        times = np.sort(np.hstack([old_times, new_times]))
        times[:, 1:][times[:, 1:] == times[:, :-1]] = -np.inf  # a time that both have is one moment
        return np.sort(times)[:, -1 - steps]

    def first_time(self, moments: IntArray) -> FloatArray:
        return np.fmin(self._old.first_time(moments[0]), self._new.first_time(moments[1]))


def _decay(half_life: float) -> float:
    return 0.5 ** (1 / half_life) if half_life else 0.0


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
