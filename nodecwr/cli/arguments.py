"""These are the arguments that several commands share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter, Token

from nodecwr.cli.brief_help import names_unless_help_all
from nodecwr.data.readers.options import TableOptions
from nodecwr.errors import InputError
from nodecwr.findings import Option

DEFAULT_OUT = Path("runs")
Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
DeviceFlag = Literal["cpu", "cuda"] | None


def _parse_share(_type: object, tokens: Sequence[Token]) -> float:
    text = tokens[0].value
    if text.endswith("%"):
        text = text.removesuffix("%").strip() + "e-2"  # dividing by 100 could round differently from writing 0.07
    try:
        return float(text)
    except ValueError:
        raise ValueError("Write it as 0.05 or as 5%.") from None


Share = Annotated[float | None, Parameter(converter=_parse_share)]


@dataclass(frozen=True, kw_only=True)
class TableFlags(TableOptions):
    # These three table options are parsed differently as flags. Each docstring is that flag's help.
    ends: str | None = None
    """The edge table's columns of source and target, as A,B, by name or position."""
    unlabelled: Annotated[Sequence[str], Parameter(allow_leading_hyphen=True)] = ()
    """A label that means "no label", such as unknown or -1. May be repeated. Give '' to keep such words as classes."""
    no_header: Annotated[bool | None, Parameter(negative="--header")] = None
    """Whether the first row holds data or column names, where that is not plain to see."""


TABLES_GROUP = Group("Reading tables", help_formatter=names_unless_help_all)
AsTableFlags = Parameter(name="*", group=TABLES_GROUP, negative=(), show_default=False)
Tables = Annotated[TableFlags, AsTableFlags]
NO_OPTIONS = TableFlags()


def key_values(words: Iterable[str]) -> dict[str, str]:
    """Return the KEY=VALUE words of a command line as a mapping, with the values still as text."""
    pairs: dict[str, str] = {}
    for word in words:
        key, _, value = (part.strip() for part in word.partition("="))
        if not (key and value):
            template = '"{word}" should be KEY=VALUE, such as lr=0.01. An edge table is given with {edges}.'
            raise InputError.of("not_key_value", template, word=word, edges=Option("edges"))
        if key in pairs and pairs[key] != value:
            template = "{key} is given twice, as {first} and as {second}. A sweep takes {key}=A,B."
            raise InputError.of("repeated_key", template, key=key, first=pairs[key], second=value)
        pairs[key] = value
    return pairs
