"""Which tables a graph's files hold: in a folder, a workbook, GraphML, or each in a file of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

from nodecwr.data.readers.delimited import Delimited
from nodecwr.data.readers.features import FeatureLists
from nodecwr.data.readers.options import FILES, TableOptions
from nodecwr.data.readers.sniffing import IsHeader
from nodecwr.data.readers.sources import Parquet, require_file
from nodecwr.data.readers.table import Table
from nodecwr.data.readers.workbook import Sheet, holds_a_table, sheet_names
from nodecwr.data.schema import folded
from nodecwr.errors import InputError
from nodecwr.files import PARQUET_SUFFIXES

Opener = Callable[[TableOptions, IsHeader], Table]

ROLES = ("nodes", "edges", "features", "labels")
_SHEETS = {  # NodeXL says vertices, and Kumu elements and connections
    **dict.fromkeys(("nodes", "node", "vertices", "elements"), "nodes"),
    **dict.fromkeys(("edges", "edge", "links", "connections"), "edges"),
    "features": "features",
    "labels": "labels",
    "link table": "link_table",
}


@dataclass
class Found:
    """Tables that are yet to be opened, since how to read the others depends on the nodes."""

    tables: dict[str, Opener] = field(default_factory=dict)
    """By role, such as nodes or link_table."""
    edges: dict[str, Opener] = field(default_factory=dict)
    """By name. `find_tables` moves DATA's own edge table here."""
    notes: list[str] = field(default_factory=list)


def find_tables(data: Path, options: TableOptions) -> Found:
    """Files that options name win over DATA's own tables."""
    if _holds_tables(data):
        members = {role: files for role in ROLES if (files := _members(data, role))}
        found = Found({role: partial(_open_member, files, role) for role, files in members.items()})
    else:
        found = _tables_in(data, "nodes")
    if "nodes" not in found.tables:
        raise InputError(f"{data} holds no file named nodes.*. Give the node table itself, with --edges.")
    found.tables |= {role: partial(_open, file, role) for role in FILES if (file := getattr(options, role))}
    found.edges = {name: partial(_open, file, "edges") for name, file in _by_name(options.edges).items()}
    if (own := found.tables.pop("edges", None)) and not found.edges:
        found.edges["edges"] = own
    return found


def inputs_of(data: Path, options: TableOptions) -> list[Path]:
    """Every file, or folder of parts, that might be read."""
    own = [file for role in ROLES for file in _members(data, role)] if _holds_tables(data) else [data]
    return [*own, *options.edges, *filter(None, (getattr(options, role) for role in FILES))]


def opened(table: Table) -> Opener:
    return lambda options, is_header: table


def _holds_tables(data: Path) -> bool:
    """Whether DATA is a folder of tables, rather than one file or one table's parts."""
    if not data.is_dir():
        return False
    parts = (path for path in data.iterdir() if path.suffix.lower() in PARQUET_SUFFIXES or "=" in path.name)
    return any(_members(data, role) for role in ROLES) or not (data.suffix.lower() in PARQUET_SUFFIXES or any(parts))


def _members(folder: Path, role: str) -> list[Path]:
    """Those named as `role`, with any extensions and in any letter case."""
    return sorted(path for path in folder.iterdir() if path.name.lower().partition(".")[0] == role)


def _by_name(files: Sequence[Path]) -> dict[str, Path]:
    """Each edge file under the name that a model knows its kind by, which holds in any folder and format."""
    named: dict[str, Path] = {}
    for file in files:
        stem = Path(file.name.removesuffix(".gz").removesuffix(".bz2").removesuffix(".zst")).stem
        if stem in named:
            raise InputError(
                f"--edges {named[stem]} and {file} have the same name. Each file is a kind of edge, known by its "
                "name: rename one, or join them if they are one kind."
            )
        named[stem] = file
    return named


def _open_member(files: list[Path], role: str, options: TableOptions, is_header: IsHeader) -> Table:
    if files[1:]:
        option = "as DATA" if role == "nodes" else f"with --{role}"
        raise InputError(
            f"{files[0].parent} holds both {files[0].name} and {files[1].name}. Name the one to use {option}."
        )
    return _open(files[0], role, options, is_header)


def _open(path: Path, role: str, options: TableOptions, is_header: IsHeader) -> Table:
    if not (opener := _tables_in(path, role).tables.get(role)):
        raise InputError(f"{path} holds nodes and edges, so give it as DATA.")
    return opener(options, is_header)


def _tables_in(path: Path, role: str) -> Found:
    """By the file's extension. Where it holds one table, that has `role`."""
    suffixes = [suffix.lower() for suffix in path.suffixes]
    if not path.is_dir():
        require_file(path)
    if path.is_dir() or path.suffix.lower() in PARQUET_SUFFIXES:
        return Found({role: opened(Parquet(path))})
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _sheets(path, role)
    if ".graphml" in suffixes[-2:] and path.suffix.lower() in (".graphml", ".gz", ".bz2", ".zst"):
        from nodecwr.data.readers.networks import read_graphml, tables_of  # imports networkx

        return Found(dict(zip(ROLES, map(opened, tables_of(read_graphml(path), str(path))), strict=False)))
    if role == "features" and ".json" in path.name.lower():
        return Found({role: lambda options, _: FeatureLists.from_json(path, options.encoding or "utf-8")})
    return Found({role: partial(Delimited, path)})


def _sheets(path: Path, role: str) -> Found:
    names = sheet_names(path)
    sheets = {role: names[0]} if len(names) == 1 else {}
    for known, own in _SHEETS.items() if names[1:] else ():
        for name in names:
            if folded(name) == known:
                sheets.setdefault(own, name)
    if role not in sheets:
        tables = list(islice((name for name in names if name not in sheets.values() and holds_a_table(path, name)), 2))
        if len(tables) != 1:
            raise InputError(
                f'{path} has the sheets {", ".join(names[:20])}. Rename the one to read "{role.replace("_", " ")}"'
                + (', and any that lists the edges "edges".' if role == "nodes" else ".")
            )
        sheets[role] = tables[0]
    found = Found({own: partial(Sheet, path, name) for own, name in sheets.items()})
    if unread := [name for name in names if name not in sheets.values()]:
        found.notes.append(f"Sheets that are not read: {', '.join(unread[:20])}")
    return found
