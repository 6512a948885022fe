import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from nodecwr import api
from tests.experiment.support import furnish


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(furnish(tmp_path))
    monkeypatch.setenv("SWEEP_TEST_FOLDER", str(tmp_path))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("sweep_plugins", None)  # each test has its own copy


@pytest.fixture
def tables_only(monkeypatch):
    """`api.sweep` without MLflow and the report, which take most of a tiny sweep's time and have their own tests."""
    monkeypatch.setattr(api, "Tracker", lambda *_: nullcontext(SimpleNamespace(log=id, unsynced=0)))
    monkeypatch.setattr(api, "_report", id)
