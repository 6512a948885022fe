"""The named graphs are PyG's, less self-loops. They are read here because importing PyG takes longer than any load."""

import json
import pickle
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import distribution
from io import BytesIO
from zipfile import BadZipFile

import numpy as np
from scipy.sparse import csr_array, vstack

from nodecwr.core.types import BoolArray, IntArray
from nodecwr.data.download import raw_files
from nodecwr.data.neighbours import nearest_neighbour_edges, simple_edges
from nodecwr.data.readers import GraphArguments
from nodecwr.data.schema import MASKS
from nodecwr.errors import InputError

PLANETOID = "https://github.com/kimiyoung/planetoid/raw/master/data"
GRAPH2GAUSS = "https://github.com/abojchevski/graph2gauss/raw/master/data"
GNN_BENCHMARK = "https://github.com/shchur/gnn-benchmark/raw/master/data/npz"
WIKI_CS = "https://github.com/pmernyei/wiki-cs-dataset/raw/master/dataset"
GEOM_GCN = "https://raw.githubusercontent.com/graphdml-uiuc-jlu/geom-gcn/master"

PLANETOID_PARTS = ("allx", "ally", "tx", "ty", "y", "graph", "test.index")
VALIDATION_NODES = 500  # as in Planetoid's published split
DIGITS_FILE = "sklearn/datasets/data/digits.csv.gz"
DIGITS_PER_CLASS = 10  # training labels


@dataclass(frozen=True)
class Benchmark:
    """A benchmark has files to download into a folder, and a function that takes their contents in that order."""

    read: Callable[..., GraphArguments]
    folder: str = ""
    urls: tuple[str, ...] = ()


def read_benchmark(name: str) -> GraphArguments:
    """Return the arguments of `Graph` for a named graph, whose files are downloaded if they are not at hand."""
    benchmark = BENCHMARKS[name]
    contents = raw_files(benchmark.folder, benchmark.urls)
    try:
        return benchmark.read(*contents.values())
    except (ValueError, LookupError, TypeError, EOFError, BadZipFile) as error:
        raise InputError.of(
            "damaged_download",
            "The files of {name} in {folder} are damaged ({cause}). Delete them to have them downloaded again.",
            name=name,
            folder=str(next(iter(contents)).parent),
            cause=str(error),
        ) from None


def _read_digits() -> GraphArguments:
    """Join handwritten digits to their nearest neighbours, and give them a fixed split in Planetoid's style."""
    path = distribution("scikit-learn").locate_file(DIGITS_FILE)  # importing scikit-learn would add a second
    table = np.loadtxt(str(path), dtype=np.uint8, delimiter=",")
    pixels = table[:, :-1].astype(float)
    y = table[:, -1]
    shuffled = np.random.RandomState(0).permutation(len(y))  # this generator's stream is frozen for good
    train = np.concatenate([shuffled[y[shuffled] == digit][:DIGITS_PER_CLASS] for digit in range(10)])
    held_out = shuffled[~np.isin(shuffled, train)]
    return {
        "x": csr_array(pixels),  # counts of inked pixels, so they are encoded like the citation graphs' words
        "y": y,
        "edge_index": nearest_neighbour_edges(pixels),
        **_masks(len(y), train, held_out[:VALIDATION_NODES], held_out[VALIDATION_NODES:]),
    }


def _read_planetoid(*contents: bytes) -> GraphArguments:
    """Read the files of `PLANETOID_PARTS`. They are pickles, and `raw_files` has checked each one's checksum."""
    *pickles, test_index = contents
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # they name old modules
        x, one_hot, test_x, test_one_hot, train_one_hot, neighbours = (
            pickle.loads(content, encoding="latin1") for content in pickles
        )
    train = np.arange(len(train_one_hot))
    val = len(train) + np.arange(VALIDATION_NODES)
    test = np.array(test_index.split(), dtype=np.int64)

    # CiteSeer's test ids have gaps: those nodes get no features and no label.
    num_nodes = test.max() + 1
    node_of_row = np.append(np.arange(len(one_hot)), test)
    entries = vstack([x, test_x]).tocoo()
    y = np.full(num_nodes, -1)
    y[node_of_row] = np.vstack([one_hot, test_one_hot]).argmax(axis=1)
    return {
        "x": csr_array((entries.data, (node_of_row[entries.row], entries.col)), shape=(num_nodes, x.shape[1])),
        "y": y,
        "edge_index": simple_edges(_pairs(neighbours), num_nodes, directed=False),
        **_masks(num_nodes, train, val, test),
    }


