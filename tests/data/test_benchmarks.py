import json
import shutil
import socket
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pytest
from scipy.sparse import csr_array

from nodecwr.data import download
from nodecwr.data.benchmarks import BENCHMARKS
from nodecwr.data.load import load_graph
from nodecwr.data.schema import MASKS
from nodecwr.errors import InputError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "user_cache_path", lambda name: tmp_path / "cache")
    return tmp_path / "cache" / "data"


@pytest.fixture
def wikics(tmp_path):
    """A folder in PyG's layout with a small generated file in the format of Wiki-CS."""
    rng = np.random.default_rng(0)
    roles = np.array([[*rng.integers(3, size=20), *[3] * 10] for _ in range(20)])
    content = {
        "features": rng.normal(size=(30, 6)).tolist(),
        "labels": (np.arange(30) % 3).tolist(),
        "links": [rng.integers(30, size=node % 4).tolist() for node in range(30)],
        **{f"{name}_masks": (roles == role).tolist() for role, name in enumerate(["train", "val", "stopping"])},
        "test_mask": (roles[0] == 3).tolist(),
    }
    (tmp_path / "data" / "WikiCS" / "raw").mkdir(parents=True)
    (tmp_path / "data" / "WikiCS" / "raw" / "data.json").write_text(json.dumps(content))
    return tmp_path / "data"


@pytest.fixture
def download_from(monkeypatch):
    """Point a benchmark at a port on loopback."""

    def point(name, port):
        monkeypatch.delenv("NODECWR_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        urls = tuple(f"http://127.0.0.1:{port}/{url.rpartition('/')[2]}" for url in BENCHMARKS[name].urls)
        monkeypatch.setitem(BENCHMARKS, name, replace(BENCHMARKS[name], urls=urls))

    return point


@pytest.fixture
def mirror(wikics):
    folder = wikics / "WikiCS" / "raw"
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield folder, server.server_port
        server.shutdown()


def assert_equals_pyg(graph, data):
    assert (csr_array(graph.x) != csr_array(data.x.numpy())).nnz == 0
    edges = {(source, target) for source, target in data.edge_index.T.tolist() if source != target}
    assert sorted(map(tuple, graph.edge_index.T.tolist())) == sorted(edges)
    np.testing.assert_array_equal(graph.y[graph.y >= 0], data.y.numpy()[graph.y >= 0])
    for mask in MASKS:
        np.testing.assert_array_equal(getattr(graph, mask), data[mask].numpy() if mask in data else None)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ["cora", "citeseer", "pubmed", "dblp", "cora_ml", "computers", "actor"])
def test_each_graph_equals_pygs(name, benchmark_data, tmp_path):
    from torch_geometric import datasets

    folder = BENCHMARKS[name].folder
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "raw").symlink_to(benchmark_data / folder / "raw")
    assert all((tmp_path / folder / "raw" / url.rpartition("/")[2]).exists() for url in BENCHMARKS[name].urls)
    kinds = {"dblp": datasets.CitationFull, "cora_ml": datasets.CitationFull, "computers": datasets.Amazon}
    oracle = (
        datasets.Actor(tmp_path / folder) if name == "actor" else kinds.get(name, datasets.Planetoid)(tmp_path, folder)
    )
    graph = load_graph(name)
    assert_equals_pyg(graph, oracle[0])
    assert (graph.y < 0).sum() == (15 if name == "citeseer" else 0)


def test_wikics_equals_pygs(wikics, monkeypatch):
    from torch_geometric.datasets import WikiCS

    monkeypatch.setenv("NODECWR_DATA", str(wikics))
    assert_equals_pyg(load_graph("wikics"), WikiCS(wikics / "WikiCS", is_undirected=True)[0])


def test_digits_joins_like_with_like_and_has_a_fixed_split():
    from sklearn.datasets import load_digits

    graph, bundled = load_graph("digits"), load_digits()
    np.testing.assert_array_equal(np.c_[graph.x.toarray(), graph.y], np.c_[bundled.data, bundled.target])
    assert [getattr(graph, mask).sum() for mask in MASKS] == [100, 500, 1197]
    assert np.bincount(graph.y[graph.train_mask]).tolist() == [10] * 10
    assert np.equal(*graph.y[graph.edge_index]).mean() > 0.9


def test_a_graph_is_downloaded_once_and_never_into_nodecwr_data(mirror, download_from, cache, tmp_path, monkeypatch):
    folder, port = mirror
    download_from("wikics", port)
    monkeypatch.setenv("NODECWR_DATA", str(tmp_path / "read-only"))
    first = load_graph("wikics")
    (folder / "data.json").unlink()
    np.testing.assert_array_equal(load_graph("wikics").x, first.x)
    assert [path.name for path in (cache / "WikiCS" / "raw").iterdir()] == ["data.json"]
    assert not (tmp_path / "read-only").exists()


def test_a_download_that_fails_its_checksum_is_neither_opened_nor_kept(mirror, download_from, cache):
    folder, port = mirror
    (folder / "ind.cora.allx").write_text("<html>Sign in to this network</html>")
    download_from("cora", port)
    with pytest.raises(InputError, match="does not match its published checksum"):
        load_graph("cora")
    assert not cache.exists()


def test_a_changed_planetoid_file_is_not_unpickled(benchmark_data, tmp_path, monkeypatch):
    shutil.copytree(benchmark_data / "Cora", tmp_path / "Cora", copy_function=shutil.copyfile)
    with (tmp_path / "Cora" / "raw" / "ind.cora.graph").open("ab") as file:
        file.write(b"\n")
    monkeypatch.setenv("NODECWR_DATA", str(tmp_path))
    with pytest.raises(InputError, match=r"ind\.cora\.graph does not match"):
        load_graph("cora")


def test_a_failed_download_says_where_to_put_the_files(mirror, download_from, cache, monkeypatch):
    download_from("dblp", mirror[1])
    with pytest.raises(InputError, match=f"(?s)not found.*Put these files in {cache}/dblp/raw.*dblp.npz"):
        load_graph("dblp")
    monkeypatch.setattr(download, "CONNECT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(InputError, match="no answer in"):
        download_from("dblp", silent.getsockname()[1])
        load_graph("dblp")


def test_a_damaged_file_or_an_unknown_name_is_named(wikics, monkeypatch):
    monkeypatch.setenv("NODECWR_DATA", str(wikics))
    (wikics / "WikiCS" / "raw" / "data.json").write_text('{"features": [')
    with pytest.raises(InputError, match="WikiCS/raw are damaged"):
        load_graph("wikics")
    with pytest.raises(InputError, match='Did you mean "cora"'):
        load_graph("corra")
