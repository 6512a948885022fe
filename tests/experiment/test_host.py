"""What a sweep and the registry ask of the process and the machine that they run in, and what they leave there."""

import ipaddress
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nodecwr
from nodecwr.experiment.executors.scratch import PREFIX, STARTED_FILE, marks, scratch_folder
from tests.experiment.support import HANG_SECONDS, has_namespaces, namespace

SWEEP_AND_REGISTER = """
import nodecwr
nodecwr.sweep("grid.yaml", gpus_per_trial=0)
nodecwr.fit(nodecwr.load_graph("tiny.npz"), cost=0.3, backbone="gcn", max_epochs=2).save("model")
assert nodecwr.register_model("model", "tiny") == "models:/tiny/1"
"""
UNCHANGED = f"""
import faulthandler, logging, os, resource, signal, sys
import sklearn  # on import it sets two variables for OpenMP

def state():
    return {{
        **os.environ,
        **{{number: signal.getsignal(number) for number in signal.valid_signals()}},
        "logging": (logging.root.level, list(logging.root.handlers), logging.root.manager.disable),
        "hooks": (sys.excepthook, faulthandler.is_enabled()),
        "files": resource.getrlimit(resource.RLIMIT_NOFILE),
        "loaded": sorted({{"ray", "mlflow"}} & set(sys.modules)),
    }}

before = state()
{SWEEP_AND_REGISTER}
after = state()
assert not (changed := {{key: after.get(key) for key in before | after if before.get(key) != after.get(key)}}), changed
"""


def python(script, prefix=(), **options):
    command = [*prefix, sys.executable, "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=2 * HANG_SECONDS, **options)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.slow
def test_library_calls_leave_the_process_as_they_found_it_and_use_loopback_only(folder):
    """In a namespace with no other network, so an attempt shows in the trace but can reach nothing."""
    (home := folder / "home").mkdir()
    env = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "MLFLOW_", "DO_NOT"))}
    if not (shutil.which("strace") and shutil.which("ip") and has_namespaces("--net")):
        python(UNCHANGED, env=env)
        pytest.skip("the process was left as it was, but watching the network needs strace, ip and Linux namespaces")
    script = 'ip link set lo up && exec strace -f -qq --seccomp-bpf -e trace=bind,connect,sendto -o trace "$@"'
    python(UNCHANGED, [*namespace("--net"), "sh", "-c", script, "sh"], env=env | {"HOME": str(home)})
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', Path("trace").read_text()))
    assert addresses
    assert {host for host in addresses if not ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback} == set()
    assert not (home / ".ray").exists()


@pytest.mark.slow
def test_it_runs_from_a_read_only_install_as_a_user_with_no_name_or_home(folder):
    install = folder / "install"
    shutil.copytree(Path(nodecwr.__file__).parent, install / "nodecwr")
    subprocess.run(["chmod", "-R", "a-w", install], check=True)
    nobody = [*namespace()[:1], "--map-user=54321", "--map-group=54321"]
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(install)}
    try:
        python(SWEEP_AND_REGISTER, nobody, env=env)
    finally:
        subprocess.run(["chmod", "-R", "u+w", install], check=True)
    assert len(list(folder.glob("runs/mlartifacts/*/artifacts/seeds.csv"))) == 4
    assert not Path("~").exists()


def test_output_survives_an_encoding_without_the_papers_symbols():
    """As when Windows sends it to a file."""
    script = "from nodecwr.cli import main; main(['sweep', 'grid.yaml', '--dry-run'])"
    python(script, env=os.environ | {"PYTHONIOENCODING": "ascii"})


def test_the_next_sweep_clears_what_a_killed_one_left_and_nothing_else():
    def idle(folder):
        return subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, env=marks(folder))

    with scratch_folder() as in_use:
        left, foreign = (in_use.with_name(f"{PREFIX}{name}{os.getpid()}") for name in "ab")
        left.mkdir(), foreign.mkdir()
        with idle(left) as orphan, idle(in_use) as working:
            (left / STARTED_FILE).touch()
            with scratch_folder() as new:
                assert orphan.wait(HANG_SECONDS) == -9 and working.poll() is None
            working.kill()
        assert [path.exists() for path in (left, new, in_use, foreign)] == [False, False, True, True]
    foreign.rmdir()
