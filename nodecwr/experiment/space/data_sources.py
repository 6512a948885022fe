"""Where a sweep's graphs come from: a name, files, a user's function, or memory."""

import re
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from nodecwr.core.plugins import load_plugin, set_apart
from nodecwr.data.benchmarks import NAMES
from nodecwr.data.graph import Graph
from nodecwr.data.load import Graph as ReadGraph
from nodecwr.data.load import load_graph
from nodecwr.data.readers.options import TableOptions
from nodecwr.errors import InputError
from nodecwr.experiment.space.keys import canonical_name

IN_MEMORY = "in_memory"
Sources = dict[str, dict[str, Any]]


def find_sources(data: Collection[str], table_options: dict[str, Any], in_memory: Collection[str] = ()) -> Sources:
    """How to read each DATA again: the arguments of `load_graph`. Table options go to the tables among them."""
    stored = [name for name in data if name not in in_memory and not is_function(name)]
    for name in stored:
        if name not in NAMES and not Path(name).exists():
            load_graph(name)  # says what is wrong with the name
    tables = [name for name in stored if name not in NAMES and Path(name).suffix.lower() != ".npz"]
    sources = {name: {"data": name, **(table_options if name in tables or not tables else {})} for name in data}
    return sources | {name: sources[name] | {IN_MEMORY: True} for name in in_memory}


def is_function(data: str) -> bool:
    return bool(re.fullmatch(r"[\w.]+:\w+", data)) and not Path(data).exists()


def read_source(source: Mapping[str, Any], graph: Any = None) -> Graph:
    """`graph` is the one that a source stands for, if it was given in memory."""
    data = source["data"]
    if not (source.get(IN_MEMORY) or is_function(data)):
        return load_graph(**source)
    if given := list(TableOptions.of({key: source[key] for key in source.keys() - {"data", IN_MEMORY}}).given()):
        raise InputError(f"--{given[0].replace('_', '-')} applies to tables, which {data} is not.")
    if not source.get(IN_MEMORY):
        function = load_plugin(data)
        try:
            with set_apart(seed=0):
                graph = function()
        except Exception as error:  # the user's code may raise anything
            raise InputError(f"data={data} failed: {type(error).__name__}: {error}") from error
    elif graph is None:
        raise InputError(
            f"The sweep was given {data} in memory, so it cannot be read again. "
            "Sweep with data=module:function instead; its fits are reused."
        )
    if not is_graph(graph):
        raise InputError(f"data={data} must return a nodecwr.Graph or a PyG Data, not {type(graph).__name__}.")
    return graph if isinstance(graph, Graph) else ReadGraph.from_pyg(graph, name=data)


def is_graph(data: Any) -> bool:
    pyg = sys.modules.get("torch_geometric.data")  # whoever holds a Data has imported it
    return isinstance(data, Graph) or bool(pyg and isinstance(data, pyg.Data))


def name_graphs(data: Any) -> tuple[list[Any], dict[str, Any]]:
    """The values of `data` with a name in the place of each graph, and the graphs by those names."""
    values, graphs = list(data) if isinstance(data, list | tuple) else [data], dict[str, Any]()
    for place, value in enumerate(values):
        if is_graph(value):
            name = canonical_name("data", value.name if isinstance(value, Graph) and value.name else "graph")
            while name in [own for own in values if isinstance(own, str)]:
                name = f"{name}_{place + 1}"
            values[place], graphs[name] = name, value
    return values, graphs
