"""A fit is stored, and reused, only under the code that made it."""

import importlib
import json
import os
import pickle
import py_compile
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nodecwr.errors import InputError
from nodecwr.experiment.results import load_sweep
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


def test_a_notebooks_loss_is_trained_again_by_every_sweep_which_says_so(cell, first_epoch):
    cell("ROBUST = False\n" + LOSS.format(f"{MAE} if ROBUST else {CE}"))
    assert outcome(loss="__main__:loss") == (first_epoch["ce"], 1)
    assert outcome(loss="__main__:loss") == (first_epoch["ce"], 1)
    cell("ROBUST = True")
    assert outcome(loss="__main__:loss") == (first_epoch["mae"], 1)
    assert "have no source file" in load_sweep("runs", "tiny").notes[0]


def test_within_one_sweep_a_notebooks_fits_are_still_shared(cell):
    cell(LOSS.format(CE))
    assert outcome(loss="__main__:loss", method=["one", "other"])[1] == 1


def test_a_notebooks_function_that_replaces_a_modules_is_not_stored_under_the_file(cell, write, first_epoch):
    write("edited", LOSS.format(CE))
    assert outcome(loss="edited:loss") == (first_epoch["ce"], 1)
    cell(LOSS.format(MAE) + "import edited\nedited.loss = loss")
    assert outcome(loss="edited:loss") == (first_epoch["mae"], 1)


@pytest.mark.parametrize("swept_before", [False, True])
@pytest.mark.parametrize("indirect", [False, True])
def test_a_file_edited_after_its_import_never_gets_the_old_codes_fits(write, first_epoch, indirect, swept_before):
    name = "edited_helper" if indirect else "edited"
    write("edited", "def loss(logits):\n    from edited_helper import loss\n    return loss(logits)\n")
    write(name, LOSS.format(CE))
    if swept_before:
        assert [outcome(loss="edited:loss")[1] for _ in range(2)] == [1, 0]
    importlib.import_module(name)
    write(name, LOSS.format(MAE))
    assert outcome(loss="edited:loss") == (first_epoch["ce"], 1)
    assert f"{name}.py may have been edited" in load_sweep("runs", "tiny").notes[0]
    forget()  # as a new process would
    assert outcome(loss="edited:loss") == (first_epoch["mae"], 1)
    assert outcome(loss="edited:loss") == (first_epoch["mae"], 0)


def test_reloading_only_a_helper_does_not_store_the_function_that_its_user_still_holds(write, first_epoch):
    write("edited", "from edited_helper import loss as helper\n" + LOSS.format("helper(logits)"))
    write("edited_helper", LOSS.format(CE))
    outcome(loss="edited:loss")
    write("edited_helper", LOSS.format(MAE))
    importlib.reload(sys.modules["edited_helper"])
    assert outcome(loss="edited:loss") == (first_epoch["ce"], 1)
    importlib.reload(sys.modules["edited"])
    assert outcome(loss="edited:loss") == (first_epoch["mae"], 1)
    forget()
    assert outcome(loss="edited:loss") == (first_epoch["mae"], 1)


