"""A column's profile is what a model remembers of one input, and tells how a new observation of it differs."""

from collections.abc import Sequence
from heapq import nlargest
from math import sqrt
from typing import NamedTuple, Self

import numpy as np

from nodecwr.core.settings import Settings
from nodecwr.core.types import FloatArray
from nodecwr.data.columns import Column
from nodecwr.diagnostics.near_misses import NearMisses
from nodecwr.diagnostics.observations import Observation, observe_column
from nodecwr.diagnostics.scale import TIME_UNIT_FACTOR, ScaleGap
from nodecwr.findings import Finding

# Tighter limits would catch more broken input, and refuse more that has only drifted. All were set by judgement.
MIN_CELLS = 20  # must be expected, before their absence or their scale refuses an input
_MAX_REMAINING = 0.02  # of the fit's filled share; a column that keeps no more is blank
_NOTICEABLE_SHARE = 0.2  # of the rows; a smaller change is not reported
_HARDLY_OVERLAPS = 0.85  # a Kolmogorov-Smirnov distance
_NOTICEABLE_LENGTH_FACTOR = 1.2  # between the usual lengths of vectors

_QUANTILE_LEVELS = np.linspace(0.05, 0.95, 19)
_QUARTILES = slice(4, None, 5)  # their positions among those levels
_MAX_STORED_CATEGORIES = 20


class Change(NamedTuple):
    """A change is a way in which an input differs from the fit's. A broken one is refused, unless drift is allowed."""

    text: Finding
    broken: bool = False


class Quantiles(Settings):
    """These are 19 quantiles of some numbers, and the share of the numbers that are at most each, which ties raise."""

    values: list[float]
    shares: list[float]
    rows: int

    @classmethod
    def of(cls, numbers: FloatArray | None) -> Self | None:
        """Return the quantiles, or None if there are no numbers."""
        if numbers is None or not len(numbers):
            return None
        numbers = np.sort(numbers)
        values = np.quantile(numbers, _QUANTILE_LEVELS, method="lower")
        shares = numbers.searchsorted(values, "right") / len(numbers)
        return cls(values=values.tolist(), shares=shares.round(4).tolist(), rows=len(numbers))

    @property
    def quartiles(self) -> FloatArray:
        """These are the lower quartile, the median and the upper quartile."""
        return np.array(self.values[_QUARTILES])

    def distance(self, numbers: FloatArray) -> float:
        """Return the Kolmogorov-Smirnov distance at these quantiles, or 0 if chance could explain it."""
        numbers = np.sort(numbers)
        slack = 1e-6 * np.abs(self.values)  # so that a tie outlasts a change of precision
        up_to = numbers.searchsorted(self.values + slack, "right") / len(numbers)
        below = numbers.searchsorted(self.values - slack, "left") / len(numbers)
        # The second term sees numbers that fell below a tie, where the shares up to it have not changed.
        distance = float(max(np.abs(up_to - self.shares).max(), (below - _QUANTILE_LEVELS).max()))
        return distance if distance > _gap_by_chance(self.rows, len(numbers)) else 0


