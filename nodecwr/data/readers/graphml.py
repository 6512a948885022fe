"""networkx reads GraphML. This module mends the places where that departs from the format, or from its writers."""

import warnings
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import networkx as nx
import pyarrow as pa
from networkx.readwrite.graphml import GraphMLReader

from nodecwr.data.readers.table import require_file
from nodecwr.data.schema import ReadingRules
from nodecwr.errors import InputError
from nodecwr.phrases import quoted

MAX_GRAPHML = 2**28  # bytes, unpacked. Reading takes about 25 times as much memory

KeyTable = dict[str, dict[str, Any]]  # networkx's name, type and "for" of each key, by its id


def read_graphml(path: Path, rules: ReadingRules) -> nx.Graph:
    """Return the one graph in a file, which may be packed."""
    require_file(path)
    reader = _MendedReader() if rules.follows_metadata else _StrictReader()
    try:
        with pa.input_stream(path) as stream:
            xml = stream.read(MAX_GRAPHML + 1)
        if len(xml) > MAX_GRAPHML:
            raise nx.NetworkXError("it holds more than 256 MiB, the limit. Give so large a graph as tables")
        if b"<!ENTITY" in xml:
            raise nx.NetworkXError("it defines XML entities, which could unpack to any size")
        with warnings.catch_warnings(action="ignore"):  # of ports, and of keys that are text by default
            graphs = list(reader(string=xml))
        if len(graphs) != 1:
            raise nx.NetworkXError(f"it holds {len(graphs)} graphs, not one")
        undeclared = graphs[0].nodes - reader.declared_nodes
        if undeclared:
            raise nx.NetworkXError(f"an edge names the node {quoted(min(undeclared))}, which the graph does not list")
    except (OSError, ParseError, nx.NetworkXError, ValueError, RecursionError) as error:
        template = "{path} cannot be read as GraphML: {cause}."
        raise InputError.of("unreadable_file", template, path=str(path), cause=str(error)) from None
    except (LookupError, TypeError, AttributeError) as error:
        template = "{path} cannot be read as GraphML: a type or value is not valid ({cause})."
        raise InputError.of("unreadable_file", template, path=str(path), cause=str(error)) from None
    return graphs[0]


class _StrictReader(GraphMLReader):
    """By itself, networkx merges nodes that share an id, skips nested ones and makes up those that edges name."""

    NS_GRAPHML = "*"

    def __init__(self) -> None:
        super().__init__(force_multigraph=True)
        self.declared_nodes: set[str] = set()

    def add_node(self, graph: nx.Graph, node: Element, *keys_and_defaults: Any) -> None:
        node_id = node.get("id")
        if not node_id:
            raise nx.NetworkXError("a node has no id")
        if node.find("{*}graph") is not None and node.get("yfiles.foldertype") != "group":
            raise nx.NetworkXError(f"node {quoted(node_id)} holds a graph of its own, which is not read")
        if node_id in self.declared_nodes:
            raise nx.NetworkXError(f"duplicate node id {quoted(node_id)}")
        self.declared_nodes.add(node_id)
        super().add_node(graph, node, *keys_and_defaults)


class _MendedReader(_StrictReader):
    """This reader gives each key the meaning that the format or its writer gave it."""

    def find_graphml_keys(self, root: Element) -> tuple[KeyTable, dict[str, Any]]:
        """Return the keys and their defaults, where a key for all elements has a default for nodes and for edges."""
        for key in root.findall("{*}key"):
            key.attrib.setdefault("attr.name", key.get("id", ""))  # the name is optional
            if key.get("attr.list"):  # Neo4j's lists, which are read as vectors or tags in text are
                key.set("attr.type", "string")
            default = key.find("{*}default")
            if default is not None:
                default.text = (default.text or "").strip()
                if not default.text:
                    key.remove(default)
        keys, defaults = super().find_graphml_keys(root)
        for key_id in list(defaults):
            if keys[key_id]["for"] in (None, "all"):
                for domain in "node", "edge":
                    keys[f"{domain} {key_id}"] = keys[key_id] | {"for": domain}
                    defaults[f"{domain} {key_id}"] = defaults[key_id]
        return keys, defaults

    def decode_data_elements(self, keys: KeyTable, element: Element) -> dict[str, Any]:
        """Return an element's attributes. networkx would add a drawing's place and caption as x, y and label."""
        attributes = {}
        for data in element.findall("{*}data"):
            if len(data) > 0:  # an extension, such as yEd's drawing
                continue
            key_id = data.get("key", "")
            key = keys.get(key_id, {"name": key_id, "type": str})  # Neo4j does not declare "labels"
            try:
                attributes[key["name"]] = self._value(data.text or "", key["type"])
            except (ValueError, KeyError):
                owner = element.get("id") or f"{element.get('source')} to {element.get('target')}"
                problem = f"is not of the type that its key declares, {self.xml_type[key['type']]}"
                raise nx.NetworkXError(f'{quoted(data.text)} in "{key["name"]}" of {quoted(owner)} {problem}') from None
        return attributes

    def _value(self, text: str, value_type: type) -> Any:
        if value_type is str:
            return text
        if not text.strip():
            return None
        if value_type is bool:
            return self.convert_bool[text.strip().lower()]
        return value_type(text)
