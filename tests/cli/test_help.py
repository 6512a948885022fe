import subprocess
import sys


def test_help_describes_every_command_and_imports_nothing_heavy():
    script = "import sys, nodecwr.cli; nodecwr.cli.main(['--help']); print(*sys.modules)"
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    *lines, modules = said.splitlines()
    described = {words[1] for words in map(str.split, lines) if len(words) > 5}
    assert {"fit", "predict", "register", "sweep", "spaces", "report", "ui", "export"} <= described
    assert not {"numpy", "pandas", "torch", "pydantic"} & set(modules.split())
