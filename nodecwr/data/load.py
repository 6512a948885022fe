"""From what a user has to a graph: a benchmark's name, an `.npz` file, tables, frames, networkx or PyG's `Data`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import pandas as pd

from nodecwr.data import graph
from nodecwr.data.benchmarks import NAMES, read_benchmark
from nodecwr.data.demo import DEMO, demo_tables
from nodecwr.data.npz import read_npz
from nodecwr.data.readers.opening import read_files, read_frames
from nodecwr.data.readers.options import TableOptions
from nodecwr.data.readers.sources import Frame
from nodecwr.data.schema import Schema
from nodecwr.errors import InputError, unknown


class Graph(graph.Graph):
    """`nodecwr.Graph`: the plain graph, which describes the arguments, with constructors that call its readers."""

    @classmethod
    def from_pyg(cls, data: Any, **names: Any) -> Self:
        """From a `torch_geometric.data.Data`, whose edges keep their direction. `names` go to `Graph`."""
        from nodecwr.data.pyg import read_pyg  # imports torch

        return cls(**read_pyg(data) | {"ids_are_positions": "node_ids" not in names} | names)

    @classmethod
    def from_pandas(
        cls,
        nodes: pd.DataFrame,
        edges: pd.DataFrame | Sequence[pd.DataFrame] | Mapping[str, pd.DataFrame] | None = None,
        features: pd.DataFrame | Mapping[Any, Sequence[Any]] | None = None,
        *,
        expected: Schema | None = None,
        **options: Any,
    ) -> Self:
        """From frames laid out as the table files are. The keywords are those of `load_graph`, with frames for files.

        Several frames of `edges` are kinds of edge, named by a mapping's keys or by their places in a list.
        """
        return cls(**read_frames(Frame("nodes", nodes, with_index=True), edges, features, options, expected))

    @classmethod
    def from_networkx(cls, graph: Any, *, expected: Schema | None = None, **options: Any) -> Self:
        """From any networkx graph, whose attributes are columns. The keywords, such as `label`, are as for frames."""
        from nodecwr.data.readers.networks import tables_of  # imports networkx

        nodes, edges = tables_of(graph)
        edges, features = options.pop("edges", edges), options.pop("features", None)
        return cls(**read_frames(nodes, edges, features, options, expected))


def load_graph(data: str | Path, *, expected: Schema | None = None, **table_options: Any) -> Graph:
    """Read any DATA. `table_options` are the fields of `TableOptions`.

    `expected` is a model's `reads`, with which tables are read as they were for its fit.
    A name wins over a folder of the same name, unless table options are given; write `./cora` for the folder.
    """
    options = TableOptions.of(table_options)
    given = list(options.given())
    path = Path(data)
    if data == DEMO and not path.exists():
        tables = demo_tables()
        own = {"labels": tables["labels"]} | {key: getattr(options, key) for key in given}
        return Graph(name=DEMO, **read_frames(Frame("nodes", tables["nodes"]), tables["edges"], None, own, expected))
    is_name = isinstance(data, str) and data.lower() in NAMES and not (given and path.exists())
    if not is_name and not path.exists():
        if path.suffix or path.name != data:
            raise InputError(f"{data}: no such file or folder.")
        raise unknown("data", data, [*NAMES, DEMO])
    if given and (is_name or path.suffix.lower() == ".npz"):
        raise InputError(f"--{given[0].replace('_', '-')} applies to tables, which {data} is not.")
    if is_name:
        return Graph(name=str(data).lower(), **read_benchmark(str(data).lower()))
    if path.suffix.lower() == ".npz":
        arrays = Graph(name=str(path), **read_npz(path, labelled=expected is None))  # a refusal names the file
        arrays.name = path.stem
        return arrays
    name = path.resolve().name if path.is_dir() else path.name
    return Graph(name=name, **read_files(path, options, expected))


def load_again(source: Mapping[str, Any], overrides: Mapping[str, Any]) -> Graph:
    """The graph that a sweep read with the arguments `source`, and any table options that replace them."""
    data = source["data"]
    if data not in NAMES and Path(data).suffix.lower() != ".npz":
        # What the sweep took for classes still are, even if it ran before they had to be confirmed.
        source = {**source, "unlabelled": (*TableOptions.of({"unlabelled": source.get("unlabelled")}).unlabelled, "")}
    return load_graph(**{**source, **overrides})
