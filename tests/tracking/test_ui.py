import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from nodecwr.cli import main
from nodecwr.experiment.results import SearchResult
from nodecwr.tracking.private_tables import count_cell_runs
from nodecwr.tracking.store import TrackingStore
from nodecwr.tracking.writer import Writer
from tests.tracking.helpers import (
    PERMISSIVE_SETTINGS,
    assert_runs_nothing_for_clients,
    made_up_cell,
    made_up_trial,
    unused_port,
)

LAPTOP = {"width": 1280, "height": 800}
TRIALS = 5
PATIENCE = 120_000
HOME_LINK = "The MLflow UI"
CELLS_LINK = "Charts of cora"
SEARCH_LINK = "Trials of cost d=0.5 in grid"


@pytest.fixture(scope="module")
def writer(tmp_path_factory, empty_store):
    out = tmp_path_factory.mktemp("ui")
    shutil.copy(empty_store, out)
    writer = Writer(TrackingStore(out), "grid")
    trials = [*map(made_up_trial, range(TRIALS)), made_up_trial(TRIALS, "pruned")]  # the pruned one has the least risk
    for result in made_up_cell(0.5), made_up_cell(0.7, "coverage"), *trials, SearchResult(len(trials), [trials[-2]]):
        writer.write(result)
    return writer


@contextmanager
def running_ui(out, port, python_arguments=("-m", "nodecwr")):
    """Yield the process of `nodecwr ui` and the links that it prints, by name. It must end cleanly on Ctrl-C."""
    command = [sys.executable, *python_arguments, "ui", "--out", out, "--port", str(port)]
    environment = os.environ | PERMISSIVE_SETTINGS
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as server:
        try:
            printed = {}
            for line in server.stdout:
                if "Ctrl-C" in line:
                    printed[HOME_LINK] = re.search(r"http\S+", line)[0]
                    break
                if named := re.fullmatch(r" *((?:Charts|Trials) of .*): (http\S+)\n", line):
                    assert requests.get(named[2], timeout=120).ok
                    printed[named[1]] = named[2]
            assert printed, "the server ended"
            yield psutil.Process(server.pid), printed
        finally:
            server.send_signal(signal.SIGINT)
        assert "Traceback" not in server.communicate(timeout=60)[0]


@pytest.fixture(scope="module")
def links(writer):
    port = unused_port()
    with running_ui(writer.store.out, port) as (process, printed):
        listening = {tuple(held.laddr) for held in process.net_connections() if held.status == "LISTEN"}
        assert listening == {("127.0.0.1", port)} and not process.children()
        yield printed


