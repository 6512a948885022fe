"""A sweep's graphs come from a benchmark's name, from files, from a function or a PyG data set, or from memory.

A source says how to read one again. It holds the arguments of `load_graph`, and is recorded in the manifest.
"""

import re
import sys
from collections.abc import Collection, Mapping, Sequence
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from nodecwr.core.plugins import isolated_globals, load_plugin
from nodecwr.data.benchmarks import NAMES
from nodecwr.data.graph import Graph
from nodecwr.data.load import Graph as ReadGraph
from nodecwr.data.load import load_graph
from nodecwr.data.readers.options import TableOptions
from nodecwr.errors import InputError
from nodecwr.experiment.graph_names import data_arguments, graph_name, is_data_key
from nodecwr.experiment.space.keys import canonical_name
from nodecwr.findings import Option

if TYPE_CHECKING:
    from torch_geometric.data import Data

IN_MEMORY = "in_memory"  # a source has this key if its graph cannot be read again
IMPORT_PATH = re.compile(r"[\w.]+:\w+")

Sources = dict[str, dict[str, Any]]  # by each value of `data`
SweepData: TypeAlias = "str | Path | Graph | Data"


def find_sources(data: Collection[str], table_options: dict[str, Any], in_memory: Collection[str] = ()) -> Sources:
    """Return the source of each graph, or raise `InputError` for a name that is no benchmark and no file."""
    stored = [name for name in data if name not in in_memory and not is_function(name)]
    files = [name for name in stored if name not in NAMES]
    for name in files:
        if not Path(name).exists():
            load_graph(name)  # this raises, and says what is wrong with the name
    tables = [name for name in files if Path(name).suffix.lower() != ".npz"]

    sources: Sources = {}
    for name in data:
        sources[name] = {"data": name}
        # If no graph is made of tables, each gets the options, so that reading it refuses them.
        if name in tables or not tables:
            sources[name] |= table_options
        if name in in_memory:
            sources[name][IN_MEMORY] = True
    return sources


def is_function(data: str) -> bool:
    """Return whether a graph's name is `module:function`, and not a file that happens to look so."""
    return bool(IMPORT_PATH.fullmatch(data)) and not Path(data).exists()


def without_inapplicable_data_keys(keys: dict[str, Any]) -> dict[str, Any]:
    """Return a cell's keys, less each `data.NAME` that is null or that its `data` does not take."""
    return {
        key: value
        for key, value in keys.items()
        if not is_data_key(key) or (value is not None and _takes(keys["data"], key.removeprefix("data.")))
    }


def unknown_data_key_error(name: str, data: Sequence[str]) -> InputError:
    """Return the error for a key `data.NAME` that none of these values of `data` takes."""
    functions = [path for path in data if is_function(path)]
    if not functions:
        template = "data.{name} means nothing for {data}: it is an argument for data=module:name."
        return InputError.of("inapplicable_key", template, name=name, data=data[0])
    return InputError.of(
        "unknown_data_key",
        "data={path} takes no data.{name}. Its arguments are: {known}.",
        path=functions[0],
        name=name,
        known=", ".join(_parameters(functions[0])) or "none",
    )


def _takes(data: str, name: str) -> bool:
    if not is_function(data):
        return False
    parameters = _parameters(data)
    return name in parameters or any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values())


def _parameters(path: str) -> Mapping[str, Parameter]:
    function = load_plugin(path)
    try:
        return signature(function).parameters
    except (TypeError, ValueError):
        raise InputError.of("not_callable", "data={path} is neither a function nor a class.", path=path) from None


def read_source(source: Mapping[str, Any], graph_in_memory: Any = None, keys: Mapping[str, Any] = {}) -> Graph:
    """Return the graph of a source, for the `data.NAME` among `keys`. If it was given in memory, pass it too."""
    data = source["data"]
    if not source.get(IN_MEMORY) and not is_function(data):
        return load_graph(**source)

    _refuse_table_options(source)
    graph = graph_in_memory if source.get(IN_MEMORY) else _call_function(data, data_arguments(keys))
    if source.get(IN_MEMORY) and graph is None:
        raise InputError.of(
            "graph_was_in_memory",
            "The sweep was given {data} in memory, so it cannot be read again. "
            "Sweep with data=module:function instead; its fits are reused.",
            data=data,
        )
    if not is_graph(graph):
        raise InputError.of(
            "not_a_graph",
            "data={data} must return a nodecwr.Graph or a PyG Data, not {type}.",
            data=data,
            type=type(graph).__name__,
        )
    return graph if isinstance(graph, Graph) else ReadGraph.from_pyg(graph, name=graph_name({**keys, "data": data}))


def _refuse_table_options(source: Mapping[str, Any]) -> None:
    options = {key: value for key, value in source.items() if key not in ("data", IN_MEMORY)}
    given = list(TableOptions.of(options).given())
    if given:
        raise InputError.of(
            "option_needs_tables",
            "{option} applies to tables, which {data} is not.",
            option=Option(given[0]),
            data=source["data"],
        )


def _call_function(path: str, arguments: Mapping[str, Any]) -> Any:
    """Return what a function or class gives for these arguments. Of a PyG data set, that is its one graph."""
    function = load_plugin(path)
    parameters = _parameters(path)
    dataset_class = _pyg_classes("Dataset")
    has_files = isinstance(function, type) and issubclass(function, dataset_class) and "root" in parameters
    _require_arguments(path, given=[*arguments, "root"] if has_files else arguments)
    try:
        with isolated_globals(seed=0):
            # The imports wait until PyG is known to be loaded, since that takes seconds.
            if has_files:
                from nodecwr.data.pyg_datasets import read_dataset

                return read_dataset(function, arguments)
            result = function(**arguments)
            if isinstance(result, _pyg_classes("Dataset")):
                from nodecwr.data.pyg_datasets import only_graph

                return only_graph(result)
            return result
    except InputError as error:
        raise InputError.of(error.kind, "data={path} failed: {cause}", path=path, cause=error.finding) from error
    except Exception as error:  # the user's code may raise anything
        raise InputError.of(
            "data_function_failed",
            "data={path} failed: {type}: {cause}",
            path=path,
            type=type(error).__name__,
            cause=str(error),
        ) from error


def _require_arguments(path: str, given: Collection[str]) -> None:
    for name, parameter in _parameters(path).items():
        is_variadic = parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        if parameter.default is Parameter.empty and not is_variadic and name not in given:
            raise InputError.of("missing_data_key", "data={path} needs a value for data.{name}.", path=path, name=name)


def _pyg_classes(name: str) -> tuple[type, ...]:
    """Return the class of this name for `isinstance`, or none if PyG is not loaded and so nothing can be one."""
    pyg = sys.modules.get("torch_geometric.data")
    return (getattr(pyg, name),) if pyg else ()


def is_graph(value: Any) -> bool:
    """Return whether a value is a `Graph` or a PyG `Data`."""
    return isinstance(value, (Graph, *_pyg_classes("Data")))


def name_graphs(data: Any) -> tuple[list[Any], dict[str, Any]]:
    """Return the values of `data` with a unique name in place of each graph in memory, and those graphs by name."""
    values = list(data) if isinstance(data, list | tuple) else [data]
    graphs = {}
    for position, value in enumerate(values):
        if not is_graph(value):
            continue
        name = "graph"
        if isinstance(value, Graph) and value.name:
            name = canonical_name("data", value.name)
        taken_names = {other for other in values if isinstance(other, str)}
        while name in taken_names:
            name = f"{name}_{position + 1}"
        values[position] = name
        graphs[name] = value
    return values, graphs
