"""The examples in the README and docs run, shortened to a few epochs, and the links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import nodecwr
from nodecwr.cli import app, main
from tests.accounts import accounts

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIALS = [page for page in PAGES if page.name.startswith("tutorial-")]
QUICK = {"max_epochs": 2, "seeds": 2}
# What needs a download, a cluster or a server is checked as far as it goes without one.
NEEDS_MORE = re.compile(r"cora|paper_|mine\.yaml|--address|--tracking-uri|nodecwr (ui|register)")


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def commands(text):
    text = re.sub(r"python sweeps/(\w+)\.py", r"nodecwr sweep \1", text.replace("\\\n", " "))
    return [line for line in text.splitlines() if line.startswith("nodecwr ")]


def run(line):
    words = shlex.split(line, comments=True)[1:]
    if NEEDS_MORE.search(line):
        app.parse_args(words, exit_on_error=False)
        if words[0] == "sweep" and "mine.yaml" not in words:
            main(words if "--dry-run" in words else [*words, "--dry-run"])
    elif words[0] == "sweep":
        main([*words, *(f"{key}={value}" for key, value in QUICK.items()), "--inline"])
    else:
        main([*words, "max_epochs=2"] if words[0] == "fit" else words)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """A folder with the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(nodecwr, "fit", partial(nodecwr.fit, max_epochs=2), raising=False)
    monkeypatch.setattr(nodecwr, "sweep", partial(nodecwr.sweep, inline=True, max_epochs=2), raising=False)
    for prefix, count in ("", 300), ("grown_", 330):
        nodes, edges = accounts(count)
        nodes.rename(columns={"label": "banned"}).to_csv(f"{prefix}nodes.csv", index=False)
        edges.to_csv(f"{prefix}edges.csv", index=False)
    yield tmp_path
    sys.modules.pop("mine", None)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if page not in TUTORIALS], ids=lambda page: page.name)
def test_examples_run(page, workspace):
    if page.name == "reports.md":
        for arguments in "cost_grid smoothing=0", "cost_grid smoothing=0.5", "coverage_grid smoothing=0":
            run(f"nodecwr sweep {arguments}")
    graph = nodecwr.load_graph("digits")
    for language, text in blocks(page):
        if text.startswith("# mine.py"):
            Path("mine.py").write_text(text)
            sys.modules.pop("mine", None)
        elif named := re.match(r"# (\w+\.yaml)", text):
            Path(named[1]).write_text(text)
        elif language == "python":
            shutil.rmtree("model", ignore_errors=True)
            exec(text, {"x": graph.x.toarray(), "edge_index": graph.edge_index, "y": graph.y})
        elif language == "yaml":
            Path("mine.yaml").write_text(text if "grid:" in text else "base: {objective: cost}\n" + text)
            main(["sweep", "mine.yaml", "--dry-run"])
        else:
            for line in commands(text):
                run(line)


@pytest.mark.slow
def test_a_backbone_a_learner_and_a_rule_each_take_one_file_and_one_name(workspace):
    shutil.copytree(ROOT / "nodecwr", "nodecwr")
    shutil.copytree(ROOT / "search_spaces", "nodecwr/search_spaces")
    for _, text in blocks(ROOT / "docs" / "architecture.md"):
        Path(text.splitlines()[0].removeprefix("# ")).write_text(text)
    for module, name, file, before, after in [
        ("core.backbones.onehop", "OneHop", "__init__.py", "AnyBackbone = ", "AnyBackbone = OneHop | "),
        ("learners.centroid", "Centroid", "auto.py", "= (Network, ", "= (Centroid, Network, "),
        ("rules.margin", "MarginRule", "__init__.py", "list[type[Rule]] = [", "list[type[Rule]] = [MarginRule, "),
    ]:
        listing = Path("nodecwr", *module.split(".")[:-1], file)
        assert before in listing.read_text()
        listing.write_text(f"from nodecwr.{module} import {name}\n" + listing.read_text().replace(before, after))
    Path("mine.yaml").write_text("{seeds: 2, rules: margin, base: {max_epochs: 100, lr: 0.2, rule.margin: 0.3}}")
    for command in [
        "sweep mine.yaml backbone=onehop,centroid backbone.shrink=2 --inline",
        "export mine backbone=centroid --to model",
        "predict model digits --out again.csv",
    ]:
        subprocess.run([sys.executable, "-m", "nodecwr", *command.split()], check=True)
    results = pd.read_csv("runs/mine/results.csv")
    assert set(results["backbone"]) == {"onehop", "centroid"} and results["test_error"].max() < 0.3
    assert (results["test_accuracy"] > 1 - results["test_error"]).all()
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), pd.read_csv("model/predictions.csv"))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def anchors(file):
        headings = re.findall(r"^#+ (.*)", file.read_text(), flags=re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
