"""The MLflow UI on a folder's own store, on loopback."""

import json
import os
import socket
import warnings
from collections.abc import Callable
from typing import NamedTuple

import uvicorn

from nodecwr.errors import InputError
from nodecwr.tracking.landing import landing_page
from nodecwr.tracking.store import Store, quiet_environment
from nodecwr.tracking.view import CELLS, View

HOST = "127.0.0.1"
USUAL_PORTS = range(5000, 5100)


class Charts(NamedTuple):
    """A graph's links. `runs` counts those on the first, and `searches` are by name, the newest first."""

    graph: str
    runs: int
    link: str
    searches: list[tuple[str, str]]


def listen(wanted: int | None) -> socket.socket:
    """On `wanted`, or else on the first free port from MLflow's usual one."""
    for port in USUAL_PORTS if wanted is None else [wanted]:
        try:
            return socket.create_server((HOST, port))
        except (OSError, OverflowError) as error:
            problem = error
    raise InputError(f"Cannot listen on port {port} ({problem}). Choose another with --port.")


def home_link(listener: socket.socket) -> str:
    return f"http://{HOST}:{listener.getsockname()[1]}"


def find_charts(store: Store, home: str) -> list[Charts]:
    graphs = """
        SELECT name, experiment_id FROM experiments JOIN experiment_tags USING (experiment_id)
        WHERE key = ? AND lifecycle_stage = 'active' ORDER BY name
    """
    runs = """
        SELECT run_uuid FROM runs JOIN params USING (run_uuid)
        WHERE experiment_id = ? AND key = 'rule' AND lifecycle_stage = 'active'
    """
    found = []
    for graph, number in store.peek(graphs, CELLS.tag):
        link = f"{home}/charts/{number}"
        searches = [(view.name, f"{link}/{search}") for search, view in _search_views(store, number).items()]
        found.append(Charts(graph, len(store.peek(runs, str(number))), link, searches))
    return found


def become_server(store: Store, listener: socket.socket, once_it_answers: Callable[[], None]) -> None:
    """Give this process over to MLflow's server, with one more page, until Ctrl-C."""
    os.environ.update(quiet_environment(MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"))
    warnings.simplefilter("ignore")
    from mlflow.server import app as pages  # only now that it is quiet
    from mlflow.server.fastapi_app import create_fastapi_app
    from mlflow.server.handlers import initialize_backend_stores

    from nodecwr.tracking.client import connect, explain

    try:
        connect(store)  # upgrades the store of an older MLflow
        initialize_backend_stores(store.uri, store.uri, store.artifacts)
    except Exception as error:
        raise explain(error, store).error() from None

    @pages.get("/charts/<int:experiment>")
    @pages.get("/charts/<int:experiment>/<search>")
    def charts(experiment: int, search: str = "") -> str:
        return landing_page(experiment, _search_views(store, experiment).get(search, CELLS).state)

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            if self.started:
                once_it_answers()

    Server(uvicorn.Config(create_fastapi_app(pages), log_level="critical")).run([listener])


def _search_views(store: Store, experiment: int) -> dict[str, View]:
    """By the id of their search, the newest first."""
    query = "SELECT key, value FROM experiment_tags WHERE experiment_id = ? AND key LIKE ?"
    saved = {key: json.loads(value) for key, value in store.peek(query, str(experiment), f"{CELLS.tag}-%")}
    return {
        tag.removeprefix(f"{CELLS.tag}-"): View(tag, view["name"], json.loads(view["state"]))
        for tag, view in sorted(saved.items(), key=lambda pair: -pair[1]["createdAt"])
    }
