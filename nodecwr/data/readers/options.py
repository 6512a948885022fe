"""Table options say how to read tables. The command line builds its flags from them, so this module stays light."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import timedelta
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import Any, Literal, ParamSpec, Self, TypeAlias, TypeVar

from nodecwr.errors import InputError, unknown
from nodecwr.findings import Option

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Parameters = ParamSpec("_Parameters")

ColumnName: TypeAlias = str | int  # a name, or a position
FilePath: TypeAlias = str | PathLike[str]
Span: TypeAlias = str | float | timedelta  # such as "14d", or a number in the unit of the times
OneOrMore: TypeAlias = _Item | Sequence[_Item]

REPEATED_OPTIONS = ("unlabelled", "drop", "categorical", "text", "link")
REPEATED_FILE_OPTIONS = ("edges", "table", "labels")
SINGLE_FILE_OPTIONS = ("features", "link_table")


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """These options say how to read tables. A column is a name, in any letter case, or a position from 0."""

    edges: Sequence[Path] = ()
    """An edge table. May be repeated, one for each kind of edge. Without any, nearest neighbours are joined."""
    table: Sequence[Path] = ()
    """Another table, named by its file, whose rows describe the cases, such as their merchants. May be repeated."""
    features: Path | None = None
    """Sparse features: JSON lists of ids for each node, or a table of node, feature and value."""
    labels: Sequence[Path] = ()
    """A table of node ids and their labels, maybe with the split. May be repeated. Verdicts add to the other labels."""
    label: str | None = None
    """The column of classes, by name or position (0 first, -1 last). Blank cells are unlabelled."""
    id: str | None = None
    """The column of node ids, by name or position."""
    ends: str | tuple[str, ...] | None = None
    """The edge table's columns of source and target, as A,B, by name or position."""
    unlabelled: Sequence[str] = ()
    """A label that means "no label", such as unknown or -1. May be repeated. Give '' to keep such words as classes."""
    drop: Sequence[str] = ()
    """A column to leave out. May be repeated."""
    categorical: Sequence[str] = ()
    """A column to read as categories even where its cells are numbers. May be repeated."""
    text: Sequence[str] = ()
    """A column to read as free text, even where its cells repeat. May be repeated."""
    text_model: str | None = None
    """Also embed text with this sentence-transformers model: a name on a model hub, or a folder."""
    link: Sequence[str] = ()
    """A column of keys, such as a card, which joins nodes. TABLE.COLUMN=TABLE is a key to a table. May be repeated."""
    link_table: Path | None = None
    """A table of node and key: nodes with the same key are joined."""
    time: str | None = None
    """The column that says when, in every table that has it. No score then depends on anything after its decision."""
    wait: str | None = None
    """How long after its time a case is decided, as 90s, 8h or 14d, or a number for times in numbers. By default 0."""
    label_delay: str | None = None
    """How long after its case's time a label is known. By default, just after the decision."""
    merge_labels: bool = False
    """Read labels that differ only in spelling, such as Spam and spam, as one class."""
    directed: bool = False
    """Pass messages only from each edge's source to its target."""
    neighbour_features: bool = False
    """Also describe each node by its neighbours' ids. Often more accurate, but it ties the model to this graph."""
    no_header: bool | None = None
    """Whether the first row holds data rather than column names."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the numbers leave it open."""
    encoding: str | None = None
    """The character encoding of text files, such as cp1252 or utf-16, if it is not UTF-8."""

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """Return the options for a caller's keywords, with paths for files and tuples for what may be repeated."""
        known = [field.name for field in fields(cls)]
        for name in keywords:
            if name not in known:
                raise unknown("table option", name, known)
        if keywords.get("decimal") not in (None, ".", ","):
            raise unknown("decimal mark", keywords["decimal"], ".,")
        options = dict(keywords)
        for name in REPEATED_OPTIONS:
            options[name] = _as_texts(keywords.get(name))
        for name in SINGLE_FILE_OPTIONS:
            options[name] = _as_path(name, keywords.get(name))
        for name in "label", "id", "time", "wait", "label_delay":
            if keywords.get(name) is not None:
                options[name] = str(keywords[name])
        for name in REPEATED_FILE_OPTIONS:
            options[name] = _as_paths(name, keywords.get(name))
        options["ends"] = _end_names(keywords.get("ends"))
        return cls(**options)

    @classmethod
    def among(cls, arguments: Mapping[str, Any], *, with_files: bool) -> Self:
        """Return the options among a function's arguments. Without `with_files`, tables are frames, and no options."""
        names = [field.name for field in fields(cls)]
        if not with_files:
            names = [name for name in names if name not in (*REPEATED_FILE_OPTIONS, *SINGLE_FILE_OPTIONS)]
        return cls.of({name: arguments[name] for name in names})

    def given(self) -> dict[str, Any]:
        """Return the options that differ from their defaults, with paths that hold from any folder."""
        given = {name: value for name, value in vars(self).items() if value != getattr(TableOptions, name)}
        for name in SINGLE_FILE_OPTIONS:
            if name in given:
                given[name] = Path(given[name]).absolute()
        for name in REPEATED_FILE_OPTIONS:
            if name in given:
                given[name] = [Path(file).absolute() for file in given[name]]
        if self.encoding == "utf-8":
            del given["encoding"]
        return given


class HeaderOption(Option):
    """This is `no_header=False`, which the command line spells `--header`."""

    def as_flag(self) -> str:
        """Return the option as it is written in a shell."""
        return "--header"


def suggests_keywords(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Make a function answer a misspelt keyword with an `InputError` that names the nearest one that it has."""
    known = [name for name in inspect.signature(function).parameters if name not in ("cls", "self")]

    @wraps(function)
    def checked(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        for name in keywords:
            if name not in known:
                raise unknown("keyword", name, known)
        return function(*arguments, **keywords)

    return checked


def _as_texts(values: Any) -> tuple[str, ...]:
    if values is None:
        return ()
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    return tuple(map(str, values))


def _as_path(option: str, file: Any) -> Path | None:
    if not isinstance(file, str | PathLike | None):
        template = "{option} takes a path, not {type}. Give frames to Graph.from_pandas."
        raise InputError.of("wrong_type", template, option=Option(option), type=type(file).__name__)
    return Path(file) if file else None


def _as_paths(option: str, files: Any) -> tuple[Path, ...]:
    if not isinstance(files, list | tuple):
        files = [files]
    paths = [_as_path(option, file) for file in files]
    return tuple(path for path in paths if path is not None)


def _end_names(ends: Any) -> tuple[str, ...] | None:
    if isinstance(ends, str):
        ends = [name.strip() for name in ends.split(",")]
    names = _as_texts(ends)
    if len(names) not in (0, 2):
        template = "{option}: name two columns, the source and the target, as A,B."
        raise InputError.of("bad_ends", template, option=Option("ends", ",".join(names)))
    return names or None
