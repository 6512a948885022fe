"""Made-up cells, and real servers on loopback."""

import os
import signal
import socket
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager

import numpy as np
import pandas as pd
import requests

from nodecwr.experiment.results import METRICS, RULE_COLUMNS, CellResult, TrialResult
from nodecwr.tracking.store import QUIET
from nodecwr.tracking.tracker import Tracker

AIMS = {"cost": "d", "coverage": "c"}
# A user's shell may hold these, and the servers must override them.
PERMISSIVE_SETTINGS = {
    "MLFLOW_ENABLE_AI_GATEWAY": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "true",
    "MLFLOW_SERVER_ENABLE_MCP": "true",
}


def made_up_cell(aim=0.5, objective="cost", data="cora", rules=("native", "chow")):
    """Three seeds whose test accuracies are `aim` times 0.8, 0.9 and 1."""
    keys = {"data": data, "objective": objective, f"objective.{objective}": aim, "smoothing": 0.0, "monitor": None}
    rows = [
        dict.fromkeys(METRICS, aim * (0.8 + seed / 10))
        | dict.fromkeys(RULE_COLUMNS, np.nan)
        | {"rule": rule, f"rule.{objective}": aim, "variant": "", "fit": f"fit{seed}"}
        | {"seed": seed, "status": "ok", "epochs": 300, "seconds": 1.0, "device": "cpu"}
        for rule in rules
        for seed in range(3)
    ]
    curves = {seed: np.linspace([2, 3], [1, 1], 300) for seed in range(3)}
    identity = f"{objective}{aim}{len(data)}"
    return CellResult(identity, keys, f"{data} {AIMS[objective]}={aim}", pd.DataFrame(rows), curves)


def made_up_trial(number, state="complete", search="cell"):
    """The higher its number, the higher its lr and the lower its risk."""
    params, risk = {"lr": (number + 1) / 100, "loss": ["ce", "mse"][number % 2]}, 0.5 / (number + 1)
    failed = state == "failed"
    return TrialResult(
        search=search,
        search_label="cora d=0.5",
        search_keys=made_up_cell().keys | {"lr": 0.005},
        goals=["val_risk"],
        maximize=False,
        identity=f"{search}{number}",
        number=number,
        state=state,
        params=params,
        value=np.nan if failed else risk,
        metrics={} if failed else {"val_risk": risk, "val_accuracy": np.nan},
        seconds=2.0,
        epochs=90,
        curves={} if failed else {0: np.linspace([2, 3], [1, risk], 90)},
    )


def track(out, cells, name="grid", uri=None):
    with Tracker(out, name, uri) as tracker:
        for cell in cells:
            tracker.log(cell)
    return tracker


def all_runs(client):
    return client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])


def execute(out, statement, *parameters):
    """Run SQL on the store in the folder `out`, and return its rows."""
    with closing(sqlite3.connect(out / "mlflow.db")) as database, database:
        return database.execute(statement, parameters).fetchall()


def assert_runs_nothing_for_clients(address, login=None):
    """The server lacks MLflow's assistant, jobs API and MCP endpoint, and its gateway is off."""
    for path in "/ajax-api/3.0/mlflow/assistant/config", "/ajax-api/3.0/mlflow/assistant/providers":
        assert requests.get(address + path, auth=login, timeout=60).status_code == 404
    for path in "/ajax-api/3.0/mlflow/assistant/message", "/ajax-api/3.0/jobs/search", "/mcp":
        assert requests.post(address + path, json={}, auth=login, timeout=60).status_code == 404
    info = requests.get(f"{address}/api/3.0/mlflow/server-info", auth=login, timeout=60).json()
    assert not any(info["features_enabled"].values())


def make_older(uri):
    """Undo the last of MLflow's own migrations."""
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    command.downgrade(_get_alembic_config(uri), "-1")


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(command, ready_url, log, cwd=None, **environment):
    """Run a server until the block ends, then interrupt it as Ctrl-C in its terminal would."""
    with log.open("w") as output:
        server = subprocess.Popen(
            command, cwd=cwd, env=os.environ | QUIET | environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 240
        while not answers(ready_url):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield server
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGINT)
        server.wait(60)


def answers(url):
    try:
        return requests.get(url, timeout=60).ok
    except requests.ConnectionError:
        return False
