import json
import os
import shlex
import subprocess
import sys
import tomllib
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
from mlflow.exceptions import MlflowException
from packaging.requirements import Requirement

from nodecwr import Graph, InputError, fit
from nodecwr.cli import main
from nodecwr.errors import ChangedGraphWarning
from nodecwr.findings import Finding, Option
from nodecwr.tracking.registry import register_model
from nodecwr.tracking.request import worded_for_request
from nodecwr.tracking.requirements import pip_requirements
from nodecwr.tracking.serving import ServedModel, _load_pyfunc
from tests.accounts import QUICK, accounts
from tests.tracking.helpers import serving, unused_port
from tests.tracking.new_environment import create_environment

NODES, EDGES = accounts()
IN_CENTS = NODES.assign(balance=100 * NODES["balance"])
NEW_NODE = NODES[NODES["label"].isna()][:1]
HELD_NODES = NODES.drop(NEW_NODE.index)
NEW_EDGES = EDGES[EDGES.isin(NEW_NODE["id"].tolist()).any(axis=1)]
HELD_EDGES = EDGES.drop(NEW_EDGES.index)


def records(frame):
    return json.loads(frame.to_json(orient="records"))


def assert_same(served, fitted):
    pd.testing.assert_frame_equal(pd.DataFrame(records(served)), pd.DataFrame(records(fitted)), atol=1e-5)


@pytest.fixture(scope="module")
def classifier():
    return fit(Graph.from_pandas(NODES, EDGES, label="label"), coverage=0.7, **QUICK)


def with_text_and_vectors(nodes):
    random = np.random.default_rng(0)
    classes = pd.factorize(nodes["label"])[0] + 1
    words = np.array([first + second for first in "abcdefgh" for second in "aeiou"]).reshape(4, 10)
    notes = [" ".join(random.choice(words[label], 8)) + "." for label in classes]
    vectors = random.normal(size=(len(nodes), 6)) + np.eye(4, 6)[classes]
    return nodes.assign(note=notes, embedding=vectors.round(3).tolist())


def warnings_of_predict(classifier, nodes):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        classifier.predict(Graph.from_pandas(nodes, EDGES, expected=classifier.reads), allow_drift=True)
    return [str(warning.message) for warning in caught if warning.category is ChangedGraphWarning]


@pytest.mark.slow
def test_a_model_with_trees_text_and_vectors_is_served_from_a_new_environment_of_its_own_requirements(
    tmp_path, capsys, monkeypatch
):
    nodes = with_text_and_vectors(NODES)
    text_model = os.environ.get("NODECWR_TEST_TEXT_MODEL")
    model = fit(Graph.from_pandas(nodes, EDGES, label="label", text_model=text_model), coverage=0.7, max_epochs=30)
    assert "trees" in model.model.describe()
    assert {"embedded" if text_model else "text", "vectors"} <= {encoder.kind for encoder in model.encoding.encoders}
    model.save(tmp_path / "accounts")

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    for file_of_a_uv_project in "pyproject.toml", "uv.lock":
        (tmp_path / file_of_a_uv_project).touch()
    assert register_model("accounts", "accounts") == "models:/accounts/1"
    main(["register", "accounts"])
    command = ["env", *shlex.split(capsys.readouterr().out.splitlines()[-1])]
    assert "models:/accounts/2" in command
    logged = list((tmp_path / "runs" / "mlartifacts").rglob("*"))
    assert not [path for path in logged if path.suffix == ".pkl" or path.name in ("predictions.csv", "uv.lock")]

    [requirements] = {path.read_text() for path in logged if path.name == "requirements.txt"}
    programs = create_environment(tmp_path / "environment", requirements.splitlines())
    for module in "nodecwr", "pytest":
        assert subprocess.run([programs / "python", "-c", f"import {module}"], capture_output=True).returncode == 1

    port = unused_port()
    address = f"http://127.0.0.1:{port}"

    def ask(nodes, edges=EDGES, **more):
        inputs = {"nodes": records(nodes), "edges": edges.to_numpy().tolist(), **more}
        return requests.post(f"{address}/invocations", json={"inputs": inputs}, timeout=240)

    in_cents = nodes.assign(balance=IN_CENTS["balance"])
    settings = {"PATH": f"{programs}{os.pathsep}{os.defpath}", "MLFLOW_SCORING_SERVER_REQUEST_TIMEOUT": "240"}
    with serving([*command, "--port", str(port), "--timeout", "240"], f"{address}/ping", tmp_path / "log", **settings):
        answer = ask(nodes)
        unknown_node = ask(nodes, pd.DataFrame([["0000", "nobody"]]))
        drifted = ask(in_cents)
        with ThreadPoolExecutor(4) as pool:
            concurrent = list(pool.map(lambda table: ask(table, allow_drift=True), [in_cents, nodes] * 2))

    served = pd.DataFrame(answer.json(parse_constant=pytest.fail)["predictions"])
    assert_same(served, model.predictions)
    assert 0 < served["accepted"].mean() < 1

    expected = warnings_of_predict(model, in_cents)
    assert expected
    assert [reply.json()["predictions"][0].get("warnings") for reply in concurrent] == [expected, None] * 2

    assert unknown_node.status_code == drifted.status_code == 400
    assert '"nobody" is not in' in unknown_node.json()["message"]
    assert drifted.json()["message"].startswith(expected[0])
    assert nodes["note"][0] not in drifted.text + unknown_node.text