def test_an_edit_that_pythons_own_cache_misses_is_not_stored_under_the_new_file(write, first_epoch):
    write("edited", LOSS.format(CE.ljust(40)))
    py_compile.compile("edited.py", invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    written = Path("edited.py").stat().st_mtime
    write("edited", LOSS.format(MAE.ljust(40)))
    os.utime("edited.py", (written, written))  # as if both were saved in one second
    assert outcome(loss="edited:loss") == (first_epoch["ce"], 1)
    forget()
    shutil.rmtree("__pycache__")
    assert outcome(loss="edited:loss") == (first_epoch["mae"], 1)


@pytest.mark.parametrize("reload", [False, True])
def test_an_edit_during_a_sweep_matters_only_if_it_is_loaded(write, first_epoch, reload):
    def edit(done, total):
        if done:
            write("edited", LOSS.format(MAE))
            if reload:
                importlib.reload(sys.modules["edited"])

    write("edited", LOSS.format(CE))
    sweep, _ = run(GRID, progress=edit, loss="edited:loss", **ONE_CELL | {"objective.cost": [0.3, 0.6]})
    if reload:
        assert ["training code differs" in fit.reason for fit in sweep.missing] == [True, True]
        assert not Path("runs/fits").exists()
    else:
        assert not sweep.missing and sweep.stored_fit(sweep.results["fit"][0]).curve[0, 0] == first_epoch["ce"]


SCRIPT = f"""
import json, sys
sys.path.append({str(Path(__file__).parents[2])!r})
import sweep_plugins
from tests.experiment.support import GRID, run

{LOSS.format("SCALE * sweep_plugins.plain(logits)")}
found = []
for SCALE in 1, 2:
    sweep, trained = run(GRID, loss="__main__:loss", **{ONE_CELL})
    found.append([trained, float(sweep.stored_fit(sweep.results["fit"][0]).curve[0, 0])])
print(json.dumps(found))
"""


@pytest.mark.slow
def test_a_script_resumes_until_it_is_edited_and_its_sweeps_share_no_fit():
    def run_script():
        return json.loads(subprocess.check_output([sys.executable, "script.py"], timeout=HANG_SECONDS))

    Path("script.py").write_text(SCRIPT)
    (_, single), (_, double) = first = run_script()
    assert first == [[1, single], [1, pytest.approx(2 * single)]]
    assert run_script() == [[0, single], [0, double]]
    Path("script.py").write_text(SCRIPT.replace("in 1, 2", "in 2, 1"))
    assert run_script() == [[1, double], [1, single]]


RAY_SCRIPT = f"""
import sys
sys.path.append({str(Path(__file__).parents[2])!r})
import driver_only, sweep_plugins
from nodecwr.experiment.executors.resources import Resources
from tests.experiment.support import GRID, run, runner_for

{LOSS.format("sweep_plugins.plain(logits)")}
if "RAY" in open("mode").read():
    sweep = runner_for(GRID, loss="__main__:loss", **{ONE_CELL}).run(Resources(gpus_per_trial=0), lambda cell: None)
    print(sweep.missing, sweep.notes)
else:
    print(run(GRID, loss="__main__:loss", **{ONE_CELL})[1])
"""


@pytest.mark.slow
def test_workers_train_a_scripts_plugin_without_importing_all_that_the_script_does():
    Path("script.py").write_text(RAY_SCRIPT)
    Path("driver_only.py").write_text("import os\nassert 'RAY_JOB_ID' not in os.environ\n")
    for mode, expected in [("RAY", "[] []"), ("INLINE", "0")]:
        Path("mode").write_text(mode)
        output = subprocess.check_output([sys.executable, "script.py"], text=True, timeout=HANG_SECONDS)
        assert output.strip() == expected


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
pathlib.Path("lab").mkdir()
pathlib.Path("lab/helper.py").write_text({LOSS.format(MAE)!r})
sys.path.append("lab")
import helper

keys = {ONE_CELL} | dict(backbone="__main__:Net", loss="__main__:loss")
old, _ = run(GRID, **keys)
SHAPES = []
{LOSS.format("SHAPES.append(logits.shape) or helper.loss(logits)")}
inline, _ = run(GRID, out="inline", **keys)
runner = runner_for(GRID, **keys)
remote = runner.run(Resources(gpus_per_trial=0), lambda cell: None)
found = [one.results["val_aurc"].tolist() for one in (old, inline, remote)]
print(json.dumps([*found, remote.missing]))
"""


@pytest.mark.slow
def test_workers_run_the_code_of_standard_input_with_the_modules_that_it_uses():
    program = f"import sys; sys.path.append({str(Path(__file__).parents[2])!r})\n{PROGRAM}"
    done = subprocess.run([sys.executable, "-"], input=program, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert done.returncode == 0, done.stderr
    old, inline, remote, missing = json.loads(done.stdout.splitlines()[-1])
    assert not missing and remote == inline != old


def test_a_plugin_that_cannot_be_sent_to_workers_says_so(cell):
    cell("import threading; LOCK = threading.Lock()\n" + LOSS.format(f"LOCK and {CE}"))
    assert outcome(loss="__main__:loss")[1] == 1
    with pytest.raises(InputError, match="Cannot send __main__:loss to the workers"):
        pickle.dumps(runner_for(GRID, loss="__main__:loss").schedule.datasets["tiny.npz"].inputs)
