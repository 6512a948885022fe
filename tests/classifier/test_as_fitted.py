"""`predict` reads and encodes as the fit did."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nodecwr import fit, load_model
from nodecwr.data.graph import Graph
from nodecwr.data.load import load_graph
from nodecwr.errors import ChangedGraphWarning, InputError
from tests.accounts import QUICK, accounts

FIXTURES = Path(__file__).parents[1] / "fixtures"
NODES, EDGES = accounts(90)
ROWS = np.arange(90)


@pytest.fixture
def fitted(tmp_path):
    """Fit on files and reload the model; then read other files as it does."""

    def write(nodes, edges, encoding="utf-8"):
        nodes.to_csv(tmp_path / "nodes.csv", index=False, sep=";", encoding=encoding)
        edges.to_csv(tmp_path / "edges.csv", index=False, sep=";")
        return tmp_path

    def fitted(nodes, edges=EDGES, **options):
        graph = load_graph(write(nodes, edges, options.get("encoding")), **options)
        first = fit(graph, cost=0.3, **QUICK | {"max_epochs": 3})
        first.save(tmp_path / "model")
        model = load_model(tmp_path / "model")
        pd.testing.assert_frame_equal(model.predict(load_graph(tmp_path, expected=model.reads)), first.predictions)
        return model, lambda nodes, **own: load_graph(write(nodes, edges), **{"expected": model.reads} | own)

    return fitted


def small(**columns):
    return NODES[["id", "label"]].assign(**{name: np.resize(cells, 90) for name, cells in columns.items()})


@pytest.mark.parametrize(
    ("cells", "options"),
    [(["1.250", "2.500"], {"decimal": ","}), (["1.250", "0,5"], {}), (["7", "9"], {"decimal": ","})],
)
def test_the_decimal_mark_is_the_fits(fitted, cells, options):
    model, read = fitted(small(amount=cells), **options)
    assert read(small(AMOUNT=["1.250", "3"])).columns["AMOUNT"][0] == 1250
    assert read(small(amount=["1.250", "3"]), decimal=".").columns["amount"][0] == 1.25
    assert read(small(amount=["2.75", "0.5"])).columns["amount"][0] == 2.75
    for nodes in small(amount=["1.250", "2.75"]), small(amount=["1.250"], other=["2.75"]):
        with pytest.raises(InputError, match="decimal="):
            read(nodes)
    with pytest.raises(InputError, match="decimal comma"):
        model.predict(read(small(amount=["1.250", "3"]), expected=None))


def test_the_order_of_day_and_month_is_the_fits(fitted):
    _, read = fitted(small(born=["13/01/1970", "01/02/1970"]))
    assert read(small(born=["01/02/1970"])).columns["born"][0] == 31 * 86400
    with pytest.raises(InputError, match="day or the month"):
        read(small(born=["01/02/1970", "01/13/1970"]))
    assert read(small(born=["1970-02-01"])).columns["born"][0] == 31 * 86400
    with pytest.raises(InputError, match="held dates"):
        read(small(born=[25600]))


@pytest.mark.parametrize(
    ("nodes", "edges", "options"),
    [
        (NODES, EDGES, {"encoding": "cp1252"}),
        (NODES, EDGES, {"ends": "target,source", "directed": True}),
        (NODES, EDGES.set_axis(["a", "b"], axis=1).assign(c=EDGES["source"][::-1].array), {"ends": "c,a"}),
        (NODES.assign(id=ROWS), pd.DataFrame({0: ROWS[2:], 1: ROWS[:1:-1]}), {"no_header": False}),
        (NODES.rename(columns={"id": ""}).assign(id=ROWS + 500), EDGES, {"id": 0}),
        (NODES.assign(**{"": ROWS % 7}), EDGES, {}),
        (NODES.fillna({"label": "?"}), EDGES, {"unlabelled": "?"}),
    ],
    ids=["encoding", "direction", "ends", "header", "unnamed id", "unnamed feature", "unlabelled"],
)
def test_the_same_files_need_no_options_again(fitted, nodes, edges, options):
    fitted(nodes, edges, **options)


def test_a_version_1_model_reads_what_a_new_fit_would_refuse(tmp_path):
    model = load_model(FIXTURES / "model")
    data = shutil.copytree(FIXTURES / "model_data", tmp_path / "data")
    wanted = model.predict(load_graph(data, expected=model.reads))
    edges = pd.read_csv(data / "edges.csv", dtype=str).set_axis(["a", "b"], axis=1)
    edges.assign(c=edges["a"][::-1].array).to_csv(data / "edges.csv", index=False)
    with (data / "nodes.csv").open("a") as file:
        file.write("Total,,,,,\n")
    found = model.predict(load_graph(data, expected=model.reads))[:-1]
    pd.testing.assert_frame_equal(found.drop(columns="priority"), wanted.drop(columns="priority"), atol=1e-5)
    with pytest.raises(InputError, match="ends="):
        load_graph(data, unlabelled="")


def test_predict_needs_a_graph_with_the_edges_that_the_model_uses():
    y = ROWS % 2
    x, ring = np.random.default_rng(0).normal(y[:, None], size=(90, 3)), np.stack([ROWS, np.roll(ROWS, 2)])
    model = fit(Graph(x=x, edge_index=ring, y=y), cost=0.3, **QUICK)
    tabular = load_model(FIXTURES / "model")
    for classifier, graph in (model, Graph(x=x)), (tabular, Graph.from_pandas(NODES)):
        with pytest.raises(InputError, match="fitted with edges"):
            classifier.predict(graph)
    with pytest.raises(InputError, match="takes a Graph or a PyG Data, not DataFrame"):
        tabular.predict(NODES)
    assert len(model.predict(Graph(x=x, edge_index=[]))) == 90

    alone = fit(Graph(x=x, edge_index=ring, y=y), cost=0.3, **QUICK | {"backbone": "mlp"})
    pd.testing.assert_frame_equal(alone.predict(Graph(x=x, y=y)), alone.predictions)

    joined = fit(Graph(x=x, y=y), cost=0.3, **QUICK)
    with pytest.warns(ChangedGraphWarning, match="fitted without edges"):
        pd.testing.assert_frame_equal(joined.predict(Graph(x=x, edge_index=ring, y=y)), joined.predictions)
