"""This module finds the tables that a graph's files hold: in a folder, a workbook, GraphML, or one to a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

from nodecwr.data.readers.columnar import FEATHER_SUFFIXES, ColumnarTable
from nodecwr.data.readers.delimited import DelimitedTable
from nodecwr.data.readers.features import FeatureListTable
from nodecwr.data.readers.options import SINGLE_FILE_OPTIONS, TableOptions
from nodecwr.data.readers.sniffing import IsHeader
from nodecwr.data.readers.table import Table, require_file, table_name_of, unpacked_name
from nodecwr.data.readers.workbook import SheetTable, holds_a_table, sheet_names
from nodecwr.data.schema import ReadingRules, folded
from nodecwr.errors import InputError
from nodecwr.files import PARQUET_SUFFIXES
from nodecwr.findings import Finding, Option

Opener = Callable[[TableOptions, IsHeader], Table]

_ROLES_IN_FOLDERS = ("nodes", "edges", "features", "labels")
_SHEET_NAMES_OF_ROLE = {  # NodeXL says vertices, and Kumu says elements and connections
    "nodes": ("nodes", "node", "vertices", "elements"),
    "edges": ("edges", "edge", "links", "connections"),
    "features": ("features",),
    "labels": ("labels",),
    "link_table": ("link table",),
}


@dataclass
class UnopenedTables:
    """A graph's tables are opened one by one, since whether the others have a header depends on the nodes' ids."""

    by_role: dict[str, Opener] = field(default_factory=dict)
    """The tables of nodes, features and link_table, and DATA's own of labels."""
    named_labels: list[Opener] = field(default_factory=list)
    """The tables of labels that were given beside DATA."""
    edges: dict[str, Opener] = field(default_factory=dict)
    """The edge tables, by the name of their kind."""
    describing: dict[str, Opener] = field(default_factory=dict)
    """The tables whose rows describe the cases, by name."""
    notes: list[Finding] = field(default_factory=list)

    def add_named_files(self, options: TableOptions, rules: ReadingRules) -> None:
        """Let the files that options name replace DATA's own tables. If DATA's edges stay, they move to `edges`."""
        for role in SINGLE_FILE_OPTIONS:
            file = getattr(options, role)
            if file:
                self.by_role[role] = partial(_open_file, file, role, rules)
        self.named_labels = [partial(_open_file, file, "labels", rules) for file in options.labels]
        for kind, file in _files_by_name("edges", options.edges).items():
            self.edges[kind] = partial(_open_file, file, "edges", rules)
        for name, file in _files_by_name("table", options.table).items():
            self.describing[name] = partial(_open_file, file, "table", rules)
        edges_of_data = self.by_role.pop("edges", None)
        if edges_of_data and not self.edges:
            self.edges["edges"] = edges_of_data


def find_tables(data: Path, options: TableOptions, rules: ReadingRules) -> UnopenedTables:
    """Return the tables of DATA and those that options name, which replace DATA's own."""
    if _is_folder_of_tables(data):
        tables = UnopenedTables()
        for role in _ROLES_IN_FOLDERS:
            files = _files_named(data, role)
            if files:
                tables.by_role[role] = partial(_open_only_file, files, role, rules)
    else:
        tables = _tables_in_file(data, "nodes", rules)
    if "nodes" not in tables.by_role:
        template = "{folder} holds no file named nodes.*. Give the node table itself, with {edges}."
        raise InputError.of("no_node_table", template, folder=str(data), edges=Option("edges"))
    tables.add_named_files(options, rules)
    return tables


def inputs_of(data: Path, options: TableOptions) -> list[Path]:
    """Return every file, or folder of parts, that might be read. The node table comes first."""
    files = [data]
    if _is_folder_of_tables(data):
        files = [file for role in _ROLES_IN_FOLDERS for file in _files_named(data, role)]
    named_files = [getattr(options, role) for role in SINGLE_FILE_OPTIONS]
    return [*files, *options.edges, *options.table, *options.labels, *(file for file in named_files if file)]


def already_open(table: Table) -> Opener:
    """Return an opener for a table whose header needs no judging."""
    return lambda options, is_header: table


def _is_folder_of_tables(data: Path) -> bool:
    """Return whether DATA is a folder with a file for each table, and not one file or one table's parts."""
    if not data.is_dir():
        return False
    if any(_files_named(data, role) for role in _ROLES_IN_FOLDERS):
        return True
    has_parts = any(path.suffix.lower() in PARQUET_SUFFIXES or "=" in path.name for path in data.iterdir())
    return not has_parts and data.suffix.lower() not in PARQUET_SUFFIXES


def _files_named(folder: Path, role: str) -> list[Path]:
    """Return the folder's entries that are named for a role, with any extensions and in any letter case."""
    return sorted(path for path in folder.iterdir() if path.name.lower().partition(".")[0] == role)