@pytest.fixture
def page():
    """A browser that has never seen MLflow, and asks no other server for anything."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=chromium).new_context(viewport=LAPTOP)
        context.set_default_timeout(PATIENCE)
        requested = []
        context.on("request", lambda request: requested.append(request.url))
        yield context.new_page()
    assert not [url for url in requested if url.startswith("http") and not url.startswith("http://127.0.0.1:")]


def home(links):
    return re.match(r"http://[^/]+", links[CELLS_LINK])[0]


def assert_on_a_readable_chart(page, runs):
    chart = page.locator(".js-plotly-plot", has_text="test_coverage").first
    expect(chart.locator(".scatterlayer .point")).to_have_count(runs, timeout=PATIENCE)
    plot = chart.locator(".nsewdrag").bounding_box()
    assert plot["width"] > 500 and plot["height"] > 250
    expect(chart.locator(".xtitle")).to_be_in_viewport(ratio=1)


@pytest.mark.slow
def test_the_printed_link_shows_cost_and_coverage_runs_on_one_readable_chart(links, page):
    page.goto(links[CELLS_LINK])
    assert_on_a_readable_chart(page, runs=4)


@pytest.mark.slow
def test_the_chart_holds_more_than_100_runs_and_survives_back_and_reload(writer, links, page):
    for step in range(1, 52):
        writer.write(made_up_cell(step / 100, data="many"))
    experiment_id = writer.client.get_experiment_by_name("many").experiment_id
    assert count_cell_runs(writer.store, experiment_id) == 102
    page.goto(f"{home(links)}/charts/{experiment_id}")
    assert_on_a_readable_chart(page, 102)
    page.get_by_role("link", name="d=0.51 · native").click()
    page.wait_for_url(re.compile(r"/runs/\w+"))
    page.go_back()
    assert_on_a_readable_chart(page, 102)
    page.reload()
    assert_on_a_readable_chart(page, 102)


def assert_on_the_trials(page):
    axes = page.locator(".parcoords .dimension .label")
    expect(axes).to_have_text(["lr", "loss", "epochs", "last_val_risk"], timeout=PATIENCE)
    winner_first = ["trial 4 · winner", "trial 3", "trial 2", "trial 1", "trial 0", "trial 5 · pruned"]
    expect(page.get_by_role("link", name=re.compile("^(trial|cost|coverage) "))).to_have_text(winner_first)


@pytest.mark.slow
def test_the_links_to_the_cells_and_to_a_search_keep_their_views_in_two_tabs_through_back_and_reload(links, page):
    search_tab = page.context.new_page()

    def assert_both_views():
        assert_on_a_readable_chart(page, runs=4)
        assert_on_the_trials(search_tab)

    page.goto(links[CELLS_LINK])
    search_tab.goto(links[SEARCH_LINK])
    assert_both_views()
    page.get_by_role("link", name="d=0.5 · native").click()
    search_tab.get_by_role("link", name="trial 4 · winner").click()
    expect(search_tab.get_by_role("link", name="won by trial 4").first).to_be_visible(timeout=PATIENCE)
    for step in "go_back", "reload":
        for tab in page, search_tab:
            getattr(tab, step)()
        assert_both_views()


@pytest.mark.slow
def test_the_link_to_the_whole_ui_leads_to_runs_and_not_to_traces(links, page):
    page.goto(links[HOME_LINK])
    page.get_by_role("link", name="cora", exact=True).click()
    expect(page.get_by_role("link", name="d=0.5 · native")).to_be_visible(timeout=PATIENCE)
    assert "#/experiments/1/runs" in page.url


@pytest.mark.slow
def test_the_link_keeps_the_charts_that_the_user_added(links, page):
    page.route("**/static-files/**", lambda route: route.abort())  # the storage is the subject, not the UI
    key = 'MLflowLocalStorage-1.1-ExperimentPage-["1"]-ReactComponentState'
    page.goto(links[CELLS_LINK])
    state = page.evaluate("key => JSON.parse(localStorage.getItem(key))", key)
    state["compareRunCharts"].append({"uuid": "mine", "type": "BAR"})
    page.evaluate("([key, state]) => localStorage.setItem(key, JSON.stringify(state))", [key, state])
    page.goto(links[SEARCH_LINK])
    page.goto(links[CELLS_LINK])
    assert page.evaluate("key => JSON.parse(localStorage.getItem(key))", key) == state


@pytest.mark.slow
def test_a_ui_that_stores_its_state_under_other_keys_still_lists_the_runs_of_the_link(links, page):
    def with_other_keys(route):
        response = route.fetch()
        route.fulfill(response=response, body=response.text().replace("MLflowLocalStorage", "RenamedStorage"))

    page.route("**/static-files/static/js/main.*.js", with_other_keys)
    page.goto(links[CELLS_LINK])
    expect(page.get_by_role("link", name=re.compile("^(trial|cost|coverage) "))).to_have_count(4, timeout=PATIENCE)
    assert page.evaluate("Object.keys(localStorage).some(key => key.startsWith('RenamedStorage'))")


@pytest.mark.slow
def test_an_mlflow_whose_server_has_changed_is_run_by_its_own_command_with_its_own_links(writer, page):
    script = "import uvicorn, mlflow.server.handlers as handlers; del handlers.initialize_backend_stores; "
    script += "from nodecwr.cli import main; main()"
    with running_ui(writer.store.out, unused_port(), ["-c", script]) as (process, printed):
        children = process.children(recursive=True)
        assert children
        assert_runs_nothing_for_clients(home(printed))
        page.goto(printed[CELLS_LINK])
        chart = page.locator(".js-plotly-plot", has_text="test_coverage").first
        expect(chart.locator(".scatterlayer .point")).to_have_count(4, timeout=PATIENCE)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, timeout=10)[1])


@pytest.mark.slow
def test_the_server_runs_nothing_for_a_client(links):
    assert_runs_nothing_for_clients(home(links))


@pytest.mark.slow
def test_the_server_serves_artifacts_and_refuses_other_sites(links):
    query = {"experiment_ids": ["1"], "filter": "params.rule = 'chow'", "max_results": 1}
    search = f"{home(links)}/ajax-api/2.0/mlflow/runs/search", None, query
    run = requests.post(*search).json()["runs"][0]["info"]["run_id"]
    seeds = requests.get(f"{home(links)}/get-artifact", {"run_uuid": run, "path": "seeds.csv"})
    assert seeds.text.startswith("seed,")
    assert requests.post(*search, headers={"Origin": "http://other.example"}).status_code == 403
    assert requests.get(links[CELLS_LINK], headers={"Host": "other.example"}).status_code == 403


def test_a_folder_without_runs_or_a_port_in_use_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["ui", "--out", str(tmp_path)])
    assert "Run a sweep first" in capsys.readouterr().err

    (tmp_path / "mlflow.db").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="2"):
        main(["ui", "--out", str(tmp_path), "--port", str(taken.getsockname()[1])])
    assert "Choose another with --port" in capsys.readouterr().err
