"""This module tells the user which tables and keys were found, and which of them join nothing."""

from collections.abc import Iterator, Mapping

from nodecwr.data.readers.key_roles import DescribingTable
from nodecwr.data.schema import TableLayout
from nodecwr.data.tables import CASES, ForeignKey, TypedTable, matched_share, paths_from_cases
from nodecwr.errors import InputError
from nodecwr.findings import Finding, Option
from nodecwr.phrases import counted


def refuse_unjoined(describing: Mapping[str, DescribingTable], tables: Mapping[str, TypedTable]) -> None:
    """Raise if no key leads to a table or from it. Its rows would describe nothing."""
    targets = {key.target for table in tables.values() for key in table.keys.values()}
    for name, other in describing.items():
        if name in targets or tables[name].keys:
            continue
        if other.why_no_id is None:
            template = '{table}: no key joins it to the cases. Name the column that holds its "{id}" with {to_it}, '
        else:
            template = "{table}: no key joins it to the cases. Its first column is no id, since {problem}. Mend that, "
        raise InputError.of(
            "unjoined_table",
            template + "or name a key in it with {from_it}.",
            table=other.table.name,
            id=other.table.title(other.first_column),
            problem=other.why_no_id,
            to_it=Option("link", f"COLUMN={name}"),
            from_it=Option("link", f"{name}.COLUMN=cases"),
        )


def describe_tables(tables: Mapping[str, TypedTable], layouts: Mapping[str, TableLayout]) -> Iterator[Finding]:
    """Yield a line for each table and for each key that joins one, with the share of its rows that matched."""
    reached = {path[-1].end for path in paths_from_cases(tables)}
    for name, layout in layouts.items():
        template = "Table {table}: {rows}, " + ("no id" if layout.id is None else 'id "{id}"')
        if tables[CASES].time is not None:
            template += ", which always existed" if layout.time is None else ", with times"
        if layout.columns:
            template += "; columns: {columns}"
        rows = counted(tables[name].num_listed, "row")
        columns = ", ".join(list(layout.columns)[:20]) + ("…" if len(layout.columns) > 20 else "")
        yield Finding("table", template, table=name, rows=rows, id=layout.id, columns=columns)
        if name not in reached:
            template = "Warning: the table {table} is not within two keys of the cases, so it is not used"
            yield Finding("table_too_far", template, table=name)
    for name, column, key in _keys_of_described(tables):
        if tables[key.target].role == "ids":
            template = 'Key "{column}" of {table}: {count:,} values, with no table of their own'
        else:
            template = 'Key "{column}" of {table} to {target}: {share:.1%} matched'
        fields = {"count": tables[key.target].num_rows, "share": matched_share(key, tables[key.target])}
        yield Finding("key", template, table=name, column=column, target=key.target, **fields)


def warn_of_unmatched_keys(tables: Mapping[str, TypedTable]) -> Iterator[Finding]:
    """Yield a warning for each key of which no value is in its table, as when the two spell their ids differently."""
    for name, column, key in _keys_of_described(tables):
        target = tables[key.target]
        if tables[name].num_listed > 0 and target.num_listed > 0 and matched_share(key, target) == 0:
            template = (
                'No value of "{column}" of {table} is an id of {target}. '
                "Ids are text, so write them alike in both tables."
            )
            yield Finding("unmatched_key", template, column=column, table=name, target=key.target)


def _keys_of_described(tables: Mapping[str, TypedTable]) -> Iterator[tuple[str, str, ForeignKey]]:
    """Yield the table, the column and the listed rows of each key but edges' ends and the cases' shared keys."""
    for name, table in tables.items():
        for column, key in table.keys.items():
            target_role = tables[key.target].role
            if "described" in (table.role, target_role) or table.role == target_role:
                yield name, column, ForeignKey(key.target, key.rows[: table.num_listed])
