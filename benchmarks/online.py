"""Time one new case against the whole graph, in Python and through a real server: online.py accounts 300000 3000000

`accounts` is the demo's graph with a shared key. `payments` is `history_scale.py`'s events, with times. In both, a
tenth of the cases meet one hub. The default model is fitted once, at the first size.

Each case is sent alone. At the first size, the answers are compared with `predict`'s on the graph with all the new
cases added, so the gap also holds whatever those change for each other.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
import requests
from history_scale import events
from measuring import print_header, print_row

import nodecwr
from nodecwr.data.demo import ACCOUNTS_BY_WEEK, demo_tables

Tables = dict[str, pd.DataFrame]

NUM_NEW_CASES = 500
NUM_WARM_UPS = 5
HUB_SHARE = 0.1


def accounts(count: int) -> tuple[Tables, list[Tables], dict]:
    """Return the held tables, a request for each new case, and the options for reading them."""
    tables = demo_tables(week=1, scale=count // ACCOUNTS_BY_WEEK[0])
    rng = np.random.default_rng(1)  # with the demo's own seed, the hub would hold exactly the frauds
    nodes = tables["nodes"].merge(tables["labels"][["id", "status"]], how="left")
    nodes["device"] = np.where(rng.random(len(nodes)) < HUB_SHARE, 0, rng.integers(len(nodes) // 3, size=len(nodes)))
    to_hub = tables["edges"].sample(int(HUB_SHARE * len(nodes)), random_state=0).assign(target=nodes["id"][0])
    edges = pd.concat([tables["edges"], to_hub], ignore_index=True)

    new_nodes = nodes[nodes["status"].isna()][-NUM_NEW_CASES:]
    num_new_ends = edges["source"].isin(new_nodes["id"]).astype(int) + edges["target"].isin(new_nodes["id"])
    new_edges = edges[num_new_ends == 1]
    cases = []
    for row, node_id in new_nodes["id"].items():
        own_edges = new_edges[(new_edges["source"] == node_id) | (new_edges["target"] == node_id)]
        cases.append({"nodes": new_nodes.loc[[row]].drop(columns="status"), "edges": own_edges})
    held = {"nodes": nodes.drop(new_nodes.index), "edges": edges[num_new_ends == 0]}
    return held, cases, {"label": "status", "link": "device"}


def payments(count: int) -> tuple[Tables, list[Tables], dict]:
    """Return the same as `accounts`. The new cases are the latest."""
    nodes = events(count + NUM_NEW_CASES).astype({"label": "str"})
    nodes.insert(0, "id", np.arange(len(nodes)))
    cases = [{"nodes": nodes.loc[[row]].drop(columns="label")} for row in nodes.index[count:]]
    return {"nodes": nodes[:count]}, cases, {"link": ["card", "shop", "device"], "time": "time", "label_delay": "7d"}


def with_cases(held: Tables, cases: list[Tables]) -> Tables:
    """Return the whole graph's tables."""
    return {name: pd.concat([held[name], *(case[name] for case in cases)], ignore_index=True) for name in held}


def body_of(tables: Tables, **switches: bool) -> bytes:
    """Return the JSON of a request."""
    inputs = {name: json.loads(table.to_json(orient="records", date_format="iso")) for name, table in tables.items()}
    return json.dumps({"inputs": inputs | switches}).encode()


