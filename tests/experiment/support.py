"""Tiny graphs and spaces, and ways to run them in this process or as real commands."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.runner import Runner
from nodecwr.experiment.space.data_sources import find_sources
from nodecwr.experiment.space.files import write_document
from nodecwr.experiment.space.plan import make_plan

HANG_SECONDS = 240
UNSHARE = "unshare", "--map-root-user"
GRID = {
    "seeds": 2,
    "base": {"objective": "cost", "max_epochs": 5, "lr": 0.05},
    "grid": {"data": ["tiny.npz"], "objective.cost": [0.3, 0.6]},
    "rules": ["native", "chow"],
}
SEARCH = GRID | {
    "base": {"objective": "cost", "max_epochs": 5},
    "grid": {"data": ["tiny.npz"], "objective.cost": [0.3]},
    "seeds": 3,
    "tune": {
        "minimize": "val_aurc",
        "trials": 13,
        "prune": False,
        "seeds": 2,
        "params": {"lr": {"low": 1e-3, "high": 0.1, "log": True}, "smoothing": [0, 0.25]},
    },
}


def tiny_graph(nodes=150, classes=3):
    rng = np.random.default_rng(0)
    y = np.arange(nodes) % classes
    source = rng.integers(nodes, size=2 * nodes)
    target = (source + classes * rng.integers(nodes, size=len(source))) % nodes
    part = np.arange(nodes) * 3 // nodes
    return {
        "x": (np.eye(classes, 8)[y] + rng.normal(size=(nodes, 8))).astype(np.float32),
        "edge_index": np.hstack([[source, target], [target, source]]),
        "y": y,
        **{f"{name}_mask": part == number for number, name in enumerate(["train", "val", "test"])},
    }


def furnish(folder):
    """A user's working folder: a graph, two spaces and some plug-ins."""
    folder.mkdir(exist_ok=True)
    np.savez(folder / "tiny.npz", **tiny_graph())
    write_document(GRID, folder / "grid.yaml")
    write_document(SEARCH, folder / "search.yaml")
    shutil.copy(Path(__file__).with_name("plugins.py"), folder / "sweep_plugins.py")
    return folder


def runner_for(space, out="runs", tables=None, progress=lambda done, total: None, **keys):
    plan = make_plan(space, keys)
    return Runner(plan, find_sources(plan.data, tables or {}), Path(out), "tiny", progress)


def run(space, **options):
    """Inline, and without MLflow or a report. Returns the sweep and the number of fits that it trained."""
    runner = runner_for(space, **options)
    return runner.run(Resources(inline=True, gpus_per_trial=0), lambda cell: None), runner.schedule.trained


def assert_same_results(left, right):
    pd.testing.assert_frame_equal(
        *(sweep.results.drop(columns=["seconds", "threshold"]) for sweep in (left, right)), atol=1e-6
    )


def stored_files(out):
    """Changes if a fit is written again, even with the same bytes."""
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in Path(out).glob("fits/[!.]*")}


def waiting_workers():
    """What each worker that has stood at the gate of `plugins.gated` said about itself."""
    return [json.loads(path.read_text()) for path in Path().glob("waiting-*")]


def wait_until(condition, process=None, seconds=HANG_SECONDS):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        assert process is None or process.poll() is None, process.output()
        time.sleep(0.05)
    return found


def has_namespaces(*options):
    return shutil.which("unshare") and not subprocess.run([*UNSHARE, *options, "true"], capture_output=True).returncode


def namespace(*options):
    if not has_namespaces(*options):
        pytest.skip("needs Linux namespaces")
    return [*UNSHARE, *options]


class Command(subprocess.Popen):
    """`nodecwr sweep ARGUMENTS` in a session of its own, as if typed in another terminal."""

    def __init__(self, *arguments, prefix=(), env=None):
        self.log = Path(f"output-{time.monotonic_ns()}.txt").resolve()
        self.mark = self.log.name
        with self.log.open("w") as log:
            super().__init__(
                [*prefix, sys.executable, "-m", "nodecwr", "sweep", *arguments],
                stdout=log,
                stderr=log,
                env={**(env or os.environ), "SWEEP_TEST_MARK": self.mark, "SPT_NOENV": "1", "CUDA_VISIBLE_DEVICES": ""},
                start_new_session=True,
            )

    def __exit__(self, *error):
        for process in self.family():
            process.kill()
        self.wait()

    def output(self):
        return self.log.read_text()

    def finished(self, code=0):
        with self:
            assert self.wait(HANG_SECONDS) == code, self.output()
        return self.output()

    def family(self):
        """Every live process that descends from this command, orphans included."""
        return [
            process
            for process in psutil.process_iter(["environ", "status"])
            if (process.info["environ"] or {}).get("SWEEP_TEST_MARK") == self.mark
            and process.info["status"] != psutil.STATUS_ZOMBIE
        ]
