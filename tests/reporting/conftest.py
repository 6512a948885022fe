import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from rich.console import Console

from benchmarks.generated_sweeps import generate_sweep
from nodecwr import fit
from nodecwr.data.graph import Graph
from nodecwr.reporting.terminal_table import summary_table

HOSTILE = '=1+1 <script>alert("x")</script> [bold]$\\frac{a$ 50%_&'


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def make_sweep(tmp_path):
    """A sweep over `grid` whose fits are made up. `more` holds the other parts of its space."""

    def make(grid, name="sweep", skill=lambda keys, seed: 2.5, test_nodes=200, **more):
        space = {"seeds": 3, "grid": {"data": ["digits"], **grid}, "rules": ["native"], **more}
        return generate_sweep(tmp_path, name, space, test_nodes=test_nodes, skill=skill)

    return make


@pytest.fixture(scope="session")
def fit_small():
    random = np.random.default_rng(0)
    y = random.integers(2, size=400)
    x = (random.normal(size=(400, 4)) + y[:, None]).astype(np.float32)
    graph = Graph(x=x, edge_index=random.integers(400, size=(2, 300)), y=y, class_names=["common", HOSTILE])
    return lambda **aim: fit(graph, backbone="sgc", max_epochs=5, **aim)


@pytest.fixture(scope="session")
def classifier(fit_small):
    return fit_small(cost=0.3)


def blocks(page):
    in_sections = [block for section in page.sections for block in section.blocks]
    return {block.name: block for block in [*page.opening_tables, *in_sections] if block and hasattr(block, "name")}


def printed(sweep):
    console = Console(width=80)
    with console.capture() as captured:
        console.print(summary_table(sweep))
    return captured.get()
