"""The public Python interface is listed, typed and documented."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

import nodecwr

QUICK = {"cost": 0.3, "backbone": "propagation"}
PUBLIC = [name for name in nodecwr.__all__ if name != "__version__"]


def two_cliques(shown):
    y = torch.arange(60) % 2
    edge_index = (y[:, None] == y).nonzero().T
    return Data(x=torch.arange(60.0)[:, None], edge_index=edge_index, y=torch.where(torch.arange(60) < shown, y, -1))


def test_dir_lists_the_public_names_and_nothing_else():
    assert dir(nodecwr) == sorted(nodecwr.__all__)
    assert {"Model", "Sweep", "load_sweep", "InputError", "ChangedGraphWarning", "__version__"} <= set(dir(nodecwr))


@pytest.mark.parametrize("name", PUBLIC)
def test_each_public_name_has_an_example(name):
    assert ">>>" in inspect.getdoc(getattr(nodecwr, name))


def test_importing_the_package_imports_no_heavy_library():
    check = "import sys, nodecwr; assert not {'torch', 'pandas', 'numpy'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.slow
def test_mypy_sees_the_types(tmp_path):
    script = tmp_path / "user.py"
    script.write_text('import nodecwr\nreveal_type(nodecwr.fit(nodecwr.load_graph("demo", labl="x")))\nnodecwr.fitt\n')
    output = subprocess.run([sys.executable, "-m", "mypy", script], capture_output=True, text=True).stdout
    assert "nodecwr.model.Model" in output and '"labl"' in output and '"fitt"' in output


def test_pyg_data_is_taken_where_a_graph_is():
    model = nodecwr.fit(two_cliques(40), **QUICK)
    probabilities = model.predict_proba(two_cliques(40))
    assert list(model.classes_[probabilities.argmax(axis=1)]) == ["0", "1"] * 30
    np.testing.assert_array_equal(probabilities, model.predict(two_cliques(40))[["p_0", "p_1"]])
    result = model.evaluate(two_cliques(60)).to_json()
    assert result["test_nodes"] == 20 and result["test_accuracy"] == 1 and result["warnings"] == []


@pytest.mark.parametrize(
    ("keyword", "suggestion"), [("recal", "recall="), ("max_epoch", "max_epochs"), ("lable", "label=")]
)
def test_a_misspelt_keyword_gets_the_right_suggestion(keyword, suggestion):
    with pytest.raises(nodecwr.InputError, match=f'Did you mean "?{suggestion}') as refusal:
        nodecwr.fit(two_cliques(40), **QUICK, **{keyword: 1})
    assert refusal.value.kind == "unknown_name"
