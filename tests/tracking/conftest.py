import pytest

from nodecwr.tracking import migration
from nodecwr.tracking.store import QUIET, TrackingStore


@pytest.fixture(autouse=True)
def quiet_mlflow(monkeypatch):
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """A file to copy, since MLflow takes seconds to make one."""
    store = TrackingStore(tmp_path_factory.mktemp("empty"))
    migration.prepare(store)
    return store.file
