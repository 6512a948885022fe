"""An installed copy runs a shipped space and the default fit in an empty folder, with no checkout in reach."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def run(*command, cwd):
    return subprocess.run(list(map(str, command)), cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture
def checkout(tmp_path):
    copy = tmp_path / "checkout"
    for folder in "nodecwr", "search_spaces":
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / file, copy)
    return copy


def wheel(checkout):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=checkout)
    return shutil.move(next(checkout.glob("dist/*.whl")), checkout.parent)


def git_url(checkout):
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.com"
    for step in ["init", "-q"], ["add", "."], ["commit", "-qm", "All"]:
        run(*git, *step, cwd=checkout)
    return f"git+{checkout.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_sweeps_and_fits(source, checkout, tmp_path):
    environment, empty = tmp_path / "environment", tmp_path / "empty"
    venv.create(environment)
    # Borrow the dependencies. A folder named in a .pth file does not bring its editable installs along.
    packages = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    install = "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"
    run(environment / "bin/python", *install, source(checkout), cwd=tmp_path)

    def files(package):
        return {path.relative_to(package) for path in package.rglob("*.*") if "__pycache__" not in path.parts}

    assert files(checkout / "nodecwr") <= files(packages / "nodecwr")
    shutil.rmtree(checkout)
    empty.mkdir()
    location = run(environment / "bin/python", "-c", "import nodecwr; print(nodecwr.__file__)", cwd=empty)
    assert location.startswith(str(packages))
    run(environment / "bin/nodecwr", "sweep", "cost_grid", "seeds=2", "max_epochs=5", "smoothing=0", cwd=empty)
    assert (empty / "runs/cost_grid/report.html").stat().st_size > 10_000
    run(environment / "bin/nodecwr", "fit", "demo", "--cost", "0.3", "--out", "model", cwd=empty)
    assert json.loads((empty / "model/metrics.json").read_text())["test_accuracy"] > 0.95
