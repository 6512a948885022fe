"""A near miss is a category or key that the model would recognise, had a spreadsheet or an export not respelled it."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nodecwr.core.types import BoolArray, FloatArray

_MAX_LOST_ZEROS = 6  # by judgement; each is one more spelling to look up


class NearMisses(NamedTuple):
    """This share of the rows would be recognised but for one cause, which a finding's kind and template name."""

    share: float
    kind: str
    template: str


def _with_lost_zeros(value: str) -> Iterator[str]:
    if value.isdigit():
        yield from ("0" * count + value for count in range(1, _MAX_LOST_ZEROS + 1))


def _without_added_zeros(value: str) -> Iterator[str]:
    if value.isdigit():
        yield value.lstrip("0")


def _in_other_cases(value: str) -> Iterator[str]:
    yield from (value.lower(), value.upper(), value.title(), value.capitalize())


_RESPELLINGS = [
    (
        _with_lost_zeros,
        "lost_leading_zeros",
        "{input} has lost its leading zeros: {percent:.3g}% of the rows would match the fit's values with them. "
        "Export the column as text.",
    ),
    (
        _without_added_zeros,
        "added_leading_zeros",
        "{input} has gained leading zeros: {percent:.3g}% of the rows would match the fit's values without them.",
    ),
    (
        _in_other_cases,
        "other_letter_case",
        "{input} has values that differ from the fit's only in letter case, and so match none of them, in "
        "{percent:.3g}% of the rows. Write them as for the fit.",
    ),
]


def near_misses(
    unknown_values: Sequence[str], row_shares: FloatArray, recognises: Callable[[list[str]], BoolArray]
) -> NearMisses | None:
    """Return the respelling that would have most rows recognised, or None if none helps.

    Args:
        unknown_values: distinct values that the model does not recognise.
        row_shares: the share of the rows that hold each.
        recognises: tells which of some values the model knows. It may know only their hashes, so every spelling
            is tried, instead of bringing both sides into one form.
    """
    best = None
    for respell, kind, template in _RESPELLINGS:
        origins = []
        spellings = []
        for position, value in enumerate(unknown_values):
            for spelling in set(respell(value)) - {value, ""}:
                origins.append(position)
                spellings.append(spelling)
        if not spellings:
            continue
        matched = np.unique(np.array(origins)[recognises(spellings)])
        share = float(row_shares[matched].sum())
        if share > (best.share if best else 0):
            best = NearMisses(share, kind, template)
    return best
