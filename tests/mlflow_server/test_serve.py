import os
import runpy
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest
import requests
from ruamel.yaml import YAML

from nodecwr.errors import InputError
from nodecwr.tracking import local_server
from nodecwr.tracking.views import cells_view, charts_fragment
from tests.tracking.helpers import (
    PERMISSIVE_SETTINGS,
    assert_runs_nothing_for_clients,
    made_up_cell,
    made_up_trial,
    make_older,
    serving,
    track,
    unused_port,
)

FOLDER = Path(__file__).parents[2] / "mlflow_server"
SERVE = [sys.executable, FOLDER / "serve.py"]
ADMIN, COLLEAGUE = ("admin", "a long enough password"), ("ann", "another long password")


@contextmanager
def open_folder():
    """Not under tmp_path, which is closed to the user that PostgreSQL runs as when the tests run as root."""
    pytest.importorskip("psycopg2", reason="needs the `server` extra")
    if not runpy.run_path(str(FOLDER / "serve.py"))["postgres_programs"]():
        pytest.skip("needs PostgreSQL: apt install postgresql")
    with TemporaryDirectory() as path:
        Path(path).chmod(0o755)
        yield Path(path)


@pytest.fixture
def folder():
    with open_folder() as path:
        yield path


@pytest.fixture(scope="module")
def team():
    """The folder and port of a server that is known as team.example."""
    port, options = unused_port(), ["--name", "Team.example", "--host", "127.0.0.1"]
    settings = PERMISSIVE_SETTINGS | {"MLFLOW_AUTH_ADMIN_PASSWORD": ADMIN[1]}
    with open_folder() as folder, team_server(folder, port, *options, **settings):
        yield folder, port


@contextmanager
def team_server(folder, port, *options, **environment):
    command = [*SERVE, "--folder", folder, "--port", str(port), "--workers", "1", *options]
    with serving(command, f"http://127.0.0.1:{port}/health", folder / "log", **environment) as server:
        postgres = psutil.Process(int((folder / "postgres" / "postmaster.pid").read_text().split()[0]))
        family = [postgres, *psutil.Process(server.pid).children(recursive=True)]
        sockets = [held for process in family for held in process.net_connections() if held.status == "LISTEN"]
        assert {tuple(held.laddr) for held in sockets} == {("127.0.0.1", port)}
        yield
    assert server.returncode == 0
    assert all(left.status() == psutil.STATUS_ZOMBIE for left in psutil.wait_procs(family, timeout=10)[1])


def call(port, path, login=ADMIN, **body):
    return requests.post(f"http://127.0.0.1:{port}/api/2.0/mlflow/{path}", json=body, auth=login, timeout=60)


def track_as(login, monkeypatch, out, port, cells):
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", login[0])
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", login[1])
    tracker = track(out, cells, uri=f"http://127.0.0.1:{port}")
    return tracker.problem


@pytest.mark.slow
def test_a_team_shares_runs_and_artifacts_behind_a_login(team, tmp_path, monkeypatch):
    folder, port = team
    assert call(port, "experiments/search", login=None, max_results=1).status_code == 401
    with pytest.raises(InputError, match="password was refused"):
        track_as(("admin", "wrong"), monkeypatch, tmp_path, port, [])
    assert call(port, "users/create", username=COLLEAGUE[0], password=COLLEAGUE[1]).ok
    assert track_as(ADMIN, monkeypatch, tmp_path, port, [made_up_cell(0.2)]) is None
    results = [made_up_cell(0.2), made_up_cell(0.4), made_up_trial(0)]
    assert track_as(COLLEAGUE, monkeypatch, tmp_path, port, results) is None
    runs = call(port, "runs/search", experiment_ids=["1"]).json()["runs"]
    assert [run["info"]["status"] for run in runs] == ["FINISHED"] * 6
    assert len(list((folder / "artifacts").rglob("seeds.csv"))) == 4
    assert not (tmp_path / "mlflow.db").exists()


@pytest.mark.slow
def test_it_runs_nothing_for_a_client_that_seems_local_even_if_that_is_the_admin(team):
    _, port = team
    assert_runs_nothing_for_clients(f"http://127.0.0.1:{port}", ADMIN)


@pytest.mark.slow
def test_it_refuses_other_sites(team):
    _, port = team
    url = f"http://127.0.0.1:{port}/ajax-api/2.0/mlflow/experiments/search"

    def status(**headers):
        return requests.post(url, json={"max_results": 1}, auth=ADMIN, headers=headers, timeout=60).status_code

    assert status(Host="team.example", Origin="https://team.example") == 200
    assert status(Host="other.example") == status(Origin="https://other.example") == 403


def test_it_turns_off_the_same_as_the_local_ui_by_switches_that_mlflow_has():
    from mlflow import environment_variables

    script = runpy.run_path(str(FOLDER / "serve.py"))
    assert script["NO_CODE_FOR_CLIENTS"] == local_server.NO_CODE_FOR_CLIENTS
    assert script["FLASK_ONLY"] == local_server.FLASK_ONLY
    assert script["NO_CODE_FOR_CLIENTS"].keys() <= vars(environment_variables).keys()


