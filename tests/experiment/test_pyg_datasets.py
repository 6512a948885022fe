"""`data=module:CLASS` reads a PyG data set from its raw files, with `data.NAME` as its arguments."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array
from torch_geometric.datasets import Amazon

from nodecwr.errors import InputError
from nodecwr.experiment.retrain import retrain, select_row
from nodecwr.reporting.grouping import GroupedResults
from nodecwr.tracking.runs import experiment_name
from tests.experiment.support import run, runner_for, tiny_graph

SPACE = {"seeds": 1, "base": {"backbone": "gcn", "max_epochs": 2}}
AMAZON = "torch_geometric.datasets:Amazon"
DATASETS = """
import numpy as np
import torch
from torch_geometric.data import Data, InMemoryDataset

class Rooted(InMemoryDataset):
    raw_file_names = ["graph.npz"]
    processed_file_names = ["data.pt"]

    def __init__(self, root, copies=1):
        self.copies = copies
        super().__init__(root)
        self.load(self.processed_paths[0])

    def download(self):
        raise OSError("the network is down")

    def process(self):
        data = Data(**{name: torch.tensor(array) for name, array in np.load(self.raw_paths[0]).items()})
        self.save([data] * self.copies, self.processed_paths[0])
"""


def write_amazon(name, num_nodes):
    graph = tiny_graph(num_nodes)
    adjacency = csr_array((np.ones(graph["edge_index"].shape[1]), graph["edge_index"]), shape=(num_nodes, num_nodes))
    arrays = {"labels": graph["y"]}
    for prefix, matrix in {"attr": csr_array(graph["x"]), "adj": adjacency}.items():
        arrays |= {f"{prefix}_{part}": getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")}
    Path(f"data/{name}/raw").mkdir(parents=True)
    np.savez(f"data/{name}/raw/amazon_electronics_{name.lower()}.npz", **arrays)


@pytest.fixture(autouse=True)
def data_folder(folder, monkeypatch):
    monkeypatch.setenv("NODECWR_DATA", str(folder / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    write_amazon("Computers", 90)
    write_amazon("Photo", 120)
    Path("my_datasets.py").write_text(DATASETS)
    yield
    sys.modules.pop("my_datasets", None)


def test_each_argument_gives_the_graph_that_pyg_does_and_the_folder_is_left_alone():
    files = sorted(Path("data").rglob("*"))
    runner = runner_for(SPACE, data=AMAZON, **{"data.name": ["Computers", "Photo"]})
    assert sorted(Path("data").rglob("*")) == files
    shutil.copytree("data", "copy")
    for name in ("Computers", "Photo"):
        graph = runner.schedule.datasets[f"Amazon(name={name})"].graph
        expected = Amazon("copy", name)[0]
        for part in ("x", "edge_index", "y"):
            np.testing.assert_array_equal(getattr(graph, part), expected[part])


def test_graphs_of_one_class_stay_apart_in_reports_tracking_and_exports():
    sweep, trained = run(SPACE, data=["tiny.npz", AMAZON], **{"data.name": ["Computers", "Photo"]})
    names = ["tiny.npz", "Amazon(name=Computers)", "Amazon(name=Photo)"]
    assert trained == 3  # the file takes no name, so it has one cell
    assert GroupedResults([sweep]).graphs == names
    assert [experiment_name(cell.keys) for cell in sweep.cells()] == names
    classifier, unchanged = retrain(sweep, select_row(sweep, {"data.name": "Photo"}))
    assert unchanged
    assert len(classifier.predictions) == 120


@pytest.mark.parametrize(
    ("raw", "keys"), [("data/Rooted/raw", {}), ("elsewhere/raw", {"data.root": Path("elsewhere")})]
)
def test_a_class_finds_its_files_in_the_root_or_under_its_name(raw, keys):
    with pytest.raises(InputError, match=f"(?s)the network is down.*{raw}.*graph.npz"):
        runner_for(SPACE, data="my_datasets:Rooted", **keys)
    Path(raw).mkdir(parents=True)
    shutil.copy("tiny.npz", f"{raw}/graph.npz")
    [dataset] = runner_for(SPACE, data="my_datasets:Rooted", **keys).schedule.datasets.values()
    np.testing.assert_array_equal(dataset.graph.test_mask, tiny_graph()["test_mask"])
    assert not Path(raw).with_name("processed").exists()
    with pytest.raises(InputError, match="Rooted holds 2 graphs"):
        runner_for(SPACE, data="my_datasets:Rooted", **keys, **{"data.copies": 2})


def test_a_class_without_files_takes_arguments_too():
    keys = {"data": "torch_geometric.datasets:FakeDataset", "data.num_classes": 3, "data.avg_num_nodes": 80}
    [dataset] = runner_for(SPACE, **keys).schedule.datasets.values()
    assert dataset.graph.num_classes == 3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data": AMAZON + "ia"}, "Cannot import"),
        ({"data": AMAZON}, "needs a value for data.name"),
        ({"data": AMAZON, "data.name": "Photo", "data.nmae": 1}, "takes no data.nmae. Its arguments are: root, name"),
        ({"data": "tiny.npz", "data.name": "Photo"}, "data.name means nothing for tiny.npz"),
        ({"data": "torch_geometric.datasets:FakeHeteroDataset"}, "not HeteroData"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(keys, message):
    with pytest.raises(InputError, match=message):
        runner_for(SPACE, **keys)