@contextmanager
def server_of(model_uri: str, folder: Path) -> Iterator[tuple[str, psutil.Process]]:
    """Run `mlflow models serve` on a free port of this machine. Yield its address, and the process that answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = f"mlflow models serve -m {model_uri} --env-manager local --port {port} --timeout 900".split()
    environment = os.environ | {
        "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)
    try:
        while True:
            try:
                requests.get(f"http://127.0.0.1:{port}/ping", timeout=60)
                break
            except requests.ConnectionError:
                if server.poll() is not None:
                    raise RuntimeError((folder / "server.log").read_text()) from None
                time.sleep(0.5)
        worker = max(psutil.Process(server.pid).children(recursive=True), key=lambda child: child.memory_info().rss)
        yield f"http://127.0.0.1:{port}/invocations", worker
    finally:
        os.killpg(server.pid, signal.SIGINT)
        server.wait()


def request_seconds(session: requests.Session, address: str, body: bytes) -> float:
    """Send a request, and return the wall time until its whole reply."""
    started = time.perf_counter()
    reply = session.post(address, body, headers={"Content-Type": "application/json"}, timeout=900)
    reply.raise_for_status()
    return time.perf_counter() - started


def milliseconds(seconds: list[float]) -> str:
    """Return the median and the 99th percentile, without the first few."""
    median, slowest = 1000 * np.quantile(seconds[NUM_WARM_UPS:], [0.5, 0.99])
    return f"{median:.1f} / {slowest:.1f}"


def one_by_one(
    model: nodecwr.Model, graph: nodecwr.Graph, cases: list[Tables]
) -> tuple[float, list[float], pd.DataFrame]:
    """Return the CPU time to hold the graph, that of each case, and their answers."""
    started = time.process_time()
    online = model.online(graph)
    holding = time.process_time() - started
    seconds = []
    answers = []
    for case in cases:
        started = time.process_time()
        answers.append(online.predict(**case))
        seconds.append(time.process_time() - started)
    return holding, seconds, pd.concat(answers, ignore_index=True)


def against_whole_graph(model: nodecwr.Model, tables: Tables, answers: pd.DataFrame, seconds: float) -> list[str]:
    """Return the CPU time of `predict`, its ratio to `seconds`, the gaps in probability, and the equal decisions."""
    graph = nodecwr.Graph.from_pandas(**tables, expected=model.reads)
    started = time.process_time()
    whole = model.predict(graph).tail(len(answers)).reset_index(drop=True)
    whole_seconds = time.process_time() - started
    gaps = (whole.filter(regex="^p_") - answers.filter(regex="^p_")).abs().max(axis="columns")
    is_same = whole["prediction"].fillna("") == answers["prediction"].fillna("")
    return [
        f"{whole_seconds:.2f}",
        f"{whole_seconds / seconds:.0f}",
        f"{gaps.mean():.2g} / {gaps.max():.2g}",
        f"{is_same.mean():.1%}",
    ]


def served(model_uri: str, folder: Path, cases: list[Tables], whole: Tables | None) -> list[str]:
    """Return the wall and the CPU time of one case, the server's memory, and the wall time of the whole graph."""
    bodies = [body_of(case) for case in cases]
    with server_of(model_uri, folder) as (address, worker), requests.Session() as session:
        seconds = [request_seconds(session, address, body) for body in bodies[:NUM_WARM_UPS]]
        started = sum(worker.cpu_times()[:2])
        seconds += [request_seconds(session, address, body) for body in bodies[NUM_WARM_UPS:]]
        cpu_seconds = (sum(worker.cpu_times()[:2]) - started) / len(bodies[NUM_WARM_UPS:])
        gigabytes = worker.memory_info().rss / 1e9
        whole_seconds = whole and request_seconds(session, address, body_of(whole, whole_graph=True))
    return [
        milliseconds(seconds),
        f"{1000 * cpu_seconds:.1f}",
        f"{gigabytes:.1f}",
        f"{whole_seconds:.1f}" if whole else "",
    ]


def main() -> None:
    """Print a row for each size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["accounts", "payments"])
    parser.add_argument("sizes", type=int, nargs="+")
    parser.add_argument("--model", type=Path, help="A folder that keeps the fitted model for the next run.")
    parser.add_argument("--cases", type=int, default=NUM_NEW_CASES, help="How many of the new cases to send.")
    parser.add_argument("--whole", action="store_true", help="Also send the server the whole graph of the first size.")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", nodecwr.ChangedGraphWarning)

    print_header(
        *("Cases", "Holding, CPU s", "One case, CPU ms (median / 99%)", "Whole graph, CPU s", "Ratio"),
        *("Gap (mean / largest)", "Same decision"),
        *("Served, ms (median / 99%)", "Server's CPU ms", "Server's GB", "Whole graph served, s"),
    )
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model_folder = arguments.model or folder / "model"
        for size in arguments.sizes:
            is_first = size == arguments.sizes[0]
            held, cases, options = {"accounts": accounts, "payments": payments}[arguments.data](size)
            if not model_folder.exists():
                nodecwr.fit(nodecwr.Graph.from_pandas(**held, **options), cost=0.3).save(model_folder)
            model = nodecwr.load_model(model_folder)
            graph = nodecwr.Graph.from_pandas(**held, expected=model.reads)
            cases = cases[: arguments.cases]
            holding, seconds, answers = one_by_one(model, graph, cases)
            python_cells = [f"{holding:.1f}", milliseconds(seconds)]
            if is_first:
                python_cells += against_whole_graph(model, with_cases(held, cases), answers, float(np.median(seconds)))
            else:
                python_cells += [""] * 4
            model_uri = nodecwr.register_model(model_folder, arguments.data, graph=graph, out=folder)
            whole = with_cases(held, cases[:1]) if arguments.whole and is_first else None
            del held, graph  # the server needs the memory
            print_row(f"{size:,}", *python_cells, *served(model_uri, folder, cases, whole))
    print(f"\nThe model: {model.model.describe()}")


if __name__ == "__main__":
    main()
