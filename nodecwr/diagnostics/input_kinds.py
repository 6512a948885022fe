"""Every input is compared with the fit's in the same way. This table says what each kind of input may do unrefused."""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class InputKind:
    """An input's kind says which differences from the fit show that it is broken. Any other is only reported."""

    blank_is_broken: bool = True
    scale: Literal["values", "dates", "vector lengths", "text lengths"] = "values"
    """This says what the input's magnitudes measure. Dates grow by nature, and a text's length is no unit."""
    broken_up_to: float | None = None
    """It is broken if the model recognises at most this part of what it did in the fit. None means never."""
    unrecognised: str = ""
    """This template is for an input of which the model recognises less than in the fit."""
    unrecognisable: str = ""
    """This one is for an input of which it recognises next to nothing. By default the first serves."""


NUMBERS = InputKind()
DATES = InputKind(blank_is_broken=False, scale="dates")

CATEGORIES = InputKind(
    broken_up_to=0,
    unrecognised="{input} has a category that the fit never saw in {unknown:.0%} of the rows.",
    unrecognisable='{input} has only categories that the fit never saw; it knew such as "{example}".',
)
# These are categories such as "2024 Q1", which are all new in time.
PERIODS = InputKind(blank_is_broken=False, unrecognised="{input} has moved away from the fit's dates.")

# New cards and devices come all the time, and still join their nodes.
KEYS = InputKind(
    blank_is_broken=False,
    unrecognised="{input} has keys with no flag from the fit in {unknown:.0%} of the rows. They still join nodes.",
    unrecognisable=(
        "{input} has none of the keys that the fit saw shared. They still join nodes. If they are the same keys, "
        "write them as for the fit, letter case included."
    ),
)

# A key to a table is recognised if it finds its row there.
FOREIGN_KEYS = InputKind(
    broken_up_to=0,
    unrecognised="{input} is blank or finds no row in {unknown:.0%} of the rows. Is its table up to date?",
    unrecognisable="{input} finds no row at all, unlike in the fit. Write its ids as the table that it names does.",
)

# Another topic keeps a language's function words, and another language keeps names and numbers. The tenth was set
# by judgement, low enough to spare the first; a language that shares more words with the fit's is only reported.
TEXT = InputKind(
    blank_is_broken=False,
    scale="text lengths",
    broken_up_to=0.1,
    unrecognised=(
        "{input} may be in another language or on another subject: {recognised:.0%} of its words were common in the "
        "fit, against {expected:.0%} there."
    ),
)
EMBEDDED_TEXT = replace(TEXT, broken_up_to=None)  # a text model may well know the other language

# A tenth, by judgement: the fit itself has about 1% of its vectors outside the region that is recognised.
VECTORS = InputKind(
    scale="vector lengths",
    broken_up_to=0.1,
    unrecognised=(
        "{input} may come from another embedding model, or have its positions in another order: {recognised:.0%} of "
        "its rows lie where the fit's did, against {expected:.0%} there."
    ),
)
# Among a few coordinates, or a matrix of measurements, one position that moves on takes every row out of that region.
COORDINATES = replace(VECTORS, broken_up_to=None)

SPARSE_FEATURES = InputKind(
    unrecognised=(
        "{input} may have another vocabulary, or its columns in another order: {recognised:.0%} of its entries are in "
        "columns that the fit often saw, against {expected:.0%} there."
    ),
)