def _files_by_name(option: str, files: Sequence[Path]) -> dict[str, Path]:
    """Return each of an option's files under the name that a model knows its table by."""
    file_of_name: dict[str, Path] = {}
    for file in files:
        name = table_name_of(file)
        if name in file_of_name:
            raise InputError.of(
                "same_edge_kind" if option == "edges" else "same_table_name",
                "{option}: {first} and {second} have the same name. Each file is {what}, known by its name: "
                "rename one, or join them if they are one kind.",
                option=Option(option),
                first=str(file_of_name[name]),
                second=str(file),
                what="a kind of edge" if option == "edges" else "a table",
            )
        file_of_name[name] = file
    return file_of_name


def _open_only_file(
    files: list[Path], role: str, rules: ReadingRules, options: TableOptions, is_header: IsHeader
) -> Table:
    if len(files) > 1:
        way = "as DATA" if role == "nodes" else Finding("way_out", "with {option}", option=Option(role))
        template = "{folder} holds both {first} and {second}. Name the one to use {way}."
        fields = {"folder": str(files[0].parent), "first": files[0].name, "second": files[1].name}
        raise InputError.of("two_tables", template, **fields, way=way)
    return _open_file(files[0], role, rules, options, is_header)


def _open_file(path: Path, role: str, rules: ReadingRules, options: TableOptions, is_header: IsHeader) -> Table:
    tables = _tables_in_file(path, role, rules)
    if role not in tables.by_role:
        raise InputError.of("whole_graph", "{path} holds nodes and edges, so give it as DATA.", path=str(path))
    return tables.by_role[role](options, is_header)


def _tables_in_file(path: Path, role: str, rules: ReadingRules) -> UnopenedTables:
    """Return a file's tables, in the format that its extension names. If it holds one table, that has `role`."""
    if not path.is_dir():
        require_file(path)
    if path.is_dir() or path.suffix.lower() in (*PARQUET_SUFFIXES, *FEATHER_SUFFIXES):
        table = ColumnarTable(path, rules, with_index=role in ("nodes", "labels", "table"))
        return UnopenedTables({role: already_open(table)})
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _tables_in_workbook(path, role, rules)
    if unpacked_name(path).suffix.lower() == ".graphml":
        from nodecwr.data.readers.graphml import read_graphml  # these two import networkx
        from nodecwr.data.readers.networks import network_tables

        nodes, edges = network_tables(read_graphml(path, rules), str(path))
        return UnopenedTables({"nodes": already_open(nodes), "edges": already_open(edges)})
    if role == "features" and ".json" in path.name.lower():
        return UnopenedTables({role: lambda options, _: FeatureListTable.from_json(path, options.encoding or "utf-8")})
    return UnopenedTables({role: partial(DelimitedTable, path)})


def _tables_in_workbook(path: Path, role: str, rules: ReadingRules) -> UnopenedTables:
    visible, hidden = sheet_names(path)
    sheets = visible if rules.follows_metadata else [*visible, *hidden]
    sheet_of_role = {role: sheets[0]} if len(sheets) == 1 else _sheets_named_for_roles(sheets)
    if role not in sheet_of_role:
        sheet_of_role[role] = _only_other_table(path, role, sheets, taken=list(sheet_of_role.values()))
    tables = UnopenedTables()
    for sheet_role, sheet in sheet_of_role.items():
        tables.by_role[sheet_role] = partial(SheetTable, path, sheet, rules)
    unread = [sheet for sheet in visible if sheet not in sheet_of_role.values()]
    if unread:
        tables.notes.append(
            Finding("unread_sheets", "Sheets that are not read: {sheets}", sheets=", ".join(unread[:20]))
        )
    for sheet in hidden:
        if sheet in sheet_of_role.values():
            template = 'Warning: the sheet "{sheet}" is read, though it is hidden. A new fit would leave it out'
        else:
            template = 'The sheet "{sheet}" is hidden, so it is not read'
        tables.notes.append(Finding("hidden_sheet", template, sheet=sheet))
    return tables


def _sheets_named_for_roles(sheets: Sequence[str]) -> dict[str, str]:
    sheet_of_role = {}
    for role, usual_names in _SHEET_NAMES_OF_ROLE.items():
        matches = [sheet for name in usual_names for sheet in sheets if folded(sheet) == name]
        if matches:
            sheet_of_role[role] = matches[0]
    return sheet_of_role


def _only_other_table(path: Path, role: str, sheets: Sequence[str], taken: Sequence[str]) -> str:
    candidates = (sheet for sheet in sheets if sheet not in taken and holds_a_table(path, sheet))
    first_two = list(islice(candidates, 2))
    if len(first_two) == 1:
        return first_two[0]
    if role == "table":
        template = "{path} has the sheets {sheets}. Save each table in a file of its own."
        raise InputError.of("which_sheet", template, path=str(path), sheets=", ".join(sheets[:20]))
    if role == "nodes":
        template = (
            '{path} has the sheets {sheets}. Rename the one to read "nodes", and any that lists the edges "edges".'
        )
    else:
        template = '{path} has the sheets {sheets}. Rename the one to read "{name}".'
    sheet_name = _SHEET_NAMES_OF_ROLE[role][0]
    fields = {"path": str(path), "sheets": ", ".join(sheets[:20]), "name": sheet_name}
    raise InputError.of("which_sheet", template, **fields)
