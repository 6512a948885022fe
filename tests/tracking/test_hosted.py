"""Databricks and SageMaker are never contacted. A plug-in stands in for both, with a SQLite store behind their URIs."""

import os
import shutil
from importlib.util import find_spec

import pytest
from mlflow import MlflowClient

from nodecwr.errors import InputError
from nodecwr.tracking.store import TrackingStore
from tests.tracking.helpers import all_runs, made_up_cell, track

ARN = "arn:aws:sagemaker:eu-west-1:000000000000:mlflow-tracking-server/team"
WORKSPACE = "databricks://no-such-profile"
# MLflow loads plug-ins while it is itself being imported, so this one imports MLflow late.
PLUGIN = """
from pathlib import Path

FOLDER = Path(__file__).parent


def open_store(store_uri, artifact_uri):
    from mlflow.exceptions import MlflowException
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    class HostedStore(SqlAlchemyStore):
        def create_experiment(self, name, *arguments, **keywords):
            if store_uri.startswith("databricks") and not name.startswith("/"):
                raise MlflowException.invalid_parameter_value("An experiment name must be an absolute path.")
            return super().create_experiment(name, *arguments, **keywords)

        def set_experiment_tag(self, experiment_id, tag):
            raise MlflowException.invalid_parameter_value("A hosted store need not take the UI's private tags.")

    return HostedStore(f"sqlite:///{FOLDER}/mlflow.db", (FOLDER / "artifacts").as_uri())
"""
ENTRY_POINTS = """
[mlflow.tracking_store]
arn = hosted:open_store
databricks = hosted:open_store
"""

pytestmark = pytest.mark.skipif(find_spec("sagemaker_mlflow") is not None, reason="that plug-in would contact AWS")


@pytest.fixture
def host(tmp_path, empty_store, monkeypatch):
    folder = tmp_path / "host"
    info = folder / "hosted-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: hosted\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    (folder / "hosted.py").write_text(PLUGIN)
    shutil.copy(empty_store, folder)
    monkeypatch.syspath_prepend(folder)
    # Should the plug-in fail to load, MLflow must find no real workspace.
    for variable in [name for name in os.environ if name.startswith("DATABRICKS_")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("DATABRICKS_CONFIG_FILE", os.devnull)
    return folder


@pytest.mark.parametrize(("uri", "experiment"), [(ARN, "cora"), (WORKSPACE, "/Shared/nodecwr-cora")])
def test_a_hosted_store_gets_the_runs_and_chooses_where_artifacts_go(host, tmp_path, uri, experiment):
    assert track(tmp_path / "runs", [made_up_cell()], uri=uri).problem is None
    client = MlflowClient(TrackingStore(host).uri)
    assert client.get_experiment_by_name(experiment)
    assert [run.info.status for run in all_runs(client)] == ["FINISHED"] * 2
    assert len(list((host / "artifacts").rglob("seeds.csv"))) == 2


def test_the_user_may_choose_the_folder_on_databricks(tmp_path, monkeypatch):
    monkeypatch.setenv("NODECWR_DATABRICKS_FOLDER", "/Users/ann@example.org/")
    store = TrackingStore.choose(tmp_path, "databricks://profile")
    assert store.full_experiment_name("cora") == "/Users/ann@example.org/nodecwr-cora"


def test_an_arn_without_its_plug_in_is_refused_with_what_to_install(tmp_path):
    with pytest.raises(InputError, match="pip install sagemaker-mlflow"):
        track(tmp_path, [made_up_cell()], uri=ARN)
