"""A fit is stored, and reused, only under the code that made it."""

import importlib
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from nodecwr.errors import InputError
from tests.experiment.support import GRID, HANG_SECONDS, run, runner_for

ONE_CELL = {"objective.cost": 0.3, "backbone": "gcn", "seeds": 1}
LOSS = "def loss(logits):\n    return {}\n"
CE, MAE = "-logits.log_softmax(1)", "2 * (1 - logits.softmax(1))"


def outcome(**keys):
    """The first epoch's objective, which tells losses apart, and the number of fits trained."""
    sweep, trained = run(GRID, **ONE_CELL | keys)
    assert not sweep.missing
    return pytest.approx(float(sweep.stored_fit(sweep.results["fit"][0]).curve[0, 0])), trained


@pytest.fixture
def first_epoch():
    return {loss: outcome(loss=loss, out="built_in")[0].expected for loss in ("ce", "mae")}


@pytest.fixture
def cell(monkeypatch):
    """Runs code as a notebook does, in a `__main__` that has no file."""
    monkeypatch.setitem(sys.modules, "__main__", main := type(sys)("__main__"))
    return lambda code: exec(code, vars(main))


@pytest.fixture
def write(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Python would not see two edits within a second
    monkeypatch.syspath_prepend(Path.cwd())
    yield lambda name, code: Path(f"{name}.py").write_text(code)
    forget()


def forget():
    for name in ("edited", "edited_helper"):
        sys.modules.pop(name, None)


CHOICE = f"{MAE} if {{}} else {CE}"


@pytest.mark.parametrize(
    ("setup", "loss", "change"),
    [
        ("", CE, LOSS.format(MAE)),
        (f"def helper(logits): return {CE}", "helper(logits)", f"def helper(logits): return {MAE}"),
        ("ROBUST = False", CHOICE.format("ROBUST"), "ROBUST = True"),
        ("KEYS = {'robust': 0}", CHOICE.format("KEYS['robust']"), "KEYS['robust'] = 1"),
        ("import torch; ON = torch.zeros(1)", CHOICE.format("ON"), "ON += 1"),
        ("class Keys: robust = 0\nkeys = Keys()", CHOICE.format("keys.robust"), "keys.robust = 1"),
        ("from functools import partial; on = partial(int, 0)", CHOICE.format("on()"), "on = partial(int, 1)"),
        ("make = lambda flag: lambda: flag; on = make(0)", CHOICE.format("on()"), "on = make(1)"),
    ],
    ids=["itself", "helper", "constant", "dict", "tensor", "object", "partial", "closure"],
)
def test_a_notebooks_loss_is_trained_again_when_anything_that_it_uses_changes(cell, first_epoch, setup, loss, change):
    cell(f"{setup}\n{LOSS.format(loss)}")
    assert outcome(loss="__main__:loss") == (first_epoch["ce"], 1)
    cell(change)
    assert outcome(loss="__main__:loss") == (first_epoch["mae"], 1)
    cell(f"unrelated = 1\n\n{setup}\n{LOSS.format(loss)}")
    assert outcome(loss="__main__:loss") == (first_epoch["ce"], 0)


@pytest.mark.parametrize("indirect", [False, True])
def test_a_file_edited_after_its_import_counts_only_once_it_is_reloaded(write, first_epoch, indirect):
    name = "edited_helper" if indirect else "edited"
    write("edited", "def loss(logits):\n    from edited_helper import loss\n    return loss(logits)\n")
    write(name, LOSS.format(CE))
    module = importlib.import_module(name)
    write(name, LOSS.format(MAE))
    assert outcome(loss="edited:loss") == (first_epoch["ce"], 1)
    importlib.reload(module)
    assert outcome(loss="edited:loss") == (first_epoch["mae"], 1)
    forget()
    assert outcome(loss="edited:loss") == (first_epoch["mae"], 0)


def test_what_a_plugin_writes_down_as_it_runs_is_no_change_of_code(cell):
    cell("SHAPES = []\n" + LOSS.format(f"SHAPES.append(logits.shape) or {CE}"))
    keys = {"loss": "__main__:loss", "objective.cost": [0.3, 0.6]}
    assert [outcome(**keys)[1], outcome(**keys)[1]] == [2, 0]


def test_a_loss_that_is_redefined_in_training_stores_nothing(cell):
    def redefine(done, total):
        if done:
            cell(f"def helper(logits): return 1 * {CE}")

    cell(f"def helper(logits): return {CE}\n" + LOSS.format("helper(logits)"))
    sweep, _ = run(GRID, progress=redefine, loss="__main__:loss", **ONE_CELL)
    assert "redefined while it trained" in sweep.missing[0].reason
    assert not Path("runs/fits").exists()


PROGRAM = f"""
import json, pathlib, torch
from torch_geometric.nn import MessagePassing
from nodecwr.experiment.executors.resources import Resources
from tests.experiment.support import GRID, run, runner_for

class Net(MessagePassing):
    def __init__(self, in_channels, out_channels):
        super().__init__("mean")
        self.linear = torch.nn.Linear(in_channels, out_channels)

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=self.linear(x))

{LOSS.format(CE)}
pathlib.Path("stale.py").write_text({LOSS.format(CE)!r})
import stale
pathlib.Path("stale.py").write_text({LOSS.format(MAE)!r})

keys = {ONE_CELL} | dict(backbone="__main__:Net", loss="__main__:loss")
old, _ = run(GRID, **keys)
SHAPES = []
{LOSS.format(f"SHAPES.append(logits.shape) or {MAE}")}
inline, _ = run(GRID, out="inline", **keys)
runner = runner_for(GRID, **keys | dict(loss=["__main__:loss", "stale:loss"]))
remote = runner.run(Resources(gpus_per_trial=0), lambda cell: None)
found = [one.results[["fit", "val_aurc"]].values.tolist() for one in (old, inline, remote)]
print(json.dumps([*found, remote.missing]))
"""


@pytest.mark.slow
def test_workers_run_the_code_of_standard_input_and_refuse_a_file_that_the_driver_has_not_reloaded():
    program = f"import sys; sys.path.append({str(Path(__file__).parents[2])!r})\n{PROGRAM}"
    done = subprocess.run([sys.executable, "-"], input=program, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert done.returncode == 0, done.stderr
    old, inline, remote, missing = json.loads(done.stdout.splitlines()[-1])
    assert remote == inline and old[0][0] != inline[0][0], missing
    ((label, _, reason),) = missing
    assert "stale:loss" in label and "reload a plug-in" in reason


def test_a_plugin_that_cannot_be_sent_to_workers_says_so(cell):
    cell("import threading; LOCK = threading.Lock()\n" + LOSS.format(f"LOCK and {CE}"))
    assert outcome(loss="__main__:loss")[1] == 1
    with pytest.raises(InputError, match="Cannot send __main__:loss to the workers"):
        pickle.dumps(runner_for(GRID, loss="__main__:loss").schedule.datasets["tiny.npz"].inputs)
