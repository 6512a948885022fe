"""A cell's graph is named after its `data`, and the `data.NAME` keys that are passed to a function or a class."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

PYG_DATASETS = "torch_geometric.datasets:"


def is_data_key(key: object) -> bool:
    """Return whether a key has the form `data.NAME`."""
    part, _, name = str(key).partition(".")
    return part == "data" and name.isidentifier()


def data_arguments(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values of the `data.NAME` keys by NAME, in alphabetical order."""
    return {key.removeprefix("data."): keys[key] for key in sorted(keys) if is_data_key(key)}


def graph_name(keys: Mapping[str, Any]) -> str:
    """Return a name that tells a cell's graph from all others: its `data`, or a call such as `Planetoid(name=Cora)`."""
    data = str(keys.get("data", ""))
    arguments = [f"{name}={_as_text(value)}" for name, value in data_arguments(keys).items()]
    if not arguments and not data.startswith(PYG_DATASETS):
        return data
    return f"{data.removeprefix(PYG_DATASETS)}({','.join(arguments)})"


def short_graph_name(keys: Mapping[str, Any]) -> str:
    """Return the graph's name without the folders of a file."""
    name = graph_name(keys)
    return PurePath(name).name if name == keys.get("data") else name


def _as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():  # pandas turns integers into floats in a column with gaps
        return str(int(value))
    return str(value)