class ColumnProfile(Settings):
    """This is the fit's `Observation` of one input, in the form that is stored. A check whose field is None is skipped.

    It holds no key, id or text, and only such categories as the model's encoder holds too.
    """

    rows: int
    filled: float
    exact: bool = True
    """If false, the profile is a cautious guess, good only for telling that an input is broken."""
    numbers: Quantiles | None = None
    """These are the quantiles of the observation's `values`."""
    sizes: Quantiles | None = None
    """These are the quantiles of its `magnitudes`."""
    known: float | None = None
    """This is its share of `recognised` rows."""
    commonest: dict[str, float] = {}  # noqa: RUF012
    """These are the largest of its `category_shares`."""
    near_miss_share: float = 0
    """The fit's own rows had this share of near misses, as ids do in which letter case matters."""

    @classmethod
    def of(cls, column: Column, categories: Sequence[str] | None) -> Self:
        """Return the profile of a column of numbers, or else of categories, of which the model knows `categories`."""
        return cls.of_observation(observe_column(column, categories))

    @classmethod
    def of_observation(cls, observed: Observation) -> Self:
        """Return the profile of an input of any kind."""
        commonest = nlargest(_MAX_STORED_CATEGORIES, observed.category_shares.items(), key=lambda item: item[1])
        sizes = Quantiles.of(observed.magnitudes)
        misses = _near_misses(observed, sizes)
        return cls(
            rows=observed.rows,
            filled=observed.filled,
            numbers=Quantiles.of(observed.values),
            sizes=sizes,
            known=observed.recognised,
            commonest={category: round(share, 4) for category, share in commonest},
            near_miss_share=misses.share if misses else 0,
        )

    def change(self, title: str, observed: Observation) -> Change | None:
        """Return the gravest way in which the input `title` differs from the fit's, or None if it is like it."""
        checks = (
            self._wholly_blank,
            self._other_scale,
            self._more_near_misses,
            self._less_recognised,
            self._other_text_length,
            self._shifted_numbers,
            self._shifted_categories,
            self._shifted_blanks,
        )
        mild_change = None
        for check in checks:
            change = check(title, observed)
            if change and change.broken:
                return change
            mild_change = mild_change or change
        return mild_change

    def _wholly_blank(self, title: str, observed: Observation) -> Change | None:
        if observed.filled > _MAX_REMAINING * self.filled or observed.rows * self.filled < MIN_CELLS:
            return None
        return Change(self._blank_finding(title, observed), observed.kind.blank_is_broken)

    def _other_scale(self, title: str, observed: Observation) -> Change | None:
        gap = self._scale_gap(observed)
        if gap is None:
            return None
        fields = {"input": title, "now": gap.median_now, "fitted": gap.median_fitted}
        scale = observed.kind.scale
        if (scale == "values" and gap.is_other_unit()) or (scale == "dates" and gap.is_other_time_unit()):
            template = (
                "{input} seems to be in other units: its usual size is {now:.4g}, against {fitted:.4g} in the fit."
            )
            return Change(Finding("other_scale", template, **fields), broken=True)
        if scale == "vector lengths" and gap.factor >= _NOTICEABLE_LENGTH_FACTOR:
            template = (
                "{input} seems to be rescaled: its vectors' usual length is {now:.4g}, against {fitted:.4g} in the fit."
            )
            return Change(Finding("other_scale", template, **fields), broken=gap.is_other_unit(may_be_constant=True))
        return None

    def _other_text_length(self, title: str, observed: Observation) -> Change | None:
        gap = self._scale_gap(observed) if observed.kind.scale == "text lengths" else None
        if gap is None or not gap.is_other_unit():
            return None
        template = "{input} has texts of another length: {now:.4g} words as a rule, against {fitted:.4g} in the fit."
        return Change(Finding("other_scale", template, input=title, now=gap.median_now, fitted=gap.median_fitted))

    def _scale_gap(self, observed: Observation) -> ScaleGap | None:
        """Return how the magnitudes differ from the fit's, or None if they are too few or chance could explain it."""
        magnitudes = observed.magnitudes
        if self.sizes is None or magnitudes is None or len(magnitudes) < MIN_CELLS:
            return None
        distance = self.sizes.distance(magnitudes)
        if not distance:
            return None
        quartiles = np.quantile(magnitudes, _QUANTILE_LEVELS[_QUARTILES], method="lower")
        return ScaleGap(self.sizes.quartiles, quartiles, hardly_overlap=self.exact and distance >= _HARDLY_OVERLAPS)

    def _more_near_misses(self, title: str, observed: Observation) -> Change | None:
        """A single near miss is reported, since chance makes none, unless the fit had about as many."""
        misses = _near_misses(observed, self.sizes)
        if misses is None or misses.share <= 2 * self.near_miss_share:
            return None
        finding = Finding(misses.kind, misses.template, input=title, percent=100 * misses.share)
        return Change(finding, self._is_unrecognisable(observed) and observed.kind.broken_up_to is not None)

    def _less_recognised(self, title: str, observed: Observation) -> Change | None:
        if not self.known or observed.recognised is None or not observed.filled:
            return None
        kind = observed.kind
        expected = self.known / self.filled  # of the filled rows
        fields = {
            "input": title,
            "expected": expected,
            "recognised": observed.recognised / observed.filled,
            "unknown": observed.filled - observed.recognised,
            "example": next(iter(observed.category_shares), ""),
        }
        if self._is_unrecognisable(observed):
            finding = Finding("unrecognised", kind.unrecognisable or kind.unrecognised, **fields)
            return Change(finding, kind.broken_up_to is not None)
        if self._is_noticeable(expected * observed.filled - observed.recognised, observed):
            return Change(Finding("unrecognised", kind.unrecognised, **fields))
        return None

    def _is_unrecognisable(self, observed: Observation) -> bool:
        """Return whether the model recognises next to nothing, of enough cells that it should have."""
        if not self.known or observed.recognised is None:
            return False
        expected = observed.filled * self.known / self.filled
        limit = expected * (observed.kind.broken_up_to or 0)
        return observed.recognised <= limit and observed.rows * expected >= MIN_CELLS

    def _shifted_numbers(self, title: str, observed: Observation) -> Change | None:
        values = observed.values
        if not self.exact or self.numbers is None or values is None or not len(values):
            return None
        if self.numbers.distance(values) <= _NOTICEABLE_SHARE:
            return None
        if observed.kind.scale == "dates":
            return Change(Finding("moved_dates", "{input} has moved away from the fit's dates.", input=title))
        low, high = np.quantile(values, [0.25, 0.75], method="lower").tolist()
        fit_low, _, fit_high = self.numbers.quartiles.tolist()
        template = (
            "{input} has shifted: half of its values lie from {low:.4g} to {high:.4g}, "
            "against {fit_low:.4g} to {fit_high:.4g} in the fit."
        )
        return Change(Finding("shifted", template, input=title, low=low, high=high, fit_low=fit_low, fit_high=fit_high))

    def _shifted_categories(self, title: str, observed: Observation) -> Change | None:
        shares = observed.category_shares
        gaps = {category: abs(shares[category] - fitted) for category, fitted in self.commonest.items()}
        if not gaps or not self._is_noticeable(max(gaps.values()), observed):
            return None
        name = max(gaps, key=gaps.__getitem__)
        template = '{input} is "{category}" in {now:.0%} of the rows, against {fitted:.0%} in the fit.'
        return Change(
            Finding("shifted", template, input=title, category=name, now=shares[name], fitted=self.commonest[name])
        )

    def _shifted_blanks(self, title: str, observed: Observation) -> Change | None:
        if not self._is_noticeable(abs(observed.filled - self.filled), observed):
            return None
        return Change(self._blank_finding(title, observed))

    def _blank_finding(self, title: str, observed: Observation) -> Finding:
        if self.exact:
            template = "{input} is blank in {now:.0%} of the rows ({fitted:.0%} in the fit)."
        else:
            template = "{input} is blank in {now:.0%} of the rows."
        return Finding("blank", template, input=title, now=1 - observed.filled, fitted=1 - self.filled)

    def _is_noticeable(self, gap: float, observed: Observation) -> bool:
        """Return whether a gap between two shares of the rows is large, and larger than chance would make it."""
        return self.exact and gap > max(_NOTICEABLE_SHARE, _gap_by_chance(self.rows, observed.rows))


