import os
import re
import subprocess
import sys

import pytest

from benchmarks.generated_sweeps import generate_sweep


def test_help_describes_every_command_and_imports_nothing_heavy():
    script = "import sys, nodecwr.cli; nodecwr.cli.main(['--help']); print(*sys.modules)"
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    *lines, modules = said.splitlines()
    described = {words[1] for words in map(str.split, lines) if len(words) > 5}
    assert {"fit", "predict", "evaluate", "demo", "register", "sweep", "spaces", "report", "ui", "export"} <= described
    assert not {"numpy", "pandas", "torch", "pydantic"} & set(modules.split())


def test_a_command_finishes_its_work_quietly_when_its_reader_has_left(tmp_path):
    generate_sweep(tmp_path, "small", {"seeds": 1, "grid": {"data": ["digits"]}}, test_nodes=20)
    reader, writer = os.pipe()
    os.close(reader)  # as `head` does once it has its lines
    for arguments in ["--help"], ["report", "small", "--out", tmp_path, "--export", tmp_path]:
        command = [sys.executable, "-u", "-m", "nodecwr", *arguments]
        done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
        assert (done.returncode, done.stderr) == (0, b"")
    buffered = subprocess.run([sys.executable, "-m", "nodecwr", "--version"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (buffered.returncode, buffered.stderr) == (0, b"")
    assert (tmp_path / "results.csv").exists()


def help_of(*words):
    # cyclopts keeps its first console, and so its first width, for as long as a process lives.
    environment = os.environ | {"COLUMNS": "100", "PYTHONUTF8": "1"}
    return subprocess.check_output([sys.executable, "-m", "nodecwr", *words], env=environment, encoding="utf-8")


def described_options(text):
    return re.findall(r"^│[ *]*(--[\w-]+)", text, flags=re.MULTILINE)


@pytest.mark.parametrize("command", ["fit", "sweep", "predict"])
def test_help_fits_on_a_screen_and_names_every_option(command):
    brief = help_of(command, "--help")
    every_option = described_options(help_of(command, "--help-all"))
    assert len(brief.splitlines()) <= 40
    assert "--decimal" in every_option and "--decimal" not in described_options(brief)
    assert set(every_option) <= set(brief.split())


def test_fits_help_describes_the_data_and_every_aim():
    options = described_options(help_of("fit", "--help"))
    assert options[:2] == ["--out", "--edges"]
    assert {"--label", "--cost", "--coverage", "--reviews", "--risk", "--sets", "--recall", "--precision"} < set(
        options
    )
