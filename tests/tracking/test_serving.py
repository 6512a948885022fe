import json
import os
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests

from nodecwr import Graph, InputError, fit
from nodecwr.cli import main
from nodecwr.tracking.registry import register_model
from nodecwr.tracking.serving import ServedModel
from tests.accounts import QUICK, accounts
from tests.tracking.helpers import serving, unused_port

NODES, EDGES = accounts()


def records(frame):
    return json.loads(frame.to_json(orient="records"))


def assert_same(served, fitted):
    pd.testing.assert_frame_equal(pd.DataFrame(records(served)), pd.DataFrame(records(fitted)), atol=1e-5)


@pytest.fixture(scope="module")
def classifier():
    return fit(Graph.from_pandas(NODES, EDGES, label="label"), coverage=0.7, **QUICK)


@pytest.mark.slow
def test_the_printed_command_serves_the_predictions_of_fit(classifier, tmp_path, capsys):
    classifier.save(tmp_path / "accounts")
    (tmp_path / "accounts" / "predictions.csv").write_text("private")
    assert register_model(tmp_path / "accounts", "accounts", out=tmp_path) == "models:/accounts/1"
    main(["register", str(tmp_path / "accounts"), "--out", str(tmp_path)])
    command = ["env", *shlex.split(capsys.readouterr().out.splitlines()[-1])]
    assert "models:/accounts/2" in command
    logged = list((tmp_path / "mlartifacts").rglob("*"))
    assert not [path for path in logged if path.suffix == ".pkl" or path.name == "predictions.csv"]

    port = unused_port()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with serving([*command, "--port", str(port)], f"http://127.0.0.1:{port}/ping", tmp_path / "log", PATH=path):

        def ask(**inputs):
            return requests.post(f"http://127.0.0.1:{port}/invocations", json={"inputs": inputs}, timeout=240)

        answer = ask(nodes=records(NODES), edges=records(EDGES))
        as_pairs = ask(nodes=records(NODES), edges=EDGES.to_numpy().tolist())
        refusal = ask(nodes=records(NODES), edges=[["0000", "nobody"]])
        in_cents = {"nodes": records(NODES.assign(balance=100 * NODES["balance"])), "edges": records(EDGES)}
        drifted, allowed = ask(**in_cents), ask(**in_cents, allow_drift=True)
    assert drifted.status_code == 400 and '"balance" seems to be in other units' in drifted.json()["message"]
    assert allowed.ok
    served = pd.DataFrame(answer.json(parse_constant=pytest.fail)["predictions"])
    assert_same(served, classifier.predictions)
    assert 0 < served["accepted"].mean() < 1
    assert as_pairs.json() == answer.json()
    assert refusal.status_code == 400 and '"nobody" is not in' in refusal.json()["message"]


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
    from mlflow.exceptions import MlflowException

    with pytest.raises(MlflowException, match=cause):
        ServedModel(classifier).predict(sent)


@pytest.mark.parametrize(("name", "cause"), [("a/b", "must not"), ("fine", "is not a model")])
def test_nothing_is_written_for_a_bad_name_or_folder(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        register_model(tmp_path, name, out=tmp_path)
    assert not list(tmp_path.iterdir())