def test_requirements_are_those_that_the_package_declares_pinned_without_a_local_tag():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    for extras in [], ["text"]:
        declared = project["dependencies"] + [
            line for extra in extras for line in project["optional-dependencies"][extra]
        ]
        pins = {Requirement(line).name: str(Requirement(line).specifier) for line in pip_requirements(extras)}
        names = [Requirement(line).name for line in declared]
        assert pins == {name: "==" + metadata.version(name).partition("+")[0] for name in names}


@pytest.mark.parametrize(("installed", "pin"), [("2.13.0+cu128", "==2.13.0"), ("2.14.0a0+git1234", ">=2.11")])
def test_a_build_that_no_index_has_is_not_required(monkeypatch, installed, pin):
    monkeypatch.setattr(metadata, "requires", lambda name: ["torch>=2.11"])
    monkeypatch.setattr(metadata, "version", lambda name: installed)
    assert pip_requirements() == [f"torch{pin}"]


@pytest.mark.filterwarnings("ignore::nodecwr.classifier.ChangedGraphWarning")
def test_each_of_many_requests_at_once_gets_its_own_warnings_and_otherwise_the_usual_rows(classifier):
    tables = [IN_CENTS, NODES, NODES.assign(age=12 * NODES["age"])]
    expected = [warnings_of_predict(classifier, nodes) for nodes in tables]
    assert expected[0] and not expected[1] and expected[2] and expected[0] != expected[2]

    served = ServedModel(classifier)
    with ThreadPoolExecutor(6) as pool:
        inputs = [{"nodes": nodes, "edges": EDGES, "allow_drift": True} for nodes in tables * 4]
        replies = list(pool.map(served.predict, inputs))
    assert [records(reply)[0].get("warnings", []) for reply in replies] == expected * 4
    assert_same(replies[1], classifier.predictions)
    assert list(replies[0]) == [*classifier.predictions, "warnings"] and len(replies[0]) == len(NODES)


def test_a_caller_in_python_is_still_warned(classifier):
    with pytest.warns(ChangedGraphWarning, match="balance"):
        ServedModel(classifier).predict({"nodes": IN_CENTS, "edges": EDGES, "allow_drift": True})


def test_the_reply_to_broken_input_starts_with_its_cause_and_does_not_repeat_the_request(classifier):
    from mlflow.models import Model
    from mlflow.pyfunc import PyFuncModel, scoring_server

    description = Model(flavors={"python_function": {"loader_module": ServedModel.__module__}})
    pyfunc = PyFuncModel(description, ServedModel(classifier))
    body = json.dumps({"inputs": {"nodes": records(IN_CENTS), "edges": records(EDGES)}})
    with pytest.raises(MlflowException) as refusal:
        scoring_server.invocations(body, "application/json", pyfunc, input_schema=None)
    message = json.loads(refusal.value.serialize_as_json())["message"]
    assert refusal.value.get_http_status_code() == 400
    assert message.startswith(warnings_of_predict(classifier, IN_CENTS)[0])
    assert "Peru" not in message


def test_options_read_as_a_request_gives_them_or_else_as_flags():
    advice = Finding("advice", "Pass {drift} or {table}", drift=Option("allow_drift", True), table=Option("link_table"))
    finding = Finding("test", "{advice}, or fit with {drop}.", advice=advice, drop=Option("drop", "{age}"))
    assert worded_for_request(finding) == """Pass "allow_drift": true or "link_table", or fit with --drop '{age}'."""


def test_a_served_model_imports_a_plug_in_only_if_it_was_registered_with_trust(tmp_path, monkeypatch):
    (tmp_path / "served_score.py").write_text("def top(logits):\n    return logits.amax(1)\n")
    monkeypatch.syspath_prepend(tmp_path)
    graph = Graph.from_pandas(NODES, EDGES, label="label")
    fit(graph, coverage=0.7, **QUICK, **{"rule.score": "served_score:top"}).save(tmp_path / "model")
    monkeypatch.delitem(sys.modules, "served_score")

    with pytest.raises(InputError, match="served_score"):
        register_model(tmp_path / "model", "accounts", out=tmp_path)
    with pytest.raises(InputError, match="served_score"):
        _load_pyfunc(str(tmp_path / "model"), {"trust_code": False})
    assert "served_score" not in sys.modules
    assert len(_load_pyfunc(str(tmp_path / "model"), {"trust_code": True}).predict(graph)) == len(NODES)


