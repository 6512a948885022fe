"""Stored models open with the same answers, and changed or foreign files are refused."""

import json
import shutil
from dataclasses import replace
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from nodecwr import fit, load_model
from nodecwr.data.graph import Graph
from nodecwr.data.load import load_graph
from nodecwr.errors import InputError
from tests.accounts import QUICK

FIXTURES = Path(__file__).parents[1] / "fixtures"
VERSIONS = {1: "model", 2: "model_v2", 3: "model_v3"}
each_version = pytest.mark.parametrize("version", VERSIONS)


def answers(folder):
    classifier = load_model(folder)
    return classifier.predict(load_graph(FIXTURES / "model_data", expected=classifier.reads))


def copied(version, tmp_path):
    return shutil.copytree(FIXTURES / VERSIONS[version], tmp_path / "model")


def edit(folder, original, path, value):
    description = json.loads(original)
    reduce(getitem, path[:-1], description)[path[-1]] = value
    (folder / "model.json").write_text(json.dumps(description))


def entries(value, path=()):
    """Each path into a JSON value, through the first and last items of its lists."""
    keys = value if isinstance(value, dict) else {0, len(value) - 1} if isinstance(value, list) and value else ()
    for key in keys:
        yield (*path, key), value[key]
        yield from entries(value[key], (*path, key))


@each_version
def test_a_committed_model_gives_its_predictions_and_again_once_saved(version, tmp_path):
    folder = FIXTURES / VERSIONS[version]
    assert json.loads((folder / "model.json").read_text())["format_version"] == version
    stored = pd.read_csv(folder / "predictions.csv", dtype={"node_id": str}, keep_default_na=False)
    pd.testing.assert_frame_equal(answers(folder)[stored.columns].fillna(""), stored, atol=1e-4)
    assert load_model(folder).device == "cpu"
    replace(load_model(folder), device="cuda").save(tmp_path / "again")
    pd.testing.assert_frame_equal(answers(tmp_path / "again"), answers(folder))
    metrics = json.loads((tmp_path / "again" / "metrics.json").read_text())
    assert load_model(tmp_path / "again").device == metrics["device"] == "cuda"


@pytest.mark.parametrize("version", [2, 3])
def test_any_changed_value_is_refused_but_another_layout_is_not(version, tmp_path):
    folder = copied(version, tmp_path)
    original = (folder / "model.json").read_text()
    for path, value in entries(json.loads(original)):
        edit(
            folder,
            original,
            path,
            value + max(1, -value) if isinstance(value, int | float) and value < 1e9 else "other",
        )
        with pytest.raises(InputError):
            load_model(folder)
    (folder / "model.json").write_text("\ufeff" + json.dumps(json.loads(original), sort_keys=True), encoding="utf-8")
    pd.testing.assert_frame_equal(answers(folder), answers(FIXTURES / VERSIONS[version]))


def test_no_value_of_a_version_1_model_raises_a_raw_error(tmp_path):
    folder = copied(1, tmp_path)
    original = (folder / "model.json").read_text()
    refusals = 0
    for path, _ in entries(json.loads(original)):
        for value in None, "other", -1, []:
            edit(folder, original, path, value)
            try:
                assert answers(folder)["confidence"].notna().all(), path
            except InputError:
                refusals += 1
    assert refusals > 300


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("class_names",), ["ok", "NA", "reject"]),
        (("class_names",), ["NA", "ok"]),
        (("threshold", "cut"), 1.3),
        (("threshold", "score"), "selection"),
        (("layout", "directed"), True),
        (("model", "ensembles"), []),
        (("model", "ensembles", 0, "share"), -0.5),
        (("model", "ensembles", 0, "share"), float("inf")),
        (("model", "ensembles", 0, "keys", "backbone"), "gcn"),
        (("model", "ensembles", 0, "keys", "backbone.hidden"), 8),
        (("model", "ensembles", 0, "keys", "objective"), "cost"),
        (("encoding", "encoders", 0, "knots"), [90, -16]),
        (("encoding", "encoders", 0, "flags_missing"), False),
        (("encoding", "encoders", 2, "categories"), ["peru", "", "côte d'ivoire", "korea, south"]),
        (("encoding", "joins_neighbours"), True),
    ],
)
def test_a_version_1_model_that_contradicts_itself_is_refused(tmp_path, path, value):
    folder = copied(1, tmp_path)
    edit(folder, (folder / "model.json").read_text(), path, value)
    with pytest.raises(InputError, match="damaged"):
        load_model(folder)


@each_version
@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.json", lambda raw: raw.replace(b'"format_version": ', b'"format_version": 9'), "Upgrade"),
        ("model.json", lambda raw: raw[:200], "damaged"),
        ("model.json", lambda raw: raw.replace(b'"threshold"', b'"other"'), "damaged"),
        ("weights.safetensors", lambda raw: raw[:-1] + b"\x7f", "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(tmp_path, version, file, change, message):
    path = copied(version, tmp_path) / file
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        load_model(path.parent)


@pytest.mark.parametrize(
    "foreign", [b'{"learner": {}, "version": [3, 0, 0]}', b'{"format_version": 1}', b"[1]", b"\x80\x04", b""]
)
def test_another_librarys_model_is_never_replaced(tmp_path, foreign):
    files = {"model.json": foreign, "metrics.json": b"{}", "weights.safetensors": b"theirs"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="never replaced"):
        load_model(FIXTURES / "model").save(tmp_path, overwrite=True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_the_fit_alone_decides_whether_rows_are_rescaled(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=100)
    counts = rng.poisson(np.where(np.arange(20) % 2 == y[:, None], 0.6, 0.2)).astype(float)
    edges = np.array([[0, 1], [1, 0]])
    fit(Graph(x=csr_array(counts), edge_index=edges, y=y), cost=0.3, **QUICK).save(tmp_path / "model")
    classifier = load_model(tmp_path / "model")
    before = classifier.predict(Graph(x=csr_array(counts), edge_index=edges))
    counts[-1, 0] = -1  # on a node that no other hears of
    after = classifier.predict(Graph(x=csr_array(counts), edge_index=edges))
    pd.testing.assert_frame_equal(after[:-1], before[:-1])


@each_version
def test_a_committed_model_knows_the_graph_that_it_was_fitted_on(version):
    model = load_model(FIXTURES / VERSIONS[version])
    graph = load_graph(FIXTURES / "model_data", expected=model.reads)
    assert model.encoding.apply(graph).digest == model.fingerprint
    graph.edge_index = graph.edge_index[:, 1:]
    assert model.encoding.apply(graph).digest != model.fingerprint
