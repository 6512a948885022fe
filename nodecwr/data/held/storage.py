"""This module keeps a graph in one safetensors file, whose metadata says in JSON how its arrays fit together.

The file lies beside the copy of this package that wrote it, in a registered model. So it has no format version.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import safetensors
import safetensors.numpy
from pydantic import TypeAdapter
from scipy.sparse import csr_array

from nodecwr.data.graph import Graph
from nodecwr.data.schema import Schema, folded
from nodecwr.data.tables import CASES, ForeignKey, TypedTable

_RECORDS = {record.__name__: record for record in (TypedTable, ForeignKey)}
_SCHEMA = TypeAdapter(Schema | None)


def write_graph(graph: Graph, reads: Schema, path: Path) -> None:
    """Write all of a graph that a model with this schema reads. Its other columns are left out."""
    layouts = reads.edge_tables | reads.tables
    tables = {name: table for name, table in graph.tables.items() if name != CASES}
    if graph.schema:
        for name, table in tables.items():
            used_names = layouts[name].columns if name in layouts else ()
            tables[name] = replace(table, columns=_only(table.columns, used_names))
    arguments = {
        "name": graph.name,
        "node_ids": pd.Index(graph.node_ids),
        "ids_are_positions": graph.ids_are_positions,
        "x": graph.x,
        "feature_names": None if graph.feature_names is None else list(graph.feature_names),
        "columns": _only(graph.columns, reads.columns),
        "vectors": _only(graph.vectors, reads.columns),
        "edge_index": graph.edge_index if graph.edges_given else None,
        "tables": tables,
        "foreign_keys": graph.tables[CASES].keys,
        "time": graph.time,
        "y": graph.y,
        "class_names": list(graph.class_names),
    }
    arrays: dict[str, np.ndarray] = {}
    metadata = {"arguments": json.dumps(_stored(arguments, arrays)), "schema": _SCHEMA.dump_json(graph.schema).decode()}
    safetensors.numpy.save_file(arrays, path, metadata)


def read_graph(path: Path) -> Graph:
    """Return the graph that `write_graph` wrote. A model gives it its wait and its label delay."""
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
        arguments = _restored(json.loads(metadata["arguments"]), file)
    return Graph(**arguments, schema=_SCHEMA.validate_json(metadata["schema"]))


def _only(columns: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    wanted = set(map(folded, names))
    return {name: column for name, column in columns.items() if folded(name) in wanted}


def _stored(value: Any, arrays: dict[str, np.ndarray]) -> list[Any]:
    """Return the value's kind and its parts as JSON, and add its arrays to `arrays`."""

    def made_of(kind: str, *parts: Any) -> list[Any]:
        return [kind, *(_stored(part, arrays) for part in parts)]

    match value:
        case np.ndarray():
            name = str(len(arrays))
            arrays[name] = np.ascontiguousarray(value)
            return ["array", name]
        case Mapping():
            return made_of("mapping", list(value), *value.values())
        case TypedTable() | ForeignKey():
            return made_of(type(value).__name__, *(getattr(value, field.name) for field in fields(value)))
        case csr_array():
            return made_of("sparse", value.data, value.indices, value.indptr, value.shape)
        case pd.Categorical():
            return made_of("categories", value.codes, value.categories)
        case pd.Series():
            return made_of("series", pd.Index(value), value.index.to_numpy())
        case pd.Index():
            if value.dtype.kind in "iu":
                return _stored(value.to_numpy(), arrays)
            texts = pa.array(value.astype("str").tolist(), pa.large_string())
            _, offset_bytes, text_bytes = texts.buffers()
            offsets = np.frombuffer(offset_bytes, np.int64, len(texts) + 1)
            return made_of("texts", offsets, np.frombuffer(text_bytes, np.uint8))
    return ["plain", value]


def _restored(stored: list[Any], file: Any) -> Any:
    kind, *contents = stored
    if kind == "plain":
        return contents[0]
    if kind == "array":
        return file.get_tensor(contents[0])
    parts = [_restored(part, file) for part in contents]
    match kind:
        case "mapping":
            return dict(zip(parts[0], parts[1:], strict=True))
        case "sparse":
            return csr_array(tuple(parts[:3]), tuple(parts[3]))
        case "categories":
            return pd.Categorical.from_codes(*parts)
        case "series":
            return pd.Series(*parts)
        case "texts":
            texts = pa.LargeStringArray.from_buffers(len(parts[0]) - 1, *map(pa.py_buffer, parts))
            texts.validate(full=True)
            return pd.Index(texts, dtype="str")
    return _RECORDS[kind](*parts)