def test_a_model_of_arrays_takes_arrays():
    rng = np.random.default_rng(0)
    arrays = {"x": rng.normal(size=(200, 5)), "edge_index": rng.integers(200, size=(2, 300))}
    arrays["y"] = (arrays["x"][:, 0] > 0).astype(int)
    classifier = fit(Graph(**arrays), coverage=0.5, **QUICK)
    assert_same(ServedModel(classifier).predict(arrays), classifier.predictions)


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        ([1, 2], "Send"),
        ({"nodes": NODES, "edge": EDGES}, 'Did you mean "edges"'),
        ({"nodes": "text", "edges": EDGES}, "list of rows"),
        ({"nodes": NODES.drop(columns="age"), "edges": EDGES}, "age"),
        (NODES, "fitted with edges"),
    ],
)
def test_a_bad_request_is_told_why(classifier, sent, cause):
    with pytest.raises(MlflowException, match=cause):
        ServedModel(classifier).predict(sent)


@pytest.mark.parametrize(("name", "cause"), [("a/b", "must not"), ("fine", "is not a model")])
def test_nothing_is_written_for_a_bad_name_or_folder(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        register_model(tmp_path, name, out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_request_too_small_to_check_is_refused_unless_it_says_that_it_is_whole(classifier):
    request = {"nodes": records(NODES[:1]), "edges": []}
    with pytest.raises(MlflowException, match=r'only 1 against 300.*--graph.*"whole_graph": true') as refusal:
        ServedModel(classifier).predict(request)
    assert refusal.value.get_http_status_code() == 400
    answer = ServedModel(classifier).predict(request | {"whole_graph": np.array(True)})
    assert len(answer) == 1 and "warnings" not in answer


def test_a_model_that_holds_its_graph_takes_new_rows_or_else_a_whole_graph(classifier):
    served = ServedModel(classifier, Graph.from_pandas(HELD_NODES, HELD_EDGES, expected=classifier.reads))
    answer = served.predict({"nodes": records(NEW_NODE), "edges": NEW_EDGES.to_numpy().tolist()})
    assert_same(answer.drop(columns="priority"), classifier.predictions.loc[NEW_NODE.index].drop(columns="priority"))
    assert len(served.predict({"nodes": records(NEW_NODE), "edges": []})) == 1
    assert_same(served.predict({"nodes": NODES, "edges": EDGES, "whole_graph": True}), classifier.predictions)
    with pytest.raises(MlflowException, match="already"):
        served.predict({"nodes": NODES, "edges": EDGES})


def test_a_model_that_holds_arrays_takes_new_rows_of_x():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(201, 5))
    edge_index = rng.integers(200, size=(2, 300))
    held = Graph(x=x[:200], edge_index=edge_index, y=x[:200, 0] > 0)
    classifier = fit(held, coverage=0.5, **QUICK)
    new_edges = np.array([[3, 8], [200, 200]])
    grown = Graph(x=x, edge_index=np.hstack([edge_index, new_edges]), y=np.append(held.y, -1))
    answer = ServedModel(classifier, held).predict({"x": x[200:], "edge_index": new_edges})
    assert_same(answer.drop(columns="priority"), classifier.predict(grown)[200:].drop(columns="priority"))


@pytest.mark.slow
def test_a_model_that_was_registered_with_its_graph_scores_one_new_node_in_a_server(
    classifier, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    classifier.save("accounts")
    HELD_NODES.to_csv("nodes.csv", index=False)
    HELD_EDGES.to_csv("edges.csv", index=False)
    main(["register", "accounts", "--graph", "nodes.csv", "--edges", "edges.csv"])
    printed = capsys.readouterr().out
    assert "holds your data: the 299 nodes of nodes.csv" in printed
    Path("nodes.csv").unlink()

    port = unused_port()
    address = f"http://127.0.0.1:{port}"
    command = ["env", *shlex.split(printed.splitlines()[-1]), "--port", str(port)]
    activated_path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    with serving(command, f"{address}/ping", tmp_path / "log", PATH=activated_path):
        replies = [
            requests.post(f"{address}/invocations", json={"inputs": inputs}, timeout=60)
            for inputs in (
                {"nodes": records(NEW_NODE), "edges": records(NEW_EDGES)},
                {"nodes": records(HELD_NODES[:1])},
            )
        ]
    served = pd.DataFrame(replies[0].json()["predictions"])
    assert_same(served.drop(columns="priority"), classifier.predictions.loc[NEW_NODE.index].drop(columns="priority"))
    assert replies[1].status_code == 400 and replies[1].json()["kind"] == "duplicate_id"


def test_a_graph_that_the_model_cannot_use_is_not_registered(classifier, tmp_path):
    classifier.save(tmp_path / "model")
    in_cents = Graph.from_pandas(IN_CENTS, EDGES, expected=classifier.reads)
    with pytest.raises(InputError, match="other units"):
        register_model(tmp_path / "model", "accounts", graph=in_cents, out=tmp_path / "runs")
    assert not (tmp_path / "runs").exists()
