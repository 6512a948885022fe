"""A finding is something that a user is told: a note, a warning or the cause of an error.

It is data, with a kind and fields, so that code never has to read its English. It is also a string, worded for
Python. The command line words the same finding with flags.
"""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Option:
    """An option that a finding mentions, with the value to give it, if any.

    `Option("drop", "age")` reads `drop='age'` in Python and `--drop age` on the command line.
    `Option("overwrite", True)` reads `overwrite=True` and `--overwrite`.
    `Option("label")` reads `label=` and `--label`.
    """

    name: str
    value: Any = None

    def as_keyword(self) -> str:
        """Return the option as it is written in a Python call."""
        if self.value is None:
            return f"{self.name}="
        return f"{self.name}={self.value!r}"

    def as_flag(self) -> str:
        """Return the option as it is written in a shell."""
        flag = "--" + self.name.replace("_", "-")
        if self.value is None or self.value is True:
            return flag
        return f"{flag} {shlex.quote(str(self.value))}"


@dataclass(frozen=True)
class _Wordings:
    """This is the text of a stored finding, which is kept in both of its wordings."""

    keywords: str
    flags: str

    def as_keyword(self) -> str:
        return self.keywords

    def as_flag(self) -> str:
        return self.flags


class Finding(str):
    """A sentence made from a `str.format` template and its fields.

    A user's text belongs in the fields and never in the template, where its braces would be read as placeholders.
    A field may be an `Option`, another finding, or any value that `str.format` takes.

    Example:
        >>> leak = Finding("leaking_column", "Pass {drop}.", drop=Option("drop", "age"))
        >>> leak, leak.with_flags(), leak.kind
        ("Pass drop='age'.", 'Pass --drop age.', 'leaking_column')
    """

    kind: str
    template: str
    fields: dict[str, Any]

    def __new__(cls, kind: str, template: str, /, **fields: Any) -> Self:
        values = {name: _with_keywords(value) for name, value in fields.items()}
        finding = super().__new__(cls, template.format(**values))
        finding.kind = kind
        finding.template = template
        finding.fields = fields
        return finding

    def __getnewargs_ex__(self) -> tuple[tuple[str, str], dict[str, Any]]:
        return (self.kind, self.template), self.fields

    def with_flags(self) -> str:
        """Return the sentence as the command line words it."""
        return self.template.format(**{name: with_flags(value) for name, value in self.fields.items()})

    def to_json(self) -> dict[str, Any]:
        """Return its kind, both wordings, and those of its fields that are plain text or whole numbers."""
        plain_fields = {name: value for name, value in self.fields.items() if type(value) in (str, int, bool)}
        return {"kind": self.kind, "text": str(self), "text_with_flags": self.with_flags(), "fields": plain_fields}

    @classmethod
    def from_json(cls, stored: "str | dict[str, Any]") -> "Finding":
        """Reverse `to_json`. Plain text, such as a user's own note, becomes a finding of the kind `other`."""
        if isinstance(stored, Finding):
            return stored
        if isinstance(stored, str):
            return cls("other", "{_stored}", _stored=_Wordings(stored, stored))
        wordings = _Wordings(stored["text"], stored["text_with_flags"])
        return cls(stored["kind"], "{_stored}", _stored=wordings, **stored["fields"])

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, _handler: Any) -> Any:
        """Let a stored record have findings among its fields."""
        from pydantic_core import core_schema  # `nodecwr --help` does without it

        serializer = core_schema.plain_serializer_function_ser_schema(lambda text: cls.from_json(text).to_json())
        return core_schema.no_info_plain_validator_function(cls.from_json, serialization=serializer)


def with_flags(value: Any) -> Any:
    """Word a finding or an option for the command line, and return any other value as it is."""
    if isinstance(value, Finding):
        return value.with_flags()
    if isinstance(value, Option | _Wordings):
        return value.as_flag()
    return value


def join_findings(kind: str, parts: Iterable[str | Option], separator: str = " ") -> Finding:
    """Join findings, options and plain text. Unlike `str.join`, this keeps the parts as data."""
    fields = {f"part{number}": part for number, part in enumerate(parts)}
    template = separator.join(f"{{{name}}}" for name in fields)
    return Finding(kind, template, **fields)


def _with_keywords(value: Any) -> Any:
    return value.as_keyword() if isinstance(value, Option | _Wordings) else value