def _read_attributed_npz(content: bytes) -> GraphArguments:
    with np.load(BytesIO(content)) as arrays:
        x = _stored_csr(arrays, "attr")
        adjacency = _stored_csr(arrays, "adj")
        y = arrays["labels"]
    edge_index = simple_edges(np.stack(adjacency.tocoo().coords), x.shape[0], directed=False)
    return {"x": (x > 0).astype(np.float32), "y": y, "edge_index": edge_index}


def _stored_csr(arrays: Mapping[str, np.ndarray], prefix: str) -> csr_array:
    data, indices, indptr, shape = (arrays[f"{prefix}_{part}"] for part in ("data", "indices", "indptr", "shape"))
    return csr_array((data, indices, indptr), shape=shape)


def _read_wikics(content: bytes) -> GraphArguments:
    stored = json.loads(content)
    y = np.array(stored["labels"])
    neighbours = dict(enumerate(stored["links"]))
    return {
        "x": np.array(stored["features"], dtype=np.float32),
        "y": y,
        "edge_index": simple_edges(_pairs(neighbours), len(y), directed=False),
        "train_mask": np.array(stored["train_masks"], dtype=bool).T,
        "val_mask": np.array(stored["val_masks"], dtype=bool).T,
        "test_mask": stored["test_mask"],
    }


def _read_actor(node_file: bytes, edge_file: bytes, *split_files: bytes) -> GraphArguments:
    words_of_node = {}
    label_of_node = {}
    for line in node_file.splitlines()[1:]:
        node, words, label = line.split(b"\t")
        words_of_node[int(node)] = sorted({int(word) for word in words.split(b",")})
        label_of_node[int(node)] = int(label)
    nodes, word_ids = _pairs(words_of_node)
    listed_edges = np.loadtxt(BytesIO(edge_file), dtype=np.int64, skiprows=1).T
    splits = [dict(np.load(BytesIO(content))) for content in split_files]
    return {
        "x": csr_array((np.ones(len(nodes), dtype=np.float32), (nodes, word_ids))),
        "y": np.array([label_of_node[node] for node in sorted(label_of_node)]),
        "edge_index": simple_edges(listed_edges, len(label_of_node), directed=True),
        **{name: np.stack([split[name] for split in splits], axis=1).astype(bool) for name in MASKS},
    }


def _masks(num_nodes: int, train: IntArray, val: IntArray, test: IntArray) -> dict[str, BoolArray]:
    return {name: np.isin(np.arange(num_nodes), nodes) for name, nodes in zip(MASKS, (train, val, test), strict=True)}


def _pairs(lists: Mapping[int, list[int]]) -> IntArray:
    """Return each key beside each item of its list, in the shape (2, pairs)."""
    keys = np.repeat(list(lists), [len(items) for items in lists.values()])
    return np.stack([keys, [item for items in lists.values() for item in items]])


def _planetoid(folder: str) -> Benchmark:
    urls = tuple(f"{PLANETOID}/ind.{folder.lower()}.{part}" for part in PLANETOID_PARTS)
    return Benchmark(_read_planetoid, folder, urls)


BENCHMARKS = {
    "digits": Benchmark(_read_digits),
    "cora": _planetoid("Cora"),
    "citeseer": _planetoid("CiteSeer"),
    "pubmed": _planetoid("PubMed"),
    "dblp": Benchmark(_read_attributed_npz, "dblp", (f"{GRAPH2GAUSS}/dblp.npz",)),
    "cora_ml": Benchmark(_read_attributed_npz, "cora_ml", (f"{GRAPH2GAUSS}/cora_ml.npz",)),
    "computers": Benchmark(_read_attributed_npz, "Computers", (f"{GNN_BENCHMARK}/amazon_electronics_computers.npz",)),
    "wikics": Benchmark(_read_wikics, "WikiCS", (f"{WIKI_CS}/data.json",)),
    "actor": Benchmark(
        _read_actor,
        "Actor",
        (
            f"{GEOM_GCN}/new_data/film/out1_node_feature_label.txt",
            f"{GEOM_GCN}/new_data/film/out1_graph_edges.txt",
            *(f"{GEOM_GCN}/splits/film_split_0.6_0.2_{split}.npz" for split in range(10)),
        ),
    ),
}
NAMES = tuple(BENCHMARKS)
