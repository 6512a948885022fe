"""This module serves MLflow's UI on a folder's own store, to this machine only. It is the work of `nodecwr ui`.

Only MLflow's Flask app is served. Its assistant, which runs commands and has no switch, lies in the FastAPI app that
MLflow usually puts around that one. mlflow_server/serve.py does the same for a team.
"""

import os
import socket
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import uvicorn

from nodecwr.child import users_environment
from nodecwr.errors import InputError, NodecwrError
from nodecwr.findings import Option
from nodecwr.tracking.private_tables import count_cell_runs
from nodecwr.tracking.private_ui import app_with_view_pages, view_page_path
from nodecwr.tracking.store import QUIET, TrackingStore
from nodecwr.tracking.views import EXPERIMENTS_FRAGMENT, View, cells_view, charts_fragment, saved_search_views

if TYPE_CHECKING:
    from mlflow import MlflowClient

HOST = "127.0.0.1"
USUAL_PORTS = range(5000, 5100)

# These switches turn off the rest of what runs code or calls a language model for a client. They override the user's.
NO_CODE_FOR_CLIENTS = {
    "MLFLOW_ALLOW_MODEL_CODE_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_SERVER_ENABLE_CUSTOM_SCORERS": "false",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_SERVER_ENABLE_MCP": "false",
}
# Naming either of these servers makes `mlflow server` run the Flask app alone.
FLASK_ONLY = "--waitress-opts=--threads=8" if sys.platform == "win32" else "--gunicorn-opts=--threads=8 --timeout=300"


@dataclass(frozen=True)
class GraphLinks:
    """A graph has a link to the charts of its `num_runs` runs, and a (name, link) for each search, the newest first."""

    graph: str
    num_runs: int
    charts: str
    searches: list[tuple[str, str]]


Announce = Callable[[str, list[GraphLinks]], None]


def listen(port: int | None) -> socket.socket:
    """Return a socket that listens on `port`, or without one, on the first free port from MLflow's usual one."""
    candidates = USUAL_PORTS if port is None else [port]
    for candidate in candidates:
        try:
            return socket.create_server((HOST, candidate))
        except (OSError, OverflowError) as error:
            reason = str(error)
    template = "Cannot listen on port {port} ({reason}). Choose another with {option}."
    raise InputError.of("port_unavailable", template, port=candidate, reason=reason, option=Option("port"))


def serve_ui(store: TrackingStore, listener: socket.socket, announce: Announce) -> None:
    """Give this process over to MLflow until Ctrl-C. `announce` gets the home page's link and the graphs' links."""
    os.environ.update(QUIET | users_environment() | NO_CODE_FOR_CLIENTS)
    warnings.simplefilter("ignore")
    from nodecwr.tracking.client import connect, failure_from  # MLflow reads its settings when it is imported

    try:
        client = connect(store)
        app = app_with_view_pages(store, partial(_find_view, client))
    except Exception as error:
        raise failure_from(error, store).to_error() from None

    port = listener.getsockname()[1]
    address = f"http://{HOST}:{port}"
    home = f"{address}/{EXPERIMENTS_FRAGMENT}"
    if app is None:
        listener.close()
        links = _find_links(client, store, address, _plain_view_path)
        _run_plain_server(store, port, partial(announce, home, links))
    else:
        announce(home, _find_links(client, store, address, view_page_path))  # early requests wait at the listener
        uvicorn.Server(uvicorn.Config(app, interface="wsgi", log_level="critical")).run([listener])


def _find_view(client: "MlflowClient", experiment_id: str, search_identity: str) -> View:
    """Return the view of a search, or that of the cells if the experiment has no such search."""
    if search_identity:
        for view in saved_search_views(client.get_experiment(experiment_id).tags):
            if view.search_identity == search_identity:
                return view
    return cells_view()


def _find_links(
    client: "MlflowClient", store: TrackingStore, address: str, path_of_view: Callable[[str, View], str]
) -> list[GraphLinks]:
    cells = cells_view()
    links = []
    for experiment in client.search_experiments(order_by=["name"]):
        if cells.tag not in experiment.tags:
            continue
        experiment_id = experiment.experiment_id
        search_views = saved_search_views(experiment.tags)
        graph_links = GraphLinks(
            graph=experiment.name,
            num_runs=count_cell_runs(store, experiment_id),
            charts=address + path_of_view(experiment_id, cells),
            searches=[(view.name, address + path_of_view(experiment_id, view)) for view in search_views],
        )
        links.append(graph_links)
    return links


def _plain_view_path(experiment_id: str, view: View) -> str:
    """Return MLflow's own link to a saved view, which holds until Back or reload."""
    return "/" + charts_fragment(experiment_id, viewStateShareKey=view.key)


def _run_plain_server(store: TrackingStore, port: int, on_listening: Callable[[], None]) -> None:
    command = [sys.executable, "-m", "mlflow", "server", FLASK_ONLY, "--workers=1", f"--host={HOST}", f"--port={port}"]
    command += [f"--backend-store-uri={store.uri}", f"--default-artifact-root={store.artifact_location}"]
    command += ["--no-serve-artifacts"]
    with subprocess.Popen(command) as server:
        try:
            while server.poll() is None and not _is_listening(port):
                time.sleep(0.2)
            if server.poll() is None:
                on_listening()
            exit_code = server.wait()
        finally:
            server.terminate()
    if exit_code:
        raise NodecwrError.of("mlflow_server_ended", "MLflow's server ended with code {code}.", code=exit_code)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