def _near_misses(observed: Observation, fitted_sizes: Quantiles | None) -> NearMisses | None:
    """Return the rows that are respelled, or else those that alone are in other units.

    The second can be told only where the fit's magnitudes were all much alike, as a clock's readings are.
    """
    magnitudes = observed.magnitudes
    if magnitudes is None or not len(magnitudes) or fitted_sizes is None or fitted_sizes.rows < MIN_CELLS:
        return observed.near_misses
    lowest = fitted_sizes.values[0]
    highest = fitted_sizes.values[-1]
    if highest > 2 * lowest:
        return None
    is_stray = (magnitudes >= TIME_UNIT_FACTOR * lowest) | (magnitudes <= highest / TIME_UNIT_FACTOR)
    template = "{input} seems to be in other units in {percent:.3g}% of the rows: they are hundreds of times off."
    return NearMisses(observed.filled * float(is_stray.mean()), "partly_other_scale", template)


def _gap_by_chance(rows: int, other_rows: int) -> float:
    """Return the gap between two samples' shares that chance exceeds about once in a million times.

    The Kolmogorov-Smirnov bound for a chance of α is √(ln(2 / α) / 2 × (1 / rows + 1 / other_rows)).
    """
    return sqrt(7 * (1 / rows + 1 / other_rows))
