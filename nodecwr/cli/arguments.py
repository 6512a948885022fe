"""The arguments that several commands share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, Token

from nodecwr.data.readers.options import TableOptions
from nodecwr.errors import InputError

DEFAULT_OUT = Path("runs")
Flag = Annotated[bool, Parameter(negative=())]
DeviceFlag = Literal["cpu", "cuda"] | None


def _share(_type: object, tokens: Sequence[Token]) -> float:
    text = tokens[0].value
    try:
        return float(f"{text[:-1].strip()}e-2" if text.endswith("%") else text)
    except ValueError:
        raise ValueError("Write it as 0.05 or as 5%.") from None


Share = Annotated[float | None, Parameter(converter=_share)]


@dataclass(frozen=True, kw_only=True)
class TableFlags(TableOptions):
    ends: str | None = None
    """The edge table's columns of source and target, as A,B, by name or position."""
    unlabelled: Annotated[Sequence[str], Parameter(allow_leading_hyphen=True)] = ()
    """A label that means "no label", such as unknown or -1. May be repeated. Give '' to keep such words as classes."""
    no_header: Annotated[bool | None, Parameter(negative="--header")] = None
    """Whether the first row holds data or column names, where that is not plain to see."""


Tables = Annotated[TableFlags, Parameter(name="*", group="Tables", negative=(), show_default=False)]
NO_OPTIONS = TableFlags()


def key_values(words: Iterable[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words:
        key, _, value = (part.strip() for part in word.partition("="))
        if not (key and value):
            raise InputError(f'"{word}" should be KEY=VALUE, such as lr=0.01. An edge table is given with --edges.')
        if pairs.setdefault(key, value) != value:
            raise InputError(f"{key} is given twice, as {pairs[key]} and as {value}. A sweep takes {key}=A,B.")
    return pairs
