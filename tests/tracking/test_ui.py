import re
import shutil
import signal
import socket
import subprocess
import sys

import psutil
import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from nodecwr.cli import main
from nodecwr.tracking.local_server import find_charts
from nodecwr.tracking.store import Store
from nodecwr.tracking.writer import Writer
from tests.tracking.helpers import made_up_cell, made_up_trial, unused_port

LAPTOP = {"width": 1280, "height": 800}
TRIALS = 5
PATIENCE = 120_000


@pytest.fixture(scope="module")
def writer(tmp_path_factory, empty_store):
    out = tmp_path_factory.mktemp("ui")
    shutil.copy(empty_store, out)
    writer = Writer(Store(out), "grid")
    for result in made_up_cell(0.5), made_up_cell(0.7, "coverage"), *map(made_up_trial, range(TRIALS)):
        writer.write(result)
    return writer


@pytest.fixture(scope="module")
def links(writer):
    """What `nodecwr ui` prints, by name, while it serves. It must end cleanly on Ctrl-C."""
    out, port = writer.store.out, unused_port()
    command = [sys.executable, "-m", "nodecwr", "ui", "--out", out, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            printed = {}
            while "Ctrl-C" not in (line := server.stdout.readline()):
                assert line, "the server ended"
                if named := re.match(r" *(.*): (http\S+)", line):
                    assert requests.get(named[2], timeout=20).ok
                    printed[named[1]] = named[2]
            process = psutil.Process(server.pid)
            listening = {tuple(held.laddr) for held in process.net_connections() if held.status == "LISTEN"}
            assert listening == {("127.0.0.1", port)} and not process.children()
            yield printed
        finally:
            server.send_signal(signal.SIGINT)
        assert "Traceback" not in server.communicate(timeout=60)[0]


@pytest.fixture
def page(links):
    """A browser that has never seen MLflow, and asks no other server for anything."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        page, requested = playwright.chromium.launch(executable_path=chromium).new_page(viewport=LAPTOP), []
        page.set_default_timeout(PATIENCE)
        page.on("request", lambda request: requested.append(request.url))
        yield page
    assert not [url for url in requested if url.startswith("http") and not url.startswith(home(links))]


def home(links):
    return links["Charts of cora"].partition("/charts")[0]


def assert_on_a_readable_chart(page, runs):
    chart = page.locator(".js-plotly-plot", has_text="test_coverage").first
    expect(chart.locator(".scatterlayer .point")).to_have_count(runs, timeout=PATIENCE)
    plot = chart.locator(".nsewdrag").bounding_box()
    assert plot["width"] > 500 and plot["height"] > 250
    expect(chart.locator(".xtitle")).to_be_in_viewport(ratio=1)


@pytest.mark.slow
def test_the_printed_link_shows_cost_and_coverage_runs_on_one_readable_chart(links, page):
    page.goto(links["Charts of cora"])
    assert_on_a_readable_chart(page, runs=4)


@pytest.mark.slow
def test_the_chart_holds_more_than_100_runs_and_survives_back_and_reload(writer, links, page):
    for step in range(1, 52):
        writer.write(made_up_cell(step / 100, data="many"))
    [many] = (charts for charts in find_charts(writer.store, home(links)) if charts.graph == "many")
    assert many.runs == 102
    page.goto(many.link)
    assert_on_a_readable_chart(page, many.runs)
    page.get_by_role("link", name="d=0.51 · native").click()
    page.wait_for_url(re.compile(r"/runs/\w+"))
    page.go_back()
    assert_on_a_readable_chart(page, many.runs)
    page.reload()
    assert_on_a_readable_chart(page, many.runs)


@pytest.mark.slow
def test_a_search_has_a_link_to_its_trials_in_parallel_coordinates_the_best_first(links, page):
    page.goto(links["Trials of cost d=0.5 in grid"])
    expect(page.locator(".parcoords .dimension .label")).to_have_text(
        ["lr", "loss", "epochs", "val_risk"], timeout=PATIENCE
    )
    names = [f"trial {number}" for number in reversed(range(TRIALS))]
    expect(page.get_by_role("link", name=re.compile("^(trial|cost|coverage) "))).to_have_text(names)


@pytest.mark.slow
def test_the_link_keeps_the_charts_that_the_user_added(links, page):
    page.route("**/static-files/**", lambda route: route.abort())  # the storage is the subject, not the UI
    stored = "Object.keys(localStorage).find(key => key.includes('ExperimentPage'))"
    mine = {"uuid": "mine", "type": "BAR", "metricSectionId": "a section that is gone"}
    for _ in range(3):
        page.goto(links["Charts of cora"], wait_until="commit")
        page.wait_for_url(re.compile("compareRunsMode"))
        view = page.evaluate(f"JSON.parse(localStorage[{stored}])")
        if not (kept := [chart for chart in view["compareRunCharts"] if chart["uuid"] == "mine"]):
            first = view["compareRunCharts"].copy()
            view["compareRunCharts"].append(mine)
            page.evaluate(f"view => localStorage[{stored}] = JSON.stringify(view)", view)
    assert view["compareRunCharts"] == [*first, *kept]
    assert kept == [mine | {"metricSectionId": first[0]["metricSectionId"]}]


@pytest.mark.slow
def test_the_server_serves_artifacts_and_refuses_other_sites(links):
    query = {"experiment_ids": ["1"], "filter": "params.rule = 'chow'", "max_results": 1}
    search = f"{home(links)}/ajax-api/2.0/mlflow/runs/search", None, query
    run = requests.post(*search).json()["runs"][0]["info"]["run_id"]
    seeds = requests.get(f"{home(links)}/get-artifact", {"run_uuid": run, "path": "seeds.csv"})
    assert seeds.text.startswith("seed,")
    assert requests.post(*search, headers={"Origin": "http://other.example"}).status_code == 403
    assert requests.get(links["Charts of cora"], headers={"Host": "other.example"}).status_code == 403


def test_a_folder_without_runs_or_a_port_in_use_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["ui", "--out", str(tmp_path)])
    assert "Run a sweep first" in capsys.readouterr().err

    (tmp_path / "mlflow.db").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="2"):
        main(["ui", "--out", str(tmp_path), "--port", str(taken.getsockname()[1])])
    assert "Choose another with --port" in capsys.readouterr().err
