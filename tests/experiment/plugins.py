"""A user's own losses and backbone. Tests steer the losses through files in SWEEP_TEST_FOLDER."""

import json
import os
import sys
import time
from pathlib import Path

import torch


def plain(logits):
    return -logits.log_softmax(-1)


def raising(logits):
    raise ZeroDivisionError("this loss is broken")


def fatal(logits):
    os._exit(1)


def gated(logits):
    wait_if_worker()
    return plain(logits)


def wait_if_worker():
    """While the file `gate` exists and at least that many fits are stored, say who we are and wait."""
    folder = Path(os.environ["SWEEP_TEST_FOLDER"])
    while "RAY_JOB_ID" in os.environ and _shut(folder):
        draft = folder / f"draft-{os.getpid()}"
        draft.write_text(json.dumps(_worker()))
        draft.replace(folder / f"waiting-{os.getpid()}")
        time.sleep(0.05)


def paced(logits):
    """Gated, and then slow until three workers have been seen, so that the work outlasts a worker's boot."""
    folder = Path(os.environ["SWEEP_TEST_FOLDER"])
    (folder / f"paced-{os.getpid()}").touch()
    if len(list(folder.glob("paced-*"))) < 3:
        time.sleep(0.3)
    return gated(logits)


def _shut(folder):
    try:
        return len(list(folder.glob("runs/fits/[!.]*"))) >= int((folder / "gate").read_text() or 0)
    except FileNotFoundError:
        return False


def _worker():
    context = sys.modules["ray"].get_runtime_context()
    return {
        "pid": os.getpid(),
        "node": context.get_node_id(),
        "gpus": context.get_accelerator_ids()["GPU"],
        "threads": torch.get_num_threads(),
        "plugin": __file__,
        "package": sys.modules["nodecwr"].__file__,
    }


class Linear(torch.nn.Linear):
    def forward(self, x, edge_index):
        return super().forward(x)


class InPlace(Linear):
    def forward(self, x, edge_index):
        return super().forward(x.mul_(2), edge_index)


def focal(logits, gamma=2.0):
    log_p = logits.log_softmax(1)
    return -((1 - log_p.exp()) ** gamma) * log_p


class Wide(torch.nn.Sequential):
    def __init__(self, features, outputs, width=4, depth: int = 1, bias=True):
        layers = [torch.nn.Linear(width, width) for _ in range(depth)]
        super().__init__(torch.nn.Linear(features, width, bias), *layers, torch.nn.Linear(width, outputs))

    def forward(self, x, edge_index):
        return super().forward(x)


def not_a_graph():
    return []


def cubed(logits):
    return (1 - logits.softmax(1)) ** 3
