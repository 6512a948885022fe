import re
import shutil
import socket
import sys

import psutil
import pytest

from nodecwr.cli import main
from tests.tracking.helpers import made_up_cell, serving, track, unused_port


def test_the_printed_link_shows_cost_and_coverage_runs_on_one_chart(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    aims = [0.2, 0.4, 0.6]
    track(tmp_path, [made_up_cell(aim, objective) for objective in ("cost", "coverage") for aim in aims])
    port, log = unused_port(), tmp_path / "ui.log"
    home = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "nodecwr", "ui", "--out", tmp_path, "--port", str(port)]
    with serving(command, f"{home}/health", log) as server, playwright.sync_playwright() as browsers:
        family = psutil.Process(server.pid).children(recursive=True)
        sockets = [held for process in family for held in process.net_connections() if held.status == "LISTEN"]
        assert {tuple(held.laddr) for held in sockets} == {("127.0.0.1", port)}

        page = browsers.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1600, "height": 900})
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(re.search(r"Charts of cora: (\S+)", log.read_text())[1], timeout=120_000)
        chart = page.locator(".js-plotly-plot", has_text="test_coverage").first
        playwright.expect(chart.locator(".scatterlayer .point")).to_have_count(12, timeout=120_000)
        playwright.expect(page.get_by_role("link", name="cost d=0.4 · chow")).to_be_visible()
        assert not [url for url in requested if url.startswith("http") and not url.startswith(home)]
    assert not psutil.wait_procs(family, timeout=30)[1]
    assert "Traceback" not in log.read_text()


def test_a_folder_without_runs_or_a_port_in_use_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["ui", "--out", str(tmp_path)])
    assert "Run a sweep first" in capsys.readouterr().err

    (tmp_path / "mlflow.db").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="2"):
        main(["ui", "--out", str(tmp_path), "--port", str(taken.getsockname()[1])])
    assert "Choose another with --port" in capsys.readouterr().err