@pytest.mark.slow
def test_a_browser_that_knows_the_server_by_its_name_keeps_the_chart_after_one_click(team, tmp_path, monkeypatch):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    _, port = team
    assert track_as(ADMIN, monkeypatch, tmp_path, port, [made_up_cell(0.2)]) is None
    with playwright.sync_playwright() as run:
        browser = run.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP *.example 127.0.0.1"])
        page = browser.new_page(http_credentials={"username": ADMIN[0], "password": ADMIN[1]})
        page.set_default_timeout(120_000)
        page.goto(f"http://team.example:{port}/{charts_fragment('1')}")
        page.get_by_role("button", name="Views").click()
        page.get_by_text(cells_view().name).click()
        page.locator("label:has(input[value=CHART])").click()
        page.get_by_role("button", name="Override saved view").click()
        page.reload()
        chart = page.locator(".js-plotly-plot", has_text="test_coverage").first
        assert chart.locator(".nsewdrag").bounding_box()["width"] > 500
        playwright.expect(page.get_by_role("link", name="cost d=0.2 · chow")).to_be_visible()
        assert page.goto(f"http://other.example:{port}").status == 403


@pytest.mark.parametrize(("arguments", "host"), [([], "127.0.0.1"), (["--name", "team.example"], "0.0.0.0")])
def test_a_name_alone_opens_it_to_other_machines(arguments, host, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["serve.py", *arguments])
    assert runpy.run_path(str(FOLDER / "serve.py"))["parse_options"]().host == host


@pytest.mark.slow
def test_a_restart_after_an_upgrade_needs_no_password_and_takes_the_runs_that_it_missed(folder, tmp_path, monkeypatch):
    port, cells = unused_port(), [made_up_cell(0.2), made_up_cell(0.4)]
    with team_server(folder, port, MLFLOW_AUTH_ADMIN_PASSWORD=ADMIN[1]):
        assert track_as(ADMIN, monkeypatch, tmp_path, port, cells[:1]) is None
    assert "refused" in track_as(ADMIN, monkeypatch, tmp_path, port, cells)
    with runpy.run_path(str(FOLDER / "serve.py"))["private_postgres"](folder / "postgres") as database:
        make_older(database.replace("postgresql:", "postgresql+psycopg2:"))
    with team_server(folder, port, "--upgrade"):
        assert track_as(ADMIN, monkeypatch, tmp_path, port, cells) is None
        assert len(call(port, "runs/search", experiment_ids=["1"]).json()["runs"]) == 4


@pytest.mark.parametrize(
    ("password", "database", "cause"),
    [
        (None, None, "There is no default"),
        ("short", None, "at least 12 characters"),
        (ADMIN[1], "sqlite:///team.db", "postgresql://USER@HOST/DATABASE"),
        (ADMIN[1], "postgresql://mlflow@127.0.0.1:{port}/mlflow", "Cannot use the database"),
    ],
)
def test_it_refuses_to_start_without_a_password_or_a_database(tmp_path, password, database, cause):
    pytest.importorskip("psycopg2", reason="needs the `server` extra")
    environment = {"PATH": os.environ["PATH"]} | ({"MLFLOW_AUTH_ADMIN_PASSWORD": password} if password else {})
    options = ["--database", database.format(port=unused_port())] if database else []
    done = subprocess.run([*SERVE, *options], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 2
    assert cause in done.stderr


def test_the_compose_file_has_no_default_password_and_publishes_on_loopback():
    database, server = YAML(typ="safe").load(FOLDER / "compose.yaml")["services"].values()
    settings = database["environment"] | server["environment"]
    passwords = [value for name, value in settings.items() if "PASSWORD" in name]
    assert len(passwords) == 3 and all(value.startswith("${") and ":?" in value for value in passwords)
    assert "ports" not in database
    assert server["ports"] == ["${MLFLOW_BIND:-127.0.0.1}:5000:5000"]


@pytest.mark.slow
def test_a_model_is_registered_on_a_server_with_a_given_database(folder, tmp_path, monkeypatch):
    from nodecwr import Graph, fit
    from nodecwr.tracking.registry import register_model
    from tests.accounts import QUICK, accounts

    fit(Graph.from_pandas(*accounts(), label="label"), cost=0.3, **QUICK).save(tmp_path / "model")
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", ADMIN[0])
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", ADMIN[1])
    port = unused_port()
    uri = f"http://127.0.0.1:{port}"
    with runpy.run_path(str(FOLDER / "serve.py"))["private_postgres"](folder / "given") as database:
        command = [*SERVE, "--folder", folder, "--port", str(port), "--database", database]
        with serving(command, f"{uri}/health", folder / "log", MLFLOW_AUTH_ADMIN_PASSWORD=ADMIN[1]):
            registered = [register_model(tmp_path / "model", "accounts", out=tmp_path, tracking_uri=uri) for _ in "12"]
    assert registered == ["models:/accounts/1", "models:/accounts/2"]
    assert len(list((folder / "artifacts").rglob("weights.safetensors"))) == 2
    assert not (folder / "postgres").exists()
