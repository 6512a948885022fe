"""From a DATA argument to a graph: a benchmark's name, an `.npz` file, a node table or a folder of tables."""

from pathlib import Path
from typing import Any

from nodecwr.data.benchmarks import NAMES, load_benchmark
from nodecwr.data.graph import Expected, Graph
from nodecwr.data.npz import read_npz
from nodecwr.data.tables.options import TableOptions
from nodecwr.errors import InputError, unknown

__all__ = ["TableOptions", "load_graph"]


def load_graph(data: str | Path, *, expected: Expected | None = None, **table_options: Any) -> Graph:
    """Read any DATA. `table_options` are the fields of `TableOptions`.

    `expected` is a model's `reads`, with which tables are read as they were for its fit.
    A name wins over a folder of the same name, unless table options are given; write `./cora` for the folder.
    """
    options = TableOptions(**table_options)
    given = [key for key, value in vars(options).items() if value and value != getattr(TableOptions, key)]
    path = Path(data)
    is_name = isinstance(data, str) and data.lower() in NAMES and not (given and path.exists())
    if not is_name and not path.exists():
        if path.suffix or path.name != data:
            raise InputError(f"{data}: no such file or folder.")
        raise unknown("data", data, NAMES)
    if is_name or path.suffix.lower() == ".npz":
        if given:
            raise InputError(f"--{given[0].replace('_', '-')} applies to tables, which {data} is not.")
        return load_benchmark(str(data).lower()) if is_name else read_npz(path)

    from nodecwr.data.tables.assemble import graph_from_files

    return graph_from_files(path, options, expected)
