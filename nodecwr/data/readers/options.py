"""The options that say how to read tables. The command line builds its flags from them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from nodecwr.errors import InputError, unknown

REPEATED = ("unlabelled", "drop", "categorical", "text", "link")
FILES = ("features", "labels", "link_table")


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """How to read tables. A column is a name, in any letter case, or a position from 0; -1 is the last."""

    edges: Sequence[Path] = ()
    """An edge table. May be repeated, one for each kind of edge. Without any, nearest neighbours are joined."""
    features: Path | None = None
    """Sparse features: JSON lists of ids for each node, or a table of node, feature and value."""
    labels: Path | None = None
    """A table of node ids and their labels. It may hold the split too."""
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
    """A column of keys, such as a card: nodes with the same key are joined. May be repeated."""
    link_table: Path | None = None
    """A table of node and key: nodes with the same key are joined."""
    time: str | None = None
    """The column that says when. Later nodes then validate and test, and it is no feature."""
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
    def of(cls, options: Mapping[str, Any]) -> Self:
        """From a Python caller's keywords, which the command line has not checked."""
        known = [field.name for field in fields(cls)]
        if stray := sorted(options.keys() - known):
            raise unknown("table option", stray[0], known)
        if options.get("decimal") not in (None, ".", ","):
            raise unknown("decimal mark", options["decimal"], ".,")
        listed = {key: _listed(options[key]) for key in REPEATED if key in options}
        ends = options.get("ends")
        ends = _listed([end.strip() for end in ends.split(",")] if isinstance(ends, str) else ends)
        if len(ends) not in (0, 2):
            raise InputError(f"--ends {','.join(ends)}: name two columns, the source and the target, as A,B.")
        edges = options.get("edges")
        edges = [_path("edges", file) for file in (edges if isinstance(edges, list | tuple) else [edges])]
        files = {key: _path(key, options.get(key)) for key in FILES}
        return cls(**{**options, **listed, **files, "edges": tuple(filter(None, edges)), "ends": ends or None})

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults, with paths that hold from any folder."""
        files: dict[str, Any] = {key: Path(file).absolute() for key in FILES if (file := getattr(self, key))}
        files |= {"edges": [Path(file).absolute() for file in self.edges]} if self.edges else {}
        changed = {key: value for key, value in vars(self).items() if value != getattr(TableOptions, key)} | files
        return {key: value for key, value in changed.items() if (key, value) != ("encoding", "utf-8")}


def _listed(values: Any) -> tuple[str, ...]:
    if values is None:
        return ()
    return tuple(map(str, values if isinstance(values, Iterable) and not isinstance(values, str) else [values]))


def _path(option: str, file: Any) -> Path | None:
    if not isinstance(file, str | PathLike | None):
        raise InputError(f"{option} takes a path, not {type(file).__name__}. Give frames to Graph.from_pandas.")
    return Path(file) if file else None
