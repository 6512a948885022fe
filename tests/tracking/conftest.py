import pytest

from nodecwr.tracking.store import QUIET


@pytest.fixture(autouse=True)
def quiet_mlflow(monkeypatch):
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
