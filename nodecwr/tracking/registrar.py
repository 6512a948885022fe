"""This child process logs a saved model in MLflow's pyfunc format, and registers it."""

import shutil
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.entities import Param, RunInfo
from mlflow.exceptions import MlflowException

from nodecwr.child import Channel
from nodecwr.tracking.client import connect, failure_from, get_or_create_experiment
from nodecwr.tracking.failure import Failure
from nodecwr.tracking.registration import Registration
from nodecwr.tracking.store import TrackingStore

EXPERIMENT = "models"
ARTIFACT_FOLDER = "model"


def serve(parent: Channel) -> None:
    """Receive a store and a registration, and answer with the new version or a `Failure`."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # exiting by an exception lets the run be closed
    store, registration = parent.receive()
    answer: str | Failure
    try:
        answer = _register(store, registration)
    except Exception as error:
        answer = failure_from(error, store)
    parent.send(answer)


def _register(store: TrackingStore, registration: Registration) -> str:
    client = connect(store)
    with TemporaryDirectory() as scratch, store.lock():
        pyfunc_folder = _save_pyfunc(registration, Path(scratch))
        experiment_id = get_or_create_experiment(client, store, EXPERIMENT)
        run = _log_run(client, experiment_id, registration, pyfunc_folder)
        try:
            client.create_registered_model(registration.name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        source = f"{run.artifact_uri}/{ARTIFACT_FOLDER}"
        created = client.create_model_version(
            registration.name, source, run.run_id, description=registration.description
        )
    return str(created.version)


def _log_run(client: MlflowClient, experiment_id: str, registration: Registration, pyfunc_folder: Path) -> RunInfo:
    run = client.create_run(experiment_id, run_name=registration.name).info
    status = "FAILED"
    try:
        client.log_batch(run.run_id, params=[Param(key, value) for key, value in registration.params.items()])
        client.log_artifacts(run.run_id, str(pyfunc_folder), ARTIFACT_FOLDER)
        status = "FINISHED"
    finally:
        client.set_terminated(run.run_id, status)
    return run


def _save_pyfunc(registration: Registration, scratch: Path) -> Path:
    """Write the pyfunc model into a new folder under `scratch`, and return that folder."""
    model_folder = scratch / "classifier"
    model_folder.mkdir()
    for file in registration.files:
        shutil.copyfile(file, model_folder / file.name)

    package_copy = scratch / "nodecwr"
    _copy_package(package_copy)

    pyfunc_folder = scratch / "pyfunc"
    mlflow.pyfunc.save_model(
        pyfunc_folder,
        loader_module="nodecwr.tracking.serving",
        data_path=str(model_folder),
        code_paths=[str(package_copy)],
        pip_requirements=registration.requirements,
        model_config={"trust_code": registration.trust_code},
    )
    return pyfunc_folder


def _copy_package(target: Path) -> None:
    """Copy this package without its files' modes, since MLflow cannot tidy its own copy of a read-only install."""
    package = Path(__file__).parents[1]
    for file in package.rglob("*"):
        if file.is_file() and "__pycache__" not in file.parts:
            copy = target / file.relative_to(package)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
