"""The MLflow UI on a folder's own store, on loopback."""

import os
import socket
import sys
from typing import NoReturn

from nodecwr.errors import InputError
from nodecwr.tracking.store import ONE_WORKER_SERVER, Store, quieten

HOST = "127.0.0.1"
USUAL_PORTS = range(5000, 5100)


def free_port(wanted: int | None) -> int:
    """`wanted`, or else the first free port from MLflow's usual one."""
    for port in USUAL_PORTS if wanted is None else [wanted]:
        try:
            socket.create_server((HOST, port)).close()
        except (OSError, OverflowError) as error:
            problem = error
        else:
            return port
    raise InputError(f"Cannot listen on port {port} ({problem}). Choose another with --port.")


def become_server(store: Store, port: int) -> NoReturn:
    """Replace this process with MLflow's server, which then gets Ctrl-C and other signals itself."""
    quieten(**ONE_WORKER_SERVER)
    options = ["--backend-store-uri", store.uri, "--default-artifact-root", str(store.artifacts)]
    options += ["--no-serve-artifacts", "--host", HOST, "--port", str(port), "--workers", "1"]
    options += ["--uvicorn-opts", "--log-level warning"]
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "server", *options])
